//! The op table: each op's name, operands and result dtype.

use crate::backend::Op;
use crate::error::{Result, ensure, listed};
use crate::tensor::{DType, DTypeSet};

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
    /// Ends in NUL, for C.
    pub name_with_nul: &'static str,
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

const fn row(
    op: Op,
    name_with_nul: &'static str,
    operands: &'static [Operand],
    yields: Yields,
) -> Row {
    Row { op, name_with_nul, operands, yields }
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
    row(Op::Neg, "neg\0", &[X_IN_PLACE], Yields::Number),
    row(Op::Abs, "abs\0", &[X_IN_PLACE], Yields::Common),
    row(Op::Sqrt, "sqrt\0", &[X_IN_PLACE], Yields::Float),
    row(Op::Rsqrt, "rsqrt\0", &[X_IN_PLACE], Yields::Float),
    row(Op::Exp, "exp\0", &[X_IN_PLACE], Yields::Float),
    row(Op::Log, "log\0", &[X_IN_PLACE], Yields::Float),
    row(Op::Sin, "sin\0", &[X_IN_PLACE], Yields::Float),
    row(Op::Cos, "cos\0", &[X_IN_PLACE], Yields::Float),
    row(Op::Tanh, "tanh\0", &[X_IN_PLACE], Yields::Float),
    row(Op::Erf, "erf\0", &[X_IN_PLACE], Yields::Float),
    row(Op::Sigmoid, "sigmoid\0", &[X_IN_PLACE], Yields::Float),
    row(Op::Relu, "relu\0", &[X_IN_PLACE], Yields::Common),
    row(Op::Gelu, "gelu\0", &[X_IN_PLACE], Yields::Float),
    row(Op::Silu, "silu\0", &[X_IN_PLACE], Yields::Float),
    row(Op::Floor, "floor\0", &[X_IN_PLACE], Yields::Common),
    row(Op::Ceil, "ceil\0", &[X_IN_PLACE], Yields::Common),
    row(Op::Round, "round\0", &[X_IN_PLACE], Yields::Common),
    row(Op::Not, "not\0", &[X_IN_PLACE], Yields::Bool),

    row(Op::Add, "add\0", &[A, B], Yields::Common),
    row(Op::Sub, "sub\0", &[A, B], Yields::Number),
    row(Op::Mul, "mul\0", &[A, B], Yields::Common),
    row(Op::Div, "div\0", &[A, B], Yields::Float),
    row(Op::FloorDiv, "floor_div\0", &[A, B], Yields::WidenedBool),
    row(Op::Mod, "mod\0", &[A, B], Yields::WidenedBool),
    row(Op::Pow, "pow\0", &[A, B], Yields::WidenedBool),
    row(Op::Maximum, "maximum\0", &[A, B], Yields::Common),
    row(Op::Minimum, "minimum\0", &[A, B], Yields::Common),
    row(Op::Eq, "eq\0", &[A, B], Yields::Bool),
    row(Op::Ne, "ne\0", &[A, B], Yields::Bool),
    row(Op::Lt, "lt\0", &[A, B], Yields::Bool),
    row(Op::Le, "le\0", &[A, B], Yields::Bool),
    row(Op::Gt, "gt\0", &[A, B], Yields::Bool),
    row(Op::Ge, "ge\0", &[A, B], Yields::Bool),
    row(Op::And, "and\0", &[A, B], Yields::Bool),
    row(Op::Or, "or\0", &[A, B], Yields::Bool),

    row(Op::Sum, "sum\0", &[X], Yields::Total),
    row(Op::Prod, "prod\0", &[X], Yields::Total),
    row(Op::Mean, "mean\0", &[X], Yields::Float),
    row(Op::Max, "max\0", &[X], Yields::Common),
    row(Op::Min, "min\0", &[X], Yields::Common),
    row(Op::Argmax, "argmax\0", &[X], Yields::Index),
    row(Op::Argmin, "argmin\0", &[X], Yields::Index),
    row(Op::Any, "any\0", &[X], Yields::Bool),
    row(Op::All, "all\0", &[X], Yields::Bool),

    row(Op::Cast, "cast\0", &[in_place("x", ALL), control("dtype", ALL)], Yields::Given),
    row(Op::Copy, "copy\0", &[in_place("x", ALL)], Yields::Given),
    row(Op::Concat, "concat\0", &[value("tensors", ALL)], Yields::Given),
    row(Op::Full, "full\0", &[control("dtype", ALL)], Yields::Given),
    row(Op::Arange, "arange\0", &[control("dtype", NUMBER)], Yields::Given),
    row(Op::Eye, "eye\0", &[control("dtype", DENSE)], Yields::Given),
    row(Op::Uniform, "uniform\0", &[control("dtype", FLOAT)], Yields::Given),
    row(Op::Normal, "normal\0", &[control("dtype", FLOAT)], Yields::Given),
    row(Op::Where, "where\0", &[control("condition", DENSE), A, B], Yields::Common),
    row(Op::Clamp, "clamp\0", &[X_IN_PLACE, in_place("low", DENSE), in_place("high", DENSE)], Yields::Common),
    row(Op::Cumsum, "cumsum\0", &[X_IN_PLACE], Yields::Total),
    row(Op::Take, "take\0", &[value("x", ALL), INDICES], Yields::Common),
    row(Op::TakeAlong, "take_along\0", &[X, INDICES], Yields::Common),
    row(Op::ScatterAdd, "scatter_add\0", &[X_IN_PLACE, INDICES, value("updates", DENSE)], Yields::Common),
    row(Op::Argsort, "argsort\0", &[X], Yields::Index),
    row(Op::TopK, "top_k\0", &[X], Yields::Index),
    row(Op::Matmul, "matmul\0", &[value("a", DENSE), value("b", DENSE)], Yields::Common),
    row(Op::Linear, "linear\0", &[X, value("w", ALL), BIAS], Yields::Common),
    row(Op::Softmax, "softmax\0", &[X_IN_PLACE], Yields::Float),
    row(Op::LogSoftmax, "log_softmax\0", &[X_IN_PLACE], Yields::Float),
    row(Op::LayerNorm, "layer_norm\0", &[X_IN_PLACE, WEIGHT, BIAS], Yields::Float),
    row(Op::RmsNorm, "rms_norm\0", &[X_IN_PLACE, WEIGHT], Yields::Float),
    row(Op::Rope, "rope\0", &[X_IN_PLACE, control("positions", NUMBER), control("frequencies", FLOAT)], Yields::Float),
    row(Op::Swiglu, "swiglu\0", &[in_place("gate", DENSE), in_place("up", DENSE)], Yields::Float),
    row(Op::Attention, "attention\0", &[value("q", FLOAT), value("k", FLOAT), value("v", FLOAT), control("mask", FLOAT.or(DTypeSet::BOOL))], Yields::Common),
    row(Op::Scatter, "scatter\0", &[X_IN_PLACE, INDICES, control("updates", DENSE)], Yields::Common),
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

pub struct Signature {
    /// What the promoting operands promote to.
    pub common: DType,
    pub result: DType,
    /// The dtypes that a backend must handle. Weak scalars are not among them.
    pub involved: DTypeSet,
}

impl Row {
    pub fn name(&self) -> &'static str {
        &self.name_with_nul[..self.name_with_nul.len() - 1]
    }

    pub fn family(&self) -> Family {
        [Family::Unary, Family::Binary, Family::Reduce, Family::Other]
            [(self.op as usize / 64).min(3)]
    }

    /// Checks the operands' dtypes, in order, and gives the result's. `None` is an optional operand
    /// that was left out. The first operand is never left out.
    #[inline]
    pub fn signature(
        &self,
        operands: impl IntoIterator<Item = Option<Typed>>,
    ) -> Result<Signature> {
        let (mut strong, mut weak, mut last) = (None, None, DType::Bool);
        let mut involved = DTypeSet::default();
        for (operand, typed) in self.operands.iter().zip(operands) {
            let Some(Typed { dtype, weak: is_weak }) = typed else { continue };
            let (name, valid) = (operand.name, operand.dtypes);
            ensure!(
                valid.contains(dtype),
                Dtype,
                "{name} is {dtype}; it must be one of {}",
                listed(valid.iter())
            );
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
        ensure!(
            is_number || self.yields != Yields::Number,
            Dtype,
            "it is not defined on bool; cast to an integer first"
        );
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
