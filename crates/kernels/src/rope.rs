//! Rotary position embedding. Angles are f64, since in f32 a position of 100,000 is off by 0.01.

use std::f64::consts::TAU;

use tenon_base::attributes::Rope;
use tenon_base::error::Result;
use tenon_base::{DType, Dims, Strided};

use crate::buffer::{Buffer, Operand};
use crate::cast::{as_dense, distinct_copy};
use crate::element::{Real, with_type};
use crate::grid::Grid;
use crate::lines::Lines;
use crate::machine::Machine;

pub fn rope(cpu: &Machine, rope: Rope<&Strided>, result: &Strided) -> Result<()> {
    with_type!(result.dtype().working(), T in real => rotate::<T>(cpu, rope, result))
}

/// The cosine and sine of `turns` whole circles, without branches so that loops of it vectorise.
#[inline(always)]
fn unit_circle(turns: f64) -> (f64, f64) {
    // Taylor series on a quarter of the angle, which is within π/4, and then two doublings.
    let angle = (turns - turns.round_ties_even()) * (TAU / 4.0);
    let (square, mut cos, mut sin) = (angle * angle, 1.0, 1.0);
    for term in [16.0, 14.0, 12.0, 10.0, 8.0, 6.0, 4.0, 2.0] {
        cos = 1.0 - square * (1.0 / (term * (term - 1.0))) * cos;
        sin = 1.0 - square * (1.0 / (term * (term + 1.0))) * sin;
    }
    sin *= angle;
    for _ in 0..2 {
        (cos, sin) = (1.0 - 2.0 * sin * sin, 2.0 * sin * cos);
    }
    (cos, sin)
}

/// Each pair's frequency, in radians for each position.
fn frequencies<'a>(cpu: &Machine, rope: &Rope<&'a Strided>) -> Result<Operand<'a>> {
    if let Some(given) = rope.frequencies {
        return as_dense(cpu, given, DType::F64);
    }
    let all = Buffer::new(cpu, DType::F64, &[rope.rotation.pairs])?;
    // A power for every eighth pair keeps the rounding of the products in between negligible.
    let (power, grid) = (
        |pair: usize| rope.rotation.base.powf(-(pair as f64) / rope.rotation.pairs as f64),
        Grid::flat(&all),
    );
    let (ratio, mut frequency) = (power(1), 1.0);
    for pair in 0..rope.rotation.pairs {
        frequency = if pair % 8 == 0 { power(pair) } else { frequency * ratio };
        grid.set(0, pair, frequency);
    }
    Ok(Operand::Made(all))
}

fn rotate<T: Real>(cpu: &Machine, rope: Rope<&Strided>, result: &Strided) -> Result<()> {
    let (shape, pairs) = (&rope.x.layout().shape, rope.rotation.pairs);
    let last = shape.len() - 1;
    let positions =
        rope.positions.map(|given| distinct_copy(cpu, given, DType::F64)).transpose()?;
    let frequencies = frequencies(cpu, &rope)?;
    let frequencies = Grid::flat(&frequencies).row::<f64>(0);

    // Heads share positions, so the cosines and sines go in a table with a row for each position.
    let mut tag_strides = Dims::filled(0, shape.len());
    match &positions {
        Some(positions) => {
            let strides =
                positions.layout().axes().map(|(size, stride)| if size > 1 { stride } else { 0 });
            tag_strides.iter_mut().zip(strides).for_each(|(tag, stride)| *tag = stride);
        }
        None => tag_strides[last - 1] = 1,
    }
    let count = positions.as_deref().map_or(shape[last - 1], Strided::elements);
    let table = Buffer::new(cpu, T::DTYPE, &[count, 2 * pairs])?;
    let table = Grid::matrix(&table, 0);
    cpu.ranges(count, 3.0 * pairs as f32, 0, &|rows, _| {
        for row in rows {
            let position = positions.as_ref().map_or(row as f64, |all| Grid::flat(all).get(0, row));
            let turns = (position + rope.rotation.offset as f64) * rope.rotation.scale / TAU;
            // SAFETY: the row is this task's.
            let (cosines, sines) = unsafe { table.row_mut::<T>(row) }.split_at_mut(pairs);
            cpu.tier.run(
                #[inline(always)]
                || {
                    for ((cos, sin), frequency) in cosines.iter_mut().zip(sines).zip(frequencies) {
                        let point = unit_circle(turns * frequency);
                        (*cos, *sin) = (T::from_f64(point.0), T::from_f64(point.1));
                    }
                },
            );
        }
    })?;

    let lines =
        Lines { tag_strides: &tag_strides, ..Lines::new(rope.x, result, last, T::DTYPE, 0.2) };
    lines.run(cpu, &|mut batch, _| {
        cpu.tier.run(
            #[inline(always)]
            || {
                for (input, output, tag) in batch.lines::<T, T>() {
                    let (turned, kept) = output.split_at_mut(2 * pairs);
                    turn(&input[..2 * pairs], table.row(tag), rope.rotation.interleaved, turned);
                    if !kept.is_empty() {
                        kept.copy_from_slice(&input[2 * pairs..]);
                    }
                }
            },
        );
    })
}

/// `circle` has the cosines, then the sines.
#[inline(always)]
fn turn<T: Real>(input: &[T], circle: &[T], interleaved: bool, output: &mut [T]) {
    let pairs = output.len() / 2;
    let (cosines, sines) = circle.split_at(pairs);
    let angles = cosines.iter().zip(sines);
    if interleaved {
        for ((turned, &[x, y]), (&cos, &sin)) in
            output.as_chunks_mut().0.iter_mut().zip(input.as_chunks().0).zip(angles)
        {
            *turned = [x * cos - y * sin, x * sin + y * cos];
        }
    } else {
        let ((xs, ys), (new_xs, new_ys)) = (input.split_at(pairs), output.split_at_mut(pairs));
        for (((new_x, new_y), (&x, &y)), (&cos, &sin)) in
            new_xs.iter_mut().zip(new_ys).zip(xs.iter().zip(ys)).zip(angles)
        {
            (*new_x, *new_y) = (x * cos - y * sin, x * sin + y * cos);
        }
    }
}
