//! Sixteen bytes, in the vectors that every CPU of the architecture has. The compiler takes plain
//! loops over so few bytes apart, and then runs them at a tenth of the speed.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::mem::transmute;

#[cfg(target_arch = "x86_64")]
type Raw = __m128i;
#[cfg(target_arch = "aarch64")]
type Raw = uint8x16_t;

/// Each byte's bit in its half of a `u16`.
const OWN_BITS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128];

#[derive(Clone, Copy)]
pub struct Chunk(Raw);

impl Chunk {
    pub const BYTES: usize = 16;

    intrinsics! {
        pub fn of_words(words: [u32; 4]) -> Self { Self(transmute::<[u32; 4], Raw>(words)) }
        pub fn words(self) -> [u32; 4] { transmute::<Raw, [u32; 4]>(self.0) }
        pub fn load(from: &[u8]) -> Self { Self(from[..16].as_ptr().cast::<Raw>().read_unaligned()) }
        pub fn store(self, to: &mut [u8]) { to[..16].as_mut_ptr().cast::<Raw>().write_unaligned(self.0) }
    }

    /// Byte `i` is `value` if bit `i` is set, and else 0.
    #[inline(always)]
    pub fn from_bits(bits: u16, value: u8) -> Self {
        let [low, high] = bits.to_le_bytes();
        Self::halves(low, high).has(Self::load(&OWN_BITS)).and(Self::splat(value))
    }

    /// The `count` bits of each byte from bit `from` up, moved to start at bit `to`.
    #[inline(always)]
    pub fn field(self, from: usize, count: usize, to: usize) -> Self {
        self.shifted(to as i32 - from as i32).and(Self::splat(u8::MAX >> (8 - count) << to))
    }
}

#[cfg(target_arch = "x86_64")]
impl Chunk {
    intrinsics! {
        pub fn splat(byte: u8) -> Self { Self(_mm_set1_epi8(byte as i8)) }
        pub fn or(self, other: Self) -> Self { Self(_mm_or_si128(self.0, other.0)) }
        pub fn minus(self, other: Self) -> Self { Self(_mm_sub_epi8(self.0, other.0)) }
        pub fn bits(self, bit: usize) -> u16 { _mm_movemask_epi8(self.shifted(7 - bit as i32).0) as u16 }
        fn and(self, other: Self) -> Self { Self(_mm_and_si128(self.0, other.0)) }
        fn has(self, bits: Self) -> Self { Self(_mm_cmpeq_epi8(self.and(bits).0, bits.0)) }
        fn halves(low: u8, high: u8) -> Self { Self(_mm_unpacklo_epi64(Self::splat(low).0, Self::splat(high).0)) }
        fn shifted(self, left: i32) -> Self {
            let count = _mm_cvtsi32_si128(left.abs());
            Self(if left > 0 { _mm_sll_epi32(self.0, count) } else { _mm_srl_epi32(self.0, count) })
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl Chunk {
    intrinsics! {
        pub fn splat(byte: u8) -> Self { Self(vdupq_n_u8(byte)) }
        pub fn or(self, other: Self) -> Self { Self(vorrq_u8(self.0, other.0)) }
        pub fn minus(self, other: Self) -> Self { Self(vsubq_u8(self.0, other.0)) }
        pub fn bits(self, bit: usize) -> u16 {
            let own = self.has(Self::splat(1 << bit)).and(Self::load(&OWN_BITS)).0;
            u16::from_le_bytes([vaddv_u8(vget_low_u8(own)), vaddv_u8(vget_high_u8(own))])
        }
        fn and(self, other: Self) -> Self { Self(vandq_u8(self.0, other.0)) }
        fn has(self, bits: Self) -> Self { Self(vtstq_u8(self.0, bits.0)) }
        fn halves(low: u8, high: u8) -> Self { Self(vcombine_u8(vdup_n_u8(low), vdup_n_u8(high))) }
        fn shifted(self, left: i32) -> Self { Self(vshlq_u8(self.0, vdupq_n_s8(left as i8))) }
    }
}
