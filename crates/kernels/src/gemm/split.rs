//! Cuts one product into parts by rows and columns, for when a batch has too few products to keep
//! every thread busy.

use super::micro::STRIP_ROWS;
use super::plan::{Blocking, Method};
use crate::machine::TASKS_PER_THREAD;

/// How an axis is cut.
#[derive(Clone, Copy)]
pub struct Cut {
    pub parts: usize,
    pub step: usize,
}

impl Cut {
    fn new(size: usize, parts: usize, unit: usize) -> Self {
        let step = size.div_ceil(parts).next_multiple_of(unit).min(size);
        Self { parts: size.div_ceil(step), step }
    }
}

/// The share of a task by which the last thread is expected to be late, which favours small tasks.
pub const LATENESS: f32 = 0.15;

/// The quickest cuts of the rows and the columns, for `count` products. Every part reads its own
/// rows of `a` and its own columns of `b`, so parts that are about square repeat the least work.
pub fn split(plan: &Blocking, [count, rows, cols]: [usize; 3], threads: usize) -> [Cut; 2] {
    // What a column of `b` and a row of `a` cost to bring in, in rows and columns of arithmetic.
    let (unit, per_col, per_row) = match plan.method {
        Method::Packed => (plan.kernels.panel, 8.0, plan.kernels.panel as f32 / 4.0),
        // Narrow parts would break each stream into short pieces.
        Method::InPlace if plan.streams => (plan.kernels.panel, 4.0, 1024.0),
        Method::InPlace => (plan.kernels.panel, 4.0, plan.kernels.panel as f32 / 2.0),
        Method::Dots | Method::Quads => (16, 8.0, 4.0),
    };
    let cost = |[down, across]: &[Cut; 2]| {
        let rounds = (count * down.parts * across.parts).div_ceil(threads) as f32 + LATENESS;
        let blocks = across.step.div_ceil(plan.cols) as f32;
        rounds * (down.step as f32 + per_col) * (across.step as f32 + per_row * blocks)
    };
    let shapes = (1..=TASKS_PER_THREAD).flat_map(|each| {
        let parts = (each * threads).div_ceil(count);
        (1..=parts.min(cols.div_ceil(unit))).map(move |across| (parts / across, across))
    });
    shapes
        .map(|(down, across)| [Cut::new(rows, down, STRIP_ROWS), Cut::new(cols, across, unit)])
        .map(|cuts| (cost(&cuts), cuts))
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .expect("a product has a column")
        .1
}
