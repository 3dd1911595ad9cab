//! Where cases come from. A family has a `draw` for a random case, and `edges` for chosen ones.

pub mod attention;
pub mod create;
pub mod elementwise;
pub mod index;
pub mod network;
pub mod product;
pub mod reduce;

use tenon::ffi::{DType, Op};

use crate::common::array::{Array, count};
use crate::common::number::{Facts, Number};
use crate::common::rng::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    /// Floats from -1 to 1, and integers of one digit.
    Ordinary,
    /// Ordinary, with the odd NaN or infinity.
    NotFinite,
    /// Any size, and often one of the dtype's [`special_values`].
    Extreme,
}

pub struct Source {
    pub op: Op,
    pub rng: Rng,
    pub values: Values,
}

/// The values at which arithmetic on a dense dtype is most likely to go wrong.
pub fn special_values(dtype: DType) -> Vec<Number> {
    if !dtype.is_floating() {
        let (least, greatest) = dtype.range();
        let half = greatest / 2;
        let values =
            [least, least + 1, -7, -2, -1, 0, 1, 2, 3, 7, half, half + 1, greatest - 1, greatest];
        return values.into_iter().map(|value| Number::Integer(value).to(dtype)).collect();
    }
    let format = dtype.format();
    let (below_half, last_odd) = (0.5 - format.ulp(0.25), 1.0 / format.ulp(1.0) + 1.0);
    let tiny = [0.0, format.ulp(0.0), format.smallest_normal(), 0.1, below_half];
    let large = [0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 100.0, last_odd, format.largest(), f64::INFINITY];
    let signed = tiny.into_iter().chain(large).flat_map(|size| [size, -size]);
    signed.chain([f64::NAN]).map(|value| Number::Real(value).to(dtype)).collect()
}

/// `shape`, with its last axis grown to whole blocks if any of `dtypes` is quantized.
pub fn whole_blocks(dtypes: &[DType], shape: &[usize]) -> Vec<usize> {
    if !dtypes.iter().any(|dtype| dtype.has_blocks()) {
        return shape.into();
    }
    let (last, rest) = shape.split_last().unwrap_or((&1, &[]));
    let block = dtypes.iter().map(|dtype| dtype.item_length()).max().unwrap();
    [rest, &[last.next_multiple_of(block)]].concat()
}

/// `shape`, with axes of size 1 put in front until it has `rank` or more.
pub fn with_rank(rank: usize, shape: &[usize]) -> Vec<usize> {
    [&vec![1; rank.saturating_sub(shape.len())], shape].concat()
}

impl Source {
    pub fn array(&mut self, dtype: DType, shape: &[usize]) -> Array {
        let shape = whole_blocks(&[dtype], shape);
        let special = if self.values == Values::Extreme { special_values(dtype) } else { vec![] };
        let values: Vec<_> = (0..count(&shape)).map(|_| self.value(dtype, &special)).collect();
        Array::new(dtype, &shape, &values)
    }

    /// An array whose element `i` is `value(rng, i)`.
    pub fn array_of(
        &mut self,
        dtype: DType,
        shape: &[usize],
        value: &dyn Fn(&mut Rng, usize) -> f64,
    ) -> Array {
        let shape = whole_blocks(&[dtype], shape);
        let values: Vec<_> = (0..count(&shape)).map(|i| value(&mut self.rng, i)).collect();
        Array::of_reals(dtype, &shape, &values)
    }

    fn value(&mut self, dtype: DType, special: &[Number]) -> Number {
        let (rng, is_real) = (&mut self.rng, dtype.computed_in().is_floating());
        match self.values {
            Values::Extreme if rng.one_in(3) => rng.pick(special),
            Values::Extreme if dtype != DType::Bool && rng.one_in(2) => {
                let bits = rng.bits() >> if is_real { 0 } else { rng.below(2) * rng.below(64) };
                Number::load(dtype, &bits.to_le_bytes()[..dtype.item_size()])
            }
            Values::Extreme if is_real => Number::Real(20.0 * rng.signed_unit()),
            Values::NotFinite if is_real && rng.one_in(60) => {
                Number::Real(rng.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]))
            }
            _ if is_real => Number::Real(rng.signed_unit()),
            _ if dtype == DType::Bool => rng.one_in(2).into(),
            _ => Number::Integer(rng.below(10) as i128 + dtype.range().0.max(-4)),
        }
    }

    /// One that every integer dtype can hold, if it is an integer.
    pub fn weak_scalar(&mut self) -> (DType, Number) {
        match self.rng.below(5) {
            0 => (DType::Bool, self.rng.one_in(2).into()),
            1 | 2 => (DType::I64, Number::Integer(self.rng.below(4) as i128)),
            _ => (DType::F64, self.array(DType::F64, &[]).values[0]),
        }
    }

    /// An axis, counted from either end.
    pub fn axis(&mut self, rank: usize) -> (usize, i64) {
        let axis = if self.rng.one_in(3) { rank - 1 } else { self.rng.below(rank) };
        (axis, axis as i64 - if self.rng.one_in(2) { rank as i64 } else { 0 })
    }

    /// A shape that broadcasts to `shape`.
    pub fn narrowed(&mut self, shape: &[usize]) -> Vec<usize> {
        let dropped = if self.rng.one_in(4) { self.rng.below(shape.len() + 1) } else { 0 };
        shape[dropped..].iter().map(|&size| if self.rng.one_in(4) { 1 } else { size }).collect()
    }
}
