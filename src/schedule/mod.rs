//! The `auto` backend, which runs each job on the CPU or a GPU. `docs/scheduler.md` describes it.
//!
//! It measures both once, prices each job on each side together with the moves that it would need,
//! and keeps track of which side has each tensor's values.

/// cbindgen:ignore
mod account;
/// cbindgen:ignore
mod calibrate;
mod choices;
/// cbindgen:ignore
mod choose;
/// cbindgen:ignore
mod controls;
/// cbindgen:ignore
mod copies;
/// cbindgen:ignore
mod cut;
/// cbindgen:ignore
mod device;
/// cbindgen:ignore
mod fused;
/// cbindgen:ignore
mod group;
/// cbindgen:ignore
mod host_access;
/// cbindgen:ignore
mod log;
/// cbindgen:ignore
mod needs;
/// cbindgen:ignore
mod order;
/// cbindgen:ignore
mod outline;
/// cbindgen:ignore
mod place;
/// cbindgen:ignore
mod placer;
/// cbindgen:ignore
mod rates;
/// cbindgen:ignore
mod report;
/// cbindgen:ignore
mod run;
/// cbindgen:ignore
mod split;
/// cbindgen:ignore
mod task;
/// cbindgen:ignore
mod watch;
/// cbindgen:ignore
mod work;

use std::ffi::CString;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use once_cell::race::OnceBox;

pub use self::account::Account;
pub use self::choices::{Reason, Strategy};
use self::device::Device;
use self::fused::Scheduled;
use self::group::Group;
use self::log::Log;
pub use self::log::Side;
pub use self::outline::{Demand, Origin};
pub use self::placer::{Following, Placer};
use self::rates::Rates;
pub use self::rates::Summary;
use self::report::Names;
use self::task::Task;
use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Capability, Description, Fused, Job, MemoryStats, Op, Program};
use crate::error::Result;
use crate::sys::env;
use crate::sys::fork::CacheLock;
use crate::tensor::{Allocator, BackendId, Block, DTypeSet, Residence, Tensor};

/// Its tensors' own memory is the CPU's, so the CPU runs jobs on them as they are.
pub struct Auto {
    description: Description,
    names: Names,
    cpu: &'static Cpu,
    device: Option<Device>,
    /// A [`Strategy`].
    strategy: AtomicU8,
    /// For each [`Side`].
    rates: [Rates; 2],
    /// For each side, the CPU's thread count when its rates were measured: see `controls.rs`.
    rated_at: [AtomicUsize; 2],
    calibrating: CacheLock<()>,
    log: &'static Log,
    is_profiling: AtomicBool,
    /// Whether `TENON_LOG` is on.
    explains: bool,
    started: Instant,
}

/// cbindgen:ignore
static AUTO: OnceBox<Auto> = OnceBox::new();

impl Auto {
    /// `gpu` is the one to use, with its name.
    pub fn start(gpu: Option<(&'static dyn Backend, &'static str)>) -> Result<&'static Self> {
        AUTO.get_or_try_init(|| Self::new(gpu).map(Box::new))
    }

    /// The only one, which has been started.
    pub fn get() -> &'static Self {
        AUTO.get().expect("it has started")
    }

    fn new(gpu: Option<(&'static dyn Backend, &'static str)>) -> Result<Self> {
        let (cpu, log) = (Cpu::get()?, &*Box::leak(Box::default()));
        let joined = |part: fn(&Description) -> &CString| {
            let mut text = part(cpu.description()).as_bytes().to_vec();
            if let Some((gpu, _)) = gpu {
                text.extend([b" + ", part(gpu.description()).as_bytes()].concat());
            }
            CString::new(text).expect("neither part has a NUL")
        };
        Ok(Self {
            description: Description {
                device: joined(|it| &it.device),
                architecture: joined(|it| &it.architecture),
                features: CString::default(),
                memory: cpu.description().memory,
                wave: 0,
            },
            names: ["cpu", gpu.map_or("gpu", |gpu| gpu.1)],
            cpu,
            device: gpu.map(|(gpu, _)| Device::new(gpu, log)),
            strategy: AtomicU8::new(Strategy::Automatic as u8),
            rates: Default::default(),
            rated_at: Default::default(),
            calibrating: CacheLock::default(),
            log,
            is_profiling: AtomicBool::new(false),
            explains: env::switch("TENON_LOG")?.unwrap_or(false),
            started: Instant::now(),
        })
    }

    /// Whether each decision has to be timed or spelt out.
    #[inline]
    fn is_watched(&self) -> bool {
        self.explains || self.is_profiling.load(Relaxed)
    }
}

impl Allocator for Auto {
    fn id(&self) -> BackendId {
        BackendId::AUTO
    }

    /// A large block costs nothing until it is touched, and having it means that an eviction never
    /// needs memory.
    fn allocate(&self, bytes: usize) -> Result<Block> {
        self.cpu.allocate(bytes)
    }

    unsafe fn free(&self, block: Block) {
        // SAFETY: the caller's promise.
        unsafe { self.cpu.free(block) }
    }
}

impl Backend for Auto {
    fn description(&self) -> &Description {
        &self.description
    }

    #[inline]
    fn capability(&self, op: Op, dtypes: DTypeSet) -> Option<Capability> {
        match &self.device {
            Some(device) if self.strategy() == Strategy::GpuOnly => {
                device.gpu().capability(op, dtypes)
            }
            _ => self.cpu.capability(op, dtypes),
        }
    }

    fn upload(&self, data: &[u8], to: &Tensor) -> Result<()> {
        match &self.device {
            Some(device) => self.write(device, data, to),
            None => self.cpu.upload(data, to),
        }
    }

    fn download(&self, from: &Tensor, data: &mut [u8]) -> Result<()> {
        match &self.device {
            Some(device) => self.read(device, from, data),
            None => self.cpu.download(from, data),
        }
    }

    fn adopt(&self, x: Tensor) -> Tensor {
        x.storage().residence.mark(Residence::WRITTEN, 0);
        x.handed_to(BackendId::AUTO)
    }

    fn execute(&self, job: Job) -> Result<()> {
        self.place(Task::of(job)).map(drop)
    }

    fn fuse(&self, program: &Program) -> Result<Option<Box<dyn Fused>>> {
        let group = Group::new(program, self.cpu, self.device.as_ref().map(Device::gpu))?;
        let is_fused = Side::BOTH.into_iter().any(|side| group.on(side).is_some());
        Ok(is_fused.then(|| Box::new(Scheduled::new(Self::get(), group)) as _))
    }

    /// Beside a GPU a weight stays plain, since it may move there.
    fn pack(&self, w: &Tensor) -> Result<Option<Tensor>> {
        let packed = if self.device.is_none() { self.cpu.pack(w)? } else { None };
        Ok(packed.map(|packed| self.adopt(packed)))
    }

    fn synchronize(&self) -> Result<()> {
        self.device.as_ref().map_or(Ok(()), Device::synchronize)
    }

    fn memory(&self) -> MemoryStats {
        self.cpu.memory()
    }

    fn set_memory_limit(&self, bytes: usize) {
        self.cpu.set_memory_limit(bytes);
    }

    fn trim(&self) {
        self.cpu.trim();
        if let Some(device) = &self.device {
            device.copies.trim();
            device.gpu().trim();
        }
    }
}
