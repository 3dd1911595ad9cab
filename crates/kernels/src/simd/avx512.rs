//! 512-bit vectors: AVX-512 F, BW, DQ and VL.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::math::{self, Bits, Bitwise, WideBits};
use super::{Float, Single, Vector, avx2};
use crate::element::{Bf16, F16};

isa!(Avx512, 32, "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl");
isa!(Avx512Bf16, 32, "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512bf16");

vector_type!(F32(__m512): Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);
vector_type!(F64(__m512d): Add add _mm512_add_pd, Sub sub _mm512_sub_pd, Mul mul _mm512_mul_pd, Div div _mm512_div_pd);
vector_type!(I32(__m512i): Add add _mm512_add_epi32, Mul mul _mm512_mullo_epi32);
// As `F32`, but `mul_add` reads each lane of its two factors as a pair of bf16, and adds both
// products. It counts subnormal inputs as zero.
vector_type!(Bf16Pairs(__m512): Add add _mm512_add_ps, Mul mul _mm512_mul_ps);

#[inline(always)]
fn first(count: usize) -> u16 {
    ((1u32 << count) - 1) as u16
}

/// What the two types with f32 lanes share.
macro_rules! f32_lanes {
    () => {
        type Lane = f32;
        const LANES: usize = 16;
        const HAS_QUADS: bool = true;

        intrinsics! {
            unsafe fn splat(value: f32) -> Self { Self(_mm512_set1_ps(value)) }
            unsafe fn read(from: *const f32) -> Self { Self(_mm512_loadu_ps(from)) }
            unsafe fn read_quad(from: *const f32) -> Self { Self(_mm512_broadcast_f32x4(_mm_loadu_ps(from))) }
            unsafe fn write(self, to: *mut f32) { _mm512_storeu_ps(to, self.0) }
            unsafe fn stream(self, to: *mut f32) { _mm512_stream_ps(to, self.0) }
            unsafe fn read_part(from: *const f32, count: usize) -> Self { Self(_mm512_maskz_loadu_ps(first(count), from)) }
            unsafe fn write_part(self, to: *mut f32, count: usize) { _mm512_mask_storeu_ps(to, first(count), self.0) }
            fn sum(self) -> f32 { folded(self.0).sum() }
            fn sums(all: [Self; 4]) -> [f32; 4] {
                Vector::sums([folded(all[0].0), folded(all[1].0), folded(all[2].0), folded(all[3].0)])
            }
        }
    };
}

intrinsics! {
    unsafe fn folded(vector: __m512) -> avx2::F32 {
        avx2::F32(_mm256_add_ps(_mm512_castps512_ps256(vector), _mm512_extractf32x8_ps::<1>(vector)))
    }
}

impl Vector for F32 {
    type Isa = Avx512;
    f32_lanes!();
    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm512_fmadd_ps(self.0, factor.0, addend.0)) }
    }
}

impl Vector for Bf16Pairs {
    type Isa = Avx512Bf16;
    f32_lanes!();
    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm512_dpbf16_ps(addend.0, transmute::<__m512, __m512bh>(self.0), transmute::<__m512, __m512bh>(factor.0)))
        }
    }
}

impl F32 {
    intrinsics! {
        fn bits(self) -> __m512i { _mm512_castps_si512(self.0) }
        unsafe fn from_bits(bits: __m512i) -> Self { Self(_mm512_castsi512_ps(bits)) }
    }
}

impl Float for F32 {
    type Mask = __mmask16;

    intrinsics! {
        fn less(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0) }
        fn at_most(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_LE_OQ>(self.0, other.0) }
        fn equal(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_ps(self.0)) }
        fn magnitude(self) -> Self { Self(_mm512_andnot_ps(self.of(-0.0).0, self.0)) }
        fn negated(self) -> Self { self.xor(self.of(-0.0)) }
        fn select(mask: __mmask16, yes: Self, no: Self) -> Self { Self(_mm512_mask_blend_ps(mask, no.0, yes.0)) }
        fn max(self, other: Self) -> Self { Self(_mm512_max_ps(self.0, other.0)) }
        fn exp_negative(self) -> Self { math::exp_negative(self) }
    }
}

impl Single for F32 {
    intrinsics! {
        unsafe fn read_f16(from: *const F16) -> Self { Self(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))) }
        unsafe fn read_bf16(from: *const Bf16) -> Self {
            Self::from_bits(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()))))
        }
        unsafe fn write_f16(self, to: *mut F16) { _mm256_storeu_si256(to.cast(), _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(self.0)) }
    }
}

impl Bitwise for F32 {
    in_step!(__m512, zmm_reg, "avx512f");
    intrinsics! {
        fn min(self, other: Self) -> Self { Self(_mm512_min_ps(self.0, other.0)) }
        fn any(self, mask: __mmask16) -> bool { mask != 0 }
        fn all(self, mask: __mmask16) -> bool { mask == 0xffff }
        fn and(self, other: Self) -> Self { Self(_mm512_and_ps(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(_mm512_xor_ps(self.0, other.0)) }
        fn bits_minus(self, other: Self) -> Self { Self::from_bits(_mm512_sub_epi32(self.bits(), other.bits())) }
        fn bits_shifted(self, left: i32) -> Self { Self::from_bits(_mm512_sllv_epi32(self.bits(), _mm512_set1_epi32(left))) }
    }
}

impl Bits for F32 {
    intrinsics! {
        fn bits_as_integer(self) -> Self { Self(_mm512_cvtepi32_ps(self.bits())) }
        fn times_two_to(self, power: Self) -> Self { Self(_mm512_scalef_ps(self.0, power.0)) }
    }
}

impl Vector for F64 {
    type Lane = f64;
    type Isa = Avx512;
    const LANES: usize = 8;

    intrinsics! {
        unsafe fn splat(value: f64) -> Self { Self(_mm512_set1_pd(value)) }
        unsafe fn read(from: *const f64) -> Self { Self(_mm512_loadu_pd(from)) }
        unsafe fn write(self, to: *mut f64) { _mm512_storeu_pd(to, self.0) }
        unsafe fn stream(self, to: *mut f64) { _mm512_stream_pd(to, self.0) }
        unsafe fn read_part(from: *const f64, count: usize) -> Self { Self(_mm512_maskz_loadu_pd(first(count) as u8, from)) }
        unsafe fn write_part(self, to: *mut f64, count: usize) { _mm512_mask_storeu_pd(to, first(count) as u8, self.0) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm512_fmadd_pd(self.0, factor.0, addend.0)) }
        fn sum(self) -> f64 { _mm512_reduce_add_pd(self.0) }
    }
}

impl Float for F64 {
    type Mask = __mmask8;

    intrinsics! {
        fn less(self, other: Self) -> __mmask8 { _mm512_cmp_pd_mask::<_CMP_LT_OQ>(self.0, other.0) }
        fn at_most(self, other: Self) -> __mmask8 { _mm512_cmp_pd_mask::<_CMP_LE_OQ>(self.0, other.0) }
        fn equal(self, other: Self) -> __mmask8 { _mm512_cmp_pd_mask::<_CMP_EQ_OQ>(self.0, other.0) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_pd(self.0)) }
        fn magnitude(self) -> Self { Self(_mm512_andnot_pd(self.of(-0.0).0, self.0)) }
        fn negated(self) -> Self { self.xor(self.of(-0.0)) }
        fn select(mask: __mmask8, yes: Self, no: Self) -> Self { Self(_mm512_mask_blend_pd(mask, no.0, yes.0)) }
        fn max(self, other: Self) -> Self { Self(_mm512_max_pd(self.0, other.0)) }
    }
}

impl F64 {
    intrinsics! {
        fn bits(self) -> __m512i { _mm512_castpd_si512(self.0) }
        unsafe fn from_bits(bits: __m512i) -> Self { Self(_mm512_castsi512_pd(bits)) }
    }
}

impl Bitwise for F64 {
    in_step!(__m512d, zmm_reg, "avx512f");
    intrinsics! {
        fn min(self, other: Self) -> Self { Self(_mm512_min_pd(self.0, other.0)) }
        fn any(self, mask: __mmask8) -> bool { mask != 0 }
        fn all(self, mask: __mmask8) -> bool { mask == 0xff }
        fn and(self, other: Self) -> Self { Self(_mm512_and_pd(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(_mm512_xor_pd(self.0, other.0)) }
        fn bits_minus(self, other: Self) -> Self { Self::from_bits(_mm512_sub_epi64(self.bits(), other.bits())) }
        fn bits_shifted(self, left: i32) -> Self { Self::from_bits(_mm512_sllv_epi64(self.bits(), _mm512_set1_epi64(left.into()))) }
    }
}

impl WideBits for F64 {
    intrinsics! {
        fn bits_lowered(self, right: i32) -> Self { Self::from_bits(_mm512_srlv_epi64(self.bits(), _mm512_set1_epi64(right.into()))) }
    }
}

impl Vector for I32 {
    type Lane = i32;
    type Isa = Avx512;
    const LANES: usize = 16;

    intrinsics! {
        unsafe fn splat(value: i32) -> Self { Self(_mm512_set1_epi32(value)) }
        unsafe fn read(from: *const i32) -> Self { Self(_mm512_loadu_epi32(from)) }
        unsafe fn write(self, to: *mut i32) { _mm512_storeu_epi32(to, self.0) }
        unsafe fn read_part(from: *const i32, count: usize) -> Self { Self(_mm512_maskz_loadu_epi32(first(count), from)) }
        unsafe fn write_part(self, to: *mut i32, count: usize) { _mm512_mask_storeu_epi32(to, first(count), self.0) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { self * factor + addend }
        fn sum(self) -> i32 { _mm512_reduce_add_epi32(self.0) }
    }
}
