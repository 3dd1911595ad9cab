// Backends, what they can do, and the settings of the library as a whole.
#pragma once

#include "enums.hpp"

namespace tenon {

inline const char *version() { return tenon_version(); }
inline uint32_t abi_version() { return tenon_abi_version(); }

/// How many threads, the caller included, may work on one CPU op.
inline size_t threads() { return detail::get<size_t>(tenon_get_threads); }
/// 0 restores the default.
inline void set_threads(size_t count) { check(tenon_set_threads(count)); }

enum class BackendKind : tenon_backend_kind {
    cpu = TENON_KIND_CPU,
    hip = TENON_KIND_HIP,
    cuda = TENON_KIND_CUDA,
    mlx = TENON_KIND_MLX,
    automatic = TENON_KIND_AUTO,
};

struct BackendInfo {
    explicit BackendInfo(const tenon_backend_info &info)
        : name(info.name), device(info.device), architecture(info.architecture),
          features(info.features), reason(info.reason), kind(static_cast<BackendKind>(info.kind)),
          usable(info.usable != 0), memory(info.memory), wave_size(info.wave_size) {}

    /// `architecture` is the CPU's tier, and `reason` says why a backend is not usable.
    std::string name, device, architecture, features, reason;
    BackendKind kind;
    bool usable;
    /// In bytes.
    uint64_t memory;
    /// 0 unless it is an AMD or NVIDIA GPU.
    uint64_t wave_size;
};

/// Every backend, usable or not.
inline std::vector<BackendInfo> backends() {
    std::vector<BackendInfo> list;
    for (size_t i = 0, count = detail::get<size_t>(tenon_backend_count); i < count; ++i)
        list.emplace_back(detail::get_struct<tenon_backend_info>(tenon_backend_at, i));
    return list;
}

struct Capability {
    Op op;
    std::vector<DType> dtypes;
    /// INT64_MAX means no limit but memory.
    int64_t max_elements;
    /// The hardware feature that it depends on, or "".
    std::string feature;
    /// Whether it has no kernel of its own, and runs as several other ops.
    bool composed = false;
};

using MemoryStats = tenon_memory_info;

/// A device that holds tensors and computes on them. It is never freed, and cheap to copy.
class Backend {
public:
    /// The CPU.
    Backend() : Backend("cpu") {}
    explicit Backend(const std::string &name)
        : handle_(detail::get<tenon_backend>(tenon_backend_open, detail::c_text(name))) {}

    static Backend from_handle(tenon_backend handle) { return Backend(Raw{handle}); }
    tenon_backend handle() const noexcept { return handle_; }

    BackendInfo info() const {
        return BackendInfo(detail::get_struct<tenon_backend_info>(tenon_backend_describe, handle_));
    }
    std::string name() const { return info().name; }

    /// `operands` are in order, and `elements` counts the largest operand or result.
    bool supports(Op op, const std::vector<DType> &operands, int64_t elements = 1) const {
        const auto raw = detail::convert<tenon_dtype>(operands);
        return detail::get<bool>(tenon_backend_supports, handle_, detail::raw(op), raw.data(),
                                 raw.size(), elements);
    }

    std::vector<Capability> capabilities() const {
        const std::vector<DType> known = dtypes();
        std::vector<Capability> list;
        for (size_t i = 0, n = detail::get<size_t>(tenon_capability_count, handle_); i < n; ++i) {
            const auto raw = detail::get_struct<tenon_capability>(tenon_capability_at, handle_, i);
            list.push_back(
                {static_cast<Op>(raw.op), {}, raw.max_elements, raw.feature, raw.composed != 0});
            for (const DType dtype : known)
                // A later library may have dtypes past the mask.
                if (detail::raw(dtype) < 64 && (raw.dtypes >> detail::raw(dtype) & 1) != 0)
                    list.back().dtypes.push_back(dtype);
        }
        return list;
    }

    /// Waits for the work that is queued.
    void synchronize() const { check(tenon_synchronize(handle_)); }

    MemoryStats memory() const {
        return detail::get_struct<MemoryStats>(tenon_memory_stats, handle_);
    }
    /// 0 removes the limit.
    void set_memory_limit(uint64_t bytes) const { check(tenon_memory_set_limit(handle_, bytes)); }
    /// Returns cached memory to the system.
    void trim_memory() const { check(tenon_memory_trim(handle_)); }

    friend bool operator==(Backend a, Backend b) noexcept { return a.handle_ == b.handle_; }
    friend bool operator!=(Backend a, Backend b) noexcept { return a.handle_ != b.handle_; }
    friend std::ostream &operator<<(std::ostream &out, Backend self) { return out << self.name(); }

private:
    struct Raw {
        tenon_backend handle;
    };
    explicit Backend(Raw raw) : handle_(raw.handle) {}

    tenon_backend handle_;
};

} // namespace tenon
