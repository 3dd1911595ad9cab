//! What holds for every format: mapping, lifetimes, and files that are not what they seem.

use std::fs;
use std::os::unix::fs::FileExt;

use tenon::ffi::ErrorKind::*;
use tenon::ffi::{FileFormat, TENON_FILE_COPY};

use super::safetensors::{vector_file, with_header};
use super::saving::save;
use super::{File, MAPPED, long_vector, written_by_the_packages};
use crate::common::abi::cpu;
use crate::support::{Scratch, alone, fails, weak_float};

#[test]
fn data_may_start_at_any_byte() {
    let (scratch, x) = (Scratch::new(), long_vector(MAPPED));
    for header_bytes in [80, 81, 82, 84] {
        let file = File::open(&scratch.file("x", &vector_file(header_bytes, &x))).unwrap();
        let loaded = file.tensor("x").unwrap();
        assert!(loaded.read().unwrap() == x.read().unwrap(), "{header_bytes}");
        assert_eq!(loaded.address().addr() % 4, 0);
    }
}

#[test]
fn a_large_tensor_is_mapped_and_not_copied() {
    alone(&[], || {
        let scratch = Scratch::new();
        for format in [FileFormat::Safetensors, FileFormat::Gguf, FileFormat::Npy] {
            let path = scratch.0.join("x");
            save(&path, Some(format), &[("", &long_vector(MAPPED))], &[]).unwrap();
            let x = File::open(&path).unwrap().tensor("").unwrap();
            assert_eq!(cpu().memory().in_use, 0);
            assert_eq!(x.slice(0, -1, i64::MAX, 1).unwrap().values(), [(MAPPED - 1) as f64]);
        }
    });
}

#[test]
fn a_file_of_five_gigabytes_opens_with_no_data_read() {
    const LARGE: u64 = 5 << 30;
    alone(&[], || {
        let scratch = Scratch::new();
        let header = format!(
            r#"{{"a":{{"dtype":"U8","shape":[{LARGE}],"data_offsets":[0,{LARGE}]}},
                "b":{{"dtype":"U8","shape":[],"data_offsets":[{LARGE},{}]}}}}"#,
            LARGE + 1
        );
        let start = with_header(&header, &[]);
        let path = scratch.file("x", &start);
        // The rest is a hole, which takes no disk.
        let sparse = fs::File::options().write(true).open(&path).unwrap();
        sparse.write_all_at(&[7, 8], start.len() as u64 + LARGE - 1).unwrap();
        let file = File::open(&path).unwrap();
        let a = file.tensor("a").unwrap();
        assert_eq!(cpu().memory().peak, 0);
        assert_eq!(a.slice(0, -2, i64::MAX, 1).unwrap().values(), [0.0, 7.0]);
        assert_eq!(file.tensor("b").unwrap().values(), [8.0]);
    });
}

#[test]
fn a_copy_survives_the_truncation_of_its_file() {
    let scratch = Scratch::new();
    for (length, flags) in [(MAPPED, TENON_FILE_COPY), (MAPPED - 100, 0)] {
        let x = long_vector(length);
        let path = scratch.file("x", &vector_file(80, &x));
        let loaded = File::open_with(&path, flags, 0).unwrap().tensor("x").unwrap();
        scratch.file("x", &[]);
        assert!(loaded.read().unwrap() == x.read().unwrap());
    }
    fails(File::open_with(&scratch.0, 4, 0), Argument, "unknown bits 0x4");
}

#[test]
fn a_write_reaches_neither_the_file_nor_another_load() {
    let scratch = Scratch::new();
    for length in [2, MAPPED] {
        let content = vector_file(80, &long_vector(length));
        let path = scratch.file(&format!("{length}"), &content);
        let file = File::open(&path).unwrap();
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
    for length in [2, MAPPED] {
        let path = scratch.file("x", &vector_file(80, &long_vector(length)));
        let file = File::open(&path).unwrap();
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
fn a_file_that_shrinks_after_it_is_opened_is_an_error() {
    let scratch = Scratch::new();
    for length in [1000, MAPPED] {
        let content = vector_file(80, &long_vector(length));
        let file = File::open(&scratch.file("x", &content)).unwrap();
        scratch.file("x", &content[..1000]);
        fails(file.tensor("x"), Io, "cut short since it was opened");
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
