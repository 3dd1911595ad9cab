// Fails each allocation of each call in turn. The call must give the right answer, or else an error
// that leaves every tensor as it was, and then work when it is made again.
//
//   survive-allocations LEAST_STEPS
#include "driver/operands.hpp"
#include "driver/sequence.hpp"
#include "heap.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>

using namespace survive;
using heap::Failure;

namespace {

// What each call of the step asks for when nothing fails.
std::vector<heap::Requests> usual;
struct {
    size_t call, allocation;
    Failure failure;
} target;
size_t calls_so_far, errors, detours;
// By op, whether it has reported that a block failed.
bool has_failed[1024];

std::vector<Bytes> every_tensor() {
    std::vector<Bytes> all;
    for (const tenon_tensor x : held.tensors) {
        Bytes &bytes = all.emplace_back(bytes_of(form_of(x)));
        tenon_tensor_read(x, bytes.data(), bytes.size());
    }
    return all;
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
    finish();
    if (spared_op() != 0)
        fault("no allocation was failed in ", tenon_op_name(spared_op()));
    std::printf("%zu failures gave an error, and %zu the right answer\n", errors, detours);
    return 0;
}
