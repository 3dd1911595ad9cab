// The plugin's C table: the stack of arrays, the streams, and the end of every exception.
#include "operations.hpp"
#include "tape.hpp"

#include <mlx/config.h>
#include <mlx/device.h>
#include <mlx/memory.h>
#include <mlx/transforms.h>
#include <mlx/version.h>

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace tenon_mlx {
namespace {

struct State {
    /// MLX's default streams belong to one thread each, and these to none.
    std::array<mx::Stream, 2> streams;
    std::vector<mx::array> stack;
    std::string name, architecture;
};

/// Never destroyed: another thread may be in a call while the process exits.
State *state;
char message[1024];

int32_t fail(int32_t status, const char *text) noexcept {
    std::snprintf(message, sizeof message, "%s", text);
    return status;
}

template <typename Body>
int32_t guarded(const Body &body) noexcept {
    try {
        body();
        return TENON_MLX_OK;
    } catch (const std::bad_alloc &) {
        return fail(TENON_MLX_OUT_OF_MEMORY, "an allocation failed");
    } catch (const std::exception &error) {
        // MLX's allocators throw a plain runtime_error that starts with their name.
        const bool is_memory = std::string_view(error.what()).find("malloc]") != std::string::npos;
        return fail(is_memory ? TENON_MLX_OUT_OF_MEMORY : TENON_MLX_FAILED, error.what());
    } catch (...) {
        return fail(TENON_MLX_FAILED, "an unknown exception");
    }
}

template <typename Value>
Value fact(const mx::Device &device, const char *key, const Value &otherwise) {
    const auto &facts = mx::device_info(device);
    const auto found = facts.find(key);
    const Value *value = found == facts.end() ? nullptr : std::get_if<Value>(&found->second);
    return value != nullptr && *value != Value{} ? *value : otherwise;
}

int32_t start(tenon_mlx_device *out) noexcept {
    return guarded([&] {
        static const std::string built_for = std::to_string(MLX_VERSION_MAJOR) + "." +
                                             std::to_string(MLX_VERSION_MINOR) + "." +
                                             std::to_string(MLX_VERSION_PATCH);
        // A build from source adds ".dev" and a date, which its headers don't have.
        static const std::string full = mx::version(), loaded = full.substr(0, full.find(".dev"));
        out->built_for = built_for.c_str();
        out->loaded = loaded.c_str();
        if (loaded != built_for)
            return;

        const bool is_gpu = mx::is_available(mx::Device::gpu);
        const mx::Device device = is_gpu ? mx::Device::gpu : mx::Device::cpu;
        State started{
            {mx::new_thread_unsafe_stream(device), mx::new_thread_unsafe_stream(mx::Device::cpu)},
            {},
            fact<std::string>(device, "device_name", "unknown"),
            fact<std::string>(device, "architecture", "unknown")};
        state = std::make_unique<State>(std::move(started)).release();
        out->name = state->name.c_str();
        out->architecture = state->architecture.c_str();
        out->memory = fact<size_t>(device, "memory_size", fact<size_t>(device, "total_memory", 0));
        out->largest_buffer = fact<size_t>(device, "max_buffer_length", 0);
        out->is_gpu = is_gpu;
    });
}

void push(mx::array array, tenon_mlx_array *out) {
    const mx::array &top = state->stack.emplace_back(std::move(array));
    *out = {top.shape().data(), top.size(), static_cast<uint32_t>(top.ndim()),
            static_cast<uint32_t>(state->stack.size() - 1), to_tenon(top.dtype())};
}

int32_t apply_call(const tenon_mlx_call *call, tenon_mlx_array *out) noexcept {
    return guarded([&] { push(apply(*call, state->stack, state->streams.at(call->stream)), out); });
}

int32_t copy_in(const void *data, int32_t dtype, const int64_t *sizes, size_t rank,
                tenon_mlx_array *out) noexcept {
    return guarded([&] {
        mx::Shape shape;
        size_t bytes = to_mlx(dtype).size();
        for (size_t i = 0; i < rank; ++i) {
            shape.push_back(narrow(sizes[i]));
            bytes *= shape.back();
        }
        mx::array array(mx::allocator::malloc(bytes), std::move(shape), to_mlx(dtype));
        if (bytes > 0) {
            if (array.buffer().ptr() == nullptr)
                throw std::bad_alloc();
            std::memcpy(array.data<void>(), data, bytes);
        }
        push(std::move(array), out);
    });
}

int32_t recall(const void *kept, tenon_mlx_array *out) noexcept {
    return guarded([&] { push(*static_cast<const mx::array *>(kept), out); });
}

int32_t keep(uint32_t place, void **kept) noexcept {
    return guarded([&] { *kept = std::make_unique<mx::array>(state->stack.at(place)).release(); });
}

void forget(void *kept) noexcept { delete static_cast<mx::array *>(kept); }

void pop(uint32_t place) noexcept {
    while (state->stack.size() > place)
        state->stack.pop_back();
}

int32_t evaluate(uint32_t place, int32_t wait) noexcept {
    return guarded([&] {
        // Left to itself, MLX multiplies f32 matrices as TF32 on the GPUs that can.
        std::optional<mx::config::ScopedUpdate> exact;
        if (state->streams[0].device == mx::Device::gpu)
            exact.emplace(mx::config::ConfigDict{{"MLX_ENABLE_TF32", 0}});
        const auto first = static_cast<ptrdiff_t>(std::min<size_t>(place, state->stack.size()));
        std::vector<mx::array> arrays(state->stack.begin() + first, state->stack.end());
        if (wait != 0)
            mx::eval(std::move(arrays));
        else
            mx::async_eval(std::move(arrays));
    });
}

int32_t data(uint32_t place, const void **out) noexcept {
    return guarded([&] {
        mx::array &array = state->stack.at(place);
        array.wait();
        *out = array.flags().row_contiguous ? array.data<void>() : nullptr;
    });
}

Tape::Arrays arrays_at(const uint32_t *places, size_t count) {
    Tape::Arrays arrays;
    arrays.reserve(count);
    for (size_t i = 0; i < count; ++i)
        arrays.push_back(state->stack.at(places[i]));
    return arrays;
}

void hand_over(Tape tape, tenon_mlx_tape *out) {
    const size_t steps = tape.steps();
    *out = {std::make_unique<Tape>(std::move(tape)).release(), steps};
}

int32_t record(const uint32_t *inputs, size_t input_count, const uint32_t *outputs,
               size_t output_count, tenon_mlx_tape *out) noexcept {
    return guarded([&] {
        hand_over({arrays_at(inputs, input_count), arrays_at(outputs, output_count)}, out);
    });
}

int32_t compile(const void *tape, tenon_mlx_tape *out) noexcept {
    return guarded(
        [&] { hand_over(static_cast<const Tape *>(tape)->compiled(state->streams[0]), out); });
}

int32_t replay(const void *tape, const uint32_t *inputs, size_t input_count,
               tenon_mlx_array *outputs, size_t output_count) noexcept {
    return guarded([&] {
        const auto arrays = static_cast<const Tape *>(tape)->replay(arrays_at(inputs, input_count));
        for (size_t i = 0; i < output_count; ++i)
            push(arrays.at(i), &outputs[i]);
    });
}

constexpr tenon_mlx_table table{
    .version = TENON_MLX_TABLE_VERSION,
    .error = []() -> const char * { return message; },
    .start = start,
    .find = find,
    .apply = apply_call,
    .copy_in = copy_in,
    .recall = recall,
    .keep = keep,
    .forget = forget,
    .pop = pop,
    .evaluate = evaluate,
    .data = data,
    .synchronize =
        [](int32_t stream) { return guarded([&] { mx::synchronize(state->streams.at(stream)); }); },
    .cached_bytes = [](uint64_t *out) { return guarded([&] { *out = mx::get_cache_memory(); }); },
    .trim = [] { return guarded(mx::clear_cache); },
    .record = record,
    .compile = compile,
    .replay = replay,
    .discard = [](void *tape) { delete static_cast<Tape *>(tape); },
};

} // namespace
} // namespace tenon_mlx

const tenon_mlx_table *tenon_mlx_plugin(void) { return &tenon_mlx::table; }
