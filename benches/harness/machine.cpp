#include "harness/machine.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <system_error>

namespace bench {
namespace {

std::string first_line(const std::string &path) {
    std::string line;
    std::ifstream file(path);
    std::getline(file, line);
    return line;
}

std::string cpuinfo_field(const std::string &key) {
    std::ifstream file("/proc/cpuinfo");
    for (std::string line; std::getline(file, line);) {
        const std::size_t colon = line.find(": ");
        if (line.rfind(key + "\t", 0) == 0 && colon != std::string::npos) {
            return line.substr(colon + 2);
        }
    }
    return "unknown";
}

bool is_first_of_its_core(int cpu) {
    const std::string siblings = first_line("/sys/devices/system/cpu/cpu" + std::to_string(cpu) +
                                            "/topology/thread_siblings_list");
    return siblings.empty() || std::stoi(siblings) == cpu;
}

void set_affinity(pid_t thread, const std::vector<int> &cpus) {
    cpu_set_t set{};
    for (const int cpu : cpus) {
        CPU_SET(static_cast<std::size_t>(cpu), &set);
    }
    // A worker may have ended since it was listed.
    if (sched_setaffinity(thread, sizeof set, &set) != 0 && errno != ESRCH) {
        throw std::system_error(errno, std::generic_category(), "sched_setaffinity");
    }
}

// In order of creation.
std::vector<pid_t> workers() {
    std::vector<pid_t> threads;
    for (const auto &entry : std::filesystem::directory_iterator("/proc/self/task")) {
        const pid_t thread = std::stoi(entry.path().filename().string());
        if (thread != getpid()) {
            threads.push_back(thread);
        }
    }
    return threads;
}

bool is_running(pid_t thread) {
    const std::string status = first_line("/proc/self/task/" + std::to_string(thread) + "/stat");
    const std::size_t name_end = status.rfind(')');
    return name_end != std::string::npos && status.compare(name_end, 3, ") R") == 0;
}

} // namespace

std::string cpu_name() {
    // A hypervisor often reports only the brand, which the family and model make precise.
    return cpuinfo_field("model name") + " (family " + cpuinfo_field("cpu family") + ", model " +
           cpuinfo_field("model") + ")";
}

std::size_t bytes_beyond_cache() {
    constexpr long mebibyte = 1024L * 1024;
    return static_cast<std::size_t>(
        std::clamp(4 * sysconf(_SC_LEVEL3_CACHE_SIZE), 128 * mebibyte, 1024 * mebibyte));
}

Cpus::Cpus(int threads) {
    cpu_set_t allowed{};
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        throw std::system_error(errno, std::generic_category(), "sched_getaffinity");
    }
    // From the top, because CPU 0 takes most interrupts.
    for (int cpu = CPU_SETSIZE - 1; cpu >= 0; --cpu) {
        if (CPU_ISSET(static_cast<std::size_t>(cpu), &allowed)) {
            cpus_.push_back(cpu);
        }
    }
    std::stable_partition(cpus_.begin(), cpus_.end(), is_first_of_its_core);
    const auto wanted = static_cast<std::size_t>(threads);
    oversubscribed_ = wanted > cpus_.size();
    cpus_.resize(std::min(wanted, cpus_.size()));
    unpin();
}

void Cpus::pin() const {
    if (cpus_.size() == 1 || oversubscribed_) {
        return;
    }
    set_affinity(0, {cpus_[0]});
    // A pool starts its workers one after another, so counting round gives each its own CPU.
    std::size_t count = 0;
    for (const pid_t worker : workers()) {
        set_affinity(worker, {cpus_[1 + count++ % (cpus_.size() - 1)]});
    }
}

void Cpus::unpin() const { set_affinity(0, cpus_); }

void wait_for_idle_pools() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
    const std::vector<pid_t> threads = workers();
    while (std::any_of(threads.begin(), threads.end(), is_running)) {
        if (std::chrono::steady_clock::now() > deadline) {
            throw std::runtime_error("a thread pool is still spinning after 5 s without work");
        }
        sched_yield();
    }
}

} // namespace bench
