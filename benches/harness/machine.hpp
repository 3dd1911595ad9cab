// The processor under the run, and where the run's threads sit on it. Linux only.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace bench {

std::string cpu_name();

/// How much must be read between two uses of an address for the second to come from memory.
std::size_t bytes_beyond_cache();

/// One CPU for each thread of the run, on separate cores while there are any.
class Cpus {
public:
    /// Confines the caller, and so every thread and process that it later starts, to those CPUs.
    explicit Cpus(int threads);

    /// Gives the caller the first CPU and spreads each pool's workers over the others.
    void pin() const;
    /// Widens the caller's affinity again, since a pool that starts later sizes itself by it.
    void unpin() const;

private:
    std::vector<int> cpus_;
    bool oversubscribed_ = false;
};

/// Returns once every other thread sleeps, so that no pool spins through another library's turn.
void wait_for_idle_pools();

} // namespace bench
