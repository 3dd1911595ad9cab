//! Versions, errors, the enums' names, and the CPU's threads.

use std::ffi::c_char;

use super::guard::{guard, last_error};
use super::{TENON_ABI_VERSION, args, tenon_dtype, tenon_op, tenon_status};
use crate::backend::Op;
use crate::backend::cpu::Cpu;
use crate::error::{error, listed, quoted};
use crate::tensor::DType;

const UNKNOWN: &str = "unknown\0";

/// The ABI of the loaded library. It goes up when something is added, and nothing ever goes away,
/// so a program works if this is at least the `TENON_ABI_VERSION` that it was built with.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_abi_version() -> u32 {
    TENON_ABI_VERSION
}

/// The library's version, such as "1.0.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Why this thread's last failed call failed, in UTF-8, or "" if none has. The text stays valid
/// until this thread's next failure; a success leaves it alone.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_last_error() -> *const c_char {
    last_error()
}

/// A status's name, such as "ok" or "shape", or "unknown". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_status_name(status: tenon_status) -> *const c_char {
    #[rustfmt::skip]
    const NAMES: [&str; 14] = [
        "ok\0", "argument\0", "handle\0", "shape\0", "dtype\0", "backend\0", "index\0",
        "unsupported\0", "unavailable\0", "memory\0", "device\0", "io\0", "format\0", "internal\0",
    ];
    NAMES.get(status as usize).unwrap_or(&UNKNOWN).as_ptr().cast()
}

/// A dtype's name, such as "f32" or "q4_0", or "unknown". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_dtype_name(dtype: tenon_dtype) -> *const c_char {
    DType::from_number(dtype).map_or(UNKNOWN, DType::name_with_nul).as_ptr().cast()
}

/// The dtype that `tenon_dtype_name` calls `name`, in any case.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_dtype_from_name(
    name: *const c_char,
    out: *mut tenon_dtype,
) -> tenon_status {
    guard("dtype_from_name", || {
        let name = args::text("name", name)?;
        let found = DType::all().find(|dtype| dtype.to_string().eq_ignore_ascii_case(name));
        let unknown =
            || error!(Argument, "name is {}; use one of {}", quoted(name), listed(DType::all()));
        args::answer(out, found.ok_or_else(unknown)? as tenon_dtype)
    })
}

/// Lists every dtype that the loaded library knows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_dtype_list(
    dtypes: *mut tenon_dtype,
    capacity: usize,
    count: *mut usize,
) -> tenon_status {
    guard("dtype_list", || {
        let all: Vec<_> = DType::all().map(|dtype| dtype as tenon_dtype).collect();
        args::answer_list("dtypes", &all, dtypes, capacity, count)
    })
}

/// A dtype's unit of storage: `*elements` values take `*bytes`. `*elements` is 1 unless the dtype
/// is quantized.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_dtype_size(
    dtype: tenon_dtype,
    elements: *mut usize,
    bytes: *mut usize,
) -> tenon_status {
    guard("dtype_size", || {
        let dtype = args::dtype(dtype)?;
        let (elements, bytes) =
            (args::Out::new("elements", elements)?, args::Out::new("bytes", bytes)?);
        elements.set(dtype.item_elements());
        bytes.set(dtype.item_bytes());
        Ok(())
    })
}

/// The dtype of a result that combines tensors of dtypes `a` and `b`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_dtype_promote(
    a: tenon_dtype,
    b: tenon_dtype,
    out: *mut tenon_dtype,
) -> tenon_status {
    guard("dtype_promote", || {
        args::answer(out, args::dtype(a)?.promote(args::dtype(b)?) as tenon_dtype)
    })
}

/// An op's name, such as "add" or "rms_norm", or "unknown". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_op_name(op: tenon_op) -> *const c_char {
    Op::from_number(op).map_or(UNKNOWN, |op| op.row().name_with_nul).as_ptr().cast()
}

/// The op that `tenon_op_name` calls `name`, in any case.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_op_from_name(
    name: *const c_char,
    out: *mut tenon_op,
) -> tenon_status {
    guard("op_from_name", || {
        let name = args::text("name", name)?;
        let found = Op::all().find(|op| op.name().eq_ignore_ascii_case(name));
        let unknown = || {
            let names = listed(Op::all().map(Op::name));
            error!(Argument, "name is {}; use one of {names}", quoted(name))
        };
        args::answer(out, found.ok_or_else(unknown)? as tenon_op)
    })
}

/// Lists every op that the loaded library knows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_op_list(
    ops: *mut tenon_op,
    capacity: usize,
    count: *mut usize,
) -> tenon_status {
    guard("op_list", || {
        let all: Vec<_> = Op::all().map(|op| op as tenon_op).collect();
        args::answer_list("ops", &all, ops, capacity, count)
    })
}

/// Sets how many threads, the caller included, may work on one CPU op: 1 to 1024, or 0 for the
/// default. That is `TENON_THREADS`, or else what the process's affinity and CPU quota allow.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_set_threads(threads: usize) -> tenon_status {
    guard("set_threads", || Cpu::get()?.set_threads(threads))
}

/// How many threads, the caller included, may work on one CPU op.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_get_threads(out: *mut usize) -> tenon_status {
    guard("get_threads", || args::answer(out, Cpu::get()?.threads()))
}
