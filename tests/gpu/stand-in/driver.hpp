// What the HIP and CUDA faces of the stand-in share. Each function returns a Status.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "fibers.hpp"
#include "stream.hpp"

namespace stand_in {

/// Starts the stand-in's code objects, and is followed by the path of a shared library.
constexpr char code_prefix[] = "tenon stand-in: ";

/// A module and its one kernel. Code from a real compiler has no `module`, and does nothing.
struct Kernel {
    int device;
    Module *module;
    std::string_view real_code;
    /// Only CUDA has to ask for more.
    unsigned allowed_shared_bytes = 48 << 10;
};

struct Graph;

/// A launch in a graph, with a copy of its argument.
struct Node {
    Graph *graph;
    Kernel *kernel;
    Shape shape;
    std::vector<char> argument;
    std::vector<Node *> after;
};

struct Graph {
    int device;
    std::deque<Node> nodes;
};

/// A graph that is ready to launch, and needs it no more.
struct Instance {
    int device;
    /// In the order in which they run.
    std::vector<Node> nodes;
    /// Just after its last launch.
    Event end;
};

enum class Copy { upload, download, within };

/// HIP starts each thread on device 0, and CUDA with no context, which is -1.
int &current_device();

int initialize(int first_device);
int check_device(int device);
int memory_info(size_t *free, size_t *total);
int allocate_on_device(void **out, size_t bytes);
int allocate_pinned(void **out, size_t bytes);
int free_memory(void *start);
int wait_for_device();
int pinned_address(void **out, void *host);
int copy(Copy kind, void *to, const void *from, size_t bytes, Stream *stream);
int fill(void *to, unsigned char value, size_t bytes, Stream *stream);
/// For a library on top of the driver.
int enqueue(Stream *stream, const std::function<void()> &work);

int create_stream(Stream **out);
int wait_for_stream(Stream *stream);
int query_stream(Stream *stream);
int queue_wait(Stream *stream, Event *event);
int create_event(Event **out, unsigned flags);
int record_event(Event *event, Stream *stream);
int wait_for_event(Event *event);
int query_event(Event *event);
int elapsed_time(float *milliseconds, Event *start, Event *end);
int destroy_event(Event *event);

int load_module(Kernel **out, const void *code);
int find_kernel(Kernel **out, Kernel *module, const char *name);
int launch(Kernel *kernel, const Shape &shape, Stream *stream, void **arguments);

int create_graph(Graph **out, unsigned flags);
int add_kernel(Node **out, Graph *graph, Node *const *after, size_t count, Kernel *kernel,
               const Shape &shape, void **arguments, void **extra);
int add_edge(Graph *graph, Node *from, Node *to);
int instantiate(Instance **out, Graph *graph, unsigned long long flags);
int launch_graph(Instance *instance, Stream *stream);
int destroy_instance(Instance *instance);
int destroy_graph(Graph *graph);

} // namespace stand_in
