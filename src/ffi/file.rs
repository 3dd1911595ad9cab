//! Files of tensors.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use super::guard::guard;
use super::handle::{Kind, Pinned};
use super::objects::{self, FILES, make, not_live};
use super::{args, tenon_backend, tenon_file, tenon_status, tenon_tensor};
use crate::error::{Result, error};
use crate::formats::File;

fn pin(file: tenon_file) -> Result<Pinned<'static, File>> {
    FILES.pin(file).ok_or_else(|| not_live("file", file, Kind::File))
}

/// Opens a safetensors file, which is recognised by its content. Only its header is read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_open(
    path: *const c_char,
    out: *mut tenon_file,
) -> tenon_status {
    guard("file_open", || {
        let (path, out) = (args::c_string("path", path)?, args::Out::new("out", out)?);
        let file = File::open(OsStr::from_bytes(path.to_bytes()).as_ref())?;
        out.set(FILES.reserve()?.fill(file));
        Ok(())
    })
}

/// The number of tensors in the file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_count(file: tenon_file, out: *mut usize) -> tenon_status {
    guard("file_count", || args::answer(out, pin(file)?.count()))
}

/// The name of the tensor at `index`, in sorted order. `*size` includes the NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_name(
    file: tenon_file,
    index: usize,
    text: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> tenon_status {
    guard("file_name", || {
        let file = pin(file)?;
        let name = file
            .name(index)
            .ok_or_else(|| error!(Index, "index is {index}, and there are {}", file.count()))?;
        args::answer_text(name, text, capacity, size)
    })
}

/// Loads the tensor called `name`. Each call gives a tensor of its own, and writing to it never
/// changes the file. On the CPU, an aligned tensor of 256 KiB or more is mapped, not copied: while
/// it lives, no program may truncate the file, or reading it raises SIGBUS. Replacing or deleting
/// the file is safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_file_tensor(
    file: tenon_file,
    name: *const c_char,
    backend: tenon_backend,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("file_tensor", out, || {
        pin(file)?.tensor(args::text("name", name)?, objects::backend(backend)?)
    })
}

/// Closes the file. Its tensors stay valid. 0 does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_file_free(file: tenon_file) -> tenon_status {
    guard("file_free", || {
        if file == 0 || FILES.remove(file) {
            Ok(())
        } else {
            Err(not_live("file", file, Kind::File))
        }
    })
}
