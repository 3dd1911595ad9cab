//! What is compiled, and the cache of it on the disk.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tenon::ffi::DType::*;
use tenon::ffi::Op;

use crate::machine::{Machine, as_child, compiled, gpu};
use crate::support::Scratch;

/// The child's half of the tests of the folder.
fn as_child_with_two_kernels() -> bool {
    as_child(|| {
        let x = gpu().counting(F32, &[3]);
        let root = x.binary(Op::Mul, &x).unwrap().unary(Op::Sqrt).unwrap();
        assert_eq!(root.values(), [0.0, 1.0, 2.0]);
    })
}

fn caching_in(folder: &Path) -> Machine {
    Machine::any_gpu().with("TENON_CACHE_DIR", folder).with("TENON_LOG", "1")
}

fn compiles(machine: &Machine) -> usize {
    compiled(&machine.run()).len()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn processes_may_fill_the_cache_at_once() {
    if as_child_with_two_kernels() {
        return;
    }
    let folder = Scratch::new();
    let machine = caching_in(&folder.0);
    for running in [(); 3].map(|()| machine.start()) {
        running.finish();
    }
    assert_eq!((files_under(&folder.0).len(), compiles(&machine)), (2, 0));
}

#[test]
fn a_damaged_entry_costs_one_compile() {
    if as_child_with_two_kernels() {
        return;
    }
    let folder = Scratch::new();
    let machine = caching_in(&folder.0);
    assert_eq!(compiles(&machine), 2);
    let files = files_under(&folder.0);
    let (whole, other) = (fs::read(&files[0]).unwrap(), fs::read(&files[1]).unwrap());
    let mut flipped = whole.clone();
    flipped[whole.len() - 9] ^= 1;
    for damaged in [&[], &whole[..whole.len() / 2], &flipped, &other] {
        fs::write(&files[0], damaged).unwrap();
        assert_eq!(compiles(&machine), 1);
    }
    assert_eq!(compiles(&machine), 0);
}

#[test]
fn a_folder_that_cannot_be_written_costs_only_compiles() {
    if as_child_with_two_kernels() {
        return;
    }
    let folder = Scratch::new();
    // Not even root can make a folder inside a file.
    let blocked = caching_in(&folder.file("file", b"").join("cache"));
    assert_eq!([compiles(&blocked), compiles(&blocked)], [2, 2]);
    let allow = |mode| fs::set_permissions(&folder.0, Permissions::from_mode(mode)).unwrap();
    allow(0o555);
    assert_eq!(compiles(&caching_in(&folder.0)), 2);
    allow(0o755);
}

#[test]
fn a_new_length_compiles_nothing() {
    const NEW: &str = "the new lengths follow";
    let work = |length: usize| {
        let x = gpu().full(F32, &[3, length], 0.5).unwrap();
        let (q, kv) = (gpu().full(F32, &[1, 1, 32], 1.0), gpu().full(F32, &[1, length, 32], 1.0));
        let (q, kv, options) = (q.unwrap(), kv.unwrap(), sized!(tenon_attention_options));
        x.binary(Op::Add, &x).unwrap();
        x.reduce(Op::Sum, &[1]).unwrap();
        x.linear(&x).unwrap();
        compute!(tenon_softmax(x.0, 1)).unwrap();
        compute!(tenon_attention(q.0, kv.0, kv.0, &options)).unwrap();
    };
    // A variant may go by a class of lengths, or by alignment. The first pass meets each of those.
    let is_child = as_child(|| {
        let (first, second): (Vec<_>, Vec<_>) = (513..1024).partition(|it| it / 16 % 4 == 0);
        first.into_iter().for_each(work);
        eprintln!("{NEW}");
        second.into_iter().step_by(3).for_each(work);
    });
    if !is_child {
        let log = caching_in(&Scratch::new().0).run();
        let (first, second) = log.split_once(NEW).unwrap();
        assert!((1..30).contains(&compiled(first).len()) && compiled(second).is_empty(), "{log}");
    }
}
