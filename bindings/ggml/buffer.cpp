#include "buffer.hpp"

#include "pages.hpp"

#include <algorithm>

namespace tenon::ggml {
namespace {

/// What a GPU's buffers give as their address. ggml adds to it, and never follows it.
char *const device_base = reinterpret_cast<char *>(0x1000); // NOLINT(performance-no-int-to-ptr)

void free_buffer(ggml_backend_buffer_t buffer) {
    guarded("freeing a buffer", [&] {
        const Backend backend = Buffer::behind(buffer)->backend();
        delete Buffer::behind(buffer);
        backend.trim_memory();
    });
}

/// The whole blocks of `matrix` that hold some of its bytes, and how far in those bytes start.
std::pair<Tensor, size_t> blocks_around(const Tensor &matrix, size_t start, size_t count) {
    const Item item = item_of(matrix.dtype());
    const int64_t first = static_cast<int64_t>(start) / item.bytes;
    const int64_t end = (static_cast<int64_t>(start + count) + item.bytes - 1) / item.bytes;
    return {matrix.reshape({-1}).slice(0, {first * item.elements, end * item.elements}),
            start - static_cast<size_t>(first * item.bytes)};
}

std::vector<char> bytes_of(const Tensor &tensor) {
    std::vector<char> bytes(tensor.nbytes());
    tensor.read(bytes.data(), bytes.size());
    return bytes;
}

} // namespace

Buffer::Buffer(Backend backend, size_t bytes) : is_on_cpu_(backend == Backend()) {
    const auto size = static_cast<int64_t>(std::min<size_t>(bytes, INT64_MAX));
    memory_ = is_on_cpu_ ? untouched_bytes(bytes) : zeros({size}, DType::u8, backend);
    base_ = is_on_cpu_ ? static_cast<char *>(memory_.data()) : device_base;
}

Buffer::~Buffer() {
    outdate_users();
    // Their tensors would keep the memory.
    for (const std::weak_ptr<Steps> &user : users_)
        if (const std::shared_ptr<Steps> steps = user.lock()) {
            const std::lock_guard<std::mutex> lock(steps->mutex);
            steps->calls.clear();
        }
}

Buffer *Buffer::behind(ggml_backend_buffer_t buffer) {
    return buffer->iface.free_buffer == free_buffer ? static_cast<Buffer *>(buffer->context)
                                                    : nullptr;
}

ggml_backend_buffer_t Buffer::allocate(ggml_backend_buffer_type_t type, Backend backend,
                                       size_t bytes) noexcept {
    ggml_backend_buffer_t buffer = nullptr;
    guarded("allocating a buffer", [&] {
        auto own = std::make_unique<Buffer>(backend, bytes);
        // ggml deletes it.
        buffer = std::make_unique<ggml_backend_buffer>().release();
        *buffer = {interface(), type, own.release(), bytes, GGML_BACKEND_BUFFER_USAGE_ANY};
    });
    return buffer;
}

template <class Body>
bool Buffer::access(ggml_backend_buffer_t buffer, const char *doing, const Body &body) noexcept {
    Buffer &self = *behind(buffer);
    const std::lock_guard<std::mutex> lock(self.mutex_);
    if (guarded(doing, [&] { body(self); }) == GGML_STATUS_SUCCESS)
        return true;
    self.has_failed_ = true;
    self.outdate_users();
    return false;
}

ggml_backend_buffer_i Buffer::interface() {
    ggml_backend_buffer_i calls{};
    calls.free_buffer = free_buffer;
    calls.get_base = [](ggml_backend_buffer_t buffer) -> void * { return behind(buffer)->base_; };
    calls.set_tensor = [](ggml_backend_buffer_t buffer, ggml_tensor *tensor, const void *data,
                          size_t offset, size_t count) {
        access(buffer, "writing a tensor", [&](Buffer &self) {
            // A compute buffer's bytes go from one tensor to the next without our knowing.
            if (buffer->usage == GGML_BACKEND_BUFFER_USAGE_COMPUTE) {
                self.write(self.offset_of(*tensor) + offset, data, count);
                return;
            }
            self.set(*tensor, data, offset, count);
            // llama.cpp maps a whole model, and would keep all of it beside our copy.
            release_file_pages(data, count);
        });
    };
    calls.get_tensor = [](ggml_backend_buffer_t buffer, const ggml_tensor *tensor, void *data,
                          size_t offset, size_t count) {
        const auto read = [&](Buffer &self) {
            self.read(self.offset_of(*tensor) + offset, data, count);
        };
        // NaN in every float type.
        if (!access(buffer, "reading a tensor", read))
            std::memset(data, 0xff, count);
    };
    calls.memset_tensor = [](ggml_backend_buffer_t buffer, ggml_tensor *tensor, uint8_t value,
                             size_t offset, size_t count) {
        access(buffer, "filling a tensor", [&](Buffer &self) {
            self.unpack(self.offset_of(*tensor) + offset, count);
            self.bytes(self.offset_of(*tensor) + offset, count).assign(value);
        });
    };
    calls.clear = [](ggml_backend_buffer_t buffer, uint8_t value) {
        access(buffer, "clearing a buffer", [&](Buffer &self) {
            if (!self.packed_.empty())
                self.outdate_users();
            self.packed_.clear();
            self.memory_.assign(value);
            self.has_failed_ = false;
        });
    };
    return calls;
}

Tensor Buffer::bind(const View &view, const std::shared_ptr<Steps> &user) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (has_failed_)
        throw std::runtime_error("an earlier transfer to or from one of its buffers failed");
    if (users_.empty() || users_.back().lock() != user) {
        const auto is_gone = [](const std::weak_ptr<Steps> &it) { return it.expired(); };
        users_.erase(std::remove_if(users_.begin(), users_.end(), is_gone), users_.end());
        users_.push_back(user);
    }

    const size_t start = offset_of(*view.tensor) + static_cast<size_t>(view.offset);
    const auto count = static_cast<size_t>(view.span());
    if (const auto place = holder_of(start, count); place != packed_.end()) {
        const auto [blocks, skipped] =
            blocks_around(place->second.matrix, start - place->first, count);
        if (skipped == 0 && blocks.dtype() == view.dtype && view.is_contiguous())
            return blocks.reshape(view.shape);
    }
    unpack(start, count);
    return memory_.reinterpret(view.dtype, view.shape, view.strides, start);
}

size_t Buffer::offset_of(const ggml_tensor &tensor) const {
    return reinterpret_cast<uintptr_t>(tensor.data) - reinterpret_cast<uintptr_t>(base_);
}

Tensor Buffer::bytes(size_t start, size_t count) const {
    return memory_.reinterpret(DType::u8, {static_cast<int64_t>(count)}, {}, start);
}

void Buffer::read(size_t start, void *data, size_t count) {
    const auto place = holder_of(start, count);
    if (place == packed_.end()) {
        unpack(start, count);
        bytes(start, count).read(data, count);
        return;
    }
    const auto [blocks, skipped] = blocks_around(place->second.matrix, start - place->first, count);
    if (blocks.nbytes() == count)
        blocks.read(data, count);
    else
        std::memcpy(data, bytes_of(blocks).data() + skipped, count);
}

void Buffer::write(size_t start, const void *data, size_t count) {
    const auto place = holder_of(start, count);
    if (place == packed_.end()) {
        unpack(start, count);
        bytes(start, count).write(data, count);
        return;
    }
    const auto [blocks, skipped] = blocks_around(place->second.matrix, start - place->first, count);
    std::vector<char> changed = bytes_of(blocks);
    std::memcpy(changed.data() + skipped, data, count);
    blocks.write(changed.data(), changed.size());
}

/// A tensor that comes in pieces is packed with its last.
void Buffer::set(const ggml_tensor &tensor, const void *data, size_t offset, size_t count) {
    const size_t start = offset_of(tensor);
    const std::optional<DType> dtype = shared_dtype(tensor.type);
    std::optional<View> whole;
    if (is_on_cpu_ && tensor.view_src == nullptr && dtype && item_of(*dtype).elements > 1 &&
        holder_of(start, offset + count) == packed_.end())
        whole.emplace(&tensor);
    if (!whole || !whole->is_contiguous() || offset + count != static_cast<size_t>(whole->span())) {
        write(start + offset, data, count);
        return;
    }
    unpack(start, offset + count);
    const bool is_aligned = reinterpret_cast<uintptr_t>(data) % 2 == 0;
    if (offset == 0 && is_aligned && pack(*whole, data))
        return;
    write(start + offset, data, count);
    if (offset > 0 || !is_aligned)
        pack(*whole, base_ + start);
}

/// False if Tenon has no packed form for the tensor, or no memory for one.
bool Buffer::pack(const View &view, const void *blocks) {
    const auto count = static_cast<size_t>(view.span());
    const Tensor plain = borrow_bytes(const_cast<void *>(blocks), count, view.shape, view.dtype);
    tenon_tensor handle = 0;
    if (tenon_pack(plain.handle(), &handle) != TENON_OK)
        return false;
    Tensor matrix = Tensor::adopt(handle);
    if (!matrix.is_packed())
        return false;
    packed_.emplace(offset_of(*view.tensor), Packed{std::move(matrix), count});
    outdate_users();
    discard_pages(view.tensor->data, count);
    return true;
}

/// The packed tensor that holds all of the range.
Buffer::Place Buffer::holder_of(size_t start, size_t count) {
    auto place = packed_.upper_bound(start);
    if (place == packed_.begin())
        return packed_.end();
    --place;
    return start + count <= place->first + place->second.bytes ? place : packed_.end();
}

/// Turns every packed tensor that meets the range back into plain bytes.
void Buffer::unpack(size_t start, size_t count) {
    for (auto place = packed_.lower_bound(start + count); place != packed_.begin();) {
        --place;
        if (place->first + place->second.bytes <= start)
            return;
        place->second.matrix.read(base_ + place->first, place->second.bytes);
        place = packed_.erase(place);
        outdate_users();
    }
}

void Buffer::outdate_users() {
    for (const std::weak_ptr<Steps> &user : users_)
        if (const std::shared_ptr<Steps> steps = user.lock())
            steps->is_stale = true;
}

} // namespace tenon::ggml
