//! A metadata value: a number, a text, or a list of values of one type.
//!
//! It is held as little-endian GGUF holds it, so a list of 200,000 tokens is two allocations.

use super::MAX_DEPTH;
use crate::error::{Result, ensure, error};
use crate::sys::fallible;
use crate::tensor::DType;

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Number(DType),
    /// A 64-bit length, then that many bytes.
    Text,
    /// The items' 32-bit type, a 64-bit count, then the items.
    List,
}

/// In the order of GGUF's numbers for them.
const TYPES: [Type; 13] = {
    use {DType::*, Type::*};
    [
        Number(U8),
        Number(I8),
        Number(U16),
        Number(I16),
        Number(U32),
        Number(I32),
        Number(F32),
        Number(Bool),
        Text,
        List,
        Number(U64),
        Number(I64),
        Number(F64),
    ]
};

const TEXT_HEAD: usize = 8;
const LIST_HEAD: usize = 12;

impl Type {
    pub fn from_code(code: u32) -> Option<Self> {
        TYPES.get(code as usize).copied()
    }

    pub fn code(self) -> Result<u32> {
        let code = TYPES.iter().position(|&known| known == self);
        code.map(|code| code as u32)
            .ok_or_else(|| error!(Dtype, "must be bool, integers, f32 or f64 to be metadata"))
    }

    pub fn least_bytes(self) -> usize {
        match self {
            Self::Number(dtype) => dtype.item_bytes(),
            Self::Text => TEXT_HEAD,
            Self::List => LIST_HEAD,
        }
    }

    /// The size of the value that starts `bytes`, and how many lists deep it goes.
    fn measure(self, bytes: &[u8]) -> (usize, usize) {
        match self {
            Self::Number(dtype) => (dtype.item_bytes(), 0),
            Self::Text => (TEXT_HEAD + length_at(bytes), 0),
            Self::List => match list_head(bytes) {
                (Self::Number(dtype), count) => (LIST_HEAD + count * dtype.item_bytes(), 1),
                (item, count) => (0..count).fold((LIST_HEAD, 1), |(end, deepest), _| {
                    let (size, depth) = item.measure(&bytes[end..]);
                    (end + size, deepest.max(depth + 1))
                }),
            },
        }
    }
}

fn length_at(bytes: &[u8]) -> usize {
    u64::from_le_bytes(*bytes.first_chunk().expect("a value is whole")) as usize
}

fn list_head(bytes: &[u8]) -> (Type, usize) {
    (TYPES[usize::from(bytes[0])], length_at(&bytes[4..]))
}

pub struct Value {
    kind: Type,
    bytes: Vec<u8>,
    /// In a list of texts or of lists, where each item ends.
    ends: Vec<usize>,
}

impl Value {
    /// `bytes` must be one whole value, nested no deeper than the limit.
    pub(super) fn new(kind: Type, bytes: Vec<u8>) -> Result<Self> {
        let mut ends = Vec::new();
        if kind == Type::List
            && let (item @ (Type::Text | Type::List), count) = list_head(&bytes)
        {
            fallible::reserve(&mut ends, count)?;
            let mut end = LIST_HEAD;
            for _ in 0..count {
                end += item.measure(&bytes[end..]).0;
                ends.push(end);
            }
        }
        Ok(Self { kind, bytes, ends })
    }

    fn joined(kind: Type, parts: &[&[u8]]) -> Result<Self> {
        let mut bytes = Vec::new();
        parts.iter().try_for_each(|part| fallible::extend(&mut bytes, part))?;
        Self::new(kind, bytes)
    }

    pub fn from_text(text: &[u8]) -> Result<Self> {
        Self::joined(Type::Text, &[&(text.len() as u64).to_le_bytes(), text])
    }

    pub fn from_number(dtype: DType, bytes: &[u8]) -> Result<Self> {
        Type::Number(dtype).code()?;
        Self::joined(Type::Number(dtype), &[bytes])
    }

    pub fn from_numbers(dtype: DType, bytes: &[u8]) -> Result<Self> {
        let (code, count) = (Type::Number(dtype).code()?, bytes.len() / dtype.item_bytes());
        Self::joined(Type::List, &[&code.to_le_bytes(), &(count as u64).to_le_bytes(), bytes])
    }

    /// With no items, a list of texts.
    pub fn from_items(items: &[&Self]) -> Result<Self> {
        let kind = items.first().map_or(Type::Text, |first| first.kind);
        let mut bytes =
            [&kind.code()?.to_le_bytes()[..], &(items.len() as u64).to_le_bytes()].concat();
        for (index, item) in items.iter().enumerate() {
            ensure!(item.kind == kind, Dtype, "must have one type, and {index} differs from 0");
            let depth = kind.measure(&item.bytes).1;
            ensure!(depth < MAX_DEPTH, Argument, "would nest deeper than the limit of {MAX_DEPTH}");
            fallible::extend(&mut bytes, &item.bytes)?;
        }
        Self::new(Type::List, bytes)
    }

    pub fn try_clone(&self) -> Result<Self> {
        let (bytes, ends) = (fallible::copied(&self.bytes)?, fallible::copied(&self.ends)?);
        Ok(Self { kind: self.kind, bytes, ends })
    }

    pub fn kind(&self) -> Type {
        self.kind
    }

    pub fn encoded(&self) -> &[u8] {
        &self.bytes
    }

    pub fn text(&self) -> Option<&[u8]> {
        (self.kind == Type::Text).then(|| &self.bytes[TEXT_HEAD..])
    }

    /// The dtype and bytes of a number, or of a list of numbers.
    pub fn numbers(&self) -> Option<(DType, &[u8])> {
        match (self.kind, self.list()) {
            (Type::Number(dtype), _) => Some((dtype, &self.bytes)),
            (_, Some((Type::Number(dtype), _))) => Some((dtype, &self.bytes[LIST_HEAD..])),
            _ => None,
        }
    }

    /// A lone integer of any dtype, if it is not negative.
    pub fn whole_number(&self) -> Option<u64> {
        let Type::Number(dtype) = self.kind else { return None };
        let number = self.bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
        dtype.integer_range()?.contains(&number.into()).then_some(number)
    }

    /// The type and number of a list's items.
    pub fn list(&self) -> Option<(Type, usize)> {
        (self.kind == Type::List).then(|| list_head(&self.bytes))
    }

    pub fn item(&self, index: usize) -> Result<Self> {
        let (kind, count) = self.list().ok_or_else(|| error!(Argument, "is not a list"))?;
        ensure!(index < count, Index, "has {count} items, and index is {index}");
        let end_of = |count: usize| match (kind, count) {
            (Type::Number(_), _) | (_, 0) => LIST_HEAD + count * kind.least_bytes(),
            _ => self.ends[count - 1],
        };
        Self::joined(kind, &[&self.bytes[end_of(index)..end_of(index + 1)]])
    }
}
