//! The controls of the "auto" backend.

use tenon::ffi::{self, Strategy};

use super::abi::{Backend, Tensor, cpu};

pub fn auto() -> Backend {
    Backend::open("auto").unwrap()
}

pub fn set_strategy(strategy: Strategy) {
    call!(tenon_auto_set_strategy(strategy as i32)).unwrap();
}

/// Rates that make placement repeatable. The GPU has a launch of `launch` seconds and transfers of
/// twice that, and is then 100 times as fast as the CPU, which does 10^9 of anything a second.
pub fn inject_rates(gpu: Backend, launch: f64) {
    let on_cpu = ffi::tenon_rates { throughput: 1e9, bandwidth: 1e9, ..sized!(tenon_rates) };
    let on_gpu = ffi::tenon_rates {
        launch,
        throughput: 1e11,
        bandwidth: 1e11,
        transfer_latency: 2.0 * launch,
        transfer_bandwidth: 2e8,
        ..on_cpu
    };
    call!(tenon_auto_set_rates(cpu().0, &on_cpu)).unwrap();
    call!(tenon_auto_set_rates(gpu.0, &on_gpu)).unwrap();
}

pub fn restart_log() {
    call!(tenon_auto_restart_log(1 << 16)).unwrap();
}

pub fn log_range() -> std::ops::Range<u64> {
    let mut first = 0;
    let end = ask!(tenon_auto_log_range(&mut first)).unwrap();
    first..end
}

pub fn decisions() -> Vec<ffi::tenon_decision> {
    log_range()
        .map(|number| ask_struct!(tenon_auto_decision(number) -> tenon_decision).unwrap())
        .collect()
}

pub fn last_decision() -> ffi::tenon_decision {
    ask_struct!(tenon_auto_decision(log_range().end - 1) -> tenon_decision).unwrap()
}

pub fn totals(backend: Backend) -> ffi::tenon_totals {
    ask_struct!(tenon_auto_totals(backend.0) -> tenon_totals).unwrap()
}

pub fn is_resident(backend: Backend, x: &Tensor) -> bool {
    ask!(tenon_auto_is_resident(backend.0, x.0)).map(|answer: u8| answer != 0).unwrap()
}
