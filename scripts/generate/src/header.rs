//! `include/tenon.h`: cbindgen's reading of `src/ffi/`, with the dtypes and ops of the two tables.

use std::error::Error;
use std::path::Path;

use tenon_dtypes::DType;
use tenon_table::ROWS;

use crate::prose::{summary, wrapped};

pub fn text(root: &Path) -> Result<String, Box<dyn Error>> {
    let mut config = cbindgen::Config::from_file(root.join("scripts/generate/cbindgen.toml"))?;
    let dtypes = DType::all().map(|it| (it.doc().concat(), it.to_string(), it as i32));
    let ops = ROWS.iter().map(|row| (summary(row), format!("op_{}", row.name), row.op as i32));
    let ranges = "unary ops from 1, binary ops from 64, reductions from 128, and from 192 those \
        that have a function of their own and are named only in capability queries";
    config.after_includes = Some(
        enumeration("The values of `tenon_dtype`.", dtypes)
            + "\n"
            + &enumeration(&format!("The values of `tenon_op`: {ranges}."), ops),
    );
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let builder = builder.with_src(root.join("crates/base/src/error.rs"));
    let mut generated = Vec::new();
    builder.generate()?.write(&mut generated);
    Ok(tidy(&String::from_utf8(generated)?))
}

/// Each member is a doc, a name and a number.
fn enumeration(doc: &str, members: impl Iterator<Item = (String, String, i32)>) -> String {
    let comment = |doc: &str, indent: &str| match doc.trim() {
        "" => String::new(),
        doc => format!("{indent}/**\n{}\n{indent} */\n", wrapped(doc, &format!("{indent} * "))),
    };
    let member = |(doc, name, number): (String, String, i32)| {
        format!("{}  TENON_{} = {number},\n", comment(&doc, "  "), name.to_uppercase())
    };
    format!("\n{}enum {{\n{}}};", comment(doc, ""), members.map(member).collect::<String>())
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
