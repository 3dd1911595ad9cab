// Copies, fills, and reading and writing rows at indices.
#include "ops.hpp"

namespace tenon::ggml {
namespace {

/// Tenon and ggml round alike into blocks of 32. For the longer ones, each has its own search.
bool converts_alike(const View &from, const View &to) {
    if (from.dtype == to.dtype)
        return true;
    if (to.is_quantized())
        return from.is_float() && item_of(to.dtype).elements == 32;
    if (from.dtype == DType::i32 || to.dtype == DType::i32)
        return from.dtype == DType::f32 || to.dtype == DType::f32;
    return to.is_float() && (from.is_float() || from.is_quantized());
}

void add_take(Program &program, bool is_along, const View &x, const View &indices, const View &y) {
    const bool converts = !x.is_quantized() && x.dtype != y.dtype;
    program.add([is_along, converts, x = program.input(x), indices = program.input(indices),
                 y = program.output(y)] {
        if (converts)
            y.assign(is_along ? take_along(x, indices, -2) : take(x, indices, -2));
        else
            call(is_along ? tenon_take_along : tenon_take, x, indices, -2, y);
    });
}

} // namespace

/// Values go in row-major order, whatever the two shapes are.
void translate_copy(Program &program, const ggml_tensor &node) {
    const View x(node.src[0]);
    View y(&node);
    require(converts_alike(x, y), "a conversion that it does as ggml does");
    program.needs(node, Op::cast, {x.dtype, y.dtype});
    if (y.is_contiguous() && x.shape[3] % item_of(y.dtype).elements == 0)
        y = y.dense(x.shape);
    if (x.shape == y.shape) {
        program.add([x = program.input(x), y = program.output(y)] { y.assign(x); });
        return;
    }
    require(y.shape[3] % item_of(x.dtype).elements == 0, "rows of whole blocks");
    program.needs(node, Op::copy, {x.dtype});
    program.add([shape = y.shape, x = program.input(x), y = program.output(y)] {
        y.assign(x.reshape(shape));
    });
}

void translate_fill(Program &program, const ggml_tensor &node) {
    const View y(&node);
    require(y.is_float(), "floats");
    program.needs(node, Op::cast, {DType::f32, y.dtype});
    program.add(
        [value = scalar(float_parameter(node, 0)), y = program.output(y)] { y.assign(value); });
}

/// The first source, with the second in the part that three strides and an offset describe.
void translate_set(Program &program, const ggml_tensor &node) {
    const View x(node.src[0]), values(node.src[1]), y(&node);
    require(!y.is_quantized() && y.is_contiguous() && values.dtype == y.dtype,
            "a contiguous result, and elements of one type");
    program.needs(node, Op::copy, {y.dtype});
    const int64_t bytes = item_of(y.dtype).bytes;
    for (int i = 0; i < 4; ++i)
        require(node.op_params[i] >= 0 && node.op_params[i] % bytes == 0, "aligned views");
    View part = y.dense(values.shape);
    for (size_t axis = 0; axis < 3; ++axis)
        if (part.shape[axis] > 1)
            part.strides[axis] = node.op_params[2 - axis] / bytes;
    part.offset = node.op_params[3];
    require(part.offset + part.span() <= y.span(), "a part inside the result");
    if (const bool is_in_place = node.op_params[4] != 0; !is_in_place)
        program.add([x = program.input(x), y = program.output(y)] { y.assign(x); });
    program.add(
        [values = program.input(values), part = program.output(part)] { part.assign(values); });
}

/// Each matrix of `x` has its own row of indices.
void translate_get_rows(Program &program, const ggml_tensor &node) {
    const View x(node.src[0]), indices = View(node.src[1]).at(0, 0), y(&node);
    require(indices.dtype == DType::i32 && converts_alike(x, y) && !y.is_quantized(),
            "i32 indices, and rows that convert to the result");
    program.needs(node, Op::cast, {x.dtype, y.dtype});
    if (!x.is_quantized() && x.shape[0] * x.shape[1] > 1) {
        program.needs(node, Op::take_along, {x.dtype, indices.dtype});
        add_take(program, true, x, indices.split(2, 1), y);
        return;
    }
    program.needs(node, Op::take, {x.dtype, indices.dtype});
    require(!x.is_quantized() || y.dtype == DType::f32, "f32 from blocks");
    for (int64_t i = 0; i < x.shape[0]; ++i)
        for (int64_t j = 0; j < x.shape[1]; ++j)
            add_take(program, false, x.at(0, i).at(0, j), indices.at(0, i).at(0, j),
                     y.at(0, i).at(0, j));
}

/// The rows of indices repeat over the matrices.
void translate_set_rows(Program &program, const ggml_tensor &node) {
    const View rows(node.src[0]), indices = View(node.src[1]).at(0, 0), y(&node);
    require(rows.is_float() && converts_alike(rows, y), "floats that convert as in ggml");
    // Blocks are made first, and then written as bytes.
    const View target = y.is_quantized() ? y.as_bytes() : y;
    program.needs(node, Op::cast, {rows.dtype, y.dtype});
    program.needs(node, Op::scatter,
                  {target.dtype, indices.dtype, y.is_quantized() ? DType::u8 : rows.dtype});
    const int64_t outer = indices.shape[0], inner = indices.shape[1];
    for (int64_t i = 0; i < outer; ++i)
        for (int64_t j = 0; j < inner; ++j) {
            const auto part = [&](const View &all) {
                return all.sliced(0, i, all.shape[0] / outer, outer)
                    .sliced(1, j, all.shape[1] / inner, inner);
            };
            Tensor from = program.input(part(rows)), to = program.output(part(target));
            Tensor at = program.input(indices.at(0, i).at(0, j));
            if (!y.is_quantized() || program.is_trial()) {
                program.add([=] { call(tenon_scatter, to, at, from, 2, to); });
                continue;
            }
            // On a GPU, a cast into a new tensor would wait to learn whether the values fit.
            Shape in_bytes = part(rows).shape;
            in_bytes[3] = target.shape[3];
            Tensor blocks = zeros(part(rows).shape, y.dtype, program.backend());
            program.add([=, bytes = blocks.reinterpret(DType::u8, in_bytes)] {
                blocks.assign(from);
                call(tenon_scatter, to, at, bytes, 2, to);
            });
        }
}

} // namespace tenon::ggml
