//! The op table: everything that is said about an op outside its kernels, in one row.
//!
//! The library checks operands, prices work and names ops to its GPU kernels from these rows, and
//! `make generate` writes the header's enum, the bindings' functions and `docs/ops.md` from them.
//! The crate knows nothing of tensors, so that the generator builds in seconds.

mod composition;
mod row;
mod rows;
mod signature;

pub use composition::{Composition, Source, Step, Term};
pub use row::{Attribute, Cost, Family, Operand, Preset, Row, Shaped, Wrapper, Yields};
pub use rows::{Op, ROWS};
pub use signature::{Misfit, Signature, Typed};

/// One more than the highest number of any op.
pub const NUMBERS: usize = ROWS[ROWS.len() - 1].op as usize + 1;

static BY_NUMBER: [Option<&Row>; NUMBERS] = {
    let (mut rows, mut i) = ([None; NUMBERS], 0);
    while i < ROWS.len() {
        let (row, number) = (&ROWS[i], ROWS[i].op as usize);
        assert!(
            i == 0 || number > ROWS[i - 1].op as usize,
            "rows go in the order of their numbers"
        );
        let family = if number < 192 { number / 64 } else { Family::Other as usize };
        assert!(row.family as usize == family, "an op's number is in its family's range");
        rows[number] = Some(row);
        i += 1;
    }
    rows
};

impl Op {
    #[inline]
    pub fn from_number(number: i32) -> Option<Self> {
        Some((*BY_NUMBER.get(usize::try_from(number).ok()?)?)?.op)
    }

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        ROWS.iter().map(|row| row.op)
    }

    #[inline]
    pub fn row(self) -> &'static Row {
        BY_NUMBER[self as usize].expect("the table defines the ops")
    }

    #[inline]
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// Whether the result may be the very same view as operand `i`.
    #[inline]
    pub fn works_in_place(self, i: usize) -> bool {
        self.row().operands.get(i).is_some_and(|operand| operand.in_place)
    }

    /// Whether a bad index can leave its result unwritten. A device reports that only later.
    #[inline]
    pub fn takes_indices(self) -> bool {
        self.row().operands.iter().any(|operand| operand.is_index)
    }
}
