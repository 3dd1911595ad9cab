//! Elementwise ops. Each is one MLX function wherever that gives our result.

use super::graph::Array;
use super::math;
use super::store::Store;
use super::table::Operation::*;
use crate::backend::Op;
use crate::tensor::{Class, DType, Tensor};

/// Whether MLX's 16-bit kernel gives what f32 and one rounding would.
fn is_exact_in_halves(op: Op) -> bool {
    use Op::*;
    matches!(op, Neg | Abs | Relu | Add | Sub | Mul | Div | Maximum | Minimum | Clamp | Where)
}

/// The result is in `working`, or already in `result`.
pub fn map<'g>(
    store: &'g Store,
    op: Op,
    working: DType,
    inputs: &[&Tensor],
    result: DType,
) -> Array<'g> {
    let values = &inputs[usize::from(op == Op::Where)..];
    let stays = is_exact_in_halves(op) && values.iter().all(|input| input.dtype() == result);
    let read = |i: usize| store.compact(values[i], if stays { result } else { working });
    match (op, values.len()) {
        (Op::Where, _) => read(1).unless(store.compact(inputs[0], DType::Bool), read(0)),
        (Op::Clamp, _) => read(0).maximum(read(1)).minimum(read(2)),
        (_, 1) => unary(op, read(0)),
        _ => binary(op, read(0), read(1)),
    }
}

fn unary(op: Op, x: Array) -> Array {
    let is_unsigned = matches!(x.dtype.class(), Class::Bool | Class::Unsigned);
    match op {
        Op::Abs | Op::Relu if is_unsigned => x,
        Op::Floor | Op::Ceil | Op::Round if !x.dtype.is_float() => x,
        Op::Neg => -x,
        Op::Abs => x.abs(),
        Op::Relu => x.maximum(0.0),
        Op::Floor => x.unary(Floor),
        Op::Ceil => x.unary(Ceil),
        Op::Round => x.unary(Round),
        Op::Sqrt => x.unary(Sqrt),
        Op::Rsqrt => x.unary(Rsqrt),
        Op::Not => x.unary(Not),
        _ => math::function(op, x),
    }
}

fn binary<'g>(op: Op, a: Array<'g>, b: Array<'g>) -> Array<'g> {
    let (is_bool, is_float) = (a.dtype == DType::Bool, a.dtype.is_float());
    match op {
        Op::Add | Op::Maximum | Op::Or if is_bool => a | b,
        Op::Mul | Op::Minimum | Op::And if is_bool => a & b,
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Maximum => a.maximum(b),
        Op::Minimum => a.minimum(b),
        Op::Eq => a.eq(b),
        Op::Ne => a.ne(b),
        Op::Lt => a.lt(b),
        Op::Le => a.le(b),
        Op::Gt => a.gt(b),
        Op::Ge => a.ge(b),
        Op::Swiglu => math::silu(a, a.unary(Sigmoid)) * b,
        Op::Pow if is_float => math::power(a, b),
        Op::Mod if is_float => math::modulo(a, b),
        Op::FloorDiv if is_float => math::floor_divide(a, b),
        Op::Pow => integer_power(a, b),
        Op::Mod | Op::FloorDiv => integer_divide(op, a, b),
        _ => unreachable!("{op:?} is not an op on two {}", a.dtype),
    }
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
