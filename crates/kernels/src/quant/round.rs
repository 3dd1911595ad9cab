//! Activations rounded to 8 bits, as the tiles read them.

use tenon_dtypes::Format;

use super::encode::largest_magnitude;
use super::panel::{Parts, SLAB, WORDS};
use crate::simd::Isa;
use crate::simd::dot::{Bytes, Dot, Rounded};

/// Between these, the products of a slab's scale with any weights stay normal and finite.
const TINY: f32 = 1e-24;
const HUGE: f32 = 1e24;

/// Whether a slab of this largest magnitude can be rounded. Any other makes all the results of its
/// row NaN, which is how `extremes.rs` finds it.
#[inline(always)]
pub fn is_ordinary(largest: f32) -> bool {
    (largest == 0.0) | (TINY..=HUGE).contains(&largest)
}

/// What one row has for one slab, in words of four bytes: an f32 scale, the corrections and sums of
/// the slab's groups, and the quants. The records of a tile's rows follow one another.
#[derive(Clone, Copy)]
pub struct Record {
    /// What a correction takes from each stored weight. If 0, there are no corrections.
    pub centre: i32,
    /// Where the f32 sums of the rounded values start. Only formats with minimums have them.
    pub sums: usize,
    quants: usize,
    pub words: usize,
    pub is_widened: bool,
    is_paired: bool,
}

impl Record {
    pub const CORRECTIONS: usize = 1;

    pub const fn of<D: Dot>(format: Format) -> Self {
        let (groups, wide) = (Parts::of(format).groups, format.bits() == 8);
        let centre = match format.bits() {
            8 if !matches!(D::BYTES, Bytes::Unsigned) => 0,
            // 16 products of 127 × 16 are within 16 bits, and of 127 × 31 are not.
            5 if D::HALVES => 16,
            _ => format.zero as i32,
        };
        let is_widened = wide && matches!(D::BYTES, Bytes::Widened);
        let sums = Self::CORRECTIONS + if centre == 0 { 0 } else { groups };
        let quants = sums + if format.minimum_at.is_some() { groups } else { 0 };
        let words = quants + if is_widened { 2 * WORDS } else { WORDS };
        Self { centre, sums, quants, words, is_widened, is_paired: D::PAIRS }
    }

    /// Where a word of a row's quants is: the start of some record's quants, and an index from
    /// there. Paired rows take turns of two words, through both their records.
    #[inline(always)]
    pub const fn place(self, row: usize, word: usize) -> (usize, usize) {
        if self.is_paired {
            let (record, turn) = (row / 2 * 2 + word / 4, word / 2 % 2 * 2 + row % 2);
            (record * self.words + self.quants, 2 * turn + word % 2)
        } else {
            (row * self.words + self.quants, word)
        }
    }
}

/// Rounds whole slabs of values into the records of `row`. The records of the tile's first row are
/// at `records`, and `stride` words apart.
pub unsafe fn round<D: Dot, const FORMAT: u8>(
    values: &[f32],
    records: *mut i32,
    row: usize,
    stride: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        D::Isa::enable(
            #[inline(always)]
            move || {
                for (slab, values) in values.as_chunks().0.iter().enumerate() {
                    round_slab::<D, FORMAT>(values, records.add(slab * stride), row);
                }
            },
        );
    }
}

#[inline(always)]
unsafe fn round_slab<D: Dot, const FORMAT: u8>(
    values: &[f32; SLAB],
    records: *mut i32,
    row: usize,
) {
    let format = const { Format::numbered(FORMAT) };
    let record = const { Record::of::<D>(Format::numbered(FORMAT)) };
    let largest = largest_magnitude(values);
    let factor = if largest >= TINY { 127.0 / largest } else { 0.0 };
    let scale = if is_ordinary(largest) { largest * (1.0 / 127.0) } else { f32::NAN };
    // SAFETY: the caller's promise.
    unsafe {
        let Rounded { quants, sums: [front, back] } = D::round(values, factor);
        let own = records.add(row * record.words);
        own.cast::<f32>().write(if record.is_widened { scale / 256.0 } else { scale });
        let groups: &[_] = match format.group_length() {
            SLAB => &[[front[0] + back[0], front[1] + back[1]]],
            _ => &[front, back],
        };
        for (group, &[first, last]) in groups.iter().enumerate() {
            let (first, last, factor) = (i32::from(first), i32::from(last), -record.centre);
            if record.centre != 0 {
                let halves = (factor * first) & 0xffff | (factor * last) << 16;
                let correction = if D::HALVES { halves } else { factor * (first + last) };
                own.add(Record::CORRECTIONS + group).write(correction);
            }
            if format.minimum_at.is_some() {
                own.add(record.sums + group).cast::<f32>().write(scale * (first + last) as f32);
            }
        }
        let start = records.add(record.place(row, 0).0);
        if record.is_widened {
            D::write_widened(quants, start.cast());
        } else if record.is_paired {
            for (turn, &quants) in quants.as_chunks::<8>().0.iter().enumerate() {
                let (start, index) = record.place(row, 2 * turn);
                records.add(start + index).cast::<[i8; 8]>().write(quants);
            }
        } else {
            start.cast::<[i8; SLAB]>().write(quants);
        }
    }
}
