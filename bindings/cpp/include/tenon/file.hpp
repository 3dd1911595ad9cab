// Files of named tensors: safetensors, GGUF, .npy and .npz.
#pragma once

#include "value.hpp"

#include <map>

namespace tenon {

enum class Format : tenon_format {
    safetensors = TENON_FORMAT_SAFETENSORS,
    gguf = TENON_FORMAT_GGUF,
    npy = TENON_FORMAT_NPY,
    npz = TENON_FORMAT_NPZ,
};

inline const char *name(Format format) {
    return tenon_format_name(static_cast<tenon_format>(format));
}
inline std::ostream &operator<<(std::ostream &out, Format format) { return out << name(format); }

using Metadata = std::map<std::string, Value>;
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

struct FileOptions {
    /// Names the default: each tensor is a copy, whatever later happens to the file.
    bool copy = false;
    /// Open one part of a split GGUF without the others.
    bool alone = false;
    /// The most bytes to which one compressed array may expand. 0 means 16 GiB.
    uint64_t max_expanded_bytes = 0;
    /// Map large tensors, which may then be larger than memory. No program may write to the file or
    /// truncate it while they live.
    bool map = false;
};

/// An open file, or all the parts of a model. Its tensors and values stay valid after it is gone.
class File {
public:
    explicit File(const std::string &path)
        : handle_(detail::get<tenon_file>(tenon_file_open, detail::c_text(path))) {}
    File(const std::string &path, const FileOptions &options) {
        const uint64_t flags = (options.copy ? uint64_t{TENON_FILE_COPY} : 0) |
                               (options.alone ? uint64_t{TENON_FILE_ALONE} : 0) |
                               (options.map ? uint64_t{TENON_FILE_MAP} : 0);
        const tenon_file_options raw{sizeof raw, flags, options.max_expanded_bytes};
        check(tenon_file_open_with(detail::c_text(path), &raw, &handle_));
    }
    File(File &&other) noexcept : handle_(std::exchange(other.handle_, 0)) {}
    File &operator=(File other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~File() { tenon_file_free(handle_); }

    tenon_file handle() const noexcept { return handle_; }

    Format format() const {
        return static_cast<Format>(detail::get<tenon_format>(tenon_file_format, handle_));
    }

    /// In sorted order. A lone .npy array is called "".
    std::vector<std::string> names() const { return texts(tenon_file_count, tenon_file_name); }

    /// None for a type that Tenon lacks.
    std::optional<DType> dtype(const std::string &name) const {
        return detail::optional_dtype(
            detail::get<tenon_dtype>(tenon_file_dtype, handle_, detail::c_text(name)));
    }
    /// What the format calls the tensor's type.
    std::string type_name(const std::string &name) const {
        return detail::get_text(tenon_file_type_name, handle_, detail::c_text(name));
    }
    Shape shape(const std::string &name) const {
        return detail::get_list<int64_t>(tenon_file_shape, handle_, detail::c_text(name));
    }

    /// Each call gives a tensor of its own. Writing to it never changes the file. Throws if the
    /// file has been written to since it was opened.
    Tensor tensor(const std::string &name = "", Backend backend = {}) const {
        return detail::adopt(detail::get<tenon_tensor>(tenon_file_tensor, handle_,
                                                       detail::c_text(name), backend.handle()),
                             detail::Origin::copied);
    }

    /// The metadata's keys, in sorted order.
    std::vector<std::string> keys() const { return texts(tenon_file_key_count, tenon_file_key); }

    Value value(const std::string &key) const {
        return Value::adopt(
            detail::get<tenon_value>(tenon_file_value, handle_, detail::c_text(key)));
    }

    Metadata metadata() const {
        Metadata all;
        for (const std::string &key : keys())
            all.emplace(key, value(key));
        return all;
    }

private:
    template <class Count, class At>
    std::vector<std::string> texts(Count count, At at) const {
        std::vector<std::string> list(detail::get<size_t>(count, handle_));
        for (size_t i = 0; i < list.size(); ++i)
            list[i] = detail::get_text(at, handle_, i);
        return list;
    }

    tenon_file handle_ = 0;
};

/// Replaces the file in one step. By default, the path's extension gives the format.
inline void save(const std::string &path, const NamedTensors &tensors,
                 const Metadata &metadata = {}, std::optional<Format> format = {}) {
    const auto columns = [](const auto &pairs) {
        std::pair<std::vector<const char *>, std::vector<uint64_t>> both;
        for (const auto &pair : pairs) {
            both.first.push_back(detail::c_text(pair.first));
            both.second.push_back(pair.second.handle());
        }
        return both;
    };
    const auto [names, handles] = columns(tensors);
    const auto [keys, values] = columns(metadata);
    const tenon_save_options raw{sizeof raw, keys.data(), values.data(), keys.size()};
    check(tenon_save(detail::c_text(path), format ? static_cast<tenon_format>(*format) : 0,
                     names.data(), handles.data(), handles.size(), &raw));
}

/// Saves one array as .npy, whatever the path's extension.
inline void save_npy(const std::string &path, const Tensor &x) {
    save(path, {{"", x}}, {}, Format::npy);
}

} // namespace tenon
