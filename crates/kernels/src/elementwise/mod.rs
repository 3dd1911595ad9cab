//! Elementwise ops. Kernels see only slices of their own dtypes; anything else is staged in tiles.

mod chunk;
mod doubles;
mod functions;
mod kernel;
mod operators;

use tenon_base::error::Result;
use tenon_base::{DType, Strided};

pub(crate) use self::chunk::Chunk;
pub(crate) use self::kernel::InPlace;
pub use self::kernel::Kernel;
use crate::copy::copy;
use crate::grid::Grid;
use crate::machine::Machine;
use crate::scratch::{Scratch, Stack};
use crate::tiles::{OPERANDS, Tiles};
use crate::writer::is_worth_streaming;

/// For each operand. Together they stay in a level 1 cache of 32 KiB.
const STAGE_BYTES: usize = 8 << 10;
/// A row this long is worth a kernel call of its own, rather than a copy that closes the gaps.
const LONG_ROW: usize = 64;
/// The same, where the copy would also have to spread a column along the rows.
const LONG_ROW_BESIDE_COLUMN: usize = 16;
/// So few items are not worth asking whether to stream them, or to share them out.
const TINY: usize = 256;
/// A tile that needs no staging can be large enough to make its set-up negligible.
const UNSTAGED_ITEMS: usize = 16 << 10;
/// A tile that is written past the cache ends by waiting for memory.
const STREAMED_ITEMS: usize = 256 << 10;

/// The kernel of the op called `name` in a working dtype. By name, so that the op table is not needed.
pub fn find(name: &str, working: DType) -> Option<Kernel> {
    operators::find(name, working).or_else(|| functions::find(name, working))
}

/// The inputs broadcast to the result.
pub fn map(cpu: &Machine, kernel: &Kernel, inputs: &[&Strided], result: &Strided) -> Result<()> {
    let count = result.items();
    let is_plain = |x: &Strided, dtype| x.dtype() == dtype && x.is_dense() && x.items() == count;
    let is_apart = inputs.iter().all(|x| x.address() != result.address());
    let inputs_are_plain = inputs.iter().zip(kernel.inputs).all(|(x, dtype)| is_plain(x, dtype));
    let is_tiny = count <= TINY;
    let streams = !is_tiny && is_apart && is_worth_streaming(cpu, inputs, result);
    if is_apart && inputs_are_plain && is_plain(result, kernel.output) {
        // Each grid is made in its place, since moving one that was just made stalls.
        let flat = |i: usize| Grid::flat(inputs.get(i).unwrap_or(&result));
        let whole = Chunk { inputs: [flat(0), flat(1), flat(2)], output: flat(3), streams };
        if is_tiny || cpu.threads_for(count as f32 * kernel.nanos) == 1 {
            (kernel.run)(cpu.tier, &whole);
            return Ok(());
        }
        const LINE: usize = 64;
        return cpu.ranges(count.div_ceil(LINE), LINE as f32 * kernel.nanos, 0, &|lines, _| {
            let part = |grid: Grid<'_>| lines.start * LINE..grid.cols().min(lines.end * LINE);
            (kernel.run)(
                cpu.tier,
                &Chunk {
                    inputs: whole.inputs.map(|x| x.some_cols(part(x))),
                    output: whole.output.some_cols(part(whole.output)),
                    streams,
                },
            );
        });
    }

    map_in_tiles(cpu, kernel, inputs, result, is_apart, streams)
}

#[inline(never)]
fn map_in_tiles(
    cpu: &Machine,
    kernel: &Kernel,
    inputs: &[&Strided],
    result: &Strided,
    is_apart: bool,
    streams: bool,
) -> Result<()> {
    let mut tiles = Tiles::new(result, inputs, STAGE_BYTES / kernel.inputs[1].item_bytes());
    let takes_column = kernel.takes_column && tiles.row_length() >= LONG_ROW_BESIDE_COLUMN;
    let column = (0..inputs.len()).rfind(|&i| takes_column && tiles.col_stride(i + 1) == 0);
    let is_direct = |i: usize| {
        column == Some(i) || inputs[i].dtype() == kernel.inputs[i] && tiles.col_stride(i + 1) == 1
    };
    let is_unstaged = is_apart
        && (column.is_some() || tiles.row_length() >= LONG_ROW)
        && (result.dtype(), tiles.col_stride(0)) == (kernel.output, 1)
        && (0..inputs.len()).all(is_direct);
    if is_unstaged {
        // A column must fit its stage.
        let most_rows = STAGE_BYTES / kernel.inputs[0].item_bytes();
        let items = if streams { STREAMED_ITEMS } else { UNSTAGED_ITEMS }
            .min(tiles.row_length().saturating_mul(most_rows));
        tiles = tiles.resized(items);
    }
    let is_usable = |grid: Grid, dtype| {
        grid.has_rows_of(dtype)
            && (is_unstaged || grid.cols() >= LONG_ROW || grid.flattened().is_some())
    };
    cpu.ranges(tiles.count(), tiles.items() as f32 * kernel.nanos, 0, &|numbers, _| {
        let mut stack = Stack::<{ OPERANDS * STAGE_BYTES }>::new();
        let mut scratch = stack.scratch();
        let mut stages: [Stage; OPERANDS] = std::array::from_fn(|_| Stage {
            room: scratch.take(DType::U8, STAGE_BYTES),
            holds: None,
        });

        for number in numbers {
            let tile = tiles.tile(number);
            let target = tile(0);
            let (mut chunk, mut in_place) = (
                Chunk { inputs: [target; 3], output: target, streams: streams && is_unstaged },
                false,
            );
            for i in 0..inputs.len() {
                let (input, dtype, stage) = (tile(i + 1), kernel.inputs[i], &mut stages[i + 1]);
                chunk.inputs[i] = if column == Some(i) {
                    let values = stage.load(cpu, input.some_cols(0..1), dtype);
                    values.transposed().repeated(input.cols()).transposed()
                } else if is_usable(input, dtype) {
                    input
                } else {
                    stage.load(cpu, input, dtype)
                };
                in_place |= chunk.inputs[i].at::<u8>(0, 0) == target.at(0, 0);
            }
            if in_place || !is_usable(target, kernel.output) {
                chunk.output = stages[0].room.grid(kernel.output, target.rows(), target.cols());
            }
            (kernel.run)(cpu.tier, &chunk.flattened());
            copy(cpu.tier, chunk.output, target);
        }
    })
}

struct Stage<'a> {
    room: Scratch<'a>,
    /// What the room is a copy of. A broadcast input repeats, and is copied only once.
    holds: Option<Grid<'a>>,
}

impl<'a> Stage<'a> {
    fn load(&mut self, cpu: &Machine, input: Grid<'a>, dtype: DType) -> Grid<'a> {
        let staged = self.room.grid(dtype, input.rows(), input.cols());
        if self.holds.replace(input) != Some(input) {
            copy(cpu.tier, input, staged);
        }
        staged
    }
}
