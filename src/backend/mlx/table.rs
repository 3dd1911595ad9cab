//! The plugin's C table. `kernels/mlx/table.h` is its other side, and says what each part does.

use std::ffi::{CStr, c_char, c_void};

pub const VERSION: u64 = 2;

pub const OK: i32 = 0;
pub const OUT_OF_MEMORY: i32 = 1;

pub const MAIN_STREAM: i32 = 0;
pub const CPU_STREAM: i32 = 1;

#[derive(Default)]
#[repr(C)]
pub struct Device {
    pub name: *const c_char,
    pub architecture: *const c_char,
    pub built_for: *const c_char,
    pub loaded: *const c_char,
    pub memory: u64,
    pub largest_buffer: u64,
    pub is_gpu: u64,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Placed {
    pub shape: *const i32,
    pub elements: u64,
    pub rank: u32,
    pub place: u32,
    pub dtype: i32,
}

#[repr(C)]
pub struct Request {
    pub operation: i32,
    pub stream: i32,
    pub inputs: *const u32,
    pub input_count: usize,
    pub integers: *const i64,
    pub integer_count: usize,
    pub real: f64,
}

#[derive(Default)]
#[repr(C)]
pub struct Recorded {
    pub tape: *mut c_void,
    pub steps: usize,
}

/// Every function needs the caller to have the plugin to itself.
#[repr(C)]
pub struct Table {
    pub version: u64,
    pub error: unsafe extern "C" fn() -> *const c_char,
    pub start: unsafe extern "C" fn(&mut Device) -> i32,
    pub find: unsafe extern "C" fn(*const c_char) -> i32,
    pub apply: unsafe extern "C" fn(&Request, &mut Placed) -> i32,
    pub copy_in: unsafe extern "C" fn(*const u8, i32, *const i64, usize, &mut Placed) -> i32,
    pub recall: unsafe extern "C" fn(*const c_void, &mut Placed) -> i32,
    pub keep: unsafe extern "C" fn(u32, &mut *mut c_void) -> i32,
    pub forget: unsafe extern "C" fn(*mut c_void),
    pub pop: unsafe extern "C" fn(u32),
    pub evaluate: unsafe extern "C" fn(u32, i32) -> i32,
    pub data: unsafe extern "C" fn(u32, &mut *const u8) -> i32,
    pub synchronize: unsafe extern "C" fn(i32) -> i32,
    pub cached_bytes: unsafe extern "C" fn(&mut u64) -> i32,
    pub trim: unsafe extern "C" fn() -> i32,
    pub record: unsafe extern "C" fn(*const u32, usize, *const u32, usize, &mut Recorded) -> i32,
    pub compile: unsafe extern "C" fn(*const c_void, &mut Recorded) -> i32,
    pub replay: unsafe extern "C" fn(*const c_void, *const u32, usize, *mut Placed, usize) -> i32,
    pub discard: unsafe extern "C" fn(*mut c_void),
}

// `Operation` has a variant for each MLX function of `kernels/mlx/operations.cpp`, which the plugin
// finds by name. `OPERATIONS` lists them in order, with those names.
include!(concat!(env!("OUT_DIR"), "/mlx_operations.rs"));
