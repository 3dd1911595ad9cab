//! The Lisp binding's function for each op, and the names that its package exports for them.

use tenon_table::{Attribute, Family, Operand, Preset, ROWS, Row, Wrapper};

use crate::prose::{NOTICE, doc, wrapped};

pub fn symbol(name: &str) -> String {
    name.to_lowercase().replace('_', "-")
}

pub fn names() -> String {
    let names: Vec<_> = ROWS.iter().map(|row| format!("#:{}", symbol(row.name))).collect();
    format!(";;;; The ops, for package.lisp to export.\n;;;; {NOTICE}\n\n({})\n", names.join("\n "))
}

pub fn ops() -> String {
    let rows = ROWS.iter().filter(|row| row.wrapper == Wrapper::Generated);
    let functions: String = rows.map(function).collect();
    format!(
        ";;;; A function for each op.\n;;;; {NOTICE}\n\n(in-package #:tenon.internal)\n{functions}"
    )
}

/// Lisp writes code in a docstring in capitals, where the table has backquotes.
fn docstring(row: &Row) -> String {
    let part = |(i, part): (usize, &str)| {
        if i % 2 == 1 { symbol(part).to_uppercase() } else { part.into() }
    };
    let text: String = doc(row, "axis").split('`').enumerate().map(part).collect();
    wrapped(&format!("  \"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")), "")
}

fn keyword(&Attribute { name, default }: &Attribute) -> String {
    match default {
        Preset::Integer(value) => format!("({} {value}) ", symbol(name)),
        Preset::Real(value) => {
            format!("({} {}) ", symbol(name), format!("{value:e}").replace('e', "d"))
        }
        Preset::False => format!("{} ", symbol(name)),
    }
}

fn function(row: &Row) -> String {
    let name = symbol(row.name);
    let operands = |optional| {
        let chosen = row.operands.iter().filter(|it| it.is_optional == optional);
        chosen.map(|it| symbol(it.name) + " ").collect::<String>()
    };
    let mut keywords = operands(true) + &row.attributes.iter().map(keyword).collect::<String>();
    let body = match row.family {
        Family::Unary => format!("(unary +op-{name}+ x into)"),
        Family::Binary => format!("(binary +op-{name}+ a b into)"),
        Family::Reduce => {
            keywords += "axis keep-dims ";
            format!("(reduction +op-{name}+ x axis keep-dims into)")
        }
        Family::Other => {
            let argument = |it: &Operand| match it.is_optional {
                true => format!("(:optional {}) ", symbol(it.name)),
                false => symbol(it.name) + " ",
            };
            let rest = row.attributes.iter().map(|it| symbol(it.name) + " ");
            let arguments: String = row.operands.iter().map(argument).chain(rest).collect();
            format!("(call %{name} {arguments}(:into into))")
        }
    };
    let (required, doc) = (operands(false), docstring(row));
    format!("\n(defun tenon:{name} ({required}&key {keywords}into)\n{doc}\n  {body})\n")
}
