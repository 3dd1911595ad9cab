// The fuzzer's calls of ops.
#include "operands.hpp"
#include "steps.hpp"

namespace survive {
namespace {

// A place for a result of this form: memory of its own, or some that an operand has.
tenon_tensor destination(const Form &form) {
    if (wrong())
        return handle(held.tensors);
    if (one_in(2))
        for (const tenon_tensor x : Handles(operands))
            if (form_of(x).shape == form.shape && form_of(x).dtype == form.dtype && !one_in(4))
                return one_in(3) ? flipped(x) : x;
    return writable(form);
}

// Runs an op into a new tensor, and then perhaps into another.
void run_op(const char *name, Action<tenon_status, const Call &, tenon_tensor, tenon_tensor *> op) {
    const Call first(name);
    const bool is_made = op(first, TENON_NEW, out(held.tensors)) == TENON_OK;
    if (is_made ? one_in(3) : !wrong())
        return;
    const tenon_tensor into = destination(is_made ? form_of(held.tensors.back()) : Form{});
    const Call second(name);
    if (into != TENON_NEW)
        op(second, into, one_in(2) ? out<tenon_tensor>() : nullptr);
}

template <class Function, class... Arguments>
void compute(const char *name, Function function, Arguments... arguments) {
    run_op(name, [&](const Call &call, tenon_tensor into, tenon_tensor *result) {
        return call.to(function, arguments..., into, result);
    });
}
#define COMPUTE(function, ...) compute(#function, function, __VA_ARGS__)

// Families are numbered from `first`, with no gaps.
tenon_op op_from(tenon_op first) {
    size_t count = 0;
    while (tenon_op_name(first + tenon_op(count)) != tenon_op_name(0))
        count++;
    return enumerated(first + int64_t(below(count)));
}

tenon_dtype like(const Form &form) {
    return one_in(4) || block_length(form.dtype) > 1 ? plain_dtype() : form.dtype;
}

tenon_dtype index_dtype() {
    return pick<tenon_dtype>({TENON_I64, TENON_I32, TENON_U8, TENON_I16, TENON_U32, TENON_U64});
}

tenon_tensor maybe(const Form &form) { return one_in(2) ? operand(form) : 0; }

int64_t &size_along(Shape &shape, int64_t axis) {
    static int64_t none;
    const auto rank = int64_t(shape.size());
    none = 1;
    return axis >= -rank && axis < rank ? shape[size_t(axis < 0 ? axis + rank : axis)] : none;
}

Shape joined(Shape first, const Shape &second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Shape any_batch() {
    Shape batch(pick<size_t>({0, 0, 1, 2}));
    for (int64_t &size : batch)
        size = any_size(3);
    return batch;
}

void create() {
    const Form form = any_form(one_in(2) ? any_dtype() : float_dtype());
    const Shape shape = mangled(form.shape);
    const tenon_backend where = backend();
    const tenon_dtype dtype = enumerated(form.dtype);
    const int64_t *sizes = list(shape);
    const size_t rank = rank_of(shape);
    const auto seed = [] { return one_in(4) ? weak_integer(1) : operand({TENON_U64, {}}); };
    switch (below(10)) {
    case 8:
        if (one_in(2))
            return COMPUTE(tenon_uniform_with, where, dtype, sizes, rank, real(-1), real(2),
                           seed());
        CALL(tenon_set_seed, integer(1));
        // Every seed gives these the same values, so a call that is made again does too.
        return COMPUTE(tenon_uniform_with, where, dtype, sizes, rank, 2, 2, 0);
    case 9:
        return COMPUTE(tenon_normal_with, where, dtype, sizes, rank, real(1), real(2), seed());
    case 6:
        return COMPUTE(tenon_full_exact, where, dtype, sizes, rank, handle(weak_scalar()));
    case 7:
        return COMPUTE(tenon_arange_exact, where, dtype, weak_integer(1),
                       weak_integer(any_size(9000)), weak_integer(pick({1, 3, -1})));
    case 0:
        return COMPUTE(tenon_zeros, where, dtype, sizes, rank);
    case 1:
        return COMPUTE(tenon_full, where, dtype, sizes, rank, real(3));
    case 2:
        return COMPUTE(tenon_arange, where, dtype, real(1), real(double(any_size(9000))), real(1));
    case 3:
        return COMPUTE(tenon_eye, where, dtype, integer(any_size()), integer(any_size()));
    case 4:
        return COMPUTE(tenon_uniform, where, dtype, sizes, rank, real(-1), real(2), integer(1));
    default:
        return COMPUTE(tenon_normal, where, dtype, sizes, rank, real(1), real(2), integer(1));
    }
}

void unary() { COMPUTE(tenon_unary, op_from(TENON_OP_NEG), any_tensor(plain_dtype())); }

void binary() {
    const tenon_tensor a = any_tensor(plain_dtype());
    const tenon_tensor b = spread({like(form_of(a)), form_of(a).shape});
    const bool is_swapped = one_in(2);
    COMPUTE(tenon_binary, op_from(TENON_OP_ADD), is_swapped ? b : a, is_swapped ? a : b);
}

void other_elementwise() {
    const tenon_tensor x = any_tensor(plain_dtype());
    const Form form{like(form_of(x)), form_of(x).shape};
    switch (below(3)) {
    case 0:
        return COMPUTE(tenon_where, spread({one_in(4) ? form.dtype : TENON_BOOL, form.shape}), x,
                       spread(form));
    case 1:
        return COMPUTE(tenon_clamp, x, one_in(3) ? 0 : spread(form), one_in(3) ? 0 : spread(form));
    default:
        return COMPUTE(tenon_swiglu, x, spread(form));
    }
}

void convert() {
    const tenon_dtype to = any_dtype();
    const tenon_tensor x = one_in(2) ? any_tensor() : operand({like({}), any_form(to).shape});
    if (one_in(4))
        COMPUTE(tenon_copy, x);
    else if (one_in(3))
        CALL(tenon_assign, one_in(2) ? spread(form_of(x)) : x, destination({to, form_of(x).shape}));
    else
        COMPUTE(tenon_cast, x, enumerated(to));
}

void concat() {
    Handles parts{any_tensor()};
    Form form = form_of(parts[0]);
    const int64_t axis = axis_of(form.shape);
    const bool is_stack = one_in(3);
    for (size_t more = below(4); more > 0; more--) {
        if (!is_stack && one_in(2))
            size_along(form.shape, axis) = any_size(8) * block_length(form.dtype);
        parts.push_back(operand({one_in(4) ? like(form) : form.dtype, form.shape}));
    }
    const size_t count = wrong() ? pick<size_t>({0, (1 << 20) + 1, SIZE_MAX}) : parts.size();
    if (is_stack)
        COMPUTE(tenon_stack, list(parts), count, axis);
    else
        COMPUTE(tenon_concat, list(parts), count, axis);
}

void reduce() {
    const tenon_tensor x = modest_tensor(plain_dtype());
    const size_t rank = form_of(x).shape.size();
    Shape axes;
    for (size_t axis = 0; axis < rank; axis++)
        if (one_in(2))
            axes.push_back(int64_t(axis) - int64_t(one_in(4) ? rank : 0));
    axes = mangled(axes);
    COMPUTE(tenon_reduce, op_from(TENON_OP_SUM), x, one_in(6) ? nullptr : list(axes), rank_of(axes),
            one_in(2));
}

void along_an_axis() {
    const tenon_tensor x = any_tensor(plain_dtype());
    const int64_t axis = axis_of(form_of(x).shape);
    switch (below(4)) {
    case 0:
        return COMPUTE(tenon_cumsum, x, axis);
    case 1:
        return COMPUTE(tenon_softmax, x, axis);
    case 2:
        return COMPUTE(tenon_log_softmax, x, axis);
    default:
        return COMPUTE(tenon_argsort, x, axis, one_in(2));
    }
}

void top_k() {
    const tenon_tensor x = modest_tensor(plain_dtype(), 1);
    Form form = form_of(x);
    const int64_t axis = axis_of(form.shape);
    int64_t &size = size_along(form.shape, axis);
    size = size > 0 ? any_size(size < 300 ? size : 300) : 0;
    const int64_t k = integer(size);
    const tenon_tensor values = one_in(2) ? destination(form) : TENON_NEW;
    const tenon_tensor indices = wrong()     ? values
                                 : one_in(2) ? destination({TENON_I64, form.shape})
                                             : TENON_NEW;
    const auto result = [](tenon_tensor into) {
        return into == TENON_NEW ? out(held.tensors) : out<tenon_tensor>();
    };
    CALL(tenon_top_k, x, k, axis, one_in(2), values, result(values), indices, result(indices));
}

void by_index() {
    const tenon_tensor x = modest_tensor(any_dtype(), 1);
    Form form = form_of(x);
    const int64_t axis = axis_of(form.shape);
    int64_t &size = size_along(form.shape, axis);
    const int64_t length = size > 0 ? size : 1;
    size = any_size(40);
    if (one_in(3))
        return COMPUTE(tenon_take_along, x, operand({index_dtype(), form.shape}, length), axis);
    const tenon_tensor indices = operand({index_dtype(), {size}}, length);
    if (one_in(3))
        return COMPUTE(tenon_take, x,
                       one_in(2) ? operand({index_dtype(), any_batch()}, length) : indices, axis);
    const double work = count_of(form_of(x).shape) * count_of(form_of(indices).shape);
    if (work / double(length) > 16 * most_elements)
        return;
    const tenon_tensor updates = spread({like(form), form.shape});
    if (one_in(2))
        COMPUTE(tenon_scatter, x, indices, updates, axis);
    else
        COMPUTE(tenon_scatter_add, x, indices, updates, axis);
}

void matmul() {
    const int64_t rows = any_size(), inner = any_size(600), columns = any_size();
    const Form left{plain_dtype(), one_in(8) ? Shape{inner} : joined(any_batch(), {rows, inner})};
    const tenon_tensor a = one_in(8) ? modest_tensor(left.dtype, 1) : operand(left);
    Shape shape = form_of(a).shape;
    const int64_t shared = size_along(shape, -1);
    shape.resize(shape.size() > 2 && one_in(2) ? shape.size() - 2 : 0);
    shape = one_in(8) ? Shape{shared} : joined(shape, {shared, columns});
    COMPUTE(tenon_matmul, a, operand({like(left), shape}));
}

void linear() {
    const tenon_dtype dtype = one_in(3) ? plain_dtype() : quantized_dtype();
    const int64_t block = block_length(dtype);
    const int64_t inner = block > 1 ? block * any_size(768 / block) : any_size();
    const tenon_tensor w =
        one_in(6) ? modest_tensor(dtype, 2) : operand({dtype, {any_size(), inner}});
    Shape shape = form_of(w).shape;
    // Later calls find the weights repacked.
    for (size_t calls = pick<size_t>({1, 1, 3}); calls > 0; calls--) {
        const Shape rows = joined(any_batch(), {one_in(2) ? 1 : any_size(70)});
        COMPUTE(tenon_linear, operand({float_dtype(), joined(rows, {size_along(shape, -1)})}), w,
                maybe({float_dtype(), {size_along(shape, 0)}}));
    }
}

void normalize() {
    const tenon_tensor x = any_tensor(float_dtype());
    Form form = form_of(x);
    const Form row{like(form), {size_along(form.shape, -1)}};
    if (one_in(2))
        COMPUTE(tenon_layer_norm, x, maybe(row), maybe(row), real(1e-5));
    else
        COMPUTE(tenon_rms_norm, x, maybe(row), real(1e-5));
}

void rope() {
    const Form wanted{float_dtype(), joined(any_batch(), {any_size(70), 2 * any_size(70)})};
    const tenon_tensor x = one_in(6) ? any_tensor() : operand(wanted);
    Shape rows = form_of(x).shape;
    const int64_t width = size_along(rows, -1);
    const int64_t pairs = width > 1 && one_in(3) ? 1 + any_size() % (width / 2) : width / 2;
    rows.resize(rows.empty() ? 0 : rows.size() - 1);
    const tenon_rope_options how{
        sizeof how,
        integer(any_size()),
        real(0),
        real(0),
        integer(2 * pairs),
        below(2),
        one_in(3) ? spread({one_in(2) ? plain_dtype() : index_dtype(), rows}) : 0,
        maybe({float_dtype(), {pairs}})};
    COMPUTE(tenon_rope, x, options(how));
}

void attention() {
    const int64_t groups = any_size(3), heads = groups * pick({1, 1, 2, 3}), dim = any_size(130);
    const int64_t queries = one_in(3) ? 1 : any_size(130), keys = any_size(600);
    const bool is_matrix = one_in(6);
    const Shape batch = is_matrix || !one_in(4) ? Shape{} : any_batch();
    const auto shape = [&](int64_t count, int64_t length, int64_t width) {
        return is_matrix ? Shape{length, width} : joined(batch, {count, length, width});
    };
    const tenon_dtype dtype = float_dtype(), cache = one_in(2) ? dtype : float_dtype();
    const tenon_tensor q = operand({dtype, shape(heads, queries, dim)});
    const tenon_tensor k = operand({cache, shape(groups, keys, dim)});
    const tenon_tensor v = operand({cache, shape(groups, keys, one_in(4) ? any_size(130) : dim)});
    const Form mask{one_in(2) ? dtype : TENON_BOOL, shape(heads, queries, keys)};
    const Form lengths{index_dtype(), batch};
    const tenon_attention_options how{sizeof how, real(0), one_in(2) ? spread(mask) : 0, below(2),
                                      one_in(2)   ? 0
                                      : one_in(3) ? spread(lengths)
                                                  : operand(lengths, keys + 1)};
    Shape of_q = form_of(q).shape, of_v = form_of(v).shape;
    const double scores = count_of(of_q) * double(size_along(of_v, -2));
    if (scores <= 256 * most_elements || count_of(of_v) == 0)
        COMPUTE(tenon_attention, q, k, v, options(how));
}

} // namespace

const Steps &op_steps() {
    static const Steps steps{unary,         binary,    binary,        other_elementwise,
                             convert,       convert,   create,        concat,
                             reduce,        reduce,    top_k,         by_index,
                             along_an_axis, matmul,    matmul,        linear,
                             linear,        normalize, along_an_axis, rope,
                             attention,     attention, by_index};
    return steps;
}

} // namespace survive
