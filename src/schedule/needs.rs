//! The storages whose values an op needs, and where they are.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::copies::{replaces_all, residence};
use super::log::Side;
use crate::backend::Op;
use crate::tensor::{Residence, Tensor};

/// An entry for each tensor of a job. Few jobs have so many that it takes an allocation.
pub type ForEach<T> = SmallVec<[T; 6]>;

#[inline]
pub fn is_on(x: &Tensor, side: Side) -> bool {
    match side {
        Side::Cpu => !residence(x).has(Residence::HOST_IS_STALE),
        Side::Gpu => residence(x).has(Residence::ON_DEVICE),
    }
}

#[inline]
pub fn lost(x: &Tensor) -> f32 {
    f32::from_bits(residence(x).lost.load(Relaxed))
}

#[inline]
pub fn set_lost(x: &Tensor, seconds: f32) {
    residence(x).lost.store(seconds.max(0.0).to_bits(), Relaxed);
}

/// One tensor for each storage.
pub struct Needs<'a>(ForEach<&'a Tensor>);

impl<'a> Needs<'a> {
    #[inline]
    pub fn of_inputs(inputs: &[&'a Tensor]) -> Self {
        let mut needs = Self(ForEach::new());
        inputs.iter().filter(|x| x.weak().is_none()).for_each(|x| needs.add(x));
        needs
    }

    /// The inputs', and a result's if some of its old values stay, or may.
    #[inline]
    pub fn new(op: Op, inputs: &[&'a Tensor], results: &[&'a Tensor]) -> Self {
        let mut needs = Self::of_inputs(inputs);
        for x in results {
            if !replaces_all(x) || residence(x).has(Residence::WRITTEN) && op.takes_indices() {
                needs.add(x);
            }
        }
        needs
    }

    #[inline]
    fn add(&mut self, x: &'a Tensor) {
        if !self.has(x) {
            self.0.push(x);
        }
    }

    #[inline]
    pub fn has(&self, x: &Tensor) -> bool {
        self.all().iter().any(|known| std::ptr::eq(known.storage(), x.storage()))
    }

    #[inline]
    pub fn all(&self) -> &[&'a Tensor] {
        &self.0
    }

    /// The place of the one that the op continues: an activation rather than a weight.
    #[inline]
    pub fn lead(&self) -> Option<usize> {
        let age = |x: &Tensor| (residence(x).reads.load(Relaxed), x.storage().bytes);
        (0..self.0.len()).min_by_key(|&place| age(self.0[place]))
    }
}
