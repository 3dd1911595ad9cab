//! From a file's bytes to a list of where its tensors lie. Nothing here opens a file or makes a
//! tensor, and `fuzz/` builds this folder alone.
//!
//! An error's message has no subject, as in "is cut short". [`about`] puts the file's name first.

pub mod detect;
mod ggml_types;
pub mod gguf;
pub mod index;
pub mod json;
pub mod npy;
pub mod npz;
pub mod safetensors;
pub mod value;

use std::io;

pub use rawzip::ReaderAt;
pub use value::Value;

use crate::error::{Error, Result, ensure, error, quoted};
use crate::sys::fallible;
use crate::tensor::DType;

/// For all the headers of one opened file together. The safetensors package has the same limit; a
/// GGUF header with 260,000 tokens and their merges takes about 15 MB.
pub const MAX_HEADER_BYTES: u64 = 100_000_000;
/// Tensors and metadata keys together. The largest published models have some 200,000 tensors.
pub const MAX_NAMES: usize = 1 << 20;
/// Of lists in metadata, and of JSON.
pub const MAX_DEPTH: usize = 32;
/// NumPy's own limit. A tensor with more axes than Tenon allows can still be listed.
const MAX_LISTED_RANK: usize = 64;

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub bytes: &'a dyn ReaderAt,
    pub size: u64,
}

impl Source<'_> {
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.bytes.read_exact_at(into, offset).map_err(unreadable)
    }
}

/// A tensor's place in its file, which its parser has checked against the file's size.
#[derive(Default)]
pub struct Entry {
    pub name: String,
    /// `None` for a type that we lack.
    pub dtype: Option<DType>,
    /// What the format calls the type.
    pub type_name: String,
    /// No size is above `i64::MAX`.
    pub shape: Vec<usize>,
    pub offset: u64,
    /// With a dtype, exactly what the shape needs.
    pub bytes: u64,
    pub big_endian: bool,
    /// The first axis varies fastest.
    pub column_major: bool,
    /// In a zip archive, the offset counts from the start of this member's content.
    pub member: Option<npz::Member>,
    /// Which of a model's files has it.
    pub part: usize,
}

#[derive(Default)]
pub struct Listing {
    pub entries: Vec<Entry>,
    pub metadata: Vec<(String, Value)>,
}

impl Listing {
    /// Sorts by name and by key, each of which must be unique.
    pub fn sorted(mut self) -> Result<Self> {
        sort_unique("tensor", &mut self.entries, |entry| &entry.name)?;
        sort_unique("metadata key", &mut self.metadata, |pair| &pair.0)?;
        Ok(self)
    }

    /// This and [`value`](Self::value) need a sorted listing.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        let at = self.entries.binary_search_by(|entry| entry.name.as_str().cmp(name));
        at.ok().map(|at| &self.entries[at])
    }

    pub fn value(&self, key: &str) -> Option<&Value> {
        let at = self.metadata.binary_search_by(|pair| pair.0.as_str().cmp(key));
        at.ok().map(|at| &self.metadata[at].1)
    }
}

pub fn sort_unique<T>(what: &str, items: &mut [T], name: impl Fn(&T) -> &str) -> Result<()> {
    items.sort_unstable_by(|a, b| name(a).cmp(name(b)));
    if let Some(pair) = items.windows(2).find(|pair| name(&pair[0]) == name(&pair[1])) {
        return Err(error!(Format, "has the {what} {} twice", quoted(name(&pair[0]))));
    }
    match items.iter().find(|item| name(item).contains('\0')) {
        Some(item) => Err(error!(Format, "has a NUL in the {what} {}", quoted(name(item)))),
        None => Ok(()),
    }
}

/// What has been used of the limits, which the files of one model share.
#[derive(Default)]
pub struct Budget {
    header_bytes: u64,
    names: u64,
}

impl Budget {
    #[inline]
    pub fn check_header(&self, bytes: u64) -> Result<()> {
        let total = self.header_bytes.saturating_add(bytes);
        ensure!(
            total <= MAX_HEADER_BYTES,
            Format,
            "has a header of {total} bytes or more; the limit is {MAX_HEADER_BYTES}"
        );
        Ok(())
    }

    #[inline]
    pub fn spend_header(&mut self, bytes: u64) -> Result<()> {
        self.check_header(bytes).map(|()| self.header_bytes += bytes)
    }

    pub fn spend_names(&mut self, count: u64) -> Result<()> {
        self.names = self.names.saturating_add(count);
        ensure!(
            self.names <= MAX_NAMES as u64,
            Format,
            "has {} or more tensors and metadata keys; the limit is {MAX_NAMES}",
            self.names
        );
        Ok(())
    }
}

pub fn about(subject: &str, error: Error) -> Error {
    Error::new(error.kind(), format_args!("{subject} {}", error.message()))
}

pub fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        // Every read is first checked against the size that the file had.
        io::ErrorKind::UnexpectedEof => {
            error!(Io, "has changed: it has been cut short since it was opened")
        }
        io::ErrorKind::OutOfMemory => error!(Memory, "can't be read: {cause}"),
        _ => error!(Io, "can't be read: {cause}"),
    }
}

#[inline]
fn check_size(size: u64, what: &str, needed: u64) -> Result<()> {
    ensure!(
        needed <= size,
        Format,
        "is cut short: it has {size} bytes, and needs at least {needed} for its {what}"
    );
    Ok(())
}

fn push_size(shape: &mut Vec<usize>, size: u64) -> Result<()> {
    ensure!(size <= i64::MAX as u64, Format, "has an axis of {size} elements, past 2^63 - 1");
    ensure!(shape.len() < MAX_LISTED_RANK, Format, "has a shape of over {MAX_LISTED_RANK} axes");
    fallible::push(shape, size as usize)
}

/// The size of a tensor whose `block` elements take `block_bytes`, or `u64::MAX` if that overflows,
/// which no file can hold.
fn data_bytes(shape: &[usize], block: usize, block_bytes: usize) -> u64 {
    let count = shape.iter().fold(1u128, |count, &size| count.saturating_mul(size as u128));
    (count / block as u128).saturating_mul(block_bytes as u128).try_into().unwrap_or(u64::MAX)
}

/// The formats' names for the types that we have are ours in upper case.
fn dtype_named(name: &str) -> Option<DType> {
    DType::all()
        .find(|dtype| dtype.name_with_nul().trim_end_matches('\0').eq_ignore_ascii_case(name))
}
