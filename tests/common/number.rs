//! Numbers at full width, and how each dtype rounds and stores them. The 16-bit floats are worked
//! out here rather than by the `half` crate, which the library uses.

use tenon::ffi::DType::{self, *};

pub const ALL: &[DType] = &[
    Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64, Q4_0, Q8_0, Q4_1, Q5_0, Q5_1,
    Q2_K, Q3_K, Q4_K, Q5_K, Q6_K,
];
pub const QUANTIZED: &[DType] = ALL.split_at(13).1;
pub const DENSE: &[DType] = ALL.split_at(13).0;
pub const NUMBERS: &[DType] = DENSE.split_at(1).1;
pub const INTEGERS: &[DType] = NUMBERS.split_at(8).0;
pub const FLOATS: &[DType] = NUMBERS.split_at(8).1;

/// What the tests know of a dtype. The names avoid the library's methods, which would win.
pub trait Facts: Copy {
    fn is_floating(self) -> bool;
    fn has_blocks(self) -> bool;
    /// The size of an element, or of a block.
    fn item_size(self) -> usize;
    fn item_length(self) -> usize;
    /// The least and greatest value of bool or an integer dtype.
    fn range(self) -> (i128, i128);
    fn format(self) -> Format;
    /// The dtype in which arithmetic on this one happens.
    fn computed_in(self) -> DType;
}

impl Facts for DType {
    fn is_floating(self) -> bool {
        matches!(self, F16 | Bf16 | F32 | F64)
    }

    fn has_blocks(self) -> bool {
        self.item_length() > 1
    }

    fn item_size(self) -> usize {
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
            Q4_0 => 18,
            Q8_0 => 34,
            Q4_1 => 20,
            Q5_0 => 22,
            Q5_1 => 24,
            Q2_K => 84,
            Q3_K => 110,
            Q4_K => 144,
            Q5_K => 176,
            Q6_K => 210,
        }
    }

    fn item_length(self) -> usize {
        match self {
            Q4_0 | Q8_0 | Q4_1 | Q5_0 | Q5_1 => 32,
            Q2_K | Q3_K | Q4_K | Q5_K | Q6_K => 256,
            _ => 1,
        }
    }

    fn range(self) -> (i128, i128) {
        let bits = 8 * self.item_size();
        match self {
            Bool => (0, 1),
            I8 | I16 | I32 | I64 => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
            U8 | U16 | U32 | U64 => (0, (1 << bits) - 1),
            _ => panic!("{self} is no integer"),
        }
    }

    fn format(self) -> Format {
        let (fraction_bits, bias) = match self {
            F16 => (10, 15),
            Bf16 => (7, 127),
            F32 => (23, 127),
            F64 => (52, 1023),
            _ => panic!("{self} is no float"),
        };
        Format { fraction_bits, bias }
    }

    fn computed_in(self) -> DType {
        if matches!(self, F16 | Bf16) || self.has_blocks() { F32 } else { self }
    }
}

/// An IEEE binary format.
#[derive(Clone, Copy)]
pub struct Format {
    fraction_bits: i32,
    bias: i32,
}

pub fn power_of_two(exponent: i32) -> f64 {
    match exponent {
        ..-1022 => f64::from_bits(1 << (exponent + 1074)),
        _ => f64::from_bits(((exponent + 1023) as u64) << 52),
    }
}

impl Format {
    fn exponent(self, value: f64) -> i32 {
        ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(1 - self.bias, self.bias)
    }

    /// The gap between neighbouring floats at `value`.
    pub fn ulp(self, value: f64) -> f64 {
        power_of_two(self.exponent(value) - self.fraction_bits)
    }

    pub fn smallest_normal(self) -> f64 {
        power_of_two(1 - self.bias)
    }

    pub fn largest(self) -> f64 {
        power_of_two(self.bias) * (2.0 - self.ulp(1.0))
    }

    /// To nearest, with ties to even.
    pub fn round(self, value: f64) -> f64 {
        let ulp = self.ulp(value);
        let rounded = (value / ulp).round_ties_even() * ulp;
        if rounded.abs() > self.largest() { f64::INFINITY.copysign(value) } else { rounded }
    }

    /// For a 16-bit format.
    pub fn encode(self, value: f64) -> u16 {
        let (size, sign) = (self.round(value).abs(), u16::from(value.is_sign_negative()) << 15);
        let infinity = ((2 * self.bias + 1) << self.fraction_bits) as u16;
        if !size.is_finite() {
            return sign | if size.is_nan() { 0x7fff } else { infinity };
        }
        let below = ((self.exponent(size) + self.bias - 1) << self.fraction_bits) as u16;
        sign | (below + (size / self.ulp(size)) as u16)
    }

    /// For a 16-bit format.
    pub fn decode(self, bits: u16) -> f64 {
        let one = 1 << self.fraction_bits;
        let (field, fraction) = (i32::from(bits & 0x7fff) / one, i32::from(bits) % one);
        let unit = power_of_two(field.max(1) - self.bias - self.fraction_bits);
        let size = match field {
            0 => f64::from(fraction) * unit,
            _ if field <= 2 * self.bias => f64::from(one + fraction) * unit,
            _ if fraction == 0 => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits >> 15 == 1 { -size } else { size }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Number {
    /// A bool too, as 0 or 1.
    Integer(i128),
    Real(f64),
}

impl From<bool> for Number {
    fn from(value: bool) -> Self {
        Self::Integer(value.into())
    }
}

impl Number {
    pub fn real(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    pub fn integer(self) -> i128 {
        match self {
            Self::Integer(value) => value,
            Self::Real(value) => value as i128,
        }
    }

    pub fn is_true(self) -> bool {
        self != Self::Integer(0) && self != Self::Real(0.0)
    }

    pub fn is_nan(self) -> bool {
        matches!(self, Self::Real(value) if value.is_nan())
    }

    /// What a cast to a dense dtype gives.
    pub fn to(self, dtype: DType) -> Self {
        match (self, dtype) {
            (_, Bool) => self.is_true().into(),
            (_, F64) => Self::Real(self.real()),
            (Self::Real(value), F32) => Self::Real(f64::from(value as f32)),
            (Self::Real(value), F16 | Bf16) => Self::Real(dtype.format().round(value)),
            (Self::Integer(value), F16 | Bf16 | F32) => {
                // Folding the low bits into one keeps the step through f64 from rounding too.
                let size = value.unsigned_abs();
                let sticky = u128::from(size & 0xfff != 0) << 12;
                let short = if size >> 53 == 0 { size } else { size & !0xfff | sticky };
                Self::Real(short as f64 * value.signum() as f64).to(dtype)
            }
            (Self::Real(_), _) => {
                let (least, greatest) = dtype.range();
                Self::Integer(self.integer().clamp(least, greatest))
            }
            (Self::Integer(value), _) => {
                let (least, greatest) = dtype.range();
                Self::Integer((value.wrapping_sub(least) & (greatest - least)) + least)
            }
        }
    }

    /// Appends the number, cast to a dense dtype.
    pub fn store(self, dtype: DType, bytes: &mut Vec<u8>) {
        let bits = match self.to(dtype) {
            Self::Integer(value) => value as u64,
            Self::Real(value) if dtype == F64 => value.to_bits(),
            Self::Real(value) if dtype == F32 => (value as f32).to_bits().into(),
            Self::Real(value) => dtype.format().encode(value).into(),
        };
        bytes.extend_from_slice(&bits.to_le_bytes()[..dtype.item_size()]);
    }

    pub fn load(dtype: DType, item: &[u8]) -> Self {
        let bits = item.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match dtype {
            F64 => Self::Real(f64::from_bits(bits)),
            F32 => Self::Real(f32::from_bits(bits as u32).into()),
            F16 | Bf16 => Self::Real(dtype.format().decode(bits as u16)),
            _ => Self::Integer(bits.into()).to(dtype),
        }
    }
}
