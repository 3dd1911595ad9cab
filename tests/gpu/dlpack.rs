//! DLPack on a device. The test plays the other library, with a stream of its own. The stand-in runs
//! work as late as it may, so a missing wait gives wrong bytes.

use std::ffi::CStr;
use std::ptr::null;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::Index;

use crate::common::abi::{Backend, Tensor};
use crate::common::dlpack::{Managed, export, import, options};
use crate::machine::on_the_stand_in;
use crate::stand_in::{function, get};
use crate::support::fails;

const BYTES: usize = 8;

/// Calls a function of the driver whose arguments are all integers or pointers.
fn driver(name: &CStr, given: &[usize]) {
    let [a, b, c, d] = std::array::from_fn(|i| given.get(i).copied().unwrap_or(0));
    // SAFETY: on x86-64 these go in registers, and a function ignores those that it doesn't take.
    let call: extern "C" fn(usize, usize, usize, usize) -> i32 = unsafe { function(name) };
    assert_eq!(call(a, b, c, d), 0, "{name:?}");
}

/// The same for one whose first argument receives a pointer.
fn made(name: &CStr, argument: usize) -> usize {
    let mut out = 0usize;
    driver(name, &[(&raw mut out).expose_provenance(), argument]);
    out
}

struct Library {
    stream: usize,
    memory: usize,
}

impl Library {
    /// Its memory holds ones, and is about to hold sevens.
    fn new() -> Self {
        let (stream, memory) = (made(c"hipStreamCreateWithFlags", 1), made(c"hipMalloc", BYTES));
        driver(c"hipMemsetD8Async", &[memory, 1, BYTES, stream]);
        driver(c"hipStreamSynchronize", &[stream]);
        driver(c"hipMemsetD8Async", &[memory, 7, BYTES, stream]);
        Self { stream, memory }
    }

    fn produced(&self) -> Managed {
        Managed {
            version: [1, 0],
            context: null(),
            deleter: None,
            flags: 0,
            data: self.memory as _,
            device: [10, 0],
            rank: 1,
            dtype: [1, 8, 1, 0],
            shape: const { &[BYTES as i64] }.as_ptr(),
            strides: null(),
            byte_offset: 0,
        }
    }

    fn queue_a_copy_of(&self, managed: *const Managed) {
        // SAFETY: the export has not been deleted.
        let data = unsafe { (*managed).data };
        driver(c"hipMemcpyDtoDAsync", &[self.memory, data.addr(), BYTES, self.stream]);
    }

    fn read(&self) -> [u8; BYTES] {
        let mut bytes = [0; BYTES];
        let to = bytes.as_mut_ptr().expose_provenance();
        driver(c"hipMemcpyDtoHAsync", &[to, self.memory, BYTES, self.stream]);
        driver(c"hipStreamSynchronize", &[self.stream]);
        bytes
    }
}

fn make_wait(then: usize, first: usize) {
    let event = made(c"hipEventCreateWithFlags", 2);
    driver(c"hipEventRecord", &[event, first]);
    driver(c"hipStreamWaitEvent", &[then, event, 0]);
    driver(c"hipEventDestroy", &[event]);
}

/// Each number for a default stream, with the handle that it stands for.
const DEFAULTS: [(i64, usize); 3] = [(0, 0), (1, 0), (2, 2)];

fn import_after(managed: &Managed, stream: i64) -> Tensor {
    let managed = (&raw const *managed).cast_mut().cast();
    make!(tenon_dlpack_import(managed, &options(stream, 0))).unwrap()
}

#[test]
fn an_import_waits_for_the_producers_stream() {
    on_the_stand_in(|gpu| {
        let seen = |library: &Library, stream| {
            let (managed, counts) = (library.produced(), || ["waits", "live_events"].map(get));
            let before = counts();
            let x = import_after(&managed, stream);
            assert_eq!((counts(), ask!(tenon_tensor_backend(x.0)).unwrap()), (before, gpu.0));
            x.read().unwrap()
        };
        gpu.full(U8, &[1], 0.0).unwrap();
        let library = Library::new();
        assert_eq!(seen(&library, -1), [1; BYTES]);
        assert_eq!(seen(&library, library.stream as i64), [7; BYTES]);
        for (number, handle) in DEFAULTS {
            let library = Library::new();
            make_wait(handle, library.stream);
            assert_eq!(seen(&library, number), [7; BYTES], "{number}");
        }
    });
}

#[test]
fn a_consumers_stream_waits_for_an_export() {
    on_the_stand_in(|gpu| {
        let mut value = 0;
        let mut is_seen = |library: &Library, stream, between: Option<usize>| {
            value += 10;
            let x = gpu.full(U8, &[BYTES], value.into()).unwrap();
            let waits = get("waits");
            let managed = export(&x, &options(stream, 0)).unwrap();
            assert_eq!(get("waits"), waits);
            between.inspect(|&between| make_wait(library.stream, between));
            library.queue_a_copy_of(managed);
            let seen = library.read();
            call!(tenon_dlpack_delete(managed.cast())).unwrap();
            seen == [value; BYTES]
        };
        let library = Library::new();
        assert!(!is_seen(&library, -1, None));
        assert!(is_seen(&library, library.stream as i64, None));
        for (number, handle) in DEFAULTS {
            assert!(is_seen(&library, number, Some(handle)), "{number}");
        }
        let own = ask_struct!(tenon_dlpack_device(gpu.0) -> tenon_dlpack_device_info).unwrap();
        assert!(is_seen(&library, -1, Some(own.stream as usize)));
    });
}

#[test]
fn an_imports_deleter_runs_after_the_work_on_it() {
    static DELETIONS: AtomicUsize = AtomicUsize::new(0);
    /// Reuses the memory at once, as a caching allocator would.
    unsafe extern "C" fn reuse(managed: *mut Managed) {
        // SAFETY: the test keeps the struct.
        let (memory, stream) = (unsafe { (*managed).data.addr() }, Library::new().stream);
        driver(c"hipMemsetD8Async", &[memory, 0, BYTES, stream]);
        driver(c"hipStreamSynchronize", &[stream]);
        DELETIONS.fetch_add(1, SeqCst);
    }
    on_the_stand_in(|_| {
        let library = Library::new();
        let managed = Managed { deleter: Some(reuse), ..library.produced() };
        let wider = import_after(&managed, library.stream as i64).cast(F32).unwrap();
        assert_eq!((DELETIONS.load(SeqCst), wider.values()), (1, vec![7.0; BYTES]));
    });
}

#[test]
fn exported_memory_is_not_reused_under_the_consumers_work() {
    on_the_stand_in(|gpu| {
        let (library, x) = (Library::new(), gpu.full(U8, &[BYTES], 3.0).unwrap());
        let managed = export(&x, &options(library.stream as i64, 0)).unwrap();
        drop(x);
        library.queue_a_copy_of(managed);
        call!(tenon_dlpack_delete(managed.cast())).unwrap();
        assert_eq!(gpu.memory().in_use, 0);
        gpu.full(U8, &[BYTES], 9.0).unwrap().read().unwrap();
        assert_eq!(library.read(), [3; BYTES]);
    });
}

#[test]
fn a_view_comes_back_on_its_own_device() {
    on_the_stand_in(|_| {
        let second = Backend::open("hip:1").unwrap();
        let info = ask_struct!(tenon_dlpack_device(second.0) -> tenon_dlpack_device_info).unwrap();
        assert_eq!((info.device_type, info.device_id), (10, 1));
        let x = second.counting(F32, &[2, 3]).slice(1, 2, 0, -1).unwrap();
        let back = import(export(&x, &options(0, 0)).unwrap()).unwrap();
        assert_eq!(ask!(tenon_tensor_backend(back.0)).unwrap(), second.0);
        assert_eq!(back.values(), [2.0, 1.0, 5.0, 4.0]);
    });
}

#[test]
fn nothing_that_came_of_a_bad_index_reaches_another_library() {
    on_the_stand_in(|gpu| {
        let (x, at) = (gpu.counting(U8, &[3]), gpu.full(I32, &[BYTES], 3.0).unwrap());
        let bad = compute!(tenon_take(x.0, at.0, 0)).unwrap();
        let library = Library::new();
        let theirs = import(&library.produced()).unwrap();
        for _ in 0..2 {
            fails(export(&bad, &options(0, 0)), Index, "hold 3");
            fails(call!(tenon_assign(bad.0, theirs.0)), Index, "hold 3");
        }
        assert_eq!(library.read(), [7; BYTES]);
    });
}
