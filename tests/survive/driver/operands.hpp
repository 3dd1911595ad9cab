// Tensors that fit an op, so that calls get past the checks, in every kind of memory and layout.
#pragma once

#include "objects.hpp"

namespace survive {

using Shape = std::vector<int64_t>;

// An op that is given more may rightly take so long that it looks like a hang.
inline double most_elements = 1 << 18;

// What a tensor is. One that can't be asked passes for an f32 of rank 0.
struct Form {
    tenon_dtype dtype = TENON_F32;
    Shape shape;
};
Form form_of(tenon_tensor x);
double count_of(const Shape &shape);
int64_t block_length(tenon_dtype dtype);
// 0 if there is no such tensor of modest size.
size_t bytes_of(const Form &form);

tenon_dtype any_dtype();
tenon_dtype plain_dtype();
tenon_dtype float_dtype();
tenon_dtype quantized_dtype();
int64_t any_size(int64_t most = 300);
Shape any_shape(size_t rank);
Form any_form(tenon_dtype dtype, size_t least_rank = 0);
int64_t axis_of(const Shape &shape);
// At times with wrong sizes, or with too many or too few.
Shape mangled(Shape shape);
size_t rank_of(const Shape &shape);

// Values near 0, or at times any bits. With a `range`, integers are indices into that many.
void fill(uint8_t *data, size_t bytes, tenon_dtype dtype, int64_t range = 0);

// Strides and an offset, in items, that reach the first and the last of `items`.
struct Strided {
    Shape strides;
    int64_t offset = 0, items = 1;
};
Strided any_strides(const Form &form);

// Each of these gives a held tensor, or 0 if Tenon refused to make it.
tenon_tensor borrowed(const Form &form, bool is_input, int64_t range = 0);
tenon_tensor weak_scalar();
tenon_tensor weak_integer(int64_t usual);
tenon_tensor writable(const Form &form);
tenon_tensor flipped(tenon_tensor x);

// An operand of that form, or at times another, or a wrong handle.
tenon_tensor operand(const Form &form, int64_t range = 0);
// One that broadcasts to the form.
tenon_tensor spread(Form form);
// A held tensor of any size, or a new one of `dtype`.
tenon_tensor any_tensor(tenon_dtype dtype = any_dtype());
// The same, with at most `most_elements`.
tenon_tensor modest_tensor(tenon_dtype dtype = any_dtype(), size_t least_rank = 0);

// The operands of this step so far.
inline Handles operands;

} // namespace survive
