//! One open file on disk. It gives the bytes that it had when it was opened, or an error.

use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::{fs, io};

use memmap2::MmapOptions;

use super::parse::{ReaderAt, Source, about, unreadable};
use super::stamp::Stamp;
use crate::error::{Result, ensure, error, quoted};
use crate::sys::fallible;
use crate::tensor::{Block, Loan, Storage};

/// Up to this size, reading a whole file is far quicker than waiting for the clock to tick.
const MOST_KEPT_BYTES: u64 = 256 << 10;

pub struct Disk {
    file: fs::File,
    stamp: Stamp,
    /// All of a small file that was opened in the tick in which it was written.
    kept: Option<Vec<u8>>,
    /// When it was opened.
    size: u64,
    /// Its path, quoted for messages.
    pub shown: String,
}

impl Disk {
    pub fn open(path: &Path) -> Result<Self> {
        let shown = quoted(&path.to_string_lossy());
        let failed = |cause| about(&shown, unreadable(cause));
        // Without O_NONBLOCK, opening a named pipe would wait for a writer.
        let opened = fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let file = opened.map_err(failed)?;
        let facts = file.metadata().map_err(failed)?;
        ensure!(!facts.is_dir(), Io, "{shown} is a folder; name a file in it");
        ensure!(facts.is_file(), Io, "{shown} is not a regular file");
        let (size, stamp) = (facts.len(), Stamp::new(facts, path));
        let mut disk = Self { file, stamp, kept: None, size, shown };
        if disk.stamp.is_fresh() {
            disk.kept = disk.whole_if_small();
            if disk.kept.is_none() {
                disk.stamp.wait_while_fresh();
            }
        }
        Ok(disk)
    }

    fn whole_if_small(&self) -> Option<Vec<u8>> {
        let size = Some(self.size).filter(|&size| size < MOST_KEPT_BYTES)?;
        let mut bytes = fallible::zeros(size as usize).ok()?;
        self.source().read(0, &mut bytes).ok().map(|()| bytes)
    }

    /// What is read from it counts only inside [`parse`](Self::parse).
    pub fn source(&self) -> Source<'_> {
        Source { bytes: self, size: self.size }
    }

    /// Runs a reader, and names the file in its error. If the file has changed by the end, that is
    /// the error, whatever the reader made of it.
    pub fn parse<T>(&self, reader: impl FnOnce(Source) -> Result<T>) -> Result<T> {
        let outcome = reader(self.source());
        match self.stamp.change(&self.file) {
            Ok(None) => outcome,
            Ok(Some(how)) => Err(error!(Io, "has changed: it has been {how} since it was opened")),
            Err(cause) => Err(unreadable(cause)),
        }
        .map_err(|error| about(&self.shown, error))
    }

    /// A private mapping, whose writes never reach the file. It too belongs inside `parse`.
    pub fn map(&self, offset: u64, bytes: usize) -> Result<Storage> {
        let mut options = MmapOptions::new();
        // Otherwise Linux sets memory aside for a write to every page, and refuses what it lacks.
        options.offset(offset).len(bytes).no_reserve_swap();
        // SAFETY: with `TENON_FILE_MAP` the host promises that the file stays as it is.
        if let Ok(mapping) = unsafe { options.map_copy(&self.file) } {
            return Ok(Storage::mapped(mapping));
        }
        // Strict overcommit and `ulimit -d` count all that could be written, whatever we ask.
        // SAFETY: as above.
        let mapping = unsafe { options.map(&self.file) }.map_err(unreadable)?;
        let block = Block { address: mapping.as_ptr().cast_mut(), bytes };
        let loan = Loan::irrevocable(Box::new(move || _ = mapping.len()));
        // SAFETY: the loan's closure owns the mapping.
        let mut storage = unsafe { Storage::borrowed(block, loan) };
        storage.read_only = true;
        Ok(storage)
    }
}

impl ReaderAt for Disk {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        // The system would call such an offset invalid, and it is only past the end.
        if offset >= self.size {
            return Ok(0);
        }
        if let Some(kept) = &self.kept {
            return kept.as_slice().read_at(into, offset);
        }
        loop {
            match FileExt::read_at(&self.file, into, offset) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome,
            }
        }
    }
}
