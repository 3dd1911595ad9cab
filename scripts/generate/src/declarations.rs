//! Reads the declarations back from the generated header, for the bindings that can't include it.
//!
//! cbindgen keeps its own description of the items private, so this reads the C that it writes. That
//! C has few forms, and anything outside them is an error, never left out.

pub enum Type {
    Void,
    /// `const char *`.
    Text,
    /// One of C's own, less any `_t`: `int64`, `size`, `double`.
    Plain(String),
    /// One that the header declares.
    Named(String),
    Pointer(Box<Type>),
}

/// A field, a parameter, or a function and its result.
pub struct Typed {
    pub name: String,
    pub kind: Type,
}

pub enum Declaration {
    /// An enum's members, or all of the `#define`s. The names lack `TENON_`.
    Constants(Vec<(String, i128)>),
    Struct(String, Vec<Typed>),
    Alias(Typed),
    Callback(Typed, Vec<Typed>),
    Function(Typed, Vec<Typed>),
}

pub fn parse(header: &str) -> Result<Vec<Declaration>, String> {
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
    let mut all = vec![Declaration::Constants(defines)];
    for text in statements(&code) {
        all.extend(declaration(text).map_err(|cause| format!("can't read `{text}`: {cause}"))?);
    }
    Ok(all)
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

fn declaration(statement: &str) -> Result<Option<Declaration>, String> {
    Ok(Some(if let Some(body) = statement.strip_prefix("enum {") {
        let member = |item: &str| {
            let (name, value) = item.split_once(" = ").ok_or("no value")?;
            constant(name, value)
        };
        let members = items(body.trim_end_matches('}'), ',').map(member);
        Declaration::Constants(members.collect::<Result<_, _>>()?)
    } else if let Some((fields, name)) =
        statement.strip_prefix("typedef struct {").and_then(|rest| rest.split_once('}'))
    {
        Declaration::Struct(name.trim().into(), members(fields, ';')?)
    } else if statement.starts_with("typedef struct ") {
        // An opaque type has no layout to declare.
        return Ok(None);
    } else if let Some(alias) = statement.strip_prefix("typedef ") {
        if alias.contains("(*") {
            let (head, parameters) = signature(&alias.replacen("(*", "", 1).replacen(')', "", 1))?;
            Declaration::Callback(head, parameters)
        } else {
            Declaration::Alias(typed(alias)?)
        }
    } else {
        let (head, parameters) = signature(statement)?;
        Declaration::Function(head, parameters)
    }))
}

fn constant(name: &str, value: &str) -> Result<(String, i128), String> {
    let unread = |_| format!("{name} is {value}, which is not a decimal integer");
    Ok((name.trim_start_matches("TENON_").into(), value.trim().parse().map_err(unread)?))
}

fn signature(text: &str) -> Result<(Typed, Vec<Typed>), String> {
    let (head, parameters) =
        text.strip_suffix(')').and_then(|rest| rest.split_once('(')).ok_or("not a function")?;
    Ok((typed(head)?, members(parameters, ',')?))
}

fn members(list: &str, separator: char) -> Result<Vec<Typed>, String> {
    items(list, separator).map(typed).collect()
}

/// From a text such as `const int64_t *shape`.
fn typed(text: &str) -> Result<Typed, String> {
    let (kind, name) =
        text.split_at(text.rfind([' ', '*']).ok_or_else(|| format!("{text} has no type"))? + 1);
    if !name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') {
        return Err(format!("{name} is not a plain name"));
    }
    Ok(Typed { name: name.into(), kind: type_of(kind)? })
}

fn type_of(text: &str) -> Result<Type, String> {
    let text = text.trim().trim_end_matches("const");
    Ok(match text.strip_suffix('*').map(str::trim) {
        Some("const char") => Type::Text,
        Some(target) => Type::Pointer(Box::new(type_of(target)?)),
        None => match text.trim_start_matches("const ") {
            "void" => Type::Void,
            name @ ("bool" | "char" | "double" | "float" | "size_t" | "int32_t" | "int64_t"
            | "uint8_t" | "uint32_t" | "uint64_t") => {
                Type::Plain(name.trim_end_matches("_t").into())
            }
            name if name.starts_with("tenon_") => Type::Named(name.into()),
            name => return Err(format!("the type {name} is unknown")),
        },
    })
}
