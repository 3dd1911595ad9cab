//! Writing very large results past the cache, which saves reading them first.

use tenon_base::{DType, Strided};

use crate::copy::copy;
use crate::element::{Bf16, Element, F16};
use crate::grid::Grid;
use crate::machine::Machine;
use crate::simd::stream::{self, LINE};
use crate::simd::{Simd, Single, Vector, with_simd};
use crate::tier::Tier;

/// A shorter row is mostly cache lines that it shares with others.
pub const SHORTEST_ROW_BYTES: usize = 4 * LINE;
/// The items that a cast converts at once: whole cache lines, even of 16 bits.
const RUN: usize = 32;

/// Whether an op touches so much memory that its result would leave the cache before its next use.
/// Other cores use the cache too, so it never holds as much as its size.
#[inline]
pub fn is_worth_streaming(cpu: &Machine, inputs: &[&Strided], result: &Strided) -> bool {
    let bytes =
        |x: &Strided| x.items().saturating_mul(x.dtype().item_bytes()).min(x.backing().block.bytes);
    let touched = || inputs.iter().map(|x| bytes(x)).fold(bytes(result), usize::saturating_add);
    outgrows_the_cache(cpu, bytes(result), touched)
}

/// The same, from the bytes that are written, and all that are touched.
#[inline]
pub fn outgrows_the_cache(cpu: &Machine, written: usize, touched: impl Fn() -> usize) -> bool {
    let cache = cpu.hardware.l3_bytes;
    stream::BYPASSES_CACHE && written >= cache / 4 && touched() >= cache / 3 * 2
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
        let are_slices = from.col_stride() == 1 && to.col_stride() == 1;
        if !self.streams || from == to || !are_slices || bytes < SHORTEST_ROW_BYTES {
            return copy(tier, from, to);
        }
        assert!((from.rows(), from.cols()) == (to.rows(), to.cols()));
        if from.dtype() != to.dtype() {
            return self.convert(tier, from, to);
        }
        for row in 0..to.rows() {
            // SAFETY: both rows have that many bytes, the grids are apart, and `drop` fences.
            unsafe { stream::copy(from.at(row, 0), to.at(row, 0), bytes) };
        }
    }

    /// Only the common casts stream, as each needs its own loop. The rows are slices.
    fn convert(&self, tier: Tier, from: Grid, to: Grid) {
        macro_rules! plain {
            ($S:ty, $T:ty) => {
                tier.run(
                    #[inline(always)]
                    || {
                        self.in_runs::<$S, $T>(
                            tier,
                            from,
                            to,
                            #[inline(always)]
                            |source, target| {
                                target
                                    .iter_mut()
                                    .zip(source)
                                    .for_each(|(target, source)| *target = source.to());
                            },
                        )
                    },
                )
            };
        }
        match (from.dtype(), to.dtype()) {
            _ if to.cols() < 8 * RUN => copy(tier, from, to),
            (DType::F32, DType::Bf16) => plain!(f32, Bf16),
            (DType::Bf16, DType::F32) => plain!(Bf16, f32),
            (DType::F32, DType::F64) => plain!(f32, f64),
            (DType::F64, DType::F32) => plain!(f64, f32),
            (DType::F32, DType::I32) => plain!(f32, i32),
            (DType::I32, DType::F32) => plain!(i32, f32),
            (DType::F32, DType::F16) | (DType::F16, DType::F32) => {
                with_simd!(tier, F32, |simd| self.convert_f16(tier, simd, from, to))
            }
            _ => copy(tier, from, to),
        }
    }

    fn convert_f16<V: Single>(&self, tier: Tier, simd: Simd<V>, from: Grid, to: Grid) {
        let vectors = || (0..RUN).step_by(V::LANES);
        // SAFETY: `simd` proves the CPU, and a run is whole vectors.
        simd.run(
            #[inline(always)]
            || unsafe {
                if to.dtype() == DType::F16 {
                    self.in_runs(
                        tier,
                        from,
                        to,
                        #[inline(always)]
                        |source: &[f32; RUN], target: &mut [F16; RUN]| {
                            for at in vectors() {
                                V::read(source.as_ptr().add(at))
                                    .write_f16(target.as_mut_ptr().add(at));
                            }
                        },
                    );
                } else {
                    self.in_runs(
                        tier,
                        from,
                        to,
                        #[inline(always)]
                        |source: &[F16; RUN], target: &mut [f32; RUN]| {
                            for at in vectors() {
                                V::read_f16(source.as_ptr().add(at))
                                    .write(target.as_mut_ptr().add(at));
                            }
                        },
                    );
                }
            },
        );
    }

    /// Converts whole cache lines in registers and streams them, and copies each row's ends.
    #[inline(always)]
    fn in_runs<S: Element, T: Element>(
        &self,
        tier: Tier,
        from: Grid,
        to: Grid,
        convert: impl Fn(&[S; RUN], &mut [T; RUN]),
    ) {
        for row in 0..to.rows() {
            let start = to.at::<T>(row, 0).align_offset(LINE).min(to.cols());
            let (runs, rest) = from.row::<S>(row)[start..].as_chunks();
            let mut target = to.at::<[T; RUN]>(row, start);
            for source in runs {
                let mut run = [T::default(); RUN];
                convert(source, &mut run);
                // SAFETY: the run is whole aligned lines inside the row, and `drop` fences.
                unsafe { stream::lines(run.as_ptr().cast(), target.cast(), size_of_val(&run)) };
                target = target.wrapping_add(1);
            }
            for cols in [0..start, to.cols() - rest.len()..to.cols()] {
                copy(tier, from.part(row..row + 1, cols.clone()), to.part(row..row + 1, cols));
            }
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
