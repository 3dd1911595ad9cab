//! MLX's functions as methods and operators. They keep MLX's own rules, so both operands should
//! have one dtype; a plain number takes that of the other.

use std::ops::{self, Range};

use super::graph::{Array, Graph, integers};
use super::host;
use super::table::Operation;
use crate::tensor::{DType, Scalar};

pub trait Operand<'g> {
    fn beside(self, other: Array<'g>) -> Array<'g>;
}

impl<'g> Operand<'g> for Array<'g> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Array<'g>) -> Array<'g> {
        host::scalar(other.graph, Scalar::Float(self), other.dtype)
    }
}

impl<'g> Operand<'g> for i128 {
    fn beside(self, other: Array<'g>) -> Array<'g> {
        let value = u64::try_from(self).map_or(Scalar::Signed(self as i64), Scalar::Unsigned);
        host::scalar(other.graph, value, other.dtype)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $operation:ident,)*) => {$(
        impl<'g, T: Operand<'g>> ops::$trait<T> for Array<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Operation::$operation, other)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl LeftShift, Shr shr RightShift,
}

impl ops::Neg for Array<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Operation::Negative)
    }
}

impl Graph {
    pub fn full(&self, value: f64, dtype: DType, shape: &[usize]) -> Array<'_> {
        host::scalar(self, Scalar::Float(value), dtype).broadcast(shape)
    }

    /// 0, 1, 2 and so on, in i32.
    pub fn count_to(&self, length: usize) -> Array<'_> {
        self.apply(Operation::Arange, &[], &[length as i64], 0.0)
    }

    pub fn concatenate<'g>(&'g self, parts: &[Array<'g>], axis: usize) -> Array<'g> {
        match parts {
            [only] => *only,
            _ => self.apply(Operation::Concatenate, parts, &[axis as i64], 0.0),
        }
    }

    /// Joins what `piece` gives for each `step` positions of `length`. If there are several pieces,
    /// each is computed before the next is begun.
    pub fn in_pieces<'g>(
        &'g self,
        (length, step): (usize, usize),
        axis: usize,
        piece: impl Fn(Range<usize>) -> Array<'g>,
    ) -> Array<'g> {
        let step = step.max(1);
        if length <= step {
            return piece(0..length);
        }
        let settled = |start: usize| self.settle(|| piece(start..length.min(start + step)));
        self.concatenate(&(0..length).step_by(step).map(settled).collect::<Vec<_>>(), axis)
    }
}

impl<'g> Array<'g> {
    pub fn unary(self, operation: Operation) -> Self {
        self.graph.apply(operation, &[self], &[], 0.0)
    }

    pub fn binary(self, operation: Operation, other: impl Operand<'g>) -> Self {
        self.graph.apply(operation, &[self, other.beside(self)], &[], 0.0)
    }

    /// For an operation that takes sizes or axes.
    pub fn with(self, operation: Operation, numbers: &[usize]) -> Self {
        self.graph.apply(operation, &[self], &integers(numbers), 0.0)
    }

    /// A number of this array's dtype.
    pub fn like(self, value: impl Operand<'g>) -> Self {
        value.beside(self)
    }

    pub fn abs(self) -> Self {
        self.unary(Operation::Abs)
    }

    pub fn exp(self) -> Self {
        self.unary(Operation::Exp)
    }

    pub fn maximum(self, other: impl Operand<'g>) -> Self {
        self.binary(Operation::Maximum, other)
    }

    pub fn minimum(self, other: impl Operand<'g>) -> Self {
        self.binary(Operation::Minimum, other)
    }

    pub fn eq(self, other: impl Operand<'g>) -> Self {
        self.binary(Operation::Equal, other)
    }

    pub fn ne(self, other: impl Operand<'g>) -> Self {
        self.binary(Operation::NotEqual, other)
    }

    pub fn lt(self, other: impl Operand<'g>) -> Self {
        self.binary(Operation::Less, other)
    }

    pub fn le(self, other: impl Operand<'g>) -> Self {
        self.binary(Operation::LessEqual, other)
    }

    pub fn gt(self, other: impl Operand<'g>) -> Self {
        other.beside(self).lt(self)
    }

    pub fn ge(self, other: impl Operand<'g>) -> Self {
        other.beside(self).le(self)
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    /// This array, but `other` where `condition` holds.
    pub fn unless(self, condition: Self, other: impl Operand<'g>) -> Self {
        self.graph.apply(Operation::Where, &[condition, other.beside(self), self], &[], 0.0)
    }

    /// MLX's own cast, which is C's. [`convert`](super::convert::convert) is ours.
    pub fn astype(self, dtype: DType) -> Self {
        if self.dtype == dtype { self } else { self.with(Operation::AsType, &[dtype as usize]) }
    }

    /// The same bytes as another dtype. The last axis takes up any change of width.
    pub fn bits(self, dtype: DType) -> Self {
        self.with(Operation::Bits, &[dtype as usize])
    }

    pub fn contiguous(self) -> Self {
        self.unary(Operation::Contiguous)
    }

    pub fn reshape(self, shape: &[usize]) -> Self {
        if self.has_shape(shape) { self } else { self.with(Operation::Reshape, shape) }
    }

    pub fn broadcast(self, shape: &[usize]) -> Self {
        if self.has_shape(shape) { self } else { self.with(Operation::Broadcast, shape) }
    }

    pub fn transpose(self, axes: &[usize]) -> Self {
        if axes.is_sorted() { self } else { self.with(Operation::Transpose, axes) }
    }

    pub fn swap_axes(self, a: usize, b: usize) -> Self {
        let mut axes: Vec<_> = (0..self.rank()).collect();
        axes.swap(a, b);
        self.transpose(&axes)
    }

    /// Replaces `axis` with axes of these sizes.
    pub fn split_axis(self, axis: usize, sizes: &[usize]) -> Self {
        let shape = self.shape();
        self.reshape(&[&shape[..axis], sizes, &shape[axis + 1..]].concat())
    }

    pub fn slice(self, axis: usize, range: Range<usize>) -> Self {
        if range.len() == self.size(axis) {
            return self;
        }
        let (mut starts, mut stops) = (vec![0; self.rank()], self.shape());
        (starts[axis], stops[axis]) = (range.start, range.end);
        self.with(Operation::Slice, &[starts, stops, vec![1; self.rank()]].concat())
    }
}
