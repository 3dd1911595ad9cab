//! The op table: each op's operands and result dtype.

use crate::backend::Op;
use crate::error::{Error, error, listed};
use crate::tensor::{DType, DTypeSet, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Unary,
    Binary,
    Reduce,
    /// Has a C function of its own.
    Other,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub name: &'static str,
    pub dtypes: DTypeSet,
    /// Takes part in type promotion, unlike an index or a mask.
    pub promotes: bool,
    /// Kernels work when the result is the very same view as this operand.
    pub in_place: bool,
}

/// The result's dtype, given the operands' common dtype.
#[derive(Clone, Copy, PartialEq)]
enum Yields {
    Common,
    /// As `Common`, but bool is refused, as in NumPy.
    Number,
    /// As `Common`, but bool gives i8, as in NumPy.
    WidenedBool,
    /// As `Common`, but bool and integers give f32.
    Float,
    /// As `Common`, but bool and integers give i64, and u64 stays.
    Total,
    Bool,
    Index,
    /// The last operand, which is not a tensor but the dtype that the caller asks for.
    Given,
}

pub struct Row {
    pub op: Op,
    pub operands: &'static [Operand],
    yields: Yields,
}

const fn value(name: &'static str, dtypes: DTypeSet) -> Operand {
    Operand { name, dtypes, promotes: true, in_place: false }
}

const fn in_place(name: &'static str, dtypes: DTypeSet) -> Operand {
    Operand { in_place: true, ..value(name, dtypes) }
}

const fn control(name: &'static str, dtypes: DTypeSet) -> Operand {
    Operand { promotes: false, ..value(name, dtypes) }
}

const fn row(op: Op, operands: &'static [Operand], yields: Yields) -> Row {
    Row { op, operands, yields }
}

const ALL: DTypeSet = DTypeSet::ALL;
const DENSE: DTypeSet = DTypeSet::DENSE;
const NUMBER: DTypeSet = DTypeSet::NUMBER;
const FLOAT: DTypeSet = DTypeSet::FLOAT;

const X: Operand = value("x", DENSE);
const X_IN_PLACE: Operand = in_place("x", DENSE);
const A: Operand = in_place("a", DENSE);
const B: Operand = in_place("b", DENSE);
const INDICES: Operand = control("indices", DTypeSet::INTEGER);
const WEIGHT: Operand = value("weight", DENSE);
const BIAS: Operand = value("bias", DENSE);

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row(Op::Neg, &[X_IN_PLACE], Yields::Number),
    row(Op::Abs, &[X_IN_PLACE], Yields::Common),
    row(Op::Sqrt, &[X_IN_PLACE], Yields::Float),
    row(Op::Rsqrt, &[X_IN_PLACE], Yields::Float),
    row(Op::Exp, &[X_IN_PLACE], Yields::Float),
    row(Op::Log, &[X_IN_PLACE], Yields::Float),
    row(Op::Sin, &[X_IN_PLACE], Yields::Float),
    row(Op::Cos, &[X_IN_PLACE], Yields::Float),
    row(Op::Tanh, &[X_IN_PLACE], Yields::Float),
    row(Op::Erf, &[X_IN_PLACE], Yields::Float),
    row(Op::Sigmoid, &[X_IN_PLACE], Yields::Float),
    row(Op::Relu, &[X_IN_PLACE], Yields::Common),
    row(Op::Gelu, &[X_IN_PLACE], Yields::Float),
    row(Op::Silu, &[X_IN_PLACE], Yields::Float),
    row(Op::Floor, &[X_IN_PLACE], Yields::Common),
    row(Op::Ceil, &[X_IN_PLACE], Yields::Common),
    row(Op::Round, &[X_IN_PLACE], Yields::Common),
    row(Op::Not, &[X_IN_PLACE], Yields::Bool),

    row(Op::Add, &[A, B], Yields::Common),
    row(Op::Sub, &[A, B], Yields::Number),
    row(Op::Mul, &[A, B], Yields::Common),
    row(Op::Div, &[A, B], Yields::Float),
    row(Op::FloorDiv, &[A, B], Yields::WidenedBool),
    row(Op::Mod, &[A, B], Yields::WidenedBool),
    row(Op::Pow, &[A, B], Yields::WidenedBool),
    row(Op::Maximum, &[A, B], Yields::Common),
    row(Op::Minimum, &[A, B], Yields::Common),
    row(Op::Eq, &[A, B], Yields::Bool),
    row(Op::Ne, &[A, B], Yields::Bool),
    row(Op::Lt, &[A, B], Yields::Bool),
    row(Op::Le, &[A, B], Yields::Bool),
    row(Op::Gt, &[A, B], Yields::Bool),
    row(Op::Ge, &[A, B], Yields::Bool),
    row(Op::And, &[A, B], Yields::Bool),
    row(Op::Or, &[A, B], Yields::Bool),

    row(Op::Sum, &[X], Yields::Total),
    row(Op::Prod, &[X], Yields::Total),
    row(Op::Mean, &[X], Yields::Float),
    row(Op::Max, &[X], Yields::Common),
    row(Op::Min, &[X], Yields::Common),
    row(Op::Argmax, &[X], Yields::Index),
    row(Op::Argmin, &[X], Yields::Index),
    row(Op::Any, &[X], Yields::Bool),
    row(Op::All, &[X], Yields::Bool),

    row(Op::Cast, &[in_place("x", ALL), control("dtype", ALL)], Yields::Given),
    row(Op::Copy, &[in_place("x", ALL)], Yields::Given),
    row(Op::Concat, &[value("tensors", ALL)], Yields::Given),
    row(Op::Full, &[control("dtype", ALL)], Yields::Given),
    row(Op::Arange, &[control("dtype", NUMBER)], Yields::Given),
    row(Op::Eye, &[control("dtype", DENSE)], Yields::Given),
    row(Op::Uniform, &[control("dtype", FLOAT)], Yields::Given),
    row(Op::Normal, &[control("dtype", FLOAT)], Yields::Given),
    row(Op::Where, &[control("condition", DENSE), A, B], Yields::Common),
    row(Op::Clamp, &[X_IN_PLACE, in_place("low", DENSE), in_place("high", DENSE)], Yields::Common),
    row(Op::Cumsum, &[X_IN_PLACE], Yields::Total),
    row(Op::Take, &[value("x", ALL), INDICES], Yields::Common),
    row(Op::TakeAlong, &[X, INDICES], Yields::Common),
    row(Op::ScatterAdd, &[X_IN_PLACE, INDICES, value("updates", DENSE)], Yields::Common),
    row(Op::Argsort, &[X], Yields::Index),
    row(Op::TopK, &[X], Yields::Index),
    row(Op::Matmul, &[value("a", DENSE), value("b", DENSE)], Yields::Common),
    row(Op::Linear, &[X, value("w", ALL), BIAS], Yields::Common),
    row(Op::Softmax, &[X_IN_PLACE], Yields::Float),
    row(Op::LogSoftmax, &[X_IN_PLACE], Yields::Float),
    row(Op::LayerNorm, &[X_IN_PLACE, WEIGHT, BIAS], Yields::Float),
    row(Op::RmsNorm, &[X_IN_PLACE, WEIGHT], Yields::Float),
    row(Op::Rope, &[X_IN_PLACE, control("positions", NUMBER), control("frequencies", FLOAT)], Yields::Float),
    row(Op::Swiglu, &[in_place("gate", DENSE), in_place("up", DENSE)], Yields::Float),
    row(Op::Attention, &[value("q", FLOAT), value("k", FLOAT), value("v", FLOAT), control("mask", FLOAT.or(DTypeSet::BOOL))], Yields::Common),
    row(Op::Scatter, &[X_IN_PLACE, INDICES, control("updates", DENSE)], Yields::Common),
];

const BY_NUMBER: [Option<&Row>; 256] = {
    let (mut rows, mut i) = ([None; 256], 0);
    while i < ROWS.len() {
        rows[ROWS[i].op as usize] = Some(&ROWS[i]);
        i += 1;
    }
    rows
};

#[inline]
pub fn by_number(number: i32) -> Option<&'static Row> {
    *BY_NUMBER.get(usize::try_from(number).ok()?)?
}

#[inline]
pub fn row_of(op: Op) -> &'static Row {
    by_number(op as i32).expect("every op has a row")
}

/// An operand's dtype, and whether it is a weak scalar.
#[derive(Clone, Copy)]
pub struct Typed {
    pub dtype: DType,
    pub weak: bool,
}

impl Typed {
    #[inline]
    pub fn of(x: &Tensor) -> Self {
        Self { dtype: x.dtype(), weak: x.weak().is_some() }
    }

    pub fn strong(dtype: DType) -> Self {
        Self { dtype, weak: false }
    }
}

/// Why an op refuses its operands' dtypes. Capability queries meet many, so it is worded only later.
pub enum Misfit {
    Operand(&'static Operand, DType),
    Bool,
}

impl From<Misfit> for Error {
    #[cold]
    fn from(misfit: Misfit) -> Self {
        match misfit {
            Misfit::Operand(Operand { name, dtypes, .. }, dtype) => {
                error!(Dtype, "{name} is {dtype}; it must be one of {}", listed(dtypes.iter()))
            }
            Misfit::Bool => error!(Dtype, "it is not defined on bool; cast to an integer first"),
        }
    }
}

pub struct Signature {
    /// What the promoting operands promote to.
    pub common: DType,
    pub result: DType,
    /// The dtypes that a backend must handle. Weak scalars are not among them.
    pub involved: DTypeSet,
}

impl Row {
    pub fn name(&self) -> &'static str {
        self.op.name()
    }

    pub fn family(&self) -> Family {
        [Family::Unary, Family::Binary, Family::Reduce, Family::Other]
            [(self.op as usize / 64).min(3)]
    }

    /// Checks the operands' dtypes, in order, and gives the result's. `None` is an optional operand
    /// that was left out. The first operand is never left out.
    #[inline(always)]
    pub fn signature(
        &self,
        operands: impl IntoIterator<Item = Option<Typed>>,
    ) -> Result<Signature, Misfit> {
        let (mut strong, mut weak, mut last) = (None, None, DType::Bool);
        let mut involved = DTypeSet::default();
        for (operand, typed) in self.operands.iter().zip(operands) {
            let Some(Typed { dtype, weak: is_weak }) = typed else { continue };
            if !operand.dtypes.contains(dtype) {
                return Err(Misfit::Operand(operand, dtype));
            }
            if operand.promotes {
                let common: &mut Option<DType> = if is_weak { &mut weak } else { &mut strong };
                *common = Some(common.map_or(dtype, |common| common.promote(dtype)));
            }
            if !is_weak {
                involved = involved.with(dtype);
            }
            last = dtype;
        }
        let common = match (strong, weak) {
            (Some(strong), Some(weak)) => strong.promote_weak(weak),
            _ => strong.or(weak).unwrap_or(last),
        };
        let common = if common.is_quantized() { DType::F32 } else { common };
        let is_number = common != DType::Bool;
        if !is_number && self.yields == Yields::Number {
            return Err(Misfit::Bool);
        }
        let result = match self.yields {
            Yields::WidenedBool if !is_number => DType::I8,
            Yields::Float if !common.is_float() => DType::F32,
            Yields::Total if !common.is_float() && common != DType::U64 => DType::I64,
            Yields::Bool => DType::Bool,
            Yields::Index => DType::I64,
            Yields::Given => last,
            _ => common,
        };
        Ok(Signature { common, result, involved: involved.with(result) })
    }
}
