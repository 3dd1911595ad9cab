//! The storages whose values an op needs, and where they are.

use std::sync::atomic::Ordering::Relaxed;

use super::copies::{replaces_all, residence};
use super::log::Side;
use super::work::Inputs;
use crate::backend::Op;
use crate::tensor::{Residence, Tensor};

pub const MOST_NEEDS: usize = 5;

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
pub struct Needs<'a> {
    tensors: [&'a Tensor; MOST_NEEDS],
    count: usize,
}

impl<'a> Needs<'a> {
    /// The inputs', and the result's if some of its old values stay, or may.
    #[inline]
    pub fn new(op: Op, inputs: &Inputs<'a>, result: &'a Tensor) -> Self {
        let mut needs = Self { tensors: [result; MOST_NEEDS], count: 0 };
        for x in inputs.iter().flatten() {
            if x.weak().is_none() {
                needs.add(x);
            }
        }
        if !replaces_all(result) || op.takes_indices() && residence(result).has(Residence::WRITTEN)
        {
            needs.add(result);
        }
        needs
    }

    #[inline]
    fn add(&mut self, x: &'a Tensor) {
        if !self.has(x) {
            self.tensors[self.count] = x;
            self.count += 1;
        }
    }

    #[inline]
    pub fn has(&self, x: &Tensor) -> bool {
        self.all().iter().any(|known| std::ptr::eq(known.storage(), x.storage()))
    }

    #[inline]
    pub fn all(&self) -> &[&'a Tensor] {
        &self.tensors[..self.count]
    }

    /// The place of the one that the op continues: an activation rather than a weight.
    #[inline]
    pub fn lead(&self) -> Option<usize> {
        let age = |x: &Tensor| (residence(x).reads.load(Relaxed), x.storage().bytes);
        (0..self.count).min_by_key(|&place| age(self.tensors[place]))
    }
}
