//! The table of ops in `docs/ops.md`.

use tenon_table::{Attribute, Family, Preset, ROWS, Row, Shaped, Yields};

use crate::prose::summary;

const START: &str = "<!-- ops -->\n";
const END: &str = "<!-- end of ops -->";

/// `page` with the table written again between its marks.
pub fn with_ops(page: &str) -> Result<String, String> {
    let around =
        page.split_once(START).and_then(|(head, rest)| Some((head, rest.split_once(END)?.1)));
    let (head, tail) = around.ok_or("docs/ops.md has lost the marks around its table of ops")?;
    let rows: String = ROWS.iter().map(line).collect();
    Ok(format!("{head}{START}\n| Op | Dtype | Result |\n|---|---|---|\n{rows}\n{END}{tail}"))
}

fn line(row: &Row) -> String {
    let operands =
        row.operands.iter().map(|it| it.name.to_string() + if it.is_optional { "?" } else { "" });
    let attribute = |&Attribute { name, default }| match default {
        Preset::Integer(value) => format!("{name}={value}"),
        Preset::Real(value) => format!("{name}={value:e}"),
        Preset::False => format!("{name}=false"),
    };
    let mut arguments: Vec<_> = operands.chain(row.attributes.iter().map(attribute)).collect();
    if row.family == Family::Reduce {
        arguments.push("axes=all, keep_dims=false".into());
    }
    if row.wrapper == tenon_table::Wrapper::ByHand {
        arguments.push("..".into());
    }
    let dtype = match row.yields {
        Yields::Common => "common",
        Yields::Number => "common, not bool",
        Yields::WidenedBool => "common; bool gives i8",
        Yields::Float => "float",
        Yields::Total => "total",
        Yields::Bool | Yields::Order => "bool",
        Yields::Index => "i64",
        Yields::Given if row.shaped == Shaped::Asked || row.operands.len() > 1 => "as asked",
        Yields::Given => "as stored",
    };
    format!("| `{}({})` | {dtype} | {} |\n", row.name, arguments.join(", "), summary(row))
}
