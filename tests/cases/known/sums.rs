//! Reductions, norms and `scatter_add`, whose partial results can drift or leave their range.

use tenon::ffi::DType::{self, *};
use tenon::ffi::Op;

use super::Check;
use crate::common::abi::{Backend, Tensor, cpu, text};

pub const CHECKS: &[(&str, Check)] = &[
    ("sums_around_a_wave", sums_around_a_wave),
    ("scatter_add_order", scatter_add_order),
    ("scatter_add_rounds_each_row_once", scatter_add_rounds_each_row_once),
    ("scatter_add_does_not_drift", scatter_add_does_not_drift),
    ("scatters_of_many_pieces", scatters_of_many_pieces),
    ("scatter_add_past_the_range", scatter_add_past_the_range),
    ("sums_past_the_range", sums_past_the_range),
    ("cumsum_of_many_blocks", cumsum_of_many_blocks),
    ("cumsum_past_the_range", cumsum_past_the_range),
    ("products_past_the_range", products_past_the_range),
    ("softmax_of_many_faint_scores", softmax_of_many_faint_scores),
    ("norms_at_any_scale", norms_at_any_scale),
    ("norms_far_from_zero", norms_far_from_zero),
    ("subnormals_decide", subnormals_decide),
    ("norms_of_constant_lines", norms_of_constant_lines),
];

const INFINITY: f64 = f64::INFINITY;

/// The floats of a wide range that the backend has, each with the exponent of its largest power of 2.
fn ranges(backend: Backend, op: Op) -> impl Iterator<Item = (DType, i32)> {
    let has = move |dtype| dtype != F64 || backend.supports(op, &[F64], 1).unwrap();
    [(F32, 127), (Bf16, 127), (F64, 1023)].into_iter().filter(move |range| has(range.0))
}

/// Subnormal ones too.
fn two_to(exponent: i32) -> f64 {
    2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}

#[track_caller]
fn assert_close(got: &Tensor, want: &[f64]) {
    let (dtype, got) = (got.dtype(), got.values());
    let relative = match dtype {
        F64 => 1e-12,
        F32 => 2e-5,
        F16 => 2e-5 + two_to(-11),
        _ => 2e-5 + two_to(-8),
    };
    assert_eq!(got.len(), want.len());
    for (i, (&got, &want)) in got.iter().zip(want).enumerate() {
        let is_near = want.is_finite() && (got - want).abs() <= relative * want.abs();
        let is_same = got == want || got.is_nan() && want.is_nan();
        assert!(is_near || is_same, "{dtype} element {i} is {got:e}, not {want:e}");
    }
}

/// Lines of one length as rows and as columns, `copies` times over, with the axis along them.
fn both_ways(
    backend: Backend,
    dtype: DType,
    lines: &[&[f64]],
    copies: usize,
) -> [(Tensor, i64); 2] {
    let (lines, length) = (lines.repeat(copies), lines[0].len());
    let across: Vec<_> = (0..length).flat_map(|i| lines.iter().map(move |line| line[i])).collect();
    [
        (backend.tensor(dtype, &[lines.len(), length], &lines.concat()), 1),
        (backend.tensor(dtype, &[length, lines.len()], &across), 0),
    ]
}

/// Checks the reduction of `line` beside lines of ones, in several layouts.
#[track_caller]
fn assert_reduces(backend: Backend, op: Op, dtype: DType, line: &[f64], want: f64) {
    let (length, ones) = (line.len(), vec![1.0; line.len()]);
    let of_ones = if op == Op::Sum { length as f64 } else { 1.0 };
    let copies = if length <= 2000 { 10 } else { 1 };
    for (x, axis) in both_ways(backend, dtype, &[line, &ones], copies) {
        assert_close(&x.reduce(op, &[axis]).unwrap(), &[want, of_ones].repeat(copies));
    }
    let alone = backend.tensor(dtype, &[length], line);
    assert_close(&alone.reduce(op, &[0]).unwrap(), &[want]);
    if length.is_multiple_of(2) {
        let halves = alone.reshape(&[2, length / 2]).unwrap().slice(0, -1, i64::MIN, -1).unwrap();
        assert_close(&halves.reduce(op, &[0, 1]).unwrap(), &[want]);
    }
}

fn sums_around_a_wave(backend: Backend) {
    for length in [33, 64, 65] {
        let ones = backend.full(F32, &[3, length], 1.0).unwrap();
        assert_eq!(ones.reduce(Op::Sum, &[1]).unwrap().values(), [length as f64; 3]);
    }
}

/// A device may add in any order, and gives 0, 1 or 2.
fn scatter_add_order(backend: Backend) {
    let [x, indices] =
        [(F32, 1), (I64, 4)].map(|(dtype, n)| backend.full(dtype, &[n], 0.0).unwrap());
    let updates = backend.tensor(F32, &[4], &[1e8, 1.0, -1e8, 1.0]);
    let sum = compute!(tenon_scatter_add(x.0, indices.0, updates.0, 0)).unwrap().values()[0];
    assert!(sum == 2.0 || backend != cpu() && [0.0, 1.0].contains(&sum), "{sum}");
}

/// In f16, 2048 + 1 is 2048 again.
fn scatter_add_rounds_each_row_once(backend: Backend) {
    let x = backend.full(F16, &[3, 1], 2048.0).unwrap();
    let indices = backend.tensor(I32, &[6], &[2.0, 0.0, 2.0, 0.0, -1.0, 2.0]);
    let ones = backend.full(F16, &[], 1.0).unwrap();
    compute!(tenon_scatter_add(x.0, indices.0, ones.0, 0), x.0).unwrap();
    assert_eq!(x.values(), [2050.0, 2048.0, 2052.0]);
}

/// Adds `terms` to the first and the last row of `rows`, in turn, and 1 to the second. Returns them.
fn scattered(backend: Backend, dtype: DType, [rows, cols]: [usize; 2], terms: &[f64]) -> Tensor {
    let count = 2 * terms.len() + 1;
    let indices =
        backend.tensor(I8, &[count], &[[0.0, -1.0].repeat(terms.len()), vec![1.0]].concat());
    let updates: Vec<_> = terms.iter().flat_map(|&term| [term; 2]).chain([1.0]).collect();
    let updates = backend.tensor(dtype, &[count, 1], &updates);
    let updates = updates.broadcast(&[count, cols]).unwrap().cast(dtype).unwrap();
    let x = backend.full(dtype, &[rows, cols], 0.0).unwrap();
    compute!(tenon_scatter_add(x.0, indices.0, updates.0, 0), x.0).unwrap();
    let picks = backend.tensor(I8, &[4], &[0.0, 1.0, 2.0, -1.0]);
    compute!(tenon_take(x.0, picks.0, 0)).unwrap()
}

#[track_caller]
fn assert_scatters(backend: Backend, dtype: DType, shape: [usize; 2], terms: &[f64], want: f64) {
    let want = [want, 1.0, 0.0, want].map(|it| vec![it; shape[1]]).concat();
    assert_close(&scattered(backend, dtype, shape, terms), &want);
}

fn scatter_add_does_not_drift(backend: Backend) {
    for (dtype, _) in ranges(backend, Op::ScatterAdd).chain([(F16, 15)]) {
        let term = backend.full(dtype, &[], 0.1).unwrap();
        let (x, index) = (backend.full(dtype, &[1], 0.0), backend.full(U8, &[], 0.0));
        let (x, indices) = (x.unwrap(), index.unwrap().broadcast(&[100_000]).unwrap());
        let sum = compute!(tenon_scatter_add(x.0, indices.0, term.0, 0)).unwrap();
        assert_close(&sum, &[term.values()[0] * 1e5]);
    }
    // No term is enough to change the first.
    let terms = [vec![two_to(24)], vec![1.0; 2000]].concat();
    for shape in [[4, 1], [4, 20], [20_000, 1]] {
        assert_scatters(backend, F32, shape, &terms, two_to(24) + 2000.0);
    }
}

/// More indices than a backend takes at once, in rows that repeat.
fn scatters_of_many_pieces(backend: Backend) {
    let (rows, length, cols) = (3, 1500, 200);
    let positions: Vec<_> = (0..length).map(|i| (i % 3) as f64 - 2.0).collect();
    let indices = backend.tensor(I8, &[length], &positions).broadcast(&[rows, length]).unwrap();
    let updates = backend.counting(F32, &[rows, length, 1]);
    let (x, values) = (backend.full(F32, &[4, cols], 0.5).unwrap(), updates.values());
    let those = |first| values.iter().skip(first).step_by(3);
    let want =
        |of: &dyn Fn(usize) -> f64| [of(2), 0.5, of(0), of(1)].map(|it| vec![it; cols]).concat();
    let written = compute!(tenon_scatter(x.0, indices.0, updates.0, 0)).unwrap();
    assert_close(&written, &want(&|first| *those(first).next_back().unwrap()));
    let added = compute!(tenon_scatter_add(x.0, indices.0, updates.0, 0)).unwrap();
    assert_close(&added, &want(&|first| 0.5 + those(first).sum::<f64>()));
}

fn scatter_add_past_the_range(backend: Backend) {
    for (dtype, top) in ranges(backend, Op::ScatterAdd) {
        let huge = two_to(top);
        let long = [vec![huge; 40], vec![-huge; 39]].concat();
        for shape in [[4, 1], [4, 20], [1000, 2]] {
            assert_scatters(backend, dtype, shape, &[huge, huge, -huge], huge);
            assert_scatters(backend, dtype, shape, &long, huge);
            assert_scatters(backend, dtype, shape, &[huge, huge], INFINITY);
            assert_scatters(backend, dtype, shape, &[huge, huge, -INFINITY], -INFINITY);
            assert_scatters(backend, dtype, shape, &[INFINITY, -INFINITY], f64::NAN);
        }
        // A GPU sums the updates of a broadcast index first.
        let [x, term] = [-huge, huge].map(|it| backend.full(dtype, &[1], it).unwrap());
        let twice = backend.full(I32, &[], 0.0).unwrap().broadcast(&[2]).unwrap();
        assert_close(&compute!(tenon_scatter_add(x.0, twice.0, term.0, 0)).unwrap(), &[huge]);
    }
}

fn sums_past_the_range(backend: Backend) {
    for (dtype, top) in ranges(backend, Op::Sum) {
        let huge = two_to(top);
        let check = |op, line: &[f64], want| assert_reduces(backend, op, dtype, line, want);
        for half in [2, 300, 40_000] {
            let line = [vec![huge; half], vec![-huge; half - 1], vec![0.0]].concat();
            check(Op::Sum, &line, huge);
            check(Op::Mean, &line[..half], huge);
        }
        check(Op::Sum, &[huge, huge], INFINITY);
        check(Op::Sum, &[huge, huge, -INFINITY], -INFINITY);
        check(Op::Mean, &[INFINITY, -INFINITY], f64::NAN);
        // A line that overflows takes nothing from its neighbour.
        let tiny = 1.25 * two_to(1 - top);
        for (x, axis) in both_ways(backend, dtype, &[&[huge; 2], &[tiny; 2]], 5) {
            assert_close(&x.reduce(Op::Mean, &[axis]).unwrap(), &[huge, tiny].repeat(5));
        }
    }
}

/// No block of a thousand faint terms is enough to change the first term, but together they are.
fn cumsum_of_many_blocks(backend: Backend) {
    if !backend.supports(Op::Cumsum, &[F64], 1).unwrap() {
        return;
    }
    let (count, faint) = (1 << 17, two_to(-64));
    let line = [vec![1.0], vec![faint; count]].concat();
    let x = backend.tensor(F64, &[count + 1], &line);
    let last = compute!(tenon_cumsum(x.0, 0)).unwrap().values()[count];
    let gained = (last - 1.0) / (faint * count as f64);
    assert!((0.8..1.2).contains(&gained), "{gained}");
}

fn cumsum_past_the_range(backend: Backend) {
    for (dtype, top) in ranges(backend, Op::Cumsum) {
        let (huge, tiny) = (two_to(top), 1.25 * two_to(1 - top));
        for gap in [0, 6, 20_000] {
            let spaced = |values: [f64; 6], fill: &dyn Fn(f64) -> f64| -> Vec<f64> {
                let run =
                    |(i, it)| [vec![it], vec![fill(it); if i % 2 == 0 { gap } else { 0 }]].concat();
                values.into_iter().enumerate().flat_map(run).collect()
            };
            let line = spaced([tiny, huge, huge, -huge, -huge, -huge], &|_| 0.0);
            let mut want = spaced([tiny, huge, INFINITY, huge, 0.0, -huge], &|it| it);
            let line = [line, vec![-huge, huge, INFINITY, 1.0]].concat();
            want.extend([-INFINITY, -huge, INFINITY, INFINITY]);
            let copies = if gap < 100 { 9 } else { 1 };
            for (x, axis) in both_ways(backend, dtype, &[&line], copies) {
                let sums = compute!(tenon_cumsum(x.0, axis)).unwrap();
                let sums = if axis == 0 { sums.transpose(&[1, 0]).unwrap() } else { sums };
                // Where the huge terms cancel, the tiny one may or may not be left.
                let cleared = |(got, want): (f64, &f64)| {
                    if *want == 0.0 && got == tiny { tiny } else { *want }
                };
                let want: Vec<_> =
                    sums.values().into_iter().zip(&want.repeat(copies)).map(cleared).collect();
                assert_close(&sums, &want);
            }
        }
    }
}

fn products_past_the_range(backend: Backend) {
    let tenths = f64::from(0.1f32) * 10.0;
    assert_reduces(backend, Op::Prod, F32, &[10.0, 0.1].repeat(1000), tenths.powi(1000));
    for (dtype, top) in ranges(backend, Op::Prod).chain([(F16, 15)]) {
        let (huge, tiny) = (two_to(top - 1), two_to(1 - top));
        let check = |line: &[f64], want| assert_reduces(backend, Op::Prod, dtype, line, want);
        check(&(0..400).map(f64::from).collect::<Vec<_>>(), 0.0);
        for count in [2, 20, 20_000] {
            let (up, down) = (vec![huge; count], vec![tiny; count]);
            check(&[&up, &down, &[-3.0, 1.0][..]].concat(), -3.0);
            check(&[&[-3.0, 1.0][..], &down, &up].concat(), -3.0);
        }
        check(&[huge, tiny].repeat(300), 1.0);
        // The partial result is subnormal, and has lost digits, but is not 0.
        let faint = two_to(if dtype == F64 { -49 } else { -8 });
        check(&[tiny, faint, 1.0 + two_to(-7), huge], faint * (1.0 + two_to(-7)));
        check(&[vec![huge; 100], vec![0.0]].concat(), 0.0);
        check(&[vec![tiny; 100], vec![-INFINITY]].concat(), -INFINITY);
        check(&[huge; 100], INFINITY);
        check(&[tiny; 100], 0.0);
        check(&[0.0, 2.0, INFINITY], f64::NAN);
    }
}

/// Each faint term is under half a unit in the last place of the first.
fn softmax_of_many_faint_scores(backend: Backend) {
    // Up to 16,384, the double of Metal has a CPU add in a row what a GPU would share among lanes.
    let is_double = text(backend.info().device).contains("double of Metal");
    for faint in [20_000, 1000].into_iter().take(if is_double { 1 } else { 2 }) {
        let scores = [vec![0.0], vec![-16.75; faint]].concat();
        let total = 1.0 + faint as f64 * (-16.75f64).exp();
        let x = backend.tensor(F32, &[scores.len()], &scores);
        let want: Vec<_> = scores.iter().map(|score| score.exp() / total).collect();
        assert_close(&compute!(tenon_softmax(x.0, 0)).unwrap(), &want);
    }
}

fn norms_at_any_scale(backend: Backend) {
    for (dtype, top) in ranges(backend, Op::LayerNorm) {
        let subnormal = if dtype == F64 { -1074 } else { -133 };
        let exponents = [top - 1, top * 2 / 3, 0, -top / 2 - 8, -top * 2 / 3, subnormal];
        for (pairs, copies) in [(1, 1), (20, 2), (300, 1), (20_000, 1)] {
            let line = |exponent| [3.0 * two_to(exponent), -two_to(exponent)].repeat(pairs);
            let values = exponents.map(line).concat().repeat(copies);
            let x = backend.tensor(dtype, &[exponents.len() * copies, 2 * pairs], &values);
            // The second epsilon is as large as the variance of one of the lines.
            for floor in [0.0, two_to(exponents[3])] {
                let want = |pair: [f64; 2], variance: f64| {
                    let scale = |exponent| variance.sqrt().hypot(floor / two_to(exponent));
                    let line = |exponent| pair.map(|it| it / scale(exponent)).repeat(pairs);
                    exponents.map(line).concat().repeat(copies)
                };
                let rms = compute!(tenon_rms_norm(x.0, 0, floor * floor)).unwrap();
                assert_close(&rms, &want([3.0, -1.0], 5.0));
                let layer = compute!(tenon_layer_norm(x.0, 0, 0, floor * floor)).unwrap();
                assert_close(&layer, &want([2.0, -2.0], 4.0));
            }
        }
        let x = backend.tensor(dtype, &[2], &[two_to(-top), -two_to(-top)]);
        let [weight, bias] = [[2.0, 3.0], [5.0, 7.0]].map(|it| backend.tensor(dtype, &[2], &it));
        compute!(tenon_layer_norm(x.0, weight.0, bias.0, 0.0), x.0).unwrap();
        assert_close(&x, &[7.0, 4.0]);
    }
}

/// Scaling these by anything but a power of two would round their differences away.
fn norms_far_from_zero(backend: Backend) {
    for (unit, epsilon) in [(1.0, 0.0), (two_to(70), 1e-5), (two_to(-120), 0.0)] {
        let values = [0.0, 1.0, 0.0, 1.0].map(|it| (12_345_677.0 + it) * unit);
        let x = backend.tensor(F32, &[4], &values);
        let got = compute!(tenon_layer_norm(x.0, 0, 0, epsilon)).unwrap();
        assert_close(&got, &[-1.0, 1.0, -1.0, 1.0]);
    }
}

fn subnormals_decide(backend: Backend) {
    for dtype in [F32, Bf16] {
        let tiny = two_to(-133);
        let x = backend.tensor(dtype, &[4], &[0.0, tiny, -2.0 * tiny, -0.0]);
        let ops = [Op::Max, Op::Min, Op::Argmax, Op::Argmin, Op::Any];
        let got = ops.map(|op| x.reduce(op, &[0]).unwrap().values()[0]);
        assert_eq!(got, [tiny, -2.0 * tiny, 1.0, 2.0, 1.0]);
        assert_eq!(x.cast(Bool).unwrap().values(), [0.0, 1.0, 1.0, 0.0]);
    }
}

/// A mean that is rounded differs from the values by far more than the root of epsilon.
fn norms_of_constant_lines(backend: Backend) {
    for (dtype, top) in ranges(backend, Op::LayerNorm) {
        for (value, length) in [(1.1e9, 77), (1.1e18, 777), (1.1 * two_to(top), 3), (0.0, 5)] {
            let x = backend.full(dtype, &[5, length], value).unwrap();
            let got = compute!(tenon_layer_norm(x.0, 0, 0, 1e-12)).unwrap().values();
            assert!(got.iter().all(|it| it.abs() < 1e-12), "{dtype} {value:e} gives {:e}", got[0]);
        }
    }
}
