//! What a backend can do: the op table's rules, narrowed by the backend's own answers.

use super::table::{self, Row, Typed};
use crate::backend::job::Inputs;
use crate::backend::{Backend, Capability, Op};
use crate::error::{Result, ensure, error, listed};
use crate::tensor::{DType, DTypeSet};

/// The terms on which `backend` runs an op whose first operands have `dtypes`.
fn terms(backend: &dyn Backend, row: &Row, dtypes: &[DType]) -> Option<Capability> {
    let operands = dtypes.iter().map(|&dtype| Some(Typed::strong(dtype)));
    backend.capability(row.op, row.signature(operands).ok()?.involved)
}

/// The most tensors in one concat.
const MAX_PARTS: usize = 1 << 20;

pub fn check_operand_count(row: &Row, count: usize) -> Result<()> {
    let most = if row.op == Op::Concat { MAX_PARTS } else { row.operands.len() };
    ensure!(
        (1..=most).contains(&count),
        Argument,
        "count is {count}, and {} takes from 1 to {most} operands",
        row.name()
    );
    Ok(())
}

pub fn supports(backend: &dyn Backend, row: &Row, dtypes: &[DType], elements: usize) -> bool {
    // The many operands of a concat all come under its one rule.
    let mut operand_lists = dtypes.chunks(row.operands.len());
    operand_lists.all(|dtypes| {
        terms(backend, row, dtypes).is_some_and(|terms| elements <= terms.max_elements)
    })
}

/// The dtype that an op on `inputs` would give, if `backend` can run it.
pub fn result_dtype(backend: &dyn Backend, row: &Row, inputs: &Inputs) -> Result<DType> {
    let signature = row.signature(inputs.map(|x| x.map(Typed::of)))?;
    let largest = inputs.iter().flatten().map(|x| x.elements()).max().unwrap_or(0);
    require(backend, row.op, signature.involved, largest).map(|()| signature.result)
}

/// The dtypes of an op's data that a backend handles on the same terms.
pub struct Listing {
    pub op: Op,
    pub dtypes: DTypeSet,
    pub terms: Capability,
}

pub fn list(backend: &dyn Backend) -> Vec<Listing> {
    let mut listings: Vec<Listing> = Vec::new();
    for row in table::ROWS {
        for dtype in DType::all() {
            let Some(terms) = terms(backend, row, &operands_holding(row, dtype)) else { continue };
            match listings.iter_mut().find(|known| known.op == row.op && known.terms == terms) {
                Some(known) => known.dtypes = known.dtypes.with(dtype),
                None => listings.push(Listing {
                    op: row.op,
                    dtypes: DTypeSet::default().with(dtype),
                    terms,
                }),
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
    let name = || crate::registry::label(backend.id());
    let terms = backend.capability(op, dtypes);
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
