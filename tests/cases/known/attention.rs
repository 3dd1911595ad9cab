//! Attention, and what masks hide.

use tenon::ffi::DType::*;
use tenon::ffi::tenon_attention_options;

use super::{Check, assert_near};
use crate::common::abi::Backend;

pub const CHECKS: &[(&str, Check)] =
    &[("masked_rows", masked_rows), ("causal_mask_with_a_cache", causal_mask_with_a_cache)];

/// Attention of `queries` zeros over keys of zeros, and the values 1, 2 and 6.
fn even_attention(backend: Backend, queries: usize, mask: u64, causal: u64) -> Vec<f64> {
    let [q, k] = [queries, 3].map(|length| backend.full(F32, &[length, 4], 0.0).unwrap());
    let v = backend.tensor(F32, &[3, 1], &[1.0, 2.0, 6.0]);
    let options = tenon_attention_options { mask, causal, ..sized!(tenon_attention_options) };
    compute!(tenon_attention(q.0, k.0, v.0, &options)).unwrap().values()
}

fn masked_rows(backend: Backend) {
    for (dtype, hidden) in [(Bool, 0.0), (F32, f64::NEG_INFINITY)] {
        let mask = backend.full(dtype, &[2, 3], hidden).unwrap();
        assert_eq!(even_attention(backend, 2, mask.0, 0), [0.0, 0.0]);
    }
    let x = backend.full(F32, &[2], -20_000.0).unwrap();
    assert_eq!(compute!(tenon_softmax(x.0, 0)).unwrap().values(), [0.5, 0.5]);
}

fn causal_mask_with_a_cache(backend: Backend) {
    assert_near(&even_attention(backend, 2, 0, 1), &[1.5, 3.0], 1e-6);
    assert_near(&even_attention(backend, 4, 0, 1), &[0.0, 1.0, 1.5, 3.0], 1e-6);
}
