//! Finds the values that a block can't hold, because its scale or its minimum is only an f16, and
//! words the error. Every backend uses that wording.

use tenon_base::DType;
use tenon_base::error::{Error, Result, error};
use tenon_dtypes::{Format, Groups};

use super::encode::{encode, largest_magnitude, top};
use super::format::{Fields, LONGEST_BLOCK};
use crate::copy::copy;
use crate::element::{Element, F16};
use crate::grid::Grid;
use crate::tier::Tier;

/// Every format holds any values up to this magnitude.
const LARGEST_F16: f32 = 65504.0;

/// Whether a cast between these dtypes can meet a value that is too large for its block.
pub fn may_not_fit(from: DType, to: DType) -> bool {
    use DType::*;
    to.is_quantized() && from != to && !matches!(from, Bool | I8 | U8 | I16 | F16)
}

/// Checks whole blocks of `values`, which were rounded from the dense row `exact`.
pub fn check_range(tier: Tier, dtype: DType, values: &[f32], exact: Grid) -> Result<()> {
    let largest = tier.run(
        #[inline(always)]
        || largest_magnitude(values),
    );
    if largest <= LARGEST_F16 {
        return Ok(());
    }
    let (format, mut room) = (Format::numbered(dtype as u8), [0.0; LONGEST_BLOCK]);
    let room = &mut room[..format.length];
    for (number, values) in values.chunks_exact(format.length).enumerate() {
        let first = number * format.length;
        copy(tier, exact.some_cols(first..first + format.length), Grid::over(room));
        if let Some(value) = misfit(format, values, room) {
            return Err(too_large(dtype, value));
        }
    }
    Ok(())
}

/// Checks a block of one value.
pub fn check_value(dtype: DType, value: f64) -> Result<()> {
    let (values, exact) = ([value as f32; LONGEST_BLOCK], [value; LONGEST_BLOCK]);
    let misfit = misfit(Format::numbered(dtype as u8), &values, &exact);
    misfit.map_or(Ok(()), |value| Err(too_large(dtype, value)))
}

/// The value to blame, if the block is finite and doesn't fit.
fn misfit(format: Format, values: &[f32], exact: &[f64]) -> Option<f64> {
    if !exact.iter().all(|value| value.is_finite()) {
        return None;
    }
    let mut fields = Fields::ZERO;
    encode(format, values, &mut fields);
    let is_finite = |half| F16(half).to::<f32>().is_finite();
    let exact = exact.iter().copied();
    if !is_finite(fields.minimum) {
        return exact.reduce(f64::min);
    }
    exact.max_by(|a, b| a.abs().total_cmp(&b.abs())).filter(|_| !is_finite(fields.scale))
}

/// The error for a block of `dtype` that can't hold `value`.
#[cold]
pub fn too_large(dtype: DType, value: f64) -> Error {
    let format = Format::numbered(dtype as u8);
    let (half, groups) = (f64::from(LARGEST_F16), f64::from(format.largest_group_scale()));
    let (zero, span) = (f64::from(format.zero), half * groups * f64::from(top(format)));
    let limit = match (format.minimum_at, format.groups) {
        (None, Groups::One) => format!("magnitudes up to {}", half * zero.min(127.0)),
        (None, _) => format!("magnitudes up to {}", half * zero * (groups + 1.0)),
        (_, Groups::One) => {
            format!("a least value of magnitude up to {half}, and others up to {span} above it")
        }
        _ => format!("values from -{}, in groups that span up to {span} with 0", half * groups),
    };
    error!(Dtype, "the value {value:?} does not fit {dtype}, whose blocks hold {limit}")
}
