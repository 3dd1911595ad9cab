//! Running a plan.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::Outputs;
use super::plan::{Birth, Bound, Place, Plan, Step};
use super::recording::view_from;
use super::trace::Work;
use crate::backend::Job;
use crate::error::Result;
use crate::schedule::Following;
use crate::sys::heap;
use crate::tensor::Tensor;

/// The tensors of one run.
struct Frame<'a> {
    inputs: &'a [&'a Tensor],
    slots: &'a mut [Option<Tensor>],
}

/// An output is `None` if it was written straight into its element of `into`.
pub fn run(
    plan: &Plan,
    placed: Option<&Following>,
    inputs: &[&Tensor],
    into: &[Option<&Tensor>],
    outputs: &mut Outputs,
) -> Result<()> {
    let mut slots = SmallVec::<[Option<Tensor>; 4]>::new();
    heap::grown(slots.try_reserve(plan.slots))?;
    slots.resize_with(plan.slots, || None);
    let mut frame = Frame { inputs, slots: &mut slots };

    let is_direct = into.iter().any(Option::is_some) && plan.outside.is_apart(inputs, into);
    let direct =
        |output: Option<usize>| into[output.filter(|_| is_direct)?].filter(|it| it.is_dense());
    let mut make = |birth: &Birth| match direct(birth.output) {
        Some(into) => Ok(into.clone()),
        None => Tensor::allocate(birth.backend, birth.port.dtype, &birth.port.shape),
    };
    match &plan.whole {
        Some(whole) => {
            let made = whole
                .run(&plan.steps, inputs, &mut make, &mut |it| frame.take_all(plan, placed, it))?;
            made.into_iter().for_each(|(slot, x)| frame.slots[slot] = Some(x));
        }
        None => frame.take_all(plan, placed, make)?,
    }
    outputs.extend(plan.outputs.iter().map(|output| Some(frame.tensor(output).into_owned())));
    for output in plan.steps.last().iter().flat_map(|step| &step.births).map(|it| it.output) {
        if let (Some(i), Some(_)) = (output, direct(output)) {
            outputs[i] = None;
        }
    }
    Ok(())
}

impl Frame<'_> {
    #[inline]
    fn tensor<'a>(&'a self, bound: &'a Bound) -> Cow<'a, Tensor> {
        let (base, layout) = match &bound.place {
            Place::Held(x) => return Cow::Borrowed(x),
            Place::Input(i, layout) => (self.inputs[*i], layout),
            Place::Slot(slot, layout) => (self.slots[*slot].as_ref().expect("it is alive"), layout),
        };
        let own = base.layout();
        let is_all =
            layout.offset == 0 && layout.shape == own.shape && layout.strides == own.strides;
        if is_all { Cow::Borrowed(base) } else { Cow::Owned(view_from(base, layout)) }
    }

    #[inline]
    fn take_all(
        &mut self,
        plan: &Plan,
        placed: Option<&Following>,
        mut make: impl FnMut(&Birth) -> Result<Tensor>,
    ) -> Result<()> {
        for (number, step) in plan.steps.iter().enumerate() {
            let _ordered = placed.map(|placed| placed.order(number));
            for birth in &step.births {
                self.slots[birth.slot] = Some(make(birth)?);
            }
            self.take(step)?;
            step.deaths.iter().for_each(|&slot| self.slots[slot] = None);
        }
        Ok(())
    }

    fn take(&mut self, step: &Step) -> Result<()> {
        if let Work::Call(call) = &step.work {
            let given = call.on(&self.tensor(&step.inputs[0]))?;
            if let Some(Bound { place: Place::Slot(slot, _), .. }) = step.results.first() {
                self.slots[*slot] = given;
            }
            return Ok(());
        }
        let mut views =
            SmallVec::<[Cow<Tensor>; 4]>::with_capacity(step.inputs.len() + step.results.len());
        step.inputs.iter().chain(&step.results).for_each(|bound| views.push(self.tensor(bound)));
        let all: SmallVec<[&Tensor; 8]> = views.iter().map(|view| &**view).collect();
        let (inputs, results) = all.split_at(step.inputs.len());
        match &step.work {
            Work::Job(task) => task.backend.execute(Job::new(&task.primitive, inputs, results))?,
            Work::Fused(group) => group.prepared.run(inputs, results)?,
            Work::Call(_) => unreachable!("it has been made"),
        }
        results.iter().for_each(|result| result.storage().mark_written());
        Ok(())
    }
}
