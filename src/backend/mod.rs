//! What a backend is, and the backends that exist.
//!
//! A backend owns memory and runs [`Job`]s. It checks no operand, since the op layer has, and says
//! in one place, [`Backend::capability`], what it can be given.

/// cbindgen:ignore
pub mod cpu;
/// cbindgen:ignore
mod filled;
/// cbindgen:ignore
pub mod gpu;
/// cbindgen:ignore
pub mod job;
/// cbindgen:ignore
#[cfg(feature = "mlx")]
pub mod mlx;
pub mod primitive;
/// cbindgen:ignore
pub mod program;

use std::ffi::{CStr, CString};

pub use job::Job;
pub use primitive::{Primitive, reduction_of};
pub use program::{Fused, Program};
pub use tenon_table::Op;
use tenon_table::{Family, Shaped};

use crate::error::Result;
use crate::tensor::{Allocator, DTypeSet, Tensor};

/// The values of `tenon_backend_kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum BackendKind {
    Cpu = 1,
    Hip = 2,
    Cuda = 3,
    Mlx = 4,
    Auto = 5,
}

/// A place where tensors live and ops run, perhaps with its own memory and a queue.
///
/// Any thread may call any method at any time. Work takes effect in the order of the calls, but may
/// still be running when they return; an error in such work surfaces at the next `download` or
/// `synchronize`. Allocating and freeing are in [`Allocator`].
pub trait Backend: Allocator {
    fn description(&self) -> &Description;

    /// On what terms the backend has a kernel for `op` when its operands and result have `dtypes`.
    /// The op layer refuses anything else, so `execute` never sees it.
    fn capability(&self, op: Op, dtypes: DTypeSet) -> Option<Capability>;

    /// Fills a dense tensor. The backend is done with `data` when this returns.
    fn upload(&self, data: &[u8], to: &Tensor) -> Result<()>;

    /// Reads a dense tensor, after the work queued on it.
    fn download(&self, from: &Tensor, data: &mut [u8]) -> Result<()>;

    /// Makes a new CPU tensor its own with no copy, if it can. Otherwise `x` stays on the CPU.
    fn adopt(&self, x: Tensor) -> Tensor {
        x
    }

    fn execute(&self, job: Job) -> Result<()>;

    /// Prepares to run a program, each of whose steps the backend can take as a job. `None` if it
    /// would rather have those jobs.
    fn fuse(&self, _program: &Program) -> Result<Option<Box<dyn Fused>>> {
        Ok(None)
    }

    /// For a graph's run of this many steps, all on this backend. `None` if it gains nothing.
    fn replayer(&self, _steps: usize) -> Option<Box<dyn Replayer>> {
        None
    }

    /// A copy of `w` in the form that `linear` prefers, if that is not the plain one.
    fn pack(&self, _w: &Tensor) -> Result<Option<Tensor>> {
        Ok(None)
    }

    /// False if queued work is known to be unfinished.
    fn is_idle(&self) -> bool {
        true
    }

    /// Waits for all queued work.
    fn synchronize(&self) -> Result<()>;

    fn memory(&self) -> MemoryStats;

    /// Caps the bytes in use and cached together. 0 removes the cap.
    fn set_memory_limit(&self, bytes: usize);

    /// Returns cached memory to the system.
    fn trim(&self);

    /// `None` unless other libraries can use this device's memory.
    fn streams(&self) -> Option<&dyn Streams> {
        None
    }
}

/// Repeats what a graph's run did on a backend, without being given its steps again.
pub trait Replayer: Send + Sync {
    /// Calls `work`, or does what that would. `outside` has every tensor that it uses and does not
    /// both make and drop, each time in the same order and with the same dtypes and layouts. With
    /// those at the same addresses, `work` must run the same jobs and programs, and do nothing else.
    fn run(&self, outside: &[&Tensor], work: &mut dyn FnMut() -> Result<()>) -> Result<()>;
}

/// Ordering a GPU's queue against other libraries' streams. A stream is 0 or 1 for the legacy
/// default one, 2 for the calling thread's default one, or else the driver's handle.
pub trait Streams: Sync {
    /// The driver, and its number for the device.
    fn device(&self) -> (BackendKind, i32);

    /// The stream that has our queue.
    fn own(&self) -> Result<usize>;

    /// Makes our later work wait for what `stream` holds now.
    fn run_after(&self, stream: usize) -> Result<()>;

    /// Makes later work on `stream` wait for what our queue holds now.
    fn run_before(&self, stream: usize) -> Result<()>;

    /// Waits for our queue. An error in its work is left for the next `synchronize`.
    fn finish_own_work(&self);

    /// The same for every stream of the device.
    fn finish_all_work(&self);
}

/// Whether a backend has a kernel for `op`, given which elementwise ones it has. For the other ops
/// it has one or fails to compile, since it matches on every [`Primitive`] and `Reduction`.
#[inline]
fn has_kernel(op: Op, has_map: impl FnOnce(Op) -> bool) -> bool {
    let row = op.row();
    match row.shaped {
        Shaped::Elementwise => has_map(op),
        _ => row.family != Family::Reduce || reduction_of(op).is_some(),
    }
}

pub struct Description {
    /// The hardware's own name.
    pub device: CString,
    /// The instruction set that kernels use.
    pub architecture: CString,
    /// The hardware features in use, separated by spaces.
    pub features: CString,
    /// The bytes of memory that the device has.
    pub memory: usize,
    /// The threads that a GPU runs in step, or 0.
    pub wave: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Capability {
    /// The most elements in any operand or result.
    pub max_elements: usize,
    /// The hardware feature that this depends on, or an empty string.
    pub feature: &'static CStr,
}

/// In bytes, after rounding to the allocator's size classes.
#[derive(Clone, Copy, Default)]
pub struct MemoryStats {
    pub in_use: usize,
    pub cached: usize,
    pub peak: usize,
    pub limit: usize,
    pub allocations: usize,
    pub cache_hits: usize,
}

/// Fails for an op that `has_map` lacks and that has no formula. It needs no device.
#[cfg(test)]
fn assert_has_every_op(has_map: fn(Op) -> bool) {
    for row in tenon_table::ROWS.iter().filter(|row| !row.has_formula()) {
        assert!(has_kernel(row.op, has_map), "{} has no kernel, and no formula", row.name);
    }
}
