#include "objects.hpp"

#include "guarded.hpp"

namespace survive {

struct Buffer {
    Guarded memory;
    size_t loans = 0;
    bool is_writable = true;
};

namespace {

struct Loan {
    Buffer *buffer;
    bool is_over;
};

constexpr size_t most_held = 16;
std::vector<Buffer *> buffers;
std::vector<Loan *> loans;

bool remove(Handles &live, uint64_t number) {
    for (uint64_t &it : live) {
        if (it == number) {
            it = live.back();
            live.pop_back();
            held.freed.push_back(number);
            return true;
        }
    }
    return false;
}

void free_from(Handles &live, uint64_t number, Call call, tenon_status (*function)(uint64_t)) {
    const bool is_live = remove(live, number) || number == 0;
    REQUIRE(call.to(function, number) == (is_live ? TENON_OK : TENON_ERR_HANDLE));
}

void free_down_to(size_t count) {
    while (held.graphs.size() > count / 4)
        free_graph(pick(held.graphs));
    while (held.tensors.size() > count)
        free_tensor(pick(held.tensors));
    while (held.files.size() > count)
        free_file(pick(held.files));
    while (held.values.size() > count)
        free_value(pick(held.values));
}

void unmap(Buffer *buffer) {
    if (buffer->memory.data != nullptr)
        buffer->memory.unmap();
    buffer->memory.data = nullptr;
}

// The buffer that a call of this step reads or writes, which must outlast it.
Buffer *in_hand;

} // namespace

uint64_t handle(const Handles &live) { return handle(pick(live)); }

uint64_t handle(uint64_t usual) {
    if (!wrong())
        return usual;
    switch (below(5)) {
    case 0:
        return pick(held.freed);
    case 1:
        return pick(*pick({&held.backends, &held.files, &held.values, &held.graphs}));
    case 2:
        // The lowest bits are the slot, and changing those alone may name a neighbour.
        return usual ^ uint64_t(1) << (25 + below(39));
    case 3:
        return usual | ((1 << 25) - 1);
    default:
        return uint64_t(pick<int64_t>({0, 1, -1, INT64_MIN, INT64_MAX}));
    }
}

void free_tensor(uint64_t number) {
    free_from(held.tensors, number, Call("tenon_tensor_free"), tenon_tensor_free);
}

void free_file(uint64_t number) {
    free_from(held.files, number, Call("tenon_file_free"), tenon_file_free);
}

void free_value(uint64_t number) {
    free_from(held.values, number, Call("tenon_value_free"), tenon_value_free);
}

void free_graph(uint64_t number) {
    free_from(held.graphs, number, Call("tenon_graph_free"), tenon_graph_free);
}

Buffer *new_buffer(size_t bytes) {
    buffers.push_back(new Buffer{Guarded::map(bytes, one_in(3))});
    REQUIRE(buffers.back()->memory.data != nullptr);
    return buffers.back();
}

Buffer *lent_buffer() {
    Buffer *buffer = pick(buffers);
    in_hand = buffer != nullptr && buffer->loans > 0 && buffer->is_writable ? buffer : nullptr;
    return in_hand;
}

uint8_t *data_of(const Buffer *buffer) { return buffer->memory.data; }
size_t size_of(const Buffer *buffer) { return buffer->memory.bytes; }

void forbid_writes(Buffer *buffer) {
    buffer->memory.forbid_writes();
    buffer->is_writable = false;
}

void *lend(Buffer *buffer) {
    buffer->loans++;
    return loans.emplace_back(new Loan{buffer, false});
}

void take_back(void *context) {
    auto *loan = static_cast<Loan *>(context);
    if (loan->is_over)
        fault("a loan was released twice, or after it was refused");
    loan->is_over = true;
    if (--loan->buffer->loans == 0 && loan->buffer != in_hand)
        unmap(loan->buffer);
}

void release(void *loan) {
    take_back(loan);
    // A callback may call Tenon.
    if (wrong())
        free_tensor(handle(held.tensors));
    if (wrong())
        CALL(tenon_tensor_revoke, handle(held.tensors));
}

void end_step() {
    free_down_to(most_held);
    forget_arguments();
    in_hand = nullptr;
}

void free_all() {
    free_down_to(0);
    for (void *managed : held.exports)
        REQUIRE(CALL(tenon_dlpack_delete, managed) == TENON_OK);
    held.exports.clear();
    held.freed.clear();
    for (const Loan *loan : loans) {
        if (!loan->is_over)
            fault("a loan was never released");
        delete loan;
    }
    for (Buffer *buffer : buffers) {
        unmap(buffer);
        delete buffer;
    }
    loans.clear();
    buffers.clear();
    forget_arguments();

    for (const tenon_backend it : held.backends) {
        tenon_memory_info memory{};
        memory.struct_size = sizeof memory;
        // A GPU reports a bad index late.
        const tenon_status status = tenon_synchronize(it);
        REQUIRE(status == TENON_OK || status == TENON_ERR_INDEX);
        REQUIRE(tenon_memory_stats(it, &memory) == TENON_OK);
        if (memory.in_use != 0)
            fault("memory is in use after every tensor was freed");
    }
}

} // namespace survive
