// Products, norms, softmax and RoPE.
#include "ops.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::ggml {
namespace {

/// ggml's products are f32 whatever their operands are, and Tenon's are if one operand is.
void add_product(Program &program, bool is_linear, const View &x, const View &w, const View &y) {
    program.add([is_linear, widens = x.dtype != DType::f32, x = program.input(x),
                 w = program.input(w), y = program.output(y)] {
        const Tensor wide = widens ? x.astype(DType::f32) : Tensor();
        if (is_linear)
            call(tenon_linear, widens ? wide : x, w, Tensor(), y);
        else
            call(tenon_matmul, widens ? wide : x, w, y);
    });
}

/// Whether the graph forbids rounding the activations to 8 bits, as `linear` on blocks may. The
/// slot and the ranks are those of `ggml_prec_set_src`. A ggml that lacks it leaves the slot at 0.
bool wants_floats(const ggml_tensor &product) {
    constexpr int32_t unset = 0, rank_of_q8 = 30;
    return product.op_params[3] != unset && product.op_params[3] < rank_of_q8;
}

/// Multiplies by the weights as f32, a few rows at a time so that they take little memory.
void add_float_product(Program &program, const View &x, const View &w, const View &y) {
    program.add([x = program.input(x), w = program.input(w), y = program.output(y)] {
        const int64_t step = std::max<int64_t>(32, (int64_t{1} << 22) / w.size(1) / 32 * 32);
        for (int64_t row = 0; row < w.size(0); row += step) {
            const Slice part{row, row + step};
            call(tenon_linear, x, w[part].astype(DType::f32), Tensor(), y.slice(-1, part));
        }
    });
}

void add_norm(Program &program, const ggml_tensor &norm, Tensor weight, const View &y) {
    const View x(norm.src[0]);
    const double epsilon = float_parameter(norm, 0);
    require(x.dtype == DType::f32 && y.dtype == DType::f32, "f32");
    require(std::isfinite(epsilon) && epsilon >= 0, "an epsilon that is not negative");
    const bool is_rms = norm.op == GGML_OP_RMS_NORM;
    program.needs(norm, is_rms ? Op::rms_norm : Op::layer_norm, {x.dtype, x.dtype});
    program.add(
        [is_rms, epsilon, weight = std::move(weight), x = program.input(x), y = program.output(y)] {
            if (is_rms)
                call(tenon_rms_norm, x, weight, epsilon, y);
            else
                call(tenon_layer_norm, x, weight, Tensor(), epsilon, y);
        });
}

/// RoPE's parameters, as ggml lays them out.
struct Rope {
    explicit Rope(const ggml_tensor &node)
        : dim(node.op_params[1]), mode(node.op_params[2]), rounds_ramp(node.op_params[3] == 0),
          trained_length(node.op_params[4]), start(node.op_params[15]),
          base(float_parameter(node, 5)), scale(float_parameter(node, 6)),
          yarn(float_parameter(node, 7)), gain(float_parameter(node, 8)),
          fast_turns(float_parameter(node, 9)), slow_turns(float_parameter(node, 10)) {
        if (yarn != 0)
            gain *= 1 - 0.1 * std::log(scale);
    }

    /// YaRN leaves the pairs that turn often in the trained length unscaled, and blends the next.
    std::vector<double> frequencies() const {
        const auto pair_with = [&](double turns) {
            return dim * std::log(trained_length / (2 * M_PI * turns)) / (2 * std::log(base));
        };
        const double fast = pair_with(fast_turns), slow = pair_with(slow_turns);
        const double first = std::max(0.0, rounds_ramp ? std::floor(fast) : fast);
        const double last = std::min(dim - 1.0, rounds_ramp ? std::ceil(slow) : slow);
        std::vector<double> all;
        for (int pair = 0; pair < dim / 2; ++pair) {
            const double along = (pair - first) / std::max(0.001, last - first);
            const double unscaled = yarn == 0 ? 0 : yarn * (1 - std::clamp(along, 0.0, 1.0));
            all.push_back(std::pow(base, -2.0 * pair / dim) * (scale * (1 - unscaled) + unscaled));
        }
        return all;
    }

    int dim, mode;
    bool rounds_ramp;
    int trained_length, start;
    double base, scale, yarn, gain, fast_turns, slow_turns;
};

} // namespace

/// Each matrix of `w` serves a run of those of `x`.
void translate_product(Program &program, const ggml_tensor &node) {
    View w(node.src[0]), x(node.src[1]), y(&node);
    require((w.is_float() || w.is_quantized()) && x.is_float() && y.dtype == DType::f32,
            "floats times floats or blocks");
    program.needs(node, Op::cast, {x.dtype, y.dtype});
    const int64_t outer = x.shape[0] / w.shape[0], inner = x.shape[1] / w.shape[1];
    if (!w.is_quantized() && w.shape[0] * w.shape[1] > 1) {
        program.needs(node, Op::matmul, {y.dtype, w.dtype});
        add_product(program, false, x.split(1, inner).split(0, outer),
                    w.split(1, 1).split(0, 1).swapped(4, 5), y.split(1, inner).split(0, outer));
        return;
    }
    const bool widens_weights = w.is_quantized() && wants_floats(node);
    if (widens_weights)
        program.needs(node, Op::cast, {w.dtype, y.dtype});
    program.needs(node, Op::linear, {y.dtype, widens_weights ? y.dtype : w.dtype});
    for (int64_t i = 0; i < w.shape[0]; ++i)
        for (int64_t j = 0; j < w.shape[1]; ++j) {
            const auto served = [&](const View &all) {
                return all.sliced(0, i * outer, outer).sliced(1, j * inner, inner);
            };
            if (widens_weights)
                add_float_product(program, served(x), w.at(0, i).at(0, j), served(y));
            else
                add_product(program, true, served(x), w.at(0, i).at(0, j), served(y));
        }
}

void translate_norm(Program &program, const ggml_tensor &node) {
    add_norm(program, node, {}, View(&node));
}

bool translate_weighted_norm(Program &program, const ggml_tensor &norm, const ggml_tensor &next) {
    if (next.op != GGML_OP_MUL || next.src[0] != &norm || next.src[1]->type != GGML_TYPE_F32)
        return false;
    const View weight(next.src[1]);
    if (weight.shape != Shape{1, 1, 1, norm.ne[0]})
        return false;
    add_norm(program, norm, program.input(weight.at(0, 0).at(0, 0).at(0, 0)), View(&next));
    return true;
}

void translate_softmax(Program &program, const ggml_tensor &node) {
    View x(node.src[0]), y(&node);
    require(x.dtype == DType::f32 && y.dtype == DType::f32, "f32");
    require(float_parameter(node, 1) <= 0 && node.src[2] == nullptr, "no ALiBi and no sinks");
    for (const Op op : {Op::mul, Op::softmax})
        program.needs(node, op, {x.dtype});
    Tensor mask;
    bool overwrites_mask = false;
    if (node.src[1] != nullptr) {
        View rows = View(node.src[1]).sliced(2, 0, x.shape[2]);
        require(rows.is_float(), "a float mask");
        program.needs(node, Op::add, {x.dtype, rows.dtype});
        split_repeats(rows, x, y);
        mask = program.input(rows);
        overwrites_mask = y.may_overlap(rows);
    }
    const float scale = float_parameter(node, 0);
    program.add([scale = scale == 1 ? Tensor() : scalar(scale), mask = std::move(mask),
                 overwrites_mask, x = program.input(x), y = program.output(y)] {
        const Tensor scaled = scale.has_value() && overwrites_mask ? x * scale : Tensor();
        const Tensor *scores = &x;
        if (scaled.has_value())
            scores = &scaled;
        else if (scale.has_value())
            call(tenon_binary, TENON_OP_MUL, *std::exchange(scores, &y), scale, y);
        if (mask.has_value())
            call(tenon_binary, TENON_OP_ADD, *std::exchange(scores, &y), mask, y);
        call(tenon_softmax, *scores, -1, y);
    });
}

void translate_rope(Program &program, const ggml_tensor &node) {
    // ggml has the heads inside the positions.
    View x = View(node.src[0]).swapped(1, 2), y = View(&node).swapped(1, 2);
    const View positions = View(node.src[1]).at(0, 0).at(0, 0).at(0, 0);
    const Rope rope(node);
    require(x.is_float() && x.dtype == y.dtype, "floats of one type");
    require(rope.mode == 0 || rope.mode == GGML_ROPE_TYPE_NEOX, "one position for each token");
    require(rope.dim >= 0 && rope.dim % 2 == 0 && rope.start >= 0 &&
                rope.dim <= x.shape[3] - rope.start,
            "pairs inside the row");
    program.needs(node, Op::rope, {x.dtype, positions.dtype, DType::f64});
    for (const Op op : {Op::copy, Op::mul})
        program.needs(node, op, {x.dtype});
    std::function<void()> copy;
    if (rope.start > 0 || rope.dim == 0) {
        copy = [x = program.input(x), y = program.output(y)] { y.assign(x); };
        x = y = y.sliced(3, rope.start, rope.dim);
    }
    // That is how llama.cpp asks where a model's frequency factors may go.
    if (rope.dim == 0) {
        program.add(std::move(copy));
        return;
    }
    require(std::isfinite(rope.base) && rope.base > 0 && std::isfinite(rope.scale) &&
                rope.scale > 0,
            "a positive base and scale");

    Tensor factors, frequencies;
    if (node.src[2] != nullptr) {
        const View all(node.src[2]);
        program.needs(node, Op::div, {DType::f64, all.dtype});
        factors = program.input(all.dense({rope.dim / 2}));
    }
    const bool is_plain = node.src[2] == nullptr && rope.yarn == 0;
    if (!is_plain && !program.is_trial()) {
        const std::vector<double> values = rope.frequencies();
        frequencies = from_bytes(values.data(), values.size() * sizeof(double), {rope.dim / 2},
                                 DType::f64, program.backend());
    }
    tenon_rope_options options{};
    options.struct_size = sizeof options;
    options.base = rope.base;
    options.scale = is_plain ? rope.scale : 1;
    options.dim = rope.dim;
    options.interleaved = rope.mode == 0 ? 1 : 0;
    program.add([options, copy = std::move(copy), factors = std::move(factors),
                 frequencies = std::move(frequencies), positions = program.input(positions),
                 x = program.input(x), y = program.output(y)]() mutable {
        const Tensor divided = factors.has_value() ? frequencies / factors : Tensor();
        // Only now, since the result may lie over the factors.
        if (copy)
            copy();
        options.positions = positions.handle();
        options.frequencies = factors.has_value() ? divided.handle() : frequencies.handle();
        call(tenon_rope, x, &options, y);
    });
    if (rope.gain != 1)
        program.add([gain = scalar(rope.gain), y = program.output(y.sliced(3, 0, rope.dim))] {
            call(tenon_binary, TENON_OP_MUL, y, gain, y);
        });
}

} // namespace tenon::ggml
