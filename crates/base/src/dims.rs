//! Per-axis values, held inline.

use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::error::{Result, ensure};

pub const MAX_RANK: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Dims<T> {
    values: [T; MAX_RANK],
    rank: usize,
}

pub type Shape = Dims<usize>;

impl<T: Copy + Default> Dims<T> {
    #[inline]
    pub fn filled(value: T, rank: usize) -> Self {
        assert!(rank <= MAX_RANK);
        Self { values: [value; MAX_RANK], rank }
    }

    /// The parts one after another, if that is a legal rank.
    pub fn joined(parts: &[&[T]]) -> Result<Self> {
        check_rank(parts.iter().map(|part| part.len()).sum())?;
        Ok(parts.iter().flat_map(|part| part.iter().copied()).collect())
    }

    #[inline]
    pub fn push(&mut self, value: T) {
        self.values[self.rank] = value;
        self.rank += 1;
    }

    pub fn pop(&mut self) -> Option<T> {
        self.rank = self.rank.checked_sub(1)?;
        Some(self.values[self.rank])
    }

    pub fn insert(&mut self, axis: usize, value: T) {
        self.push(value);
        self[axis..].rotate_right(1);
    }

    /// Stable. The slice's own would add kilobytes of code for each caller, to sort at most eight.
    pub fn sort_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        for end in 1..self.rank {
            let later = self[..end].iter().rev().take_while(|it| key(it) > key(&self[end])).count();
            (end - later..end).rev().for_each(|at| self.swap(at, at + 1));
        }
    }

    pub fn remove(&mut self, axis: usize) -> T {
        self[axis..].rotate_left(1);
        self.rank -= 1;
        self.values[self.rank]
    }
}

impl Shape {
    /// The loop has a fixed length, so that the strides stay in registers until their final place.
    #[inline(always)]
    pub fn dense_strides(&self) -> Dims<isize> {
        let (mut values, mut stride) = ([0; MAX_RANK], 1);
        for axis in (0..MAX_RANK).rev() {
            if axis < self.rank {
                values[axis] = stride;
                stride *= self.values[axis].max(1) as isize;
            }
        }
        Dims { values, rank: self.rank }
    }
}

#[inline]
pub fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= MAX_RANK, Shape, "a rank of {rank} is past the limit of {MAX_RANK}");
    Ok(())
}

impl<T> Deref for Dims<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.values[..self.rank]
    }
}

impl<T> DerefMut for Dims<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values[..self.rank]
    }
}

impl<T: Copy + Default> FromIterator<T> for Dims<T> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut dims = Self::default();
        values.into_iter().for_each(|value| dims.push(value));
        dims
    }
}

impl<T: Copy + Default> From<&[T]> for Dims<T> {
    fn from(values: &[T]) -> Self {
        values.iter().copied().collect()
    }
}

impl<T: PartialEq> PartialEq for Dims<T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // A slice comparison would call memcmp, which costs more than these few values.
        self.rank == other.rank && self.iter().zip(other.iter()).all(|(a, b)| a == b)
    }
}

impl<T: fmt::Debug> fmt::Display for Dims<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}
