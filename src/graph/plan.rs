//! A trace made ready to run: where each step finds its tensors, and when buffers come and go.
//!
//! A buffer lives in a slot from the first step that touches it to the last. Its memory then goes back
//! to its backend's cache, or straight to the result of an elementwise step.

use smallvec::SmallVec;

use super::overlap::Outside;
use super::recording::{Port, view_from};
use super::trace::{self, Buffer, BufferKind, Trace, View, Work};
use crate::backend::{Backend, Primitive, Replayer};
use crate::error::Result;
use crate::registry;
use crate::sys::fallible;
use crate::tensor::{Layout, Tensor};

/// A smaller buffer is as quick to get from the cache, and some kernels are quicker on two.
const WORTH_TAKING_OVER: usize = 1 << 16;

pub enum Place {
    Held(Tensor),
    /// The layouts count their offsets from the first element of what is there.
    Input(usize, Layout),
    Slot(usize, Layout),
}

pub struct Bound {
    pub place: Place,
    pub buffer: usize,
}

/// A buffer that a step needs, and that does not exist yet.
pub struct Birth {
    pub slot: usize,
    pub backend: &'static dyn Backend,
    pub port: Port,
    /// An output that is all of it, whose tensor may take its place since no later step can fail.
    pub output: Option<usize>,
}

pub struct Step {
    pub work: Work,
    pub births: SmallVec<[Birth; 1]>,
    pub inputs: Vec<Bound>,
    pub results: SmallVec<[Bound; 1]>,
    /// The slots that are free after it.
    pub deaths: SmallVec<[usize; 2]>,
}

/// What a backend that replays whole runs must be told of each.
pub struct Whole {
    pub replayer: Box<dyn Replayer>,
    /// Those that any step uses.
    pub inputs: Vec<usize>,
    pub held: Vec<Tensor>,
    /// In order, the births that outlive a run: the step of each, and its place there.
    pub lasting: Vec<(usize, usize)>,
}

pub struct Plan {
    pub buffers: Vec<Buffer>,
    pub steps: Vec<Step>,
    pub outputs: Vec<Bound>,
    pub slots: usize,
    pub outside: Outside,
    pub whole: Option<Whole>,
}

struct Planner<'a> {
    trace: &'a Trace,
    /// For each buffer.
    last_use: Vec<usize>,
    slot_of: Vec<Option<usize>>,
    /// Whether a call has seen it, and so perhaps keeps its memory.
    is_lent: Vec<bool>,
    free: Vec<usize>,
    slots: usize,
}

impl Plan {
    pub fn new(mut trace: Trace) -> Result<Self> {
        let (steps, count) = (std::mem::take(&mut trace.steps), trace.buffers.len());
        let mut planner = Planner {
            trace: &trace,
            last_use: fallible::filled(0, count)?,
            slot_of: fallible::filled(None, count)?,
            is_lent: fallible::filled(false, count)?,
            free: Vec::new(),
            slots: 0,
        };
        for (number, step) in steps.iter().enumerate() {
            for view in step.inputs.iter().chain(&step.results) {
                planner.last_use[view.buffer] = number;
                planner.is_lent[view.buffer] |= matches!(step.work, Work::Call(_));
            }
        }
        trace.outputs.iter().for_each(|view| planner.last_use[view.buffer] = usize::MAX);
        let last = steps.len().wrapping_sub(1);
        let steps = steps.into_iter().enumerate().map(|(i, step)| planner.step(i, step, i == last));
        let steps = fallible::collect(steps)?;
        let outputs = fallible::collect(trace.outputs.iter().map(|view| Ok(planner.bind(view))))?;
        let (slots, whole) = (planner.slots, None);
        Ok(Self { buffers: trace.buffers, steps, outputs, slots, outside: trace.outside, whole })
    }
}

impl Planner<'_> {
    fn bind(&self, &View { buffer, layout, .. }: &View) -> Bound {
        let place = match &self.trace.buffers[buffer].kind {
            BufferKind::Held(base) => Place::Held(view_from(base, &layout)),
            BufferKind::Input => Place::Input(buffer, layout),
            _ => Place::Slot(self.slot_of[buffer].expect("it has been written"), layout),
        };
        Bound { place, buffer }
    }

    fn step(&mut self, number: usize, step: trace::Step, is_last: bool) -> Result<Step> {
        let (mut births, mut heirs) = (SmallVec::new(), SmallVec::<[usize; 2]>::new());
        for result in &step.results {
            let Buffer { port, kind } = &self.trace.buffers[result.buffer];
            if matches!(kind, BufferKind::Input | BufferKind::Held(_))
                || self.slot_of[result.buffer].is_some()
            {
                continue;
            }
            let outputs = if is_last { &self.trace.outputs[..] } else { &[] };
            let mut outputs = outputs.iter().enumerate();
            let is_it = |it: &(usize, &View)| it.1.buffer == result.buffer;
            let output = outputs.find(is_it).filter(|(_, view)| {
                self.trace.is_all_made(view)
                    && !outputs.any(|it| is_it(&it))
                    && !self.trace.may_fail(&step)
            });
            let mut dying =
                step.inputs.iter().filter(|x| self.can_take_over(number, &step, x, result));
            let dying = dying.find_map(|x| self.slot_of[x.buffer].filter(|it| !heirs.contains(it)));
            let slot = dying.or_else(|| self.free.pop()).unwrap_or_else(|| {
                self.slots += 1;
                self.slots - 1
            });
            self.slot_of[result.buffer] = Some(slot);
            heirs.extend(dying);
            if dying.is_none() && matches!(kind, BufferKind::Made) {
                let (backend, output) = (registry::get(port.backend)?, output.map(|it| it.0));
                births.push(Birth { slot, backend, port: *port, output });
            }
        }
        let inputs = step.inputs.iter().map(|view| self.bind(view)).collect();
        let results = step.results.iter().map(|view| self.bind(view)).collect();
        let mut deaths = SmallVec::new();
        let is_input = step.inputs.iter().map(|view| (view, true));
        for (view, is_input) in is_input.chain(step.results.iter().map(|view| (view, false))) {
            let slot = self.slot_of[view.buffer].take_if(|_| self.last_use[view.buffer] == number);
            deaths.extend(slot.filter(|slot| !(is_input && heirs.contains(slot))));
        }
        fallible::extend(&mut self.free, &deaths)?;
        Ok(Step { work: step.work, births, inputs, results, deaths })
    }

    /// Whether the step can write `result` over the buffer of `x`, which nothing needs after it.
    fn can_take_over(&self, number: usize, step: &trace::Step, x: &View, result: &View) -> bool {
        let [from, to] = [x, result].map(|view| &self.trace.buffers[view.buffer].port);
        let works_in_place = |(i, input): (usize, &View)| {
            let is_allowed = match &step.work {
                Work::Job(task) => {
                    matches!(task.primitive, Primitive::Map { .. }) && task.op.works_in_place(i)
                }
                Work::Fused(group) => {
                    !group.program.product.iter().any(|it| it.inputs.contains(&i))
                }
                Work::Call(_) => false,
            };
            input.buffer != x.buffer || is_allowed && input.layout == result.layout
        };
        self.last_use[x.buffer] == number
            && !self.is_lent[x.buffer]
            && (from.backend, from.dtype) == (to.backend, to.dtype)
            && result.layout.count() >= WORTH_TAKING_OVER
            && [x, result].iter().all(|view| self.trace.is_all_made(view))
            && step.results.iter().all(|it| it.buffer != x.buffer)
            && step.inputs.iter().enumerate().all(works_in_place)
    }
}
