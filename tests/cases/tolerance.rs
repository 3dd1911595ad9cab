//! How far a result may be from the reference. `docs/semantics.md` states the same bounds.

use tenon::ffi::DType;

use crate::case::Expected;
use crate::common::array::Array;
use crate::common::number::{Facts, Number};

const F32_ERROR: f64 = 2e-5;
const F64_ERROR: f64 = 1e-12;
const HALF_ATTENTION_ERROR: f64 = 2e-2;
/// A smaller probability is held to the absolute error of one this size.
const SMALLEST_PROBABILITY: f64 = 1e-30;

/// For a float result. Bool and integer results are always exact.
#[derive(Clone, Copy, PartialEq)]
pub enum Tolerance {
    /// Rounded once to the result's dtype, with the right sign of zero.
    Exact,
    /// As `Exact`, but a 16-bit result is rounded to f32 first.
    Rounded,
    /// As `Rounded`, but a zero may have either sign.
    Equal,
    /// So many units in the last place, in f32.
    Ulps(f64),
    /// Relative to the value or to 1, whichever is larger, and more for a long sum.
    Near,
    /// Relative to the value, however small.
    Probability,
    /// As `Near`, but a 16-bit result may come from 16-bit probabilities.
    Attention,
}

impl Tolerance {
    /// Whether the bound holds for values of any size, and not only for those near 1.
    pub fn takes_extremes(self) -> bool {
        !matches!(self, Self::Near | Self::Probability | Self::Attention)
    }

    /// The largest error allowed in element `i`, or `None` if it must be exact.
    fn bound(self, dtype: DType, expected: &Expected, i: usize) -> Option<f64> {
        let size = expected.values[i].real().abs();
        let is_double = dtype == DType::F64 && expected.rounding.is_none();
        let relative = if is_double { F64_ERROR } else { F32_ERROR };
        let is_half = dtype.computed_in() != dtype;
        let in_working_dtype = match self {
            Self::Exact | Self::Rounded | Self::Equal => return None,
            Self::Ulps(_) if is_double => relative * size.max(f64::MIN_POSITIVE),
            Self::Ulps(ulps) => ulps * DType::F32.format().ulp(size),
            Self::Probability => relative * size.max(SMALLEST_PROBABILITY),
            Self::Attention if is_half => return Some(HALF_ATTENTION_ERROR * size.max(1.0)),
            Self::Near | Self::Attention => {
                relative * size.max(1.0).max((expected.terms as f64).sqrt() / 8.0)
            }
        };
        let error = in_working_dtype + expected.rounding.as_ref().map_or(0.0, |moves| moves[i]);
        Some(error + if is_half { dtype.format().ulp(size + error) / 2.0 } else { 0.0 })
    }

    pub fn accepts(self, dtype: DType, expected: &Expected, i: usize, got: Number) -> bool {
        let want = expected.values[i];
        if dtype.has_blocks() {
            return got == want;
        }
        if !dtype.is_floating() {
            return got == want.to(dtype);
        }
        if got.is_nan() || want.is_nan() {
            return got.is_nan() && want.is_nan();
        }
        let got = got.real();
        match self.bound(dtype, expected, i) {
            Some(bound) if want.real().is_finite() => distance(dtype, got, want.real()) <= bound,
            _ => {
                let want = if self == Self::Exact { want } else { want.to(dtype.computed_in()) };
                let want = want.to(dtype).real();
                got.to_bits() == want.to_bits() || self == Self::Equal && got == want
            }
        }
    }

    pub fn compare(self, got: &Array, expected: &Expected) -> Result<(), String> {
        let is_wrong = |&i: &usize| !self.accepts(got.dtype, expected, i, got.values[i]);
        let mut wrong = (0..got.values.len()).filter(is_wrong);
        let Some(first) = wrong.next() else { return Ok(()) };
        Err(format!(
            "element {first} of {} {:?} is {:?}, and should be {:?}; {} more are wrong",
            got.dtype,
            got.shape,
            got.values[first],
            expected.values[first],
            wrong.count()
        ))
    }
}

/// Infinity counts as one step past the largest float, so that a bound holds up to overflow.
pub fn distance(dtype: DType, got: f64, want: f64) -> f64 {
    let format = dtype.format();
    let past = format.largest() + format.ulp(format.largest());
    (got.clamp(-past, past) - want.clamp(-past, past)).abs()
}
