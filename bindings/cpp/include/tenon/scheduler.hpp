// The controls and the telemetry of the "auto" backend. docs/scheduler.md is the guide. A `Backend`
// here is one that "auto" runs ops on: "cpu" or "gpu".
#pragma once

#include "tensor.hpp"

namespace tenon::scheduler {

enum class Strategy : tenon_strategy {
    automatic = TENON_STRATEGY_AUTOMATIC,
    prefer_gpu = TENON_STRATEGY_PREFER_GPU,
    prefer_cpu = TENON_STRATEGY_PREFER_CPU,
    gpu_only = TENON_STRATEGY_GPU_ONLY,
    cpu_only = TENON_STRATEGY_CPU_ONLY,
};

enum class Reason : tenon_reason {
    no_gpu = TENON_REASON_NO_GPU,
    strategy = TENON_REASON_STRATEGY,
    cheapest = TENON_REASON_CHEAPEST,
    stayed = TENON_REASON_STAYED,
    moved = TENON_REASON_MOVED,
    queue = TENON_REASON_QUEUE,
    unsupported = TENON_REASON_UNSUPPORTED,
    no_memory = TENON_REASON_NO_MEMORY,
    failure = TENON_REASON_FAILURE,
    graph = TENON_REASON_GRAPH,
};

using Rates = tenon_rates;
using Estimate = tenon_estimate;
using Totals = tenon_totals;

inline Strategy strategy() {
    return static_cast<Strategy>(detail::get<tenon_strategy>(tenon_auto_get_strategy));
}
inline void set_strategy(Strategy strategy) {
    check(tenon_auto_set_strategy(static_cast<tenon_strategy>(strategy)));
}

/// 0 if there is no cap, or no GPU.
inline uint64_t device_limit() { return detail::get<uint64_t>(tenon_auto_get_device_limit); }
/// Caps the GPU's memory, and evicts down to that. 0 removes the cap.
inline void set_device_limit(uint64_t bytes) { check(tenon_auto_set_device_limit(bytes)); }

/// Measures the machine again.
inline void calibrate() { check(tenon_auto_calibrate()); }

inline Rates rates(Backend backend) {
    return detail::get_struct<Rates>(tenon_auto_get_rates, backend.handle());
}
/// Replaces the measured rates, until `calibrate`.
inline void set_rates(Backend backend, Rates rates) {
    rates.struct_size = sizeof rates;
    check(tenon_auto_set_rates(backend.handle(), &rates));
}

/// The seconds that `op` would take on `backend` now.
inline Estimate estimate(Backend backend, Op op, const std::vector<Tensor> &operands) {
    return detail::get_struct<Estimate>(tenon_auto_estimate, backend.handle(), detail::raw(op),
                                        detail::handles(operands).data(), operands.size());
}

inline bool is_resident(Backend backend, const Tensor &x) {
    return detail::get<bool>(tenon_auto_is_resident, backend.handle(), x.handle());
}

/// With profiling on, each op is waited for and timed.
inline void set_profiling(bool on) { check(tenon_auto_set_profiling(on)); }

/// Empties the log and the totals. The log then keeps `capacity` decisions; 0 is the default.
inline void restart_log(size_t capacity = 0) { check(tenon_auto_restart_log(capacity)); }

struct Decision {
    uint64_t number;
    Op op;
    Backend backend;
    Reason reason;
    /// The result's.
    DType dtype;
    /// The inputs', then the result's.
    std::vector<Shape> shapes;
    /// Seconds. `measured` is 0 unless profiling was on.
    double estimate, measured;
    uint64_t bytes_moved;
    std::string explanation;
};

inline Decision decision(uint64_t number) {
    const auto raw = detail::get_struct<tenon_decision>(tenon_auto_decision, number);
    std::vector<Shape> shapes(raw.shapes);
    for (size_t i = 0; i < shapes.size(); ++i)
        shapes[i] = detail::get_list<int64_t>(tenon_auto_decision_shape, number, i);
    return {number,
            static_cast<Op>(raw.op),
            Backend::from_handle(raw.backend),
            static_cast<Reason>(raw.reason),
            static_cast<DType>(raw.dtype),
            std::move(shapes),
            raw.estimate,
            raw.measured,
            raw.bytes_moved,
            detail::get_text(tenon_auto_explain, number)};
}

/// All that the log holds, oldest first, less any that other threads push out meanwhile.
inline std::vector<Decision> decisions() {
    uint64_t first = 0;
    const auto end = detail::get<uint64_t>(tenon_auto_log_range, &first);
    std::vector<Decision> list;
    for (uint64_t number = first; number < end; ++number) {
        try {
            list.push_back(decision(number));
        } catch (const Error &error) {
            if (error.status() != Status::index)
                throw;
        }
    }
    return list;
}

inline Totals totals(Backend backend) {
    return detail::get_struct<Totals>(tenon_auto_totals, backend.handle());
}

/// Writes the profiled decisions as a Chrome trace, which Perfetto opens.
inline void save_trace(const std::string &path) {
    check(tenon_auto_save_trace(detail::c_text(path)));
}

} // namespace tenon::scheduler
