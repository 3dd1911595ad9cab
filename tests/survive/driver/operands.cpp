#include "operands.hpp"

#include <cstring>
#include <utility>

namespace survive {
namespace {

const std::vector<tenon_dtype> &dtypes(bool quantized) {
    static std::vector<tenon_dtype> lists[2];
    if (lists[0].empty()) {
        tenon_dtype all[256];
        size_t count = 0;
        REQUIRE(tenon_dtype_list(all, 256, &count) == TENON_OK);
        for (size_t i = 0; i < count; i++)
            lists[block_length(all[i]) > 1].push_back(all[i]);
    }
    return lists[quantized];
}

size_t item_bytes(tenon_dtype dtype) {
    size_t length = 1, bytes = 1;
    tenon_dtype_size(dtype, &length, &bytes);
    return bytes;
}

// A call that sets the stage, and so has no wrong arguments but those that it is handed.
tenon_tensor made(Attempt call) {
    const unsigned mischief = std::exchange(input.mischief, 0);
    const tenon_status status = call();
    input.mischief = mischief;
    return status == TENON_OK ? held.tensors.back() : 0;
}
#define MAKE(function, ...) made([&] { return CALL(function, __VA_ARGS__, out(held.tensors)); })

bool is_modest(const Shape &shape) { return count_of(shape) <= most_elements; }

tenon_tensor dense(const Form &form, int64_t range) {
    Bytes data(bytes_of(form));
    fill(data.data(), data.size(), form.dtype, range);
    return MAKE(tenon_tensor_from, held.home, form.dtype, list(form.shape), form.shape.size(),
                list(data), data.size());
}

// Part of a larger tensor, perhaps with a step.
tenon_tensor sliced(Form form, int64_t range) {
    const size_t axis = below(form.shape.size());
    const int64_t size = form.shape[axis], unit = block_length(form.dtype);
    const bool has_blocks = unit > 1 && axis + 1 == form.shape.size();
    const int64_t step = has_blocks ? 1 : 1 + int64_t(below(2));
    const int64_t start = has_blocks ? unit : pick({1, 3, 32});
    form.shape[axis] = start + size * step;
    if (!is_modest(form.shape))
        return 0;
    tenon_tensor whole = dense(form, range);
    if (unit > 1 && one_in(2))
        whole = MAKE(tenon_pack, whole);
    return MAKE(tenon_slice, whole, axis, start, INT64_MAX, step);
}

tenon_tensor transposed(Form form, int64_t range) {
    const size_t rank = form.shape.size(), first = below(rank), second = rank - 1 - below(rank);
    Shape axes;
    for (size_t axis = 0; axis < rank; axis++)
        axes.push_back(int64_t(axis));
    std::swap(axes[first], axes[second]);
    std::swap(form.shape[first], form.shape[second]);
    const tenon_tensor stored = dense(form, range);
    return MAKE(tenon_transpose, stored, list(axes), rank);
}

tenon_tensor repeated(const Form &form, int64_t range) {
    Form less = form;
    less.shape[below(less.shape.size())] = 1;
    const tenon_tensor once = is_modest(less.shape) ? dense(less, range) : 0;
    return MAKE(tenon_broadcast, once, list(form.shape), form.shape.size());
}

tenon_tensor fresh(const Form &form, bool is_input, int64_t range) {
    if (!is_modest(form.shape))
        return 0;
    tenon_tensor x = 0;
    const bool has_views = !form.shape.empty() && count_of(form.shape) > 0;
    const size_t way = below(10);
    if (way == 1 && has_views)
        x = sliced(form, range);
    else if (way == 2 && has_views)
        x = transposed(form, range);
    else if (way == 3 && has_views)
        x = is_input ? repeated(form, range) : flipped(dense(form, range));
    else if ((way == 4 || way == 5) && block_length(form.dtype) > 1) {
        const tenon_tensor plain = dense(form, range);
        x = MAKE(tenon_pack, plain);
    } else if (way >= 4 && held.home == held.cpu)
        x = borrowed(form, is_input, range);
    return x != 0 ? x : dense(form, range);
}

tenon_tensor held_modest() {
    const tenon_tensor x = pick(held.tensors);
    return is_modest(form_of(x).shape) ? x : 0;
}

tenon_tensor used(tenon_tensor x) { return operands.emplace_back(handle(x)); }

} // namespace

Form form_of(tenon_tensor x) {
    Form form;
    size_t rank = 0;
    form.shape.resize(TENON_MAX_RANK);
    tenon_tensor_dtype(x, &form.dtype);
    tenon_tensor_shape(x, form.shape.data(), TENON_MAX_RANK, &rank);
    form.shape.resize(rank);
    return form;
}

double count_of(const Shape &shape) {
    double count = 1;
    for (const int64_t size : shape)
        count *= size < 0 ? 0 : double(size);
    return count;
}

int64_t block_length(tenon_dtype dtype) {
    size_t length = 1, bytes = 1;
    tenon_dtype_size(dtype, &length, &bytes);
    return int64_t(length);
}

size_t bytes_of(const Form &form) {
    const size_t count = is_modest(form.shape) ? size_t(count_of(form.shape)) : 0;
    return count / size_t(block_length(form.dtype)) * item_bytes(form.dtype);
}

tenon_dtype any_dtype() { return one_in(6) ? quantized_dtype() : plain_dtype(); }
tenon_dtype plain_dtype() { return one_in(2) ? pick(dtypes(false)) : float_dtype(); }
tenon_dtype quantized_dtype() { return pick(dtypes(true)); }

tenon_dtype float_dtype() {
    return pick<tenon_dtype>({TENON_F32, TENON_F32, TENON_F16, TENON_BF16, TENON_F64});
}

int64_t any_size(int64_t most) {
    // Kernels change course around the sizes of vectors and tiles.
    const int64_t size = one_in(2)   ? pick({8, 16, 32, 48, 64, 128, 256}) + pick({0, 0, 1, -1})
                         : one_in(4) ? int64_t(below(size_t(most) + 1))
                                     : pick({1, 2, 3, 4, 5, 6, 7, 1, 2, 3, 12, 0});
    return size <= most ? size : 1 + size % most;
}

Shape any_shape(size_t rank) {
    Shape shape(rank);
    auto left = int64_t(most_elements) / (one_in(16) ? 2 : pick({1024, 128, 32}));
    for (size_t i = rank; i-- > 0;) {
        shape[i] = any_size(left > 0 ? left : 1);
        left /= shape[i] > 0 ? shape[i] : 1;
    }
    if (rank > 1 && one_in(2))
        std::swap(shape.back(), shape[below(rank)]);
    // An empty tensor may have axes of any length.
    if (rank > 1 && wrong()) {
        shape[below(rank)] = pick<int64_t>({1 << 20, 1LL << 31, 1LL << 40, 1LL << 62});
        shape[below(rank)] = 0;
    }
    return shape;
}

Form any_form(tenon_dtype dtype, size_t least_rank) {
    const int64_t block = block_length(dtype);
    const auto rank = pick<size_t>({2, 1, 2, 3, 0, 1, 2, 3, 4, 4, 5, 8});
    least_rank = least_rank == 0 && block > 1 ? 1 : least_rank;
    Form form{dtype, any_shape(rank > least_rank ? rank : least_rank)};
    if (block > 1)
        form.shape.back() = block * (form.shape.back() % 3 + !one_in(16));
    // That may have taken the 0 from a shape with a huge axis.
    if (count_of(form.shape) > 1024 * most_elements)
        form.shape.back() = 0;
    return form;
}

int64_t axis_of(const Shape &shape) {
    const auto rank = int64_t(shape.size());
    return integer(rank - 1 - int64_t(below(shape.size())) - (one_in(4) ? rank : 0));
}

Shape mangled(Shape shape) {
    if (wrong())
        shape.resize(pick<size_t>({0, 1, shape.size() + 1, 8, 9, 64}), pick({1, 2, 1 << 10}));
    if (!shape.empty())
        for (int i = 0; i < 2; i++) {
            int64_t &size = shape[below(shape.size())];
            size = integer(size);
        }
    return shape;
}

size_t rank_of(const Shape &shape) {
    return wrong() ? pick<size_t>({0, SIZE_MAX, size_t(1) << 61}) : shape.size();
}

void fill(uint8_t *data, size_t bytes, tenon_dtype dtype, int64_t range) {
    const bool is_wild = input.mischief > 0 && (range > 0 ? wrong() : one_in(4));
    const bool is_signed = dtype >= TENON_I8 && dtype <= TENON_I64 && one_in(2);
    const size_t step = is_wild || block_length(dtype) > 1 ? 8 : item_bytes(dtype);
    const auto span = uint64_t(range > 0 ? range : 5);
    uint64_t state = byte();
    for (size_t at = 0; at < bytes; at += step) {
        uint64_t bits = next_random(state);
        // Each float is below 2, and at least 1/8.
        if (is_wild)
            ;
        else if (dtype == TENON_F16)
            bits = (bits & 0x8fff) | 0x3000;
        else if (dtype == TENON_BF16)
            bits = (bits & 0x81ff) | 0x3e00;
        else if (dtype == TENON_F32)
            bits = (bits & 0x81ffffff) | 0x3e000000;
        else if (dtype == TENON_F64)
            bits = (bits & 0x803fffffffffffff) | 0x3fc0000000000000;
        else if (dtype > TENON_F64)
            bits &= 0x2b2b2b2b2b2b2b2b; // Whichever bytes are scales, they are small.
        else if (dtype == TENON_BOOL)
            bits &= 1;
        else
            bits = bits % span - (is_signed && bits >> 63 ? span : 0);
        std::memcpy(data + at, &bits, bytes - at < step ? bytes - at : step);
    }
}

Strided any_strides(const Form &form) {
    const size_t rank = form.shape.size();
    const int64_t block = block_length(form.dtype);
    Strided layout{Shape(rank, 1)};
    if (count_of(form.shape) == 0)
        return {layout.strides, 0, 0};
    const bool is_dense = !one_in(2);
    // The axes from the fastest: the last ones first, but for a turn.
    const size_t turn = is_dense || block > 1 ? 0 : below(rank);
    for (size_t i = 0; i < rank; i++) {
        const size_t axis = rank - 1 - (i + turn) % rank;
        const bool has_blocks = block > 1 && axis == rank - 1;
        const int64_t size = form.shape[axis] / (has_blocks ? block : 1);
        const int64_t stride = layout.items + (is_dense || has_blocks ? 0 : pick({0, 0, 1, 3}));
        const int64_t reach = (size > 0 ? size - 1 : 0) * stride;
        const bool is_backwards = !is_dense && !has_blocks && one_in(6);
        layout.strides[axis] = is_backwards ? -stride : stride;
        layout.offset += is_backwards ? reach : 0;
        layout.items += reach;
    }
    return layout;
}

tenon_tensor borrowed(const Form &form, bool is_input, int64_t range) {
    const Strided layout = any_strides(form);
    const size_t bytes = size_t(layout.items) * item_bytes(form.dtype);
    // A second loan of one buffer overlaps the first in some way.
    Buffer *buffer = !is_input && one_in(4) ? lent_buffer() : nullptr;
    tenon_borrow_options how{sizeof how, release, nullptr, layout.strides.data(), layout.offset, 0};
    if (buffer == nullptr || size_of(buffer) < bytes) {
        buffer = new_buffer(bytes);
        fill(data_of(buffer), bytes, form.dtype, range);
        if (is_input && one_in(2)) {
            forbid_writes(buffer);
            how.flags = TENON_BORROW_READ_ONLY | (one_in(2) ? TENON_BORROW_CONSTANT : 0);
        }
    }
    how.context = lend(buffer);
    const tenon_tensor x = MAKE(tenon_tensor_borrow, form.dtype, list(form.shape),
                                form.shape.size(), data_of(buffer), bytes, &how);
    if (x == 0)
        take_back(how.context);
    return x;
}

tenon_tensor weak_scalar() {
    const int64_t whole = integer(int64_t(below(4)));
    const double number = real(0.5);
    switch (below(4)) {
    case 0:
        return MAKE(tenon_scalar_f64, number);
    case 1:
        return MAKE(tenon_scalar_i64, whole);
    case 2:
        return MAKE(tenon_scalar_u64, whole);
    default:
        return MAKE(tenon_scalar_bool, whole != 0);
    }
}

tenon_tensor weak_integer(int64_t usual) {
    const int64_t value = integer(usual);
    return handle(wrong() ? weak_scalar() : MAKE(tenon_scalar_i64, value));
}

tenon_tensor writable(const Form &form) { return fresh(form, false, 0); }

tenon_tensor flipped(tenon_tensor x) {
    if (one_in(3))
        return MAKE(tenon_transpose, x, nullptr, 0);
    return MAKE(tenon_slice, x, below(form_of(x).shape.size()), -1, INT64_MIN, -1);
}

tenon_tensor operand(const Form &form, int64_t range) {
    if (wrong())
        return used(one_in(2) ? held_modest() : fresh({any_dtype(), form.shape}, true, range));
    if (wrong())
        return used(one_in(2) ? weak_scalar() : fresh({form.dtype, mangled(form.shape)}, true, 0));
    if (range == 0 && one_in(4))
        for (const tenon_tensor x : held.tensors)
            if (form_of(x).shape == form.shape && is_modest(form.shape))
                return used(x);
    return used(fresh(form, true, range));
}

tenon_tensor spread(Form form) {
    if (one_in(8))
        return used(weak_scalar());
    if (!form.shape.empty() && one_in(3))
        form.shape[below(form.shape.size())] = 1;
    if (one_in(4))
        form.shape.erase(form.shape.begin(), form.shape.begin() + below(form.shape.size() + 1));
    return operand(form);
}

tenon_tensor any_tensor(tenon_dtype dtype) {
    return !held.tensors.empty() && one_in(2) ? used(pick(held.tensors)) : modest_tensor(dtype);
}

tenon_tensor modest_tensor(tenon_dtype dtype, size_t least_rank) {
    const tenon_tensor x = one_in(3) ? held_modest() : 0;
    return used(x != 0 ? x : fresh(any_form(dtype, least_rank), true, 0));
}

} // namespace survive
