#include "pages.hpp"

#include <fstream>
#include <sys/mman.h>
#include <unistd.h>

namespace tenon::ggml {
namespace {

void advise_whole_pages(const void *start, size_t bytes, int advice) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t skipped = -reinterpret_cast<uintptr_t>(start) % page;
    if (bytes >= skipped + page)
        madvise(const_cast<char *>(static_cast<const char *>(start)) + skipped,
                (bytes - skipped) / page * page, advice);
}

/// Only a shared mapping is sure to have no changes of its own, which dropping a page would lose.
[[maybe_unused]] bool is_in_shared_file(uintptr_t start, size_t bytes) {
    std::ifstream maps("/proc/self/maps");
    uintptr_t first = 0, end = 0;
    char dash = 0;
    for (std::string access, rest; maps >> std::hex >> first >> dash >> end >> access;
         std::getline(maps, rest))
        if (first <= start && start < end)
            return bytes <= end - start && access == "r--s";
    return false;
}

} // namespace

Tensor untouched_bytes(size_t count) {
    void *start = mmap(nullptr, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        throw Error(Status::memory, "can't allocate " + std::to_string(count) + " bytes");
    try {
        BorrowOptions options;
        options.release = [=] { munmap(start, count); };
        return borrow_bytes(start, count, {static_cast<int64_t>(count)}, DType::u8, options);
    } catch (...) {
        munmap(start, count);
        throw;
    }
}

void discard_pages(void *start, size_t bytes) {
#ifdef __linux__
    // Or a write to a small neighbour would bring 2 MiB of them back.
    advise_whole_pages(start, bytes, MADV_NOHUGEPAGE);
#endif
    advise_whole_pages(start, bytes, MADV_DONTNEED);
}

void release_file_pages([[maybe_unused]] const void *start, [[maybe_unused]] size_t bytes) {
#ifdef __linux__
    // Smaller ranges are not worth reading the list of mappings.
    constexpr size_t least = 32 << 10;
    if (bytes >= least && is_in_shared_file(reinterpret_cast<uintptr_t>(start), bytes))
        advise_whole_pages(start, bytes, MADV_DONTNEED);
#endif
}

} // namespace tenon::ggml
