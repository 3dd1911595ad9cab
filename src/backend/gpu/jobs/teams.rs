//! How threads share the lines of a tensor: those along which an op sums or scans. The kernels'
//! half is `teams.cuh`.

use crate::backend::gpu::driver::{Address, Device};
use crate::backend::gpu::kernel::Grid;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Step, Walk, stride};
use crate::error::Result;
use crate::tensor::{DType, Dims, Shape, Tensor};

/// The size of a block, unless one team needs more.
pub const THREADS: usize = 256;
/// The widest access.
pub const PACK_BYTES: usize = 16;
/// Threads read this much side by side where they can.
pub const CACHE_LINE: usize = 128;
/// Up to this many rounds take less time than a second launch.
const FEW_ROUNDS: usize = 4;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Teams {
    length: usize,
    part_length: usize,
    low: u32,
    high: u32,
    pub lines: Walk<2>,
}

/// What a kernel has to get through. Lengths count accesses.
pub struct Work {
    /// In the result and the input.
    pub lines: Walk<2>,
    pub length: usize,
    /// The bytes from one access to the next, in the result and the input.
    pub steps: [isize; 2],
    pub access_bytes: usize,
    /// The bytes of a short row that its team should cover side by side.
    pub stretch: usize,
    /// The accesses that a thread makes in one round.
    pub round: usize,
    /// The rounds that a thread should have, if that leaves enough threads.
    pub rounds: usize,
    pub most_threads: usize,
}

/// Over the `axes` of the result and `x`, in the order of the memory of `x`.
pub fn lines(result: &Tensor, x: &Tensor, axes: impl Iterator<Item = usize>) -> Walk<2> {
    let step = |axis| (x.layout().shape[axis], [stride(result, axis), stride(x, axis)]);
    let mut steps: Dims<Step<2>> = axes.map(step).collect();
    steps.sort_by_key(|&(_, [to, from])| (from == 0, from.abs(), to.abs()));
    Walk::new(steps.iter().copied())
}

/// Whether every line of the result (`side` 0) or the input (1) starts on a multiple of `bytes`.
pub fn is_aligned(first: Address, lines: &Walk<2>, side: usize, bytes: usize) -> bool {
    lines.steps().fold(first.addr(), |bits, step| bits | step.1[side] as usize) % bytes == 0
}

impl Work {
    /// How many neighbouring lines go to neighbouring threads.
    fn across(&self) -> usize {
        let (count, strides) = self.lines.fastest();
        // Whether lines lie closer together than their own elements do, where either matters.
        let [in_result, in_x] = [0, 1].map(|side| {
            let (between, along) = (strides[side].abs(), self.steps[side].abs());
            (between != 0 && along != 0).then_some(between < along)
        });
        let wanted = match (in_result, in_x) {
            (Some(true), Some(false)) | (Some(false), Some(true)) => 8,
            (Some(true), _) | (_, Some(true)) => (CACHE_LINE / self.access_bytes).min(64),
            _ => 1,
        };
        wanted.min(count.next_power_of_two())
    }

    /// Unless it `may_cut`, each line is in one part, however few they are.
    pub fn plan(&self, device: &Device, may_cut: bool) -> (Teams, Grid) {
        let (count, length, across) = (self.lines.count, self.length.max(1), self.across());
        let enough = length.div_ceil(self.round * self.rounds).next_power_of_two();
        // A row's team covers the stretch, if that leaves each member a pack's worth.
        let packs = (length.saturating_mul(self.access_bytes) / PACK_BYTES).clamp(1, length);
        let least = if across > 1 { 1 } else { (self.stretch / self.access_bytes).min(packs) };
        let mut team = enough.max(1 << least.ilog2());
        if team * across > self.most_threads {
            let is_plenty = !may_cut || count / across >= device.units;
            team = if is_plenty { self.most_threads } else { THREADS } / across;
        }
        // With few lines, the time is that of one thread.
        while team * across < THREADS && team < length && count * team < device.units * THREADS {
            team *= 2;
        }
        let needed = (count.next_multiple_of(across) * team).next_power_of_two();
        // Large teams have a block each, so that none waits for another: 0 to 2% faster on an H100.
        let is_large = team * across >= THREADS / 2;
        let threads = if is_large { team * across } else { needed.clamp(device.wave, THREADS) };
        let groups = count.div_ceil(threads / team);

        let rounds = length.div_ceil(team * self.round);
        let is_cut =
            may_cut && rounds > FEW_ROUNDS && groups * threads < device.units * 4 * THREADS;
        // Each part may have to read what all the others found, hence the root.
        let parts =
            if is_cut { (device.units * 16).div_ceil(groups).min(length.isqrt()) } else { 1 };
        let part_length = rounds.div_ceil(parts) * team * self.round;
        let mut grid = Grid::of_blocks(groups, threads);
        grid.blocks[1] = length.div_ceil(part_length);
        let (low, high) = (across.ilog2(), (across * team).ilog2());
        (Teams { length: self.length, part_length, low, high, lines: self.lines }, grid)
    }
}

impl Teams {
    /// The threads of one team.
    pub fn size(&self) -> usize {
        1 << (self.high - self.low)
    }

    /// For arguments that are put together as words.
    pub fn words(self) -> [u64; size_of::<Self>() / 8] {
        // SAFETY: it is integers, with no padding.
        unsafe { std::mem::transmute(self) }
    }

    /// Room for `words` of 8 bytes for each part of each line, if the lines are cut.
    pub fn partials(&self, queue: &Queue, grid: Grid, words: usize) -> Result<Option<Tensor>> {
        let shape = || Shape::from(&[grid.blocks[1], self.lines.count, words][..]);
        (grid.blocks[1] > 1).then(|| queue.temporary(DType::U64, &shape())).transpose()
    }
}
