//! Tenon reads what the Python packages read, and they read back what it saves.

use std::fs;
use std::path::{Path, PathBuf};

use tenon::ffi::ErrorKind::*;
use tenon::ffi::{FileFormat, TENON_FILE_ALONE, ValueKind};

use super::saving::save;
use super::{File, Value, written_by_the_packages};
use crate::common::abi::{Tensor, cpu, text};
use crate::common::number::{ALL, DENSE};
use crate::support::{Scratch, fails, floats, python, weak_float};

fn hex(bytes: impl AsRef<[u8]>) -> String {
    let digits = bytes.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

fn tensor_line(name: &str, x: &Tensor) -> String {
    format!("tensor {} {} {:?} {}", hex(name), x.dtype(), x.shape(), hex(x.read().unwrap()))
}

fn leaves(value: &Value) -> String {
    let info = value.info();
    if info.kind == ValueKind::List as i32 {
        (0..info.length).map(|index| leaves(&value.item(index).unwrap())).collect()
    } else if info.kind == ValueKind::Text as i32 {
        format!(" text:{}", hex(value.text()))
    } else {
        let x = value.tensor().unwrap();
        format!(" {}:{}", x.dtype(), hex(x.read().unwrap()))
    }
}

fn key_line(key: &str, value: &Value) -> String {
    format!("key {}{}", hex(key), leaves(value))
}

/// All that a file holds, in the form of `describe_files.py`.
fn description(file: &File) -> Vec<String> {
    let tensor = |name: &String| match file.dtype(name) {
        Some(dtype) => {
            let x = file.tensor(name).unwrap();
            let shape = x.shape().iter().map(|&size| size as i64).collect();
            assert_eq!((dtype, file.shape(name)), (x.dtype(), shape));
            tensor_line(name, &x)
        }
        None => {
            let type_name = format!("{:?}, a type that Tenon lacks", file.type_name(name));
            fails(file.tensor(name), Unsupported, &type_name);
            format!("tensor {} lacking {:?} ", hex(name), file.shape(name))
        }
    };
    let (keys, names) = (file.keys(), file.names());
    assert!(keys.is_sorted() && names.is_sorted());
    let keys = keys.iter().map(|key| key_line(key, &file.value(key).unwrap()));
    keys.chain(names.iter().map(tensor)).collect()
}

fn described_by_the_packages(paths: &[PathBuf]) -> Vec<Vec<String>> {
    python("describe_files.py", &paths.iter().map(|path| path.as_os_str()).collect::<Vec<_>>());
    let read = |path: &PathBuf| fs::read_to_string(path.with_added_extension("txt")).unwrap();
    paths.iter().map(|path| read(path).lines().map(String::from).collect()).collect()
}

#[track_caller]
fn assert_same(path: &Path, mut ours: Vec<String>, theirs: &[String]) {
    ours.sort();
    for (ours, theirs) in ours.iter().zip(theirs) {
        assert!(ours == theirs, "{path:?} has\n{ours:.300}, and should have\n{theirs:.300}");
    }
    assert_eq!(ours.len(), theirs.len(), "{path:?}");
}

#[test]
fn every_file_has_what_its_own_package_reads() {
    let scratch = written_by_the_packages();
    let mut paths = vec![scratch.0.join("snapshot/model.safetensors.index.json")];
    let extensions = ["npy", "npz", "safetensors", "gguf"];
    let is_usual =
        |path: &PathBuf| extensions.iter().any(|&it| path.extension() == Some(it.as_ref()));
    paths.extend(fs::read_dir(&scratch.0).unwrap().map(|it| it.unwrap().path()).filter(is_usual));
    assert!(paths.len() > 50);
    for (path, theirs) in paths.iter().zip(described_by_the_packages(&paths)) {
        let extension = path.extension().unwrap().to_str().unwrap();
        // The name must not matter.
        let renamed = path.with_file_name("renamed.bin");
        fs::rename(path, &renamed).unwrap();
        let file = File::open_with(&renamed, TENON_FILE_ALONE, 0).unwrap();
        assert_same(path, description(&file), &theirs);
        let format = tenon::ffi::tenon_format_name(ask!(tenon_file_format(file.0)).unwrap());
        assert_eq!(text(format), extension.replace("json", "safetensors"));
    }
}

#[test]
fn a_gguf_is_the_same_in_parts_and_in_either_byte_order() {
    let scratch = written_by_the_packages();
    let described = |name: &str| description(&File::open(&scratch.0.join(name)).unwrap());
    assert_eq!(described("BIG.order"), described("LITTLE.order"));
    let tensors = |lines: &[String]| lines.iter().filter(|it| it.starts_with("tensor")).count();
    let whole = described("split-00001-of-00004.gguf");
    assert_eq!(whole, described("split-00003-of-00004.gguf"));
    let plain = described("plain.gguf");
    // Their metadata is drawn afresh, but has the same keys.
    assert_eq!(whole.len(), plain.len());
    assert_eq!(whole[whole.len() - tensors(&whole)..], plain[plain.len() - tensors(&plain)..]);
}

#[test]
fn a_lacking_type_is_named() {
    let scratch = written_by_the_packages();
    for (path, name, words) in [
        ("modèle 重み.safetensors", "float8_e4m3fn", "F8_E4M3"),
        ("plain.gguf", "IQ4_NL", "IQ4_NL"),
        ("stored.npz", "complex", "<c8 (complex)"),
        ("compressed.npz", "objects", "pickled Python objects"),
        ("unicode-field.npy", "", "[('重み', '<f4')] (structured)"),
    ] {
        fails(File::open(&scratch.0.join(path)).unwrap().tensor(name), Unsupported, words);
    }
}

/// Each dtype, and each kind of view. Two are larger than the pieces in which tensors are written.
fn tensors_to_save() -> Vec<(String, Tensor)> {
    let by_dtype = ALL.iter().map(|&dtype| {
        let shape: &[usize] = if DENSE.contains(&dtype) { &[1, 3] } else { &[2, 256] };
        (dtype.to_string(), floats(shape).cast(dtype).unwrap())
    });
    let others = [
        ("scalar", floats(&[])),
        ("weak", weak_float(1.5)),
        ("empty", floats(&[2, 0])),
        ("\"é\\重み\n", floats(&[3])),
        ("", floats(&[2, 3, 4]).transpose(&[2, 0, 1]).unwrap().slice(0, -1, -9, -2).unwrap()),
        ("long rows", floats(&[1, 2, 1]).broadcast(&[1, 2, 1_100_000]).unwrap()),
        ("many rows", floats(&[1100, 1]).broadcast(&[1100, 1000]).unwrap()),
    ];
    by_dtype.chain(others.map(|(name, x)| (name.into(), x))).collect()
}

#[test]
fn the_packages_read_back_what_is_saved() {
    use tenon::ffi::DType::*;
    let (scratch, tensors) = (written_by_the_packages(), tensors_to_save());
    let source = File::open(&scratch.0.join("aligned-4096.gguf")).unwrap();
    let mut any: Vec<_> =
        source.keys().into_iter().map(|it| (source.value(&it).unwrap(), it)).collect();
    any.push((Value::of_items(&[]).unwrap(), "no items".into()));
    let texts = [(Value::of_text("\"é\"\0\n".as_bytes()), "重み".to_string())];

    let (mut paths, mut expected) = (Vec::new(), Vec::new());
    let mut check = |name: String, tensors: &[(&str, &Tensor)], metadata: &[(Value, String)]| {
        let metadata: Vec<_> = metadata.iter().map(|(value, key)| (key.as_str(), value)).collect();
        paths.push(scratch.0.join(name));
        save(&paths[paths.len() - 1], None, tensors, &metadata).unwrap();
        let keys = metadata.iter().map(|(key, value)| key_line(key, value));
        expected.push(keys.chain(tensors.iter().map(|(name, x)| tensor_line(name, x))).collect());
    };
    let those = |fits: &dyn Fn(tenon::ffi::DType) -> bool| -> Vec<(&str, &Tensor)> {
        tensors.iter().filter(|it| fits(it.1.dtype())).map(|(name, x)| (name.as_str(), x)).collect()
    };
    let for_gguf = those(&|dtype| ![Bool, U8, U16, U32, U64].contains(&dtype));
    check("all.safetensors".into(), &those(&|dtype| DENSE.contains(&dtype)), &texts);
    check("all.gguf".into(), &for_gguf, &any);
    check("few.gguf".into(), &for_gguf[..3], &[]);
    check("nothing.safetensors".into(), &[], &[]);
    check("nothing.gguf".into(), &[], &texts);
    for (number, (_, x)) in those(&|it| DENSE.contains(&it) && it != Bf16).into_iter().enumerate() {
        check(format!("saved-{number}.npy"), &[("", x)], &[]);
    }
    for ((path, theirs), ours) in paths.iter().zip(described_by_the_packages(&paths)).zip(expected)
    {
        assert_same(path, ours, &theirs);
        assert_same(path, description(&File::open(path).unwrap()), &theirs);
    }
}

#[test]
fn true_is_saved_as_one() {
    let scratch = Scratch::new();
    let (path, x) = (scratch.0.join("x"), cpu().upload(tenon::ffi::DType::Bool, &[2], &[0, 7]));
    save(&path, Some(FileFormat::Npy), &[("", &x.unwrap())], &[]).unwrap();
    assert!(fs::read(path).unwrap().ends_with(b"\n\0\x01"));
}
