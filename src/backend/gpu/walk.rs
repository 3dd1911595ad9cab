//! The axes over which a kernel steps through `N` strided tensors. The kernels' half is `walk.cuh`.

use crate::tensor::{MAX_RANK, Tensor};

/// One more than a tensor's rank, so that a block can be walked as well.
const MAX_AXES: usize = MAX_RANK + 1;

/// An axis's size, and each tensor's stride along it in bytes.
pub type Step<const N: usize> = (usize, [isize; N]);

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Axis {
    size: usize,
    magic: u32,
    shift: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Walk<const N: usize> {
    /// The number of positions.
    pub count: usize,
    rank: usize,
    axes: [Axis; MAX_AXES],
    strides: [[isize; N]; MAX_AXES],
}

impl Axis {
    /// With these, `n / size` is `((n * magic >> 32) + n) >> shift` for any `n` under 2^31
    /// (Granlund and Montgomery, "Division by invariant integers using multiplication", 1994).
    fn new(size: usize) -> Self {
        let divisor = size.clamp(1, 1 << 31) as u64;
        let shift = divisor.next_power_of_two().ilog2();
        Self { size, magic: ((((1 << shift) - divisor) << 32) / divisor + 1) as u32, shift }
    }
}

/// The `Axis` of `walk.cuh`, for arguments that are put together as words.
pub fn axis_words(size: usize) -> [u64; 2] {
    let Axis { magic, shift, .. } = Axis::new(size);
    [size as u64, u64::from(magic) | u64::from(shift) << 32]
}

/// The tensor's stride along `axis`, in bytes. Along an axis of size 1 it is 0.
pub fn stride(tensor: &Tensor, axis: usize) -> isize {
    let layout = tensor.layout();
    if layout.shape[axis] > 1 {
        layout.strides[axis] * tensor.dtype().item_bytes() as isize
    } else {
        0
    }
}

impl<const N: usize> Walk<N> {
    /// Over `steps`, fastest first. Axes of size 1 go, and an axis that continues the one before it
    /// in every tensor joins that one, which leaves the order of the positions as it is.
    pub fn new(steps: impl IntoIterator<Item = Step<N>>) -> Self {
        let mut walk =
            Self { count: 1, rank: 0, axes: Default::default(), strides: [[0; N]; MAX_AXES] };
        for (size, strides) in steps.into_iter().filter(|step| step.0 != 1) {
            walk.count *= size;
            let continues = |&last: &usize| {
                let reach = walk.axes[last].size as isize;
                walk.strides[last].map(|stride| stride.wrapping_mul(reach)) == strides
            };
            match walk.rank.checked_sub(1).filter(continues) {
                Some(last) => walk.axes[last].size *= size,
                None => {
                    (walk.axes[walk.rank].size, walk.strides[walk.rank]) = (size, strides);
                    walk.rank += 1;
                }
            }
        }
        if walk.rank == 0 {
            (walk.rank, walk.axes[0].size) = (1, 1);
        }
        // The slowest axis is never divided by.
        walk.axes[..walk.rank - 1].iter_mut().for_each(|axis| *axis = Axis::new(axis.size));
        walk
    }

    /// Over `axes` of tensors that have the same sizes along them, in row-major order.
    pub fn over(tensors: [&Tensor; N], axes: impl DoubleEndedIterator<Item = usize>) -> Self {
        let size = |axis| tensors[0].layout().shape[axis];
        Self::new(axes.rev().map(|axis| (size(axis), tensors.map(|tensor| stride(tensor, axis)))))
    }

    /// Fastest first. There is at least one.
    pub fn steps(&self) -> impl Iterator<Item = Step<N>> + Clone {
        (0..self.rank).map(|axis| (self.axes[axis].size, self.strides[axis]))
    }

    pub fn fastest(&self) -> Step<N> {
        (self.axes[0].size, self.strides[0])
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    /// With each position along the fastest axis standing for `width` of them. The last may be short.
    pub fn in_packs(mut self, width: usize) -> Self {
        let (size, packs) = (self.axes[0].size, self.axes[0].size.div_ceil(width));
        self.count = self.count / size.max(1) * packs;
        self.axes[0] = Axis::new(packs);
        self.strides[0] = self.strides[0].map(|stride| stride.wrapping_mul(width as isize));
        self
    }
}
