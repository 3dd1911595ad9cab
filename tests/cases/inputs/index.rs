//! Cases for the ops that move values.

use tenon::ffi::DType::{self, *};

use super::{Source, whole_blocks, with_rank};
use crate::case::Case;
use crate::common::array::{Array, count};
use crate::common::number::{Facts, INTEGERS};
use crate::suite::Suite;

pub fn draw_concat(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let mut shape = with_rank(1, shape);
    let (along, axis) = source.axis(shape.len());
    let part = |&dtype: &DType| {
        let array = source.array(dtype, &whole_blocks(dtypes, &shape));
        shape[along] = source.rng.below(4);
        array
    };
    Case::of(dtypes.iter().map(part).collect()).along(&[axis])
}

pub fn concat_edges(suite: &mut Suite) {
    for dtypes in [&[F32][..], &[I8, U8, F16], &[Q4_0; 3], &[Q6_K; 2], &[Q5_1, Q4_K], &[Bf16; 70]] {
        for _ in 0..3 {
            let case = draw_concat(&mut suite.source, dtypes, &[2, 3, 32]);
            suite.check(case);
        }
    }
}

/// Indices for an axis of `length`, from both of its ends as far as the dtype reaches.
fn indices(source: &mut Source, dtype: DType, shape: &[usize], length: usize) -> Array {
    let (least, greatest) = if INTEGERS.contains(&dtype) { dtype.range() } else { (0, 0) };
    let (least, end) = (least.max(-(length as i128)), (greatest + 1).min(length as i128));
    source.array_of(dtype, shape, &|rng, _| {
        (least + rng.below((end - least) as usize) as i128) as f64
    })
}

pub fn draw_take(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let shape = with_rank(1, shape);
    let (along, axis) = source.axis(shape.len());
    let picks: &[usize] = match source.rng.below(6) {
        _ if shape[along] == 0 => &[0],
        0 => &[],
        1 if shape.len() < 8 => &[2, 3],
        2 => &[shape[along] + 1],
        _ => &[5],
    };
    let x = source.array(dtypes[0], &shape);
    Case::of(vec![x, indices(source, dtypes[1], picks, shape[along])]).along(&[axis])
}

/// Embedding tables.
pub fn take_edges(suite: &mut Suite) {
    for dtype in [F32, Bf16, Q4_0, Q8_0, Q6_K] {
        for tokens in [0, 1, if suite.run.is_full { 700 } else { 20 }] {
            let rows = indices(&mut suite.source, I32, &[tokens], 50);
            let table = suite.array(dtype, &[50, 192]);
            suite.check(Case::of(vec![table, rows]).along(&[0]));
        }
    }
}

pub fn draw_take_along(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let shape = with_rank(1, shape);
    let (along, axis) = source.axis(shape.len());
    let mut narrowed = || with_rank(shape.len(), &source.narrowed(&shape));
    let (mut sizes, mut picks) = (narrowed(), narrowed());
    sizes[along] = shape[along];
    picks[along] = if shape[along] == 0 { 0 } else { source.rng.pick(&[1, 4, shape[along] + 1]) };
    let x = source.array(dtypes[0], &sizes);
    Case::of(vec![x, indices(source, dtypes[1], &picks, shape[along])]).along(&[axis])
}

pub fn draw_scatter_add(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let take = draw_take(source, dtypes, shape);
    let (x, indices, along) = (take.array(0), take.array(1), take.axes()[0]);
    let taken = [&x.shape[..along], &indices.shape, &x.shape[along + 1..]].concat();
    let sizes = if source.rng.one_in(2) { source.narrowed(&taken) } else { taken };
    Case::of(vec![x.clone(), indices.clone(), source.array(dtypes[2], &sizes)])
        .along(&[take.axis()])
}

/// Histograms, whose counts pass what a 16-bit float can add 1 to.
pub fn scatter_add_edges(suite: &mut Suite) {
    let samples = [if suite.run.is_full { 150_000 } else { 9000 }];
    for dtype in [F32, F16, Bf16, I32, U8] {
        let bins = indices(&mut suite.source, I64, &samples, 3);
        let ones = Array::of_reals(dtype, &samples, &vec![1.0; count(&samples)]);
        suite
            .check(Case::of(vec![Array::of_reals(dtype, &[3], &[0.0; 3]), bins, ones]).along(&[0]));
    }
    // The gradient of an embedding: many rows of updates for each row of the table.
    for (dtype, width) in [(F32, 9), (Bf16, 261), (I64, 9)] {
        let picks = samples[0] / 80 / width + 20;
        let rows = indices(&mut suite.source, I32, &[4, picks], 3);
        let updates = suite.array(dtype, &[2, 4, picks, width]);
        let table = suite.array(dtype, &[2, 3, width]);
        suite.check(Case::of(vec![table, rows, updates]).along(&[1]));
    }
}

/// Caches, by rows and by single elements, with more indices than a GPU sorts in one tile.
pub fn scatter_edges(suite: &mut Suite) {
    for (dtype, picks, width) in [(F16, 1, 192), (F16, 40, 1100), (Bf16, 5000, 1), (U8, 300, 34)] {
        let rows = indices(&mut suite.source, I64, &[picks], 30);
        let (cache, updates) =
            (suite.array(dtype, &[30, width]), suite.array(F32, &[picks, width]));
        suite.check(Case::of(vec![cache, rows, updates]).along(&[0]));
    }
}
