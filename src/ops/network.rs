//! The fused ops of neural networks.

use super::axes::{axis_of, broadcast_to, check_min_rank, joint_shape};
use super::checked::Checked;
use super::{Output, present};
use crate::backend::job::{Attention, Norm, Rope};
use crate::backend::primitive::Rotation;
use crate::backend::{Op, Primitive};
use crate::error::{Result, ensure};
use crate::tensor::{Shape, Tensor};

pub fn softmax(op: Op, x: &Tensor, axis: i64, into: Option<&Tensor>) -> Output {
    let softmax = Primitive::Softmax { axis: axis_of(x, axis)?, log: op == Op::LogSoftmax };
    Checked::new(op, &[Some(x)], into)?.run(&x.shape(), &softmax, &[x])
}

fn optional(name: &str, x: Option<&Tensor>, shape: &[usize]) -> Result<Option<Tensor>> {
    x.map(|x| broadcast_to(name, x, &shape.into())).transpose()
}

pub fn norm(norm: Norm, into: Option<&Tensor>) -> Output {
    let Norm { x, epsilon, centered, .. } = norm;
    let operands = [Some(x), norm.weight, norm.bias];
    let checked =
        Checked::new(if centered { Op::LayerNorm } else { Op::RmsNorm }, &operands, into)?;
    check_min_rank("x", x, 1, "[batch.., dim]")?;
    ensure!(
        epsilon.is_finite() && epsilon >= 0.0,
        Argument,
        "epsilon is {epsilon:?}; it must be finite and not negative"
    );
    let shape = x.shape();
    let row = &shape[x.rank() - 1..];
    let (weight, bias) = (optional("weight", norm.weight, row)?, optional("bias", norm.bias, row)?);
    let norm = Primitive::Norm { epsilon, centered, has_weight: weight.is_some() };
    checked.run(&shape, &norm, &present([Some(x), weight.as_ref(), bias.as_ref()]))
}

/// A `base`, `scale` or `pairs` of zero stands for its default: 10000, 1, and the whole row.
pub fn rope(rope: Rope, into: Option<&Tensor>) -> Output {
    let (x, given) = (rope.x, rope.rotation);
    let operands = [Some(x), rope.positions, rope.frequencies];
    let checked = Checked::new(Op::Rope, &operands, into)?;
    check_min_rank("x", x, 2, "[batch.., length, dim]")?;
    let shape = x.shape();
    let (rows, &[dim]) = shape.split_last_chunk().expect("rank 2 or more");

    let base = if given.base == 0.0 { 10_000.0 } else { given.base };
    let scale = if given.scale == 0.0 { 1.0 } else { given.scale };
    ensure!(
        base.is_finite() && base > 0.0,
        Argument,
        "base is {base:?}; it must be finite and positive"
    );
    ensure!(scale.is_finite(), Argument, "scale is {scale:?}; it must be finite");
    ensure!(given.pairs > 0 || dim % 2 == 0, Shape, "x is {shape}; its last size must be even");
    let pairs = if given.pairs == 0 { dim / 2 } else { given.pairs };
    ensure!(pairs <= dim / 2, Shape, "x is {shape}, whose rows don't have {pairs} pairs to rotate");

    let positions = optional("positions", rope.positions, rows)?;
    let frequencies = optional("frequencies", rope.frequencies, &[pairs])?;
    let rotation = Rotation { base, scale, pairs, ..given };
    let rope = Primitive::Rope { rotation, has_positions: positions.is_some() };
    checked.run(&shape, &rope, &present([Some(x), positions.as_ref(), frequencies.as_ref()]))
}

/// The batch axes, and `[heads, length, dim]`. A matrix is one head.
fn split_heads(name: &str, x: &Tensor) -> Result<(Shape, [usize; 3])> {
    check_min_rank(name, x, 2, "[batch.., heads, length, dim]")?;
    let shape = x.shape();
    Ok(match shape.split_last_chunk() {
        Some((batch, &last)) => (batch.into(), last),
        None => (Shape::default(), [1, shape[0], shape[1]]),
    })
}

/// A `scale` of zero stands for `1 / sqrt(dim)`.
pub fn attention(attention: Attention, into: Option<&Tensor>) -> Output {
    let Attention { q, k, v, mask, filled, scale, causal } = attention;
    let operands = [Some(q), Some(k), Some(v), mask, filled];
    let checked = Checked::new(Op::Attention, &operands, into)?;
    let (q_batch, [heads, queries, dim]) = split_heads("q", q)?;
    let (k_batch, [key_heads, keys, key_dim]) = split_heads("k", k)?;
    let (v_batch, [value_heads, values, value_dim]) = split_heads("v", v)?;

    let all = || format!("q is {}, k is {} and v is {}", q.shape(), k.shape(), v.shape());
    ensure!(dim == key_dim, Shape, "{}; q and k differ in dim", all());
    ensure!(
        (key_heads, keys) == (value_heads, values),
        Shape,
        "{}; k and v differ in heads or length",
        all()
    );
    ensure!(
        heads.is_multiple_of(key_heads),
        Shape,
        "{}; the heads of k must divide those of q",
        all()
    );
    ensure!(scale.is_finite(), Argument, "scale is {scale:?}; it must be finite");
    let scale = if scale == 0.0 { (dim.max(1) as f64).sqrt().recip() } else { scale };
    let batch = joint_shape(("the batch of k", &k_batch), ("that of v", &v_batch))?;
    let batch = joint_shape(("the batch of q", &q_batch), ("that of k and v", &batch))?;

    let batched = |last: [usize; 3]| Shape::joined(&[&batch, &last]);
    let mask = optional("mask", mask, &batched([heads, queries, keys])?)?;
    // One length serves the whole batch, whatever its rank.
    let as_scalar = |x: &Tensor| x.layout().reshaped(&Shape::default()).map(|it| x.repeated(it));
    let alone = filled.filter(|x| x.elements() == 1).and_then(as_scalar);
    let filled = optional("filled", alone.as_ref().or(filled), &batch)?;
    let has_heads = [q, k, v].iter().any(|x| x.rank() > 2);
    let shape = batched([heads, queries, value_dim])?;
    checked.produce(&shape[usize::from(!has_heads)..].into(), |result| {
        let q = &broadcast_to("q", q, &batched([heads, queries, dim])?)?;
        let k = &broadcast_to("k", k, &batched([key_heads, keys, dim])?)?;
        let v = &broadcast_to("v", v, &batched([key_heads, keys, value_dim])?)?;
        let inputs = present([Some(q), Some(k), Some(v), mask.as_ref(), filled.as_ref()]);
        checked.send(
            &Primitive::Attention { scale, causal, has_mask: mask.is_some() },
            &inputs,
            &broadcast_to("into", result, &shape)?,
        )
    })
}
