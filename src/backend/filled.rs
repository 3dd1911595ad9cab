//! Attention over the filled part of a cache, for a backend that reads the lengths on the host: it
//! is plain attention over views.

use super::job::Attention;
use crate::error::Result;
use crate::tensor::{Class, DType, Layout, Tensor};

/// The integers of `dtype` in `bytes`.
pub fn integers_in(bytes: &[u8], dtype: DType) -> impl Iterator<Item = i128> {
    bytes.chunks_exact(dtype.item_bytes()).map(move |bytes| {
        let is_negative = dtype.class() == Class::Signed && bytes[bytes.len() - 1] >= 0x80;
        let mut wide = [if is_negative { 0xff } else { 0 }; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        i128::from_le_bytes(wide)
    })
}

/// How many parts [`each_part`] makes: one for each batch entry, unless all share their length.
pub fn parts(filled: &Tensor) -> usize {
    if filled.layout().distinct().count() == 1 { 1 } else { filled.elements() }
}

/// Calls `body` with attentions that have no `filled`, each with its part of the result, in the order
/// of the batch. `read` gives the value of a tensor of one element.
pub fn each_part(
    job: Attention,
    filled: &Tensor,
    result: &Tensor,
    read: impl Fn(&Tensor) -> Result<i128>,
    mut body: impl FnMut(Attention, &Tensor) -> Result<()>,
) -> Result<()> {
    let (count, key_axis) = (parts(filled), result.rank() - 2);
    for part in 0..count {
        let of_part = |x: &Tensor| -> Layout {
            let (mut layout, mut rest) = (*x.layout(), part);
            for axis in (0..filled.rank()).rev().filter(|_| count > 1) {
                let size = layout.shape[axis];
                (layout, rest) = (layout.sliced(axis, rest % size, 1, 1), rest / size);
            }
            layout
        };
        let length = read(&filled.repeated(of_part(filled).distinct()))?;
        let length = length.clamp(0, job.k.layout().shape[key_axis] as i128) as usize;
        let cut = |x: &Tensor, axis| x.repeated(of_part(x).sliced(axis, 0, length, 1));
        let (q, k, v) = (&job.q.view(of_part(job.q)), &cut(job.k, key_axis), &cut(job.v, key_axis));
        let mask = job.mask.map(|mask| cut(mask, key_axis + 1));
        let plain = Attention { q, k, v, mask: mask.as_ref(), filled: None, ..job };
        body(plain, &result.view(of_part(result)))?;
    }
    Ok(())
}
