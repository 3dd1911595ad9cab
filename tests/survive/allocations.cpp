// Fails each allocation of each call in turn. The call must give the right answer, or else an error
// that leaves every tensor as it was, and then work when it is made again. A graph's run may have
// made whole writes before it failed.
//
//   survive-allocations LEAST_STEPS
#include "driver/operands.hpp"
#include "driver/sequence.hpp"
#include "heap.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

using namespace survive;
using heap::Failure;

namespace {

// What each call of the step asks for when nothing fails.
std::vector<heap::Requests> usual;
struct {
    size_t call, allocation;
    Failure failure;
} target;
size_t calls_so_far, errors, detours, writes_kept;
// By op, whether it has reported that a block failed.
bool has_failed[1024];

std::vector<Bytes> every_tensor() {
    std::vector<Bytes> all;
    const auto read = [&] {
        for (const tenon_tensor x : held.tensors) {
            Bytes &bytes = all.emplace_back(bytes_of(form_of(x)));
            tenon_tensor_read(x, bytes.data(), bytes.size());
        }
    };
    bool is_recording = false;
    REQUIRE(tenon_graph_is_recording(&is_recording) == TENON_OK);
    if (is_recording)
        std::thread(read).join();
    else
        read();
    return all;
}

// Undoes what a failed run wrote, and requires that to be what the next attempt writes too.
tenon_status repeat_run(Attempt attempt, const std::vector<Bytes> &before) {
    const std::vector<Bytes> failed = every_tensor();
    for (size_t i = 0; i < before.size(); i++)
        if (std::count(may_change.begin(), may_change.end(), held.tensors[i]) > 0)
            tenon_tensor_write(held.tensors[i], before[i].data(), before[i].size());
    if (every_tensor() != before)
        fault("a run that ran out of memory changed a tensor that its ops don't write");
    const tenon_status status = attempt();
    const std::vector<Bytes> finished = every_tensor();
    for (size_t i = 0; i < before.size(); i++)
        if (failed[i] != before[i] && failed[i] != finished[i])
            fault("a run that ran out of memory left a write half made");
    writes_kept += failed != before;
    return status;
}

tenon_status record(Attempt attempt) {
    heap::plan(Failure::none);
    const tenon_status status = attempt();
    usual.push_back(heap::requests());
    return status;
}

void note_the_op() {
    char name[64] = "";
    tenon_op op = 0;
    std::sscanf(tenon_last_error(), "%63[^:]", name);
    if (tenon_op_from_name(name, &op) == TENON_OK)
        has_failed[op] = true;
}

tenon_status hinder(Attempt attempt) {
    if (calls_so_far++ != target.call)
        return attempt();
    const std::vector<Bytes> before = every_tensor();
    heap::plan(target.failure, target.allocation);
    tenon_status status = attempt();
    const bool was_hindered = heap::has_refused();
    heap::plan(Failure::none);
    if (status == TENON_ERR_MEMORY) {
        errors++;
        if (target.failure != Failure::everything && was_hindered)
            note_the_op();
        if (!may_change.empty())
            return repeat_run(attempt, before);
        if (every_tensor() != before)
            fault("a call that ran out of memory changed a tensor");
        return attempt();
    }
    detours += was_hindered && status == TENON_OK;
    return status;
}

void fail_each_allocation(const Steps &steps, uint64_t seed, bool is_repeatable) {
    const auto run = [&](tenon_status (*how)(Attempt)) {
        REQUIRE(tenon_set_threads(seed % 4 == 0 ? 3 : 1) == TENON_OK);
        calls_so_far = 0;
        supervisor = how;
        run_alone(steps, seed);
        supervisor = nullptr;
        std::vector<Bytes> tensors = every_tensor();
        free_all();
        remove_files();
        restore_settings();
        return tensors;
    };
    usual.clear();
    const std::vector<Bytes> right = run(record);
    for (size_t call = 0; call < usual.size(); call++) {
        const auto [blocks, all] = usual[call];
        for (const Failure failure :
             {Failure::one_block, Failure::later_blocks, Failure::everything}) {
            // For the last block the first two are the same.
            const size_t count = failure == Failure::everything  ? all
                                 : failure == Failure::one_block ? blocks
                                                                 : blocks - (blocks > 0);
            for (size_t allocation = 0; allocation < count; allocation++) {
                target = {call, allocation, failure};
                if (run(hinder) != right && is_repeatable)
                    fault("a failed allocation changed the answer");
            }
        }
    }
}

// One in which no block has failed yet, or 0.
tenon_op spared_op() {
    tenon_op ops[256];
    size_t count = 0;
    REQUIRE(tenon_op_list(ops, 256, &count) == TENON_OK);
    for (size_t i = 0; i < count; i++)
        if (!has_failed[ops[i]])
            return ops[i];
    return 0;
}

} // namespace

int main(int argc, char **argv) {
    REQUIRE(argc == 2 && setenv("TENON_CPU_POOL", "0", 1) == 0);
    start();
    most_elements = 1 << 16;
    const uint64_t steps = std::strtoull(argv[1], nullptr, 10);
    for (uint64_t seed = 0; seed < steps || (spared_op() != 0 && seed < 10000); seed++) {
        held.home = held.backends[seed % 5 == 0];
        const uint64_t kind = seed % 47;
        // What the scheduler reports depends on all that came before.
        fail_each_allocation(kind < 1   ? library_steps()
                             : kind < 2 ? file_steps()
                             : kind < 8 ? tensor_steps()
                                        : op_steps(),
                             seed, kind > 0);
    }
    for (uint64_t seed = 0; seed < steps / 100 || (writes_kept == 0 && seed < 100); seed++) {
        held.home = held.backends[seed % 5 == 4];
        fail_each_allocation(chain_steps(), seed, true);
    }
    finish();
    if (writes_kept == 0)
        fault("no run failed after a write");
    if (spared_op() != 0)
        fault("no allocation was failed in ", tenon_op_name(spared_op()));
    std::printf("%zu failures gave an error, and %zu the right answer\n", errors, detours);
    return 0;
}
