//! Reading and writing a strided view of a flat array. MLX's arrays never change, so a write gives
//! a new one, in the old one's memory if nothing else needs that.

use super::graph::{Array, integers};
use super::host::held_as;
use super::table::Operation;
use crate::tensor::Tensor;

/// A tensor's place among the elements of its storage's array, in the terms that MLX takes.
pub struct View {
    /// An axis that repeats has size 1.
    pub shape: Vec<usize>,
    strides: Vec<usize>,
    /// Of the lowest element.
    offset: usize,
    /// The axes that really run backwards.
    flipped: Vec<usize>,
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl View {
    /// The tensor is not empty.
    pub fn of(tensor: &Tensor) -> Self {
        let layout = tensor.layout();
        let mut shape = held_as(tensor.dtype(), &layout.shape).1;
        let words = shape.get(tensor.rank()).copied().unwrap_or(1);
        let (mut strides, mut flipped) = (vec![1; shape.len()], Vec::new());
        let (mut offset, mut dense) = (layout.offset as usize * words, words);
        for axis in (0..tensor.rank()).rev() {
            let stride = layout.strides[axis];
            if stride == 0 || shape[axis] == 1 {
                // Any stride would do, and this one lets MLX see that a matrix needs no copy.
                (shape[axis], strides[axis]) = (1, dense.min(i32::MAX as usize));
                continue;
            }
            strides[axis] = stride.unsigned_abs() * words;
            dense = shape[axis] * strides[axis];
            if stride < 0 {
                offset -= (shape[axis] - 1) * strides[axis];
                flipped.push(axis);
            }
        }
        Self { shape, strides, offset, flipped }
    }

    fn flip<'g>(&self, x: Array<'g>) -> Array<'g> {
        // Few of MLX's kernels are written with negative strides in mind.
        if self.flipped.is_empty() {
            x
        } else {
            x.with(Operation::Flip, &self.flipped).contiguous()
        }
    }

    /// `flat` has one axis, and no gaps in memory.
    pub fn read<'g>(&self, flat: Array<'g>) -> Array<'g> {
        let numbers = [&self.shape[..], &self.strides, &[self.offset]].concat();
        self.flip(flat.with(Operation::AsStrided, &numbers))
    }

    /// `whole` with `value`, which has the view's shape, in the view's place.
    pub fn write<'g>(&self, whole: Array<'g>, value: Array<'g>) -> Array<'g> {
        let mut order: Vec<_> = (0..self.shape.len()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis]));
        let value = self.flip(value).transpose(&order);
        // Sizes and strides from the slowest to the fastest, with those that run on merged.
        let mut axes: Vec<(usize, usize)> = Vec::new();
        for (size, stride) in order.iter().map(|&axis| (self.shape[axis], self.strides[axis])) {
            match axes.last_mut() {
                _ if size == 1 => {}
                Some(outer) if outer.1 == size * stride => *outer = (outer.0 * size, stride),
                _ => axes.push((size, stride)),
            }
        }
        if axes.is_empty() {
            axes.push((1, 1));
        }
        let (graph, total) = (whole.graph, whole.elements());
        if let Some([extents, starts, stops, steps]) = self.as_slice(&axes, total) {
            let sizes: Vec<_> = axes.iter().map(|axis| axis.0).collect();
            let inputs = [whole.reshape(&extents), value.reshape(&sizes)];
            let bounds = integers(&[starts, stops, steps].concat());
            return graph.apply(Operation::SliceUpdate, &inputs, &bounds, 0.0);
        }
        let mut places = graph.count_to(1) + self.offset as i128;
        for (size, stride) in axes {
            places =
                places.reshape(&[places.elements(), 1]) + graph.count_to(size) * stride as i128;
        }
        let inputs = [whole, places, value].map(|x| x.reshape(&[x.elements()]));
        graph.apply(Operation::PutAlong, &inputs, &[0], 0.0)
    }

    /// A shape for `total` elements of which the view is a slice, and that slice's starts, stops and
    /// steps. Diagonals, and rows that are out of step with the storage, have none.
    fn as_slice(&self, axes: &[(usize, usize)], total: usize) -> Option<[Vec<usize>; 4]> {
        let (mut lists, mut outer) = (<[Vec<usize>; 4]>::default(), total);
        for (i, &(size, stride)) in axes.iter().enumerate() {
            let pitch = if i + 1 == axes.len() { 1 } else { gcd(outer, stride) };
            let (extent, start, step) =
                (outer / pitch, self.offset % outer / pitch, stride / pitch);
            let stop = start + (size - 1) * step + 1;
            if stop > extent {
                return None;
            }
            lists.iter_mut().zip([extent, start, stop, step]).for_each(|(list, n)| list.push(n));
            outer = pitch;
        }
        Some(lists)
    }
}
