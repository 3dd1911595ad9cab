//! What indices cost in memory, and indices that no backend's kernel ever sees.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::Index;

use crate::common::abi::{Backend, Tensor, cpu};
use crate::support::{alone, fails, weak_float};

#[test]
fn an_index_is_checked_even_if_the_result_is_empty() {
    for backend in Backend::usable() {
        let (x, one) = (backend.counting(F32, &[3, 0]), weak_float(1.0));
        let each_op = |indices: &Tensor| {
            [
                compute!(tenon_take(x.0, indices.0, 0)),
                compute!(tenon_take_along(x.0, indices.0, 0)),
                compute!(tenon_scatter_add(x.0, indices.0, one.0, 0)),
                compute!(tenon_scatter(x.0, indices.0, one.0, 0)),
            ]
        };
        // So many repeats could be neither copied nor looked at one by one. Only the CPU takes them.
        let count = if backend == cpu() { 1 << 50 } else { 5 };
        let repeated = backend.tensor(I8, &[], &[2.0]).broadcast(&[count, 1]).unwrap();
        for good in [backend.tensor(I8, &[2, 1], &[-3.0, 2.0]), repeated] {
            each_op(&good)
                .into_iter()
                .for_each(|result| assert!(result.unwrap().values().is_empty()));
        }
        for (dtype, wrong) in [(I8, -4.0), (U16, 3.0), (U64, u64::MAX as f64)] {
            for result in each_op(&backend.tensor(dtype, &[2, 1], &[0.0, wrong])) {
                fails(result, Index, "is out of range for axis 0 of x, which is [3, 0]");
            }
        }
    }
}

#[test]
fn narrow_and_broadcast_indices_are_not_expanded() {
    alone(&[], || {
        const ROWS: usize = 1 << 10;
        let (x, one) = (cpu().full(F16, &[4, 256], 0.0).unwrap(), weak_float(1.0));
        let narrow = cpu().full(U8, &[ROWS, 256], 3.0).unwrap();
        let repeated = cpu().full(I64, &[ROWS, 1], -1.0).unwrap().broadcast(&[ROWS, 256]).unwrap();
        let (line, into) = (cpu().full(F16, &[4], 0.0), cpu().full(F16, &[ROWS, 256], 1.0));
        let (line, into) = (line.unwrap(), into.unwrap());
        let before = cpu().memory().peak;
        for indices in [&narrow, &repeated] {
            compute!(tenon_take(line.0, indices.0, 0), into.0).unwrap();
            compute!(tenon_take_along(x.0, indices.0, 0), into.0).unwrap();
            let written = compute!(tenon_scatter(line.0, indices.0, one.0, 0)).unwrap();
            assert_eq!(written.values(), [0.0, 0.0, 0.0, 1.0]);
            let term = weak_float(1.0 / 256.0);
            let added = compute!(tenon_scatter_add(line.0, indices.0, term.0, 0)).unwrap();
            assert_eq!(added.values(), [0.0, 0.0, 0.0, ROWS as f64]);
        }
        let grown = cpu().memory().peak - before;
        assert!(grown < ROWS as u64 * 256 / 4, "{grown} bytes");
    });
}
