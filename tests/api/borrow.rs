//! The host's own memory: lending it, getting it back, and taking it back.

use std::ffi::c_void;
use std::ptr::{null, slice_from_raw_parts_mut};
use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread;

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::*;
use tenon::ffi::{Op, TENON_BORROW_READ_ONLY, TENON_TENSOR_READ_ONLY, tenon_borrow_options};

use crate::common::abi::{Result, Tensor, cpu};
use crate::support::{fails, floats};

/// f32 values for the library to borrow. Releasing them turns them to NaN, as freeing them might.
pub struct Host {
    cells: Vec<AtomicU32>,
    pub releases: AtomicUsize,
    /// A tensor for the callback to free, or 0.
    companion: AtomicU64,
}

extern "C" fn release(context: *mut c_void) {
    // SAFETY: the context is a `Host`, which each test keeps until its loan is over.
    let host = unsafe { &*context.cast::<Host>() };
    host.cells.iter().rev().for_each(|cell| cell.store(f32::NAN.to_bits(), SeqCst));
    host.releases.fetch_add(1, SeqCst);
    drop(Tensor(host.companion.load(SeqCst)));
}

impl Host {
    pub fn new(values: &[f32]) -> Self {
        let cells = values.iter().map(|value| value.to_bits().into()).collect();
        Self { cells, releases: 0.into(), companion: 0.into() }
    }

    fn values(&self) -> Vec<f32> {
        self.cells.iter().map(|cell| f32::from_bits(cell.load(SeqCst))).collect()
    }

    fn bytes(&self) -> *mut [u8] {
        slice_from_raw_parts_mut(self.cells.as_ptr().cast_mut().cast(), 4 * self.cells.len())
    }

    fn options(&self) -> tenon_borrow_options {
        let context = (&raw const *self).cast_mut().cast();
        tenon_borrow_options { release: Some(release), context, ..sized!(tenon_borrow_options) }
    }

    pub fn lend(&self, shape: &[usize]) -> Result<Tensor> {
        Tensor::borrow(F32, shape, self.bytes(), &self.options())
    }

    fn lend_strided(&self, shape: &[usize], strides: &[i64], offset: i64) -> Result<Tensor> {
        let options = tenon_borrow_options { strides: strides.as_ptr(), offset, ..self.options() };
        Tensor::borrow(F32, shape, self.bytes(), &options)
    }
}

#[test]
fn each_side_sees_what_the_other_writes() {
    let host = Host::new(&[1.0, 2.0]);
    let x = Tensor::borrow(F32, &[2], host.bytes(), null()).unwrap();
    assert_eq!(x.address(), host.bytes().cast());
    host.cells[1].store(5f32.to_bits(), SeqCst);
    compute!(tenon_binary(Op::Add as i32, x.0, x.0), x.0).unwrap();
    assert_eq!(host.values(), [2.0, 10.0]);
}

#[test]
fn release_comes_once_after_the_last_view() {
    let host = Host::new(&[1.0, 2.0]);
    let x = host.lend(&[2]).unwrap();
    let (view, copy) = (x.slice(0, 1, 2, 1).unwrap(), x.cast(F32).unwrap());
    drop(x);
    assert_eq!((host.releases.load(SeqCst), view.values()), (0, vec![2.0]));
    drop(view);
    assert_eq!((host.releases.load(SeqCst), copy.values()), (1, vec![1.0, 2.0]));
}

#[test]
fn the_release_callback_may_call_the_library() {
    let (host, companion) = (Host::new(&[1.0]), std::mem::ManuallyDrop::new(floats(&[1])));
    host.companion.store(companion.0, SeqCst);
    drop(host.lend(&[1]).unwrap());
    fails(companion.read(), Handle, "it was freed");
}

#[test]
fn strides_and_an_offset_describe_any_layout() {
    let read = |shape: &[usize], strides: &[i64], offset| {
        let host = Host::new(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        host.lend_strided(shape, strides, offset).unwrap().values()
    };
    assert_eq!(read(&[2, 3], &[1, 2], 0), [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]);
    assert_eq!(read(&[2, 2], &[2, 1], 2), [3.0, 4.0, 5.0, 6.0]);
    assert_eq!(read(&[3], &[-2], 5), [6.0, 4.0, 2.0]);
    assert_eq!(read(&[2, 2], &[1, 1], 0), [1.0, 2.0, 2.0, 3.0]);
    assert_eq!(read(&[1, 2], &[i64::MIN, 0], 1), [2.0, 2.0]);
}

#[test]
fn a_borrow_that_fails_is_not_released() {
    let host = Host::new(&[0.0; 6]);
    fails(host.lend(&[7]), Argument, "reach outside the 24 bytes");
    for (stride, offset) in
        [(1, 4), (1, -1), (3, 0), (-1, 1), (i64::MAX, 0), (i64::MIN, 0), (1, i64::MAX)]
    {
        fails(host.lend_strided(&[3], &[stride], offset), Argument, "reach outside");
    }
    let misaligned = slice_from_raw_parts_mut(host.bytes().cast::<u8>().wrapping_add(1), 20);
    fails(Tensor::borrow(F32, &[2], misaligned, &host.options()), Argument, "a multiple of 4");
    let unknown_flag = tenon_borrow_options { flags: 4, ..host.options() };
    fails(Tensor::borrow(F32, &[2], host.bytes(), &unknown_flag), Argument, "unknown bits 0x4");
    assert_eq!(host.releases.load(SeqCst), 0);
}

#[test]
fn read_only_memory_is_never_written() {
    let host = Host::new(&[1.0, 2.0]);
    let options = tenon_borrow_options { flags: TENON_BORROW_READ_ONLY, ..host.options() };
    let x = Tensor::borrow(F32, &[2], host.bytes(), &options).unwrap();
    let view = x.reshape(&[2, 1]).unwrap();
    assert_ne!(view.flags() & TENON_TENSOR_READ_ONLY, 0);
    fails(view.write(&[0; 8]), Argument, "tensor is read-only");
    fails(call!(tenon_assign(floats(&[]).0, view.0)), Argument, "into is read-only");
    fails(compute!(tenon_unary(Op::Neg as i32, x.0), x.0), Argument, "into is read-only");
    assert_eq!(host.values(), [1.0, 2.0]);
    assert_eq!(x.unary(Op::Neg).unwrap().flags() & TENON_TENSOR_READ_ONLY, 0);
}

#[test]
fn windows_that_overlap_can_be_read_but_not_written() {
    let host = Host::new(&[1.0, 2.0, 3.0, 4.0]);
    let windows = host.lend_strided(&[3, 2], &[1, 1], 0).unwrap();
    assert_eq!(windows.reduce(Op::Sum, &[1]).unwrap().values(), [3.0, 5.0, 7.0]);
    fails(windows.write(&[0; 24]), Argument, "overlaps itself");
}

#[test]
fn overlap_is_seen_between_two_loans_of_one_buffer() {
    let host = Host::new(&(0..200u8).map(f32::from).collect::<Vec<_>>());
    let [early, late] = [0, 1].map(|offset| host.lend_strided(&[199], &[1], offset).unwrap());
    compute!(tenon_unary(Op::Neg as i32, early.0), late.0).unwrap();
    assert_eq!(late.values(), (0..199).map(|i| -f64::from(i)).collect::<Vec<_>>());
}

#[test]
fn a_tensor_can_be_read_into_the_memory_that_it_borrows() {
    let host = Host::new(&[1.0, 2.0, 3.0, 4.0]);
    let transposed = host.lend_strided(&[2, 2], &[1, 2], 0).unwrap();
    call!(tenon_tensor_read(transposed.0, host.bytes().cast(), 16)).unwrap();
    assert_eq!(host.values(), [1.0, 3.0, 2.0, 4.0]);
    call!(tenon_tensor_write(transposed.0, host.bytes().cast(), 16)).unwrap();
    assert_eq!(host.values(), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn revoking_releases_at_once_and_ends_every_view() {
    let host = Host::new(&[1.0, 2.0]);
    let (x, other) = (host.lend(&[2]).unwrap(), floats(&[2]));
    let view = x.slice(0, 0, 1, 1).unwrap();
    for _ in 0..2 {
        call!(tenon_tensor_revoke(view.0)).unwrap();
        assert_eq!(host.releases.load(SeqCst), 1);
    }
    fails(x.read(), Handle, "revoked");
    fails(view.reshape(&[1]), Handle, "revoked");
    fails(ask!(tenon_tensor_data(x.0)), Handle, "revoked");
    fails(
        other.binary(Op::Add, &x),
        Handle,
        "b is a view of borrowed memory that has been revoked",
    );
    fails(compute!(tenon_copy(other.0), x.0), Handle, "into is a view");
    drop((x, view));
    assert_eq!(host.releases.load(SeqCst), 1);
    fails(call!(tenon_tensor_revoke(other.0)), Argument, "not borrowed");
}

#[test]
fn revoking_waits_for_the_calls_that_are_running() {
    const LENGTH: usize = 1 << 18;
    for _ in 0..20 {
        let (host, started) = (Host::new(&vec![1.0; LENGTH]), Barrier::new(4));
        let x = host.lend(&[LENGTH]).unwrap();
        let sum_until_revoked = || {
            started.wait();
            loop {
                match x.reduce(Op::Sum, &[0]) {
                    Ok(sum) => assert_eq!(sum.values(), [LENGTH as f64]),
                    failure => return fails(failure, Handle, "revoked"),
                }
            }
        };
        thread::scope(|scope| {
            (0..3).for_each(|_| drop(scope.spawn(sum_until_revoked)));
            started.wait();
            cpu().full(F32, &[LENGTH], 0.0).unwrap();
            call!(tenon_tensor_revoke(x.0)).unwrap();
            assert_eq!(host.releases.load(SeqCst), 1);
        });
    }
}

#[test]
fn a_call_keeps_its_operand_when_another_thread_frees_it() {
    const LENGTH: usize = 1 << 18;
    for _ in 0..20 {
        let (host, started) = (Host::new(&vec![1.0; LENGTH]), Barrier::new(2));
        let x = host.lend(&[LENGTH]).unwrap();
        let handle = x.0;
        thread::scope(|scope| {
            scope.spawn(|| {
                started.wait();
                loop {
                    match compute!(tenon_reduce(Op::Sum as i32, handle, null(), 0, 0)) {
                        Ok(sum) => assert_eq!(sum.values(), [LENGTH as f64]),
                        failure => return fails(failure, Handle, "it was freed"),
                    }
                }
            });
            started.wait();
            cpu().full(F32, &[LENGTH], 0.0).unwrap();
            drop(x);
        });
        assert_eq!(host.releases.load(SeqCst), 1);
    }
}

#[test]
fn a_tensor_can_be_written_through_its_address() {
    let x = floats(&[2, 2]);
    let row = x.slice(0, 1, 2, 1).unwrap();
    assert_eq!(x.address().addr() % 64, 0);
    row.write_unseen(row.address(), &[7f32, 8.0].map(f32::to_ne_bytes).concat());
    assert_eq!(x.values(), [0.0, 1.0, 7.0, 8.0]);
    call!(tenon_tensor_declare_constant(x.0)).unwrap();
    row.write(&[0; 8]).unwrap();
    assert_eq!(x.values(), [0.0, 1.0, 0.0, 0.0]);
}

/// The callback would wait for its own thread if it ran while that still used `first`.
#[test]
fn a_callback_may_revoke_memory_that_its_call_was_using() {
    extern "C" fn revoke(context: *mut c_void) {
        call!(tenon_tensor_revoke(context.addr() as u64)).unwrap();
    }
    let (host, other) = (Host::new(&[1.0]), Host::new(&[1.0]));
    let wide = |x: Tensor| x.broadcast(&[400, 400]).unwrap();
    for round in 1..=20 {
        let first = wide(host.lend(&[1]).unwrap());
        let context = std::ptr::without_provenance_mut(first.0 as usize);
        let options = tenon_borrow_options { release: Some(revoke), context, ..other.options() };
        let second = wide(Tensor::borrow(F32, &[1], other.bytes(), &options).unwrap());
        let (a, b, passes) = (first.0, second.0, AtomicUsize::new(0));
        thread::scope(|scope| {
            scope.spawn(|| {
                while compute!(tenon_matmul(a, b)).is_ok() {
                    passes.fetch_add(1, SeqCst);
                }
            });
            while passes.load(SeqCst) == 0 {
                thread::yield_now();
            }
            drop(second);
        });
        assert_eq!(host.releases.load(SeqCst), round);
    }
}
