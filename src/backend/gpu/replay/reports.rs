//! Where the kernels of a device graph report faults. The kernels' half is `collect.cu`.
//!
//! A graph's arguments never change, and each launch needs reports of its own. So its kernels write
//! to the device's memory, and a launch after them moves what they found to the host's slots.

use crate::backend::gpu::driver::Address;
use crate::backend::gpu::fault::{REPORT_BYTES, Slot};
use crate::backend::gpu::jobs;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::{Job, Primitive};
use crate::error::Result;
use crate::tensor::{DType, Scalar, Shape, Tensor};

const COLLECT: Kernel<0> = Kernel { name: "collect", constants: [] };
const THREADS: usize = 256;
/// The most jobs of one run that may report.
pub const MOST_CHECKS: usize = 1024;

#[repr(C)]
struct Args {
    own: Address,
    reports: Address,
    count: usize,
    slots: [Slot; THREADS],
}

/// All clear between runs.
#[derive(Default)]
pub struct OwnReports(Option<Tensor>);

impl OwnReports {
    /// The `Fault *` of a run's check of this number.
    pub fn address(&mut self, queue: &Queue, number: usize) -> Result<Address> {
        assert!(number < MOST_CHECKS);
        let memory = match &self.0 {
            Some(memory) => memory,
            None => {
                let words = Shape::filled(MOST_CHECKS * REPORT_BYTES / 4, 1);
                let memory = queue.temporary(DType::U32, &words)?;
                jobs::run(queue, Job::new(&Primitive::Fill(Scalar::Signed(0)), &[], &[&memory]))?;
                self.0.insert(memory)
            }
        };
        Ok(memory.address().wrapping_add(number * REPORT_BYTES))
    }

    /// Queues the move of the reports from number `first` on.
    pub fn collect(&self, queue: &Queue, first: usize, slots: &[Slot]) -> Result<()> {
        let Some(memory) = &self.0 else { return Ok(()) };
        assert!(first + slots.len() <= MOST_CHECKS);
        slots.chunks(THREADS).zip((first..).step_by(THREADS)).try_for_each(|(slots, first)| {
            let mut args = Args {
                own: memory.address().wrapping_add(first * REPORT_BYTES),
                reports: queue.lineage().reports.address(Slot::FIRST),
                count: slots.len(),
                slots: [Slot::FIRST; THREADS],
            };
            args.slots[..slots.len()].copy_from_slice(slots);
            // SAFETY: the reports are inside their memory, and so is each slot.
            unsafe { queue.launch(&COLLECT, [], Grid::of_blocks(1, THREADS), &args) }
        })
    }
}
