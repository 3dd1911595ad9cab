//! Random numbers.

use tenon::ffi::DType::*;

use super::Check;
use crate::common::abi::{Backend, Tensor};
use crate::common::number::power_of_two;
use crate::reference::create::philox;

pub const CHECKS: &[(&str, Check)] =
    &[("philox_vectors", philox_vectors), ("moments_of_random_numbers", moments_of_random_numbers)];

/// The known answers that are published with the Random123 library.
fn philox_vectors(backend: Backend) {
    let of_zeros = [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8];
    assert_eq!(philox([0; 4], [0; 2]), of_zeros);
    assert_eq!(philox([!0; 4], [!0; 2]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
    let pi =
        philox([0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344], [0xa409_3822, 0x299f_31d0]);
    assert_eq!(pi, [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]);

    let drawn = compute!(tenon_uniform(backend.0, F32 as i32, &4, 1, 0.0, power_of_two(24), 0));
    assert_eq!(drawn.unwrap().values(), of_zeros.map(|word| f64::from(word >> 8)));
}

/// Each bound is five standard errors.
fn moments_of_random_numbers(backend: Backend) {
    let moments = |x: Tensor| {
        let values = x.values();
        [1, 2].map(|power| values.iter().map(|x| x.powi(power)).sum::<f64>() / 10_000.0)
    };
    let [mean, square] =
        moments(compute!(tenon_normal(backend.0, F32 as i32, &10_000, 1, 0.0, 1.0, 7)).unwrap());
    assert!(mean.abs() < 0.05 && (square - 1.0).abs() < 0.071, "{mean} {square}");
    let [mean, square] =
        moments(compute!(tenon_uniform(backend.0, F64 as i32, &10_000, 1, 0.0, 1.0, 7)).unwrap());
    assert!((mean - 0.5).abs() < 0.015 && (square - 1.0 / 3.0).abs() < 0.015, "{mean} {square}");
}
