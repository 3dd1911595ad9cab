//! AMX's tile instructions, and a twin of them in plain Rust for testing on CPUs that lack them.
//!
//! There are eight tile registers, each of up to 16 rows of 64 bytes. The compiler never uses
//! them, so a value stays in one from one `asm!` to the next.

use std::arch::asm;
use std::arch::x86_64::*;

use super::Isa;
use super::avx2::Avx2;
use super::avx512::Avx512;
use crate::element::{Bf16, Element};

/// The size of each register, as `ldtilecfg` reads it.
#[repr(C, align(64))]
pub struct Shapes {
    palette: [u8; 16],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

impl Shapes {
    /// Four registers of sums, two for the left, and two for the right, with a depth of `bytes`.
    pub const fn of_depth(bytes: u8) -> Self {
        let (left, right) = (bytes as u16, bytes / 4);
        Self {
            palette: 1u128.to_le_bytes(),
            row_bytes: [64, 64, 64, 64, left, left, 64, 64, 0, 0, 0, 0, 0, 0, 0, 0],
            rows: [16, 16, 16, 16, 16, 16, right, right, 0, 0, 0, 0, 0, 0, 0, 0],
        }
    }
}

/// One thread's tile registers. Strides are in bytes, and pointers are valid for all the rows.
/// A product's three registers are of the kinds that [`Shapes::of_depth`] says.
#[allow(clippy::missing_safety_doc)]
pub trait Registers {
    /// The vectors that come with them.
    type Isa: Isa;

    /// The process may use them, and this thread has not taken them already.
    unsafe fn take(shapes: &'static Shapes) -> Self;
    fn zero<const T: usize>(&mut self);
    /// With `ONCE`, the rows displace little in the level 1 cache.
    unsafe fn load<const T: usize, const ONCE: bool>(&mut self, from: *const u8, stride: usize);
    unsafe fn store<const T: usize>(&mut self, to: *mut u8, stride: usize);
    /// `C += A B`, in f32. A row of `A` is 32 bf16, and a row of `B` has two rows of bf16 interleaved.
    /// Subnormal operands and sums count as zero. It needs a depth of 64 bytes.
    unsafe fn multiply<const C: usize, const A: usize, const B: usize>(&mut self);
    /// The same in i32, for signed bytes, of which a row of `B` has four rows.
    unsafe fn multiply_bytes<const C: usize, const A: usize, const B: usize>(&mut self);

    /// Makes a row of `B` for two tiles, from two rows of 32 items. It needs [`Isa`](Self::Isa).
    unsafe fn interleave(rows: [*const u16; 2], to: *mut u16);
    /// Rounds a row of `C` for two tiles, keeping subnormals. It needs [`Isa`](Self::Isa).
    unsafe fn narrow(sums: &[f32; 32], to: *mut Bf16);
}

pub struct Amx(());

macro_rules! instruction {
    ($($parts:tt)*) => {
        // SAFETY: an `Amx` exists, and the caller of an unsafe method vouches for the pointer.
        unsafe { asm!($($parts)*, options(nostack, preserves_flags)) }
    };
}

impl Registers for Amx {
    type Isa = Avx512;

    #[inline(always)]
    unsafe fn take(shapes: &'static Shapes) -> Self {
        instruction!("ldtilecfg [{}]", in(reg) shapes);
        Self(())
    }

    #[inline(always)]
    fn zero<const T: usize>(&mut self) {
        instruction!("tilezero tmm{}", const T);
    }

    #[inline(always)]
    unsafe fn load<const T: usize, const ONCE: bool>(&mut self, from: *const u8, stride: usize) {
        if ONCE {
            instruction!("tileloaddt1 tmm{}, [{} + {}]", const T, in(reg) from, in(reg) stride);
        } else {
            instruction!("tileloadd tmm{}, [{} + {}]", const T, in(reg) from, in(reg) stride);
        }
    }

    #[inline(always)]
    unsafe fn store<const T: usize>(&mut self, to: *mut u8, stride: usize) {
        instruction!("tilestored [{} + {}], tmm{}", in(reg) to, in(reg) stride, const T);
    }

    #[inline(always)]
    unsafe fn multiply_bytes<const C: usize, const A: usize, const B: usize>(&mut self) {
        instruction!("tdpbssd tmm{}, tmm{}, tmm{}", const C, const A, const B);
    }

    #[inline(always)]
    unsafe fn multiply<const C: usize, const A: usize, const B: usize>(&mut self) {
        instruction!("tdpbf16ps tmm{}, tmm{}, tmm{}", const C, const A, const B);
    }

    intrinsics! {
        unsafe fn interleave(rows: [*const u16; 2], to: *mut u16) {
            let (first, second) = (_mm512_loadu_si512(rows[0].cast()), _mm512_loadu_si512(rows[1].cast()));
            // The unpacks work within 16 bytes, so those are put in order afterwards.
            let (low, high) = (_mm512_unpacklo_epi16(first, second), _mm512_unpackhi_epi16(first, second));
            let orders = [_mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11), _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15)];
            _mm512_storeu_si512(to.cast(), _mm512_permutex2var_epi64(low, orders[0], high));
            _mm512_storeu_si512(to.add(32).cast(), _mm512_permutex2var_epi64(low, orders[1], high));
        }

        unsafe fn narrow(sums: &[f32; 32], to: *mut Bf16) {
            let packed = _mm512_packus_epi32(rounded(sums.as_ptr()), rounded(sums[16..].as_ptr()));
            let order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
            _mm512_storeu_si512(to.cast(), _mm512_permutexvar_epi64(order, packed));
        }
    }
}

intrinsics! {
    unsafe fn rounded(from: *const f32) -> __m512i {
        let values = _mm512_loadu_ps(from);
        let bits = _mm512_castps_si512(values);
        let odd = _mm512_and_si512(_mm512_srli_epi32::<16>(bits), _mm512_set1_epi32(1));
        let sum = _mm512_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), odd);
        let nans = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(values, values);
        _mm512_srli_epi32::<16>(_mm512_mask_or_epi32(sum, nans, bits, _mm512_set1_epi32(0x40_0000)))
    }
}

impl Drop for Amx {
    /// Tiles left in use would add 8 KiB to each context switch, and keep the core from deep sleep.
    #[inline(always)]
    fn drop(&mut self) {
        instruction!("tilerelease");
    }
}

pub struct Twin([[[u32; 16]; 16]; 8], &'static Shapes);

#[inline(always)]
fn flushed(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0f32.copysign(value) } else { value }
}

impl Registers for Twin {
    type Isa = Avx2;

    unsafe fn take(shapes: &'static Shapes) -> Self {
        Self([[[0; 16]; 16]; 8], shapes)
    }

    fn zero<const T: usize>(&mut self) {
        self.0[T] = [[0; 16]; 16];
    }

    unsafe fn load<const T: usize, const ONCE: bool>(&mut self, from: *const u8, stride: usize) {
        let bytes = self.1.row_bytes[T].into();
        for (i, row) in self.0[T][..self.1.rows[T].into()].iter_mut().enumerate() {
            // SAFETY: the caller's promise, and no shape is wider than a row.
            unsafe { from.add(i * stride).copy_to(row.as_mut_ptr().cast(), bytes) };
        }
    }

    unsafe fn store<const T: usize>(&mut self, to: *mut u8, stride: usize) {
        let bytes = self.1.row_bytes[T].into();
        for (i, row) in self.0[T][..self.1.rows[T].into()].iter().enumerate() {
            // SAFETY: the caller's promise, and no shape is wider than a row.
            unsafe { to.add(i * stride).copy_from(row.as_ptr().cast(), bytes) };
        }
    }

    unsafe fn multiply_bytes<const C: usize, const A: usize, const B: usize>(&mut self) {
        let byte = |word: u32, number: usize| i32::from((word >> (8 * number)) as i8);
        let (a, b) = (self.0[A], self.0[B]);
        for (c, a) in self.0[C].iter_mut().zip(a) {
            for (a, b) in a.into_iter().zip(&b[..self.1.rows[B].into()]) {
                for i in 0..16 {
                    let term = |number| byte(a, number) * byte(b[i], number);
                    c[i] = c[i].wrapping_add_signed(term(0) + term(1) + term(2) + term(3));
                }
            }
        }
    }

    /// As the instruction does, it sums the even and the odd terms apart, and then adds them to `C`.
    #[inline(always)]
    unsafe fn multiply<const C: usize, const A: usize, const B: usize>(&mut self) {
        let even = |pair: u32| flushed(f32::from_bits(pair << 16));
        let odd = |pair: u32| flushed(f32::from_bits(pair & 0xffff_0000));
        let (a, b) = (self.0[A], self.0[B]);
        for (c, a) in self.0[C].iter_mut().zip(a) {
            let (mut evens, mut odds) = ([0f32; 16], [0f32; 16]);
            for (a, b) in a.into_iter().zip(&b) {
                for i in 0..16 {
                    evens[i] = flushed(even(a).mul_add(even(b[i]), evens[i]));
                    odds[i] = flushed(odd(a).mul_add(odd(b[i]), odds[i]));
                }
            }
            for i in 0..16 {
                c[i] =
                    flushed(flushed(f32::from_bits(c[i])) + flushed(evens[i] + odds[i])).to_bits();
            }
        }
    }

    unsafe fn interleave(rows: [*const u16; 2], to: *mut u16) {
        // SAFETY: the caller's promise.
        (0..64).for_each(|i| unsafe { *to.add(i) = *rows[i % 2].add(i / 2) });
    }

    unsafe fn narrow(sums: &[f32; 32], to: *mut Bf16) {
        // SAFETY: the caller's promise.
        (0..32).for_each(|i| unsafe { *to.add(i) = Bf16::from_f32(sums[i]) });
    }
}
