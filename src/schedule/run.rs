//! Running an op on the side that was chosen, once its operands are there.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Auto;
use super::device::Device;
use super::log::Side;
use super::needs::{Needs, is_on};
use super::place::Call;
use super::work::Inputs;
use crate::backend::{Backend, Job};
use crate::error::{ErrorKind, Result, error};
use crate::tensor::Tensor;

/// An op on the CPU is timed, to correct its estimate, if reading the clock adds under 2%.
const WORTH_TIMING: f32 = 3e-6;

impl Auto {
    /// `estimate` is in seconds.
    pub(super) fn run_on_cpu(&self, call: &Call, estimate: f32) -> Result<()> {
        if estimate < WORTH_TIMING || self.is_profiling.load(Relaxed) {
            return self.cpu.execute(call.job, call.result);
        }
        let start = Instant::now();
        self.cpu.execute(call.job, call.result)?;
        self.learn(Side::Cpu, &call.decision.work, start.elapsed().as_secs_f32());
        Ok(())
    }

    pub(super) fn run_on_host(
        &self,
        device: &Device,
        needs: &Needs,
        call: &mut Call,
        estimate: f32,
    ) -> Result<()> {
        let mut moved = 0;
        needs.all().iter().try_for_each(|x| device.copies.to_host(x, &mut moved))?;
        device.copies.write_on_host(call.result, &mut moved, || self.run_on_cpu(call, estimate))?;
        if moved > 0 {
            device.note_idle();
        }
        call.decision.moved += moved;
        Ok(())
    }

    #[inline]
    pub(super) fn run_on_device(
        &self,
        device: &Device,
        needs: &Needs,
        call: &mut Call,
        now: f64,
        idle_since: u64,
    ) -> Result<()> {
        let (copies, result) = (&device.copies, call.result);
        let bytes_of = |is_counted: fn(&Tensor) -> bool| {
            let bytes = |x: &Tensor| if is_counted(x) { x.storage().bytes } else { 0 };
            let of_result = if needs.has(result) { 0 } else { bytes(result) };
            needs.all().iter().fold(of_result, |sum, x| sum + bytes(x))
        };
        let missing = || bytes_of(|x| !is_on(x, Side::Gpu));
        let (mut capacity, mut in_use) = device.capacity_and_use(now);
        loop {
            if in_use.saturating_add(missing()) > capacity {
                let wanted = bytes_of(|_| true);
                let has_room =
                    || device.gpu().memory().in_use.saturating_add(missing()) <= capacity;
                if wanted > capacity || !copies.evict_until(idle_since, has_room)? {
                    return Err(error!(
                        Memory,
                        "it needs {wanted} bytes; the GPU has room for {capacity}, and {in_use} are in use"
                    ));
                }
                in_use = device.gpu().memory().in_use;
            }
            let (needed, moved) = (missing(), &mut call.decision.moved);
            match launch(device, call.job, &call.inputs, (result, needs.has(result)), moved) {
                // Rounding, a kernel's scratch memory and other processes all take room unseen.
                Err(error) if error.kind() == ErrorKind::Memory => {
                    let less = (in_use + needed).min(capacity);
                    capacity = less - (less / 8).max(1).min(less);
                    device.note_full(capacity);
                    in_use = device.gpu().memory().in_use;
                    if capacity == 0 {
                        return Err(error);
                    }
                }
                outcome => return outcome,
            }
        }
    }
}

#[inline]
fn launch(
    device: &Device,
    job: Job,
    inputs: &Inputs,
    (result, keeps_values): (&Tensor, bool),
    moved: &mut usize,
) -> Result<()> {
    let (mut there, mut inputs) = ([const { None }; 4], *inputs);
    for (there, input) in there.iter_mut().zip(&mut inputs) {
        if let Some(x) = input.filter(|x| x.weak().is_none()) {
            *input = Some(there.insert(device.copies.to_device(x, moved)?));
        }
    }
    device.copies.write_on_device(result, keeps_values, moved, |result| {
        job.with_inputs(&inputs, |job| device.gpu().execute(job, result))
    })
}
