//! Graphs: their rules, their plans, and random programs against the same calls made one by one.

mod plans;
mod programs;
mod random;
mod rules;
