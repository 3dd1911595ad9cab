//! A side that has been chosen already for what this thread runs next.
//!
//! An order stands in for the automatic strategy's own choice, and for nothing else: what the GPU
//! lacks, has no room for or fails at still runs on the CPU.

use std::cell::Cell;

use super::choices::Reason;
use super::log::Side;

pub type Order = (Side, Reason);

thread_local! {
    static ORDER: Cell<Option<Order>> = const { Cell::new(None) };
}

#[inline]
pub fn current() -> Option<Order> {
    ORDER.get()
}

/// Holds an order for as long as it lives.
pub struct Ordered(Option<Order>);

impl Ordered {
    #[inline]
    pub fn new(order: Option<Order>) -> Self {
        Self(ORDER.replace(order))
    }
}

impl Drop for Ordered {
    #[inline]
    fn drop(&mut self) {
        ORDER.set(self.0);
    }
}
