//! The backend for Apple's MLX. `docs/backend-mlx.md` describes it.
//!
//! It has no kernels: each job is a formula of MLX's own functions, which a plugin calls for us, and
//! which MLX runs when a result is needed.

mod array;
mod attention;
mod convert;
mod elementwise;
mod fused;
mod graph;
mod host;
mod index;
mod jobs;
mod ledger;
mod math;
mod normalize;
mod plugin;
mod product;
mod quant;
mod range;
mod reduce;
mod rope;
mod scatter;
mod store;
mod strides;
mod table;
mod value;

use std::ffi::CString;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use once_cell::race::OnceBox;

use self::fused::Taped;
use self::graph::{Graph, attempt};
use self::ledger::Ledger;
use self::plugin::Plugin;
use self::store::{MAX_ELEMENTS, Store};
use super::{
    Backend, Capability, Description, Fused, Job, MemoryStats, Op, Primitive, Program, has_kernel,
};
use crate::error::{Result, ensure};
use crate::sys::{env, float_state, fork, signals};
use crate::tensor::{Allocator, BackendId, Block, DType, DTypeSet, Tensor};

pub struct Mlx {
    id: BackendId,
    description: Description,
    is_gpu: bool,
    ledger: Ledger,
    /// MLX's streams and arrays are for one thread at a time.
    store: Mutex<Store>,
}

static MLX: OnceBox<Mlx> = OnceBox::new();

/// The fork epoch in which MLX was loaded, or 0.
static EPOCH: AtomicU32 = AtomicU32::new(0);

/// A child has none of MLX's threads, and would wait for them for ever.
fn check_process() -> Result<()> {
    ensure!(
        EPOCH.load(Ordering::Relaxed) == fork::epoch(),
        Unavailable,
        "MLX was started before a fork, and can't be used in the child"
    );
    Ok(())
}

impl Mlx {
    /// The registry calls this once, or again in a child that was forked in the middle of it.
    pub fn start(id: BackendId) -> Result<&'static Self> {
        fork::watch();
        _ = EPOCH.compare_exchange(0, fork::epoch(), Ordering::Relaxed, Ordering::Relaxed);
        check_process()?;
        // MLX's threads take their signal mask and float state from the thread that starts them.
        let mlx = signals::blocked(|| float_state::foreign(|| Self::load(id)))?;
        Ok(MLX.get_or_init(|| Box::new(mlx)))
    }

    fn load(id: BackendId) -> Result<Self> {
        // SAFETY: a process gets here once, and the table then goes behind the lock.
        let plugin = unsafe { Plugin::load() }?;
        let (is_gpu, memory) = (plugin.is_gpu, plugin.memory);
        let (version, stream) = (&plugin.version, if is_gpu { "gpu" } else { "cpu" });
        let device = plugin.device.to_string_lossy();
        env::log(format_args!("mlx: {device}, MLX {version}, on its {stream} stream"))?;
        let mlx = Self {
            id,
            description: Description {
                device: plugin.device.clone(),
                architecture: plugin.architecture.clone(),
                features: CString::new(format!("mlx-{version} {stream}-stream"))
                    .unwrap_or_default(),
                memory,
                wave: 0,
            },
            is_gpu,
            ledger: Ledger::new(memory, plugin.largest_buffer),
            store: Mutex::new(Store::new(Graph::new(plugin), memory)),
        };
        // A step on each stream starts their threads now, and shows that the device works.
        mlx.with_store(|store| {
            store.graph.count_to(2).astype(DType::F64).with_bytes(|_| ());
            store.finish();
        })?;
        Ok(mlx)
    }

    fn with_store<T: 'static>(&self, body: impl FnOnce(&Store) -> T) -> Result<T> {
        check_process()?;
        let store = self.store.lock().unwrap_or_else(PoisonError::into_inner);
        attempt(|| {
            if self.ledger.room().is_some_and(|room| store.graph.cached_bytes() > room) {
                store.graph.trim();
            }
            store.graph.scope(|| body(&store))
        })
    }
}

impl Allocator for Mlx {
    fn id(&self) -> BackendId {
        self.id
    }

    fn allocate(&self, bytes: usize) -> Result<Block> {
        check_process()?;
        self.ledger.add(bytes)
    }

    unsafe fn free(&self, block: Block) {
        self.ledger.remove(block);
        if check_process().is_ok() {
            self.store.lock().unwrap_or_else(PoisonError::into_inner).remove(block.address.addr());
        }
    }
}

impl Backend for Mlx {
    fn description(&self) -> &Description {
        &self.description
    }

    /// Metal has no f64. Beside a GPU it is declared only for making, moving and converting
    /// tensors, and for RoPE, whose positions and frequencies often have it.
    fn capability(&self, op: Op, dtypes: DTypeSet) -> Option<Capability> {
        use Op::*;
        let takes_f64 = !self.is_gpu
            || matches!(op, Cast | Copy | Concat | Full | Arange | Eye | Uniform | Normal | Rope);
        (has_kernel(op, elementwise::has) && (takes_f64 || !dtypes.contains(DType::F64)))
            .then_some(Capability { max_elements: MAX_ELEMENTS, feature: c"" })
    }

    fn upload(&self, data: &[u8], to: &Tensor) -> Result<()> {
        let dtype = to.dtype();
        let elements = to.storage().block.bytes / dtype.item_bytes() * dtype.item_elements();
        ensure!(
            elements <= MAX_ELEMENTS,
            Unsupported,
            "the tensor has {elements} elements, and mlx's limit is {MAX_ELEMENTS}"
        );
        if data.is_empty() {
            return Ok(());
        }
        let (mut dtype, shape) = host::held_as(dtype, &to.layout().shape);
        // MLX takes a bool to be 0 or 1, and we take any byte.
        if dtype == DType::Bool && data.iter().any(|&byte| byte > 1) {
            dtype = DType::U8;
        }
        self.with_store(|store| {
            store.pace();
            store.write(to, store.graph.copy_in(data, dtype, &shape));
        })
    }

    fn download(&self, from: &Tensor, data: &mut [u8]) -> Result<()> {
        if data.is_empty() {
            return Ok(());
        }
        self.with_store(|store| {
            let items = store.graph.scope(|| store.items(from).keep());
            store.start(Some(&items), true);
            store.graph.recall(&items).with_bytes(|bytes| data.copy_from_slice(bytes));
        })
    }

    fn execute(&self, job: Job) -> Result<()> {
        if let Primitive::TopK { axis, largest } = *job.primitive {
            return job.sort_and_take(axis, largest, |step| self.execute(step));
        }
        self.with_store(|store| {
            // First, so that a failure of earlier work leaves this job undone.
            store.pace();
            let write = |job: Job| store.write(job.results[0], jobs::build(store, job));
            match scatter::as_copy(store, job) {
                Some([from, to]) => write(Job::new(&Primitive::Cast, &[&from], &[&to])),
                None => write(job),
            }
        })
    }

    fn fuse(&self, program: &Program) -> Result<Option<Box<dyn Fused>>> {
        let taped = Taped::new(MLX.get().expect("it has started"), program)?;
        Ok(taped.map(|taped| Box::new(taped) as _))
    }

    fn synchronize(&self) -> Result<()> {
        self.with_store(Store::finish)
    }

    fn memory(&self) -> MemoryStats {
        self.ledger.stats(self.with_store(|store| store.graph.cached_bytes()).unwrap_or(0))
    }

    fn set_memory_limit(&self, bytes: usize) {
        self.ledger.set_limit(bytes);
    }

    fn trim(&self) {
        // Only a forked child fails, which has nothing of its own to give back.
        _ = self.with_store(Store::trim);
    }
}
