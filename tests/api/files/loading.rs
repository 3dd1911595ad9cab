//! What holds for every format: mapping, lifetimes, and files that are not what they seem.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use tenon::ffi::ErrorKind::*;
use tenon::ffi::{FileFormat, TENON_FILE_COPY, TENON_FILE_MAP};

use super::safetensors::{vector_file, with_header};
use super::saving::{save, set_limit};
use super::{File, LARGE, long_vector, written_by_the_packages};
use crate::common::abi::cpu;
use crate::support::{Scratch, alone, fails, weak_float};

#[test]
fn data_may_start_at_any_byte() {
    let (scratch, x) = (Scratch::new(), long_vector(LARGE));
    let cases = [80, 81, 82, 84].map(|header_bytes| (header_bytes, TENON_FILE_MAP));
    for (header_bytes, flags) in cases.into_iter().chain([(81, 0)]) {
        let path = scratch.file("x", &vector_file(header_bytes, &x));
        let file = File::open_with(&path, flags, 0).unwrap();
        let loaded = file.tensor("x").unwrap();
        assert!(loaded.read().unwrap() == x.read().unwrap(), "{header_bytes}");
        assert_eq!(loaded.address().addr() % 4, 0);
    }
}

#[test]
fn a_large_tensor_is_mapped_on_request() {
    alone(&[], || {
        let scratch = Scratch::new();
        for format in [FileFormat::Safetensors, FileFormat::Gguf, FileFormat::Npy] {
            let path = scratch.0.join("x");
            save(&path, Some(format), &[("", &long_vector(LARGE))], &[]).unwrap();
            let x = File::open_with(&path, TENON_FILE_MAP, 0).unwrap().tensor("").unwrap();
            assert_eq!(cpu().memory().in_use, 0);
            assert_eq!(x.slice(0, -1, i64::MAX, 1).unwrap().values(), [(LARGE - 1) as f64]);
        }
    });
}

/// "a" has that many bytes and ends in a 7, and "b" is an 8. The rest is a hole, which takes no disk.
fn sparse_file(scratch: &Scratch, bytes: u64) -> PathBuf {
    let header = format!(
        r#"{{"a":{{"dtype":"U8","shape":[{bytes}],"data_offsets":[0,{bytes}]}},
            "b":{{"dtype":"U8","shape":[],"data_offsets":[{bytes},{}]}}}}"#,
        bytes + 1
    );
    let start = with_header(&header, &[]);
    let path = scratch.file("x", &start);
    let sparse = fs::File::options().write(true).open(&path).unwrap();
    sparse.write_all_at(&[7, 8], start.len() as u64 + bytes - 1).unwrap();
    path
}

/// Twice what the machine has, with its swap.
#[cfg(target_os = "linux")]
fn more_than_memory() -> u64 {
    let facts = fs::read_to_string("/proc/meminfo").unwrap();
    let bytes = |name| {
        let rest = facts.split_once(name).unwrap().1;
        rest.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10
    };
    2 * (bytes("MemTotal:") + bytes("SwapTotal:"))
}

#[test]
#[cfg(target_os = "linux")]
fn a_tensor_larger_than_memory_maps_and_a_copy_names_the_flag() {
    alone(&[], || {
        let scratch = Scratch::new();
        let path = sparse_file(&scratch, more_than_memory());
        let file = File::open(&path).unwrap();
        fails(file.tensor("a"), Memory, "are to spare; TENON_FILE_MAP");
        assert_eq!(file.tensor("b").unwrap().values(), [8.0]);
        let end = || {
            let a = File::open_with(&path, TENON_FILE_MAP, 0).unwrap().tensor("a").unwrap();
            a.slice(0, -2, i64::MAX, 1).unwrap()
        };
        let written = end();
        written.write(&[1, 2]).unwrap();
        assert_eq!([written, end()].map(|it| it.values()), [[1.0, 2.0], [0.0, 7.0]]);
        assert!(cpu().memory().peak < 1 << 20);

        // As under strict overcommit, what could be written is now counted.
        set_limit(libc::RLIMIT_DATA as _, more_than_memory() / 2);
        assert_eq!(end().values(), [0.0, 7.0]);
        fails(end().write(&[1, 2]), Argument, "read-only");
        assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains(path.to_str().unwrap()));
    });
}

#[test]
fn a_copy_past_a_limit_names_the_flag() {
    alone(&[], || {
        let scratch = Scratch::new();
        let path = sparse_file(&scratch, 1 << 30);
        let (copying, mapping) = (File::open(&path), File::open_with(&path, TENON_FILE_MAP, 0));
        let (copying, mapping) = (copying.unwrap(), mapping.unwrap());
        let odd = scratch.file("odd", &vector_file(81, &long_vector(LARGE)));
        call!(tenon_memory_set_limit(cpu().0, 1 << 20)).unwrap();
        fails(copying.tensor("a"), Memory, "TENON_FILE_MAP");
        assert_eq!(mapping.tensor("a").unwrap().shape(), [1 << 30]);
        let odd = File::open_with(&odd, TENON_FILE_MAP, 0).unwrap();
        fails(odd.tensor("x"), Memory, "TENON_FILE_MAP would copy it too, since it is not aligned");
        call!(tenon_memory_set_limit(cpu().0, 0)).unwrap();
        if cfg!(target_os = "linux") {
            set_limit(libc::RLIMIT_AS as _, 1 << 30);
            fails(copying.tensor("a"), Memory, "TENON_FILE_MAP");
        }
    });
}

#[test]
fn flags_that_make_no_sense_are_refused() {
    let open = |flags| File::open_with("x".as_ref(), flags, 0);
    fails(open(8), Argument, "unknown bits 0x8");
    fails(open(TENON_FILE_COPY | TENON_FILE_MAP), Argument, "both");
}

#[test]
fn a_write_reaches_neither_the_file_nor_another_load() {
    let scratch = Scratch::new();
    for (length, flags) in [(2, 0), (LARGE, 0), (LARGE, TENON_FILE_MAP)] {
        let content = vector_file(80, &long_vector(length));
        let path = scratch.file(&format!("{length}"), &content);
        let file = File::open_with(&path, flags, 0).unwrap();
        let (written, earlier) = (file.tensor("x").unwrap(), file.tensor("x").unwrap());
        call!(tenon_assign(weak_float(9.0).0, written.0)).unwrap();
        let later = file.tensor("x").unwrap();
        assert_eq!(
            [&written, &earlier, &later].map(|x| x.slice(0, 1, 2, 1).unwrap().values()[0]),
            [9.0, 1.0, 1.0]
        );
        drop((written, file));
        assert!(fs::read(&path).unwrap() == content);
    }
}

#[test]
fn tensors_outlive_the_handle_and_the_file() {
    let scratch = Scratch::new();
    for (length, flags) in [(2, 0), (LARGE, 0), (LARGE, TENON_FILE_MAP)] {
        let path = scratch.file("x", &vector_file(80, &long_vector(length)));
        let file = File::open_with(&path, flags, 0).unwrap();
        let (x, stale) = (file.tensor("x").unwrap(), file.0);
        drop(file);
        fs::remove_file(&path).unwrap();
        assert!(x.read().unwrap() == long_vector(length).read().unwrap());
        fails(ask!(tenon_file_count(stale)), Handle, "no live file");
        fails(call!(tenon_file_free(stale)), Handle, "no live file");
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused_wherever_the_cut() {
    let scratch = written_by_the_packages();
    fails(File::open(&scratch.file("cut", &[])), Format, "is empty");
    for name in [
        "0.npy",
        "1.npy",
        "one-stored.npz",
        "one-compressed.npz",
        "modèle 重み.safetensors",
        "snapshot/model.safetensors.index.json",
        "aligned-1.gguf",
    ] {
        let content = fs::read(scratch.0.join(name)).unwrap();
        let path = scratch.file("cut", &content);
        let cut = fs::File::options().write(true).open(&path).unwrap();
        for length in (1..content.len()).rev().filter(|&it| it < 4000 || it + 9 > content.len()) {
            cut.set_len(length as u64).unwrap();
            fails(File::open(&path), Format, "cut short");
        }
    }
}

#[test]
fn what_is_not_a_file_is_an_io_error() {
    let scratch = Scratch::new();
    fails(File::open(&scratch.0.join("absent")), Io, "absent\" can't be read: No such file");
    fails(File::open(&scratch.0), Io, "is a folder");
    let pipe = scratch.0.join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    fails(File::open(&pipe), Io, "not a regular file");
}

#[test]
fn a_file_of_another_kind_is_named_for_what_it_is() {
    let scratch = Scratch::new();
    let impostors: [(&[u8], &str); 10] = [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><title>Not found</title>", "an HTML or XML page"),
        (b"{\"architectures\": []}", "JSON text"),
        (b"PK\x03\x04 and the rest of an archive", "a zip archive"),
        (b"\x80\x02 and the rest of a pickle", "a Python pickle"),
        (b"{\"error\": \"Repository not found\"}", "failed download"),
        (b"Entry not found", "failed download"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "gzip"),
        (b"tjgg\x03\0\0\0\0\x7d\0\0", "before GGUF"),
        (&[0; 100], "unknown format"),
    ];
    for (content, words) in impostors {
        fails(File::open(&scratch.file("model.safetensors", content)), Format, words);
    }
}
