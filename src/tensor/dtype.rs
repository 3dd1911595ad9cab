//! Element types, and how two of them combine.

use std::fmt;

/// The values of `tenon_dtype`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[allow(non_camel_case_types)]
pub enum DType {
    /// One byte, of which any non-zero value is true.
    Bool = 1,
    I8 = 2,
    I16 = 3,
    I32 = 4,
    I64 = 5,
    U8 = 6,
    U16 = 7,
    U32 = 8,
    U64 = 9,
    /// IEEE binary16.
    F16 = 10,
    /// bfloat16: the upper half of an f32.
    Bf16 = 11,
    F32 = 12,
    F64 = 13,
    /// GGML's 18-byte blocks of 32 values: an f16 scale and 4 bits a value.
    Q4_0 = 14,
    /// GGML's 34-byte blocks of 32 values: an f16 scale and 8 bits a value.
    Q8_0 = 15,
    /// GGML's 20-byte blocks of 32: an f16 scale, an f16 minimum and 4 bits a value.
    Q4_1 = 16,
    /// GGML's 22-byte blocks of 32: an f16 scale and 5 bits a value.
    Q5_0 = 17,
    /// GGML's 24-byte blocks of 32: an f16 scale, an f16 minimum and 5 bits a value.
    Q5_1 = 18,
    /// GGML's 84-byte blocks of 256: a scale and a minimum for each 16, and 2 bits a value.
    Q2_K = 19,
    /// GGML's 110-byte blocks of 256: a scale for each 16, and 3 bits a value.
    Q3_K = 20,
    /// GGML's 144-byte blocks of 256: a scale and a minimum for each 32, and 4 bits a value.
    Q4_K = 21,
    /// GGML's 176-byte blocks of 256: a scale and a minimum for each 32, and 5 bits a value.
    Q5_K = 22,
    /// GGML's 210-byte blocks of 256: a scale for each 16, and 6 bits a value.
    Q6_K = 23,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
    Quantized,
}

/// An *item* is the unit of storage: an element, or a block of a quantized dtype.
struct Row {
    dtype: DType,
    /// Ends in NUL, for C.
    name: &'static str,
    class: Class,
    item_bytes: usize,
    item_elements: usize,
}

const fn row(dtype: DType, name: &'static str, class: Class, bytes: usize, elements: usize) -> Row {
    Row { dtype, name, class, item_bytes: bytes, item_elements: elements }
}

/// In the order of the dtypes' numbers.
const ROWS: &[Row] = &[
    row(DType::Bool, "bool\0", Class::Bool, 1, 1),
    row(DType::I8, "i8\0", Class::Signed, 1, 1),
    row(DType::I16, "i16\0", Class::Signed, 2, 1),
    row(DType::I32, "i32\0", Class::Signed, 4, 1),
    row(DType::I64, "i64\0", Class::Signed, 8, 1),
    row(DType::U8, "u8\0", Class::Unsigned, 1, 1),
    row(DType::U16, "u16\0", Class::Unsigned, 2, 1),
    row(DType::U32, "u32\0", Class::Unsigned, 4, 1),
    row(DType::U64, "u64\0", Class::Unsigned, 8, 1),
    row(DType::F16, "f16\0", Class::Float, 2, 1),
    row(DType::Bf16, "bf16\0", Class::Float, 2, 1),
    row(DType::F32, "f32\0", Class::Float, 4, 1),
    row(DType::F64, "f64\0", Class::Float, 8, 1),
    row(DType::Q4_0, "q4_0\0", Class::Quantized, 18, 32),
    row(DType::Q8_0, "q8_0\0", Class::Quantized, 34, 32),
    row(DType::Q4_1, "q4_1\0", Class::Quantized, 20, 32),
    row(DType::Q5_0, "q5_0\0", Class::Quantized, 22, 32),
    row(DType::Q5_1, "q5_1\0", Class::Quantized, 24, 32),
    row(DType::Q2_K, "q2_k\0", Class::Quantized, 84, 256),
    row(DType::Q3_K, "q3_k\0", Class::Quantized, 110, 256),
    row(DType::Q4_K, "q4_k\0", Class::Quantized, 144, 256),
    row(DType::Q5_K, "q5_k\0", Class::Quantized, 176, 256),
    row(DType::Q6_K, "q6_k\0", Class::Quantized, 210, 256),
];

impl DType {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        ROWS.iter().map(|row| row.dtype)
    }

    pub fn from_number(number: i32) -> Option<Self> {
        ROWS.get(usize::try_from(number).ok()?.checked_sub(1)?).map(|row| row.dtype)
    }

    const fn row(self) -> &'static Row {
        &ROWS[self as usize - 1]
    }

    pub fn name_with_nul(self) -> &'static str {
        self.row().name
    }

    pub const fn class(self) -> Class {
        self.row().class
    }

    pub const fn item_bytes(self) -> usize {
        self.row().item_bytes
    }

    pub const fn item_elements(self) -> usize {
        self.row().item_elements
    }

    /// Blocks need only the alignment of their f16 scales.
    pub fn alignment(self) -> usize {
        if self.is_quantized() { 2 } else { self.item_bytes() }
    }

    pub const fn is_float(self) -> bool {
        matches!(self.class(), Class::Float)
    }

    pub fn is_quantized(self) -> bool {
        self.class() == Class::Quantized
    }

    /// The values that an integer dtype holds.
    pub fn integer_range(self) -> Option<std::ops::RangeInclusive<i128>> {
        let bits = 8 * self.item_bytes();
        match self.class() {
            Class::Signed => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            Class::Unsigned => Some(0..=(1 << bits) - 1),
            _ => None,
        }
    }

    /// The dtype in which arithmetic on this one is carried out.
    pub fn working(self) -> Self {
        if matches!(self, Self::F16 | Self::Bf16) || self.is_quantized() { Self::F32 } else { self }
    }

    /// The dtype of a result that combines the two: PyTorch's rule, and NumPy's for the unsigned
    /// pairs that PyTorch lacks. A quantized dtype takes on the float that it meets, else f32.
    #[inline]
    pub fn promote(self, other: Self) -> Self {
        use Class::*;
        let (a, b) = (self, other);
        match (a.class(), b.class()) {
            (Quantized, Float) => b,
            (Float, Quantized) => a,
            (Quantized, _) | (_, Quantized) => Self::F32,
            _ if a == b => a,
            (Bool, _) | (Signed | Unsigned, Float) => b,
            (_, Bool) | (Float, Signed | Unsigned) => a,
            (Signed, Unsigned) => b.promote(a),
            (Unsigned, Signed) => match a {
                Self::U8 => Self::I16.promote(b),
                Self::U16 => Self::I32.promote(b),
                Self::U32 => Self::I64,
                _ => Self::F64,
            },
            _ if a.item_bytes() > b.item_bytes() => a,
            _ if a.item_bytes() < b.item_bytes() => b,
            // f16 with bf16: neither holds the other.
            _ => Self::F32,
        }
    }

    /// The dtype of a result that combines this one with a weak scalar, which can change the kind
    /// of number but never its width.
    pub fn promote_weak(self, scalar: Self) -> Self {
        match (self.class(), scalar.class()) {
            (Class::Bool | Class::Signed | Class::Unsigned, Class::Float) => Self::F32,
            (Class::Bool, _) => scalar,
            _ => self,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name_with_nul().trim_end_matches('\0'))
    }
}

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

    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn with(self, dtype: DType) -> Self {
        Self(self.0 | 1 << dtype as u32)
    }

    pub fn contains(self, dtype: DType) -> bool {
        self.with(dtype) == self
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    pub fn iter(self) -> impl Iterator<Item = DType> {
        DType::all().filter(move |&dtype| self.contains(dtype))
    }
}
