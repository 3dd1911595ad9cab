//! Elementwise ops. Each is one MLX function wherever that gives our result.

use super::graph::Array;
use super::math;
use super::table::Operation::*;
use super::value::Value;
use crate::backend::Op;
use crate::tensor::{Class, DType};

/// Whether MLX's 16-bit kernel gives what f32 and one rounding would.
fn is_exact_in_halves(op: Op) -> bool {
    use Op::*;
    matches!(op, Neg | Abs | Relu | Add | Sub | Mul | Div | Maximum | Minimum | Clamp | Where)
}

/// The result is in `working`, or already in `result`.
pub fn map<'g>(op: Op, working: DType, inputs: &[Value<'g, '_>], result: DType) -> Array<'g> {
    let values = &inputs[usize::from(op == Op::Where)..];
    let stays = is_exact_in_halves(op) && values.iter().all(|input| input.dtype() == result);
    let read = |i: usize| values[i].compact(if stays { result } else { working });
    match formula(op).expect("the capability was checked") {
        Formula::Unary(of) => of(read(0)),
        Formula::Function => math::function(op, read(0)),
        Formula::Binary(of) => of(read(0), read(1)),
        Formula::Ternary(of) if op == Op::Where => {
            of(inputs[0].compact(DType::Bool), read(0), read(1))
        }
        Formula::Ternary(of) => of(read(0), read(1), read(2)),
    }
}

pub fn has(op: Op) -> bool {
    formula(op).is_some()
}

enum Formula {
    Unary(fn(Array) -> Array),
    /// One of [`math::function`].
    Function,
    Binary(for<'g> fn(Array<'g>, Array<'g>) -> Array<'g>),
    Ternary(for<'g> fn(Array<'g>, Array<'g>, Array<'g>) -> Array<'g>),
}

#[rustfmt::skip]
fn formula(op: Op) -> Option<Formula> {
    use Formula::*;
    fn is_unsigned(x: Array) -> bool {
        matches!(x.dtype.class(), Class::Bool | Class::Unsigned)
    }
    Some(match op {
        Op::Neg => Unary(|x| -x),
        Op::Abs => Unary(|x| if is_unsigned(x) { x } else { x.abs() }),
        Op::Relu => Unary(|x| if is_unsigned(x) { x } else { x.maximum(0.0) }),
        Op::Floor => Unary(|x| if x.dtype.is_float() { x.unary(Floor) } else { x }),
        Op::Ceil => Unary(|x| if x.dtype.is_float() { x.unary(Ceil) } else { x }),
        Op::Round => Unary(|x| if x.dtype.is_float() { x.unary(Round) } else { x }),
        Op::Sqrt => Unary(|x| x.unary(Sqrt)),
        Op::Rsqrt => Unary(|x| x.unary(Rsqrt)),
        Op::Not => Unary(|x| x.unary(Not)),
        Op::Add => Binary(|a, b| if a.dtype == DType::Bool { a | b } else { a + b }),
        Op::Sub => Binary(|a, b| a - b),
        Op::Mul => Binary(|a, b| if a.dtype == DType::Bool { a & b } else { a * b }),
        Op::Div => Binary(|a, b| a / b),
        Op::Maximum => Binary(|a, b| if a.dtype == DType::Bool { a | b } else { a.maximum(b) }),
        Op::Minimum => Binary(|a, b| if a.dtype == DType::Bool { a & b } else { a.minimum(b) }),
        Op::Or => Binary(|a, b| a | b),
        Op::And => Binary(|a, b| a & b),
        Op::Eq => Binary(|a, b| a.eq(b)),
        Op::Ne => Binary(|a, b| a.ne(b)),
        Op::Lt => Binary(|a, b| a.lt(b)),
        Op::Le => Binary(|a, b| a.le(b)),
        Op::Gt => Binary(|a, b| a.gt(b)),
        Op::Ge => Binary(|a, b| a.ge(b)),
        Op::Swiglu => Binary(|a, b| math::silu(a, a.unary(Sigmoid)) * b),
        Op::Pow => Binary(|a, b| if a.dtype.is_float() { math::power(a, b) } else { integer_power(a, b) }),
        Op::Mod => Binary(|a, b| if a.dtype.is_float() { math::modulo(a, b) } else { integer_divide(Op::Mod, a, b) }),
        Op::FloorDiv => Binary(|a, b| {
            if a.dtype.is_float() { math::floor_divide(a, b) } else { integer_divide(Op::FloorDiv, a, b) }
        }),
        Op::Where => Ternary(|condition, a, b| b.unless(condition, a)),
        Op::Clamp => Ternary(|x, low, high| x.maximum(low).minimum(high)),
        _ => return math::has(op).then_some(Function),
    })
}

/// MLX gives 0 for every negative exponent, where we spare the bases 1 and -1.
fn integer_power<'g>(a: Array<'g>, b: Array<'g>) -> Array<'g> {
    if a.dtype.class() == Class::Unsigned {
        return a.binary(Power, b);
    }
    let negative = b.lt(0);
    a.binary(Power, b.unless(negative, b & 1)).unless(negative & a.ne(1) & a.ne(-1), 0)
}

/// MLX never sees a divisor of 0, or of -1, which traps on x86 under the least integer.
fn integer_divide<'g>(op: Op, a: Array<'g>, b: Array<'g>) -> Array<'g> {
    let is_signed = a.dtype.class() == Class::Signed;
    let is_special = if is_signed { b.eq(0) | b.eq(-1) } else { b.eq(0) };
    let safe = b.unless(is_special, 1);
    // For both of those divisors, the product is the quotient.
    if op == Op::Mod { a % safe } else { a.binary(FloorDivide, safe).unless(is_special, a * b) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_op_has_a_kernel_or_a_formula() {
        crate::backend::assert_has_every_op(super::has);
    }
}
