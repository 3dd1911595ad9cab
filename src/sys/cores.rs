//! The process's cores and priority, as opposed to those of the thread that happens to call us.
//!
//! Linux keeps both for each thread, and a new thread inherits its creator's. The process's cores
//! are the main thread's and the caller's. But a main thread on a single core has most likely been
//! pinned, so then those of every other thread count too, and those that it had before. Under
//! `taskset` no thread ever had more, and the kernel keeps every mask inside its cpuset.

#[cfg(not(all(target_os = "linux", not(miri))))]
pub use elsewhere::*;
#[cfg(all(target_os = "linux", not(miri)))]
pub use linux::*;

/// How many threads of the process can run at once.
pub fn count() -> usize {
    let _deferred = super::cancel::defer();
    // std takes this thread's mask and the cgroup's CPU quota into account.
    unpinned(std::thread::available_parallelism).map_or(1, usize::from)
}

#[cfg(all(target_os = "linux", not(miri)))]
mod linux {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    use std::{array, fs};

    use libc::pid_t;

    /// For the 8192 CPUs that Linux can have. `cpu_set_t` stops at 1024.
    const WORDS: usize = 128;
    const THIS_THREAD: pid_t = 0;

    #[derive(Clone, Copy, PartialEq)]
    struct Mask([u64; WORDS]);

    /// The process's cores when the library was loaded, or last seen with no pin.
    static BEFORE: [AtomicU64; WORDS] = [const { AtomicU64::new(0) }; WORDS];

    #[used]
    #[unsafe(link_section = ".init_array")]
    static AT_LOAD: extern "C" fn() = {
        extern "C" fn at_load() {
            Mask::of(main_thread()).with(Mask::of(THIS_THREAD)).remember();
        }
        at_load
    };

    fn main_thread() -> pid_t {
        std::process::id() as pid_t
    }

    impl Mask {
        /// Empty if the system won't say.
        fn of(thread: pid_t) -> Self {
            let mut words = [0; WORDS];
            // SAFETY: the size is the array's own.
            unsafe { libc::sched_getaffinity(thread, 8 * WORDS, words.as_mut_ptr().cast()) };
            Self(words)
        }

        /// Confines this thread. If the system refuses, it runs where it did.
        fn apply(&self) {
            // SAFETY: the size is the array's own.
            unsafe { libc::sched_setaffinity(THIS_THREAD, 8 * WORDS, self.0.as_ptr().cast()) };
        }

        fn with(self, other: Self) -> Self {
            Self(array::from_fn(|word| self.0[word] | other.0[word]))
        }

        fn remember(&self) {
            BEFORE.iter().zip(self.0).for_each(|(word, bits)| word.store(bits, Relaxed));
        }

        /// Whether it has no more than the hardware threads of one core.
        fn is_one_core(&self) -> bool {
            let mut cpus = (0..64 * WORDS).filter(|cpu| self.0[cpu / 64] >> (cpu % 64) & 1 != 0);
            let core = |cpu| {
                fs::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings")).ok()
            };
            let first = cpus.next().and_then(core);
            cpus.all(|cpu| first.is_some() && core(cpu) == first)
        }

        fn of_process() -> Self {
            // A linker takes from a static library only the parts that something refers to.
            std::hint::black_box(&AT_LOAD);
            let main = Self::of(main_thread());
            if !main.is_one_core() {
                main.remember();
                return main;
            }
            let threads = fs::read_dir("/proc/self/task").into_iter().flatten();
            let threads = threads.filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
            let before = Self(array::from_fn(|word| BEFORE[word].load(Relaxed)));
            threads.map(Self::of).fold(main.with(before), Self::with)
        }
    }

    /// Runs `body` on the process's cores, so that the threads that it starts have them for good.
    pub fn unpinned<T>(body: impl FnOnce() -> T) -> T {
        let _deferred = crate::sys::cancel::defer();
        let own = Mask::of(THIS_THREAD);
        let all = Mask::of_process().with(own);
        if all == own || own.0 == [0; WORDS] {
            return body();
        }
        all.apply();
        let result = body();
        own.apply();
        result
    }

    /// Drops a policy or a nice value that a new thread has from its creator alone, and not from
    /// `chrt` or `nice`. Without privileges a thread can't rise, and then it stays as it is.
    pub fn take_usual_priority() {
        let main = main_thread();
        // SAFETY: all zeros is a valid parameter, and these calls touch no other memory of ours.
        unsafe {
            let nice = |thread| libc::getpriority(libc::PRIO_PROCESS, thread as libc::id_t);
            if nice(main).abs() < nice(THIS_THREAD).abs() {
                libc::setpriority(libc::PRIO_PROCESS, THIS_THREAD as libc::id_t, nice(main));
            }
            if libc::sched_getscheduler(main) != libc::sched_getscheduler(THIS_THREAD) {
                libc::sched_setscheduler(THIS_THREAD, libc::SCHED_OTHER, &std::mem::zeroed());
            }
        }
    }
}

/// macOS pins no thread, and Miri has no scheduler.
#[cfg(not(all(target_os = "linux", not(miri))))]
mod elsewhere {
    pub fn unpinned<T>(body: impl FnOnce() -> T) -> T {
        body()
    }

    pub fn take_usual_priority() {}
}
