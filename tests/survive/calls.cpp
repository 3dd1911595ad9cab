// Random sequences of calls, from seeds. Given the header, it also fails unless every function
// there has succeeded at least once. Given files, it replays what libFuzzer has found.
//
//   survive-calls FIRST_SEED COUNT [HEADER]
//   survive-calls --replay FILE...
#include "driver/call.hpp"
#include "driver/sequence.hpp"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <pthread.h>

using namespace survive;

namespace {

Bytes contents(const char *path) {
    Bytes bytes;
    FILE *file = std::fopen(path, "rb");
    REQUIRE(file != nullptr);
    for (int next; (next = std::fgetc(file)) != EOF;)
        bytes.push_back(uint8_t(next));
    std::fclose(file);
    return bytes;
}

// A declaration starts its line, and a typedef is none.
bool covers(Bytes header) {
    header.push_back(0);
    int declared = 0, missed = 0;
    char *text = reinterpret_cast<char *>(header.data());
    for (char *line = std::strtok(text, "\n"); line != nullptr; line = std::strtok(nullptr, "\n")) {
        char *name = std::strchr(line, '(');
        if (name == nullptr || line[0] < 'a' || std::strncmp(line, "typedef", 7) == 0)
            continue;
        for (*name = 0; name > line && name[-1] != ' ' && name[-1] != '*';)
            name--;
        declared++;
        if (tally_of(name).succeeded == 0) {
            std::fprintf(stderr, "no step in tests/survive/driver succeeds in calling %s\n", name);
            missed++;
        }
    }
    return declared > 100 && missed == 0;
}

struct Seeds {
    uint64_t first, count;
};

// On a thread whose stack is $TENON_TEST_STACK_KIB, if that is set.
void run_seeds(Seeds seeds) {
    const auto run = [](void *given) -> void * {
        const auto [first, count] = *static_cast<Seeds *>(given);
        for (uint64_t seed = first; seed < first + count; seed++)
            run_sequence(seed);
        return nullptr;
    };
    pthread_attr_t attributes;
    pthread_t thread;
    REQUIRE(pthread_attr_init(&attributes) == 0);
    if (const char *size = std::getenv("TENON_TEST_STACK_KIB"))
        REQUIRE(pthread_attr_setstacksize(&attributes, std::strtoul(size, nullptr, 10) << 10) == 0);
    REQUIRE(pthread_create(&thread, &attributes, run, &seeds) == 0);
    REQUIRE(pthread_join(thread, nullptr) == 0);
}

} // namespace

int main(int argc, char **argv) {
    REQUIRE(argc >= 3);
    const bool is_replay = std::strcmp(argv[1], "--replay") == 0;
    std::vector<Bytes> files;
    for (int i = is_replay ? 2 : 3; i < argc; i++)
        files.push_back(contents(argv[i]));
    start();
    for (size_t i = 0; is_replay && i < files.size(); i++)
        run_sequence(files[i].data(), files[i].size());

    if (!is_replay)
        run_seeds({std::strtoull(argv[1], nullptr, 10), std::strtoull(argv[2], nullptr, 10)});
    finish();

    uint64_t succeeded = 0, refused = 0;
    for (const Tally &tally : tallies) {
        succeeded += tally.succeeded;
        refused += tally.refused;
    }
    std::printf("%" PRIu64 " calls succeeded, and %" PRIu64 " were refused\n", succeeded, refused);
    return is_replay || files.empty() || covers(files[0]) ? 0 : 1;
}
