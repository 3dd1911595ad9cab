//! How much an op asks of a device, from its operands' shapes and dtypes alone.

use tenon_table::{Cost, Shaped};

use crate::backend::program::{NodeId, Operand, Source};
use crate::backend::{Job, Op, Primitive, Program};
use crate::tensor::{DType, DTypeSet, Shape, Tensor, broadcast_shapes};

/// The things that a device does at rates of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Bytes read and written.
    Memory,
    /// Elements put through a function such as `exp`.
    Function,
    /// Elements drawn.
    Random,
    /// Elements times the logarithm of their row's length.
    Sort,
    /// From here on, multiplications and additions.
    SingleProduct,
    HalfProduct,
    DoubleProduct,
    IntegerProduct,
    QuantizedProduct,
    SingleAttention,
    HalfAttention,
    /// Bytes from the host.
    Upload,
    /// Bytes to the host.
    Download,
}

impl Kind {
    pub const ALL: [Self; 13] = [
        Self::Memory,
        Self::Function,
        Self::Random,
        Self::Sort,
        Self::SingleProduct,
        Self::HalfProduct,
        Self::DoubleProduct,
        Self::IntegerProduct,
        Self::QuantizedProduct,
        Self::SingleAttention,
        Self::HalfAttention,
        Self::Upload,
        Self::Download,
    ];
}

#[derive(Clone, Copy)]
pub struct Work {
    pub op: Op,
    pub kind: Kind,
    /// In the unit of `kind`.
    pub amount: f32,
    /// Read and written.
    pub bytes: f32,
}

/// A broadcast axis is read once.
#[inline]
fn distinct_bytes(x: &Tensor) -> usize {
    let distinct = || x.layout().axes().filter(|axis| axis.1 != 0).map(|axis| axis.0).product();
    let items: usize = if x.is_dense() { x.items() } else { distinct() };
    items.saturating_mul(x.dtype().item_bytes())
}

/// The size of axis `-back` of input `number`, or 1 if there is none.
fn size_from_end(inputs: &[&Tensor], number: usize, back: usize) -> usize {
    let Some(x) = inputs.get(number) else { return 1 };
    let Some(axis) = x.rank().checked_sub(back) else { return 1 };
    x.layout().shape[axis] * if back == 1 { x.dtype().item_elements() } else { 1 }
}

/// The op of each job that `program` stands for, with the dtypes that a capability must cover. One
/// that only stores its inputs is a copy.
pub fn jobs_of(program: &Program) -> impl Iterator<Item = (Op, DTypeSet)> {
    let with = |dtypes: DTypeSet, &id: &NodeId| match program.nodes[id].source {
        Source::Number(_) => dtypes,
        _ => dtypes.with(program.nodes[id].dtype),
    };
    let jobs = program.nodes.iter().filter_map(move |node| {
        let own = DTypeSet::default().with(node.dtype);
        Some(match &node.source {
            Source::Input(_) | Source::Number(_) => return None,
            Source::Product => {
                let product = program.product.as_ref()?;
                let op =
                    if product.primitive == Primitive::Linear { Op::Linear } else { Op::Matmul };
                let inputs = &program.inputs[product.inputs.clone()];
                (op, inputs.iter().fold(own, |dtypes, x| dtypes.with(x.dtype)))
            }
            Source::Cast(operand) => (Op::Cast, with(own, operand)),
            Source::Map { op, working, operands } => {
                let own = if *working == DType::F64 { own.with(*working) } else { own };
                (*op, operands.iter().fold(own, with))
            }
            Source::Reduce { op, operand } => (*op, with(own, operand)),
        })
    });
    let stored = program.results.iter().fold(DTypeSet::default(), |all, it| all.with(it.1.dtype));
    let copy = jobs.clone().next().is_none().then_some((Op::Copy, stored));
    jobs.chain(copy)
}

impl Work {
    /// Only its inputs and results pass through memory. It goes by the name of its product, or else
    /// of its last op.
    pub fn of_program(program: &Program) -> Self {
        let operands = program.inputs.iter().chain(program.results.iter().map(|it| &it.1));
        let size = |x: &Operand| x.layout.distinct().count() as f32 * x.dtype.item_bytes() as f32;
        let (bytes, elements) = (operands.map(size).sum(), program.shape.iter().product::<usize>());
        let ops = || jobs_of(program).map(|job| job.0);
        let op = ops().find(|op| op.row().cost == Cost::Product).or(ops().last());
        let rows: usize = program.row_shape().iter().product();
        let functions = program.nodes.iter().map(|node| match node.source {
            Source::Map { op, .. } if op.row().cost == Cost::Function => {
                (if node.is_per_row { rows } else { elements }) as f32
            }
            _ => 0.0,
        });
        let result = program.nodes.iter().find(|node| node.source == Source::Product);
        let (kind, amount) = match (program.product.as_ref().zip(result), functions.sum()) {
            (Some((product, result)), _) => {
                let [a, b] = [0, 1].map(|number| &program.inputs[product.inputs.start + number]);
                let inner = a.layout.shape.last().map_or(1, |size| size * a.dtype.item_elements());
                (product_kind(b.dtype, result.dtype), 2.0 * elements as f32 * inner as f32)
            }
            // This amount only tells long chains from short ones, for their corrections.
            (None, 0.0) => (Kind::Memory, elements as f32 * ops().count() as f32),
            (None, functions) => (Kind::Function, functions),
        };
        Self { op: op.expect("a program stands for a job"), kind, amount, bytes }
    }

    #[inline]
    pub fn of(job: Job) -> Self {
        let (inputs, result) = (job.inputs, job.results[0]);
        // In place, a scatter touches only what it updates.
        let (inputs, elements) = match job.primitive {
            Primitive::Scatter { .. } if inputs[0].is_same_view(result) => {
                (&inputs[1..], inputs[2].elements())
            }
            _ => (inputs, result.elements()),
        };
        Self::new(job.op(), inputs, result.dtype(), elements)
    }

    /// `dtype` and `elements` are those of the result.
    #[inline]
    pub fn new(op: Op, inputs: &[&Tensor], dtype: DType, elements: usize) -> Self {
        let items = elements >> dtype.item_elements().trailing_zeros();
        let (written, mut read) = (items as f32 * dtype.item_bytes() as f32, 0.0);
        for x in inputs {
            read += distinct_bytes(x) as f32;
        }
        let (cost, elements) = (op.row().cost, elements as f32);
        let (kind, amount) = match cost {
            Cost::Memory | Cost::Gather => (Kind::Memory, 0.0),
            Cost::Function => (Kind::Function, elements),
            Cost::Random => (Kind::Random, elements),
            Cost::Sort => sorting(inputs, elements),
            Cost::Product => product(inputs, dtype, elements),
            Cost::Attention => attention(inputs, dtype, elements),
        };
        Self {
            op,
            kind,
            amount,
            bytes: written + if cost == Cost::Gather { written } else { read },
        }
    }

    /// For an op that has not been called, and so has no result or options. A reduction is taken to
    /// be over every axis, a `take` along the first, and a sort along the last. An op that reads no
    /// tensor is given one like its result.
    pub fn foreseen(op: Op, inputs: &[&Tensor], dtype: DType) -> Self {
        let count = |number: usize| inputs.get(number).map_or(1, |x| x.elements());
        let size = |number, back| size_from_end(inputs, number, back);
        let rows = count(0) / size(0, 1).max(1);
        let elements = match op.row().shaped {
            Shaped::Asked => return Self::new(op, &[], dtype, count(0)),
            Shaped::AsFirst => count(0),
            Shaped::AsSecond => count(1),
            Shaped::Reduced => 1,
            Shaped::Projected => rows.saturating_mul(size(1, 2)),
            Shaped::Attended => rows.saturating_mul(size(2, 1)),
            Shaped::Taken => {
                count(1).saturating_mul(count(0) / size(0, inputs[0].rank().max(1)).max(1))
            }
            Shaped::Multiplied => {
                let columns =
                    if inputs.get(1).is_some_and(|b| b.rank() > 1) { size(1, 1) } else { 1 };
                let for_each_column = size(0, 2).saturating_mul(count(1) / size(0, 1).max(1));
                rows.saturating_mul(columns).max(for_each_column)
            }
            Shaped::Elementwise => {
                let join = |shape: Shape, x: &&Tensor| {
                    broadcast_shapes(&shape, &x.shape()).unwrap_or(shape)
                };
                let shape = inputs.iter().fold(Shape::default(), join);
                shape.iter().fold(1usize, |count, &size| count.saturating_mul(size))
            }
        };
        Self::new(op, inputs, dtype, elements)
    }
}

/// A partial sort pays for the part that it keeps.
#[inline(never)]
fn sorting(inputs: &[&Tensor], kept: f32) -> (Kind, f32) {
    let length = size_from_end(inputs, 0, 1).max(1) as f32;
    (Kind::Sort, inputs[0].elements() as f32 + kept * length.log2())
}

#[inline(never)]
fn attention(inputs: &[&Tensor], dtype: DType, elements: f32) -> (Kind, f32) {
    let [dim, keys, value_dim] =
        [(0, 1), (1, 2), (2, 1)].map(|(number, back)| size_from_end(inputs, number, back) as f32);
    let kind = if dtype.working() == dtype { Kind::SingleAttention } else { Kind::HalfAttention };
    (kind, 2.0 * elements * keys * (1.0 + dim / value_dim.max(1.0)))
}

#[inline(never)]
fn product(inputs: &[&Tensor], dtype: DType, elements: f32) -> (Kind, f32) {
    let kind = product_kind(inputs.get(1).map_or(dtype, |w| w.dtype()), dtype);
    (kind, 2.0 * elements * size_from_end(inputs, 0, 1) as f32)
}

/// `dtype` is that of the result.
fn product_kind(weights: DType, dtype: DType) -> Kind {
    match dtype {
        _ if weights.is_quantized() => Kind::QuantizedProduct,
        _ if dtype.working() != dtype => Kind::HalfProduct,
        DType::F32 => Kind::SingleProduct,
        DType::F64 => Kind::DoubleProduct,
        _ => Kind::IntegerProduct,
    }
}
