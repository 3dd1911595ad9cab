//! Offering a plan's run to its backend as a whole, which a GPU then replays with one call.
//!
//! The backend must be told of every tensor that outlives the run, so the outputs are made first.

use smallvec::SmallVec;

use super::plan::{Birth, Place, Plan, Step, Whole};
use super::trace::{BufferKind, Work};
use crate::error::Result;
use crate::registry;
use crate::sys::fallible;
use crate::tensor::Tensor;

/// Making larger outputs early would cost memory, and their kernels take longer than their launches.
const MOST_OUTPUT_ELEMENTS: usize = 1 << 26;

/// Gives the tensor of a buffer that a step is about to need.
pub type Maker<'a> = dyn FnMut(&Birth) -> Result<Tensor> + 'a;

impl Whole {
    /// `None` unless all the steps are on one backend, which can replay them.
    pub fn of(Plan { buffers, steps, outputs, .. }: &Plan) -> Result<Option<Self>> {
        let Some(first) = steps.first().and_then(|step| step.results.first()) else {
            return Ok(None);
        };
        let home = buffers[first.buffer].port.backend;
        let is_at_home = |step: &Step| {
            !matches!(step.work, Work::Call(_))
                && step.results.iter().all(|it| buffers[it.buffer].port.backend == home)
        };
        let replayer = registry::get(home)?.replayer(steps.len());
        let Some(replayer) = replayer.filter(|_| steps.iter().all(is_at_home)) else {
            return Ok(None);
        };

        let mut is_used = fallible::filled(false, buffers.len())?;
        let bounds = steps.iter().flat_map(|step| step.inputs.iter().chain(&step.results));
        bounds.for_each(|bound| is_used[bound.buffer] = true);
        let (mut inputs, mut held) = (Vec::new(), Vec::new());
        for (number, buffer) in buffers.iter().enumerate().filter(|it| is_used[it.0]) {
            match &buffer.kind {
                BufferKind::Input => fallible::push(&mut inputs, number)?,
                BufferKind::Held(x) if x.weak().is_none() => {
                    fallible::push(&mut held, Tensor::clone(x))?
                }
                _ => {}
            }
        }

        // An output is what was last born in its slot. There are no more slots than buffers.
        let mut is_wanted = fallible::filled(false, buffers.len())?;
        for output in outputs {
            if let Place::Slot(slot, _) = output.place {
                is_wanted[slot] = true;
            }
        }
        let (mut lasting, mut elements) = (Vec::new(), 0usize);
        for (number, step) in steps.iter().enumerate().rev() {
            for (place, birth) in step.births.iter().enumerate().rev() {
                if std::mem::take(&mut is_wanted[birth.slot]) {
                    elements = elements.saturating_add(birth.port.shape.iter().product());
                    fallible::push(&mut lasting, (number, place))?;
                }
            }
        }
        lasting.reverse();
        Ok((elements <= MOST_OUTPUT_ELEMENTS).then(|| Self { replayer, inputs, held, lasting }))
    }

    /// Does what `take_steps(make)` would. Gives the tensors that would be left, with their slots.
    pub fn run(
        &self,
        steps: &[Step],
        inputs: &[&Tensor],
        make: &mut Maker,
        take_steps: &mut dyn FnMut(&mut Maker) -> Result<()>,
    ) -> Result<Vec<(usize, Tensor)>> {
        let births = || self.lasting.iter().map(|&(step, place)| &steps[step].births[place]);
        let made = fallible::collect(births().map(|birth| Ok((birth.slot, make(birth)?))))?;
        let given = self.inputs.iter().map(|&i| inputs[i]);
        let outside: SmallVec<[_; 16]> =
            given.chain(made.iter().map(|it| &it.1)).chain(&self.held).collect();
        self.replayer.run(&outside, &mut || {
            let mut ready = births().zip(&made).peekable();
            take_steps(&mut |birth| match ready.next_if(|it| std::ptr::eq(it.0, birth)) {
                Some((_, (_, x))) => Ok(x.clone()),
                None => make(birth),
            })
        })?;
        drop(outside);
        Ok(made)
    }
}
