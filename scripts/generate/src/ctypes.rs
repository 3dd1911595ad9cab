//! The header's declarations, for Python's ctypes.

use crate::declarations::{Declaration, Type, Typed};

const PREAMBLE: &str = r#""""The C API, as include/tenon.h declares it. Constants and types lack its prefix."""
# Generated from src/ffi by `make generate`: edit the Rust, not this file.
# fmt: off
# ruff: noqa: E501

import ctypes as c
from typing import Any


class Sized(c.Structure):
    """Sets its own `struct_size`."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(c.sizeof(self), **fields)

"#;

pub fn declarations(all: &[Declaration]) -> String {
    let (mut text, mut functions) = (PREAMBLE.to_owned(), String::new());
    for declaration in all {
        match declaration {
            Declaration::Constants(all) => {
                text += "\n";
                text.extend(all.iter().map(|(name, value)| format!("{name} = {value}\n")));
            }
            Declaration::Struct(name, fields) => {
                let field =
                    |it: &Typed| format!("        (\"{}\", {}),\n", it.name, ctype(&it.kind));
                let fields: String = fields.iter().map(field).collect();
                text +=
                    &format!("\nclass {}(Sized):\n    _fields_ = (\n{fields}    )\n", class(name));
            }
            Declaration::Alias(it) => {
                text += &format!("\n{} = {}\n", class(&it.name), ctype(&it.kind))
            }
            Declaration::Callback(it, parameters) => {
                let types = signature(it, parameters);
                text += &format!("\n{} = c.CFUNCTYPE({types})\n", class(&it.name));
            }
            Declaration::Function(it, parameters) => {
                functions += &format!("    \"{}\": [{}],\n", it.name, signature(it, parameters));
            }
        }
    }
    text += "\n# The type of each function's result, and then those of its parameters.\n";
    format!("{text}FUNCTIONS: dict[str, list[Any]] = {{\n{functions}}}\n")
}

/// `tenon_rope_options` is `RopeOptions`.
fn class(name: &str) -> String {
    name.split('_').skip(1).map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

fn signature(result: &Typed, parameters: &[Typed]) -> String {
    let all = [result].into_iter().chain(parameters);
    all.map(|it| ctype(&it.kind)).collect::<Vec<_>>().join(", ")
}

fn ctype(kind: &Type) -> String {
    match kind {
        Type::Void => "None".into(),
        Type::Text => "c.c_char_p".into(),
        Type::Plain(name) if name == "size" => "c.c_size_t".into(),
        Type::Plain(name) => format!("c.c_{name}"),
        Type::Named(name) => class(name),
        Type::Pointer(target) if matches!(**target, Type::Void) => "c.c_void_p".into(),
        Type::Pointer(target) => format!("c.POINTER({})", ctype(target)),
    }
}
