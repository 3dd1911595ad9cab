//! The C++ binding's enums, and its function for each op.

use tenon_dtypes::DType;
use tenon_table::{Attribute, Family, Operand, Preset, ROWS, Row, Wrapper};

use crate::prose::{NOTICE, doc, identifier, wrapped};

fn file(about: &str, include: &str, body: &str) -> String {
    let start = format!("// {about}\n// {NOTICE}\n#pragma once\n\n#include {include}\n");
    format!("{start}\nnamespace tenon {{\n\n{body}\n}} // namespace tenon\n")
}

pub fn enums() -> String {
    let member = |name: &str, c: &str| format!("    {name} = TENON_{},\n", c.to_uppercase());
    let dtype = |it: DType| member(&it.to_string().replace("bool", "boolean"), &it.to_string());
    let op = |row: &Row| member(identifier(row), &format!("op_{}", row.name));
    let body = format!(
        "enum class DType : tenon_dtype {{\n{}}};\n\nenum class Op : tenon_op {{\n{}}};\n",
        DType::all().map(dtype).collect::<String>(),
        ROWS.iter().map(op).collect::<String>()
    );
    file("Dtypes and ops as typed enums.", "<tenon.h>", &body)
}

/// The plugin can't ask ggml for its types' names, since a host need not export any of ggml.
pub fn ggml_types() -> String {
    let row = |it: DType| Some(format!("    {{{}, DType::{it}}},\n", it.ggml_number()?));
    let body = format!(
        "struct SharedType {{\n    int ggml_number;\n    DType dtype;\n}};\n\n\
         inline constexpr SharedType shared_types[] = {{\n{}}};\n",
        DType::all().filter_map(row).collect::<String>()
    );
    let text = file("The dtypes that ggml has too.", "<tenon.hpp>", &body);
    text.replace("crates/table", "crates/dtypes")
        .replace("namespace tenon", "namespace tenon::ggml")
}

pub fn ops() -> String {
    let rows = ROWS.iter().filter(|row| row.wrapper == Wrapper::Generated);
    let body = rows.map(function).collect::<Vec<_>>().join("\n");
    file(
        "A function for each op. `{}` leaves out an optional operand.",
        "\"../families.hpp\"",
        &body,
    )
}

fn operand(it: &Operand) -> String {
    let kind = if it.takes_number { "Operand" } else { "Tensor" };
    format!("const {kind} &{}{}", it.name, if it.is_optional { " = {}" } else { "" })
}

fn attribute(&Attribute { name, default }: &Attribute) -> String {
    match default {
        Preset::Integer(value) => format!("int64_t {name} = {value}"),
        Preset::Real(value) => format!("double {name} = {value:e}"),
        Preset::False => format!("bool {name} = false"),
    }
}

fn function(row: &Row) -> String {
    let name = identifier(row);
    let mut parameters: Vec<_> = row.operands.iter().map(operand).collect();
    parameters.extend(row.attributes.iter().map(attribute));
    let body = match row.family {
        Family::Unary => format!("unary(Op::{name}, x, out)"),
        Family::Binary => format!("binary(Op::{name}, a, b, out)"),
        Family::Reduce => {
            parameters.push("const Axes &axes = {}, bool keep_dims = false".into());
            format!("reduce(Op::{name}, x, axes, keep_dims, out)")
        }
        Family::Other => {
            let handles = row.operands.iter().map(|it| format!(", {}.handle()", it.name));
            let rest = row.attributes.iter().map(|it| format!(", {}", it.name));
            format!("detail::compute(out, tenon_{name}{})", handles.chain(rest).collect::<String>())
        }
    };
    let (doc, parameters) = (wrapped(&doc(row, "axes"), "/// "), parameters.join(", "));
    format!(
        "{doc}\ninline Tensor {name}({parameters}, Into out = {{}}) {{\n    return {body};\n}}\n"
    )
}
