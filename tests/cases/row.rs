//! What the table says of an op, and the dtypes that follow from that.

use tenon::ffi::{DType, Op};

use crate::case::{Case, Expected};
use crate::common::abi::{Result, Tensor};
use crate::common::number::{Facts, NUMBERS};
use crate::inputs::Source;
use crate::suite::Suite;
use crate::tolerance::Tolerance;

pub struct Row {
    pub op: Op,
    pub yields: Yields,
    pub tolerance: Tolerance,
    pub family: Family,
    /// Takes the case and the result's dtype.
    pub reference: Reference,
}

pub type Reference = Box<dyn Fn(&Case, DType) -> Expected>;

/// What ops with one C function share.
#[derive(Clone, Copy)]
pub struct Family {
    /// As `tenon_backend_supports` counts them, so a dtype that the caller asks for is one.
    pub operands: &'static [Operand],
    pub call: fn(&Call) -> Result<Tensor>,
    /// A random case with every operand, in the given dtypes, built around the given shape.
    pub draw: fn(&mut Source, &[DType], &[usize]) -> Case,
    /// Checks the sizes and values that random cases would miss.
    pub edges: fn(&mut Suite),
}

/// A case whose inputs are on a backend.
pub struct Call<'a> {
    pub op: i32,
    pub backend: u64,
    pub case: &'a Case,
    /// The inputs' handles, with 0 for one that is left out.
    pub x: &'a [u64],
    pub into: u64,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub dtypes: &'static [DType],
    /// Takes part in the result's dtype, unlike an index or a mask.
    pub is_data: bool,
    /// May have rank 0, and so be a weak scalar.
    pub broadcasts: bool,
    pub is_optional: bool,
}

impl Operand {
    pub const fn data(dtypes: &'static [DType]) -> Self {
        Self { dtypes, is_data: true, broadcasts: false, is_optional: false }
    }

    pub const fn control(dtypes: &'static [DType]) -> Self {
        Self { is_data: false, ..Self::data(dtypes) }
    }

    pub const fn broadcast(self) -> Self {
        Self { broadcasts: true, ..self }
    }

    pub const fn optional(self) -> Self {
        Self { is_optional: true, ..self.broadcast() }
    }
}

/// The result's dtype, from that to which the data promotes.
#[derive(Clone, Copy, PartialEq)]
pub enum Yields {
    Same,
    /// Bool is refused.
    NoBool,
    /// Bool gives i8.
    BoolAsI8,
    /// Bool and integers give f32.
    Float,
    /// Bool and integers give i64, apart from u64.
    Total,
    /// A quantized dtype stays, if all the operands have it.
    Stored,
    /// The dtype in the case's options.
    Asked,
    Always(DType),
}

pub fn promote(a: DType, b: DType) -> DType {
    let mut floats = [a, b].into_iter().filter(|dtype| dtype.is_floating());
    match (floats.next(), floats.next()) {
        (Some(float), None) => float,
        (Some(_), Some(_)) if a == b => a,
        (Some(_), Some(_)) if a == DType::F64 || b == DType::F64 => DType::F64,
        (Some(_), Some(_)) => DType::F32,
        _ if a.has_blocks() || b.has_blocks() => DType::F32,
        _ if a == b => a,
        _ => {
            let holds = |wide: DType, narrow: DType| {
                wide.range().0 <= narrow.range().0 && narrow.range().1 <= wide.range().1
            };
            let integers = NUMBERS.iter().copied().filter(|dtype| !dtype.is_floating());
            let wide_enough = integers.filter(|&wide| holds(wide, a) && holds(wide, b));
            wide_enough.min_by_key(|dtype| dtype.item_size()).unwrap_or(DType::F64)
        }
    }
}

/// The dtype to which some operands promote, each given with whether it is a weak scalar.
pub fn common_dtype(operands: &[(DType, bool)]) -> DType {
    let among = |weak| operands.iter().filter(|it| it.1 == weak).map(|it| it.0).reduce(promote);
    match (among(false), among(true)) {
        (Some(strong), _) if strong.has_blocks() => DType::F32,
        (Some(strong), Some(weak)) if weak.is_floating() && !strong.is_floating() => DType::F32,
        (Some(DType::Bool) | None, Some(weak)) => weak,
        (strong, _) => strong.expect("an op has data"),
    }
}

impl Row {
    /// The operand's rules. The last stands for any more, as in a concat.
    pub fn operand(&self, index: usize) -> Operand {
        self.family.operands[index.min(self.family.operands.len() - 1)]
    }

    /// `None` if the op must refuse the case's dtypes.
    pub fn result_dtype(&self, case: &Case) -> Option<DType> {
        let mut data = Vec::new();
        for (index, input) in case.inputs.iter().enumerate() {
            let Some(input) = input else { continue };
            let (operand, dtype) = (self.operand(index), input.array.dtype);
            if !operand.dtypes.contains(&dtype) {
                return None;
            }
            data.extend(operand.is_data.then_some((dtype, input.is_weak())));
        }
        if self.yields == Yields::Asked {
            let allowed = self.operand(case.inputs.len()).dtypes;
            return case.options.dtype.filter(|dtype| allowed.contains(dtype));
        }
        let common = common_dtype(&data);
        Some(match self.yields {
            Yields::NoBool if common == DType::Bool => return None,
            Yields::BoolAsI8 if common == DType::Bool => DType::I8,
            Yields::Float if !common.is_floating() => DType::F32,
            Yields::Total if !common.is_floating() && common != DType::U64 => DType::I64,
            Yields::Stored if data.iter().all(|it| it.0 == data[0].0) => data[0].0,
            Yields::Always(dtype) => case.options.dtype.unwrap_or(dtype),
            _ => common,
        })
    }
}
