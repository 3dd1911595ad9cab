//! The steps that every computing op shares: dtypes, backend, capability, and `into`.

use std::fmt::Display;

use tenon_table::{Row, Signature, Typed};

use super::Output;
use super::capability::{self, signature};
use crate::backend::{Backend, Op, Primitive};
use crate::dispatch::Event;
use crate::error::{Result, ensure};
use crate::tensor::{BackendId, DType, Shape, Tensor};
use crate::{dispatch, registry};

/// An op whose operands' dtypes and backends have been checked.
pub struct Checked<'a> {
    row: &'static Row,
    /// In the op table's order. `None` is an optional operand that was left out.
    inputs: &'a [Option<&'a Tensor>],
    into: Option<&'a Tensor>,
    pub backend: &'static dyn Backend,
    pub signature: Signature,
}

// A struct that is returned through memory is written in narrow stores and moved in wide loads, which
// stalls. Those stalls were a third of a small op (Zen 5), so its path is all inlined.
impl<'a> Checked<'a> {
    #[inline(always)]
    pub fn new(op: Op, inputs: &'a [Option<&'a Tensor>], into: Option<&'a Tensor>) -> Result<Self> {
        let row = op.row();
        let signature = signature(row, inputs.iter().map(|input| input.map(capability::typed)))?;
        for (operand, input) in row.operands.iter().zip(inputs) {
            if let (true, Some(input)) = (operand.promotes, input) {
                check_range(operand.name, input, signature.result)?;
            }
        }
        Ok(Self { row, inputs, into, backend: backend_of(row, inputs, into)?, signature })
    }

    /// For an op that copies its inputs into a result of `dtype`.
    pub fn converting(
        op: Op,
        inputs: &'a [Option<&'a Tensor>],
        dtype: DType,
        into: Option<&'a Tensor>,
    ) -> Result<Self> {
        let row = op.row();
        let mut signature = signature(row, [Some(Typed::strong(dtype)); 2])?;
        for input in inputs.iter().flatten().filter(|input| input.weak().is_none()) {
            signature.involved = signature.involved.with(input.dtype());
        }
        Ok(Self { row, inputs, into, backend: backend_of(row, inputs, into)?, signature })
    }

    /// For an op with no tensor operands.
    pub fn creating(
        op: Op,
        backend: &'static dyn Backend,
        dtype: DType,
        into: Option<&'a Tensor>,
    ) -> Result<Self> {
        let row = op.row();
        let signature = signature(row, [Some(Typed::strong(dtype))])?;
        Ok(Self { row, inputs: &[], into, backend, signature })
    }

    /// Names tensors that such an op reads all the same, so that `into` may overlap them.
    pub fn reading(self, inputs: &'a [Option<&'a Tensor>]) -> Self {
        Self { inputs, ..self }
    }

    #[inline(always)]
    pub fn run(&self, shape: &Shape, primitive: &Primitive, inputs: &[&Tensor]) -> Output {
        self.produce(shape, |result| self.send(primitive, inputs, result))
    }

    /// One job on the op's backend.
    #[inline(always)]
    pub fn send(&self, primitive: &Primitive, inputs: &[&Tensor], result: &Tensor) -> Result<()> {
        dispatch::run(self.backend, primitive, inputs, &[result])
    }

    /// A job on the way to the result, into a new tensor.
    pub fn step(
        &self,
        dtype: DType,
        shape: &Shape,
        primitive: &Primitive,
        inputs: &[&Tensor],
    ) -> Result<Tensor> {
        self.require(shape)?;
        let result = dispatch::allocate(self.backend, dtype, shape)?;
        if result.elements() > 0 {
            self.send(primitive, inputs, &result)?;
        }
        Ok(result)
    }

    /// Refuses work that is past the backend's capabilities. Gives the elements in `shape`.
    #[inline(always)]
    pub fn require(&self, shape: &Shape) -> Result<usize> {
        let elements = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        let largest =
            self.inputs.iter().flatten().map(|input| input.elements()).fold(elements, usize::max);
        capability::require(self.backend, self.row.op, self.signature.involved, largest)?;
        Ok(elements)
    }

    /// Has `write` fill a result of `shape`, unless that is empty. `write` gets memory that is safe
    /// to write while it reads the inputs.
    #[inline(always)]
    pub fn produce(&self, shape: &Shape, write: impl FnOnce(&Tensor) -> Result<()>) -> Output {
        let (dtype, elements) = (self.signature.result, self.require(shape)?);
        let Some(into) = self.into else {
            let storage = Tensor::storage_for(self.backend, dtype, shape)?;
            let output = Ok(Some(Tensor::dense(storage, dtype, shape)));
            if let (Ok(Some(result)), 1..) = (&output, elements) {
                dispatch::tell(Event::Made(result))?;
                write(result)?;
            }
            return output;
        };
        self.fill(into, shape, write).map(|()| None)
    }

    fn fill(
        &self,
        into: &Tensor,
        shape: &Shape,
        write: impl FnOnce(&Tensor) -> Result<()>,
    ) -> Result<()> {
        let dtype = self.signature.result;
        check_into(&"into", into, self.backend.id(), dtype, shape)?;
        if into.elements() == 0 {
            return Ok(());
        }
        if self.collides_with(into) || self.row.op == Op::Concat && self.may_collide_later(into) {
            write_apart(self.backend, self.row.op, into, write)?;
        } else {
            write(into)?;
        }
        into.storage().mark_written();
        Ok(())
    }

    /// A replay sees to the overlaps of each job, but not to those between the jobs of one op.
    fn may_collide_later(&self, into: &Tensor) -> bool {
        let mut operands = self.inputs.iter().flatten().copied().chain([into]);
        dispatch::listener().is_some_and(|listener| operands.any(|x| listener.follows(x)))
    }

    fn collides_with(&self, into: &Tensor) -> bool {
        let mut inputs = self.inputs.iter().enumerate();
        inputs.any(|(i, input)| input.is_some_and(|input| collides(self.row.op, i, input, into)))
    }
}

/// Whether `op` can't write `into` while it reads `x` as its operand `i`.
#[inline]
pub fn collides(op: Op, i: usize, x: &Tensor, into: &Tensor) -> bool {
    x.may_overlap(into) && !(op.works_in_place(i) && x.is_same_view(into))
}

/// Has `write` fill separate memory, and copies that to `into`.
pub fn write_apart(
    backend: &'static dyn Backend,
    op: Op,
    into: &Tensor,
    write: impl FnOnce(&Tensor) -> Result<()>,
) -> Result<()> {
    let separate = &dispatch::allocate(backend, into.dtype(), &into.shape())?;
    if op.takes_indices() && backend.id() != BackendId::CPU {
        // The copy back is queued before a bad index is known, and must then change nothing.
        dispatch::run(backend, &Primitive::Cast, &[into], &[separate])?;
    }
    write(separate)?;
    dispatch::run(backend, &Primitive::Cast, &[separate], &[into])
}

/// The one backend that the inputs are on. If all are weak scalars, that of `into`, else the CPU.
#[inline(always)]
fn backend_of(
    row: &Row,
    inputs: &[Option<&Tensor>],
    into: Option<&Tensor>,
) -> Result<&'static dyn Backend> {
    let name = |i: usize| row.operands[i.min(row.operands.len() - 1)].name;
    let mut first = None;
    for (i, input) in inputs.iter().enumerate() {
        let Some(input) = input.filter(|input| input.weak().is_none()) else { continue };
        let id = input.storage().backend;
        let (j, first_id) = *first.get_or_insert((i, id));
        let label = registry::label;
        ensure!(
            id == first_id,
            Backend,
            "{} is on {} and {} is on {}; move one with tenon_to",
            name(j),
            label(first_id),
            name(i),
            label(id)
        );
    }
    let fallback = || into.map_or(BackendId::CPU, |into| into.storage().backend);
    registry::get(first.map_or_else(fallback, |(_, id)| id))
}

/// Refuses a weak integer that an integer `dtype` can't hold, rather than wrap it unseen.
#[inline]
pub fn check_range(name: &str, tensor: &Tensor, dtype: DType) -> Result<()> {
    if let Some(value) = tensor.weak().and_then(|scalar| scalar.integer()) {
        let fits = dtype.integer_range().is_none_or(|range| range.contains(&value));
        ensure!(fits, Dtype, "{name} is the scalar {value}, which does not fit {dtype}");
    }
    Ok(())
}

pub fn check_into(
    name: &dyn Display,
    into: &Tensor,
    backend: BackendId,
    dtype: DType,
    shape: &Shape,
) -> Result<()> {
    let (home, label) = (into.storage().backend, registry::label);
    check_writable(name, into)?;
    ensure!(
        home == backend,
        Backend,
        "{name} is on {} and the result is on {}",
        label(home),
        label(backend)
    );
    ensure!(into.dtype() == dtype, Dtype, "{name} is {} and the result is {dtype}", into.dtype());
    ensure!(into.shape() == *shape, Shape, "{name} is {} and the result is {shape}", into.shape());
    Ok(())
}

pub fn check_writable(name: &dyn Display, tensor: &Tensor) -> Result<()> {
    let layout = tensor.layout();
    ensure!(!tensor.storage().read_only, Argument, "{name} is read-only");
    let distinct = layout.is_dense() || !layout.may_overlap_itself();
    ensure!(
        distinct,
        Argument,
        "{name} overlaps itself: it is {} with strides {}",
        tensor.shape(),
        layout.strides
    );
    Ok(())
}
