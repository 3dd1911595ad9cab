//! Matrix products.

use super::graph::{Array, Graph, PIECE};
use super::host::held_as;
use super::store::Store;
use super::table::Operation::{AddMatmul, Matmul};
use super::{quant, reduce};
use crate::tensor::DType::{self, *};
use crate::tensor::{Tensor, broadcast_shapes};

/// A long sum of float products is cut into runs of this many terms.
const FLOAT_RUN: usize = 1024;
/// MLX's GPU kernel for two matrices keeps one running sum for each result. In a simulation of that
/// on random values, this many terms took 0.7 of the tolerance, and twice as many 1.1.
const TILED_RUN: usize = 4096;
/// This many products of bytes add up to less than 2²⁴, so f32 holds every partial sum exactly.
const BYTE_RUN: usize = 256;

/// The most terms that one of MLX's float products is left to add, for a result of `m` by `n`.
fn longest_run(graph: &Graph, m: usize, n: usize) -> usize {
    graph.longest_run().min(if m.min(n) > 1 { TILED_RUN } else { usize::MAX })
}

/// The number of elements in the product.
fn results(a: Array, b: Array) -> usize {
    let last = a.rank() - 1;
    let batch: usize = (0..last - 1).map(|axis| a.size(axis).max(b.size(axis))).product();
    batch * a.size(last - 1) * b.size(last)
}

/// The product of `[.., m, k]` and `[.., k, n]`, in which `multiply` is never given more than `run`
/// terms to add. Where the partial products would not fit a [`PIECE`], the halves of `k` take turns.
fn in_runs<'g>(
    a: Array<'g>,
    b: Array<'g>,
    run: usize,
    multiply: &impl Fn(Array<'g>, Array<'g>) -> Array<'g>,
) -> Array<'g> {
    let (graph, last) = (a.graph, a.rank() - 1);
    let (k, runs) = (a.size(last), a.size(last) / run);
    if k <= run {
        return multiply(a, b);
    }
    let part = |range: std::ops::Range<usize>| {
        in_runs(a.slice(last, range.clone()), b.slice(last - 1, range), run, multiply)
    };
    if k.div_ceil(run).saturating_mul(results(a, b)) > PIECE {
        let middle = k.div_ceil(run) / 2 * run;
        return graph.settle(|| graph.settle(|| part(0..middle)) + part(middle..k));
    }
    if runs * run < k {
        return part(0..runs * run) + part(runs * run..k);
    }
    let a = a.split_axis(last, &[runs, run]).swap_axes(last - 1, last);
    let partial = multiply(a, b.split_axis(last - 1, &[runs, run]));
    reduce::sum(partial, last - 1).split_axis(last - 1, &[])
}

/// Both are f32 or f64, and have one rank.
pub fn floats<'g>(a: Array<'g>, b: Array<'g>) -> Array<'g> {
    let (m, k, n) = (a.size(a.rank() - 2), a.size(a.rank() - 1), b.size(b.rank() - 1));
    if a.dtype == F64 || k <= longest_run(a.graph, m, n) {
        return a.binary(Matmul, b);
    }
    in_runs(a, b, FLOAT_RUN, &|a, b| a.binary(Matmul, b))
}

/// MLX multiplies only floats. An integer is a sum of bytes, and the products of those are exact in
/// f32. Those that land above the dtype's width would wrap away, and are left out.
fn integers<'g>(a: Array<'g>, b: Array<'g>) -> Array<'g> {
    let (dtype, width) = (a.dtype, a.dtype.item_bytes());
    let wide = if width == 8 { U64 } else { U32 };
    let byte = |x: Array<'g>, i: usize| (x.astype(wide) >> (8 * i) as i128).astype(U8).astype(F32);
    let multiply = |a: Array<'g>, b: Array<'g>| a.binary(Matmul, b).astype(U32).astype(wide);
    let (graph, last) = (a.graph, a.rank() - 1);
    let is_large = a.elements().max(b.elements()).max(results(a, b)) > PIECE / 64;
    let mut total = graph.full(0.0, wide, &[]).keep();
    for (i, j) in (0..width).flat_map(|i| (0..width - i).map(move |j| (i, j))) {
        total = graph.scope(|| {
            let term = in_runs(byte(a, i), byte(b, j), BYTE_RUN, &multiply);
            (graph.recall(&total) + (term << (8 * (i + j)) as i128)).keep()
        });
        // There are up to 36 terms, whose temporaries must not all be alive at once.
        if is_large || a.size(last) > BYTE_RUN {
            graph.evaluate([&total], true);
        }
    }
    graph.recall(&total).astype(dtype)
}

/// The dtype to read the operands in. 16-bit ones stay as they are if they can.
fn operand_dtype(
    store: &Store,
    operands: &[Option<&Tensor>],
    [m, n, k]: [usize; 3],
    result: DType,
) -> DType {
    let are_alike = operands.iter().flatten().all(|x| x.dtype() == result);
    if are_alike && k <= longest_run(&store.graph, m, n) { result } else { result.working() }
}

/// `a b + bias`, all of one dtype.
fn product<'g>(a: Array<'g>, b: Array<'g>, bias: Option<Array<'g>>) -> Array<'g> {
    match (a.dtype, bias) {
        // MLX adds 16-bit products, and the bias, in f32.
        (F16 | Bf16, Some(bias)) => a.graph.apply(AddMatmul, &[bias, a, b], &[], 0.0),
        (F16 | Bf16, None) => a.binary(Matmul, b),
        (Bool, _) => {
            let any = a.astype(F32).binary(Matmul, b.astype(F32)).gt(0.0);
            bias.map_or(any, |bias| any | bias)
        }
        _ => {
            let product = if a.dtype.is_float() { floats(a, b) } else { integers(a, b) };
            bias.map_or(product, |bias| product + bias)
        }
    }
}

pub fn matmul<'g>(store: &'g Store, a: &Tensor, b: &Tensor, dtype: DType) -> Array<'g> {
    let k = a.shape()[a.rank() - 1];
    if k == 0 {
        return store.graph.full(0.0, dtype, &[]);
    }
    let sizes = [a.shape()[a.rank() - 2], b.shape()[b.rank() - 1], k];
    let dtype = operand_dtype(store, &[Some(a), Some(b)], sizes, dtype);
    // A batch axis that repeats keeps its size of 1, and MLX then shares the matrix.
    let matrices = |x: &Tensor| {
        let compact = store.compact(x, dtype);
        let sizes = broadcast_shapes(&compact.shape(), &x.shape()[x.rank() - 2..]);
        compact.broadcast(&sizes.expect("it repeats to the tensor's shape"))
    };
    product(matrices(a), matrices(b), None)
}

pub fn linear<'g>(
    store: &'g Store,
    [x, w]: [&Tensor; 2],
    bias: Option<&Tensor>,
    result: &Tensor,
) -> Array<'g> {
    let (dtype, k) = (result.dtype(), w.shape()[1]);
    let read_bias = |dtype| bias.map(|bias| store.read(bias, dtype));
    if k == 0 {
        return read_bias(dtype.working()).unwrap_or_else(|| store.graph.full(0.0, dtype, &[]));
    }
    let rows = |dtype| store.read(x, dtype).reshape(&[x.elements() / k, k]);
    let matrix = if w.dtype().is_quantized() {
        let product = quantized(store, rows(F32), w).astype(dtype.working());
        read_bias(dtype.working()).map_or(product, |bias| product + bias)
    } else {
        let sizes = [x.elements() / k, w.shape()[0], k];
        let dtype = operand_dtype(store, &[Some(x), Some(w), bias], sizes, dtype);
        product(rows(dtype), store.read(w, dtype).swap_axes(0, 1), read_bias(dtype))
    };
    matrix.reshape(&result.shape())
}

/// `x` is an f32 matrix.
fn quantized<'g>(store: &'g Store, x: Array<'g>, w: &Tensor) -> Array<'g> {
    let dtype = w.dtype();
    let words = || store.items(w).broadcast(&held_as(dtype, &w.layout().shape).1);
    if let Some(bits) = quant::packed_bits(dtype) {
        return quant::multiply(x, store.packed(w, || quant::pack(words(), dtype, bits)), bits);
    }
    let words = words();
    store.graph.in_pieces((words.size(0), PIECE / x.size(1)), 1, |rows| {
        floats(x, quant::dequantize(words.slice(0, rows), dtype).swap_axes(0, 1))
    })
}
