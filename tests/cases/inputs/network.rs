//! Cases for softmax, norms, RoPE and SwiGLU.

use tenon::ffi::DType::{self, *};

use super::{Source, with_rank};
use crate::case::Case;
use crate::common::number::FLOATS;
use crate::common::rng::Rng;
use crate::suite::Suite;

pub fn softmax_edges(suite: &mut Suite) {
    const HIDDEN: f64 = f64::NEG_INFINITY;
    let kinds: [fn(&mut Rng, usize) -> f64; 6] = [
        |rng, _| 30.0 * rng.signed_unit(),
        |rng, _| 1000.0 * rng.signed_unit(),
        |rng, _| -20_000.0 + rng.signed_unit(),
        |_, i| i as f64 / 16.0,
        |rng, _| if rng.one_in(3) { rng.signed_unit() } else { HIDDEN },
        |_, _| HIDDEN,
    ];
    let vocabulary = if suite.run.is_full { 49_153 } else { 2500 };
    for kind in kinds {
        for (shape, axis) in [([9, 2], 1), ([3, 100], 1), ([70, 19], 0), ([1, vocabulary], 1)] {
            let dtype = suite.source.rng.pick(&[F32, F32, F32, F64, F16, Bf16]);
            if suite.keeps(2) {
                let x = suite.source.array_of(dtype, &shape, &kind);
                suite.check(Case::of(vec![x]).along(&[axis]));
            }
        }
    }
    let columns = (F32, [vocabulary / 10, 20]);
    for (&(dtype, shape), axis) in long_lines(suite).iter().map(|it| (it, 1)).chain([(&columns, 0)])
    {
        let x = suite.source.array_of(dtype, &shape, &kinds[0]);
        suite.check(Case::of(vec![x]).along(&[axis]));
    }
}

/// Lines that a GPU holds in registers, reads twice, or cuts into parts: in packs, and not.
const LONG_LINES: [(DType, [usize; 2]); 7] = [
    (Bf16, [5, 4096]),
    (F16, [300, 24]),
    (F32, [9, 16_388]),
    (F32, [1, 40_004]),
    (F16, [1, 50_008]),
    (F64, [1, 20_001]),
    (Bf16, [2, 8195]),
];

fn long_lines(suite: &Suite) -> &'static [(DType, [usize; 2])] {
    &LONG_LINES[..if suite.run.is_full { LONG_LINES.len() } else { 2 }]
}

pub fn draw_norm(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let shape = with_rank(1, shape);
    let row = &shape[shape.len() - 1..];
    // A short row can have almost no variance, and then a tiny epsilon magnifies any rounding.
    let epsilon = if row[0] < 16 { 0.1 } else { source.rng.pick(&[1e-5, 0.1]) };
    let operand = |(i, &dtype)| source.array(dtype, if i == 0 { &shape } else { row });
    Case::of(dtypes.iter().enumerate().map(operand).collect()).reals(&[epsilon])
}

pub fn norm_edges(suite: &mut Suite) {
    // A mean far from 0, squares that overflow f16, values below epsilon, and zeros.
    for (mean, width, epsilon) in
        [(30.0, 1.0, 0.0), (0.0, 1000.0, 1e-6), (0.0, 1e-3, 1e-5), (0.0, 0.0, 1e-5)]
    {
        for &dtype in FLOATS {
            let shapes = [[2, 40], [2, 576], [2, 4099], [37, 19], [35, 64], [10, 250]];
            let shape @ [_, dim] = suite.source.rng.pick(&shapes);
            let mut operands = vec![
                suite.source.array_of(dtype, &shape, &|rng, _| mean + width * rng.signed_unit()),
            ];
            operands.resize(suite.row.family.operands.len(), suite.array(dtype, &[dim]));
            if suite.keeps(3) {
                suite.check(Case::of(operands).reals(&[epsilon]));
            }
        }
    }
    for &(dtype, shape) in long_lines(suite) {
        // A slope, so that the parts of a line have different means.
        let value = |rng: &mut Rng, i| (i % shape[1]) as f64 / 4096.0 + rng.signed_unit();
        let mut operands = vec![suite.source.array_of(dtype, &shape, &value)];
        operands.resize(suite.row.family.operands.len(), suite.array(dtype, &shape[1..]));
        suite.check(Case::of(operands).reals(&[1e-5]));
    }
}

/// The options are `reals`: base and scale, `integers`: offset and dim, and `flags`: interleaved.
pub fn draw_rope(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let shape = with_rank(2, shape);
    let (rows, &[dim]) = shape.split_last_chunk().unwrap();
    let turned =
        if dim % 2 == 1 || source.rng.one_in(3) { source.rng.below(dim / 2 + 1) * 2 } else { 0 };
    let dim = if turned == 0 { dim.next_multiple_of(2) } else { dim };
    let pairs = if turned == 0 { dim / 2 } else { turned / 2 };
    let (x, places) = (source.array(dtypes[0], &[rows, &[dim]].concat()), source.narrowed(rows));
    let positions = source.array_of(dtypes[1], &places, &|rng, _| rng.below(400) as f64 / 4.0);
    let frequencies = source.array_of(dtypes[2], &[pairs], &|rng, _| rng.signed_unit().abs());
    let rng = &mut source.rng;
    Case::of(vec![x, positions, frequencies])
        .reals(&[rng.pick(&[0.0, 100.0, 500_000.0]), rng.pick(&[0.0, 0.25])])
        .integers(&[rng.pick(&[0, 1, 77, -5]), turned as i64])
        .flags(&[rng.one_in(2)])
}

/// As models call it, also far into a long context, where an f32 angle would be off by 0.01.
pub fn rope_edges(suite: &mut Suite) {
    for shape in [[9, 1, 64], [3, 70, 128], [7, 40, 64], [2, 5, 80], [1, 3, 2]] {
        for (offset, interleaved) in [(0, false), (0, true), (131_000, false), (131_000, true)] {
            // The reference's own angle is an f64, too coarse that far out to judge an f64 result.
            let widest = if offset == 0 { F64 } else { F32 };
            let dtype = suite.source.rng.pick(&[F32, F32, widest, Bf16]);
            let case =
                draw_rope(&mut suite.source, &[dtype, I64, F32], &shape).without(1).without(2);
            if suite.keeps(3) {
                suite.check(case.integers(&[offset, 0]).flags(&[interleaved]));
            }
        }
    }
}

pub fn swiglu_edges(suite: &mut Suite) {
    for &dtype in FLOATS {
        let gate = suite.source.array_of(dtype, &[500], &|rng, _| 200.0 * rng.signed_unit());
        let up = suite.array(dtype, &[500]);
        suite.check(Case::of(vec![gate, up]));
    }
}
