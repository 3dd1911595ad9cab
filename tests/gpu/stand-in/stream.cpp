#include "stream.hpp"

#include <csignal>
#include <xmmintrin.h>

namespace stand_in {
namespace {

/// A real queue is finite too.
constexpr size_t depth = 512;

/// While it lives, the thread has a GPU's float state and takes no signal from outside: a Lisp's
/// collector can't stop a thread that is on a fiber's stack.
class AsDevice {
public:
    AsDevice() {
        sigset_t blocked;
        sigfillset(&blocked);
        for (const int number : {SIGSEGV, SIGFPE, SIGABRT, SIGTERM}) {
            sigdelset(&blocked, number);
        }
        pthread_sigmask(SIG_BLOCK, &blocked, &signals_);
        _mm_setcsr(_MM_MASK_MASK);
    }
    ~AsDevice() {
        _mm_setcsr(float_state_);
        pthread_sigmask(SIG_SETMASK, &signals_, nullptr);
    }

private:
    sigset_t signals_{};
    unsigned float_state_ = _mm_getcsr();
};

} // namespace

void Stream::add(std::function<void()> work) {
    queue_.push_back(std::move(work));
    if (queue_.size() > depth) {
        run_to(done_ + depth / 2);
    }
}

void Stream::run_to(uint64_t count) {
    if (done_ >= count) {
        return;
    }
    const AsDevice as_device;
    while (done_ < count) {
        const auto work = std::move(queue_.front());
        queue_.pop_front();
        done_++;
        work();
    }
}

} // namespace stand_in
