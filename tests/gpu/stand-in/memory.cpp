#include "memory.hpp"

#include <algorithm>
#include <map>
#include <sys/mman.h>

#include "control.hpp"
#include "kernel/interface.hpp"
#include "status.hpp"

namespace stand_in {
namespace {

constexpr size_t page = 4096, guard = 16 * page, alignment = 256;
/// Only this much of each end is poisoned, so that a huge allocation costs no real memory.
constexpr size_t poisoned_end = 16 << 20;

struct Allocation {
    int owner;
    size_t bytes;
    char *mapping;
    size_t mapped_bytes;
};

auto &allocations = *new std::map<const char *, Allocation>;
auto &in_use = *new std::map<int, size_t>;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

void count(const Allocation &it, int64_t sign) {
    in_use[it.owner] += sign * it.bytes;
    (it.owner == pinned ? control().live_host_bytes : control().live_bytes) += sign * it.bytes;
    control().live_allocations += it.owner == pinned ? 0 : sign;
}

} // namespace

size_t bytes_in_use(int device) { return in_use[device]; }

void *allocate(int owner, size_t bytes) {
    const size_t memory = control().memory;
    const bool fits = owner == pinned || bytes <= memory - std::min(memory, in_use[owner]);
    if ((owner == pinned ? control().host_allocations : control().allocations).fails() || !fits) {
        throw out_of_memory;
    }
    if (bytes == 0) {
        return nullptr;
    }
    const size_t usable = round_up(bytes, page), mapped = usable + 2 * guard;
    void *mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        throw out_of_memory;
    }
    char *const first = static_cast<char *>(mapping) + guard, *const end = first + usable;
    if (mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) {
        munmap(mapping, mapped);
        throw out_of_memory;
    }
    madvise(first, usable, MADV_HUGEPAGE);
    std::fill_n(first, std::min(usable, poisoned_end), poison);
    if (usable > poisoned_end) {
        std::fill(end - poisoned_end, end, poison);
    }
    char *const start = end - round_up(bytes, alignment);
    count(allocations[start] = {owner, bytes, static_cast<char *>(mapping), mapped}, 1);
    return start;
}

void release(void *start) {
    const auto found = allocations.find(static_cast<char *>(start));
    if (found == allocations.end()) {
        die("a free of memory that is not allocated");
    }
    count(found->second, -1);
    munmap(found->second.mapping, found->second.mapped_bytes);
    allocations.erase(found);
}

int owner_of(const void *start, size_t bytes) {
    const auto after = allocations.upper_bound(static_cast<const char *>(start));
    if (after == allocations.begin()) {
        return pageable;
    }
    const auto &[base, allocation] = *std::prev(after);
    const size_t offset = static_cast<const char *>(start) - base;
    if (offset >= allocation.bytes) {
        return pageable;
    }
    require(bytes <= allocation.bytes - offset, invalid_value, "a range runs past its allocation");
    return allocation.owner;
}

} // namespace stand_in
