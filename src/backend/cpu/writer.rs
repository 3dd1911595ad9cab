//! Writing very large results past the cache, which saves reading them first.

use super::Cpu;
use super::copy::copy;
use super::grid::Grid;
use super::simd::stream::{self, LINE};
use super::simd::{Simd, Vector};
use super::tier::Tier;
use crate::tensor::Tensor;

/// A shorter row is mostly cache lines that it shares with others.
const SHORTEST_ROW_BYTES: usize = 4 * LINE;

/// Whether an op touches so much memory that its result would leave the cache before its next use.
#[inline]
pub fn is_worth_streaming(cpu: &Cpu, inputs: &[&Tensor], result: &Tensor) -> bool {
    let bytes =
        |x: &Tensor| x.items().saturating_mul(x.dtype().item_bytes()).min(x.storage().block.bytes);
    let cache = cpu.hardware.l3_bytes;
    stream::BYPASSES_CACHE
        && bytes(result) >= cache / 4
        && inputs.iter().map(|x| bytes(x)).fold(bytes(result), usize::saturating_add) >= cache
}

/// A run of writes, which go past the cache if they are asked to and can.
pub struct Writer {
    streams: bool,
}

impl Writer {
    #[inline(always)]
    pub fn new(streams: bool) -> Self {
        Self { streams }
    }

    /// As [`Simd::map`]. The stores must come straight from the arithmetic: on Zen 4, streaming even
    /// a kibibyte at a time from a stage is slower than plain stores.
    #[inline(always)]
    pub fn map<V: Vector, const N: usize>(
        &self,
        simd: Simd<V>,
        inputs: [&[V::Lane]; N],
        output: &mut [V::Lane],
        function: impl FnMut([V; N]) -> V,
    ) {
        let streams = self.streams && size_of_val(output) >= SHORTEST_ROW_BYTES;
        // SAFETY: `drop` fences.
        unsafe { simd.map_or_stream(inputs, output, streams, function) }
    }

    /// As [`copy`].
    pub fn copy(&self, tier: Tier, from: Grid, to: Grid) {
        let (from, to) = from.flattened().zip(to.flattened()).unwrap_or((from, to));
        let bytes = to.cols() * to.dtype().item_bytes();
        let are_slices = from.has_rows_of(to.dtype()) && to.col_stride() == 1;
        if !self.streams || from == to || !are_slices || bytes < SHORTEST_ROW_BYTES {
            return copy(tier, from, to);
        }
        assert!((from.rows(), from.cols()) == (to.rows(), to.cols()));
        for row in 0..to.rows() {
            // SAFETY: both rows have that many bytes, the grids are apart, and `drop` fences.
            unsafe { stream::copy(from.at(row, 0), to.at(row, 0), bytes) };
        }
    }
}

impl Drop for Writer {
    #[inline(always)]
    fn drop(&mut self) {
        if self.streams {
            stream::fence();
        }
    }
}
