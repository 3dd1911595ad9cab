//! Functions that hand eight vectors on to one another in registers, as an interpreter's instructions.
//!
//! Rust's own calls pass vectors through memory, but C's convention has eight registers for them. An
//! optimised build ends each leg with a jump, whose target the CPU predicts far sooner than that of one
//! shared `match`: on Zen 3 that took 9 cycles. Where it is a call instead, a relay takes a stack frame
//! for each leg, so its length must be bounded.

pub const VECTORS: usize = 8;

#[allow(improper_ctypes_definitions)]
pub type Runner<V> = unsafe extern "C" fn(usize, usize, usize, usize, V, V, V, V, V, V, V, V);

pub trait Leg<V> {
    /// Gives the next leg, if there is one. It must be `inline(always)`, and not panic.
    ///
    /// # Safety
    /// The words mean what this leg takes them to.
    unsafe fn run(words: &mut [usize; 4], vectors: &mut [V; VECTORS]) -> Option<Runner<V>>;
}
