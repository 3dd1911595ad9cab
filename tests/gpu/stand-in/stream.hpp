// A queue that does its work as late as it may, so that a missing wait gives a wrong answer.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

namespace stand_in {

class Stream {
public:
    explicit Stream(int device) : device(device) {}

    void add(std::function<void()> work);
    /// Does the first `count` pieces of work that were ever added.
    void run_to(uint64_t count);
    void finish() { run_to(added()); }
    uint64_t added() const { return done_ + queue_.size(); }
    uint64_t done() const { return done_; }

    const int device;

private:
    std::deque<std::function<void()>> queue_;
    uint64_t done_ = 0;
};

struct Event {
    using Clock = std::chrono::steady_clock;

    int device;
    bool is_timed;
    /// Where it was last recorded, if anywhere.
    Stream *stream = nullptr;
    uint64_t position = 0;
    std::shared_ptr<Clock::time_point> time = nullptr;
};

} // namespace stand_in
