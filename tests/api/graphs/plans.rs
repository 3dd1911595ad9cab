//! What the planner makes of common programs on the CPU: their steps, their memory and its limit.

use tenon::ffi::{DType::F32, DType::F64, ErrorKind, Op, TENON_NEW};

use crate::common::abi::{Tensor, cpu};
use crate::common::graph::Graph;
use crate::support::{alone, fails, weak_float};

fn apply(op: Op, a: &Tensor, b: &Tensor) -> Tensor {
    a.binary(op, b).unwrap()
}

/// The ops of each step of a run, which must give what the recording did.
fn steps(x: &Tensor, body: impl Fn() -> Vec<Tensor>) -> Vec<String> {
    let (graph, expected) = (Graph::record(&[x], &body), body());
    let outputs = graph.run_into(&[x], &vec![None; expected.len()]).unwrap();
    outputs.iter().zip(expected).for_each(|(a, b)| assert_eq!(a.values(), b.values()));
    let ops =
        |line: &str| Some(line.strip_prefix("step")?.split_once("= ")?.1.split_once('(')?.0.into());
    graph.summary().lines().filter_map(ops).collect()
}

#[test]
fn a_chain_is_one_step_through_views_casts_and_several_outputs() {
    let (x, row) = (cpu().counting(F32, &[4, 6]), cpu().counting(F64, &[8]));
    let found = steps(&x, || {
        let square = apply(Op::Mul, &x, &x);
        let flat = square.unary(Op::Neg).unwrap().reshape(&[8, 3]).unwrap();
        let turned = flat.transpose(&[1, 0]).unwrap().cast(F64).unwrap();
        vec![apply(Op::Add, &turned, &row), square]
    });
    assert_eq!(found, ["fused[mul, neg, cast, add]"]);
    let siblings = steps(&x, || [Op::Neg, Op::Abs].map(|op| x.unary(op).unwrap()).into());
    assert_eq!(siblings, ["fused[neg, abs]"]);
}

#[test]
fn small_work_in_the_middle_does_not_cut_a_chain() {
    let (x, rate) = (cpu().counting(F32, &[100]), cpu().counting(F32, &[]));
    let found = steps(&x, || {
        let square = apply(Op::Mul, &x, &x);
        vec![apply(Op::Sub, &square, &rate.unary(Op::Exp).unwrap())]
    });
    assert_eq!(found, ["exp", "fused[mul, sub]"]);
}

#[test]
fn a_row_goes_on_after_its_reduction_and_a_column_does_not() {
    let x = cpu().counting(F32, &[32, 32]);
    let centred = |axis| {
        let largest = x.unary(Op::Neg).unwrap().reduce(Op::Max, &[axis]).unwrap();
        let halved = apply(Op::Mul, &largest, &weak_float(0.5));
        vec![apply(Op::Sub, &x, &make!(tenon_unsqueeze(halved.0, axis)).unwrap())]
    };
    assert_eq!(steps(&x, || centred(1)), ["fused[neg, max, mul, sub]"]);
    assert_eq!(steps(&x, || centred(0)), ["fused[neg, max, mul]", "sub"]);
}

#[test]
fn work_on_rows_is_done_once_though_their_reduction_is_overwritten() {
    let x = cpu().counting(F32, &[4, 100_000]);
    let ([total, count], one) =
        ([0; 2].map(|_| cpu().full(F32, &[4], 0.0).unwrap()), weak_float(1.0));
    let graph = Graph::record(&[&x], || {
        compute!(tenon_reduce(Op::Sum as i32, x.0, [1].as_ptr(), 1, 0), total.0).unwrap();
        call!(tenon_assign(count.0, total.0)).unwrap();
        compute!(tenon_binary(Op::Add as i32, count.0, one.0), count.0).unwrap();
        vec![]
    });
    graph.run_into(&[&x], &[]).unwrap();
    assert_eq!([total.values(), count.values()], [[1.0; 4], [2.0; 4]]);
}

#[test]
fn a_chain_joins_the_end_of_a_product() {
    let x = cpu().counting(F32, &[8, 8]);
    let body = || vec![apply(Op::Sub, &x.matmul(&x).unwrap(), &x).unary(Op::Relu).unwrap()];
    assert_eq!(steps(&x, body), ["fused[matmul, sub, relu]"]);
}

#[test]
fn a_chain_of_many_groups_needs_no_memory_but_its_output() {
    alone(&[], || {
        let (x, one) = (cpu().counting(F32, &[1 << 16]), weak_float(1.0));
        let chain = || (0..1000).fold(apply(Op::Add, &x, &one), |y, _| apply(Op::Add, &y, &one));
        let graph = Graph::record(&[&x], || vec![chain()]);
        call!(tenon_memory_trim(cpu().0)).unwrap();
        let before = cpu().memory().in_use;
        let y = graph.run(&[&x]).unwrap();
        let (peak, summary) = (cpu().memory().peak, graph.summary());
        assert!(summary.matches("fused[").count() > 1 && peak - before < 3 << 17, "{peak}");
        assert!(before < 3 << 17, "the graph holds {before} bytes");
        assert_eq!(y.values()[7], 1008.0);
    });
}

#[test]
fn waiting_groups_and_merged_work_keep_few_large_buffers() {
    alone(&[], || {
        let x = cpu().full(F32, &[1 << 18], 1.0).unwrap();
        let term = |i: i32| {
            let shifted = apply(Op::Add, &x, &weak_float(i.into()));
            compute!(tenon_cumsum(shifted.0, 0), TENON_NEW).unwrap()
        };
        let total = |i| term(i).reduce(Op::Max, &[0]).unwrap();
        let bodies: [&dyn Fn() -> Vec<Tensor>; 3] = [
            &|| vec![(1..24).fold(term(0), |sum, i| apply(Op::Add, &sum, &term(i)))],
            &|| (0..24).map(total).collect(),
            &|| (0..24).chain(0..24).map(total).collect(),
        ];
        for body in bodies {
            let (graph, expected) = (Graph::record(&[&x], body), body());
            call!(tenon_memory_trim(cpu().0)).unwrap();
            let before = cpu().memory().in_use;
            let outputs = graph.run_into(&[&x], &vec![None; expected.len()]).unwrap();
            let peak = cpu().memory().peak - before;
            assert!(peak < 10 << 20, "{peak}");
            outputs.iter().zip(expected).for_each(|(a, b)| assert!(a.values() == b.values()));
        }
    });
}

#[test]
fn the_op_past_the_limit_is_refused_and_the_rest_still_run() {
    let (x, one) = (cpu().full(F32, &[1], 0.0).unwrap(), weak_float(1.0));
    let graph = Graph::begin(&[&x], 0).unwrap();
    let count = || compute!(tenon_binary(Op::Add as i32, x.0, one.0), x.0);
    (0..250_000).for_each(|_| drop(count().unwrap()));
    fails(count(), ErrorKind::Unsupported, "at most 250000 ops");
    graph.end(&[]).unwrap();
    graph.run_into(&[&x], &[]).unwrap();
    assert_eq!(x.values(), [500_000.0]);
}
