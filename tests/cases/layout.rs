//! Puts an array on a backend as a strided view of a larger buffer, using only the public views.

use tenon::ffi::DType;

use crate::common::abi::{Backend, Result, Tensor};
use crate::common::array::{count, dense_strides, positions};
use crate::common::number::Facts;
use crate::common::rng::Rng;

/// Items before and after the view. Odd, so that the view is off every vector's alignment.
const GUARD_ITEMS: usize = 67;

#[derive(Clone, Debug)]
pub struct Layout {
    /// The axes from the slowest in memory to the fastest.
    order: Vec<usize>,
    steps: Vec<i64>,
    /// Unused positions at each end of each axis.
    margins: Vec<usize>,
}

pub struct Placed {
    pub view: Tensor,
    buffer: Tensor,
    /// What the buffer held at first.
    image: Vec<u8>,
    /// Each item of the view, as a position in the buffer.
    items: Vec<usize>,
    item_bytes: usize,
}

/// The axes that a view may reorder or step along: all but an axis of blocks.
fn free_axes(dtype: DType, rank: usize) -> usize {
    rank - usize::from(dtype.has_blocks())
}

impl Layout {
    pub fn dense(rank: usize) -> Self {
        Self { order: (0..rank).collect(), steps: vec![1; rank], margins: vec![0; rank] }
    }

    /// Contiguous rows, or columns if `transposed`, perhaps with gaps between them.
    pub fn matrix(rng: &mut Rng, dtype: DType, rank: usize, transposed: bool) -> Self {
        let mut layout = Self::dense(rank);
        if transposed && rank >= 2 && !dtype.has_blocks() {
            layout.order.swap(rank - 2, rank - 1);
        }
        if let Some(&fastest) = layout.order.last() {
            layout.margins[fastest] = rng.below(2);
        }
        layout
    }

    pub fn random(rng: &mut Rng, dtype: DType, rank: usize) -> Self {
        let (mut layout, free) = (Self::dense(rank), free_axes(dtype, rank));
        layout.order[..free].copy_from_slice(&rng.permutation(free));
        if free > 0 {
            layout.steps[rng.below(free)] = -1;
            layout.steps[rng.below(free)] = rng.pick(&[1, -1, 2, -2]);
        }
        if rank > 0 {
            layout.margins[rng.below(rank)] = rng.below(2);
        }
        layout
    }

    /// `bytes` are the view's, in row-major order, and `filler` is every other byte of the buffer.
    pub fn place(
        &self,
        backend: Backend,
        (dtype, shape): (DType, &[usize]),
        bytes: &[u8],
        filler: u8,
    ) -> Result<Placed> {
        let (rank, block, item_bytes) = (shape.len(), dtype.item_length(), dtype.item_size());
        let unit = |axis: usize| if axis == rank - 1 { block } else { 1 };
        let sizes: Vec<_> = (0..rank).map(|axis| shape[axis] / unit(axis)).collect();
        let reach = |axis: usize| sizes[axis] * self.steps[axis].unsigned_abs() as usize;
        let room = |axis: usize| reach(axis) + 2 * self.margins[axis];
        let stored: Vec<_> = self.order.iter().map(|&axis| room(axis)).collect();
        let place_of: Vec<_> =
            (0..rank).map(|axis| self.order.iter().position(|&it| it == axis).unwrap()).collect();

        let start_of = |axis: usize| match self.steps[axis] {
            ..0 => self.margins[axis] + reach(axis).saturating_sub(1),
            _ => self.margins[axis],
        };
        let spacing = dense_strides(&stored);
        let first = (0..rank).map(|axis| start_of(axis) * spacing[place_of[axis]] as usize);
        let strides: Vec<_> = (0..rank).map(|i| spacing[place_of[i]] * self.steps[i]).collect();
        let items = positions(&sizes, &strides, GUARD_ITEMS + first.sum::<usize>());
        let length = count(&stored) + 2 * GUARD_ITEMS;
        let mut image = vec![filler; length * item_bytes];
        for (&item, bytes) in items.iter().zip(bytes.chunks(item_bytes)) {
            image[item * item_bytes..][..item_bytes].copy_from_slice(bytes);
        }

        let buffer = backend.upload(dtype, &[length * block], &image)?;
        let guard = (GUARD_ITEMS * block) as i64;
        let stored: Vec<_> = self.order.iter().map(|&axis| room(axis) * unit(axis)).collect();
        let mut view = buffer.slice(0, guard, -guard, 1)?.reshape(&stored)?.transpose(&place_of)?;
        for (axis, &step) in self.steps.iter().enumerate() {
            let start = (start_of(axis) * unit(axis)) as i64;
            let stop = start + shape[axis] as i64 * step;
            view = view.slice(axis, start, if stop < 0 { i64::MIN } else { stop }, step)?;
        }
        assert_eq!(view.shape(), shape, "{self:?}");
        Ok(Placed { view, buffer, image, items, item_bytes })
    }
}

impl Placed {
    pub fn is_unchanged(&self) -> Result<bool> {
        Ok(self.buffer.read()? == self.image)
    }

    /// The view's bytes, found without the library's help, or `None` if any other byte has changed.
    pub fn written(&self) -> Result<Option<Vec<u8>>> {
        let mut now = self.buffer.read()?;
        let mut inside = Vec::with_capacity(self.items.len() * self.item_bytes);
        for item in &self.items {
            let span = item * self.item_bytes..(item + 1) * self.item_bytes;
            inside.extend_from_slice(&now[span.clone()]);
            now[span.clone()].copy_from_slice(&self.image[span]);
        }
        Ok((now == self.image).then_some(inside))
    }
}
