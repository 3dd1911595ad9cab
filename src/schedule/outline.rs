//! A graph's plan as the scheduler sees it: what each step asks for, and the values between steps.
//!
//! A *value* is what a storage holds from one write to the next. It is what moves, at most once.

use std::ops::Range;
use std::sync::Arc;

use super::work::Work;
use super::{group, task};
use crate::backend::{Backend, Job, Program};
use crate::error::Result;
use crate::sys::fallible;
use crate::tensor::{Allocator, BackendId, Block, DType, Layout, Storage, Tensor};

/// Where a buffer on `auto` comes from.
#[expect(clippy::large_enum_variant, reason = "most of those that are kept are held")]
pub enum Origin {
    Input(usize),
    Held(Tensor),
    /// The run makes it.
    Made,
}

pub enum Demand<'a> {
    Job(Job<'a>),
    Program(&'a Program),
    /// A step that is not `auto`'s to place. It finds any tensor of ours on the host.
    Host,
}

pub struct Step {
    /// `None` for [`Demand::Host`].
    pub work: Option<Work>,
    pub is_within_gpu: bool,
}

/// A buffer that outlives a run.
pub struct Outside {
    pub origin: Origin,
    /// Its values as a run begins and as it ends.
    pub first: usize,
    pub last: usize,
}

pub struct Value {
    /// `None` if it is there before the run.
    pub maker: Option<usize>,
    /// Its buffer's place among those that are outside.
    pub outside: Option<usize>,
    pub bytes: usize,
    users: Range<usize>,
}

#[derive(Default)]
pub struct Outline {
    pub steps: Vec<Step>,
    pub outside: Vec<Outside>,
    pub values: Vec<Value>,
    /// The value of each, if it is on `auto`.
    pub outputs: Vec<Option<usize>>,
    /// Pairs of a value and a step that needs it, in order.
    uses: Vec<(usize, usize)>,
}

impl Outline {
    /// The steps that need a value, in order.
    pub fn users(&self, value: usize) -> impl Iterator<Item = usize> + Clone {
        self.uses[self.values[value].users.clone()].iter().map(|it| it.1)
    }
}

/// Has no memory, for tensors that are only looked at.
struct Nowhere;

impl Allocator for Nowhere {
    fn id(&self) -> BackendId {
        BackendId(usize::MAX)
    }

    fn allocate(&self, bytes: usize) -> Result<Block> {
        Ok(Block { address: std::ptr::null_mut(), bytes })
    }

    unsafe fn free(&self, _: Block) {}
}

#[derive(Clone, Copy)]
struct Buffer {
    outside: Option<usize>,
    bytes: usize,
    value: Option<usize>,
}

/// Takes all the buffers, then the steps in their order.
pub struct Outliner {
    gpu: &'static dyn Backend,
    outline: Outline,
    buffers: Vec<Option<Buffer>>,
    nowhere: Arc<Storage>,
}

impl Outliner {
    pub(super) fn new(gpu: &'static dyn Backend) -> Result<Self> {
        let nowhere = Storage::shared(&Nowhere, 0)?;
        Ok(Self { gpu, outline: Outline::default(), buffers: Vec::new(), nowhere })
    }

    /// A tensor with no values, to describe a job with.
    pub fn blank(&self, dtype: DType, layout: Layout) -> Tensor {
        Tensor::all_of(self.nowhere.clone(), dtype).view(layout)
    }

    /// `origin` is `None` for one that is not on `auto`.
    pub fn buffer(&mut self, origin: Option<Origin>, bytes: usize) -> Result<()> {
        let Some(origin) = origin else { return fallible::push(&mut self.buffers, None) };
        let mut buffer = Buffer { outside: None, bytes, value: None };
        if !matches!(origin, Origin::Made) {
            let first = self.outline.values.len();
            buffer.outside = Some(self.outline.outside.len());
            fallible::push(&mut self.outline.outside, Outside { origin, first, last: first })?;
            self.write(&mut buffer, None)?;
        }
        fallible::push(&mut self.buffers, Some(buffer))
    }

    fn write(&mut self, buffer: &mut Buffer, maker: Option<usize>) -> Result<()> {
        let (Buffer { outside, bytes, .. }, value) = (*buffer, self.outline.values.len());
        buffer.value = Some(value);
        outside.iter().for_each(|&it| self.outline.outside[it].last = value);
        fallible::push(&mut self.outline.values, Value { maker, outside, bytes, users: 0..0 })
    }

    /// Each of `writes` is a buffer, and whether the step replaces all of it.
    pub fn step(
        &mut self,
        demand: Demand,
        reads: impl Iterator<Item = usize>,
        writes: impl Iterator<Item = (usize, bool)> + Clone,
    ) -> Result<()> {
        let (work, is_within_gpu) = match demand {
            Demand::Job(job) => (Some(Work::of(job)), task::is_within(job, self.gpu)),
            Demand::Program(it) => (Some(Work::of_program(it)), group::is_within(it, self.gpu)),
            Demand::Host => (None, false),
        };
        let step = self.outline.steps.len();
        // A bad index leaves a result as it was.
        let may_keep = work.is_some_and(|work| work.op.takes_indices());
        let kept = writes.clone().filter(|&(_, is_whole)| may_keep || !is_whole).map(|it| it.0);
        for value in reads.chain(kept).filter_map(|buffer| self.buffers[buffer]?.value) {
            fallible::push(&mut self.outline.uses, (value, step))?;
        }
        for (number, _) in writes {
            let Some(mut buffer) = self.buffers[number] else { continue };
            if buffer.value.is_none_or(|it| self.outline.values[it].maker != Some(step)) {
                self.write(&mut buffer, Some(step))?;
                self.buffers[number] = Some(buffer);
            }
        }
        fallible::push(&mut self.outline.steps, Step { work, is_within_gpu })
    }

    /// `outputs` are buffers.
    pub(super) fn finish(self, outputs: impl Iterator<Item = usize>) -> Result<Outline> {
        let Self { mut outline, buffers, .. } = self;
        outline.outputs =
            fallible::collect(outputs.map(|it| Ok(buffers[it].and_then(|it| it.value))))?;
        outline.uses.sort_unstable();
        outline.uses.dedup();
        let mut start = 0;
        for uses in outline.uses.chunk_by(|a, b| a.0 == b.0) {
            outline.values[uses[0].0].users = start..start + uses.len();
            start += uses.len();
        }
        Ok(outline)
    }
}
