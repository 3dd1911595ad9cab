// The plugin's one export, and the devices that it registers.
#include "graph.hpp"
#include "stream.hpp"

#include <algorithm>
#include <cctype>
#include <deque>

namespace tenon::ggml {
namespace {

/// With "-fa auto", llama.cpp first schedules a trial graph. It turns flash attention
/// off unless that node lands on the layer's own device, which an accelerator never is. So ggml
/// keeps the node in that one graph, which is never computed.
bool is_flash_attention_trial(const ggml_tensor &node) {
    if (node.op != GGML_OP_FLASH_ATTN_EXT || !is_awaiting_first_graph() || node.data != nullptr)
        return false;
    // A cache in our own buffer means that the user made us the layer's device.
    const ggml_tensor *cache = node.src[1]->view_src;
    return cache != nullptr && cache->buffer != nullptr && is_host(cache->buffer->buft) &&
           std::strstr(cache->name, "cache_") != nullptr;
}

/// Blocks in a plain buffer can change unseen, so Tenon would repack them at every call. That pays
/// only over many rows.
bool is_short_product_on_plain_weights(const ggml_tensor &node) {
    constexpr int64_t fewest_rows = 32;
    if (node.op != GGML_OP_MUL_MAT || node.ne[1] * node.ne[2] * node.ne[3] >= fewest_rows)
        return false;
    const ggml_backend_buffer_t buffer = buffer_of(*node.src[0]);
    const std::optional<DType> dtype = shared_dtype(node.src[0]->type);
    return buffer != nullptr && buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS &&
           is_host(buffer->buft) && dtype && item_of(*dtype).elements > 1;
}

/// "TENON_CPU", "TENON_CUDA0" and so on.
std::string device_name(const BackendInfo &info) {
    std::string name = "TENON_";
    for (const char letter : info.name)
        if (letter != ':')
            name += static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    const bool is_numbered = info.name.find(':') != std::string::npos;
    return info.kind == BackendKind::cpu || is_numbered ? name : name + "0";
}

struct Device {
    Device(const BackendInfo &info, ggml_backend_reg_t registry);
    Device(const Device &) = delete;
    Device &operator=(const Device &) = delete;

    static Device &behind(ggml_backend_dev_t device) {
        return *static_cast<Device *>(device->context);
    }

    ggml_backend_dev_props properties() const noexcept {
        ggml_backend_dev_props all{};
        all.name = name.c_str();
        all.description = description.c_str();
        all.type = is_cpu ? GGML_BACKEND_DEVICE_TYPE_ACCEL : GGML_BACKEND_DEVICE_TYPE_GPU;
        all.memory_total = memory;
        guarded("asking for free memory",
                [&] { all.memory_free = memory - std::min(memory, backend.memory().in_use); });
#if GGML_BACKEND_API_VERSION >= 3
        all.caps.mmap_support = true;
#endif
        return all;
    }

    bool takes(const ggml_tensor &node) const {
        if (is_cpu && (is_flash_attention_trial(node) || is_short_product_on_plain_weights(node)))
            return false;
        // The scheduler copies a node's sources to its device, but never its result back.
        if (!is_cpu && writes_into_declined(backend, node))
            return false;
        return supports(backend, node);
    }

    Backend backend;
    bool is_cpu;
    std::string name, description;
    uint64_t memory;
    ggml_backend_device device{};
    ggml_backend_buffer_type own_type{};
    /// The type of the tensors that are made for it, and the one that it is given weights in.
    ggml_backend_buffer_type_t default_type = &own_type, weights_type = &own_type;
};

ggml_backend_buffer_type_i buffer_type_interface() {
    ggml_backend_buffer_type_i calls{};
    calls.get_name = [](ggml_backend_buffer_type_t type) {
        return Device::behind(type->device).name.c_str();
    };
    calls.alloc_buffer = [](ggml_backend_buffer_type_t type, size_t bytes) {
        return Buffer::allocate(type, Device::behind(type->device).backend, bytes);
    };
    calls.get_alignment = [](ggml_backend_buffer_type_t) { return buffer_alignment; };
    return calls;
}

ggml_backend_device_i device_interface() {
    using Self = ggml_backend_dev_t;
    ggml_backend_device_i calls{};
    calls.get_name = [](Self self) { return Device::behind(self).name.c_str(); };
    calls.get_description = [](Self self) { return Device::behind(self).description.c_str(); };
    calls.get_memory = [](Self self, size_t *free, size_t *total) {
        const ggml_backend_dev_props all = Device::behind(self).properties();
        *free = all.memory_free;
        *total = all.memory_total;
    };
    calls.get_type = [](Self self) { return Device::behind(self).properties().type; };
    calls.get_props = [](Self self, ggml_backend_dev_props *all) {
        *all = Device::behind(self).properties();
    };
    calls.init_backend = [](Self self, const char * /*parameters*/) {
        return make_stream(self, Device::behind(self).backend);
    };
    calls.get_buffer_type = [](Self self) { return Device::behind(self).default_type; };
    calls.supports_op = [](Self self, const ggml_tensor *node) {
        return Device::behind(self).takes(*node);
    };
    calls.supports_buft = [](Self self, ggml_backend_buffer_type_t type) {
        const Device &device = Device::behind(self);
        return type == device.weights_type || (device.is_cpu && is_host(type));
    };
    return calls;
}

Device::Device(const BackendInfo &info, ggml_backend_reg_t registry)
    : backend(info.name), is_cpu(info.kind == BackendKind::cpu), name(device_name(info)),
      description(info.device + " (" + info.architecture + ")"), memory(info.memory) {
    device = {device_interface(), registry, this};
    own_type = {buffer_type_interface(), &device, nullptr};
}

struct Registry {
    Registry() {
        check_host_numbering();
        if (abi_version() < TENON_ABI_VERSION)
            throw std::runtime_error("libtenon is older than the plugin");
        // If the CPU's settings make no sense, this says why.
        const BackendInfo cpu = Backend().info();
        devices.emplace_back(cpu, &registry);
        add_host_device(cpu);
        for (const BackendInfo &info : backends())
            if (info.usable && (info.kind == BackendKind::hip || info.kind == BackendKind::cuda))
                devices.emplace_back(info, &registry);

        registry.api_version = GGML_BACKEND_API_VERSION;
        registry.context = this;
        registry.iface.get_name = [](ggml_backend_reg_t) { return "Tenon"; };
        registry.iface.get_device_count = [](ggml_backend_reg_t self) {
            return static_cast<Registry *>(self->context)->devices.size();
        };
        registry.iface.get_device = [](ggml_backend_reg_t self, size_t index) {
            std::deque<Device> &all = static_cast<Registry *>(self->context)->devices;
            return index < all.size() ? &all[index].device : nullptr;
        };
        registry.iface.get_proc_address = [](ggml_backend_reg_t, const char *name) -> void * {
            if (std::strcmp(name, "ggml_backend_set_n_threads") == 0)
                return reinterpret_cast<void *>(set_thread_count);
            if (std::strcmp(name, "ggml_backend_set_abort_callback") == 0)
                return reinterpret_cast<void *>(set_abort_callback);
            return nullptr;
        };
    }

    /// A device has one buffer type for both its weights and its activations, so the CPU is two.
    /// This one comes first, and so computes. It has ggml's own type: the scheduler then copies
    /// nothing between the two, and hands it even the nodes that llama.cpp pins to ggml's CPU.
    void add_host_device(const BackendInfo &cpu) {
        auto *plain_type =
            host_function<decltype(ggml_backend_cpu_buffer_type)>("ggml_backend_cpu_buffer_type");
        if (plain_type == nullptr)
            return;
        ggml_backend_buffer_type_t packing = devices.front().weights_type;
        Device &host = devices.emplace_front(cpu, &registry);
        host.name = "TENON_HOST";
        host.default_type = plain_type();
        host.weights_type = packing;
    }

    ggml_backend_reg registry{};
    std::deque<Device> devices;
};

} // namespace
} // namespace tenon::ggml

extern "C" __attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init() {
    ggml_backend_reg_t registry = nullptr;
    tenon::ggml::guarded("loading", [&] {
        // Never freed: a host may free its buffers in the destructor of a static of its own.
        static auto *const only = new tenon::ggml::Registry;
        registry = &only->registry;
    });
    return registry;
}
