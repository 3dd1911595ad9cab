//! Checked reading of the host's arguments, and writing of its outputs.
//!
//! Each unsafe function here needs a pointer that is NULL or valid for the size given with it. None
//! needs alignment.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use super::{tenon_dtype, tenon_op};
use crate::backend::Op;
use crate::error::{Result, ensure, error, listed};
use crate::tensor::{DType, Dims, Layout, Shape, check_rank, item_shape};
use tenon_table::{Family, ROWS, Row};

/// An output that is known not to be NULL. It is written last, once nothing can fail.
pub struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    #[inline]
    pub unsafe fn new(name: &str, pointer: *mut T) -> Result<Self> {
        Self::optional(pointer).ok_or_else(|| error!(Argument, "{name} is NULL"))
    }

    #[inline]
    pub unsafe fn optional(pointer: *mut T) -> Option<Self> {
        NonNull::new(pointer).map(Self)
    }

    #[inline]
    pub fn set(self, value: T) {
        // SAFETY: the constructor's caller vouched for the pointer.
        unsafe { self.0.write_unaligned(value) }
    }
}

/// Sets `*out`, which must not be NULL, to a value that was computed without side effects.
pub unsafe fn answer<T>(out: *mut T, value: T) -> Result<()> {
    Out::new("out", out).map(|out| out.set(value))
}

/// Writes a list and its length. A NULL `buffer` with no capacity asks for the length alone.
pub unsafe fn answer_list<T: Copy>(
    name: &str,
    values: &[T],
    buffer: *mut T,
    capacity: usize,
    count: *mut usize,
) -> Result<()> {
    answer_parts(name, &[values], buffer, capacity, count)
}

/// As [`answer_list`], for parts that follow each other.
unsafe fn answer_parts<T: Copy>(
    name: &str,
    parts: &[&[T]],
    mut buffer: *mut T,
    capacity: usize,
    count: *mut usize,
) -> Result<()> {
    let needed = parts.iter().map(|part| part.len()).sum();
    if buffer.is_null() {
        ensure!(
            capacity == 0 && !count.is_null(),
            Argument,
            "{name} is NULL, which needs a capacity of 0 and a place for the length"
        );
    } else {
        ensure!(capacity >= needed, Argument, "capacity is {capacity}, and {name} needs {needed}");
        for part in parts {
            buffer.cast::<u8>().copy_from_nonoverlapping(part.as_ptr().cast(), size_of_val(*part));
            buffer = buffer.add(part.len());
        }
    }
    if let Some(count) = Out::optional(count) {
        count.set(needed);
    }
    Ok(())
}

/// As [`answer_list`], for text. Its size includes the NUL.
pub unsafe fn answer_text(
    text: impl AsRef<[u8]>,
    buffer: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> Result<()> {
    answer_parts("text", &[text.as_ref(), &[0]], buffer.cast(), capacity, size)
}

pub unsafe fn values<T: Copy>(
    name: &str,
    pointer: *const T,
    count: usize,
) -> Result<impl Iterator<Item = T>> {
    ensure!(!pointer.is_null() || count == 0, Argument, "{name} is NULL, with a length of {count}");
    Ok((0..count).map(move |i| pointer.add(i).read_unaligned()))
}

/// The item that the host asks for by its place in a list.
pub fn item<T>(items: &[T], index: usize) -> Result<&T> {
    items.get(index).ok_or_else(|| error!(Index, "index is {index}, and there are {}", items.len()))
}

/// One value for each axis.
pub unsafe fn dims(name: &str, pointer: *const i64, rank: usize) -> Result<Dims<i64>> {
    let values = values(name, pointer, rank)?;
    check_rank(rank)?;
    Ok(values.collect())
}

/// As [`dims`], where NULL has a meaning of its own.
pub unsafe fn optional_dims(
    name: &str,
    pointer: *const i64,
    rank: usize,
) -> Result<Option<Dims<i64>>> {
    (!pointer.is_null()).then(|| dims(name, pointer, rank)).transpose()
}

pub unsafe fn shape(pointer: *const i64, rank: usize) -> Result<Shape> {
    let sizes = dims("shape", pointer, rank)?;
    ensure!(
        sizes.iter().all(|&size| size >= 0),
        Shape,
        "shape is {sizes}; no size may be negative"
    );
    Ok(sizes.iter().map(|&size| size as usize).collect())
}

/// Row-major if `strides` is NULL.
pub unsafe fn layout(
    dtype: DType,
    sizes: *const i64,
    rank: usize,
    strides: *const i64,
) -> Result<Layout> {
    let mut layout = Layout::dense(item_shape(dtype, &shape(sizes, rank)?)?);
    if let Some(strides) = optional_dims("strides", strides, rank)? {
        layout.strides = strides.iter().map(|&stride| stride as isize).collect();
    }
    Ok(layout)
}

/// The start of a host buffer. An empty one may be NULL.
pub fn buffer(data: *const c_void, bytes: usize) -> Result<*mut u8> {
    ensure!(!data.is_null() || bytes == 0, Argument, "data is NULL, and bytes is {bytes}");
    let possible = isize::try_from(bytes).is_ok() && data.addr().checked_add(bytes).is_some();
    ensure!(possible, Argument, "bytes is {bytes}, which no buffer can have");
    Ok(if data.is_null() {
        NonNull::<u64>::dangling().as_ptr().cast()
    } else {
        data.cast_mut().cast()
    })
}

pub unsafe fn bytes<'a>(data: *const c_void, bytes: usize) -> Result<&'a [u8]> {
    Ok(std::slice::from_raw_parts(buffer(data, bytes)?, bytes))
}

pub unsafe fn c_string<'a>(name: &str, pointer: *const c_char) -> Result<&'a CStr> {
    ensure!(!pointer.is_null(), Argument, "{name} is NULL");
    Ok(CStr::from_ptr(pointer))
}

pub unsafe fn path<'a>(pointer: *const c_char) -> Result<&'a Path> {
    Ok(OsStr::from_bytes(c_string("path", pointer)?.to_bytes()).as_ref())
}

pub unsafe fn text<'a>(name: &str, pointer: *const c_char) -> Result<&'a str> {
    c_string(name, pointer)?
        .to_str()
        .map_err(|cause| error!(Argument, "{name} is not UTF-8: {cause}"))
}

#[inline]
pub fn dtype(number: tenon_dtype) -> Result<DType> {
    DType::from_number(number)
        .ok_or_else(|| error!(Argument, "dtype is {number}, which is no tenon_dtype"))
}

#[inline]
pub fn op(number: tenon_op) -> Result<&'static Row> {
    Op::from_number(number)
        .map(Op::row)
        .ok_or_else(|| error!(Argument, "op is {number}, which is no tenon_op"))
}

/// The name for messages of the function `entry` called with op `number`, and that op if it is of
/// the function's family.
#[inline]
pub fn op_of(
    entry: &'static str,
    family: Family,
    number: tenon_op,
) -> (&'static str, impl FnOnce() -> Result<&'static Row>) {
    let member = Op::from_number(number).map(Op::row).filter(|row| row.family == family);
    let checked = move || match member {
        Some(row) => Ok(row),
        None => {
            let members = ROWS.iter().filter(|row| row.family == family).map(|row| row.name);
            Err(error!(
                Argument,
                "op is {}; it must be one of {}",
                op(number)?.name,
                listed(members)
            ))
        }
    };
    (member.map_or(entry, |row| row.name), checked)
}

/// The `struct_size` that starts a struct of the host's.
unsafe fn struct_size(name: &str, pointer: *const usize) -> Result<usize> {
    const LARGEST: usize = 4096;
    ensure!(!pointer.is_null(), Argument, "{name} is NULL");
    let size = pointer.read_unaligned();
    let plausible =
        (size_of::<usize>()..=LARGEST).contains(&size) && size.is_multiple_of(size_of::<usize>());
    ensure!(plausible, Argument, "{name}->struct_size is {size}; set it to the size of the struct");
    Ok(size)
}

/// An options struct from an older or newer header than ours. All zeros must be a valid `T`.
pub unsafe fn options<T>(pointer: *const T) -> Result<T> {
    let mut options: T = std::mem::zeroed();
    if !pointer.is_null() {
        let given = std::slice::from_raw_parts(
            pointer.cast::<u8>(),
            struct_size("options", pointer.cast())?,
        );
        let (known, unknown) = given.split_at(given.len().min(size_of::<T>()));
        let understood = unknown.iter().all(|&byte| byte == 0);
        ensure!(
            understood,
            Argument,
            "options sets fields past the {} bytes that this version of Tenon knows",
            known.len()
        );
        (&raw mut options).cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
    }
    Ok(options)
}

/// Fills the host's struct after its `struct_size`: as much as it has room for, then zeros.
pub unsafe fn answer_struct<T>(out: *mut T, value: T) -> Result<()> {
    const HEAD: usize = size_of::<usize>();
    let size = struct_size("out", out.cast())?;
    let (out, known) = (out.cast::<u8>(), size.min(size_of::<T>()));
    out.add(HEAD).copy_from_nonoverlapping((&raw const value).cast::<u8>().add(HEAD), known - HEAD);
    out.add(known).write_bytes(0, size - known);
    Ok(())
}
