//! A tensor of indices as positions along an axis. They are checked where they lie, and converted a
//! few at a time as they are used, so narrow or broadcast indices take no more memory.

use std::mem::MaybeUninit;
use std::ops::Range;

use tenon_base::error::{Result, ensure};
use tenon_base::{DType, Strided};

use crate::element::{Element, with_type};
use crate::grid::{Grid, SINGLE, pieces};
use crate::walk::{Axis, Walk};

/// The positions that are converted at once.
const CHUNK: usize = 512;

pub struct Positions<'a> {
    indices: &'a Strided,
    walk: Walk<1>,
    /// That of the axis.
    size: usize,
    /// Every position is in it.
    pub reach: Range<usize>,
    /// All of them, if they are few. A kernel may go through those for each of many short rows.
    few: Vec<u64>,
}

impl<'a> Positions<'a> {
    /// Fails unless every index fits `axis` of `x`.
    pub fn new(indices: &'a Strided, x: &Strided, axis: usize) -> Result<Self> {
        let axes =
            || indices.layout().axes().map(|(size, stride)| Axis { size, strides: [stride] });
        let (walk, size) = (Walk::new(axes()), x.shape()[axis]);
        let mut positions = Self { indices, walk, size, reach: 0..0, few: Vec::new() };
        if walk.count() == 0 {
            return Ok(positions);
        }
        let distinct = Walk::new(axes().filter(|axis| axis.strides != [0])).in_memory_order();
        let (mut lowest, mut highest) = (usize::MAX, 0);
        with_type!(indices.dtype(), T in integer => for run in distinct.runs(0..distinct.count(), usize::MAX) {
            let row = Grid::of(indices, run.offsets[0], SINGLE, run.axis.extent(0));
            for index in (0..row.cols()).map(|col| row.get::<T>(0, col)) {
                let position = position(index, size);
                ensure!(position < size, Index, "index {} is out of range for axis {axis} of x, which is {}", { index }, x.shape());
                (lowest, highest) = (lowest.min(position), highest.max(position));
            }
        });
        positions.reach = lowest..highest + 1;
        if walk.count() <= CHUNK {
            let mut few = Vec::new();
            positions.each(0..walk.count(), |_, chunk| few.extend_from_slice(chunk));
            positions.few = few;
        }
        Ok(positions)
    }

    pub fn count(&self) -> usize {
        self.walk.count()
    }

    /// Gives the positions with these `numbers`, in row-major order, in chunks with their numbers.
    #[inline]
    pub fn each(&self, numbers: Range<usize>, mut body: impl FnMut(Range<usize>, &[u64])) {
        let mut room = [MaybeUninit::uninit(); CHUNK];
        for numbers in pieces(numbers, CHUNK) {
            let held = self.few.get(numbers.clone());
            body(numbers.clone(), held.unwrap_or_else(|| self.convert(numbers, &mut room)));
        }
    }

    fn convert<'r>(&self, numbers: Range<usize>, room: &'r mut [MaybeUninit<u64>]) -> &'r [u64] {
        let (room, size) = (&mut room[..numbers.len()], self.size);
        let (lowest, highest) = (self.reach.start, self.reach.end - 1);
        with_type!(self.indices.dtype(), T in integer => for run in self.walk.runs(numbers.clone(), usize::MAX) {
            let row = Grid::of(self.indices, run.offsets[0], SINGLE, run.axis.extent(0));
            for (col, slot) in room[run.first - numbers.start..][..row.cols()].iter_mut().enumerate() {
                // A host may have written the indices since they were checked.
                slot.write(position(row.get::<T>(0, col), size).max(lowest).min(highest) as u64);
            }
        });
        // SAFETY: the runs cover the numbers, so every slot has been written.
        unsafe { room.assume_init_ref() }
    }
}

/// At least `size` if the index is out of range.
#[inline(always)]
fn position<T: Element>(index: T, size: usize) -> usize {
    let index = index.to::<i64>();
    (if index < 0 && T::DTYPE != DType::U64 { index + size as i64 } else { index }) as usize
}
