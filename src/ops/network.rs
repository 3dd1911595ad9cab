//! The fused ops of neural networks.

use super::Output;
use super::axes::{axis_of, broadcast_to, check_min_rank, joint_shape};
use super::call::Call;
use crate::backend::job::{Attention, Norm, Rope};
use crate::backend::{Job, Op};
use crate::error::{Result, ensure};
use crate::tensor::{Shape, Tensor};

pub fn softmax(op: Op, x: &Tensor, axis: i64, into: Option<&Tensor>) -> Output {
    let job = Job::Softmax { x, axis: axis_of(x, axis)?, log: op == Op::LogSoftmax };
    Call::new(op, &[Some(x)], into)?.run(&x.shape(), job)
}

fn optional(name: &str, x: Option<&Tensor>, shape: &[usize]) -> Result<Option<Tensor>> {
    x.map(|x| broadcast_to(name, x, &shape.into())).transpose()
}

pub fn norm(norm: Norm, into: Option<&Tensor>) -> Output {
    let Norm { x, epsilon, .. } = norm;
    let operands = [Some(x), norm.weight, norm.bias];
    let call = Call::new(if norm.centered { Op::LayerNorm } else { Op::RmsNorm }, &operands, into)?;
    check_min_rank("x", x, 1, "[batch.., dim]")?;
    ensure!(
        epsilon.is_finite() && epsilon >= 0.0,
        Argument,
        "epsilon is {epsilon:?}; it must be finite and not negative"
    );
    let shape = x.shape();
    let row = &shape[x.rank() - 1..];
    let (weight, bias) = (optional("weight", norm.weight, row)?, optional("bias", norm.bias, row)?);
    call.run(&shape, Job::Norm(Norm { weight: weight.as_ref(), bias: bias.as_ref(), ..norm }))
}

/// A `base`, `scale` or `pairs` of zero stands for its default: 10000, 1, and the whole row.
pub fn rope(rope: Rope, into: Option<&Tensor>) -> Output {
    let x = rope.x;
    let operands = [Some(x), rope.positions, rope.frequencies];
    let call = Call::new(Op::Rope, &operands, into)?;
    check_min_rank("x", x, 2, "[batch.., length, dim]")?;
    let shape = x.shape();
    let (rows, &[dim]) = shape.split_last_chunk().expect("rank 2 or more");

    let base = if rope.base == 0.0 { 10_000.0 } else { rope.base };
    let scale = if rope.scale == 0.0 { 1.0 } else { rope.scale };
    ensure!(
        base.is_finite() && base > 0.0,
        Argument,
        "base is {base:?}; it must be finite and positive"
    );
    ensure!(scale.is_finite(), Argument, "scale is {scale:?}; it must be finite");
    ensure!(rope.pairs > 0 || dim % 2 == 0, Shape, "x is {shape}; its last size must be even");
    let pairs = if rope.pairs == 0 { dim / 2 } else { rope.pairs };
    ensure!(pairs <= dim / 2, Shape, "x is {shape}, whose rows don't have {pairs} pairs to rotate");

    let positions = optional("positions", rope.positions, rows)?;
    let frequencies = optional("frequencies", rope.frequencies, &[pairs])?;
    let (positions, frequencies) = (positions.as_ref(), frequencies.as_ref());
    call.run(&shape, Job::Rope(Rope { positions, frequencies, base, scale, pairs, ..rope }))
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
    let Attention { q, k, v, mask, scale, causal } = attention;
    let operands = [Some(q), Some(k), Some(v), mask];
    let call = Call::new(Op::Attention, &operands, into)?;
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
    let has_heads = [q, k, v].iter().any(|x| x.rank() > 2);
    let shape = batched([heads, queries, value_dim])?;
    call.produce(&shape[usize::from(!has_heads)..].into(), |result| {
        let q = &broadcast_to("q", q, &batched([heads, queries, dim])?)?;
        let k = &broadcast_to("k", k, &batched([key_heads, keys, dim])?)?;
        let v = &broadcast_to("v", v, &batched([key_heads, keys, value_dim])?)?;
        let job = Job::Attention(Attention { q, k, v, mask: mask.as_ref(), scale, causal });
        call.backend.execute(job, &broadcast_to("into", result, &shape)?)
    })
}
