//! The CPU's allocator. Its numbers belong to the process, so each test has one of its own.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::Memory;
use tenon::ffi::Op;

use crate::borrow::Host;
use crate::common::abi::{Result, Tensor, cpu, set_threads};
use crate::support::{alone, fails, floats};

const MIB: u64 = 1 << 20;

fn mebibytes(count: u64) -> Result<Tensor> {
    cpu().full(U8, &[(count * MIB) as usize], 1.0)
}

fn set_limit(bytes: u64) {
    call!(tenon_memory_set_limit(cpu().0, bytes)).unwrap();
}

fn trim() {
    call!(tenon_memory_trim(cpu().0)).unwrap();
}

#[test]
fn statistics_follow_tensors_through_the_cache() {
    alone(&[], || {
        let sizes = || {
            [cpu().memory().in_use, cpu().memory().cached, cpu().memory().peak].map(|it| it / MIB)
        };
        let (first, second) = (mebibytes(4).unwrap(), mebibytes(2).unwrap());
        let view = first.slice(0, 0, 1, 1).unwrap();
        drop(first);
        assert_eq!(sizes(), [6, 0, 6]);
        drop(view);
        assert_eq!(sizes(), [2, 4, 6]);

        let before = cpu().memory();
        let reused = mebibytes(4).unwrap();
        let after = cpu().memory();
        assert_eq!(sizes(), [6, 0, 6]);
        assert!(after.allocations > before.allocations);
        assert_eq!(after.cache_hits - before.cache_hits, after.allocations - before.allocations);

        drop(reused);
        trim();
        assert_eq!((sizes(), cpu().memory().cached), ([2, 0, 2], 0));
        drop(second);
        assert_eq!(cpu().memory().in_use, 0);
    });
}

#[test]
fn zeros_are_zeros_in_reused_memory() {
    for length in [100, 1 << 20] {
        drop(cpu().full(U8, &[length], 255.0));
        let zeros = compute!(tenon_zeros(cpu().0, U8 as i32, &(length as i64), 1)).unwrap();
        assert!(zeros.read().unwrap().iter().all(|&byte| byte == 0));
    }
}

#[test]
fn views_and_borrowed_memory_are_not_counted() {
    alone(&[], || {
        let host = Host::new(&[0.0; 4096]);
        let x = host.lend(&[64, 64]).unwrap();
        let _views = [x.transpose(&[1, 0]), x.reshape(&[4096]), x.broadcast(&[9, 64, 64])]
            .map(Result::unwrap);
        assert_eq!((cpu().memory().in_use, cpu().memory().allocations), (0, 0));
    });
}

#[test]
fn the_limit_refuses_what_would_pass_it_and_empties_the_cache_first() {
    alone(&[], || {
        set_limit(8 * MIB);
        assert_eq!(cpu().memory().limit, 8 * MIB);
        let held = mebibytes(5).unwrap();
        fails(mebibytes(4), Memory, "would pass the limit of 8388608");
        drop(held);
        let held = mebibytes(7).unwrap();
        assert!(cpu().memory().in_use + cpu().memory().cached <= 8 * MIB);

        set_limit(MIB);
        fails(cpu().full(U8, &[1], 0.0), Memory, "limit");
        assert!(held.read().unwrap().iter().all(|&byte| byte == 1));
        set_limit(0);
        mebibytes(16).unwrap();
    });
}

#[test]
fn the_cache_does_not_grow_with_every_new_size() {
    alone(&[], || {
        (1..=40).for_each(|count| drop(mebibytes(count).unwrap()));
        let memory = cpu().memory();
        assert!(memory.in_use == 0 && memory.cached <= 2 * memory.peak, "{} cached", memory.cached);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_memory_of_many_tiny_tensors_returns_at_a_trim() {
    let resident = || {
        let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
        sizes.split(' ').nth(1).unwrap().parse::<i64>().unwrap()
    };
    for name in ["cpu", "auto"] {
        alone(&[("TENON_TEST_RUN", name)], || {
            let backend = crate::common::abi::Backend::open(name).unwrap();
            let tiny = || backend.upload(U8, &[4], &[1; 4]).unwrap();
            // With no survivor, and then with some that are spread all over the heap.
            for spacing in [usize::MAX, 5000] {
                drop(tiny());
                let before = resident();
                let all: Vec<_> = (0..200_000).map(|_| tiny()).collect();
                let taken = resident() - before;
                let mut kept = Vec::new();
                kept.extend(all.into_iter().step_by(spacing).skip(1));
                call!(tenon_memory_trim(backend.0)).unwrap();
                let left = resident() - before;
                assert!(left < taken / 20, "{left} pages of {taken} stay");
                assert!(kept.iter().all(|it| it.read().unwrap() == [1; 4]));
            }
        });
    }
}

/// Linux grants up to its memory and swap together, whatever is in use.
#[cfg(target_os = "linux")]
#[test]
fn a_result_that_the_machine_could_not_fill_is_refused() {
    let facts = std::fs::read_to_string("/proc/meminfo").unwrap();
    let bytes = |name| {
        let line = facts.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    };
    let length = bytes("MemTotal:") + bytes("SwapTotal:") - (4 << 20);
    alone(&[], || {
        let row = cpu().full(U8, &[1, 1], 0.0).unwrap().broadcast(&[1, length]).unwrap();
        // The index is out of range, so that nothing would be filled even if the block were granted.
        let index = cpu().full(I32, &[1], 5.0).unwrap();
        fails(compute!(tenon_take(row.0, index.0, 0)), Memory, "are to spare");
    });
}

type Call<'a> = &'a dyn Fn() -> Result<Tensor>;

/// Gives `check` each of some ops that need memory while they run. They write the [96, 96] `into`.
fn each_hungry_op(into: &Tensor, check: &mut dyn FnMut(Call)) {
    let x =
        compute!(tenon_uniform(cpu().0, F32 as i32, [96, 96].as_ptr(), 2, -1.0, 1.0, 3)).unwrap();
    let [half, blocks, cache] = [Bf16, Q4_0, F16].map(|dtype| x.cast(dtype).unwrap());
    let (transposed, picks) = (x.transpose(&[1, 0]).unwrap(), cpu().counting(I32, &[96]));
    check(&|| compute!(tenon_matmul(x.0, half.0), into.0));
    check(&|| compute!(tenon_linear(x.0, blocks.0, 0), into.0));
    check(&|| compute!(tenon_attention(x.0, cache.0, cache.0, std::ptr::null()), into.0));
    check(&|| compute!(tenon_softmax(transposed.0, 1), into.0));
    check(&|| compute!(tenon_scatter_add(x.0, picks.0, x.0, 0), into.0));
    check(&|| compute!(tenon_matmul(into.0, into.0), into.0));
}

#[test]
fn an_op_that_runs_out_of_memory_fails_cleanly() {
    alone(&[], || {
        let (into, mut failures) = (floats(&[96, 96]), 0);
        let before = into.read().unwrap();
        for threads in [1, 3] {
            set_threads(threads);
            each_hungry_op(&into, &mut |op| {
                for room in (0..).map(|step| step * step * 1024) {
                    into.write(&before).unwrap();
                    set_limit(cpu().memory().in_use + room);
                    let result = op();
                    set_limit(0);
                    if result.is_ok() {
                        break;
                    }
                    fails(result, Memory, "limit");
                    assert!(into.read().unwrap() == before, "a failed op wrote `into`");
                    failures += 1;
                }
                let pressed = into.values();
                into.write(&before).unwrap();
                let is_near = |(a, b): (&f64, f64)| (a - b).abs() <= 2e-5 * b.abs().max(1.0);
                assert!(pressed.iter().zip(op().unwrap().values()).all(is_near));
            });
        }
        assert!(failures > 0);
    });
}

#[test]
fn nothing_stays_in_use_once_every_tensor_is_freed() {
    alone(&[("TENON_THREADS", "3")], || {
        let into = floats(&[96, 96]);
        each_hungry_op(&into, &mut |op| (0..3).for_each(|_| drop(op().unwrap())));
        into.binary(Op::Add, &floats(&[5])).unwrap_err();
        drop(into);
        assert_eq!(cpu().memory().in_use, 0);
    });
}

#[test]
fn attention_needs_memory_only_in_proportion_to_length() {
    alone(&[("TENON_THREADS", "2")], || {
        let x = cpu().full(F32, &[4096, 8], 1.0).unwrap();
        // The scores would take 64 MiB.
        set_limit(4 * MIB);
        let result = compute!(tenon_attention(x.0, x.0, x.0, std::ptr::null())).unwrap();
        assert!(result.values().iter().all(|value| (value - 1.0).abs() < 2e-5));
    });
}

#[test]
fn ops_that_touch_little_take_little() {
    alone(&[], || {
        let x = cpu().full(F16, &[1 << 14, 512], 1.0).unwrap();
        let line = cpu().full(F32, &[1 << 22], 1.0).unwrap();
        let blocks = x.cast(Q8_0).unwrap();
        let (index, one) =
            (cpu().full(I32, &[1], 5.0).unwrap(), cpu().full(F16, &[], 1.0).unwrap());
        let best = floats(&[2]);
        trim();
        let before = cpu().memory().in_use;
        compute!(tenon_scatter_add(x.0, index.0, one.0, 0), x.0).unwrap();
        compute!(tenon_top_k(line.0, 2, 0, 1, best.0, std::ptr::null_mut())).unwrap();
        compute!(tenon_take(blocks.0, index.0, 1)).unwrap();
        assert!(cpu().memory().peak - before < MIB, "{}", cpu().memory().peak - before);
    });
}
