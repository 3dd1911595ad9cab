//! Properties over random shapes, strides and dtypes. The seed is fixed, and a failure is shrunk.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tenon::ffi::DType;

use crate::Run;
use crate::common::abi::Tensor;
use crate::common::array::{broadcast_positions, count, dense_strides, positions};
use crate::common::rng::Rng;
use crate::row::Row;
use crate::suite::Suite;

fn runner(seed: u64, cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(seed);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}

fn shapes() -> impl Strategy<Value = Vec<usize>> {
    prop_oneof![
        vec(0..5usize, 0..=4),
        vec(1..40usize, 1..=2),
        vec(1..8usize, 3..=4),
        vec(1..3usize, 5..=8)
    ]
}

/// The op agrees with its reference. The seed draws the values, the options and the strides.
pub fn check_row(run: Run, row: &Row) {
    let dtypes: Vec<_> = row.family.operands.iter().map(|operand| select(operand.dtypes)).collect();
    let cases = (dtypes, shapes(), any::<bool>(), any::<u64>());
    let mut runner = runner(row.op as u64, if run.is_full { 100 } else { 10 });
    let outcome = runner.run(&cases, |(dtypes, shape, special, seed)| {
        let mut suite = Suite::new(run, row, seed);
        let mut case = suite.draw(&dtypes, &shape, special);
        // A weak float would turn extreme integers into floats, which a sum can't be held to.
        if row.tolerance.takes_extremes() || !special {
            case = suite.vary(case);
        }
        suite.try_check(&case).map(drop).map_err(TestCaseError::fail)
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// A view beside the shape and values that it should have.
struct Tracked {
    tensor: Tensor,
    shape: Vec<usize>,
    values: Vec<f64>,
}

impl Tracked {
    fn picking(&self, tensor: Tensor, shape: Vec<usize>, picks: Vec<usize>) -> Self {
        Self { tensor, shape, values: picks.into_iter().map(|i| self.values[i]).collect() }
    }

    fn transposed(&self, rng: &mut Rng) -> Self {
        let (axes, dense) = (rng.permutation(self.shape.len()), dense_strides(&self.shape));
        let (shape, strides): (Vec<_>, Vec<_>) =
            axes.iter().map(|&i| (self.shape[i], dense[i])).unzip();
        let picks = positions(&shape, &strides, 0);
        self.picking(self.tensor.transpose(&axes).unwrap(), shape, picks)
    }

    fn sliced(&self, rng: &mut Rng) -> Self {
        let (axis, step) = (rng.below(self.shape.len()), rng.pick(&[1i64, 1, 2, 3, -1, -2]));
        let size = self.shape[axis] as i64;
        let (first, last) = if step > 0 { (i64::MIN, i64::MAX) } else { (i64::MAX, i64::MIN) };
        let [start, stop] = [first, last].map(|whole| match rng.one_in(2) {
            true => whole,
            false => rng.below(2 * size as usize + 5) as i64 - size - 2,
        });
        let [from, to] = [start, stop].map(|bound| if bound < 0 { bound + size } else { bound });
        let kept: Vec<_> = match step > 0 {
            true => (0..size).filter(|&i| from <= i && i < to).collect(),
            false => (0..size).rev().filter(|&i| to < i && i <= from).collect(),
        };
        let (mut shape, mut strides) = (self.shape.clone(), dense_strides(&self.shape));
        let offset = kept.first().map_or(0, |first| first * strides[axis]);
        shape[axis] = kept.len().div_ceil(step.unsigned_abs() as usize);
        strides[axis] *= step;
        let picks = positions(&shape, &strides, offset as usize);
        self.picking(self.tensor.slice(axis, start, stop, step).unwrap(), shape, picks)
    }

    /// Merges two neighbouring axes, or splits one, or both.
    fn reshaped(&self, rng: &mut Rng) -> Self {
        let mut shape = self.shape.clone();
        if shape.len() == 8 || shape.len() > 1 && rng.one_in(2) {
            let axis = rng.below(shape.len() - 1);
            shape[axis] *= shape.remove(axis + 1);
        }
        let (axis, factor) = (rng.below(shape.len()), rng.pick(&[1, 2, 2, 3, 4]));
        if shape[axis].is_multiple_of(factor) {
            shape[axis] /= factor;
            shape.insert(axis + rng.below(2), factor);
        }
        Self { tensor: self.tensor.reshape(&shape).unwrap(), shape, values: self.values.clone() }
    }

    fn repeated(&self, rng: &mut Rng) -> Self {
        let mut shape = self.shape.clone();
        match shape.iter().position(|&size| size == 1) {
            Some(axis) => shape[axis] = 1 + rng.below(3),
            None if shape.len() < 8 => shape.insert(0, 2),
            None => {}
        }
        let picks = broadcast_positions(&self.shape, &shape);
        self.picking(self.tensor.broadcast(&shape).unwrap(), shape, picks)
    }
}

/// Any chain of views reads as the same steps would on a dense array.
pub fn chains_of_views(run: Run) {
    const STEPS: [fn(&Tracked, &mut Rng) -> Tracked; 4] =
        [Tracked::repeated, Tracked::transposed, Tracked::sliced, Tracked::reshaped];
    let cases = (shapes(), vec(0..STEPS.len(), 1..8), any::<u64>());
    let outcome =
        runner(0, if run.is_full { 2000 } else { 150 }).run(&cases, |(shape, steps, seed)| {
            let values = (0..count(&shape)).map(|i| i as f64).collect();
            let tensor = run.backend.counting(DType::I32, &shape);
            let (mut view, mut rng) = (Tracked { tensor, shape, values }, Rng(seed));
            for step in steps {
                view = STEPS[if view.shape.is_empty() { 0 } else { step }](&view, &mut rng);
                prop_assert_eq!(&view.tensor.shape(), &view.shape);
                prop_assert_eq!(&view.tensor.values(), &view.values);
            }
            Ok(())
        });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
