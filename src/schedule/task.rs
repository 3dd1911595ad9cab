//! What the scheduler places in one decision: a job, or a fused group of them.

use super::group::Group;
use super::log::{Side, Subject};
use super::work::Work;
use crate::backend::{Backend, Job, Primitive};
use crate::error::Result;
use crate::tensor::Tensor;

#[derive(Clone, Copy)]
pub enum Action<'a> {
    Job(&'a Primitive),
    Group(&'a Group),
}

#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub action: Action<'a>,
    pub inputs: &'a [&'a Tensor],
    pub results: &'a [&'a Tensor],
    /// One result for each storage, in the order in which all threads lock them.
    pub written: &'a [&'a Tensor],
}

/// Whether `gpu` can take `job`.
#[inline]
pub fn is_within(job: Job, gpu: &dyn Backend) -> bool {
    let (dtypes, elements) = job.demands();
    gpu.capability(job.op(), dtypes).is_some_and(|terms| elements <= terms.max_elements)
}

impl<'a> Task<'a> {
    /// A job's results share no storage, and if there are several, no other thread has them yet.
    #[inline(always)]
    pub fn of(Job { primitive, inputs, results }: Job<'a>) -> Self {
        Self { action: Action::Job(primitive), inputs, results, written: results }
    }

    #[inline(always)]
    pub fn group(&self) -> Option<&'a Group> {
        if let Action::Group(group) = self.action { Some(group) } else { None }
    }

    #[inline(always)]
    pub fn work(&self) -> Work {
        match self.action {
            Action::Job(primitive) => Work::of(Job::new(primitive, self.inputs, self.results)),
            Action::Group(group) => group.work,
        }
    }

    #[inline(always)]
    pub fn subject(&self) -> Subject<'a> {
        let group = self.group().map(|group| &group.name);
        Subject { inputs: self.inputs, result: self.results[0], group }
    }

    #[inline]
    pub fn is_within(&self, gpu: &dyn Backend) -> bool {
        match self.action {
            Action::Job(primitive) => {
                is_within(Job::new(primitive, self.inputs, self.results), gpu)
            }
            Action::Group(group) => group.gpu.is_some(),
        }
    }

    /// Whether it is a group that `side` wants as jobs.
    #[inline]
    pub fn is_declined_by(&self, side: Side) -> bool {
        self.group().is_some_and(|group| group.on(side).is_none())
    }

    /// `backend` is that of `side`, which has not declined, and can reach the tensors.
    #[inline(always)]
    pub fn run(&self, side: Side, backend: &(impl Backend + ?Sized)) -> Result<()> {
        match self.action {
            Action::Job(primitive) => {
                backend.execute(Job::new(primitive, self.inputs, self.results))
            }
            Action::Group(group) => {
                group.on(side).expect("it was asked").run(self.inputs, self.results)
            }
        }
    }
}
