// Memory that ends or starts at a page which can't be touched.
#pragma once

#include <cstddef>
#include <cstdint>

#include <sys/mman.h>
#include <unistd.h>

namespace survive {

inline size_t page_bytes() { return size_t(sysconf(_SC_PAGESIZE)); }

struct Guarded {
    uint8_t *data = nullptr;
    size_t bytes = 0;
    // The pages between the two guards.
    uint8_t *pages = nullptr;
    size_t room = 0;

    // `data` is null if the system has no memory.
    static Guarded map(size_t bytes, bool at_start) {
        const size_t page = page_bytes(), room = (bytes + page - 1) / page * page;
        void *all = mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (all == MAP_FAILED)
            return {};
        uint8_t *pages = static_cast<uint8_t *>(all) + page;
        mprotect(pages, room, PROT_READ | PROT_WRITE);
        return {at_start ? pages : pages + room - bytes, bytes, pages, room};
    }

    void forbid_writes() const { mprotect(pages, room, PROT_READ); }
    void unmap() const { munmap(pages - page_bytes(), room + 2 * page_bytes()); }
};

} // namespace survive
