// Ops on each element, with broadcasting, and their operators.
#pragma once

#include "tensor.hpp"

namespace tenon {

inline Tensor unary(Op op, const Tensor &x, Into out = {}) {
    return detail::compute(out, tenon_unary, detail::raw(op), x.handle());
}

inline Tensor binary(Op op, const Operand &a, const Operand &b, Into out = {}) {
    return detail::compute(out, tenon_binary, detail::raw(op), a.handle(), b.handle());
}

inline Tensor neg(const Tensor &x, Into out = {}) { return unary(Op::neg, x, out); }
inline Tensor abs(const Tensor &x, Into out = {}) { return unary(Op::abs, x, out); }
inline Tensor sqrt(const Tensor &x, Into out = {}) { return unary(Op::sqrt, x, out); }
inline Tensor rsqrt(const Tensor &x, Into out = {}) { return unary(Op::rsqrt, x, out); }
inline Tensor exp(const Tensor &x, Into out = {}) { return unary(Op::exp, x, out); }
inline Tensor log(const Tensor &x, Into out = {}) { return unary(Op::log, x, out); }
inline Tensor sin(const Tensor &x, Into out = {}) { return unary(Op::sin, x, out); }
inline Tensor cos(const Tensor &x, Into out = {}) { return unary(Op::cos, x, out); }
inline Tensor tanh(const Tensor &x, Into out = {}) { return unary(Op::tanh, x, out); }
inline Tensor erf(const Tensor &x, Into out = {}) { return unary(Op::erf, x, out); }
inline Tensor sigmoid(const Tensor &x, Into out = {}) { return unary(Op::sigmoid, x, out); }
inline Tensor relu(const Tensor &x, Into out = {}) { return unary(Op::relu, x, out); }
inline Tensor gelu(const Tensor &x, Into out = {}) { return unary(Op::gelu, x, out); }
inline Tensor silu(const Tensor &x, Into out = {}) { return unary(Op::silu, x, out); }
inline Tensor floor(const Tensor &x, Into out = {}) { return unary(Op::floor, x, out); }
inline Tensor ceil(const Tensor &x, Into out = {}) { return unary(Op::ceil, x, out); }
inline Tensor round(const Tensor &x, Into out = {}) { return unary(Op::round, x, out); }
inline Tensor logical_not(const Tensor &x, Into out = {}) { return unary(Op::logical_not, x, out); }

inline Tensor add(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::add, a, b, out);
}
inline Tensor sub(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::sub, a, b, out);
}
inline Tensor mul(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::mul, a, b, out);
}
inline Tensor div(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::div, a, b, out);
}
inline Tensor floor_div(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::floor_div, a, b, out);
}
inline Tensor mod(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::mod, a, b, out);
}
inline Tensor pow(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::pow, a, b, out);
}
inline Tensor maximum(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::maximum, a, b, out);
}
inline Tensor minimum(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::minimum, a, b, out);
}
inline Tensor eq(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::eq, a, b, out);
}
inline Tensor ne(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::ne, a, b, out);
}
inline Tensor lt(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::lt, a, b, out);
}
inline Tensor le(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::le, a, b, out);
}
inline Tensor gt(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::gt, a, b, out);
}
inline Tensor ge(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::ge, a, b, out);
}
inline Tensor logical_and(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::logical_and, a, b, out);
}
inline Tensor logical_or(const Operand &a, const Operand &b, Into out = {}) {
    return binary(Op::logical_or, a, b, out);
}

/// `a` where `condition` is non-zero, and `b` elsewhere.
inline Tensor where(const Operand &condition, const Operand &a, const Operand &b, Into out = {}) {
    return detail::compute(out, tenon_where, condition.handle(), a.handle(), b.handle());
}

/// `{}` leaves a bound out.
inline Tensor clamp(const Tensor &x, const Operand &low, const Operand &high, Into out = {}) {
    return detail::compute(out, tenon_clamp, x.handle(), low.handle(), high.handle());
}

inline Tensor operator-(const Tensor &x) { return neg(x); }
inline Tensor operator!(const Tensor &x) { return logical_not(x); }
inline Tensor operator+(const Operand &a, const Operand &b) { return add(a, b); }
inline Tensor operator-(const Operand &a, const Operand &b) { return sub(a, b); }
inline Tensor operator*(const Operand &a, const Operand &b) { return mul(a, b); }
inline Tensor operator/(const Operand &a, const Operand &b) { return div(a, b); }
inline Tensor operator%(const Operand &a, const Operand &b) { return mod(a, b); }
inline Tensor operator==(const Operand &a, const Operand &b) { return eq(a, b); }
inline Tensor operator!=(const Operand &a, const Operand &b) { return ne(a, b); }
inline Tensor operator<(const Operand &a, const Operand &b) { return lt(a, b); }
inline Tensor operator<=(const Operand &a, const Operand &b) { return le(a, b); }
inline Tensor operator>(const Operand &a, const Operand &b) { return gt(a, b); }
inline Tensor operator>=(const Operand &a, const Operand &b) { return ge(a, b); }
inline Tensor operator&&(const Operand &a, const Operand &b) { return logical_and(a, b); }
inline Tensor operator||(const Operand &a, const Operand &b) { return logical_or(a, b); }

// These write in place, so views see the change, and the result must have the shape and dtype of
// `a`. They take it as const so that `x[0] += 1` works.
inline void operator+=(const Tensor &a, const Operand &b) { add(a, b, into(a)); }
inline void operator-=(const Tensor &a, const Operand &b) { sub(a, b, into(a)); }
inline void operator*=(const Tensor &a, const Operand &b) { mul(a, b, into(a)); }
inline void operator/=(const Tensor &a, const Operand &b) { div(a, b, into(a)); }
inline void operator%=(const Tensor &a, const Operand &b) { mod(a, b, into(a)); }

} // namespace tenon
