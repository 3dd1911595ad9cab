//! Strided memory that a kernel allocates for itself, for the length of a call.

use std::ops::Deref;

use tenon_base::error::Result;
use tenon_base::{Backing, DType, Layout, Strided};

use crate::machine::{Allocation, Machine};

pub struct Buffer {
    strided: Strided,
    _memory: Allocation,
}

impl Buffer {
    /// Dense, with any content. The shape counts items.
    #[inline]
    pub fn new(cpu: &Machine, dtype: DType, shape: &[usize]) -> Result<Self> {
        // No allocation can satisfy a size that has saturated.
        let bytes = shape.iter().fold(dtype.item_bytes(), |all, &size| all.saturating_mul(size));
        let memory = cpu.allocate(bytes)?;
        let backing = Backing { block: memory.block, is_on_host: true, packed_row_items: None };
        // SAFETY: the memory has that size, and lives as long as the buffer.
        let strided = unsafe { Strided::dense(backing, dtype, &shape.into()) };
        Ok(Self { strided, _memory: memory })
    }

    /// The same memory under another layout.
    pub fn viewed(self, layout: Layout) -> Self {
        let room = (self.backing().block.bytes / self.dtype().item_bytes()) as isize;
        assert!(layout.span().is_some_and(|span| span.start >= 0 && span.end <= room));
        // SAFETY: checked just above.
        Self { strided: unsafe { Strided::new(self.backing(), self.dtype(), layout) }, ..self }
    }
}

impl Deref for Buffer {
    type Target = Strided;

    #[inline]
    fn deref(&self) -> &Strided {
        &self.strided
    }
}

/// An operand itself, or a stand-in for it that suits the kernel better.
#[expect(clippy::large_enum_variant, reason = "a box would cost a small op an allocation")]
pub enum Operand<'a> {
    Given(&'a Strided),
    Made(Buffer),
}

impl Deref for Operand<'_> {
    type Target = Strided;

    #[inline]
    fn deref(&self) -> &Strided {
        match self {
            Self::Given(x) => x,
            Self::Made(buffer) => buffer,
        }
    }
}
