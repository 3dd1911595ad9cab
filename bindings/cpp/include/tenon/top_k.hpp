// `top_k`, which has two results.
#pragma once

#include "tensor.hpp"

namespace tenon {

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
