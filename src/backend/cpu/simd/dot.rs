//! Integer dot products of four bytes a lane, for quantized weights.
//!
//! Each lane belongs to one row of weights. A step multiplies its four weights by the same four
//! activations, which are within ±127, and eight steps cover a block of 32.

use super::portable::{self, Array};
use super::{Isa, Single};

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub enum Bytes {
    Signed,
    /// Stored with 128 added.
    Unsigned,
    /// As 16-bit numbers, 256 times too large: a step for the even bytes of a lane, and one for the
    /// odd. The activations are 16-bit too, in that order.
    Widened,
}

/// `WIDE` says that weights have 8 bits rather than 4. All methods need a CPU with `Isa`.
#[allow(clippy::missing_safety_doc)]
pub trait Dot: 'static {
    type Isa: Isa;
    type Floats: Single;
    /// Four bytes for each lane of `Floats`.
    type Bytes: Copy;
    type Sums: Copy;

    /// How many rows of activations a tile has.
    const ROWS: usize;
    /// How 8-bit weights are multiplied. 4-bit ones are always stored with 8 added.
    const BYTES: Bytes;

    unsafe fn read(from: *const u8) -> Self::Bytes;
    unsafe fn splat(four: i32) -> Self::Bytes;
    /// The low or high four bits of each byte.
    unsafe fn nibbles(bytes: Self::Bytes, high: bool) -> Self::Bytes;
    /// The even or odd bytes, for [`Bytes::Widened`].
    unsafe fn widened(_bytes: Self::Bytes, _odd: bool) -> Self::Bytes {
        unreachable!("this tier multiplies bytes as they are")
    }
    /// Sums that begin at `correction`, as encoded by [`correction`](Self::correction).
    unsafe fn start<const WIDE: bool>(correction: i32) -> Self::Sums;
    unsafe fn step<const WIDE: bool>(
        sums: Self::Sums,
        weights: Self::Bytes,
        activations: Self::Bytes,
    ) -> Self::Sums;
    unsafe fn finish<const WIDE: bool>(sums: Self::Sums) -> Self::Floats;

    /// What cancels the number added to each weight, for a block whose activations sum to `sum`.
    fn correction(wide: bool, sum: i32) -> i32 {
        match (wide, Self::BYTES) {
            (false, _) => -8 * sum,
            (true, Bytes::Unsigned) => -128 * sum,
            (true, _) => 0,
        }
    }
}

pub struct Portable;

impl Dot for Portable {
    type Isa = portable::Baseline;
    type Floats = portable::F32;
    type Bytes = [i8; 16];
    /// One for each byte, which compilers vectorise well.
    type Sums = [i32; 16];
    const ROWS: usize = 2;
    const BYTES: Bytes = Bytes::Signed;

    intrinsics! {
        unsafe fn read(from: *const u8) -> [i8; 16] { from.cast::<[i8; 16]>().read() }
        unsafe fn splat(four: i32) -> [i8; 16] { std::mem::transmute::<[i32; 4], [i8; 16]>([four; 4]) }
        unsafe fn nibbles(bytes: [i8; 16], high: bool) -> [i8; 16] { bytes.map(|byte| if high { byte >> 4 } else { byte } & 15) }
    }

    #[inline(always)]
    unsafe fn start<const WIDE: bool>(correction: i32) -> [i32; 16] {
        [correction / 4; 16]
    }

    #[inline(always)]
    unsafe fn step<const WIDE: bool>(
        sums: [i32; 16],
        weights: [i8; 16],
        activations: [i8; 16],
    ) -> [i32; 16] {
        std::array::from_fn(|i| {
            sums[i] + i32::from(i16::from(weights[i]) * i16::from(activations[i]))
        })
    }

    #[inline(always)]
    unsafe fn finish<const WIDE: bool>(sums: [i32; 16]) -> portable::F32 {
        Array(std::array::from_fn(|lane| sums[4 * lane..][..4].iter().sum::<i32>() as f32))
    }
}

/// The three methods that depend on `WIDE`, from their bodies.
macro_rules! accumulation {
    (|$correction:ident| $start:expr, |$sums:ident, $weights:ident, $activations:ident| $step:expr, |$total:ident| $finish:expr $(,)?) => {
        #[inline(always)]
        unsafe fn start<const WIDE: bool>($correction: i32) -> Self::Sums {
            // SAFETY: the caller vouches for the CPU.
            unsafe { $start }
        }

        #[inline(always)]
        unsafe fn step<const WIDE: bool>(
            $sums: Self::Sums,
            $weights: Self::Bytes,
            $activations: Self::Bytes,
        ) -> Self::Sums {
            // SAFETY: the caller vouches for the CPU.
            unsafe { $step }
        }

        #[inline(always)]
        unsafe fn finish<const WIDE: bool>($total: Self::Sums) -> Self::Floats {
            // SAFETY: the caller vouches for the CPU.
            unsafe { $finish }
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use std::arch::x86_64::*;

    use super::super::{avx2, avx512};
    use super::{Bytes, Dot};

    isa!(AvxVnniIsa, 16, "avx2,fma,f16c,avxvnni");
    isa!(Avx512VnniIsa, 32, "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni");

    macro_rules! bytes {
        ($floats:ty, $raw:ty, $load:ident, $splat:ident, $and:ident, $right:ident, $left:ident) => {
            type Floats = $floats;
            type Bytes = $raw;
            type Sums = $raw;

            intrinsics! {
                unsafe fn read(from: *const u8) -> $raw { $load(from.cast()) }
                unsafe fn splat(four: i32) -> $raw { $splat(four) }
                unsafe fn nibbles(bytes: $raw, high: bool) -> $raw {
                    $and(if high { $right::<4>(bytes) } else { bytes }, $splat(0x0f0f_0f0f))
                }
                unsafe fn widened(bytes: $raw, odd: bool) -> $raw {
                    if odd { $and(bytes, $splat(0xff00_ff00u32 as i32)) } else { $left::<8>(bytes) }
                }
            }
        };
        (256) => {
            bytes!(
                avx2::F32,
                __m256i,
                _mm256_loadu_si256,
                _mm256_set1_epi32,
                _mm256_and_si256,
                _mm256_srli_epi16,
                _mm256_slli_epi16
            );
        };
        (512) => {
            bytes!(
                avx512::F32,
                __m512i,
                _mm512_loadu_si512,
                _mm512_set1_epi32,
                _mm512_and_si512,
                _mm512_srli_epi16,
                _mm512_slli_epi16
            );
        };
    }

    /// Keeps the steps of a tile in their order. Integer sums may be regrouped, and the optimiser
    /// does so in a way that spills most of the tile, at half the speed.
    macro_rules! in_order {
        ($name:ident, $raw:ty, $class:ident, $feature:literal) => {
            #[target_feature(enable = $feature)]
            #[inline]
            fn $name(mut sums: $raw) -> $raw {
                // SAFETY: there is no instruction.
                unsafe { std::arch::asm!("/* {} */", inout($class) sums, options(nomem, nostack, preserves_flags)) };
                sums
            }
        };
    }
    in_order!(in_order_256, __m256i, ymm_reg, "avx2");
    in_order!(in_order_512, __m512i, zmm_reg, "avx512f");

    /// With 4-bit weights a block's sums fit 16 bits: 16 products of at most 127 × 11 and 16 shares
    /// of the correction of at most 127 × 4 make 30480. So each half of a lane takes half of it.
    fn correction_in_halves(wide: bool, sum: i32) -> i32 {
        if wide { 0 } else { (u32::from((-4 * sum) as u16) * 0x1_0001) as i32 }
    }

    /// `maddubs` saturates a pair of products at 16 bits, which only 4-bit weights stay within.
    pub struct Avx2;

    impl Dot for Avx2 {
        type Isa = avx2::Avx2;
        const ROWS: usize = 4;
        const BYTES: Bytes = Bytes::Widened;
        bytes!(256);
        accumulation! {
            |correction| _mm256_set1_epi32(if WIDE { 0 } else { correction }),
            |sums, weights, activations| in_order_256(if WIDE {
                _mm256_add_epi32(sums, _mm256_madd_epi16(weights, activations))
            } else {
                _mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, activations))
            }),
            |sums| avx2::F32(_mm256_cvtepi32_ps(if WIDE { sums } else { _mm256_madd_epi16(sums, _mm256_set1_epi16(1)) })),
        }

        fn correction(wide: bool, sum: i32) -> i32 {
            correction_in_halves(wide, sum)
        }
    }

    /// As [`Avx2`], at twice the width.
    pub struct Avx512;

    impl Dot for Avx512 {
        type Isa = avx512::Avx512;
        const ROWS: usize = 6;
        const BYTES: Bytes = Bytes::Widened;
        bytes!(512);
        accumulation! {
            |correction| _mm512_set1_epi32(if WIDE { 0 } else { correction }),
            |sums, weights, activations| in_order_512(if WIDE {
                _mm512_add_epi32(sums, _mm512_madd_epi16(weights, activations))
            } else {
                _mm512_add_epi16(sums, _mm512_maddubs_epi16(weights, activations))
            }),
            |sums| avx512::F32(_mm512_cvtepi32_ps(if WIDE { sums } else { _mm512_madd_epi16(sums, _mm512_set1_epi16(1)) })),
        }

        fn correction(wide: bool, sum: i32) -> i32 {
            correction_in_halves(wide, sum)
        }
    }

    pub struct AvxVnni;

    impl Dot for AvxVnni {
        type Isa = AvxVnniIsa;
        const ROWS: usize = 5;
        const BYTES: Bytes = Bytes::Unsigned;
        bytes!(256);
        accumulation! {
            |correction| _mm256_set1_epi32(correction),
            |sums, weights, activations| in_order_256(_mm256_dpbusd_avx_epi32(sums, weights, activations)),
            |sums| avx2::F32(_mm256_cvtepi32_ps(sums)),
        }
    }

    pub struct Avx512Vnni;

    impl Dot for Avx512Vnni {
        type Isa = Avx512VnniIsa;
        const ROWS: usize = 6;
        const BYTES: Bytes = Bytes::Unsigned;
        bytes!(512);
        accumulation! {
            |correction| _mm512_set1_epi32(correction),
            |sums, weights, activations| in_order_512(_mm512_dpbusd_epi32(sums, weights, activations)),
            |sums| avx512::F32(_mm512_cvtepi32_ps(sums)),
        }
    }
}

#[cfg(target_arch = "aarch64")]
pub mod arm {
    use std::arch::aarch64::*;

    use super::super::neon;
    use super::{Bytes, Dot};

    isa!(DotprodIsa, 32, "neon,dotprod");

    macro_rules! bytes {
        () => {
            type Floats = neon::F32;
            type Bytes = int8x16_t;
            const BYTES: Bytes = Bytes::Signed;

            intrinsics! {
                unsafe fn read(from: *const u8) -> int8x16_t { vld1q_s8(from.cast()) }
                unsafe fn splat(four: i32) -> int8x16_t { vreinterpretq_s8_s32(vdupq_n_s32(four)) }
                unsafe fn nibbles(bytes: int8x16_t, high: bool) -> int8x16_t {
                    if high { vreinterpretq_s8_u8(vshrq_n_u8::<4>(vreinterpretq_u8_s8(bytes))) } else { vandq_s8(bytes, vdupq_n_s8(15)) }
                }
            }
        };
    }

    pub struct Neon;

    impl Dot for Neon {
        type Isa = neon::Neon;
        /// Two sums for each row of weights.
        type Sums = [int32x4_t; 2];
        const ROWS: usize = 4;
        bytes!();
        accumulation! {
            |correction| [vdupq_n_s32(correction / 2); 2],
            |sums, weights, activations| [
                vpadalq_s16(sums[0], vmull_s8(vget_low_s8(weights), vget_low_s8(activations))),
                vpadalq_s16(sums[1], vmull_high_s8(weights, activations)),
            ],
            |sums| neon::F32(vcvtq_f32_s32(vpaddq_s32(sums[0], sums[1]))),
        }
    }

    /// The intrinsic for `sdot` is not stable.
    #[target_feature(enable = "neon,dotprod")]
    #[inline]
    fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
        // SAFETY: only registers are involved, and the feature is enabled.
        unsafe {
            std::arch::asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags));
        }
        sums
    }

    pub struct Dotprod;

    impl Dot for Dotprod {
        type Isa = DotprodIsa;
        type Sums = int32x4_t;
        const ROWS: usize = 6;
        bytes!();
        accumulation! {
            |correction| vdupq_n_s32(correction),
            |sums, weights, activations| sdot(sums, weights, activations),
            |sums| neon::F32(vcvtq_f32_s32(sums)),
        }
    }
}
