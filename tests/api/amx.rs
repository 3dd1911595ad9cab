//! What AMX's permission means to a host, each case in a process of its own. Without AMX, they show
//! that a product leaves signal stacks alone.

use tenon::ffi::DType::Bf16;

use crate::common::abi::cpu;
use crate::common::tiers;
use crate::support::alone;
use crate::threads::passes_in_child;

fn has_amx() -> bool {
    tiers::present().contains(&"amx")
}

fn multiply(rows: usize) {
    let [x, w] = [rows, 256].map(|rows| cpu().full(Bf16, &[rows, 256], 0.5).unwrap());
    assert_eq!(x.linear(&w).unwrap().values(), vec![64.0; rows * 256]);
}

/// The old `SIGSTKSZ` has no room for tiles.
fn takes_a_small_signal_stack() -> bool {
    let memory = vec![0u8; 8192].leak();
    let stack =
        libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: memory.len() };
    // SAFETY: the memory is never freed.
    unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) == 0 }
}

#[test]
fn a_host_with_a_small_signal_stack_gets_its_products_without_tiles() {
    let printed = alone(&[("TENON_LOG", "1")], || {
        multiply(1);
        assert!(takes_a_small_signal_stack(), "no product has wanted tiles yet");
        multiply(64);
        assert!(takes_a_small_signal_stack());
    });
    if let Some(printed) = printed {
        assert_eq!(printed.contains("AMX was refused"), has_amx(), "{printed}");
    }
}

#[test]
fn a_lower_cap_never_asks_for_tiles() {
    alone(&[("TENON_CPU", "avx512")], || {
        multiply(64);
        assert!(takes_a_small_signal_stack());
    });
}

#[test]
fn tiles_are_released_after_a_product_and_work_in_a_forked_child() {
    alone(&[("TENON_THREADS", "2")], || {
        multiply(64);
        assert_eq!(takes_a_small_signal_stack(), !has_amx());
        if has_amx() {
            // SAFETY: a CPU with AMX can report which of its registers are in use.
            assert_eq!(unsafe { std::arch::x86_64::_xgetbv(1) } >> 17 & 0b11, 0);
        }
        assert!(passes_in_child(&|| multiply(64)));
    });
}
