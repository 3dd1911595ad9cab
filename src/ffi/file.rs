//! Files of tensors: opening them, listing them, and loading from them.

use std::ffi::c_char;

use super::guard::guard;
use super::handle::Pinned;
use super::objects::{self, FILES, make};
use super::{args, tenon_backend, tenon_dtype, tenon_file, tenon_format, tenon_status};
use super::{tenon_tensor, tenon_value, value};
use crate::error::{Result, ensure};
use crate::formats::{File, FileFormat, OpenOptions};
use crate::sys::cancel;

/// A flag of `tenon_file_options` that names the default: each tensor is copied as it is loaded, and
/// so owns its values, whatever later happens to the file.
pub const TENON_FILE_COPY: u64 = 1;
/// A flag of `tenon_file_options`: open one part of a split GGUF without the others.
pub const TENON_FILE_ALONE: u64 = 2;
/// A flag of `tenon_file_options`: map each tensor of 256 KiB or more that is stored as it is used.
/// It may then be larger than memory. You promise that no program writes to the file or truncates it
/// while such a tensor lives: its values would change, or reading it raise SIGBUS. Deleting the file
/// is safe, and so is renaming another over it. With `TENON_FILE_COPY` it is `TENON_ERR_ARGUMENT`.
pub const TENON_FILE_MAP: u64 = 4;

/// The options of `tenon_file_open_with`.
#[repr(C)]
pub struct tenon_file_options {
    pub struct_size: usize,
    /// `TENON_FILE_*` flags.
    pub flags: u64,
    /// The most bytes to which one compressed array may expand. Default: 16 GiB.
    pub max_expanded_bytes: u64,
}

fn pin(file: tenon_file) -> Result<Pinned<File>> {
    FILES.get("file", file)
}

/// Opens a safetensors file or its shard index, a GGUF file or any part of a split one, a `.npy` or
/// a `.npz`. The format is told by content, and only headers are read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_open(
    path: *const c_char,
    out: *mut tenon_file,
) -> tenon_status {
    tenon_file_open_with(path, std::ptr::null(), out)
}

/// As `tenon_file_open`, with options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_open_with(
    path: *const c_char,
    options: *const tenon_file_options,
    out: *mut tenon_file,
) -> tenon_status {
    guard("file_open", || {
        let (path, out) = (args::path(path)?, args::Out::new("out", out)?);
        let tenon_file_options { flags, max_expanded_bytes: most, .. } = args::options(options)?;
        let unknown = flags & !(TENON_FILE_COPY | TENON_FILE_ALONE | TENON_FILE_MAP);
        ensure!(unknown == 0, Argument, "flags has the unknown bits {unknown:#x}");
        let (copy, map) = (flags & TENON_FILE_COPY != 0, flags & TENON_FILE_MAP != 0);
        ensure!(!(copy && map), Argument, "flags has both TENON_FILE_COPY and TENON_FILE_MAP");
        let options = OpenOptions {
            map,
            alone: flags & TENON_FILE_ALONE != 0,
            max_expanded_bytes: if most == 0 { 16 << 30 } else { most },
        };
        let file = File::open(path, options)?;
        out.set(FILES.reserve()?.fill(file));
        Ok(())
    })
}

/// The file's format. A shard index says safetensors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_format(
    file: tenon_file,
    out: *mut tenon_format,
) -> tenon_status {
    guard("file_format", || args::answer(out, pin(file)?.format as tenon_format))
}

/// A format's name, which is also its usual extension: "gguf". An unknown one gives "unknown".
#[unsafe(no_mangle)]
pub extern "C" fn tenon_format_name(format: tenon_format) -> *const c_char {
    let known = FileFormat::all().find(|&known| known as tenon_format == format);
    known.map_or(c"unknown", FileFormat::name).as_ptr()
}

/// The number of tensors in the file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_count(file: tenon_file, out: *mut usize) -> tenon_status {
    guard("file_count", || args::answer(out, pin(file)?.entries().len()))
}

/// The name of the tensor at `index`, in sorted order. A lone `.npy` array has the name "".
/// `*size` includes the NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_name(
    file: tenon_file,
    index: usize,
    text: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> tenon_status {
    guard("file_name", || {
        args::answer_text(&args::item(pin(file)?.entries(), index)?.name, text, capacity, size)
    })
}

/// The dtype of the tensor called `name`, or 0 if it is of a type that Tenon lacks. Here and below, a
/// name or a key that the file lacks is `TENON_ERR_ARGUMENT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_dtype(
    file: tenon_file,
    name: *const c_char,
    out: *mut tenon_dtype,
) -> tenon_status {
    guard("file_dtype", || {
        let dtype = pin(file)?.entry(args::text("name", name)?)?.dtype;
        args::answer(out, dtype.map_or(0, |dtype| dtype as tenon_dtype))
    })
}

/// What the file's format calls that tensor's type, such as "F8_E4M3", "IQ4_NL" or "<f4". It is for
/// people to read. `*size` includes the NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_type_name(
    file: tenon_file,
    name: *const c_char,
    text: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> tenon_status {
    guard("file_type_name", || {
        let file = pin(file)?;
        args::answer_text(&file.entry(args::text("name", name)?)?.type_name, text, capacity, size)
    })
}

/// Lists that tensor's shape, slowest axis first, also for GGUF. Its rank may be as high as 64,
/// though it can't then be loaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_shape(
    file: tenon_file,
    name: *const c_char,
    shape: *mut i64,
    capacity: usize,
    rank: *mut usize,
) -> tenon_status {
    guard("file_shape", || {
        let file = pin(file)?;
        let sizes = file.entry(args::text("name", name)?)?.shape.iter().map(|&size| size as i64);
        args::answer_list("shape", &sizes.collect::<Vec<_>>(), shape, capacity, rank)
    })
}

/// Loads the tensor called `name`. Each call gives a tensor of its own, and writing to it never
/// changes the file. An array in Fortran order has column-major strides on the CPU.
///
/// The values are those that the file had when it was opened. If it has been written to since, this
/// is `TENON_ERR_IO`. A copy that does not fit in memory is `TENON_ERR_MEMORY`: see `TENON_FILE_MAP`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_tensor(
    file: tenon_file,
    name: *const c_char,
    backend: tenon_backend,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("file_tensor", out, || {
        let _deferred = cancel::defer();
        pin(file)?.tensor(args::text("name", name)?, objects::backend(backend)?)
    })
}

/// The number of metadata keys in the file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_key_count(file: tenon_file, out: *mut usize) -> tenon_status {
    guard("file_key_count", || args::answer(out, pin(file)?.metadata().len()))
}

/// The metadata key at `index`, in sorted order. `*size` includes the NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_key(
    file: tenon_file,
    index: usize,
    text: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> tenon_status {
    guard("file_key", || {
        args::answer_text(&args::item(pin(file)?.metadata(), index)?.0, text, capacity, size)
    })
}

/// A copy of the metadata under `key`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_value(
    file: tenon_file,
    key: *const c_char,
    out: *mut tenon_value,
) -> tenon_status {
    value::make("file_value", out, || {
        pin(file)?.value(args::text("key", key)?)?.try_clone().map_err(value::of_value)
    })
}

/// Closes the file. Its tensors and values stay valid. 0 does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_file_free(file: tenon_file) -> tenon_status {
    guard("file_free", || FILES.free("file", file))
}
