//! JSON through `serde_json`, with no tree built and within our limits.
//!
//! `serde_json` aborts when an allocation fails. So it hands us each value as a slice of the text,
//! which takes no memory, and what we keep we copy fallibly. Each level that is looked into is read
//! once more, and a header has three.

use std::fmt;

use serde_core::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{MAX_DEPTH, Value};
use crate::error::{Error, ErrorKind, Result, ensure, error, quoted};
use crate::sys::fallible;
use crate::tensor::DType;

/// The text of one value.
#[derive(Clone, Copy)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    /// Gives `read` the one object that `bytes` must hold. A fault in it is reported after `lead`.
    pub fn parse<T>(
        bytes: &'a [u8],
        lead: &str,
        read: impl FnOnce(Self) -> Result<T>,
    ) -> Result<T> {
        let whole = || {
            let text = str::from_utf8(bytes).map_err(|cause| match cause.error_len() {
                Some(_) => error!(Format, "is not UTF-8 at byte {}", cause.valid_up_to()),
                None => error!(Format, "is cut short inside a character"),
            })?;
            check_depth(bytes)?;
            read(Self(text))
        };
        whole().map_err(|error: Error| match error.kind() {
            ErrorKind::Format => error!(Format, "{lead}: it {}", error.message()),
            _ => error,
        })
    }

    fn needs(self, what: &str) -> Error {
        error!(Format, "needs {what} where it has {}", quoted(self.0))
    }

    /// `serde_json` would put all of an unexpected string in its error, so we look first.
    fn require(self, first: char, what: &str) -> Result<()> {
        if self.0.trim_ascii_start().starts_with(first) { Ok(()) } else { Err(self.needs(what)) }
    }

    /// Gives `each` the keys and values of an object in turn, or the items of a list.
    fn parts(self, each: &mut dyn FnMut(Self) -> Result<()>) -> Result<()> {
        let (mut reader, mut outcome) = (serde_json::Deserializer::from_str(self.0), Ok(()));
        let read = reader.deserialize_any(Parts { each, outcome: &mut outcome });
        outcome?;
        read.and_then(|()| reader.end()).map_err(|cause| match cause.is_eof() {
            true => error!(Format, "is cut short: {cause}"),
            false => error!(Format, "is not JSON: {cause}"),
        })
    }

    pub fn object(self, each: &mut dyn FnMut(String, Self) -> Result<()>) -> Result<()> {
        self.require('{', "an object")?;
        let mut key = None;
        self.parts(&mut |part| match key.take() {
            None => part.string().map(|text| key = Some(text)),
            Some(key) => each(key, part),
        })
    }

    pub fn list(self, each: &mut dyn FnMut(Self) -> Result<()>) -> Result<()> {
        self.require('[', "a list")?;
        self.parts(each)
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn string(self) -> Result<String> {
        self.require('"', "a string")?;
        if self.0.contains('\\') {
            // It is unescaped in a buffer that doubles, and that may be copied as it does.
            let mut room = Vec::<u8>::new();
            fallible::reserve(&mut room, 3 * self.0.len())?;
            drop(std::hint::black_box(room));
        }
        let read = serde_json::Deserializer::from_str(self.0).deserialize_str(Text);
        read.map_err(|_| self.needs("valid escapes"))?
    }

    pub fn whole_number(self) -> Result<u64> {
        self.0.parse().map_err(|_| self.needs("a whole number from 0 to 2^64 - 1"))
    }

    /// Any value as metadata. One that is no string, bool or number stays JSON text.
    pub fn value(self) -> Result<Value> {
        if self.0.starts_with('"') {
            Value::from_text(self.string()?.as_bytes())
        } else if let Ok(truth) = self.0.parse::<bool>() {
            Value::from_number(DType::Bool, &[truth.into()])
        } else if let Ok(whole) = self.0.parse::<i64>() {
            Value::from_number(DType::I64, &whole.to_le_bytes())
        } else if let Ok(whole) = self.0.parse::<u64>() {
            Value::from_number(DType::U64, &whole.to_le_bytes())
        } else if let Ok(real) = self.0.parse::<f64>() {
            Value::from_number(DType::F64, &real.to_le_bytes())
        } else {
            Value::from_text(self.0.as_bytes())
        }
    }
}

/// `serde_json` has no limit for a value that it passes over, and keeps a byte for each level.
fn check_depth(text: &[u8]) -> Result<()> {
    let (mut bytes, mut depth, mut in_string) = (text.iter(), 0usize, false);
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        ensure!(depth <= MAX_DEPTH, Format, "nests deeper than the limit of {MAX_DEPTH}");
    }
    Ok(())
}

struct Parts<'a, 'v> {
    each: &'v mut dyn FnMut(Json<'a>) -> Result<()>,
    /// Our own error, which serde's has no room for.
    outcome: &'v mut Result<()>,
}

impl<'a> Parts<'a, '_> {
    fn give<E: de::Error>(&mut self, part: &'a RawValue) -> std::result::Result<(), E> {
        *self.outcome = (self.each)(Json(part.get()));
        if self.outcome.is_ok() { Ok(()) } else { Err(E::custom("stopped")) }
    }
}

impl<'a> Visitor<'a> for Parts<'a, '_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object or a list")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> std::result::Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            self.give(key)?;
            self.give(value)?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut list: A) -> std::result::Result<(), A::Error> {
        while let Some(item) = list.next_element()? {
            self.give(item)?;
        }
        Ok(())
    }
}

struct Text;

impl Visitor<'_> for Text {
    type Value = Result<String>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> std::result::Result<Self::Value, E> {
        Ok(fallible::text(text))
    }
}
