//! The memory that repacked weights take, and weights that are held in that form alone.

use tenon::ffi::DType::{self, *};
use tenon::ffi::ErrorKind::Argument;
use tenon::ffi::{TENON_TENSOR_CONTIGUOUS, TENON_TENSOR_PACKED};

use crate::common::abi::{Tensor, cpu};
use crate::common::tiers;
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

fn random(shape: [usize; 2], seed: u64) -> Tensor {
    compute!(tenon_uniform(cpu().0, F32 as i32, shape.as_ptr().cast(), 2, -1.0, 1.0, seed)).unwrap()
}

/// The allocations that `linear` makes over each of `views` in turn.
fn allocations_of_a_pass(views: &[Tensor]) -> u64 {
    let x = random([1, 256], 1);
    let before = cpu().memory().allocations;
    for w in views {
        x.slice(1, 0, w.shape()[1] as i64, 1).unwrap().linear(w).unwrap();
    }
    cpu().memory().allocations - before
}

#[test]
fn no_cycle_of_views_is_repacked() {
    alone(&[("TENON_THREADS", "1")], || {
        let usual = allocations_of_a_pass(&[pack(&cpu().full(Q8_0, &[32, 32], 1.0).unwrap())]);
        type View = fn(&Tensor, i64) -> Tensor;
        // The weights' shape, the number of views, and how many times their size the copies may take.
        let cycles: [([usize; 2], i64, u64, View); 5] = [
            ([32 * 257, 32], 257, 1, |w, i| w.slice(0, 32 * i, 32 * i + 32, 1).unwrap()),
            ([32 * 1000, 32], 1000, 1, |w, i| w.slice(0, 32 * i, 32 * i + 32, 1).unwrap()),
            ([1056, 32], 1000, 2, |w, i| w.slice(0, i, i + 32, 1).unwrap()),
            ([128, 256], 600, 2, |w, i| {
                let first = 32 * (i % 7);
                w.slice(0, i / 7, i / 7 + 32, 1).unwrap().slice(1, first, first + 64, 1).unwrap()
            }),
            ([128, 32], 20, 20, |w, i| w.slice(0, 127 - i, 0, -1).unwrap()),
        ];
        for (shape, count, most, view) in cycles {
            let w = cpu().upload(Q8_0, &shape, &vec![0; shape[0] * shape[1] / 32 * 34]).unwrap();
            let (size, views) = (in_use(), (0..count).map(|i| view(&w, i)).collect::<Vec<_>>());
            allocations_of_a_pass(&views);
            assert_eq!(allocations_of_a_pass(&views), usual * count as u64, "{shape:?}");
            assert!(in_use() - size <= most * size * 5 / 4, "{shape:?}: {}", in_use());
        }
        let packed = pack(&random([128, 256], 2).cast(Q4_0).unwrap());
        assert_eq!(allocations_of_a_pass(&[cycles[3].3(&packed, 40)]), usual);
    });
}

#[test]
fn a_rectangle_of_shared_panels_gives_what_its_own_copy_gives() {
    for tier in tiers::present() {
        alone(&[("TENON_CPU", tier), ("TENON_THREADS", "2")], || {
            for (dtype, block) in [(Q4_0, 32), (Q6_K, 256)] {
                let plain = random([215, 2 * block as usize], 3).cast(dtype).unwrap();
                // This leaves a copy of the whole, which its views then share.
                random([1, 2 * block as usize], 4).linear(&plain).unwrap();
                for (first, end, step, col) in [(5, 215, 1, 1), (33, 42, 1, 0), (2, 215, 2, 1)] {
                    for (w, rows) in [(&plain, 1), (&pack(&plain), 2), (&plain, 13)] {
                        let view = w.slice(0, first, end, step).unwrap();
                        let view = view.slice(1, col * block, (col + 1) * block, 1).unwrap();
                        let x = random([rows, block as usize], 5);
                        let bias =
                            random([1, view.shape()[0]], 6).reshape(&view.shape()[..1]).unwrap();
                        let bits = |w: &Tensor| {
                            compute!(tenon_linear(x.0, w.0, bias.0)).unwrap().read().unwrap()
                        };
                        let copy = compute!(tenon_copy(view.0)).unwrap();
                        assert!(bits(&view) == bits(&copy), "{dtype}, {rows} rows, from {first}");
                    }
                }
            }
        });
    }
}
