//! A thin layer over `std::arch`, so that each kernel is written once for every instruction set.
//!
//! A vector, like a [`Simd`] token, can only be made on a CPU that has its instructions, so
//! arithmetic on it is safe. Everything here is `inline(always)`, and becomes vector code only
//! inside [`Simd::run`] or [`Tier::run`]. Each closure and function on the way down from there must
//! be `inline(always)` too; `scripts/check-inlining.sh` finds one that is not.

/// Gives each method `inline(always)`, and lets its body use the type's intrinsics.
macro_rules! intrinsics {
    ($($($word:ident)+ ($($arguments:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        $($word)+($($arguments)*) $(-> $result)? {
            // SAFETY: a vector exists, or the caller of an unsafe method vouches for the CPU and
            // for the pointer.
            unsafe { $body }
        }
    )*};
}

pub(crate) use intrinsics;

/// Declares a vector type, with operators that are single intrinsics.
macro_rules! vector_type {
    ($name:ident($raw:ty): $($operator:ident $method:ident $intrinsic:ident),*) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name(pub $raw);
        $(impl std::ops::$operator for $name {
            type Output = Self;
            intrinsics! { fn $method(self, other: Self) -> Self { Self($intrinsic(self.0, other.0)) } }
        })*
    };
}

/// Implements [`Bitwise::in_step`](math::Bitwise::in_step), with an empty instruction.
macro_rules! in_step {
    ($raw:ty, $class:ident, $feature:literal) => {
        #[inline(always)]
        fn in_step([a, b, c, d]: [Self; 4]) -> [Self; 4] {
            #[inline]
            #[target_feature(enable = $feature)]
            #[allow(asm_sub_register)]
            fn tied([mut a, mut b, mut c, mut d]: [$raw; 4]) -> [$raw; 4] {
                // SAFETY: there is no instruction.
                unsafe {
                    std::arch::asm!(
                        "/* {} {} {} {} */",
                        inout($class) a, inout($class) b, inout($class) c, inout($class) d,
                        options(pure, nomem, nostack, preserves_flags)
                    )
                };
                [a, b, c, d]
            }
            // SAFETY: a vector exists.
            let [a, b, c, d] = unsafe { tied([a.0, b.0, c.0, d.0]) };
            [Self(a), Self(b), Self(c), Self(d)]
        }
    };
}

/// Declares an [`Isa`].
macro_rules! isa {
    ($name:ident, $registers:literal $(, $features:literal)?) => {
        pub struct $name;

        impl $crate::simd::Isa for $name {
            const REGISTERS: usize = $registers;

            $(#[target_feature(enable = $features)])?
            #[inline]
            unsafe fn enable<R>(body: impl FnOnce() -> R) -> R {
                body()
            }

            $(#[target_feature(enable = $features)])?
            #[allow(improper_ctypes_definitions)]
            unsafe extern "C" fn relay<V: Copy, L: $crate::simd::relay::Leg<V>>(
                i: usize, j: usize, k: usize, l: usize,
                a: V, b: V, c: V, d: V, e: V, f: V, g: V, h: V,
            ) {
                let (mut words, mut vectors) = ([i, j, k, l], [a, b, c, d, e, f, g, h]);
                // SAFETY: the caller's promise.
                unsafe {
                    if let Some(next) = L::run(&mut words, &mut vectors) {
                        let ([i, j, k, l], [a, b, c, d, e, f, g, h]) = (words, vectors);
                        next(i, j, k, l, a, b, c, d, e, f, g, h)
                    }
                }
            }

            $(#[target_feature(enable = $features)])?
            #[inline]
            unsafe fn start<V: Copy>(first: $crate::simd::relay::Runner<V>, [i, j, k, l]: [usize; 4], x: V) {
                // SAFETY: the caller's promise.
                unsafe { first(i, j, k, l, x, x, x, x, x, x, x, x) }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub mod amx;
#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod avx512;
pub mod chunk;
pub mod dot;
pub mod math;
#[cfg(target_arch = "aarch64")]
pub mod neon;
pub mod portable;
pub mod relay;
pub mod several;
pub mod stream;
pub mod transpose;

use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Sub};

use crate::element::{Bf16, Element, F16, Real};
use crate::tier::{Family, Tier};

/// The most lanes in any vector.
pub const MAX_LANES: usize = 16;

pub trait Isa: 'static {
    const REGISTERS: usize;

    /// Compiles `body` with this instruction set.
    ///
    /// # Safety
    /// The CPU has it.
    unsafe fn enable<R>(body: impl FnOnce() -> R) -> R;

    /// The [`Runner`](relay::Runner) of a leg.
    ///
    /// # Safety
    /// The CPU has the instruction set, and the arguments suit this leg and all that follow.
    #[rustfmt::skip]
    #[allow(improper_ctypes_definitions, clippy::too_many_arguments)]
    unsafe extern "C" fn relay<V: Copy, L: relay::Leg<V>>(
        i: usize, j: usize, k: usize, l: usize, a: V, b: V, c: V, d: V, e: V, f: V, g: V, h: V,
    );

    /// Runs a relay to its end, with `x` as every vector.
    ///
    /// # Safety
    /// As for [`relay`](Self::relay).
    unsafe fn start<V: Copy>(first: relay::Runner<V>, words: [usize; 4], x: V);
}

/// The unsafe methods need a CPU with `Isa`, and pointers that are valid for the lanes they touch.
#[allow(clippy::missing_safety_doc)]
pub trait Vector: Copy + Add<Output = Self> + Mul<Output = Self> + 'static {
    type Lane: Element;
    type Isa: Isa;
    const LANES: usize;
    /// Has sixteen lanes, and [`read_quad`](Self::read_quad).
    const HAS_QUADS: bool = false;

    unsafe fn splat(value: Self::Lane) -> Self;
    unsafe fn read(from: *const Self::Lane) -> Self;
    unsafe fn write(self, to: *mut Self::Lane);
    /// `self * factor + addend`, fused where the CPU can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn sum(self) -> Self::Lane;

    /// Four items, repeated along the vector.
    unsafe fn read_quad(_from: *const Self::Lane) -> Self {
        unreachable!("this vector has no quads")
    }

    /// The first `count` lanes, and zeros.
    #[inline(always)]
    unsafe fn read_part(from: *const Self::Lane, count: usize) -> Self {
        // SAFETY: the caller's promise, and the copy has a whole vector.
        unsafe { Self::read(padded(from, count).as_ptr()) }
    }

    #[inline(always)]
    unsafe fn write_part(self, to: *mut Self::Lane, count: usize) {
        for (i, lane) in self.lanes().into_iter().enumerate().take(count) {
            // SAFETY: the caller's promise.
            unsafe { to.add(i).write(lane) };
        }
    }

    /// As `write`, past the cache if the CPU can. `to` is aligned to the vector's size, and this
    /// thread calls [`stream::fence`] before it is used again.
    #[inline(always)]
    unsafe fn stream(self, to: *mut Self::Lane) {
        // SAFETY: the caller's promise.
        unsafe { self.write(to) }
    }

    #[inline(always)]
    fn sums(vectors: [Self; 4]) -> [Self::Lane; 4] {
        [vectors[0].sum(), vectors[1].sum(), vectors[2].sum(), vectors[3].sum()]
    }

    /// `value` in every lane.
    #[inline(always)]
    fn of(self, value: Self::Lane) -> Self {
        // SAFETY: `self` proves the CPU.
        unsafe { Self::splat(value) }
    }

    /// The lanes, then zeros.
    #[inline(always)]
    fn lanes(self) -> [Self::Lane; MAX_LANES] {
        let mut lanes = [Self::Lane::default(); MAX_LANES];
        self.store(&mut lanes);
        lanes
    }

    #[inline(always)]
    fn map_lanes(self, function: impl Fn(Self::Lane) -> Self::Lane) -> Self {
        let mut lanes = self.lanes();
        for lane in &mut lanes[..Self::LANES] {
            *lane = function(*lane);
        }
        // SAFETY: `self` proves the CPU, and the array has a whole vector.
        unsafe { Self::read(lanes.as_ptr()) }
    }

    /// Stores as many lanes as `to` has room for.
    #[inline(always)]
    fn store(self, to: &mut [Self::Lane]) {
        // SAFETY: neither writes past the slice.
        unsafe {
            if to.len() >= Self::LANES {
                self.write(to.as_mut_ptr())
            } else {
                self.write_part(to.as_mut_ptr(), to.len())
            }
        }
    }
}

/// # Safety
/// `from` is valid for `count` items.
#[inline(always)]
unsafe fn padded<T: Copy + Default>(from: *const T, count: usize) -> [T; MAX_LANES] {
    let mut items = [T::default(); MAX_LANES];
    for (i, item) in items.iter_mut().enumerate().take(count) {
        // SAFETY: the caller's promise.
        *item = unsafe { from.add(i).read() };
    }
    items
}

pub trait Float: Vector<Lane: Real> + Sub<Output = Self> + Div<Output = Self> {
    type Mask: Copy;

    /// False for NaN.
    fn less(self, other: Self) -> Self::Mask;
    fn at_most(self, other: Self) -> Self::Mask;
    fn equal(self, other: Self) -> Self::Mask;
    fn sqrt(self) -> Self;
    fn magnitude(self) -> Self;
    fn negated(self) -> Self;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// NaN if `other` is. If only `self` is NaN, it depends on the CPU.
    fn max(self, other: Self) -> Self;

    /// `exp`, for lanes that are at most 0. A result that would be subnormal may be 0.
    #[inline(always)]
    fn exp_negative(self) -> Self {
        self.map_lanes(Real::exp)
    }

    /// Unspecified if a lane is NaN.
    #[inline(always)]
    fn largest(self) -> Self::Lane {
        let (mut lanes, mut width) = (self.lanes(), Self::LANES);
        while width > 1 {
            width /= 2;
            for i in 0..width {
                lanes[i] = if lanes[i] > lanes[i + width] { lanes[i] } else { lanes[i + width] };
            }
        }
        lanes[0]
    }
}

/// f32 lanes, which are also how 16-bit floats are computed.
#[allow(clippy::missing_safety_doc)]
pub trait Single: Float<Lane = f32> {
    unsafe fn read_f16(from: *const F16) -> Self;
    unsafe fn read_bf16(from: *const Bf16) -> Self;
    unsafe fn write_f16(self, to: *mut F16);
}

/// How to load vectors of `V` from items that may be narrower. Safety is as for [`Vector`].
#[allow(clippy::missing_safety_doc)]
pub trait Source<V: Vector>: 'static {
    type Item: Element;

    unsafe fn read(from: *const Self::Item) -> V;

    #[inline(always)]
    unsafe fn read_part(from: *const Self::Item, count: usize) -> V {
        // SAFETY: the caller's promise, and the copy has a whole vector.
        unsafe { Self::read(padded(from, count).as_ptr()) }
    }
}

/// Items that are lanes already.
pub struct Native;

impl<V: Vector> Source<V> for Native {
    type Item = V::Lane;
    intrinsics! {
        unsafe fn read(from: *const V::Lane) -> V { V::read(from) }
        unsafe fn read_part(from: *const V::Lane, count: usize) -> V { V::read_part(from, count) }
    }
}

impl<V: Single> Source<V> for F16 {
    type Item = Self;
    intrinsics! { unsafe fn read(from: *const Self) -> V { V::read_f16(from) } }
}

impl<V: Single> Source<V> for Bf16 {
    type Item = Self;
    intrinsics! { unsafe fn read(from: *const Self) -> V { V::read_bf16(from) } }
}

/// Proof that the CPU has the instructions of `V`.
#[derive(Clone, Copy)]
pub struct Simd<V>(PhantomData<fn() -> V>);

impl<V: Vector> Simd<V> {
    /// # Safety
    /// The CPU has `V::Isa`.
    pub unsafe fn new() -> Self {
        Self(PhantomData)
    }

    /// Compiles `body`, which must be `inline(always)`, with the instructions of `V`.
    #[inline(always)]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        // SAFETY: `self` proves the CPU.
        unsafe { V::Isa::enable(body) }
    }

    #[inline(always)]
    pub fn splat(self, value: V::Lane) -> V {
        // SAFETY: `self` proves the CPU.
        unsafe { V::splat(value) }
    }

    #[inline(always)]
    pub fn zero(self) -> V {
        self.splat(V::Lane::default())
    }

    /// As many lanes as `from` has, and zeros.
    #[inline(always)]
    pub fn load(self, from: &[V::Lane]) -> V {
        // SAFETY: `self` proves the CPU, and neither reads past the slice.
        unsafe {
            if from.len() >= V::LANES {
                V::read(from.as_ptr())
            } else {
                V::read_part(from.as_ptr(), from.len())
            }
        }
    }

    /// Stores `function` of the vectors at each place in the inputs, which are as long as `output`.
    #[inline(always)]
    pub fn map<const N: usize>(
        self,
        inputs: [&[V::Lane]; N],
        output: &mut [V::Lane],
        function: impl FnMut([V; N]) -> V,
    ) {
        // SAFETY: nothing is streamed.
        unsafe { self.map_or_stream(inputs, output, false, function) }
    }

    /// As [`map`](Self::map), writing past the cache if it `streams`.
    ///
    /// # Safety
    /// If it streams, this thread calls [`stream::fence`] before `output` is used again.
    #[inline(always)]
    pub unsafe fn map_or_stream<const N: usize>(
        self,
        inputs: [&[V::Lane]; N],
        output: &mut [V::Lane],
        streams: bool,
        mut function: impl FnMut([V; N]) -> V,
    ) {
        let (count, to) = (output.len(), output.as_mut_ptr());
        assert!(inputs.iter().all(|input| input.len() == count));
        let unaligned = (to.addr() / size_of::<V::Lane>()).wrapping_neg() % V::LANES;
        // The lanes before the first aligned vector, and then those after the last whole one.
        let mut part = if streams { unaligned.min(count) } else { 0 };
        let (mut at, mut vectors) = (0, [self.zero(); N]);
        // SAFETY: `self` proves the CPU, and every access ends at or before `count`.
        unsafe {
            while at < count {
                if part == 0 {
                    while at + V::LANES <= count {
                        for i in 0..N {
                            vectors[i] = V::read(inputs[i].as_ptr().add(at));
                        }
                        let value = function(vectors);
                        if streams {
                            value.stream(to.add(at))
                        } else {
                            value.write(to.add(at))
                        }
                        at += V::LANES;
                    }
                    part = count - at;
                }
                if part > 0 {
                    for i in 0..N {
                        vectors[i] = V::read_part(inputs[i].as_ptr().add(at), part);
                    }
                    function(vectors).write_part(to.add(at), part);
                    (at, part) = (at + part, 0);
                }
            }
        }
    }

    #[inline(always)]
    pub fn scale(self, values: &mut [V::Lane], factor: V::Lane) {
        let (mut vectors, factor) = (values.chunks_exact_mut(V::LANES), self.splat(factor));
        for lanes in &mut vectors {
            (self.load(lanes) * factor).store(lanes);
        }
        let rest = vectors.into_remainder();
        if !rest.is_empty() {
            (self.load(rest) * factor).store(rest);
        }
    }
}

impl<V: Float> Simd<V> {
    /// The first `count` lanes of `vector`, and `fill` in the rest.
    #[inline(always)]
    pub fn keep_first(self, vector: V, count: usize, fill: V::Lane) -> V {
        if count >= V::LANES {
            return vector;
        }
        let index = self.load(&V::Lane::COUNTING);
        V::select(index.less(self.splat(V::Lane::from_i64(count as i64))), vector, self.splat(fill))
    }
}

/// Evaluates `$body` with `$simd` bound to the token of the tier's `F32`, `F64` or `I32` vectors.
macro_rules! with_simd {
    ($tier:expr, $vector:ident, |$simd:ident| $body:expr) => {
        match $tier.family() {
            $crate::tier::Family::Scalar => with_simd!(@ portable, $vector, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::tier::Family::Avx2 => with_simd!(@ avx2, $vector, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::tier::Family::Avx512 => with_simd!(@ avx512, $vector, $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::tier::Family::Neon => with_simd!(@ neon, $vector, $simd, $body),
        }
    };
    (@ $isa:ident, $vector:ident, $simd:ident, $body:expr) => {{
        use $crate::simd;
        // SAFETY: a tier exists only if the CPU has it.
        let $simd = unsafe { simd::Simd::<simd::$isa::$vector>::new() };
        $body
    }};
}
pub(super) use with_simd;

/// As [`with_simd`], but the scalar tier evaluates `$plain`.
macro_rules! with_vectors {
    ($tier:expr, $vector:ident, |$simd:ident| $body:expr, $plain:expr) => {
        match $tier.family() {
            $crate::tier::Family::Scalar => $plain,
            #[cfg(target_arch = "x86_64")]
            $crate::tier::Family::Avx2 => $crate::simd::with_simd!(@ avx2, $vector, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::tier::Family::Avx512 => $crate::simd::with_simd!(@ avx512, $vector, $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::tier::Family::Neon => $crate::simd::with_simd!(@ neon, $vector, $simd, $body),
        }
    };
}
pub(super) use with_vectors;

/// As [`with_simd`], for the vectors of `$dtype`, which is f32 or f64.
macro_rules! with_real_simd {
    ($tier:expr, $dtype:expr, |$simd:ident| $body:expr) => {{
        use $crate::simd::with_simd;
        if $dtype == tenon_base::DType::F64 {
            with_simd!($tier, F64, |$simd| $body)
        } else {
            with_simd!($tier, F32, |$simd| $body)
        }
    }};
}
pub(super) use with_real_simd;

impl Tier {
    /// Compiles `body`, which must be `inline(always)`, once for each family of tiers, so that the
    /// compiler can vectorise its plain loops.
    #[inline(always)]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        match self.family() {
            // SAFETY: every CPU has the baseline.
            Family::Scalar => unsafe { portable::Baseline::enable(body) },
            _ => self.run_above_scalar(body),
        }
    }

    /// As [`run`](Self::run), for a body whose intrinsics the baseline lacks.
    #[inline(always)]
    pub fn run_above_scalar<R>(self, body: impl FnOnce() -> R) -> R {
        // SAFETY: a tier exists only if the CPU has it.
        unsafe {
            match self.family() {
                Family::Scalar => unreachable!("the caller has a way of its own for this tier"),
                #[cfg(target_arch = "x86_64")]
                Family::Avx2 => avx2::Avx2::enable(body),
                #[cfg(target_arch = "x86_64")]
                Family::Avx512 => avx512::Avx512::enable(body),
                #[cfg(target_arch = "aarch64")]
                Family::Neon => neon::Neon::enable(body),
            }
        }
    }
}

/// `pointer`, with its origin hidden from the optimiser. Left to itself, that derives each row of a
/// tile from the one before, in a chain of additions as long as the tile's own arithmetic.
#[inline(always)]
#[allow(clippy::pointers_in_nomem_asm_block)]
pub fn opaque<T>(mut pointer: *const T) -> *const T {
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) pointer, options(pure, nomem, nostack, preserves_flags))
    };
    pointer
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// As [`prefetch`], into the level 2 cache. That leaves the level 1 cache, and its few slots for
/// misses, to the work in hand.
#[inline(always)]
pub fn prefetch_far<T>(address: *const T) {
    // SAFETY: a prefetch never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
