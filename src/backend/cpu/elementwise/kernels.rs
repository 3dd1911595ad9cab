//! The arithmetic of each elementwise op.

use super::chunk::Chunk;
use crate::backend::Op;
use crate::backend::cpu::element::{Bool, Number, with_bits, with_type};
use crate::backend::cpu::simd::math::{self, Bits};
use crate::backend::cpu::simd::{self, Float, Simd, with_real_simd};
use crate::backend::cpu::tier::{Family, Tier};
use crate::tensor::DType;

type Run = fn(Tier, &Chunk);

pub struct Kernel {
    pub run: Run,
    pub inputs: [DType; 3],
    pub output: DType,
    /// Roughly, for one element.
    pub nanos: f32,
    /// Whether one input may have a stride of 0 along the rows, as a scalar or a column has.
    pub takes_column: bool,
}

/// A loop that the compiler vectorises for each tier, and one that it can't.
macro_rules! kernel {
    (vector $($function:tt)*) => { |tier, chunk| tier.run(#[inline(always)] || kernel!(@ chunk, $($function)*)) };
    (scalar $($function:tt)*) => { |_, chunk| kernel!(@ chunk, $($function)*) };
    (@ $chunk:ident, |$a:ident: $A:ty| $body:expr) => { $chunk.map::<$A, $A, _, 1>(#[inline(always)] |$a, _, _| $body) };
    (@ $chunk:ident, |$a:ident, $b:ident: $A:ty| $body:expr) => { $chunk.map::<$A, $A, _, 2>(#[inline(always)] |$a, $b, _| $body) };
    (@ $chunk:ident, |$a:ident: $A:ty, $b:ident, $c:ident: $B:ty| $body:expr) => { $chunk.map::<$A, $B, _, 3>(#[inline(always)] |$a, $b, $c| $body) };
}

impl Kernel {
    #[inline]
    pub fn new(op: Op, working: DType) -> Self {
        let is_logic = matches!(op, Op::Not | Op::And | Op::Or);
        // As u8, a bool is 0 or 1, and a result that is not 0 converts back to true.
        let dtype = if working == DType::Bool && !is_logic && op != Op::Where {
            DType::U8
        } else {
            working
        };
        let (mut inputs, mut output, mut nanos) = ([dtype; 3], dtype, 0.12);
        let takes_column = dtype.is_float() && matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Div);
        let run: Run = match op {
            Op::Not => kernel!(vector |x: Bool| Bool::new(!x.get())),
            Op::And => kernel!(vector |a, b: Bool| Bool::new(a.get() & b.get())),
            Op::Or => kernel!(vector |a, b: Bool| Bool::new(a.get() | b.get())),
            Op::Where => {
                inputs[0] = DType::Bool;
                with_bits!(dtype.item_bytes(), T => kernel!(vector |keep: Bool, a, b: T| if keep.get() { a } else { b }) as Run)
            }
            Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge => {
                output = DType::Bool;
                with_type!(dtype, T in number => comparison::<T>(op))
            }
            _ if takes_column => field(op),
            Op::Neg if dtype.is_float() => {
                with_type!(dtype, T in real => kernel!(vector |x: T| -x) as Run)
            }
            // Wrapping arithmetic doesn't depend on the sign.
            Op::Add | Op::Sub | Op::Mul | Op::Neg => {
                with_bits!(dtype.item_bytes(), T => ring::<T>(op))
            }
            Op::Maximum | Op::Minimum | Op::Clamp | Op::Relu => {
                with_type!(dtype, T in number => ordering::<T>(op))
            }
            _ if !dtype.is_float() => {
                with_type!(dtype, T in integer => { nanos = 1.0; integer!(op, T) })
            }
            _ => {
                nanos = if dtype == DType::F32 { 0.5 } else { 3.0 };
                with_type!(dtype, T in real => float!(op, T)).unwrap_or_else(|| function(op, dtype))
            }
        };
        Self { run, inputs, output, nanos, takes_column }
    }
}

fn comparison<T: Number>(op: Op) -> Run {
    fn swapped<'a>(chunk: &Chunk<'a>) -> Chunk<'a> {
        Chunk { inputs: [chunk.inputs[1], chunk.inputs[0], chunk.inputs[2]], ..*chunk }
    }
    match op {
        Op::Eq => kernel!(vector |a, b: T| Bool::new(a == b)),
        Op::Ne => kernel!(vector |a, b: T| Bool::new(a != b)),
        Op::Lt => kernel!(vector |a, b: T| Bool::new(a < b)),
        Op::Le => kernel!(vector |a, b: T| Bool::new(a <= b)),
        Op::Gt => |tier, chunk| comparison::<T>(Op::Lt)(tier, &swapped(chunk)),
        _ => |tier, chunk| comparison::<T>(Op::Le)(tier, &swapped(chunk)),
    }
}

/// The four operations on floats.
fn field(op: Op) -> Run {
    macro_rules! of {
        ($operator:tt) => {{
            fn vector<V: Float>(simd: Simd<V>, chunk: &Chunk) {
                simd.run(#[inline(always)] || chunk.map_with_column(simd, #[inline(always)] |a, b| a $operator b));
            }
            |tier, chunk| with_real_simd!(tier, chunk.output.dtype(), |simd| vector(simd, chunk))
        }};
    }
    match op {
        Op::Add => of!(+),
        Op::Sub => of!(-),
        Op::Mul => of!(*),
        _ => of!(/),
    }
}

fn ring<T: Number>(op: Op) -> Run {
    match op {
        Op::Add => kernel!(vector |a, b: T| a.plus(b)),
        Op::Sub => kernel!(vector |a, b: T| a.minus(b)),
        Op::Mul => kernel!(vector |a, b: T| a.times(b)),
        _ => kernel!(vector |x: T| x.times(T::from_i64(-1))),
    }
}

fn ordering<T: Number>(op: Op) -> Run {
    match op {
        Op::Maximum => kernel!(vector |a, b: T| a.maximum(b)),
        Op::Minimum => kernel!(vector |a, b: T| a.minimum(b)),
        Op::Clamp => kernel!(vector |x: T, low, high: T| x.maximum(low).minimum(high)),
        _ => kernel!(vector |x: T| x.maximum(T::default())),
    }
}

macro_rules! integer {
    ($op:expr, $T:ident) => {{
        const ZERO: $T = 0;
        /// The remainder of a division that truncates, and whether flooring would go one lower.
        fn remainder(a: $T, b: $T) -> ($T, bool) {
            let rest = a.checked_rem(b).unwrap_or(0);
            (rest, rest != 0 && is_negative(rest) != is_negative(b))
        }
        let run: Run = match $op {
            Op::Abs => kernel!(vector |x: $T| if is_negative(x) { x.wrapping_neg() } else { x }),
            Op::Floor | Op::Ceil | Op::Round => kernel!(scalar |x: $T| x),
            Op::FloorDiv => kernel!(scalar |a, b: $T| if b == ZERO { ZERO } else { a.wrapping_div(b) - $T::from(remainder(a, b).1) }),
            Op::Mod => kernel!(scalar |a, b: $T| match remainder(a, b) { (rest, true) => rest + b, (rest, false) => rest }),
            Op::Pow => kernel!(scalar |a, b: $T| power(a, b)),
            op => unreachable!("{op:?} gives a float"),
        };
        run
    }};
}
use integer;

#[inline(always)]
fn is_negative<T: Number>(x: T) -> bool {
    x < T::default()
}

/// A negative exponent gives the true result truncated: 0, unless the base is 1 or -1.
fn power<T: Number>(mut base: T, exponent: T) -> T {
    let mut result = T::from_i64(1);
    if is_negative(exponent) && base != result && base != T::from_i64(-1) {
        return T::default();
    }
    let mut bits: u64 = exponent.to();
    while bits > 0 {
        if bits & 1 == 1 {
            result = result.times(base);
        }
        (base, bits) = (base.times(base), bits >> 1);
    }
    result
}

macro_rules! float {
    ($op:expr, $T:ident) => {{
        /// Python's `divmod`, which derives the quotient from the exact remainder.
        fn divmod(a: $T, b: $T) -> ($T, $T) {
            let rest = a % b;
            let quotient = ((a - rest) / b).round();
            if b == 0.0 {
                (a / b, rest)
            } else if rest != 0.0 && (rest < 0.0) != (b < 0.0) {
                (quotient - 1.0, rest + b)
            } else {
                (quotient.copysign(a / b), rest.copysign(b))
            }
        }
        let run: Option<Run> = match $op {
            Op::Abs => Some(kernel!(vector |x: $T| x.abs())),
            Op::Sqrt => Some(kernel!(vector |x: $T| x.sqrt())),
            Op::Rsqrt => Some(kernel!(vector |x: $T| x.sqrt().recip())),
            Op::Floor => Some(kernel!(vector |x: $T| x.floor())),
            Op::Ceil => Some(kernel!(vector |x: $T| x.ceil())),
            Op::Round => Some(kernel!(vector |x: $T| x.round_ties_even())),
            Op::FloorDiv => Some(kernel!(scalar |a, b: $T| divmod(a, b).0)),
            Op::Mod => Some(kernel!(scalar |a, b: $T| divmod(a, b).1)),
            Op::Pow => Some(kernel!(scalar |a, b: $T| a.powf(b))),
            _ => None,
        };
        run
    }};
}
use float;

fn sigmoid(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

/// `x` times a factor that vanishes as `x` falls, with the limit at minus infinity.
fn gated(x: f64, factor: f64) -> f64 {
    if factor == 0.0 { -0.0 } else { x * factor }
}

/// The transcendental ops: vector polynomials for f32, and the system's f64 functions for f64 and
/// for the scalar tier, which has no fused multiply-add.
fn function(op: Op, dtype: DType) -> Run {
    macro_rules! both {
        (|$($x:ident),+| $vector:expr, $double:expr) => {{
            fn vector<V: Bits>(simd: Simd<V>, chunk: &Chunk) {
                simd.run(#[inline(always)] || chunk.map_vectors(simd, #[inline(always)] |[$($x),+]| $vector));
            }
            fn double($($x: f64),+) -> f64 {
                $double
            }
            if dtype == DType::F64 {
                kernel!(scalar |$($x),+: f64| double($($x),+))
            } else {
                // SAFETY: a tier exists only if the CPU has it.
                |tier, chunk| unsafe {
                    match tier.family() {
                        Family::Scalar => kernel!(@ chunk, |$($x),+: f32| double($($x.into()),+) as f32),
                        #[cfg(target_arch = "x86_64")]
                        Family::Avx2 => vector(Simd::<simd::avx2::F32>::new(), chunk),
                        #[cfg(target_arch = "x86_64")]
                        Family::Avx512 => vector(Simd::<simd::avx512::F32>::new(), chunk),
                        #[cfg(target_arch = "aarch64")]
                        Family::Neon => vector(Simd::<simd::neon::F32>::new(), chunk),
                    }
                }
            }
        }};
    }
    match op {
        Op::Exp => both!(|x| math::exp(x), x.exp()),
        Op::Log => both!(|x| math::log(x), x.ln()),
        Op::Sin => both!(|x| math::sin(x), x.sin()),
        Op::Cos => both!(|x| math::cos(x), x.cos()),
        Op::Tanh => both!(|x| math::tanh(x), x.tanh()),
        Op::Erf => both!(|x| math::erf(x), libm::erf(x)),
        Op::Sigmoid => both!(|x| math::sigmoid(x), sigmoid(x)),
        Op::Silu => both!(|x| math::silu(x), gated(x, sigmoid(x))),
        Op::Gelu => both!(
            |x| math::gelu(x),
            gated(x, 0.5 * libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2))
        ),
        Op::Swiglu => both!(|gate, up| math::silu(gate) * up, gated(gate, sigmoid(gate)) * up),
        op => unreachable!("{op:?} is not elementwise"),
    }
}
