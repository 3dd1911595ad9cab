//! Results so large that the CPU writes them past the cache.

use tenon::ffi::DType::*;
use tenon::ffi::Op;

use crate::common::abi::{Tensor, cpu};

#[test]
fn a_large_result_has_the_bits_that_its_parts_have_alone() {
    // Over half of the largest cache that kernels assume, in rows that start anywhere in a cache line.
    let (rows, cols) = (4099, 4097);
    let (line, column) = (cpu().counting(F32, &[cols]), cpu().counting(F32, &[rows, 1]));
    let x = line.binary(Op::Sub, &column).unwrap();
    let ops: [&dyn Fn(&Tensor) -> Tensor; 8] = [
        &|x| x.binary(Op::Mul, x).unwrap(),
        &|x| x.slice(1, 5, 6, 1).unwrap().binary(Op::Sub, x).unwrap(),
        &|x| x.binary(Op::Add, &line).unwrap(),
        &|x| x.unary(Op::Silu).unwrap(),
        &|x| x.slice(1, 1, cols as i64, 1).unwrap().cast(F32).unwrap(),
        &|x| x.transpose(&[1, 0]).unwrap().cast(U32).unwrap().transpose(&[1, 0]).unwrap(),
        &|x| compute!(tenon_layer_norm(x.0, line.0, 0, 1e-5)).unwrap(),
        &|x| compute!(tenon_softmax(x.unary(Op::Sin).unwrap().0, 1)).unwrap(),
    ];
    for (number, op) in ops.into_iter().enumerate() {
        let whole = op(&x);
        for start in [0, 2040, rows as i64 - 17] {
            let part = |x: &Tensor| x.slice(0, start, start + 17, 1).unwrap();
            let same = part(&whole).read().unwrap() == op(&part(&x)).read().unwrap();
            assert!(same, "op {number}, from row {start}");
        }
    }
}
