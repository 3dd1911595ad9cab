//! Products and attention at sizes past the case table's, with the CPU backend as their reference.

use tenon::ffi::DType;
use tenon::ffi::tenon_attention_options;

use crate::common::abi::{Backend, Tensor, cpu};
use crate::common::rng::Rng;

/// The same values on the GPU and on the CPU. They are quarters, whose sums are exact in f32.
fn on_both(gpu: Backend, dtype: DType, shape: &[usize], seed: u64) -> [Tensor; 2] {
    let mut rng = Rng(seed);
    let quarter = |_| (rng.below(9) as f32 / 4.0 - 1.0).to_ne_bytes();
    let bytes: Vec<_> = (0..shape.iter().product()).flat_map(quarter).collect();
    let bytes =
        cpu().upload(DType::F32, shape, &bytes).unwrap().cast(dtype).unwrap().read().unwrap();
    [gpu, cpu()].map(|backend| backend.upload(dtype, shape, &bytes).unwrap())
}

fn floats(x: &Tensor) -> Vec<f32> {
    let here = cpu().upload(x.dtype(), &x.shape(), &x.read().unwrap()).unwrap();
    let bytes = here.cast(DType::F32).unwrap().read().unwrap();
    bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect()
}

fn assert_near([got, want]: [Tensor; 2], tolerance: f32, what: &str) {
    for (i, (got, want)) in floats(&got).into_iter().zip(floats(&want)).enumerate() {
        assert!((got - want).abs() <= tolerance, "{what}: element {i} is {got}, not {want}");
    }
}

/// Bits 0 and 1 of `turned` store the left and the right operand transposed.
pub fn matmul(gpu: Backend, dtypes: [DType; 2], [batch, m, n, k]: [usize; 4], turned: usize) {
    let operand = |side: usize, rows, columns| {
        let make = |shape: [usize; 3]| on_both(gpu, dtypes[side], &shape, side as u64);
        match turned >> side & 1 {
            0 => make([batch, rows, columns]),
            _ => make([batch, columns, rows]).map(|x| x.transpose(&[0, 2, 1]).unwrap()),
        }
    };
    let (a, b) = (operand(0, m, k), operand(1, k, n));
    let what = format!("{dtypes:?} {batch} × {m} × {n} × {k}, turned {turned}");
    assert_near([0, 1].map(|on| a[on].matmul(&b[on]).unwrap()), 0.0, &what);
}

/// Exact too, so it shows a bias that was added after a first rounding.
pub fn linear(gpu: Backend, dtype: DType, [batch, m, n, k]: [usize; 4]) {
    let [x, w, bias] =
        [&[batch, m, k][..], &[n, k], &[n]].map(|it| on_both(gpu, dtype, it, it.len() as u64));
    let results = [0, 1].map(|on| compute!(tenon_linear(x[on].0, w[on].0, bias[on].0)).unwrap());
    assert_near(results, 0.0, &format!("linear {dtype} {batch} × {m} × {n} × {k}"));
}

/// Causal, with two heads of queries to each of the keys'.
pub fn attention(
    gpu: Backend,
    dtype: DType,
    [heads, queries, keys, dim]: [usize; 4],
    has_mask: bool,
) {
    let q = on_both(gpu, dtype, &[heads, queries, dim], 1);
    let [k, v] = [2, 3].map(|seed| on_both(gpu, dtype, &[heads / 2, keys, dim], seed));
    let mask = on_both(gpu, DType::Bool, &[queries, keys], 4);
    let results = [0, 1].map(|on| {
        let mask = if has_mask { mask[on].0 } else { 0 };
        let options = tenon_attention_options {
            scale: 1.0,
            causal: 1,
            mask,
            ..sized!(tenon_attention_options)
        };
        compute!(tenon_attention(q[on].0, k[on].0, v[on].0, &options)).unwrap()
    });
    let tolerance = if dtype == DType::F32 { 2e-5 } else { 2e-2 };
    assert_near(
        results,
        tolerance,
        &format!("attention {dtype} {heads} × {queries} × {keys} × {dim}"),
    );
}
