#include "stream.hpp"

#include "graph.hpp"
#include "threads.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdlib>
#include <unordered_map>

namespace tenon::ggml {
namespace {

thread_local bool awaits_first_graph = false;

class Stream {
public:
    explicit Stream(Backend backend) : backend_(backend), is_cpu_(backend == Backend()) {
        awaits_first_graph = awaits_first_graph || is_cpu_;
    }

    static Stream &behind(ggml_backend_t stream) { return *static_cast<Stream *>(stream->context); }

    void set_thread_count(int threads) { threads_ = std::clamp(threads, 0, most_threads); }

    void set_abort_callback(ggml_abort_callback callback, void *data) {
        abort_callback_ = callback;
        abort_data_ = data;
    }

    /// The scheduler has split a new graph, so it will not run the old splits again.
    void forget_replays() {
        awaits_first_graph = awaits_first_graph && !is_cpu_;
        for (const auto &[uid, replay] : replays_)
            tally(replay);
        replays_.clear();
        takes_turns_ = false;
    }

    /// False if the host's callback stopped it.
    bool compute(const ggml_cgraph &graph) {
        // The scheduler's splits are views, which have no size, and get new ids whenever they
        // change. It gives the caller's own graph an id too, but that one outlives a rebuilding.
        const uint64_t uid = graph.size == 0 ? graph.uid : 0;
        // Of the graphs without an id, only the last is kept.
        std::string form = uid == 0 ? form_of(graph) : std::string();
        const auto known = replays_.find(uid);
        if (known == replays_.end() ? uid == 0 || replays_.size() >= most_replays
                                    : known->second.is_stale() || known->second.form != form)
            forget_replays();
        auto place = replays_.find(uid);
        if (place == replays_.end()) {
            place = replays_.emplace(uid, Replay{translate(backend_, graph), std::move(form), {}})
                        .first;
            // Then the first split follows ggml too: the last of the run before.
            takes_turns_ = takes_turns_ || (is_cpu_ && follows_ggml(graph));
        }
        Replay &replay = place->second;

        bool is_aborted = false;
        // A recorded graph can't stop between its nodes.
        const bool may_fuse = abort_callback_ == nullptr;
        const bool is_fused = may_fuse && replay.fused;
        const auto run = [&] {
            if (may_fuse && replay.runs >= runs_before_recording &&
                !std::exchange(replay.was_recorded, true)) {
                replay.fused = record(backend_, graph);
                return;
            }
            for (const auto &call : (is_fused ? replay.fused : replay.translation.steps)->calls) {
                is_aborted = abort_callback_ != nullptr && abort_callback_(abort_data_);
                if (is_aborted)
                    return;
                call();
            }
        };
        if (is_cpu_ && threads_ >= 0)
            set_threads(static_cast<size_t>(threads_));
        if (takes_turns_)
            while_ggml_sleeps(threads_, run);
        else
            run();
        // A GPU finds a bad index or a fault only now, and this is the one call with a status.
        backend_.synchronize();
        replay.runs += is_aborted ? 0 : 1;
        replay.fused_runs += is_fused ? 1 : 0;
        return !is_aborted;
    }

    void report(const char *name) {
        forget_replays();
        const char *setting = std::getenv("TENON_LOG");
        if (setting != nullptr && std::strcmp(setting, "1") == 0)
            for (const auto &[op, count] : executed_)
                std::fprintf(stderr, "tenon: ggml: %s ran %" PRIu64 " %s\n", name, count,
                             op.c_str());
    }

private:
    /// `tenon_set_threads` takes no more.
    static constexpr int most_threads = 1024;
    /// More than the splits of any model's graph.
    static constexpr size_t most_replays = 4096;
    /// Recording pays only over many runs, and a server's batches often last for a step or two.
    static constexpr uint64_t runs_before_recording = 3;

    struct Replay {
        Translation translation;
        /// Empty if the graph has an id.
        std::string form;
        std::shared_ptr<Steps> fused;
        bool was_recorded = false;
        uint64_t runs = 0, fused_runs = 0;

        bool is_stale() const { return translation.steps->is_stale; }
    };

    void tally(const Replay &replay) {
        for (const auto &[op, count] : replay.translation.counts)
            executed_[op] += count * replay.runs;
        executed_["recorded graphs"] += replay.fused_runs;
    }

    Backend backend_;
    bool is_cpu_;
    /// Negative until the host sets it.
    int threads_ = -1;
    bool takes_turns_ = false;
    ggml_abort_callback abort_callback_ = nullptr;
    void *abort_data_ = nullptr;
    std::unordered_map<uint64_t, Replay> replays_;
    std::map<std::string, uint64_t> executed_;
};

const char *name_of(ggml_backend_t stream) {
    return stream->device->iface.get_name(stream->device);
}

/// Its parameters differ between the versions.
template <class... Rest>
void note_new_graph(ggml_backend_t stream, Rest... /*unused*/) {
    guarded("taking a graph", [&] { Stream::behind(stream).forget_replays(); });
}

ggml_backend_i interface() {
    ggml_backend_i calls{};
    calls.get_name = name_of;
    calls.free = [](ggml_backend_t stream) {
        guarded("reporting", [&] { Stream::behind(stream).report(name_of(stream)); });
        delete &Stream::behind(stream);
        delete stream;
    };
    calls.graph_compute = [](ggml_backend_t stream, ggml_cgraph *graph) {
        bool is_aborted = false;
        const ggml_status status = guarded(
            "computing a graph", [&] { is_aborted = !Stream::behind(stream).compute(*graph); });
        return is_aborted ? GGML_STATUS_ABORTED : status;
    };
    calls.graph_optimize = note_new_graph;
    return calls;
}

} // namespace

ggml_backend_t make_stream(ggml_backend_dev_t device, Backend backend) noexcept {
    static ggml_guid guid = {0x7e, 0x40, 0x9c, 0x15, 0xb3, 0x6a, 0x4d, 0x21,
                             0x8f, 0xd2, 0x57, 0x0b, 0xe9, 0x34, 0xa1, 0xc8};
    ggml_backend_t stream = nullptr;
    guarded("starting a backend", [&] {
        auto own = std::make_unique<Stream>(backend);
        stream = std::make_unique<ggml_backend>().release();
        *stream = {&guid, interface(), device, own.release()};
    });
    return stream;
}

void set_thread_count(ggml_backend_t stream, int threads) {
    Stream::behind(stream).set_thread_count(threads);
}

void set_abort_callback(ggml_backend_t stream, ggml_abort_callback callback, void *data) {
    Stream::behind(stream).set_abort_callback(callback, data);
}

bool is_awaiting_first_graph() { return awaits_first_graph; }

} // namespace tenon::ggml
