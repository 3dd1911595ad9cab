//! GGUF files, written by hand.

use std::fs;

use tenon::ffi::ErrorKind::*;
use tenon::ffi::TENON_FILE_ALONE;

use super::{File, written_by_the_packages};
use crate::support::{Scratch, fails};

const U32: u32 = 4;
const TEXT: u32 = 8;
const LIST: u32 = 9;

fn text(text: &[u8]) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text].concat()
}

fn pair(key: &str, kind: u32, value: &[u8]) -> Vec<u8> {
    [&text(key.as_bytes()), &kind.to_le_bytes()[..], value].concat()
}

fn list_head(kind: u32, count: u64) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &count.to_le_bytes()].concat()
}

fn tensor(name: &[u8], sizes: &[u64], kind: u32, offset: u64) -> Vec<u8> {
    let mut bytes = [text(name), (sizes.len() as u32).to_le_bytes().into()].concat();
    bytes.extend(sizes.iter().flat_map(|size| size.to_le_bytes()));
    [&bytes, &kind.to_le_bytes()[..], &offset.to_le_bytes()].concat()
}

fn header(pairs: &[Vec<u8>], tensors: &[Vec<u8>]) -> Vec<u8> {
    let counts = [tensors.len(), pairs.len()].map(|count| (count as u64).to_le_bytes());
    [b"GGUF\x03\0\0\0".into(), counts.concat(), pairs.concat(), tensors.concat()].concat()
}

#[test]
fn the_data_starts_at_the_next_multiple_of_the_alignment() {
    let scratch = Scratch::new();
    for (alignment, start) in [(64u32, 192), (24, 144), (130, 130), (1, 130)] {
        let alignment = pair("general.alignment", U32, &alignment.to_le_bytes());
        let mut content = header(&[alignment], &[tensor(&[b'x'; 41], &[1], 0, 0)]);
        assert_eq!(content.len(), 130);
        content.resize(start, 0xff);
        content.extend(1.5f32.to_le_bytes());
        let file = File::open(&scratch.file("x", &content)).unwrap();
        assert_eq!(file.tensor(&"x".repeat(41)).unwrap().values(), [1.5]);
    }
}

#[test]
fn a_header_that_lies_is_refused() {
    let scratch = Scratch::new();
    let open = |pairs: &[Vec<u8>], tensors: &[Vec<u8>]| {
        File::open(&scratch.file("x", &[header(pairs, tensors), vec![0; 200]].concat()))
    };
    let nested = |depth: usize| [list_head(LIST, 1).repeat(depth - 1), list_head(U32, 0)].concat();
    assert_eq!(open(&[pair("k", LIST, &nested(32))], &[]).unwrap().keys(), ["k"]);
    for (pair, words) in [
        (pair("k", LIST, &nested(33)), "limit of 32"),
        (pair("k", LIST, &nested(100_000)), "limit of 32"),
        (pair("k", TEXT, &u64::MAX.to_le_bytes()), "cut short"),
        (pair("k", LIST, &list_head(U32, 1 << 62)), "cut short"),
        (pair("k", LIST, &list_head(TEXT, 1 << 40)), "cut short"),
        (pair("k", 13, &[]), "unknown type 13"),
        (pair("k\0", U32, &[0; 4]), "a NUL in the metadata key"),
        (pair("general.alignment", U32, &[0; 4]), "no whole number above 0"),
        (pair("general.alignment", TEXT, &text(b"32")), "no whole number above 0"),
        (pair("split.count", U32, &[0xff; 4]), "the limit is 4096"),
    ] {
        fails(open(&[pair], &[]), Format, words);
    }
    for (tensor, words) in [
        (tensor(b"x", &[1 << 32, 1 << 32], 0, 0), "cut short"),
        (tensor(b"x", &[1], 0, u64::MAX - 3), "cut short"),
        (tensor(b"x", &[1 << 63, 0], 0, 0), "past 2^63 - 1"),
        (tensor(b"x", &[1; 65], 0, 0), "over 64 axes"),
        (tensor(b"x", &[16, 2], 2, 0), "not whole blocks of 32"),
        (tensor(b"x", &[], 2, 0), "not whole blocks of 32"),
        (tensor(b"caf\xe9", &[1], 0, 0), "not UTF-8: \"caf\\xe9\""),
    ] {
        fails(open(&[], &[tensor]), Format, words);
    }
    let x = tensor(b"x", &[1], 0, 0);
    fails(open(&[], &[x.clone(), x.clone()]), Format, "\"x\" twice");
    let newest = [tensor(b"q", &[64], 42, 0), tensor(b"f", &[1], 43, 0)];
    let file = open(&[], &newest).unwrap();
    assert_eq!(["q", "f"].map(|name| file.type_name(name)), ["Q2_0", "F8_E4M3"]);
    let file = open(&[], &[x, tensor(b"y", &[1], 99, 0)]).unwrap();
    fails(file.tensor("y"), Unsupported, "GGML type 99");
    assert_eq!(file.tensor("x").unwrap().values(), [0.0]);

    let changed = |at: usize, byte| {
        let mut content = header(&[], &[]);
        content[at] = byte;
        File::open(&scratch.file("x", &content))
    };
    fails(changed(4, 1), Format, "GGUF version 1");
    fails(changed(15, 0xff), Format, "the limit is 1048576");
    fails(changed(8, b'{'), Format, "cut short");
}

#[test]
fn a_huge_header_is_refused_before_it_is_read() {
    let scratch = Scratch::new();
    let path = scratch.file("x", &header(&[pair("k", LIST, &list_head(TEXT, 1 << 24))], &[]));
    fs::File::options().write(true).open(&path).unwrap().set_len(1 << 30).unwrap();
    fails(File::open(&path), Format, "the limit is 100000000");
}

#[test]
fn the_parts_of_a_split_file_share_the_limit_on_headers() {
    let scratch = Scratch::new();
    let parts = [0u32, 1].map(|number| {
        let pairs = [
            pair("split.no", U32, &number.to_le_bytes()),
            pair("split.count", U32, &2u32.to_le_bytes()),
            pair("k", TEXT, &[10_000_000u64, 95_000_000][number as usize].to_le_bytes()),
        ];
        let path =
            scratch.file(&format!("x-0000{}-of-00002.gguf", number + 1), &header(&pairs, &[]));
        fs::File::options().write(true).open(&path).unwrap().set_len(1 << 27).unwrap();
        path
    });
    fails(File::open(&parts[0]), Format, "the limit is 100000000");
}

#[test]
fn the_parts_of_a_split_file_must_all_be_there() {
    let scratch = written_by_the_packages();
    let part = |number| scratch.0.join(format!("split-0000{number}-of-00004.gguf"));
    let renamed = scratch.file("model.gguf", &fs::read(part(2)).unwrap());
    fails(File::open(&renamed), Format, "only if its name ends in -00002-of-00004.gguf");
    assert_eq!(File::open_with(&renamed, TENON_FILE_ALONE, 0).unwrap().names().len(), 14);
    fs::rename(part(3), part(4)).unwrap();
    fails(File::open(&part(1)), Io, "split-00003-of-00004.gguf\" can't be read");
    fs::rename(renamed, part(3)).unwrap();
    fails(File::open(&part(1)), Format, "00003-of-00004.gguf\" is not part 3");
}
