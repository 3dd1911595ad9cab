//! Safetensors files: good ones from the `safetensors` package, and the bad ones that people meet.

use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::*;

use crate::common::abi::{Result, Tensor, c_text, cpu, listed_text};
use crate::common::number::DENSE;
use crate::support::{Scratch, alone, fails, floats, python, weak_float};

/// Enough f32 values to be mapped rather than copied.
const MAPPED: usize = 100_000;

struct File(u64);

impl File {
    fn open(path: &Path) -> Result<Self> {
        ask!(tenon_file_open(CString::new(path.as_os_str().as_bytes()).unwrap().as_ptr())).map(Self)
    }

    fn names(&self) -> Vec<String> {
        let name = |index| {
            listed_text(&|text, room, size| {
                call!(tenon_file_name(self.0, index, text.cast(), room, size))
            })
        };
        (0..ask!(tenon_file_count(self.0)).unwrap()).map(name).collect()
    }

    fn tensor(&self, name: &str) -> Result<Tensor> {
        make!(tenon_file_tensor(self.0, c_text(name).as_ptr(), cpu().0))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        call!(tenon_file_free(self.0)).unwrap();
    }
}

fn written_by_the_package(scratch: &Scratch) -> PathBuf {
    let path = scratch.0.join("modèle 重み.bin");
    python("write_safetensors.py", &[path.as_os_str()]);
    path
}

fn with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// One f32 vector called "x", after a header that is padded to `header_bytes`.
fn vector_file(header_bytes: usize, x: &Tensor) -> Vec<u8> {
    let (length, data) = (x.shape()[0], x.read().unwrap());
    let header = format!(
        r#"{{"x":{{"dtype":"F32","shape":[{length}],"data_offsets":[0,{}]}}}}"#,
        data.len()
    );
    assert!(header.len() <= header_bytes);
    with_header(&format!("{header:header_bytes$}"), &data)
}

#[test]
fn a_file_from_the_safetensors_package_loads() {
    let scratch = Scratch::new();
    let file = File::open(&written_by_the_package(&scratch)).unwrap();
    let others =
        [("scalar", &[][..]), ("empty", &[0, 3]), ("large", &[300, 400]), ("poids.é.重み", &[2])];
    let by_dtype = DENSE.iter().map(|&dtype| (dtype.to_string(), dtype, &[2, 3][..]));
    let mut names = vec!["fp8".to_string()];
    for (name, dtype, shape) in
        by_dtype.chain(others.map(|(name, shape)| (name.into(), F32, shape)))
    {
        let (x, expected) = (file.tensor(&name).unwrap(), cpu().counting(dtype, shape));
        assert_eq!((x.dtype(), x.shape()), (dtype, shape.into()), "{name}");
        assert!(x.read().unwrap() == expected.read().unwrap(), "{name}");
        names.push(name);
    }
    names.sort();
    assert_eq!(file.names(), names);

    fails(file.tensor("fp8"), Unsupported, "is F8_E4M3, a type that Tenon lacks");
    fails(file.tensor("__metadata__"), Argument, "has no tensor named \"__metadata__\"");
    fails(ask!(tenon_file_name(file.0, names.len(), std::ptr::null_mut(), 0)), Index, "index is");
}

#[test]
fn data_may_start_at_any_byte() {
    let scratch = Scratch::new();
    let pair = cpu().tensor(F32, &[2], &[1.5, -2.0]);
    let large = floats(&[MAPPED]);
    for (header_bytes, x) in [(57, &pair), (80, &large), (81, &large), (82, &large), (84, &large)] {
        let file =
            File::open(&scratch.file(&format!("{header_bytes}"), &vector_file(header_bytes, x)));
        let loaded = file.unwrap().tensor("x").unwrap();
        assert!(loaded.cast(F64).unwrap().values() == x.values(), "{header_bytes}");
        assert_eq!(loaded.address().addr() % 4, 0);
    }
}

#[test]
fn a_large_tensor_is_mapped_and_not_copied() {
    alone(&[], || {
        let scratch = Scratch::new();
        let file = File::open(&scratch.file("x", &vector_file(80, &floats(&[MAPPED])))).unwrap();
        let x = file.tensor("x").unwrap();
        assert_eq!((cpu().memory().in_use, x.values()[MAPPED - 1]), (0, (MAPPED - 1) as f64));
    });
}

#[test]
fn a_write_reaches_neither_the_file_nor_another_load() {
    let scratch = Scratch::new();
    for length in [2, MAPPED] {
        let content = vector_file(80, &floats(&[length]));
        let path = scratch.file(&format!("{length}"), &content);
        let file = File::open(&path).unwrap();
        let (written, earlier) = (file.tensor("x").unwrap(), file.tensor("x").unwrap());
        call!(tenon_assign(weak_float(9.0).0, written.0)).unwrap();
        let later = file.tensor("x").unwrap();
        assert_eq!([&written, &earlier, &later].map(|x| x.values()[1]), [9.0, 1.0, 1.0]);
        drop((written, file));
        assert!(fs::read(&path).unwrap() == content);
    }
}

#[test]
fn tensors_outlive_the_handle_and_the_file() {
    let scratch = Scratch::new();
    for length in [2, MAPPED] {
        let path = scratch.file("x", &vector_file(80, &floats(&[length])));
        let file = File::open(&path).unwrap();
        let (x, stale) = (file.tensor("x").unwrap(), file.0);
        drop(file);
        fs::remove_file(&path).unwrap();
        assert!(x.values() == floats(&[length]).values());
        fails(ask!(tenon_file_count(stale)), Handle, "no live file");
        fails(call!(tenon_file_free(stale)), Handle, "no live file");
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused_wherever_the_cut() {
    let (scratch, content) = (Scratch::new(), vector_file(64, &floats(&[4])));
    fails(File::open(&scratch.file("cut", &[])), Format, "is empty");
    for length in 1..content.len() {
        fails(File::open(&scratch.file("cut", &content[..length])), Format, "cut short");
    }
}

#[test]
fn a_file_that_shrinks_after_it_is_opened_is_an_error() {
    let (scratch, content) = (Scratch::new(), vector_file(80, &floats(&[MAPPED])));
    let file = File::open(&scratch.file("x", &content)).unwrap();
    scratch.file("x", &content[..1000]);
    fails(file.tensor("x"), Io, "cut short since it was opened");
}

#[test]
fn what_is_not_a_file_is_an_io_error() {
    let scratch = Scratch::new();
    fails(File::open(&scratch.0.join("absent")), Io, "absent\": No such file");
    fails(File::open(&scratch.0), Io, "is a folder");
    let pipe = scratch.0.join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    fails(File::open(&pipe), Io, "not a regular file");
}

#[test]
fn a_file_of_another_kind_is_named_for_what_it_is() {
    let scratch = Scratch::new();
    let impostors: [(&[u8], &str); 6] = [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><title>Not found</title>", "an HTML or XML page"),
        (b"{\"architectures\": []}", "JSON text"),
        (b"PK\x03\x04 and the rest of an archive", "a zip archive"),
        (b"\x80\x02 and the rest of a pickle", "a Python pickle"),
        (&[0; 100], "unknown format"),
    ];
    for (content, words) in impostors {
        fails(File::open(&scratch.file("model.safetensors", content)), Format, words);
    }
}

#[test]
fn a_header_that_lies_is_refused() {
    let scratch = Scratch::new();
    let open = |header: &str| File::open(&scratch.file("x", &with_header(header, &[0; 8])));
    let entry = |shape: &str, offsets: &str| {
        format!(r#"{{"dtype":"F32","shape":{shape},"data_offsets":{offsets}}}"#)
    };
    let one = |shape, offsets| open(&format!(r#"{{"x":{}}}"#, entry(shape, offsets)));
    for (shape, offsets) in [
        ("[3]", "[0,8]"),
        ("[-2]", "[0,8]"),
        ("[2]", "[8,0]"),
        ("[4294967296,4294967296]", "[0,0]"),
    ] {
        fails(one(shape, offsets), Format, "invalid header");
    }
    fails(one("[1099511627776]", "[0,4398046511104]"), Format, "cut short");
    fails(
        open(&format!(r#"{{"x":{0},"y":{0}}}"#, entry("[2]", "[0,8]"))),
        Format,
        "invalid header",
    );
    fails(open("{not JSON}"), Format, "invalid header");
    fails(File::open(&scratch.file("x", b"\0\0\0\0\0\x01\0\0{}")), Format, "the limit is");
    fails(one("[1,1,1,1,1,1,1,1,2]", "[0,8]").unwrap().tensor("x"), Shape, "a rank of 9");
}
