//! A program, as each side has prepared it.

use std::sync::Arc;

use once_cell::race::OnceBox;

use super::log::Side;
use super::work::{Work, jobs_of};
use crate::backend::program::Operand;
use crate::backend::{Backend, Fused, Program};
use crate::error::{ErrorKind, Result};

pub struct Group {
    pub program: Program,
    pub work: Work,
    /// Its ops, such as `mul+add+exp`.
    pub name: Arc<str>,
    /// The GPU, if it has each of the ops.
    pub gpu: Option<&'static dyn Backend>,
    on_cpu: Option<Box<dyn Fused>>,
    /// Preparing it may mean a compile, so that waits until the group is first placed there.
    on_gpu: OnceBox<Option<Box<dyn Fused>>>,
}

/// Whether `gpu` can take each step of `program`.
pub fn is_within(program: &Program, gpu: &dyn Backend) -> bool {
    let count = |x: &Operand| x.layout.count().saturating_mul(x.dtype.item_elements());
    let domain = program.shape.iter().product();
    let most = program.inputs.iter().map(count).fold(domain, usize::max);
    jobs_of(program)
        .all(|(op, dtypes)| gpu.capability(op, dtypes).is_some_and(|it| most <= it.max_elements))
}

impl Group {
    pub fn new(
        program: &Program,
        cpu: &dyn Backend,
        gpu: Option<&'static dyn Backend>,
    ) -> Result<Self> {
        let names: Vec<_> = jobs_of(program).map(|(op, _)| op.name()).collect();
        Ok(Self {
            program: program.clone(),
            work: Work::of_program(program),
            name: names.join("+").into(),
            gpu: gpu.filter(|&gpu| is_within(program, gpu)),
            on_cpu: cpu.fuse(program)?,
            on_gpu: OnceBox::new(),
        })
    }

    /// `None` if that side would rather have the jobs, or failed to prepare.
    #[inline]
    pub fn on(&self, side: Side) -> Option<&dyn Fused> {
        if side == Side::Cpu {
            return self.on_cpu.as_deref();
        }
        let gpu = self.gpu?;
        let prepare = || match gpu.fuse(&self.program) {
            // There may be room the next time.
            Err(error) if error.kind() == ErrorKind::Memory => Err(()),
            prepared => Ok(Box::new(prepared.unwrap_or(None))),
        };
        self.on_gpu.get_or_try_init(prepare).ok()?.as_deref()
    }
}
