//! An op that is written in terms of other ops.
//!
//! A row's formula is ordinary Rust on [`Term`]s. Running it computes nothing: it lists the steps,
//! which the library then runs on tensors, or shows to a backend to ask whether it has them all.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Sub};

use crate::{Op, Row, Shaped};

/// Gets a term for each operand.
pub type Formula = for<'a> fn(&[Term<'a>]) -> Term<'a>;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Operand(usize),
    /// The result of an earlier step.
    Step(usize),
    Number(f64),
}

pub struct Step {
    pub op: Op,
    pub inputs: Vec<Source>,
}

/// The last step gives the result.
pub type Composition = Vec<Step>;

/// A value in a formula.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    steps: &'a RefCell<Composition>,
    source: Source,
}

impl Term<'_> {
    /// An elementwise op with this as its first operand. One that has a formula gives its steps.
    pub fn apply<const N: usize>(self, op: Op, others: [Self; N]) -> Self {
        let row = op.row();
        assert!(
            row.shaped == Shaped::Elementwise && row.operands.len() == 1 + N,
            "{op:?} in a formula"
        );
        let terms: Vec<_> = [self].into_iter().chain(others).collect();
        if let Some(formula) = row.formula {
            return formula(&terms);
        }
        let inputs = terms.iter().map(|term| term.source).collect();
        let mut steps = self.steps.borrow_mut();
        steps.push(Step { op, inputs });
        Self { source: Source::Step(steps.len() - 1), ..self }
    }

    pub fn then(self, op: Op) -> Self {
        self.apply(op, [])
    }

    /// A constant of the same formula.
    pub fn number(self, value: f64) -> Self {
        Self { source: Source::Number(value), ..self }
    }
}

macro_rules! operators {
    ($($op:ident $method:ident)*) => {$(
        impl $op for Term<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.apply(Op::$op, [other])
            }
        }
    )*};
}
operators!(Add add Sub sub Mul mul Div div);

impl Row {
    #[inline]
    pub const fn has_formula(&self) -> bool {
        self.formula.is_some()
    }

    pub fn composition(&self) -> Option<Composition> {
        let (formula, steps) = (self.formula?, RefCell::default());
        let term = |i| Term { steps: &steps, source: Source::Operand(i) };
        let result = formula(&(0..self.operands.len()).map(term).collect::<Vec<_>>()).source;
        let steps = steps.into_inner();
        assert!(
            result == Source::Step(steps.len().wrapping_sub(1)),
            "a formula ends in its result"
        );
        Some(steps)
    }
}

#[cfg(test)]
mod tests {
    use crate::{Op, Row};

    #[test]
    fn a_formula_may_use_another() {
        let ops = |row: &Row| row.composition().unwrap().iter().map(|it| it.op).collect::<Vec<_>>();
        let softplus = Op::Exp.row().composed(|x| x[0].apply(Op::Logaddexp, [x[0].number(0.0)]));
        assert!(ops(&softplus) == ops(Op::Logaddexp.row()));
    }
}
