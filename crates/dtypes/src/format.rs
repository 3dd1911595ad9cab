//! The words in which a block format is described. `docs/semantics.md` says what its numbers mean.

/// Numbers of `bits` bits, from byte `at` on. `span` of them fill the lowest bits of as many bytes,
/// the next `span` the bits above those, and so on until those bytes are full.
#[derive(Clone, Copy)]
pub struct Plane {
    pub at: usize,
    pub bits: usize,
    pub span: usize,
}

/// How the scales and minimums of a block's groups are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Groups {
    /// The block is one group.
    One,
    /// A byte holds a scale and, above it, a minimum.
    Nibbles,
    /// Six bits in two planes, with 32 added.
    SixBits,
    /// Eight scales and eight minimums of six bits, in 12 bytes.
    SixBitPairs,
    /// Signed bytes.
    Bytes,
}

/// Where a block keeps its numbers. Places are in bytes from its start.
#[derive(Clone, Copy)]
pub struct Format {
    /// The values in a block.
    pub length: usize,
    pub bytes: usize,
    /// The low bits of the quants, and those above.
    pub low: Plane,
    pub high: Option<Plane>,
    /// The quant that stands for 0. Quants of 8 bits are stored with this taken off, as signed bytes.
    pub zero: u8,
    /// Where the f16 scale lies, and the f16 minimum.
    pub scale_at: usize,
    pub minimum_at: Option<usize>,
    pub groups: Groups,
    pub groups_at: usize,
}

impl Format {
    /// The bits of a quant.
    #[inline(always)]
    pub const fn bits(self) -> usize {
        self.low.bits + if let Some(high) = self.high { high.bits } else { 0 }
    }

    /// The values that share a scale.
    #[inline(always)]
    pub const fn group_length(self) -> usize {
        match self.groups {
            Groups::One | Groups::SixBitPairs => 32,
            Groups::Nibbles | Groups::SixBits | Groups::Bytes => 16,
        }
    }

    #[inline(always)]
    pub const fn largest_group_scale(self) -> u8 {
        match self.groups {
            Groups::One => 1,
            Groups::Nibbles => 15,
            Groups::SixBits => 31,
            Groups::SixBitPairs => 63,
            Groups::Bytes => 127,
        }
    }

    /// The place and width of each number that has a byte order: the f16s, and high bits that lie one
    /// after another, which ggml reads and writes as one native integer.
    pub fn ordered_numbers(self) -> impl Iterator<Item = (usize, usize)> + Clone {
        let high = self.high.filter(|high| high.span == 1);
        let high = high.map(|high| (high.at, high.bits * self.length / 8));
        [Some(self.scale_at), self.minimum_at].into_iter().flatten().map(|at| (at, 2)).chain(high)
    }

    /// Whether its parts fill the block exactly, so that a slip in a row can't compile.
    pub(crate) const fn is_whole(self) -> bool {
        let (mut taken, mut i) = ([false; 512], 0);
        let group_bytes = match self.groups {
            Groups::One => 0,
            Groups::SixBits | Groups::SixBitPairs => 12,
            Groups::Nibbles | Groups::Bytes => 16,
        };
        let parts = [
            (self.low.at, self.low.bits * self.length / 8),
            if let Some(high) = self.high {
                (high.at, high.bits * self.length / 8)
            } else {
                (0, 0)
            },
            (self.scale_at, 2),
            if let Some(at) = self.minimum_at { (at, 2) } else { (0, 0) },
            (self.groups_at, group_bytes),
        ];
        let mut filled = 0;
        while i < parts.len() {
            let (mut at, end) = (parts[i].0, parts[i].0 + parts[i].1);
            while at < end {
                if at >= self.bytes || taken[at] {
                    return false;
                }
                (taken[at], at, filled) = (true, at + 1, filled + 1);
            }
            i += 1;
        }
        filled == self.bytes
    }
}
