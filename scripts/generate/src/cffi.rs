//! Translates the generated header into CFFI declarations.
//!
//! cbindgen keeps its own description of the items private, so this reads the C that it writes. That
//! C has few forms, and anything outside them is an error, never left out.

use crate::lisp::symbol;

const PREAMBLE: &str = "\
;;;; The C API, as include/tenon.h declares it.
;;;; Generated from src/ffi by `make generate`: edit the Rust, not this file.

(in-package #:tenon.internal)
";

pub fn declarations(header: &str) -> Result<String, String> {
    let (mut defines, mut code) = (Vec::new(), String::new());
    for line in without_comments(header).lines() {
        if let Some((name, value)) =
            line.strip_prefix("#define ").and_then(|rest| rest.split_once(' '))
        {
            defines.push(constant(name, value)?);
        } else if !line.starts_with('#') && !line.contains("extern \"C\"") {
            code.extend([line, " "]);
        }
    }
    let mut forms = vec![defines.join("\n")];
    for statement in statements(&code) {
        forms.extend(
            translate(statement)
                .map_err(|cause| format!("can't translate `{statement}` to Lisp: {cause}"))?,
        );
    }
    Ok(format!("{PREAMBLE}\n{}\n", forms.join("\n\n")))
}

fn without_comments(text: &str) -> String {
    text.split("*/").map(|part| part.split_once("/*").map_or(part, |(code, _)| code)).collect()
}

/// Splits at the semicolons that are outside braces.
fn statements(code: &str) -> Vec<&str> {
    let mut depth = 0;
    let ends_statement = |letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ';' && depth == 0
    };
    code.split(ends_statement).map(str::trim).filter(|statement| !statement.is_empty()).collect()
}

fn items(list: &str, separator: char) -> impl Iterator<Item = &str> {
    list.split(separator).map(str::trim).filter(|item| !item.is_empty() && *item != "void")
}

fn translate(statement: &str) -> Result<Option<String>, String> {
    let form = if let Some(body) = statement.strip_prefix("enum {") {
        let member = |item: &str| {
            item.split_once(" = ")
                .ok_or("no value".into())
                .and_then(|(name, value)| constant(name, value))
        };
        items(body.trim_end_matches('}'), ',')
            .map(member)
            .collect::<Result<Vec<_>, _>>()?
            .join("\n")
    } else if let Some((fields, name)) =
        statement.strip_prefix("typedef struct {").and_then(|rest| rest.split_once('}'))
    {
        let name = symbol(name.trim());
        format!(
            "(cffi:defcstruct {name}{})\n(cffi:defctype {name} (:struct {name}))",
            members(fields, ';')?
        )
    } else if statement.starts_with("typedef struct ") {
        // An opaque type has no layout to declare.
        return Ok(None);
    } else if let Some(alias) = statement.strip_prefix("typedef ") {
        let (name, base) = match alias.split_once("(*").and_then(|(_, rest)| rest.split_once(')')) {
            Some((callback, _)) => (callback, ":pointer".into()),
            None => declarator(alias)?,
        };
        format!("(cffi:defctype {} {base})", symbol(name))
    } else {
        let (head, parameters) = statement
            .strip_suffix(')')
            .and_then(|rest| rest.split_once('('))
            .ok_or("not a function")?;
        let (name, result) = declarator(head)?;
        let short = symbol(name.trim_start_matches("tenon_"));
        format!("(define-c-function (\"{name}\" %{short}) {result}{})", members(parameters, ',')?)
    };
    Ok(Some(form))
}

fn constant(name: &str, value: &str) -> Result<String, String> {
    let value: i128 = value
        .trim()
        .parse()
        .map_err(|_| format!("{name} is {value}, which is not a decimal integer"))?;
    Ok(format!("(defconstant +{}+ {value})", symbol(name.trim_start_matches("TENON_"))))
}

/// Fields or parameters, each on a line of its own.
fn members(list: &str, separator: char) -> Result<String, String> {
    items(list, separator)
        .map(|item| declarator(item).map(|(name, kind)| format!("\n  ({} {kind})", symbol(name))))
        .collect()
}

/// Splits a text such as `const int64_t *shape` into the name and its CFFI type.
fn declarator(text: &str) -> Result<(&str, String), String> {
    let (kind, name) =
        text.split_at(text.rfind([' ', '*']).ok_or_else(|| format!("{text} has no type"))? + 1);
    if !name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') {
        return Err(format!("{name} is not a plain name"));
    }
    Ok((name, cffi_type(kind.trim())?))
}

fn cffi_type(kind: &str) -> Result<String, String> {
    Ok(match kind.strip_suffix('*').map(str::trim) {
        Some("const char") => "utf-8-string".into(),
        Some(target) => match target.trim_start_matches("const ") {
            "void" | "char *const" => ":pointer".into(),
            target => format!("(:pointer {})", cffi_type(target)?),
        },
        None => match kind {
            "bool" | "char" | "double" | "float" | "void" => format!(":{kind}"),
            "size_t" | "int32_t" | "int64_t" | "uint8_t" | "uint32_t" | "uint64_t" => {
                format!(":{}", kind.trim_end_matches("_t"))
            }
            _ if kind.starts_with("tenon_") => symbol(kind),
            _ => return Err(format!("the type {kind} is unknown")),
        },
    })
}
