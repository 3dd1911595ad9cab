//! A recording at given strides: steps on views whose layouts and overlaps are all known.
//!
//! This is the form that `prune` and `fuse` rewrite. A reshape has become a view or a copy, as the op
//! would choose.

use std::collections::HashMap;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::overlap::{Outside, Span};
use super::recording::{Action, Operand, Port, Recording, RootKind, Task, carried_over};
use crate::backend::{Fused, Op, Primitive, Program};
use crate::dispatch::Call;
use crate::error::Result;
use crate::registry;
use crate::sys::{fallible, heap};
use crate::tensor::{Dims, Layout, Scalar, Tensor, item_shape};

/// How many large buffers merging, and how many fusing, may keep for longer than the ops would.
pub const MOST_KEPT_LONGER: usize = 3;
const LARGE_BYTES: usize = 1 << 20;

/// A tensor from whose first element views count their offsets. The inputs come first.
pub struct Buffer {
    pub port: Port,
    pub kind: BufferKind,
}

pub enum BufferKind {
    Input,
    Held(Box<Tensor>),
    /// Dense, and new in each run.
    Made,
    /// The result of a call.
    Returned,
}

#[derive(Clone, Copy, PartialEq)]
pub struct View {
    pub buffer: usize,
    /// Views with different numbers here share no memory.
    pub memory: usize,
    pub layout: Layout,
}

pub struct FusedGroup {
    pub program: Program,
    pub prepared: Box<dyn Fused>,
    pub ops: Vec<Op>,
}

pub enum Work {
    Job(Task),
    Call(Call),
    Fused(Box<FusedGroup>),
}

pub struct Step {
    pub work: Work,
    pub inputs: Vec<View>,
    pub results: SmallVec<[View; 1]>,
}

pub struct Trace {
    pub buffers: Vec<Buffer>,
    pub steps: Vec<Step>,
    pub outputs: Vec<View>,
    /// For each memory, whether it outlives a run, being an input's or held.
    pub is_outside: Vec<bool>,
    pub outside: Outside,
}

impl Trace {
    pub fn weak(&self, view: &View) -> Option<Scalar> {
        if let BufferKind::Held(x) = &self.buffers[view.buffer].kind { x.weak() } else { None }
    }

    /// Whether it is all of a buffer that the run makes.
    pub fn is_all_made(&self, view: &View) -> bool {
        let Buffer { port, kind } = &self.buffers[view.buffer];
        matches!(kind, BufferKind::Made) && port.is_covered_by(&view.layout)
    }

    pub fn is_large(&self, buffer: usize) -> bool {
        let Port { dtype, shape, .. } = &self.buffers[buffer].port;
        let elements = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        elements / dtype.item_elements() >= LARGE_BYTES / dtype.item_bytes()
    }

    /// Whether it can fail on its values. Such a step is never dropped, merged or moved.
    pub fn may_fail(&self, step: &Step) -> bool {
        let dtype = |view: &View| self.buffers[view.buffer].port.dtype;
        match &step.work {
            Work::Job(task) => {
                let encodes = task.op != Op::Copy && dtype(&step.results[0]).is_quantized();
                encodes || task.op.takes_indices()
            }
            Work::Call(_) => true,
            Work::Fused(_) => false,
        }
    }

    /// Whether a job would write what it reads, or write one element twice.
    fn is_unsound(&self, step: &Step) -> bool {
        let Work::Job(task) = &step.work else { return false };
        let result = &step.results[0];
        let collides = |(i, x): (usize, &View)| {
            let [a, b] = [x, result].map(|it| it.layout.span().expect("it lies in its buffer"));
            let is_alike = x.layout.shape == result.layout.shape
                && x.layout.axes().zip(result.layout.axes()).all(|(a, b)| a.0 == 1 || a == b);
            let is_same = a == b && is_alike && task.op.works_in_place(i);
            let is_held = matches!(self.buffers[x.buffer].kind, BufferKind::Held(_));
            // The op has seen to held tensors, whose addresses never change.
            x.memory == result.memory
                && !is_held
                && (x.buffer != result.buffer
                    || a.start.max(b.start) < a.end.min(b.end) && !is_same)
        };
        result.layout.may_overlap_itself() || step.inputs.iter().enumerate().any(collides)
    }
}

/// `None` if the strides make a job overlap where the recording's did not.
pub fn trace(recording: &Recording, strides: &[Dims<isize>]) -> Result<Option<Trace>> {
    let trace = as_recorded(recording, strides)?;
    Ok((!trace.steps.iter().any(|step| trace.is_unsound(step))).then_some(trace))
}

/// Such a trace can be shown, but perhaps not run.
pub fn as_recorded(recording: &Recording, strides: &[Dims<isize>]) -> Result<Trace> {
    let mut tracer = Tracer {
        recording,
        buffers: Vec::new(),
        roots: fallible::filled(None, recording.roots.len())?,
        held: HashMap::new(),
    };
    for (i, (port, &strides)) in recording.inputs.iter().zip(strides).enumerate() {
        let all = tracer.add(*port, BufferKind::Input)?;
        tracer.roots[i] = Some(View { layout: Layout { strides, ..all.layout }, ..all });
    }
    let mut steps = Vec::new();
    for step in &recording.steps {
        if let Some(step) = tracer.step(step)? {
            fallible::push(&mut steps, step)?;
        }
    }
    let outputs = fallible::collect(recording.outputs.iter().map(|it| tracer.view(&it.1)))?;
    let buffers = tracer.buffers;
    let is_outside = |it: &Buffer| Ok(matches!(it.kind, BufferKind::Input | BufferKind::Held(_)));
    let mut is_outside = fallible::collect(buffers.iter().map(is_outside))?;

    let held = join_held(&buffers, &mut steps)?;
    fallible::reserve(&mut is_outside, held.len())?;
    is_outside.resize(buffers.len() + held.len(), true);
    let mut is_written = fallible::filled(false, is_outside.len())?;
    for step in steps.iter().filter(|step| matches!(step.work, Work::Job(_))) {
        step.results.iter().for_each(|result| is_written[result.memory] = true);
    }
    let outside = Outside::new(&is_written[..strides.len()], held, &is_written[buffers.len()..])?;
    Ok(Trace { buffers, steps, outputs, is_outside, outside })
}

struct Tracer<'a> {
    recording: &'a Recording,
    buffers: Vec<Buffer>,
    /// Where each root is, once it has been used.
    roots: Vec<Option<View>>,
    /// The buffer for each storage, dtype and weakness that is held.
    held: HashMap<(usize, i32, bool), usize>,
}

impl Tracer<'_> {
    /// Gives the dense view of all of it.
    fn add(&mut self, port: Port, kind: BufferKind) -> Result<View> {
        let (buffer, layout) =
            (self.buffers.len(), Layout::dense(item_shape(port.dtype, &port.shape)?));
        fallible::push(&mut self.buffers, Buffer { port, kind })?;
        Ok(View { buffer, memory: buffer, layout })
    }

    fn held(&mut self, x: &Tensor) -> Result<View> {
        let key = (Arc::as_ptr(x.shared_storage()).addr(), x.dtype() as i32, x.weak().is_some());
        let buffer = match self.held.get(&key) {
            Some(&buffer) => buffer,
            None => {
                heap::grown(self.held.try_reserve(1))?;
                let buffer = self.add(Port::of(x), BufferKind::Held(Box::new(x.clone())))?.buffer;
                *self.held.entry(key).or_insert(buffer)
            }
        };
        let BufferKind::Held(base) = &self.buffers[buffer].kind else { unreachable!() };
        let offset = x.layout().offset - base.layout().offset;
        Ok(View { buffer, memory: buffer, layout: Layout { offset, ..*x.layout() } })
    }

    fn view(&mut self, operand: &Operand) -> Result<View> {
        let (root, layout) = match operand {
            Operand::Held(x) => return self.held(x),
            Operand::View { root, layout } => (*root, layout),
        };
        let about = &self.recording.roots[root];
        let all = match (self.roots[root], &about.kind) {
            (Some(all), _) => all,
            (None, RootKind::Constant(values)) => self.held(values)?,
            (None, _) => self.add(about.port, BufferKind::Made)?,
        };
        self.roots[root] = Some(all);
        let layout = match about.kind {
            RootKind::Followed => {
                carried_over(layout, &Layout::dense(all.layout.shape), &all.layout)
            }
            _ => *layout,
        };
        Ok(View { layout, ..all })
    }

    fn step(&mut self, step: &super::recording::Step) -> Result<Option<Step>> {
        let inputs = step.inputs.iter().map(|it| self.view(it)).collect::<Result<Vec<_>>>()?;
        let root = step.results.first().and_then(Operand::root);
        let about = root.map(|root| &self.recording.roots[root]);
        let work = match (&step.action, root.zip(about)) {
            (Action::Job(task), _) => Work::Job(*task),
            (Action::Call(call), None) => Work::Call(call.clone()),
            (Action::Call(call), Some((root, about))) => {
                let all = self.add(about.port, BufferKind::Returned)?;
                let is_own = matches!(about.kind, RootKind::Returned { is_own: true });
                let memory = if is_own { all.memory } else { inputs[0].memory };
                self.roots[root] = Some(View { memory, ..all });
                Work::Call(call.clone())
            }
            (Action::Reshape, result) => {
                let ((root, about), x) = (result.expect("it has one"), inputs[0]);
                let Port { backend, dtype, shape } = about.port;
                if let Some(layout) = x.layout.reshaped(&item_shape(dtype, &shape)?) {
                    self.roots[root] = Some(View { layout, ..x });
                    return Ok(None);
                }
                let all = self.add(about.port, BufferKind::Made)?;
                self.roots[root] = Some(all);
                let copy = View { layout: Layout::dense(x.layout.shape), ..all };
                let work = Work::Job(Task::copy(registry::get(backend)?));
                return Ok(Some(Step { work, inputs, results: smallvec![copy] }));
            }
        };
        let results = step.results.iter().map(|it| self.view(it)).collect::<Result<_>>()?;
        Ok(Some(Step { work, inputs, results }))
    }
}

/// Gives each run of held views that overlap a memory of its own, numbered from past the buffers. So
/// two borrows of one array are one memory, and two rows of a tensor are two. Returns their spans.
fn join_held(buffers: &[Buffer], steps: &mut [Step]) -> Result<Vec<Span>> {
    let mut views = Vec::new();
    for view in steps.iter_mut().flat_map(|step| step.inputs.iter_mut().chain(&mut step.results)) {
        if let BufferKind::Held(base) = &buffers[view.buffer].kind
            && base.weak().is_none()
            && view.layout.count() > 0
        {
            let span = Span::of(&super::recording::view_from(base, &view.layout));
            fallible::push(&mut views, (span, view))?;
        }
    }
    views.sort_unstable_by_key(|it| it.0);
    let mut spans: Vec<Span> = Vec::new();
    for (span, view) in views {
        match spans.last_mut() {
            Some(last) if last.meets(&span) => last.end = last.end.max(span.end),
            _ => fallible::push(&mut spans, span)?,
        }
        view.memory = buffers.len() + spans.len() - 1;
    }
    Ok(spans)
}

impl Work {
    pub fn primitive(&self) -> Option<Primitive> {
        if let Self::Job(task) = self { Some(task.primitive) } else { None }
    }
}
