//! Transfers between the host's memory and a device, through a ring of pinned buffers.
//!
//! The host's copy of one piece overlaps the device's copy of another. An upload returns once its
//! last piece is in the ring.

use super::driver::{Address, Driver, EVENT_WITHOUT_TIMING, Handle, call};
use super::pinned::Pinned;
use crate::error::Result;

const SLOTS: usize = 8;
/// A piece stays in the host's level 2 cache, and is long enough to hide the cost of its calls.
const PIECE: usize = 1 << 20;

pub struct Staging {
    driver: &'static Driver,
    ring: Pinned,
    /// For each slot, the end of the last copy that used it. Made as they are needed.
    events: [Handle; SLOTS],
    next: usize,
}

impl Staging {
    pub fn new(driver: &'static Driver) -> Result<Self> {
        let ring = Pinned::new(driver, SLOTS * PIECE)?;
        Ok(Self { driver, ring, events: [Handle::NULL; SLOTS], next: 0 })
    }

    fn buffer(&self, slot: usize) -> *mut u8 {
        self.ring.host.wrapping_add(slot * PIECE)
    }

    fn wait(&self, slot: usize) -> Result<()> {
        if self.events[slot] == Handle::NULL {
            return Ok(());
        }
        // SAFETY: the event is live.
        unsafe { call!(self.driver, wait_for_event(self.events[slot]), "running queued work") }
    }

    /// Marks the end of the copy that was just queued.
    fn mark(&mut self, stream: Handle, slot: usize) -> Result<()> {
        let (driver, event) = (self.driver, &mut self.events[slot]);
        // SAFETY: the first writes one handle, and the event and the stream are live.
        unsafe {
            let made = match *event {
                Handle::NULL => call!(driver, create_event(event, EVENT_WITHOUT_TIMING), "copying"),
                _ => Ok(()),
            };
            // Without a mark, the slot must be idle before it is used again.
            made.and_then(|()| call!(driver, record_event(*event, stream), "copying"))
                .inspect_err(|_| _ = (driver.table.wait_for_stream)(stream))
        }
    }

    /// `begun` is called once any of `to` is going to change.
    ///
    /// # Safety
    /// `to` has room for `data` on the current device.
    pub unsafe fn upload(
        &mut self,
        stream: Handle,
        data: &[u8],
        to: Address,
        begun: impl Fn(),
    ) -> Result<()> {
        for (number, piece) in data.chunks(PIECE).enumerate() {
            let slot = self.next;
            self.next = (slot + 1) % SLOTS;
            self.wait(slot)?;
            let (buffer, to) = (self.buffer(slot), to.wrapping_add(number * PIECE));
            // SAFETY: the slot is idle and holds a piece; the caller's promise.
            unsafe {
                buffer.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                call!(self.driver, upload(to, buffer, piece.len(), stream), "copying")?;
            }
            begun();
            self.mark(stream, slot)?;
        }
        Ok(())
    }

    /// `check` runs once the work queued before has ended. If it fails, `data` is untouched.
    ///
    /// # Safety
    /// `from` has that many bytes on the current device.
    pub unsafe fn download(
        &mut self,
        stream: Handle,
        from: Address,
        data: &mut [u8],
        check: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let (total, mut asked) = (data.len(), 0);
        for (number, piece) in data.chunks_mut(PIECE).enumerate() {
            // The stream orders these after any upload that still reads the slot.
            while asked < total.div_ceil(PIECE).min(number + SLOTS) {
                let (buffer, start) = (self.buffer(asked % SLOTS), asked * PIECE);
                let (from, bytes) = (from.wrapping_add(start), PIECE.min(total - start));
                // SAFETY: the slot holds a piece; the caller's promise.
                unsafe { call!(self.driver, download(buffer, from, bytes, stream), "copying") }?;
                self.mark(stream, asked % SLOTS)?;
                asked += 1;
            }
            self.wait(number % SLOTS)?;
            if number == 0 {
                check()?;
            }
            // SAFETY: the device has filled that much of the slot.
            unsafe { self.buffer(number % SLOTS).copy_to(piece.as_mut_ptr(), piece.len()) };
        }
        Ok(())
    }
}
