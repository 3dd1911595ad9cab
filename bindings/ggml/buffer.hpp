// Our own buffers, which see every write, and so can hold weights packed.
#pragma once

#include "steps.hpp"
#include "view.hpp"

#include <map>
#include <memory>
#include <mutex>

namespace tenon::ggml {

/// To ggml it is a range of bytes. On the CPU, a quantized tensor that the host has set is held
/// packed in place of its bytes, until something needs them as they are.
class Buffer {
public:
    Buffer(Backend backend, size_t bytes);
    Buffer(const Buffer &) = delete;
    Buffer &operator=(const Buffer &) = delete;
    ~Buffer();

    /// Null for another backend's buffer.
    static Buffer *behind(ggml_backend_buffer_t buffer);
    /// Null if there is no memory.
    static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, Backend backend,
                                          size_t bytes) noexcept;

    Backend backend() const { return memory_.backend(); }

    /// A tensor over the view, which is good until `user` is stale.
    Tensor bind(const View &view, const std::shared_ptr<Steps> &user);

private:
    struct Packed {
        Tensor matrix;
        size_t bytes;
    };
    using Place = std::map<size_t, Packed>::iterator;

    template <class Body>
    static bool access(ggml_backend_buffer_t buffer, const char *doing, const Body &body) noexcept;
    static ggml_backend_buffer_i interface();

    size_t offset_of(const ggml_tensor &tensor) const;
    Tensor bytes(size_t start, size_t count) const;
    void read(size_t start, void *data, size_t count);
    void write(size_t start, const void *data, size_t count);
    void set(const ggml_tensor &tensor, const void *data, size_t offset, size_t count);
    bool pack(const View &view, const void *blocks);
    Place holder_of(size_t start, size_t count);
    void unpack(size_t start, size_t count);
    void outdate_users();

    Tensor memory_;
    /// On a GPU, an address that only stands for the first byte.
    char *base_;
    bool is_on_cpu_;
    std::mutex mutex_;
    /// By their first bytes.
    std::map<size_t, Packed> packed_;
    std::vector<std::weak_ptr<Steps>> users_;
    /// ggml's transfers return nothing, so a failed one fails every graph that uses the buffer.
    bool has_failed_ = false;
};

/// As ggml's own CUDA backend has it, which is also a whole number of cache lines.
constexpr size_t buffer_alignment = 128;

} // namespace tenon::ggml
