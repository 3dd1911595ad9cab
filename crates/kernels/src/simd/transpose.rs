//! Transposes of small square blocks, in registers. Strides count items.

/// Transposes a block with [`SIDE`] items a side, from rows `from_stride` apart to rows `to_stride`
/// apart. Neither needs more than an item's alignment.
///
/// # Safety
/// Both blocks are valid, and do not overlap. `VECTORS` needs a tier above scalar.
#[inline(always)]
pub unsafe fn block<T: Copy, const VECTORS: bool>(
    from: *const T,
    from_stride: isize,
    to: *mut T,
    to_stride: isize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if VECTORS && matches!(size_of::<T>(), 2 | 4 | 8) {
            return arch::block(from, from_stride, to, to_stride);
        }
        for i in 0..SIDE as isize {
            for j in 0..SIDE as isize {
                *to.offset(i * to_stride + j) = *from.offset(j * from_stride + i);
            }
        }
    }
}

pub const SIDE: usize = 8;

/// Interleaving row `i` with row `i + n / 2`, log2(n) times over, transposes `n` rows of `n` items.
macro_rules! interleave {
    ($rows:ident, $n:literal, $low:ident, $high:ident) => {
        for _ in 0..usize::ilog2($n) {
            let before = $rows;
            for i in 0..$n / 2 {
                $rows[2 * i] = $low(before[i], before[i + $n / 2]);
                $rows[2 * i + 1] = $high(before[i], before[i + $n / 2]);
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::x86_64::*;

    /// Each register holds 16 bytes of two rows, `$n` apart, so that no shuffle crosses its halves.
    macro_rules! in_halves {
        ($from:ident, $from_stride:ident, $to:ident, $to_stride:ident, $n:literal, $low:ident, $high:ident) => {
            for column in (0..8).step_by($n) {
                for row in (0..8).step_by(2 * $n) {
                    let mut rows = [_mm256_setzero_si256(); $n];
                    for (i, pair) in rows.iter_mut().enumerate() {
                        let first = $from.offset((row + i as isize) * $from_stride + column);
                        *pair = _mm256_loadu2_m128i(
                            first.offset($n * $from_stride).cast(),
                            first.cast(),
                        );
                    }
                    interleave!(rows, $n, $low, $high);
                    for (i, items) in rows.into_iter().enumerate() {
                        _mm256_storeu_si256(
                            $to.offset((column + i as isize) * $to_stride + row).cast(),
                            items,
                        );
                    }
                }
            }
        };
    }

    #[inline(always)]
    pub unsafe fn block<T>(from: *const T, from_stride: isize, to: *mut T, to_stride: isize) {
        // SAFETY: the caller's promise, which includes AVX2.
        unsafe {
            match size_of::<T>() {
                8 => in_halves!(
                    from,
                    from_stride,
                    to,
                    to_stride,
                    2,
                    _mm256_unpacklo_epi64,
                    _mm256_unpackhi_epi64
                ),
                4 => in_halves!(
                    from,
                    from_stride,
                    to,
                    to_stride,
                    4,
                    _mm256_unpacklo_epi32,
                    _mm256_unpackhi_epi32
                ),
                _ => {
                    let mut rows = [_mm_setzero_si128(); 8];
                    for (i, row) in rows.iter_mut().enumerate() {
                        *row = _mm_loadu_si128(from.offset(i as isize * from_stride).cast());
                    }
                    interleave!(rows, 8, _mm_unpacklo_epi16, _mm_unpackhi_epi16);
                    for (i, row) in rows.into_iter().enumerate() {
                        _mm_storeu_si128(to.offset(i as isize * to_stride).cast(), row);
                    }
                }
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use std::arch::aarch64::*;

    /// In squares of one register a row.
    macro_rules! in_squares {
        ($from:ident, $from_stride:ident, $to:ident, $to_stride:ident, $n:literal, $load:ident, $store:ident, $low:ident, $high:ident) => {
            for column in (0..8).step_by($n) {
                for row in (0..8).step_by($n) {
                    let mut rows: [_; $n] = std::array::from_fn(|i| {
                        $load($from.offset((row + i as isize) * $from_stride + column).cast())
                    });
                    interleave!(rows, $n, $low, $high);
                    for (i, items) in rows.into_iter().enumerate() {
                        $store($to.offset((column + i as isize) * $to_stride + row).cast(), items);
                    }
                }
            }
        };
    }

    #[inline(always)]
    pub unsafe fn block<T>(from: *const T, from_stride: isize, to: *mut T, to_stride: isize) {
        // SAFETY: the caller's promise.
        unsafe {
            match size_of::<T>() {
                8 => in_squares!(
                    from,
                    from_stride,
                    to,
                    to_stride,
                    2,
                    vld1q_u64,
                    vst1q_u64,
                    vzip1q_u64,
                    vzip2q_u64
                ),
                4 => in_squares!(
                    from,
                    from_stride,
                    to,
                    to_stride,
                    4,
                    vld1q_u32,
                    vst1q_u32,
                    vzip1q_u32,
                    vzip2q_u32
                ),
                _ => in_squares!(
                    from,
                    from_stride,
                    to,
                    to_stride,
                    8,
                    vld1q_u16,
                    vst1q_u16,
                    vzip1q_u16,
                    vzip2q_u16
                ),
            }
        }
    }
}
