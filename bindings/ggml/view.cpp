#include "view.hpp"

#include "generated/types.hpp"

#include <algorithm>

namespace tenon::ggml {

std::optional<DType> shared_dtype(ggml_type type) {
    for (const SharedType &shared : shared_types)
        if (shared.ggml_number == static_cast<int>(type))
            return shared.dtype;
    return std::nullopt;
}

Item item_of(DType dtype) {
    size_t elements = 1, bytes = 1;
    check(tenon_dtype_size(static_cast<tenon_dtype>(dtype), &elements, &bytes));
    return {static_cast<int64_t>(elements), static_cast<int64_t>(bytes)};
}

namespace {

DType dtype_of(const ggml_tensor &tensor) {
    if (const std::optional<DType> dtype = shared_dtype(tensor.type))
        return *dtype;
    throw Declined("Tenon lacks a type");
}

Shape sizes_in_items(const View &view) {
    Shape sizes = view.shape;
    sizes.back() /= item_of(view.dtype).elements;
    return sizes;
}

} // namespace

View::View(const ggml_tensor *whole)
    : tensor(whole),
      dtype(dtype_of(*whole)), shape{whole->ne[3], whole->ne[2], whole->ne[1], whole->ne[0]},
      strides(GGML_MAX_DIMS) {
    const Item item = item_of(dtype);
    int64_t next = 1;
    for (size_t axis = GGML_MAX_DIMS; axis-- > 0;) {
        const auto bytes = static_cast<int64_t>(whole->nb[GGML_MAX_DIMS - 1 - axis]);
        require(shape[axis] == 1 || bytes % item.bytes == 0, "strides of whole items");
        strides[axis] = shape[axis] == 1 ? next : bytes / item.bytes;
        next = strides[axis] * shape[axis] / (axis == GGML_MAX_DIMS - 1 ? item.elements : 1);
    }
    const bool has_blocks = item.elements > 1;
    require(!has_blocks || (shape[3] % item.elements == 0 && strides[3] == 1), "rows of blocks");
    // A block starts with or holds an f16.
    require(whole->view_offs % static_cast<size_t>(has_blocks ? 2 : item.bytes) == 0,
            "aligned views");
}

int64_t View::elements() const {
    int64_t count = 1;
    for (const int64_t size : shape)
        count *= size;
    return count;
}

int64_t View::span() const {
    const Shape sizes = sizes_in_items(*this);
    int64_t items = 1;
    for (size_t axis = 0; axis < sizes.size(); ++axis)
        items += (sizes[axis] - 1) * strides[axis];
    return elements() == 0 ? 0 : items * item_of(dtype).bytes;
}

bool View::is_float() const {
    return dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16;
}

bool View::is_contiguous() const {
    const Shape expected = dense(shape).strides;
    for (size_t axis = 0; axis < shape.size(); ++axis)
        if (shape[axis] > 1 && strides[axis] != expected[axis])
            return false;
    return true;
}

bool View::overlaps_itself() const {
    const Shape sizes = sizes_in_items(*this);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
        int64_t finer = 0;
        for (size_t other = 0; other < sizes.size(); ++other)
            if (other != axis && strides[other] <= strides[axis])
                finer += (sizes[other] - 1) * strides[other];
        if (sizes[axis] > 1 && strides[axis] <= finer)
            return true;
    }
    return false;
}

bool View::may_overlap(const View &other) const {
    const auto start = [](const View &view) {
        return reinterpret_cast<intptr_t>(view.tensor->data) + view.offset;
    };
    return start(*this) < start(other) + other.span() && start(other) < start(*this) + span();
}

View View::sliced(size_t axis, int64_t first, int64_t count, int64_t step) const {
    const Item item = item_of(dtype);
    View view = *this;
    view.offset +=
        first / (axis == shape.size() - 1 ? item.elements : 1) * strides[axis] * item.bytes;
    view.shape[axis] = count;
    view.strides[axis] *= step;
    return view;
}

View View::at(size_t axis, int64_t position) const {
    View view = sliced(axis, position, 1);
    view.shape.erase(view.shape.begin() + static_cast<ptrdiff_t>(axis));
    view.strides.erase(view.strides.begin() + static_cast<ptrdiff_t>(axis));
    return view;
}

View View::split(size_t axis, int64_t inner) const {
    View view = *this;
    const auto place = static_cast<ptrdiff_t>(axis);
    view.shape[axis] = inner;
    view.shape.insert(view.shape.begin() + place, shape[axis] / inner);
    view.strides.insert(view.strides.begin() + place, strides[axis] * inner);
    return view;
}

View View::swapped(size_t first, size_t second) const {
    View view = *this;
    std::swap(view.shape[first], view.shape[second]);
    std::swap(view.strides[first], view.strides[second]);
    return view;
}

View View::dense(const Shape &sizes) const {
    View view = *this;
    view.shape = sizes;
    view.strides = sizes_in_items(view);
    int64_t next = 1;
    for (size_t axis = sizes.size(); axis-- > 0;)
        view.strides[axis] = std::exchange(next, next * view.strides[axis]);
    return view;
}

View View::as_bytes() const {
    const Item item = item_of(dtype);
    View view = *this;
    view.dtype = DType::u8;
    view.shape.back() = shape.back() / item.elements * item.bytes;
    for (int64_t &stride : view.strides)
        stride *= item.bytes;
    view.strides.back() = 1;
    return view;
}

} // namespace tenon::ggml
