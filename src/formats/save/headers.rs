//! What each format puts before its data. As in the parsers, an error's subject is the file.

use std::cmp::Reverse;

use super::Named;
use crate::error::{Error, Result, ensure, error, listed, quoted};
use crate::formats::parse::value::Type;
use crate::formats::parse::{Value, gguf, npy, safetensors};
use crate::sys::fallible::{self, extend};
use crate::tensor::{DType, Tensor};

pub struct Outline<'a> {
    pub header: Vec<u8>,
    /// The tensors as their data follows.
    pub order: Vec<Named<'a, Tensor>>,
    /// Each one's data starts on a multiple of this, and the file ends on one.
    pub alignment: u64,
}

fn lacking(format: &str, (name, x): Named<Tensor>) -> Error {
    error!(Dtype, "can't hold {}, since {format} has no {}; cast it first", quoted(name), x.dtype())
}

/// Where `x` ends if it starts at `offset`. A broadcast tensor can be of any size.
fn end_of(x: &Tensor, offset: u64) -> Result<u64> {
    let end = offset.saturating_add(x.dense_bytes()? as u64);
    ensure!(end < 1 << 62, Format, "takes 2^62 bytes or more");
    Ok(end)
}

/// Pads with spaces and then `last` to a cache line, on which the data then starts.
fn pad_text(header: &mut Vec<u8>, last: u8) -> Result<()> {
    let padding = fallible::grow(header, 64 - header.len() % 64)?;
    padding.fill(b' ');
    padding[padding.len() - 1] = last;
    Ok(())
}

fn json_string(out: &mut Vec<u8>, text: &str) -> Result<()> {
    extend(out, b"\"")?;
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' => extend(out, &[b'\\', byte])?,
            ..b' ' => extend(out, format!("\\u{byte:04x}").as_bytes())?,
            _ => fallible::push(out, byte)?,
        }
    }
    extend(out, b"\"")
}

/// Starts a member of the object that `out` ends in.
fn json_key(out: &mut Vec<u8>, key: &str) -> Result<()> {
    if !out.ends_with(b"{") {
        extend(out, b",")?;
    }
    json_string(out, key)?;
    extend(out, b":")
}

pub fn safetensors<'a>(
    tensors: &[Named<'a, Tensor>],
    metadata: &[Named<Value>],
) -> Result<Outline<'a>> {
    let mut header = b"\0\0\0\0\0\0\0\0{".to_vec();
    if !metadata.is_empty() {
        json_key(&mut header, safetensors::METADATA_KEY)?;
        extend(&mut header, b"{")?;
        for &(key, value) in metadata {
            let text = value.text().and_then(|bytes| str::from_utf8(bytes).ok());
            let text = text.ok_or_else(|| {
                error!(Dtype, "can't hold {}: safetensors metadata is UTF-8 text", quoted(key))
            })?;
            json_key(&mut header, key)?;
            json_string(&mut header, text)?;
        }
        extend(&mut header, b"}")?;
    }
    // The format allows no gaps, so only this order keeps every tensor aligned.
    let mut order = fallible::copied(tensors)?;
    order.sort_unstable_by_key(|&(name, x)| (Reverse(x.dtype().alignment()), name));
    let mut offset = 0;
    for &(name, x) in &order {
        if x.dtype().is_quantized() {
            return Err(lacking("safetensors", (name, x)));
        }
        let reserved = name == safetensors::METADATA_KEY;
        ensure!(!reserved, Format, "has a tensor named {name}, which safetensors reserves");
        let (dtype, end) = (x.dtype().to_string().to_uppercase(), end_of(x, offset)?);
        let shape = x.shape();
        json_key(&mut header, name)?;
        let fields =
            format!(r#"{{"dtype":"{dtype}","shape":{shape},"data_offsets":[{offset},{end}]}}"#);
        extend(&mut header, fields.as_bytes())?;
        offset = end;
    }
    extend(&mut header, b"}")?;
    pad_text(&mut header, b' ')?;
    let length = header.len() as u64 - 8;
    header[..8].copy_from_slice(&length.to_le_bytes());
    Ok(Outline { header, order, alignment: 1 })
}

pub fn gguf<'a>(tensors: &[Named<'a, Tensor>], metadata: &[Named<Value>]) -> Result<Outline<'a>> {
    const VERSION: u32 = 3;
    let size = |out: &mut Vec<u8>, size: usize| extend(out, &(size as u64).to_le_bytes());
    let text = |out: &mut Vec<u8>, text: &str| {
        size(out, text.len()).and_then(|()| extend(out, text.as_bytes()))
    };
    let mut header = [*gguf::MAGIC, VERSION.to_le_bytes()].concat();
    size(&mut header, tensors.len())?;
    size(&mut header, metadata.len())?;

    let mut alignment = gguf::DEFAULT_ALIGNMENT;
    for &(key, value) in metadata {
        if key == gguf::ALIGNMENT_KEY {
            alignment = value.whole_number().unwrap_or(0);
            // Other readers accept nothing else.
            let usual = value.kind() == Type::Number(DType::U32) && alignment.is_power_of_two();
            ensure!(usual, Format, "has a {key} that is not a u32 and a power of two");
        }
        text(&mut header, key)?;
        extend(&mut header, &value.kind().code()?.to_le_bytes())?;
        extend(&mut header, value.encoded())?;
    }
    let mut offset = 0u64;
    for &(name, x) in tensors {
        let code = x.dtype().ggml_number().ok_or_else(|| lacking("GGUF", (name, x)))?;
        text(&mut header, name)?;
        extend(&mut header, &(x.rank() as u32).to_le_bytes())?;
        x.shape().iter().rev().try_for_each(|&length| size(&mut header, length))?;
        extend(&mut header, &code.to_le_bytes())?;
        extend(&mut header, &offset.to_le_bytes())?;
        offset = end_of(x, offset)?.next_multiple_of(alignment);
    }
    Ok(Outline { header, order: fallible::copied(tensors)?, alignment })
}

pub fn npy<'a>(tensors: &[Named<'a, Tensor>], metadata: &[Named<Value>]) -> Result<Outline<'a>> {
    let &[(name, x)] = tensors else {
        return Err(error!(Format, "has {} tensors, and .npy holds one", tensors.len()));
    };
    ensure!(metadata.is_empty(), Format, "has metadata, and .npy holds none");
    end_of(x, 0)?;
    let letter = char::from(npy::letter(x.dtype()).ok_or_else(|| lacking(".npy", (name, x)))?);
    let bytes = x.dtype().item_bytes();
    let order = if bytes == 1 { '|' } else { '<' };
    let shape = listed(x.shape().iter()) + if x.rank() == 1 { "," } else { "" };
    let dict = format!(
        "{{'descr': '{order}{letter}{bytes}', 'fortran_order': False, 'shape': ({shape}), }}"
    );
    let mut header = [npy::MAGIC, &[1, 0, 0, 0][..], dict.as_bytes()].concat();
    pad_text(&mut header, b'\n')?;
    let length = header.len() as u16 - 10;
    header[8..10].copy_from_slice(&length.to_le_bytes());
    Ok(Outline { header, order: vec![(name, x)], alignment: 1 })
}
