//! Byte dot products on x86-64.

use std::arch::x86_64::*;

use super::super::{avx2, avx512};
use super::{Bytes, Dot};

isa!(AvxVnniIsa, 16, "avx2,fma,f16c,avxvnni");
isa!(Avx512VnniIsa, 32, "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni");

macro_rules! bytes {
    ($floats:ty, $raw:ty, $load:ident, $splat:ident, $and:ident, $or:ident, $right:ident, $left:ident) => {
        type Floats = $floats;
        type Bytes = $raw;
        type Sums = $raw;

        intrinsics! {
            unsafe fn read(from: *const u8) -> $raw { $load(from.cast()) }
            unsafe fn piece(bytes: $raw, right: usize, mask: u8) -> $raw {
                $and($right(bytes, _mm_cvtsi32_si128(right as i32)), $splat(i32::from_ne_bytes([mask; 4])))
            }
            unsafe fn or(a: $raw, b: $raw) -> $raw { $or(a, b) }
            unsafe fn widened(bytes: $raw, odd: bool) -> $raw {
                if odd { $and(bytes, $splat(0xff00_ff00u32 as i32)) } else { $left::<8>(bytes) }
            }
            unsafe fn start(correction: i32) -> $raw { $splat(correction) }
        }
    };
    (256) => {
        bytes!(avx2::F32, __m256i, _mm256_loadu_si256, _mm256_set1_epi32, _mm256_and_si256, _mm256_or_si256, _mm256_srl_epi32, _mm256_slli_epi16);
        intrinsics! {
            unsafe fn read_small(from: *const u8) -> avx2::F32 {
                avx2::F32(_mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(from.cast()))))
            }
        }
    };
    (512) => {
        bytes!(avx512::F32, __m512i, _mm512_loadu_si512, _mm512_set1_epi32, _mm512_and_si512, _mm512_or_si512, _mm512_srl_epi32, _mm512_slli_epi16);
        intrinsics! {
            unsafe fn read_small(from: *const u8) -> avx512::F32 {
                avx512::F32(_mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast()))))
            }
        }
    };
}

/// Keeps the steps of a tile in their order. Integer sums may be regrouped, and the optimiser does
/// so in a way that spills most of the tile, at half the speed.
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

/// `maddubs` saturates a pair of products at 16 bits, which 8-bit weights would pass.
pub struct Avx2;

impl Dot for Avx2 {
    type Isa = avx2::Avx2;
    const ROWS: usize = 4;
    const BYTES: Bytes = Bytes::Widened;
    const HALVES: bool = true;
    bytes!(256);
    intrinsics! {
        unsafe fn step(wide: bool, sums: __m256i, weights: __m256i, words: *const i32, index: usize) -> __m256i {
            let activations = _mm256_set1_epi32(*words.add(index));
            in_order_256(if wide {
                _mm256_add_epi32(sums, _mm256_madd_epi16(weights, activations))
            } else {
                _mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, activations))
            })
        }
        unsafe fn finish(wide: bool, sums: __m256i, _correction: i32) -> avx2::F32 {
            avx2::F32(_mm256_cvtepi32_ps(if wide { sums } else { _mm256_madd_epi16(sums, _mm256_set1_epi16(1)) }))
        }
    }
}

/// As [`Avx2`], at twice the width.
pub struct Avx512;

impl Dot for Avx512 {
    type Isa = avx512::Avx512;
    const ROWS: usize = 6;
    const BYTES: Bytes = Bytes::Widened;
    const HALVES: bool = true;
    bytes!(512);
    intrinsics! {
        unsafe fn step(wide: bool, sums: __m512i, weights: __m512i, words: *const i32, index: usize) -> __m512i {
            let activations = _mm512_set1_epi32(*words.add(index));
            in_order_512(if wide {
                _mm512_add_epi32(sums, _mm512_madd_epi16(weights, activations))
            } else {
                _mm512_add_epi16(sums, _mm512_maddubs_epi16(weights, activations))
            })
        }
        unsafe fn finish(wide: bool, sums: __m512i, _correction: i32) -> avx512::F32 {
            avx512::F32(_mm512_cvtepi32_ps(if wide { sums } else { _mm512_madd_epi16(sums, _mm512_set1_epi16(1)) }))
        }
    }
}

pub struct AvxVnni;

impl Dot for AvxVnni {
    type Isa = AvxVnniIsa;
    const ROWS: usize = 5;
    const BYTES: Bytes = Bytes::Unsigned;
    bytes!(256);
    intrinsics! {
        unsafe fn step(_wide: bool, sums: __m256i, weights: __m256i, words: *const i32, index: usize) -> __m256i {
            in_order_256(_mm256_dpbusd_avx_epi32(sums, weights, _mm256_set1_epi32(*words.add(index))))
        }
        unsafe fn finish(_wide: bool, sums: __m256i, _correction: i32) -> avx2::F32 { avx2::F32(_mm256_cvtepi32_ps(sums)) }
    }
}

pub struct Avx512Vnni;

impl Dot for Avx512Vnni {
    type Isa = Avx512VnniIsa;
    const ROWS: usize = 6;
    const BYTES: Bytes = Bytes::Unsigned;
    bytes!(512);
    intrinsics! {
        unsafe fn step(_wide: bool, sums: __m512i, weights: __m512i, words: *const i32, index: usize) -> __m512i {
            in_order_512(_mm512_dpbusd_epi32(sums, weights, _mm512_set1_epi32(*words.add(index))))
        }
        unsafe fn finish(_wide: bool, sums: __m512i, _correction: i32) -> avx512::F32 { avx512::F32(_mm512_cvtepi32_ps(sums)) }
    }
}
