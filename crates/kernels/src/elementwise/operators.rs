//! The kernels of arithmetic, comparison and logic, by the names of their ops.

use tenon_base::DType;

use super::chunk::Chunk;
use super::kernel::{Kernel, Run, float_nanos, kernel};
use crate::element::{Bool, Number, with_bits, with_type};
use crate::simd::{Float, Simd, with_real_simd};

/// What an op that only waits for the cache takes for an element.
const QUICK: f32 = 0.12;

/// `working` is bool, an integer, f32 or f64.
pub fn find(name: &str, working: DType) -> Option<Kernel> {
    if let Some(kernel) = logic(name, working) {
        return Some(kernel);
    }
    // As u8, a bool is 0 or 1, and a result that is not 0 converts back to true.
    let dtype = if working == DType::Bool { DType::U8 } else { working };
    let quick = |run| Kernel::of(dtype, QUICK, run);
    if let Some(run) = with_type!(dtype, T in number => comparison::<T>(name)) {
        return Some(Kernel { output: DType::Bool, ..quick(run) });
    }
    if let Some(run) = with_type!(dtype, T in number => ordering::<T>(name)) {
        return Some(quick(run));
    }
    if dtype.is_float() {
        let operation = field(name).map(|run| Kernel { takes_column: true, ..quick(run) });
        return operation.or_else(|| with_type!(dtype, T in real => float!(name, dtype, T)));
    }
    // Wrapping arithmetic doesn't depend on the sign.
    let operation = with_bits!(dtype.item_bytes(), T => ring::<T>(name)).map(quick);
    let other = || with_type!(dtype, T in integer => integer!(name, T));
    operation.or_else(|| other().map(|run| Kernel::of(dtype, 1.0, run)))
}

fn logic(name: &str, dtype: DType) -> Option<Kernel> {
    let run: Run = match (name, dtype) {
        ("not", DType::Bool) => kernel!(vector |x: Bool| Bool::new(!x.get())),
        ("and", DType::Bool) => kernel!(vector |a, b: Bool| Bool::new(a.get() & b.get())),
        ("or", DType::Bool) => kernel!(vector |a, b: Bool| Bool::new(a.get() | b.get())),
        ("where", _) => {
            with_bits!(dtype.item_bytes(), T => kernel!(vector |keep: Bool, a, b: T| if keep.get() { a } else { b }) as Run)
        }
        _ => return None,
    };
    Some(Kernel { inputs: [DType::Bool, dtype, dtype], ..Kernel::of(dtype, QUICK, run) })
}

fn comparison<T: Number>(name: &str) -> Option<Run> {
    fn swapped<'a>(chunk: &Chunk<'a>) -> Chunk<'a> {
        Chunk { inputs: [chunk.inputs[1], chunk.inputs[0], chunk.inputs[2]], ..*chunk }
    }
    fn less<T: Number>() -> Run {
        kernel!(vector |a, b: T| Bool::new(a < b))
    }
    fn at_most<T: Number>() -> Run {
        kernel!(vector |a, b: T| Bool::new(a <= b))
    }
    Some(match name {
        "eq" => kernel!(vector |a, b: T| Bool::new(a == b)),
        "ne" => kernel!(vector |a, b: T| Bool::new(a != b)),
        "lt" => less::<T>(),
        "le" => at_most::<T>(),
        "gt" => |tier, chunk| less::<T>()(tier, &swapped(chunk)),
        "ge" => |tier, chunk| at_most::<T>()(tier, &swapped(chunk)),
        _ => return None,
    })
}

/// The four operations on floats.
fn field(name: &str) -> Option<Run> {
    macro_rules! of {
        ($operator:tt) => {{
            fn vector<V: Float>(simd: Simd<V>, chunk: &Chunk) {
                simd.run(#[inline(always)] || chunk.map_with_column(simd, #[inline(always)] |a, b| a $operator b));
            }
            |tier, chunk| with_real_simd!(tier, chunk.output.dtype(), |simd| vector(simd, chunk))
        }};
    }
    Some(match name {
        "add" => of!(+),
        "sub" => of!(-),
        "mul" => of!(*),
        "div" => of!(/),
        _ => return None,
    })
}

fn ring<T: Number>(name: &str) -> Option<Run> {
    Some(match name {
        "add" => kernel!(vector |a, b: T| a.plus(b)),
        "sub" => kernel!(vector |a, b: T| a.minus(b)),
        "mul" => kernel!(vector |a, b: T| a.times(b)),
        "neg" => kernel!(vector |x: T| x.times(T::from_i64(-1))),
        _ => return None,
    })
}

fn ordering<T: Number>(name: &str) -> Option<Run> {
    Some(match name {
        "maximum" => kernel!(vector |a, b: T| a.maximum(b)),
        "minimum" => kernel!(vector |a, b: T| a.minimum(b)),
        "clamp" => kernel!(vector |x: T, low, high: T| x.maximum(low).minimum(high)),
        "relu" => kernel!(vector |x: T| x.maximum(T::default())),
        _ => return None,
    })
}

macro_rules! integer {
    ($name:expr, $T:ident) => {{
        const ZERO: $T = 0;
        /// The remainder of a division that truncates, and whether flooring would go one lower.
        fn remainder(a: $T, b: $T) -> ($T, bool) {
            let rest = a.checked_rem(b).unwrap_or(0);
            (rest, rest != 0 && is_negative(rest) != is_negative(b))
        }
        Some::<Run>(match $name {
            "abs" => kernel!(vector |x: $T| if is_negative(x) { x.wrapping_neg() } else { x }),
            "floor" | "ceil" | "round" => kernel!(scalar |x: $T| x),
            "floor_div" => kernel!(scalar |a, b: $T| if b == ZERO { ZERO } else { a.wrapping_div(b) - $T::from(remainder(a, b).1) }),
            "mod" => kernel!(scalar |a, b: $T| match remainder(a, b) { (rest, true) => rest + b, (rest, false) => rest }),
            "pow" => kernel!(scalar |a, b: $T| power(a, b)),
            _ => return None,
        })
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
    ($name:expr, $dtype:expr, $T:ident) => {{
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
        let run: Run = match $name {
            "neg" => return Some(Kernel::of($dtype, QUICK, kernel!(vector |x: $T| -x))),
            "abs" => kernel!(vector |x: $T| x.abs()),
            "sqrt" => kernel!(vector |x: $T| x.sqrt()),
            "rsqrt" => kernel!(vector |x: $T| x.sqrt().recip()),
            "floor" => kernel!(vector |x: $T| x.floor()),
            "ceil" => kernel!(vector |x: $T| x.ceil()),
            "round" => kernel!(vector |x: $T| x.round_ties_even()),
            "cube" => kernel!(vector |x: $T| x * x * x),
            "floor_div" => kernel!(scalar |a, b: $T| divmod(a, b).0),
            "mod" => kernel!(scalar |a, b: $T| divmod(a, b).1),
            "pow" => kernel!(scalar |a, b: $T| a.powf(b)),
            _ => return None,
        };
        Some(Kernel::of($dtype, float_nanos($dtype), run))
    }};
}
use float;
