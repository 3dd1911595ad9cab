//! Runs a plan: shares its units among threads, and takes each tile through the steps.

use std::ops::Range;

use tenon_base::error::Result;
use tenon_base::{Layout, Strided};

use super::place::{Bases, CONSTANTS, FIRST_OPERAND, MAX_OPERANDS, SCRATCH};
use super::steps::{Action, Step, totals_bytes};
use super::totals::Totals;
use super::values::Level;
use super::{Operand, Plan};
use crate::buffer::Buffer;
use crate::copy::copy;
use crate::elementwise::Chunk;
use crate::grid::piece;
use crate::machine::{Machine, TASKS_PER_THREAD};
use crate::scratch::{Scratch, Stack};
use crate::tier::Tier;
use crate::writer::Writer;

/// Scratch up to this size comes from the stack.
const STACK_BYTES: usize = 36 << 10;
/// What is worth a task of its own, beyond one for each thread.
const TASK_NANOS: f32 = 12_000.0;

/// What the tasks of one run share.
struct Run<'a> {
    plan: &'a Plan,
    tier: Tier,
    starts: [*mut u8; MAX_OPERANDS],
    streams: bool,
}

// SAFETY: tasks write only the tiles that are theirs.
unsafe impl Sync for Run<'_> {}

impl Operand {
    /// The address of `x`, which must be what the plan was made for.
    fn address_of(&self, x: &Strided) -> *mut u8 {
        let (own, layout) = (&self.layout, x.layout());
        let agree = own.axes().zip(layout.axes()).all(|(a, b)| a.0 == 1 || a.1 == b.1);
        assert!(
            x.backing().is_on_host && x.dtype() == self.dtype && own.shape == layout.shape && agree
        );
        x.address()
    }
}

impl Plan {
    /// `multiply` writes the product, if there is one, to the memory that it is given.
    pub fn run<'t>(
        &self,
        cpu: &Machine,
        input: &dyn Fn(usize) -> &'t Strided,
        result: &dyn Fn(usize) -> &'t Strided,
        multiply: &dyn Fn(&Strided) -> Result<()>,
    ) -> Result<()> {
        let mut run = Run {
            plan: self,
            tier: cpu.tier,
            starts: [std::ptr::null_mut(); MAX_OPERANDS],
            streams: false,
        };
        let (count, first_result) =
            (self.operands.len(), self.inputs + usize::from(self.product.is_some()));
        for i in (0..self.inputs).chain(first_result..count) {
            let x = if i < self.inputs { input(i) } else { result(i - first_result) };
            run.starts[i] = self.operands[i].address_of(x);
        }

        let (units, tiles) = (self.tiling.units, self.tiling.tiles_per_unit);
        let nanos = self.tile_nanos * units as f32 * tiles as f32;
        let threads = cpu.threads_for(nanos);
        let tasks = if threads == 1 {
            1
        } else {
            threads * ((nanos / TASK_NANOS) as usize / threads).clamp(1, TASKS_PER_THREAD)
        };
        // With too few units to go round, the tiles of each are shared out as well.
        let is_even = units >= threads * TASKS_PER_THREAD || units.is_multiple_of(threads);
        let step = tiles.div_ceil(if is_even { 1 } else { tasks });
        let parts = tiles.div_ceil(step);
        let scratch = if self.scratch > STACK_BYTES { self.scratch } else { 0 };
        let mut rooms = cpu.rooms(threads.min(units * parts), scratch)?;
        let totals = self.totals_offset(self.reductions.len());
        let partial = (parts > 1).then(|| cpu.allocate(units * parts * totals)).transpose()?;

        let mut own = None;
        if let Some(shape) = self.product {
            let dtype = self.operands[self.inputs].dtype;
            let is_free = |x: &&Strided| {
                x.dtype() == dtype
                    && x.is_dense()
                    && !run.starts[..self.inputs].contains(&x.address())
            };
            let borrowed = (0..count - first_result).map(result).find(is_free).map(|x| {
                // SAFETY: it is the memory of a dense result, which has as many elements.
                unsafe {
                    Strided::new(
                        x.backing(),
                        dtype,
                        Layout { offset: x.layout().offset, ..Layout::dense(shape) },
                    )
                }
            });
            let product = match &borrowed {
                Some(result) => result,
                None => &**own.insert(Buffer::new(cpu, dtype, &shape)?),
            };
            multiply(product)?;
            run.starts[self.inputs] = product.address();
        }
        // What has just been read is in the cache already.
        let (read, written) = run.starts[..count].split_at(first_result);
        run.streams = self.streams && !written.iter().any(|address| read.contains(address));

        let Some(partial) = &partial else {
            let step = units.div_ceil(tasks);
            return cpu.tasks_in(&mut rooms, units.div_ceil(step), &|number, room| {
                run.task(room, &|task| {
                    for unit in piece(units, step, number) {
                        task.fold(unit, 0..tiles);
                        task.finish();
                    }
                })
            });
        };
        let block = &partial.block;
        let saved = |part: usize| block.address.wrapping_add(part * totals);
        cpu.tasks_in(&mut rooms, units * parts, &|part, room| {
            run.task(room, &|task| {
                task.fold(part / parts, piece(tiles, step, part % parts));
                // SAFETY: each part has room of its own for the totals, which start the scratch.
                unsafe { saved(part).copy_from_nonoverlapping(task.bases[SCRATCH], totals) };
            })
        })?;
        cpu.tasks_in(&mut rooms, 1, &|_, room| {
            run.task(room, &|task| {
                for unit in 0..units {
                    task.fold(unit, 0..0);
                    for part in unit * parts..(unit + 1) * parts {
                        for number in 0..self.reductions.len() {
                            // SAFETY: the parts are done, and are apart from the scratch.
                            unsafe {
                                task.totals(number, task.bases[SCRATCH])
                                    .merge(&task.totals(number, saved(part)))
                            };
                        }
                    }
                    task.finish();
                }
            })
        })
    }

    fn totals_offset(&self, reduction: usize) -> usize {
        reduction * totals_bytes(self.tiling.kept_of(self.tiling.size))
    }
}

impl Run<'_> {
    fn task(&self, mut room: Scratch, work: &dyn Fn(&mut Task)) {
        let (plan, mut stack) = (self.plan, Stack::<STACK_BYTES>::new());
        let mut bases: Bases = [std::ptr::null_mut(); FIRST_OPERAND + MAX_OPERANDS];
        bases[SCRATCH] = match plan.scratch {
            ..=STACK_BYTES => stack.scratch().slice::<u8>(plan.scratch).as_mut_ptr(),
            _ => room.slice::<u8>(plan.scratch).as_mut_ptr(),
        };
        bases[CONSTANTS] = plan.constants.as_ptr().cast_mut().cast();
        let mut task = Task { run: self, bases, size: [1, 1], writer: Writer::new(self.streams) };
        if plan.starts[0] > 0 {
            task.seek(0);
            task.take(&plan.steps[..plan.starts[0]]);
        }
        work(&mut task);
    }
}

/// A thread's place in a run.
struct Task<'a> {
    run: &'a Run<'a>,
    bases: Bases,
    /// Of the tile in hand.
    size: [usize; 2],
    writer: Writer,
}

impl Task<'_> {
    fn seek(&mut self, tile: usize) {
        let (plan, count) = (self.run.plan, self.run.plan.operands.len());
        let addresses = &mut self.bases[FIRST_OPERAND..][..count];
        addresses.copy_from_slice(&self.run.starts[..count]);
        self.size = plan.tiling.seek(tile, addresses);
    }

    /// Starts a unit, and goes over some of its tiles.
    fn fold(&mut self, unit: usize, tiles: Range<usize>) {
        let plan = self.run.plan;
        let (first, [before, during, after]) = (unit * plan.tiling.tiles_per_unit, plan.starts);
        self.seek(first + tiles.start);
        for number in 0..plan.reductions.len() {
            // SAFETY: the scratch is this task's.
            unsafe { self.totals(number, self.bases[SCRATCH]) }.start();
        }
        self.take(&plan.steps[before..during]);
        for tile in tiles.clone() {
            if tile > tiles.start {
                self.seek(first + tile);
            }
            self.take(&plan.steps[during..after]);
        }
    }

    /// Takes the steps that need the totals. If elements do, the unit is only one tile.
    fn finish(&mut self) {
        self.take(&self.run.plan.steps[self.run.plan.starts[2]..]);
    }

    /// # Safety
    /// All the totals lie at `first`, and these have no other user.
    unsafe fn totals<'t>(&self, number: usize, first: *mut u8) -> Totals<'t> {
        let plan = self.run.plan;
        let address = first.wrapping_add(plan.totals_offset(number));
        // SAFETY: the caller's promise.
        unsafe { Totals::at(plan.reductions[number], address, plan.tiling.kept_of(self.size)) }
    }

    fn take(&mut self, steps: &[Step]) {
        let (&Run { plan, tier, streams, .. }, bases) = (self.run, &self.bases);
        for step in steps {
            let size = match step.level {
                Level::Once => [1, 1],
                Level::Row => [1, plan.tiling.kept_of(self.size)],
                Level::Element => self.size,
            };
            let slices = if plan.is_flat { [1, size[0] * size[1]] } else { size };
            // SAFETY: the operands were checked against the plan, whose places keep inside their
            // tiles and the scratch. The writer fences as it is dropped.
            unsafe {
                match &step.action {
                    Action::Chain(chain) => chain.run(tier, bases, slices, streams),
                    Action::Copy { from, to } if to.base == SCRATCH => {
                        copy(tier, from.grid(bases, size), to.grid(bases, size))
                    }
                    Action::Copy { from, to } => {
                        self.writer.copy(tier, from.grid(bases, size), to.grid(bases, size))
                    }
                    Action::Kernel { kernel, from, to } => {
                        let inputs = from.each_ref().map(|place| place.grid(bases, slices));
                        let chunk =
                            Chunk { inputs, output: to.grid(bases, slices), streams: false };
                        (kernel.run)(tier, &chunk.flattened())
                    }
                    &Action::Fold(number, from) => self.totals(number, bases[SCRATCH]).add(
                        tier,
                        from.grid(bases, size),
                        plan.tiling.kept,
                    ),
                    &Action::Finish(number, to) => {
                        self.totals(number, bases[SCRATCH]).finish(plan.terms, to.grid(bases, size))
                    }
                }
            }
        }
    }
}
