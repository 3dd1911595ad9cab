//! Softmax and the norms.

use std::ptr::null_mut;

use super::operands::{as_dtype, through_dense_as};
use super::teams::{self, CACHE_LINE, PACK_BYTES, Teams, Work};
use crate::backend::Op;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::Kernel;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::stride;
use crate::backend::job::Norm;
use crate::error::Result;
use crate::tensor::{DType, Tensor};

const NORMALIZE: Kernel<5> =
    Kernel { name: "normalize", constants: ["OP", "ITEM", "WIDTH", "HELD", "FITS"] };
const MOST_THREADS: usize = 1024;
const SUMMARY_WORDS: usize = 5;
/// Beside this much, what f32 squares lose by underflowing is nothing.
const AMPLE: f32 = 1e-30;

#[derive(Clone, Copy)]
#[repr(i32)]
enum Phase {
    Both,
    Measure,
    Write,
}

#[repr(C)]
struct Vector {
    data: Address,
    step: isize,
}

#[repr(C)]
struct Args {
    /// The result, `x`, the weight and the bias.
    vectors: [Vector; 4],
    summaries: Address,
    epsilon: f64,
    per_element: f64,
    phase: Phase,
    is_log: i32,
    least_sum: f32,
    teams: Teams,
}

#[derive(Clone, Copy)]
struct Normalize<'a> {
    op: Op,
    x: &'a Tensor,
    axis: usize,
    weight: Option<&'a Tensor>,
    bias: Option<&'a Tensor>,
    epsilon: f64,
}

pub fn softmax(queue: &Queue, x: &Tensor, axis: usize, log: bool, result: &Tensor) -> Result<()> {
    let op = if log { Op::LogSoftmax } else { Op::Softmax };
    Normalize { op, x, axis, weight: None, bias: None, epsilon: 0.0 }.run(queue, result)
}

pub fn norm(queue: &Queue, norm: Norm, result: &Tensor) -> Result<()> {
    let Norm { x, weight, bias, epsilon, centered } = norm;
    let op = if centered { Op::LayerNorm } else { Op::RmsNorm };
    Normalize { op, x, axis: x.rank() - 1, weight, bias, epsilon }.run(queue, result)
}

impl Normalize<'_> {
    fn run(self, queue: &Queue, result: &Tensor) -> Result<()> {
        let is_ready = |x: &Tensor| x.dtype() == result.dtype() && x.weak().is_none();
        if [Some(self.x), self.weight, self.bias].into_iter().flatten().all(is_ready) {
            return self.launch(queue, result);
        }
        let dtype = result.dtype().working();
        let x = as_dtype(queue, self.x, dtype)?;
        let weight = self.weight.map(|weight| as_dtype(queue, weight, dtype)).transpose()?;
        let bias = self.bias.map(|bias| as_dtype(queue, bias, dtype)).transpose()?;
        let same = Normalize { x: &x, weight: weight.as_deref(), bias: bias.as_deref(), ..self };
        through_dense_as(queue, result, dtype, |result| same.launch(queue, result))
    }

    /// Every tensor has the result's dtype.
    fn launch(self, queue: &Queue, result: &Tensor) -> Result<()> {
        let Self { op, x, axis, weight, bias, epsilon } = self;
        let (dtype, length) = (x.dtype(), x.layout().shape[axis]);
        let lines = teams::lines(result, x, (0..x.rank()).filter(|&other| other != axis));
        let vector = |x: Option<&Tensor>, axis| Vector {
            data: x.map_or(null_mut(), Tensor::address),
            step: x.map_or(0, |x| stride(x, axis)),
        };
        let mut vectors =
            [vector(Some(result), axis), vector(Some(x), axis), vector(weight, 0), vector(bias, 0)];

        let item = dtype.item_bytes();
        let is_run =
            |it: &Vector| it.step == item as isize && it.data.addr().is_multiple_of(PACK_BYTES);
        let is_packed = dtype != DType::F64
            && (length * item).is_multiple_of(PACK_BYTES)
            && vectors.iter().all(|vector| vector.data.is_null() || is_run(vector))
            && (0..2).all(|side| teams::is_aligned(vectors[side].data, &lines, side, PACK_BYTES));
        let width = if is_packed { PACK_BYTES / item } else { 1 };
        vectors.iter_mut().for_each(|vector| vector.step *= width as isize);
        // Sixteen registers of values. On an H100, 8 take up to 1.6 times as long, and 32 gain nothing.
        let held = 64 / (width * item).max(4);
        let work = Work {
            lines,
            length: length / width,
            steps: [vectors[0].step, vectors[1].step],
            access_bytes: width * item,
            stretch: CACHE_LINE,
            round: held,
            rounds: 1,
            most_threads: MOST_THREADS,
        };
        let (teams, grid) = work.plan(queue.device(), true);
        let summaries = teams.partials(queue, grid, SUMMARY_WORDS)?;

        let fits = work.length <= held * teams.size();
        let is_log = op == Op::LogSoftmax;
        let op = if is_log { Op::Softmax } else { op };
        let values = [op as i32, dtype as i32, width as i32, held as i32, fits.into()];
        let mut args = Args {
            vectors,
            summaries: summaries.as_ref().map_or(null_mut(), Tensor::address),
            epsilon,
            per_element: 1.0 / length as f64,
            phase: Phase::Both,
            is_log: is_log.into(),
            least_sum: if epsilon < AMPLE.into() { AMPLE } else { 0.0 },
            teams,
        };
        let phases: &[_] =
            if summaries.is_some() { &[Phase::Measure, Phase::Write] } else { &[Phase::Both] };
        phases.iter().try_for_each(|&phase| {
            args.phase = phase;
            // SAFETY: the lines are the tensors' own, and each part of each has a summary.
            unsafe { queue.launch(&NORMALIZE, values, grid, &args) }
        })
    }
}
