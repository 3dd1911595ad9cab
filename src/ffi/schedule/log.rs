//! What "auto" has done: its decisions, its totals, and their timing.

use std::ffi::c_char;

use super::side;
use crate::error::quoted;
use crate::ffi::guard::guard;
use crate::ffi::objects::backend_handle;
use crate::ffi::{args, c_bool, tenon_backend, tenon_dtype, tenon_op, tenon_status};
use crate::formats::Replacement;
use crate::registry;

/// One of `TENON_REASON_*`.
pub type tenon_reason = i32;

/// Where an op ran, and why. Set `struct_size` before the call.
#[repr(C)]
pub struct tenon_decision {
    pub struct_size: usize,
    /// Where it ran.
    pub backend: tenon_backend,
    /// The seconds that it was expected to take there, moves and waits included.
    pub estimate: f64,
    /// The seconds that it took, if profiling was on, else 0.
    pub measured: f64,
    /// To bring its operands there.
    pub bytes_moved: u64,
    /// What ran. One call may run several ops.
    pub op: tenon_op,
    /// Why it ran there.
    pub reason: tenon_reason,
    /// The result's.
    pub dtype: tenon_dtype,
    /// How many shapes `tenon_auto_decision_shape` has: the inputs', and then the result's.
    pub shapes: i32,
}

/// What a backend has done for "auto" since the log was started. Set `struct_size` before the call.
#[repr(C)]
pub struct tenon_totals {
    pub struct_size: usize,
    /// The ops that it has run.
    pub ops: u64,
    /// From the other side, for ops, evictions, and the host's reads and writes.
    pub bytes_received: u64,
    /// The copies that it has given up for room.
    pub evictions: u64,
    /// The seconds of the ops that ran while profiling was on.
    pub measured: f64,
}

/// With profiling on, "auto" waits for each op and times it.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_auto_set_profiling(on: c_bool) -> tenon_status {
    guard("auto_set_profiling", || registry::auto().map(|auto| auto.set_profiling(on != 0)))
}

/// Empties the log and the totals. The log then keeps the last `capacity` decisions, which is at
/// most 2^20. 0 is the default of 1024.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_auto_restart_log(capacity: usize) -> tenon_status {
    guard("auto_restart_log", || registry::auto()?.restart_log(capacity))
}

/// Decisions are numbered from 0 for the life of the process. The log holds those from `first` up to
/// but not including `end`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_log_range(first: *mut u64, end: *mut u64) -> tenon_status {
    guard("auto_log_range", || {
        let (first, end) = (args::Out::new("first", first)?, args::Out::new("end", end)?);
        let held = registry::auto()?.logged();
        first.set(held.start);
        end.set(held.end);
        Ok(())
    })
}

/// The decision of that number. One that the log doesn't hold is `TENON_ERR_INDEX`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_decision(
    number: u64,
    out: *mut tenon_decision,
) -> tenon_status {
    guard("auto_decision", || {
        let auto = registry::auto()?;
        let record = auto.decision(number)?;
        let made = record.decision;
        let decision = tenon_decision {
            struct_size: 0,
            backend: backend_handle(auto.backend(made.side).expect("an op ran there").id()),
            estimate: made.estimates[made.side as usize].into(),
            measured: made.timing.map_or(0.0, |timing| timing.seconds.into()),
            bytes_moved: made.moved as u64,
            op: made.work.op as tenon_op,
            reason: made.reason as tenon_reason,
            dtype: made.dtype as tenon_dtype,
            shapes: record.shapes().count() as i32,
        };
        args::answer_struct(out, decision)
    })
}

/// One of a decision's shapes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_decision_shape(
    number: u64,
    index: usize,
    shape: *mut i64,
    capacity: usize,
    rank: *mut usize,
) -> tenon_status {
    guard("auto_decision_shape", || {
        let record = registry::auto()?.decision(number)?;
        let shapes: Vec<_> = record.shapes().collect();
        let sizes: Vec<_> = args::item(&shapes, index)?.iter().map(|&size| size as i64).collect();
        args::answer_list("shape", &sizes, shape, capacity, rank)
    })
}

/// A decision in words, as `TENON_LOG` prints it. `size` counts the NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_explain(
    number: u64,
    text: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> tenon_status {
    guard("auto_explain", || {
        args::answer_text(&registry::auto()?.explain(number)?, text, capacity, size)
    })
}

/// The totals for `backend`, which is "cpu" or "gpu".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_totals(
    backend: tenon_backend,
    out: *mut tenon_totals,
) -> tenon_status {
    guard("auto_totals", || {
        let (auto, side) = side(backend)?;
        let sums = auto.totals(side);
        let (ops, bytes_received, evictions, measured) =
            (sums.ops, sums.bytes_received, sums.evictions, sums.measured);
        args::answer_struct(
            out,
            tenon_totals { struct_size: 0, ops, bytes_received, evictions, measured },
        )
    })
}

/// Writes the log's profiled decisions as a Chrome trace, which Perfetto opens. A failure leaves any
/// file at `path` as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_save_trace(path: *const c_char) -> tenon_status {
    guard("auto_save_trace", || {
        let (auto, path) = (registry::auto()?, args::path(path)?);
        let shown = quoted(&path.to_string_lossy());
        let mut file = Replacement::start(path, &shown)?;
        auto.write_trace(&mut |text| file.write(text.as_bytes()))?;
        file.finish()
    })
}
