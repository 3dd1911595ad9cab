//! A single number from the host, at full width.

use tenon_dtypes::DType;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl Scalar {
    #[inline]
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Signed(_) => DType::I64,
            Self::Unsigned(_) => DType::U64,
            Self::Float(_) => DType::F64,
        }
    }

    /// Writes one element of the value's own dtype.
    #[inline]
    pub fn store(self, to: &mut [u8]) {
        match self {
            Self::Bool(value) => to.copy_from_slice(&[value.into()]),
            Self::Signed(value) => to.copy_from_slice(&value.to_ne_bytes()),
            Self::Unsigned(value) => to.copy_from_slice(&value.to_ne_bytes()),
            Self::Float(value) => to.copy_from_slice(&value.to_ne_bytes()),
        }
    }

    /// The value, if it is of an integer dtype.
    #[inline]
    pub fn integer(self) -> Option<i128> {
        match self {
            Self::Signed(value) => Some(value.into()),
            Self::Unsigned(value) => Some(value.into()),
            Self::Bool(_) | Self::Float(_) => None,
        }
    }
}
