//! Byte dot products on 64-bit Arm. The intrinsics for `sdot` and `smmla` are not stable.

use std::arch::aarch64::*;
use std::arch::asm;

use super::super::neon;
use super::{Bytes, Dot, FromBytes, Rounded};

isa!(DotprodIsa, 32, "neon,dotprod");
isa!(I8mmIsa, 32, "neon,dotprod,i8mm");

impl FromBytes for neon::F32 {
    intrinsics! {
        unsafe fn read_bytes(from: *const u8) -> Self {
            let bytes = vcreate_s8(from.cast::<u32>().read_unaligned().into());
            Self(vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes)))))
        }
    }
}

macro_rules! bytes {
    () => {
        type Floats = neon::F32;
        type Bytes = int8x16_t;
        const BYTES: Bytes = Bytes::Signed;

        intrinsics! {
            unsafe fn read(from: *const u8) -> int8x16_t { vld1q_s8(from.cast()) }
            unsafe fn piece(bytes: int8x16_t, right: usize, mask: u8) -> int8x16_t {
                let moved = vshlq_u8(vreinterpretq_u8_s8(bytes), vdupq_n_s8(-(right as i8)));
                vreinterpretq_s8_u8(if mask == u8::MAX >> right { moved } else { vandq_u8(moved, vdupq_n_u8(mask)) })
            }
            unsafe fn or(a: int8x16_t, b: int8x16_t) -> int8x16_t { vorrq_s8(a, b) }
            unsafe fn round(values: &[f32; 32], factor: f32) -> Rounded {
                let mut rounded = Rounded { quants: [0; 32], sums: [[0; 2]; 2] };
                for half in 0..2 {
                    let mut whole = [vdupq_n_s16(0); 4];
                    for (i, whole) in whole.iter_mut().enumerate() {
                        let scaled = vmulq_n_f32(vld1q_f32(values.as_ptr().add(16 * half + 4 * i)), factor);
                        *whole = vreinterpretq_s16_s32(vcvtnq_s32_f32(scaled));
                    }
                    let (low, high) = (vuzp1q_s16(whole[0], whole[1]), vuzp1q_s16(whole[2], whole[3]));
                    let quants = vuzp1q_s8(vreinterpretq_s8_s16(low), vreinterpretq_s8_s16(high));
                    vst1q_s8(rounded.quants.as_mut_ptr().add(16 * half), quants);
                    rounded.sums[half][0] = vaddlvq_s8(quants);
                }
                rounded
            }
        }
    };
}

pub struct Neon;

impl Dot for Neon {
    type Isa = neon::Neon;
    /// For each row of weights, two sums of 32 bits if `wide`, else four of 16.
    type Sums = [int32x4_t; 2];
    const ROWS: usize = 4;
    bytes!();
    intrinsics! {
        unsafe fn start(_correction: i32) -> Self::Sums { [vdupq_n_s32(0); 2] }
        unsafe fn step(wide: bool, sums: Self::Sums, weights: int8x16_t, words: *const i32, index: usize) -> Self::Sums {
            let activations = vreinterpretq_s8_s32(vld1q_dup_s32(words.add(index)));
            let (low, high) = (vmull_s8(vget_low_s8(weights), vget_low_s8(activations)), vmull_high_s8(weights, activations));
            if wide {
                [vpadalq_s16(sums[0], low), vpadalq_s16(sums[1], high)]
            } else {
                [add_halves(sums[0], low), add_halves(sums[1], high)]
            }
        }
        unsafe fn finish(wide: bool, sums: Self::Sums, correction: i32) -> neon::F32 {
            let [low, high] = if wide { sums } else {
                [vpaddlq_s16(vreinterpretq_s16_s32(sums[0])), vpaddlq_s16(vreinterpretq_s16_s32(sums[1]))]
            };
            neon::F32(vcvtq_f32_s32(vaddq_s32(vpaddq_s32(low, high), vdupq_n_s32(correction))))
        }
    }
}

/// The barrier keeps the optimiser from regrouping a tile's sums, which would spill them.
#[target_feature(enable = "neon")]
#[inline]
fn add_halves(sums: int32x4_t, products: int16x8_t) -> int32x4_t {
    let mut sums = vaddq_s16(vreinterpretq_s16_s32(sums), products);
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {:v} */", inout(vreg) sums, options(nomem, nostack, preserves_flags)) };
    vreinterpretq_s32_s16(sums)
}

/// Adds the products of each lane of `weights` with lane `LANE` of `words`.
#[target_feature(enable = "neon,dotprod")]
#[inline]
fn sdot<const LANE: usize>(mut sums: int32x4_t, weights: int8x16_t, words: int32x4_t) -> int32x4_t {
    // SAFETY: only registers are involved, and the feature is enabled.
    unsafe {
        asm!("sdot {:v}.4s, {:v}.16b, {:v}.4b[{}]", inout(vreg) sums, in(vreg) weights, in(vreg) words, const LANE, options(nomem, nostack, preserves_flags));
    }
    sums
}

/// Adds the products of each half of `a` with each half of `b`.
#[target_feature(enable = "neon,i8mm")]
#[inline]
fn smmla(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: only registers are involved, and the feature is enabled.
    unsafe {
        asm!("smmla {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(nomem, nostack, preserves_flags));
    }
    sums
}

macro_rules! by_sdot {
    () => {
        type Sums = int32x4_t;
        bytes!();
        intrinsics! {
            unsafe fn start(correction: i32) -> int32x4_t { vdupq_n_s32(correction) }
            unsafe fn step(_wide: bool, sums: int32x4_t, weights: int8x16_t, words: *const i32, index: usize) -> int32x4_t {
                let words = vld1q_s32(words.add(index / 4 * 4));
                match index % 4 {
                    0 => sdot::<0>(sums, weights, words),
                    1 => sdot::<1>(sums, weights, words),
                    2 => sdot::<2>(sums, weights, words),
                    _ => sdot::<3>(sums, weights, words),
                }
            }
            unsafe fn finish(_wide: bool, sums: int32x4_t, _correction: i32) -> neon::F32 { neon::F32(vcvtq_f32_s32(sums)) }
        }
    };
}

pub struct Dotprod;

impl Dot for Dotprod {
    type Isa = DotprodIsa;
    const ROWS: usize = 5;
    by_sdot!();
}

/// As [`Dotprod`] for a single row.
pub struct I8mm;

impl Dot for I8mm {
    type Isa = I8mmIsa;
    const ROWS: usize = 6;
    const PAIRS: bool = true;
    by_sdot!();
    intrinsics! {
        unsafe fn step_pair(sums: [int32x4_t; 2], weights: [int8x16_t; 2], words: *const i32) -> [int32x4_t; 2] {
            let (first, second) = (vreinterpretq_s32_s8(weights[0]), vreinterpretq_s32_s8(weights[1]));
            let words = vld1q_s32(words);
            [smmla(sums[0], words, vzip1q_s32(first, second)), smmla(sums[1], words, vzip2q_s32(first, second))]
        }
        unsafe fn regroup(sums: [int32x4_t; 2]) -> [int32x4_t; 2] {
            let (first, second) = (vreinterpretq_s64_s32(sums[0]), vreinterpretq_s64_s32(sums[1]));
            [vreinterpretq_s32_s64(vzip1q_s64(first, second)), vreinterpretq_s32_s64(vzip2q_s64(first, second))]
        }
    }
}
