//! Running an op on the side that was chosen, once its operands are there.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Auto;
use super::device::Device;
use super::log::{Decision, Side};
use super::needs::{ForEach, Needs, is_on};
use super::task::Task;
use crate::error::{ErrorKind, Result, error};
use crate::tensor::Tensor;

/// An op on the CPU is timed, to correct its estimate, if reading the clock adds under 2%.
const WORTH_TIMING: f32 = 3e-6;

/// A task on its way to one side.
pub struct Placing<'a> {
    pub task: Task<'a>,
    pub decision: Decision,
    /// The side in the decision wants the task as jobs, so nothing has run.
    pub is_declined: bool,
}

impl Auto {
    /// `estimate` is in seconds.
    pub(super) fn run_on_cpu(&self, placing: &Placing, estimate: f32) -> Result<()> {
        if estimate < WORTH_TIMING || self.is_profiling.load(Relaxed) {
            return placing.task.run(Side::Cpu, self.cpu);
        }
        let start = Instant::now();
        placing.task.run(Side::Cpu, self.cpu)?;
        self.learn(Side::Cpu, &placing.decision.work, start.elapsed().as_secs_f32());
        Ok(())
    }

    pub(super) fn run_on_host(
        &self,
        device: &Device,
        placing: &mut Placing,
        estimate: f32,
    ) -> Result<()> {
        let mut moved = 0;
        // Not the results, which `write_on_host` fetches unless they are wholly replaced.
        placing.task.inputs.iter().try_for_each(|x| device.copies.to_host(x, &mut moved))?;
        write_on_host(device, placing.task.written, &mut moved, &mut || {
            self.run_on_cpu(placing, estimate)
        })?;
        if moved > 0 {
            device.note_idle();
        }
        placing.decision.moved += moved;
        Ok(())
    }

    #[inline]
    pub(super) fn run_on_device(
        &self,
        device: &Device,
        needs: &Needs,
        placing: &mut Placing,
        now: f64,
        idle_since: u64,
    ) -> Result<()> {
        let (copies, task) = (&device.copies, placing.task);
        let bytes_of = |is_counted: fn(&Tensor) -> bool| {
            let bytes = |x: &Tensor| if is_counted(x) { x.storage().bytes } else { 0 };
            let fresh = task.written.iter().filter(|x| !needs.has(x));
            needs.all().iter().chain(fresh).map(|x| bytes(x)).sum::<usize>()
        };
        let missing = || bytes_of(|x| !is_on(x, Side::Gpu));
        let (mut capacity, mut in_use) = device.capacity_and_use(now);
        loop {
            if in_use.saturating_add(missing()) > capacity {
                let wanted = bytes_of(|_| true);
                let has_room =
                    || device.gpu().memory().in_use.saturating_add(missing()) <= capacity;
                if wanted > capacity || !copies.evict_until(idle_since, has_room) {
                    return Err(error!(
                        Memory,
                        "it needs {wanted} bytes; the GPU has room for {capacity}, and {in_use} are in use"
                    ));
                }
                in_use = device.gpu().memory().in_use;
            }
            let (needed, moved) = (missing(), &mut placing.decision.moved);
            match launch(device, task, needs, moved) {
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

/// Has `write` change all of `results` in host memory.
#[inline]
pub fn write_on_host(
    device: &Device,
    results: &[&Tensor],
    moved: &mut usize,
    write: &mut dyn FnMut() -> Result<()>,
) -> Result<()> {
    let Some((first, rest)) = results.split_first() else { return write() };
    let mut more = 0;
    let outcome =
        device.copies.write_on_host(first, moved, || write_on_host(device, rest, &mut more, write));
    *moved += more;
    outcome
}

#[inline]
fn launch(device: &Device, task: Task, needs: &Needs, moved: &mut usize) -> Result<()> {
    let mut there = ForEach::new();
    for &x in task.inputs {
        there.push(if x.weak().is_some() {
            x.clone()
        } else {
            device.copies.to_device(x, moved)?
        });
    }
    let inputs: ForEach<_> = there.iter().collect();
    launch_into(device, Task { inputs: &inputs, ..task }, &[], needs, moved)
}

/// `ready` has the GPU's views of the first of those that the task has as `written`.
fn launch_into(
    device: &Device,
    task: Task,
    ready: &[&Tensor],
    needs: &Needs,
    moved: &mut usize,
) -> Result<()> {
    let Some(next) = task.written.get(ready.len()) else {
        if task.group().is_none() {
            return Task { results: ready, ..task }.run(Side::Gpu, device.gpu());
        }
        let over_its_copy = |x: &&Tensor| {
            let place = task.written.iter().position(|it| std::ptr::eq(it.storage(), x.storage()));
            x.over_copy(ready[place.expect("each storage is there")].shared_storage().clone())
        };
        let there: ForEach<_> = task.results.iter().map(over_its_copy).collect();
        let results: ForEach<_> = there.iter().collect();
        return Task { results: &results, ..task }.run(Side::Gpu, device.gpu());
    };
    let mut more = 0;
    let outcome = device.copies.write_on_device(next, needs.has(next), moved, |there| {
        let ready: ForEach<_> = ready.iter().copied().chain([there]).collect();
        launch_into(device, task, &ready, needs, &mut more)
    });
    *moved += more;
    outcome
}
