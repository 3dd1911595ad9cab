//! The header's declarations, for Lisp's CFFI.

use crate::declarations::{Declaration, Type, Typed};
use crate::lisp::symbol;

const PREAMBLE: &str = "\
;;;; The C API, as include/tenon.h declares it.
;;;; Generated from src/ffi by `make generate`: edit the Rust, not this file.

(in-package #:tenon.internal)
";

pub fn declarations(all: &[Declaration]) -> String {
    format!("{PREAMBLE}\n{}\n", all.iter().map(form).collect::<Vec<_>>().join("\n\n"))
}

fn form(declaration: &Declaration) -> String {
    match declaration {
        Declaration::Constants(all) => {
            let define =
                |(name, value): &(String, _)| format!("(defconstant +{}+ {value})", symbol(name));
            all.iter().map(define).collect::<Vec<_>>().join("\n")
        }
        Declaration::Struct(name, fields) => {
            let (name, fields) = (symbol(name), members(fields));
            format!("(cffi:defcstruct {name}{fields})\n(cffi:defctype {name} (:struct {name}))")
        }
        Declaration::Alias(it) => {
            format!("(cffi:defctype {} {})", symbol(&it.name), cffi_type(&it.kind))
        }
        Declaration::Callback(it, _) => format!("(cffi:defctype {} :pointer)", symbol(&it.name)),
        Declaration::Function(Typed { name, kind }, parameters) => {
            let (short, result) = (symbol(name.trim_start_matches("tenon_")), cffi_type(kind));
            format!("(define-c-function (\"{name}\" %{short}) {result}{})", members(parameters))
        }
    }
}

/// Fields or parameters, each on a line of its own.
fn members(all: &[Typed]) -> String {
    all.iter().map(|it| format!("\n  ({} {})", symbol(&it.name), cffi_type(&it.kind))).collect()
}

fn cffi_type(kind: &Type) -> String {
    match kind {
        Type::Void => ":void".into(),
        Type::Text => "utf-8-string".into(),
        Type::Plain(name) => format!(":{name}"),
        Type::Named(name) => symbol(name),
        Type::Pointer(target) if matches!(**target, Type::Void | Type::Text) => ":pointer".into(),
        Type::Pointer(target) => format!("(:pointer {})", cffi_type(target)),
    }
}
