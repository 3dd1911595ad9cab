//! The one error type. The C boundary turns it into a status and a message.

use std::fmt;

/// The statuses of a failed call. `tenon_last_error` has the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum ErrorKind {
    /// A NULL, an unknown enum, an op of another family, a buffer of the wrong size, or an `into`
    /// that is read-only or overlaps itself.
    Argument = 1,
    /// A handle that is not a live one of that kind, or a view of revoked memory.
    Handle = 2,
    /// Shapes or axes that don't fit the op, or a last axis that is not whole blocks.
    Shape = 3,
    /// Dtypes that don't fit the op, or an integer scalar that doesn't fit the dtype.
    Dtype = 4,
    /// Operands on two backends.
    Backend = 5,
    /// An index out of range.
    Index = 6,
    /// Past this backend's capabilities.
    Unsupported = 7,
    /// The backend can't be used here.
    Unavailable = 8,
    /// An allocation failed, or would pass the memory limit.
    Memory = 9,
    /// The device's driver failed.
    Device = 10,
    /// A file can't be read or written.
    Io = 11,
    /// A file's content is wrong.
    Format = 12,
    /// A caught panic, which is always a bug in Tenon.
    Internal = 13,
}

/// Boxed, so that a `Result` stays small on the paths that succeed.
#[derive(Clone, Debug)]
pub struct Error(Box<(ErrorKind, String)>);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: fmt::Arguments) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }
}

/// `error!(Shape, "...")` builds an [`Error`].
#[macro_export]
macro_rules! make_error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an error unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($kind, $($message)+));
        }
    }};
}

pub use {ensure, make_error as error};

/// A user's text as it goes into a message: in quotes, with control characters escaped, and
/// shortened in the middle so that it can't push the cause out of the message.
pub fn quoted(text: &str) -> String {
    const KEPT_BYTES: usize = 120;
    if text.len() <= 2 * KEPT_BYTES {
        return format!("{text:?}");
    }
    let head = &text[..text.floor_char_boundary(KEPT_BYTES)];
    let tail = &text[text.ceil_char_boundary(text.len() - KEPT_BYTES)..];
    format!("{:?}", format!("{head}...{tail}"))
}

/// `items`, separated by commas.
pub fn listed<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
