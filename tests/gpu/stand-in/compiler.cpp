#include "compiler.hpp"

#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <set>
#include <spawn.h>
#include <sstream>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

#include "status.hpp"

namespace stand_in {
namespace {

namespace fs = std::filesystem;

constexpr char command[] =
    "c++ -std=c++17 -O1 -march=native -ffp-contract=off -fno-math-errno -fno-strict-aliasing "
    "-fsanitize=alignment,bounds -fno-sanitize-recover=all -fno-exceptions -fno-rtti "
    "-fno-asynchronous-unwind-tables -fno-gnu-unique -fno-zero-initialized-in-bss -fPIC "
    "-fvisibility=hidden -w -fmax-errors=5 -pipe -shared -nostdlib -Wl,-z,defs";

std::string read(const fs::path &path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

void replace_all(std::string &text, const std::string &from, const std::string &to) {
    for (size_t at = text.find(from); at != std::string::npos;
         at = text.find(from, at + to.size())) {
        text.replace(at, from.size(), to);
    }
}

void drop_comment_lines(std::string &source) {
    std::istringstream lines(source);
    source.clear();
    for (std::string line; std::getline(lines, line); source += '\n') {
        source += line.rfind("//", 0) == 0 ? "" : line;
    }
}

/// Both wave sizes then share the module.
void drop_unused_wave(std::string &source) {
    const size_t at = source.find("#define WAVE "), end = source.find('\n', at);
    if (at != std::string::npos && source.find("WAVE", end) == std::string::npos) {
        source.erase(at, end - at);
    }
}

/// `extern __shared__ T name[];` becomes a pointer to the module's dynamic shared memory.
void point_at_dynamic_shared(std::string &source) {
    const std::string start = "extern __shared__";
    for (size_t at = source.find(start); at != std::string::npos; at = source.find(start, at + 1)) {
        const size_t end = source.find("[];", at);
        if (end < source.find('\n', at)) {
            const size_t name_at = source.rfind(' ', end) + 1;
            const std::string name = source.substr(name_at, end - name_at);
            std::ostringstream pointer;
            pointer << "*const " << name << " = (decltype(" << name << "))stand_in::dynamic_shared";
            source.replace(name_at, end + 2 - name_at, pointer.str()).erase(at, start.size());
        }
    }
}

bool run(std::vector<std::string> words, const fs::path &log) {
    std::vector<char *> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string &word : words) {
        arguments.push_back(word.data());
    }
    arguments.push_back(nullptr);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 2, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644);
    pid_t child = 0;
    if (posix_spawnp(&child, arguments[0], &files, nullptr, arguments.data(), environ) != 0) {
        die(words[0] + " could not be started");
    }
    posix_spawn_file_actions_destroy(&files);
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status == 0;
}

bool build(const std::string &source, const std::string &stem) {
    std::ofstream(stem + ".cpp") << source << "\n#include \"entry.hpp\"\n";
    std::vector<std::string> words;
    std::istringstream flags(command);
    for (std::string word; flags >> word;) {
        words.push_back(word);
    }
    words.insert(words.end(), {"-I", KERNEL_HEADERS, "-include", "builtins.hpp", stem + ".cpp",
                               "-o", stem + ".part", "-lm", "-lc", "-lgcc"});
    if (!run(words, stem + ".log")) {
        return false;
    }
    fs::remove(stem + ".log");
    fs::rename(stem + ".part", stem + ".so");
    return true;
}

} // namespace

size_t compiler_fingerprint() {
    static const size_t fingerprint = [] {
        std::string all = command;
        for (const auto &header : std::set<fs::path>(fs::directory_iterator(KERNEL_HEADERS), {})) {
            all += read(header);
        }
        return std::hash<std::string>()(all);
    }();
    return fingerprint;
}

Compiled compile(std::string source, const std::string &architecture) {
    const char *const folder = std::getenv("TENON_STAND_IN_CACHE");
    if (folder == nullptr) {
        die("TENON_STAND_IN_CACHE is not set. Use tests/gpu/with-stand-in.sh");
    }
    drop_comment_lines(source);
    drop_unused_wave(source);
    point_at_dynamic_shared(source);
    // Or each thread would copy the whole argument.
    replace_all(source, "ENTRY(ARGUMENT Args ", "ENTRY(ARGUMENT Args &");
    if (source.find("mfma") != std::string::npos) {
        source.insert(0, read(fs::path(KERNEL_HEADERS).parent_path() / "matrix.hpp"));
    }
    if (source.find("__gfx") != std::string::npos) {
        source.insert(0, "#define __" + architecture + "__ 1\n");
    }

    fs::create_directories(folder);
    const size_t key = std::hash<std::string>()(source) ^ compiler_fingerprint();
    const std::string stem = fs::path(folder) / std::to_string(key);
    // Whoever wants the same module meanwhile waits for this compile.
    const int lock = open((stem + ".cpp").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    while (flock(lock, LOCK_EX) != 0 && errno == EINTR) {
    }
    Compiled compiled{stem + ".so", ""};
    if (!fs::exists(compiled.library) && !build(source, stem)) {
        compiled = {"", read(stem + ".log")};
    }
    flock(lock, LOCK_UN);
    close(lock);
    return compiled;
}

} // namespace stand_in
