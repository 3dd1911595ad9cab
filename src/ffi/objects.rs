//! From handles to backends, tensors, files and values, and back.

use std::ops::Deref;
use std::sync::Arc;

use super::args::Out;
use super::guard::quick_guard;
use super::handle::{self, Kind, Pinned, Reserved, not_live, table};
use super::{TENON_NEW, tenon_backend, tenon_status, tenon_tensor};
use crate::backend::Backend;
use crate::dispatch::{self, Listener};
use crate::error::{Result, ensure};
use crate::formats::{File, Value};
use crate::ops::Output;
use crate::registry;
use crate::sys::heap;
use crate::tensor::{BackendId, Tensor};

table!(TENSORS: Tensor, Tensor);
table!(FILES: File, File);
table!(VALUES: Value, Value);

/// Gives back the host's memory that freed objects took, whichever backend they were on.
pub fn trim() {
    TENSORS.trim();
    FILES.trim();
    VALUES.trim();
    heap::trim();
}

pub fn backend_handle(id: BackendId) -> tenon_backend {
    handle::permanent_token(Kind::Backend, id.0 as u32)
}

pub fn backend(handle: tenon_backend) -> Result<&'static dyn Backend> {
    let id = BackendId(handle::slot_of(handle) as usize);
    if id.0 >= registry::IDS || backend_handle(id) != handle {
        return Err(not_live("backend", handle, Kind::Backend));
    }
    registry::get(id)
}

/// A tensor whose handle and memory both last as long as this does.
pub struct InUse(Pinned<Tensor>);

#[inline(never)]
pub fn tensor(name: &str, handle: tenon_tensor) -> Result<InUse> {
    let mut pinned = TENSORS.get(name, handle)?;
    if let Some(listener) = dispatch::listener() {
        pinned = stand_in(listener, handle).unwrap_or(pinned);
    }
    let usable = pinned.storage().loan().is_none_or(|loan| loan.enter());
    ensure!(usable, Handle, "{name} is a view of borrowed memory that has been revoked");
    Ok(InUse(pinned))
}

/// What a thread that is recording uses in place of one of its graph's inputs.
#[cold]
fn stand_in(listener: Arc<dyn Listener>, handle: tenon_tensor) -> Option<Pinned<Tensor>> {
    TENSORS.pin(listener.stand_in(handle)?)
}

/// 0 is none.
#[inline]
pub fn optional_tensor(name: &str, handle: tenon_tensor) -> Result<Option<InUse>> {
    (handle != 0).then(|| tensor(name, handle)).transpose()
}

impl Deref for InUse {
    type Target = Tensor;

    #[inline]
    fn deref(&self) -> &Tensor {
        &self.0
    }
}

impl Drop for InUse {
    #[inline]
    fn drop(&mut self) {
        if let Some(loan) = self.storage().loan() {
            loan.leave();
        }
    }
}

/// Where a result goes: the `(into, out)` that end the arguments of an op that computes.
pub enum Destination {
    New(Reserved<Tensor>, Out<tenon_tensor>),
    Into(InUse, tenon_tensor, Option<Out<tenon_tensor>>),
}

impl Destination {
    #[inline(always)]
    pub unsafe fn new(
        names: [&str; 2],
        into: tenon_tensor,
        out: *mut tenon_tensor,
    ) -> Result<Self> {
        Ok(if into == TENON_NEW {
            Self::New(TENSORS.reserve()?, Out::new(names[1], out)?)
        } else {
            Self::Into(tensor(names[0], into)?, into, Out::optional(out))
        })
    }

    #[inline(always)]
    pub fn tensor(&self) -> Option<&Tensor> {
        if let Self::Into(tensor, ..) = self { Some(tensor) } else { None }
    }

    #[inline(always)]
    pub fn deliver(self, result: Option<Tensor>) {
        match self {
            Self::New(slot, out) => {
                out.set(slot.fill(result.expect("an op without `into` makes a tensor")))
            }
            Self::Into(_, handle, Some(out)) => out.set(handle),
            Self::Into(..) => {}
        }
    }
}

/// The whole of an entry for an op that computes. `op` gets `into`.
#[inline(always)]
pub unsafe fn compute(
    name: &str,
    into: tenon_tensor,
    out: *mut tenon_tensor,
    op: impl FnOnce(Option<&Tensor>) -> Output,
) -> tenon_status {
    quick_guard(name, || {
        let destination = Destination::new(["into", "out"], into, out)?;
        // Each move of a tensor is a call of memcpy, so a new one goes straight to its slot.
        let output = op(destination.tensor());
        match (&output, destination) {
            (Ok(Some(result)), Destination::New(slot, out)) => out.set(slot.fill_from(result)),
            (Ok(_), destination) => destination.deliver(None),
            (Err(error), _) => return Err(error.clone()),
        }
        std::mem::forget(output);
        Ok(())
    })
}

/// The whole of an entry that returns a new tensor handle.
#[inline]
pub unsafe fn make(
    name: &str,
    out: *mut tenon_tensor,
    op: impl FnOnce() -> Result<Tensor>,
) -> tenon_status {
    compute(name, TENON_NEW, out, |_| op().map(Some))
}
