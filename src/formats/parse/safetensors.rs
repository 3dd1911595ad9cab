//! The safetensors format: a 64-bit length, a JSON header of that length, then the data.

use super::json::Json;
use super::{Budget, Entry, Listing, Source, Value};
use super::{check_size, data_bytes, dtype_named, push_size};
use crate::error::{Result, ensure, error, quoted};
use crate::sys::fallible;

pub const METADATA_KEY: &str = "__metadata__";
const LENGTH_BYTES: u64 = 8;

pub fn list(source: Source, budget: &mut Budget) -> Result<Listing> {
    let mut length = [0; LENGTH_BYTES as usize];
    check_size(source.size, "header", LENGTH_BYTES)?;
    source.read(0, &mut length)?;
    let length = u64::from_le_bytes(length);
    budget.spend_header(length)?;
    let data_start = LENGTH_BYTES + length;
    check_size(source.size, "header", data_start)?;
    let mut header = fallible::zeros(length as usize)?;
    source.read(LENGTH_BYTES, &mut header)?;

    let mut listing = Listing::default();
    let data_bytes = Json::parse(&header, "has an invalid header", |json| {
        json.object(&mut |name, json| {
            if name == METADATA_KEY {
                return read_metadata(json, budget, &mut listing.metadata);
            }
            budget.spend_names(1)?;
            fallible::push(&mut listing.entries, read_entry(json, name)?)
        })?;
        tiled_bytes(&mut listing.entries)
    })?;
    check_size(source.size, "tensors", data_start.saturating_add(data_bytes))?;
    listing.entries.iter_mut().for_each(|entry| entry.offset += data_start);
    listing.sorted()
}

pub fn read_metadata(
    json: Json,
    budget: &mut Budget,
    metadata: &mut Vec<(String, Value)>,
) -> Result<()> {
    // MLX writes null where there is none.
    if json.is_null() {
        return Ok(());
    }
    json.object(&mut |key, json| {
        budget.spend_names(1)?;
        fallible::push(metadata, (key, json.value()?))
    })
}

fn read_entry(json: Json, name: String) -> Result<Entry> {
    let sizes = |json: Json| {
        let mut sizes = Vec::new();
        json.list(&mut |json| push_size(&mut sizes, json.whole_number()?)).map(|()| Some(sizes))
    };
    let (mut type_name, mut shape, mut offsets) = (None, None, None);
    json.object(&mut |key, json| {
        match key.as_str() {
            "dtype" => type_name = Some(json.string()?),
            "shape" => shape = sizes(json)?,
            "data_offsets" => offsets = sizes(json)?,
            _ => {}
        }
        Ok(())
    })?;
    let (Some(type_name), Some(shape), Some(&[start, end])) =
        (type_name, shape, offsets.as_deref())
    else {
        return Err(error!(Format, "lacks a dtype, a shape or two offsets for {}", quoted(&name)));
    };
    ensure!(start <= end, Format, "has {} end before it starts", quoted(&name));
    let (offset, bytes) = (start as u64, (end - start) as u64);
    let dtype = dtype_named(&type_name).filter(|dtype| !dtype.is_quantized());
    ensure!(
        dtype.is_none_or(|dtype| bytes == data_bytes(&shape, 1, dtype.item_bytes())),
        Format,
        "gives {bytes} bytes to {}, which is {type_name} {shape:?}",
        quoted(&name)
    );
    Ok(Entry { name, dtype, type_name, shape, offset, bytes, ..Entry::default() })
}

/// The size of the data, which the format requires the tensors to cover with no gap or overlap.
fn tiled_bytes(entries: &mut [Entry]) -> Result<u64> {
    entries.sort_unstable_by_key(|entry| (entry.offset, entry.bytes));
    entries.iter().try_fold(0, |end, entry| {
        ensure!(
            entry.offset == end,
            Format,
            "starts {} at {}, and the data before it ends at {end}",
            quoted(&entry.name),
            entry.offset
        );
        Ok(end + entry.bytes)
    })
}
