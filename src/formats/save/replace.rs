//! Replacing a file in one step: until the new one is whole and on disk, the old one is untouched.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, Result, error};

pub struct Replacement<'a> {
    file: BufWriter<File>,
    written: u64,
    /// `None` once it has been renamed.
    temporary: Option<PathBuf>,
    target: PathBuf,
    shown: &'a str,
}

fn unwritable(shown: &str, cause: io::Error) -> Error {
    error!(Io, "{shown} can't be written: {cause}")
}

/// The facts of the file that is there, if it is one that an ordinary write could overwrite.
fn replaceable(target: &Path) -> io::Result<Option<fs::Metadata>> {
    match fs::metadata(target) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(cause),
        Ok(old) if old.is_dir() => Err(io::Error::other("it is a folder")),
        Ok(old) if !old.is_file() => Err(io::Error::other("it is not a regular file")),
        // A rename would ignore that the file is read-only.
        Ok(old) => File::options().write(true).open(target).map(|_| Some(old)),
    }
}

/// A rename works only within one file system, so the new file goes in the same folder.
fn create_beside(target: &Path, mode: u32) -> io::Result<(File, PathBuf)> {
    static MADE: AtomicU64 = AtomicU64::new(0);
    loop {
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let path = target.with_file_name(format!(".tenon-{}-{number}.tmp", std::process::id()));
        match File::options().write(true).create_new(true).mode(mode).open(&path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            created => return created.map(|file| (file, path)),
        }
    }
}

impl<'a> Replacement<'a> {
    pub fn start(path: &Path, shown: &'a str) -> Result<Self> {
        let start = || {
            // Like an ordinary write, this follows a link. Another thread may change the working
            // folder, so a new file's path is made absolute too.
            let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let old = replaceable(&target)?;
            let (file, temporary) =
                create_beside(&target, if old.is_some() { 0o600 } else { 0o666 })?;
            if let Some(old) = old {
                // We may not be allowed these, and some file systems have neither.
                let _ = fchown(&file, Some(old.uid()), Some(old.gid()))
                    .or_else(|_| fchown(&file, None, Some(old.gid())));
                let _ = file.set_permissions(old.permissions());
            }
            let file = BufWriter::with_capacity(64 << 10, file);
            Ok(Self { file, written: 0, temporary: Some(temporary), target, shown })
        };
        start().map_err(|cause| unwritable(shown, cause))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.written += bytes.len() as u64;
        self.file.write_all(bytes).map_err(|cause| unwritable(self.shown, cause))
    }

    pub fn pad_to(&mut self, alignment: u64) -> Result<()> {
        let count = self.written.next_multiple_of(alignment) - self.written;
        self.written += count;
        let padded = io::copy(&mut io::repeat(0).take(count), &mut self.file);
        padded.map(drop).map_err(|cause| unwritable(self.shown, cause))
    }

    pub fn finish(mut self) -> Result<()> {
        let temporary = self.temporary.as_ref().expect("it has not been renamed");
        // Without the sync, a power cut could leave the new name on an empty file.
        let synced = self.file.flush().and_then(|()| self.file.get_ref().sync_all());
        let renamed = synced.and_then(|()| fs::rename(temporary, &self.target));
        renamed.map_err(|cause| unwritable(self.shown, cause))?;
        self.temporary = None;
        Ok(())
    }
}

impl Drop for Replacement<'_> {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            // The error that brought us here is the one to report.
            let _ = fs::remove_file(temporary);
        }
    }
}
