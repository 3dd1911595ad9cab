//! Sharing tensors with other libraries through DLPack.

use std::ffi::c_void;
use std::mem::offset_of;

use super::guard::guard;
use super::objects::{self, make};
use super::release::{self, Release};
use super::tensor::inspect;
use super::{args, tenon_backend, tenon_status, tenon_tensor};
use crate::error::{Result, ensure};
use crate::formats::dlpack::{self, Deleter, Described, Export, Form, MAJOR_VERSION, READ_ONLY};
use crate::formats::dlpack::{Unversioned, Versioned};
use crate::sys::float_state::DefaultFloatState;
use crate::sys::panics;
use crate::tensor::Tensor;

/// A flag of `tenon_dlpack_options`: the receiving side must not write the memory.
pub const TENON_DLPACK_READ_ONLY: u64 = 1;

/// The options of `tenon_dlpack_import` and `tenon_dlpack_export`.
#[repr(C)]
pub struct tenon_dlpack_options {
    pub struct_size: usize,
    /// On a GPU, the other library's stream, numbered as in Python's `__dlpack__`: 0 or 1 for the
    /// legacy default stream, 2 for the calling thread's default stream, -1 for no ordering, or else
    /// a live `cudaStream_t` or `hipStream_t` of that device. The CPU ignores it.
    pub stream: i64,
    /// `TENON_DLPACK_*` flags.
    pub flags: u64,
}

/// What `tenon_dlpack_device` fills.
#[repr(C)]
pub struct tenon_dlpack_device_info {
    pub struct_size: usize,
    /// The stream on which Tenon queues this backend's work, numbered as above. The CPU gives -1.
    pub stream: i64,
    /// A `DLDeviceType`.
    pub device_type: i32,
    /// The device's number among those of its type.
    pub device_id: i32,
}

/// The stream to order against, and whether the read-only flag is set.
unsafe fn read_options(options: *const tenon_dlpack_options) -> Result<(Option<usize>, bool)> {
    let tenon_dlpack_options { stream, flags, .. } = args::options(options)?;
    let unknown = flags & !TENON_DLPACK_READ_ONLY;
    ensure!(unknown == 0, Argument, "flags has the unknown bits {unknown:#x}");
    // The driver would follow any other small number as an address.
    let possible = matches!(stream, -1..=2 | 4096..);
    ensure!(possible, Argument, "stream is {stream}; it must be -1, 0, 1, 2 or a stream's handle");
    Ok((usize::try_from(stream).ok(), flags != 0))
}

/// Makes a tensor over the memory of a `DLManagedTensorVersioned`, with no copy, on the backend of
/// its device. Tenon's later work waits for what is now queued on the options' stream.
///
/// On success Tenon owns `managed`. It calls the deleter once, when the last view is freed and its
/// own queued work is done, on the thread of the call that let go last. On failure the caller still
/// owns it. The tensor can't be revoked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_dlpack_import(
    managed: *mut c_void,
    options: *const tenon_dlpack_options,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("dlpack_import", out, || {
        let (stream, read_only) = read_options(options)?;
        ensure!(!managed.is_null(), Argument, "managed is NULL");
        let major = managed.cast::<u32>().read_unaligned();
        ensure!(
            major == MAJOR_VERSION,
            Unsupported,
            "managed is of version {major}, or has none; it must be a DLManagedTensorVersioned of \
             version {MAJOR_VERSION}, and a DLManagedTensor goes to tenon_dlpack_import_unversioned"
        );
        let Versioned { deleter, flags, tensor, .. } = managed.cast::<Versioned>().read_unaligned();
        import(managed, deleter, tensor, read_only || flags & READ_ONLY != 0, stream)
    })
}

/// As `tenon_dlpack_import`, for the `DLManagedTensor` of a producer from before DLPack 1.0. That has
/// no flags, so the tensor is read-only only if the options say so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_dlpack_import_unversioned(
    managed: *mut c_void,
    options: *const tenon_dlpack_options,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("dlpack_import_unversioned", out, || {
        let (stream, read_only) = read_options(options)?;
        ensure!(!managed.is_null(), Argument, "managed is NULL");
        let Unversioned { tensor, deleter, .. } = managed.cast::<Unversioned>().read_unaligned();
        import(managed, deleter, tensor, read_only, stream)
    })
}

unsafe fn import(
    managed: *mut c_void,
    deleter: Option<Deleter>,
    given: Described,
    read_only: bool,
    stream: Option<usize>,
) -> Result<Tensor> {
    ensure!(given.rank >= 0, Shape, "ndim is {}", given.rank);
    let shape = args::shape(given.shape, given.rank as usize)?;
    let strides = args::optional_dims("strides", given.strides, shape.len())?;
    let release = deleter.map(|deleter| Release::new(deleter, managed));
    let release = move || release.into_iter().for_each(Release::queue);
    given.import(&shape, strides, read_only, stream, release)
}

/// Puts in `*out` a `DLManagedTensorVersioned` over the tensor's memory, with no copy. Later work on
/// the options' stream waits for what Tenon has queued. The memory lasts until the deleter is
/// called, which any thread may do once; on a GPU, that waits for the device.
///
/// It is flagged read-only if the tensor is, or if it overlaps itself. As after `tenon_tensor_data`,
/// Tenon keeps no repacked copy of the memory. Quantized and borrowed tensors are refused, and so
/// are those on "mlx" and "auto".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_dlpack_export(
    tensor: tenon_tensor,
    options: *const tenon_dlpack_options,
    out: *mut *mut c_void,
) -> tenon_status {
    export("dlpack_export", Form::Versioned, tensor, options, out)
}

/// As `tenon_dlpack_export`, for a consumer that takes only a `DLManagedTensor`. That has no flags, so
/// what would be flagged read-only is `TENON_ERR_ARGUMENT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_dlpack_export_unversioned(
    tensor: tenon_tensor,
    options: *const tenon_dlpack_options,
    out: *mut *mut c_void,
) -> tenon_status {
    export("dlpack_export_unversioned", Form::Unversioned, tensor, options, out)
}

unsafe fn export(
    name: &str,
    form: Form,
    tensor: tenon_tensor,
    options: *const tenon_dlpack_options,
    out: *mut *mut c_void,
) -> tenon_status {
    inspect(name, tensor, |x| {
        let (out, (stream, read_only)) = (args::Out::new("out", out)?, read_options(options)?);
        out.set(Export::leak(x, form, read_only, stream, delete_export)?.cast());
        Ok(())
    })
}

unsafe extern "C" fn delete_export(managed: *mut c_void) {
    if managed.is_null() {
        return;
    }
    let float_state = DefaultFloatState::enter();
    // A deleter has no way to report a panic.
    let _ = panics::catch(|| drop(Box::from_raw(managed.cast::<Export>())));
    drop(float_state);
    release::run_due_unless_running();
}

/// Calls the deleter of any library's `DLManagedTensorVersioned`, for one that was never handed on.
/// NULL does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_dlpack_delete(managed: *mut c_void) -> tenon_status {
    delete("dlpack_delete", managed, offset_of!(Versioned, deleter))
}

/// The same for a `DLManagedTensor`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_dlpack_delete_unversioned(managed: *mut c_void) -> tenon_status {
    delete("dlpack_delete_unversioned", managed, offset_of!(Unversioned, deleter))
}

unsafe fn delete(name: &str, managed: *mut c_void, deleter_at: usize) -> tenon_status {
    guard(name, || {
        if !managed.is_null()
            && let Some(deleter) =
                managed.byte_add(deleter_at).cast::<Option<Deleter>>().read_unaligned()
        {
            Release::new(deleter, managed).queue();
        }
        Ok(())
    })
}

/// What DLPack calls a backend, as Python's `__dlpack_device__` needs it, and its stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_dlpack_device(
    backend: tenon_backend,
    out: *mut tenon_dlpack_device_info,
) -> tenon_status {
    guard("dlpack_device", || {
        let (device_type, device_id, streams) = dlpack::device_of(objects::backend(backend)?)?;
        let stream = streams.map_or(Ok(-1), |streams| streams.own().map(|own| own as i64))?;
        let info = tenon_dlpack_device_info { struct_size: 0, stream, device_type, device_id };
        args::answer_struct(out, info)
    })
}
