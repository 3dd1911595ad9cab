//! A vendor's driver and compiler, found and loaded at run time.
//!
//! HIP and CUDA have nearly the same calls, which `table` holds. [`Platform`] has the few that differ.

pub mod blas;
mod compiler;
#[cfg(feature = "cuda")]
mod cuda;
mod graphs;
#[cfg(feature = "rocm")]
mod hip;
mod places;
mod table;
mod trial;

use std::ffi::{c_int, c_void};

use once_cell::race::OnceBox;

pub use self::compiler::Compiler;
pub use self::graphs::{DeviceGraph, Graphs};
pub use self::table::*;
use crate::error::{Error, Result, error};
use crate::sys::float_state::foreign;
use crate::sys::library::Library;
use crate::sys::{fork, signals};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Amd,
    Nvidia,
}

/// What kernels and their launches depend on.
pub struct Device {
    pub vendor: Vendor,
    pub name: String,
    /// As the compiler takes it: "gfx90a" or "sm_90".
    pub architecture: String,
    pub memory: usize,
    pub wave: usize,
    /// Compute units, or multiprocessors.
    pub units: usize,
    /// The most shared memory that one block can have.
    pub shared_bytes: usize,
}

impl Device {
    /// 90 for sm_90.
    pub fn sm_number(&self) -> Option<u32> {
        self.architecture.strip_prefix("sm_")?.parse().ok()
    }
}

/// Where the two drivers differ.
pub trait Platform: Send + Sync {
    /// The driver's own words for a status.
    fn explain(&self, status: Status) -> String;

    /// Clears any trace of a failed call that the host's own GPU code would take for its own.
    fn forget_failure(&self) {}

    fn describe(&self, driver: &Driver, index: c_int) -> Result<Device>;

    /// One that knows the device's architecture, and whose code this driver loads.
    fn compiler(&self, driver: &Driver, device: &Device) -> Result<Compiler>;

    /// What [`enter`](Self::enter) takes for this device. It is shared with the host's own code.
    fn context(&self, driver: &Driver, index: c_int) -> Result<Handle>;

    /// Makes a context current on this thread, and returns the one that was.
    fn enter(&self, driver: &Driver, context: Handle) -> Result<Handle>;

    /// Lets a kernel have up to `bytes` of dynamic shared memory.
    fn allow_shared(&self, driver: &Driver, function: Handle, bytes: usize) -> Result<()>;

    /// Launches a kernel that may start before the one ahead of it in the stream has ended. `None` if
    /// the driver has no such launch.
    ///
    /// # Safety
    /// As for the table's `launch`.
    unsafe fn launch_early(&self, _launch: &Launch) -> Option<Status> {
        None
    }

    /// `None` if the driver has no such maps, or refuses this one.
    fn tensor_map(&self, _boxes: &Boxes) -> Option<TensorMap> {
        None
    }
}

/// A `CUtensorMap`, from which a kernel's bulk copies learn how a tensor lies.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct TensorMap([u64; 16]);

/// Three or four axes of 2 or 4-byte items, to be copied in boxes of `runs` runs of 128 bytes, swizzled.
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub struct Boxes {
    pub data: Address,
    pub item_bytes: usize,
    pub rank: u32,
    /// From the fastest axis.
    pub sizes: [u64; 4],
    /// In bytes, along the others.
    pub steps: [u64; 3],
    pub runs: u32,
}

pub struct Launch {
    pub function: Handle,
    pub blocks: [u32; 3],
    pub threads: u32,
    pub shared_bytes: u32,
    pub stream: Handle,
    pub arguments: *mut *const c_void,
}

pub struct Driver {
    pub table: Table,
    pub platform: Box<dyn Platform>,
    pub library: Library,
    /// As the vendor numbers it.
    pub version: c_int,
    pub devices: usize,
    /// The fork epoch in which it started.
    epoch: u32,
}

/// Calls a function of the driver's table, and turns a failure into an error that says what we were
/// doing. The caller answers for the arguments.
macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr),*), $doing:expr) => {{
        let driver: &$crate::backend::gpu::driver::Driver = $driver;
        driver.check((driver.table.$function)($($argument),*), $doing)
    }};
}
pub(super) use call;

impl Driver {
    /// The driver with no devices yet: see [`count_devices`](Self::count_devices).
    fn new(table: Table, platform: Box<dyn Platform>, library: Library) -> Self {
        let mut version = 0;
        // SAFETY: it writes one int, which stays 0 if it fails.
        unsafe { (table.version)(&mut version) };
        Self { table, platform, library, version, devices: 0, epoch: fork::epoch() }
    }

    /// Starts the driver, and returns its status.
    fn count_devices(&mut self) -> Status {
        let mut count = 0;
        // SAFETY: the second writes one int.
        let status = unsafe {
            match (self.table.init)(0) {
                0 => (self.table.device_count)(&mut count),
                failure => failure,
            }
        };
        self.devices = if status == 0 { count.try_into().unwrap_or(0) } else { 0 };
        status
    }

    #[inline]
    pub fn check(&self, status: Status, doing: &str) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(self.failure(status, doing)) }
    }

    #[cold]
    fn failure(&self, status: Status, doing: &str) -> Error {
        self.platform.forget_failure();
        let why = self.platform.explain(status);
        match status {
            OUT_OF_MEMORY => error!(Memory, "the GPU's driver had no memory for {doing}: {why}"),
            _ => error!(Device, "the GPU's driver failed while {doing}: {why} (error {status})"),
        }
    }

    fn attribute(&self, number: c_int, device: c_int) -> Result<usize> {
        let mut value = 0;
        // SAFETY: it writes one int.
        unsafe { call!(self, attribute(&mut value, number, device), "describing a device") }?;
        Ok(value.try_into().unwrap_or(0))
    }

    fn memory(&self, device: c_int) -> Result<usize> {
        let mut bytes = 0;
        // SAFETY: it writes one size.
        unsafe { call!(self, total_memory(&mut bytes, device), "describing a device") }?;
        Ok(bytes)
    }

    /// Neither driver survives a fork: its threads are gone, and its locks may be held.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.epoch != fork::epoch()
    }

    #[inline]
    pub fn check_process(&self) -> Result<()> {
        match self.is_inherited() {
            false => Ok(()),
            true => {
                Err(error!(Unavailable, "a GPU can't be used after a fork if the parent used it"))
            }
        }
    }
}

impl Vendor {
    /// The driver, if it has a device.
    pub fn driver(self) -> Result<&'static Driver> {
        static DRIVERS: [OnceBox<Result<Driver>>; 2] = [const { OnceBox::new() }; 2];
        // The threads that a driver starts must get neither the host's signals nor its traps.
        let load = || Box::new(signals::blocked(|| foreign(|| self.load())));
        DRIVERS[self as usize].get_or_init(load).as_ref().map_err(Error::clone)
    }

    pub fn devices(self) -> usize {
        self.driver().map_or(0, |driver| driver.devices)
    }

    fn load(self) -> Result<Driver> {
        match self {
            #[cfg(feature = "rocm")]
            Self::Amd => hip::load(),
            #[cfg(feature = "cuda")]
            Self::Nvidia => cuda::load(),
            #[allow(unreachable_patterns)]
            _ => {
                let feature = if self == Self::Amd { "rocm" } else { "cuda" };
                Err(error!(Unavailable, "this build of Tenon lacks the Cargo feature `{feature}`"))
            }
        }
    }
}

/// The first of `candidates` that `accept` takes. Failing that, the error gives the first one's
/// fault, or says that `name` was not found, and then the `remedy`.
fn first_usable<T>(
    candidates: impl Iterator<Item = std::result::Result<Library, String>>,
    accept: impl Fn(Library) -> std::result::Result<T, String>,
    name: &str,
    remedy: &str,
) -> Result<T> {
    let mut fault = None;
    for candidate in candidates {
        match candidate.and_then(&accept) {
            Ok(accepted) => return Ok(accepted),
            Err(why) => fault = fault.or(Some(why)),
        }
    }
    let fault = fault.unwrap_or_else(|| format!("{name} was not found"));
    Err(error!(Unavailable, "{fault}; {remedy}"))
}

/// The text in a buffer that C has filled.
fn text_in(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
