//! A tensor as text for people: dtype, shape, backend, and the values, abridged if they are many.

use std::ops::Range;

use super::{copy, fresh, transfer};
use crate::error::{Result, ensure};
use crate::registry;
use crate::tensor::{Class, DType, Layout, Tensor};

/// A tensor with more elements than this shows only the ends of its long axes.
const MOST_SHOWN: usize = 1000;
/// Stands on both sides of each value, until that is padded to the width of the widest.
const CELL: char = '\t';

pub fn summary(x: &Tensor) -> Result<String> {
    let place = if x.weak().is_some() {
        "weak scalar".into()
    } else {
        format!("on {}", registry::label(x.storage().backend))
    };
    let mut text = format!("{} {} {place}\n", x.dtype(), x.shape());
    if x.elements() == 0 {
        return Ok(text + "[]");
    }
    let shown = |edge: usize| {
        x.shape().iter().map(|&size| size.min(edge.saturating_mul(2))).product::<usize>()
    };
    let edge = [usize::MAX, 3, 2].into_iter().find(|&edge| shown(edge) <= MOST_SHOWN).unwrap_or(1);

    let mut pieces = String::new();
    let whole = if x.rank() == 0 { x.layout().with_unit_axis(0) } else { *x.layout() };
    lay_out(x, whole, edge, &mut pieces)?;
    let cells = || pieces.split(CELL).skip(1).step_by(2);
    if x.rank() == 0 {
        return Ok(cells().fold(text, |text, cell| text + cell));
    }
    let width = if x.rank() == 1 { 0 } else { cells().map(str::len).max().unwrap_or(0) };
    for (piece, width) in pieces.split(CELL).zip([0, width].into_iter().cycle()) {
        append(&mut text, &format!("{piece:>width$}"))?;
    }
    Ok(text)
}

fn append(text: &mut String, more: &str) -> Result<()> {
    ensure!(text.try_reserve(more.len()).is_ok(), Memory, "there is no memory for the text");
    text.push_str(more);
    Ok(())
}

/// Appends the part of `x` that `part` covers, which is its last axes at one position of the rest.
fn lay_out(x: &Tensor, part: Layout, edge: usize, pieces: &mut String) -> Result<()> {
    let below = part.shape.len() - 1;
    let size = part.shape[0] * if below == 0 { x.dtype().item_elements() } else { 1 };
    let runs =
        if size > edge.saturating_mul(2) { [0..edge, size - edge..size] } else { [0..size, 0..0] };
    let gap = if below == 0 {
        ", ".into()
    } else {
        format!(",{}{}", "\n".repeat(below.min(2)), " ".repeat(x.rank() - below))
    };

    let mut lead = "[".to_string();
    for run in runs.into_iter().filter(|run| !run.is_empty()) {
        let mut cells =
            if below == 0 { cells(x, part, run.clone())? } else { Vec::new() }.into_iter();
        for position in run {
            append(pieces, &std::mem::replace(&mut lead, gap.clone()))?;
            match cells.next() {
                Some(cell) => {
                    append(pieces, &format!("{CELL}{}{CELL}", cell_text(x.dtype(), cell)))?
                }
                None => lay_out(x, part.sliced(0, position, 1, 1).without_axis(0), edge, pieces)?,
            }
        }
        lead = format!("{gap}...{gap}");
    }
    append(pieces, "]")
}

fn widest(dtype: DType) -> DType {
    match dtype.class() {
        Class::Float | Class::Quantized => DType::F64,
        Class::Unsigned => DType::U64,
        Class::Bool | Class::Signed => DType::I64,
    }
}

/// The elements `run` of one row of `x`, in the [`widest`] dtype of their kind.
fn cells(x: &Tensor, row: Layout, run: Range<usize>) -> Result<Vec<[u8; 8]>> {
    let (dtype, block) = (x.dtype(), x.dtype().item_elements());
    let first = run.start / block;
    let items = x.view(row.sliced(0, first, run.end.div_ceil(block) - first, 1));
    let on_host = transfer::to(&items, registry::get(crate::tensor::BackendId::CPU)?)?;
    let mut widened = fresh(copy::cast(&on_host, widest(dtype), None))?;
    let values =
        widened.unshared_bytes().as_chunks().0.iter().skip(run.start % block).take(run.len());
    Ok(values.copied().collect())
}

fn cell_text(dtype: DType, bytes: [u8; 8]) -> String {
    match widest(dtype) {
        DType::F64 => float_text(f64::from_ne_bytes(bytes)),
        DType::U64 => u64::from_ne_bytes(bytes).to_string(),
        _ if dtype == DType::Bool => (bytes != [0; 8]).to_string(),
        _ => i64::from_ne_bytes(bytes).to_string(),
    }
}

/// Six significant digits, without trailing zeros.
fn float_text(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if rounded.is_nan() {
        "nan".into()
    } else if rounded == 0.0 || (1e-4..1e6).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}
