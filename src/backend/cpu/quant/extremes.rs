//! `linear` on quantized weights, for any activations. A row with infinite, huge or tiny values
//! can't be rounded to 8 bits and one f32 scale, so it is done again in f64.

use super::cast::dequantize;
use super::encode::largest_magnitude;
use super::format::LONGEST_BLOCK;
use super::panel::SLAB;
use super::round::is_ordinary;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::copy::copy;
use crate::backend::cpu::element::{Bf16, Element, F16, with_type};
use crate::backend::cpu::grid::{Grid, SINGLE, pieces};
use crate::backend::cpu::walk::Walk;
use crate::error::Result;
use crate::tensor::Tensor;

pub fn linear(
    cpu: &'static Cpu,
    x: &Tensor,
    w: &Tensor,
    bias: Option<&Tensor>,
    result: &Tensor,
) -> Result<()> {
    super::linear::linear(cpu, x, w, bias, result)?;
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

fn row_of(x: &Tensor, offset: isize) -> Grid<'_> {
    Grid::of(x, offset, SINGLE, x.layout().axes().next_back().unwrap_or(SINGLE))
}

/// A row that holds a NaN is not, since NaN is its right result.
#[cold]
fn is_extreme(cpu: &Cpu, row: Grid) -> bool {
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
fn redo(cpu: &'static Cpu, row: Grid, w: &Tensor, bias: Option<&Tensor>, sums: Grid) -> Result<()> {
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
