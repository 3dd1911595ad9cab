//! The stand-in's controls. `stand-in/control.cpp` has the names.

use std::ffi::{CStr, c_char};

use crate::common::abi::c_text;

/// # Safety
/// `F` is the function's type.
pub unsafe fn function<F: Copy>(name: &CStr) -> F {
    // SAFETY: the caller's promise, and the stand-in is never unloaded.
    unsafe { *libloading::Library::new("libamdhip64.so.7").unwrap().get(name.to_bytes()).unwrap() }
}

/// A counter or a setting.
pub fn get(name: &str) -> i64 {
    // SAFETY: that is its type.
    let get: extern "C" fn(*const c_char) -> i64 = unsafe { function(c"stand_in_get") };
    get(c_text(name).as_ptr())
}

pub fn set(name: &str, value: i64) {
    // SAFETY: that is its type.
    let set: extern "C" fn(*const c_char, i64) = unsafe { function(c"stand_in_set") };
    set(c_text(name).as_ptr(), value);
}

/// Of the coming calls of this kind, `to_pass` succeed and then `to_fail` fail.
pub fn fail(kind: &str, to_pass: i64, to_fail: i64) {
    // SAFETY: that is its type.
    let fail: extern "C" fn(*const c_char, i64, i64) = unsafe { function(c"stand_in_fail") };
    fail(c_text(kind).as_ptr(), to_pass, to_fail);
}

/// This thread's current device.
pub fn current_device() -> i32 {
    // SAFETY: that is its type.
    let get: extern "C" fn(&mut i32) -> i32 = unsafe { function(c"hipGetDevice") };
    let mut device = -1;
    assert_eq!(get(&mut device), 0);
    device
}
