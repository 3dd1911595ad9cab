//! The byte dot products of x86-64, for AVX2 and AVX-512, with and without VNNI.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::super::{avx2, avx512};
use super::{Bytes, Dot, FromBytes, Rounded};

isa!(AvxVnniIsa, 16, "avx2,fma,f16c,avxvnni");
isa!(Avx512VnniIsa, 32, "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni");

intrinsics! {
    unsafe fn round(values: &[f32; 32], factor: f32) -> Rounded {
        let (factor, mut whole) = (_mm256_set1_ps(factor), [_mm256_setzero_si256(); 4]);
        for (i, whole) in whole.iter_mut().enumerate() {
            *whole = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(values.as_ptr().add(8 * i)), factor));
        }
        let bytes = _mm256_packs_epi16(_mm256_packs_epi32(whole[0], whole[1]), _mm256_packs_epi32(whole[2], whole[3]));
        let quants = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        let mut sums = _mm256_maddubs_epi16(_mm256_set1_epi8(1), quants);
        sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32::<0b01_00_11_10>(sums));
        sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32::<0b10_11_00_01>(sums));
        let sums = [_mm256_extract_epi32::<0>(sums), _mm256_extract_epi32::<4>(sums)];
        Rounded { quants: transmute::<__m256i, [i8; 32]>(quants), sums: transmute::<[i32; 2], [[i16; 2]; 2]>(sums) }
    }

    unsafe fn write_widened(quants: [i8; 32], to: *mut i16) {
        let order = _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15);
        for (half, quants) in transmute::<[i8; 32], [__m128i; 2]>(quants).into_iter().enumerate() {
            _mm256_storeu_si256(to.add(16 * half).cast(), _mm256_cvtepi8_epi16(_mm_shuffle_epi8(quants, order)));
        }
    }
}

impl FromBytes for avx2::F32 {
    intrinsics! {
        unsafe fn read_bytes(from: *const u8) -> Self { Self(_mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(from.cast())))) }
    }
}

impl FromBytes for avx512::F32 {
    intrinsics! {
        unsafe fn read_bytes(from: *const u8) -> Self { Self(_mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())))) }
    }
}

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
            unsafe fn round(values: &[f32; 32], factor: f32) -> Rounded { round(values, factor) }
            unsafe fn write_widened(quants: [i8; 32], to: *mut i16) { write_widened(quants, to) }
            unsafe fn start(correction: i32) -> $raw { $splat(correction) }
        }
    };
    (256) => {
        bytes!(avx2::F32, __m256i, _mm256_loadu_si256, _mm256_set1_epi32, _mm256_and_si256, _mm256_or_si256, _mm256_srl_epi32, _mm256_slli_epi16);
    };
    (512) => {
        bytes!(avx512::F32, __m512i, _mm512_loadu_si512, _mm512_set1_epi32, _mm512_and_si512, _mm512_or_si512, _mm512_srl_epi32, _mm512_slli_epi16);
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
