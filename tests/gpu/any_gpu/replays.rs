//! A run that is replayed as one device graph does what its launches would.

use std::thread;

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::{Device, Index};
use tenon::ffi::Op;

use crate::common::abi::{Backend, Result, Tensor};
use crate::common::graph::Graph;
use crate::machine::{Machine, as_child, gpu, on_any_gpu, on_the_stand_in};
use crate::stand_in::{fail, get};
use crate::support::fails;

const SIZE: usize = 64;
const SLOTS: usize = 8;

/// As a step of decoding: it takes a token's row, and writes what came of it to a slot of a cache.
struct Decoder {
    gpu: Backend,
    table: Tensor,
    weights: Tensor,
    cache: Tensor,
}

impl Decoder {
    fn new(gpu: Backend) -> Self {
        let matrix = |rows: usize| {
            let values: Vec<_> = (0..rows * SIZE).map(|i| (i * i / 3 % 7) as f64 - 3.0).collect();
            gpu.tensor(F32, &[rows, SIZE], &values)
        };
        Self { gpu, table: matrix(SLOTS), weights: matrix(SIZE), cache: matrix(SLOTS) }
    }

    fn inputs(&self, token: usize, slot: usize) -> [Tensor; 2] {
        [token, slot].map(|index| self.gpu.tensor(I32, &[1], &[index as f64]))
    }

    /// The second output depends on neither input.
    fn call(&self, [token, slot]: &[Tensor; 2]) -> Vec<Tensor> {
        let row = compute!(tenon_take(self.table.0, token.0, 0)).unwrap();
        let row = row.linear(&self.weights).unwrap().unary(Op::Relu).unwrap();
        let row = row.linear(&self.weights).unwrap();
        compute!(tenon_scatter(self.cache.0, slot.0, row.0, 0), self.cache.0).unwrap();
        vec![self.cache.reduce(Op::Sum, &[0]).unwrap(), self.table.unary(Op::Neg).unwrap()]
    }

    fn record(&self) -> Graph {
        let inputs = self.inputs(0, 0);
        Graph::record(&inputs.each_ref(), || self.call(&inputs))
    }

    fn run(&self, graph: &Graph, token: usize, slot: usize) -> Result<Vec<Tensor>> {
        graph.run_into(&self.inputs(token, slot).each_ref(), &[None, None])
    }
}

/// One decoder that runs a graph, beside one that makes the calls.
struct Pair {
    ours: Decoder,
    called: Decoder,
    graph: Graph,
}

impl Pair {
    fn new(gpu: Backend) -> Self {
        let (ours, called) = (Decoder::new(gpu), Decoder::new(gpu));
        called.call(&called.inputs(0, 0));
        Self { graph: ours.record(), ours, called }
    }

    /// What the host sees of a step, with no wait before the reads.
    fn step(&self, token: usize, slot: usize) -> Vec<std::result::Result<Vec<u8>, String>> {
        let seen = |outputs: Vec<Tensor>, decoder: &Decoder| -> Vec<_> {
            let all = outputs.iter().chain([&decoder.cache]);
            all.map(|x| x.read().map_err(|error| error.message)).collect()
        };
        let want = seen(self.called.call(&self.called.inputs(token, slot)), &self.called);
        let got = seen(self.ours.run(&self.graph, token, slot).unwrap(), &self.ours);
        assert!(got == want, "token {token}, slot {slot}: {got:?} should be {want:?}");
        got
    }

    fn steps(&self, count: usize) {
        for i in 0..count {
            assert!(self.step(i * 3 % SLOTS, i % SLOTS).iter().all(|seen| seen.is_ok()));
        }
    }
}

/// Runs the calling test in a child, and gives how many device graphs it made.
fn graphs_made(machine: Machine) -> usize {
    let log = machine.with("TENON_LOG", "1").run();
    assert!(!log.contains("no device graph") && !log.contains("graph steps aside"), "{log}");
    log.matches("made a device graph").count()
}

#[test]
fn a_loop_is_replayed_and_its_errors_follow_the_data() {
    let body = || {
        let pair = Pair::new(gpu());
        pair.steps(10);
        // The cache keeps its values after a bad slot, and has made-up ones after a bad token.
        let failed = |token, slot| pair.step(token, slot).iter().map(|it| it.is_err()).collect();
        let failed: [Vec<_>; 4] = [failed(1, 99), failed(2, 2), failed(99, 3), failed(4, 4)];
        assert_eq!(failed[..2], [[true, false, false], [false; 3]]);
        assert_eq!(failed[2..], [[true, false, true]; 2]);
        for decoder in [&pair.ours, &pair.called] {
            decoder.cache.write(&[0; 4 * SLOTS * SIZE]).unwrap();
        }
        pair.steps(2);
    };
    if !as_child(body) {
        assert!((1..=2).contains(&graphs_made(Machine::any_gpu())));
        assert_eq!(graphs_made(Machine::any_gpu().with("TENON_GPU_GRAPHS", "0")), 0);
    }
}

#[test]
fn replays_in_the_queue_together_keep_their_own_errors() {
    on_any_gpu(|gpu| {
        let (decoder, token) = (Decoder::new(gpu), gpu.tensor(I32, &[1], &[0.0]));
        let call = || {
            let row = compute!(tenon_take(decoder.table.0, token.0, 0)).unwrap();
            (0..3).fold(row, |row, _| row.linear(&decoder.weights).unwrap())
        };
        let (graph, want) = (Graph::record(&[&token], || vec![call()]), call().values());
        let kept: Vec<_> = (0..12).map(|_| gpu.full(F32, &[1, SIZE], 0.0).unwrap()).collect();
        for (i, kept) in kept.iter().enumerate() {
            token.write(&(if i % 3 == 1 { 100 + i as i32 } else { 0 }).to_ne_bytes()).unwrap();
            call!(tenon_assign(graph.run(&[&token]).unwrap().0, kept.0)).unwrap();
        }
        for (i, kept) in kept.iter().enumerate() {
            match i % 3 {
                1 => fails(kept.read(), Index, &format!("hold {}", 100 + i)),
                _ => assert_eq!(kept.values(), want),
            }
        }
    });
}

#[test]
fn threads_share_a_graph_and_keep_its_outputs() {
    on_any_gpu(|gpu| {
        let (decoder, first) = (Decoder::new(gpu), gpu.full(F32, &[1, SIZE], 1.0).unwrap());
        let once = |row: &Tensor| row.linear(&decoder.weights).unwrap();
        let call = |row: &Tensor| once(&once(&once(&once(row))));
        let graph = Graph::record(&[&first], || vec![call(&first)]);
        let work = |seed: usize| {
            let row = |i: usize| gpu.full(F32, &[1, SIZE], (seed + i % 5) as f64).unwrap();
            let (input, into, mut kept) = (row(0), row(0), Vec::new());
            for i in 0..40 {
                call!(tenon_assign(row(i).0, input.0)).unwrap();
                let output = graph.run_into(&[&input], &[(seed < 2).then_some(&into)]).unwrap();
                kept.push(compute!(tenon_copy(output[0].0)).unwrap());
            }
            assert!(kept.iter().enumerate().all(|(i, x)| x.values() == call(&row(i)).values()));
        };
        thread::scope(|scope| (0..4).for_each(|seed| drop(scope.spawn(move || work(seed)))));
    });
}

#[test]
fn a_replay_is_two_calls_and_leaves_nothing_behind_on_the_stand_in() {
    on_the_stand_in(|gpu| {
        let pair = Pair::new(gpu);
        pair.steps(4);
        let counts = || ["graph_launches", "launches", "allocations"].map(get);
        let before = counts();
        (0..10).for_each(|i| drop(pair.ours.run(&pair.graph, i % SLOTS, 1).unwrap()));
        // The launch is the one that collects the faults.
        assert_eq!(counts(), [before[0] + 10, before[1] + 10, before[2]]);
        drop(pair);
        assert_eq!([get("live_graphs"), gpu.memory().in_use as i64], [0, 0]);
    });
}

#[test]
fn replays_give_their_memory_to_a_trim_and_to_a_tensor_that_needs_it_on_the_stand_in() {
    on_the_stand_in(|gpu| {
        let pair = Pair::new(gpu);
        let at_rest = gpu.memory().in_use;
        let replay = || {
            pair.steps(4);
            assert!(get("live_graphs") > 0 && gpu.memory().in_use > at_rest);
        };
        replay();
        call!(tenon_memory_trim(gpu.0)).unwrap();
        assert_eq!((get("live_graphs"), gpu.memory().in_use), (0, at_rest));
        replay();
        call!(tenon_memory_set_limit(gpu.0, at_rest + (1 << 16))).unwrap();
        gpu.full(U8, &[1 << 16], 1.0).unwrap();
        call!(tenon_memory_set_limit(gpu.0, 0)).unwrap();
        replay();
    });
}

#[test]
fn a_driver_that_refuses_a_graph_costs_only_time_on_the_stand_in() {
    on_the_stand_in(|gpu| {
        for (kind, to_pass) in [("graph_nodes", 3), ("instantiations", 0), ("graph_launches", 1)] {
            let (pair, before) = (Pair::new(gpu), get(kind));
            fail(kind, to_pass, i64::MAX);
            pair.steps(10);
            fail(kind, 0, 0);
            assert_eq!([get(kind) - before, get("live_graphs")], [to_pass + 2, 0], "{kind}");
        }
        // A replay whose faults are not collected has written what nobody can vouch for.
        let pair = Pair::new(gpu);
        pair.steps(4);
        fail("launches", 0, 1);
        fails(pair.ours.run(&pair.graph, 99, 1), Device, "launching a kernel");
        fails(pair.ours.cache.read(), Device, "partly written");
        pair.ours.cache.write(&pair.called.cache.read().unwrap()).unwrap();
        pair.steps(4);
    });
}
