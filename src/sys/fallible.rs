//! Growing vectors and strings with an error, where the standard library would abort.

use super::heap;
use crate::error::{Result, error};

#[inline]
pub fn reserve<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    heap::grown(list.try_reserve(more))
}

#[inline]
pub fn push<T>(list: &mut Vec<T>, item: T) -> Result<()> {
    reserve(list, 1).map(|()| list.push(item))
}

#[inline]
pub fn extend<T: Copy>(list: &mut Vec<T>, items: &[T]) -> Result<()> {
    reserve(list, items.len()).map(|()| list.extend_from_slice(items))
}

/// Appends `count` zeros, and returns them to be filled.
#[inline]
pub fn grow(bytes: &mut Vec<u8>, count: usize) -> Result<&mut [u8]> {
    let start = bytes.len();
    reserve(bytes, count)?;
    bytes.resize(start + count, 0);
    Ok(&mut bytes[start..])
}

pub fn zeros(count: usize) -> Result<Vec<u8>> {
    filled(0, count)
}

pub fn filled<T: Clone>(item: T, count: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    reserve(&mut list, count)?;
    list.resize(count, item);
    Ok(list)
}

pub fn copied<T: Copy>(items: &[T]) -> Result<Vec<T>> {
    let mut list = Vec::new();
    extend(&mut list, items).map(|()| list)
}

pub fn collect<T>(items: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut list = Vec::new();
    items.into_iter().try_for_each(|item| push(&mut list, item?)).map(|()| list)
}

/// A name or a key, which must be UTF-8.
pub fn into_text(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|cause| {
        let start = &cause.as_bytes()[..cause.as_bytes().len().min(100)];
        error!(Format, "has a name that is not UTF-8: \"{}\"", start.escape_ascii())
    })
}

pub fn text(text: &str) -> Result<String> {
    into_text(copied(text.as_bytes())?)
}
