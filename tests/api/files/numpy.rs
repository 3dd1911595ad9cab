//! `.npy` files written by hand, and `.npz` archives that are damaged or not NumPy's.

use std::fs;

use tenon::ffi::ErrorKind::*;
use tenon::ffi::TENON_FILE_MAP;

use super::{File, written_by_the_packages};
use crate::support::{Scratch, fails};

/// Its data is the bytes 1 to 6.
fn npy(dict: &str) -> Vec<u8> {
    let length = (dict.len() as u32).to_le_bytes();
    [b"\x93NUMPY\x02\0", &length[..], dict.as_bytes(), &[1, 2, 3, 4, 5, 6]].concat()
}

#[test]
fn other_writers_forms_of_a_header_are_read() {
    let scratch = Scratch::new();
    for dict in [
        "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }  \n",
        "{'descr': u'<u1', 'fortran_order': True, 'shape': (2L, 3L), }\n",
        r#"{"shape":(2,3,),"fortran_order":True,"descr":"u1"}"#,
    ] {
        let file = File::open(&scratch.file("x", &npy(dict))).unwrap();
        let x = file.tensor("").unwrap();
        assert_eq!((x.shape(), x.values()), (vec![2, 3], vec![1.0, 3.0, 5.0, 2.0, 4.0, 6.0]));
    }
}

#[test]
fn a_header_that_lies_is_refused() {
    let scratch = Scratch::new();
    let open = |content: &[u8]| File::open(&scratch.file("x", content));
    let dict = |descr: &str, shape: &str| {
        npy(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"))
    };
    fails(open(&dict("'u1'", "(7,)")), Format, "cut short");
    fails(open(&dict("'f8'", "(4294967296, 4294967296)")), Format, "cut short");
    for shape in ["(-1,)", "(99999999999999999999,)", "(1 2)", "6", "(6,), 'more': 1"] {
        fails(open(&dict("'u1'", shape)), Format, "invalid header");
    }
    fails(open(&dict(&"[".repeat(1 << 20), "()")), Format, "invalid header");
    fails(open(&npy("{'descr': '\\")), Format, "a string that ends");
    fails(open(&npy("{'descr': 'u1', 'shape': ()}")), Format, "fortran_order");
    fails(open(b"\x93NUMPY\x04\0\0\0\0\0"), Format, "version 4.0");
    fails(open(b"\x93NUMPY\x02\0\xff\xff\xff\xff"), Format, "the limit is");
    let deep = open(&dict("'u1'", "(1, 1, 1, 1, 1, 1, 1, 1, 6)")).unwrap();
    assert_eq!(deep.shape("").len(), 9);
    fails(deep.tensor(""), Shape, "a rank of 9");
}

#[test]
fn another_kind_of_archive_is_named_for_what_it_is() {
    let scratch = written_by_the_packages();
    let open = |name: &str| File::open(&scratch.0.join(name));
    fails(open("checkpoint.zip"), Format, "a PyTorch checkpoint");
    fails(open("documents.zip"), Format, "no NumPy array");
    fails(open("bzip2.zip"), Format, "\"x.npy\" that is compressed by the method");
    assert_eq!(open("mixed.zip").unwrap().names(), ["d/x"]);
}

#[test]
fn no_damage_to_an_archive_gives_wrong_values() {
    let scratch = written_by_the_packages();
    for name in ["one-stored.npz", "one-compressed.npz"] {
        let (content, mut refused) = (fs::read(scratch.0.join(name)).unwrap(), 0);
        for (at, bit) in (0..content.len()).flat_map(|at| [(at, 1), (at, 128)]) {
            let mut damaged = content.clone();
            damaged[at] ^= bit;
            let file = File::open(&scratch.file("damaged", &damaged));
            match file.and_then(|file| file.tensor("x")) {
                Ok(x) => assert_eq!(x.values(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0], "byte {at}"),
                Err(error) => {
                    assert_ne!(error.status, Internal as i32, "byte {at}: {error:?}");
                    refused += 1;
                }
            }
        }
        assert!(refused > content.len());
    }
}

#[test]
fn a_large_stored_array_is_checked_whether_it_is_mapped_or_not() {
    let scratch = written_by_the_packages();
    let mut content = fs::read(scratch.0.join("long-stored.zip")).unwrap();
    let load = |content: &[u8], flags| {
        File::open_with(&scratch.file("x", content), flags, 0).unwrap().tensor("x")
    };
    for flags in [0, TENON_FILE_MAP] {
        assert!(load(&content, flags).unwrap().read().unwrap() == [7; 1 << 20]);
    }
    content[1 << 20] ^= 1;
    for flags in [0, TENON_FILE_MAP] {
        fails(load(&content, flags), Format, "\"x\" that is damaged: it fails its checksum (CRC");
    }
}

#[test]
fn a_small_archive_cannot_ask_for_much() {
    let scratch = written_by_the_packages();
    let long = File::open_with(&scratch.0.join("long.npz"), 0, 1_000_000).unwrap();
    fails(long.tensor("arr_1"), Format, "expands to 3000128 bytes; the limit is 1000000");
    assert_eq!(long.tensor("arr_0").unwrap().shape(), [200_000]);

    let content = fs::read(scratch.0.join("one-compressed.npz")).unwrap();
    let record = content.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
    let (end, mut boastful) = (content.len() - 22, content.clone());
    boastful[record + 24..][..4].copy_from_slice(&0xf000_0000u32.to_le_bytes());
    fails(File::open(&scratch.file("x", &boastful)), Format, "claims to get 4026531840 bytes");

    // One member, which the directory lists a hundred times.
    let (directory, mut tail) = (content[record..end].repeat(100), content[end..].to_vec());
    tail[8..12].copy_from_slice(&[100, 0, 100, 0]);
    tail[12..16].copy_from_slice(&(directory.len() as u32).to_le_bytes());
    let repeated = [&content[..record], &directory, &tail].concat();
    fails(File::open(&scratch.file("x", &repeated)), Format, "members overlap");
}

#[test]
fn a_thread_with_a_small_stack_can_inflate() {
    let scratch = written_by_the_packages();
    let path = scratch.0.join("long.npz");
    let work = move || File::open(&path).unwrap().tensor("arr_0").unwrap().shape();
    let thread = std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap();
    assert_eq!(thread.join().unwrap(), [200_000]);
}
