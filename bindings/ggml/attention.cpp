// Flash attention.
#include "ops.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace tenon::ggml {

/// llama.cpp pads its cache to 256 keys, and says even "causal" with a mask. Reading the mask once
/// for all the layers lets them leave out the keys that no query sees.
struct Visibility {
    /// No later key is seen.
    int64_t keys = 0;
    /// Over those keys, the mask is just Tenon's causal rule.
    bool is_causal = false;
    /// For a recorded graph: `keys`, as a tensor.
    Tensor filled;
};

namespace {

/// `mask` is f16, [.., queries, keys]. Gives the first two of its visibility.
std::pair<int64_t, bool> visibility_of(const Tensor &mask) {
    constexpr uint16_t minus_infinity = 0xfc00;
    const int64_t width = mask.size(-1), queries = mask.size(-2), rows = mask.size() / width;
    std::vector<uint16_t> bits(static_cast<size_t>(mask.size()));
    mask.read(bits.data(), bits.size() * sizeof(uint16_t));

    Visibility all{0, true, {}};
    int64_t seen_by_last = -1;
    for (int64_t row = 0; row < rows; ++row) {
        const uint16_t *first = bits.data() + row * width;
        int64_t seen = width;
        while (seen > 0 && first[seen - 1] == minus_infinity)
            --seen;
        all.keys = std::max(all.keys, seen);
        const int64_t implied = seen + queries - 1 - row % queries;
        seen_by_last = row == 0 ? implied : seen_by_last;
        all.is_causal = all.is_causal && implied == seen_by_last &&
                        std::all_of(first, first + seen, [](uint16_t it) { return it == 0; });
    }
    return {all.keys, all.is_causal};
}

std::shared_ptr<const Visibility> watch(Program &program, const View &mask) {
    std::shared_ptr<Visibility> &known = program.masks[{mask.tensor, mask.shape[2]}];
    if (!known) {
        known = std::make_shared<Visibility>();
        program.pause();
        if (program.is_recording())
            known->filled = zeros({}, DType::i64, program.backend());
        program.add_unrecorded([known, mask = program.input(mask)] {
            std::tie(known->keys, known->is_causal) = visibility_of(mask);
            if (known->filled.has_value())
                known->filled.write(&known->keys, sizeof known->keys);
        });
    }
    return known;
}

/// The first `keys` of a cache, as floats. With `rows`, each sequence has its own list of them.
Tensor visible_part(const Tensor &cache, bool is_quantized, const Tensor &rows, int64_t keys) {
    if (rows.has_value())
        return take(cache[0], rows.slice(1, {0, keys}), 1).transpose({1, 0, 2, 3});
    Tensor part = cache.slice(2, {0, keys});
    if (!is_quantized)
        return part;
    // llama.cpp keeps a key's heads side by side, and long rows convert faster.
    part = part.transpose({0, 2, 1, 3});
    const Shape shape = part.shape();
    part = part.reshape({shape[0], keys, shape[2] * shape[3]}).astype(DType::f16);
    return part.reshape(shape).transpose({0, 2, 1, 3});
}

struct Attention {
    Tensor q, k, v, mask, rows, y;
    bool has_quantized_keys, has_quantized_values;
    double scale;
    int64_t all_keys;
    std::shared_ptr<const Visibility> visibility;
    /// ggml too rounds the queries to the type of the keys.
    bool is_in_halves = false;
    /// Then the visibility reaches it only as a tensor.
    bool is_recorded = false;

    void operator()() const {
        const bool knows_mask = visibility && !is_recorded;
        const int64_t keys = knows_mask ? visibility->keys : all_keys;
        tenon_attention_options options{};
        options.struct_size = sizeof options;
        options.scale = scale;
        options.causal = knows_mask && visibility->is_causal ? 1 : 0;
        const Tensor bias = visibility && options.causal == 0 ? mask.slice(3, {0, keys}) : Tensor();
        options.mask = bias.handle();
        options.filled = visibility && is_recorded ? visibility->filled.handle() : 0;
        // A negative row is padding, which the mask hides.
        const Tensor listed = rows.has_value() ? maximum(rows, 0) : Tensor();
        const Tensor seen_k = visible_part(k, has_quantized_keys, listed, keys);
        const Tensor seen_v = visible_part(v, has_quantized_values, listed, keys);
        if (!is_in_halves) {
            call(tenon_attention, q, seen_k, seen_v, &options, y);
            return;
        }
        const Tensor halves = q.astype(DType::f16);
        tenon_tensor result = 0;
        check(tenon_attention(halves.handle(), seen_k.handle(), seen_v.handle(), &options,
                              TENON_NEW, &result));
        y.assign(Tensor::adopt(result));
    }
};

} // namespace

void translate_attention(Program &program, const ggml_tensor &node) {
    const View q(node.src[0]), k(node.src[1]), v(node.src[2]), y = View(&node).swapped(1, 2);
    const ggml_tensor *mask = node.src[3], *sinks = node.src[4], *rows = node.src[5];
    const float scale = float_parameter(node, 0);
    require(float_parameter(node, 1) <= 0 && float_parameter(node, 2) == 0 && sinks == nullptr,
            "no ALiBi, no soft cap and no sinks");
    require(std::isfinite(scale) && scale != 0, "a scale other than 0");
    require(q.dtype == DType::f32 && y.dtype == DType::f32, "f32 queries");
    require(k.shape[1] == v.shape[1] && k.shape[2] == v.shape[2] && q.shape[1] % k.shape[1] == 0,
            "as many heads and rows of values as of keys");
    const int64_t sequences = rows != nullptr ? 1 : q.shape[0];
    require(k.shape[0] == sequences && v.shape[0] == sequences, "a cache for each sequence");

    std::vector<DType> dtypes{q.dtype};
    for (const View *cache : {&k, &v}) {
        require(cache->is_float() || cache->is_quantized(), "a cache of floats or blocks");
        dtypes.push_back(cache->is_float() ? cache->dtype
                         : rows != nullptr ? DType::f32
                                           : DType::f16);
        program.needs(node, rows != nullptr ? Op::take : Op::cast,
                      {cache->dtype, rows != nullptr ? DType::i32 : dtypes.back()});
    }
    dtypes.push_back(DType::f16);
    program.needs(node, Op::attention, dtypes);

    const int64_t all_keys = rows != nullptr ? rows->ne[0] : k.shape[2];
    std::optional<View> used;
    if (mask != nullptr) {
        const View all(mask);
        const auto fits = [&](size_t axis) {
            return all.shape[axis] == 1 || all.shape[axis] == q.shape[axis];
        };
        require(all.dtype == DType::f16 && fits(0) && fits(1) && all.shape[2] >= q.shape[2] &&
                    all.shape[3] == all_keys,
                "an f16 mask that broadcasts to the scores");
        used = all.sliced(2, 0, q.shape[2]);
    }
    // A GPU's matrix instructions take 16 queries at once, if all three operands are f16.
    const bool has_many_queries = q.shape[2] >= 16;
    // Only the host can choose the causal rule for those, or cut a cache before it is converted.
    const bool is_recordable =
        !used || (!has_many_queries && rows == nullptr && k.is_float() && v.is_float());
    if (!is_recordable)
        program.pause();
    std::shared_ptr<const Visibility> visibility = used ? watch(program, *used) : nullptr;

    Attention call{program.input(q),
                   program.input(k),
                   program.input(v),
                   used ? program.input(*used) : Tensor(),
                   {},
                   program.output(y),
                   k.is_quantized(),
                   v.is_quantized(),
                   scale,
                   all_keys,
                   std::move(visibility)};
    call.is_recorded = is_recordable && program.is_recording();
    if (program.backend() != Backend() && has_many_queries && dtypes[1] == DType::f16 &&
        dtypes[2] == DType::f16) {
        program.needs(node, Op::cast, {DType::f32, DType::f16});
        program.needs(node, Op::attention, {DType::f16});
        call.is_in_halves = true;
    }
    if (rows != nullptr) {
        require(rows->type == GGML_TYPE_I32 && mask != nullptr, "i32 rows, with a mask");
        program.needs(node, Op::maximum, {DType::i32});
        call.rows = program.input(View(rows).at(0, 0).at(0, 0));
    }
    if (is_recordable)
        program.add(std::move(call));
    else
        program.add_unrecorded(std::move(call));
}

} // namespace tenon::ggml
