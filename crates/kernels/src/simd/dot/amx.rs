//! What a tier's vectors do around AMX's byte products: they prepare the weights, and read the sums.

use std::arch::x86_64::*;

use super::super::amx::{Amx, Registers, Twin};
use super::super::{avx512, portable};
use super::x86::Avx512Vnni;
use super::{Dot, Portable};

/// The methods need a CPU with `Isa`, and pointers that are valid for a vector.
#[allow(clippy::missing_safety_doc)]
pub trait Tiled: Dot {
    type Registers: Registers;

    /// Writes each byte less `centre`.
    unsafe fn write_centred(bytes: Self::Bytes, centre: u8, to: *mut u8);
    unsafe fn read_sums(from: *const i32) -> Self::Floats;
}

impl Tiled for Avx512Vnni {
    type Registers = Amx;

    intrinsics! {
        unsafe fn write_centred(bytes: __m512i, centre: u8, to: *mut u8) {
            _mm512_storeu_si512(to.cast(), _mm512_sub_epi8(bytes, _mm512_set1_epi8(centre as i8)))
        }
        unsafe fn read_sums(from: *const i32) -> avx512::F32 { avx512::F32(_mm512_cvtepi32_ps(_mm512_loadu_epi32(from))) }
    }
}

/// Its four lanes use a quarter of each tile.
impl Tiled for Portable {
    type Registers = Twin;

    intrinsics! {
        unsafe fn write_centred(bytes: [i8; 16], centre: u8, to: *mut u8) {
            to.cast::<[i8; 16]>().write(bytes.map(|byte| byte.wrapping_sub(centre as i8)))
        }
        unsafe fn read_sums(from: *const i32) -> portable::F32 { portable::Array(from.cast::<[i32; 4]>().read().map(|sum| sum as f32)) }
    }
}
