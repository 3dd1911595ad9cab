//! Handles that are stale, forged, foreign or of the wrong kind.

use std::collections::HashSet;

use tenon::ffi::ErrorKind::Handle;
use tenon::ffi::{DType, Op};

use crate::common::abi::{Backend, Tensor, cpu};
use crate::common::rng::Rng;
use crate::support::{alone, fails, floats};

#[test]
fn a_freed_handle_stays_dead_when_its_slot_is_reused() {
    let stale = floats(&[2]).0;
    let mut seen = HashSet::from([stale]);
    for _ in 0..1000 {
        let fresh = floats(&[2]);
        assert!(seen.insert(fresh.0));
        fails(ask!(tenon_tensor_dtype(stale)), Handle, "it was freed");
        fails(call!(tenon_tensor_free(stale)), Handle, "it was freed");
    }
}

#[test]
fn the_message_names_the_argument_that_is_stale() {
    let (x, stale) = (floats(&[2, 2]), floats(&[2, 2]).0);
    fails(compute!(tenon_matmul(x.0, stale)), Handle, "matmul: b is 0x");
    fails(compute!(tenon_matmul(x.0, x.0), stale), Handle, "matmul: into is 0x");
    fails(compute!(tenon_linear(x.0, x.0, stale)), Handle, "linear: bias is 0x");
    fails(compute!(tenon_concat([x.0, stale].as_ptr(), 2, 0)), Handle, "one of tensors is 0x");
}

#[test]
fn zero_can_be_freed_but_not_used() {
    call!(tenon_tensor_free(0)).unwrap();
    call!(tenon_file_free(0)).unwrap();
    fails(
        compute!(tenon_unary(Op::Exp as i32, 0)),
        Handle,
        "x is 0x0, which is not a tensor handle",
    );
    fails(call!(tenon_synchronize(0)), Handle, "not a backend handle");
    fails(ask!(tenon_file_count(0)), Handle, "not a file handle");
}

#[test]
fn a_handle_of_another_kind_is_refused() {
    let (x, backend) = (floats(&[2]), cpu().0);
    fails(call!(tenon_tensor_free(backend)), Handle, "is a backend handle, not a tensor");
    fails(Backend(x.0).full(DType::F32, &[1], 0.0), Handle, "is a tensor handle, not a backend");
    fails(call!(tenon_file_free(x.0)), Handle, "is a tensor handle, not a file");
    assert_eq!(x.values(), [0.0, 1.0]);
}

#[test]
fn a_forged_handle_is_refused() {
    // Alone, since a near miss could be another test's tensor.
    alone(&[], || {
        let (x, backend, mut rng) = (floats(&[2]), cpu().0, Rng(0));
        for bit in 0..64 {
            fails(ask!(tenon_tensor_dtype(x.0 ^ 1 << bit)), Handle, "tensor is");
            fails(call!(tenon_synchronize(backend ^ 1 << bit)), Handle, "backend is");
        }
        let address = x.address().addr() as u64;
        for forged in (0..5000).map(|_| rng.bits() >> rng.below(64) | 1).chain([address, u64::MAX])
        {
            fails(call!(tenon_tensor_free(forged)), Handle, "tensor is");
            fails(ask!(tenon_file_count(forged)), Handle, "file is");
        }
    });
}

#[test]
fn handles_differ_from_process_to_process() {
    let first_handles =
        |run| alone(&[("TENON_TEST_RUN", run)], || eprintln!("{} {}", cpu().0, floats(&[1]).0));
    if let [Some(first), Some(second)] = ["1", "2"].map(first_handles) {
        let pairs: Vec<_> = first.split_whitespace().zip(second.split_whitespace()).collect();
        assert!(pairs.len() == 2 && pairs.iter().all(|(a, b)| a != b), "{pairs:?}");
    }
}

#[test]
fn many_handles_can_be_live_at_once() {
    let x = floats(&[20_000]);
    let views: Vec<_> = (0..20_000).map(|i| x.slice(0, i, i + 1, 1).unwrap()).collect();
    assert_eq!(views.iter().flat_map(|view| view.values()).collect::<Vec<_>>(), x.values());
}

#[test]
fn a_trim_keeps_live_handles_and_revives_no_stale_one() {
    alone(&[], || {
        let x = floats(&[10_000]);
        let views = || (0..10_000).map(|i| (i, x.slice(0, i, i + 1, 1).unwrap()));
        let (live, freed): (Vec<_>, Vec<_>) = views().partition(|(i, _)| i % 997 < 2);
        let stale: Vec<_> = freed.into_iter().map(|(_, view)| view.0).collect();
        let check = |views: &[(i64, Tensor)]| {
            views.iter().for_each(|(i, view)| assert_eq!(view.values(), [*i as f64]));
            stale
                .iter()
                .for_each(|&it| fails(call!(tenon_tensor_free(it)), Handle, "it was freed"));
        };
        call!(tenon_memory_trim(cpu().0)).unwrap();
        check(&live);
        check(&views().chain(live).collect::<Vec<_>>());
    });
}

/// A static that is not all zeros is stored whole, and a table of handles takes 64 KiB. This
/// program links the library, so the linker's marks around its data have the library's between them.
#[cfg(target_os = "linux")]
#[test]
fn the_tables_take_no_room_in_the_file() {
    unsafe extern "C" {
        static __data_start: u8;
        static _edata: u8;
    }
    let stored = (&raw const _edata).addr() - (&raw const __data_start).addr();
    assert!(stored < 48 << 10, "{stored} bytes of variables are stored");
}
