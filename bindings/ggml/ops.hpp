// The translation of each of ggml's ops. Each adds a node's calls to a program, or throws Declined.
//
// ggml's allocator may give a result the memory of any source with its layout. One call to Tenon
// allows for that, but a translation of several must not read a source after it writes the result.
#pragma once

#include "program.hpp"

namespace tenon::ggml {

// elementwise.cpp
void translate_binary(Program &program, const ggml_tensor &node);
void translate_scale(Program &program, const ggml_tensor &node);
void translate_clamp(Program &program, const ggml_tensor &node);
void translate_unary(Program &program, const ggml_tensor &node);
void translate_glu(Program &program, const ggml_tensor &node);

// moves.cpp
void translate_copy(Program &program, const ggml_tensor &node);
void translate_fill(Program &program, const ggml_tensor &node);
void translate_set(Program &program, const ggml_tensor &node);
void translate_get_rows(Program &program, const ggml_tensor &node);
void translate_set_rows(Program &program, const ggml_tensor &node);

// network.cpp
void translate_product(Program &program, const ggml_tensor &node);
void translate_norm(Program &program, const ggml_tensor &node);
/// Both nodes as one call, if `next` only multiplies the norm by a vector.
bool translate_weighted_norm(Program &program, const ggml_tensor &norm, const ggml_tensor &next);
void translate_softmax(Program &program, const ggml_tensor &node);
void translate_rope(Program &program, const ggml_tensor &node);

// attention.cpp
void translate_attention(Program &program, const ggml_tensor &node);

/// ggml repeats `small` whole along each axis, where NumPy repeats only a size of 1. This splits
/// the axes of all three until the two rules agree.
inline void split_repeats(View &small, View &large, View &result) {
    for (size_t axis = small.shape.size(); axis-- > 0;)
        if (const int64_t size = small.shape[axis]; size != 1 && size != large.shape[axis])
            for (View *view : {&small, &large, &result})
                *view = view->split(axis, size);
}

} // namespace tenon::ggml
