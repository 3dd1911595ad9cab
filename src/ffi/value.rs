//! Metadata values, read from a file or made to be saved in one.

use std::ffi::{c_char, c_void};

use super::guard::guard;
use super::objects::{self, VALUES};
use super::{args, tenon_dtype, tenon_status, tenon_tensor, tenon_value, tenon_value_kind};
use crate::error::{Error, Result, error};
use crate::formats::{Value, about, values};
use crate::sys::fallible;

/// What `tenon_value_describe` fills.
#[repr(C)]
pub struct tenon_value_info {
    pub struct_size: usize,
    /// The items of a list, the bytes of a text, or 1.
    pub length: usize,
    /// A number, a text or a list.
    pub kind: tenon_value_kind,
    /// Of a number, or of a list of numbers. Otherwise 0.
    pub dtype: tenon_dtype,
}

pub(super) fn of_value(error: Error) -> Error {
    about("value", error)
}

/// The whole of an entry that returns a new value handle.
pub(super) unsafe fn make(
    name: &str,
    out: *mut tenon_value,
    value: impl FnOnce() -> Result<Value>,
) -> tenon_status {
    guard(name, || {
        let (out, value) = (args::Out::new("out", out)?, value()?);
        out.set(VALUES.reserve()?.fill(value));
        Ok(())
    })
}

/// Says what a value is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_value_describe(
    value: tenon_value,
    out: *mut tenon_value_info,
) -> tenon_status {
    guard("value_describe", || {
        let value = VALUES.get("value", value)?;
        let items = value.list().map(|list| list.1);
        let info = tenon_value_info {
            struct_size: 0,
            length: items.or(value.text().map(<[u8]>::len)).unwrap_or(1),
            kind: values::kind(&value) as tenon_value_kind,
            dtype: value.numbers().map_or(0, |numbers| numbers.0 as tenon_dtype),
        };
        args::answer_struct(out, info)
    })
}

/// A text's bytes, and then a NUL, which `*size` includes. In GGUF they may hold other NULs, and
/// need not be valid UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_value_text(
    value: tenon_value,
    text: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> tenon_status {
    guard("value_text", || {
        let value = VALUES.get("value", value)?;
        let bytes = value.text().ok_or_else(|| error!(Dtype, "value is not a text"))?;
        args::answer_text(bytes, text, capacity, size)
    })
}

/// A new CPU tensor: of rank 0 from a number, or of rank 1 from a list of numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_value_tensor(
    value: tenon_value,
    out: *mut tenon_tensor,
) -> tenon_status {
    objects::make("value_tensor", out, || values::to_tensor(&*VALUES.get("value", value)?))
}

/// A copy of the item at `index` in a list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_value_item(
    value: tenon_value,
    index: usize,
    out: *mut tenon_value,
) -> tenon_status {
    make("value_item", out, || VALUES.get("value", value)?.item(index).map_err(of_value))
}

/// Makes a text from a copy of `bytes` bytes, which need no NUL after them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_value_from_text(
    data: *const c_void,
    bytes: usize,
    out: *mut tenon_value,
) -> tenon_status {
    make("value_from_text", out, || Value::from_text(args::bytes(data, bytes)?).map_err(of_value))
}

/// Makes a number from a tensor of rank 0, or a list from one of rank 1. The dtype is kept, and must
/// be bool, an integer, f32 or f64.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_value_from_tensor(
    tensor: tenon_tensor,
    out: *mut tenon_value,
) -> tenon_status {
    make("value_from_tensor", out, || values::from_tensor(&*objects::tensor("tensor", tensor)?))
}

/// Makes a list from copies of `items`: all texts, all lists, or all numbers of one dtype. With no
/// items, it is a list of texts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_value_from_items(
    items: *const tenon_value,
    count: usize,
    out: *mut tenon_value,
) -> tenon_status {
    make("value_from_items", out, || {
        let pinned = args::values("items", items, count)?.map(|item| VALUES.get("an item", item));
        let pinned = fallible::collect(pinned)?;
        let items = fallible::collect(pinned.iter().map(|item| Ok(&**item)))?;
        Value::from_items(&items).map_err(|error| about("items", error))
    })
}

/// Frees a value. 0 does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_value_free(value: tenon_value) -> tenon_status {
    guard("value_free", || VALUES.free("value", value))
}
