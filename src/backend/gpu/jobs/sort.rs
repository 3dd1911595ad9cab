//! A stable merge sort, which drops what can't be among the wanted entries as it goes. The kernels'
//! half is `entries.cuh`.

use std::ptr::null_mut;

use super::operands::resident;
use super::teams;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Step, Walk, stride};
use crate::error::Result;
use crate::tensor::{Class, DType, Shape, Tensor};

const SORT: Kernel<1> = Kernel { name: "sort", constants: ["WIDE"] };
const MERGE: Kernel<1> = Kernel { name: "merge", constants: ["WIDE"] };
const THREADS: usize = 256;
const EACH: usize = 8;
const TILE: usize = THREADS * EACH;

#[derive(Clone, Copy)]
#[repr(i32)]
enum Kind {
    Entries,
    Bools,
    Unsigned,
    Signed,
    Floats,
    SignedIndices,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Source {
    data: Address,
    step: isize,
    kind: Kind,
    bytes: i32,
    limit: u64,
    flip: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Target {
    data: Address,
    step: isize,
    is_result: i64,
}

#[repr(C)]
struct SortArgs {
    target: Target,
    source: Source,
    length: usize,
    run_bits: u32,
    kept: u32,
    runs: Walk<3>,
}

#[repr(C)]
struct MergeArgs {
    target: Target,
    source: Address,
    splits: Address,
    is_searching: i64,
    length: usize,
    run: usize,
    kept: usize,
    tiles: Walk<4>,
}

struct Sort {
    target: Target,
    source: Source,
    /// In the target and the source.
    lines: Walk<2>,
    length: usize,
    wanted: usize,
    is_wide: bool,
}

/// The last position that fits 32 bits is the padding's.
fn is_long(length: usize) -> bool {
    length >= u32::MAX as usize
}

pub fn argsort(
    queue: &Queue,
    x: &Tensor,
    axis: usize,
    descending: bool,
    result: &Tensor,
) -> Result<()> {
    let x = &*resident(queue, x)?;
    let (bytes, length) = (x.dtype().item_bytes(), x.layout().shape[axis]);
    let (kind, limit) = match x.dtype() {
        DType::Bool => (Kind::Bools, 0),
        DType::F16 => (Kind::Floats, 0x7c00),
        DType::Bf16 => (Kind::Floats, 0x7f80),
        DType::F32 => (Kind::Floats, f32::INFINITY.to_bits().into()),
        DType::F64 => (Kind::Floats, f64::INFINITY.to_bits()),
        dtype if dtype.class() == Class::Signed => (Kind::Signed, 0),
        _ => (Kind::Unsigned, 0),
    };
    let (step, flip) = (stride(x, axis), if descending { u64::MAX } else { 0 });
    Sort {
        target: Target { data: result.address(), step: stride(result, axis), is_result: 1 },
        source: Source { data: x.address(), step, kind, bytes: bytes as i32, limit, flip },
        lines: teams::lines(result, x, (0..x.rank()).filter(|&other| other != axis)),
        length,
        wanted: result.layout().shape[axis],
        is_wide: bytes == 8 || is_long(length),
    }
    .run(queue)
}

/// An `Entry` for each of the dense `indices`, sorted by its position along an axis of `size`
/// elements, and whether entries are wide.
pub fn by_position(queue: &Queue, indices: &Tensor, size: usize) -> Result<(Tensor, bool)> {
    let (length, bytes) = (indices.elements(), indices.dtype().item_bytes());
    let is_wide = is_long(length) || is_long(size);
    let (entries, target) = entries(queue, 1, length, is_wide)?;
    let is_signed = indices.dtype().class() == Class::Signed;
    let source = Source {
        data: indices.address(),
        step: bytes as isize,
        kind: if is_signed { Kind::SignedIndices } else { Kind::Unsigned },
        bytes: bytes as i32,
        limit: size as u64,
        flip: 0,
    };
    Sort { target, source, lines: Walk::new([]), length, wanted: length, is_wide }.run(queue)?;
    Ok((entries, is_wide))
}

fn entries(queue: &Queue, lines: usize, length: usize, is_wide: bool) -> Result<(Tensor, Target)> {
    let words = 1 + usize::from(is_wide);
    let tensor = queue.temporary(DType::U64, &Shape::from(&[lines, length, words][..]))?;
    let target = Target { data: tensor.address(), step: 8 * words as isize, is_result: 0 };
    Ok((tensor, target))
}

/// One launch. It sorts each `span` entries of a line, and writes the first `kept` of them.
struct Pass {
    target: Target,
    source: Source,
    lines: Walk<2>,
    length: usize,
    span: usize,
    kept: usize,
    is_wide: bool,
}

impl Sort {
    fn run(&self, queue: &Queue) -> Result<()> {
        let Self { mut source, mut length, wanted, is_wide, .. } = *self;
        // The sorted runs so far, and the memory that they are in.
        let (mut run, mut memory) = (1, None);
        loop {
            // Short runs shrink faster through whole tiles than in pairs.
            let merges = run > TILE / 4;
            let span = if merges { 2 * run } else { length.next_power_of_two().clamp(EACH, TILE) };
            let (spans, kept) = (length.div_ceil(span), span.min(wanted));
            let left = (spans - 1) * kept + kept.min(length - (spans - 1) * span);
            let next = (spans > 1).then(|| entries(queue, self.lines.count, left, is_wide));
            let next = next.transpose()?;
            let target = next.as_ref().map_or(self.target, |next| next.1);
            let line_bytes = [
                next.is_some().then_some(left as isize * target.step),
                memory.is_some().then_some(length as isize * source.step),
            ];
            let pass =
                Pass { target, source, lines: self.lines(line_bytes), length, span, kept, is_wide };
            if merges { pass.merge(queue) } else { pass.sort(queue) }?;
            if next.is_none() {
                return Ok(());
            }
            let (data, step) = (target.data, target.step);
            source = Source { data, step, kind: Kind::Entries, bytes: step as i32, ..source };
            (run, length, memory) = (kept, left, next);
        }
    }

    /// The lines, but dense on a side that gives their size.
    fn lines(&self, mut line_bytes: [Option<isize>; 2]) -> Walk<2> {
        Walk::new(self.lines.steps().map(|(size, own)| {
            let strides = [0, 1].map(|side| line_bytes[side].unwrap_or(own[side]));
            line_bytes = line_bytes.map(|bytes| bytes.map(|bytes| bytes * size as isize));
            (size, strides)
        }))
    }
}

impl Pass {
    fn sort(&self, queue: &Queue) -> Result<()> {
        let Self { target, source, length, span, kept, .. } = *self;
        let strides = [kept as isize * target.step, span as isize * source.step, span as isize];
        let lines = self.lines.steps().map(|(size, [to, from])| (size, [to, from, 0]));
        let runs = Walk::new([(length.div_ceil(span), strides)].into_iter().chain(lines));
        let needed = runs.count.saturating_mul(span / EACH);
        let threads = needed.clamp(queue.device().wave, THREADS).next_power_of_two();
        let args =
            SortArgs { target, source, length, run_bits: span.ilog2(), kept: kept as u32, runs };
        // SAFETY: the runs cover the lines, and the kernel stops at each line's end.
        unsafe {
            queue.launch(&SORT, [self.is_wide.into()], Grid::of_threads(needed, threads), &args)
        }
    }

    fn merge(&self, queue: &Queue) -> Result<()> {
        let Self { target, source, length, span, kept, .. } = *self;
        let in_line: [Step<4>; 2] = [
            (kept.min(length).div_ceil(TILE), [0, 0, 0, TILE as isize]),
            (length.div_ceil(span), [kept as isize * target.step, 0, span as isize, 0]),
        ];
        let lines = self.lines.steps().map(|(size, [to, from])| (size, [to, from, 0, 0]));
        let tiles = Walk::new(in_line.into_iter().chain(lines));
        // A search is a long chain of loads. With many tiles, a launch of its own does them at once.
        let is_many = tiles.count > queue.device().units * 8;
        let shape = Shape::from(&[tiles.count, 2][..]);
        let splits = is_many.then(|| queue.temporary(DType::I64, &shape)).transpose()?;
        let splits = splits.as_ref().map_or(null_mut(), Tensor::address);
        let launch = |is_searching, grid| {
            let (source, run) = (source.data, span / 2);
            let args = MergeArgs { target, source, splits, is_searching, length, run, kept, tiles };
            // SAFETY: the tiles cover the lines, and the kernel stops at each line's end.
            unsafe { queue.launch(&MERGE, [self.is_wide.into()], grid, &args) }
        };
        if is_many {
            launch(1, Grid::of_threads(2 * tiles.count, queue.device().wave))?;
        }
        launch(0, Grid::of_blocks(tiles.count, THREADS))
    }
}
