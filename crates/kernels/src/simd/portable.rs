//! The scalar tier: small arrays in plain Rust, for any CPU.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Sub};

use super::{Float, Single, Vector};
use crate::element::{Bf16, Element, F16, Number, Real};

isa!(Baseline, 16);

#[derive(Clone, Copy)]
pub struct Array<T, const N: usize>(pub [T; N]);

pub type F32 = Array<f32, 4>;
pub type F64 = Array<f64, 2>;
pub type I32 = Array<i32, 4>;
/// Serves every tier, since few CPUs multiply 64-bit lanes quickly.
pub type I64 = Array<i64, 1>;

macro_rules! lanewise {
    ($($operator:ident $method:ident for $bound:ident by $lane:path;)*) => {$(
        impl<T: $bound, const N: usize> $operator for Array<T, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(from_fn(|i| $lane(self.0[i], other.0[i])))
            }
        }
    )*};
}

lanewise! {
    Add add for Number by Number::plus;
    Mul mul for Number by Number::times;
    Sub sub for Number by Number::minus;
    Div div for Real by Div::div;
}

impl<T: Number, const N: usize> Vector for Array<T, N> {
    type Lane = T;
    type Isa = Baseline;
    const LANES: usize = N;

    intrinsics! {
        unsafe fn splat(value: T) -> Self { Self([value; N]) }
        unsafe fn read(from: *const T) -> Self { Self(from.cast::<[T; N]>().read()) }
        unsafe fn write(self, to: *mut T) { to.cast::<[T; N]>().write(self.0) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { self * factor + addend }
        fn sum(self) -> T { self.0.into_iter().fold(T::default(), T::plus) }
    }
}

impl<T: Real, const N: usize> Float for Array<T, N> {
    type Mask = [bool; N];

    intrinsics! {
        fn less(self, other: Self) -> [bool; N] { from_fn(|i| self.0[i] < other.0[i]) }
        fn at_most(self, other: Self) -> [bool; N] { from_fn(|i| self.0[i] <= other.0[i]) }
        fn equal(self, other: Self) -> [bool; N] { from_fn(|i| self.0[i] == other.0[i]) }
        fn sqrt(self) -> Self { Self(from_fn(|i| self.0[i].sqrt())) }
        fn magnitude(self) -> Self { Self(from_fn(|i| self.0[i].abs())) }
        fn negated(self) -> Self { Self(from_fn(|i| -self.0[i])) }
        fn select(mask: [bool; N], yes: Self, no: Self) -> Self {
            Self(from_fn(|i| if mask[i] { yes.0[i] } else { no.0[i] }))
        }
        fn max(self, other: Self) -> Self { Self::select(other.less(self), self, other) }
    }
}

impl Single for F32 {
    intrinsics! {
        unsafe fn read_f16(from: *const F16) -> Self { Self(from.cast::<[F16; 4]>().read().map(F16::to)) }
        unsafe fn read_bf16(from: *const Bf16) -> Self { Self(from.cast::<[Bf16; 4]>().read().map(Bf16::to)) }
        unsafe fn write_f16(self, to: *mut F16) { to.cast::<[F16; 4]>().write(self.0.map(F16::from_f32)) }
    }
}
