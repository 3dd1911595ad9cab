//! The Rust types of the dense dtypes, and what one element converts and computes to.

use std::ops::{Add, Div, Mul, Neg, Sub};

use tenon_base::DType;

/// Every bit pattern is a value, and the default is zero.
pub trait Element: Copy + Default + Send + Sync + 'static {
    const DTYPE: DType;

    fn from_i64(value: i64) -> Self;
    fn from_u64(value: u64) -> Self;
    fn from_f32(value: f32) -> Self;
    fn from_f64(value: f64) -> Self;
    /// Converts as a cast does, rounding once.
    fn to<T: Element>(self) -> T;
}

/// Integers wrap.
pub trait Number: Element + PartialOrd {
    const LOWEST: Self;
    const HIGHEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    #[inline(always)]
    #[allow(clippy::eq_op)]
    fn is_nan(self) -> bool {
        self != self
    }

    /// NaN if either is.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        if (self > other) | self.is_nan() { self } else { other }
    }

    /// NaN if either is.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        if (self < other) | self.is_nan() { self } else { other }
    }
}

/// f32 or f64. Its lowest and highest values are the infinities.
pub trait Real:
    Number
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// 0, 1, 2, ...
    const COUNTING: [Self; 16];

    fn exp(self) -> Self;
    fn sqrt(self) -> Self;
    fn abs(self) -> Self;
}

macro_rules! conversions {
    ($dtype:ident, |$i:ident| $from_i64:expr, |$u:ident| $from_u64:expr, |$s:ident| $from_f32:expr, |$d:ident| $from_f64:expr, |$own:ident| $to:expr) => {
        const DTYPE: DType = DType::$dtype;

        #[inline(always)]
        fn from_i64($i: i64) -> Self {
            $from_i64
        }

        #[inline(always)]
        fn from_u64($u: u64) -> Self {
            $from_u64
        }

        #[inline(always)]
        fn from_f32($s: f32) -> Self {
            $from_f32
        }

        #[inline(always)]
        fn from_f64($d: f64) -> Self {
            $from_f64
        }

        #[inline(always)]
        fn to<T: Element>(self) -> T {
            let $own = self;
            $to
        }
    };
}

macro_rules! number {
    ($type:ty, $lowest:expr, $highest:expr, $plus:ident, $minus:ident, $times:ident) => {
        impl Number for $type {
            const LOWEST: Self = $lowest;
            const HIGHEST: Self = $highest;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.$minus(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }
        }
    };
}

/// What `as` does, in a form that compilers vectorise.
macro_rules! truncated {
    ($value:expr, $float:ty) => {{
        let limit = (Self::MAX / 2 + 1) as $float * 2.0;
        let inside = if $value < limit { $value } else { 0.0 };
        let inside = if inside > Self::MIN as $float { inside } else { Self::MIN as $float };
        // SAFETY: `inside` is at least the lowest value, and less than one past the highest.
        let whole = unsafe { inside.to_int_unchecked() };
        if $value >= limit { Self::MAX } else { whole }
    }};
}

macro_rules! integers {
    ($($type:ident $dtype:ident $widen:ident),*) => {$(
        impl Element for $type {
            conversions!($dtype, |x| x as Self, |x| x as Self, |x| truncated!(x, f32), |x| truncated!(x, f64), |x| T::$widen(x.into()));
        }
        number!($type, Self::MIN, Self::MAX, wrapping_add, wrapping_sub, wrapping_mul);
    )*};
}

integers!(i8 I8 from_i64, i16 I16 from_i64, i32 I32 from_i64, i64 I64 from_i64);
integers!(u8 U8 from_i64, u16 U16 from_i64, u32 U32 from_i64, u64 U64 from_u64);

macro_rules! reals {
    ($($type:ident $dtype:ident $own:ident),*) => {$(
        impl Element for $type {
            conversions!($dtype, |x| x as Self, |x| x as Self, |x| x as Self, |x| x as Self, |x| T::$own(x));
        }
        number!($type, Self::NEG_INFINITY, Self::INFINITY, add, sub, mul);
        impl Real for $type {
            const COUNTING: [Self; 16] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];

            fn exp(self) -> Self {
                self.exp()
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                self.sqrt()
            }

            #[inline(always)]
            fn abs(self) -> Self {
                self.abs()
            }
        }
    )*};
}

reals!(f32 F32 from_f32, f64 F64 from_f64);

/// Any non-zero byte is true. We write 0 or 1.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    #[inline(always)]
    pub fn new(value: bool) -> Self {
        Self(value.into())
    }

    #[inline(always)]
    pub fn get(self) -> bool {
        self.0 != 0
    }
}

impl Element for Bool {
    conversions!(
        Bool,
        |x| Self::new(x != 0),
        |x| Self::new(x != 0),
        |x| Self::new(x != 0.0),
        |x| Self::new(x != 0.0),
        |x| T::from_i64(x.get().into())
    );
}

/// Narrows by truncating, and setting the last bit if anything was lost. A second rounding to 16
/// bits then gives what a single one would have.
#[inline(always)]
pub fn odd_f32(value: f64) -> f32 {
    let nearest = value as f32;
    let (back, exact) = (f64::from(nearest).abs(), value.abs());
    f32::from_bits((nearest.to_bits() - u32::from(back > exact)) | u32::from(back != exact))
}

/// As [`odd_f32`], for an integer.
#[inline(always)]
fn odd_f64(value: u64) -> f64 {
    const LOW: u64 = (1 << 11) - 1;
    (if value >> 53 == 0 { value } else { (value | ((value & LOW) + LOW)) & !LOW }) as f64
}

macro_rules! halves {
    ($($type:ident: |$single:ident| $narrow:expr, |$bits:ident| $widen:expr;)*) => {$(
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $type(pub u16);

        impl Element for $type {
            conversions!(
                $type,
                |x| Self::from_f64(odd_f64(x.unsigned_abs()).copysign(x as f64)),
                |x| Self::from_f64(odd_f64(x)),
                |$single| Self($narrow),
                |x| Self::from_f32(odd_f32(x)),
                |x| { let $bits = x.0; T::from_f32($widen) }
            );
        }
    )*};
}

halves! {
    F16: |x| half::f16::from_f32_const(x).to_bits(), |bits| half::f16::from_bits(bits).to_f32_const();
    Bf16: |x| bf16_bits(x), |bits| f32::from_bits(u32::from(bits) << 16);
}

/// Without branches, so that loops of it vectorise.
#[inline(always)]
fn bf16_bits(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if value.is_nan() { bits | 0x40_0000 } else { rounded } >> 16) as u16
}

/// Evaluates `$body` with `$T` as the type of `$dtype`, which must be in the named group.
macro_rules! with_type {
    ($dtype:expr, $T:ident in real => $body:expr) => {
        with_type!($dtype, $T in [F32 f32, F64 f64] => $body)
    };
    ($dtype:expr, $T:ident in integer => $body:expr) => {
        with_type!($dtype, $T in [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64] => $body)
    };
    ($dtype:expr, $T:ident in number => $body:expr) => {
        if $dtype.is_float() { with_type!($dtype, $T in real => $body) } else { with_type!($dtype, $T in integer => $body) }
    };
    ($dtype:expr, $T:ident in [$($variant:ident $type:ty),*] => $body:expr) => {
        match $dtype {
            $(tenon_base::DType::$variant => {
                type $T = $type;
                $body
            })*
            other => unreachable!("this kernel has no {other}"),
        }
    };
}
pub(super) use with_type;

/// Evaluates `$body` with `$T` as the unsigned integer of `$bytes`, for kernels that only move bits.
macro_rules! with_bits {
    ($bytes:expr, $T:ident => $body:expr) => {{
        use tenon_base::DType;
        let unsigned = [DType::U8, DType::U16, DType::U32, DType::U64][usize::ilog2($bytes) as usize];
        $crate::element::with_type!(unsigned, $T in [U8 u8, U16 u16, U32 u32, U64 u64] => $body)
    }};
}
pub(super) use with_bits;
