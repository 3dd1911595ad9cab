//! `matmul` and `linear` on dense dtypes. This file goes through the batch and divides it among
//! threads. `plan` cuts one product into blocks that fit the caches, and `kernels` multiplies a
//! block. bf16 goes to `amx` instead where the tier has tiles.

#[cfg(target_arch = "x86_64")]
mod amx;
mod direct;
pub mod kernels;
mod micro;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod plan;
mod quads;
mod small;
mod split;
mod streams;

use tenon_base::error::Result;
use tenon_base::{DType, Strided};

use self::direct::Direct;
use self::kernels::Kernels;
use self::plan::{Blocking, Product};
use self::split::split;
use crate::generate::bias_alone;
use crate::grid::{Grid, piece};
use crate::machine::{Machine, TASKS_PER_THREAD};
use crate::scratch::Scratch;
use crate::walk::{Axis, Walk};

const CYCLES_PER_NANO: f32 = 3.0;
/// What one core reads from memory in a nanosecond. A skinny product waits for little else.
const BYTES_PER_NANO: f32 = 20.0;

/// With fewer rows or columns than this, a batch that shares the other operand serves better.
const FEW: usize = 16;

/// Products that share shapes and strides. The walk's operands are `a`, `b` and `c`.
struct Batch<'a> {
    operands: [&'a Strided; 3],
    bias: Option<&'a Strided>,
    walk: Walk<3>,
    /// The strides of an operand that lacks the axis are 0.
    m: Axis<3>,
    k: Axis<3>,
    n: Axis<3>,
}

pub fn matmul(cpu: &Machine, a: &Strided, b: &Strided, c: &Strided) -> Result<()> {
    if c.rank() == 2 {
        let [a, b, c] = [Grid::matrix(a, 0), Grid::matrix(b, 0), Grid::matrix(c, 0)];
        let product = Product { a, b, bias: None, c };
        if let Some(direct) = Direct::new(cpu.tier, &product)
            && cpu.threads_for(direct.cycles / CYCLES_PER_NANO) == 1
        {
            // SAFETY: there is only this product.
            unsafe { direct.run(cpu.tier, &product, Axis::default()) };
            return Ok(());
        }
    }
    let [left, right, target] = [a, b, c].map(Strided::layout);
    let (row, col) = (c.rank() - 2, c.rank() - 1);
    let batch = Walk::over(&target.shape[..row], [&left.strides, &right.strides, &target.strides]);
    let m = Axis { size: target.shape[row], strides: [left.strides[row], 0, target.strides[row]] };
    let k = Axis { size: left.shape[col], strides: [left.strides[col], right.strides[row], 0] };
    let mut n =
        Axis { size: target.shape[col], strides: [0, right.strides[col], target.strides[col]] };
    // Matrices that share one `b` are just more rows, where their strides agree.
    let mut walk = Walk::new(batch.axes.iter().copied().chain([m]));
    let mut m =
        if walk.axes.last().is_some_and(|axis| axis.strides[1] == 0) { walk.pop() } else { m };
    walk.trade_short(&mut m, FEW, |axis| axis.strides[1] == 0);
    walk.trade_short(&mut n, FEW, |axis| axis.strides[0] == 0);
    Batch { operands: [a, b, c], bias: None, walk, m, k, n }.run(cpu)
}

pub fn linear(
    cpu: &Machine,
    x: &Strided,
    w: &Strided,
    bias: Option<&Strided>,
    y: &Strided,
) -> Result<()> {
    let [left, right, target] = [x, w, y].map(Strided::layout);
    let last = y.rank() - 1;
    let mut walk = Walk::over(
        &target.shape[..last],
        [&left.strides, &[0; tenon_base::MAX_RANK], &target.strides],
    );
    let mut m = walk.pop();
    walk.trade_short(&mut m, FEW, |_| true);
    let k = Axis { size: left.shape[last], strides: [left.strides[last], right.strides[1], 0] };
    let n = Axis { size: target.shape[last], strides: [0, right.strides[0], target.strides[last]] };
    Batch { operands: [x, w, y], bias, walk, m, k, n }.run(cpu)
}

impl<'a> Batch<'a> {
    #[inline]
    fn product(&self, index: usize) -> Product<'a> {
        let offsets = self.walk.offsets(index);
        let grid = |i: usize, rows: &Axis<3>, cols: &Axis<3>| -> Grid<'a> {
            Grid::of(self.operands[i], offsets[i], rows.extent(i), cols.extent(i))
        };
        let bias = self.bias.map(|bias| Grid::matrix(bias, 0).repeated(self.m.size));
        Product {
            a: grid(0, &self.m, &self.k),
            b: grid(1, &self.k, &self.n),
            bias,
            c: grid(2, &self.m, &self.n),
        }
    }

    /// Narrow integers wrap to the same bits in 32, and a count of bools must not wrap to 0.
    fn working(&self) -> DType {
        match self.operands[2].dtype() {
            dtype if dtype.is_float() => dtype.working(),
            dtype
                if dtype.item_bytes() == 8
                    || dtype == DType::Bool && self.k.size >= u32::MAX as usize =>
            {
                DType::I64
            }
            _ => DType::I32,
        }
    }

    fn run(&self, cpu: &Machine) -> Result<()> {
        if self.k.size == 0 {
            return bias_alone(cpu, self.bias, self.operands[2]);
        }
        #[cfg(target_arch = "x86_64")]
        if cpu.tier.tiles != crate::tier::Tiles::None
            && self.working() == DType::F32
            && let Some(tiling) = amx::Tiling::new(cpu, self.product(0))
        {
            return self.run_on_tiles(cpu, tiling);
        }
        self.run_on_vectors(cpu)
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(never)]
    fn run_on_tiles(&self, cpu: &Machine, tiling: amx::Tiling) -> Result<()> {
        let readers = |source| Kernels::get(cpu.tier, DType::F32, source);
        let plan = Blocking::new(cpu, self.product(0), &readers);
        let redo = |part: Product, scratch: Scratch| plan.run(cpu.tier, part, scratch);
        let count = self.walk.count();
        let threads = cpu.threads_for(tiling.nanos * count as f32);
        if count == 1 || !is_even(count, threads) && cpu.threads_for(tiling.nanos) > count {
            let products = (0..count).map(|index| self.product(index));
            return tiling.share(cpu, threads, products, (&redo, plan.scratch()));
        }
        let scratch = tiling.kept_bytes().saturating_add(tiling.scratch().max(plan.scratch()));
        cpu.ranges(count, tiling.nanos, scratch, &|indices, mut scratch| {
            indices.for_each(|index| tiling.run(self.product(index), &redo, scratch.reborrow()));
        })
    }

    #[inline(always)]
    fn run_on_vectors(&self, cpu: &Machine) -> Result<()> {
        if let Some(direct) = Direct::new(cpu.tier, &self.product(0)) {
            let (count, nanos) = (self.walk.count(), direct.cycles / CYCLES_PER_NANO);
            if is_even(count, cpu.threads_for(nanos * count as f32)) {
                return cpu.ranges(count, nanos, 0, &|indices, _| {
                    for run in self.walk.runs(indices, usize::MAX) {
                        let (first, _last) =
                            (self.product(run.first), self.product(run.positions().end - 1));
                        // SAFETY: the first and the last were checked, and the rest lie between.
                        unsafe { direct.run(cpu.tier, &first, run.axis) };
                    }
                });
            }
        }
        let (first, working) = (self.product(0), self.working());
        let tier = cpu.tier.for_reading(&cpu.hardware, self.operands[1].dtype(), self.m.size);
        let plan = Blocking::new(cpu, first, &|source| Kernels::get(tier, working, source));
        #[cfg(target_arch = "x86_64")]
        if let Some(kernels) = Kernels::for_bf16_pairs(cpu.tier)
            && working == DType::F32
            && self.walk.axes.iter().all(|axis| (axis.strides[0] | axis.strides[1]) % 2 == 0)
            && let Some(paired) = pairs::in_pairs(first)
        {
            let quick = Blocking::new(cpu, paired, &|_| kernels);
            let shared = (self.walk.count() == 1).then(std::sync::OnceLock::new);
            let bytes = quick.scratch().max(plan.scratch());
            return self.divide(cpu, first, &quick, bytes, &|part, mut scratch| {
                let paired = pairs::in_pairs(part).expect("all line up alike");
                quick.run(cpu.tier, paired, scratch.reborrow());
                if pairs::may_have_lost(cpu.tier, first, part, shared.as_ref()) {
                    plan.run(cpu.tier, part, scratch);
                }
            });
        }
        self.divide(cpu, first, &plan, plan.scratch(), &|part, scratch| {
            plan.run(cpu.tier, part, scratch)
        })
    }

    /// Has `compute` take each product, whole or in the parts that suit `plan`.
    fn divide(
        &self,
        cpu: &Machine,
        first: Product<'a>,
        plan: &Blocking,
        scratch: usize,
        compute: &(dyn Fn(Product<'a>, Scratch) + Sync),
    ) -> Result<()> {
        let count = self.walk.count();
        let bytes: f32 = [first.a, first.b, first.c]
            .iter()
            .map(|grid| grid.rows() as f32 * grid.cols() as f32 * grid.dtype().item_bytes() as f32)
            .sum();
        let nanos = (plan.cycles / CYCLES_PER_NANO).max(bytes / BYTES_PER_NANO);
        let threads = cpu.threads_for(nanos * count as f32);
        if is_even(count, threads) {
            return cpu.ranges(count, nanos, scratch, &|indices, mut scratch: Scratch| {
                for index in indices {
                    compute(
                        if index == 0 { first } else { self.product(index) },
                        scratch.reborrow(),
                    );
                }
            });
        }

        let c = if plan.transposed { first.c.transposed() } else { first.c };
        let cuts = split(plan, [count, c.rows(), c.cols()], threads);
        let [(down, height), (across, width)] = cuts.map(|cut| (cut.parts, cut.step));
        cpu.tasks(threads, count * down * across, scratch, &|number, scratch| {
            let (rows, cols) = (
                piece(c.rows(), height, number / across % down),
                piece(c.cols(), width, number % across),
            );
            let (rows, cols) = if plan.transposed { (cols, rows) } else { (rows, cols) };
            compute(self.product(number / (down * across)).part(rows, cols), scratch);
        })
    }
}

/// Whether whole products share out well enough.
fn is_even(count: usize, threads: usize) -> bool {
    count >= threads * TASKS_PER_THREAD || count.is_multiple_of(threads)
}
