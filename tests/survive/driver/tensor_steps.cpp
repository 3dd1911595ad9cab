// The fuzzer's calls that make, view and read tensors.
#include "operands.hpp"
#include "steps.hpp"

#include <cstring>
#include <utility>

namespace survive {
namespace {

size_t near(size_t bytes) { return wrong() ? pick<size_t>({0, 1, bytes + 1, bytes / 2}) : bytes; }

void from_bytes() {
    const Form form = any_form(any_dtype());
    const Shape shape = mangled(form.shape);
    Bytes data(near(bytes_of(form)));
    fill(data.data(), data.size(), form.dtype);
    CALL(tenon_tensor_from, backend(), enumerated(form.dtype), list(shape), rank_of(shape),
         list(data), wrong() ? SIZE_MAX : data.size(), out(held.tensors));
}

// Unlike `borrowed`, this may describe the buffer wrongly, which Tenon must notice.
void borrow() {
    const Form form = any_form(any_dtype());
    const Strided layout = any_strides(form);
    const size_t item = bytes_of({form.dtype, {block_length(form.dtype)}});
    Buffer *buffer = one_in(4) ? lent_buffer() : nullptr;
    buffer = buffer != nullptr ? buffer : new_buffer(near(size_t(layout.items) * item));
    const Shape shape = mangled(form.shape);
    Shape strides = mangled(layout.strides);
    strides.resize(shape.size());
    const size_t skipped = wrong() && size_of(buffer) > 0;
    const tenon_borrow_options how{sizeof how,
                                   release,
                                   lend(buffer),
                                   list(strides),
                                   integer(layout.offset),
                                   uint64_t(integer(int64_t(below(4))))};
    // Options that are left out or cut short would leave the buffer with no owner.
    const bool is_made =
        CALL(tenon_tensor_borrow, enumerated(form.dtype), list(shape), rank_of(shape),
             wrong() ? nullptr : data_of(buffer) + skipped,
             wrong() ? SIZE_MAX : size_of(buffer) - skipped, &how, out(held.tensors)) == TENON_OK;
    if (!is_made)
        take_back(how.context);
}

void borrow_for_good() {
    static float values[64];
    const Shape shape = mangled({4, 16}), strides(shape.size(), integer(1));
    const tenon_borrow_options how{sizeof how, nullptr, nullptr, list(strides), integer(0), 0};
    std::memset(values, 0, sizeof values);
    CALL(tenon_tensor_borrow, TENON_F32, list(shape), rank_of(shape), values, sizeof values,
         options(how), out(held.tensors));
}

void read_or_write() {
    const tenon_tensor x = modest_tensor();
    Bytes data(near(bytes_of(form_of(x))));
    fill(data.data(), data.size(), form_of(x).dtype);
    // The host's side may be the very memory that the tensor is in.
    const Buffer *lent = one_in(4) ? lent_buffer() : nullptr;
    uint8_t *shared = lent != nullptr && size_of(lent) >= data.size() ? data_of(lent) : nullptr;
    if (one_in(2))
        CALL(tenon_tensor_write, x, shared != nullptr ? shared : list(data), data.size());
    else
        CALL(tenon_tensor_read, x, shared != nullptr ? shared : out<uint8_t>(data.size()),
             data.size());
}

void inspect() {
    const tenon_tensor x = any_tensor();
    const size_t capacity = one_in(4) ? below(8) : 8;
    CALL(tenon_tensor_shape, x, out<int64_t>(capacity), capacity, out<size_t>());
    CALL(tenon_tensor_strides, x, out<int64_t>(capacity), capacity, out<size_t>());
    CALL(tenon_tensor_axis_size, x, axis_of(form_of(x).shape), out<int64_t>());
    CALL(tenon_tensor_dtype, x, out<tenon_dtype>());
    CALL(tenon_tensor_backend, x, out<tenon_backend>());
    CALL(tenon_tensor_elements, x, out<int64_t>());
    CALL(tenon_tensor_bytes, x, out<size_t>());
    CALL(tenon_tensor_flags, x, out<uint64_t>());
}

void summarize() {
    const auto capacity = pick<size_t>({4000, 0, 10, 40000});
    CALL(tenon_tensor_summary, any_tensor(), out<char>(capacity), capacity, out<size_t>());
}

void expose() {
    const tenon_tensor x = any_tensor();
    void *first = nullptr;
    if (one_in(2))
        CALL(tenon_tensor_declare_constant, x);
    else if (CALL(tenon_tensor_data, x, wrong() ? nullptr : &first) == TENON_OK &&
             count_of(form_of(x).shape) > 0) {
        REQUIRE(first != nullptr);
        (void)*static_cast<volatile char *>(first);
    }
}

void reshape() {
    const tenon_tensor x = any_tensor();
    Shape shape = form_of(x).shape;
    if (shape.size() > 1 && one_in(2))
        std::swap(shape[below(shape.size())], shape[0]);
    if (shape.size() > 1 && one_in(2)) {
        shape.erase(shape.begin());
        shape[below(shape.size())] = -1;
    }
    if (one_in(3))
        shape.insert(shape.begin() + below(shape.size() + 1), 1);
    shape = mangled(shape);
    CALL(tenon_reshape, x, list(shape), rank_of(shape), out(held.tensors));
}

void transpose() {
    const tenon_tensor x = any_tensor();
    Shape axes;
    for (size_t axis = 0, rank = form_of(x).shape.size(); axis < rank; axis++)
        axes.insert(axes.end() - below(axis + 1), int64_t(axis));
    axes = mangled(axes);
    CALL(tenon_transpose, x, list(axes), rank_of(axes), out(held.tensors));
}

void slice() {
    const tenon_tensor x = any_tensor();
    const int64_t step = integer(pick({1, 1, -1, 2, -3}));
    const int64_t start = one_in(2) ? pick({1, 32, -1, -32}) : step > 0 ? 0 : INT64_MAX;
    const int64_t stop = one_in(2) ? any_size() : step > 0 ? INT64_MAX : INT64_MIN;
    CALL(tenon_slice, x, axis_of(form_of(x).shape), integer(start), integer(stop), step,
         out(held.tensors));
}

void broadcast() {
    const tenon_tensor x = any_tensor();
    Shape shape = form_of(x).shape;
    if (one_in(2))
        shape.insert(shape.begin(), 1);
    for (int64_t &size : shape)
        size = size == 1 ? integer(any_size(9)) : size;
    shape = mangled(shape);
    CALL(tenon_broadcast, x, list(shape), rank_of(shape), out(held.tensors));
}

void change_rank() {
    const tenon_tensor x = any_tensor();
    const int64_t axis = axis_of(form_of(x).shape), place = integer(pick({0, 1, -1, 5}));
    const Shape axes = mangled({axis});
    switch (below(4)) {
    case 0:
        CALL(tenon_select, x, axis, place, out(held.tensors));
        break;
    case 1:
        CALL(tenon_squeeze, x, one_in(2) ? list(axes) : nullptr, rank_of(axes), out(held.tensors));
        break;
    case 2:
        CALL(tenon_unsqueeze, x, axis, out(held.tensors));
        break;
    default:
        CALL(tenon_diagonal, x, place, out(held.tensors));
    }
}

void reinterpret() {
    const Form form = any_form(any_dtype());
    const Strided layout = any_strides(form);
    const auto item = int64_t(bytes_of({form.dtype, {block_length(form.dtype)}}));
    const int64_t lead = pick({0, 0, 8, 2});
    const tenon_tensor x =
        one_in(4) ? any_tensor() : operand({TENON_U8, {lead + layout.items * item}});
    const Shape shape = mangled(form.shape);
    Shape strides = mangled(layout.strides);
    strides.resize(shape.size());
    CALL(tenon_reinterpret, x, enumerated(form.dtype), list(shape), rank_of(shape), list(strides),
         integer(lead + layout.offset * item), out(held.tensors));
}

void duplicate() {
    switch (below(3)) {
    case 0:
        CALL(tenon_view, any_tensor(), out(held.tensors));
        break;
    case 1:
        CALL(tenon_to, any_tensor(), handle(held.backends), out(held.tensors));
        break;
    default:
        CALL(tenon_pack, any_tensor(quantized_dtype()), out(held.tensors));
    }
}

void let_go() {
    if (one_in(3))
        CALL(tenon_tensor_revoke, handle(held.tensors));
    else
        free_tensor(handle(held.tensors));
}

// DLManagedTensorVersioned, with its inner structs spread out.
struct Managed {
    uint32_t major, minor;
    void *context;
    void (*deleter)(Managed *);
    uint64_t flags;
    void *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
};

const tenon_dlpack_options *dlpack_options() {
    // Any larger stream is an address, which Tenon can't check.
    const int64_t stream = wrong() ? pick({-2, 3, 4095}) : pick({0, 1, 2, -1});
    return options(tenon_dlpack_options{0, stream, uint64_t(integer(one_in(4)))});
}

void import_foreign() {
    const Form form = any_form(pick<tenon_dtype>({TENON_F32, TENON_F16, TENON_F64}));
    Strided layout = any_strides(form);
    const size_t item = bytes_of({form.dtype, {}});
    Shape shape = form.shape;
    Buffer *buffer = new_buffer(size_t(layout.items) * item);
    // Only faults that can be told without knowing the buffer's size.
    if (!shape.empty() && wrong())
        shape[0] = pick<int64_t>({-1, INT64_MIN});
    if (!shape.empty() && wrong())
        layout.strides[0] = pick({INT64_MAX, INT64_MIN});
    const auto deleter = [](Managed *self) {
        void *loan = self->context;
        delete self;
        release(loan);
    };
    auto *managed = new Managed{uint32_t(integer(1)),
                                0,
                                lend(buffer),
                                deleter,
                                below(4),
                                wrong() ? nullptr : data_of(buffer),
                                wrong() ? pick({0, 7, -1, 99}) : 1,
                                0,
                                wrong() ? pick({-1, 9, INT32_MAX}) : int32_t(shape.size()),
                                wrong() ? uint8_t(byte()) : uint8_t(2),
                                uint8_t(wrong() ? 7 : 8 * item),
                                uint16_t(integer(1)),
                                list(shape),
                                layout.strides.data(),
                                uint64_t(layout.offset) * item};
    if (managed->data == nullptr)
        managed->byte_offset = 0;
    if (CALL(tenon_dlpack_import, wrong() ? nullptr : managed, dlpack_options(),
             out(held.tensors)) != TENON_OK)
        REQUIRE(CALL(tenon_dlpack_delete, managed) == TENON_OK);
} // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): Tenon calls the deleter.

void export_and_import() {
    void *managed = nullptr;
    if (CALL(tenon_dlpack_export, any_tensor(), dlpack_options(), wrong() ? nullptr : &managed) ==
        TENON_OK)
        held.exports.push_back(managed);
    if (held.exports.empty() || one_in(3))
        return;
    managed = held.exports.back();
    held.exports.pop_back();
    if (one_in(3) ||
        CALL(tenon_dlpack_import, managed, dlpack_options(), out(held.tensors)) != TENON_OK)
        static_cast<Managed *>(managed)->deleter(static_cast<Managed *>(managed));
}

} // namespace

const Steps &tensor_steps() {
    static const Steps steps{
        from_bytes,  borrow,      borrow_for_good, read_or_write,     read_or_write,
        inspect,     summarize,   expose,          reshape,           transpose,
        slice,       slice,       broadcast,       duplicate,         duplicate,
        let_go,      let_go,      import_foreign,  export_and_import, change_rank,
        change_rank, reinterpret, reinterpret};
    return steps;
}

} // namespace survive
