// Files of named tensors.
#pragma once

#include "tensor.hpp"

namespace tenon {

/// An open safetensors file. Its tensors stay valid after it is gone.
class File {
public:
    explicit File(const std::string &path)
        : handle_(detail::get<tenon_file>(tenon_file_open, path.c_str())) {}
    File(File &&other) noexcept : handle_(std::exchange(other.handle_, 0)) {}
    File &operator=(File other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~File() { tenon_file_free(handle_); }

    tenon_file handle() const noexcept { return handle_; }

    /// In sorted order.
    std::vector<std::string> names() const {
        std::vector<std::string> list(detail::get<size_t>(tenon_file_count, handle_));
        for (size_t i = 0; i < list.size(); ++i)
            list[i] = detail::get_text(tenon_file_name, handle_, i);
        return list;
    }

    /// Each call gives a tensor of its own. Writing to it never changes the file.
    Tensor tensor(const std::string &name, Backend backend = {}) const {
        return Tensor::adopt(
            detail::get<tenon_tensor>(tenon_file_tensor, handle_, name.c_str(), backend.handle()));
    }

private:
    tenon_file handle_;
};

} // namespace tenon
