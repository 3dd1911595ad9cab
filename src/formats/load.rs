//! From a listed tensor to one in host memory: mapped if it can be, and otherwise copied.

use super::disk::Disk;
use super::parse::ggml_types::GgmlType;
use super::parse::{Entry, about};
use crate::error::{Result, quoted};
use crate::registry;
use crate::tensor::{BackendId, DType, Layout, Shape, Storage, Tensor, check_rank, item_shape};

/// A smaller tensor is copied: that is as quick, and a process has a limited number of mappings.
const SMALLEST_MAPPED_TENSOR: u64 = 256 << 10;
/// Copying a smaller file takes a few milliseconds, and programs such as `np.save` truncate the
/// files that they write again.
const SMALLEST_MAPPED_FILE: u64 = 16 << 20;

pub fn on_host(disk: &Disk, entry: &Entry, dtype: DType, copy: bool) -> Result<Tensor> {
    check_rank(entry.shape.len())?;
    let mut shape = Shape::from(&entry.shape[..]);
    if entry.column_major {
        shape.reverse();
    }
    let offset = entry.offset + entry.member.map_or(0, |member| member.start);
    let as_stored = !entry.big_endian
        && entry.member.is_none_or(|member| !member.deflated)
        && offset.is_multiple_of(dtype.alignment() as u64);
    let large = entry.bytes >= SMALLEST_MAPPED_TENSOR && disk.size >= SMALLEST_MAPPED_FILE;

    let tensor = if as_stored && large && !copy {
        let storage = Storage::mapped(disk.map(offset, entry.bytes as usize)?);
        Tensor::over(storage, dtype, Layout::dense(item_shape(dtype, &shape)?))?
    } else {
        let mut tensor = Tensor::allocate(registry::get(BackendId::CPU)?, dtype, &shape)?;
        let bytes = tensor.unshared_bytes();
        disk.parse(|source| match entry.member {
            Some(member) => member.read(source, entry.offset, bytes).map_err(|error| {
                about(&format!("has an array {} that", quoted(&entry.name)), error)
            }),
            None => source.read(offset, bytes),
        })?;
        if entry.big_endian {
            swap_bytes(dtype, bytes);
        }
        tensor
    };
    if !entry.column_major {
        return Ok(tensor);
    }
    Ok(tensor.view(tensor.layout().permuted(&(0..shape.len()).rev().collect::<Shape>())))
}

fn swap_bytes(dtype: DType, bytes: &mut [u8]) {
    // A width that the compiler knows lets it use vectors.
    fn swap<const WIDTH: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|number| number.reverse());
    }
    match (GgmlType::of(dtype).and_then(GgmlType::scales), dtype.item_bytes()) {
        (Some(scales), block_bytes) => bytes
            .chunks_exact_mut(block_bytes)
            .for_each(|block| swap::<2>(&mut block[scales.clone()])),
        (None, 2) => swap::<2>(bytes),
        (None, 4) => swap::<4>(bytes),
        (None, 8) => swap::<8>(bytes),
        (None, _) => {}
    }
}
