// The fuzzer's calls on the library and its backends.
#include "operands.hpp"
#include "steps.hpp"

namespace survive {
namespace {

// It bounds the work of most ops too.
constexpr uint64_t memory_limit = 16 << 20;

tenon_op any_op() {
    return enumerated(pick({1, 10, 64, 72, 128, 192, 200, 208}) + int64_t(below(9)));
}
size_t index(size_t count) { return size_t(integer(int64_t(below(count)))); }
tenon_backend side() { return handle(one_in(2) ? pick(held.backends) : held.cpu); }

void names() {
    const size_t capacity = one_in(4) ? below(9) : 256;
    REQUIRE(tenon_abi_version() >= TENON_ABI_VERSION);
    tally_of("tenon_abi_version").succeeded++;
    CALL_FOR_TEXT(tenon_version, ());
    CALL_FOR_TEXT(tenon_last_error, ());
    CALL_FOR_TEXT(tenon_status_name, (enumerated(1)));
    CALL_FOR_TEXT(tenon_format_name, (enumerated(1)));
    CALL_FOR_TEXT(tenon_op_name, (any_op()));
    CALL_FOR_TEXT(tenon_dtype_name, (enumerated(any_dtype())));
    CALL(tenon_dtype_from_name, text(tenon_dtype_name(any_dtype())), out<tenon_dtype>());
    CALL(tenon_op_from_name, text(tenon_op_name(any_op())), out<tenon_op>());
    CALL(tenon_dtype_list, out<tenon_dtype>(capacity), capacity, out<size_t>());
    CALL(tenon_op_list, out<tenon_op>(capacity), capacity, out<size_t>());
    CALL(tenon_dtype_size, enumerated(any_dtype()), out<size_t>(), out<size_t>());
    CALL(tenon_dtype_promote, enumerated(any_dtype()), enumerated(any_dtype()), out<tenon_dtype>());
}

void backends() {
    CALL(tenon_backend_open, text(pick({"cpu", "auto", "gpu", "hip:7", "mlx"})),
         out<tenon_backend>());
    CALL(tenon_backend_count, out<size_t>());
    CALL(tenon_backend_at, index(6), out_struct<tenon_backend_info>());
    CALL(tenon_backend_describe, side(), out_struct<tenon_backend_info>());
    CALL(tenon_dlpack_device, side(), out_struct<tenon_dlpack_device_info>());
    CALL(tenon_synchronize, side());
}

void capabilities() {
    std::vector<tenon_dtype> dtypes(one_in(2) ? below(7) : 1);
    for (tenon_dtype &dtype : dtypes)
        dtype = enumerated(any_dtype());
    CALL(tenon_backend_supports, side(), any_op(), list(dtypes), dtypes.size(), integer(100),
         out<bool>());
    if (one_in(4)) {
        CALL(tenon_capability_count, side(), out<size_t>());
        CALL(tenon_capability_at, side(), index(80), out_struct<tenon_capability>());
    }
}

void memory() {
    CALL(tenon_memory_stats, side(), out_struct<tenon_memory_info>());
    if (one_in(2))
        CALL(tenon_memory_trim, side());
    const tenon_backend where = side();
    CALL(tenon_memory_set_limit, where, integer(0));
    CALL(tenon_memory_set_limit, where, memory_limit >> pick({0, 0, 4, 7, 10, 24}));
    CALL(tenon_auto_set_device_limit, integer(0));
    CALL(tenon_auto_get_device_limit, out<uint64_t>());
    CALL(tenon_auto_set_device_limit, memory_limit >> pick({0, 0, 4, 7, 10, 24}));
}

void threads() {
    CALL(tenon_set_threads, wrong() ? pick<size_t>({1025, SIZE_MAX}) : pick<size_t>({1, 2, 3, 7}));
    CALL(tenon_get_threads, out<size_t>());
}

tenon_rates rates() {
    return {sizeof(tenon_rates),
            real(pick({1e-6, 0.0, 1.0})),
            real(pick({1e11, 1.0, 1e30})),
            real(1e10),
            real(1e-6),
            real(1e10)};
}

void steer_auto() {
    CALL(tenon_auto_set_strategy, enumerated(1 + int64_t(below(5))));
    CALL(tenon_auto_get_strategy, out<tenon_strategy>());
    CALL(tenon_auto_set_rates, side(), options(rates()));
    CALL(tenon_auto_get_rates, side(), out_struct<tenon_rates>());
    CALL(tenon_auto_set_profiling, one_in(2));
    if (one_in(4))
        CALL(tenon_auto_restart_log, wrong() ? pick<size_t>({(1 << 20) + 1, SIZE_MAX}) : below(4));
}

// It takes as long as a thousand other steps, so it has one chance to succeed in each process.
void calibrate() {
    const bool is_first = tally_of("tenon_auto_calibrate").succeeded == 0;
    REQUIRE(tenon_memory_set_limit(held.cpu, is_first ? 0 : 1) == TENON_OK);
    REQUIRE(tenon_auto_set_device_limit(is_first ? 0 : 1) == TENON_OK);
    Call("tenon_auto_calibrate").to(tenon_auto_calibrate);
    restore_settings();
}

void estimate() {
    Handles tensors(one_in(2) ? below(5) : 1 + below(2));
    for (tenon_tensor &x : tensors)
        x = any_tensor();
    CALL(tenon_auto_estimate, side(), any_op(), list(tensors), tensors.size(),
         out_struct<tenon_estimate>());
    CALL(tenon_auto_is_resident, side(), any_tensor(), out<bool>());
}

void decisions() {
    uint64_t first = 0, end = 0;
    CALL(tenon_auto_log_range, wrong() ? nullptr : &first, wrong() ? nullptr : &end);
    const int64_t number = integer(int64_t(end - 1 - below(3)));
    const auto capacity = pick<size_t>({1000, 0, 1});
    CALL(tenon_auto_decision, number, out_struct<tenon_decision>());
    CALL(tenon_auto_decision_shape, number, index(4), out<int64_t>(capacity), capacity,
         out<size_t>());
    CALL(tenon_auto_explain, number, out<char>(capacity), capacity, out<size_t>());
    CALL(tenon_auto_totals, side(), out_struct<tenon_totals>());
}

} // namespace

const Steps &library_steps() {
    static const Steps steps{names,      backends, capabilities, memory,   threads,
                             steer_auto, estimate, decisions,    calibrate};
    return steps;
}

void restore_settings() {
    const tenon_rates usual{sizeof usual, 1e-6, 1e11, 1e10, 1e-6, 1e10};
    for (const tenon_backend it : held.backends) {
        REQUIRE(tenon_memory_set_limit(it, memory_limit) == TENON_OK);
        // So that auto measures nothing, and places alike in every run. Not every backend has
        // rates.
        tenon_auto_set_rates(it, &usual);
    }
    REQUIRE(tenon_auto_set_device_limit(memory_limit) == TENON_OK);
    REQUIRE(tenon_auto_set_strategy(TENON_STRATEGY_AUTOMATIC) == TENON_OK);
    REQUIRE(tenon_auto_set_profiling(false) == TENON_OK);
    REQUIRE(tenon_set_threads(1) == TENON_OK);
}

} // namespace survive
