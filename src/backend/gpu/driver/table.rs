//! The calls that HIP's module API and the CUDA driver API have in common.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::sys::library::Library;

/// 0 is success.
pub type Status = c_int;
pub const OUT_OF_MEMORY: Status = 2;
pub const NOT_READY: Status = 600;

/// Pinned memory that is valid in every context, and mapped into the device.
pub const PORTABLE_AND_MAPPED: c_uint = 1 | 2;
/// A stream that doesn't wait for the default one, which the host's own GPU code may be using.
pub const NON_BLOCKING: c_uint = 1;
pub const EVENT_WITHOUT_TIMING: c_uint = 2;

/// A device's address. It is as wide as both vendors' own type.
pub type Address = *mut u8;

/// One of a driver's objects: a context, a stream, an event, a module or a function.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Handle(pub *mut c_void);

// SAFETY: both drivers take their handles from any thread.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(std::ptr::null_mut());
}

macro_rules! table {
    ($($field:ident($($argument:ty),*) = $hip:ident, $cuda:literal;)*) => {
        pub struct Table {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> Status,)*
        }

        impl Table {
            /// After a change to the list below, run `scripts/hip-bindings.sh`.
            #[cfg(feature = "rocm")]
            pub fn of_hip(runtime: &super::hip::Runtime) -> Self {
                // SAFETY: our handles and addresses stand for HIP's.
                unsafe { Self { $($field: super::hip::retyped(runtime.$hip),)* } }
            }

            pub fn of_cuda(library: &Library) -> Result<Self, String> {
                // SAFETY: these are the types that NVIDIA documents.
                unsafe { Ok(Self { $($field: library.function($cuda)?,)* }) }
            }
        }
    };
}

table! {
    init(c_uint) = hipInit, "cuInit";
    version(*mut c_int) = hipRuntimeGetVersion, "cuDriverGetVersion";
    device_count(*mut c_int) = hipGetDeviceCount, "cuDeviceGetCount";
    attribute(*mut c_int, c_int, c_int) = hipDeviceGetAttribute, "cuDeviceGetAttribute";
    total_memory(*mut usize, c_int) = hipDeviceTotalMem, "cuDeviceTotalMem_v2";
    allocate(*mut Address, usize) = hipMalloc, "cuMemAlloc_v2";
    free(Address) = hipFree, "cuMemFree_v2";
    allocate_pinned(*mut *mut u8, usize, c_uint) = hipHostMalloc, "cuMemHostAlloc";
    free_pinned(*mut u8) = hipHostFree, "cuMemFreeHost";
    pinned_address(*mut Address, *mut u8, c_uint) = hipHostGetDevicePointer, "cuMemHostGetDevicePointer_v2";
    upload(Address, *const u8, usize, Handle) = hipMemcpyHtoDAsync, "cuMemcpyHtoDAsync_v2";
    download(*mut u8, Address, usize, Handle) = hipMemcpyDtoHAsync, "cuMemcpyDtoHAsync_v2";
    create_stream(*mut Handle, c_uint) = hipStreamCreateWithFlags, "cuStreamCreate";
    wait_for_stream(Handle) = hipStreamSynchronize, "cuStreamSynchronize";
    query_stream(Handle) = hipStreamQuery, "cuStreamQuery";
    create_event(*mut Handle, c_uint) = hipEventCreateWithFlags, "cuEventCreate";
    record_event(Handle, Handle) = hipEventRecord, "cuEventRecord";
    wait_for_event(Handle) = hipEventSynchronize, "cuEventSynchronize";
    destroy_event(Handle) = hipEventDestroy, "cuEventDestroy_v2";
    queue_wait(Handle, Handle, c_uint) = hipStreamWaitEvent, "cuStreamWaitEvent";
    wait_for_device() = hipDeviceSynchronize, "cuCtxSynchronize";
    load_module(*mut Handle, *const u8) = hipModuleLoadData, "cuModuleLoadData";
    module_function(*mut Handle, Handle, *const c_char) = hipModuleGetFunction, "cuModuleGetFunction";
    launch(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *const c_void,
        *mut *mut c_void
    ) = hipModuleLaunchKernel, "cuLaunchKernel";
}
