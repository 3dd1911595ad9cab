//! Where "auto" runs things, under injected rates.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::{Index, Memory, Unsupported};
use tenon::ffi::{Op, Reason, Strategy};

use crate::common::abi::{Backend, Tensor, cpu};
use crate::common::auto::*;
use crate::machine::on_any_gpu;
use crate::support::{fails, weak_float};

const LAUNCH: f64 = 4e-6;
/// Of a weight: 64 KiB, which takes 336 µs to move, and 66 µs to multiply a row by on the CPU.
pub const SIDE: usize = 128;
pub const WEIGHT_BYTES: u64 = (4 * SIDE * SIDE) as u64;

pub fn start(gpu: Backend) {
    inject_rates(gpu, LAUNCH);
    restart_log();
}

/// Multiplying by it leaves a row of equal values as it is.
pub fn weight() -> Tensor {
    auto().tensor(F32, &[SIDE, SIDE], &[1.0 / SIDE as f64; SIDE * SIDE])
}

fn row() -> Tensor {
    auto().tensor(F32, &[SIDE], &[3.0; SIDE])
}

#[track_caller]
pub fn assert_ran(backend: Backend, reason: Reason) {
    assert_eq!((last_decision().backend, last_decision().reason), (backend.0, reason as i32));
}

fn moved(gpu: Backend) -> u64 {
    totals(gpu).bytes_received + totals(cpu()).bytes_received
}

#[test]
fn a_small_op_stays_and_a_large_one_goes() {
    on_any_gpu(|gpu| {
        start(gpu);
        let (small, large) = (row(), weight());
        small.unary(Op::Neg).unwrap();
        assert_ran(cpu(), Reason::Cheapest);
        let product = large.matmul(&large).unwrap();
        assert_ran(gpu, Reason::Cheapest);
        assert_eq!(last_decision().bytes_moved, WEIGHT_BYTES);
        let residence = |x| [cpu(), gpu].map(|side| is_resident(side, x));
        assert_eq!(
            [&small, &large, &product].map(residence),
            [[true, false], [true; 2], [false, true]]
        );

        let view = product.transpose(&[1, 0]).unwrap().slice(0, 3, 9, 2).unwrap();
        assert_eq!((log_range().count(), moved(gpu)), (2, WEIGHT_BYTES), "views are free");
        assert_eq!(view.values(), [1.0 / SIDE as f64; 3 * SIDE]);
    });
}

#[test]
fn a_weight_moves_once_it_has_lost_as_much_as_its_move() {
    on_any_gpu(|gpu| {
        start(gpu);
        let (w, mut x) = (weight(), row());
        for _ in 0..40 {
            x = x.linear(&w).unwrap();
        }
        let log = decisions();
        let stayed = log.iter().take_while(|made| made.reason == Reason::Stayed as i32).count();
        // The moves cost 336 + 2 × 11 µs, and each op gains 62.
        assert_eq!((stayed, log[stayed].reason), (5, Reason::Moved as i32));
        assert!(log[stayed..].iter().all(|made| made.backend == gpu.0));
        assert_eq!(moved(gpu), WEIGHT_BYTES + 4 * SIDE as u64);
        assert_eq!(x.values(), [3.0; SIDE]);
    });
}

#[test]
fn small_ops_between_products_stay_but_a_long_chain_comes_home() {
    on_any_gpu(|gpu| {
        start(gpu);
        let (w, mut x) = (weight(), row());
        for step in 0..60 {
            if step == 20 {
                restart_log();
            }
            x = x.linear(&w).unwrap().unary(Op::Neg).unwrap().unary(Op::Abs).unwrap();
        }
        assert_eq!((totals(cpu()).ops, moved(gpu)), (0, 0));

        restart_log();
        (0..100).for_each(|_| x = x.unary(Op::Neg).unwrap());
        assert!((2..12).contains(&totals(gpu).ops), "{} ran on the GPU", totals(gpu).ops);
        assert_eq!((moved(gpu), x.values()), (4 * SIDE as u64, vec![3.0; SIDE]));
    });
}

#[test]
fn a_loop_that_reads_back_at_each_step_counts_the_waits() {
    on_any_gpu(|gpu| {
        start(gpu);
        // The CPU takes 6 µs, the GPU 4, and a read from it 8.
        let (x, ops_on) = (auto().full(F32, &[1500], 1.0).unwrap(), |side| totals(side).ops);
        for reads in [true, false] {
            for step in 0..400 {
                if step == 300 {
                    restart_log();
                }
                let sum = x.reduce(Op::Sum, &[0]).unwrap();
                assert!(!reads || sum.values() == [1500.0]);
            }
            assert_eq!(ops_on(if reads { cpu() } else { gpu }), 100, "reads: {reads}");
        }
    });
}

#[test]
fn a_write_through_a_view_drops_the_other_copy() {
    on_any_gpu(|gpu| {
        start(gpu);
        let (x, two) = (auto().counting(F32, &[6]), weak_float(2.0));
        for (strategy, side, part) in [(Strategy::GpuOnly, gpu, 0), (Strategy::CpuOnly, cpu(), 3)] {
            set_strategy(strategy);
            let view = x.slice(0, part, part + 2, 1).unwrap();
            compute!(tenon_binary(Op::Mul as i32, view.0, two.0), view.0).unwrap();
            assert_ran(side, Reason::Strategy);
            assert_eq!([cpu(), gpu].map(|it| is_resident(it, &x)), [side == cpu(), side == gpu]);
        }
        set_strategy(Strategy::PreferGpu);
        assert_eq!(x.unary(Op::Abs).unwrap().values(), [0.0, 2.0, 2.0, 6.0, 8.0, 5.0]);
        x.slice(0, 5, 6, 1).unwrap().write(&9f32.to_ne_bytes()).unwrap();
        assert_eq!(x.unary(Op::Abs).unwrap().values(), [0.0, 2.0, 2.0, 6.0, 8.0, 9.0]);
    });
}

#[test]
fn data_that_keeps_going_to_the_gpu_skips_the_host() {
    on_any_gpu(|gpu| {
        start(gpu);
        let (square, thin) = ([256, 256], auto().full(F32, &[256], 1.0).unwrap());
        let fill = || auto().tensor(F32, &square, &[0.5; 256 * 256]);
        for (is_direct, multiplies) in [(false, true), (true, true), (true, false), (false, false)]
        {
            let x = fill();
            assert_eq!([cpu(), gpu].map(|side| is_resident(side, &x)), [!is_direct, is_direct]);
            assert_eq!(
                x.matmul(if multiplies { &x } else { &thin }).unwrap().values()[0],
                if multiplies { 64.0 } else { 128.0 }
            );
        }
    });
}

/// Ten weights in turn, with room for about four.
fn run_capped_model(gpu: Backend, rounds: usize) {
    let (weights, mut x): (Vec<_>, _) = ((0..10).map(|_| weight()).collect(), row());
    call!(tenon_auto_set_device_limit(9 * WEIGHT_BYTES / 2)).unwrap();
    for round in 0..rounds {
        if round == rounds / 2 {
            restart_log();
        }
        weights.iter().for_each(|w| x = x.linear(w).unwrap());
        let memory = gpu.memory();
        assert!(memory.in_use + memory.cached <= 9 * WEIGHT_BYTES / 2);
    }
    assert_eq!(x.values(), [3.0; SIDE]);
}

#[test]
fn a_model_larger_than_the_gpu_runs_partly_there_and_does_not_bounce() {
    on_any_gpu(|gpu| {
        start(gpu);
        run_capped_model(gpu, 60);
        assert_eq!((totals(gpu).ops, totals(gpu).evictions), (4 * 30, 0));
        assert!(moved(gpu) < 30 * 8 * 4 * SIDE as u64, "only the row moves");
    });
}

#[test]
fn on_the_gpu_only_it_runs_by_evicting_the_least_recently_used() {
    on_any_gpu(|gpu| {
        start(gpu);
        set_strategy(Strategy::GpuOnly);
        run_capped_model(gpu, 4);
        assert!(totals(gpu).ops == 20 && totals(gpu).evictions >= 16);

        let made = [(); 4].map(|()| auto().full(F32, &[SIDE, SIDE], 7.0).unwrap());
        made[0].reduce(Op::Max, &[0, 1]).unwrap();
        let _fifth = auto().full(F32, &[SIDE, SIDE], 8.0).unwrap();
        assert_eq!(made.each_ref().map(|x| is_resident(gpu, x)), [true, false, true, true]);
        assert_eq!(made[1].values(), [7.0; SIDE * SIDE]);
        call!(tenon_auto_set_device_limit(1)).unwrap();
        assert!(gpu.memory().in_use == 0 && made.iter().all(|x| x.values()[5] == 7.0));
    });
}

#[test]
fn an_idle_model_makes_way_for_a_busy_one() {
    on_any_gpu(|gpu| {
        start(gpu);
        call!(tenon_auto_set_device_limit(3 * WEIGHT_BYTES / 2)).unwrap();
        let (first, second, x) = (weight(), weight(), row());
        for (busy, idle) in [(&first, &second), (&second, &first), (&first, &second)] {
            (0..30).for_each(|_| drop(x.linear(busy).unwrap()));
            assert_eq!([busy, idle].map(|w| is_resident(gpu, w)), [true, false]);
        }
    });
}

#[test]
fn what_the_gpu_cannot_hold_runs_on_the_cpu_unless_it_is_the_only_one() {
    on_any_gpu(|gpu| {
        start(gpu);
        call!(tenon_auto_set_device_limit(WEIGHT_BYTES)).unwrap();
        let w = weight();
        let huge = row().broadcast(&[1 << 40, SIDE]).unwrap();
        let first = auto().tensor(I32, &[1], &[0.0]);
        set_strategy(Strategy::PreferGpu);
        assert_eq!(w.matmul(&w).unwrap().values()[0], 1.0 / SIDE as f64);
        assert_ran(cpu(), Reason::NoMemory);
        assert_eq!(compute!(tenon_take(huge.0, first.0, 0)).unwrap().values(), [3.0; SIDE]);
        assert_ran(cpu(), Reason::Unsupported);
        set_strategy(Strategy::GpuOnly);
        fails(w.matmul(&w), Memory, "the GPU has room for 65536");
        fails(compute!(tenon_take(huge.0, first.0, 0)), Unsupported, "limit is");
    });
}

#[test]
fn a_bad_index_is_reported_wherever_it_ran() {
    on_any_gpu(|gpu| {
        start(gpu);
        let (x, indices) = (row(), auto().tensor(I64, &[1], &[500.0]));
        for strategy in [Strategy::PreferCpu, Strategy::PreferGpu] {
            set_strategy(strategy);
            let taken = compute!(tenon_take(x.0, indices.0, 0));
            set_strategy(Strategy::PreferCpu);
            fails(taken.and_then(|taken| taken.unary(Op::Neg)?.read()), Index, "500");
            assert_eq!(x.values(), [3.0; SIDE]);
        }
    });
}

#[test]
fn the_gpu_is_measured_when_no_rates_are_given() {
    on_any_gpu(|gpu| {
        assert_eq!(row().unary(Op::Neg).unwrap().values(), [-3.0; SIDE]);
        let rates = ask_struct!(tenon_auto_get_rates(gpu.0) -> tenon_rates).unwrap();
        let all = [
            rates.launch,
            rates.throughput,
            rates.bandwidth,
            rates.transfer_latency,
            rates.transfer_bandwidth,
        ];
        assert!(all.iter().all(|rate| rate.is_finite() && *rate > 0.0), "{all:?}");
        assert_eq!(gpu.memory().in_use, 0);
    });
}

#[test]
fn a_bad_index_leaves_into_as_it_was() {
    on_any_gpu(|gpu| {
        start(gpu);
        set_strategy(Strategy::PreferGpu);
        for backend in [auto(), gpu] {
            let (x, other) = (backend.counting(F32, &[4]), backend.tensor(F32, &[4], &[7.0; 4]));
            let indices = backend.tensor(I64, &[4], &[3.0, 2.0, 1.0, 99.0]);
            for into in [&other, &x] {
                let before = into.values();
                let taken = compute!(tenon_take(x.0, indices.0, 0), into.0);
                fails(taken.and_then(|taken| taken.read()), Index, "99");
                assert_eq!(into.values(), before);
            }
        }
    });
}

#[test]
fn an_op_that_does_not_fit_leaves_room_for_the_next() {
    on_any_gpu(|gpu| {
        start(gpu);
        set_strategy(Strategy::GpuOnly);
        call!(tenon_auto_set_device_limit(5 * WEIGHT_BYTES / 2)).unwrap();
        let [a, b, c] = [(); 3].map(|()| weight());
        a.unary(Op::Neg).unwrap();
        fails(a.binary(Op::Add, &b), Memory, "the GPU has room for");
        assert_eq!(c.unary(Op::Abs).unwrap().values(), c.values());
    });
}
