//! A JSON reader that builds no tree. The usual crates abort when an allocation fails.

use super::{MAX_DEPTH, Value, fallible};
use crate::error::{Error, Result, ensure, error};
use crate::tensor::DType;

pub struct Json<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Json<'a> {
    /// Gives `read` the one value that `bytes` must hold. A fault in it is reported after `lead`.
    pub fn parse<T>(
        bytes: &'a [u8],
        lead: &str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let whole = || {
            let text = str::from_utf8(bytes).map_err(|cause| match cause.error_len() {
                Some(_) => error!(Format, "is not UTF-8 at byte {}", cause.valid_up_to()),
                None => error!(Format, "is cut short inside a character"),
            })?;
            let mut json = Self { text, at: 0, depth: 0 };
            let value = read(&mut json)?;
            if json.peek().is_some() { Err(json.expected("the end")) } else { Ok(value) }
        };
        whole().map_err(|error: Error| match error.kind() {
            crate::error::ErrorKind::Format => error!(Format, "{lead}: it {}", error.message()),
            _ => error,
        })
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn expected(&self, what: &str) -> Error {
        if self.rest().is_empty() {
            return error!(Format, "is cut short where {what} should be");
        }
        let lines = self.text.as_bytes()[..self.at].split(|&byte| byte == b'\n');
        let (line, column) = lines.fold((0, 0), |(line, _), text| (line + 1, text.len() + 1));
        error!(Format, "needs {what} at line {line}, column {column}")
    }

    fn peek(&mut self) -> Option<u8> {
        self.at += self.rest().iter().take_while(|byte| b" \t\r\n".contains(byte)).count();
        self.rest().first().copied()
    }

    /// Passes over `word` if it comes next, with no space before it.
    fn eat(&mut self, word: &str) -> bool {
        let found = self.rest().starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    pub fn take(&mut self, word: &str) -> bool {
        self.peek();
        self.eat(word)
    }

    fn require(&mut self, word: &str, what: &str) -> Result<()> {
        if self.take(word) { Ok(()) } else { Err(self.expected(what)) }
    }

    fn items(&mut self, close: &str, each: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.depth += 1;
        ensure!(self.depth <= MAX_DEPTH, Format, "nests deeper than the limit of {MAX_DEPTH}");
        let mut first = true;
        while !self.take(close) {
            if !std::mem::take(&mut first) {
                self.require(",", "a comma or a closing bracket")?;
            }
            each(self)?;
        }
        self.depth -= 1;
        Ok(())
    }

    /// `each` gets a key, and must read its value.
    pub fn object(&mut self, each: &mut dyn FnMut(&mut Self, String) -> Result<()>) -> Result<()> {
        self.require("{", "an object")?;
        self.items("}", &mut |json| {
            let key = json.string()?;
            json.require(":", "a colon")?;
            each(json, key)
        })
    }

    pub fn list(&mut self, each: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.require("[", "a list")?;
        self.items("]", each)
    }

    pub fn string(&mut self) -> Result<String> {
        self.require("\"", "a string")?;
        let mut bytes = Vec::new();
        loop {
            let is_plain = |&&byte: &&u8| byte >= b' ' && byte != b'"' && byte != b'\\';
            let plain = self.rest().iter().take_while(is_plain).count();
            fallible::extend(&mut bytes, &self.rest()[..plain])?;
            self.at += plain;
            if self.eat("\"") {
                return fallible::into_text(bytes);
            }
            if !self.eat("\\") {
                return Err(self.expected("a closing quote"));
            }
            let letter = self.escaped().ok_or_else(|| self.expected("a valid escape"))?;
            fallible::extend(&mut bytes, letter.encode_utf8(&mut [0; 4]).as_bytes())?;
        }
    }

    fn escaped(&mut self) -> Option<char> {
        if !self.eat("u") {
            let which = b"\"\\/bfnrt".iter().position(|code| Some(code) == self.rest().first())?;
            self.at += 1;
            return Some(b"\"\\/\x08\x0c\n\r\t"[which].into());
        }
        let first = self.code_unit()?;
        let paired = (0xd800..0xdc00).contains(&first) && self.eat("\\") && self.eat("u");
        let second = if paired { self.code_unit()? } else { 0 };
        char::decode_utf16([first, second]).next()?.ok()
    }

    fn code_unit(&mut self) -> Option<u16> {
        (0..4).try_fold(0, |unit, _| {
            let digit = char::from(*self.rest().first()?).to_digit(16)?;
            self.at += 1;
            Some(unit << 4 | digit as u16)
        })
    }

    fn digits(&mut self) -> bool {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        count > 0
    }

    fn number(&mut self) -> Option<&'a str> {
        self.peek();
        let start = self.at;
        self.eat("-");
        let mut valid = (self.eat("0") || self.digits()) && (!self.eat(".") || self.digits());
        if valid && (self.eat("e") || self.eat("E")) {
            let _signed = self.eat("+") || self.eat("-");
            valid = self.digits();
        }
        valid.then(|| &self.text[start..self.at])
    }

    pub fn whole_number(&mut self) -> Result<u64> {
        let number = self.number().and_then(|text| text.parse().ok());
        number.ok_or_else(|| self.expected("a whole number from 0 to 2^64 - 1"))
    }

    /// Passes over any value, and returns its text.
    pub fn skip(&mut self) -> Result<&'a str> {
        let (first, start) = (self.peek(), self.at);
        match first {
            Some(b'{') => self.object(&mut |json, _| json.skip().map(drop))?,
            Some(b'[') => self.list(&mut |json| json.skip().map(drop))?,
            Some(b'"') => drop(self.string()?),
            _ if ["true", "false", "null"].iter().any(|word| self.eat(word)) => {}
            _ => drop(self.number().ok_or_else(|| self.expected("a value"))?),
        }
        Ok(&self.text[start..self.at])
    }

    /// Any value as metadata. One that is no string, bool or number stays JSON text.
    pub fn value(&mut self) -> Result<Value> {
        if self.peek() == Some(b'"') {
            return Value::from_text(self.string()?.as_bytes());
        }
        let text = self.skip()?;
        if let Ok(truth) = text.parse::<bool>() {
            Value::from_number(DType::Bool, &[truth.into()])
        } else if let Ok(whole) = text.parse::<i64>() {
            Value::from_number(DType::I64, &whole.to_le_bytes())
        } else if let Ok(real) = text.parse::<f64>() {
            Value::from_number(DType::F64, &real.to_le_bytes())
        } else {
            Value::from_text(text.as_bytes())
        }
    }
}
