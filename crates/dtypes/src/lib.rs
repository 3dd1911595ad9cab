//! The types that a tensor's elements can have, and how two of them combine.
//!
//! Each dtype is one row in `rows.rs`. That of a quantized dtype is also the only description of its
//! block format: the kernels of every backend, the file readers and the bindings all follow from it.

mod format;
mod rows;
mod set;

use std::fmt;

pub use format::{Format, Groups, Plane};
pub use rows::{Class, DType};
use rows::{ROWS, Row};
pub use set::DTypeSet;

impl DType {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        ROWS.iter().map(|row| row.dtype)
    }

    #[inline]
    pub const fn from_number(number: i32) -> Option<Self> {
        let is_known = number >= 1 && number as usize <= ROWS.len();
        if is_known { Some(ROWS[number as usize - 1].dtype) } else { None }
    }

    #[inline]
    const fn row(self) -> &'static Row {
        &ROWS[self as usize - 1]
    }

    pub fn name_with_nul(self) -> &'static str {
        self.row().name
    }

    /// The lines of its comment in the table.
    pub fn doc(self) -> &'static [&'static str] {
        self.row().doc
    }

    /// The number of its tensor type in ggml and GGUF, if they have it.
    pub fn ggml_number(self) -> Option<u32> {
        self.row().ggml_number
    }

    /// `None` unless it is quantized.
    #[inline]
    pub const fn block_format(self) -> Option<Format> {
        self.row().format
    }

    #[inline]
    pub const fn class(self) -> Class {
        self.row().class
    }

    #[inline]
    pub const fn item_bytes(self) -> usize {
        self.row().item_bytes
    }

    #[inline]
    pub const fn item_elements(self) -> usize {
        self.row().item_elements
    }

    /// Blocks need only the alignment of their f16 scales.
    #[inline]
    pub fn alignment(self) -> usize {
        if self.is_quantized() { 2 } else { self.item_bytes() }
    }

    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.class(), Class::Float)
    }

    #[inline]
    pub fn is_quantized(self) -> bool {
        self.class() == Class::Quantized
    }

    /// The values that an integer dtype holds.
    pub fn integer_range(self) -> Option<std::ops::RangeInclusive<i128>> {
        let bits = 8 * self.item_bytes();
        match self.class() {
            Class::Signed => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            Class::Unsigned => Some(0..=(1 << bits) - 1),
            _ => None,
        }
    }

    /// The dtype in which arithmetic on this one is carried out.
    #[inline]
    pub fn working(self) -> Self {
        if matches!(self, Self::F16 | Self::Bf16) || self.is_quantized() { Self::F32 } else { self }
    }

    /// The dtype of a result that combines the two: PyTorch's rule, and NumPy's for the unsigned
    /// pairs that PyTorch lacks. A quantized dtype takes on the float that it meets, else f32.
    #[inline]
    pub fn promote(self, other: Self) -> Self {
        use Class::*;
        let (a, b) = (self, other);
        match (a.class(), b.class()) {
            (Quantized, Float) => b,
            (Float, Quantized) => a,
            (Quantized, _) | (_, Quantized) => Self::F32,
            _ if a == b => a,
            (Bool, _) | (Signed | Unsigned, Float) => b,
            (_, Bool) | (Float, Signed | Unsigned) => a,
            (Signed, Unsigned) => b.promote(a),
            (Unsigned, Signed) => match a {
                Self::U8 => Self::I16.promote(b),
                Self::U16 => Self::I32.promote(b),
                Self::U32 => Self::I64,
                _ => Self::F64,
            },
            _ if a.item_bytes() > b.item_bytes() => a,
            _ if a.item_bytes() < b.item_bytes() => b,
            // f16 with bf16: neither holds the other.
            _ => Self::F32,
        }
    }

    /// The dtype of a result that combines this one with a weak scalar, which can change the kind
    /// of number but never its width.
    #[inline]
    pub fn promote_weak(self, scalar: Self) -> Self {
        match (self.class(), scalar.class()) {
            (Class::Bool | Class::Signed | Class::Unsigned, Class::Float) => Self::F32,
            (Class::Bool, _) => scalar,
            _ => self,
        }
    }
}

impl Format {
    /// That of the dtype with this number, which unlike a dtype can be a const parameter.
    #[inline]
    pub const fn numbered(number: u8) -> Self {
        ROWS[number as usize - 1].format.expect("the dtype has blocks")
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name_with_nul().trim_end_matches('\0'))
    }
}
