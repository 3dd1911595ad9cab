//! The tensor types of GGUF, those that we lack included.

use super::dtype_named;
use crate::tensor::DType;

pub struct GgmlType {
    pub code: u32,
    pub name: &'static str,
    /// `block` elements take `block_bytes`.
    pub block: usize,
    pub block_bytes: usize,
}

const fn row(code: u32, name: &'static str, block: usize, block_bytes: usize) -> GgmlType {
    GgmlType { code, name, block, block_bytes }
}

pub const TYPES: &[GgmlType] = &[
    row(0, "F32", 1, 4),
    row(1, "F16", 1, 2),
    row(2, "Q4_0", 32, 18),
    row(3, "Q4_1", 32, 20),
    row(6, "Q5_0", 32, 22),
    row(7, "Q5_1", 32, 24),
    row(8, "Q8_0", 32, 34),
    row(9, "Q8_1", 32, 36),
    row(10, "Q2_K", 256, 84),
    row(11, "Q3_K", 256, 110),
    row(12, "Q4_K", 256, 144),
    row(13, "Q5_K", 256, 176),
    row(14, "Q6_K", 256, 210),
    row(15, "Q8_K", 256, 292),
    row(16, "IQ2_XXS", 256, 66),
    row(17, "IQ2_XS", 256, 74),
    row(18, "IQ3_XXS", 256, 98),
    row(19, "IQ1_S", 256, 50),
    row(20, "IQ4_NL", 32, 18),
    row(21, "IQ3_S", 256, 110),
    row(22, "IQ2_S", 256, 82),
    row(23, "IQ4_XS", 256, 136),
    row(24, "I8", 1, 1),
    row(25, "I16", 1, 2),
    row(26, "I32", 1, 4),
    row(27, "I64", 1, 8),
    row(28, "F64", 1, 8),
    row(29, "IQ1_M", 256, 56),
    row(30, "BF16", 1, 2),
    row(34, "TQ1_0", 256, 54),
    row(35, "TQ2_0", 256, 66),
    row(39, "MXFP4", 32, 17),
    row(40, "NVFP4", 64, 36),
    row(41, "Q1_0", 128, 18),
    row(42, "Q2_0", 64, 18),
    row(43, "F8_E4M3", 1, 1),
];

impl GgmlType {
    pub fn dtype(&self) -> Option<DType> {
        dtype_named(self.name)
    }

    pub fn of(dtype: DType) -> Option<&'static Self> {
        TYPES.iter().find(|row| row.dtype() == Some(dtype))
    }

    /// The place and width of each number in a block that has a byte order. They are the f16 scales,
    /// and the fifth bits of Q5_0 and Q5_1, which ggml reads and writes as one native `uint32_t`.
    pub fn numbers(&self) -> Option<&'static [(usize, usize)]> {
        Some(match self.name {
            "Q4_0" | "Q8_0" => &[(0, 2)],
            "Q4_1" | "Q4_K" | "Q5_K" => &[(0, 2), (2, 2)],
            "Q5_0" => &[(0, 2), (2, 4)],
            "Q5_1" => &[(0, 2), (2, 2), (4, 4)],
            "Q2_K" => &[(80, 2), (82, 2)],
            "Q3_K" => &[(108, 2)],
            "Q6_K" => &[(208, 2)],
            _ => return None,
        })
    }
}
