//! The floating-point environment that kernels assume: traps masked, rounding to nearest,
//! subnormals on.
//!
//! SBCL calls C with traps unmasked, and programs built with `-ffast-math` flush subnormals. A trap
//! would unwind through Rust frames, or kill the process if it hit one of our workers.

/// Holds the default state on this thread, and restores the former one, flags included, on drop.
pub struct DefaultFloatState(arch::State);

impl DefaultFloatState {
    #[inline]
    pub fn enter() -> Self {
        let host = arch::read();
        // Writing the register costs far more than reading it, and most hosts need no write.
        if !arch::is_default(host) {
            arch::write(arch::DEFAULT);
        }
        Self(host)
    }
}

impl Drop for DefaultFloatState {
    #[inline]
    fn drop(&mut self) {
        if arch::read() != self.0 {
            arch::write(self.0);
        }
    }
}

/// Runs code that is not ours: a driver, a compiler or MLX. Unlike ours it may use the x87 unit,
/// whose traps the guard leaves as the host has them. Threads that it starts inherit the masks.
/// It may also wait or read files, so a cancellation is deferred.
#[inline]
pub fn foreign<T>(body: impl FnOnce() -> T) -> T {
    /// Larger than `fenv_t` on every system that we run on.
    type Environment = [u64; 8];
    unsafe extern "C" {
        fn feholdexcept(saved: *mut Environment) -> i32;
        fn fesetenv(saved: *const Environment) -> i32;
    }
    struct Held(Environment);
    impl Drop for Held {
        fn drop(&mut self) {
            // SAFETY: `feholdexcept` filled it.
            unsafe { fesetenv(&self.0) };
        }
    }
    let _deferred = super::cancel::defer();
    let _held = arch::has_other_traps().then(|| {
        let mut held = Held([0; 8]);
        // SAFETY: it writes one `fenv_t`.
        unsafe { feholdexcept(&mut held.0) };
        held
    });
    body()
}

/// MXCSR. Neither Rust nor the `float` and `double` functions of libm use the x87 unit.
#[cfg(all(target_arch = "x86_64", not(miri)))]
mod arch {
    use std::arch::asm;

    pub type State = u32;
    pub const DEFAULT: State = 0x1f80;
    const FLAGS: State = 0x3f;

    pub fn is_default(state: State) -> bool {
        state & !FLAGS == DEFAULT
    }

    pub fn has_other_traps() -> bool {
        let mut control = 0u16;
        // SAFETY: stores two bytes to a local.
        unsafe { asm!("fnstcw [{}]", in(reg) &raw mut control, options(nostack)) };
        control & 0x3f != 0x3f
    }

    pub fn read() -> State {
        let mut state = 0;
        // SAFETY: stores four bytes to a local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut state, options(nostack)) };
        state
    }

    pub fn write(state: State) {
        // SAFETY: the state is the one Rust assumes, or the host's as we return to the host.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const state, options(nostack)) };
    }
}

/// FPCR and FPSR.
#[cfg(all(target_arch = "aarch64", not(miri)))]
mod arch {
    use std::arch::asm;

    pub type State = (u64, u64);
    pub const DEFAULT: State = (0, 0);

    pub fn is_default(state: State) -> bool {
        state.0 == DEFAULT.0
    }

    pub fn has_other_traps() -> bool {
        false
    }

    pub fn read() -> State {
        let (control, status);
        // SAFETY: reads two registers that user code may read.
        unsafe { asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status) };
        (control, status)
    }

    pub fn write((control, status): State) {
        // SAFETY: the state is the one Rust assumes, or the host's as we return to the host.
        unsafe { asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) control, in(reg) status) };
    }
}

/// Miri runs no assembly, and has only the default state.
#[cfg(miri)]
mod arch {
    pub type State = u8;
    pub const DEFAULT: State = 0;

    pub fn is_default(_: State) -> bool {
        true
    }

    pub fn has_other_traps() -> bool {
        false
    }

    pub fn read() -> State {
        DEFAULT
    }

    pub fn write(_: State) {}
}
