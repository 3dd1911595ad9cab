//! DLPack as another library sees it.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicUsize;

use tenon::ffi::tenon_dlpack_options;

use super::abi::{Result, Tensor};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Managed {
    pub version: [u32; 2],
    pub context: *const AtomicUsize,
    pub deleter: Option<unsafe extern "C" fn(*mut Managed)>,
    pub flags: u64,
    pub data: *const f32,
    pub device: [i32; 2],
    pub rank: i32,
    /// The code, the bits, and the two bytes of the lanes.
    pub dtype: [u8; 4],
    pub shape: *const i64,
    pub strides: *const i64,
    pub byte_offset: u64,
}

pub fn options(stream: i64, flags: u64) -> tenon_dlpack_options {
    tenon_dlpack_options { stream, flags, ..sized!(tenon_dlpack_options) }
}

pub fn import(managed: *const Managed) -> Result<Tensor> {
    make!(tenon_dlpack_import(managed.cast_mut().cast(), null()))
}

pub fn export(x: &Tensor, options: &tenon_dlpack_options) -> Result<*mut Managed> {
    let mut out: *mut c_void = null_mut();
    call!(tenon_dlpack_export(x.0, options, &mut out)).map(|()| out.cast())
}
