#include "driver.hpp"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <elf.h>
#include <fstream>
#include <map>
#include <mutex>
#include <pthread.h>
#include <set>
#include <vector>

#include "control.hpp"
#include "memory.hpp"
#include "status.hpp"

namespace stand_in {
namespace {

constexpr unsigned event_without_timing = 2;

std::mutex lock;
std::atomic<bool> is_initialized, is_forked;
/// Once real code is loaded no kernel runs. Downloads then give zeros, so that a fast path agrees
/// with the kernel that it checks itself against, and stays in use.
bool is_idle;
std::atomic<int> default_device;
auto &streams = *new std::deque<Stream>;

/// The edge of every call but the first.
template <class Body>
int enter(const Body &body) {
    if (is_forked) {
        die("the driver was called in a forked child");
    }
    const std::lock_guard guard(lock);
    try {
        require(is_initialized, not_initialized, "the driver was not initialized");
        body();
        return success;
    } catch (const Status status) {
        return status;
    }
}

int healthy(int device) {
    if ((control().faulted >> device & 1) != 0) {
        throw illegal_address;
    }
    return device;
}

int device_in_use() {
    require(current_device() >= 0, invalid_context, "this thread has no context");
    return healthy(current_device());
}

Stream &on_this_device(Stream *stream) {
    require(stream != nullptr, invalid_handle, "the stand-in takes no work on a default stream");
    require(stream->device == device_in_use(), invalid_handle, "the stream is another device's");
    return *stream;
}

/// An event may also be on a default stream, where other libraries work: NULL is the legacy one,
/// and 2 is the thread's.
Stream &for_an_event(Stream *stream) {
    const auto number = reinterpret_cast<uintptr_t>(stream);
    if (number != 0 && number != 2) {
        return on_this_device(stream);
    }
    using Defaults = std::map<int, Stream *>;
    static Defaults legacy;
    thread_local Defaults own;
    Stream *&found = (number == 0 ? legacy : own)[device_in_use()];
    if (found == nullptr) {
        found = &streams.emplace_back(device_in_use());
    }
    return *found;
}

void inject(Calls &calls, Status status) {
    if (calls.fails()) {
        throw status;
    }
}

/// Work that has been asked about is done by the next time of asking.
void poll(Stream &stream, uint64_t position) {
    healthy(stream.device);
    if (stream.done() < position) {
        stream.run_to(position);
        throw not_ready;
    }
}

void check_shape(const Shape &shape, const Module *module) {
    const auto &[grid, block, dynamic_bytes] = shape;
    const uint64_t threads = uint64_t{block.x} * block.y * block.z;
    require(threads > 0 && std::min({grid.x, grid.y, grid.z}) > 0, invalid_value,
            "an empty launch");
    require(threads <= max_threads && block.z <= 64, invalid_value, "too large a block");
    // The stricter of the two vendors' limits: HIP counts threads along an axis in 32 bits.
    require(grid.x >> 31 == 0 && uint64_t{grid.x} * block.x >> 32 == 0 &&
                std::max(grid.y, grid.z) <= 65535,
            invalid_value, "too large a grid");
    const unsigned most_bytes = control().shared_bytes;
    require(dynamic_bytes <= most_bytes, invalid_value, "too much shared memory");
    if (module != nullptr) {
        require(threads <= module->launch_bound, invalid_value, "a block past __launch_bounds__");
        // The linker pads the static part by less than this.
        const unsigned padding = 128;
        require(dynamic_bytes + static_shared_bytes(*module) <= most_bytes + padding, invalid_value,
                "too much shared memory");
    }
}

std::string_view whole_elf(const char *start) {
    Elf64_Ehdr header;
    std::memcpy(&header, start, sizeof header);
    return {start, std::max(header.e_shoff + size_t{header.e_shnum} * header.e_shentsize,
                            header.e_phoff + size_t{header.e_phnum} * header.e_phentsize)};
}

/// For whoever wants to disassemble it.
void keep_copy(std::string_view code, const std::string &name) {
    if (const char *const folder = std::getenv("TENON_STAND_IN_KEEP")) {
        const size_t hash = std::hash<std::string_view>()(code) % 1000000;
        const std::string path = folder + ("/" + name) + "-" + std::to_string(hash) + ".elf";
        std::ofstream(path, std::ios::binary) << code;
        std::fprintf(stderr, "GPU stand-in: kept %s\n", path.c_str());
    }
}

void depend(Graph *graph, Node *from, Node *to) {
    require(from != nullptr && from != to && from->graph == graph && to->graph == graph,
            invalid_value, "an edge does not join two nodes of its graph");
    require(std::count(to->after.begin(), to->after.end(), from) == 0, invalid_value,
            "the graph has that edge already");
    to->after.push_back(from);
}

/// The latest node that may run goes first, so that a missing edge gives a wrong answer.
std::vector<Node> least_forgiving_order(const Graph &graph) {
    std::vector<Node> order;
    std::set<const Node *> done;
    const auto is_done = [&](const Node *node) { return done.count(node) != 0; };
    while (order.size() < graph.nodes.size()) {
        const auto next = std::find_if(graph.nodes.rbegin(), graph.nodes.rend(), [&](auto &node) {
            return !is_done(&node) && std::all_of(node.after.begin(), node.after.end(), is_done);
        });
        require(next != graph.nodes.rend(), invalid_value, "the graph has a cycle");
        order.push_back(*next);
        done.insert(&*next);
    }
    return order;
}

} // namespace

int &current_device() {
    thread_local int device = default_device;
    return device;
}

int initialize(int first_device) {
    require_masked_traps("the driver's start");
    if (control().devices == 0) {
        return no_device;
    }
    default_device = first_device;
    if (!is_initialized.exchange(true)) {
        pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
    }
    return enter([] {});
}

int check_device(int device) {
    return enter([&] {
        require(device >= 0 && device < control().devices, invalid_device, "no such device");
    });
}

int memory_info(size_t *free, size_t *total) {
    return enter([&] {
        *total = control().memory;
        *free = *total - std::min(*total, bytes_in_use(device_in_use()));
    });
}

int allocate_on_device(void **out, size_t bytes) {
    return enter([&] { *out = allocate(device_in_use(), bytes); });
}

int allocate_pinned(void **out, size_t bytes) {
    return enter([&] {
        device_in_use();
        *out = allocate(pinned, bytes);
    });
}

int free_memory(void *start) {
    return enter([&] {
        const int device = device_in_use();
        for (Stream &stream : streams) {
            if (stream.device == device) {
                stream.finish();
            }
        }
        if (start != nullptr) {
            release(start);
        }
    });
}

int wait_for_device() { return free_memory(nullptr); }

int pinned_address(void **out, void *host) {
    return enter([&] {
        require(owner_of(host, 1) == pinned, invalid_value, "the memory is not pinned");
        *out = host;
    });
}

int copy(Copy kind, void *to, const void *from, size_t bytes, Stream *stream) {
    return enter([&] {
        Stream &queue = on_this_device(stream);
        if (bytes == 0) {
            return;
        }
        const int target = owner_of(to, bytes), source = owner_of(from, bytes);
        require((target < 0) == (kind == Copy::download) && (source < 0) == (kind == Copy::upload),
                invalid_value, "a copy has host memory for device memory, or the reverse");
        if (kind == Copy::within) {
            const auto distance = static_cast<char *>(to) - static_cast<const char *>(from);
            require(size_t(std::abs(distance)) >= bytes, invalid_value, "a copy overlaps itself");
            inject(control().device_copies, unknown);
        } else {
            const bool is_up = kind == Copy::upload;
            inject(is_up ? control().uploads : control().downloads, unknown);
            (is_up ? control().uploaded_bytes : control().downloaded_bytes) += bytes;
        }
        if (!is_idle) {
            queue.add([=] { std::memcpy(to, from, bytes); });
        } else if (kind == Copy::download) {
            queue.add([=] { std::memset(to, 0, bytes); });
        }
        if (target == pageable || source == pageable) {
            queue.finish();
        }
    });
}

int fill(void *to, unsigned char value, size_t bytes, Stream *stream) {
    return enter([&] {
        Stream &queue = on_this_device(stream);
        require(bytes == 0 || owner_of(to, bytes) == queue.device, invalid_value,
                "a fill of memory that is not this device's");
        inject(control().fills, unknown);
        queue.add([=] { std::memset(to, value, bytes); });
    });
}

int enqueue(Stream *stream, const std::function<void()> &work) {
    return enter([&] { on_this_device(stream).add(work); });
}

int create_stream(Stream **out) {
    return enter([&] { *out = &streams.emplace_back(device_in_use()); });
}

int wait_for_stream(Stream *stream) {
    return enter([&] {
        control().waits++;
        on_this_device(stream).finish();
    });
}

int query_stream(Stream *stream) {
    return enter([&] { poll(on_this_device(stream), stream->added()); });
}

int queue_wait(Stream *stream, Event *event) {
    return enter([&] {
        if (event->stream != nullptr) {
            for_an_event(stream).add([it = *event] { it.stream->run_to(it.position); });
        }
    });
}

int create_event(Event **out, unsigned flags) {
    return enter([&] {
        *out = new Event{device_in_use(), (flags & event_without_timing) == 0};
        control().live_events++;
    });
}

int record_event(Event *event, Stream *stream) {
    return enter([&] {
        Stream &queue = for_an_event(stream);
        require(event->device == queue.device, invalid_handle, "the event is another device's");
        if (event->is_timed) {
            event->time = std::make_shared<Event::Clock::time_point>();
            queue.add([time = event->time] { *time = Event::Clock::now(); });
        }
        event->stream = &queue;
        event->position = queue.added();
    });
}

int wait_for_event(Event *event) {
    return enter([&] {
        healthy(event->device);
        control().waits++;
        if (event->stream != nullptr) {
            event->stream->run_to(event->position);
        }
    });
}

int query_event(Event *event) {
    return enter([&] {
        if (event->stream != nullptr) {
            poll(*event->stream, event->position);
        }
    });
}

int elapsed_time(float *milliseconds, Event *start, Event *end) {
    return enter([&] {
        for (const Event *event : {start, end}) {
            require(event->time != nullptr, invalid_handle, "the event has no time");
            poll(*event->stream, event->position);
        }
        *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    });
}

int destroy_event(Event *event) {
    return enter([&] {
        delete event;
        control().live_events--;
    });
}

int load_module(Kernel **out, const void *code) {
    require_masked_traps("the driver's module loader");
    return enter([&] {
        inject(control().loads, invalid_image);
        const char *const text = static_cast<const char *>(code);
        Module *module = nullptr;
        std::string_view real_code;
        if (std::strncmp(text, code_prefix, std::strlen(code_prefix)) == 0) {
            void *library = dlopen(text + std::strlen(code_prefix), RTLD_NOW);
            require(library != nullptr, invalid_image, dlerror());
            module = static_cast<Module *>(dlsym(library, "stand_in_module"));
        } else {
            require(std::strncmp(text, "\177ELF", 4) == 0, invalid_image, "not a code object");
            real_code = whole_elf(text);
            is_idle = true;
        }
        *out = new Kernel{device_in_use(), module, real_code};
    });
}

int find_kernel(Kernel **out, Kernel *module, const char *name) {
    return enter([&] {
        if (module->module != nullptr) {
            require(std::strcmp(module->module->name, name) == 0, not_found, name);
        } else {
            require(module->real_code.find(name) != std::string_view::npos, not_found, name);
            keep_copy(module->real_code, name);
        }
        *out = module;
    });
}

int launch(Kernel *kernel, const Shape &shape, Stream *stream, void **arguments) {
    return enter([&] {
        Stream &queue = on_this_device(stream);
        require(kernel->device == queue.device, invalid_handle, "the kernel is another device's");
        Module *const module = kernel->module;
        check_shape(shape, module);
        inject(control().launches, launch_out_of_resources);
        if (module != nullptr) {
            const char *const start = static_cast<const char *>(arguments[0]);
            queue.add([=, argument = std::vector<char>(start, start + module->argument_bytes)] {
                run_grid(*module, shape, control().wave_size(), argument.data());
            });
        }
    });
}

int create_graph(Graph **out, unsigned flags) {
    return enter([&] {
        require(flags == 0, invalid_value, "a graph takes no flags");
        *out = new Graph{device_in_use(), {}};
        control().live_graphs++;
    });
}

int add_kernel(Node **out, Graph *graph, Node *const *after, size_t count, Kernel *kernel,
               const Shape &shape, void **arguments, void **extra) {
    return enter([&] {
        require(kernel->device == graph->device && graph->device == device_in_use(), invalid_handle,
                "the kernel or the graph is another device's");
        require(arguments != nullptr && extra == nullptr && (after != nullptr || count == 0),
                invalid_value, "a node's lists are wrong");
        check_shape(shape, kernel->module);
        inject(control().graph_nodes, out_of_memory);
        const char *const start = static_cast<const char *>(arguments[0]);
        const size_t bytes = kernel->module != nullptr ? kernel->module->argument_bytes : 0;
        Node node{graph, kernel, shape, {start, start + bytes}, {}};
        std::for_each(after, after + count, [&](Node *from) { depend(graph, from, &node); });
        *out = &graph->nodes.emplace_back(node);
    });
}

int add_edge(Graph *graph, Node *from, Node *to) {
    return enter([&] { depend(graph, from, to); });
}

int instantiate(Instance **out, Graph *graph, unsigned long long flags) {
    return enter([&] {
        require(graph->device == device_in_use(), invalid_handle, "the graph is another device's");
        require(flags == 0, invalid_value, "the stand-in knows no flags for an instance");
        inject(control().instantiations, out_of_memory);
        *out = new Instance{graph->device, least_forgiving_order(*graph), {graph->device, false}};
        control().live_graphs++;
    });
}

int launch_graph(Instance *instance, Stream *stream) {
    return enter([&] {
        Stream &queue = on_this_device(stream);
        require(instance->device == queue.device, invalid_handle, "the graph is another device's");
        inject(control().graph_launches, launch_out_of_resources);
        queue.add([instance] {
            for (const Node &node : instance->nodes) {
                if (Module *const module = node.kernel->module) {
                    run_grid(*module, node.shape, control().wave_size(), node.argument.data());
                }
            }
        });
        instance->end.stream = &queue;
        instance->end.position = queue.added();
    });
}

int destroy_instance(Instance *instance) {
    return enter([&] {
        const Event &end = instance->end;
        // CUDA would wait. Some releases of HIP free the arguments under the kernels.
        if (end.stream != nullptr && end.stream->done() < end.position) {
            healthy(instance->device);
            die("a graph was destroyed while a launch of it was queued");
        }
        delete instance;
        control().live_graphs--;
    });
}

int destroy_graph(Graph *graph) {
    return enter([&] {
        delete graph;
        control().live_graphs--;
    });
}

} // namespace stand_in
