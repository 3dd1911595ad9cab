//! Running a recording job by job, exactly as its ops would run on these inputs.
//!
//! It needs no plan, and is right for any strides and any overlap. Its jobs go through `dispatch`, so
//! a graph that is recording hears them.

use smallvec::SmallVec;

use super::Outputs;
use super::recording::{Action, Operand, Port, Recording, RootKind, Task};
use super::recording::{carried_over, view_from};
use crate::backend::Job;
use crate::dispatch;
use crate::error::Result;
use crate::ops::{check_writable, collides, view, write_apart};
use crate::registry;
use crate::schedule::Auto;
use crate::sys::fallible;
use crate::tensor::{BackendId, Layout, Tensor};

struct Replay<'a> {
    recording: &'a Recording,
    roots: Vec<Option<Tensor>>,
}

pub fn replay(recording: &Recording, inputs: &[&Tensor], outputs: &mut Outputs) -> Result<()> {
    let roots = (0..recording.roots.len()).map(|i| Ok(inputs.get(i).map(|&x| x.clone())));
    let mut replay = Replay { recording, roots: fallible::collect(roots)? };
    for (number, step) in recording.steps.iter().enumerate() {
        let inputs = replay.tensors(&step.inputs)?;
        let root = step.results.first().and_then(Operand::root);
        let given = match &step.action {
            Action::Job(task) => job(task, &inputs, &replay.tensors(&step.results)?).map(|()| None),
            Action::Call(call) => call.on(&inputs[0]),
            Action::Reshape => {
                let shape = &recording.roots[root.expect("it has a result")].port.shape;
                view::reshaped(&inputs[0], shape).map(Some)
            }
        };
        if let (Some(given), Some(root)) = (given?, root) {
            replay.roots[root] = Some(given);
        }
        for root in step.inputs.iter().chain(&step.results).filter_map(Operand::root) {
            replay.roots[root].take_if(|_| recording.last_use[root] == number);
        }
    }
    recording
        .outputs
        .iter()
        .try_for_each(|(_, it)| replay.tensor(it).map(|x| outputs.push(Some(x))))
}

impl Replay<'_> {
    fn tensors(&mut self, operands: &[Operand]) -> Result<SmallVec<[Tensor; 3]>> {
        operands.iter().map(|operand| self.tensor(operand)).collect()
    }

    fn tensor(&mut self, operand: &Operand) -> Result<Tensor> {
        let (root, layout) = match operand {
            Operand::Held(x) => return Ok(x.clone()),
            Operand::View { root, layout } => (*root, layout),
        };
        let (about, place) = (&self.recording.roots[root], &mut self.roots[root]);
        let Port { backend, dtype, shape } = &about.port;
        let base = match (&about.kind, place) {
            (RootKind::Constant(values), _) => &**values,
            (_, Some(base)) => base,
            (_, place) => {
                place.insert(dispatch::allocate(registry::get(*backend)?, *dtype, shape)?)
            }
        };
        Ok(match about.kind {
            RootKind::Followed => {
                base.view(carried_over(layout, &Layout::dense(base.layout().shape), base.layout()))
            }
            _ => view_from(base, layout),
        })
    }
}

/// The inputs may be read-only, or overlap, where those of the recording did not.
fn job(task: &Task, inputs: &[Tensor], results: &[Tensor]) -> Result<()> {
    let inputs: SmallVec<[_; 4]> = inputs.iter().collect();
    let run = |results: &[&Tensor]| {
        if task.backend.id() == BackendId::AUTO {
            Auto::get().admit(Job::new(&task.primitive, &inputs, results))?;
        }
        dispatch::run(task.backend, &task.primitive, &inputs, results)
    };
    let [result] = results else { return run(&results.iter().collect::<SmallVec<[_; 2]>>()) };
    check_writable(&"an input that the graph writes", result)?;
    if inputs.iter().enumerate().any(|(i, x)| collides(task.op, i, x, result)) {
        write_apart(task.backend, task.op, result, |separate| run(&[separate]))?;
    } else {
        run(&[result])?;
    }
    result.storage().mark_written();
    Ok(())
}
