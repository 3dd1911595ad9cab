//! Writes `include/tenon.h` and the Lisp's declarations from the Rust source. With `--check`, fails
//! if that would change either.

mod lisp;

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
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let root = here.join("../..");
    let config = cbindgen::Config::from_file(here.join("cbindgen.toml"))?;
    let bindings = cbindgen::Builder::new()
        .with_config(config)
        .with_src(root.join("src/lib.rs"))
        .generate()?;
    let mut generated = Vec::new();
    bindings.write(&mut generated);
    let header = tidy(&String::from_utf8(generated)?);
    let lisp = lisp::declarations(&header)?;

    for (name, text) in [("include/tenon.h", header), ("bindings/lisp/src/c-api.lisp", lisp)] {
        let path = root.join(name);
        if fs::read_to_string(&path).is_ok_and(|old| old == text) {
            continue;
        }
        if check {
            return Err(format!("{name} is out of date; run `make header`").into());
        }
        fs::write(path, text)?;
    }
    Ok(())
}

/// Makes the enums anonymous, since their values cross the ABI as `int32_t`, and drops the crate's
/// internal constants, which cbindgen takes for public.
fn tidy(header: &str) -> String {
    let is_internal = |item: &&str| {
        item.lines().any(|line| line.starts_with("#define ") && !line.starts_with("#define TENON_"))
    };
    let anonymous = |item: &str| match item.rsplit_once("} TENON") {
        Some((body, _)) if item.contains("typedef enum {") => {
            body.replace("typedef enum {", "enum {") + "};"
        }
        _ => item.to_string(),
    };
    header
        .split("\n\n")
        .filter(|item| !is_internal(item))
        .map(anonymous)
        .collect::<Vec<_>>()
        .join("\n\n")
}
