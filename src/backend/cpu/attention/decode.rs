//! Attention for a few queries, whose time goes to reading the cache. 16-bit keys and values are
//! widened in registers, and long caches are split among threads.

use std::ops::Range;

use super::group::{Group, Groups};
use super::{apply_mask, nanos_per_score, scale_of};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::copy::staged;
use crate::backend::cpu::element::{Element, Number, Real};
use crate::backend::cpu::gemm::kernels::{Kernels, Right};
use crate::backend::cpu::grid::{Grid, piece, pieces};
use crate::backend::cpu::normalize::{exponentials, largest, reciprocal, shift_for};
use crate::backend::cpu::parallel::Scratch;
use crate::backend::cpu::simd::{Float, Simd};
use crate::backend::cpu::tier::Tier;
use crate::error::Result;
use crate::tensor::Tensor;

const KEYS: usize = 128;
/// A row of state is the weighted sum of values, then the largest score and the sum of weights.
const EXTRA: usize = 2;

pub fn run<V: Float>(cpu: &'static Cpu, simd: Simd<V>, groups: &Groups) -> Result<()> {
    let (dtype, size, count) = (V::Lane::DTYPE, groups.size(), groups.count());
    let stride = groups.value_dim.saturating_add(EXTRA);
    let tier = cpu.tier.for_reading(&cpu.hardware, groups.job.k.dtype(), size);
    let is_direct =
        |x: &Tensor| Grid::matrix(x, 0).has_rows_of(Kernels::get(tier, dtype, x.dtype()).source);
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
    ]
    .map(|count| (dtype, count));

    let threads = cpu.threads_for(
        count as f32 * (size + 2) as f32 * groups.keys as f32 * nanos_per_score::<V>(groups),
    );
    let is_balanced = count.is_multiple_of(threads) || count >= 8 * threads;
    let parts = if is_balanced { 1 } else { threads.min(groups.keys.div_ceil(32)) };
    if parts == 1 {
        return cpu.tasks(threads, count, Scratch::size(&buffers), &|number, mut scratch| {
            let ([a, b, c, d, state], group) =
                (buffers.map(|(dtype, count)| scratch.take(dtype, count)), groups.get(number));
            let state = state.grid(dtype, group.size(), stride);
            attend(tier, simd, groups, &group, 0..groups.keys, [a, b, c, d], state);
            finish::<V::Lane>(cpu.tier, &group, state, std::iter::empty());
        });
    }

    let states = Tensor::allocate(cpu, dtype, &[count * parts * size, stride][..].into())?;
    let state = |task: usize, group: &Group| {
        Grid::matrix(&states, 0).some_rows(task * size..task * size + group.size())
    };
    cpu.tasks(threads, count * parts, Scratch::size(&buffers), &|task, mut scratch| {
        let ([a, b, c, d, _], group) =
            (buffers.map(|(dtype, count)| scratch.take(dtype, count)), groups.get(task / parts));
        let keys = piece(groups.keys, groups.keys.div_ceil(parts), task % parts);
        attend(tier, simd, groups, &group, keys, [a, b, c, d], state(task, &group));
    })?;
    for number in 0..count {
        let group = groups.get(number);
        let later = (1..parts).map(|part| state(number * parts + part, &group));
        finish::<V::Lane>(cpu.tier, &group, state(number * parts, &group), later);
    }
    Ok(())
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
    tier: Tier,
    simd: Simd<V>,
    groups: &Groups,
    group: &Group,
    range: Range<usize>,
    rooms: [Scratch; 4],
    state: Grid,
) {
    let [queries, scores, mask, stage] = rooms;
    let (dtype, size, zero) = (V::Lane::DTYPE, group.size(), V::Lane::default());
    let queries = queries.grid(dtype, size, groups.dim);
    group.read_queries(tier, queries);
    for row in 0..size {
        // SAFETY: the state is this task's own.
        let (sums, extra) = unsafe { state_row(state, row) };
        sums.fill(zero);
        *extra = [V::Lane::LOWEST, zero];
    }

    let (all_keys, all_values) = (group.keys(), group.values());
    let [key_kernels, value_kernels] =
        [all_keys, all_values].map(|all| Kernels::get(tier, dtype, all.dtype()));
    for keys in pieces(range.start..range.end.min(group.visible(size - 1)), KEYS) {
        let (scores, mask) =
            (scores.grid(dtype, size, keys.len()), mask.grid(dtype, size, keys.len()));
        let tile = staged(tier, all_keys.some_rows(keys.clone()), key_kernels.source, &stage);
        key_kernels.multiply_transposed(queries, tile, scores, false);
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
                        |[score]| score * scale,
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
        let tile = staged(tier, all_values.some_rows(keys), value_kernels.source, &stage);
        value_kernels.multiply(
            scores,
            Right::Rows(tile),
            state.some_cols(0..groups.value_dim),
            true,
        );
    }
}

/// Merges the states of later keys into `state`, and writes the group's result.
fn finish<'a, T: Real>(
    tier: Tier,
    group: &Group,
    state: Grid<'a>,
    later: impl Iterator<Item = Grid<'a>> + Clone,
) {
    for row in 0..group.size() {
        // SAFETY: the tasks that wrote the states are done, and no two states overlap.
        let row_of = |state| unsafe { state_row::<T>(state, row) };
        let (sums, [most, total]) = row_of(state);
        for (more, &mut [more_most, more_total]) in later.clone().map(row_of) {
            let joint = most.maximum(more_most);
            let [own, theirs] =
                [*most, more_most].map(|largest| (largest - shift_for(joint)).exp());
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = *sum * own + *more * theirs);
            (*most, *total) = (joint, *total * own + more_total * theirs);
        }
        let factor: T = reciprocal(total.to());
        sums.iter_mut().for_each(|sum| *sum = *sum * factor);
    }
    group.write_result(tier, state.some_cols(0..state.cols() - EXTRA));
}
