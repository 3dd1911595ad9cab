//! DLPack on the CPU. `examples/python` checks it against NumPy's own.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::*;
use tenon::ffi::{TENON_DLPACK_READ_ONLY, TENON_TENSOR_READ_ONLY};

use crate::borrow::Host;
use crate::common::abi::{Tensor, cpu};
use crate::common::dlpack::{Managed, export, import, options};
use crate::common::number::{DENSE, Facts};
use crate::support::{alone, fails, floats, weak_float};

unsafe extern "C" fn count_deletion(managed: *mut Managed) {
    // SAFETY: each test keeps the struct and its counter until the import is over.
    unsafe { (*(*managed).context).fetch_add(1, SeqCst) };
}

static VALUES: [f32; 6] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];

/// A read-only [2, 3] over `VALUES`.
fn produced(deletions: &AtomicUsize) -> Managed {
    Managed {
        version: [1, 7],
        context: deletions,
        deleter: Some(count_deletion),
        flags: 1,
        data: VALUES.as_ptr(),
        device: [1, 0],
        rank: 2,
        dtype: [2, 32, 1, 0],
        shape: const { &[2i64, 3] }.as_ptr(),
        strides: null(),
        byte_offset: 0,
    }
}

/// The fields of an export, which is then deleted.
fn exported(x: &Tensor, flags: u64) -> Managed {
    let managed = export(x, &options(0, flags)).unwrap();
    // SAFETY: it lives until its deleter is called, just below.
    let fields = unsafe { *managed };
    call!(tenon_dlpack_delete(managed.cast())).unwrap();
    fields
}

#[test]
fn an_import_follows_strides_and_offset_and_is_deleted_once() {
    let deletions = AtomicUsize::new(0);
    let managed = produced(&deletions);
    let x = import(&managed).unwrap();
    assert_eq!((x.address().cast_const(), x.shape()), (VALUES.as_ptr().cast(), vec![2, 3]));
    fails(x.write(&[0; 24]), Argument, "read-only");
    fails(call!(tenon_tensor_revoke(x.0)), Argument, "not borrowed");
    let view = x.slice(0, 1, 2, 1).unwrap();
    drop(x);
    assert_eq!((view.values(), deletions.load(SeqCst)), (vec![3.0, 4.0, 5.0], 0));
    drop(view);
    assert_eq!(deletions.load(SeqCst), 1);

    for (shape, strides, byte_offset, values) in [
        ([2, 3], [-1, -2], 20, &[5.0, 3.0, 1.0, 4.0, 2.0, 0.0][..]),
        ([1, 2], [i64::MIN, 0], 4, &[1.0, 1.0]),
        ([0, 2], [i64::MAX, i64::MAX], 1, &[]),
    ] {
        let (shape, strides) = (shape.as_ptr(), strides.as_ptr());
        let managed = Managed { shape, strides, byte_offset, deleter: None, ..managed };
        assert_eq!(import(&managed).unwrap().values(), values);
    }
    let scalar = Managed { rank: 0, shape: null(), byte_offset: 8, ..managed };
    assert_eq!(import(&scalar).unwrap().values(), [2.0]);
}

#[test]
fn a_refused_import_stays_the_callers() {
    let deletions = AtomicUsize::new(0);
    let good = produced(&deletions);
    for (bad, kind, words) in [
        (Managed { version: [2, 0], ..good }, Unsupported, "version 2"),
        (Managed { dtype: [5, 64, 1, 0], ..good }, Unsupported, "complex64"),
        (Managed { dtype: [2, 32, 4, 0], ..good }, Unsupported, "lanes 4"),
        (Managed { device: [7, 0], ..good }, Unsupported, "device type is 7"),
        (Managed { device: [2, -1], ..good }, Argument, "device id is -1"),
        (Managed { rank: -1, ..good }, Shape, "ndim is -1"),
        (Managed { rank: 9, ..good }, Shape, "a rank of 9"),
        (Managed { shape: null(), ..good }, Argument, "shape is NULL"),
        (Managed { shape: const { &[2i64, -3] }.as_ptr(), ..good }, Shape, "negative"),
        (Managed { data: null(), ..good }, Argument, "data is NULL"),
        (Managed { byte_offset: 2, ..good }, Argument, "multiple of 4"),
        (Managed { byte_offset: u64::MAX, ..good }, Argument, "outside all memory"),
        (Managed { strides: const { &[i64::MIN, 1] }.as_ptr(), ..good }, Argument, "outside all"),
    ] {
        fails(import(&bad), kind, words);
    }
    fails(import(null()), Argument, "managed is NULL");
    let managed = (&raw const good).cast_mut().cast();
    fails(call!(tenon_dlpack_import(managed, null(), null_mut())), Argument, "out is NULL");
    assert_eq!(deletions.load(SeqCst), 0);
    call!(tenon_dlpack_delete(managed)).unwrap();
    assert_eq!(deletions.load(SeqCst), 1);
}

#[test]
fn an_export_describes_the_view_and_keeps_its_memory() {
    alone(&[], || {
        let x = floats(&[2, 3]).transpose(&[1, 0]).unwrap().slice(0, 2, 0, -1).unwrap();
        let (managed, address) = (export(&x, &options(-1, 0)).unwrap(), x.address());
        drop(x);
        // SAFETY: it lives until its deleter is called, and has two axes.
        unsafe {
            let it = *managed;
            assert_eq!((it.version[0], it.flags, it.device, it.rank), (1, 0, [1, 0], 2));
            assert_eq!([it.shape, it.strides].map(|it| *it.cast::<[i64; 2]>()), [[2, 2], [-1, 3]]);
            assert_eq!((it.data, it.byte_offset), (address.cast_const().cast(), 0));
            assert_eq!((*it.data.offset(2), cpu().memory().in_use > 0), (4.0, true));
            it.deleter.unwrap()(managed);
        }
        assert_eq!(cpu().memory().in_use, 0);
    });
}

#[test]
fn every_dense_dtype_has_its_code_and_comes_back() {
    for &dtype in DENSE.iter() {
        let x = cpu().counting(dtype, &[2]);
        let code = match dtype {
            I8 | I16 | I32 | I64 => 0,
            U8 | U16 | U32 | U64 => 1,
            Bf16 => 4,
            Bool => 6,
            _ => 2,
        };
        assert_eq!(exported(&x, 0).dtype, [code, 8 * dtype.item_size() as u8, 1, 0]);
        let back = import(export(&x, &options(0, 0)).unwrap()).unwrap();
        assert_eq!((back.dtype(), back.address()), (dtype, x.address()));
    }
}

#[test]
fn what_must_not_be_written_is_flagged() {
    let x = floats(&[2]);
    assert_eq!(exported(&x, TENON_DLPACK_READ_ONLY).flags, 1);
    assert_eq!(exported(&x.broadcast(&[2, 2]).unwrap(), 0).flags, 1);
    assert_eq!(exported(&weak_float(1.0), 0).flags, 1);
    let (managed, flagged) = (export(&x, &options(0, 0)), options(0, TENON_DLPACK_READ_ONLY));
    let back = make!(tenon_dlpack_import(managed.as_ref().unwrap().cast(), &flagged)).unwrap();
    assert_ne!(back.flags() & TENON_TENSOR_READ_ONLY, 0);
}

#[test]
fn what_cannot_be_exported_is_refused() {
    let (host, x) = (Host::new(&[1.0]), floats(&[32]));
    fails(export(&host.lend(&[1]).unwrap(), &options(0, 0)), Argument, "borrowed memory");
    fails(export(&x.cast(Q8_0).unwrap(), &options(0, 0)), Dtype, "q8_0, which DLPack lacks");
    fails(export(&x, &options(3, 0)), Argument, "stream is 3");
    fails(export(&x, &options(0, 2)), Argument, "unknown bits");
}

#[test]
fn a_write_by_the_consumer_reaches_a_later_product() {
    let (x, weights) = (floats(&[64, 64]), cpu().full(F32, &[64, 64], 1.0).unwrap());
    let before = x.linear(&weights).unwrap().values();
    let shared = import(export(&weights, &options(0, 0)).unwrap()).unwrap();
    assert_eq!(x.linear(&weights).unwrap().values(), before);
    call!(tenon_assign(weak_float(0.0).0, shared.0)).unwrap();
    assert_eq!(x.linear(&weights).unwrap().values(), [0.0; 64 * 64]);
}

#[test]
fn a_long_chain_of_round_trips_is_freed_without_recursion() {
    let deletions = AtomicUsize::new(0);
    let managed = produced(&deletions);
    let round_trip = |x: Tensor, _| import(export(&x, &options(0, 0)).unwrap()).unwrap();
    let last = (0..100_000).fold(import(&managed).unwrap(), round_trip);
    assert_eq!(deletions.load(SeqCst), 0);
    drop(last);
    assert_eq!(deletions.load(SeqCst), 1);
}

/// `DLManagedTensor`.
#[repr(C)]
struct Unversioned {
    data: *const f32,
    device: [i32; 2],
    rank: i32,
    dtype: [u8; 4],
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
    context: *const AtomicUsize,
    deleter: Option<unsafe extern "C" fn(*mut Unversioned)>,
}

#[test]
fn an_unversioned_struct_is_imported_and_deleted_once() {
    unsafe extern "C" fn count(managed: *mut Unversioned) {
        // SAFETY: the test keeps the struct and its counter.
        unsafe { (*(*managed).context).fetch_add(1, SeqCst) };
    }
    let deletions = AtomicUsize::new(0);
    let Managed { data, device, rank, dtype, shape, strides, context, .. } = produced(&deletions);
    let (byte_offset, deleter) = (0, Some(count as _));
    let mut given =
        Unversioned { data, device, rank, dtype, shape, strides, byte_offset, context, deleter };
    let (managed, flagged) = ((&raw mut given).cast(), options(0, TENON_DLPACK_READ_ONLY));
    fails(make!(tenon_dlpack_import_unversioned(null_mut(), null())), Argument, "is NULL");
    fails(make!(tenon_dlpack_import_unversioned(managed, &options(3, 0))), Argument, "stream");
    let x = make!(tenon_dlpack_import_unversioned(managed, &flagged)).unwrap();
    assert_eq!((x.shape(), x.values()), (vec![2, 3], VALUES.map(f64::from).into()));
    fails(x.write(&[0; 24]), Argument, "read-only");
    assert_eq!(deletions.load(SeqCst), 0);
    drop(x);
    assert_eq!(deletions.load(SeqCst), 1);
    call!(tenon_dlpack_delete_unversioned(managed)).unwrap();
    assert_eq!(deletions.load(SeqCst), 2);
}

#[test]
fn only_what_may_be_written_is_exported_unversioned() {
    let export = |x: &Tensor, flags| {
        let mut out: *mut c_void = null_mut();
        call!(tenon_dlpack_export_unversioned(x.0, &options(0, flags), &mut out)).map(|()| out)
    };
    let x = floats(&[2, 3]).transpose(&[1, 0]).unwrap();
    let shared = make!(tenon_dlpack_import_unversioned(export(&x, 0).unwrap(), null())).unwrap();
    assert_eq!((shared.address(), shared.values()), (x.address(), x.values()));
    call!(tenon_assign(weak_float(7.0).0, shared.0)).unwrap();
    assert_eq!(x.values(), [7.0; 6]);
    fails(export(&x, TENON_DLPACK_READ_ONLY), Argument, "export a copy");
    fails(export(&x.broadcast(&[2, 3, 2]).unwrap(), 0), Argument, "export a copy");
    fails(export(&weak_float(1.0), 0), Argument, "export a copy");
}
