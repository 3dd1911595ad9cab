//! The GGUF format: two counts, the metadata, the tensors' descriptions, then the aligned data.

use std::io::{BufReader, Read};

use rawzip::RangeReader;

use super::ggml_types::LACKING;
use super::value::Type;
use super::{Budget, Entry, Listing, MAX_DEPTH, ReaderAt, Source, Value};
use super::{check_size, data_bytes, push_size, unreadable};
use crate::error::{Result, ensure, error, quoted};
use crate::sys::fallible;
use crate::tensor::DType;

pub const MAGIC: &[u8; 4] = b"GGUF";
pub const ALIGNMENT_KEY: &str = "general.alignment";
pub const DEFAULT_ALIGNMENT: u64 = 32;

struct Reader<'a> {
    bytes: BufReader<RangeReader<&'a dyn ReaderAt>>,
    at: u64,
    size: u64,
    big_endian: bool,
    budget: &'a mut Budget,
}

impl Reader<'_> {
    /// Checks that `count` things of at least `each` bytes can follow.
    #[inline]
    fn expect(&self, count: u64, each: usize) -> Result<()> {
        let bytes = count.saturating_mul(each as u64);
        check_size(self.size, "header", self.at.saturating_add(bytes))?;
        self.budget.check_header(bytes)
    }

    #[inline]
    fn fill(&mut self, into: &mut [u8]) -> Result<()> {
        self.at += into.len() as u64;
        check_size(self.size, "header", self.at)?;
        self.budget.spend_header(into.len() as u64)?;
        self.bytes.read_exact(into).map_err(unreadable)
    }

    /// Appends `count` numbers of `width` bytes to `out`, in little-endian order.
    #[inline]
    fn append(&mut self, count: u64, width: usize, out: &mut Vec<u8>) -> Result<()> {
        self.expect(count, width)?;
        let numbers = fallible::grow(out, count as usize * width)?;
        self.fill(numbers)?;
        if self.big_endian {
            numbers.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    fn u32(&mut self) -> Result<u32> {
        let mut bytes = [0; 4];
        self.fill(&mut bytes)?;
        Ok(if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    }

    #[inline]
    fn u64(&mut self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.fill(&mut bytes)?;
        Ok(if self.big_endian { u64::from_be_bytes(bytes) } else { u64::from_le_bytes(bytes) })
    }

    fn name(&mut self) -> Result<String> {
        let (length, mut bytes) = (self.u64()?, Vec::new());
        self.append(length, 1, &mut bytes)?;
        fallible::into_text(bytes)
    }

    fn value_type(&mut self) -> Result<Type> {
        let code = self.u32()?;
        Type::from_code(code).ok_or_else(|| {
            error!(Format, "has metadata of the unknown type {code} at byte {}", self.at - 4)
        })
    }

    /// Appends `count` values to `out`, which lie inside `depth` lists.
    fn values(&mut self, kind: Type, count: u64, depth: usize, out: &mut Vec<u8>) -> Result<()> {
        if let Type::Number(dtype) = kind {
            return self.append(count, dtype.item_bytes(), out);
        }
        self.expect(count, kind.least_bytes())?;
        for _ in 0..count {
            if kind == Type::Text {
                let length = self.u64()?;
                fallible::extend(out, &length.to_le_bytes())?;
                self.append(length, 1, out)?;
            } else {
                ensure!(depth < MAX_DEPTH, Format, "nests lists past the limit of {MAX_DEPTH}");
                let (item, length) = (self.value_type()?, self.u64()?);
                fallible::extend(out, &item.code()?.to_le_bytes())?;
                fallible::extend(out, &length.to_le_bytes())?;
                self.values(item, length, depth + 1, out)?;
            }
        }
        Ok(())
    }

    fn pair(&mut self) -> Result<(String, Value)> {
        let (key, kind, mut bytes) = (self.name()?, self.value_type()?, Vec::new());
        self.values(kind, 1, 0, &mut bytes)?;
        Ok((key, Value::new(kind, bytes)?))
    }

    /// Its offset counts from the start of the data.
    fn entry(&mut self) -> Result<Entry> {
        let (name, mut shape) = (self.name()?, Vec::new());
        for _ in 0..self.u32()? {
            push_size(&mut shape, self.u64()?)?;
        }
        // The file lists the fastest axis first.
        shape.reverse();
        let (code, offset, big_endian) = (self.u32()?, self.u64()?, self.big_endian);
        let entry = Entry { name, shape, offset, big_endian, ..Entry::default() };
        let dtype = DType::all().find(|dtype| dtype.ggml_number() == Some(code));
        let ours = dtype.map(|it| (code, it.name_with_nul(), it.item_elements(), it.item_bytes()));
        let known = ours.or_else(|| LACKING.iter().copied().find(|row| row.0 == code));
        let Some((_, type_name, block, block_bytes)) = known else {
            return Ok(Entry { type_name: fallible::text(&format!("GGML type {code}"))?, ..entry });
        };
        let mut type_name = fallible::text(type_name.trim_end_matches('\0'))?;
        type_name.make_ascii_uppercase();
        ensure!(
            entry.shape.last().unwrap_or(&1).is_multiple_of(block),
            Format,
            "has {} as {type_name} {:?}, whose rows are not whole blocks of {block}",
            quoted(&entry.name),
            entry.shape
        );
        let bytes = data_bytes(&entry.shape, block, block_bytes);
        if big_endian && block > 1 && dtype.is_none() {
            type_name = fallible::text(&format!("big-endian {type_name}"))?;
        }
        Ok(Entry { dtype, type_name, bytes, ..entry })
    }
}

pub fn list(source: Source, budget: &mut Budget) -> Result<Listing> {
    let bytes = BufReader::with_capacity(64 << 10, RangeReader::new(source.bytes, 0..source.size));
    let mut reader = Reader { bytes, at: 0, size: source.size, big_endian: false, budget };
    let (_magic, mut version) = (reader.u32()?, reader.u32()?);
    // Only the version tells the byte order.
    if version.is_multiple_of(1 << 16) {
        (reader.big_endian, version) = (true, version.swap_bytes());
    }
    ensure!(matches!(version, 2 | 3), Format, "is GGUF version {version}; Tenon reads 2 and 3");
    let (tensors, keys) = (reader.u64()?, reader.u64()?);
    reader.budget.spend_names(tensors.saturating_add(keys))?;

    let metadata = fallible::collect((0..keys).map(|_| reader.pair()))?;
    let entries = fallible::collect((0..tensors).map(|_| reader.entry()))?;
    let mut listing = Listing { entries, metadata }.sorted()?;

    let alignment =
        listing.value(ALIGNMENT_KEY).map_or(Some(DEFAULT_ALIGNMENT), Value::whole_number);
    let data_start = alignment.and_then(|alignment| reader.at.checked_next_multiple_of(alignment));
    let data_start = data_start
        .ok_or_else(|| error!(Format, "has a {ALIGNMENT_KEY} that is no whole number above 0"))?;
    let mut needed = 0;
    for entry in &mut listing.entries {
        // A writer need not pad the file out to the offset of an empty tensor.
        entry.offset = if entry.bytes > 0 { entry.offset.saturating_add(data_start) } else { 0 };
        needed = entry.offset.saturating_add(entry.bytes).max(needed);
    }
    check_size(source.size, "tensors", needed).map(|()| listing)
}
