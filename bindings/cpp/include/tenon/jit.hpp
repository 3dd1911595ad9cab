// `jit`: a function that is recorded once for each signature, and from then on runs as a graph.
#pragma once

#include "graph.hpp"
#include "signature.hpp"

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>

namespace tenon {

struct JitOptions {
    /// It keeps the graphs of this many signatures, those that were used last.
    size_t capacity = 32;
    /// Without it, a run has one job for each op.
    bool fused = true;
};

namespace detail {

/// A signature's graph.
struct Recorded {
    /// Stands for the arguments' types.
    const void *types;
    std::string key;
    Graph graph;
    /// What the function returned, less the graph's outputs.
    std::shared_ptr<const void> result = {}; // NOLINT(readability-redundant-member-init)
    /// For each tensor in the result, its origin if it is an output.
    std::vector<std::optional<Origin>> places = {}; // NOLINT(readability-redundant-member-init)
};

template <class... Types>
inline char types_tag;

/// A graph that leaves it lives on while a call holds it.
class GraphCache {
public:
    using Entry = std::shared_ptr<const Recorded>;

    Entry find(const void *types, const std::string &key) {
        const std::scoped_lock lock(mutex_);
        return bring_forward(types, key) ? entries_.front() : nullptr;
    }
    void add(const Entry &entry, size_t capacity) {
        // Freed after the lock, since that may release a borrow, whose callback may do anything.
        Entry stale;
        const std::scoped_lock lock(mutex_);
        if (!bring_forward(entry->types, entry->key))
            entries_.insert(entries_.begin(), entry);
        if (entries_.size() > capacity) {
            stale = std::move(entries_.back());
            entries_.pop_back();
        }
    }
    Entry latest() const {
        const std::scoped_lock lock(mutex_);
        if (entries_.empty())
            throw Error(Status::argument, "jit: there is no graph until the function is called");
        return entries_.front();
    }
    size_t size() const {
        const std::scoped_lock lock(mutex_);
        return entries_.size();
    }
    void clear() {
        std::vector<Entry> stale;
        const std::scoped_lock lock(mutex_);
        stale.swap(entries_);
    }

private:
    bool bring_forward(const void *types, const std::string &key) {
        const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const Entry &it) {
            return it->types == types && it->key == key;
        });
        if (found != entries_.end())
            std::rotate(entries_.begin(), found, found + 1);
        return found != entries_.end();
    }

    mutable std::mutex mutex_;
    /// The latest first.
    std::vector<Entry> entries_;
};

} // namespace detail

/// What `jit` returns. Several threads may call it at once, and its copies share its graphs.
template <class Function>
class Jit {
public:
    explicit Jit(Function function, JitOptions options = {})
        : state_(std::make_shared<State>(std::move(function), options)) {
        if (options.capacity == 0)
            throw Error(Status::argument, "jit: capacity is 0, and must be at least 1");
    }

    template <class... Arguments>
    auto operator()(const Arguments &...arguments) const
        -> std::decay_t<std::invoke_result_t<Function &, std::decay_t<const Arguments> &...>> {
        using Copies = std::tuple<std::decay_t<const Arguments>...>;
        using Result = decltype((*this)(arguments...));
        if (is_recording()) {
            Copies copies(arguments...);
            return std::apply(state_->function, copies);
        }
        const detail::Signature signature(std::tie(arguments...));
        const void *types = &detail::types_tag<Copies>;
        if (const auto recorded = state_->cache.find(types, signature.key))
            return run<Result>(*recorded, signature.tensors);
        // A copy of a tensor is a fresh view, so `f(x, x)` has two inputs.
        return record<Result>(types, signature.key, Copies(arguments...));
    }

    /// What the latest call's graph holds, and how it runs.
    std::string summary() const { return state_->cache.latest()->graph.summary(); }
    /// The latest call's graph, in Graphviz's language.
    std::string picture() const { return state_->cache.latest()->graph.picture(); }
    size_t graph_count() const { return state_->cache.size(); }
    /// Drops every graph, so that the next call records again.
    void clear() const { state_->cache.clear(); }

private:
    struct State {
        State(Function given, JitOptions how) : function(std::move(given)), options(how) {}
        Function function;
        JitOptions options;
        detail::GraphCache cache;
    };

    template <class Result, class Copies>
    Result record(const void *types, const std::string &key, Copies copies) const {
        const detail::Signature before(copies);
        const auto recorded = std::make_shared<detail::Recorded>(
            detail::Recorded{types, key, Graph(before.tensors, state_->options.fused)});
        const auto finish = [&](const std::vector<Tensor> &outputs) {
            const detail::Signature after(copies);
            if (after.key != before.key || after.tensors != before.tensors)
                throw Error(Status::argument,
                            "jit: the function assigned to an argument, which a run could not "
                            "repeat; write into the tensor, or return the new one");
            recorded->graph.end(outputs);
            state_->cache.add(recorded, state_->options.capacity);
        };
        if constexpr (std::is_void_v<Result>) {
            std::apply(state_->function, copies);
            finish({});
        } else {
            Result result = std::apply(state_->function, copies);
            detail::change_tensors(result, [&](const Tensor &x) {
                const bool is_output = x.has_value() && !x.is_weak();
                recorded->places.push_back(is_output ? std::optional(detail::origin_of(x))
                                                     : std::nullopt);
            });
            // The outputs move out, and come back as they do after a run.
            std::vector<Tensor> outputs;
            auto place = recorded->places.begin();
            detail::change_tensors(result, [&](Tensor &x) {
                if (*place++)
                    outputs.push_back(std::move(x));
            });
            recorded->result = std::make_shared<const Result>(result);
            finish(outputs);
            fill(result, *recorded, [&](size_t i) { return outputs[i].release(); });
            return result;
        }
    }

    template <class Result>
    static Result run(const detail::Recorded &recorded, const std::vector<tenon_tensor> &inputs) {
        std::vector<tenon_tensor> outputs(recorded.graph.output_count_, TENON_NEW);
        const auto launch = [&] {
            check(tenon_graph_run(recorded.graph.handle(), inputs.data(), inputs.size(),
                                  outputs.data(), outputs.size()));
        };
        if constexpr (std::is_void_v<Result>) {
            launch();
        } else {
            Result result = *static_cast<const Result *>(recorded.result.get());
            launch();
            fill(result, recorded, [&](size_t i) { return outputs[i]; });
            return result;
        }
    }

    template <class Result, class Output>
    static void fill(Result &result, const detail::Recorded &recorded, Output output) {
        size_t count = 0;
        auto place = recorded.places.begin();
        detail::change_tensors(result, [&](Tensor &x) {
            if (const auto &origin = *place++)
                x = detail::adopt(output(count++), *origin);
        });
    }

    std::shared_ptr<State> state_;
};

/// `function`, recorded at the first call with each signature, and then run as a fused graph. A
/// signature is the shapes, dtypes and backends of the tensors among the arguments, and the types
/// and values of the rest.
template <class Function>
Jit<Function> jit(Function function, JitOptions options = {}) {
    return Jit<Function>(std::move(function), options);
}

} // namespace tenon
