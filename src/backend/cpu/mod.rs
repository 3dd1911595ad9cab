//! The CPU backend. `docs/cpu.md` describes its tiers and kernels.

mod attention;
mod cast;
mod copy;
mod element;
mod elementwise;
mod gemm;
mod generate;
mod grid;
mod hardware;
mod headroom;
mod index;
mod lines;
mod memory;
mod norm;
mod parallel;
mod pool;
mod positions;
pub(super) mod quant;
mod reduce;
mod rope;
mod scan;
mod scatter;
mod simd;
mod softmax;
mod tier;
mod tiles;
mod walk;
mod writer;

use std::ffi::CString;
use std::sync::atomic::{AtomicUsize, Ordering};

use once_cell::race::OnceBox;

pub use self::generate::uniform_ceiling;
use self::hardware::Hardware;
use self::memory::Memory;
use self::pool::{MAX_THREADS, Pool};
use self::quant::{Direction, Panels};
use self::tier::Tier;
use super::{Backend, Capability, Description, Job, MemoryStats, Op, Primitive, has_kernel};
use crate::error::{Error, Result, ensure};
use crate::sys::{cores, env, pages};
use crate::tensor::{Allocator, BackendId, Block, DTypeSet, Tensor, release_oldest_copy};

pub struct Cpu {
    description: Description,
    tier: Tier,
    hardware: Hardware,
    maps: elementwise::Maps,
    memory: Memory,
    pool: Pool,
    threads: AtomicUsize,
    default_threads: usize,
    /// The most threads that can run at once. More would only take turns, so they are not started.
    cores: AtomicUsize,
}

fn allowed_cores() -> usize {
    cores::count().min(MAX_THREADS)
}

static CPU: OnceBox<Cpu> = OnceBox::new();

impl Cpu {
    pub fn get() -> Result<&'static Self> {
        CPU.get_or_try_init(|| Self::start().map(Box::new))
    }

    fn start() -> Result<Self> {
        let hardware = hardware::detect();
        let (tier, level) = Tier::detect(&hardware)?;
        let valid = format!("a whole number from 1 to {MAX_THREADS}");
        let chosen = env::setting("TENON_THREADS", &valid, |value| {
            value.parse().ok().filter(|n| (1..=MAX_THREADS).contains(n))
        })?;
        let cores = allowed_cores();
        let threads = chosen.unwrap_or(cores);
        env::log(format_args!(
            "cpu: {}, tier {}, threads {threads}",
            hardware.name,
            level.name.to_string_lossy()
        ))?;
        Ok(Self {
            description: Description {
                device: CString::new(&*hardware.name).unwrap_or_default(),
                architecture: level.name.into(),
                features: CString::new(level.features.join(" ")).unwrap_or_default(),
                memory: pages::installed(),
                wave: 0,
            },
            tier,
            hardware,
            maps: elementwise::Maps::new(),
            memory: Memory::new()?,
            pool: Pool::default(),
            threads: AtomicUsize::new(threads),
            default_threads: threads,
            cores: AtomicUsize::new(cores),
        })
    }

    #[cold]
    fn allocate_in_place_of_copies(&self, bytes: usize, mut error: Error) -> Result<Block> {
        while release_oldest_copy() {
            match self.memory.allocate(bytes) {
                Ok(block) => return Ok(block),
                Err(again) => error = again,
            }
        }
        Err(error)
    }

    pub fn threads(&self) -> usize {
        self.threads.load(Ordering::Relaxed)
    }

    /// Runs tasks `0..count` on the pool's threads, for work that is no op.
    pub fn share(&'static self, count: usize, task: &(dyn Fn(usize) + Sync)) -> Result<()> {
        self.tasks(self.threads(), count, 0, &|number, _| task(number))
    }

    /// 0 restores the default.
    pub fn set_threads(&self, threads: usize) -> Result<()> {
        ensure!(
            threads <= MAX_THREADS,
            Argument,
            "threads is {threads}; the limit is {MAX_THREADS}"
        );
        if threads > self.cores.load(Ordering::Relaxed) {
            // The host may have widened its affinity since.
            self.cores.fetch_max(allowed_cores(), Ordering::Relaxed);
        }
        self.threads
            .store(if threads == 0 { self.default_threads } else { threads }, Ordering::Relaxed);
        Ok(())
    }
}

impl Allocator for Cpu {
    fn id(&self) -> BackendId {
        BackendId::CPU
    }

    fn allocate(&self, bytes: usize) -> Result<Block> {
        self.memory.allocate(bytes).or_else(|error| self.allocate_in_place_of_copies(bytes, error))
    }

    unsafe fn free(&self, block: Block) {
        // SAFETY: the caller's promise.
        unsafe { self.memory.free(block) }
    }
}

impl Backend for Cpu {
    fn description(&self) -> &Description {
        &self.description
    }

    /// Every tier has the same kernels, for every dtype that the op table allows.
    #[inline]
    fn capability(&self, op: Op, _: DTypeSet) -> Option<Capability> {
        let terms = Capability { max_elements: usize::MAX, feature: c"" };
        has_kernel(op, |op| self.maps.has(op)).then_some(terms)
    }

    fn upload(&self, data: &[u8], to: &Tensor) -> Result<()> {
        assert!(to.is_dense() && to.dense_bytes()? == data.len());
        if let Some(panels) = Panels::of(self, to) {
            // SAFETY: the size was checked, and packing only reads the data.
            return unsafe {
                panels.transfer_all(Self::get()?, Direction::Pack, data.as_ptr().cast_mut())
            };
        }
        // SAFETY: a dense tensor is that many bytes from its address.
        unsafe { to.address().copy_from(data.as_ptr(), data.len()) };
        Ok(())
    }

    fn download(&self, from: &Tensor, data: &mut [u8]) -> Result<()> {
        assert!(from.is_dense() && from.dense_bytes()? == data.len());
        if let Some(panels) = Panels::of(self, from) {
            // SAFETY: the size was checked.
            return unsafe {
                panels.transfer_all(Self::get()?, Direction::Unpack, data.as_mut_ptr())
            };
        }
        // SAFETY: a dense tensor is that many bytes from its address.
        unsafe { from.address().copy_to(data.as_mut_ptr(), data.len()) };
        Ok(())
    }

    fn execute(&self, job: Job) -> Result<()> {
        use Primitive::*;
        // Kernels allocate tensors, which hold their allocator for as long as they like.
        let (cpu, x, result) = (Self::get()?, job.inputs, job.results[0]);
        match *job.primitive {
            Fill(value) => generate::fill(cpu, value, result),
            Arange { start, step } => generate::arange(cpu, start, step, result),
            Random(random) => generate::random(cpu, random, result),
            Cast => cast::cast(cpu, x[0], result),
            Map { op, working } => elementwise::map(cpu, op, working, x, result),
            Reduce { op, axes } => reduce::reduce(cpu, op, x[0], axes, result),
            Cumsum { axis } => scan::cumsum(cpu, x[0], axis, result),
            Argsort { axis, descending } => scan::argsort(cpu, x[0], axis, descending, result),
            TopK { axis, largest } => job.sort_and_take(axis, largest, |step| self.execute(step)),
            Take { axis } => index::take(cpu, x[0], x[1], axis, result),
            TakeAlong { axis } => index::take_along(cpu, x[0], x[1], axis, result),
            Scatter { axis, adds: false } => scatter::scatter(cpu, x[0], x[1], x[2], axis, result),
            Scatter { axis, adds: true } => {
                scatter::scatter_add(cpu, x[0], x[1], x[2], axis, result)
            }
            Matmul => gemm::matmul(cpu, x[0], x[1], result),
            Linear if x[1].dtype().is_quantized() => {
                quant::linear(cpu, x[0], x[1], x.get(2).copied(), result)
            }
            Linear => gemm::linear(cpu, x[0], x[1], x.get(2).copied(), result),
            Softmax { axis, log } => softmax::softmax(cpu, x[0], axis, log, result),
            Norm { epsilon, centered, has_weight } => {
                norm::norm(cpu, job.norm(epsilon, centered, has_weight), result)
            }
            Rope { rotation, has_positions } => {
                rope::rope(cpu, job.rope(rotation, has_positions), result)
            }
            Attention { scale, causal } => {
                attention::attention(cpu, job.attention(scale, causal), result)
            }
        }
    }

    fn pack(&self, w: &Tensor) -> Result<Option<Tensor>> {
        quant::pack(Self::get()?, w)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn memory(&self) -> MemoryStats {
        self.memory.stats()
    }

    fn set_memory_limit(&self, bytes: usize) {
        self.memory.set_limit(bytes);
        while bytes != 0 && self.memory.stats().in_use > bytes && release_oldest_copy() {}
    }

    fn trim(&self) {
        while release_oldest_copy() {}
        self.memory.trim();
    }
}
