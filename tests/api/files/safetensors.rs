//! Safetensors files and shard indexes, written by hand.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::*;

use super::File;
use crate::common::abi::{Tensor, cpu};
use crate::support::{Scratch, fails, floats};

pub fn with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// One f32 vector called "x", after a header that is padded to `header_bytes`.
pub fn vector_file(header_bytes: usize, x: &Tensor) -> Vec<u8> {
    let (length, data) = (x.shape()[0], x.read().unwrap());
    let header = format!(
        r#"{{"x":{{"dtype":"F32","shape":[{length}],"data_offsets":[0,{}]}}}}"#,
        data.len()
    );
    assert!(header.len() <= header_bytes);
    with_header(&format!("{header:header_bytes$}"), &data)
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
    fails(open(r#"{"x":[]}"#), Format, "needs an object");
    fails(open(&format!(r#"{{"x":{{"y":{}"#, "[".repeat(1 << 20))), Format, "limit of 32");
    let empty = entry("[0]", "[0,0]");
    fails(open(&format!(r#"{{"x":{empty},"\u0078":{empty}}}"#)), Format, "\"x\" twice");
    fails(open(&format!(r#"{{"x\u0000":{empty}}}"#)), Format, "a NUL in the tensor");
    fails(open(r#"{"x":{"dtype":"F32"}}"#), Format, "lacks a dtype, a shape or two offsets");
    fails(one("[0,4294967296,4294967296]", "[0,0]").unwrap().tensor("x"), Shape, "multiply");
}

#[test]
fn other_writers_forms_of_a_header_are_read() {
    let scratch = Scratch::new();
    let header = r#" {"__metadata__": null,
        "\ud83d\ude00\/": {"data_offsets": [0, 1], "shape": [], "more": [{}], "dtype": "U8"},
        "new": {"dtype": "F3", "shape": [8], "data_offsets": [1, 4]}}"#;
    let file = File::open(&scratch.file("x", &with_header(header, &[7, 0, 0, 0]))).unwrap();
    assert_eq!(file.tensor("😀/").unwrap().values(), [7.0]);
    fails(file.tensor("new"), Unsupported, "\"F3\"");
    fails(file.tensor("__metadata__"), Argument, "has no tensor named \"__metadata__\"");
    fails(ask!(tenon_file_name(file.0, 2, std::ptr::null_mut(), 0)), Index, "index is 2");
}

#[test]
fn metadata_is_any_json_within_the_limit_on_nesting() {
    let scratch = Scratch::new();
    let open = |value: &str| {
        let header = format!(r#"{{"__metadata__":{{"k": {value} }}}}"#);
        File::open(&scratch.file("x", &with_header(&header, &[]))).map(|it| it.value("k").unwrap())
    };
    let nested = |depth| "[".repeat(depth) + r#""\"[\\""# + &"]".repeat(depth);
    assert_eq!(open(&nested(30)).unwrap().text(), nested(30).as_bytes());
    fails(open(&nested(31)), Format, "limit of 32");
    let number = |text| open(text).unwrap().tensor().unwrap();
    assert_eq!(number("18446744073709551615").read().unwrap(), [0xff; 8]);
    assert_eq!(number("1e999").values(), [f64::INFINITY]);
    for bad in [r#""\ud800""#, r#""\x""#, "01", "[1,]", "NaN", "1}} {{", r#"1,"k":1"#] {
        fails(open(bad), Format, "");
    }
}

#[test]
fn a_length_may_look_like_another_kind_of_file() {
    let (scratch, x) = (Scratch::new(), cpu().tensor(F32, &[2], &[1.5, -2.0]));
    for start in [*b"{\0", *b"<\0", *b"PK", [0x80, 2], [0x1f, 0x8b], [57, 0]] {
        let content = vector_file(u16::from_le_bytes(start).into(), &x);
        let file = File::open(&scratch.file("x", &content)).unwrap();
        assert_eq!(file.tensor("x").unwrap().values(), [1.5, -2.0]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_header_that_does_not_fit_in_memory_is_an_error() {
    // With one arena, the limit also binds the test's thread.
    crate::support::alone(&[("MALLOC_ARENA_MAX", "1")], || {
        let scratch = Scratch::new();
        let entry = |i| format!(r#""{i}\n":{{"dtype":"U8","shape":[0],"data_offsets":[0,0]}}"#);
        let entries = (0..100_000).map(entry).collect::<Vec<_>>().join(",");
        let escaped = "\\n0123456789abcde".repeat(200_000);
        let header = format!(r#"{{"__metadata__":{{"k":"{escaped}"}},{entries}}}"#);
        drop((entries, escaped));
        let path = scratch.file("x", &with_header(&header, &[]));
        drop(header);
        let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
        // SAFETY: this only asks for a number.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        let used = page * pages.split(' ').next().unwrap().parse::<u64>().unwrap();
        let refusals = (1..100).map_while(|step| {
            super::saving::set_limit(libc::RLIMIT_AS as _, used + (step << 20));
            let outcome = File::open(&path);
            super::saving::set_limit(libc::RLIMIT_AS as _, libc::RLIM_INFINITY);
            outcome.is_err().then(|| fails(outcome, Memory, "needs more memory"))
        });
        assert!((5..99).contains(&refusals.count()));
    });
}

#[test]
fn an_index_names_only_files_in_its_folder() {
    let scratch = Scratch::new();
    std::fs::create_dir_all(scratch.0.join("model/sub")).unwrap();
    let shard = vector_file(64, &floats(&[2]));
    let outside = scratch.file("outside", &shard);
    scratch.file("model/sub/a", &shard);
    scratch.file("model/pointer", b"version https://git-lfs.github.com/spec/v1\n");
    let open = |name: &str, file: &str| {
        let index = format!("\u{feff}{{\r\n\t\"weight_map\": {{\"{name}\": \"{file}\"}}\r\n}}\r\n");
        File::open(&scratch.file("model/index", index.as_bytes()))
    };
    assert_eq!(open("x", "./sub/a").unwrap().tensor("x").unwrap().values(), [0.0, 1.0]);
    for file in ["../outside", "sub/../../outside", outside.to_str().unwrap(), "", ".", "a\\u0000"]
    {
        fails(open("x", file), Format, "which is no file in its folder");
    }
    fails(open("y", "sub/a"), Format, "a\" lacks \"y\", which");
    fails(open("x", "absent"), Io, "absent\" can't be read: No such file");
    fails(open("x", "sub"), Io, "is a folder");
    fails(open("x", "index"), Format, "is not a safetensors file");
    fails(open("x", "pointer"), Format, "pointer\" is not a file of tensors: it is a Git LFS");
    fails(open("x", "sub/a\", "), Format, "at line 2 column");
}
