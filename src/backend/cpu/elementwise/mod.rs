//! Elementwise ops. Kernels see only slices of their own dtypes; anything else is staged in tiles.

mod kernels;

use self::kernels::{Chunk, Kernel};
use super::Cpu;
use super::copy::copy;
use super::grid::Grid;
use super::parallel::{Scratch, Stack};
use super::tiles::{OPERANDS, Tiles};
use crate::backend::Op;
use crate::error::Result;
use crate::tensor::{DType, Scalar, Tensor};

/// For each operand. Together they stay in a level 1 cache of 32 KiB.
const STAGE_BYTES: usize = 8 << 10;
/// A row this long is worth a kernel call of its own, rather than a copy that closes the gaps.
const LONG_ROW: usize = 64;
/// A tile that needs no staging can be large enough to make its set-up negligible.
const UNSTAGED_ITEMS: usize = 16 << 10;

pub fn map(
    cpu: &'static Cpu,
    op: Op,
    working: DType,
    inputs: &[&Tensor],
    result: &Tensor,
) -> Result<()> {
    if let (Op::Pow, &[x, power]) = (op, inputs)
        && matches!(power.weak(), Some(Scalar::Signed(2) | Scalar::Float(2.0)))
        && power.layout().shape.is_empty()
    {
        return map(cpu, Op::Mul, working, &[x, x], result);
    }
    let kernel = Kernel::new(op, working);
    let count = result.items();
    let is_plain = |x: &Tensor, dtype| x.dtype() == dtype && x.is_dense() && x.items() == count;
    let is_apart = inputs.iter().all(|x| x.address() != result.address());
    let inputs_are_plain = inputs.iter().zip(kernel.inputs).all(|(x, dtype)| is_plain(x, dtype));
    if is_apart && inputs_are_plain && is_plain(result, kernel.output) {
        let output = Grid::flat(result);
        let whole = Chunk {
            inputs: std::array::from_fn(|i| inputs.get(i).map_or(output, |x| Grid::flat(x))),
            output,
        };
        if cpu.threads_for(count as f32 * kernel.nanos) == 1 {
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
                    output: output.some_cols(part(output)),
                },
            );
        });
    }

    map_in_tiles(cpu, &kernel, inputs, result, is_apart)
}

#[inline(never)]
fn map_in_tiles(
    cpu: &'static Cpu,
    kernel: &Kernel,
    inputs: &[&Tensor],
    result: &Tensor,
    is_apart: bool,
) -> Result<()> {
    let mut tiles = Tiles::new(result, inputs, STAGE_BYTES / kernel.inputs[1].item_bytes());
    let dtypes = [kernel.output].into_iter().chain(kernel.inputs).take(1 + inputs.len());
    if is_apart && tiles.has_rows_of(dtypes, LONG_ROW) {
        tiles = tiles.resized(UNSTAGED_ITEMS);
    }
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
            let (mut chunk, mut in_place) = (Chunk { inputs: [target; 3], output: target }, false);
            for i in 0..inputs.len() {
                chunk.inputs[i] = stages[i + 1].load(cpu, tile(i + 1), kernel.inputs[i]);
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

fn is_usable(grid: Grid, dtype: DType) -> bool {
    grid.has_rows_of(dtype) && (grid.cols() >= LONG_ROW || grid.flattened().is_some())
}

struct Stage<'a> {
    room: Scratch<'a>,
    /// What the room is a copy of. A broadcast input repeats, and is copied only once.
    holds: Option<Grid<'a>>,
}

impl<'a> Stage<'a> {
    fn load(&mut self, cpu: &Cpu, input: Grid<'a>, dtype: DType) -> Grid<'a> {
        if is_usable(input, dtype) {
            return input;
        }
        let staged = self.room.grid(dtype, input.rows(), input.cols());
        if self.holds.replace(input) != Some(input) {
            copy(cpu.tier, input, staged);
        }
        staged
    }
}
