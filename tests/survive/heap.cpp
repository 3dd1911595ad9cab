#include "heap.hpp"

#include "driver/guarded.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

extern "C" {
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void __libc_free(void *);
}

namespace survive::heap {
namespace {

constexpr size_t alignment = 64, most_blocks = 4096;
// An aligned block may end short of its guard page, and this fills the gap.
constexpr uint8_t canary = 0xc5;

struct Block {
    Guarded memory;
    size_t bytes;
};

std::mutex mutex;
Block blocks[most_blocks];
size_t live, chosen, refused_bytes;
Failure failure;
Requests counted;
bool refused;

[[noreturn]] void stop(const char *why) {
    std::fputs(why, stderr);
    std::abort();
}

// `block_bytes` is 0 for any other request.
bool refuses(size_t block_bytes = 0) {
    const std::lock_guard<std::mutex> lock(mutex);
    const Requests before = counted;
    counted = {before.blocks + (block_bytes > 0), before.all + 1};
    bool is_refused = failure == Failure::everything && before.all >= chosen;
    if (block_bytes > 0 && failure == Failure::later_blocks)
        is_refused = before.blocks >= chosen;
    if (block_bytes > 0 && failure == Failure::one_block) {
        is_refused = before.blocks == chosen || block_bytes == refused_bytes;
        refused_bytes = is_refused ? block_bytes : 0;
    }
    if (is_refused) {
        refused = true;
        errno = ENOMEM;
    }
    return is_refused;
}

void *new_block(size_t bytes) {
    const size_t rounded = (bytes + alignment - 1) / alignment * alignment;
    const Guarded memory = Guarded::map(rounded, guards_the_start);
    if (memory.data == nullptr)
        return nullptr;
    std::memset(memory.data + bytes, canary, rounded - bytes);
    const std::lock_guard<std::mutex> lock(mutex);
    if (live == most_blocks)
        stop("too many blocks are live\n");
    blocks[live++] = {memory, bytes};
    return memory.data;
}

bool free_block(void *address) {
    const std::lock_guard<std::mutex> lock(mutex);
    for (size_t i = 0; i < live; i++) {
        const auto [memory, bytes] = blocks[i];
        if (memory.data != address)
            continue;
        for (size_t at = bytes; at < memory.bytes; at++)
            if (memory.data[at] != canary)
                stop("a write went past the end of a block\n");
        memory.unmap();
        blocks[i] = blocks[--live];
        return true;
    }
    return false;
}

} // namespace

void plan(Failure kind, size_t number) {
    const std::lock_guard<std::mutex> lock(mutex);
    failure = kind, chosen = number, counted = {}, refused_bytes = 0, refused = false;
}

Requests requests() { return counted; }
bool has_refused() { return refused; }

} // namespace survive::heap

using namespace survive::heap;

extern "C" {

void *malloc(size_t size) noexcept { return refuses() ? nullptr : __libc_malloc(size); }

void *calloc(size_t nmemb, size_t size) noexcept {
    return refuses() ? nullptr : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) noexcept {
    return refuses() ? nullptr : __libc_realloc(ptr, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size) noexcept {
    const bool is_block = alignment == survive::heap::alignment;
    *memptr = refuses(is_block ? size : 0) ? nullptr
              : is_block                   ? new_block(size)
                                           : __libc_memalign(alignment, size);
    return *memptr != nullptr ? 0 : ENOMEM;
}

void free(void *ptr) noexcept {
    if (reinterpret_cast<uintptr_t>(ptr) % alignment != 0 || !free_block(ptr))
        __libc_free(ptr);
}
}
