//! What a recorder leaves: the steps that a thread took, on tensors that are named apart from any run.

use smallvec::SmallVec;

use crate::backend::{Backend, Op, Primitive};
use crate::dispatch::Call;
use crate::tensor::{BackendId, DType, Dims, Layout, Shape, Tensor};

/// What an input or an output must be.
#[derive(Clone, Copy)]
pub struct Port {
    pub backend: BackendId,
    pub dtype: DType,
    pub shape: Shape,
}

impl Port {
    pub fn of(x: &Tensor) -> Self {
        Self { backend: x.storage().backend, dtype: x.dtype(), shape: x.shape() }
    }

    /// Whether a view with this layout is dense, and all of it.
    pub fn is_covered_by(&self, layout: &Layout) -> bool {
        let elements = layout.count() * self.dtype.item_elements();
        layout.is_dense() && elements == self.shape.iter().product::<usize>()
    }
}

/// A tensor of which others are views. The inputs come first, in their order.
pub struct Root {
    pub port: Port,
    pub kind: RootKind,
}

#[derive(Clone)]
pub enum RootKind {
    /// An input, or a reshape of a view of one. Its strides are known only in a run.
    Followed,
    /// Dense, and new in each run.
    Made,
    /// The result of a call. `is_own` unless it lies in the call's operand.
    Returned { is_own: bool },
    /// Data from the host, which nothing writes.
    Constant(Box<Tensor>),
}

#[derive(Clone)]
pub enum Operand {
    /// A tensor that the graph holds by reference, or a weak scalar.
    Held(Tensor),
    /// The offset counts from the root's first element. A followed root is taken as dense.
    View { root: usize, layout: Layout },
}

impl Operand {
    pub fn root(&self) -> Option<usize> {
        if let Self::View { root, .. } = self { Some(*root) } else { None }
    }
}

#[derive(Clone, Copy)]
pub struct Task {
    pub backend: &'static dyn Backend,
    pub primitive: Primitive,
    pub op: Op,
}

impl Task {
    pub fn copy(backend: &'static dyn Backend) -> Self {
        Self { backend, primitive: Primitive::Cast, op: Op::Copy }
    }
}

pub enum Action {
    Job(Task),
    /// These two give a root, if they have a result.
    Call(Call),
    Reshape,
}

pub struct Step {
    pub action: Action,
    pub inputs: Vec<Operand>,
    pub results: SmallVec<[Operand; 1]>,
}

#[derive(Default)]
pub struct Recording {
    pub inputs: Vec<Port>,
    pub roots: Vec<Root>,
    pub steps: Vec<Step>,
    /// Each is a weak scalar, or a view of memory that is new in each run.
    pub outputs: Vec<(Port, Operand)>,
    /// For each root, the last step that uses it. That of an output's is past them all.
    pub last_use: Vec<usize>,
    /// One held tensor for each loan.
    pub borrowed: Vec<Tensor>,
}

/// The view of `to` that has the same elements as `view` has of `from`, whose shape it shares.
///
/// Each axis of `view` runs in a straight line through the positions of `from`, as those of every
/// view but a reshape do. `from` does not overlap itself, except that it may be a broadcast.
pub fn carried_over(view: &Layout, from: &Layout, to: &Layout) -> Layout {
    if from.axes().zip(to.axes()).all(|(a, b)| a.0 == 1 || a == b) {
        return Layout { offset: view.offset - from.offset + to.offset, ..*view };
    }
    let mut axes: Dims<usize> = (0..from.shape.len()).collect();
    axes.sort_by_key(|&axis| std::cmp::Reverse(from.strides[axis].unsigned_abs()));
    let lowest = from.span().expect("it lies in its storage").start;
    let place = |item: isize| {
        let (mut rest, mut place) = (item - lowest, to.offset);
        for &axis in axes.iter().filter(|&&axis| from.shape[axis] > 1 && from.strides[axis] != 0) {
            let (stride, last) = (from.strides[axis], from.shape[axis] as isize - 1);
            let steps = rest / stride.abs();
            rest %= stride.abs();
            place += to.strides[axis] * if stride < 0 { last - steps } else { steps };
        }
        place
    };
    let offset = place(view.offset);
    let stride = |(size, stride)| if size > 1 { place(view.offset + stride) - offset } else { 0 };
    Layout { shape: view.shape, strides: view.axes().map(stride).collect(), offset }
}

/// `layout`, with its offset counted from the first element of `base`, as a view of that.
#[inline]
pub fn view_from(base: &Tensor, layout: &Layout) -> Tensor {
    base.repeated(Layout { offset: base.layout().offset + layout.offset, ..*layout })
}
