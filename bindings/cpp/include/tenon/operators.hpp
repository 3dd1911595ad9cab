// Arithmetic, comparison and logic as operators.
#pragma once

#include "generated/ops.hpp"

namespace tenon {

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
