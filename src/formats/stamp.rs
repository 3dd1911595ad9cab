//! Telling whether an open file has changed, from what the system records of it.
//!
//! A write sets the file's two times before it changes a byte. So bytes that were read before a look
//! that finds the times as they were are the original ones, provided that the clock had moved on.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MILLISECOND: i128 = 1_000_000;
const SECOND: i128 = 1000 * MILLISECOND;

pub struct Stamp {
    opened: Metadata,
    path: PathBuf,
}

/// In nanoseconds. No program can set this time, as it can that of the last write.
fn last_change(facts: &Metadata) -> i128 {
    i128::from(facts.ctime()) * SECOND + i128::from(facts.ctime_nsec())
}

/// The clock that files get their times from, which on Linux moves only every few milliseconds.
fn now() -> i128 {
    #[cfg(target_os = "linux")]
    let clock = libc::CLOCK_REALTIME_COARSE;
    #[cfg(not(target_os = "linux"))]
    let clock = libc::CLOCK_REALTIME;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live struct.
    unsafe { libc::clock_gettime(clock, &mut time) };
    i128::from(time.tv_sec) * SECOND + i128::from(time.tv_nsec)
}

/// Whether a write at `now` could be given the time `last` again.
fn is_same_tick(last: i128, now: i128) -> bool {
    // FAT counts in steps of 2 s, ext3 and HFS+ of 1 s, exFAT of 10 ms, and NTFS of 100 ns.
    let steps = [(SECOND, 2 * SECOND), (10 * MILLISECOND, 10 * MILLISECOND)];
    let step = steps.iter().find(|(unit, _)| last % unit == 0).map_or(1000, |found| found.1);
    // A time further ahead is from another machine's clock, which we can't wait for.
    (last - 20 * MILLISECOND..last + step).contains(&now)
}

impl Stamp {
    pub fn new(opened: Metadata, path: &Path) -> Self {
        Self { opened, path: std::path::absolute(path).unwrap_or_else(|_| path.into()) }
    }

    /// Whether the file was written so recently that another write might leave no trace.
    pub fn is_fresh(&self) -> bool {
        is_same_tick(last_change(&self.opened), now())
    }

    pub fn wait_while_fresh(&self) {
        while self.is_fresh() {
            std::thread::sleep(Duration::from_micros(250));
        }
    }

    /// How the file has changed, if it has.
    pub fn change(&self, file: &File) -> io::Result<Option<&'static str>> {
        let (old, new) = (&self.opened, file.metadata()?);
        let written = |facts: &Metadata| (facts.len(), facts.mtime(), facts.mtime_nsec());
        // `cp -p` and `rsync` put the time of the last write back.
        let is_same = written(old) == written(&new)
            && (last_change(old) == last_change(&new) || self.was_handled(file)?);
        Ok((!is_same).then_some(if new.len() < old.len() { "cut short" } else { "written to" }))
    }

    /// Whether it has been renamed, deleted, linked or given other rights, each of which counts as
    /// a change to the system and leaves the bytes alone.
    fn was_handled(&self, file: &File) -> io::Result<bool> {
        let identity = |facts: &Metadata| (facts.dev(), facts.ino());
        let rights = |facts: &Metadata| (facts.nlink(), facts.mode(), facts.uid(), facts.gid());
        let is_in_place =
            fs::metadata(&self.path).is_ok_and(|named| identity(&named) == identity(&self.opened));
        Ok(!is_in_place || rights(&file.metadata()?) != rights(&self.opened))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tick_is_as_long_as_the_file_system_makes_it() {
        let whole = 1_700_000_000 * SECOND;
        for (last, tick) in
            [(whole, 2 * SECOND), (whole + 30 * MILLISECOND, 10 * MILLISECOND), (whole + 7, 1000)]
        {
            assert!(
                is_same_tick(last, last - 4 * MILLISECOND) && is_same_tick(last, last + tick - 1)
            );
            assert!(!is_same_tick(last, last + tick) && !is_same_tick(last, last - SECOND));
        }
    }
}
