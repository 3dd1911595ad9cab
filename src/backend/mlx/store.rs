//! The MLX array behind each storage, and how long it may stay uncomputed.
//!
//! A storage's address is only a key. Writing all of a storage replaces its array, so a chain of
//! ops on fresh results builds the very graph that it would in MLX.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};

use super::convert::convert;
use super::graph::{Array, Graph, Kept, Load, attempt, fail};
use super::host::{self, WORD, held_as};
use super::quant;
use super::strides::View;
use crate::error::error;
use crate::tensor::{DType, Tensor};

/// MLX counts an axis in 32 bits, and a view needs its storage as one axis.
pub const MAX_ELEMENTS: usize = i32::MAX as usize;

/// The graph is started when it has this many nodes. For small ops on MLX's Linux build, 64 and 256
/// were slower, and 2048 and 8192 no faster.
const MOST_PENDING_NODES: usize = 1024;
/// Copying this many bytes takes about 0.5 ms on MLX's Linux build, far longer than a wait for it.
const DEAR_COPY: usize = 4 << 20;
/// Past twice its own size, an array's packed views may take one part in this many of the memory.
const SHARE_OF_MEMORY: usize = 16;

/// Weights as MLX's quantized matmul takes them: levels, scales and biases.
pub type Packed = [Kept; 3];

struct Slot {
    /// Of any shape. Bool is held as u8 if the host gave it bytes other than 0 and 1.
    array: Kept,
    /// Whether the array is known to have one axis and no gaps.
    is_flat: bool,
    /// The store's `waits` when an op last read the array.
    read_at: Option<u64>,
    packed: PackedViews,
}

impl Slot {
    fn new(array: Kept) -> Self {
        Self { array, is_flat: false, read_at: None, packed: PackedViews::default() }
    }
}

#[derive(Default)]
struct PackedViews {
    /// By the offset, and each axis's size and stride.
    by_layout: BTreeMap<(isize, Vec<(usize, isize)>), Packed>,
    /// Of the blocks that they were packed from.
    bytes: usize,
}

/// The keys are ours, so they need only mixing, and an op looks up five.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(byte.into()));
    }

    fn write_usize(&mut self, key: usize) {
        let product = u128::from(self.0 ^ key as u64) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub struct Store {
    /// A storage has none until it is written.
    slots: RefCell<HashMap<usize, Slot, BuildHasherDefault<KeyHasher>>>,
    /// The keys of the slots written since the graph was last started. Some are gone.
    pending: RefCell<Vec<usize>>,
    /// What has been started since we last waited for everything.
    started_bytes: Cell<usize>,
    /// How often we have waited for everything.
    waits: Cell<u64>,
    most_pending_bytes: usize,
    memory: usize,
    pub graph: Graph,
}

fn key(tensor: &Tensor) -> usize {
    tensor.storage().address().addr()
}

/// Whether the tensor is all of its storage, in order.
pub fn is_whole(tensor: &Tensor) -> bool {
    tensor.is_dense()
        && tensor.items() * tensor.dtype().item_bytes() == tensor.storage().block.bytes
}

impl Store {
    pub fn new(graph: Graph, memory: usize) -> Self {
        Self {
            slots: RefCell::default(),
            pending: RefCell::default(),
            started_bytes: Cell::new(0),
            waits: Cell::new(0),
            most_pending_bytes: (memory / 64).clamp(32 << 20, 512 << 20),
            memory,
            graph,
        }
    }

    pub fn remove(&self, address: usize) {
        self.slots.borrow_mut().remove(&address);
    }

    /// Gives back the packed forms, the room that freed storages took here, and MLX's cache.
    pub fn trim(&self) {
        let mut slots = self.slots.borrow_mut();
        slots.values_mut().for_each(|slot| slot.packed = PackedViews::default());
        // `shrink_to_fit` would abort if it found no memory.
        let mut fitted = HashMap::default();
        if fitted.try_reserve(slots.len()).is_ok() {
            fitted.extend(slots.drain());
            *slots = fitted;
        }
        self.graph.trim();
    }

    /// All of a storage. Its values are unspecified until it is written, so zeros will do.
    fn whole(&self, tensor: &Tensor) -> Array<'_> {
        if let Some(slot) = self.slots.borrow_mut().get_mut(&key(tensor)) {
            slot.read_at = Some(self.waits.get());
            return self.graph.recall(&slot.array);
        }
        let dtype = if tensor.dtype().is_quantized() { WORD } else { tensor.dtype() };
        let length = tensor.storage().block.bytes / dtype.item_bytes();
        self.graph.full(0.0, dtype, &[length]).contiguous()
    }

    /// The flat array takes the slot, so that only the first view pays for any copy.
    fn flat(&self, tensor: &Tensor) -> Array<'_> {
        let whole = self.whole(tensor);
        match self.slots.borrow_mut().get_mut(&key(tensor)) {
            Some(slot) if !slot.is_flat => {
                let flat = whole.reshape(&[whole.elements()]).contiguous();
                (slot.array, slot.is_flat) = (flat.keep(), true);
                flat
            }
            _ => whole,
        }
    }

    /// The items of a tensor that is not empty, as they are held. An axis that repeats has size 1.
    pub fn items(&self, tensor: &Tensor) -> Array<'_> {
        if !is_whole(tensor) {
            return View::of(tensor).read(self.flat(tensor));
        }
        match tensor.dtype().is_quantized() {
            true => self.whole(tensor).reshape(&held_as(tensor.dtype(), &tensor.layout().shape).1),
            false => self.whole(tensor).reshape(&tensor.layout().shape),
        }
    }

    /// An array of `dtype` that broadcasts to the values of a tensor that is not empty.
    pub fn compact(&self, tensor: &Tensor, dtype: DType) -> Array<'_> {
        if let Some(value) = tensor.weak() {
            return host::scalar(&self.graph, value, dtype);
        }
        match (tensor.dtype(), self.items(tensor)) {
            (DType::Bool, items) => convert(items.astype(DType::Bool), dtype),
            (from, items) if from.is_quantized() => {
                let blocks = tensor.layout().shape[tensor.rank() - 1];
                let mut shape = items.shape();
                shape[tensor.rank() - 1] = blocks;
                convert(quant::dequantize(items.broadcast(&shape), from), dtype)
            }
            (_, items) => convert(items, dtype),
        }
    }

    /// The values of a tensor that is not empty, as `dtype`.
    pub fn read(&self, tensor: &Tensor, dtype: DType) -> Array<'_> {
        self.compact(tensor, dtype).broadcast(&tensor.shape())
    }

    /// MLX copies an array to change part of it, unless nothing else still reads it. So before a
    /// small write to a large storage, such as `x[i] += 1`, its readers are run to the end.
    fn after_readers<'g>(&'g self, tensor: &Tensor, items: Array<'g>) -> Array<'g> {
        let read_at = || self.slots.borrow().get(&key(tensor)).and_then(|slot| slot.read_at);
        let written = tensor.items() * tensor.dtype().item_bytes();
        if tensor.storage().block.bytes < DEAR_COPY.max(8 * written)
            || read_at() != Some(self.waits.get())
        {
            return items;
        }
        // The items may be a view of this very array.
        let items = items.contiguous();
        self.start(Some(&items.keep()), false);
        self.finish();
        items
    }

    /// `items` are as the tensor's dtype is held, and broadcast to its shape. Nothing changes on a
    /// failure.
    pub fn write<'g>(&'g self, tensor: &Tensor, items: Array<'g>) {
        let (dtype, shape) = (tensor.dtype(), &tensor.layout().shape);
        let array = if !is_whole(tensor) {
            let items = self.after_readers(tensor, items);
            let (view, mut whole) = (View::of(tensor), self.whole(tensor));
            if items.dtype == DType::U8 {
                whole = whole.astype(DType::U8);
            }
            view.write(whole, items.astype(whole.dtype).broadcast(&view.shape))
        } else if items.elements() * items.dtype.item_bytes() < tensor.storage().block.bytes {
            items.broadcast(&held_as(dtype, shape).1).contiguous()
        } else {
            items
        };
        let slot = Slot::new(array.keep());
        let mut slots = self.slots.borrow_mut();
        if slots.try_reserve(1).is_err() {
            fail(error!(Memory, "there is no memory to keep track of another tensor"));
        }
        slots.insert(key(tensor), slot);
        self.pending.borrow_mut().push(key(tensor));
    }

    /// As [`write`](Self::write), for each. After a failure, all have their old values.
    pub fn write_all<'g>(&'g self, tensors: &[&Tensor], items: &[Array<'g>]) {
        let copy =
            |slot: &Slot| Slot::new(self.graph.scope(|| self.graph.recall(&slot.array).keep()));
        let old = |x: &&Tensor| (key(x), self.slots.borrow().get(&key(x)).map(copy));
        let before: Vec<_> = tensors[..tensors.len() - 1].iter().map(old).collect();
        let write = || tensors.iter().zip(items).for_each(|(x, &items)| self.write(x, items));
        if let Err(error) = attempt(write) {
            let mut slots = self.slots.borrow_mut();
            for (key, slot) in before {
                match slot {
                    Some(slot) => {
                        slots.insert(key, Slot { read_at: Some(self.waits.get()), ..slot })
                    }
                    None => slots.remove(&key),
                };
            }
            fail(error);
        }
    }

    /// The packed form of the weights `w`, from `pack` unless it is there from an earlier call.
    pub fn packed<'g>(
        &'g self,
        w: &Tensor,
        pack: impl FnOnce() -> [Array<'g>; 3],
    ) -> [Array<'g>; 3] {
        let recall = |packed: &Packed| packed.each_ref().map(|kept| self.graph.recall(kept));
        let layout = (w.layout().offset, w.layout().axes().collect());
        if let Some(slot) = self.slots.borrow().get(&key(w))
            && let Some(packed) = slot.packed.by_layout.get(&layout)
        {
            return recall(packed);
        }
        let packed = self.graph.scope(|| pack().map(Array::keep));
        self.graph.evaluate(&packed, true);
        let arrays = recall(&packed);
        let bytes = w.items().saturating_mul(w.dtype().item_bytes());
        let room = 2 * w.storage().block.bytes + self.memory / SHARE_OF_MEMORY;
        // None makes way for another: in a cycle of views, each would go just before its use.
        if let Some(Slot { packed: all, .. }) = self.slots.borrow_mut().get_mut(&key(w))
            && bytes <= room - all.bytes
        {
            all.by_layout.insert(layout, packed);
            all.bytes += bytes;
        }
        arrays
    }

    /// Starts computing every tensor that has been written, and `also`. Results that the host has
    /// freed meanwhile are computed only if another needs them.
    pub fn start(&self, also: Option<&Kept>, wait: bool) {
        let (load, slots) = (self.graph.load.take(), self.slots.borrow());
        let mut pending = self.pending.borrow_mut();
        self.started_bytes.set(self.started_bytes.get().saturating_add(load.bytes));
        let arrays = pending.drain(..).filter_map(|key| slots.get(&key)).map(|slot| &slot.array);
        self.graph.evaluate(arrays.chain(also), wait);
        self.waits.set(self.waits.get() + u64::from(wait));
    }

    pub fn finish(&self) {
        self.start(None, false);
        self.graph.synchronize();
        self.started_bytes.set(0);
        self.waits.set(self.waits.get() + 1);
    }

    /// Keeps the pending graph, and the memory that it will take, within bounds.
    pub fn pace(&self) {
        let Load { nodes, bytes } = self.graph.load.get();
        let nodes = nodes.max(self.pending.borrow().len());
        if nodes < MOST_PENDING_NODES && bytes < self.most_pending_bytes {
            return;
        }
        // MLX allocates a result as it queues the work, long before the work frees the inputs.
        if self.started_bytes.get() >= self.most_pending_bytes {
            self.graph.synchronize();
            self.started_bytes.set(0);
        }
        self.start(None, false);
    }
}
