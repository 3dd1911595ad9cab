// The order is the least forgiving one that a GPU may choose: each lane runs alone until it must
// wait, and each wave runs alone until it reaches the block's barrier. Lanes, waves and blocks go
// forwards or backwards, by the bits of a fixed random sequence.
#include "fibers.hpp"

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <sys/mman.h>
#include <utility>
#include <vector>

#include "status.hpp"

/// Saves the registers that a call must keep, leaves the stack pointer in `from`, and resumes `to`.
extern "C" void stand_in_switch(void **from, void *to);
asm(R"(
    .text
    .hidden stand_in_switch
    .globl stand_in_switch
stand_in_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
)");

namespace stand_in {
namespace {

using Lanes = uint64_t;
constexpr unsigned max_waves = max_threads / 32, none = ~0U;
constexpr size_t stack_bytes = 256 << 10, page = 4096;

struct Grid {
    Module *module;
    const void *argument;
    Shape shape;
    unsigned wave_size, threads, waves;
    bool blocks_go_back, waves_go_back, lanes_go_back;
    uint64_t blocks, blocks_begun;
    Dim3 index_of[max_threads];
    void *host;

    // The block that is running.
    Lanes runnable[max_waves], at_barrier[max_waves];
    /// The stack pointer of each thread that waits. The others have null.
    void *waiting[max_threads];
    unsigned waves_begun, thread;
    int votes;

    // The wave that is running.
    unsigned wave;
    Lanes ready, at_meeting;
    const Offers *last_meeting;
} grid;

/// A wave's lanes read one set while they write the other.
Offers offers[2];
std::vector<char *> &free_stacks = *new std::vector<char *>;
char *new_stack;
__attribute__((tls_model("initial-exec"))) thread_local bool is_in_kernel;
struct sigaction host_handlers[NSIG];

std::string text(const Dim3 &it) {
    return std::to_string(it.x) + "," + std::to_string(it.y) + "," + std::to_string(it.z);
}

[[noreturn]] void stop(const std::string &why) {
    const Module &it = *grid.module;
    die(why + " in the kernel " + it.name + ", thread " + text(it.thread) + " of " +
        text(it.block_size) + ", block " + text(it.block) + " of " + text(it.grid_size));
}

void stop_at(const char *why, unsigned line) { stop(why + (" on line " + std::to_string(line))); }

void on_signal(int number, siginfo_t *info, void *context) {
    const struct sigaction &host = host_handlers[number];
    if (is_in_kernel) {
        stop(number == SIGFPE ? "an integer division that traps" : "an access outside its memory");
    } else if ((host.sa_flags & SA_SIGINFO) != 0) {
        host.sa_sigaction(number, info, context);
    } else {
        sigaction(number, &host, nullptr);
    }
}

bool watch_for_faults() {
    for (const int number : {SIGSEGV, SIGFPE}) {
        sigaction(number, nullptr, &host_handlers[number]);
        struct sigaction ours = host_handlers[number];
        ours.sa_sigaction = on_signal;
        ours.sa_flags |= SA_SIGINFO;
        sigaction(number, &ours, nullptr);
    }
    return true;
}

bool toss() {
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return state >> 63 != 0;
}

Dim3 unflatten(uint64_t index, const Dim3 &size) {
    return {unsigned(index % size.x), unsigned(index / size.x % size.y),
            unsigned(index / size.x / size.y)};
}

unsigned char *shared_margin_start() {
    return grid.module->dynamic_shared + grid.shape.dynamic_shared_bytes;
}

void begin_block() {
    Module &module = *grid.module;
    const uint64_t turn = grid.blocks_begun++;
    module.block = unflatten(grid.blocks_go_back ? grid.blocks - 1 - turn : turn, grid.shape.grid);
    grid.waves_go_back = toss();
    grid.lanes_go_back = toss();
    unsigned char *const after_dynamic = module.dynamic_shared + max_shared_bytes + shared_margin;
    std::fill(module.shared_start, shared_margin_start(), poison);
    std::fill(after_dynamic, module.shared_end, poison);
    for (unsigned wave = 0; wave < grid.waves; wave++) {
        const unsigned lanes = std::min(grid.wave_size, grid.threads - wave * grid.wave_size);
        grid.runnable[wave] = ~Lanes{0} >> (64 - lanes);
    }
}

/// Fills `ready`, and says whether anything is left to run.
__attribute__((noinline)) bool find_lanes() {
    if (grid.at_meeting != 0) {
        Offers *const written = grid.module->offers;
        written->present = grid.ready = std::exchange(grid.at_meeting, 0);
        grid.last_meeting = written;
        grid.module->offers = &offers[written == offers ? 1 : 0];
    }
    while (grid.ready == 0) {
        if (grid.waves_begun == grid.waves) {
            Lanes any = 0;
            for (unsigned wave = 0; wave < grid.waves; wave++) {
                any |= grid.runnable[wave] = std::exchange(grid.at_barrier[wave], 0);
            }
            if (any == 0 && grid.blocks_begun == grid.blocks) {
                return false;
            }
            if (any == 0) {
                begin_block();
            }
            grid.waves_begun = 0;
        }
        const unsigned turn = grid.waves_begun++;
        grid.wave = grid.waves_go_back ? grid.waves - 1 - turn : turn;
        grid.ready = grid.runnable[grid.wave];
    }
    return true;
}

/// Makes the next thread the running one, and returns it.
inline unsigned advance() {
    if (grid.ready == 0 && !find_lanes()) {
        return none;
    }
    const unsigned lane =
        grid.lanes_go_back ? 63 - __builtin_clzll(grid.ready) : __builtin_ctzll(grid.ready);
    grid.ready ^= Lanes{1} << lane;
    grid.thread = grid.wave * grid.wave_size + lane;
    grid.module->lane = lane;
    grid.module->thread = grid.index_of[grid.thread];
    return grid.thread;
}

/// Runs one new thread after another on the same stack, until the next one has a stack of its own.
void fiber() {
    char *const stack = new_stack;
    unsigned next = 0;
    do {
        grid.module->run(grid.argument);
        next = advance();
    } while (next != none && grid.waiting[next] == nullptr);
    free_stacks.push_back(stack);
    void *ended = nullptr;
    stand_in_switch(&ended, next == none ? grid.host : std::exchange(grid.waiting[next], nullptr));
}

/// The top of a stack that has a guard page.
char *map_stack() {
    void *start = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED || mprotect(start, page, PROT_NONE) != 0) {
        die("no memory for a fiber's stack");
    }
    // Staggered, or every top would fall in the same set of the cache.
    static size_t count = 0;
    return static_cast<char *>(start) + stack_bytes - count++ % 64 * 448;
}

/// A stack pointer that, once resumed, enters `fiber`.
void *new_fiber() {
    if (free_stacks.empty()) {
        free_stacks.push_back(map_stack());
    }
    new_stack = free_stacks.back();
    free_stacks.pop_back();
    void **const frame = reinterpret_cast<void **>(new_stack) - 8;
    frame[6] = reinterpret_cast<void *>(fiber);
    frame[7] = nullptr;
    return frame;
}

inline void wait_among(Lanes &lanes) {
    lanes |= Lanes{1} << grid.module->lane;
    const unsigned self = grid.thread, next = advance();
    if (next != self) {
        void *const resumed = std::exchange(grid.waiting[next], nullptr);
        stand_in_switch(&grid.waiting[self], resumed != nullptr ? resumed : new_fiber());
    }
}

void meet_block() { wait_among(grid.at_barrier[grid.wave]); }

const Offers *meet_wave() {
    wait_among(grid.at_meeting);
    return grid.last_meeting;
}

void prepare(Module &module, const Shape &shape, unsigned wave_size, const void *argument) {
    grid.threads = shape.block.x * shape.block.y * shape.block.z;
    if (std::memcmp(&shape.block, &grid.shape.block, sizeof(Dim3)) != 0) {
        for (unsigned thread = 0; thread < grid.threads; thread++) {
            grid.index_of[thread] = unflatten(thread, shape.block);
        }
    }
    grid.module = &module;
    grid.argument = argument;
    grid.shape = shape;
    grid.wave_size = module.wave_size = wave_size;
    grid.waves_begun = grid.waves = (grid.threads + wave_size - 1) / wave_size;
    grid.blocks = uint64_t{shape.grid.x} * shape.grid.y * shape.grid.z;
    grid.blocks_begun = 0;
    grid.blocks_go_back = toss();

    module.block_size = shape.block;
    module.grid_size = shape.grid;
    module.offers = offers;
    module.meet_block = meet_block;
    module.meet_wave = meet_wave;
    module.votes = &grid.votes;
    module.stop = stop_at;
}

} // namespace

unsigned static_shared_bytes(const Module &module) {
    return module.shared_end - module.shared_start - (max_shared_bytes + shared_margin);
}

void run_grid(Module &module, const Shape &shape, unsigned wave_size, const void *argument) {
    [[maybe_unused]] static const bool is_watching = watch_for_faults();
    prepare(module, shape, wave_size, argument);
    unsigned char *const margin = shared_margin_start();
    std::fill_n(margin, shared_margin, poison);

    is_in_kernel = true;
    advance();
    stand_in_switch(&grid.host, new_fiber());
    is_in_kernel = false;

    if (margin[0] != poison || std::memcmp(margin, margin + 1, shared_margin - 1) != 0) {
        stop("a write past the dynamic shared memory, at some time");
    }
}

} // namespace stand_in
