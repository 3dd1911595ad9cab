//! Whether the machine has the memory for a block.
//!
//! Linux grants memory that it lacks, and kills the process that then fills it. So the CPU's
//! allocator and the loader first ask what is to spare, on the machine and in each of our cgroups.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{cancel, pages};
use crate::error::{Result, ensure};

/// Asking reads several files, so one answer serves for this many bytes of small blocks.
const MOST_CREDIT: u64 = 64 << 20;

static CREDIT: AtomicU64 = AtomicU64::new(0);
/// The system counts a copy's pages only as they are filled, so copies under way are counted here.
static CLAIMED: AtomicU64 = AtomicU64::new(0);

/// To be held until the copy is filled.
pub struct Claim(u64);

impl Claim {
    pub fn new(bytes: u64) -> Result<Self> {
        let (others, claim) = (CLAIMED.fetch_add(bytes, Relaxed), Self(bytes));
        check(bytes, others).map(|()| claim)
    }
}

/// Whether `bytes` are to spare, beside `others` that the system has not counted yet.
pub fn check(bytes: u64, others: u64) -> Result<()> {
    let has_credit = CREDIT.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(bytes)).is_ok();
    if has_credit || cfg!(miri) {
        return Ok(());
    }
    let _deferred = cancel::defer();
    let installed = || Some(pages::installed() as u64).filter(|&bytes| bytes > 0);
    let spare = spare(Path::new("/")).or_else(installed).unwrap_or(u64::MAX);
    // Page tables take a 512th, and the host needs a little to go on with.
    let spare = (spare - spare / 64).saturating_sub(others);
    CREDIT.store((spare.saturating_sub(bytes) / 4).min(MOST_CREDIT), Relaxed);
    ensure!(bytes <= spare, Memory, "it takes {bytes} bytes, and {spare} are to spare");
    Ok(())
}

impl Drop for Claim {
    fn drop(&mut self) {
        CLAIMED.fetch_sub(self.0, Relaxed);
    }
}

/// The number after `name`, in lines such as "MemAvailable: 12 kB".
fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_ascii_whitespace);
    lines.find_map(|mut words| (words.next()? == name).then(|| words.next()?.parse().ok())?)
}

/// What Linux could give without killing, swap and the page cache included.
fn spare(root: &Path) -> Option<u64> {
    let machine = fs::read_to_string(root.join("proc/meminfo")).ok()?;
    let swap = field(&machine, "SwapFree:").unwrap_or(0) << 10;
    let mut least = (field(&machine, "MemAvailable:")? << 10) + swap;
    for line in fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default().lines() {
        let mut parts = line.splitn(3, ':').skip(1);
        let (Some(controllers), Some(group)) = (parts.next(), parts.next()) else { continue };
        let (mount, spare_in): (_, fn(&Path, u64) -> _) = match controllers {
            "" => ("sys/fs/cgroup", spare_in_version_2),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("sys/fs/cgroup/memory", spare_in_version_1)
            }
            _ => continue,
        };
        // In a container the mount may be the group itself, which is then the last of these.
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        let spares = groups.filter_map(|group| spare_in(&root.join(mount).join(group), swap));
        least = spares.fold(least, u64::min);
    }
    Some(least)
}

/// `None` if there is no limit.
fn unused(group: &Path, limit: &str, usage: &str) -> Option<u64> {
    let number = |name| fs::read_to_string(group.join(name)).ok()?.trim().parse::<u64>().ok();
    Some(number(limit).filter(|&limit| limit < 1 << 62)?.saturating_sub(number(usage)?))
}

fn page_cache(group: &Path, names: [&str; 2]) -> u64 {
    let statistics = fs::read_to_string(group.join("memory.stat")).unwrap_or_default();
    names.iter().filter_map(|name| field(&statistics, name)).sum()
}

fn spare_in_version_1(group: &Path, swap: u64) -> Option<u64> {
    let memory = unused(group, "memory.limit_in_bytes", "memory.usage_in_bytes")?;
    let both = unused(group, "memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes");
    let cache = page_cache(group, ["total_active_file", "total_inactive_file"]);
    Some((memory + swap).min(both.unwrap_or(u64::MAX)) + cache)
}

fn spare_in_version_2(group: &Path, swap: u64) -> Option<u64> {
    let memory = unused(group, "memory.max", "memory.current")?;
    let swap = swap.min(unused(group, "memory.swap.max", "memory.swap.current").unwrap_or(swap));
    Some(memory + swap + page_cache(group, ["active_file", "inactive_file"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is to spare on a made-up machine with 1,024,000 bytes of memory and 2,048 of swap.
    fn spare_with(groups: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = std::env::temp_dir().join(format!("tenon-room-{}", std::process::id()));
        let write = |name: &str, text: &str| {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        };
        write("proc/meminfo", "MemFree:  1 kB\nMemAvailable:  1000 kB\nSwapFree:  2 kB\n");
        write("proc/self/cgroup", groups);
        files.iter().for_each(|(name, text)| write(&format!("sys/fs/cgroup/{name}"), text));
        let found = spare(&root);
        fs::remove_dir_all(&root).unwrap();
        found
    }

    #[test]
    fn the_tightest_of_the_machine_and_its_groups_decides() {
        assert_eq!(spare_with("0::/\n", &[]), Some(1_026_048));
        let nested = [
            ("a/b/memory.max", "max\n"),
            ("a/b/memory.current", "100\n"),
            ("a/memory.max", "9000\n"),
            ("a/memory.current", "8000\n"),
            ("a/memory.stat", "file 7000\ninactive_file 300\nactive_file 20\n"),
            ("a/memory.swap.max", "5\n"),
            ("a/memory.swap.current", "1\n"),
        ];
        assert_eq!(spare_with("0::/a/b\n", &nested), Some(1324));
        assert_eq!(spare_with("0::/a/b\n", &nested[..5]), Some(1320 + 2048));
        let container = [
            ("memory/memory.limit_in_bytes", "9000\n"),
            ("memory/memory.usage_in_bytes", "8000\n"),
            ("memory/memory.stat", "active_file 1\ntotal_active_file 20\n"),
            ("memory/memory.memsw.limit_in_bytes", "9500\n"),
            ("memory/memory.memsw.usage_in_bytes", "8000\n"),
        ];
        assert_eq!(spare_with("5:cpu:/x\n4:memory:/docker/1\n0::/\n", &container), Some(1520));
    }
}
