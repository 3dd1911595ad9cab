//! The listener that turns a thread's work into a [`Recording`].
//!
//! A view of an input is known by its origin, and a tensor that was made while recording by its
//! storage. Anything else is held by reference. So a recording keeps no intermediate alive.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use super::recording::carried_over;
use super::recording::{Action, Operand, Port, Recording, Root, RootKind, Step, Task};
use crate::backend::{Backend, Job};
use crate::dispatch::{self, Call, Event, Gives, Listener};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::ops::{copy, fresh};
use crate::registry;
use crate::sys::fork::CacheLock;
use crate::sys::{fallible, heap};
use crate::tensor::{Dims, Layout, Storage, Tensor};

/// The most jobs in a graph, and the most inputs or outputs.
pub const MOST_STEPS: usize = 250_000;

/// A root, and the layout that it had while recording.
struct Known {
    root: usize,
    layout: Layout,
}

#[derive(Default)]
struct Notes {
    recording: Recording,
    by_origin: HashMap<u64, Known>,
    /// The weak reference keeps another storage from getting the address.
    by_storage: HashMap<usize, (Known, Weak<Storage>)>,
    /// Those of the inputs, as the recording's ops saw them.
    strides: Vec<Dims<isize>>,
    /// The inputs that overlap themselves, with the copies that stand in for them.
    copied: Vec<[Tensor; 2]>,
    /// An error that has told the host something of a tensor's values.
    telling: Option<Error>,
}

#[derive(Default)]
pub struct Recorder {
    notes: CacheLock<Notes>,
    /// The host's handles of the inputs, in order, each with the one that takes its place.
    pub stand_ins: CacheLock<Vec<(u64, u64)>>,
}

impl Recorder {
    pub fn check_count(name: &str, count: usize) -> Result<()> {
        ensure!(count <= MOST_STEPS, Argument, "{count} {name} are past the limit of {MOST_STEPS}");
        Ok(())
    }

    /// Gives the tensor that the thread's ops must use in place of `x`.
    pub fn add_input(&self, x: &Tensor) -> Result<Tensor> {
        let notes = &mut *self.notes.lock();
        let i = notes.recording.inputs.len();
        ensure!(
            x.weak().is_none(),
            Argument,
            "input {i} is a weak scalar, whose value would become part of the graph; give a tensor of rank 0"
        );
        // The views of such an input could not be told apart.
        let is_copied = x.layout().may_overlap_itself();
        let stand_in = if is_copied { fresh(copy::copy(x, None))? } else { x.clone() };
        let stand_in = stand_in.with_new_origin();
        if is_copied {
            fallible::push(&mut notes.copied, [x.clone(), stand_in.clone()])?;
        }
        fallible::push(&mut notes.recording.inputs, Port::of(x))?;
        fallible::push(&mut notes.strides, stand_in.layout().strides)?;
        notes.add_root(&stand_in, RootKind::Followed).map(|_| stand_in)
    }

    /// The recording, and what `plan` makes of it and the inputs' strides.
    pub(super) fn finish<T>(
        &self,
        outputs: &[&Tensor],
        plan: impl FnOnce(&Recording, Vec<Dims<isize>>) -> Result<T>,
    ) -> Result<(Recording, T)> {
        let notes = &mut *self.notes.lock();
        if let Some(cause) = notes.telling.as_ref().map(Error::message) {
            return Err(error!(
                Unsupported,
                "an op failed on its values while recording, and a run could not repeat what the host did then: {cause}"
            ));
        }
        let (roots, steps) = (notes.recording.roots.len(), notes.recording.steps.len());
        let planned = notes
            .add_outputs(outputs)
            .and_then(|()| plan(&notes.recording, fallible::copied(&notes.strides)?));
        if planned.is_err() {
            notes.recording.roots.truncate(roots);
            notes.recording.steps.truncate(steps);
        }
        planned.map(|planned| (std::mem::take(notes).recording, planned))
    }
}

impl Listener for Recorder {
    fn hear(&self, event: Event) -> Result<()> {
        let notes = &mut *self.notes.lock();
        match event {
            Event::Made(x) => notes.add_root(x, RootKind::Made).map(drop),
            Event::Filled(x) => {
                let values = dispatch::unheard(|| fresh(copy::copy(&x.whole(), None)))?;
                notes.add_root(&x.whole(), RootKind::Constant(Box::new(values))).map(drop)
            }
            Event::Job(backend, job) => notes.add_job(backend, job),
            Event::Failed(error) | Event::CallFailed(error) => {
                if let Event::Failed(_) = event {
                    notes.recording.steps.pop();
                }
                // A job's dtypes have been checked, so this kind is for a value past a block's range.
                if matches!(error.kind(), ErrorKind::Index | ErrorKind::Dtype) {
                    notes.telling.get_or_insert_with(|| error.clone());
                }
                Ok(())
            }
            Event::Called(call, x, result) => notes.add_call(call, x, result),
            Event::Reshaped(x, result) => {
                let (x, result) = (notes.operand(x)?, notes.add_root(result, RootKind::Followed)?);
                notes.add_step(Action::Reshape, vec![x], [result])
            }
            Event::Reading => Err(error!(
                Unsupported,
                "this thread is recording a graph, and a run could not repeat what the host does with a tensor's values; read them after the graph has run"
            )),
        }
    }

    fn follows(&self, x: &Tensor) -> bool {
        x.items() > 0 && self.notes.lock().by_origin.contains_key(&x.origin())
    }

    fn stand_in(&self, handle: u64) -> Option<u64> {
        let all = self.stand_ins.lock();
        all.binary_search_by_key(&handle, |it| it.0).ok().map(|at| all[at].1)
    }
}

fn address(x: &Tensor) -> usize {
    Arc::as_ptr(x.shared_storage()).addr()
}

impl Notes {
    /// Gives the operand for all of it.
    fn add_root(&mut self, x: &Tensor, kind: RootKind) -> Result<Operand> {
        let known = Known { root: self.recording.roots.len(), layout: *x.layout() };
        let is_followed = matches!(kind, RootKind::Followed);
        let layout = if is_followed { Layout::dense(known.layout.shape) } else { known.layout };
        let all = Operand::View { root: known.root, layout: Layout { offset: 0, ..layout } };
        heap::grown(self.by_origin.try_reserve(1).and(self.by_storage.try_reserve(1)))?;
        fallible::push(&mut self.recording.roots, Root { port: Port::of(x), kind })?;
        if is_followed {
            self.by_origin.insert(x.origin(), known);
        } else {
            self.by_storage.insert(address(x), (known, Arc::downgrade(x.shared_storage())));
        }
        Ok(all)
    }

    fn operand(&self, x: &Tensor) -> Result<Operand> {
        if x.items() == 0 {
            // It has no values to follow, and so need not keep any memory.
            let backend = registry::get(x.storage().backend)?;
            return Tensor::allocate(backend, x.dtype(), &x.shape()).map(Operand::Held);
        }
        Ok(if let Some(Known { root, layout }) = self.by_origin.get(&x.origin()) {
            let layout = carried_over(x.layout(), layout, &Layout::dense(layout.shape));
            Operand::View { root: *root, layout }
        } else if let Some((Known { root, layout }, _)) = self.by_storage.get(&address(x)) {
            let offset = x.layout().offset - layout.offset;
            Operand::View { root: *root, layout: Layout { offset, ..*x.layout() } }
        } else {
            Operand::Held(x.clone())
        })
    }

    fn add_step(
        &mut self,
        action: Action,
        inputs: Vec<Operand>,
        results: impl IntoIterator<Item = Operand>,
    ) -> Result<()> {
        let steps = &mut self.recording.steps;
        ensure!(steps.len() < MOST_STEPS, Unsupported, "a graph holds at most {MOST_STEPS} ops");
        fallible::push(steps, Step { action, inputs, results: results.into_iter().collect() })
    }

    fn add_job(&mut self, backend: &'static dyn Backend, job: Job) -> Result<()> {
        job.results.iter().try_for_each(|x| self.prepare_to_write(backend, x))?;
        let operands = |all: &[&Tensor]| -> Result<Vec<_>> {
            let mut operands = Vec::with_capacity(all.len());
            all.iter().try_for_each(|x| self.operand(x).map(|it| operands.push(it)))?;
            Ok(operands)
        };
        let task = Task { backend, primitive: *job.primitive, op: job.op() };
        self.add_step(Action::Job(task), operands(job.inputs)?, operands(job.results)?)
    }

    fn prepare_to_write(&mut self, backend: &'static dyn Backend, x: &Tensor) -> Result<()> {
        let repeats =
            self.by_origin.get(&x.origin()).is_some_and(|it| it.layout.may_overlap_itself());
        let root = self.by_storage.get(&address(x)).map(|it| &self.recording.roots[it.0.root]);
        // Most writes are to new tensors, which spares a look at every such input.
        let is_new = root.is_some_and(|it| matches!(it.kind, RootKind::Made));
        ensure!(
            is_new || !repeats && !self.copied.iter().flatten().any(|it| it.may_overlap(x)),
            Unsupported,
            "a graph can't record a write to an input that overlaps itself, as a broadcast does"
        );
        self.make_writable(backend, x)
    }

    /// If `x` was made from the host's data, has each run start it as a copy of that.
    fn make_writable(&mut self, backend: &'static dyn Backend, x: &Tensor) -> Result<()> {
        let Some(&(Known { root, layout }, _)) = self.by_storage.get(&address(x)) else {
            return Ok(());
        };
        let RootKind::Constant(values) = self.recording.roots[root].kind.clone() else {
            return Ok(());
        };
        // The steps so far go on reading the constant, and the later ones know the storage as the copy.
        let (all, copy) = (Operand::View { root, layout }, self.recording.roots.len());
        let made = Root { port: Port::of(&values), kind: RootKind::Made };
        fallible::push(&mut self.recording.roots, made)?;
        let result = Operand::View { root: copy, layout };
        self.add_step(Action::Job(Task::copy(backend)), vec![all], [result])?;
        self.by_storage.get_mut(&address(x)).expect("it was found").0.root = copy;
        Ok(())
    }

    fn add_call(&mut self, call: &Call, x: &Tensor, result: Option<&Tensor>) -> Result<()> {
        if call.gives == Gives::Part {
            // The part may be written, and its own storage would not show whose memory that is.
            self.make_writable(registry::get(x.storage().backend)?, x)?;
        }
        let x = self.operand(x)?;
        if call.gives == Gives::Part && x.root().is_none() {
            return Ok(());
        }
        let kind = RootKind::Returned { is_own: call.gives == Gives::Copy };
        let result = result.map(|result| self.add_root(result, kind)).transpose()?;
        self.add_step(Action::Call(call.clone()), vec![x], result)
    }

    fn add_outputs(&mut self, outputs: &[&Tensor]) -> Result<()> {
        let outputs = outputs.iter().map(|x| Ok((Port::of(x), self.owned(x)?)));
        self.recording.outputs = fallible::collect(outputs)?;

        let Recording { roots, steps, outputs, last_use, borrowed, .. } = &mut self.recording;
        (*last_use, *borrowed) = (fallible::filled(0, roots.len())?, Vec::new());
        let operands = steps.iter().enumerate().flat_map(|(number, step)| {
            step.inputs.iter().chain(&step.results).map(move |operand| (number, operand))
        });
        let mut loans = HashSet::new();
        for (number, operand) in operands.chain(outputs.iter().map(|it| (usize::MAX, &it.1))) {
            match operand {
                Operand::View { root, .. } => last_use[*root] = number,
                Operand::Held(x) => {
                    let Some(loan) = x.storage().loan() else { continue };
                    heap::grown(loans.try_reserve(1))?;
                    if loans.insert(std::ptr::from_ref(loan)) {
                        fallible::push(borrowed, x.clone())?;
                    }
                }
            }
        }
        Ok(())
    }

    /// An operand with the values of `x` that each run can give away.
    fn owned(&mut self, x: &Tensor) -> Result<Operand> {
        let operand = self.operand(x)?;
        let kind = operand.root().map(|root| &self.recording.roots[root].kind);
        let is_own = matches!(kind, Some(RootKind::Made | RootKind::Returned { is_own: true }));
        if is_own || x.weak().is_some() || x.items() == 0 {
            return Ok(operand);
        }
        let (root, layout) = (self.recording.roots.len(), Layout::dense(x.layout().shape));
        let (made, copy) = (RootKind::Made, Operand::View { root, layout });
        fallible::push(&mut self.recording.roots, Root { port: Port::of(x), kind: made })?;
        let task = Task::copy(registry::get(x.storage().backend)?);
        self.add_step(Action::Job(task), vec![operand], [copy.clone()]).map(|()| copy)
    }
}
