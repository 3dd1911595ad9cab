//! Quantized blocks at the ends of their range.

use tenon::ffi::DType::*;

use super::{Check, assert_near};
use crate::common::abi::Backend;
use crate::common::number::{QUANTIZED, power_of_two};

pub const CHECKS: &[(&str, Check)] = &[
    ("large_quantized_sums", large_quantized_sums),
    ("blocks_of_zeros_and_tiny_values", blocks_of_zeros_and_tiny_values),
];

fn large_quantized_sums(backend: Backend) {
    for dtype in [Q4_0, Q8_0] {
        let w = backend.full(F32, &[1, 32], 1.0).unwrap().cast(dtype).unwrap();
        let sum = backend.full(F32, &[32], 4096.0).unwrap().linear(&w).unwrap();
        // The weights' scale is an f16.
        assert_near(&sum.values(), &[131_072.0], power_of_two(-11));
    }
}

fn blocks_of_zeros_and_tiny_values(backend: Backend) {
    for &dtype in QUANTIZED {
        for value in [0.0, 1e-37, -1e-37, 1e-44] {
            let blocks = backend.full(F32, &[256], value).unwrap().cast(dtype).unwrap();
            assert_eq!(blocks.values(), [0.0; 256]);
            assert_eq!(blocks.cast(F32).unwrap().values(), [0.0; 256]);
        }
    }
}
