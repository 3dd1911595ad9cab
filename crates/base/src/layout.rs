//! Where a tensor's items lie in its storage.

use std::ops::Range;

use crate::dims::{Dims, Shape};

/// Strides and the offset count items. Strides may be zero or negative.
#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    pub shape: Shape,
    pub strides: Dims<isize>,
    pub offset: isize,
}

impl Layout {
    /// Row-major with no gaps. The product of the non-zero sizes must fit an `isize`.
    #[inline(always)]
    pub fn dense(shape: Shape) -> Self {
        Self { shape, strides: shape.dense_strides(), offset: 0 }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Each axis's size and stride.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    #[inline]
    pub fn is_dense(&self) -> bool {
        let mut expected = 1;
        let packed = self.axes().rev().all(|(size, stride)| {
            let fits = size == 1 || stride == expected;
            expected *= size as isize;
            fits
        });
        packed || self.count() == 0
    }

    /// From the lowest item to just past the highest, or `None` if that overflows.
    #[inline]
    pub fn span(&self) -> Option<Range<isize>> {
        if self.count() == 0 {
            return Some(0..0);
        }
        let mut span = self.offset..self.offset.checked_add(1)?;
        for (size, stride) in self.axes() {
            let reach = stride.checked_mul(size as isize - 1)?;
            let end = if reach < 0 { &mut span.start } else { &mut span.end };
            *end = end.checked_add(reach)?;
        }
        Some(span)
    }

    /// False if every axis steps over all the finer ones. That is exact for the views that our ops
    /// make, and errs towards true for a host's interleaved strides.
    #[inline]
    pub fn may_overlap_itself(&self) -> bool {
        let steps = self.axes().filter(|axis| axis.0 > 1);
        let mut steps: Dims<_> =
            steps.map(|(size, stride)| (stride.unsigned_abs(), size)).collect();
        steps.sort_by_key(|&step| step);
        let mut reach = 0;
        self.count() > 0
            && steps.iter().any(|&(stride, size)| {
                let collides = stride <= reach;
                reach += stride * (size - 1);
                collides
            })
    }

    #[inline]
    pub fn permuted(&self, axes: &[usize]) -> Self {
        let shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        let strides = axes.iter().map(|&axis| self.strides[axis]).collect();
        Self { shape, strides, offset: self.offset }
    }

    /// `count` positions of `axis`, from `start`, `step` apart.
    #[inline]
    pub fn sliced(&self, axis: usize, start: usize, count: usize, step: isize) -> Self {
        let mut view = *self;
        view.shape[axis] = count;
        if view.count() > 0 {
            view.offset += start as isize * self.strides[axis];
            view.strides[axis] *= if count > 1 { step } else { 1 };
        }
        view
    }

    #[inline]
    pub fn with_unit_axis(&self, axis: usize) -> Self {
        let mut view = *self;
        view.shape.insert(axis, 1);
        view.strides.insert(axis, 0);
        view
    }

    /// The first position of `axis`, with that axis removed.
    #[inline]
    pub fn without_axis(&self, axis: usize) -> Self {
        let mut view = *self;
        view.shape.remove(axis);
        view.strides.remove(axis);
        view
    }

    /// With each broadcast axis cut to size 1.
    pub fn distinct(&self) -> Self {
        let cut = |(size, stride): (usize, isize)| if stride == 0 { size.min(1) } else { size };
        Self { shape: self.axes().map(cut).collect(), ..*self }
    }

    /// Repeated to `shape` by NumPy's rule, if it can be.
    #[inline]
    pub fn broadcast(&self, shape: &Shape) -> Option<Self> {
        let added = shape.len().checked_sub(self.shape.len())?;
        let mut strides = Dims::filled(0, shape.len());
        for (axis, (size, stride)) in self.axes().enumerate() {
            if size == shape[added + axis] {
                strides[added + axis] = stride;
            } else if size != 1 {
                return None;
            }
        }
        Some(Self { shape: *shape, strides, offset: self.offset })
    }

    /// The same items in row-major order under `shape`, which has as many, if strides can say so.
    pub fn reshaped(&self, shape: &Shape) -> Option<Self> {
        let mut view = Self { offset: self.offset, ..Self::dense(*shape) };
        if self.is_dense() {
            return Some(view);
        }
        // From the fastest axis up, each new axis is cut from a run of evenly spaced items, and a
        // run grows only by old axes that continue it.
        let mut old = self.axes().rev().filter(|axis| axis.0 > 1);
        let (mut left, mut step) = (1, 0isize);
        for (&size, stride) in shape.iter().zip(view.strides.iter_mut()).rev() {
            while left % size != 0 {
                let (old_size, old_stride) = old.next()?;
                if left == 1 {
                    step = old_stride;
                } else if step.checked_mul(left as isize) != Some(old_stride) {
                    return None;
                }
                left *= old_size;
            }
            *stride = step;
            left /= size;
            step = step.wrapping_mul(size as isize);
        }
        Some(view)
    }
}

/// The shape to which both broadcast, if there is one.
#[inline]
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return None;
        }
    }
    Some(shape)
}

/// A matrix of a storage's items.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region {
    pub offset: isize,
    /// A size and a stride.
    pub rows: (usize, isize),
    pub cols: (usize, isize),
}

impl Region {
    #[inline]
    pub fn items(&self) -> usize {
        self.rows.0 * self.cols.0
    }
}
