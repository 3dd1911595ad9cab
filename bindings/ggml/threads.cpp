#include "threads.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_set>

namespace tenon::ggml {
namespace {

/// How GCC starts a parallel region. LLVM's runtime and Intel's have it too.
using Parallel = void(void (*member)(void *), void *context, unsigned threads, unsigned flags);

struct Turn {
    explicit Turn(const std::function<void()> &work) : body(work) {}

    void take_part() noexcept {
        if (std::this_thread::get_id() != caller) {
            std::unique_lock<std::mutex> lock(mutex);
            finished.wait(lock, [&] { return is_over; });
            return;
        }
        try {
            body();
        } catch (...) {
            failure = std::current_exception();
        }
        {
            const std::lock_guard<std::mutex> lock(mutex);
            is_over = true;
        }
        finished.notify_all();
    }

    const std::function<void()> &body;
    std::thread::id caller = std::this_thread::get_id();
    std::mutex mutex;
    std::condition_variable finished;
    bool is_over = false;
    std::exception_ptr failure;
};

} // namespace

bool follows_ggml(const ggml_cgraph &graph) {
    std::unordered_set<const ggml_tensor *> own;
    const auto is_theirs = [&](const ggml_tensor *source) {
        const ggml_tensor *whole = source->view_src != nullptr ? source->view_src : source;
        return whole->op != GGML_OP_NONE && whole->buffer != nullptr &&
               is_host(whole->buffer->buft) && own.count(whole) == 0;
    };
    for (int index = 0; index < graph.n_nodes; ++index) {
        for (const ggml_tensor *source : graph.nodes[index]->src)
            if (source != nullptr && is_theirs(source))
                return true;
        own.insert(graph.nodes[index]);
    }
    return false;
}

void while_ggml_sleeps(int threads, const std::function<void()> &body) {
    static Parallel *const parallel =
        host_function<Parallel>("GOMP_parallel", {"libgomp.so.1", "libomp.so", "libomp.so.5"});
    if (parallel == nullptr || threads < 2) {
        body();
        return;
    }
    // The region has the team of ggml's last one, since this is the thread that started it.
    Turn turn(body);
    parallel([](void *context) { static_cast<Turn *>(context)->take_part(); }, &turn,
             static_cast<unsigned>(threads), 0);
    if (turn.failure)
        std::rethrow_exception(turn.failure);
}

} // namespace tenon::ggml
