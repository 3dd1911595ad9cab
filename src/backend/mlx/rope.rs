//! Rotary position embedding. MLX's kernel works out its angles in f32, which is off by 0.01 at
//! position 100,000. So the angles are made in f64, and it is given them within half a turn of 0.

use std::f64::consts::TAU;

use super::graph::Array;
use super::host;
use super::store::Store;
use super::table::Operation;
use crate::backend::Primitive;
use crate::backend::job::Rope;
use crate::tensor::DType::{self, *};

/// In turns, as f64 `[.., length, pairs]`, without the leading axes along which they repeat.
fn turns<'g>(store: &'g Store, rope: &Rope, length: usize) -> Array<'g> {
    let (graph, pairs) = (&store.graph, rope.rotation.pairs);
    // From the host, so that the CPU stream does not have to wait for the GPU.
    let count_to =
        |n| host::compute(graph, &Primitive::Arange { start: 0.0, step: 1.0 }, &[], F64, &[n]);
    let positions = match rope.positions {
        Some(given) => store.compact(given, F64),
        None => count_to(length),
    };
    let frequencies = match rope.frequencies {
        Some(given) => store.read(given, F64),
        None => {
            let exponents = count_to(pairs) / -(pairs as f64);
            exponents.like(rope.rotation.base).binary(Operation::Power, exponents)
        }
    };
    let column = positions.reshape(&[&positions.shape()[..], &[1]].concat());
    let turns = (column + rope.rotation.offset as f64) * (rope.rotation.scale / TAU) * frequencies;
    turns - turns.unary(Operation::Round)
}

/// The kernel turns pair `i` of a row at position 1 by `1 / periods[i]`, so all the rows of a head
/// are made into one. `x` is `[heads, length, 2 pairs]`.
fn fused<'g>(x: Array<'g>, turns: Array<'g>, interleaved: bool) -> Array<'g> {
    let [heads, length, width] = [0, 1, 2].map(|axis| x.size(axis));
    let periods = (turns.like(1.0 / TAU) / turns).astype(F32).reshape(&[turns.elements()]);
    let turn = |x: Array<'g>| {
        let row = x.reshape(&[1, heads, 1, length * width]);
        let turned = x.graph.apply(Operation::Rope, &[row, periods], &[interleaved.into()], 0.0);
        turned.reshape(&x.shape())
    };
    if interleaved || length == 1 {
        return turn(x);
    }
    turn(x.split_axis(2, &[2, width / 2]).swap_axes(1, 2)).swap_axes(1, 2)
}

/// For f64, and for positions that differ from head to head.
fn composed<'g>(x: Array<'g>, turns: Array<'g>, interleaved: bool) -> Array<'g> {
    let (last, angles) = (x.rank() - 1, turns * TAU);
    let [cos, sin] = [Operation::Cos, Operation::Sin].map(|it| angles.unary(it).astype(x.dtype));
    let pairs = x.size(last) / 2;
    let (sizes, axis) = if interleaved { ([pairs, 2], last + 1) } else { ([2, pairs], last) };
    let [a, b] =
        [0, 1].map(|i| x.split_axis(last, &sizes).slice(axis, i..i + 1).split_axis(axis, &[]));
    let mut half = x.split_axis(last, &sizes).shape();
    half[axis] = 1;
    x.graph.concatenate(&[a * cos - b * sin, a * sin + b * cos].map(|it| it.reshape(&half)), axis)
}

pub fn rope<'g>(store: &'g Store, rope: Rope, working: DType) -> Array<'g> {
    let (x, last, width) =
        (store.read(rope.x, working), rope.x.rank() - 1, 2 * rope.rotation.pairs);
    let (length, part) = (x.size(last - 1), x.slice(last, 0..width));
    let turns = turns(store, &rope, length);
    let is_shared = turns.rank() >= 2
        && turns.size(turns.rank() - 2) == length
        && turns.elements() == length * rope.rotation.pairs;
    let turned = if working == F32 && is_shared {
        let heads = part.reshape(&[part.elements() / (length * width), length, width]);
        fused(heads, turns, rope.rotation.interleaved)
    } else {
        composed(part, turns, rope.rotation.interleaved)
    };
    let turned = turned.reshape(&part.shape());
    if width == x.size(last) {
        return turned;
    }
    store.graph.concatenate(&[turned, x.slice(last, width..x.size(last))], last)
}
