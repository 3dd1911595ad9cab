//! Indices, and ops that find them.

use tenon::ffi::DType::*;
use tenon::ffi::{ErrorKind, Op};

use super::Check;
use crate::common::abi::{Backend, Tensor, cpu};
use crate::common::array::Array;

pub const CHECKS: &[(&str, Check)] = &[
    ("top_k_of_a_long_line", top_k_of_a_long_line),
    ("indices_out_of_range", indices_out_of_range),
    ("indices_that_are_broadcast", indices_that_are_broadcast),
];

/// Far more values than are held at once, in rising pairs so that most displace another.
fn top_k_of_a_long_line(backend: Backend) {
    let values: Vec<f64> = (0..3000).map(|i| f64::from(i / 2)).collect();
    let x = backend.tensor(F32, &[3000], &values);
    for (largest, want) in [(1, [2998.0, 2999.0, 2996.0]), (0, [0.0, 1.0, 2.0])] {
        let best = backend.full(F32, &[3], 0.0).unwrap();
        let positions = compute!(tenon_top_k(x.0, 3, 0, largest, best.0, std::ptr::null_mut()));
        assert_eq!(positions.unwrap().values(), want);
        assert_eq!(best.values(), want.map(|position| values[position as usize]));
    }
}

fn indices_out_of_range(backend: Backend) {
    let one = backend.full(F32, &[], 1.0).unwrap();
    let wrong = [
        (I64, 3.0),
        (I8, -4.0),
        (I64, i64::MIN as f64),
        (U64, u64::MAX as f64),
        (I64, 2f64.powi(32)),
    ];
    // A GPU checks a few indices in one way, and many in another.
    for ((dtype, index), count) in wrong.into_iter().flat_map(|it| [(it, 3), (it, 700)]) {
        let mut indices = vec![2.0; count];
        indices[count - 1] = index;
        let at = backend.put(&Array::of_reals(dtype, &[count], &indices));
        let (x, into) = (backend.counting(F32, &[3]), backend.full(F32, &[count], 9.0).unwrap());
        let first_three = into.slice(0, 0, 3, 1).unwrap();
        let calls: [&dyn Fn() -> _; 4] = [
            &|| compute!(tenon_take(x.0, at.0, 0), into.0),
            &|| compute!(tenon_take_along(x.0, at.0, 0), into.0),
            &|| compute!(tenon_scatter_add(x.0, at.0, one.0, 0), first_three.0),
            &|| compute!(tenon_scatter(x.0, at.0, one.0, 0), first_three.0),
        ];
        for call in calls {
            // A device may find out only when the result is read.
            let error = call().and_then(|result: Tensor| result.read()).unwrap_err();
            assert_eq!(error.status, ErrorKind::Index as i32, "{dtype} {index}: {error:?}");
            assert!(into.values() == vec![9.0; count], "a failed call wrote `into`");
        }
    }
}

fn indices_that_are_broadcast(backend: Backend) {
    let at = backend.tensor(U8, &[3, 1], &[2.0, 0.0, 2.0]).broadcast(&[2, 3, 5]).unwrap();
    for dtype in [F32, F16, U8, Bool] {
        let x = backend.full(dtype, &[2, 4], 0.0).unwrap();
        let updates = backend.counting(F32, &[2, 3, 5]).cast(dtype).unwrap();
        let (mut lasts, mut sums) = ([0.0; 4], [0.0; 4]);
        for (position, update) in at.values().into_iter().zip(updates.values()) {
            lasts[position as usize] = update;
            sums[position as usize] += update;
        }
        let sums = Array::of_reals(I64, &[4], &sums);
        let sums = cpu().put(&sums).cast(dtype).unwrap().values();
        let written = compute!(tenon_scatter(x.0, at.0, updates.0, 1)).unwrap();
        let added = compute!(tenon_scatter_add(x.0, at.0, updates.0, 1)).unwrap();
        assert_eq!(
            [written.values(), added.values()],
            [lasts.repeat(2), sums.repeat(2)],
            "{dtype}"
        );
    }
}

/// Takes 2 GiB.
pub fn sizes_past_32_bits(backend: Backend) {
    let x = backend.full(U8, &[65_537, 32_768], 0.0);
    if backend != cpu() && !backend.supports(Op::Full, &[U8], 65_537 * 32_768).unwrap() {
        // A backend with a stated limit refuses, rather than wrap the size.
        assert_eq!(x.err().map(|error| error.status), Some(ErrorKind::Unsupported as i32));
        return;
    }
    let x = x.unwrap();
    x.slice(0, -1, i64::MAX, 1).unwrap().slice(1, -1, i64::MAX, 1).unwrap().write(&[7]).unwrap();
    let last = backend.tensor(I32, &[], &[65_536.0]);
    let row = compute!(tenon_take(x.0, last.0, 0)).unwrap().read().unwrap();
    assert_eq!((row.len(), &row[32_766..]), (32_768, &[0, 7][..]));
    drop(x);
    call!(tenon_memory_trim(backend.0)).unwrap();
}
