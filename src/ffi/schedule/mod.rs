//! The "auto" backend's own functions.

mod controls;
mod costs;
mod log;

pub use self::{controls::*, costs::*, log::*};
use super::{objects, tenon_backend};
use crate::error::Result;
use crate::registry;
use crate::schedule::{Auto, Side};

fn side(backend: tenon_backend) -> Result<(&'static Auto, Side)> {
    let auto = registry::auto()?;
    Ok((auto, auto.side_of(objects::backend(backend)?.id())?))
}
