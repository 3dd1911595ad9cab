//! `linear` on quantized weights, for any activations. A row with infinite, huge or tiny values
//! can't be rounded to 8 bits and one f32 scale, so it is done again in f64.

mod product;

use tenon_base::Strided;
use tenon_base::error::Result;

use crate::copy::copy;
use crate::element::{Bf16, Element, F16, with_type};
use crate::grid::{Grid, SINGLE, pieces};
use crate::machine::Machine;
use crate::quant::encode::largest_magnitude;
use crate::quant::panel::SLAB;
use crate::quant::round::is_ordinary;
use crate::quant::{LONGEST_BLOCK, dequantize};
use crate::walk::Walk;

/// Gives a packed matrix of which plain weights are a rectangle, and the row and block of its corner.
pub type Kept<'a, 'b> = &'a dyn Fn() -> Option<(&'b Strided, (usize, usize))>;

/// `kept` is asked if `w` is not packed, once the call has all the memory that it can't do without.
pub fn quant_linear(
    cpu: &Machine,
    x: &Strided,
    w: &Strided,
    bias: Option<&Strided>,
    result: &Strided,
    kept: Kept,
) -> Result<()> {
    product::linear(cpu, x, w, bias, result, kept)?;
    let (from, to) = (x.layout(), result.layout());
    let rows = Walk::over(&to.shape[..result.rank() - 1], [&from.strides, &to.strides]);
    for [from, to] in (0..rows.count()).map(|row| rows.offsets(row)) {
        let sums = row_of(result, to);
        let first: f32 = with_type!(
            result.dtype(), T in [F32 f32, F16 F16, Bf16 Bf16, F64 f64] => sums.get::<T>(0, 0).to()
        );
        if first.is_nan() && is_extreme(cpu, row_of(x, from)) {
            redo(cpu, row_of(x, from), w, bias, sums)?;
        }
    }
    Ok(())
}

fn row_of(x: &Strided, offset: isize) -> Grid<'_> {
    Grid::of(x, offset, SINGLE, x.layout().axes().next_back().unwrap_or(SINGLE))
}

/// A row that holds a NaN is not, since NaN is its right result.
#[cold]
fn is_extreme(cpu: &Machine, row: Grid) -> bool {
    let (mut slab, mut is_extreme) = ([0.0; SLAB], false);
    for cols in pieces(0..row.cols(), SLAB) {
        copy(cpu.tier, row.some_cols(cols), Grid::over(&mut slab));
        let largest = largest_magnitude(&slab);
        if largest.is_nan() {
            return false;
        }
        is_extreme |= !is_ordinary(largest);
    }
    is_extreme
}

/// It allocates nothing, as the result has been written to.
#[cold]
fn redo(cpu: &Machine, row: Grid, w: &Strided, bias: Option<&Strided>, sums: Grid) -> Result<()> {
    let (matrix, block) = (Grid::matrix(w, 0), w.dtype().item_elements());
    cpu.ranges(sums.cols(), row.cols() as f32, 0, &|lines, _| {
        let (mut values, mut weights) = ([0f64; LONGEST_BLOCK], [0f32; LONGEST_BLOCK]);
        for line in lines.map(|line| line..line + 1) {
            let mut sum = [0f64];
            if let Some(bias) = bias {
                copy(cpu.tier, row_of(bias, 0).some_cols(line.clone()), Grid::over(&mut sum));
            }
            for cols in pieces(0..row.cols(), LONGEST_BLOCK) {
                let (values, weights) = (&mut values[..cols.len()], &mut weights[..cols.len()]);
                let blocks = matrix.part(line.clone(), cols.start / block..cols.end / block);
                dequantize(cpu, w, blocks, Grid::over(weights));
                copy(cpu.tier, row.some_cols(cols), Grid::over(values));
                sum[0] += values.iter().zip(weights).map(|(x, w)| x * f64::from(*w)).sum::<f64>();
            }
            copy(cpu.tier, Grid::over(&mut sum), sums.some_cols(line));
        }
    })
}
