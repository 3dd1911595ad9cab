//! What we need from the process that hosts us: its memory, threads, signals, libraries and float
//! state. Tenon is a guest there, so each of these is used without changing it for the host.

pub mod amx;
pub mod cancel;
pub mod cores;
pub mod disk_cache;
pub mod env;
pub mod fallible;
pub mod float_state;
pub mod fork;
pub mod heap;
pub mod library;
pub mod pages;
pub mod panics;
pub mod room;
pub mod signals;
pub mod threads;

#[global_allocator]
static HEAP: heap::Heap = heap::Heap;
