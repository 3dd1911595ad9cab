//! What a backend can do: the op table's rules, narrowed by the backend's own answers, and widened
//! by the ops that can be composed from those that it has.

use tenon_table::{Misfit, ROWS, Row, Signature, Typed};

use crate::backend::{Backend, Capability, Op};
use crate::error::{Error, Result, ensure, error, listed};
use crate::tensor::{DType, DTypeSet, Tensor};

#[inline]
pub(super) fn typed(x: &Tensor) -> Typed {
    Typed { dtype: x.dtype(), weak: x.weak().is_some() }
}

#[inline(always)]
pub(super) fn signature(
    row: &Row,
    operands: impl IntoIterator<Item = Option<Typed>>,
) -> Result<Signature> {
    #[cold]
    fn worded(misfit: Misfit) -> Error {
        error!(Dtype, "{misfit}")
    }
    row.signature(operands).map_err(worded)
}

/// The terms on which `backend` has every step of the formula of `op`.
#[cold]
fn composed(backend: &dyn Backend, op: Op, dtypes: DTypeSet) -> Option<Capability> {
    let dtypes = dtypes.iter().fold(dtypes.with(DType::Bool), |all, it| all.with(it.working()));
    let mut max_elements = usize::MAX;
    for step in op.row().composition()? {
        max_elements = max_elements.min(backend.capability(step.op, dtypes)?.max_elements);
    }
    Some(Capability { max_elements, feature: c"" })
}

/// The terms on which `backend` runs an op whose first operands have `dtypes`, and whether it is
/// composed.
fn terms(backend: &dyn Backend, row: &Row, dtypes: &[DType]) -> Option<(Capability, bool)> {
    let operands = dtypes.iter().map(|&dtype| Some(Typed::strong(dtype)));
    let dtypes = row.signature(operands).ok()?.involved;
    let own = backend.capability(row.op, dtypes);
    Some((own.or_else(|| composed(backend, row.op, dtypes))?, own.is_none()))
}

/// The most tensors in one concat.
const MAX_PARTS: usize = 1 << 20;

pub fn check_operand_count(row: &Row, count: usize) -> Result<()> {
    let most = if row.op == Op::Concat { MAX_PARTS } else { row.operands.len() };
    ensure!(
        (1..=most).contains(&count),
        Argument,
        "count is {count}, and {} takes from 1 to {most} operands",
        row.name
    );
    Ok(())
}

pub fn supports(backend: &dyn Backend, row: &Row, dtypes: &[DType], elements: usize) -> bool {
    // The many operands of a concat all come under its one rule.
    let mut operand_lists = dtypes.chunks(row.operands.len());
    operand_lists.all(|dtypes| {
        terms(backend, row, dtypes).is_some_and(|(terms, _)| elements <= terms.max_elements)
    })
}

/// The dtype that an op on `inputs` would give, if `backend` can run it.
pub fn result_dtype(backend: &dyn Backend, row: &Row, inputs: &[&Tensor]) -> Result<DType> {
    let signature = signature(row, inputs.iter().map(|x| Some(typed(x))))?;
    let largest = inputs.iter().map(|x| x.elements()).max().unwrap_or(0);
    require(backend, row.op, signature.involved, largest).map(|()| signature.result)
}

/// The dtypes of an op's data that a backend handles on the same terms.
pub struct Listing {
    pub op: Op,
    pub dtypes: DTypeSet,
    pub terms: Capability,
    pub is_composed: bool,
}

pub fn list(backend: &dyn Backend) -> Vec<Listing> {
    let mut listings: Vec<Listing> = Vec::new();
    for row in ROWS {
        for dtype in DType::all() {
            let found = terms(backend, row, &operands_holding(row, dtype));
            let Some((terms, is_composed)) = found else { continue };
            let is_alike = |it: &&mut Listing| {
                (it.op, it.terms, it.is_composed) == (row.op, terms, is_composed)
            };
            let dtypes = DTypeSet::default().with(dtype);
            match listings.iter_mut().find(is_alike) {
                Some(known) => known.dtypes = known.dtypes.or(dtypes),
                None => listings.push(Listing { op: row.op, dtypes, terms, is_composed }),
            }
        }
    }
    listings
}

/// The shortest operand list in which the op's data has `dtype`.
fn operands_holding(row: &Row, dtype: DType) -> Vec<DType> {
    match row.op {
        Op::Where => vec![DType::Bool, dtype],
        Op::Linear if dtype.is_quantized() => vec![DType::F32, dtype],
        _ => vec![dtype],
    }
}

/// Refuses work that is past the backend's capabilities.
#[inline]
pub(super) fn require(
    backend: &dyn Backend,
    op: Op,
    dtypes: DTypeSet,
    elements: usize,
) -> Result<()> {
    match backend.capability(op, dtypes) {
        Some(terms) if elements <= terms.max_elements => Ok(()),
        _ => require_slowly(backend, op, dtypes, elements),
    }
}

#[cold]
fn require_slowly(backend: &dyn Backend, op: Op, dtypes: DTypeSet, elements: usize) -> Result<()> {
    let name = || crate::registry::label(backend.id());
    let terms = backend.capability(op, dtypes).or_else(|| composed(backend, op, dtypes));
    let terms = terms.ok_or_else(|| {
        error!(Unsupported, "{} can't run it on {}", name(), listed(dtypes.iter()))
    })?;
    let limit = terms.max_elements;
    ensure!(
        elements <= limit,
        Unsupported,
        "an operand has {elements} elements, and {}'s limit is {limit}",
        name()
    );
    Ok(())
}
