//! Files of tensors. A format's reader lists where each tensor lies, and this loads them.

mod safetensors;

use std::fs;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use memmap2::MmapOptions;

use crate::backend::{Backend, registry};
use crate::error::{Error, ErrorKind, Result, ensure, error, quoted};
use crate::ops::transfer;
use crate::tensor::{BackendId, DType, Layout, Shape, Storage, Tensor, check_rank, item_shape};

/// A smaller tensor is copied: that is as quick, and a process has a limited number of mappings.
const SMALLEST_MAPPED: usize = 256 << 10;

/// A tensor's place in its file, which its reader has checked against the file's size.
struct Entry {
    name: String,
    /// The error is the format's name for a type that we lack.
    dtype: std::result::Result<DType, String>,
    shape: Vec<usize>,
    offset: u64,
    bytes: usize,
}

pub struct File {
    source: Source,
    /// Sorted by name.
    entries: Vec<Entry>,
}

struct Source {
    file: fs::File,
    /// Quoted, for messages.
    path: String,
}

fn io_error(path: &str, cause: std::io::Error) -> Error {
    let kind = if cause.kind() == std::io::ErrorKind::OutOfMemory {
        ErrorKind::Memory
    } else {
        ErrorKind::Io
    };
    Error::new(kind, format_args!("can't read {path}: {cause}"))
}

impl Source {
    fn open(path: &Path) -> Result<Self> {
        let shown = quoted(&path.to_string_lossy());
        // Without O_NONBLOCK, opening a named pipe would wait for a writer.
        let opened = fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let file = opened.map_err(|cause| io_error(&shown, cause))?;
        let kind = file.metadata().map_err(|cause| io_error(&shown, cause))?.file_type();
        ensure!(!kind.is_dir(), Io, "{shown} is a folder; name a file in it");
        ensure!(kind.is_file(), Io, "{shown} is not a regular file");
        Ok(Self { file, path: shown })
    }

    fn size(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(|cause| io_error(&self.path, cause))?.len())
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(into, offset).map_err(|cause| io_error(&self.path, cause))
    }

    /// What the file is, if it is one of the things that people mistake for a safetensors file.
    fn mistaken_for(start: &[u8]) -> Option<&'static str> {
        let start = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
        Some(match start {
            _ if start.starts_with(b"version https://git-lfs") => {
                "a Git LFS pointer; run `git lfs pull`"
            }
            _ if start.starts_with(b"GGUF") => "a GGUF file, which this version can't read",
            _ if start.starts_with(b"\x93NUMPY") => "a NumPy file, which this version can't read",
            [b'P', b'K', 3, 4, ..] => "a zip archive, such as a PyTorch checkpoint",
            [0x80, 2..=5, ..] => "a Python pickle",
            [b'<', ..] => "an HTML or XML page, perhaps from a failed download",
            [b'{', ..] => "JSON text",
            _ => return None,
        })
    }
}

impl File {
    pub fn open(path: &Path) -> Result<Self> {
        let source = Source::open(path)?;
        let mut start = [0; 32];
        let start = &mut start[..source.size()?.min(32) as usize];
        source.read(0, start)?;
        if !safetensors::is_start(start) {
            ensure!(!start.is_empty(), Format, "{} is empty", source.path);
            let what = Source::mistaken_for(start).unwrap_or("of an unknown format, or cut short");
            return Err(error!(Format, "{} is not a safetensors file: it is {what}", source.path));
        }
        let mut entries = safetensors::entries(&source)?;
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { source, entries })
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// In sorted order.
    pub fn name(&self, index: usize) -> Option<&str> {
        self.entries.get(index).map(|entry| entry.name.as_str())
    }

    pub fn tensor(&self, name: &str, backend: &'static dyn Backend) -> Result<Tensor> {
        let found = self.entries.binary_search_by(|entry| entry.name.as_str().cmp(name));
        let missing =
            |_| error!(Argument, "{} has no tensor named {}", self.source.path, quoted(name));
        let tensor = self.on_host(&self.entries[found.map_err(missing)?])?;
        if backend.id() == BackendId::CPU { Ok(tensor) } else { transfer::to(&tensor, backend) }
    }

    fn on_host(&self, entry: &Entry) -> Result<Tensor> {
        let (name, path) = (quoted(&entry.name), &self.source.path);
        let lacking = |found: &String| {
            error!(Unsupported, "{name} in {path} is {found}, a type that Tenon lacks")
        };
        let dtype = *entry.dtype.as_ref().map_err(lacking)?;
        check_rank(entry.shape.len())?;
        let shape = Shape::from(&entry.shape[..]);
        // Reading a mapping past the end of its file is a signal, not an error.
        let intact = entry.offset + entry.bytes as u64 <= self.source.size()?;
        ensure!(intact, Io, "{path} has been cut short since it was opened");

        if entry.bytes < SMALLEST_MAPPED || !entry.offset.is_multiple_of(dtype.alignment() as u64) {
            let mut tensor = Tensor::allocate(registry::get(BackendId::CPU)?, dtype, &shape)?;
            self.source.read(entry.offset, tensor.unshared_bytes())?;
            return Ok(tensor);
        }
        // SAFETY: the mapping is private, so our writes never reach the file. Another program can
        // still change the values that we read, or truncate the file, as the header documents.
        let mapping = unsafe {
            MmapOptions::new().offset(entry.offset).len(entry.bytes).map_copy(&self.source.file)
        };
        let storage = Storage::mapped(mapping.map_err(|cause| io_error(path, cause))?);
        Tensor::over(storage, dtype, Layout::dense(item_shape(dtype, &shape)?))
    }
}
