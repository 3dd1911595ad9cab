//! Attention for a few queries, whose time goes to reading the cache. 16-bit keys and values are
//! widened in registers, and long caches are split among threads.

use std::ops::Range;

use tenon_base::Strided;
use tenon_base::error::Result;

use super::careful::{self, Rows};
use super::group::{Group, Groups};
use super::{apply_mask, flag_overflow, nanos_per_score, scale_of, span_of};
use crate::buffer::Buffer;
use crate::copy::staged;
use crate::element::{Element, Number, Real};
use crate::gemm::kernels::Kernels;
use crate::grid::{Grid, piece, pieces};
use crate::machine::Machine;
use crate::scratch::Scratch;
use crate::simd::{Float, Simd};
use crate::softmax::{exponentials, largest, reciprocal, shift_for};
use crate::tier::Tier;

const KEYS: usize = 128;
/// A row of state is the weighted sum of values, then the largest score and the sum of weights.
const EXTRA: usize = 2;

pub fn run<V: Float>(cpu: &Machine, simd: Simd<V>, groups: &Groups) -> Result<()> {
    let (dtype, size, count) = (V::Lane::DTYPE, groups.size(), groups.count());
    let stride = groups.value_dim.saturating_add(EXTRA);
    let tier = reading_tier(cpu, groups);
    let is_direct =
        |x: &Strided| Grid::matrix(x, 0).has_rows_of(Kernels::get(tier, dtype, x.dtype()).source);
    let staged = if is_direct(groups.job.k) && is_direct(groups.job.v) {
        0
    } else {
        groups.dim.max(groups.value_dim).saturating_mul(KEYS)
    };
    let buffers = [
        groups.dim.saturating_mul(size),
        size * KEYS,
        size * KEYS,
        staged,
        stride.saturating_mul(size),
        stride.saturating_mul(size),
    ]
    .map(|count| (dtype, count));

    let threads = cpu.threads_for(
        count as f32 * (size + 2) as f32 * groups.keys as f32 * nanos_per_score::<V>(groups),
    );
    let is_balanced = count.is_multiple_of(threads) || count >= 8 * threads;
    let parts = if is_balanced { 1 } else { threads.min(groups.keys.div_ceil(32)) };
    if parts == 1 {
        let bytes = Scratch::size(&buffers).max(careful::scratch(groups));
        return cpu.tasks(threads, count, bytes, &|number, mut scratch| {
            let mut quick = scratch.reborrow();
            let ([a, b, c, d, e, state], group) =
                (buffers.map(|(dtype, count)| quick.take(dtype, count)), groups.get(number));
            let state = state.grid(dtype, group.size(), stride);
            attend(cpu, simd, groups, &group, 0..groups.keys, [a, b, c, d, e], state);
            finish::<V::Lane>(cpu.tier, &group, state);
            careful::redo(cpu.tier, &group, doubtful(simd, groups, state), scratch);
        });
    }

    let states = Buffer::new(cpu, dtype, &[count * parts * size, stride])?;
    let state = |task: usize, group: &Group| {
        Grid::matrix(&states, 0).some_rows(task * size..task * size + group.size())
    };
    cpu.tasks(threads, count * parts, Scratch::size(&buffers), &|task, mut scratch| {
        let ([a, b, c, d, e, _], group) =
            (buffers.map(|(dtype, count)| scratch.take(dtype, count)), groups.get(task / parts));
        let keys = piece(groups.keys, groups.keys.div_ceil(parts), task % parts);
        attend(cpu, simd, groups, &group, keys, [a, b, c, d, e], state(task, &group));
    })?;
    let mut needs_care = groups.has_extreme_scale();
    for number in 0..count {
        let group = groups.get(number);
        let part = |part: usize| state(number * parts + part, &group);
        (1..parts).for_each(|later| merge::<V::Lane>(part(0), part(later)));
        needs_care |= doubtful(simd, groups, part(0)) != 0;
    }
    let (threads, bytes) = if needs_care { (threads, careful::scratch(groups)) } else { (1, 0) };
    cpu.tasks(threads, count, bytes, &|number, scratch| {
        let group = groups.get(number);
        let state = state(number * parts, &group);
        finish::<V::Lane>(cpu.tier, &group, state);
        if needs_care {
            careful::redo(cpu.tier, &group, doubtful(simd, groups, state), scratch);
        }
    })
}

/// The rows of `state` that have no weight, a sum that is not finite, or too coarse a mask.
fn doubtful<V: Float>(simd: Simd<V>, groups: &Groups, state: Grid) -> Rows {
    simd.run(
        #[inline(always)]
        || {
            let mut rows = 0;
            for row in 0..state.rows() {
                let (sums, extra) = state.row::<V::Lane>(row).split_at(state.cols() - EXTRA);
                let mut probe = simd.zero();
                for lanes in sums.chunks(V::LANES) {
                    probe = simd.load(lanes).mul_add(simd.zero(), probe);
                }
                let is_lost = probe.sum().is_nan() || extra[1] == V::Lane::default();
                rows |= Rows::from(is_lost || groups.loses_mask(extra[0])) << row;
            }
            rows
        },
    )
}

fn reading_tier(cpu: &Machine, groups: &Groups) -> Tier {
    cpu.tier.for_reading(&cpu.hardware, groups.job.k.dtype(), groups.size())
}

/// # Safety
/// As for [`Grid::row_mut`].
#[inline(always)]
unsafe fn state_row<'a, T: Element>(
    state: Grid<'a>,
    row: usize,
) -> (&'a mut [T], &'a mut [T; EXTRA]) {
    // SAFETY: the caller's promise.
    unsafe { state.row_mut(row) }.split_last_chunk_mut().expect("a row of state has the extras")
}

/// Sets `state` to that of the group after the keys in `range`.
fn attend<V: Float>(
    cpu: &Machine,
    simd: Simd<V>,
    groups: &Groups,
    group: &Group,
    range: Range<usize>,
    [queries, scores, mask, stage, later]: [Scratch; 5],
    state: Grid,
) {
    let queries = queries.grid(V::Lane::DTYPE, group.size(), groups.dim);
    let later = later.grid(V::Lane::DTYPE, state.rows(), state.cols());
    group.read_queries(cpu.tier, queries);
    let rooms = [&scores, &mask, &stage];
    let mut spans = pieces(range.clone(), span_of(range.len(), KEYS));
    attend_span(cpu, simd, group, queries, spans.next().unwrap_or(0..0), rooms, state);
    for span in spans {
        attend_span(cpu, simd, group, queries, span, rooms, later);
        merge::<V::Lane>(state, later);
    }
}

fn attend_span<V: Float>(
    cpu: &Machine,
    simd: Simd<V>,
    group: &Group,
    queries: Grid,
    range: Range<usize>,
    [scores, mask, stage]: [&Scratch; 3],
    state: Grid,
) {
    let (groups, dtype, size, zero) = (group.all, V::Lane::DTYPE, group.size(), V::Lane::default());
    for row in 0..size {
        // SAFETY: the state is this task's own.
        let (sums, extra) = unsafe { state_row(state, row) };
        sums.fill(zero);
        *extra = [V::Lane::LOWEST, zero];
    }

    let tier = reading_tier(cpu, groups);
    let (all_keys, all_values) = (group.keys(), group.values());
    let [key_kernels, value_kernels] =
        [all_keys, all_values].map(|all| Kernels::get(tier, dtype, all.dtype()));
    for keys in pieces(range.start..range.end.min(group.visible(size - 1)), KEYS) {
        let (scores, mask) =
            (scores.grid(dtype, size, keys.len()), mask.grid(dtype, size, keys.len()));
        let tile = staged(tier, all_keys.some_rows(keys.clone()), key_kernels.source, stage);
        key_kernels.multiply_transposed_on(
            cpu.hardware.prefetches_well,
            [queries, tile, scores],
            false,
        );
        if groups.job.mask.is_some() {
            group.read_mask(tier, keys.clone(), mask);
        }
        simd.run(
            #[inline(always)]
            || {
                let mut adjusted = [zero; KEYS];
                for row in 0..size {
                    // SAFETY: the scores and the state are this task's own.
                    let (weights, (sums, [most, total])) = unsafe {
                        (scores.row_mut::<V::Lane>(row), state_row::<V::Lane>(state, row))
                    };
                    let (adjusted, scale) =
                        (&mut adjusted[..keys.len()], simd.splat(scale_of(groups)));
                    simd.map(
                        [weights],
                        adjusted,
                        #[inline(always)]
                        |[score]| flag_overflow(simd, score * scale),
                    );
                    if let Some(tensor) = groups.job.mask {
                        apply_mask(adjusted, mask.row(row), tensor.dtype());
                    }
                    adjusted[group.visible(row).clamp(keys.start, keys.end) - keys.start..]
                        .fill(V::Lane::LOWEST);
                    let tile_most = largest(simd, adjusted);
                    if tile_most > *most {
                        let decay = (*most - tile_most).exp();
                        simd.scale(sums, decay);
                        (*most, *total) = (tile_most, *total * decay);
                    }
                    *total = *total
                        + V::Lane::from_f64(exponentials(
                            simd,
                            adjusted,
                            shift_for(*most),
                            0,
                            weights,
                        ));
                }
            },
        );
        let tile = staged(tier, all_values.some_rows(keys), value_kernels.source, stage);
        value_kernels.multiply(scores, tile, state.some_cols(0..groups.value_dim), true);
    }
}

/// Adds the state of later keys to `state`.
fn merge<T: Real>(state: Grid, later: Grid) {
    for row in 0..state.rows() {
        // SAFETY: whoever wrote the states is done, and no two states overlap.
        let ((sums, [most, total]), (more, &mut [more_most, more_total])) =
            unsafe { (state_row::<T>(state, row), state_row::<T>(later, row)) };
        let joint = most.maximum(more_most);
        let [own, theirs] = [*most, more_most].map(|largest| (largest - shift_for(joint)).exp());
        sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = *sum * own + *more * theirs);
        (*most, *total) = (joint, *total * own + more_total * theirs);
    }
}

/// Writes the group's result from its state after all the keys.
fn finish<T: Real>(tier: Tier, group: &Group, state: Grid) {
    for row in 0..group.size() {
        // SAFETY: whoever wrote the state is done.
        let (sums, [_, total]) = unsafe { state_row::<T>(state, row) };
        let factor: T = reciprocal(total.to());
        sums.iter_mut().for_each(|sum| *sum = *sum * factor);
    }
    group.write_result(tier, state.some_cols(0..state.cols() - EXTRA));
}
