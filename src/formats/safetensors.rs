//! The safetensors format: a 64-bit length, a JSON header of that length, then the data.

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::{Entry, Source};
use crate::error::{Result, ensure, error, quoted};
use crate::tensor::DType;

/// About 100,000 tensors; the largest published shards have a few thousand.
const MAX_HEADER_BYTES: u64 = 16 << 20;
const LENGTH_BYTES: u64 = 8;

/// The format has no magic number, but its length is small and its header is a JSON object.
pub fn is_start(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, _, _, 0, 0, b'{', ..])
}

pub fn entries(source: &Source) -> Result<Vec<Entry>> {
    let (path, size) = (&source.path, source.size()?);
    let mut length = [0; LENGTH_BYTES as usize];
    source.read(0, &mut length)?;
    let length = u64::from_le_bytes(length);
    ensure!(
        length <= MAX_HEADER_BYTES,
        Format,
        "{path} has a header of {length} bytes; the limit is {MAX_HEADER_BYTES}"
    );
    let data_start = LENGTH_BYTES + length;
    ensure!(
        data_start <= size,
        Format,
        "{path} is cut short: it has {size} bytes, and its header alone takes {data_start}"
    );

    let mut header = Vec::new();
    header
        .try_reserve_exact(length as usize)
        .map_err(|_| error!(Memory, "can't allocate {length} bytes for the header of {path}"))?;
    header.resize(length as usize, 0);
    source.read(LENGTH_BYTES, &mut header)?;
    // Parsing also checks that the tensors' sizes match their shapes, and that they tile the data.
    let invalid = |cause: serde_json::Error| {
        error!(Format, "{path} has an invalid header: {}", quoted(&cause.to_string()))
    };
    let metadata: Metadata = serde_json::from_slice(&header).map_err(invalid)?;
    let needed = data_start.saturating_add(metadata.data_len() as u64);
    ensure!(
        needed <= size,
        Format,
        "{path} is cut short: it has {size} bytes, and its tensors need {needed}"
    );

    let entries = metadata.tensors().into_iter().map(|(name, info)| {
        let (start, end) = info.data_offsets;
        let (dtype, shape) = (dtype_of(info.dtype), info.shape.clone());
        Entry { name, dtype, shape, offset: data_start + start as u64, bytes: end - start }
    });
    Ok(entries.collect())
}

fn dtype_of(dtype: Dtype) -> std::result::Result<DType, String> {
    // The format's names are ours in upper case.
    let name = dtype.to_string();
    DType::all().find(|ours| ours.to_string().eq_ignore_ascii_case(&name)).ok_or(name)
}
