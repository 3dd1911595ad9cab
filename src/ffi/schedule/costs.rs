//! The cost model of "auto": its rates, and what it expects an op to take.

use super::side;
use crate::error::{Result, ensure};
use crate::ffi::guard::guard;
use crate::ffi::{args, objects, tenon_backend, tenon_op, tenon_status, tenon_tensor};
use crate::ops::capability;
use crate::registry;
use crate::schedule::{Side, Summary};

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
    /// What any op takes, however small.
    pub launch: f64,
    /// The larger of the time for its arithmetic and the time for its bytes.
    pub compute: f64,
    /// Moving the operands that are elsewhere.
    pub transfer: f64,
    /// Waiting for the GPU's queued work.
    pub wait: f64,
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
        let inputs: Vec<_> = pinned.iter().map(|x| &**x).collect();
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
