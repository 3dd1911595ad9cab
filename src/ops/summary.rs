//! A tensor as text for people: dtype, shape, backend, and the values, abridged if they are many.

use std::fmt::Write;
use std::ops::Range;

use super::{fresh, transfer};
use crate::error::Result;
use crate::registry;
use crate::tensor::{Class, DType, Layout, Tensor};

/// A tensor with more elements than this shows only the ends of its long axes.
const MOST_SHOWN: usize = 1000;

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

    let mut pieces = Vec::new();
    let whole = if x.rank() == 0 { x.layout().with_unit_axis(0) } else { *x.layout() };
    lay_out(x, whole, edge, &mut pieces)?;
    let cells = || {
        pieces
            .iter()
            .filter_map(|piece| if let Piece::Cell(cell) = piece { Some(cell) } else { None })
    };
    if x.rank() == 0 {
        return Ok(cells().fold(text, |text, cell| text + cell));
    }
    let width = if x.rank() == 1 { 0 } else { cells().map(String::len).max().unwrap_or(0) };
    for piece in &pieces {
        match piece {
            Piece::Cell(cell) => write!(text, "{cell:>width$}").expect("a String takes any text"),
            Piece::Mark(mark) => text.push_str(mark),
        }
    }
    Ok(text)
}

enum Piece {
    /// A value, to be padded to the width of the widest.
    Cell(String),
    Mark(String),
}

/// Appends the part of `x` that `part` covers, which is its last axes at one position of the rest.
fn lay_out(x: &Tensor, part: Layout, edge: usize, pieces: &mut Vec<Piece>) -> Result<()> {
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
            pieces.push(Piece::Mark(std::mem::replace(&mut lead, gap.clone())));
            match cells.next() {
                Some(cell) => pieces.push(Piece::Cell(cell)),
                None => lay_out(x, part.sliced(0, position, 1, 1).without_axis(0), edge, pieces)?,
            }
        }
        lead = format!("{gap}...{gap}");
    }
    pieces.push(Piece::Mark("]".into()));
    Ok(())
}

/// The elements `run` of one row of `x`, as text.
fn cells(x: &Tensor, row: Layout, run: Range<usize>) -> Result<Vec<String>> {
    let (dtype, block) = (x.dtype(), x.dtype().item_elements());
    let first = run.start / block;
    let items = x.view(row.sliced(0, first, run.end.div_ceil(block) - first, 1));
    let wide = match dtype.class() {
        Class::Float | Class::Quantized => DType::F64,
        Class::Unsigned => DType::U64,
        Class::Bool | Class::Signed => DType::I64,
    };
    let on_host = transfer::to(&items, registry::get(crate::tensor::BackendId::CPU)?)?;
    let mut widened = fresh(transfer::cast(&on_host, wide, None))?;
    let values =
        widened.unshared_bytes().as_chunks().0.iter().skip(run.start % block).take(run.len());
    Ok(values
        .map(|&bytes| match wide {
            DType::F64 => float_text(f64::from_ne_bytes(bytes)),
            DType::U64 => u64::from_ne_bytes(bytes).to_string(),
            _ if dtype == DType::Bool => (bytes != [0; 8]).to_string(),
            _ => i64::from_ne_bytes(bytes).to_string(),
        })
        .collect())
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
