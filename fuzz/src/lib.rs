//! What must hold of each parser, on any bytes. Only the parsers are built, and no kernel.
#![allow(dead_code, unused_imports)]

#[path = "../../src/formats/parse/mod.rs"]
mod parse;
#[path = "../../src/sys"]
mod sys {
    pub mod fallible;
    pub mod heap;
}
use tenon_base::{self as tensor, error};

use std::collections::BTreeSet;

use error::{ErrorKind, Result};
use parse::json::Json;
use parse::{Budget, Listing, Source, Value};

/// The input is all there and small, so the only right refusal is of its format.
fn parsed<T>(bytes: &[u8], parser: impl FnOnce(Source, &mut Budget) -> Result<T>) -> Option<T> {
    let source = Source { bytes: &bytes, size: bytes.len() as u64 };
    let outcomes = (parse::detect::content(source), parser(source, &mut Budget::default()));
    for error in [outcomes.0.as_ref().err(), outcomes.1.as_ref().err()].into_iter().flatten() {
        assert_eq!(error.kind(), ErrorKind::Format, "{}", error.message());
        assert!(!error.message().contains('\0'), "a message is a C string");
    }
    outcomes.1.ok()
}

/// A list is its items, and can be made again from them.
fn check_value(value: &Value) {
    let _ = (value.text(), value.numbers(), value.whole_number());
    if let Some((_, count @ 1..)) = value.list() {
        let items: Vec<_> = (0..count).map(|index| value.item(index).unwrap()).collect();
        items.iter().for_each(check_value);
        let again = Value::from_items(&items.iter().collect::<Vec<_>>()).unwrap();
        assert_eq!(again.encoded(), value.encoded());
    }
}

/// The loader relies on each tensor's bytes being in the file, and as many as its shape needs.
fn check_listing(bytes: &[u8], parser: fn(Source, &mut Budget) -> Result<Listing>) {
    let Some(listing) = parsed(bytes, parser) else { return };
    listing.metadata.iter().for_each(|(_, value)| check_value(value));
    for entry in &listing.entries {
        let room = entry.member.map_or(bytes.len() as u64, |member| member.bytes);
        assert!(entry.offset.checked_add(entry.bytes).unwrap() <= room);
        assert!(listing.entry(&entry.name).is_some());
        if let Some(dtype) = entry.dtype {
            let empty = entry.shape.contains(&0);
            let count = if empty { 0 } else { entry.shape.iter().product::<usize>() };
            assert_eq!(entry.bytes as usize, count / dtype.item_elements() * dtype.item_bytes());
        }
        if let Some(member) = entry.member {
            let mut data = vec![0; entry.bytes as usize];
            parsed(bytes, |source, _| member.read(source, entry.offset, &mut data));
        }
    }
}

pub fn safetensors(bytes: &[u8]) {
    check_listing(bytes, parse::safetensors::list);
}

pub fn gguf(bytes: &[u8]) {
    check_listing(bytes, parse::gguf::list);
}

pub fn npy(bytes: &[u8]) {
    check_listing(bytes, parse::npy::list);
}

pub fn npz(bytes: &[u8]) {
    check_listing(bytes, parse::npz::list);
}

/// This also checks that our way of driving serde_json finds the keys that its own tree has.
pub fn index(bytes: &[u8]) {
    for place in parsed(bytes, parse::index::read).map_or(Vec::new(), |index| index.places) {
        assert!(!place.file.starts_with('/') && place.file.split('/').all(|step| step != ".."));
    }
    let mut keys = BTreeSet::new();
    let ours = Json::parse(bytes, "", |json| {
        json.object(&mut |key, json| json.value().map(|_| _ = keys.insert(key)))
    });
    match (ours, serde_json::from_slice::<serde_json::Map<_, _>>(bytes)) {
        (Ok(()), Ok(tree)) => assert!(keys.iter().eq(tree.keys())),
        (Err(error), Ok(_)) => assert!(error.message().contains("nests"), "{}", error.message()),
        // A tree also refuses huge numbers, and lone surrogates in the values that we pass over.
        _ => {}
    }
}
