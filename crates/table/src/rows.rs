//! The rows. Each gives an op's number, which never changes, and its name; then its family or its
//! operands, the rules for its result's dtype and shape, and its cost. The comment above a row is
//! its doc in every binding. `docs/architecture.md` has the steps for adding one.

use tenon_dtypes::DTypeSet;

use crate::row::{Cost::*, Shaped::*, Yields::*, *};

macro_rules! ops {
    ($($(#[doc = $doc:literal])+ $op:ident = $number:literal $name:literal: $row:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(C)]
        pub enum Op { $($(#[doc = $doc])+ $op = $number),* }

        pub static ROWS: &[Row] = &[$(Row {
            op: Op::$op,
            name: $name,
            name_with_nul: concat!($name, "\0"),
            doc: &[$($doc),+],
            ..$row
        }),*];
    };
}

const ALL: DTypeSet = DTypeSet::ALL;
const DENSE: DTypeSet = DTypeSet::DENSE;
const NUMBER: DTypeSet = DTypeSet::NUMBER;
const FLOAT: DTypeSet = DTypeSet::FLOAT;

const INDICES: Operand = Operand { is_index: true, ..control("indices", DTypeSet::INTEGER) };
const WEIGHT: Operand = value("weight", DENSE).optional();
const BIAS: Operand = value("bias", DENSE).optional();
const MASK: Operand = control("mask", FLOAT.or(DTypeSet::BOOL)).optional();
const FILLED: Operand = control("filled", DTypeSet::INTEGER).optional();
const BOUND: Operand = A.optional();

const FIRST_AXIS: Attribute = Attribute { name: "axis", default: Preset::Integer(0) };
const LAST_AXIS: Attribute = Attribute { name: "axis", default: Preset::Integer(-1) };
const DESCENDING: Attribute = Attribute { name: "descending", default: Preset::False };
const EPSILON: Attribute = Attribute { name: "epsilon", default: Preset::Real(1e-5) };

ops! {
    /// The negative of `x`.
    Neg = 1 "neg": unary(Number, Memory).also("negative");
    /// The absolute value of `x`.
    Abs = 2 "abs": unary(Common, Memory);
    /// The square root of `x`, or NaN below zero.
    Sqrt = 3 "sqrt": unary(Float, Function);
    /// One over the square root of `x`.
    Rsqrt = 4 "rsqrt": unary(Float, Function);
    /// e to the power `x`.
    Exp = 5 "exp": unary(Float, Function);
    /// The natural logarithm of `x`, or NaN below zero.
    Log = 6 "log": unary(Float, Function);
    /// The sine of `x`.
    Sin = 7 "sin": unary(Float, Function);
    /// The cosine of `x`.
    Cos = 8 "cos": unary(Float, Function);
    /// The hyperbolic tangent of `x`.
    Tanh = 9 "tanh": unary(Float, Function);
    /// The error function of `x`.
    Erf = 10 "erf": unary(Float, Function);
    /// `1 / (1 + exp(-x))`.
    Sigmoid = 11 "sigmoid": unary(Float, Function);
    /// The larger of `x` and zero.
    Relu = 12 "relu": unary(Common, Memory);
    /// The GELU of `x`, in the exact form with erf.
    Gelu = 13 "gelu": unary(Float, Function);
    /// `x` times its sigmoid.
    Silu = 14 "silu": unary(Float, Function);
    /// The whole number at or below `x`, in the same dtype.
    Floor = 15 "floor": unary(Common, Memory);
    /// The whole number at or above `x`, in the same dtype.
    Ceil = 16 "ceil": unary(Common, Memory);
    /// The whole number nearest to `x`. Halves go to the even one.
    Round = 17 "round": unary(Common, Memory);
    /// Whether `x` is zero.
    Not = 18 "not": unary(Bool, Memory).also("logical_not");
    /// `log(1 + x)`, accurate where `x` is near zero.
    Log1p = 19 "log1p": unary(Float, Function);
    /// `exp(x) - 1`, accurate where `x` is near zero.
    Expm1 = 20 "expm1": unary(Float, Function);

    /// The sum of `a` and `b`.
    Add = 64 "add": binary(Common, Memory);
    /// `a` less `b`.
    Sub = 65 "sub": binary(Number, Memory).also("subtract");
    /// The product of `a` and `b`.
    Mul = 66 "mul": binary(Common, Memory).also("multiply");
    /// `a` over `b`, as a float.
    Div = 67 "div": binary(Float, Memory).also("divide");
    /// `a` over `b`, rounded towards minus infinity. An integer over zero gives 0.
    FloorDiv = 68 "floor_div": binary(WidenedBool, Function).also("floor_divide");
    /// The remainder of `a`, with the sign of `b`. An integer modulo zero gives 0.
    Mod = 69 "mod": binary(WidenedBool, Function).also("remainder");
    /// `a` to the power `b`.
    Pow = 70 "pow": binary(WidenedBool, Function);
    /// The larger of `a` and `b`, or NaN if either is.
    Maximum = 71 "maximum": binary(Common, Memory);
    /// The smaller of `a` and `b`, or NaN if either is.
    Minimum = 72 "minimum": binary(Common, Memory);
    /// Whether `a` and `b` are equal.
    Eq = 73 "eq": binary(Order, Memory).also("equal");
    /// Whether `a` and `b` differ.
    Ne = 74 "ne": binary(Order, Memory).also("not_equal");
    /// Whether `a` is less than `b`.
    Lt = 75 "lt": binary(Order, Memory).also("less");
    /// Whether `a` is at most `b`.
    Le = 76 "le": binary(Order, Memory).also("less_equal");
    /// Whether `a` is greater than `b`.
    Gt = 77 "gt": binary(Order, Memory).also("greater");
    /// Whether `a` is at least `b`.
    Ge = 78 "ge": binary(Order, Memory).also("greater_equal");
    /// Whether both `a` and `b` are non-zero.
    And = 79 "and": binary(Bool, Memory).also("logical_and");
    /// Whether either of `a` and `b` is non-zero.
    Or = 80 "or": binary(Bool, Memory).also("logical_or");
    /// `log(exp(a) + exp(b))`, without overflow or underflow.
    Logaddexp = 81 "logaddexp": binary(Float, Function).composed(|x| {
        let (high, low) = (x[0].apply(Op::Maximum, [x[1]]), x[0].apply(Op::Minimum, [x[1]]));
        // Equal infinities have no difference.
        let gap = low.apply(Op::Eq, [high]).apply(Op::Where, [low.number(0.0), low - high]);
        high + gap.then(Op::Exp).then(Op::Log1p)
    });

    /// The sum of `x`.
    Sum = 128 "sum": reduction(Total);
    /// The product of `x`.
    Prod = 129 "prod": reduction(Total);
    /// The mean of `x`.
    Mean = 130 "mean": reduction(Float);
    /// The largest of `x`.
    Max = 131 "max": reduction(Common);
    /// The smallest of `x`.
    Min = 132 "min": reduction(Common);
    /// The row-major position of the first largest of `x`.
    Argmax = 133 "argmax": reduction(Index);
    /// The row-major position of the first smallest of `x`.
    Argmin = 134 "argmin": reduction(Index);
    /// Whether any of `x` is non-zero.
    Any = 135 "any": reduction(Bool);
    /// Whether all of `x` is non-zero.
    All = 136 "all": reduction(Bool);

    /// A copy of `x` in another dtype, which may be quantized. `assign` counts as this.
    Cast = 192 "cast":
        own(&[value("x", ALL).in_place(), control("dtype", ALL)], Given, AsFirst, Memory).by_hand();
    /// A copy of `x`. A new one is contiguous.
    Copy = 193 "copy": own(&[value("x", ALL).in_place()], Given, AsFirst, Memory);
    /// Tensors joined along an axis. `stack` counts as this.
    Concat = 194 "concat": own(&[value("tensors", ALL)], Given, AsFirst, Memory).by_hand();
    /// One value everywhere. `zeros` counts as this.
    Full = 195 "full": own(&[control("dtype", ALL)], Given, Asked, Memory).by_hand();
    /// Evenly spaced values.
    Arange = 196 "arange": own(&[control("dtype", NUMBER)], Given, Asked, Memory).by_hand();
    /// Ones on the diagonal, and zeros elsewhere.
    Eye = 197 "eye": own(&[control("dtype", DENSE)], Given, Asked, Memory).by_hand();
    /// Random numbers, spread evenly.
    Uniform = 198 "uniform": own(&[control("dtype", FLOAT)], Given, Asked, Random).by_hand();
    /// Random numbers from a normal distribution.
    Normal = 199 "normal": own(&[control("dtype", FLOAT)], Given, Asked, Random).by_hand();
    /// `a` where `condition` is non-zero, and `b` elsewhere. All three broadcast.
    Where = 200 "where":
        own(&[control("condition", DENSE).or_number(), A, B], Common, Elementwise, Memory);
    /// `x` held between `low` and `high`, which broadcast. A bound that is left out does not apply.
    Clamp = 201 "clamp": own(
        &[X.in_place(), Operand { name: "low", ..BOUND }, Operand { name: "high", ..BOUND }],
        Common, Elementwise, Memory,
    );
    /// The running sums of `x` along `axis`.
    Cumsum = 202 "cumsum": own(&[X.in_place()], Total, AsFirst, Function).with(&[LAST_AXIS]);
    /// The parts of `x` at `indices` along `axis`, which the axes of `indices` replace. A negative
    /// index counts from the end. A quantized `x` gives f32.
    Take = 203 "take":
        own(&[value("x", ALL), INDICES.or_number()], Common, Taken, Gather).with(&[FIRST_AXIS]);
    /// One element of `x` along `axis` for each of `indices`, which has the rank of `x`, as from
    /// `argsort`.
    TakeAlong = 204 "take_along": own(&[X, INDICES], Common, AsSecond, Gather).with(&[LAST_AXIS]);
    /// `x` with `updates` added at the places that `take` would read. A repeated index adds each
    /// time.
    ScatterAdd = 205 "scatter_add": own(
        &[X.in_place(), INDICES.or_number(), value("updates", DENSE).or_number()],
        Common, AsFirst, Memory,
    ).with(&[FIRST_AXIS]);
    /// The positions that sort `x` along `axis`. Equal values keep their order, in either
    /// direction, and NaN is the largest.
    Argsort = 206 "argsort": own(&[X], Index, AsFirst, Sort).with(&[LAST_AXIS, DESCENDING]);
    /// The largest or smallest values of `x` along an axis, best first, and their positions.
    TopK = 207 "top_k": own(&[X], Index, AsFirst, Sort).by_hand();
    /// The matrix product over the last two axes. The other axes broadcast, and a vector is a row
    /// on the left and a column on the right.
    Matmul = 208 "matmul":
        own(&[value("a", DENSE), value("b", DENSE)], Common, Multiplied, Product);
    /// `x`, which is [batch.., in], times the transpose of `w`, which is [out, in] and may be
    /// quantized, plus `bias`.
    Linear = 209 "linear": own(&[X, value("w", ALL), BIAS], Common, Projected, Product);
    /// `exp(x)` over its sum along `axis`, without overflow. A row of only minus infinity gives
    /// zeros.
    Softmax = 210 "softmax": own(&[X.in_place()], Float, AsFirst, Function).with(&[LAST_AXIS]);
    /// The logarithm of `softmax`, without underflow.
    LogSoftmax = 211 "log_softmax":
        own(&[X.in_place()], Float, AsFirst, Function).with(&[LAST_AXIS]);
    /// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, over the last axis.
    LayerNorm = 212 "layer_norm":
        own(&[X.in_place(), WEIGHT, BIAS], Float, AsFirst, Memory).with(&[EPSILON]);
    /// `x / sqrt(mean(x * x) + epsilon) * weight`, over the last axis.
    RmsNorm = 213 "rms_norm": own(&[X.in_place(), WEIGHT], Float, AsFirst, Memory).with(&[EPSILON]);
    /// Rotary position embedding of `x`, which is [batch.., length, dim].
    Rope = 214 "rope": own(
        &[X.in_place(), control("positions", NUMBER).optional(), control("frequencies", FLOAT).optional()],
        Float, AsFirst, Function,
    ).by_hand();
    /// `silu(gate) * up`, with broadcasting.
    Swiglu = 215 "swiglu": own(
        &[value("gate", DENSE).in_place(), value("up", DENSE).in_place()],
        Float, Elementwise, Function,
    );
    /// The values `v`, weighted by the softmax of the products of `q` and `k`, plus `mask`. Only
    /// the first `filled` keys count.
    Attention = 216 "attention": own(
        &[value("q", FLOAT), value("k", FLOAT), value("v", FLOAT), MASK, FILLED],
        Common, Attended, Attention,
    ).by_hand();
    /// `x` with `updates` written at the places that `take` would read. Of equal indices the last
    /// wins.
    Scatter = 217 "scatter": own(
        &[X.in_place(), INDICES.or_number(), control("updates", DENSE).or_number()],
        Common, AsFirst, Memory,
    ).with(&[FIRST_AXIS]);
}
