//! No layer imports from one above it. `src/lib.rs` lists them from the top down.

use std::fs;
use std::path::Path;

/// The first name of each path that `text` starts from the crate's root, which is `depth` modules up.
fn roots(text: &str, depth: usize) -> Vec<&str> {
    let starts = ["crate::".into(), "super::".repeat(depth)];
    let paths = starts.iter().flat_map(|start| text.split(start.as_str()).skip(1));
    let name = |path| str::split(path, |it: char| !it.is_alphanumeric() && it != '_').next();
    let mut names = Vec::new();
    for path in paths {
        names.extend(name(path));
        let mut open = 0;
        for (at, letter) in path.char_indices() {
            open += i32::from(letter == '{') - i32::from(letter == '}');
            match (open, letter) {
                (..=0, _) => break,
                (1, '{' | ',') => names.extend(name(path[at + 1..].trim_start())),
                _ => {}
            }
        }
    }
    names
}

/// `path` is a module's file or folder, without the extension.
fn check(path: &Path, depth: usize, above: &[&str]) {
    let file = if path.is_dir() { path.join("mod.rs") } else { path.with_extension("rs") };
    let text = fs::read_to_string(&file).unwrap();
    let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    for root in roots(&code.join("\n"), depth) {
        assert!(!above.contains(&root), "{} uses {root}, a layer above it", file.display());
    }
    for inner in path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
        if inner != file && (inner.is_dir() || inner.extension() == Some("rs".as_ref())) {
            check(&inner.with_extension(""), depth + 1, above);
        }
    }
}

#[test]
fn every_form_of_import_is_seen() {
    let text = "use crate::a::b; use crate::{c::{d, e},\n f}; super::g(); super::super::h::I";
    let names = roots(text, 2).into_iter().filter(|name| !name.is_empty());
    assert_eq!(names.collect::<Vec<_>>(), ["a", "c", "f", "h"]);
}

#[test]
fn imports_go_one_way() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let text = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declared = |line| str::trim_start_matches(line, "pub ").strip_prefix("mod ");
    let layers: Vec<_> = text.lines().filter_map(|it| declared(it)?.strip_suffix(';')).collect();
    assert_eq!(layers.first(), Some(&"ffi"));
    for (level, layer) in layers.iter().enumerate() {
        check(&source.join(layer), 1, &layers[..level]);
    }
}
