// Sharing tensors with other libraries, with no copy. Include dlpack.h to look inside the struct.
#pragma once

#include "tensor.hpp"

#include <memory>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace tenon {

struct DLPackOptions {
    /// On a GPU, the other library's stream: 0 for the legacy default one, 2 for this thread's
    /// default one, -1 for no ordering, or else its handle.
    int64_t stream = 0;
    /// The receiving side must not write the memory.
    bool read_only = false;
};

struct DLPackDeleter {
    void operator()(DLManagedTensorVersioned *managed) const noexcept {
        tenon_dlpack_delete(managed);
    }
};

/// Calls the deleter, unless `release()` has handed the struct on.
using DLPackTensor = std::unique_ptr<DLManagedTensorVersioned, DLPackDeleter>;

struct UnversionedDLPackDeleter {
    void operator()(DLManagedTensor *managed) const noexcept {
        tenon_dlpack_delete_unversioned(managed);
    }
};

/// The same for the struct from before DLPack 1.0, which can't say that memory is read-only.
using UnversionedDLPackTensor = std::unique_ptr<DLManagedTensor, UnversionedDLPackDeleter>;

namespace detail {

inline tenon_dlpack_options raw(const DLPackOptions &options) {
    return {sizeof(tenon_dlpack_options), options.stream,
            options.read_only ? uint64_t{TENON_DLPACK_READ_ONLY} : 0};
}

} // namespace detail

inline DLPackTensor to_dlpack(const Tensor &x, const DLPackOptions &options = {}) {
    const tenon_dlpack_options raw = detail::raw(options);
    return DLPackTensor(static_cast<DLManagedTensorVersioned *>(
        detail::get<void *>(tenon_dlpack_export, x.handle(), &raw)));
}

/// The deleter is called once: when the last view is gone, or as this throws.
inline Tensor from_dlpack(DLPackTensor managed, const DLPackOptions &options = {}) {
    const tenon_dlpack_options raw = detail::raw(options);
    const auto handle = detail::get<tenon_tensor>(tenon_dlpack_import, managed.get(), &raw);
    [[maybe_unused]] const auto *now_the_librarys = managed.release();
    return Tensor::adopt(handle);
}

/// Throws for a tensor that must not be written.
inline UnversionedDLPackTensor to_dlpack_unversioned(const Tensor &x,
                                                     const DLPackOptions &options = {}) {
    const tenon_dlpack_options raw = detail::raw(options);
    return UnversionedDLPackTensor(static_cast<DLManagedTensor *>(
        detail::get<void *>(tenon_dlpack_export_unversioned, x.handle(), &raw)));
}

inline Tensor from_dlpack_unversioned(UnversionedDLPackTensor managed,
                                      const DLPackOptions &options = {}) {
    const tenon_dlpack_options raw = detail::raw(options);
    const auto handle =
        detail::get<tenon_tensor>(tenon_dlpack_import_unversioned, managed.get(), &raw);
    [[maybe_unused]] const auto *now_the_librarys = managed.release();
    return Tensor::adopt(handle);
}

struct DLPackDevice {
    /// A DLDeviceType, and the device's number.
    int32_t type = 0, id = 0;
    /// The stream that has Tenon's queue, or -1 for the CPU.
    int64_t stream = -1;
};

inline DLPackDevice dlpack_device(Backend backend) {
    const auto raw =
        detail::get_struct<tenon_dlpack_device_info>(tenon_dlpack_device, backend.handle());
    return {raw.device_type, raw.device_id, raw.stream};
}

} // namespace tenon
