//! Every backend by name, each started at its first use and then kept for good.

use std::ffi::CString;

use once_cell::race::OnceBox;

use crate::backend::gpu::{Gpu, Vendor};
use crate::backend::{Backend, BackendKind, cpu};
use crate::error::{Error, ErrorKind, Result, ensure, error, listed, quoted};
use crate::schedule::Auto;
use crate::sys::env;
use crate::sys::fork::CacheLock;
use crate::tensor::BackendId;

/// The devices of one kind.
struct Family {
    name: &'static str,
    kind: BackendKind,
    /// How many the machine has, usable or not. The first has an entry even where there are none.
    devices: fn() -> usize,
    /// Called once for each device, with its id and its index in the family.
    start: fn(BackendId, usize) -> Result<&'static dyn Backend>,
}

const FAMILIES: [Family; 5] = [
    Family {
        name: "cpu",
        kind: BackendKind::Cpu,
        devices: || 1,
        start: |_, _| Ok(cpu::Cpu::get()?),
    },
    Family {
        name: "hip",
        kind: BackendKind::Hip,
        devices: || Vendor::Amd.devices(),
        start: |id, index| Ok(Gpu::start(Vendor::Amd, id, index)?),
    },
    Family {
        name: "cuda",
        kind: BackendKind::Cuda,
        devices: || Vendor::Nvidia.devices(),
        start: |id, index| Ok(Gpu::start(Vendor::Nvidia, id, index)?),
    },
    Family {
        name: "mlx",
        kind: BackendKind::Mlx,
        devices: || 1,
        #[cfg(feature = "mlx")]
        start: |id, _| Ok(crate::backend::mlx::Mlx::start(id)?),
        #[cfg(not(feature = "mlx"))]
        start: |_, _| Err(error!(Unavailable, "this libtenon lacks the Cargo feature `mlx`")),
    },
    Family {
        name: "auto",
        kind: BackendKind::Auto,
        devices: || 1,
        start: |_, _| Ok(start_auto()?),
    },
];

/// The most devices of one family.
const DEVICES: usize = 64;

/// A [`BackendId`] is less than this.
/// cbindgen:ignore
pub const IDS: usize = FAMILIES.len() * DEVICES;

const _: () = assert!(matches!(FAMILIES[BackendId::AUTO.0 / DEVICES].kind, BackendKind::Auto));

/// Why a backend can't be used.
pub struct Unusable {
    error: Error,
    pub reason: CString,
}

type Started = std::result::Result<&'static dyn Backend, Unusable>;

pub struct Entry {
    id: BackendId,
    pub name: CString,
    starting: CacheLock<()>,
    started: OnceBox<Started>,
}

static ENTRIES: [OnceBox<Entry>; IDS] = [const { OnceBox::new() }; IDS];

impl Entry {
    #[inline]
    pub fn of(id: BackendId) -> &'static Self {
        ENTRIES[id.0].get_or_init(|| {
            let name = match (FAMILIES[id.0 / DEVICES].name, id.0 % DEVICES) {
                (family, 0) => family.into(),
                (family, index) => format!("{family}:{index}"),
            };
            let name = CString::new(name).expect("backend names have no NUL");
            Box::new(Self { id, name, starting: CacheLock::default(), started: OnceBox::new() })
        })
    }

    pub fn kind(&self) -> BackendKind {
        FAMILIES[self.id.0 / DEVICES].kind
    }

    #[inline]
    pub fn started(&self) -> &Started {
        self.started.get().unwrap_or_else(|| self.start())
    }

    #[cold]
    fn start(&self) -> &Started {
        let _alone = self.starting.lock();
        self.started.get_or_init(|| {
            let started = (FAMILIES[self.id.0 / DEVICES].start)(self.id, self.id.0 % DEVICES);
            Box::new(started.map_err(|error| Unusable {
                reason: CString::new(error.message()).unwrap_or_default(),
                error,
            }))
        })
    }
}

#[inline]
pub fn get(id: BackendId) -> Result<&'static dyn Backend> {
    Entry::of(id).started().as_ref().copied().map_err(|unusable| unusable.error.clone())
}

pub fn label(id: BackendId) -> &'static str {
    Entry::of(id).name.to_str().expect("backend names are ASCII")
}

fn devices_of(family: usize) -> impl Iterator<Item = BackendId> {
    let count = (FAMILIES[family].devices)().clamp(1, DEVICES);
    (0..count).map(move |index| BackendId(family * DEVICES + index))
}

/// Every backend, usable or not.
pub fn listing() -> Vec<BackendId> {
    (0..FAMILIES.len()).flat_map(devices_of).collect()
}

/// Opens `family`, `family:index`, or `gpu`.
pub fn open(name: &str) -> Result<&'static dyn Backend> {
    if name == "gpu" {
        return first_gpu();
    }
    let (family, index) = name.split_once(':').unwrap_or((name, "0"));
    let number = FAMILIES.iter().position(|known| known.name == family);
    let (Some(number), Ok(index)) = (number, index.parse::<usize>()) else {
        let names = listed(FAMILIES.iter().map(|family| family.name).chain(["gpu"]));
        return Err(error!(Argument, "name is {}; use one of {names}", quoted(name)));
    };
    let count = (FAMILIES[number].devices)().min(DEVICES);
    // With no device at all, the first entry has the reason.
    let index = if count == 0 { 0 } else { index };
    let last = count.max(1) - 1;
    ensure!(
        index <= last,
        Unavailable,
        "there is no {family}:{index}; the last is {family}:{last}"
    );
    get(BackendId(number * DEVICES + index))
}

fn first_gpu() -> Result<&'static dyn Backend> {
    let is_gpu = |&family: &usize| {
        matches!(FAMILIES[family].kind, BackendKind::Hip | BackendKind::Cuda | BackendKind::Mlx)
    };
    let mut reasons = Vec::new();
    for id in (0..FAMILIES.len()).filter(is_gpu).flat_map(devices_of) {
        match get(id) {
            Ok(backend) => return Ok(backend),
            // A setting that makes no sense is not to be passed over.
            Err(error) if error.kind() == ErrorKind::Argument => return Err(error),
            Err(error) => reasons.push(format!("{}: {}", label(id), error.message())),
        }
    }
    Err(error!(Unavailable, "no GPU is usable: {}", reasons.join("; ")))
}

fn start_auto() -> Result<&'static Auto> {
    let gpu = match first_gpu() {
        Ok(gpu) => Some((gpu, label(gpu.id()))),
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            env::log(format_args!("auto: {}", error.message()))?;
            None
        }
        Err(error) => return Err(error),
    };
    Auto::start(gpu)
}

/// The scheduler, for the calls that only it has.
pub fn auto() -> Result<&'static Auto> {
    get(BackendId::AUTO).map(|_| Auto::get())
}
