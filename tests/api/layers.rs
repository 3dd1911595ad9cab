//! Imports go one way. No layer imports from one above it (`src/lib.rs` lists them from the top down),
//! and no two modules of one parent import from each other, directly or through others.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The first name of each path in `text` that begins with one of `starts`, with groups opened.
fn names_after<'a>(text: &'a str, starts: &[String]) -> Vec<&'a str> {
    let paths = starts.iter().flat_map(|start| text.match_indices(start.as_str()));
    let paths = paths.filter(|(at, _)| !text[..*at].ends_with("::"));
    let paths = paths.map(|(at, start)| &text[at + start.len()..]);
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

/// The modules in a folder, as paths with no extension.
fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let modules = entries.filter(|it| it.is_dir() || it.extension() == Some("rs".as_ref()));
    let is_own = |it: &PathBuf| it.ends_with("mod") || it.ends_with("lib");
    modules.map(|it| it.with_extension("")).filter(|it| !is_own(it)).collect()
}

fn name_of(module: &Path) -> String {
    module.file_name().unwrap().to_str().unwrap().into()
}

/// What `module` and those in it name in the module `parent`, which is `depth` modules up.
fn imports(module: &Path, parent: &str, depth: usize) -> BTreeSet<String> {
    let file = if module.is_dir() { module.join("mod.rs") } else { module.with_extension("rs") };
    let text = fs::read_to_string(file).unwrap();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = code.collect::<Vec<_>>().join("\n");
    let own = names_after(&code, &[format!("{parent}::"), "super::".repeat(depth)]);
    let inner = children(module).into_iter().flat_map(|it| imports(&it, parent, depth + 1));
    own.into_iter().map(String::from).chain(inner).collect()
}

type Graph = BTreeMap<String, BTreeSet<String>>;

/// The part of a graph that lies on a cycle, or between two.
fn cycles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.retain(|name, used| {
            used.retain(|other| other != name && before.contains_key(other));
            !used.is_empty() && before.values().any(|used| used.contains(name))
        });
        if graph == before {
            return graph;
        }
    }
}

/// The cycles among the modules of `folder`, which is the module `path`, and of those in it.
fn cycles_under(folder: &Path, path: &str) -> Vec<String> {
    let modules = children(folder);
    let graph = cycles(modules.iter().map(|it| (name_of(it), imports(it, path, 1))).collect());
    let own = (!graph.is_empty()).then(|| format!("in {}: {graph:?}", folder.display()));
    let inner = modules.iter().flat_map(|it| cycles_under(it, &format!("{path}::{}", name_of(it))));
    own.into_iter().chain(inner).collect()
}

#[test]
fn every_form_of_import_is_seen() {
    let text = "use crate::a::b; use crate::{c::{d, e},\n f}; super::g(); super::super::h::I";
    let names = |depth| names_after(text, &["crate::".into(), "super::".repeat(depth)]);
    assert_eq!(names(2).join(" ").split_whitespace().collect::<Vec<_>>(), ["a", "c", "f", "h"]);
    assert!(names(1).contains(&"g") && !names(1).contains(&"h"));
}

#[test]
fn a_cycle_through_others_is_seen() {
    let found = |edges: &[(&str, &str)]| {
        let node =
            |&(name, used): &(&str, &str)| (name.into(), used.chars().map(String::from).collect());
        cycles(edges.iter().map(node).collect()).into_keys().collect::<String>()
    };
    assert_eq!(found(&[("a", "b"), ("b", "c"), ("c", "de"), ("d", "b"), ("e", "")]), "bcd");
    assert_eq!(found(&[("a", "abc"), ("b", "c"), ("c", "x")]), "");
}

#[test]
fn no_layer_imports_from_above() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let text = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declared = |line| str::trim_start_matches(line, "pub ").strip_prefix("mod ");
    let layers: Vec<_> = text.lines().filter_map(|it| declared(it)?.strip_suffix(';')).collect();
    assert_eq!(layers.first(), Some(&"ffi"));
    for (level, layer) in layers.iter().enumerate() {
        let used = imports(&source.join(layer), "crate", 1);
        let above = layers[..level].iter().find(|&&above| used.contains(above));
        assert_eq!(above, None, "{layer} uses a layer above it");
    }
}

#[test]
fn no_modules_import_from_each_other() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let crates = [root.into()].into_iter().chain(children(&root.join("crates")));
    let found: Vec<_> = crates.flat_map(|it| cycles_under(&it.join("src"), "crate")).collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
}
