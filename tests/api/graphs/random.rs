//! A random program gives the same results, writes and errors from a graph as from its own calls,
//! whatever the strides of its inputs, and whatever memory they share.

use tenon::ffi::{self, DType, Op};

use super::programs::Program;
use crate::common::abi::{Backend, Result, Tensor, cpu};
use crate::common::array::{Array, count};
use crate::common::graph::Graph;
use crate::common::rng::Rng;

const SHAPES: [&[usize]; 5] = [&[3, 4], &[4, 4], &[2, 3, 4], &[4], &[3, 1]];
/// The elements of each block of memory, and how many there are: one for each input, and the state.
const BLOCK: usize = 200;
const BLOCKS: usize = 5;

struct World {
    seed: u64,
    backend: Backend,
    dtypes: Vec<DType>,
    blocks: Vec<Tensor>,
    /// Held by the graph.
    state: Vec<Tensor>,
    shapes: [&'static [usize]; 3],
}

/// A view of `block` with this shape: dense, or with its axes in any order, spread out or backwards.
fn view(rng: &mut Rng, block: &Tensor, shape: &[usize], may_repeat: bool) -> Tensor {
    let (is_dense, start) = (rng.one_in(2), rng.pick(&[0, 0, 1, 4, 24]));
    if may_repeat && rng.one_in(16) {
        let row = block.slice(0, start, start + shape[shape.len() - 1] as i64, 1).unwrap();
        return row.broadcast(shape).unwrap();
    }
    let order = if is_dense { (0..shape.len()).collect() } else { rng.permutation(shape.len()) };
    let steps: Vec<i64> = (0..shape.len())
        .map(|i| if is_dense { 1 } else { rng.pick(&[1, -1, 1 + i64::from(i > 0)]) })
        .collect();
    let sizes: Vec<_> = order
        .iter()
        .zip(&steps)
        .map(|(&axis, step)| shape[axis] * step.unsigned_abs() as usize)
        .collect();
    let mut x =
        block.slice(0, start, start + count(&sizes) as i64, 1).unwrap().reshape(&sizes).unwrap();
    for (axis, &step) in steps.iter().enumerate() {
        x = x.slice(axis, step.min(0), 99 * step.signum(), step).unwrap();
    }
    let back: Vec<_> =
        (0..shape.len()).map(|axis| order.iter().position(|&it| it == axis).unwrap()).collect();
    x.transpose(&back).unwrap()
}

/// The outputs or the error, and then all the memory unless the error came late.
type Seen = (std::result::Result<Vec<Vec<f64>>, i32>, Option<Vec<Vec<f64>>>);

impl World {
    fn new(backend: Backend, seed: u64, rng: &mut Rng) -> Self {
        let all = [DType::F32, DType::F32, DType::F64, DType::F16, DType::I32];
        let runs = |dtype: &DType| backend.supports(Op::Linear, &[*dtype; 2], 1).unwrap();
        let dtypes: Vec<_> = all.into_iter().filter(runs).collect();
        let (dtype, first) = (rng.pick(&dtypes), rng.pick(&SHAPES));
        let blocks: Vec<_> =
            (0..BLOCKS).map(|_| backend.full(dtype, &[BLOCK], 0.0).unwrap()).collect();
        let state = blocks[3..].iter().map(|block| view(rng, block, first, false)).collect();
        Self { seed, backend, dtypes, blocks, state, shapes: [first, first, rng.pick(&SHAPES)] }
    }

    fn reset(&self, seed: u64) {
        let mut rng = Rng(seed);
        for block in &self.blocks {
            let values: Vec<_> = (0..BLOCK).map(|_| rng.below(13) as f64 - 6.0).collect();
            block.write(&Array::of_reals(block.dtype(), &[BLOCK], &values).bytes).unwrap();
        }
    }

    /// The indices come last.
    fn inputs(&self, rng: &mut Rng, is_recording: bool) -> Vec<Tensor> {
        let shares = rng.one_in(3);
        let mut input = |(i, shape): (usize, &&[usize])| {
            let block = &self.blocks[if shares { rng.pick(&[0, 0, 3, i]) } else { i }];
            view(rng, block, shape, !is_recording)
        };
        let mut inputs: Vec<_> = self.shapes.iter().enumerate().map(&mut input).collect();
        let second = if !is_recording && rng.one_in(5) { 99.0 } else { rng.pick(&[0.0, -1.0]) };
        inputs.push(self.backend.tensor(DType::I64, &[2], &[rng.pick(&[0.0, -1.0]), second]));
        inputs
    }

    fn call(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let (indices, values) = inputs.split_last().unwrap();
        let all = self.state.iter().chain(values.iter().copied());
        let pool = all.map(|x| (make!(tenon_view(x.0)).unwrap(), true)).collect();
        Program { rng: Rng(!self.seed), backend: self.backend, dtypes: &self.dtypes, indices, pool }
            .run()
    }

    fn seen(&self, outputs: Result<Vec<Tensor>>) -> Seen {
        if let Err(late) = call!(tenon_synchronize(self.backend.0)) {
            return (Err(late.status), None);
        }
        let values = |all: &[Tensor]| all.iter().map(Tensor::values).collect();
        (outputs.map(|all| values(&all)).map_err(|it| it.status), Some(values(&self.blocks)))
    }
}

/// Gives whether the graph had a fused step, and how many of its runs failed.
fn check(backend: Backend, seed: u64) -> (bool, usize) {
    let rng = &mut Rng(seed);
    let world = World::new(backend, seed, rng);
    let first = world.inputs(rng, true);
    let first: Vec<_> = first.iter().collect();
    world.reset(seed);
    let expected = world.seen(world.call(&first));

    world.reset(seed);
    let mut graph =
        Graph::begin(&first, if rng.one_in(8) { ffi::TENON_GRAPH_UNFUSED } else { 0 }).unwrap();
    let outputs = world.call(&first).unwrap_or_else(|error| panic!("seed {seed}: {error:?}"));
    graph.end(&outputs.iter().collect::<Vec<_>>()).unwrap();
    let blanks: Vec<_> =
        outputs.iter().map(|x| backend.full(x.dtype(), &x.shape(), 9.0).unwrap()).collect();
    assert_eq!(world.seen(Ok(outputs)), expected, "seed {seed}, while recording");
    let new = vec![None; blanks.len()];
    if rng.one_in(6) {
        graph = Graph::record(&first, || graph.run_into(&first, &new).unwrap());
    }

    let mut failures = 0;
    for round in 1..=4 {
        let other = world.inputs(rng, false);
        let inputs = if round == 1 { first.clone() } else { other.iter().collect() };
        // An output may go into a tensor of its own, or into an input that fits.
        let mut place = |blank| {
            let fits =
                |x: &&Tensor| (x.dtype(), x.shape()) == (Tensor::dtype(blank), blank.shape());
            let input = inputs.iter().copied().find(fits).filter(|x| !x.strides().contains(&0));
            rng.pick(&[None, None, Some(blank), input])
        };
        let into: Vec<_> = blanks.iter().map(&mut place).collect();
        let deliver = |outputs: Vec<Tensor>| {
            let copies: Result<Vec<_>> =
                outputs.iter().map(|x| compute!(tenon_copy(x.0))).collect();
            let deliver = |(x, into): (Tensor, &Option<&Tensor>)| {
                compute!(tenon_copy(x.0), into.map_or(0, |it| it.0))
            };
            copies?.into_iter().zip(&into).map(deliver).collect()
        };
        world.reset(seed + round);
        let expected = world.seen(world.call(&inputs).and_then(deliver));
        world.reset(seed + round);
        let seen = world.seen(graph.run_into(&inputs, &into));
        let is_late = seen.1.is_none() || expected.1.is_none();
        let is_same = seen == expected || is_late && seen.0.is_err() && expected.0.is_err();
        assert!(
            is_same,
            "seed {seed}, round {round}:\n{}\n{seen:?}\n{expected:?}",
            graph.summary()
        );
        failures += usize::from(seen.0.is_err());
    }
    (graph.summary().contains("fused["), failures)
}

#[test]
fn programs_give_the_same_from_a_graph() {
    let chosen = std::env::var("TENON_TEST_PROGRAMS").map(|count| count.parse().unwrap());
    for backend in Backend::usable() {
        // Elsewhere each fused group is compiled.
        let count = chosen.clone().unwrap_or(if backend == cpu() { 1000 } else { 20 });
        let outcomes: Vec<_> = (0..count).map(|seed| check(backend, seed)).collect();
        assert!(outcomes.iter().any(|it| it.1 > 0), "no run failed, so errors went unchecked");
        let fused = outcomes.iter().filter(|it| it.0).count();
        assert!(backend != cpu() || fused as u64 > count / 4, "only {fused} graphs were fused");
    }
}
