//! The scheduler's enums, as the C API numbers them.

/// The values of `tenon_strategy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Strategy {
    /// Each op runs where it is estimated to cost least. This is the default.
    Automatic = 1,
    /// On the GPU, unless that lacks the op or the memory, or fails.
    PreferGpu = 2,
    /// On the CPU, unless that lacks the memory.
    PreferCpu = 3,
    /// On the GPU. What it can't run is an error.
    GpuOnly = 4,
    /// On the CPU. What it can't run is an error.
    CpuOnly = 5,
}

/// The values of `tenon_reason`: why an op ran where it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Reason {
    /// The machine has no usable GPU.
    NoGpu = 1,
    /// The strategy says so.
    Strategy = 2,
    /// It costs least there, moves included.
    Cheapest = 3,
    /// The other side would run it faster, but not by enough to move the operands yet.
    Stayed = 4,
    /// Its operands moved, because staying had cost them as much as moving.
    Moved = 5,
    /// The GPU has much work queued.
    Queue = 6,
    /// The GPU lacks the op, the dtypes or the size.
    Unsupported = 7,
    /// The other side has no memory for it.
    NoMemory = 8,
    /// The GPU failed.
    Failure = 9,
    /// It is a step of a graph, whose steps and moves together cost least with it there.
    Graph = 10,
}
