//! The order in which a program goes through its domain: two axes make the tiles, and the rest are
//! loops round them.
//!
//! A program that reduces nothing counts the fastest axis as reduced. What is the same all along it,
//! such as a function of a broadcast column, is then computed once for each row.

use std::cmp::Reverse;

use super::{Operand, Program};

/// The most rows of a program that a tile has.
const MAX_KEPT: usize = 1024;
/// A row of fewer blocks than this spends too long on a ragged end.
const FEW_BLOCKS: usize = 8;
/// A tile with fewer items spends most of its time on its set-up.
const FEW_ITEMS: usize = 256;
/// Of a tile in which an operand runs down the rows.
const CROSSED_WIDTH: usize = 64;
/// Of a tile whose columns are reduced. It leaves rows enough to make the f64 totals cheap.
const COLUMNS_WIDTH: usize = 512;

#[derive(Clone)]
pub struct Axis {
    pub size: usize,
    /// In items, for each operand.
    pub strides: Vec<isize>,
}

/// The axis of a tile that is not reduced.
#[derive(Clone, Copy, PartialEq)]
pub enum Kept {
    Rows,
    Cols,
    Neither,
}

pub struct Axes {
    /// The rows and the columns of tiles.
    pub tile: [Axis; 2],
    pub kept: Kept,
    /// The other axes, from the slowest to the fastest.
    outer: Vec<Axis>,
    reduced: Vec<Axis>,
    /// Whether rows are short, so that values are laid out to make each tile one long row.
    pub is_flat: bool,
    is_crossed: bool,
    /// The items in a block of a chain.
    block: usize,
}

/// Joins the axes that continue one another in every operand.
fn merged(axes: Vec<Axis>) -> Vec<Axis> {
    let mut all = Vec::<Axis>::new();
    for axis in axes {
        let continues = |slower: &Axis| {
            let mut pairs = axis.strides.iter().zip(&slower.strides);
            pairs.all(|(fast, &slow)| fast.checked_mul(axis.size as isize) == Some(slow))
        };
        match all.last_mut() {
            Some(slower) if continues(slower) => {
                *slower = Axis { size: slower.size * axis.size, ..axis }
            }
            _ => all.push(axis),
        }
    }
    all
}

impl Axes {
    pub fn new(program: &Program, operands: &[Operand], block: usize) -> Self {
        let single = Axis { size: 1, strides: vec![0; operands.len()] };
        let stride = |x: &Operand, axis: usize| {
            if x.layout.shape[axis] == 1 { 0 } else { x.layout.strides[axis] }
        };
        let numbers = (0..program.shape.len()).filter(|&axis| program.shape[axis] > 1);
        // Memory order is that of a result, or for a reduction, of its largest operand.
        let items = |&i: &usize| Reverse(operands[i].layout.distinct().count());
        let leader = match program.axes {
            0 => operands.len() - program.results.len(),
            _ => (0..operands.len()).min_by_key(items).unwrap_or(0),
        };
        let step = |axis: &Axis| axis.strides[leader].unsigned_abs().wrapping_sub(1);
        let [mut outer, mut reduced] = [0, 1].map(|bit| {
            let mut axes = Vec::new();
            for number in numbers.clone().filter(|axis| program.axes >> axis & 1 == bit) {
                let strides = operands.iter().map(|x| stride(x, number)).collect();
                let axis = Axis { size: program.shape[number], strides };
                axes.insert(axes.partition_point(|it| step(it) >= step(&axis)), axis);
            }
            merged(axes)
        });

        let by_columns = outer
            .last()
            .zip(reduced.last())
            .is_some_and(|(kept, line)| step(kept) < step(line) && line.strides[leader] != 0);
        let fastest = if program.axes == 0 || by_columns { &mut outer } else { &mut reduced };
        let cols = fastest.pop().unwrap_or(single.clone());
        let most_kept = outer.iter().map(|axis| axis.size).max().unwrap_or(1);
        let (kept, candidates) = if by_columns {
            (Kept::Cols, &mut reduced)
        } else if !reduced.is_empty() && most_kept * cols.size < 16 * FEW_ITEMS {
            (Kept::Neither, &mut reduced)
        } else {
            (Kept::Rows, &mut outer)
        };
        let crosses = |axis: &Axis| {
            axis.strides
                .iter()
                .zip(&cols.strides)
                .any(|(&down, along)| down == 1 && along.unsigned_abs() > 1)
        };
        let is_enough = |axis: &Axis| axis.size * cols.size >= FEW_ITEMS;
        let rows = (candidates.iter().rposition(|axis| crosses(axis) && is_enough(axis)))
            .or_else(|| candidates.iter().rposition(is_enough))
            .or_else(|| (0..candidates.len()).max_by_key(|&i| candidates[i].size))
            .map_or(single, |i| candidates.remove(i));
        let is_flat =
            rows.size > 1 && !cols.size.is_multiple_of(block) && cols.size < FEW_BLOCKS * block;
        Self {
            is_crossed: crosses(&rows),
            tile: [rows, cols],
            kept,
            outer,
            reduced,
            is_flat,
            block,
        }
    }

    /// Whether a tile can hold all that is reduced into each of its rows.
    pub fn has_whole_rows(&self) -> bool {
        self.kept == Kept::Rows && self.reduced.is_empty()
    }

    /// An operand's stride along the kept axis of a tile.
    pub fn kept_stride(&self, operand: usize) -> isize {
        match self.kept {
            Kept::Rows => self.tile[0].strides[operand],
            Kept::Cols => self.tile[1].strides[operand],
            Kept::Neither => 0,
        }
    }

    fn kept_and_reduced(&self) -> [impl Iterator<Item = &Axis>; 2] {
        let (kept, reduced): (&[Axis], &[Axis]) = match self.kept {
            Kept::Rows => self.tile.split_at(1),
            Kept::Cols => (&self.tile[1..], &self.tile[..1]),
            Kept::Neither => (&[], &self.tile),
        };
        [self.outer.iter().chain(kept), self.reduced.iter().chain(reduced)]
    }

    /// Whether an operand changes along a kept axis, and along a reduced one.
    pub fn changes(&self, operand: usize) -> [bool; 2] {
        self.kept_and_reduced().map(|mut axes| axes.any(|axis| axis.strides[operand] != 0))
    }

    /// The elements that go into each result of a reduction.
    pub fn terms(&self) -> usize {
        let [_, reduced] = self.kept_and_reduced();
        reduced.map(|axis| axis.size).product()
    }

    /// The rows and columns of a tile of about `items`.
    pub fn tile_size(&self, items: usize, needs_whole_rows: bool) -> [usize; 2] {
        let [rows, cols] = self.tile.each_ref().map(|axis| axis.size);
        let width = match self.kept {
            _ if needs_whole_rows || self.is_flat => cols,
            Kept::Cols => COLUMNS_WIDTH,
            _ if self.is_crossed => CROSSED_WIDTH.max(items / rows).next_multiple_of(self.block),
            _ => items,
        };
        let width = width.min(cols);
        let mut height =
            (items / width).clamp(1, if self.kept == Kept::Rows { MAX_KEPT } else { usize::MAX });
        if self.is_flat {
            // A power of two leaves the least of a ragged end.
            height = 1 << height.ilog2();
        }
        [height.min(rows), width]
    }
}

/// One level of the loops over tiles.
struct Loop {
    count: usize,
    /// In bytes, for each operand.
    strides: Vec<isize>,
    /// The axis of the tile that it moves along, if any.
    cuts: Option<usize>,
}

/// Tiles are numbered so that those of one *unit*, which go into the same results, come together.
pub struct Tiling {
    /// From the fastest to the slowest.
    loops: Vec<Loop>,
    pub size: [usize; 2],
    whole: [usize; 2],
    pub kept: Kept,
    pub units: usize,
    pub tiles_per_unit: usize,
}

impl Tiling {
    pub fn new(axes: &Axes, operands: &[Operand], size: [usize; 2], reduces: bool) -> Self {
        let [kept, reduced] = axes.kept_and_reduced().map(|group| {
            let level = |axis: &Axis| {
                let cuts = axes.tile.iter().position(|it| std::ptr::eq(it, axis));
                let step = cuts.map_or(1, |i| size[i]);
                let bytes = |(&stride, x): (&isize, &Operand)| {
                    stride.wrapping_mul((step * x.dtype.item_bytes()) as isize)
                };
                let strides = axis.strides.iter().zip(operands).map(bytes).collect();
                Loop { count: axis.size.div_ceil(step), strides, cuts }
            };
            group.map(level).filter(|level| level.count > 1).collect::<Vec<_>>()
        });
        let [outer, inner] =
            [&kept, &reduced].map(|loops| loops.iter().map(|it| it.count).product());
        let (units, tiles_per_unit) = if reduces { (outer, inner) } else { (outer * inner, 1) };
        let loops = kept.into_iter().chain(reduced).rev().collect();
        let whole = axes.tile.each_ref().map(|axis| axis.size);
        Self { loops, size, whole, kept: axes.kept, units, tiles_per_unit }
    }

    /// Moves the operands' addresses from their starts to a tile, and gives its size.
    #[inline]
    pub fn seek(&self, mut tile: usize, addresses: &mut [*mut u8]) -> [usize; 2] {
        let mut size = self.size;
        for level in &self.loops {
            let position;
            (tile, position) = if tile < level.count {
                (0, tile)
            } else {
                (tile / level.count, tile % level.count)
            };
            for (address, stride) in addresses.iter_mut().zip(&level.strides) {
                *address = address.wrapping_offset(position as isize * stride);
            }
            if let Some(axis) = level.cuts {
                size[axis] = size[axis].min(self.whole[axis] - position * size[axis]);
            }
        }
        size
    }

    /// How many of a program's rows a tile of this size has.
    #[inline]
    pub fn kept_of(&self, size: [usize; 2]) -> usize {
        match self.kept {
            Kept::Rows => size[0],
            Kept::Cols => size[1],
            Kept::Neither => 1,
        }
    }
}
