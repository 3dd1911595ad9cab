//! What `auto` is told of a plan, so that it can place the steps as a whole.

use smallvec::SmallVec;

use super::plan::{Bound, Place, Plan};
use super::recording::{Action, Recording};
use super::trace::{BufferKind, Work};
use crate::backend::Job;
use crate::error::Result;
use crate::schedule::{Auto, Demand, Origin, Placer};
use crate::tensor::{BackendId, Tensor, dense_bytes, item_shape};

/// The number of its ops, if any is on `auto`, whose trace then shows its runs.
pub fn traced_ops(recording: &Recording) -> Option<usize> {
    let mut actions = recording.steps.iter().map(|step| &step.action);
    let ops = actions.clone().filter(|action| !matches!(action, Action::Reshape)).count();
    let is_ours =
        |it: &Action| matches!(it, Action::Job(task) if task.backend.id() == BackendId::AUTO);
    actions.any(is_ours).then_some(ops)
}

/// `None` unless the plan has tensors on `auto`, and that has a GPU.
pub fn placer(plan: &Plan) -> Result<Option<Placer>> {
    let is_ours = |buffer: usize| plan.buffers[buffer].port.backend == BackendId::AUTO;
    let outliner = (0..plan.buffers.len()).any(is_ours).then(|| Auto::get().outliner());
    let Some(mut outliner) = outliner.transpose()?.flatten() else { return Ok(None) };
    for (number, buffer) in plan.buffers.iter().enumerate() {
        let (dtype, shape) = (buffer.port.dtype, &buffer.port.shape);
        let origin = match &buffer.kind {
            BufferKind::Input => Origin::Input(number),
            BufferKind::Held(x) => Origin::Held(Tensor::clone(x)),
            BufferKind::Made | BufferKind::Returned => Origin::Made,
        };
        // Only a broadcast can be too large to count.
        let bytes = dense_bytes(dtype, &item_shape(dtype, shape)?).unwrap_or(0);
        outliner.buffer(is_ours(number).then_some(origin), bytes)?;
    }
    for step in &plan.steps {
        let described = |bound: &Bound| match &bound.place {
            Place::Held(x) => x.clone(),
            Place::Input(_, layout) | Place::Slot(_, layout) => {
                outliner.blank(plan.buffers[bound.buffer].port.dtype, *layout)
            }
        };
        let mut tensors = SmallVec::<[Tensor; 4]>::new();
        if let Work::Job(_) = step.work {
            tensors.extend(step.inputs.iter().chain(&step.results).map(described));
        }
        let all: SmallVec<[&Tensor; 4]> = tensors.iter().collect();
        let demand = match &step.work {
            _ if !step.results.iter().any(|it| is_ours(it.buffer)) => Demand::Host,
            Work::Job(task) => {
                let (inputs, results) = all.split_at(step.inputs.len());
                Demand::Job(Job::new(&task.primitive, inputs, results))
            }
            Work::Fused(group) => Demand::Program(&group.program),
            Work::Call(_) => Demand::Host,
        };
        let writes = step.results.iter().map(|it| (it.buffer, is_whole(plan, it)));
        outliner.step(demand, step.inputs.iter().map(|it| it.buffer), writes)?;
    }
    Placer::new(outliner, plan.outputs.iter().map(|it| it.buffer)).map(Some)
}

/// An input is taken to be all of its storage.
fn is_whole(plan: &Plan, bound: &Bound) -> bool {
    let port = &plan.buffers[bound.buffer].port;
    match &bound.place {
        Place::Held(x) => x.is_whole(),
        Place::Input(_, layout) | Place::Slot(_, layout) => port.is_covered_by(layout),
    }
}
