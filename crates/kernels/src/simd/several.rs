//! Several vectors as one. A math function is a long chain of dependent instructions, and a core
//! looks too short a way ahead to overlap many of them by itself. On this type they are interleaved.

use std::ops::{Add, Div, Mul, Sub};

use super::math::{Bits, Bitwise, WideBits};
use super::{Float, Vector};

/// How many vectors are joined.
pub const JOINED: usize = 4;

/// It has more than [`MAX_LANES`](super::MAX_LANES), so it is only for whole reads and writes.
#[derive(Clone, Copy)]
pub struct Several<V>([V; JOINED]);

impl<V: Bitwise> Several<V> {
    /// Left to itself, the compiler saves registers by finishing one vector before it starts the next.
    #[inline(always)]
    fn tied(vectors: [V; JOINED]) -> Self {
        Self(V::in_step(vectors))
    }
}

/// Has the calling function align its stack frame. The compiler otherwise spills vectors across cache
/// lines, and now and then across pages, which doubles a function's time.
#[inline(always)]
pub fn align_spills() {
    #[repr(align(64))]
    struct Line(#[expect(dead_code)] u8);
    std::hint::black_box(&std::mem::MaybeUninit::<Line>::uninit());
}

#[cold]
#[inline(never)]
fn replace_each<T: Copy>(lanes: &mut [T], function: &dyn Fn(T) -> T) {
    lanes.iter_mut().for_each(|lane| *lane = function(*lane));
}

macro_rules! each {
    (|$i:ident| $body:expr) => {
        each!(@ $i, $body, 0 1 2 3)
    };
    (@ $i:ident, $body:expr, $($number:literal)*) => {
        [$({ let $i = $number; $body }),*]
    };
}

/// Methods that take vectors, and give `$result` of what each gives.
macro_rules! forward {
    ($wrap:expr => $result:ty: $($method:ident($($other:ident),*)),*) => {$(
        #[inline(always)]
        fn $method(self $(, $other: Self)*) -> $result {
            $wrap(each!(|i| self.0[i].$method($($other.0[i]),*)))
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<V: Bitwise> $operator for Several<V> {
            type Output = Self;
            forward!(Self::tied => Self: $method(other));
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<V: Bitwise> Vector for Several<V> {
    type Lane = V::Lane;
    type Isa = V::Isa;
    const LANES: usize = JOINED * V::LANES;

    forward!(Self::tied => Self: mul_add(factor, addend));
    intrinsics! {
        unsafe fn splat(value: V::Lane) -> Self { Self([V::splat(value); JOINED]) }
        unsafe fn read(from: *const V::Lane) -> Self { Self(each!(|i| V::read(from.add(i * V::LANES)))) }
        unsafe fn write(self, to: *mut V::Lane) { each!(|i| self.0[i].write(to.add(i * V::LANES))); }
        fn sum(self) -> V::Lane { ((self.0[0] + self.0[1]) + (self.0[2] + self.0[3])).sum() }
        fn map_lanes(self, function: impl Fn(V::Lane) -> V::Lane) -> Self {
            let mut vectors = self.0;
            let lanes = std::slice::from_raw_parts_mut(vectors.as_mut_ptr().cast(), Self::LANES);
            replace_each(lanes, &function);
            Self(vectors)
        }
    }
}

impl<V: Bitwise> Float for Several<V> {
    type Mask = [V::Mask; JOINED];

    forward!(Self => Self: max(other), sqrt(), magnitude(), negated());
    forward!(std::convert::identity => Self::Mask: less(other), at_most(other), equal(other));
    intrinsics! {
        fn select(mask: Self::Mask, yes: Self, no: Self) -> Self { Self(each!(|i| V::select(mask[i], yes.0[i], no.0[i]))) }
    }
}

impl<V: Bitwise> Bitwise for Several<V> {
    forward!(Self => Self: min(other), and(other), xor(other), bits_minus(other));
    intrinsics! {
        fn any(self, mask: Self::Mask) -> bool {
            let [a, b, c, d] = each!(|i| self.0[i].any(mask[i]));
            a | b | c | d
        }
        fn all(self, mask: Self::Mask) -> bool {
            let [a, b, c, d] = each!(|i| self.0[i].all(mask[i]));
            a & b & c & d
        }
        fn in_step(vectors: [Self; 4]) -> [Self; 4] { vectors }
        fn bits_shifted(self, left: i32) -> Self { Self(each!(|i| self.0[i].bits_shifted(left))) }
    }
}

impl<V: Bits> Bits for Several<V> {
    forward!(Self => Self: bits_as_integer(), times_two_to(power));
}

impl<V: WideBits> WideBits for Several<V> {
    intrinsics! {
        fn bits_lowered(self, right: i32) -> Self { Self(each!(|i| self.0[i].bits_lowered(right))) }
    }
}
