//! Answers worked out by other means than the reference. Most are faults that some library had.

mod attention;
mod blocks;
mod elementwise;
mod indices;
mod products;
mod random;
mod sums;

pub use indices::sizes_past_32_bits;

use crate::common::abi::Backend;

type Check = fn(Backend);

pub const GROUPS: &[&[(&str, Check)]] = &[
    attention::CHECKS,
    blocks::CHECKS,
    elementwise::CHECKS,
    indices::CHECKS,
    products::CHECKS,
    random::CHECKS,
    sums::CHECKS,
];

fn assert_near(got: &[f64], want: &[f64], relative: f64) {
    let is_near = |(got, want): (&f64, &f64)| (got - want).abs() <= relative * want.abs();
    assert!(
        got.len() == want.len() && got.iter().zip(want).all(is_near),
        "{got:?} is not {want:?}"
    );
}
