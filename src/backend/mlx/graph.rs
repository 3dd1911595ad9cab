//! Building and running MLX's lazy graph, through the plugin's stack of arrays.
//!
//! An op is often dozens of MLX calls, and any of them can run out of memory. So that ops read as
//! formulas, a failed call unwinds to [`attempt`], which turns it back into a `Result`.

use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use smallvec::SmallVec;

use super::plugin::Plugin;
use super::table::{self, CPU_STREAM, MAIN_STREAM, Operation, Placed, Recorded, Table};
use crate::error::{Error, Result, error};
use crate::sys::{float_state, signals};
use crate::tensor::DType;

/// The most elements that an op holds in one temporary array, where it can work in pieces.
pub const PIECE: usize = 1 << 24;

/// Ends the op with `error`. Unlike a panic, this calls no hook and prints nothing.
pub fn fail(error: Error) -> ! {
    resume_unwind(Box::new(error))
}

pub fn attempt<T>(body: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body))
        .map_err(|cause| *cause.downcast().unwrap_or_else(|panic| resume_unwind(panic)))
}

/// Work that has been described to MLX.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub nodes: usize,
    pub bytes: usize,
}

/// There is only one, and it is not `Sync`: a reference to it is proof of having the plugin alone.
pub struct Graph {
    plugin: Plugin,
    /// The height of the plugin's stack.
    height: Cell<u32>,
    /// What has been built since its owner last reset this.
    pub load: Cell<Load>,
    /// Whether a step has gone to the CPU stream beside a GPU, since its owner last reset this.
    pub has_used_cpu_stream: Cell<bool>,
}

/// An array on the stack. It must not be used after the [`Graph::scope`] that made it has ended.
#[derive(Clone, Copy)]
pub struct Array<'g> {
    pub graph: &'g Graph,
    placed: Placed,
    pub dtype: DType,
}

/// An array that outlives the stack, or a tape, with the function that frees it. It must be dropped
/// by whoever has the [`Graph`].
pub struct Kept(*mut c_void, unsafe extern "C" fn(*mut c_void));

// SAFETY: neither an MLX array nor a tape belongs to a thread.
unsafe impl Send for Kept {}

impl Drop for Kept {
    fn drop(&mut self) {
        // SAFETY: the pointer came from the plugin, and is not used again.
        unsafe { (self.1)(self.0) }
    }
}

/// Steps that can be built again on other inputs. It must be dropped by whoever has the [`Graph`].
pub struct Tape {
    kept: Kept,
    pub steps: usize,
    outputs: usize,
}

/// Pops down to its height, on a failure too.
struct Mark<'g>(&'g Graph, u32);

impl Drop for Mark<'_> {
    fn drop(&mut self) {
        // SAFETY: we have the graph.
        unsafe { (self.0.plugin.table.pop)(self.1) };
        self.0.height.set(self.1);
    }
}

impl Graph {
    pub fn new(plugin: Plugin) -> Self {
        let (height, load, has_used_cpu_stream) = Default::default();
        Self { plugin, height, load, has_used_cpu_stream }
    }

    pub fn is_gpu(&self) -> bool {
        self.plugin.is_gpu
    }

    /// The longest row that MLX's own products, softmax and norms are left to add up. Its CPU
    /// kernels add one term after another, which keeps the tolerance up to about 1024 equal terms.
    /// Its GPU kernels share a row among lanes.
    pub fn longest_run(&self) -> usize {
        if self.is_gpu() { 16 << 10 } else { 1 << 10 }
    }

    fn check(&self, status: i32) {
        if status != table::OK {
            fail(self.plugin.failure(status));
        }
    }

    fn push(&self, call: impl FnOnce(&Table, &mut Placed) -> i32) -> Array<'_> {
        let mut placed = Placed::default();
        self.check(call(self.plugin.table, &mut placed));
        self.pushed(placed)
    }

    fn pushed(&self, placed: Placed) -> Array<'_> {
        self.height.set(placed.place + 1);
        let dtype = DType::from_number(placed.dtype).expect("no operation gives complex numbers");
        Array { graph: self, placed, dtype }
    }

    /// MLX's CPU allocator does not notice a failure, so a size that can't work is refused here.
    fn check_size(&self, bytes: usize) {
        let largest = self.plugin.largest_buffer;
        if bytes > largest {
            fail(error!(
                Memory,
                "it needs an array of {bytes} bytes, and MLX's limit is {largest}"
            ));
        }
    }

    pub fn count(&self, more: Load) {
        let Load { nodes, bytes } = self.load.get();
        self.load.set(Load { nodes: nodes + more.nodes, bytes: bytes.saturating_add(more.bytes) });
    }

    /// Metal has no f64, and no atomics of 64 bits to scatter with. Memory is unified, so the CPU
    /// stream can do those steps with no copy.
    fn stream(&self, operation: Operation, inputs: &[Array], integers: &[i64]) -> i32 {
        let needs_cpu = || {
            inputs.iter().any(|input| input.dtype == DType::F64)
                || match operation {
                    Operation::AsType | Operation::Bits => integers[0] == DType::F64 as i64,
                    Operation::PutAlong | Operation::AddAlong => inputs[0].dtype.item_bytes() == 8,
                    _ => false,
                }
        };
        if self.is_gpu() && needs_cpu() {
            self.has_used_cpu_stream.set(true);
            return CPU_STREAM;
        }
        MAIN_STREAM
    }

    pub fn apply(
        &self,
        operation: Operation,
        inputs: &[Array],
        integers: &[i64],
        real: f64,
    ) -> Array<'_> {
        use Operation::*;
        let places = places(inputs);
        let call = table::Request {
            operation: self.plugin.numbers[operation as usize],
            stream: self.stream(operation, inputs, integers),
            inputs: places.as_ptr(),
            input_count: places.len(),
            integers: integers.as_ptr(),
            integer_count: integers.len(),
            real,
        };
        // SAFETY: we have the graph, and the call's lists outlive it.
        let array = self.push(|table, out| unsafe { (table.apply)(&call, out) });
        let bytes = array.elements().saturating_mul(array.dtype.item_bytes());
        let is_view = matches!(operation, AsStrided | Broadcast | Flip | Slice | Transpose);
        if !is_view {
            self.check_size(bytes);
        }
        self.count(Load {
            nodes: 1,
            bytes: if is_view || operation == Reshape { 0 } else { bytes },
        });
        array
    }

    /// An array of row-major bytes, which are copied.
    pub fn copy_in(&self, data: &[u8], dtype: DType, shape: &[usize]) -> Array<'_> {
        assert_eq!(data.len(), shape.iter().product::<usize>() * dtype.item_bytes());
        self.check_size(data.len());
        self.count(Load { nodes: 1, bytes: data.len() });
        let sizes = integers(shape);
        // SAFETY: we have the graph, and the data fills the shape.
        self.push(|table, out| unsafe {
            (table.copy_in)(data.as_ptr(), dtype as i32, sizes.as_ptr(), sizes.len(), out)
        })
    }

    pub fn recall(&self, kept: &Kept) -> Array<'_> {
        // SAFETY: we have the graph, and the pointer came from `keep`.
        self.push(|table, out| unsafe { (table.recall)(kept.0, out) })
    }

    fn tape(&self, outputs: usize, call: impl FnOnce(&Table, &mut Recorded) -> i32) -> Tape {
        let (table, mut recorded) = (self.plugin.table, Recorded::default());
        self.check(call(table, &mut recorded));
        Tape { kept: Kept(recorded.tape, table.discard), steps: recorded.steps, outputs }
    }

    /// The steps that make `outputs` of `inputs`.
    pub fn record(&self, inputs: &[Array], outputs: &[Array]) -> Tape {
        let (from, to) = (places(inputs), places(outputs));
        // SAFETY: we have the graph, and the lists outlive the call.
        self.tape(to.len(), |table, out| unsafe {
            (table.record)(from.as_ptr(), from.len(), to.as_ptr(), to.len(), out)
        })
    }

    /// The plugin starts a thread for this.
    pub fn compile(&self, tape: &Tape) -> Tape {
        self.tape(tape.outputs, |table, out| {
            // SAFETY: we have the graph.
            let compile = || unsafe { (table.compile)(tape.kept.0, out) };
            signals::blocked(|| float_state::foreign(compile))
        })
    }

    pub fn replay(&self, tape: &Tape, inputs: &[Array]) -> Vec<Array<'_>> {
        let (from, mut to) = (places(inputs), vec![Placed::default(); tape.outputs]);
        let table = self.plugin.table;
        // SAFETY: we have the graph, and the lists outlive the call.
        self.check(unsafe {
            (table.replay)(tape.kept.0, from.as_ptr(), from.len(), to.as_mut_ptr(), to.len())
        });
        to.into_iter().map(|placed| self.pushed(placed)).collect()
    }

    /// Runs `body`, and lets go of the arrays that it made and did not keep. MLX can reuse an
    /// array's memory only after that.
    pub fn scope<T: 'static>(&self, body: impl FnOnce() -> T) -> T {
        let _mark = Mark(self, self.height.get());
        body()
    }

    /// Computes the array that `body` makes, now, and frees its temporaries.
    pub fn settle<'g>(&'g self, body: impl FnOnce() -> Array<'g>) -> Array<'g> {
        let kept = self.scope(|| body().keep());
        self.evaluate([&kept], true);
        self.recall(&kept)
    }

    /// Starts computing the arrays, and waits for them if asked.
    pub fn evaluate<'k>(&self, arrays: impl IntoIterator<Item = &'k Kept>, wait: bool) {
        let mark = Mark(self, self.height.get());
        arrays.into_iter().for_each(|kept| _ = self.recall(kept));
        // SAFETY: we have the graph.
        let evaluate = || unsafe { (self.plugin.table.evaluate)(mark.1, wait.into()) };
        self.check(float_state::foreign(evaluate));
    }

    /// Waits for all that has been started.
    pub fn synchronize(&self) {
        for &stream in &[MAIN_STREAM, CPU_STREAM][..1 + usize::from(self.is_gpu())] {
            // SAFETY: we have the graph.
            self.check(float_state::foreign(|| unsafe { (self.plugin.table.synchronize)(stream) }));
        }
    }

    pub fn cached_bytes(&self) -> usize {
        let mut bytes = 0;
        // SAFETY: we have the graph.
        self.check(unsafe { (self.plugin.table.cached_bytes)(&mut bytes) });
        bytes as usize
    }

    pub fn trim(&self) {
        // SAFETY: we have the graph.
        self.check(unsafe { (self.plugin.table.trim)() });
    }
}

fn places(arrays: &[Array]) -> SmallVec<[u32; 4]> {
    arrays.iter().map(|array| array.placed.place).collect()
}

pub fn integers(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}

impl<'g> Array<'g> {
    fn sizes(&self) -> &[i32] {
        match self.placed.rank {
            0 => &[],
            // SAFETY: the shape lives as long as the array, which is on the stack.
            rank => unsafe { std::slice::from_raw_parts(self.placed.shape, rank as usize) },
        }
    }

    pub fn shape(self) -> Vec<usize> {
        self.sizes().iter().map(|&size| size as usize).collect()
    }

    pub fn has_shape(self, shape: &[usize]) -> bool {
        self.sizes().iter().map(|&size| size as usize).eq(shape.iter().copied())
    }

    pub fn size(self, axis: usize) -> usize {
        self.sizes()[axis] as usize
    }

    pub fn rank(self) -> usize {
        self.placed.rank as usize
    }

    pub fn elements(self) -> usize {
        self.placed.elements as usize
    }

    pub fn keep(self) -> Kept {
        let (table, mut kept) = (self.graph.plugin.table, std::ptr::null_mut());
        // SAFETY: we have the graph.
        self.graph.check(unsafe { (table.keep)(self.placed.place, &mut kept) });
        Kept(kept, table.forget)
    }

    /// Computes the array, and lends its row-major bytes to `read`.
    pub fn with_bytes<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        let (graph, mut data) = (self.graph, std::ptr::null());
        graph.evaluate([&self.keep()], true);
        // SAFETY: we have the graph.
        graph.check(unsafe { (graph.plugin.table.data)(self.placed.place, &mut data) });
        if data.is_null() {
            return graph.apply(Operation::Contiguous, &[self], &[], 0.0).with_bytes(read);
        }
        // SAFETY: that many bytes of a finished array, which the stack keeps from being reused.
        read(unsafe { std::slice::from_raw_parts(data, self.elements() * self.dtype.item_bytes()) })
    }
}
