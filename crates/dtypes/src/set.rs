//! Sets of dtypes, such as those that an operand may have.

use crate::rows::{Class, DType, ROWS};

/// A set of dtypes: bit `n` stands for the dtype numbered `n`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DTypeSet(u64);

impl DTypeSet {
    pub const BOOL: Self = Self::of_class(Class::Bool);
    pub const INTEGER: Self = Self::of_class(Class::Signed).or(Self::of_class(Class::Unsigned));
    pub const FLOAT: Self = Self::of_class(Class::Float);
    pub const NUMBER: Self = Self::INTEGER.or(Self::FLOAT);
    pub const DENSE: Self = Self::NUMBER.or(Self::BOOL);
    pub const ALL: Self = Self::DENSE.or(Self::of_class(Class::Quantized));

    const fn of_class(class: Class) -> Self {
        let (mut set, mut i) = (Self(0), 0);
        while i < ROWS.len() {
            if ROWS[i].class as u8 == class as u8 {
                set = set.with(ROWS[i].dtype);
            }
            i += 1;
        }
        set
    }

    #[inline]
    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub const fn with(self, dtype: DType) -> Self {
        Self(self.0 | 1 << dtype as u32)
    }

    #[inline]
    pub fn contains(self, dtype: DType) -> bool {
        self.with(dtype) == self
    }

    #[inline]
    pub fn bits(self) -> u64 {
        self.0
    }

    pub fn iter(self) -> impl Iterator<Item = DType> {
        DType::all().filter(move |&dtype| self.contains(dtype))
    }
}
