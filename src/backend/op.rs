//! The ops, as the C API numbers them. Each family has a range of its own, with room to grow.

/// The values of `tenon_op`: unary ops from 1, binary ops from 64, reductions from 128, and from
/// 192 those that have a function of their own and are named only in capability queries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Op {
    Neg = 1,
    Abs = 2,
    Sqrt = 3,
    Rsqrt = 4,
    Exp = 5,
    Log = 6,
    Sin = 7,
    Cos = 8,
    Tanh = 9,
    Erf = 10,
    Sigmoid = 11,
    Relu = 12,
    /// The exact form, with erf.
    Gelu = 13,
    Silu = 14,
    Floor = 15,
    Ceil = 16,
    /// Halves go to the even neighbour.
    Round = 17,
    /// Logical: true where x is zero.
    Not = 18,

    Add = 64,
    Sub = 65,
    Mul = 66,
    /// True division: integers give floats.
    Div = 67,
    /// Rounds towards minus infinity. An integer divided by zero gives 0.
    FloorDiv = 68,
    /// Has the sign of the divisor. An integer modulo zero gives 0.
    Mod = 69,
    Pow = 70,
    Maximum = 71,
    Minimum = 72,
    Eq = 73,
    Ne = 74,
    Lt = 75,
    Le = 76,
    Gt = 77,
    Ge = 78,
    /// Logical: true where both are non-zero.
    And = 79,
    /// Logical: true where either is non-zero.
    Or = 80,

    Sum = 128,
    Prod = 129,
    Mean = 130,
    Max = 131,
    Min = 132,
    Argmax = 133,
    Argmin = 134,
    Any = 135,
    All = 136,

    /// `tenon_cast` and `tenon_assign`.
    Cast = 192,
    Copy = 193,
    Concat = 194,
    /// `tenon_full` and `tenon_zeros`.
    Full = 195,
    Arange = 196,
    Eye = 197,
    Uniform = 198,
    Normal = 199,
    Where = 200,
    Clamp = 201,
    Cumsum = 202,
    Take = 203,
    TakeAlong = 204,
    ScatterAdd = 205,
    Argsort = 206,
    TopK = 207,
    Matmul = 208,
    Linear = 209,
    Softmax = 210,
    LogSoftmax = 211,
    LayerNorm = 212,
    RmsNorm = 213,
    Rope = 214,
    Swiglu = 215,
    Attention = 216,
    Scatter = 217,
}

impl Op {
    /// Whether a bad index can leave its result unwritten. A device reports that only later.
    #[inline]
    pub fn takes_indices(self) -> bool {
        matches!(self, Self::Take | Self::TakeAlong | Self::ScatterAdd | Self::Scatter)
    }

    /// `floor_div` for `FloorDiv`.
    pub fn name(self) -> String {
        let mut name = String::new();
        for letter in format!("{self:?}").chars() {
            name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
            name.push(letter.to_ascii_lowercase());
        }
        name
    }
}
