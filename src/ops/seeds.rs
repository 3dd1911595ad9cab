//! Each thread's sequence of seeds, for the random ops that are given none.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use super::fresh;
use super::scalar::weak_scalar;
use crate::backend::{Backend, Primitive};
use crate::dispatch::{self, Gives};
use crate::error::{Result, ensure};
use crate::sys::{cancel, fork};
use crate::tensor::{DType, Scalar, Shape, Tensor};

/// Philox's keys need only differ. This is odd, so that no seed comes twice, and 2^64 over the golden
/// ratio, so that the sequences from two small seeds stay far apart.
const SPACING: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy)]
enum Start {
    Unset,
    Given,
    /// In this fork epoch. A child starts afresh, or it would draw what its parent does.
    Chance(u32),
}

thread_local! {
    static NEXT: Cell<(Start, u64)> = const { Cell::new((Start::Unset, 0)) };
}

pub fn set(seed: u64) -> Result<()> {
    ensure!(
        dispatch::listener().is_none(),
        Unsupported,
        "this thread is recording a graph; set the seed before that, or give each op its own"
    );
    NEXT.set((Start::Given, seed));
    Ok(())
}

pub fn take() -> u64 {
    let (start, seed) = match NEXT.get() {
        next @ (Start::Given, _) => next,
        next @ (Start::Chance(epoch), _) if epoch == fork::epoch() => next,
        _ => {
            let _deferred = cancel::defer();
            fork::watch();
            // A child inherits the hasher's keys, but not the rest.
            let seed = RandomState::new().hash_one((std::process::id(), SystemTime::now()));
            (Start::Chance(fork::epoch()), seed)
        }
    };
    NEXT.set((start, seed.wrapping_add(SPACING)));
    seed
}

/// The next seed in a tensor. A graph repeats the taking, on the thread that runs it.
pub fn take_in_each_run(backend: &'static dyn Backend) -> Result<Tensor> {
    let unread = weak_scalar(Scalar::Bool(false))?;
    fresh(dispatch::call("seed", Gives::Copy, &unread, move |_| {
        let seed = Tensor::allocate(backend, DType::U64, &Shape::default())?;
        dispatch::run(backend, &Primitive::Fill(Scalar::Unsigned(take())), &[], &[&seed])?;
        Ok(Some(seed))
    }))
}
