//! Graphs: their rules, their plans, and random programs against the same calls made one by one.

mod programs;
mod random;
mod rules;
