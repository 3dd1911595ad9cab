//! The memory that repacked weights take, and weights that are held in that form alone.

use tenon::ffi::DType::{self, *};
use tenon::ffi::ErrorKind::Argument;
use tenon::ffi::{TENON_TENSOR_CONTIGUOUS, TENON_TENSOR_PACKED};

use crate::common::abi::{Tensor, cpu};
use crate::support::{alone, fails};

const ROWS: usize = 1024;

fn weights(dtype: DType, value: f64) -> Tensor {
    cpu().full(dtype, &[ROWS, 2048], value).unwrap()
}

fn pack(w: &Tensor) -> Tensor {
    make!(tenon_pack(w.0)).unwrap()
}

fn assert_multiplies(w: &Tensor, value: f64) {
    let sums = cpu().full(F32, &[2048], 127.0).unwrap().linear(w).unwrap().values();
    assert_eq!(sums, vec![127.0 * 2048.0 * value; w.shape()[0]]);
}

fn in_use() -> u64 {
    cpu().memory().in_use
}

#[test]
fn packed_weights_take_their_memory_once() {
    alone(&[], || {
        let plain = weights(Q4_0, -8.0);
        let size = in_use();
        let w = pack(&plain);
        drop(plain);
        call!(tenon_memory_trim(cpu().0)).unwrap();
        assert_multiplies(&w, -8.0);
        assert_multiplies(&w.slice(0, 64, 999, 1).unwrap(), -8.0);
        let row = cpu().full(I32, &[1], 5.0).unwrap();
        assert_eq!(compute!(tenon_take(w.0, row.0, 0)).unwrap().values(), [-8.0; 2048]);
        drop(row);
        w.write(&w.read().unwrap()).unwrap();
        assert_eq!(in_use(), size);
        assert!(cpu().memory().peak < size + size / 16);
    });
}

#[test]
fn only_a_packed_tensor_has_the_flag_and_lacks_an_address() {
    let w = pack(&weights(Q4_K, 0.0));
    assert_eq!(w.flags(), TENON_TENSOR_CONTIGUOUS | TENON_TENSOR_PACKED);
    let row = w.slice(0, 1, 2, 1).unwrap();
    fails(ask!(tenon_tensor_data(row.0)), Argument, "packed");
    let copy = compute!(tenon_copy(w.0)).unwrap();
    let empty = w.slice(0, 0, 0, 1).unwrap();
    for plain in [copy, pack(&row), pack(&empty), pack(&weights(F64, 0.0))] {
        assert_eq!(plain.flags(), TENON_TENSOR_CONTIGUOUS);
    }
}

#[test]
fn threads_can_write_neighbouring_rows_of_packed_weights() {
    let w = pack(&weights(Q5_0, 0.0));
    std::thread::scope(|threads| {
        for first in 0..4 {
            let rows = w.slice(0, first, ROWS as i64, 4).unwrap();
            threads.spawn(move || {
                let value = cpu().full(F32, &[], -16.0 * (1 << first) as f64).unwrap();
                call!(tenon_assign(value.0, rows.0)).unwrap();
                assert_multiplies(&rows, value.values()[0]);
            });
        }
    });
    let firsts = w.slice(1, 0, 32, 1).unwrap().values().into_iter().step_by(32);
    assert!(firsts.eq([-16.0, -32.0, -64.0, -128.0].repeat(ROWS / 4)));
}

#[test]
fn repacked_copies_count_and_give_way() {
    alone(&[], || {
        let set_limit = |bytes| call!(tenon_memory_set_limit(cpu().0, bytes)).unwrap();
        let both = [-8.0, 8.0].map(|value| (weights(Q4_0, value), value));
        let size = in_use() / 2;
        let copies_after_use = || {
            both.iter().for_each(|(w, value)| assert_multiplies(w, *value));
            in_use() / size - 2
        };
        assert_eq!(copies_after_use(), 2);
        call!(tenon_memory_trim(cpu().0)).unwrap();
        assert_eq!(in_use(), 2 * size);

        assert_eq!(copies_after_use(), 2);
        set_limit(3 * size + size / 2);
        assert_eq!(in_use(), 3 * size);
        assert_eq!(copies_after_use(), 1);
        let third = weights(Q4_0, 0.0);
        assert_eq!(in_use(), 3 * size);
        drop(third);
        assert_eq!(in_use(), 2 * size);
    });
}
