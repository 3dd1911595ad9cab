//! Every backend by name, each started at its first use and then kept for good.

use std::ffi::{CStr, CString};

use once_cell::race::OnceBox;

use super::{Backend, cpu};
use crate::error::{Error, Result, error, listed, quoted};
use crate::tensor::BackendId;

/// The values of `tenon_backend_kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum BackendKind {
    Cpu = 1,
    Hip = 2,
    Cuda = 3,
    Mlx = 4,
    Auto = 5,
}

/// Why a backend can't be used.
pub struct Unusable {
    error: Error,
    pub reason: CString,
}

type Started = std::result::Result<&'static dyn Backend, Unusable>;

pub struct Entry {
    pub name: &'static CStr,
    pub kind: BackendKind,
    /// `None` for a name that the ABI reserves and this version does not implement.
    start: Option<fn() -> Result<&'static dyn Backend>>,
    /// Never blocks, so a fork in the middle of a start can't hang the child. Threads may race to
    /// start a backend, and `start` must give them all the same one.
    started: OnceBox<Started>,
}

const fn entry(
    name: &'static CStr,
    kind: BackendKind,
    start: Option<fn() -> Result<&'static dyn Backend>>,
) -> Entry {
    Entry { name, kind, start, started: OnceBox::new() }
}

/// A [`BackendId`] is an index into this.
pub static ENTRIES: [Entry; 5] = [
    entry(c"cpu", BackendKind::Cpu, Some(|| Ok(cpu::Cpu::get()?))),
    entry(c"hip", BackendKind::Hip, None),
    entry(c"cuda", BackendKind::Cuda, None),
    entry(c"mlx", BackendKind::Mlx, None),
    entry(c"auto", BackendKind::Auto, None),
];

impl Entry {
    pub fn label(&self) -> &'static str {
        self.name.to_str().expect("backend names are ASCII")
    }

    #[inline]
    pub fn started(&self) -> &Started {
        self.started.get_or_init(|| {
            let missing = || {
                Err(error!(Unavailable, "this version of Tenon has no {} backend", self.label()))
            };
            Box::new(self.start.map_or_else(missing, |start| start()).map_err(|error| Unusable {
                reason: CString::new(error.message()).unwrap_or_default(),
                error,
            }))
        })
    }

    #[inline]
    fn open(&self) -> Result<&'static dyn Backend> {
        self.started().as_ref().copied().map_err(|unusable| unusable.error.clone())
    }

    fn is_gpu(&self) -> bool {
        matches!(self.kind, BackendKind::Hip | BackendKind::Cuda | BackendKind::Mlx)
    }
}

#[inline]
pub fn get(id: BackendId) -> Result<&'static dyn Backend> {
    ENTRIES[id.0].open()
}

pub fn label(id: BackendId) -> &'static str {
    ENTRIES[id.0].label()
}

/// Opens `family`, `family:index`, or `gpu`.
pub fn open(name: &str) -> Result<&'static dyn Backend> {
    if name == "gpu" {
        return first_gpu();
    }
    let (family, index) = name.split_once(':').unwrap_or((name, "0"));
    let entry = ENTRIES.iter().find(|entry| entry.label() == family);
    let (Some(entry), Ok(index)) = (entry, index.parse::<usize>()) else {
        let names = listed(ENTRIES.iter().map(Entry::label).chain(["gpu"]));
        return Err(error!(Argument, "name is {}; use one of {names}", quoted(name)));
    };
    let backend = entry.open()?;
    if index > 0 {
        return Err(error!(
            Unavailable,
            "there is no {family}:{index}; the only device is {family}:0"
        ));
    }
    Ok(backend)
}

fn first_gpu() -> Result<&'static dyn Backend> {
    let mut reasons = Vec::new();
    for entry in ENTRIES.iter().filter(|entry| entry.is_gpu()) {
        match entry.started() {
            Ok(backend) => return Ok(*backend),
            Err(unusable) => reasons.push(unusable.error.message()),
        }
    }
    Err(error!(Unavailable, "no GPU is usable: {}", reasons.join("; ")))
}
