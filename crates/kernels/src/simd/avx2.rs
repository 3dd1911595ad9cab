//! 256-bit vectors: AVX2 with FMA and F16C.

use std::arch::x86_64::*;

use super::math::{self, Bits, Bitwise, WideBits};
use super::{Float, Single, Vector};
use crate::element::{Bf16, F16};

isa!(Avx2, 16, "avx2,fma,f16c");

vector_type!(F32(__m256): Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);
vector_type!(F64(__m256d): Add add _mm256_add_pd, Sub sub _mm256_sub_pd, Mul mul _mm256_mul_pd, Div div _mm256_div_pd);
vector_type!(I32(__m256i): Add add _mm256_add_epi32, Mul mul _mm256_mullo_epi32);

intrinsics! {
    unsafe fn first_words(count: usize) -> __m256i {
        _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
    }
    // A masked store takes some 18 cycles on AMD CPUs before Zen 4, so this stores in pieces.
    unsafe fn write_words(words: __m256i, to: *mut i32, count: usize) {
        let (mut half, mut to) = (_mm256_castsi256_si128(words), to);
        if count & 4 != 0 {
            _mm_storeu_si128(to.cast(), half);
            (half, to) = (_mm256_extracti128_si256::<1>(words), to.add(4));
        }
        if count & 2 != 0 {
            _mm_storel_epi64(to.cast(), half);
            (half, to) = (_mm_unpackhi_epi64(half, half), to.add(2));
        }
        if count & 1 != 0 {
            to.write(_mm_cvtsi128_si32(half));
        }
    }
}

impl Vector for F32 {
    type Lane = f32;
    type Isa = Avx2;
    const LANES: usize = 8;

    intrinsics! {
        unsafe fn splat(value: f32) -> Self { Self(_mm256_set1_ps(value)) }
        unsafe fn read(from: *const f32) -> Self { Self(_mm256_loadu_ps(from)) }
        unsafe fn write(self, to: *mut f32) { _mm256_storeu_ps(to, self.0) }
        unsafe fn stream(self, to: *mut f32) { _mm256_stream_ps(to, self.0) }
        unsafe fn read_part(from: *const f32, count: usize) -> Self { Self(_mm256_maskload_ps(from, first_words(count))) }
        unsafe fn write_part(self, to: *mut f32, count: usize) { write_words(self.bits(), to.cast(), count) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm256_fmadd_ps(self.0, factor.0, addend.0)) }
        fn sum(self) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
        fn sums(vectors: [Self; 4]) -> [f32; 4] {
            let [Self(a), Self(b), Self(c), Self(d)] = vectors;
            let ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            let all = _mm256_add_ps(_mm256_shuffle_ps::<0x44>(ab, cd), _mm256_shuffle_ps::<0xee>(ab, cd));
            std::mem::transmute::<__m128, [f32; 4]>(_mm_add_ps(_mm256_castps256_ps128(all), _mm256_extractf128_ps::<1>(all)))
        }
    }
}

impl F32 {
    intrinsics! {
        fn bits(self) -> __m256i { _mm256_castps_si256(self.0) }
        unsafe fn from_bits(bits: __m256i) -> Self { Self(_mm256_castsi256_ps(bits)) }
    }
}

impl Float for F32 {
    type Mask = __m256;

    intrinsics! {
        fn less(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0) }
        fn at_most(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_LE_OQ>(self.0, other.0) }
        fn equal(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_ps(self.0)) }
        fn magnitude(self) -> Self { Self(_mm256_andnot_ps(self.of(-0.0).0, self.0)) }
        fn negated(self) -> Self { self.xor(self.of(-0.0)) }
        fn select(mask: __m256, yes: Self, no: Self) -> Self { Self(_mm256_blendv_ps(no.0, yes.0, mask)) }
        fn max(self, other: Self) -> Self { Self(_mm256_max_ps(self.0, other.0)) }
        fn exp_negative(self) -> Self { math::exp_negative(self) }
    }
}

impl Single for F32 {
    intrinsics! {
        unsafe fn read_f16(from: *const F16) -> Self { Self(_mm256_cvtph_ps(_mm_loadu_si128(from.cast()))) }
        unsafe fn read_bf16(from: *const Bf16) -> Self {
            Self::from_bits(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()))))
        }
        unsafe fn write_f16(self, to: *mut F16) { _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(self.0)) }
    }
}

impl Bitwise for F32 {
    in_step!(__m256, ymm_reg, "avx");
    intrinsics! {
        fn min(self, other: Self) -> Self { Self(_mm256_min_ps(self.0, other.0)) }
        fn any(self, mask: __m256) -> bool { _mm256_movemask_ps(mask) != 0 }
        fn all(self, mask: __m256) -> bool { _mm256_movemask_ps(mask) == 0xff }
        fn and(self, other: Self) -> Self { Self(_mm256_and_ps(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(_mm256_xor_ps(self.0, other.0)) }
        fn bits_minus(self, other: Self) -> Self { Self::from_bits(_mm256_sub_epi32(self.bits(), other.bits())) }
        fn bits_shifted(self, left: i32) -> Self { Self::from_bits(_mm256_sllv_epi32(self.bits(), _mm256_set1_epi32(left))) }
    }
}

impl Bits for F32 {
    intrinsics! {
        fn bits_as_integer(self) -> Self { Self(_mm256_cvtepi32_ps(self.bits())) }
    }
}

impl Vector for F64 {
    type Lane = f64;
    type Isa = Avx2;
    const LANES: usize = 4;

    intrinsics! {
        unsafe fn splat(value: f64) -> Self { Self(_mm256_set1_pd(value)) }
        unsafe fn read(from: *const f64) -> Self { Self(_mm256_loadu_pd(from)) }
        unsafe fn write(self, to: *mut f64) { _mm256_storeu_pd(to, self.0) }
        unsafe fn stream(self, to: *mut f64) { _mm256_stream_pd(to, self.0) }
        unsafe fn read_part(from: *const f64, count: usize) -> Self { Self(_mm256_maskload_pd(from, first_words(2 * count))) }
        unsafe fn write_part(self, to: *mut f64, count: usize) { write_words(_mm256_castpd_si256(self.0), to.cast(), 2 * count) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm256_fmadd_pd(self.0, factor.0, addend.0)) }
        fn sum(self) -> f64 {
            let two = _mm_add_pd(_mm256_castpd256_pd128(self.0), _mm256_extractf128_pd::<1>(self.0));
            _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
        }
    }
}

impl Float for F64 {
    type Mask = __m256d;

    intrinsics! {
        fn less(self, other: Self) -> __m256d { _mm256_cmp_pd::<_CMP_LT_OQ>(self.0, other.0) }
        fn at_most(self, other: Self) -> __m256d { _mm256_cmp_pd::<_CMP_LE_OQ>(self.0, other.0) }
        fn equal(self, other: Self) -> __m256d { _mm256_cmp_pd::<_CMP_EQ_OQ>(self.0, other.0) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_pd(self.0)) }
        fn magnitude(self) -> Self { Self(_mm256_andnot_pd(self.of(-0.0).0, self.0)) }
        fn negated(self) -> Self { self.xor(self.of(-0.0)) }
        fn select(mask: __m256d, yes: Self, no: Self) -> Self { Self(_mm256_blendv_pd(no.0, yes.0, mask)) }
        fn max(self, other: Self) -> Self { Self(_mm256_max_pd(self.0, other.0)) }
    }
}

impl F64 {
    intrinsics! {
        fn bits(self) -> __m256i { _mm256_castpd_si256(self.0) }
        unsafe fn from_bits(bits: __m256i) -> Self { Self(_mm256_castsi256_pd(bits)) }
    }
}

impl Bitwise for F64 {
    in_step!(__m256d, ymm_reg, "avx");
    intrinsics! {
        fn min(self, other: Self) -> Self { Self(_mm256_min_pd(self.0, other.0)) }
        fn any(self, mask: __m256d) -> bool { _mm256_movemask_pd(mask) != 0 }
        fn all(self, mask: __m256d) -> bool { _mm256_movemask_pd(mask) == 0xf }
        fn and(self, other: Self) -> Self { Self(_mm256_and_pd(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(_mm256_xor_pd(self.0, other.0)) }
        fn bits_minus(self, other: Self) -> Self { Self::from_bits(_mm256_sub_epi64(self.bits(), other.bits())) }
        fn bits_shifted(self, left: i32) -> Self { Self::from_bits(_mm256_sllv_epi64(self.bits(), _mm256_set1_epi64x(left.into()))) }
    }
}

impl WideBits for F64 {
    intrinsics! {
        fn bits_lowered(self, right: i32) -> Self { Self::from_bits(_mm256_srlv_epi64(self.bits(), _mm256_set1_epi64x(right.into()))) }
    }
}

impl Vector for I32 {
    type Lane = i32;
    type Isa = Avx2;
    const LANES: usize = 8;

    intrinsics! {
        unsafe fn splat(value: i32) -> Self { Self(_mm256_set1_epi32(value)) }
        unsafe fn read(from: *const i32) -> Self { Self(_mm256_loadu_si256(from.cast())) }
        unsafe fn write(self, to: *mut i32) { _mm256_storeu_si256(to.cast(), self.0) }
        unsafe fn read_part(from: *const i32, count: usize) -> Self { Self(_mm256_maskload_epi32(from, first_words(count))) }
        unsafe fn write_part(self, to: *mut i32, count: usize) { write_words(self.0, to, count) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { self * factor + addend }
        fn sum(self) -> i32 { self.lanes().into_iter().fold(0, i32::wrapping_add) }
    }
}
