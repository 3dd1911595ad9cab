// `+=` and its kin on a temporary, which must be a view of values that outlast it.
#pragma once

#include "operators.hpp"

namespace tenon {

inline void operator+=(const Tensor &&a, const Operand &b) { detail::view_to_write(a, "+=") += b; }
inline void operator-=(const Tensor &&a, const Operand &b) { detail::view_to_write(a, "-=") -= b; }
inline void operator*=(const Tensor &&a, const Operand &b) { detail::view_to_write(a, "*=") *= b; }
inline void operator/=(const Tensor &&a, const Operand &b) { detail::view_to_write(a, "/=") /= b; }
inline void operator%=(const Tensor &&a, const Operand &b) { detail::view_to_write(a, "%=") %= b; }

} // namespace tenon
