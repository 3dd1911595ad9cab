//! The Python binding's function for each op.

use tenon_table::{Attribute, Family, Operand, Preset, ROWS, Row, Wrapper};

use crate::prose::{NOTICE, doc, identifier, wrapped};

const IMPORTS: &str = "\
from .._ffi import Axes, axes_of, int64
from .._tensor import Operand, Tensor, compute, operand, optional
from . import c_api
";

pub fn ops() -> String {
    let rows = || ROWS.iter().filter(|row| row.wrapper == Wrapper::Generated);
    let names = rows().flat_map(|row| [Some(identifier(row)), alias(row)]).flatten();
    let names: String = names.map(|name| format!("    \"{name}\",\n")).collect();
    let functions: String = rows().map(function).collect();
    let start = format!(
        "\"\"\"A function for each op.\"\"\"\n# {NOTICE}\n# fmt: off\n# ruff: noqa: E501\n"
    );
    format!("{start}\n{IMPORTS}\n__all__ = [\n{names}]\n{functions}")
}

fn alias(row: &Row) -> Option<&'static str> {
    row.standard_name.filter(|name| *name != identifier(row))
}

/// Its parameter, and what is passed on to C.
fn operand(&Operand { name, takes_number, is_optional, .. }: &Operand) -> (String, String) {
    let kind = if takes_number { "Operand" } else { "Tensor" };
    match is_optional {
        true => (format!("{name}: {kind} | None = None"), format!("optional({name})")),
        false => (format!("{name}: {kind}"), format!("operand({name})")),
    }
}

fn attribute(&Attribute { name, default }: &Attribute) -> (String, String) {
    match default {
        Preset::Integer(value) => (format!("{name}: int = {value}"), format!("int64({name})")),
        Preset::Real(value) => (format!("{name}: float = {value:e}"), format!("float({name})")),
        Preset::False => (format!("{name}: bool = False"), name.into()),
    }
}

fn function(row: &Row) -> String {
    let name = identifier(row);
    let (mut parameters, mut arguments): (Vec<_>, Vec<_>) =
        row.operands.iter().map(operand).chain(row.attributes.iter().map(attribute)).unzip();
    let op = format!("c_api.OP_{}", row.name.to_uppercase());
    let callee = match row.family {
        Family::Unary => format!("\"unary\", {op}"),
        Family::Binary => format!("\"binary\", {op}"),
        Family::Reduce => {
            parameters.push("axis: Axes = None, keepdims: bool = False".into());
            arguments.push("*axes_of(axis), keepdims".into());
            format!("\"reduce\", {op}")
        }
        Family::Other => format!("\"{}\"", row.name),
    };
    let doc = doc(row, "axis").replace("keep_dims", "keepdims").replace('\\', "\\\\");
    let doc = wrapped(&format!("\"\"\"{}\"\"\"", doc.replace('"', "\\\"")), "    ");
    let (parameters, arguments) = (parameters.join(", "), arguments.join(", "));
    let head = format!("def {name}({parameters}, *, into: Tensor | None = None) -> Tensor:");
    let alias = alias(row).map_or(String::new(), |alias| format!("\n\n{alias} = {name}\n"));
    format!("\n\n{head}\n{doc}\n    return compute(into, {callee}, {arguments})\n{alias}")
}
