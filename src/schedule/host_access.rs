//! The host's own reads and writes, on a machine with a GPU.

use std::sync::atomic::Ordering::Relaxed;

use super::copies::residence;
use super::device::Device;
use super::log::Side;
use super::needs::{is_on, set_lost};
use super::{Auto, Strategy};
use crate::backend::Backend;
use crate::error::Result;
use crate::tensor::{Residence, Tensor};

/// Below this, one more copy in host memory costs less than a transfer's latency.
const SMALL_BYTES: usize = 64 << 10;

impl Auto {
    pub(super) fn read(&self, device: &Device, from: &Tensor, data: &mut [u8]) -> Result<()> {
        device.note_read(self.log.now());
        device.note_use(from, Side::Cpu);
        if is_on(from, Side::Cpu) {
            return self.cpu.download(from, data);
        }
        device.note_idle();
        match device.copies.on_device(from) {
            // A part comes without the rest, and a large whole without a second copy.
            Some(there) if from.storage().bytes > SMALL_BYTES => {
                device.gpu().download(&there, data)?;
                self.log.count_move(Side::Cpu, data.len());
                Ok(())
            }
            _ => device.copies.to_host(from, &mut 0).and_then(|()| self.cpu.download(from, data)),
        }
    }

    pub(super) fn write(&self, device: &Device, data: &[u8], to: &Tensor) -> Result<()> {
        let is_large_and_whole = to.is_whole() && data.len() > SMALL_BYTES;
        let goes_to_gpu = match is_large_and_whole {
            true => !device.is_broken() && self.expects_on_gpu(device, to),
            false => !to.is_whole() && !is_on(to, Side::Cpu),
        };
        residence(to).last_use.store(device.copies.next_use(), Relaxed);
        let on_host = || device.copies.write_on_host(to, &mut 0, || self.cpu.upload(data, to));
        if goes_to_gpu {
            match device.copies.write_on_device(to, !to.is_whole(), &mut 0, |there| {
                device.gpu().upload(data, there)
            }) {
                Ok(()) => self.log.count_move(Side::Gpu, data.len()),
                Err(error) => device.absorb(error).and_then(|()| on_host())?,
            }
        } else {
            on_host()?;
        }
        if to.is_whole() {
            residence(to).reads.store(0, Relaxed);
            set_lost(to, 0.0);
        }
        if is_large_and_whole {
            residence(to).mark(Residence::JUST_FILLED, 0);
        }
        Ok(())
    }

    /// Whether to skip the host's copy of `x`, as the GPU has room and will likely want it.
    fn expects_on_gpu(&self, device: &Device, x: &Tensor) -> bool {
        let bytes = x.storage().bytes;
        let is_likely = match self.strategy() {
            Strategy::Automatic => device.bound_for_gpu[bytes.ilog2() as usize].load(Relaxed),
            Strategy::PreferGpu | Strategy::GpuOnly => true,
            Strategy::PreferCpu | Strategy::CpuOnly => false,
        };
        let (capacity, in_use) = device.capacity_and_use(device.clock());
        is_likely && (is_on(x, Side::Gpu) || in_use.saturating_add(bytes) <= capacity)
    }
}
