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

    #[inline]
    pub fn name(self) -> &'static str {
        let name = self.name_with_nul();
        &name[..name.len() - 1]
    }

    /// For C.
    #[rustfmt::skip]
    pub fn name_with_nul(self) -> &'static str {
        use Op::*;
        match self {
            Neg => "neg\0", Abs => "abs\0", Sqrt => "sqrt\0", Rsqrt => "rsqrt\0", Exp => "exp\0",
            Log => "log\0", Sin => "sin\0", Cos => "cos\0", Tanh => "tanh\0", Erf => "erf\0",
            Sigmoid => "sigmoid\0", Relu => "relu\0", Gelu => "gelu\0", Silu => "silu\0",
            Floor => "floor\0", Ceil => "ceil\0", Round => "round\0", Not => "not\0",
            Add => "add\0", Sub => "sub\0", Mul => "mul\0", Div => "div\0",
            FloorDiv => "floor_div\0", Mod => "mod\0", Pow => "pow\0", Maximum => "maximum\0",
            Minimum => "minimum\0", Eq => "eq\0", Ne => "ne\0", Lt => "lt\0", Le => "le\0",
            Gt => "gt\0", Ge => "ge\0", And => "and\0", Or => "or\0",
            Sum => "sum\0", Prod => "prod\0", Mean => "mean\0", Max => "max\0", Min => "min\0",
            Argmax => "argmax\0", Argmin => "argmin\0", Any => "any\0", All => "all\0",
            Cast => "cast\0", Copy => "copy\0", Concat => "concat\0", Full => "full\0",
            Arange => "arange\0", Eye => "eye\0", Uniform => "uniform\0", Normal => "normal\0",
            Where => "where\0", Clamp => "clamp\0", Cumsum => "cumsum\0", Take => "take\0",
            TakeAlong => "take_along\0", ScatterAdd => "scatter_add\0", Argsort => "argsort\0",
            TopK => "top_k\0", Matmul => "matmul\0", Linear => "linear\0", Softmax => "softmax\0",
            LogSoftmax => "log_softmax\0", LayerNorm => "layer_norm\0", RmsNorm => "rms_norm\0",
            Rope => "rope\0", Swiglu => "swiglu\0", Attention => "attention\0",
            Scatter => "scatter\0",
        }
    }
}
