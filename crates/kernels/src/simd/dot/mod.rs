//! Integer dot products of four bytes a lane, for quantized weights.
//!
//! Each lane belongs to one row of weights. A step multiplies its four weights by the same four
//! activations, which are within ±127, and at most eight steps make a sum.

#[cfg(target_arch = "x86_64")]
pub mod amx;
#[cfg(target_arch = "aarch64")]
pub mod arm;
#[cfg(target_arch = "x86_64")]
pub mod x86;

use super::math::ROUNDER;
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

pub trait FromBytes: Single {
    /// # Safety
    /// The CPU has `Isa`, and there is a signed byte for each lane.
    unsafe fn read_bytes(from: *const u8) -> Self;
}

impl FromBytes for portable::F32 {
    intrinsics! { unsafe fn read_bytes(from: *const u8) -> Self { Array(from.cast::<[i8; 4]>().read().map(f32::from)) } }
}

pub struct Rounded {
    pub quants: [i8; 32],
    /// For each 16 quants, two parts of their sum. With [`Dot::HALVES`], they are those of the first
    /// two bytes of each word, and of the last two.
    pub sums: [[i16; 2]; 2],
}

/// `wide` says that weights have 8 bits. Otherwise they are unsigned, and have at most 5 bits, or 6
/// in a sum of four steps. All methods need a CPU with `Isa`, and constants for their plain
/// arguments.
#[allow(clippy::missing_safety_doc)]
pub trait Dot: 'static {
    type Isa: Isa;
    type Floats: FromBytes;
    /// Four bytes for each lane of `Floats`.
    type Bytes: Copy;
    type Sums: Copy;

    /// How many rows of activations a tile has.
    const ROWS: usize;
    /// How 8-bit weights are multiplied.
    const BYTES: Bytes;
    /// Unless `wide`, a lane is two wrapping 16-bit sums, of its first two bytes and of its last two.
    /// Each has its own half of the correction, which must bring it within range.
    const HALVES: bool = false;
    /// Has [`step_pair`](Self::step_pair).
    const PAIRS: bool = false;

    unsafe fn read(from: *const u8) -> Self::Bytes;
    /// Each byte moved `right` bits down, within a `mask` that leaves out the bits moved in.
    unsafe fn piece(bytes: Self::Bytes, right: usize, mask: u8) -> Self::Bytes;
    unsafe fn or(a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    /// The even or odd bytes, for [`Bytes::Widened`].
    unsafe fn widened(_bytes: Self::Bytes, _odd: bool) -> Self::Bytes {
        unreachable!("this tier multiplies bytes as they are")
    }

    /// Rounds each value times `factor`, which is within ±127 or else NaN, to the nearest integer.
    #[inline(always)]
    unsafe fn round(values: &[f32; 32], factor: f32) -> Rounded {
        let quants = values.map(|value| (value * factor + ROUNDER).to_bits() as i8);
        let mut sums = [[0; 2]; 2];
        for (i, &quant) in quants.iter().enumerate() {
            sums[i / 16][i / 2 % 2] += i16::from(quant);
        }
        Rounded { quants, sums }
    }
    /// Writes activations for [`Bytes::Widened`].
    unsafe fn write_widened(_quants: [i8; 32], _to: *mut i16) {
        unreachable!("this tier multiplies bytes as they are")
    }

    /// Both this and [`finish`](Self::finish) get the `correction`, and one of them adds it.
    unsafe fn start(correction: i32) -> Self::Sums;
    /// The activations are at `words + index`, and their aligned group of four words is readable.
    unsafe fn step(
        wide: bool,
        sums: Self::Sums,
        weights: Self::Bytes,
        words: *const i32,
        index: usize,
    ) -> Self::Sums;
    unsafe fn finish(wide: bool, sums: Self::Sums, correction: i32) -> Self::Floats;

    /// Two steps for each of two rows, whose activations are the four `words`.
    unsafe fn step_pair(
        _sums: [Self::Sums; 2],
        _weights: [Self::Bytes; 2],
        _words: *const i32,
    ) -> [Self::Sums; 2] {
        unreachable!("this tier takes one row at a time")
    }
    /// Takes two rows' sums to the order of [`step_pair`](Self::step_pair), and back.
    unsafe fn regroup(_sums: [Self::Sums; 2]) -> [Self::Sums; 2] {
        unreachable!("this tier takes one row at a time")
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
        unsafe fn start(_correction: i32) -> [i32; 16] { [0; 16] }
    }

    // These are too long to copy into every kernel unoptimised, so they are only `inline`.
    #[inline]
    unsafe fn piece(bytes: [i8; 16], right: usize, mask: u8) -> [i8; 16] {
        bytes.map(|byte| (byte as u8 >> right & mask) as i8)
    }

    #[inline]
    unsafe fn or(a: [i8; 16], b: [i8; 16]) -> [i8; 16] {
        std::array::from_fn(|i| a[i] | b[i])
    }

    #[inline]
    unsafe fn step(
        _wide: bool,
        sums: [i32; 16],
        weights: [i8; 16],
        words: *const i32,
        index: usize,
    ) -> [i32; 16] {
        // SAFETY: the caller's promise, and any bits are an `i8`.
        let activations =
            unsafe { std::mem::transmute::<[i32; 4], [i8; 16]>([*words.add(index); 4]) };
        std::array::from_fn(|i| {
            sums[i] + i32::from(i16::from(weights[i]) * i16::from(activations[i]))
        })
    }

    #[inline]
    unsafe fn finish(_wide: bool, sums: [i32; 16], correction: i32) -> portable::F32 {
        let lanes = sums.as_chunks::<4>().0;
        Array(std::array::from_fn(|lane| (lanes[lane].iter().sum::<i32>() + correction) as f32))
    }
}
