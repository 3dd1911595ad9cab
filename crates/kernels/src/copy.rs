//! Copying one grid to another of any strides and dense dtype. Every kernel stages through this.

use tenon_base::DType;

use crate::element::{Bf16, Bool, Element, F16, Number, odd_f32, with_bits, with_type};
use crate::grid::{Grid, pieces};
use crate::scratch::{Scratch, Stack};
use crate::simd::stream::LINE;
use crate::simd::{Simd, Single, Source, prefetch_far, transpose, with_simd};
use crate::tier::{Family, Tier};

/// The grids have one shape, and are either apart or the same.
pub fn copy(tier: Tier, mut from: Grid, mut to: Grid) {
    assert!((from.rows(), from.cols()) == (to.rows(), to.cols()));
    if from.rows() == 0 || from.cols() == 0 || from == to {
        return;
    }
    let runs_down = to.row_stride().unsigned_abs() < to.col_stride().unsigned_abs();
    if to.cols() == 1 || to.rows() > 1 && runs_down {
        (from, to) = (from.transposed(), to.transposed());
    }
    if let (Some(flat_from), Some(flat_to)) = (from.flattened(), to.flattened()) {
        (from, to) = (flat_from, flat_to);
    }
    if from.dtype() == to.dtype() {
        with_bits!(to.dtype().item_bytes(), T => rearrange::<T>(tier, from, to));
    } else if from.col_stride() == 1 && to.col_stride() == 1 && (to.cols() >= 16 || to.rows() == 1)
    {
        convert(tier, from, to);
    } else {
        convert_in_tiles(tier, from, to);
    }
}

/// `from` itself if its rows are slices of `dtype`, else a copy in `room`.
#[inline]
pub fn staged<'a>(tier: Tier, from: Grid<'a>, dtype: DType, room: &Scratch<'a>) -> Grid<'a> {
    if from.has_rows_of(dtype) {
        return from;
    }
    let to = room.grid(dtype, from.rows(), from.cols());
    copy(tier, from, to);
    to
}

/// Adds a row of `source` to row `at` of `target`, which is apart from it. Both hold `T`.
#[inline]
pub fn add_row<T: Number>(source: Grid, row: usize, target: Grid, at: usize) {
    if source.col_stride() == 1 && target.col_stride() == 1 {
        // SAFETY: the grids are apart.
        let sums = unsafe { target.row_mut::<T>(at) };
        sums.iter_mut().zip(source.row::<T>(row)).for_each(|(sum, &item)| *sum = sum.plus(item));
    } else {
        for col in 0..target.cols() {
            target.set(at, col, target.get::<T>(at, col).plus(source.get(row, col)));
        }
    }
}

pub fn fill_zeros(tier: Tier, to: Grid) {
    let mut zero = 0u64;
    // SAFETY: every item is the one local, which is aligned for any dtype.
    let zeros =
        unsafe { Grid::raw((&raw mut zero).cast(), to.dtype(), (to.rows(), 0), (to.cols(), 0)) };
    copy(tier, zeros, to);
}

fn rearrange<T: Element>(tier: Tier, from: Grid, to: Grid) {
    const SIDE: usize = transpose::SIDE;
    let (rows, cols) = (to.rows(), to.cols());
    match (from.row_stride(), from.col_stride(), to.col_stride()) {
        (_, 1, 1) if cols * size_of::<T>() >= 32 => {
            // SAFETY: `copy` requires that the grids are apart.
            (0..rows)
                .for_each(|row| unsafe { to.row_mut::<T>(row) }.copy_from_slice(from.row(row)));
        }
        (_, 0, 1) if cols >= SIDE => tier.run(
            #[inline(always)]
            || {
                for row in 0..rows {
                    let value: T = from.get(row, 0);
                    // SAFETY: `copy` requires that the grids are apart.
                    unsafe { to.row_mut(row) }.fill(value);
                }
            },
        ),
        (1, _, 1) if rows >= SIDE && cols >= SIDE => {
            if tier.family() == Family::Scalar {
                return transposing::<T, false>(from, to);
            }
            tier.run_above_scalar(
                #[inline(always)]
                || transposing::<T, true>(from, to),
            );
        }
        _ if cols < SIDE && rows > cols => one_by_one::<T>(from.transposed(), to.transposed()),
        _ => one_by_one::<T>(from, to),
    }
}

/// How much of each row of the source a transposition reads before it turns to other rows.
const RUN_BYTES: usize = 4 * LINE;
/// The most of a transposition's target that stays in the level 1 cache.
pub const STAGE_BYTES: usize = 16 << 10;

/// `from` runs down its columns, and `to` along its rows.
#[inline(always)]
fn transposing<T: Element, const VECTORS: bool>(from: Grid, to: Grid) {
    const SIDE: usize = transpose::SIDE;
    let (rows, cols) = (to.rows(), to.cols());
    let (from_stride, to_stride) = (from.col_stride(), to.row_stride());
    let (source, target) = (from.at::<T>(0, 0), to.at::<T>(0, 0));
    // A band of blocks finishes each cache line of the target at once. But a source that crowds the
    // cache, or comes from memory into a stage, is read only eight rows at a time, in runs whose
    // targets stay in the level 1 cache.
    let is_stage = rows * to_stride.unsigned_abs() * size_of::<T>() <= STAGE_BYTES;
    let in_runs = !crowds_the_cache(to) && (is_stage || crowds_the_cache(from.transposed()));
    let (run, band) = match in_runs {
        true => (RUN_BYTES / size_of::<T>(), SIDE),
        false => (rows, LINE / size_of::<T>()),
    };
    for run in pieces(0..rows, run) {
        for band in pieces(0..cols, band.max(SIDE)) {
            for row in run.clone().step_by(SIDE) {
                let starts_line = in_runs && (row * size_of::<T>()).is_multiple_of(LINE);
                for col in band.clone().step_by(SIDE) {
                    // The last block steps back to overlap the one before it.
                    let (row, col) = (row.min(rows - SIDE) as isize, col.min(cols - SIDE) as isize);
                    // SAFETY: the block is inside both grids, and the caller has checked the tier.
                    unsafe {
                        let (source, target) = (
                            source.offset(col * from_stride + row),
                            target.offset(row * to_stride + col),
                        );
                        if starts_line {
                            let next = source.wrapping_byte_add(RUN_BYTES);
                            for i in 0..SIDE as isize {
                                prefetch_far(next.wrapping_offset(i * from_stride));
                            }
                        }
                        transpose::block::<T, VECTORS>(source, from_stride, target, to_stride);
                    }
                }
            }
        }
    }
}

/// Whether the grid's rows fall in so few cache sets that a column of them would not stay there.
pub fn crowds_the_cache(grid: Grid) -> bool {
    (grid.row_stride().unsigned_abs() * grid.dtype().item_bytes()).is_multiple_of(8 * LINE)
}

fn one_by_one<T: Element>(from: Grid, to: Grid) {
    for row in 0..to.rows() {
        let (source, target) = (from.at::<T>(row, 0), to.at::<T>(row, 0));
        for col in 0..to.cols() as isize {
            // SAFETY: the item is inside both grids, whose items have the size of `T`.
            unsafe {
                *target.offset(col * to.col_stride()) = *source.offset(col * from.col_stride())
            };
        }
    }
}

const TILE_ITEMS: usize = 512;

/// Gathers, converts and scatters, so that the conversion always runs on slices.
#[inline(never)]
fn convert_in_tiles(tier: Tier, from: Grid, to: Grid) {
    let mut stack = Stack::<{ 2 * 8 * TILE_ITEMS }>::new();
    let mut converted = stack.scratch();
    let gathered = converted.take(DType::U64, TILE_ITEMS);
    let transposing = from.row_stride() == 1 && to.rows() > 1;
    let width =
        to.cols().min(if transposing { (TILE_ITEMS / to.rows()).max(16) } else { TILE_ITEMS });
    for cols in pieces(0..to.cols(), width) {
        for rows in pieces(0..to.rows(), TILE_ITEMS / width) {
            let (from, to) =
                (from.part(rows.clone(), cols.clone()), to.part(rows.clone(), cols.clone()));
            let [source, target] =
                [(&gathered, from), (&converted, to)].map(|(room, grid)| match grid.flattened() {
                    Some(_) => grid,
                    None => room.grid(grid.dtype(), rows.len(), cols.len()),
                });
            copy(tier, from, source);
            convert(
                tier,
                source.flattened().expect("no gaps"),
                target.flattened().expect("no gaps"),
            );
            copy(tier, target, to);
        }
    }
}

/// The rows of both grids are slices.
fn convert(tier: Tier, from: Grid, to: Grid) {
    use DType::{Bool as B, F16 as Half, F32, F64};
    match (from.dtype(), to.dtype()) {
        (Half, F32) => with_simd!(tier, F32, |simd| widen_f16(simd, from, to)),
        (F32, Half) => with_simd!(tier, F32, |simd| narrow_to_f16(simd, from, to)),
        (Half, _) | (_, Half) => {
            // f32 holds every f16, and every number that rounds to a finite one but an f64.
            let mut singles = [0f32; 256];
            for (row, cols) in (0..to.rows())
                .flat_map(|row| pieces(0..to.cols(), 256).map(move |cols| (row, cols)))
            {
                let (source, middle) =
                    (from.part(row..row + 1, cols.clone()), Grid::over(&mut singles[..cols.len()]));
                if from.dtype() == F64 {
                    each(tier, source, middle, odd_f32)
                } else {
                    convert(tier, source, middle)
                }
                convert(tier, middle, to.part(row..row + 1, cols));
            }
        }
        (B, _) => convert_from::<Bool>(tier, from, to),
        (DType::Bf16, _) => convert_from::<Bf16>(tier, from, to),
        (dtype, _) => with_type!(dtype, T in number => convert_from::<T>(tier, from, to)),
    }
}

fn convert_from<S: Element>(tier: Tier, from: Grid, to: Grid) {
    match to.dtype() {
        DType::Bool => each(tier, from, to, S::to::<Bool>),
        DType::Bf16 => each(tier, from, to, S::to::<Bf16>),
        dtype if dtype.is_float() => {
            with_type!(dtype, T in real => each(tier, from, to, S::to::<T>))
        }
        // Wrapping doesn't depend on the sign of the result, which halves the kernels.
        dtype if const { !S::DTYPE.is_float() } => {
            with_bits!(dtype.item_bytes(), T => each(tier, from, to, S::to::<T>))
        }
        dtype => with_type!(dtype, T in integer => each(tier, from, to, S::to::<T>)),
    }
}

#[inline(never)]
fn each<S: Element, T: Element>(tier: Tier, from: Grid, to: Grid, function: impl Fn(S) -> T) {
    #[inline(always)]
    fn line<S: Copy, T>(source: &[S], target: &mut [T], function: impl Fn(S) -> T) {
        for (target, &source) in target.iter_mut().zip(source) {
            *target = function(source);
        }
    }
    tier.run(
        #[inline(always)]
        || {
            for row in 0..to.rows() {
                // SAFETY: grids of two dtypes are apart.
                line(from.row(row), unsafe { to.row_mut(row) }, &function);
            }
        },
    );
}

fn widen_f16<V: Single>(simd: Simd<V>, from: Grid, to: Grid) {
    simd.run(
        #[inline(always)]
        || {
            let whole = to.cols() - to.cols() % V::LANES;
            for row in 0..to.rows() {
                let (source, target) = (from.at::<F16>(row, 0), to.at::<f32>(row, 0));
                // SAFETY: `simd` proves the CPU, and every access is inside the row.
                unsafe {
                    for at in (0..whole).step_by(V::LANES) {
                        V::read_f16(source.add(at)).write(target.add(at));
                    }
                    let rest = to.cols() - whole;
                    if rest > 0 {
                        <F16 as Source<V>>::read_part(source.add(whole), rest)
                            .write_part(target.add(whole), rest);
                    }
                }
            }
        },
    );
}

fn narrow_to_f16<V: Single>(simd: Simd<V>, from: Grid, to: Grid) {
    simd.run(
        #[inline(always)]
        || {
            let whole = to.cols() - to.cols() % V::LANES;
            for row in 0..to.rows() {
                let (source, target) = (from.at::<f32>(row, 0), to.at::<F16>(row, 0));
                // SAFETY: `simd` proves the CPU, and every access is inside the row or the array.
                unsafe {
                    for at in (0..whole).step_by(V::LANES) {
                        V::read(source.add(at)).write_f16(target.add(at));
                    }
                    let (rest, mut last) = (to.cols() - whole, [F16(0); crate::simd::MAX_LANES]);
                    if rest > 0 {
                        V::read_part(source.add(whole), rest).write_f16(last.as_mut_ptr());
                        target.add(whole).copy_from_nonoverlapping(last.as_ptr(), rest);
                    }
                }
            }
        },
    );
}
