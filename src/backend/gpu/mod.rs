//! The backend for AMD and NVIDIA GPUs. `docs/gpu.md` describes it.
//!
//! A job becomes launches of kernels, which are compiled from `kernels/` at their first use, and
//! queued on the device's one stream. Only `driver` knows the vendors apart.

#![cfg_attr(not(all(feature = "rocm", feature = "cuda")), allow(dead_code, unused_imports))]

mod driver;
mod fault;
mod instructions;
mod jobs;
mod kernel;
mod lineage;
mod memory;
mod pinned;
mod queue;
mod replay;
mod source;
mod staging;
mod streams;
mod walk;

use std::ffi::CString;
use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

pub use self::driver::Vendor;
use self::driver::{Compiler, Device, Driver, Graphs};
use self::instructions::Instructions;
use self::kernel::Kernels;
use self::lineage::Region;
use self::memory::Memory;
use self::queue::{Queue, Session, observed};
use self::replay::{Arenas, FEWEST_STEPS, Replays};
use super::{
    Backend, Capability, Description, Fused, Job, MemoryStats, Op, Program, Replayer, Streams,
    has_kernel,
};
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::sys::env;
use crate::sys::float_state::foreign;
use crate::tensor::{Allocator, BackendId, Block, DType, DTypeSet, Storage, Tensor};

/// The most that products and attention may use. `TENON_GPU` lowers it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    /// Our kernels, with no matrix instructions.
    Portable,
    /// Our kernels, on the device's matrix instructions.
    Matrix,
    /// The vendor's BLAS too, where it is installed.
    Blas,
}

pub struct Gpu {
    id: BackendId,
    /// Its number among the vendor's devices.
    index: i32,
    this: OnceLock<&'static Self>,
    description: Description,
    device: Device,
    level: Level,
    instructions: Option<Instructions>,
    driver: &'static Driver,
    compiler: Compiler,
    /// Made at the first work, since a context takes time and device memory that a host which only
    /// lists the devices shouldn't pay.
    session: OnceLock<Session>,
    opening: Mutex<()>,
    kernels: Kernels,
    memory: Memory,
    jobs: jobs::State,
    /// `None` if no run may become a device graph.
    graphs: Option<Graphs>,
    arenas: Arenas,
    /// The threads that have an observer. While there is none, no call touches thread-local data.
    observers: AtomicUsize,
}

/// Our locks guard caches, which a panic leaves usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Logs a failure.
fn note(error: &Error) {
    env::note(format_args!("gpu: {}", error.message()));
}

impl Gpu {
    pub fn start(vendor: Vendor, id: BackendId, index: usize) -> Result<&'static Self> {
        let (driver, index) = (vendor.driver()?, index as i32);
        driver.check_process()?;
        let level =
            env::setting("TENON_GPU", "one of portable, matrix, blas", |value| match value {
                "portable" => Some(Level::Portable),
                "matrix" => Some(Level::Matrix),
                "blas" => Some(Level::Blas),
                _ => None,
            })?;
        let level = level.unwrap_or(Level::Blas);
        let device = foreign(|| driver.platform.describe(driver, index))?;
        let Device { name, architecture, wave, .. } = &device;
        ensure!(matches!(wave, 32 | 64), Unavailable, "{name} has waves of {wave}, not 32 or 64");
        let compiler = foreign(|| driver.platform.compiler(driver, &device))?;
        env::log(format_args!("gpu: {name}, {architecture}, wave {wave}, {}", compiler.identity))?;

        let instructions = Instructions::of(&device, level);
        let memory = Memory::new()?;
        let replays = env::switch("TENON_GPU_GRAPHS")?.unwrap_or(true) && memory.is_pooled;
        let c_text = |text: &str| CString::new(text).unwrap_or_default();
        let gpu: &'static Self = Box::leak(Box::new(Self {
            id,
            index,
            this: OnceLock::new(),
            description: Description {
                device: c_text(name),
                architecture: c_text(architecture),
                features: instructions.map_or(c"", Instructions::feature).into(),
                memory: device.memory,
                wave: device.wave,
            },
            device,
            level,
            instructions,
            driver,
            compiler,
            session: OnceLock::new(),
            opening: Mutex::default(),
            kernels: Kernels::default(),
            memory,
            jobs: jobs::State::default(),
            graphs: Graphs::of(driver, vendor).filter(|_| replays),
            arenas: Arenas::default(),
            observers: AtomicUsize::new(0),
        }));
        Ok(gpu.this.get_or_init(|| gpu))
    }

    /// Runs `body` with this device current on the thread, and then puts back the host's own.
    #[inline]
    fn with_queue<T>(&self, body: impl FnOnce(&Queue) -> Result<T>) -> Result<T> {
        self.driver.check_process()?;
        foreign(|| body(&Queue::enter(self.this.get().expect("set at the start"))?))
    }

    #[inline]
    fn allocate_block(&self, bytes: usize) -> Result<Block> {
        self.memory.reuse(bytes).map_or_else(|| self.allocate_anew(bytes), Ok)
    }

    fn allocate_anew(&self, bytes: usize) -> Result<Block> {
        match self.with_queue(|_| self.memory.allocate(self.driver, bytes, self.device.memory)) {
            Err(error) if error.kind() == ErrorKind::Memory && self.arenas.release() => {
                self.allocate_block(bytes)
            }
            outcome => outcome,
        }
    }

    #[inline]
    fn free_block(&self, block: Block) {
        if !self.driver.is_inherited() {
            self.memory.keep(block);
            if !self.memory.is_pooled {
                self.release_cache();
            }
        }
    }

    fn release_cache(&self) {
        if self.session.get().is_some() {
            // After a device fault there is nothing to give back, and the next op reports it.
            let _ = self.with_queue(|_| {
                self.memory.release(self.driver);
                Ok(())
            });
        }
    }
}

impl Allocator for Gpu {
    fn id(&self) -> BackendId {
        self.id
    }

    fn allocate(&self, bytes: usize) -> Result<Block> {
        self.driver.check_process()?;
        observed(self, |it| it.allocate(bytes)).unwrap_or_else(|| self.allocate_block(bytes))
    }

    unsafe fn free(&self, block: Block) {
        if observed(self, |it| it.take_back(block)) != Some(true) {
            self.free_block(block);
        }
    }

    fn vouch_for(&self, storage: &Storage, tells: bool) -> Result<()> {
        match self.session.get().is_some_and(|session| session.lineage.doubts(storage)) {
            true => self.with_queue(|queue| queue.vouch_for(|| Region::all_of(storage), tells)),
            false => Ok(()),
        }
    }
}

impl Backend for Gpu {
    fn description(&self) -> &Description {
        &self.description
    }

    /// Kernels count in 64 bits, so the limit is the most elements that the device's memory holds in
    /// the narrowest of the dtypes.
    fn capability(&self, op: Op, dtypes: DTypeSet) -> Option<Capability> {
        if !has_kernel(op, |op| source::map_kernel(op).is_some()) {
            return None;
        }
        let held = dtypes
            .iter()
            .map(|dtype| self.device.memory / dtype.item_bytes() * dtype.item_elements());
        let is_one_half =
            [DType::F16, DType::Bf16].map(|it| DTypeSet::default().with(it)).contains(&dtypes);
        let multiplies_halves =
            is_one_half && matches!(op, Op::Matmul | Op::Linear | Op::Attention);
        let feature =
            self.instructions.filter(|_| multiplies_halves).map_or(c"", Instructions::feature);
        Some(Capability { max_elements: held.max()?, feature })
    }

    fn upload(&self, data: &[u8], to: &Tensor) -> Result<()> {
        self.with_queue(|queue| queue.upload(data, to))
    }

    fn download(&self, from: &Tensor, data: &mut [u8]) -> Result<()> {
        self.with_queue(|queue| queue.download(from, data))
    }

    fn execute(&self, job: Job) -> Result<()> {
        self.with_queue(|queue| queue.write(job.inputs, job.results, || jobs::run(queue, job)))
    }

    fn fuse(&self, program: &Program) -> Result<Option<Box<dyn Fused>>> {
        self.with_queue(|queue| jobs::fuse(queue, program))
    }

    fn replayer(&self, steps: usize) -> Option<Box<dyn Replayer>> {
        let calls = self.graphs.filter(|_| steps >= FEWEST_STEPS)?;
        Some(Box::new(Replays::new(self.this.get()?, calls)))
    }

    fn is_idle(&self) -> bool {
        // SAFETY: the stream is live.
        let query = |queue: &Queue| Ok(unsafe { (self.driver.table.query_stream)(queue.stream()) });
        self.session.get().is_none() || self.with_queue(query).ok() != Some(driver::NOT_READY)
    }

    fn synchronize(&self) -> Result<()> {
        if self.session.get().is_none() {
            return Ok(());
        }
        self.with_queue(Queue::finish)
    }

    fn streams(&self) -> Option<&dyn Streams> {
        Some(self)
    }

    fn memory(&self) -> MemoryStats {
        if self.driver.is_inherited() { MemoryStats::default() } else { self.memory.stats() }
    }

    fn set_memory_limit(&self, bytes: usize) {
        if !self.driver.is_inherited() && self.memory.set_limit(bytes) {
            self.release_cache();
        }
    }

    fn trim(&self) {
        if !self.driver.is_inherited() {
            self.arenas.release();
            self.release_cache();
            self.memory.restart_peak();
        }
    }
}
