//! One call of an op, and what it should give.

use std::fmt;

use tenon::ffi::DType;

use crate::common::array::{Array, broadcast_positions};
use crate::common::number::{Facts, Number};

#[derive(Clone, Default)]
pub struct Case {
    /// In the order of the C function. `None` is an optional operand that is left out.
    pub inputs: Vec<Option<Input>>,
    pub options: Options,
}

/// The arguments that are not tensors. Each op reads those that it has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The dtype that the caller asks for.
    pub dtype: Option<DType>,
    pub shape: Vec<usize>,
    /// One for an op along an axis. For a reduction, `None` is all of them.
    pub axes: Option<Vec<i64>>,
    /// In the order of the C function.
    pub reals: Vec<f64>,
    pub integers: Vec<i64>,
    pub flags: Vec<bool>,
}

#[derive(Clone)]
pub struct Input {
    pub array: Array,
    pub form: Form,
}

#[derive(Clone)]
pub enum Form {
    Tensor,
    Weak,
    /// A broadcast view of this smaller array.
    Repeated(Array),
}

impl Case {
    pub fn of(arrays: Vec<Array>) -> Self {
        let inputs = arrays.into_iter().map(|array| Some(Input { array, form: Form::Tensor }));
        Self { inputs: inputs.collect(), options: Options::default() }
    }

    pub fn giving(mut self, dtype: DType, shape: &[usize]) -> Self {
        (self.options.dtype, self.options.shape) = (Some(dtype), shape.into());
        self
    }

    pub fn along(mut self, axes: &[i64]) -> Self {
        self.options.axes = Some(axes.into());
        self
    }

    pub fn reals(mut self, reals: &[f64]) -> Self {
        self.options.reals = reals.into();
        self
    }

    pub fn integers(mut self, integers: &[i64]) -> Self {
        self.options.integers = integers.into();
        self
    }

    pub fn flags(mut self, flags: &[bool]) -> Self {
        self.options.flags = flags.into();
        self
    }

    /// Replaces an operand with a weak scalar.
    pub fn weak(mut self, operand: usize, dtype: DType, value: Number) -> Self {
        let array = Array::new(dtype, &[], &[value]);
        self.inputs[operand] = Some(Input { array, form: Form::Weak });
        self
    }

    pub fn without(mut self, operand: usize) -> Self {
        self.inputs[operand] = None;
        self
    }

    pub fn optional(&self, operand: usize) -> Option<&Array> {
        self.inputs.get(operand)?.as_ref().map(|input| &input.array)
    }

    pub fn array(&self, operand: usize) -> &Array {
        self.optional(operand).expect("the operand is required")
    }

    pub fn present(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().flatten()
    }

    /// The axis as the caller gives it.
    pub fn axis(&self) -> i64 {
        self.options.axes.as_ref().expect("the op has an axis")[0]
    }

    /// The axes of the first operand, counted from its start.
    pub fn axes(&self) -> Vec<usize> {
        let rank = self.array(0).shape.len();
        match &self.options.axes {
            Some(axes) => axes.iter().map(|axis| axis.rem_euclid(rank as i64) as usize).collect(),
            None => (0..rank).collect(),
        }
    }
}

impl Input {
    pub fn is_weak(&self) -> bool {
        matches!(self.form, Form::Weak)
    }

    /// Gives `axis` a stride of 0, where that is possible.
    pub fn repeat_along(&mut self, axis: usize) {
        let Array { dtype, shape, values, .. } = &self.array;
        if values.is_empty() || dtype.has_blocks() && axis == shape.len() - 1 {
            return;
        }
        let mut small = shape.clone();
        small[axis] = 1;
        let stored = Array::new(*dtype, &small, &values[..values.len() / shape[axis]]);
        let sources = broadcast_positions(&small, shape).into_iter();
        let bytes = sources.step_by(dtype.item_length()).flat_map(|element| {
            let start = element / dtype.item_length() * dtype.item_size();
            stored.bytes[start..][..dtype.item_size()].iter().copied()
        });
        self.array = Array::of_bytes(*dtype, shape, bytes.collect());
        self.form = Form::Repeated(stored);
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for input in &self.inputs {
            let Some(Input { array, form }) = input else {
                write!(f, "none, ")?;
                continue;
            };
            write!(f, "{} {:?}", array.dtype, array.shape)?;
            match form {
                Form::Tensor => {}
                Form::Weak => write!(f, " weak")?,
                Form::Repeated(stored) => write!(f, " repeated from {:?}", stored.shape)?,
            }
            if array.values.len() <= 8 {
                write!(f, " = {:?}", array.reals())?;
            }
            write!(f, ", ")?;
        }
        if self.options == Options::default() { Ok(()) } else { write!(f, "{:?}", self.options) }
    }
}

/// A reference's answer, before it is rounded or wrapped to the result's dtype.
#[derive(Default)]
pub struct Expected {
    pub shape: Vec<usize>,
    pub values: Vec<Number>,
    /// How many terms add up to each value.
    pub terms: usize,
    /// For quantized `linear`: how far rounding the activations can move each value.
    pub rounding: Option<Vec<f64>>,
}

impl Expected {
    pub fn new(shape: &[usize], values: Vec<Number>) -> Self {
        Self { shape: shape.into(), values, ..Self::default() }
    }

    pub fn of_reals(shape: &[usize], values: Vec<f64>) -> Self {
        Self::new(shape, values.into_iter().map(Number::Real).collect())
    }

    pub fn summing(self, terms: usize) -> Self {
        Self { terms, ..self }
    }
}
