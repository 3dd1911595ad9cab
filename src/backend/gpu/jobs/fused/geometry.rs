//! How threads share a program's domain, and how its tensors lie along their way.

use std::cmp::Reverse;

use super::passes::{Passes, is_per_element, results};
use crate::backend::gpu::driver::Device;
use crate::backend::gpu::jobs::split::MOST_PIECES;
use crate::backend::gpu::jobs::teams::{self, CACHE_LINE, PACK_BYTES, Teams, Work};
use crate::backend::gpu::kernel::Grid;
use crate::backend::gpu::source::{MapKernel, map_kernel};
use crate::backend::gpu::walk::{self, Walk};
use crate::backend::program::{Operand, Program, Source};

const CHAIN_THREADS: usize = 128;
/// With no more elements than this for each compute unit, a chain gives each a thread.
const FEW_ELEMENTS: usize = 64;
/// A thread takes fewer elements than it could if their code would pass this many instructions.
const MOST_INSTRUCTIONS: usize = 4096;
/// About those of a math function.
const COSTLY: usize = 24;
/// For the values that a thread has in flight, or keeps between passes.
const MOST_REGISTERS: usize = 32;
/// As for a reduction's own kernel.
const ROUNDS: usize = 4;
const SECTOR: usize = 32;

/// The `Spacing` of `fused.cu`.
#[derive(Clone, Copy, PartialEq)]
pub enum Spacing {
    Packed,
    Repeated,
    Strided,
}

/// Fastest first, and at least one: a size, and each tensor's stride in bytes.
pub struct Axes(pub Vec<(usize, Vec<isize>)>);

impl Axes {
    /// In the order of the memory of `tensors[leader]`, and joined where every tensor allows.
    fn new(
        program: &Program,
        tensors: &[Operand],
        leader: usize,
        axes: impl DoubleEndedIterator<Item = usize>,
    ) -> Self {
        let stride = |x: &Operand, axis: usize| match x.layout.shape[axis] {
            1 => 0,
            _ => x.layout.strides[axis] * x.dtype.item_bytes() as isize,
        };
        let step = |axis: usize| -> (usize, Vec<isize>) {
            (program.shape[axis], tensors.iter().map(|x| stride(x, axis)).collect())
        };
        let mut steps: Vec<_> = axes.rev().map(step).collect();
        steps.sort_by_key(|(_, strides)| (strides[leader] == 0, strides[leader].unsigned_abs()));
        steps.dedup_by(|(size, strides), (reach, before)| {
            let reached = before.iter().map(|stride| stride.wrapping_mul(*reach as isize));
            let continues = reached.eq(strides.iter().copied());
            *reach *= if continues { *size } else { 1 };
            continues
        });
        if steps.is_empty() {
            steps.push((1, vec![0; tensors.len()]));
        }
        Self(steps)
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|axis| axis.0).product()
    }

    /// Appends the `Axes` of `fused.cu`.
    pub fn write(&self, words: &mut Vec<u64>) {
        words.push(self.count() as u64);
        words.extend(self.0.iter().flat_map(|axis| walk::axis_words(axis.0)));
        words.extend(self.0.iter().flat_map(|axis| &axis.1).map(|&stride| stride as u64));
    }

    fn strides(&self, tensor: usize) -> impl Iterator<Item = isize> {
        self.0.iter().map(move |axis| axis.1[tensor])
    }
}

pub struct Rows {
    pub across: Axes,
    pub teams: Teams,
}

pub struct Geometry {
    /// Its fastest axis counts accesses, which cover `length` elements.
    pub along: Axes,
    pub length: usize,
    /// If the program reduces.
    pub rows: Option<Rows>,
    /// The elements in one access, and the accesses in one round.
    pub width: usize,
    pub held: usize,
    /// Whether each thread has only one round.
    pub fits: bool,
    pub grid: Grid,
}

/// The most elements that a thread should take at once, as a power of two.
fn affordable(program: &Program) -> usize {
    let cost = program.nodes.iter().map(|node| match node.source {
        Source::Number(_) => 0,
        Source::Map { op, .. } if map_kernel(op) == Some(MapKernel::Own) => COSTLY,
        _ => 1,
    });
    1 << (MOST_INSTRUCTIONS / cost.sum::<usize>().max(1)).max(1).ilog2()
}

/// The elements of an access that moves 16 bytes of the widest tensor.
fn full_width(along: &Axes, tensors: &[Operand]) -> usize {
    let moving = tensors.iter().zip(&along.0[0].1).filter(|(_, step)| **step != 0);
    PACK_BYTES / moving.map(|(x, _)| x.dtype.item_bytes()).fold(2, usize::max)
}

impl Geometry {
    /// `tensors` has the inputs and then the results.
    pub fn new(device: &Device, program: &Program, tensors: &[Operand]) -> Self {
        match program.axes {
            0 => Self::of_chain(device, program, tensors),
            _ => Self::of_rows(device, program, tensors),
        }
    }

    fn of_chain(device: &Device, program: &Program, tensors: &[Operand]) -> Self {
        let first_result = program.inputs.len();
        let mut along = Axes::new(program, tensors, first_result, 0..program.shape.len());
        let length = along.0[0].0;
        let width = match along.count() <= device.units * FEW_ELEMENTS {
            true => 1,
            false => full_width(&along, tensors).min(affordable(program)),
        };
        let width = width.min(length.next_power_of_two());
        along.0[0].0 = length.div_ceil(width);
        let grid = Grid::of_threads(along.count(), CHAIN_THREADS);
        Self { along, length, rows: None, width, held: 1, fits: true, grid }
    }

    fn of_rows(device: &Device, program: &Program, tensors: &[Operand]) -> Self {
        let size = |&tensor: &usize| (tensors[tensor].layout.distinct().count(), Reverse(tensor));
        let leader = (0..tensors.len()).max_by_key(size).expect("a program has a result");
        let those = |bit| (0..program.shape.len()).filter(move |it| program.axes >> it & 1 == bit);
        let [across, mut along] = [0, 1].map(|it| Axes::new(program, tensors, leader, those(it)));

        let (length, step) = (along.0[0].0, along.0[0].1[leader]);
        let (item, affordable) = (tensors[leader].dtype.item_bytes(), affordable(program));
        let width = full_width(&along, tensors).min(affordable);
        let width = if step == item as isize { width.min(1 << length.trailing_zeros()) } else { 1 };
        along.0[0].0 = length / width;

        let passes = Passes::new(program, true);
        let registers = |id: usize| match program.nodes[id].source {
            Source::Input(tensor) if is_per_element(program, id) => {
                let is_cached = across.count() > 1 && across.strides(tensor).all(|it| it == 0);
                if is_cached { 0 } else { (width * tensors[tensor].dtype.item_bytes()).div_ceil(4) }
            }
            _ => 0,
        };
        let kept = |pass| -> usize {
            let words = |id: usize| program.nodes[id].dtype.item_bytes().div_ceil(4);
            passes.kept_after(pass).map(|id| width * words(id)).sum()
        };
        let fetched = (0..program.nodes.len()).map(registers).sum();
        let each = (0..passes.passes.len()).map(kept).fold(fetched, usize::max).max(1);
        // Sixteen registers of each input, as in the norms' own kernel.
        let held = (64 / (width * item).max(4)).min(MOST_REGISTERS / each).min(affordable / width);
        let held = 1 << held.max(1).ilog2();

        let is_one_pass = passes.passes.len() == 1;
        let work = Work {
            lines: Walk::new(across.0.iter().map(|(size, strides)| (*size, [0, strides[leader]]))),
            length: along.count(),
            steps: [0, step * width as isize],
            access_bytes: width * item,
            stretch: if results(program, true).next().is_some() { CACHE_LINE } else { SECTOR },
            round: held,
            rounds: if is_one_pass { ROUNDS } else { 1 },
            // The threads of the largest block have only 64 registers each.
            most_threads: match (is_one_pass, held * each <= MOST_REGISTERS / 2) {
                (true, _) => teams::THREADS,
                (false, true) => 1024,
                (false, false) => 512,
            },
        };
        let is_countable = |(_, grid): &(_, Grid)| {
            is_one_pass && (grid.blocks[1] == 1 || grid.blocks[0] <= MOST_PIECES)
        };
        let plan = Some(work.plan(device, true)).filter(is_countable);
        let (teams, grid) = plan.unwrap_or_else(|| work.plan(device, false));
        let fits = !is_one_pass && work.length <= held * teams.size();
        Self { along, length, rows: Some(Rows { across, teams }), width, held, fits, grid }
    }

    pub fn has_every_row(&self) -> bool {
        let threads = self.grid.blocks[0] * self.grid.threads;
        self.rows.as_ref().is_none_or(|rows| threads / rows.teams.size() >= rows.across.count())
    }

    /// Whether every row has the same values of the tensor, which then come from a cache.
    pub fn is_cached(&self, tensor: usize) -> bool {
        let across = self.rows.as_ref().map(|rows| &rows.across);
        across.is_some_and(|it| it.count() > 1 && it.strides(tensor).all(|stride| stride == 0))
    }

    /// What the address of a packed tensor must be a multiple of.
    pub fn alignment(&self, x: &Operand) -> usize {
        (self.width * x.dtype.item_bytes()).min(PACK_BYTES)
    }

    /// If its first element is aligned.
    pub fn spacing(&self, tensor: usize, x: &Operand) -> Spacing {
        let across = self.rows.iter().flat_map(|rows| rows.across.strides(tensor));
        let mut others = self.along.strides(tensor).skip(1).chain(across);
        let is_aligned = others.all(|it| it.unsigned_abs().is_multiple_of(self.alignment(x)));
        match self.along.0[0].1[tensor] {
            0 => Spacing::Repeated,
            step if step == x.dtype.item_bytes() as isize && is_aligned => Spacing::Packed,
            _ => Spacing::Strided,
        }
    }
}
