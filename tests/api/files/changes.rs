//! Files that change: a loaded tensor keeps its values, and an open file gives its own or an error.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tenon::ffi::DType::U8;
use tenon::ffi::ErrorKind::*;
use tenon::ffi::{TENON_FILE_COPY, TENON_FILE_MAP};

use super::safetensors::vector_file;
use super::saving::save;
use super::{File, LARGE, long_vector, written_by_the_packages};
use crate::common::abi::cpu;
use crate::support::{Scratch, fails, weak_float};

fn writable(path: &Path) -> fs::File {
    fs::File::options().write(true).open(path).unwrap()
}

/// Longer than a tick of the clock that files get their times from.
fn pause() {
    std::thread::sleep(Duration::from_millis(25));
}

#[test]
fn a_tensor_keeps_its_values_and_our_writes_whatever_happens_to_its_file() {
    let (scratch, x) = (Scratch::new(), long_vector(LARGE));
    let (content, mut expected) = (vector_file(80, &x), x.read().unwrap());
    expected[..4].copy_from_slice(&9f32.to_le_bytes());
    for flags in [0, TENON_FILE_COPY] {
        let path = scratch.file("x", &content);
        let loaded = File::open_with(&path, flags, 0).unwrap().tensor("x").unwrap();
        call!(tenon_assign(weak_float(9.0).0, loaded.slice(0, 0, 1, 1).unwrap().0)).unwrap();
        for other in [vec![0xff; content.len()], vec![]] {
            scratch.file("x", &other);
            assert!(loaded.read().unwrap() == expected);
        }
    }
}

#[test]
fn a_file_that_is_rewritten_or_cut_after_it_is_opened_is_an_error() {
    let scratch = Scratch::new();
    let changes: [(fn(&Path), _); 4] = [
        (|path| writable(path).set_len(1000).unwrap(), "has been cut short since it was opened"),
        (|path| writable(path).write_all_at(b"I32", 23).unwrap(), "has changed"),
        (|path| writable(path).write_all_at(&[1], 1 << 30).unwrap(), "has changed"),
        (
            |path| {
                let time = fs::metadata(path).unwrap().modified().unwrap();
                writable(path).write_all_at(&[1], 100).unwrap();
                writable(path).set_modified(time).unwrap();
            },
            "has changed",
        ),
    ];
    for content in [1000, 100_000].map(|length| vector_file(80, &long_vector(length))) {
        for (flags, (change, words)) in
            [0, TENON_FILE_MAP].iter().flat_map(|&it| changes.map(|change| (it, change)))
        {
            let path = scratch.file("x", &content);
            let file = File::open_with(&path, flags, 0).unwrap();
            pause();
            change(&path);
            fails(file.tensor("x"), Io, words);
        }
    }
}

#[test]
fn a_change_just_after_the_last_one_is_not_missed() {
    let scratch = Scratch::new();
    for content in [2, 100_000].map(|length| vector_file(80, &long_vector(length))) {
        let path = scratch.file("x", &content);
        let writer = writable(&path);
        for _ in 0..50 {
            writer.write_all_at(&1f32.to_le_bytes(), 88).unwrap();
            let file = File::open(&path).unwrap();
            writer.write_all_at(&2f32.to_le_bytes(), 88).unwrap();
            match file.tensor("x") {
                Ok(x) => assert_eq!(x.slice(0, 0, 1, 1).unwrap().values(), [1.0]),
                refused => fails(refused, Io, "has changed"),
            }
        }
    }
}

#[test]
fn a_change_during_a_load_gives_no_mixture() {
    let (scratch, done) = (Scratch::new(), AtomicBool::new(false));
    let path = scratch.0.join("x.npy");
    let zeros = cpu().upload(U8, &[4 * LARGE], &vec![0; 4 * LARGE]).unwrap();
    save(&path, None, &[("", &zeros)], &[]).unwrap();
    let (writer, last) = (writable(&path), fs::metadata(&path).unwrap().len() - 1);
    for _ in 0..10 {
        writer.write_all_at(&[0], last).unwrap();
        let file = File::open(&path).unwrap();
        done.store(false, Relaxed);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                pause();
                writer.write_all_at(&[1], last).unwrap();
                done.store(true, Relaxed);
            });
            // The last byte is read last, so the write nearly always lands in a load that reads it.
            loop {
                let was_done = done.load(Relaxed);
                match file.tensor("") {
                    Ok(x) => assert_eq!(x.slice(0, -1, i64::MAX, 1).unwrap().values(), [0.0]),
                    refused => break fails(refused, Io, "has changed"),
                }
                assert!(!was_done);
            }
        });
    }
}

#[test]
fn a_shard_a_part_or_an_archive_that_changes_is_an_error() {
    let scratch = written_by_the_packages();
    for (opened, changed) in [
        ("snapshot/model.safetensors.index.json", "snapshot/model-2.safetensors"),
        ("split-00001-of-00004.gguf", "split-00002-of-00004.gguf"),
        ("one-stored.npz", "one-stored.npz"),
    ] {
        let file = File::open(&scratch.0.join(opened)).unwrap();
        pause();
        scratch.file(changed, &vec![0; fs::read(scratch.0.join(changed)).unwrap().len()]);
        let mut loads = file.names().into_iter().filter(|name| file.dtype(name).is_some());
        let refused = loads.find_map(|name| file.tensor(&name).err()).unwrap();
        fails::<()>(Err(refused), Io, &format!("{changed}\" has changed"));
    }
}

#[test]
fn what_leaves_the_bytes_alone_is_no_change() {
    let (scratch, x) = (Scratch::new(), long_vector(100_000));
    let changes: [fn(&Path, &Path) -> std::io::Result<()>; 5] = [
        |path, _| fs::remove_file(path),
        |path, other| fs::write(other, "new").and_then(|()| fs::rename(other, path)),
        |path, other| fs::rename(path, other).and_then(|()| fs::write(path, "new")),
        |path, other| fs::hard_link(path, other),
        |path, _| fs::set_permissions(path, fs::Permissions::from_mode(0o400)),
    ];
    for (number, change) in changes.iter().enumerate() {
        let path = scratch.file(&number.to_string(), &vector_file(80, &x));
        let files = [0, TENON_FILE_MAP].map(|flags| File::open_with(&path, flags, 0).unwrap());
        change(&path, &path.with_extension("other")).unwrap();
        for file in files {
            assert!(file.tensor("x").unwrap().read().unwrap() == x.read().unwrap(), "{number}");
        }
    }
}
