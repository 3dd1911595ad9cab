//! Several primitives as one pass over memory: what a graph asks a backend to fuse.
//!
//! A [`Program`] is a list of nodes over one shape, its *domain*. Most nodes have a value for each
//! element of the domain. A reduction, and what is computed from reductions alone, has one for each
//! *row*: each position of the axes that are not reduced.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Op, Primitive};
use crate::error::Result;
use crate::tensor::{DType, Layout, Scalar, Shape, Tensor};

/// The most that one program has of each.
pub const MAX_NODES: usize = 512;
pub const MAX_OPERANDS: usize = 32;
pub const MAX_REDUCTIONS: usize = 8;
/// The most elements in a row whose reduction is used again by those elements.
pub const MAX_REUSED_ROW: usize = 1 << 16;

/// A node's place in [`Program::nodes`]. A node uses only earlier ones.
pub type NodeId = usize;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// One of [`Program::inputs`].
    Input(usize),
    /// A weak scalar. The node has its dtype.
    Number(Scalar),
    /// The result of [`Program::product`].
    Product,
    /// As [`Primitive::Cast`].
    Cast(NodeId),
    /// As [`Primitive::Map`]: operands of any dtype are converted as that job would convert them.
    Map { op: Op, working: DType, operands: SmallVec<[NodeId; 3]> },
    /// As [`Primitive::Reduce`] over [`Program::axes`], for a sum, mean, max or min of floats. Its
    /// operand has a value for each element.
    Reduce { op: Op, operand: NodeId },
}

impl Source {
    pub fn operands(&self) -> &[NodeId] {
        match self {
            Self::Input(_) | Self::Number(_) | Self::Product => &[],
            Self::Cast(operand) | Self::Reduce { operand, .. } => std::slice::from_ref(operand),
            Self::Map { operands, .. } => operands,
        }
    }

    pub fn operands_mut(&mut self) -> &mut [NodeId] {
        match self {
            Self::Input(_) | Self::Number(_) | Self::Product => &mut [],
            Self::Cast(operand) | Self::Reduce { operand, .. } => std::slice::from_mut(operand),
            Self::Map { operands, .. } => operands,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub source: Source,
    /// Never quantized. A 16-bit float that a `Map`, `Reduce` or `Product` gives need not be rounded
    /// on its way to another node. That of a `Cast` must be.
    pub dtype: DType,
    /// Whether it has one value for each row. A number has, even in a program that reduces nothing.
    pub is_per_row: bool,
}

/// A tensor of a program, as every run will give it. Only its offset and its address vary.
#[derive(Clone, Copy)]
pub struct Operand {
    pub dtype: DType,
    /// It has the domain's shape, or for a node that is per row, [`Program::row_shape`]. An input's
    /// strides may be zero or negative, and a result's negative.
    pub layout: Layout,
}

/// A `Matmul` or a `Linear` whose result has the elements of the domain, in row-major order.
#[derive(Clone)]
pub struct Product {
    pub primitive: Primitive,
    /// Its inputs, which come last in [`Program::inputs`], with the shapes that its job needs.
    pub inputs: Range<usize>,
    /// That of the job's result.
    pub shape: Shape,
}

#[derive(Clone)]
pub struct Program {
    /// The domain. It is not empty, and has no axis of size 1 unless that is its only one.
    pub shape: Shape,
    /// Bit `i` is set if axis `i` is reduced. If a node for each element uses a reduction, they are
    /// the last axes, and hold at most [`MAX_REUSED_ROW`] elements. It is 0 if nothing is reduced.
    pub axes: u32,
    /// No result overlaps the inputs of the product, and a program that has one reduces nothing.
    pub product: Option<Product>,
    pub inputs: Vec<Operand>,
    /// Each is used by a later one or stored.
    pub nodes: Vec<Node>,
    /// Where nodes are stored, each in its own dtype. One node may be stored several times. A result
    /// with the domain's shape may be of a node that is per row, which is then repeated.
    pub results: Vec<(NodeId, Operand)>,
}

impl Program {
    /// The domain, with size 1 on each axis that is reduced.
    pub fn row_shape(&self) -> Shape {
        let size =
            |(axis, &size): (usize, &usize)| if self.axes >> axis & 1 == 1 { 1 } else { size };
        self.shape.iter().enumerate().map(size).collect()
    }
}

/// A program as its backend has prepared it. Any number of threads may run it at once.
pub trait Fused: Send + Sync {
    /// The tensors match the program's operands. Results share no memory with each other, and none
    /// with an input, except that a result may be the very same view as inputs: each then gives its
    /// old values. As for a job, a run that fails has written nothing.
    fn run(&self, inputs: &[&Tensor], results: &[&Tensor]) -> Result<()>;
}
