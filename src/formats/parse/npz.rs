//! NumPy's `.npz` format: a zip archive of `.npy` files, each stored or deflated.

use std::ops::Range;

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush};
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord, ZipLocator};

use super::{Budget, Listing, ReaderAt, Source, about, check_size, npy, unreadable};
use crate::error::{Error, Result, ensure, error, quoted};
use crate::sys::fallible;

/// Deflate's best: two bits repeat 258 bytes.
const MOST_EXPANSION: u64 = 1032;
const CHUNK_BYTES: u64 = 32 << 10;

#[derive(Clone, Copy)]
pub struct Member {
    pub start: u64,
    pub deflated: bool,
    /// The size in the archive, and of the content.
    packed_bytes: u64,
    pub bytes: u64,
    checksum: u32,
}

fn damaged(cause: rawzip::Error) -> Error {
    use rawzip::ErrorKind::{IO, MissingEndOfCentralDirectory};
    match cause.into_kind() {
        MissingEndOfCentralDirectory => {
            error!(Format, "is cut short: it is a zip archive that lacks its directory")
        }
        IO(cause) if cause.raw_os_error().is_some() => unreadable(cause),
        cause => error!(Format, "is a zip archive that is cut short or damaged: {cause}"),
    }
}

pub fn list(source: Source, budget: &mut Budget) -> Result<Listing> {
    let mut buffer = fallible::zeros(rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE)?;
    let archive = ZipLocator::new().locate_in_reader(source.bytes, &mut buffer, source.size);
    let archive = archive.map_err(|(_, cause)| damaged(cause))?;
    budget.spend_header(archive.eocd_offset().saturating_sub(archive.directory_offset()))?;

    let (mut listing, mut records) = (Listing::default(), archive.entries(&mut buffer));
    let (mut unclaimed, mut members) = (source.size, 0);
    while let Some(record) = records.next_entry().map_err(damaged)? {
        budget.spend_names(1)?;
        members += 1;
        let mut name = fallible::into_text(fallible::copied(record.file_path().as_ref())?)?;
        ensure!(
            name.rsplit('/').next() != Some("data.pkl"),
            Format,
            "is a PyTorch checkpoint, a zip archive with a Python pickle; save it as safetensors"
        );
        let within = |error| about(&format!("has a member {} that", quoted(&name)), error);
        let member = Member::of(&archive, &record, source.size).map_err(within)?;
        // Members that shared their bytes could make a small archive cost any amount of time.
        unclaimed = unclaimed
            .checked_sub(member.packed_bytes)
            .ok_or_else(|| error!(Format, "is a zip archive whose members overlap"))?;
        let (mut stream, mut magic) = (Stream::new(source, member)?, [0; npy::MAGIC.len()]);
        if member.bytes >= magic.len() as u64 {
            stream.read(&mut magic).map_err(within)?;
        }
        if magic != *npy::MAGIC && !name.ends_with(".npy") || name.starts_with("__MACOSX/") {
            continue;
        }
        ensure!(magic == *npy::MAGIC, Format, "has a member {} that is no array", quoted(&name));
        let entry = npy::entry(&mut |into| stream.read(into), member.bytes, budget);
        let mut entry = entry.map_err(within)?;
        name.truncate(name.strip_suffix(".npy").unwrap_or(&name).len());
        (entry.name, entry.member) = (name, Some(member));
        fallible::push(&mut listing.entries, entry)?;
    }
    ensure!(
        members == archive.entries_hint() || archive.entries_hint() == u64::from(u16::MAX),
        Format,
        "is a damaged zip archive: its directory has {members} of {} members",
        archive.entries_hint()
    );
    let has_arrays = members == 0 || !listing.entries.is_empty();
    ensure!(has_arrays, Format, "is a zip archive with no NumPy array in it; unpack it first");
    listing.sorted()
}

impl Member {
    fn of(
        archive: &ZipArchive<&dyn ReaderAt>,
        record: &ZipFileHeaderRecord,
        size: u64,
    ) -> Result<Self> {
        let (method, bytes) = (record.compression_method(), record.uncompressed_size_hint());
        let (deflated, packed_bytes) =
            (method == CompressionMethod::DEFLATE, record.compressed_size_hint());
        ensure!(!record.flags().is_encrypted(), Format, "is encrypted");
        ensure!(
            deflated || method == CompressionMethod::STORE,
            Format,
            "is compressed by the method {method}; Tenon reads only deflate"
        );
        let possible = match deflated {
            true => bytes <= packed_bytes.saturating_mul(MOST_EXPANSION),
            false => bytes == packed_bytes,
        };
        ensure!(possible, Format, "claims to get {bytes} bytes from {packed_bytes}");
        let inside = record.local_header_offset().saturating_add(packed_bytes) <= size;
        ensure!(inside, Format, "lies past the end of the archive");
        let start =
            archive.get_entry(record.wayfinder()).map_err(damaged)?.compressed_data_range().0;
        check_size(size, "data", start.saturating_add(packed_bytes))?;
        Ok(Self { start, deflated, packed_bytes, bytes, checksum: record.crc32() })
    }

    /// Fills `into` from `offset` in the content, and checks the whole of that against its checksum.
    pub fn read(self, source: Source, offset: u64, into: &mut [u8]) -> Result<()> {
        let mut stream = Stream::new(source, self)?;
        stream.skip(offset)?;
        // In pieces, so that the checksum finds them in the cache.
        into.chunks_mut(256 << 10).try_for_each(|piece| stream.read(piece))?;
        stream.skip(self.bytes - offset - into.len() as u64)?;
        ensure!(
            stream.checksum.finalize() == self.checksum,
            Format,
            "is damaged: it fails its checksum (CRC-32)"
        );
        Ok(())
    }
}

/// A member's content from its start. No caller reads past its stated size.
struct Stream<'a> {
    source: Source<'a>,
    /// The part of the file that is still to be read.
    unread: Range<u64>,
    inflater: Option<Box<InflateState>>,
    input: Vec<u8>,
    /// The part of `input` that the inflater has yet to take.
    pending: Range<usize>,
    checksum: crc32fast::Hasher,
}

impl<'a> Stream<'a> {
    fn new(source: Source<'a>, member: Member) -> Result<Self> {
        let input_bytes = if member.deflated { member.packed_bytes.min(CHUNK_BYTES) } else { 0 };
        Ok(Self {
            source,
            unread: member.start..member.start + member.packed_bytes,
            inflater: member.deflated.then(|| InflateState::new_boxed(DataFormat::Raw)),
            input: fallible::zeros(input_bytes as usize)?,
            pending: 0..0,
            checksum: crc32fast::Hasher::new(),
        })
    }

    fn read(&mut self, into: &mut [u8]) -> Result<()> {
        if let Some(inflater) = &mut self.inflater {
            let mut filled = 0;
            while filled < into.len() {
                if self.pending.is_empty() {
                    let count = (self.unread.end - self.unread.start).min(CHUNK_BYTES);
                    self.pending = 0..count as usize;
                    self.source.read(self.unread.start, &mut self.input[self.pending.clone()])?;
                    self.unread.start += count;
                }
                let input = &self.input[self.pending.clone()];
                let step = inflate(inflater, input, &mut into[filled..], MZFlush::None);
                let advanced = step.bytes_consumed + step.bytes_written > 0;
                ensure!(advanced, Format, "has damaged compressed data");
                self.pending.start += step.bytes_consumed;
                filled += step.bytes_written;
            }
        } else {
            self.source.read(self.unread.start, into)?;
            self.unread.start += into.len() as u64;
        }
        self.checksum.update(into);
        Ok(())
    }

    fn skip(&mut self, mut count: u64) -> Result<()> {
        let mut unused = fallible::zeros(count.min(CHUNK_BYTES) as usize)?;
        while count > 0 {
            let step = count.min(CHUNK_BYTES);
            self.read(&mut unused[..step as usize])?;
            count -= step;
        }
        Ok(())
    }
}
