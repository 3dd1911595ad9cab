//! 128-bit vectors: NEON, which every 64-bit Arm CPU has.

use std::arch::aarch64::*;
use std::mem::transmute;

use super::math::{self, Bits, Bitwise, WideBits};
use super::{Float, Single, Vector};
use crate::element::{Bf16, F16};

isa!(Neon, 32, "neon");

vector_type!(F32(float32x4_t): Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);
vector_type!(F64(float64x2_t): Add add vaddq_f64, Sub sub vsubq_f64, Mul mul vmulq_f64, Div div vdivq_f64);
vector_type!(I32(int32x4_t): Add add vaddq_s32, Mul mul vmulq_s32);

impl Vector for F32 {
    type Lane = f32;
    type Isa = Neon;
    const LANES: usize = 4;

    intrinsics! {
        unsafe fn splat(value: f32) -> Self { Self(vdupq_n_f32(value)) }
        unsafe fn read(from: *const f32) -> Self { Self(vld1q_f32(from)) }
        unsafe fn write(self, to: *mut f32) { vst1q_f32(to, self.0) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(vfmaq_f32(addend.0, self.0, factor.0)) }
        fn sum(self) -> f32 { vaddvq_f32(self.0) }
        fn sums(all: [Self; 4]) -> [f32; 4] {
            transmute::<float32x4_t, [f32; 4]>(vpaddq_f32(vpaddq_f32(all[0].0, all[1].0), vpaddq_f32(all[2].0, all[3].0)))
        }
    }
}

impl F32 {
    intrinsics! {
        fn bits(self) -> int32x4_t { vreinterpretq_s32_f32(self.0) }
        unsafe fn from_bits(bits: int32x4_t) -> Self { Self(vreinterpretq_f32_s32(bits)) }
    }
}

impl Float for F32 {
    type Mask = uint32x4_t;

    intrinsics! {
        fn less(self, other: Self) -> uint32x4_t { vcltq_f32(self.0, other.0) }
        fn at_most(self, other: Self) -> uint32x4_t { vcleq_f32(self.0, other.0) }
        fn equal(self, other: Self) -> uint32x4_t { vceqq_f32(self.0, other.0) }
        fn sqrt(self) -> Self { Self(vsqrtq_f32(self.0)) }
        fn magnitude(self) -> Self { Self(vabsq_f32(self.0)) }
        fn negated(self) -> Self { Self(vnegq_f32(self.0)) }
        fn select(mask: uint32x4_t, yes: Self, no: Self) -> Self { Self(vbslq_f32(mask, yes.0, no.0)) }
        fn max(self, other: Self) -> Self { Self(vmaxq_f32(self.0, other.0)) }
        fn exp_negative(self) -> Self { math::exp_negative(self) }
        fn largest(self) -> f32 { vmaxvq_f32(self.0) }
    }
}

// The f16 reinterpretations need the fp16 feature, and would be calls here; transmute is free.
impl Single for F32 {
    intrinsics! {
        unsafe fn read_f16(from: *const F16) -> Self { Self(vcvt_f32_f16(transmute::<uint16x4_t, float16x4_t>(vld1_u16(from.cast())))) }
        unsafe fn read_bf16(from: *const Bf16) -> Self { Self(vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(from.cast())))) }
        unsafe fn write_f16(self, to: *mut F16) { vst1_u16(to.cast(), transmute::<float16x4_t, uint16x4_t>(vcvt_f16_f32(self.0))) }
    }
}

impl Bitwise for F32 {
    in_step!(float32x4_t, vreg, "neon");
    intrinsics! {
        fn min(self, other: Self) -> Self { Self(vminq_f32(self.0, other.0)) }
        fn any(self, mask: uint32x4_t) -> bool { vmaxvq_u32(mask) != 0 }
        fn all(self, mask: uint32x4_t) -> bool { vminvq_u32(mask) != 0 }
        fn and(self, other: Self) -> Self { Self::from_bits(vandq_s32(self.bits(), other.bits())) }
        fn xor(self, other: Self) -> Self { Self::from_bits(veorq_s32(self.bits(), other.bits())) }
        fn bits_minus(self, other: Self) -> Self { Self::from_bits(vsubq_s32(self.bits(), other.bits())) }
        fn bits_shifted(self, left: i32) -> Self { Self::from_bits(vshlq_s32(self.bits(), vdupq_n_s32(left))) }
    }
}

impl Bits for F32 {
    intrinsics! {
        fn bits_as_integer(self) -> Self { Self(vcvtq_f32_s32(self.bits())) }
    }
}

impl Vector for F64 {
    type Lane = f64;
    type Isa = Neon;
    const LANES: usize = 2;

    intrinsics! {
        unsafe fn splat(value: f64) -> Self { Self(vdupq_n_f64(value)) }
        unsafe fn read(from: *const f64) -> Self { Self(vld1q_f64(from)) }
        unsafe fn write(self, to: *mut f64) { vst1q_f64(to, self.0) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(vfmaq_f64(addend.0, self.0, factor.0)) }
        fn sum(self) -> f64 { vaddvq_f64(self.0) }
    }
}

impl Float for F64 {
    type Mask = uint64x2_t;

    intrinsics! {
        fn less(self, other: Self) -> uint64x2_t { vcltq_f64(self.0, other.0) }
        fn at_most(self, other: Self) -> uint64x2_t { vcleq_f64(self.0, other.0) }
        fn equal(self, other: Self) -> uint64x2_t { vceqq_f64(self.0, other.0) }
        fn sqrt(self) -> Self { Self(vsqrtq_f64(self.0)) }
        fn magnitude(self) -> Self { Self(vabsq_f64(self.0)) }
        fn negated(self) -> Self { Self(vnegq_f64(self.0)) }
        fn select(mask: uint64x2_t, yes: Self, no: Self) -> Self { Self(vbslq_f64(mask, yes.0, no.0)) }
        fn max(self, other: Self) -> Self { Self(vmaxq_f64(self.0, other.0)) }
    }
}

impl F64 {
    intrinsics! {
        fn bits(self) -> uint64x2_t { vreinterpretq_u64_f64(self.0) }
        unsafe fn from_bits(bits: uint64x2_t) -> Self { Self(vreinterpretq_f64_u64(bits)) }
    }
}

impl Bitwise for F64 {
    in_step!(float64x2_t, vreg, "neon");
    intrinsics! {
        fn min(self, other: Self) -> Self { Self(vminq_f64(self.0, other.0)) }
        fn any(self, mask: uint64x2_t) -> bool { vmaxvq_u32(vreinterpretq_u32_u64(mask)) != 0 }
        fn all(self, mask: uint64x2_t) -> bool { vminvq_u32(vreinterpretq_u32_u64(mask)) != 0 }
        fn and(self, other: Self) -> Self { Self::from_bits(vandq_u64(self.bits(), other.bits())) }
        fn xor(self, other: Self) -> Self { Self::from_bits(veorq_u64(self.bits(), other.bits())) }
        fn bits_minus(self, other: Self) -> Self { Self::from_bits(vsubq_u64(self.bits(), other.bits())) }
        fn bits_shifted(self, left: i32) -> Self { Self::from_bits(vshlq_u64(self.bits(), vdupq_n_s64(left.into()))) }
    }
}

impl WideBits for F64 {
    intrinsics! { fn bits_lowered(self, right: i32) -> Self { self.bits_shifted(-right) } }
}

impl Vector for I32 {
    type Lane = i32;
    type Isa = Neon;
    const LANES: usize = 4;

    intrinsics! {
        unsafe fn splat(value: i32) -> Self { Self(vdupq_n_s32(value)) }
        unsafe fn read(from: *const i32) -> Self { Self(vld1q_s32(from)) }
        unsafe fn write(self, to: *mut i32) { vst1q_s32(to, self.0) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(vmlaq_s32(addend.0, self.0, factor.0)) }
        fn sum(self) -> i32 { vaddvq_s32(self.0) }
    }
}
