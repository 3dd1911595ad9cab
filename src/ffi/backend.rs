//! Backends: opening, listing, capabilities and memory.

use std::ffi::{CStr, c_char};

use super::graph::GRAPHS;
use super::guard::guard;
use super::objects::{self, backend_handle};
use super::{args, c_bool, tenon_backend, tenon_backend_kind, tenon_dtype, tenon_op, tenon_status};
use crate::error::{Result, ensure};
use crate::ops::capability;
use crate::registry;
use crate::tensor::BackendId;

/// What a backend is. Set `struct_size` before the call. The strings are static, and never NULL.
#[repr(C)]
pub struct tenon_backend_info {
    pub struct_size: usize,
    /// The name that opens it.
    pub name: *const c_char,
    /// The hardware's own name.
    pub device: *const c_char,
    /// The instruction set that kernels use. For the CPU this is the tier, such as "avx2".
    pub architecture: *const c_char,
    /// The hardware features in use, separated by spaces.
    pub features: *const c_char,
    /// Why it can't be used, or "".
    pub reason: *const c_char,
    /// A later library may have kinds that this header lacks.
    pub kind: tenon_backend_kind,
    /// 1 if it can be opened, else 0, and then `device`, `architecture` and `features` are "".
    pub usable: i32,
    /// The bytes of memory that the device has.
    pub memory: u64,
    /// The threads that a GPU runs in step: 32 or 64. For any other device, 0.
    pub wave_size: u64,
}

/// Something that a backend can do. Set `struct_size` before the call.
#[repr(C)]
pub struct tenon_capability {
    pub struct_size: usize,
    /// Bit `n` is set if the op takes data of the dtype numbered `n`. For a dtype from 64 up,
    /// which a later library may have, ask `tenon_backend_supports`.
    pub dtypes: u64,
    /// The most elements in any operand or result. `INT64_MAX` means no limit but memory.
    pub max_elements: i64,
    /// The hardware feature that this depends on, or "". The string is static.
    pub feature: *const c_char,
    /// The op that this is about.
    pub op: tenon_op,
    /// Always 0.
    pub reserved: i32,
    /// 1 if the backend has no kernel for this, and runs it as several other ops, else 0.
    pub composed: u64,
}

/// A backend's memory, in bytes after rounding to the allocator's sizes. Set `struct_size` before
/// the call. Borrowed memory and mapped files are not counted.
#[repr(C)]
pub struct tenon_memory_info {
    pub struct_size: usize,
    /// Held by tensors, by repacked copies of weights, and by running ops.
    pub in_use: u64,
    /// Freed, and kept for reuse.
    pub cached: u64,
    /// The most that has been in use since the last trim.
    pub peak: u64,
    /// As set by `tenon_memory_set_limit`, or 0.
    pub limit: u64,
    /// The number of allocations so far.
    pub allocations: u64,
    /// How many of those the cache served.
    pub cache_hits: u64,
}

/// Opens "cpu", "hip", "cuda", "cuda:1", "mlx", "gpu" (the first usable GPU) or "auto". One device
/// has one handle, by whatever name. A backend that can't be used here is `TENON_ERR_UNAVAILABLE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_backend_open(
    name: *const c_char,
    out: *mut tenon_backend,
) -> tenon_status {
    guard("backend_open", || {
        args::answer(out, backend_handle(registry::open(args::text("name", name)?)?.id()))
    })
}

/// The number of backends that `tenon_backend_at` lists: one for each device, and one for each kind
/// that has none. This loads the GPU drivers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_backend_count(out: *mut usize) -> tenon_status {
    guard("backend_count", || args::answer(out, registry::listing().len()))
}

fn info(id: BackendId) -> tenon_backend_info {
    let entry = registry::Entry::of(id);
    let started = entry.started().as_ref();
    let description = started.ok().map(|backend| backend.description());
    let text = |text: Option<&'static CStr>| text.unwrap_or(c"").as_ptr();
    tenon_backend_info {
        struct_size: 0,
        name: entry.name.as_ptr(),
        device: text(description.map(|it| it.device.as_c_str())),
        architecture: text(description.map(|it| it.architecture.as_c_str())),
        features: text(description.map(|it| it.features.as_c_str())),
        reason: text(started.err().map(|unusable| unusable.reason.as_c_str())),
        kind: entry.kind() as tenon_backend_kind,
        usable: started.is_ok().into(),
        memory: description.map_or(0, |it| it.memory as u64),
        wave_size: description.map_or(0, |it| it.wave as u64),
    }
}

/// Describes the backend at `index` in the list, and says why if it can't be used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_backend_at(
    index: usize,
    out: *mut tenon_backend_info,
) -> tenon_status {
    guard("backend_at", || {
        args::answer_struct(out, info(*args::item(&registry::listing(), index)?))
    })
}

/// Describes an open backend.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_backend_describe(
    backend: tenon_backend,
    out: *mut tenon_backend_info,
) -> tenon_status {
    guard("backend_describe", || args::answer_struct(out, info(objects::backend(backend)?.id())))
}

/// Whether the backend runs `op` on operands of `dtypes`, the largest of which, or the result, has
/// `elements`. `dtypes` are the operands' in order (for a cast: from, to; for an op that creates:
/// the result's), and those at the end may be left out. Views and reshapes need no capability.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_backend_supports(
    backend: tenon_backend,
    op: tenon_op,
    dtypes: *const tenon_dtype,
    count: usize,
    elements: i64,
    out: *mut c_bool,
) -> tenon_status {
    guard("backend_supports", || {
        let (backend, op) = (objects::backend(backend)?, args::op(op)?);
        capability::check_operand_count(op, count)?;
        let dtypes =
            args::values("dtypes", dtypes, count)?.map(args::dtype).collect::<Result<Vec<_>>>()?;
        ensure!(elements >= 0, Argument, "elements is {elements}; it can't be negative");
        args::answer(out, capability::supports(backend, op, &dtypes, elements as usize).into())
    })
}

/// The number of capabilities that `tenon_capability_at` lists.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_capability_count(
    backend: tenon_backend,
    out: *mut usize,
) -> tenon_status {
    guard("capability_count", || {
        args::answer(out, capability::list(objects::backend(backend)?).len())
    })
}

/// The backend's capability at `index`. An op is listed once for each set of dtypes that has its
/// own limit or feature, and not at all if the backend lacks it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_capability_at(
    backend: tenon_backend,
    index: usize,
    out: *mut tenon_capability,
) -> tenon_status {
    guard("capability_at", || {
        let listings = capability::list(objects::backend(backend)?);
        let capability::Listing { op, dtypes, terms, is_composed } = args::item(&listings, index)?;
        let capability = tenon_capability {
            struct_size: 0,
            dtypes: dtypes.bits(),
            max_elements: terms.max_elements.try_into().unwrap_or(i64::MAX),
            feature: terms.feature.as_ptr(),
            op: *op as tenon_op,
            reserved: 0,
            composed: (*is_composed).into(),
        };
        args::answer_struct(out, capability)
    })
}

/// Waits for all the work queued on the backend. The CPU has no queue.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_synchronize(backend: tenon_backend) -> tenon_status {
    guard("synchronize", || objects::backend(backend)?.synchronize())
}

/// The statistics of the backend's allocator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_memory_stats(
    backend: tenon_backend,
    out: *mut tenon_memory_info,
) -> tenon_status {
    guard("memory_stats", || {
        let stats = objects::backend(backend)?.memory();
        let info = tenon_memory_info {
            struct_size: 0,
            in_use: stats.in_use as u64,
            cached: stats.cached as u64,
            peak: stats.peak as u64,
            limit: stats.limit as u64,
            allocations: stats.allocations as u64,
            cache_hits: stats.cache_hits as u64,
        };
        args::answer_struct(out, info)
    })
}

/// Caps the backend's memory, in use and cached together, or with 0 removes the cap. An allocation
/// that would pass it is `TENON_ERR_MEMORY`. Tensors that exist already are left alone.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_memory_set_limit(backend: tenon_backend, bytes: u64) -> tenon_status {
    guard("memory_set_limit", || {
        objects::backend(backend).map(|backend| backend.set_memory_limit(bytes as usize))
    })
}

/// Returns the backend's cached memory to the system, and the host's memory that freed handles
/// took. Starts the peak afresh.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_memory_trim(backend: tenon_backend) -> tenon_status {
    guard("memory_trim", || {
        objects::backend(backend)?.trim();
        GRAPHS.trim();
        objects::trim();
        Ok(())
    })
}
