//! An elementwise kernel: a loop over a [`Chunk`], and the dtypes that it needs there.

use tenon_base::DType;

use super::chunk::Chunk;
use crate::tier::Tier;

pub type Run = fn(Tier, &Chunk);
/// Replaces a count of items, which must be valid, and whole [`Several`](crate::simd::several::Several)s.
pub type InPlace = unsafe fn(Tier, *mut u8, usize);

#[derive(Clone)]
pub struct Kernel {
    pub(crate) run: Run,
    /// The same function of one float, for a fused chain.
    pub(crate) in_place: Option<InPlace>,
    pub(crate) inputs: [DType; 3],
    pub(crate) output: DType,
    /// Roughly, for one element.
    pub(crate) nanos: f32,
    /// Whether one input may have a stride of 0 along the rows, as a scalar or a column has.
    pub(super) takes_column: bool,
}

impl Kernel {
    /// One whose inputs and output all have `dtype`.
    pub(super) fn of(dtype: DType, nanos: f32, run: Run) -> Self {
        Self { run, in_place: None, inputs: [dtype; 3], output: dtype, nanos, takes_column: false }
    }
}

/// About what a costly op on floats takes for an element.
pub fn float_nanos(dtype: DType) -> f32 {
    if dtype == DType::F32 { 0.5 } else { 3.0 }
}

/// A loop that the compiler vectorises for each tier, and one that it can't.
macro_rules! kernel {
    (vector $($function:tt)*) => { |tier, chunk| tier.run(#[inline(always)] || kernel!(@ chunk, $($function)*)) };
    (scalar $($function:tt)*) => { |_, chunk| kernel!(@ chunk, $($function)*) };
    (@ $chunk:ident, |$a:ident: $A:ty| $body:expr) => { $chunk.map::<$A, $A, _, 1>(#[inline(always)] |$a, _, _| $body) };
    (@ $chunk:ident, |$a:ident, $b:ident: $A:ty| $body:expr) => { $chunk.map::<$A, $A, _, 2>(#[inline(always)] |$a, $b, _| $body) };
    (@ $chunk:ident, |$a:ident: $A:ty, $b:ident, $c:ident: $B:ty| $body:expr) => { $chunk.map::<$A, $B, _, 3>(#[inline(always)] |$a, $b, $c| $body) };
}
pub(super) use kernel;
