//! How much an op asks of a device, from its operands' shapes and dtypes alone.

use crate::backend::Op;
pub use crate::backend::job::Inputs;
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

/// The size of axis `-back`, or 1 if there is none.
fn size_from_end(x: Option<&Tensor>, back: usize) -> usize {
    let Some((x, axis)) = x.and_then(|x| Some((x, x.rank().checked_sub(back)?))) else { return 1 };
    x.layout().shape[axis] * if back == 1 { x.dtype().item_elements() } else { 1 }
}

impl Work {
    #[inline]
    pub fn new(op: Op, inputs: &Inputs, dtype: DType, elements: usize) -> Self {
        use Op::*;
        let items = elements >> dtype.item_elements().trailing_zeros();
        let (written, mut read) = (items as f32 * dtype.item_bytes() as f32, 0.0);
        for x in inputs.iter().flatten() {
            read += distinct_bytes(x) as f32;
        }
        let work = |kind, amount| Self { op, kind, amount, bytes: read + written };
        match op {
            Sqrt | Rsqrt | Exp | Log | Sin | Cos | Tanh | Erf | Sigmoid | Gelu | Silu
            | FloorDiv | Mod | Pow | Swiglu | Softmax | LogSoftmax | Rope | Cumsum => {
                work(Kind::Function, elements as f32)
            }
            Uniform | Normal => work(Kind::Random, elements as f32),
            Take | TakeAlong => Self { op, kind: Kind::Memory, amount: 0.0, bytes: 2.0 * written },
            Argsort | TopK | Matmul | Linear | Attention => {
                let (kind, amount) = arithmetic(op, inputs, dtype, elements as f32);
                work(kind, amount)
            }
            _ => work(Kind::Memory, 0.0),
        }
    }

    /// For an op that has not been called, and so has no result or options. A reduction is taken to
    /// be over every axis, a `take` along the first, and a sort along the last.
    pub fn foreseen(op: Op, inputs: &Inputs, dtype: DType) -> Self {
        let count = |x: Option<&Tensor>| x.map_or(1, Tensor::elements);
        let per = |x: Option<&Tensor>, size: usize| count(x) / size.max(1);
        let [first, second, third, _] = *inputs;
        let rows = per(first, size_from_end(first, 1));
        let elements = match op {
            Op::Matmul => {
                let inner = size_from_end(first, 1);
                let columns =
                    if second.is_some_and(|b| b.rank() > 1) { size_from_end(second, 1) } else { 1 };
                let for_each_column = size_from_end(first, 2).saturating_mul(per(second, inner));
                rows.saturating_mul(columns).max(for_each_column)
            }
            Op::Linear => rows.saturating_mul(size_from_end(second, 2)),
            Op::Attention => rows.saturating_mul(size_from_end(third, 1)),
            Op::Take => {
                let length = first.map_or(1, |x| size_from_end(first, x.rank().max(1)));
                count(second).saturating_mul(per(first, length))
            }
            Op::Sum | Op::Prod | Op::Mean | Op::Max | Op::Min => 1,
            Op::Argmax | Op::Argmin | Op::Any | Op::All => 1,
            _ => {
                let join = |shape: Shape, x: &&Tensor| {
                    broadcast_shapes(&shape, &x.shape()).unwrap_or(shape)
                };
                let shape = inputs.iter().flatten().fold(Shape::default(), join);
                shape.iter().fold(1usize, |count, &size| count.saturating_mul(size))
            }
        };
        Self::new(op, inputs, dtype, elements)
    }
}

#[inline(never)]
fn arithmetic(op: Op, inputs: &Inputs, dtype: DType, elements: f32) -> (Kind, f32) {
    let [first, second, ..] = *inputs;
    let inner = size_from_end(first, 1) as f32;
    let is_half = dtype.working() != dtype;
    match op {
        Op::Argsort | Op::TopK => {
            // A partial sort pays for the part that it keeps.
            let all = first.map_or(0, Tensor::elements) as f32;
            (Kind::Sort, all + elements * inner.max(1.0).log2())
        }
        Op::Attention => {
            let (keys, value_dim) = (size_from_end(second, 2), size_from_end(inputs[2], 1));
            let amount = 2.0 * elements * keys as f32 * (1.0 + inner / value_dim.max(1) as f32);
            (if is_half { Kind::HalfAttention } else { Kind::SingleAttention }, amount)
        }
        _ => {
            let kind = match dtype {
                _ if second.is_some_and(|w| w.dtype().is_quantized()) => Kind::QuantizedProduct,
                _ if is_half => Kind::HalfProduct,
                DType::F32 => Kind::SingleProduct,
                DType::F64 => Kind::DoubleProduct,
                _ => Kind::IntegerProduct,
            };
            (kind, 2.0 * elements * inner)
        }
    }
}

/// What a backend's capabilities must cover: the dtypes, and the most elements in one tensor.
#[inline]
pub fn demands(inputs: &Inputs, result: &Tensor) -> (DTypeSet, usize) {
    let (mut dtypes, mut most) = (DTypeSet::default().with(result.dtype()), result.elements());
    for x in inputs.iter().flatten().filter(|x| x.weak().is_none()) {
        (dtypes, most) = (dtypes.with(x.dtype()), most.max(x.elements()));
    }
    (dtypes, most)
}
