//! An op's dtype rule: from the dtypes of its operands to that of its result.

use std::fmt;

use tenon_dtypes::{DType, DTypeSet};

use crate::{Operand, Row, Yields};

/// An operand's dtype, and whether it is a weak scalar.
#[derive(Clone, Copy)]
pub struct Typed {
    pub dtype: DType,
    pub weak: bool,
}

impl Typed {
    #[inline]
    pub fn strong(dtype: DType) -> Self {
        Self { dtype, weak: false }
    }
}

/// Why an op refuses its operands' dtypes. Capability queries meet many, so it is worded only later.
pub enum Misfit {
    Operand(&'static Operand, DType),
    Bool,
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Operand(Operand { name, dtypes, .. }, dtype) => {
                let allowed: Vec<_> = dtypes.iter().map(|dtype| dtype.to_string()).collect();
                write!(f, "{name} is {dtype}; it must be one of {}", allowed.join(", "))
            }
            Self::Bool => f.write_str("it is not defined on bool; cast to an integer first"),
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
            Yields::Bool | Yields::Order => DType::Bool,
            Yields::Index => DType::I64,
            Yields::Given => last,
            Yields::Common
            | Yields::Number
            | Yields::WidenedBool
            | Yields::Float
            | Yields::Total => common,
        };
        Ok(Signature { common, result, involved: involved.with(result) })
    }
}
