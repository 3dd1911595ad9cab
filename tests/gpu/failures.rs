//! A driver that fails costs one call, and a device that faults costs one backend.

use std::fmt::Debug;

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::{Device, Memory};
use tenon::ffi::Op;

use crate::common::abi::{Backend, Result};
use crate::machine::{Machine, as_child, gpu, on_the_stand_in};
use crate::sampler::Sampler;
use crate::stand_in::{fail, get, set};
use crate::support::{Scratch, fails, floats};

const MIB: usize = 1 << 20;

fn trim(gpu: Backend) {
    call!(tenon_memory_trim(gpu.0)).unwrap();
}

/// Makes the first call of `kind` fail, then the second, and so on until `work` makes no more.
fn survives<T: PartialEq + Debug>(gpu: Backend, kind: &str, work: impl Fn() -> Result<T>) {
    let (right, in_use) = (work().unwrap(), gpu.memory().in_use);
    for to_pass in 0.. {
        trim(gpu);
        let before = get(kind);
        // Every later one fails too, or the allocator's retry would hide the first.
        fail(kind, to_pass, i64::MAX);
        let outcome = work();
        fail(kind, 0, 0);
        if get(kind) - before <= to_pass {
            return assert!(outcome.unwrap() == right);
        }
        match (outcome, kind) {
            (Ok(other), _) => assert!(other == right, "a failure of {kind} changed the result"),
            (failure, "allocations") => fails(failure, Memory, "no room"),
            (failure, _) => fails(failure, Device, "the GPU's driver failed while"),
        }
        assert_eq!(gpu.memory().in_use, in_use, "after a failure of {kind}");
        assert!(work().unwrap() == right, "the call after a failure of {kind} is wrong");
    }
}

#[test]
fn any_allocation_or_launch_of_any_kernel_may_fail() {
    on_the_stand_in(|gpu| {
        for sample in Sampler::of_every_kernel(gpu).samples {
            println!("{}", sample.name);
            survives(gpu, "allocations", || sample.run()?.read());
            survives(gpu, "launches", || sample.run()?.read());
        }
    });
}

#[test]
fn any_piece_of_a_transfer_may_fail() {
    on_the_stand_in(|gpu| {
        let bytes: Vec<_> = (0..9 * MIB + 5).map(|i| (i % 251) as u8).collect();
        let round_trip = || Ok(gpu.upload(U8, &[bytes.len()], &bytes)?.read()? == bytes);
        assert!(round_trip().unwrap());
        survives(gpu, "uploads", round_trip);
        survives(gpu, "downloads", round_trip);
    });
}

#[test]
fn a_tensor_that_a_failure_left_partly_written_is_not_read() {
    on_the_stand_in(|gpu| {
        let (x, indices) = (gpu.counting(F32, &[4]), gpu.tensor(I64, &[1], &[2.0]));
        let (into, mut torn) = (gpu.tensor(F32, &[4], &[7.0; 4]), 0);
        for to_pass in 0.. {
            fail("launches", to_pass, 1);
            let outcome = compute!(tenon_scatter_add(x.0, indices.0, indices.0, 0), into.0);
            fail("launches", 0, 0);
            match (outcome, into.read()) {
                (Ok(_), _) => break,
                (_, Ok(_)) => assert_eq!(into.values(), [7.0; 4]),
                _ => torn += 1,
            }
        }
        assert_eq!((torn, into.values()), (1, vec![0.0, 1.0, 4.0, 3.0]));

        let large = gpu.full(U8, &[2 * MIB], 1.0).unwrap();
        fail("uploads", 1, 1);
        fails(large.write(&vec![2; 2 * MIB]), Device, "copying");
        fails(large.read(), Device, "partly written");
        large.write(&vec![3; 2 * MIB]).unwrap();
        assert!(large.read().unwrap() == vec![3; 2 * MIB]);
    });
}

#[test]
fn a_device_that_had_no_room_to_open_opens_later() {
    on_the_stand_in(|gpu| {
        for to_pass in [0, 1] {
            fail("host_allocations", to_pass, 1);
            fails(gpu.upload(U8, &[1], &[7]), Memory, "no memory");
            assert_eq!(get("live_host_bytes"), 0);
        }
        assert_eq!(gpu.upload(U8, &[1], &[7]).unwrap().read().unwrap(), [7]);
    });
}

#[test]
fn a_kernel_that_failed_to_compile_or_load_is_tried_again() {
    let is_child = as_child(|| {
        let x = gpu().counting(F32, &[3]);
        fail("compiles", 0, 1);
        fails(x.unary(Op::Neg), Device, "failed to compile (error 6): an injected failure");
        fail("loads", 0, 1);
        fails(x.unary(Op::Neg), Device, "loading a kernel");
        // This time the code on the disk is refused, and so is compiled again.
        fail("loads", 0, 1);
        assert_eq!(x.unary(Op::Neg).unwrap().values(), [0.0, -1.0, -2.0]);
        assert_eq!(get("compiles"), 3);
    });
    if !is_child {
        Machine::stand_in().with("TENON_CACHE_DIR", &Scratch::new().0).run();
    }
}

#[test]
fn the_allocator_gives_back_its_cache_before_it_gives_up() {
    on_the_stand_in(|gpu| {
        set("memory", 16 * MIB as i64);
        let kept = gpu.full(U8, &[4 * MIB], 3.0).unwrap();
        drop([2, 3, 5].map(|size| gpu.full(U8, &[size * MIB], 1.0).unwrap()));
        assert_eq!(gpu.memory().cached, 10 * MIB as u64);

        let large = gpu.full(U8, &[11 * MIB], 2.0).unwrap();
        assert_eq!((gpu.memory().cached, get("live_bytes")), (0, 15 * MIB as i64));
        fails(gpu.full(U8, &[2 * MIB], 1.0), Memory, "no room for 2097152 bytes");
        assert!(kept.read().unwrap() == [3].repeat(4 * MIB));
        drop(large);
        gpu.full(U8, &[2 * MIB], 1.0).unwrap();
    });
}

#[test]
fn a_device_fault_leaves_the_cpu_and_the_other_device_going() {
    on_the_stand_in(|gpu| {
        let x = gpu.counting(F32, &[3]);
        let queued = x.unary(Op::Neg).unwrap();
        set("faulted", 1);
        let words = "an illegal memory access";
        fails(queued.read(), Device, words);
        fails(call!(tenon_synchronize(gpu.0)), Device, words);
        fails(x.unary(Op::Neg), Device, words);
        fails(gpu.upload(U8, &[1], &[7]), Device, words);
        drop((x, queued));
        trim(gpu);

        for x in [floats(&[3]), Backend::open("hip:1").unwrap().counting(F32, &[3])] {
            assert_eq!(x.unary(Op::Neg).unwrap().values(), [0.0, -1.0, -2.0]);
        }
    });
}
