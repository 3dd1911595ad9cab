//! Where "auto" may put ops and tensors, and where a tensor is.

use super::side;
use crate::error::error;
use crate::ffi::guard::guard;
use crate::ffi::{args, c_bool, objects, tenon_backend, tenon_status, tenon_tensor};
use crate::registry;
use crate::schedule::{Side, Strategy};

/// One of `TENON_STRATEGY_*`.
pub type tenon_strategy = i32;

/// Sets how "auto" places ops from now on, for all threads. `TENON_STRATEGY_GPU_ONLY` with no
/// usable GPU is `TENON_ERR_UNAVAILABLE`.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_auto_set_strategy(strategy: tenon_strategy) -> tenon_status {
    guard("auto_set_strategy", || {
        let known = Strategy::ALL.into_iter().find(|&known| known as i32 == strategy);
        let unknown = || error!(Argument, "strategy is {strategy}, which is no tenon_strategy");
        registry::auto()?.set_strategy(known.ok_or_else(unknown)?)
    })
}

/// How "auto" places ops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_get_strategy(out: *mut tenon_strategy) -> tenon_status {
    guard("auto_get_strategy", || args::answer(out, registry::auto()?.strategy() as i32))
}

/// Caps the memory of the GPU that "auto" uses, as `tenon_memory_set_limit` does, and evicts copies
/// until they fit. 0 removes the cap. With no GPU it does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_auto_set_device_limit(bytes: u64) -> tenon_status {
    guard("auto_set_device_limit", || registry::auto()?.set_device_limit(bytes as usize))
}

/// The cap on the memory of the GPU that "auto" uses. 0 if there is no cap, or no GPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_get_device_limit(out: *mut u64) -> tenon_status {
    guard("auto_get_device_limit", || {
        let gpu = registry::auto()?.backend(Side::Gpu);
        args::answer(out, gpu.map_or(0, |gpu| gpu.memory().limit as u64))
    })
}

/// Whether `backend`, which is "cpu" or "gpu", has a valid copy of the tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_is_resident(
    backend: tenon_backend,
    tensor: tenon_tensor,
    out: *mut c_bool,
) -> tenon_status {
    guard("auto_is_resident", || {
        let (auto, side) = side(backend)?;
        args::answer(out, auto.holds(side, &*objects::tensor("tensor", tensor)?).into())
    })
}
