//! The CPU backend: the memory, threads and caches that the kernels of `crates/kernels` run with, and
//! the choice of a kernel for each job. `docs/cpu.md` describes the kernels.

mod attention;
mod fused;
mod kept;
mod maps;
mod memory;
mod pool;

use std::cell::OnceCell;
use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceBox;
use tenon_base::Strided;
use tenon_kernels::quant::{Direction, Panels};
use tenon_kernels::{self as kernels, Cap, Host, Machine, Task};

use self::maps::Maps;
use self::memory::Memory;
use self::pool::{MAX_THREADS, Pool};
use super::{Backend, Capability, Description, Fused, Job, MemoryStats, Op, Primitive, Program};
use super::{has_kernel, reduction_of};
use crate::error::{Error, Result, ensure, listed};
use crate::sys::{amx, cores, env, pages};
use crate::tensor::{Allocator, BackendId, Block, DTypeSet, Tensor, release_oldest_copy};

pub struct Cpu {
    description: Description,
    machine: Machine,
    maps: Maps,
    memory: Memory,
    pool: Pool,
    default_threads: usize,
}

/// Lends the one [`Cpu`]'s memory and pool to the kernels.
struct Lender;

// SAFETY: each method hands on to one that makes the same promises.
unsafe impl Host for Lender {
    fn allocate(&self, bytes: usize) -> Result<Block> {
        Cpu::get()?.allocate(bytes)
    }

    unsafe fn free(&self, block: Block) {
        // SAFETY: the caller's promise.
        unsafe { CPU.get().expect("it made the block").free(block) }
    }

    fn run(&self, threads: usize, cores: usize, count: usize, task: Task) -> Result<()> {
        Cpu::get()?.pool.run(threads, cores, count, task)
    }

    fn may_use_tiles(&self) -> bool {
        amx::is_permitted()
    }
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
        let valid = format!("one of {}", listed(Cap::names()));
        let cap = env::setting("TENON_CPU", &valid, Cap::named)?;
        let valid = format!("a whole number from 1 to {MAX_THREADS}");
        let chosen = env::setting("TENON_THREADS", &valid, |value| {
            value.parse().ok().filter(|n| (1..=MAX_THREADS).contains(n))
        })?;
        let cores = allowed_cores();
        let threads = chosen.unwrap_or(cores);
        let machine = Machine::new(&Lender, cap, threads, cores);
        let (device, tier, features) = machine.names();
        env::log(format_args!(
            "cpu: {device}, tier {}, threads {threads}",
            tier.to_string_lossy()
        ))?;
        Ok(Self {
            description: Description {
                device: CString::new(device).unwrap_or_default(),
                architecture: tier.into(),
                features: CString::new(features.join(" ")).unwrap_or_default(),
                memory: pages::installed(),
                wave: 0,
            },
            machine,
            maps: Maps::new(),
            memory: Memory::new()?,
            pool: Pool::default(),
            default_threads: threads,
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

    /// A `Matmul` or a `Linear`.
    #[inline]
    fn multiply(&self, product: &Primitive, x: &[&Tensor], result: &Strided) -> Result<()> {
        let (cpu, bias) = (&self.machine, x.get(2).map(|&bias| &**bias));
        match product {
            Primitive::Matmul => kernels::matmul(cpu, x[0], x[1], result),
            _ if x[1].dtype().is_quantized() => {
                let (backend, held) = (Self::get()?, OnceCell::new());
                kernels::quant_linear(cpu, x[0], x[1], bias, result, &|| {
                    let (copy, corner) = held.get_or_init(|| kept::kept(backend, x[1])).as_ref()?;
                    Some((copy, *corner))
                })
            }
            _ => kernels::linear(cpu, x[0], x[1], bias, result),
        }
    }

    pub fn threads(&self) -> usize {
        self.machine.threads()
    }

    /// Runs tasks `0..count` on the pool's threads, for work that is no op.
    pub fn share(&self, count: usize, task: &(dyn Fn(usize) + Sync)) -> Result<()> {
        self.machine.share(count, task)
    }

    /// 0 restores the default.
    pub fn set_threads(&self, threads: usize) -> Result<()> {
        ensure!(
            threads <= MAX_THREADS,
            Argument,
            "threads is {threads}; the limit is {MAX_THREADS}"
        );
        if threads > self.machine.cores.load(Relaxed) {
            // The host may have widened its affinity since.
            self.machine.cores.fetch_max(allowed_cores(), Relaxed);
        }
        self.machine
            .threads
            .store(if threads == 0 { self.default_threads } else { threads }, Relaxed);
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
        if let Some(panels) = Panels::of(&self.machine, to) {
            // SAFETY: the size was checked, and packing only reads the data.
            return unsafe {
                panels.transfer_all(&self.machine, Direction::Pack, data.as_ptr().cast_mut())
            };
        }
        // SAFETY: a dense tensor is that many bytes from its address.
        unsafe { to.address().copy_from(data.as_ptr(), data.len()) };
        Ok(())
    }

    fn download(&self, from: &Tensor, data: &mut [u8]) -> Result<()> {
        assert!(from.is_dense() && from.dense_bytes()? == data.len());
        if let Some(panels) = Panels::of(&self.machine, from) {
            // SAFETY: the size was checked.
            return unsafe {
                panels.transfer_all(&self.machine, Direction::Unpack, data.as_mut_ptr())
            };
        }
        // SAFETY: a dense tensor is that many bytes from its address.
        unsafe { from.address().copy_to(data.as_mut_ptr(), data.len()) };
        Ok(())
    }

    fn execute(&self, job: Job) -> Result<()> {
        use Primitive::*;
        let (cpu, x, result) = (&self.machine, job.inputs, &**job.results[0]);
        match *job.primitive {
            Fill(value) => kernels::fill(cpu, value, result),
            Arange { start, step } => kernels::arange(cpu, start, step, result),
            Random(random) => {
                // SAFETY: a seed is one element of 8 bytes.
                let read = |seed: &Tensor| unsafe { seed.address().cast::<u64>().read() };
                kernels::random(cpu, job.seeded(random, read), result)
            }
            Cast => kernels::cast(cpu, x[0], result),
            Map { op, working } => self.maps.run(cpu, op, working, x, result),
            Reduce { op, axes } => {
                let reduction = reduction_of(op).expect("the capability was checked");
                kernels::reduce(cpu, reduction, x[0], axes, result)
            }
            Cumsum { axis } => kernels::cumsum(cpu, x[0], axis, result),
            Argsort { axis, descending } => kernels::argsort(cpu, x[0], axis, descending, result),
            TopK { axis, largest } => job.sort_and_take(axis, largest, |step| self.execute(step)),
            Take { axis } => kernels::take(cpu, x[0], x[1], axis, result),
            TakeAlong { axis } => kernels::take_along(cpu, x[0], x[1], axis, result),
            Scatter { axis, adds: false } => kernels::scatter(cpu, x[0], x[1], x[2], axis, result),
            Scatter { axis, adds: true } => {
                kernels::scatter_add(cpu, x[0], x[1], x[2], axis, result)
            }
            Matmul | Linear => self.multiply(job.primitive, x, result),
            Softmax { axis, log } => kernels::softmax(cpu, x[0], axis, log, result),
            Norm { epsilon, centered, has_weight } => {
                kernels::norm(cpu, job.norm(epsilon, centered, has_weight).dereferenced(), result)
            }
            Rope { rotation, has_positions } => {
                kernels::rope(cpu, job.rope(rotation, has_positions).dereferenced(), result)
            }
            Attention { scale, causal, has_mask } => {
                self.attend(job.attention(scale, causal, has_mask), job.results[0])
            }
        }
    }

    fn fuse(&self, program: &Program) -> Result<Option<Box<dyn Fused>>> {
        Ok(fused::fuse(Self::get()?, program))
    }

    fn pack(&self, w: &Tensor) -> Result<Option<Tensor>> {
        kept::pack(Self::get()?, w)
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
