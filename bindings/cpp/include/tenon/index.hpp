// Ops that take or give positions.
#pragma once

#include "tensor.hpp"

namespace tenon {

/// The axes of `indices` replace `axis`. A quantized `x` gives f32.
inline Tensor take(const Tensor &x, const Operand &indices, int64_t axis = 0, Into out = {}) {
    return detail::compute(out, tenon_take, x.handle(), indices.handle(), axis);
}

/// NumPy's `take_along_axis`.
inline Tensor take_along(const Tensor &x, const Tensor &indices, int64_t axis = -1, Into out = {}) {
    return detail::compute(out, tenon_take_along, x.handle(), indices.handle(), axis);
}

/// `x` with `updates` added where `take` would read. A repeated index adds each time.
inline Tensor scatter_add(const Tensor &x, const Operand &indices, const Operand &updates,
                          int64_t axis = 0, Into out = {}) {
    return detail::compute(out, tenon_scatter_add, x.handle(), indices.handle(), updates.handle(),
                           axis);
}

/// `x` with `updates` written where `take` would read. Of equal indices the last wins.
inline Tensor scatter(const Tensor &x, const Operand &indices, const Operand &updates,
                      int64_t axis = 0, Into out = {}) {
    return detail::compute(out, tenon_scatter, x.handle(), indices.handle(), updates.handle(),
                           axis);
}

/// Stable in either direction, with NaN as the largest.
inline Tensor argsort(const Tensor &x, int64_t axis = -1, bool descending = false, Into out = {}) {
    return detail::compute(out, tenon_argsort, x.handle(), axis, descending);
}

struct TopK {
    Tensor values, indices;
};

/// The `k` largest or smallest values along `axis`, best first.
inline TopK top_k(const Tensor &x, int64_t k, int64_t axis = -1, bool largest = true,
                  Into values_out = {}, Into indices_out = {}) {
    tenon_tensor values = 0, indices = 0;
    check(tenon_top_k(x.handle(), k, axis, largest, values_out.handle(), &values,
                      indices_out.handle(), &indices));
    return {detail::result(values_out, values), detail::result(indices_out, indices)};
}

} // namespace tenon
