//! One open file on disk.

use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::{fs, io};

use memmap2::{MmapMut, MmapOptions};

use super::parse::{ReaderAt, Source, about, unreadable};
use crate::error::{Result, ensure, quoted};

pub struct Disk {
    file: fs::File,
    /// When it was opened.
    pub size: u64,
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
        Ok(Self { file, size: facts.len(), shown })
    }

    /// Runs a parser, and names the file in its error.
    pub fn parse<T>(&self, parser: impl FnOnce(Source) -> Result<T>) -> Result<T> {
        parser(Source { bytes: self, size: self.size }).map_err(|error| about(&self.shown, error))
    }

    /// A private mapping, whose writes never reach the file.
    pub fn map(&self, offset: u64, bytes: usize) -> Result<MmapMut> {
        let mapping = self.file.metadata().and_then(|facts| {
            // Reading a mapping past the end of its file is a signal, not an error.
            if facts.len() < offset + bytes as u64 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            // SAFETY: another program can still change the values that we read, or truncate the
            // file, as the header documents.
            unsafe { MmapOptions::new().offset(offset).len(bytes).map_copy(&self.file) }
        });
        mapping.map_err(|cause| about(&self.shown, unreadable(cause)))
    }
}

impl ReaderAt for Disk {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        // The system would call such an offset invalid, and it is only past the end.
        if offset >= self.size {
            return Ok(0);
        }
        loop {
            match FileExt::read_at(&self.file, into, offset) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome,
            }
        }
    }
}
