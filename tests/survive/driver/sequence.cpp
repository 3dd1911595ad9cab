#include "sequence.hpp"

#include "operands.hpp"

#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <dirent.h>
#include <ftw.h>
#include <pthread.h>
#include <unistd.h>

namespace survive {
namespace {

constexpr int most_steps = 40;
constexpr int seconds_of_a_hang = 120;

char folder[4096], farewell[64];
int idle_seconds;

// It counts its own naps and reads no clock, so time for which the process is stopped is no hang.
void *watch(void *) {
    while (__atomic_add_fetch(&idle_seconds, 1, __ATOMIC_RELAXED) <= seconds_of_a_hang)
        sleep(1);
    fault("a step hangs");
}

int count_open_files() {
    int count = 0;
    if (DIR *entries = opendir("/proc/self/fd")) {
        for (const dirent *entry; (entry = readdir(entries)) != nullptr;)
            count += entry->d_name[0] != '.';
        closedir(entries);
    }
    return count;
}

tenon_backend opened(const char *name) {
    REQUIRE(tenon_backend_open(name, &held.backends.emplace_back()) == TENON_OK);
    return held.backends.back();
}

void run_step(const Steps &steps) {
    __atomic_store_n(&idle_seconds, 0, __ATOMIC_RELAXED);
    operands.clear();
    pick(steps)();
    end_step();
}

void name_the_seed(int number) {
    if (write(STDERR_FILENO, farewell, std::strlen(farewell)) < 0)
        _exit(1);
    std::signal(number, SIG_DFL);
    std::raise(number);
}

const Bytes &seeded(uint64_t seed, size_t size) {
    static Bytes bytes;
    if (bytes.empty())
        for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
            std::signal(number, name_the_seed);
    std::snprintf(farewell, sizeof farewell, "the seed was %" PRIu64 "\n", seed);
    return bytes = random_bytes(seed << 32, size);
}

} // namespace

void start() {
    const char *parent = std::getenv("TMPDIR");
    std::snprintf(folder, sizeof folder, "%s/tenon-XXXXXX", parent != nullptr ? parent : "/tmp");
    REQUIRE(mkdtemp(folder) != nullptr && chdir(folder) == 0);
    REQUIRE(getcwd(folder, sizeof folder) != nullptr && setenv("TENON_CACHE_DIR", folder, 1) == 0);
    held.home = held.cpu = opened("cpu");
    opened("auto");
    if (const char *other = std::getenv("TENON_TEST_BACKEND"))
        opened(other);
    restore_settings();
    pthread_t watcher;
    REQUIRE(pthread_create(&watcher, nullptr, watch, nullptr) == 0 && pthread_detach(watcher) == 0);
}

void finish() {
    const auto erase = [](const char *path, const struct stat *, int, FTW *) {
        return std::remove(path);
    };
    REQUIRE(nftw(folder, erase, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

void run_sequence(const uint8_t *data, size_t size) {
    const int open_files = count_open_files();
    input = {data, data + size, 0};
    input.mischief = pick({0U, 2U, 6U, 16U});
    held.home = held.backends.size() > 2 && !one_in(3) ? held.backends[2]
                : one_in(3)                            ? held.backends[1]
                                                       : held.cpu;
    REQUIRE(tenon_set_threads(pick<size_t>({1, 1, 1, 3})) == TENON_OK);
    for (int step = 0; step < most_steps && input.next < input.end; step++) {
        const size_t kind = below(17);
        run_step(kind < 8    ? op_steps()
                 : kind < 13 ? tensor_steps()
                 : kind < 14 ? file_steps()
                 : kind < 16 ? library_steps()
                             : graph_steps());
    }
    free_all();
    restore_settings();
    remove_files();
    if (count_open_files() > open_files)
        fault("a file was left open");
}

void run_sequence(uint64_t seed) {
    const Bytes &bytes = seeded(seed, 2048);
    run_sequence(bytes.data(), bytes.size());
}

void run_alone(const Steps &steps, uint64_t seed) {
    const Bytes &bytes = seeded(seed, 512);
    input = {bytes.data(), bytes.data() + bytes.size(), 0};
    run_step(steps);
}

} // namespace survive
