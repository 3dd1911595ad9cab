//! Writes every file that follows from the op table, the dtype table and `src/ffi/`: the C header,
//! each binding's declarations and ops, and the list in `docs/ops.md`. With `--check`, fails if that
//! would change one.

mod cffi;
mod cpp;
mod ctypes;
mod declarations;
mod header;
mod lisp;
mod manual;
mod prose;
mod python;

use std::error::Error;
use std::fs;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let check = match std::env::args().nth(1).as_deref() {
        None => false,
        Some("--check") => true,
        Some(other) => {
            return Err(format!("unknown argument {other}; the only one is --check").into());
        }
    };
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let header = header::text(&root)?;
    let declarations = declarations::parse(&header)?;
    let files = [
        ("bindings/cpp/include/tenon/generated/enums.hpp", cpp::enums()),
        ("bindings/cpp/include/tenon/generated/ops.hpp", cpp::ops()),
        ("bindings/ggml/generated/types.hpp", cpp::ggml_types()),
        ("bindings/lisp/src/generated/c-api.lisp", cffi::declarations(&declarations)),
        ("bindings/lisp/src/generated/op-names.lisp", lisp::names()),
        ("bindings/lisp/src/generated/ops.lisp", lisp::ops()),
        ("bindings/python/tenon/generated/c_api.py", ctypes::declarations(&declarations)),
        ("bindings/python/tenon/generated/ops.py", python::ops()),
        ("docs/ops.md", manual::with_ops(&fs::read_to_string(root.join("docs/ops.md"))?)?),
        ("include/tenon.h", header),
    ];
    for (name, text) in files {
        let path = root.join(name);
        if fs::read_to_string(&path).is_ok_and(|old| old == text) {
            continue;
        }
        if check {
            return Err(format!("{name} is out of date; run `make generate`").into());
        }
        fs::write(path, text)?;
    }
    Ok(())
}
