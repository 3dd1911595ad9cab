//! Attention for many queries. Each has a lane: scores and results are held transposed, so keys and
//! values are read where they lie, and the softmax never has to look across a vector.

use std::ops::Range;

use tenon_base::error::Result;
use tenon_base::{DType, Strided};

use super::careful::{self, Rows};
use super::group::{Group, Groups};
use super::{apply_mask, flag_overflow, nanos_per_score, scale_of, span_of};
use crate::copy::{copy, fill_zeros};
use crate::element::{Element, Number, Real};
use crate::gemm::kernels::Kernels;
use crate::grid::{Grid, pieces};
use crate::machine::Machine;
use crate::scratch::Scratch;
use crate::simd::{Float, Simd};
use crate::softmax::shift_for;
use crate::tier::Tier;

/// Keys in a tile: whole strips, and few enough that the scores stay in the level 1 cache.
const KEYS: usize = 96;
const MOST_VECTORS: usize = 4;

pub const fn most_queries<V: Float>() -> usize {
    MOST_VECTORS * if V::LANES < 8 { 8 } else { V::LANES }
}

pub fn run<V: Float>(cpu: &Machine, simd: Simd<V>, groups: &Groups) -> Result<()> {
    let (width, dims) = (groups.size().next_multiple_of(V::LANES), [groups.dim, groups.value_dim]);
    let staged = dims[0].max(dims[1]).saturating_mul(KEYS);
    let sizes = [
        dims[0].saturating_mul(width),
        dims[1].saturating_mul(width),
        KEYS * width,
        KEYS * width,
        staged,
        width,
        width,
        width,
        dims[1].saturating_add(2).saturating_mul(width),
    ];
    let buffers = sizes.map(|count| (V::Lane::DTYPE, count));
    let scores = groups.count() as f32 * width as f32 * groups.keys as f32;
    let threads = cpu.threads_for(scores * nanos_per_score::<V>(groups));
    let bytes = Scratch::size(&buffers).max(careful::scratch(groups));
    cpu.tasks(threads, groups.count(), bytes, &|number, mut scratch| {
        let (group, mut quick) = (groups.get(number), scratch.reborrow());
        let rooms = buffers.map(|(dtype, count)| quick.take(dtype, count));
        let doubtful = attend(cpu.tier, simd, groups, &group, rooms);
        careful::redo(cpu.tier, &group, doubtful, scratch);
    })
}

/// Returns the rows that need care.
fn attend<V: Float>(
    tier: Tier,
    simd: Simd<V>,
    groups: &Groups,
    group: &Group,
    rooms: [Scratch; 9],
) -> Rows {
    let [queries, results, scores, mask, stage, mut largest, mut sums, mut visible, mut earlier] =
        rooms;
    let (dtype, size) = (V::Lane::DTYPE, group.size());
    let (kernels, width) = (Kernels::get(tier, dtype, dtype), size.next_multiple_of(V::LANES));
    let (queries, results) =
        (queries.grid(dtype, groups.dim, width), results.grid(dtype, groups.value_dim, width));
    let mut softmax = Softmax::<V> { simd, largest: largest.slice(width), sums: sums.slice(width) };
    let visible = visible.slice::<V::Lane>(width);
    // SAFETY: the grids are this task's scratch, and each slice is dropped before its grid is used.
    let all_of = |grid: Grid| unsafe {
        std::slice::from_raw_parts_mut(grid.at::<V::Lane>(0, 0), grid.rows() * width)
    };

    fill_zeros(tier, queries.some_cols(size..width));
    group.read_queries(tier, queries.some_cols(0..size).transposed());
    simd.run(
        #[inline(always)]
        || simd.scale(all_of(queries), scale_of(groups)),
    );
    all_of(results).fill(V::Lane::default());
    softmax.largest.fill(V::Lane::LOWEST);
    softmax.sums.fill(V::Lane::default());

    // Rows that lie far apart would fall in few cache sets, so they are staged too.
    let tile = |all: Grid<'_>, keys: &Range<usize>| {
        let part = all.some_rows(keys.clone());
        let staged = stage.grid(dtype, part.rows(), part.cols());
        if part.dtype() == dtype && part.flattened().is_some() {
            None
        } else {
            copy(tier, part, staged);
            Some(staged)
        }
    };
    let (all_keys, all_values) = (group.keys(), group.values());
    let (count, earlier) = (group.visible(size - 1), earlier.slice((groups.value_dim + 2) * width));
    // The causal rule hides the last keys from the first half of the lanes, which then skip them.
    let half = width / (2 * V::LANES) * V::LANES;
    let shared = if half == 0 { count } else { group.most_visible(half) };
    let tiles = pieces(0..shared, KEYS).map(|keys| (keys, 0..width));
    let (span, mut has_earlier) = (span_of(count, KEYS), false);
    for (keys, lanes) in tiles.chain(pieces(shared..count, KEYS).map(|keys| (keys, half..width))) {
        if keys.start > 0 && keys.start.is_multiple_of(span) {
            if has_earlier {
                softmax.take_back(all_of(results), earlier);
            }
            softmax.set_aside(all_of(results), earlier);
            has_earlier = true;
        }
        // Most tiles of a window, a triangle or padding are hidden whole, or not at all.
        let mut mask_dtype = groups.job.mask.map(Strided::dtype);
        match mask_dtype.and_then(|dtype| Some((dtype, group.uniform_mask(tier, keys.clone())?))) {
            Some((DType::Bool, 0.0) | (_, f64::NEG_INFINITY)) => continue,
            Some((DType::Bool, _) | (_, 0.0)) => mask_dtype = None,
            _ => {}
        }
        let scores = scores.grid(dtype, keys.len(), width);
        kernels.multiply(
            tile(all_keys, &keys).unwrap_or(all_keys.some_rows(keys.clone())),
            queries.some_cols(lanes.clone()),
            scores.some_cols(lanes.clone()),
            false,
        );

        let mask = mask_dtype.map(|mask_dtype| {
            let staged = mask.grid(dtype, keys.len(), width);
            fill_zeros(tier, staged.some_cols(size..width));
            group.read_mask(tier, keys.clone(), staged.some_cols(0..size).transposed());
            (staged, mask_dtype)
        });
        let all_see = group.visible(0).saturating_sub(keys.start);
        if all_see < keys.len() {
            for (row, count) in visible.iter_mut().enumerate() {
                *count = V::Lane::from_u64(
                    group.visible(row).saturating_sub(keys.start).min(KEYS) as u64
                );
            }
        }
        simd.run(
            #[inline(always)]
            || {
                for lanes in all_of(scores).chunks_exact_mut(V::LANES) {
                    flag_overflow(simd, simd.load(lanes)).store(lanes);
                }
                if let Some((mask, dtype)) = mask {
                    apply_mask(all_of(scores), all_of(mask), dtype);
                }
                hide_later_keys(simd, all_of(scores), all_see, visible);
                softmax.absorb(all_of(scores), all_of(results), lanes.start);
            },
        );
        // After the last tile, the next group is likely to start on the same keys.
        let next = keys.end % count..count;
        let next = [all_keys, all_values].map(|all| all.some_rows(next.clone()));
        let values = tile(all_values, &keys).unwrap_or(all_values.some_rows(keys));
        let [scores, results] = [scores, results].map(|grid| grid.some_cols(lanes.clone()));
        kernels.add_product_fetching(values.transposed(), scores, results, &next);
    }

    if has_earlier {
        softmax.take_back(all_of(results), earlier);
    }
    // A row with no weight becomes NaN, and so gets care too.
    softmax.sums.iter_mut().for_each(|sum| *sum = V::Lane::from_f64(sum.to::<f64>().recip()));
    simd.run(
        #[inline(always)]
        || {
            for (vector, lanes) in softmax.sums.chunks_exact_mut(V::LANES).enumerate() {
                let (factors, mut probe) = (simd.load(lanes), simd.zero());
                for row in all_of(results)[vector * V::LANES..].chunks_mut(width) {
                    let result = simd.load(&row[..V::LANES]) * factors;
                    result.store(&mut row[..V::LANES]);
                    probe = result.mul_add(simd.zero(), probe);
                }
                probe.store(lanes);
            }
        },
    );
    group.write_result(tier, results.some_cols(0..size).transposed());
    let is_doubtful =
        |row: usize| softmax.sums[row].is_nan() || groups.loses_mask(softmax.largest[row]);
    (0..size).rfold(0, |rows, row| rows << 1 | Rows::from(is_doubtful(row)))
}

/// `scores` has a row for each key, and a query sees as many of them as `visible` says.
#[inline(always)]
fn hide_later_keys<V: Float>(
    simd: Simd<V>,
    scores: &mut [V::Lane],
    all_see: usize,
    visible: &[V::Lane],
) {
    for (key, row) in scores.chunks_exact_mut(visible.len()).enumerate().skip(all_see) {
        let key = simd.splat(V::Lane::from_u64(key as u64));
        for (lanes, visible) in row.chunks_exact_mut(V::LANES).zip(visible.chunks_exact(V::LANES)) {
            V::select(key.less(simd.load(visible)), simd.load(lanes), simd.splat(V::Lane::LOWEST))
                .store(lanes);
        }
    }
}

/// Multiplies the first vector of each row of `width`.
#[inline(always)]
fn scale_column<V: Float>(simd: Simd<V>, rows: &mut [V::Lane], width: usize, factors: V) {
    for row in rows.chunks_mut(width) {
        let lanes = &mut row[..V::LANES];
        (simd.load(lanes) * factors).store(lanes);
    }
}

/// For each query, the largest score so far, and the sum of the exponentials relative to it.
struct Softmax<'a, V: Float> {
    simd: Simd<V>,
    largest: &'a mut [V::Lane],
    sums: &'a mut [V::Lane],
}

impl<V: Float> Softmax<'_, V> {
    /// Moves the sums and the results to `earlier`, after the largest scores, and starts them afresh.
    fn set_aside(&mut self, results: &mut [V::Lane], earlier: &mut [V::Lane]) {
        let (largest, rest) = earlier.split_at_mut(self.sums.len());
        largest.copy_from_slice(self.largest);
        for (kept, own) in rest.iter_mut().zip(self.sums.iter_mut().chain(results)) {
            *kept = std::mem::take(own);
        }
    }

    /// Adds what [`set_aside`](Self::set_aside) moved.
    fn take_back(&mut self, results: &mut [V::Lane], earlier: &mut [V::Lane]) {
        let (decays, rest) = earlier.split_at_mut(self.sums.len());
        for (decay, &largest) in decays.iter_mut().zip(self.largest.iter()) {
            *decay = (*decay - shift_for(largest)).exp();
        }
        let kept = rest.iter().zip(decays.iter().cycle());
        for ((&kept, &decay), own) in kept.zip(self.sums.iter_mut().chain(results)) {
            *own = *own + kept * decay;
        }
    }

    /// Turns a tile of scores into weights, and rescales the results so far to match them, from the
    /// lane `first` on.
    #[inline(always)]
    fn absorb(&mut self, scores: &mut [V::Lane], results: &mut [V::Lane], first: usize) {
        let (simd, width) = (self.simd, self.sums.len());
        let lowest = simd.splat(V::Lane::LOWEST);
        for at in (first..width).step_by(V::LANES) {
            let before = simd.load(&self.largest[at..]);
            // Two maxima take turns, to halve the chain of dependent instructions.
            let (mut largest, mut other) = (before, lowest);
            for row in scores.chunks_exact(width) {
                (largest, other) = (other.max(simd.load(&row[at..at + V::LANES])), largest);
            }
            let largest = largest.max(other);
            let shift = V::select(lowest.less(largest), largest, simd.zero());
            let mut sum = simd.zero();
            for row in scores.chunks_exact_mut(width) {
                let lanes = &mut row[at..at + V::LANES];
                let weights = (simd.load(lanes) - shift).exp_negative();
                weights.store(lanes);
                sum = sum + weights;
            }
            let decay = (before - shift).exp_negative();
            simd.load(&self.sums[at..]).mul_add(decay, sum).store(&mut self.sums[at..]);
            largest.store(&mut self.largest[at..]);
            scale_column(simd, &mut results[at..], width, decay);
        }
    }
}
