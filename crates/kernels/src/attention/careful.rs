//! Attention again, for the rows whose quick result can't be trusted.
//!
//! The quick kernels weigh a hidden value by zero, and let scores, masks and sums overflow. Each of
//! those leaves a row that is not finite, or has no weight at all. Here such rows are worked out in
//! f64, hidden keys take no part, and the values are kept as a running mean, which can't overflow.

use tenon_base::DType::{self, Bool, F64};

use super::group::{Group, Groups};
use crate::copy::copy;
use crate::gemm::kernels::Kernels;
use crate::grid::{Grid, pieces};
use crate::scratch::Scratch;
use crate::tier::Tier;

/// A bit for each query of a group.
pub type Rows = u64;

const KEYS: usize = 64;
const HIDDEN: f64 = f64::NEG_INFINITY;
/// 2⁻⁵⁵⁰. Two factors that are shrunk by it have a product far from overflow.
const SHRINK: f64 = f64::from_bits((1023 - 550) << 52);

fn buffers(groups: &Groups) -> [(DType, usize); 5] {
    let (size, dims) = (groups.size(), [groups.dim, groups.value_dim]);
    [(size, dims[0]), (size, dims[1]), (KEYS, dims[0].max(dims[1])), (size, KEYS), (size, KEYS)]
        .map(|(rows, cols)| (F64, rows.saturating_mul(cols)))
}

/// The bytes that [`redo`] needs.
pub fn scratch(groups: &Groups) -> usize {
    Scratch::size(&buffers(groups))
}

/// Writes the results of `rows` anew.
#[inline]
pub fn redo(tier: Tier, group: &Group, rows: Rows, scratch: Scratch) {
    let rows = if group.all.has_extreme_scale() { Rows::MAX } else { rows };
    if rows != 0 {
        redo_rows(tier, group, rows, scratch);
    }
}

#[cold]
fn redo_rows(tier: Tier, group: &Group, mut rows: Rows, mut scratch: Scratch) {
    let groups = group.all;
    let [queries, means, stage, weights, biases] =
        buffers(groups).map(|(dtype, count)| scratch.take(dtype, count));
    rows &= Rows::MAX >> (Rows::BITS as usize - group.size());
    let count = rows.count_ones() as usize;
    let chosen = || {
        let numbers = (0..group.size()).filter(move |row| rows >> row & 1 == 1);
        numbers.map(|row| group.single(row)).enumerate()
    };
    let (queries, means) =
        (queries.grid(F64, count, groups.dim), means.grid(F64, count, groups.value_dim));
    let one = |grid: Grid<'_>, row: usize| -> &mut [f64] {
        // SAFETY: the grids are this task's scratch, and no two slices of one row live at once.
        unsafe { std::slice::from_raw_parts_mut(grid.at(row, 0), grid.cols()) }
    };
    let mut ends = [0; Rows::BITS as usize];
    for (row, query) in chosen() {
        query.read_queries(tier, queries.some_rows(row..row + 1));
        one(means, row).fill(0.0);
        ends[row] = if query.is_plainly_hidden(tier) { 0 } else { query.visible(0) };
    }

    let kernels = Kernels::get(tier, F64, F64);
    let mut softmaxes = [Softmax { peak: Score::LEAST, total: 0.0 }; Rows::BITS as usize];
    for keys in pieces(0..ends.into_iter().max().unwrap_or(0), KEYS) {
        let [weights, biases] = [&weights, &biases].map(|room| room.grid(F64, count, keys.len()));
        for (row, query) in chosen() {
            let seen = ends[row].clamp(keys.start, keys.end) - keys.start;
            read_biases(tier, &query, keys.start, seen, one(biases, row));
        }
        if (0..count).all(|row| one(biases, row).iter().all(|&bias| bias == HIDDEN)) {
            continue;
        }
        let tile = stage.grid(F64, keys.len(), groups.dim);
        copy(tier, group.keys().some_rows(keys.clone()), tile);
        kernels.multiply_transposed(queries, tile, weights, false);
        for (row, softmax) in softmaxes[..count].iter_mut().enumerate() {
            let (weights, mut scores) = (one(weights, row), [Score::LEAST; KEYS]);
            for (key, &bias) in one(biases, row).iter().enumerate().filter(|it| *it.1 != HIDDEN) {
                let factors = [&*one(queries, row), &*one(tile, key)];
                scores[key] = Score::new(weights[key], factors, groups.job.scale, bias);
            }
            let kept = softmax.absorb(&scores, weights);
            one(means, row).iter_mut().for_each(|mean| *mean = weighed(kept, *mean));
        }

        let tile = stage.grid(F64, keys.len(), groups.value_dim);
        copy(tier, group.values().some_rows(keys.clone()), tile);
        for key in 0..keys.len() {
            let values = one(tile, key);
            if values.iter().fold(true, |all, value| all & value.is_finite()) {
                continue;
            }
            for row in (0..count).filter(|&row| biases.get::<f64>(row, key) != HIDDEN) {
                for (mean, &value) in one(means, row).iter_mut().zip(&*values) {
                    *mean += weighed(weights.get(row, key), value);
                }
            }
            values.fill(0.0);
        }
        kernels.multiply(weights, tile, means, true);
    }

    for (row, query) in chosen() {
        for mean in one(means, row).iter_mut().filter(|mean| mean.is_finite()) {
            *mean = (2.0 * *mean).clamp(f64::MIN, f64::MAX);
        }
        query.write_result(tier, means.some_rows(row..row + 1));
    }
}

/// What to add to one query's scores for the keys from `first` on, of which it may see `seen`.
fn read_biases(tier: Tier, query: &Group, first: usize, seen: usize, biases: &mut [f64]) {
    let (biases, later) = biases.split_at_mut(seen);
    later.fill(HIDDEN);
    let Some(mask) = query.all.job.mask.filter(|_| seen > 0) else { return biases.fill(0.0) };
    query.read_mask(tier, first..first + seen, Grid::over(biases));
    if mask.dtype() == Bool {
        biases.iter_mut().for_each(|keep| *keep = if *keep == 0.0 { HIDDEN } else { 0.0 });
    }
}

/// A weight that is seen is above zero, even if it has underflowed.
fn weighed(weight: f64, value: f64) -> f64 {
    if value.is_finite() || weight.is_nan() { weight * value } else { value }
}

/// A score that may be beyond the range of f64.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Score {
    value: f64,
    /// If `value` is infinite, the true one times the square of [`SHRINK`]. Otherwise 0.
    shrunk: f64,
}

impl Score {
    const LEAST: Self = Self { value: HIDDEN, shrunk: HIDDEN };

    fn new(dot: f64, [query, key]: [&[f64]; 2], scale: f64, bias: f64) -> Self {
        let value = dot * scale + bias;
        if value.is_finite() {
            return Self { value, shrunk: 0.0 };
        }
        let small = |x: f64, y: f64| (x * SHRINK) * (y * SHRINK);
        let product = match dot.is_finite() {
            true => small(dot, scale),
            false => query.iter().zip(key).map(|(&x, &y)| small(x, y)).sum::<f64>() * scale,
        };
        let shrunk = product + small(bias, 1.0);
        let value = shrunk / SHRINK / SHRINK;
        Self { value, shrunk: if value.is_finite() { 0.0 } else { shrunk } }
    }

    /// `exp(self - peak)`.
    fn weight(self, peak: Self) -> f64 {
        match self.value == peak.value {
            _ if self == Self::LEAST => 0.0,
            true => ((self.shrunk - peak.shrunk) / SHRINK / SHRINK).exp(),
            false => (self.value - peak.value).exp(),
        }
    }
}

#[derive(Clone, Copy)]
struct Softmax {
    peak: Score,
    total: f64,
}

impl Softmax {
    /// Sets each weight to half of its key's share of all so far, which leaves room for rounding
    /// beside the largest f64. Returns the share of the earlier keys.
    fn absorb(&mut self, scores: &[Score], weights: &mut [f64]) -> f64 {
        let peak = scores.iter().fold(self.peak, |peak, &it| if it > peak { it } else { peak });
        let earlier = self.total * self.peak.weight(peak);
        weights.iter_mut().zip(scores).for_each(|(weight, score)| *weight = score.weight(peak));
        *self = Self { peak, total: earlier + weights.iter().sum::<f64>() };
        let share = if self.total == 0.0 { 0.0 } else { self.total.recip() };
        weights.iter_mut().for_each(|weight| *weight *= 0.5 * share);
        earlier * share
    }
}
