// Any op of a family, chosen by its `Op`.
#pragma once

#include "tensor.hpp"

namespace tenon {

inline Tensor unary(Op op, const Tensor &x, Into out = {}) {
    return detail::compute(out, tenon_unary, detail::raw(op), x.handle());
}

inline Tensor binary(Op op, const Operand &a, const Operand &b, Into out = {}) {
    return detail::compute(out, tenon_binary, detail::raw(op), a.handle(), b.handle());
}

/// `keep_dims` leaves the reduced axes in the result, with size 1.
inline Tensor reduce(Op op, const Tensor &x, const Axes &axes = {}, bool keep_dims = false,
                     Into out = {}) {
    return detail::compute(out, tenon_reduce, detail::raw(op), x.handle(), axes.data(), axes.size(),
                           keep_dims);
}

} // namespace tenon
