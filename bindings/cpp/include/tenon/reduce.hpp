// Reductions and running sums.
#pragma once

#include "tensor.hpp"

namespace tenon {

/// `keep_dims` leaves the reduced axes in the result, with size 1.
inline Tensor reduce(Op op, const Tensor &x, const Axes &axes = {}, bool keep_dims = false,
                     Into out = {}) {
    return detail::compute(out, tenon_reduce, detail::raw(op), x.handle(), axes.data(), axes.size(),
                           keep_dims);
}

inline Tensor sum(const Tensor &x, const Axes &axes = {}, bool keep_dims = false, Into out = {}) {
    return reduce(Op::sum, x, axes, keep_dims, out);
}
inline Tensor prod(const Tensor &x, const Axes &axes = {}, bool keep_dims = false, Into out = {}) {
    return reduce(Op::prod, x, axes, keep_dims, out);
}
inline Tensor mean(const Tensor &x, const Axes &axes = {}, bool keep_dims = false, Into out = {}) {
    return reduce(Op::mean, x, axes, keep_dims, out);
}
inline Tensor max(const Tensor &x, const Axes &axes = {}, bool keep_dims = false, Into out = {}) {
    return reduce(Op::max, x, axes, keep_dims, out);
}
inline Tensor min(const Tensor &x, const Axes &axes = {}, bool keep_dims = false, Into out = {}) {
    return reduce(Op::min, x, axes, keep_dims, out);
}
inline Tensor argmax(const Tensor &x, const Axes &axes = {}, bool keep_dims = false,
                     Into out = {}) {
    return reduce(Op::argmax, x, axes, keep_dims, out);
}
inline Tensor argmin(const Tensor &x, const Axes &axes = {}, bool keep_dims = false,
                     Into out = {}) {
    return reduce(Op::argmin, x, axes, keep_dims, out);
}
inline Tensor any(const Tensor &x, const Axes &axes = {}, bool keep_dims = false, Into out = {}) {
    return reduce(Op::any, x, axes, keep_dims, out);
}
inline Tensor all(const Tensor &x, const Axes &axes = {}, bool keep_dims = false, Into out = {}) {
    return reduce(Op::all, x, axes, keep_dims, out);
}

inline Tensor cumsum(const Tensor &x, int64_t axis = -1, Into out = {}) {
    return detail::compute(out, tenon_cumsum, x.handle(), axis);
}

} // namespace tenon
