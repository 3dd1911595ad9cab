// Random graphs of each op. Tolerances allow for ggml's own rounding, which is often the coarser.
#include "support.hpp"

#include <ggml-backend-impl.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <tuple>

namespace {

constexpr ggml_type f32 = GGML_TYPE_F32, f16 = GGML_TYPE_F16, bf16 = GGML_TYPE_BF16,
                    i32 = GGML_TYPE_I32;

ggml_type any_float(Graph &g) { return g.pick({f32, f32, f16, bf16}); }

ggml_type short_blocks(Graph &g) {
    return g.pick({GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_Q8_0});
}

ggml_type any_blocks(Graph &g) {
    return g.one_in(2) ? short_blocks(g)
                       : g.pick({GGML_TYPE_Q2_K, GGML_TYPE_Q3_K, GGML_TYPE_Q4_K, GGML_TYPE_Q5_K,
                                 GGML_TYPE_Q6_K});
}

/// A unit in the last place of a result near 1, and for f32 a few.
double rounding_of(ggml_type type) { return type == f16 ? 0x1p-10 : type == bf16 ? 0x1p-7 : 1e-5; }

/// ggml's vector code for Q8_0 rounds halves to even, and its plain code away from zero.
double quantizing_to(ggml_type type) { return type == GGML_TYPE_Q8_0 ? 1.01 / 127 : 0; }

ggml_tensor *indices(Graph &g, const Sizes &sizes, int64_t rows) {
    return g.leaf(i32, sizes, [&](int64_t) { return g.number(0, rows - 1); });
}

ggml_tensor *binary(Graph &g) {
    const Sizes sizes = g.sizes();
    Sizes repeated = sizes;
    for (int64_t &size : repeated)
        size = g.divisor_of(size);
    const ggml_type type = any_float(g), other = g.pick({type, f32});
    g.tolerance = rounding_of(type);
    ggml_tensor *a = g.input(type, sizes);
    if (g.one_in(4))
        return ggml_div(g, a, g.leaf(other, repeated, [&](int64_t) { return g.number(1, 9); }));
    ggml_tensor *b = g.input(other, repeated);
    return g.pick({ggml_add, ggml_sub, ggml_mul})(g, a, b);
}

ggml_tensor *in_place(Graph &g) {
    const Sizes sizes = g.sizes();
    ggml_tensor *x = g.view(f32, sizes, true);
    x = ggml_add_inplace(g, x, g.leaf(f32, {sizes[0], 1, 1, 1}));
    return ggml_silu_inplace(g, ggml_cont(g, x));
}

ggml_tensor *scale(Graph &g) {
    ggml_tensor *x = g.leaf(f32, g.sizes());
    const float factor = g.pick({0.0F, 0.125F, -3.0F});
    return ggml_scale_bias(g, x, factor, g.pick({0.0F, 0.7F}));
}

ggml_tensor *clamp(Graph &g) {
    const ggml_type type = g.pick({f32, f16});
    ggml_tensor *x = g.leaf(type, g.sizes());
    const float least = g.pick({-INFINITY, -FLT_MAX, -0.3F, 0.6F});
    g.tolerance = 0;
    return ggml_clamp(g, x, least, g.pick({INFINITY, 0.4F}));
}

/// In place, it is how llama.cpp clears one recurrent state of a cache, or none.
ggml_tensor *fill(Graph &g) {
    const ggml_type type = GGML_BACKEND_API_VERSION >= 3 ? g.pick({f32, f16}) : f32;
    ggml_tensor *x = g.leaf(type, g.sizes());
    const float value = g.pick({0.0F, 0.3F, -FLT_MAX, -INFINITY});
    g.tolerance = 0;
    if (g.one_in(3))
        return ggml_fill(g, x, value);
    const int64_t count = g.one_in(4) ? 0 : x->ne[0], row = g.number(0, ggml_nrows(x) - 1);
    return ggml_fill_inplace(g, ggml_view_1d(g, x, count, row * x->nb[1]), value);
}

ggml_tensor *set(Graph &g) {
    const Sizes sizes = g.sizes();
    ggml_tensor *x = g.leaf(f32, sizes);
    Sizes part{};
    size_t offset = 0;
    for (size_t axis = 0; axis < 4; ++axis) {
        part.at(axis) = g.number(1, sizes.at(axis));
        offset += g.number(0, sizes.at(axis) - part.at(axis)) * x->nb[axis];
    }
    g.tolerance = 0;
    ggml_tensor *values = g.input(f32, part);
    return g.pick({ggml_set, ggml_set_inplace})(g, x, values, x->nb[1], x->nb[2], x->nb[3], offset);
}

ggml_tensor *unary(Graph &g) {
    const ggml_unary_op op =
        g.pick({GGML_UNARY_OP_ABS, GGML_UNARY_OP_NEG, GGML_UNARY_OP_TANH, GGML_UNARY_OP_RELU,
                GGML_UNARY_OP_SILU, GGML_UNARY_OP_SIGMOID, GGML_UNARY_OP_EXP, GGML_UNARY_OP_GELU,
                GGML_UNARY_OP_GELU_ERF});
    const ggml_type type = op == GGML_UNARY_OP_GELU ? f32 : g.pick({f32, f16});
    // ggml looks GELU up in a table of f16.
    g.tolerance = rounding_of(op == GGML_UNARY_OP_GELU ? f16 : type);
    return ggml_unary(g, g.input(type, g.sizes(), true), op);
}

ggml_tensor *glu(Graph &g) {
    const ggml_glu_op op =
        g.pick({GGML_GLU_OP_SWIGLU, GGML_GLU_OP_REGLU, GGML_GLU_OP_GEGLU, GGML_GLU_OP_GEGLU_ERF});
    const ggml_type type = op == GGML_GLU_OP_GEGLU ? f32 : g.pick({f32, f16});
    g.tolerance = rounding_of(op == GGML_GLU_OP_GEGLU ? f16 : type);
    const Sizes sizes = g.sizes();
    ggml_tensor *both = g.leaf(type, {2 * sizes[0], sizes[1], sizes[2], sizes[3]});
    if (g.one_in(2))
        return ggml_glu(g, both, op, g.one_in(2));
    ggml_tensor *gate = ggml_view_4d(g, both, sizes[0], sizes[1], sizes[2], sizes[3], both->nb[1],
                                     both->nb[2], both->nb[3], both->nb[0]);
    return ggml_glu_split(g, gate, g.leaf(type, sizes), op);
}

ggml_tensor *copy(Graph &g) {
    const ggml_type from = any_float(g), to = any_float(g);
    Sizes sizes = g.sizes();
    g.tolerance = 0;
    ggml_tensor *x = g.view(from, sizes);
    if (g.one_in(4))
        return g.one_in(2) ? ggml_dup(g, x)
                           : ggml_cont_2d(g, x, sizes[1], ggml_nelements(x) / sizes[1]);
    if (g.one_in(2))
        std::swap(sizes[0], sizes[1]);
    return ggml_cpy(g, x, g.view(to, sizes, true));
}

ggml_tensor *convert(Graph &g) {
    const ggml_type type = any_blocks(g);
    const Sizes sizes = g.sizes(type);
    g.tolerance = 0;
    switch (g.number(0, 3)) {
    case 0:
        return ggml_cast(g, ggml_cast(g, ggml_scale(g, g.leaf(f32, sizes), 64), i32), f32);
    case 1:
        return ggml_cont(g, g.view(type, sizes));
    case 2:
        // A scale and a minimum may be applied with one rounding or two.
        g.tolerance = 1e-6;
        return ggml_cast(g, g.input(type, sizes), f32);
    default:
        const ggml_type target = short_blocks(g);
        g.tolerance = quantizing_to(target);
        return ggml_cast(g, g.input(f32, sizes), target);
    }
}

ggml_tensor *get_rows(Graph &g) {
    const ggml_type type = g.one_in(2) ? any_blocks(g) : g.pick({f32, f16, bf16, i32});
    const Sizes sizes = g.sizes(type);
    g.tolerance = 1e-6;
    ggml_tensor *x = type == i32 ? indices(g, sizes, 1000) : g.input(type, sizes);
    return ggml_get_rows(g, x, indices(g, {g.pick({1, 9}), sizes[2], sizes[3], 1}, sizes[1]));
}

ggml_tensor *set_rows(Graph &g) {
    const ggml_type type = g.one_in(3) ? short_blocks(g) : any_float(g);
    const Sizes sizes = g.sizes(type);
    g.tolerance = quantizing_to(type);
    const int64_t count = g.number(1, sizes[1]);
    std::vector<int64_t> order(sizes[1]);
    std::iota(order.begin(), order.end(), 0);
    // ggml's threads race on a repeated index.
    const auto distinct = [&](int64_t i) {
        std::swap(order[i % count], order[g.number(i % count, sizes[1] - 1)]);
        return order[i % count];
    };
    const Sizes lists{count, g.divisor_of(sizes[2]), g.divisor_of(sizes[3]), 1};
    ggml_tensor *at = g.leaf(g.pick({i32, GGML_TYPE_I64}), lists, distinct);
    ggml_tensor *rows = g.input(f32, {sizes[0], count, sizes[2], sizes[3]}, true);
    return ggml_set_rows(g, g.view(type, sizes, true), rows, at);
}

ggml_tensor *product_of(Graph &g, ggml_type type) {
    Sizes weights = g.sizes(type);
    weights[1] = g.pick({1, 7, 32, 75});
    if (g.one_in(2))
        weights[2] = weights[3] = 1;
    weights[3] = std::min<int64_t>(weights[3], 2);
    const Sizes sizes{weights[0], g.pick({1, 2, 5, 35}), weights[2] * g.pick({1, 1, 3}),
                      weights[3] * g.pick({1, 1, 2})};
    // Each term is off by the rounding of x: on both sides to 8 bits, or on ggml's to the type.
    const double each = ggml_is_quantized(type) ? 0.01 : rounding_of(type) / 2;
    g.tolerance = each * std::sqrt(weights[0]);
    ggml_tensor *w = g.input(type, weights, true);
    if (ggml_is_transposed(w))
        w = ggml_cont(g, w);
    return ggml_mul_mat(g, w, g.input(type == f16 ? g.pick({f32, f16}) : f32, sizes));
}

ggml_tensor *dense_product(Graph &g) { return product_of(g, any_float(g)); }
ggml_tensor *quantized_product(Graph &g) { return product_of(g, any_blocks(g)); }

ggml_tensor *norm(Graph &g) {
    const Sizes sizes = g.sizes();
    ggml_tensor *x = g.input(f32, sizes);
    const float epsilon = g.pick({1e-5F, 0.1F});
    ggml_tensor *y = g.pick({ggml_norm, ggml_rms_norm})(g, x, epsilon);
    if (g.one_in(4))
        return y;
    // The plugin joins a norm and a product with a vector, unless the norm has another reader.
    ggml_tensor *weighted =
        ggml_mul(g, y, g.input(f32, {sizes[0], g.pick<int64_t>({1, 1, sizes[1]}), 1, 1}));
    return g.one_in(3) ? ggml_add(g, weighted, y) : weighted;
}

/// Causal, with padding or a window, or any bias at all. Every query sees a key.
ggml_tensor *mask_of(Graph &g, ggml_type type, const Sizes &sizes, int64_t queries) {
    const int64_t kind = g.number(0, 3), keys = g.number(std::min(queries, sizes[0]), sizes[0]);
    return g.leaf(type, sizes, [&](int64_t i) {
        const int64_t key = i % sizes[0], query = std::min(i / sizes[0] % sizes[1], queries - 1);
        const int64_t last = std::max<int64_t>(0, keys - queries + query);
        if (key > last || (kind == 2 && key < last - 4) || (kind == 3 && key < last && g.one_in(3)))
            return -INFINITY;
        return kind == 3 ? static_cast<float>(g.number(-8, 8)) / 4 : 0.0F;
    });
}

ggml_tensor *softmax(Graph &g) {
    const Sizes sizes = g.sizes();
    ggml_tensor *x = g.leaf(f32, sizes), *mask = nullptr;
    const Sizes padded{sizes[0], sizes[1] + g.number(0, 2), g.divisor_of(sizes[2]),
                       g.divisor_of(sizes[3])};
    if (!g.one_in(4))
        mask = mask_of(g, g.pick({f32, f16}), padded, sizes[1]);
    g.tolerance = 1e-6;
    return ggml_soft_max_ext(g, x, mask, g.pick({1.0F, 5.0F}), 0);
}

ggml_tensor *rope(Graph &g) {
    Sizes sizes = g.sizes();
    sizes[0] = g.pick({8, 64, 80});
    const ggml_type type = g.pick({f32, f32, f16});
    // ggml's angles are f32, and its frequencies a running product.
    g.tolerance = type == f32 ? 2e-4 : 3e-3;
    const auto dim = static_cast<int>(g.pick({sizes[0], sizes[0] / 2}));
    const bool is_in_place = g.one_in(4);
    ggml_tensor *x = is_in_place ? g.view(type, sizes, true) : g.input(type, sizes);
    ggml_tensor *at = g.leaf(i32, {sizes[2], 1, 1, 1}, [&](int64_t) { return g.number(-20, 100); });
    ggml_tensor *factors = nullptr;
    if (g.one_in(3))
        factors = g.leaf(f32, {sizes[0] / 2, 1, 1, 1}, [&](int64_t) { return g.number(1, 8); });
    const int mode = g.pick({0, GGML_ROPE_TYPE_NEOX});
    const std::array<float, 4> numbers{g.pick({1e4F, 5e5F}), g.pick({1.0F, 0.25F}),
                                       g.pick({0.0F, 0.0F, 0.7F}), g.pick({1.0F, 1.0F, 1.3F})};
    ggml_tensor *y = (is_in_place ? ggml_rope_ext_inplace : ggml_rope_ext)(
        g, x, at, factors, dim, mode, 512, numbers[0], numbers[1], numbers[2], numbers[3], 32, 1);
#if GGML_BACKEND_API_VERSION >= 3
    ggml_rope_set_truncate(y, g.one_in(2));
    ggml_rope_set_offset(y, g.pick({0, static_cast<int>(sizes[0]) - dim}));
#endif
    return y;
}

/// ggml's allocator keeps an output, so it gives the result the memory of a later source.
ggml_tensor *over_a_source(Graph &g) {
    const Sizes sizes{64, 1, 1, 1};
    ggml_tensor *x = g.leaf(f32, sizes);
    ggml_tensor *later = g.leaf(f32, sizes, [&](int64_t) { return g.number(1, 8); });
    ggml_set_output(x);
    if (g.one_in(2))
        return ggml_soft_max_ext(g, x, later, 5, 0);
    ggml_tensor *at = g.leaf(i32, {1, 1, 1, 1}, [](int64_t) { return 7; });
    ggml_tensor *y = ggml_rope_ext(g, x, at, later, 32, 0, 512, 1e4F, 1, 0, 1, 32, 1);
#if GGML_BACKEND_API_VERSION >= 3
    ggml_rope_set_offset(y, 32);
#endif
    return y;
}

#if GGML_BACKEND_API_VERSION >= 3
/// Lists of rows, and their mask. Any row but the last may be negative, which is padding.
std::pair<ggml_tensor *, ggml_tensor *> padded_rows(Graph &g, const Sizes &scores) {
    const int64_t keys = scores[0], each = keys * scores[1] * scores[2];
    std::vector<bool> is_padding;
    ggml_tensor *rows = g.leaf(i32, {keys, scores[3], 1, 1}, [&](int64_t i) {
        is_padding.push_back(i % keys < keys - 1 && g.one_in(3));
        return is_padding.back() ? g.pick<int64_t>({-1, -1000}) : g.number(0, keys - 1);
    });
    return {rows, g.leaf(f16, scores, [&](int64_t i) {
                return is_padding[i / each * keys + i % keys] ? -INFINITY : 0.0F;
            })};
}
#endif

ggml_tensor *attention(Graph &g) {
    const ggml_type type = g.one_in(4) ? short_blocks(g) : g.pick({f16, f16, f32, bf16});
    const int64_t dim = g.pick({32, 64}), value_dim = g.pick<int64_t>({dim, dim, 96});
    const int64_t key_heads = g.pick({1, 3}), heads = key_heads * g.pick({1, 3});
    const int64_t queries = g.pick({1, 1, 4, 37}), keys = g.pick({1, 50, 256});
    const int64_t sequences = g.pick({1, 1, 2});
    // ggml rounds the queries to the type of the keys, and may add up values in f16.
    g.tolerance = type == f32 ? 1e-5 : 1e-2;
    ggml_tensor *q = g.input(f32, {dim, queries, heads, sequences}, true), *mask = nullptr;
    const Sizes scores{keys, queries + g.number(0, 1), g.pick<int64_t>({1, 1, heads}), sequences};
    if (!g.one_in(4))
        mask = mask_of(g, f16, scores, queries);
    const auto cache = [&](int64_t width, int64_t count) {
        ggml_tensor *rows = g.input(type, {width, keys, key_heads, count}, true);
        return ggml_is_transposed(rows) ? ggml_cont(g, rows) : rows;
    };
#if GGML_BACKEND_API_VERSION >= 3
    if (mask != nullptr && g.one_in(3)) {
        ggml_tensor *k = cache(dim, 1), *v = cache(value_dim, 1);
        ggml_tensor *rows = indices(g, {keys, sequences, 1, 1}, keys);
        if (g.one_in(2))
            std::tie(rows, mask) = padded_rows(g, scores);
        return ggml_flash_attn_ext_rows(g, q, k, v, mask, rows, 0.6F, 0, 0);
    }
#endif
    ggml_tensor *k = cache(dim, sequences), *v = cache(value_dim, sequences);
    return ggml_flash_attn_ext(g, q, k, v, mask, 0.6F, 0, 0);
}

/// Elementwise work and products whose results have several readers, some of them through views.
ggml_tensor *chain(Graph &g) {
    const int64_t width = g.pick({8, 64}), rows = g.pick({1, 2, 6});
    const auto weights = [&] {
        return g.leaf(f32, {width, width, 1, 1},
                      [&](int64_t) { return static_cast<float>(g.number(-4, 4)) / 64; });
    };
    std::vector<ggml_tensor *> made{g.leaf(f32, {width, rows, 1, 1})};
    const auto next = [&](ggml_tensor *x, ggml_tensor *other) {
        switch (g.number(0, 8)) {
        case 0:
            return ggml_add(g, ggml_mul_mat(g, weights(), x), other);
        case 1:
            return ggml_mul(g, ggml_tanh(g, x), other);
        case 2:
            return ggml_scale_bias(g, ggml_sub(g, x, other), 0.5F, 0.25F);
        case 3:
            return ggml_mul(g, ggml_rms_norm(g, x, 0.1F), g.leaf(f32, {width, 1, 1, 1}));
        case 4:
            return ggml_scale_inplace(g, ggml_add(g, x, other), 0.5F);
        case 5:
            return ggml_add(g, x, ggml_view_1d(g, other, width / 2, g.number(0, width / 2) * 4));
        case 6:
            return ggml_cont_2d(g, ggml_transpose(g, x), width, rows);
        case 7: {
            // Rows that are out of step with those of the whole.
            ggml_tensor *askew = ggml_view_2d(g, other, 2, rows, (width - 1) * 4, 4);
            return ggml_add(g, x, ggml_cont(g, askew));
        }
        default: {
            ggml_tensor *mask = mask_of(g, f16, {rows, rows, 1, 1}, rows);
            ggml_tensor *mixed = ggml_flash_attn_ext(g, x, other, other, mask, 0.1F, 0, 0);
            return ggml_add(g, ggml_reshape_2d(g, mixed, width, rows), x);
        }
        }
    };
    for (int64_t left = g.number(2, 8); left > 0; --left) {
        ggml_tensor *other = made[g.number(0, static_cast<int64_t>(made.size()) - 1)];
        made.push_back(next(made.back(), other));
    }
    g.tolerance = 1e-4;
    return made.back();
}

ggml_tensor *attention_with(Graph &g, int64_t mask_heads, float alibi, float cap) {
    ggml_tensor *q = g.leaf(f32, {32, 2, 4, 1}), *k = g.leaf(f16, {32, 8, 4, 1});
    return ggml_flash_attn_ext(g, q, k, k, g.leaf(f16, {8, 2, mask_heads, 1}), 1, alibi, cap);
}

ggml_tensor *square(Graph &g) { return g.leaf(f32, {256, 4, 1, 1}); }

} // namespace

const std::vector<Case> accepted_cases = {
    {"binary", binary},
    {"in place", in_place},
    {"scale", scale},
    {"clamp", clamp},
    {"fill", fill},
    {"set", set},
    {"unary", unary},
    {"glu", glu},
    {"copy", copy},
    {"convert", convert},
    {"get rows", get_rows},
    {"set rows", set_rows},
    {"dense product", dense_product},
    {"quantized product", quantized_product},
    {"norm", norm},
    {"softmax", softmax},
    {"rope", rope},
    {"over a source", over_a_source},
    {"attention", attention},
    {"chain", chain},
};

const std::vector<Case> declined_cases = {
    {"another op", [](Graph &g) { return ggml_sum_rows(g, square(g)); }},
    {"another activation", [](Graph &g) { return ggml_elu(g, square(g)); }},
    {"another GLU", [](Graph &g) { return ggml_geglu_quick(g, square(g)); }},
    {"another type",
     [](Graph &g) {
         return ggml_mul_mat(g, g.leaf(GGML_TYPE_IQ4_NL, {256, 4, 1, 1}), square(g));
     }},
    {"making long blocks", [](Graph &g) { return ggml_cast(g, square(g), GGML_TYPE_Q4_K); }},
    {"a view between elements",
     [](Graph &g) { return ggml_neg(g, ggml_view_1d(g, square(g), 8, 2)); }},
    {"a result that overlaps itself",
     [](Graph &g) { return ggml_cpy(g, square(g), ggml_view_2d(g, square(g), 256, 4, 4, 0)); }},
    {"softmax with ALiBi",
     [](Graph &g) { return ggml_soft_max_ext(g, square(g), square(g), 1, 8); }},
    {"attention with ALiBi", [](Graph &g) { return attention_with(g, 1, 8, 0); }},
    {"attention with a soft cap", [](Graph &g) { return attention_with(g, 1, 0, 30); }},
    {"a mask that repeats over heads", [](Graph &g) { return attention_with(g, 2, 0, 0); }},
    {"attention with sinks",
     [](Graph &g) {
         ggml_tensor *y = attention_with(g, 1, 0, 0);
         ggml_flash_attn_ext_add_sinks(y, g.leaf(f32, {4, 1, 1, 1}));
         return y;
     }},
    {"RoPE with several positions",
     [](Graph &g) {
         std::array<int, 4> sections{32, 48, 48, 0};
         return ggml_rope_multi(g, square(g), indices(g, {4, 1, 1, 1}, 9), nullptr, 256,
                                sections.data(), GGML_ROPE_TYPE_MROPE, 0, 1e4F, 1, 0, 1, 0, 0);
     }},
};
