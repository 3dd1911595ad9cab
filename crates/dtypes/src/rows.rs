//! The table of dtypes. A row has the dtype's number, which never changes, its name, the number of
//! the same type in ggml, and its size or its block format. Its comment goes into `tenon.h`.

use crate::format::{Format, Groups, Groups::*, Plane};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
    Quantized,
}

/// An *item* is the unit of storage: an element, or a block of a quantized dtype.
pub struct Row {
    pub dtype: DType,
    /// Ends in NUL, for C.
    pub name: &'static str,
    pub doc: &'static [&'static str],
    pub ggml_number: Option<u32>,
    pub class: Class,
    pub item_bytes: usize,
    pub item_elements: usize,
    pub format: Option<Format>,
}

const fn dense(ggml_number: Option<u32>, class: Class, item_bytes: usize) -> Row {
    let (dtype, name, doc) = (DType::Bool, "", &[]);
    Row { dtype, name, doc, ggml_number, class, item_bytes, item_elements: 1, format: None }
}

/// The arguments after the first are the fields of a [`Format`].
const fn blocks(
    ggml_number: u32,
    (length, bytes): (usize, usize),
    (low, high): (Plane, Option<Plane>),
    zero: u8,
    (scale_at, minimum_at): (usize, Option<usize>),
    (groups, groups_at): (Groups, usize),
) -> Row {
    let format = Format { length, bytes, low, high, zero, scale_at, minimum_at, groups, groups_at };
    assert!(format.is_whole(), "the parts of a block must fill it, and not overlap");
    assert!(length == if matches!(groups, One) { 32 } else { 256 }, "kernels take no other length");
    let row = dense(Some(ggml_number), Class::Quantized, bytes);
    Row { item_elements: length, format: Some(format), ..row }
}

const fn plane(at: usize, bits: usize, span: usize) -> Plane {
    Plane { at, bits, span }
}

macro_rules! dtypes {
    ($d:tt $($(#[doc = $doc:literal])* $dtype:ident = $number:literal $name:literal:
        $(dense $dense:tt)? $(blocks $blocks:tt)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(C)]
        #[allow(non_camel_case_types)]
        pub enum DType { $($(#[doc = $doc])* $dtype = $number),* }

        pub const ROWS: &[Row] = &[$(Row {
            dtype: DType::$dtype,
            name: concat!($name, "\0"),
            doc: &[$($doc),*],
            ..$(dense $dense)? $(blocks $blocks)?
        }),*];
        const _: () = { $(assert!(ROWS[$number - 1].dtype as usize == $number, "rows go in order");)* };

        /// Runs `body` with the constant `FORMAT` as the number of the quantized `dtype`, which
        /// unlike the dtype itself can be a const parameter.
        #[macro_export]
        macro_rules! with_format {
            ($d dtype:expr, $d format:ident => $d body:expr) => {
                match $d dtype as u8 {
                    $($($number => { _ = stringify!($blocks); const $d format: u8 = $number; $d body })?)*
                    number => unreachable!("dtype {number} has no blocks"),
                }
            };
        }
    };
}

dtypes! { $
    /// One byte, of which any non-zero value is true.
    Bool = 1 "bool": dense(None, Class::Bool, 1);
    I8 = 2 "i8": dense(Some(24), Class::Signed, 1);
    I16 = 3 "i16": dense(Some(25), Class::Signed, 2);
    I32 = 4 "i32": dense(Some(26), Class::Signed, 4);
    I64 = 5 "i64": dense(Some(27), Class::Signed, 8);
    U8 = 6 "u8": dense(None, Class::Unsigned, 1);
    U16 = 7 "u16": dense(None, Class::Unsigned, 2);
    U32 = 8 "u32": dense(None, Class::Unsigned, 4);
    U64 = 9 "u64": dense(None, Class::Unsigned, 8);
    /// IEEE binary16.
    F16 = 10 "f16": dense(Some(1), Class::Float, 2);
    /// bfloat16: the upper half of an f32.
    Bf16 = 11 "bf16": dense(Some(30), Class::Float, 2);
    F32 = 12 "f32": dense(Some(0), Class::Float, 4);
    F64 = 13 "f64": dense(Some(28), Class::Float, 8);

    /// GGML's 18-byte blocks of 32 values: an f16 scale and 4 bits a value.
    Q4_0 = 14 "q4_0": blocks(2, (32, 18), (plane(2, 4, 16), None), 8, (0, None), (One, 0));
    /// GGML's 34-byte blocks of 32 values: an f16 scale and 8 bits a value.
    Q8_0 = 15 "q8_0": blocks(8, (32, 34), (plane(2, 8, 32), None), 128, (0, None), (One, 0));
    /// GGML's 20-byte blocks of 32: an f16 scale, an f16 minimum and 4 bits a value.
    Q4_1 = 16 "q4_1": blocks(3, (32, 20), (plane(4, 4, 16), None), 0, (0, Some(2)), (One, 0));
    /// GGML's 22-byte blocks of 32: an f16 scale and 5 bits a value.
    Q5_0 = 17 "q5_0":
        blocks(6, (32, 22), (plane(6, 4, 16), Some(plane(2, 1, 1))), 16, (0, None), (One, 0));
    /// GGML's 24-byte blocks of 32: an f16 scale, an f16 minimum and 5 bits a value.
    Q5_1 = 18 "q5_1":
        blocks(7, (32, 24), (plane(8, 4, 16), Some(plane(4, 1, 1))), 0, (0, Some(2)), (One, 0));
    /// GGML's 84-byte blocks of 256: a scale and a minimum for each 16, and 2 bits a value.
    Q2_K = 19 "q2_k":
        blocks(10, (256, 84), (plane(16, 2, 32), None), 0, (80, Some(82)), (Nibbles, 0));
    /// GGML's 110-byte blocks of 256: a scale for each 16, and 3 bits a value.
    Q3_K = 20 "q3_k":
        blocks(11, (256, 110), (plane(32, 2, 32), Some(plane(0, 1, 32))), 4, (108, None), (SixBits, 96));
    /// GGML's 144-byte blocks of 256: a scale and a minimum for each 32, and 4 bits a value.
    Q4_K = 21 "q4_k":
        blocks(12, (256, 144), (plane(16, 4, 32), None), 0, (0, Some(2)), (SixBitPairs, 4));
    /// GGML's 176-byte blocks of 256: a scale and a minimum for each 32, and 5 bits a value.
    Q5_K = 22 "q5_k":
        blocks(13, (256, 176), (plane(48, 4, 32), Some(plane(16, 1, 32))), 0, (0, Some(2)), (SixBitPairs, 4));
    /// GGML's 210-byte blocks of 256: a scale for each 16, and 6 bits a value.
    Q6_K = 23 "q6_k":
        blocks(14, (256, 210), (plane(0, 4, 64), Some(plane(128, 2, 32))), 32, (208, None), (Bytes, 192));
}
