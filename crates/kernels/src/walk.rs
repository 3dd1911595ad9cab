//! Loops over the axes that several operands share. Axes that continue one another in memory are
//! joined, so the loop has as few levels as the strides allow.

use std::ops::Range;

use tenon_base::Dims;

use crate::grid::Extent;

#[derive(Clone, Copy)]
pub struct Axis<const N: usize> {
    pub size: usize,
    /// One for each operand.
    pub strides: [isize; N],
}

impl<const N: usize> Default for Axis<N> {
    fn default() -> Self {
        Self { size: 1, strides: [0; N] }
    }
}

impl<const N: usize> Axis<N> {
    #[inline]
    pub fn extent(&self, operand: usize) -> Extent {
        (self.size, self.strides[operand])
    }
}

/// Axes from the slowest to the fastest, none of size 1.
#[derive(Clone, Copy)]
pub struct Walk<const N: usize> {
    pub axes: Dims<Axis<N>>,
}

impl<const N: usize> Walk<N> {
    /// Visits positions in the row-major order of `axes`.
    #[inline]
    pub fn new(axes: impl IntoIterator<Item = Axis<N>>) -> Self {
        let mut merged = Dims::<Axis<N>>::default();
        for axis in axes.into_iter().filter(|axis| axis.size != 1) {
            let continues = |slower: &Axis<N>| {
                (0..N).all(|i| {
                    axis.strides[i].checked_mul(axis.size as isize) == Some(slower.strides[i])
                })
            };
            match merged.last_mut() {
                Some(slower) if continues(slower) => {
                    *slower = Axis { size: slower.size * axis.size, ..axis }
                }
                _ => merged.push(axis),
            }
        }
        Self { axes: merged }
    }

    /// Over `shape`, with each operand's strides for at least those axes.
    #[inline]
    pub fn over(shape: &[usize], strides: [&[isize]; N]) -> Self {
        Self::new(
            shape
                .iter()
                .enumerate()
                .map(|(axis, &size)| Axis { size, strides: strides.map(|all| all[axis]) }),
        )
    }

    /// The same positions, in the order that the first operand has in memory.
    pub fn in_memory_order(mut self) -> Self {
        self.axes.sort_by_key(|axis| std::cmp::Reverse(axis.strides[0].unsigned_abs()));
        Self::new(self.axes.iter().copied())
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.size).product()
    }

    /// Removes the fastest axis. With none left, that is one of size 1.
    #[inline]
    pub fn pop(&mut self) -> Axis<N> {
        self.axes.pop().unwrap_or_default()
    }

    /// Trades a short `axis`, which is not in the walk, for the walk's longest `eligible` one. A
    /// kernel that is called for every few items spends its time on the calls.
    pub fn trade_short(
        &mut self,
        axis: &mut Axis<N>,
        short: usize,
        eligible: impl Fn(&Axis<N>) -> bool,
    ) -> bool {
        if axis.size >= short {
            return false;
        }
        let longest =
            self.axes.iter_mut().filter(|other| eligible(other)).max_by_key(|other| other.size);
        longest
            .filter(|other| other.size > 2 * axis.size)
            .map(|other| std::mem::swap(other, axis))
            .is_some()
    }

    /// Each operand's offset at the position numbered `index`.
    #[inline]
    pub fn offsets(&self, mut index: usize) -> [isize; N] {
        let mut offsets = [0; N];
        for axis in self.axes.iter().rev() {
            let position;
            (index, position) =
                if index < axis.size { (0, index) } else { (index / axis.size, index % axis.size) };
            for (offset, stride) in offsets.iter_mut().zip(axis.strides) {
                *offset += position as isize * stride;
            }
        }
        offsets
    }

    /// The positions in `range`, as runs along the fastest axis of at most `longest`.
    #[inline]
    pub fn runs(&self, range: Range<usize>, longest: usize) -> impl Iterator<Item = Run<N>> {
        let fastest = self.axes.last().copied().unwrap_or_default();
        let mut first = range.start;
        std::iter::from_fn(move || {
            (first < range.end).then(|| {
                let size =
                    (fastest.size - first % fastest.size).min(range.end - first).min(longest);
                let run =
                    Run { first, offsets: self.offsets(first), axis: Axis { size, ..fastest } };
                first += size;
                run
            })
        })
    }
}

pub struct Run<const N: usize> {
    /// The number of its first position.
    pub first: usize,
    pub offsets: [isize; N],
    pub axis: Axis<N>,
}

impl<const N: usize> Run<N> {
    pub fn positions(&self) -> Range<usize> {
        self.first..self.first + self.axis.size
    }
}
