//! Settings from the environment, and the log that one of them turns on.

use std::io::Write;

use crate::error::{Result, error, quoted};

/// The parsed value of a variable, or `None` if it is unset or blank. `valid` says in words what
/// `parse` accepts. `parse` sees the value trimmed and in lower case.
pub fn setting<T>(name: &str, valid: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let value = std::env::var_os(name).unwrap_or_default();
    let value = value.to_string_lossy();
    if value.trim().is_empty() {
        return Ok(None);
    }
    let parsed = parse(&value.trim().to_ascii_lowercase());
    parsed.map(Some).ok_or_else(|| error!(Argument, "{name} is {}; use {valid}", quoted(&value)))
}

pub fn switch(name: &str) -> Result<Option<bool>> {
    setting(name, "one of 0, off, 1, on", |value| match value {
        "0" | "off" => Some(false),
        "1" | "on" => Some(true),
        _ => None,
    })
}

/// As [`log`], where a start has already refused a `TENON_LOG` that makes no sense.
pub fn note(line: std::fmt::Arguments) {
    let _ = log(line);
}

/// Writes a line to standard error if `TENON_LOG` asks for it.
pub fn log(line: std::fmt::Arguments) -> Result<()> {
    if switch("TENON_LOG")? == Some(true) {
        let _deferred = super::cancel::defer();
        // A host may have closed standard error, which is no reason to fail its call.
        let _ = writeln!(std::io::stderr(), "tenon: {line}");
    }
    Ok(())
}
