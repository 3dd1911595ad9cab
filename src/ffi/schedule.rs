//! The controls and the telemetry of the "auto" backend.

use std::ffi::c_char;

use super::guard::guard;
use super::objects::{self, backend_handle};
use super::{args, c_bool, tenon_backend, tenon_dtype, tenon_op, tenon_status, tenon_tensor};
use crate::error::{Result, ensure, error, quoted};
use crate::formats::Replacement;
use crate::ops::capability;
use crate::registry;
use crate::schedule::{Auto, Side, Strategy, Summary};

/// One of `TENON_STRATEGY_*`.
pub type tenon_strategy = i32;
/// One of `TENON_REASON_*`.
pub type tenon_reason = i32;

/// A backend's cost model in five numbers. Set `struct_size` before the call.
#[repr(C)]
pub struct tenon_rates {
    pub struct_size: usize,
    /// The seconds that the smallest op takes.
    pub launch: f64,
    /// Operations a second in a large f32 product.
    pub throughput: f64,
    /// Bytes read and written a second in a large op.
    pub bandwidth: f64,
    /// The seconds that the smallest read from a GPU takes. 0 for the CPU.
    pub transfer_latency: f64,
    /// Bytes a second in a large read from a GPU. 0 for the CPU.
    pub transfer_bandwidth: f64,
}

/// What an op would take, in seconds. Set `struct_size` before the call.
#[repr(C)]
pub struct tenon_estimate {
    pub struct_size: usize,
    /// The sum of the rest.
    pub total: f64,
    pub launch: f64,
    /// The larger of the time for its arithmetic and the time for its bytes.
    pub compute: f64,
    /// Moving the operands that are elsewhere.
    pub transfer: f64,
    /// Waiting for the GPU's queued work.
    pub wait: f64,
}

/// Where an op ran, and why. Set `struct_size` before the call.
#[repr(C)]
pub struct tenon_decision {
    pub struct_size: usize,
    pub backend: tenon_backend,
    /// The seconds that it was expected to take there, moves and waits included.
    pub estimate: f64,
    /// The seconds that it took, if profiling was on, else 0.
    pub measured: f64,
    /// To bring its operands there.
    pub bytes_moved: u64,
    pub op: tenon_op,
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
    pub ops: u64,
    /// From the other side, for ops, evictions, and the host's reads and writes.
    pub bytes_received: u64,
    /// The copies that it has given up for room.
    pub evictions: u64,
    /// The seconds of the ops that ran while profiling was on.
    pub measured: f64,
}

fn side(backend: tenon_backend) -> Result<(&'static Auto, Side)> {
    let auto = registry::auto()?;
    Ok((auto, auto.side_of(objects::backend(backend)?.id())?))
}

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

/// Measures the CPU and the GPU again, and replaces the rates in use and those in the cache.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_auto_calibrate() -> tenon_status {
    guard("auto_calibrate", || registry::auto()?.calibrate(true))
}

/// The rates that "auto" has for `backend`, which is "cpu" or "gpu".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_get_rates(
    backend: tenon_backend,
    out: *mut tenon_rates,
) -> tenon_status {
    guard("auto_get_rates", || {
        let (auto, side) = side(backend)?;
        let Summary { launch, throughput, bandwidth, transfer_latency, transfer_bandwidth } =
            auto.rates(side)?;
        let rates = tenon_rates {
            struct_size: 0,
            launch,
            throughput,
            bandwidth,
            transfer_latency,
            transfer_bandwidth,
        };
        args::answer_struct(out, rates)
    })
}

/// Has "auto" believe these rates for `backend`, at every size and for every kind of arithmetic,
/// until `tenon_auto_calibrate`. That makes placement repeatable. Times must be from 0 to 1, and
/// rates from 1 to 1e30; the CPU's transfer fields are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_set_rates(
    backend: tenon_backend,
    rates: *const tenon_rates,
) -> tenon_status {
    guard("auto_set_rates", || {
        let (auto, side) = side(backend)?;
        ensure!(!rates.is_null(), Argument, "rates is NULL");
        let given = args::options(rates)?;
        let within = |name, value: f64, low: f64, high: f64| {
            ensure!(
                (low..=high).contains(&value),
                Argument,
                "{name} is {value:?}; it must be from {low:?} to {high:?}"
            );
            Ok(value)
        };
        let (time, rate) = (
            |name, value| within(name, value, 0.0, 1.0),
            |name, value| within(name, value, 1.0, 1e30),
        );
        let (transfer_latency, transfer_bandwidth) = match side {
            Side::Cpu => (0.0, f64::INFINITY),
            Side::Gpu => (
                time("transfer_latency", given.transfer_latency)?,
                rate("transfer_bandwidth", given.transfer_bandwidth)?,
            ),
        };
        let (throughput, bandwidth) =
            (rate("throughput", given.throughput)?, rate("bandwidth", given.bandwidth)?);
        let launch = time("launch", given.launch)?;
        auto.set_rates(
            side,
            Summary { launch, throughput, bandwidth, transfer_latency, transfer_bandwidth },
        );
        Ok(())
    })
}

/// What `op` would take on `backend`, which is "cpu" or "gpu", if it were called now. `operands` are
/// its tensors in order, on any backend; those at the end may be left out. For an op that creates,
/// give a tensor like its result. A reduction is taken to be over every axis, a `take` along the
/// first, and a sort along the last. What the backend can't run is `TENON_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_auto_estimate(
    backend: tenon_backend,
    op: tenon_op,
    operands: *const tenon_tensor,
    count: usize,
    out: *mut tenon_estimate,
) -> tenon_status {
    guard("auto_estimate", || {
        let ((auto, side), row) = (side(backend)?, args::op(op)?);
        let most = row.operands.len();
        ensure!(
            (1..=most).contains(&count),
            Argument,
            "count is {count}; give from 1 to {most} operands"
        );
        let names = row.operands.iter().map(|operand| operand.name);
        let pin = |(name, handle)| objects::tensor(name, handle);
        let pinned = names
            .zip(args::values("operands", operands, count)?)
            .map(pin)
            .collect::<Result<Vec<_>>>()?;
        let inputs = std::array::from_fn(|i| pinned.get(i).map(|x| &**x));
        let dtype = capability::result_dtype(objects::backend(backend)?, row, &inputs)?;
        let parts = auto.estimate(side, row.op, &inputs, dtype)?;
        let [total, launch, compute, transfer, wait] =
            [parts.total(), parts.launch, parts.compute, parts.transfer, parts.wait].map(f64::from);
        args::answer_struct(
            out,
            tenon_estimate { struct_size: 0, total, launch, compute, transfer, wait },
        )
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
        let missing =
            || error!(Index, "index is {index}, and there are {}", record.shapes().count());
        let sizes: Vec<_> = record
            .shapes()
            .nth(index)
            .ok_or_else(missing)?
            .iter()
            .map(|&size| size as i64)
            .collect();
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
