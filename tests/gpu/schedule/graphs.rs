//! How "auto" places a graph as a whole, under injected rates.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::{Memory, Unsupported};
use tenon::ffi::{Op, Reason, Strategy, TENON_GRAPH_UNFUSED};

use super::placement::{SIDE, WEIGHT_BYTES, assert_ran, start, weight};
use crate::common::abi::{Backend, Tensor, cpu, text};
use crate::common::auto::*;
use crate::common::graph::Graph;
use crate::machine::{on_any_gpu, on_the_stand_in};
use crate::stand_in::{fail, set};
use crate::support::{fails, weak_float};

const PAIRS: usize = SIDE * SIDE / 2;

/// As large as a weight. Each row is 1 and 0.
fn pairs() -> Tensor {
    auto().tensor(F32, &[PAIRS, 2], &[1.0, 0.0].repeat(PAIRS))
}

fn row() -> Tensor {
    auto().tensor(F32, &[SIDE], &[3.0; SIDE])
}

/// Steps that don't fuse. On `pairs`, each takes 131 µs on the CPU and 5 on the GPU, and adds 1 to
/// each second element.
fn scans(x: &Tensor, count: usize) -> Tensor {
    let scan = |x: &Tensor| compute!(tenon_cumsum(x.0, 1)).unwrap();
    (1..count).fold(scan(x), |x, _| scan(&x))
}

fn graph_of_scans(count: usize) -> Graph {
    let x = pairs();
    Graph::record(&[&x], || vec![scans(&x, count)])
}

/// The ops that `body` runs on the CPU and on the GPU, and the bytes that it moves.
fn work(gpu: Backend, body: impl FnOnce()) -> (u64, u64, u64) {
    restart_log();
    body();
    let [here, there] = [cpu(), gpu].map(totals);
    (here.ops, there.ops, here.bytes_received + there.bytes_received)
}

#[test]
fn the_whole_is_placed_better_than_op_by_op() {
    on_any_gpu(|gpu| {
        start(gpu);
        let program = |large: &Tensor, small: &Tensor| {
            vec![scans(large, 8).reduce(Op::Sum, &[0, 1]).unwrap(), scans(small, 3)]
        };
        let fresh = || (pairs(), auto().tensor(F32, &[1, 2], &[1.0, 0.0]));
        let check = |outputs: Vec<Tensor>| {
            assert_eq!(outputs[0].values(), [9.0 * PAIRS as f64]);
            assert_eq!(outputs[1].values(), [1.0, 3.0]);
        };
        let (large, small) = fresh();
        let graph = Graph::record(&[&large, &small], || program(&large, &small));
        for _ in 0..3 {
            // No one scan pays for the move, so five stay on the CPU before the same move is made.
            let (large, small) = fresh();
            assert_eq!(work(gpu, || check(program(&large, &small))), (5 + 3, 4, WEIGHT_BYTES + 4));
            let (large, small) = fresh();
            let run = || check(graph.run_into(&[&large, &small], &[None; 2]).unwrap());
            assert_eq!(work(gpu, run), (3, 9, WEIGHT_BYTES + 4));
        }
        assert!(decisions().iter().all(|made| made.reason == Reason::Graph as i32));

        let (summary, picture) = (graph.summary(), graph.picture());
        let name = text(gpu.info().name);
        for words in [
            &format!("steps on cpu 3, on {name} 9"),
            "65536 in a run, 4 to where its outputs are wanted",
            &format!("cpu estimated at 131.07 us; {name} at 5.31 us; moves 65536 bytes"),
            &format!("on {name}, because it is faster there"),
            "estimated at 391.",
            "against 1114.",
        ] {
            assert!(
                summary.contains(words) && picture.contains(words),
                "{words}\n{summary}{picture}"
            );
        }
    });
}

#[test]
fn a_held_weight_moves_once_enough_runs_would_share_the_cost() {
    on_any_gpu(|gpu| {
        start(gpu);
        set_strategy(Strategy::CpuOnly);
        let (w, x) = (weight(), row());
        let graph = Graph::record(&[&x], || vec![x.linear(&w).unwrap()]);
        set_strategy(Strategy::Automatic);
        assert!(graph.summary().contains("on cpu, because the other side would gain less"));
        let run = || work(gpu, || assert_eq!(graph.run(&[&row()]).unwrap().values(), [3.0; SIDE]));
        // The move costs 336 µs. A run gains 62, less 21 for the row's trips, so 8 are too few.
        let trips = 8 * SIDE as u64;
        assert!((1..16).all(|_| run() == (1, 0, 0)));
        assert_eq!([run(), run()], [(0, 1, WEIGHT_BYTES + trips), (0, 1, trips)]);

        inject_rates(gpu, 1e-3);
        assert_eq!(run(), (1, 0, 0));
        set_strategy(Strategy::PreferGpu);
        assert_eq!(run(), (0, 1, trips));
        assert_ran(gpu, Reason::Strategy);
        assert!(graph.summary().contains("because the strategy says so"));
    });
}

#[test]
fn the_split_follows_where_inputs_are_and_outputs_are_wanted() {
    on_any_gpu(|gpu| {
        start(gpu);
        // Four scans gain 503 µs, which pays for one move and not for two.
        let graph = graph_of_scans(4);
        let run = |x: &Tensor, is_read: bool| {
            work(gpu, || {
                let output = graph.run(&[x]).unwrap();
                assert!(!is_read || output.values()[1] == 4.0);
            })
        };
        assert_eq!([run(&pairs(), true), run(&pairs(), false)], [(4, 0, 0); 2]);
        assert_eq!(run(&pairs(), false), (0, 4, WEIGHT_BYTES));
        assert_eq!(run(&pairs(), true), (0, 4, 2 * WEIGHT_BYTES));
        assert_eq!(run(&pairs(), true), (4, 0, 0));

        set_strategy(Strategy::GpuOnly);
        let there = pairs().unary(Op::Abs).unwrap();
        set_strategy(Strategy::Automatic);
        assert_eq!(run(&there, true), (0, 4, WEIGHT_BYTES));
    });
}

#[test]
fn state_that_no_one_run_would_move_ends_up_on_the_gpu() {
    on_any_gpu(|gpu| {
        start(gpu);
        set_strategy(Strategy::CpuOnly);
        let (passed, held) = (graph_of_scans(1), pairs());
        let in_place = Graph::record(&[], || {
            compute!(tenon_binary(Op::Add as i32, held.0, weak_float(1.0).0), held.0).unwrap();
            vec![]
        });
        set_strategy(Strategy::Automatic);
        let mut x = pairs();
        let mut both = |_| {
            x = passed.run(&[&x]).unwrap();
            in_place.run_into(&[], &[]).unwrap();
        };
        let (on_cpu, _, moved) = work(gpu, || (0..8).for_each(&mut both));
        assert!((4..10).contains(&on_cpu) && moved == 2 * WEIGHT_BYTES, "{on_cpu}, {moved}");
        assert_eq!(work(gpu, || (0..8).for_each(&mut both)), (0, 16, 0));
        assert_eq!((x.values()[1], held.values()[1]), (16.0, 17.0));
    });
}

#[test]
fn a_model_larger_than_the_gpu_is_split_where_the_room_ends() {
    on_any_gpu(|gpu| {
        start(gpu);
        let (weights, x): (Vec<_>, _) = ((0..10).map(|_| weight()).collect(), row());
        call!(tenon_auto_set_device_limit(9 * WEIGHT_BYTES / 2)).unwrap();
        let layers = || weights.iter().fold(x.unary(Op::Abs).unwrap(), |x, w| x.linear(w).unwrap());
        let graph = Graph::record(&[&x], || vec![layers()]);
        let run = |_| assert_eq!(graph.run(&[&row()]).unwrap().values(), [3.0; SIDE]);
        (0..20).for_each(run);
        assert_eq!(work(gpu, || (0..5).for_each(run)), (5 * 7, 5 * 4, 5 * 8 * SIDE as u64));
        assert_eq!(totals(gpu).evictions, 0);
        assert_ran(cpu(), Reason::NoMemory);

        call!(tenon_auto_set_device_limit(WEIGHT_BYTES / 2)).unwrap();
        assert_eq!(work(gpu, || run(0)), (11, 0, 0));
        set_strategy(Strategy::GpuOnly);
        fails(graph.run(&[&x]), Memory, "the GPU has room for");
    });
}

#[test]
fn a_step_that_the_gpu_lacks_stays_on_the_cpu() {
    on_any_gpu(|gpu| {
        start(gpu);
        let (x, first) = (row(), auto().tensor(I32, &[1], &[0.0]));
        let huge = || x.broadcast(&[1 << 40, SIDE]).unwrap();
        for flags in [0, TENON_GRAPH_UNFUSED] {
            set_strategy(Strategy::PreferGpu);
            let graph = Graph::begin(&[&x], flags).unwrap();
            graph.end(&[&compute!(tenon_take(huge().0, first.0, 0)).unwrap()]).unwrap();
            assert_eq!(graph.run(&[&x]).unwrap().values(), [3.0; SIDE]);
            assert_ran(cpu(), Reason::Unsupported);
            set_strategy(Strategy::GpuOnly);
            fails(graph.run(&[&x]), Unsupported, "can't run take");
        }
    });
}

#[test]
fn a_graph_outlives_a_failed_launch_and_a_fault() {
    on_the_stand_in(|gpu| {
        start(gpu);
        let graph = graph_of_scans(8);
        let run = || work(gpu, || assert_eq!(graph.run(&[&pairs()]).unwrap().values()[1], 8.0));
        assert_eq!(run().0, 0);
        fail("launches", 0, 1);
        assert_eq!(run().0, 1);
        set("faulted", 1);
        assert_eq!([run().0, run().0], [8; 2]);
        assert!(graph.summary().contains("on cpu, because the GPU failed"));
    });
}

#[test]
fn a_group_writes_parts_of_one_tensor_on_either_side() {
    on_any_gpu(|gpu| {
        start(gpu);
        let state = auto().counting(F32, &[3, 4]);
        let [a, b] = [0, 1].map(|at| state.slice(0, at, at + 1, 1).unwrap());
        let graph = Graph::record(&[], || {
            let sum = a.binary(Op::Add, &b).unwrap();
            compute!(tenon_unary(Op::Neg as i32, b.0), a.0).unwrap();
            compute!(tenon_binary(Op::Mul as i32, sum.0, weak_float(2.0).0), b.0).unwrap();
            vec![sum]
        });
        let mut wanted = state.values();
        for (strategy, side) in [(Strategy::GpuOnly, gpu), (Strategy::CpuOnly, cpu())].repeat(2) {
            set_strategy(strategy);
            let sums: Vec<_> = (0..4).map(|i| wanted[i] + wanted[4 + i]).collect();
            (0..4).for_each(|i| (wanted[i], wanted[4 + i]) = (-wanted[4 + i], 2.0 * sums[i]));
            restart_log();
            let sum = graph.run(&[]).unwrap();
            assert_eq!((log_range().count(), last_decision().backend), (1, side.0));
            assert_eq!(
                [cpu(), gpu].map(|it| is_resident(it, &state)),
                [side == cpu(), side == gpu]
            );
            assert_eq!(sum.values(), sums);
        }
        assert_eq!(state.values(), wanted);
    });
}

#[test]
fn a_group_that_the_gpu_declines_runs_there_in_parts() {
    on_the_stand_in(|gpu| {
        start(gpu);
        set_strategy(Strategy::GpuOnly);
        let (w, x, state) = (weight(), row(), row());
        let record = || {
            Graph::record(&[&x], || {
                let sum = x.linear(&w).unwrap().binary(Op::Add, &state).unwrap();
                compute!(tenon_unary(Op::Neg as i32, state.0), state.0).unwrap();
                vec![sum.binary(Op::Mul, &weak_float(2.0)).unwrap()]
            })
        };
        let ops = |graph: &Graph| {
            restart_log();
            let before = state.values()[0];
            assert_eq!(graph.run(&[&x]).unwrap().values(), [2.0 * (3.0 + before); SIDE]);
            assert_eq!((state.values(), totals(cpu()).ops), (vec![-before; SIDE], 0));
            decisions().iter().map(|made| made.op).collect::<Vec<_>>()
        };
        // The ops' own kernels are loaded by now, and that of the group is not.
        let (first, second) = (record(), record());
        compute!(tenon_copy(state.0)).unwrap();
        fail("loads", 0, i64::MAX);
        let jobs = [Op::Linear, Op::Add, Op::Neg, Op::Mul, Op::Copy];
        assert_eq!(ops(&first), jobs.map(|op| op as i32));
        fail("loads", 0, 0);
        assert_eq!(ops(&second), [Op::Linear as i32, Op::Mul as i32]);
    });
}
