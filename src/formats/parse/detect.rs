//! What a file is, by its first bytes.

use super::{Source, gguf, npy};
use crate::error::{Result, error};

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Safetensors,
    Json,
    Gguf,
    Npy,
    Zip,
}

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub fn content(source: Source) -> Result<Content> {
    let mut start = [0; 512];
    let start = &mut start[..source.size.min(512) as usize];
    source.read(0, start)?;
    let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start();
    Ok(match &*start {
        [] => return Err(error!(Format, "is empty")),
        _ if start.starts_with(gguf::MAGIC) => Content::Gguf,
        _ if start.starts_with(npy::MAGIC) => Content::Npy,
        // This format has no magic number, but a small length and then a JSON object. The length
        // can look like the start of anything below.
        [_, _, _, _, _, _, 0, 0, b'{', ..] => Content::Safetensors,
        [_, _, _, _, 0, 0, 0, 0, b' ' | b'\t' | b'\r' | b'\n', ..] => Content::Safetensors,
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Content::Zip,
        _ if text.starts_with(b"{") && !start.contains(&0) => Content::Json,
        _ => return Err(error!(Format, "is not a file of tensors: it is {}", impostor(text))),
    })
}

/// The things that people mistake for a file of tensors.
fn impostor(start: &[u8]) -> &'static str {
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    match start {
        _ if start.len() < 9 => "cut short, or of an unknown format",
        _ if start.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer; run `git lfs pull`"
        }
        [0x80, 2..=5, ..] | [b'(', b'd' | b'l', b'p', ..] | [b'c', b'n', b'u', b'm', b'p', ..] => {
            "a Python pickle, which only Python can load; save it from there as safetensors"
        }
        [b'<', ..] => "an HTML or XML page, perhaps from a failed download",
        [0x1f, 0x8b, ..] => "compressed with gzip; unpack it first",
        [0x89, b'H', b'D', b'F', ..] => "an HDF5 file",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, _, 0, ..] => {
            "UTF-16 text; a shard index must be saved as UTF-8"
        }
        _ if [b"lmgg", b"fmgg", b"tjgg"].iter().any(|magic| start.starts_with(*magic)) => {
            "in one of the GGML formats that came before GGUF"
        }
        _ if start.iter().all(|&byte| byte == 0) => {
            "of an unknown format, and starts with zeros, as an unfinished download may"
        }
        _ if start.iter().all(is_text) => "text, perhaps from a failed download",
        _ => "of an unknown format; Tenon reads safetensors, GGUF, .npy and .npz",
    }
}
