// A ggml tensor, or some of one, in Tenon's terms. It needs no memory yet.
#pragma once

#include "host.hpp"

#include <optional>

namespace tenon::ggml {

/// Thrown for a node that stays with ggml.
class Declined : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// `need` finishes the sentence "Tenon needs ...".
inline void require(bool holds, const char *need) {
    if (!holds)
        throw Declined(std::string("Tenon needs ") + need);
}

std::optional<DType> shared_dtype(ggml_type type);

/// An item is an element, or a block of them.
struct Item {
    int64_t elements, bytes;
};
Item item_of(DType dtype);

/// Axes come slowest first, so a whole tensor has ggml's four in reverse.
struct View {
    /// Declines a dtype or strides that Tenon lacks.
    explicit View(const ggml_tensor *whole);

    const ggml_tensor *tensor;
    DType dtype;
    Shape shape;
    /// In items.
    Shape strides;
    /// In bytes, from the tensor's address.
    int64_t offset = 0;

    int64_t elements() const;
    /// The bytes from the first item to the end of the last.
    int64_t span() const;
    bool is_float() const;
    bool is_quantized() const { return item_of(dtype).elements > 1; }
    bool is_contiguous() const;
    bool overlaps_itself() const;
    /// Whether the two spans meet. Tensors in different buffers of a GPU may seem to.
    bool may_overlap(const View &other) const;

    /// `count` positions of `axis`, `step` apart. Blocks must stay whole.
    View sliced(size_t axis, int64_t first, int64_t count, int64_t step = 1) const;
    /// One position of `axis`, without that axis.
    View at(size_t axis, int64_t position) const;
    /// `axis` as two, the second of size `inner`.
    View split(size_t axis, int64_t inner) const;
    View swapped(size_t first, size_t second) const;
    /// Row-major, over the same start.
    View dense(const Shape &sizes) const;
    /// Rows of blocks as rows of u8.
    View as_bytes() const;
};

} // namespace tenon::ggml
