//! NumPy's `.npy` format: a version, a length, a Python dict of that length, then the data.

use super::{Budget, Entry, Listing, Source, check_size, data_bytes, push_size};
use crate::error::{Error, Result, ensure, error};
use crate::sys::fallible;
use crate::tensor::{Class, DType};

pub const MAGIC: &[u8; 6] = b"\x93NUMPY";

pub fn list(source: Source, budget: &mut Budget) -> Result<Listing> {
    let mut at = MAGIC.len() as u64;
    let mut next = |into: &mut [u8]| source.read(at, into).map(|()| at += into.len() as u64);
    let entries = vec![entry(&mut next, source.size, budget)?];
    Ok(Listing { entries, ..Listing::default() })
}

/// `next` reads on from just after the magic number, in a file of `size` bytes.
pub fn entry(
    next: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    size: u64,
    budget: &mut Budget,
) -> Result<Entry> {
    let (mut version, mut length) = ([0; 2], [0; 4]);
    check_size(size, "header", 12)?;
    next(&mut version)?;
    let [major, minor] = version;
    ensure!(matches!(major, 1..=3), Format, "is .npy version {major}.{minor}; Tenon reads 1 to 3");
    let length_bytes = if major == 1 { 2 } else { 4 };
    next(&mut length[..length_bytes])?;
    let length = u64::from(u32::from_le_bytes(length));
    let offset = 8 + length_bytes as u64 + length;
    budget.spend_header(length)?;
    check_size(size, "header", offset)?;
    let mut header = fallible::zeros(length as usize)?;
    next(&mut header)?;

    let entry = Literal { text: &header, at: 0 }.dict()?;
    let bytes = entry.dtype.map_or(0, |dtype| data_bytes(&entry.shape, 1, dtype.item_bytes()));
    check_size(size, "array", offset.saturating_add(bytes))?;
    Ok(Entry { offset, bytes, ..entry })
}

/// NumPy's letter for a dtype that it has. With the size in bytes, that makes "f4".
pub fn letter(dtype: DType) -> Option<u8> {
    match dtype.class() {
        Class::Bool => Some(b'b'),
        Class::Signed => Some(b'i'),
        Class::Unsigned => Some(b'u'),
        Class::Float if dtype != DType::Bf16 => Some(b'f'),
        _ => None,
    }
}

/// Our dtype for a `descr` such as "<f4", and a name for it.
fn element_type(descr: &[u8]) -> Result<(Option<DType>, String)> {
    let code = if let [b'<' | b'>' | b'|' | b'=', code @ ..] = descr { code } else { descr };
    let is_ours = |dtype: &DType| {
        letter(*dtype).is_some_and(|letter| code == [letter, b'0' + dtype.item_bytes() as u8])
    };
    let dtype = DType::all().find(is_ours);
    let meaning = match code.first() {
        _ if dtype.is_some() => "",
        Some(b'c') => " (complex)",
        Some(b'f') => " (long double)",
        Some(b'O') => " (pickled Python objects)",
        Some(b'S' | b'U') => " (strings)",
        Some(b'M') => " (datetime64)",
        Some(b'm') => " (timedelta64)",
        Some(b'V') => " (raw bytes)",
        Some(b'[') => " (structured)",
        _ => "",
    };
    const SHOWN_BYTES: usize = 120;
    let shown = String::from_utf8_lossy(&descr[..descr.len().min(SHOWN_BYTES)]).replace('\0', " ");
    let cut = if descr.len() > SHOWN_BYTES { "..." } else { "" };
    Ok((dtype, fallible::text(&format!("{shown}{cut}{meaning}"))?))
}

/// As much of Python's syntax as a header uses.
struct Literal<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Literal<'a> {
    fn expected(&self, what: &str) -> Error {
        error!(Format, "has an invalid header: it needs {what} at column {}", self.at + 1)
    }

    fn rest(&mut self) -> &'a [u8] {
        let rest = self.text[self.at..].trim_ascii_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn take(&mut self, word: &str) -> bool {
        let found = self.rest().starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn require(&mut self, word: &str) -> Result<()> {
        if self.take(word) { Ok(()) } else { Err(self.expected(&format!("'{word}'"))) }
    }

    /// Items between brackets, the last of which may have a comma too.
    fn items(
        &mut self,
        [open, close]: [&str; 2],
        mut each: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.require(open)?;
        while !self.take(close) {
            each(self)?;
            if !self.take(",") {
                return self.require(close);
            }
        }
        Ok(())
    }

    /// What is between the quotes, with escapes left as they are.
    fn string(&mut self) -> Result<&'a [u8]> {
        // Python 2 marks some strings so.
        self.take("u");
        let [quote @ (b'\'' | b'"'), rest @ ..] = self.rest() else {
            return Err(self.expected("a string"));
        };
        let mut length = 0;
        while rest.get(length).ok_or_else(|| self.expected("a string that ends"))? != quote {
            length += if rest[length] == b'\\' { 2 } else { 1 };
        }
        self.at += length + 2;
        Ok(&rest[..length])
    }

    /// A string, or the text of a structured type's list of fields.
    fn descr(&mut self) -> Result<&'a [u8]> {
        if !self.rest().starts_with(b"[") {
            return self.string();
        }
        let (start, mut depth) = (self.at, 0usize);
        loop {
            match self.rest().first().ok_or_else(|| self.expected("']'"))? {
                b'\'' | b'"' => drop(self.string()?),
                &other => {
                    depth = depth + usize::from(other == b'[') - usize::from(other == b']');
                    self.at += 1;
                }
            }
            if depth == 0 {
                return Ok(&self.text[start..self.at]);
            }
        }
    }

    fn size(&mut self) -> Result<u64> {
        let rest = self.rest();
        let digits = &rest[..rest.iter().take_while(|byte| byte.is_ascii_digit()).count()];
        let size = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
        let size = size.ok_or_else(|| self.expected("a size from 0 to 2^63 - 1"))?;
        self.at += digits.len();
        // Python 2 marks long integers so.
        self.take("L");
        Ok(size)
    }

    fn dict(&mut self) -> Result<Entry> {
        let (mut descr, mut order, mut shape) = (None, None, None);
        self.items(["{", "}"], |this| {
            let key = this.string()?;
            this.require(":")?;
            match key {
                b"descr" => descr = Some(this.descr()?),
                b"fortran_order" if this.take("True") => order = Some(true),
                b"fortran_order" => order = this.require("False").map(|()| Some(false))?,
                b"shape" => {
                    let shape = shape.insert(Vec::new());
                    this.items(["(", ")"], |this| push_size(shape, this.size()?))?;
                }
                _ => return Err(this.expected("no keys but descr, fortran_order and shape")),
            }
            Ok(())
        })?;
        let (Some(descr), Some(column_major), Some(shape), []) = (descr, order, shape, self.rest())
        else {
            return Err(self.expected("descr, fortran_order and shape, and then its end"));
        };
        let ((dtype, type_name), big_endian) = (element_type(descr)?, descr.starts_with(b">"));
        Ok(Entry { dtype, type_name, shape, big_endian, column_major, ..Entry::default() })
    }
}
