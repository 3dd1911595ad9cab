// Arithmetic and activations.
#include "ops.hpp"

namespace tenon::ggml {
namespace {

/// GELU's tanh form, which Tenon has no single op for: `x * sigmoid(slope * (x + cubic * x^3))`.
void tanh_gelu(const Tensor &x, const Tensor &y) {
    constexpr double slope = 1.5957691216057308; // 2 sqrt(2 / pi)
    constexpr double cubic = 0.044715;
    const Tensor gate = x * x;
    gate *= slope * cubic;
    gate += slope;
    gate *= x;
    call(tenon_unary, TENON_OP_SIGMOID, gate, gate);
    call(tenon_binary, TENON_OP_MUL, gate, x, y);
}

using Activation = std::function<void(const Tensor &x, const Tensor &y)>;

Activation activation(const Program &program, const ggml_tensor &node, ggml_unary_op kind) {
    const DType dtype = View(&node).dtype;
    if (kind == GGML_UNARY_OP_GELU) {
        require(dtype == DType::f32, "f32 for the tanh form of GELU");
        for (const Op op : {Op::mul, Op::add, Op::sigmoid})
            program.needs(node, op, {dtype});
        return tanh_gelu;
    }
    constexpr std::pair<ggml_unary_op, Op> shared[] = {
        {GGML_UNARY_OP_ABS, Op::abs},   {GGML_UNARY_OP_NEG, Op::neg},
        {GGML_UNARY_OP_TANH, Op::tanh}, {GGML_UNARY_OP_RELU, Op::relu},
        {GGML_UNARY_OP_SILU, Op::silu}, {GGML_UNARY_OP_SIGMOID, Op::sigmoid},
        {GGML_UNARY_OP_EXP, Op::exp},   {GGML_UNARY_OP_GELU_ERF, Op::gelu},
    };
    for (const auto &[theirs, ours] : shared)
        if (theirs == kind) {
            program.needs(node, ours, {dtype});
            return [op = static_cast<tenon_op>(ours)](const Tensor &x, const Tensor &y) {
                call(tenon_unary, op, x, y);
            };
        }
    throw Declined("Tenon lacks this activation");
}

Op binary_op(ggml_op op) {
    return op == GGML_OP_ADD   ? Op::add
           : op == GGML_OP_SUB ? Op::sub
           : op == GGML_OP_MUL ? Op::mul
                               : Op::div;
}

} // namespace

void translate_binary(Program &program, const ggml_tensor &node) {
    View a(node.src[0]), b(node.src[1]), y(&node);
    require(a.is_float() && b.is_float() && y.is_float(), "floats");
    const Op op = binary_op(node.op);
    program.needs(node, op, {a.dtype, b.dtype});
    const DType common = promote(a.dtype, b.dtype);
    program.needs(node, Op::cast, {common, y.dtype});
    split_repeats(b, a, y);
    program.add([op, converts = common != y.dtype, a = program.input(a), b = program.input(b),
                 y = program.output(y)] {
        if (converts)
            y.assign(binary(op, a, b));
        else
            call(tenon_binary, static_cast<tenon_op>(op), a, b, y);
    });
}

void translate_scale(Program &program, const ggml_tensor &node) {
    const View x(node.src[0]), y(&node);
    require(x.dtype == DType::f32 && y.dtype == DType::f32, "f32");
    program.needs(node, Op::mul, {x.dtype});
    program.needs(node, Op::add, {x.dtype});
    const float bias = float_parameter(node, 1);
    program.add([scale = scalar(float_parameter(node, 0)),
                 bias = bias == 0 ? Tensor() : scalar(bias), x = program.input(x),
                 y = program.output(y)] {
        call(tenon_binary, TENON_OP_MUL, x, scale, y);
        if (bias.has_value())
            call(tenon_binary, TENON_OP_ADD, y, bias, y);
    });
}

void translate_clamp(Program &program, const ggml_tensor &node) {
    const View x(node.src[0]), y(&node);
    require(x.is_float() && x.dtype == y.dtype, "floats of one type");
    for (const Op op : {Op::minimum, Op::maximum})
        program.needs(node, op, {x.dtype});
    program.add([least = scalar(float_parameter(node, 0)), most = scalar(float_parameter(node, 1)),
                 x = program.input(x), y = program.output(y)] {
        call(tenon_binary, TENON_OP_MINIMUM, x, most, y);
        call(tenon_binary, TENON_OP_MAXIMUM, y, least, y);
    });
}

void translate_unary(Program &program, const ggml_tensor &node) {
    const View x(node.src[0]), y(&node);
    require(x.is_float() && x.dtype == y.dtype, "floats of one type");
    program.add([apply = activation(program, node, static_cast<ggml_unary_op>(node.op_params[0])),
                 x = program.input(x), y = program.output(y)] { apply(x, y); });
}

void translate_glu(Program &program, const ggml_tensor &node) {
    View gate(node.src[0]), up(node.src[1] != nullptr ? node.src[1] : node.src[0]);
    const View y(&node);
    require(y.is_float() && gate.dtype == y.dtype && up.dtype == y.dtype, "floats of one type");
    if (node.src[1] == nullptr) {
        const int64_t half = y.shape[3], gate_start = node.op_params[1] != 0 ? half : 0;
        gate = gate.sliced(3, gate_start, half);
        up = up.sliced(3, half - gate_start, half);
    }
    const int kind = node.op_params[0];
    if (kind == GGML_GLU_OP_SWIGLU) {
        program.needs(node, Op::swiglu, {y.dtype, y.dtype});
        program.add([gate = program.input(gate), up = program.input(up), y = program.output(y)] {
            call(tenon_swiglu, gate, up, y);
        });
        return;
    }
    const ggml_unary_op gating = kind == GGML_GLU_OP_REGLU       ? GGML_UNARY_OP_RELU
                                 : kind == GGML_GLU_OP_GEGLU     ? GGML_UNARY_OP_GELU
                                 : kind == GGML_GLU_OP_GEGLU_ERF ? GGML_UNARY_OP_GELU_ERF
                                                                 : GGML_UNARY_OP_COUNT;
    program.needs(node, Op::mul, {y.dtype, y.dtype});
    // ggml's allocator gives a GLU memory of its own, so `y` is not `up`.
    program.add([apply = activation(program, node, gating), gate = program.input(gate),
                 up = program.input(up), y = program.output(y)] {
        apply(gate, y);
        call(tenon_binary, TENON_OP_MUL, y, up, y);
    });
}

} // namespace tenon::ggml
