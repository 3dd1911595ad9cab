//! Saving tensors in a file.

use std::ffi::c_char;
use std::ops::Deref;

use super::guard::guard;
use super::objects::{self, VALUES};
use super::{args, tenon_format, tenon_status, tenon_tensor, tenon_value};
use crate::error::{Result, ensure, error};
use crate::formats::{self, FileFormat, MAX_NAMES};
use crate::sys::fallible;

/// The options of `tenon_save`.
#[repr(C)]
pub struct tenon_save_options {
    pub struct_size: usize,
    /// The keys of the metadata. For GGUF, "general.alignment" also sets the alignment.
    pub keys: *const *const c_char,
    /// One for each key. Safetensors holds only texts, and `.npy` holds none.
    pub values: *const tenon_value,
    /// The length of `keys` and of `values`.
    pub key_count: usize,
}

/// Reads `count` names, and pins the handle that goes with each.
unsafe fn pin_all<'a, T>(
    [names_label, handles_label]: [&str; 2],
    (names, handles, count): (*const *const c_char, *const u64, usize),
    pin: fn(&str, u64) -> Result<T>,
) -> Result<Vec<(&'a str, T)>> {
    ensure!(
        count <= MAX_NAMES,
        Argument,
        "there are {count} {names_label}; the limit is {MAX_NAMES}"
    );
    let (names, handles) =
        (args::values(names_label, names, count)?, args::values(handles_label, handles, count)?);
    fallible::collect(names.zip(handles).enumerate().map(|(i, (name, handle))| {
        let name = args::text(&format!("{names_label}[{i}]"), name)?;
        Ok((name, pin(&format!("{handles_label}[{i}]"), handle)?))
    }))
}

fn borrowed<'a, T: Deref>(pinned: &'a [(&str, T)]) -> Result<Vec<(&'a str, &'a T::Target)>> {
    fallible::collect(pinned.iter().map(|(name, object)| Ok((*name, &**object))))
}

/// Saves `count` tensors, from any backends, as safetensors, GGUF or `.npy`. A `format` of 0 goes by
/// the path's extension. A `.npy` holds one tensor and no name; with one tensor, `names` may be NULL.
///
/// The file is written beside `path` and then renamed to it. So a failure or a kill leaves the old
/// file whole, and tensors that are mapped from the old file stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_save(
    path: *const c_char,
    format: tenon_format,
    names: *const *const c_char,
    tensors: *const tenon_tensor,
    count: usize,
    options: *const tenon_save_options,
) -> tenon_status {
    guard("save", || {
        let path = args::path(path)?;
        let tenon_save_options { keys, values, key_count, .. } = args::options(options)?;
        let known = FileFormat::all().find(|&known| known as tenon_format == format);
        if known.is_none() && format != 0 {
            return Err(error!(Argument, "format is {format}, which is no tenon_format"));
        }
        let nameless = [c"".as_ptr()];
        let names = if names.is_null() && count == 1 { nameless.as_ptr() } else { names };
        let tensors = pin_all(["names", "tensors"], (names, tensors, count), objects::tensor)?;
        let pin = |name: &str, value| VALUES.get(name, value);
        let metadata = pin_all(["keys", "values"], (keys, values, key_count), pin)?;
        formats::save(path, known, &borrowed(&tensors)?, &borrowed(&metadata)?)
    })
}
