//! Replacing a file in one step: until the new one is whole and on disk, the old one is untouched.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, Result, error};

pub struct Replacement<'a> {
    file: BufWriter<File>,
    written: u64,
    /// `None` while the file has no name, and once it has been renamed.
    temporary: Option<PathBuf>,
    target: PathBuf,
    shown: &'a str,
}

fn unwritable(shown: &str, cause: io::Error) -> Error {
    error!(Io, "{shown} can't be written: {cause}")
}

/// Where an ordinary write would go, also through a link to a file that is not there yet.
fn past_links(mut path: PathBuf) -> io::Result<PathBuf> {
    if path.exists() {
        // A link in /proc can lead to a file that has no name, and its text is then no path.
        return fs::canonicalize(path);
    }
    // The limit of Linux. Past it, opening the path reports the loop.
    const MOST_LINKS: usize = 40;
    for _ in 0..MOST_LINKS {
        let Ok(next) = fs::read_link(&path) else { break };
        path.set_file_name(next);
    }
    Ok(path)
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
fn name_beside<T>(
    target: &Path,
    make: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<(T, PathBuf)> {
    static MADE: AtomicU64 = AtomicU64::new(0);
    loop {
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let path = target.with_file_name(format!(".tenon-{}-{number}.tmp", std::process::id()));
        match make(&path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            made => return made.map(|made| (made, path)),
        }
    }
}

/// Where Linux can make a file with no name, a kill leaves nothing behind.
fn create_beside(target: &Path, mode: u32) -> io::Result<(File, Option<PathBuf>)> {
    let options = || File::options().write(true).mode(mode).clone();
    #[cfg(target_os = "linux")]
    if let Some(folder) = target.parent()
        && let Ok(file) = options().custom_flags(libc::O_TMPFILE).open(folder)
        && Path::new(&path_in_proc(&file)).exists()
    {
        return Ok((file, None));
    }
    let (file, path) = name_beside(target, |path| options().create_new(true).open(path))?;
    Ok((file, Some(path)))
}

fn path_in_proc(file: &File) -> String {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd())
}

fn link(file: &File, path: &Path) -> io::Result<()> {
    let (from, to) =
        (CString::new(path_in_proc(file))?, CString::new(path.as_os_str().as_bytes())?);
    let (here, follow) = (libc::AT_FDCWD, libc::AT_SYMLINK_FOLLOW);
    // SAFETY: both paths are C strings.
    let status = unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), follow) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Copies the extended attributes that we may. One is the access list, without which the mode would
/// give the file's group the rights of every user on that list.
#[cfg(target_os = "linux")]
fn copy_attributes(from: &Path, to: &File) {
    use std::ffi::CStr;

    use crate::sys::fallible::zeros;
    // The limit of Linux, both on the list of names and on a value.
    const MOST: usize = 64 << 10;
    let path = CString::new(from.as_os_str().as_bytes());
    let (Ok(path), Ok(mut names), Ok(mut value)) = (path, zeros(MOST), zeros(MOST)) else { return };
    // SAFETY: the path is a C string, and the buffer has that size.
    let size = unsafe { libc::listxattr(path.as_ptr(), names.as_mut_ptr().cast(), MOST) };
    let names = names[..size.max(0) as usize].split_inclusive(|&byte| byte == 0);
    // The others are the system's own, and may describe the old content.
    let is_kept = |name: &&[u8]| name.starts_with(b"user.") || name.starts_with(b"system.");
    for name in names.filter(is_kept).flat_map(CStr::from_bytes_with_nul) {
        let (name, value) = (name.as_ptr(), value.as_mut_ptr().cast());
        // SAFETY: as above, and the value is as long as the first call says.
        unsafe {
            if let Ok(size) = libc::getxattr(path.as_ptr(), name, value, MOST).try_into() {
                libc::fsetxattr(to.as_raw_fd(), name, value, size, 0);
            }
        }
    }
}

impl<'a> Replacement<'a> {
    pub fn start(path: &Path, shown: &'a str) -> Result<Self> {
        let start = || {
            // Another thread may change the working folder.
            let target = past_links(std::path::absolute(path)?)?;
            let old = replaceable(&target)?;
            let (file, temporary) =
                create_beside(&target, if old.is_some() { 0o600 } else { 0o666 })?;
            if let Some(old) = old {
                // We may not be allowed these, and some file systems have neither.
                let _ = fchown(&file, Some(old.uid()), Some(old.gid()))
                    .or_else(|_| fchown(&file, None, Some(old.gid())));
                let _ = file.set_permissions(old.permissions());
                #[cfg(target_os = "linux")]
                copy_attributes(&target, &file);
            }
            let file = BufWriter::with_capacity(64 << 10, file);
            Ok(Self { file, written: 0, temporary, target, shown })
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
        self.put_in_place().map_err(|cause| unwritable(self.shown, cause))
    }

    fn put_in_place(&mut self) -> io::Result<()> {
        self.file.flush()?;
        let file = self.file.get_ref();
        // Without the sync, a power cut could leave the new name on an empty file.
        file.sync_all()?;
        // A link can't take an old file's place, and a rename can.
        let temporary = match self.temporary.take() {
            Some(path) => path,
            None => name_beside(&self.target, |path| link(file, path))?.1,
        };
        fs::rename(self.temporary.insert(temporary), &self.target)?;
        self.temporary = None;
        // Until the folder is synced, a power cut could bring the old file back. The save has taken
        // effect, so a folder that we can't open or sync is no failure of it.
        let _ = self.target.parent().map(|folder| File::open(folder)?.sync_all());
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
