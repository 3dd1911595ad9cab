//! Many elementwise ops, and the reductions that they feed, in one pass over memory, with no compiler.
//!
//! A [`Plan`] cuts the domain into tiles (`tiling`), lowers the nodes to values (`values`), and orders
//! those into steps with buffers that stay in the level 1 cache (`steps`). A run of float ops is one
//! step, which keeps its values in registers (`chain`). Any other op calls the kernel that it has alone.

mod chain;
mod place;
mod run;
mod steps;
mod tiling;
mod totals;
mod values;

use tenon_base::attributes::Reduction;
use tenon_base::{DType, Dims, Layout, Scalar, Shape};

use self::place::MAX_OPERANDS;
use self::steps::{Schedule, Step};
use self::tiling::{Axes, Kept, Tiling};
use self::values::{Level, Values};
use crate::elementwise::Kernel;
use crate::machine::Machine;

/// What the buffers of a tile may take of a level 1 cache of 32 KiB.
const BUFFER_BYTES: usize = 16 << 10;
const FEWEST_ITEMS: usize = 256;
const MOST_ITEMS: usize = 16 << 10;
/// Rows that are read again, or folded down their columns, do best with this many items in a tile.
const REDUCED_ITEMS: usize = 4096;
/// A tile that takes this long hides its set-up, and a longer one would share out unevenly.
const TILE_NANOS: f32 = 3000.0;
/// Past this, a program's buffers are as far away as the results of single ops.
const MOST_SCRATCH: usize = 16 << 20;
/// About what reading or writing a byte of an operand adds.
const NANOS_PER_BYTE: f32 = 0.008;

/// The nodes of `src/backend/program.rs`, whose rules hold here, with kernels in place of ops.
pub enum Source {
    Input(usize),
    Number(Scalar),
    Product,
    Cast(usize),
    Map { name: &'static str, kernel: Kernel, operands: Dims<usize> },
    Reduce { op: Reduction, operand: usize },
}

pub struct Node {
    pub source: Source,
    pub dtype: DType,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub dtype: DType,
    pub layout: Layout,
}

pub struct Program {
    pub shape: Shape,
    pub axes: u32,
    /// Without those of the product.
    pub inputs: Vec<Operand>,
    /// The dtype and the shape of its result.
    pub product: Option<(DType, Shape)>,
    pub nodes: Vec<Node>,
    pub results: Vec<(usize, Operand)>,
}

pub struct Plan {
    /// The inputs, the product if there is one, and the results.
    operands: Vec<Operand>,
    inputs: usize,
    product: Option<Shape>,
    tiling: Tiling,
    steps: Vec<Step>,
    /// Where the steps for each unit start, those for each tile, and those that end a unit.
    starts: [usize; 3],
    constants: Vec<u64>,
    reductions: Vec<Reduction>,
    terms: usize,
    is_flat: bool,
    /// Whether the results are so large that they are best written past the cache.
    streams: bool,
    scratch: usize,
    tile_nanos: f32,
}

impl Plan {
    /// `None` if the ops are better run one by one.
    pub fn new(cpu: &Machine, program: &Program) -> Option<Self> {
        let product = program
            .product
            .map(|(dtype, _)| Operand { dtype, layout: Layout::dense(program.shape) });
        let results = || program.results.iter().map(|result| result.1);
        let operands: Vec<_> =
            program.inputs.iter().copied().chain(product).chain(results()).collect();
        if operands.len() > MAX_OPERANDS || program.results.is_empty() {
            return None;
        }
        let is_double =
            |node: &Node| node.dtype == DType::F64 && !matches!(node.source, Source::Number(_));
        let block =
            chain::block_bytes(cpu.tier) / if program.nodes.iter().any(is_double) { 8 } else { 4 };
        let axes = Axes::new(program, &operands, block);
        let values = Values::new(cpu.tier, program, &operands, &axes)?;
        let reductions = values.reductions.clone();
        let reuses_rows = values.all.iter().any(|it| it.level == Level::Element && it.phase > 2);
        if reuses_rows && !axes.has_whole_rows() {
            return None;
        }

        let schedule = Schedule::new(values);
        let bytes_of =
            |x: &Operand| x.layout.distinct().count().saturating_mul(x.dtype.item_bytes());
        let touched = operands.iter().map(bytes_of).fold(0, usize::saturating_add);
        let count: usize = program.shape.iter().product();
        let nanos = schedule.nanos() + NANOS_PER_BYTE * touched as f32 / count as f32;
        let mut items =
            (BUFFER_BYTES / schedule.bytes_per_item().max(1)).min((TILE_NANOS / nanos) as usize);
        if reuses_rows || axes.kept == Kept::Cols {
            items = REDUCED_ITEMS.min(2 * items);
        }
        let size = axes.tile_size(1 << items.clamp(FEWEST_ITEMS, MOST_ITEMS).ilog2(), reuses_rows);
        // Tiny tiles would be all set-up, and a row's length is only bounded if elements reuse it.
        if size[0] * size[1] < 32 && count > 1024 || size[1] > MOST_SCRATCH / 8 {
            return None;
        }
        let tiling = Tiling::new(&axes, &operands, size, !reductions.is_empty());
        let (steps, scratch) =
            schedule.steps(&tiling, reuses_rows && touched > cpu.hardware.l2_bytes);
        let starts = [1, 2, 3].map(|phase| steps.partition_point(|step| step.phase < phase));
        let written = results().map(|x| bytes_of(&x)).fold(0, usize::saturating_add);
        (scratch <= MOST_SCRATCH).then(|| Self {
            inputs: program.inputs.len(),
            product: program.product.map(|(_, shape)| shape),
            starts,
            constants: schedule.constants.clone(),
            reductions,
            terms: axes.terms(),
            is_flat: axes.is_flat,
            streams: crate::writer::outgrows_the_cache(cpu, written, || touched),
            scratch,
            tile_nanos: nanos * (size[0] * size[1]) as f32,
            operands,
            tiling,
            steps,
        })
    }
}
