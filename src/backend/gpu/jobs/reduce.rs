//! Reductions. A launch reduces one axis, or parts of it, and leaves any rest to the next.

use std::ptr::null_mut;

use super::operands::{dense_copy, resident};
use super::teams::{self, PACK_BYTES, THREADS, Teams, Work};
use crate::backend::Op;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::Kernel;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Step, Walk, stride};
use crate::backend::primitive::Reduction;
use crate::backend::reduction_of;
use crate::error::Result;
use crate::tensor::{DType, Dims, Shape, Tensor};

const REDUCE: Kernel<2> = Kernel { name: "reduce", constants: ["ITEM", "FLOAT_PRODUCT"] };
/// Over this many rounds, the cost of joining a team's totals is small: 5% faster than 1 on an H100.
const ROUNDS: usize = 4;
/// A sector of memory. The cache gathers the rest, and each thread has more loads in flight.
const STRETCH: usize = 32;
/// Of several axes, the fastest goes first if it is this long. Else the longest does.
const LONG_ENOUGH: usize = 32;
/// The size of a value that is still to be reduced, and of its extra.
const PARTIAL_BYTES: usize = 8;

/// How the kernel joins two values. It tells the ops that join alike apart by their numbers.
#[derive(Clone, Copy)]
#[repr(i32)]
enum Joining {
    Arithmetic,
    Truth,
    Best,
}

fn joining_of(op: Op) -> Joining {
    use Reduction::*;
    match reduction_of(op).expect("the capability was checked") {
        Sum | Mean | Prod => Joining::Arithmetic,
        Any | All => Joining::Truth,
        Max | Min | Argmax | Argmin => Joining::Best,
    }
}

#[repr(C)]
struct Args {
    result: Address,
    x: Address,
    extras: Address,
    earlier_extras: Address,
    step: isize,
    part_step: isize,
    divisor: f64,
    op: i32,
    result_dtype: i32,
    joining: Joining,
    is_packed: i32,
    teams: Teams,
}

struct Pass<'a> {
    op: Op,
    joining: Joining,
    divisor: f64,
    result: &'a Tensor,
    /// Only its address and dtype count: the two walks are its layout.
    x: &'a Tensor,
    /// Whether a partial result has an extra: its position, or an exponent for a wider range.
    has_extras: bool,
    /// Those of the values in `x`, if they are partial results.
    extras: Option<&'a Tensor>,
    kept: Walk<2>,
    reduced: Walk<1>,
}

fn gives_position(op: Op) -> bool {
    matches!(op, Op::Argmax | Op::Argmin)
}

pub fn reduce(queue: &Queue, op: Op, x: &Tensor, axes: u32, result: &Tensor) -> Result<()> {
    let x = &*resident(queue, x)?;
    let those = |bit| (0..x.rank()).filter(move |axis| axes >> axis & 1 == bit);
    let mut steps: Dims<Step<1>> =
        those(1).rev().map(|axis| (x.layout().shape[axis], [stride(x, axis)])).collect();
    if !gives_position(op) {
        steps.sort_by_key(|&(_, [stride])| (stride == 0, stride.abs()));
    }
    let mut reduced = Walk::new(steps.iter().copied());
    if reduced.count == 0 {
        reduced = Walk::new([(0, [0])]);
    }
    if gives_position(op) && reduced.rank() > 1 {
        // A position counts through all the axes in order, so they must become one.
        let order: Shape = those(0).chain(those(1)).collect();
        let [x, result] = [x, result].map(|it| it.view(it.layout().permuted(&order)));
        let last_axes = (1 << x.rank()) - (1 << those(0).count());
        return reduce(queue, op, &dense_copy(queue, &x, x.dtype())?, last_axes, &result);
    }
    let divisor = if op == Op::Mean { reduced.count as f64 } else { 1.0 };
    let kept = teams::lines(result, x, those(0));
    let can_leave_f64 = match op {
        Op::Prod => x.dtype().is_float(),
        Op::Sum | Op::Mean => x.dtype() == DType::F64,
        _ => false,
    };
    let (joining, has_extras) = (joining_of(op), gives_position(op) || can_leave_f64);
    Pass { op, joining, divisor, result, x, has_extras, extras: None, kept, reduced }.run(queue)
}

impl Pass<'_> {
    fn run(&self, queue: &Queue) -> Result<()> {
        let mut others: Dims<Step<1>> = self.reduced.steps().collect();
        let longest = (0..others.len()).max_by_key(|&axis| others[axis].0).unwrap_or(0);
        let (length, [step]) = others.remove(if others[0].0 >= LONG_ENOUGH { 0 } else { longest });
        let with_others = (!others.is_empty()).then(|| self.partial_layout(&others).0);
        let lines = with_others.unwrap_or(self.kept);

        let item = self.x.dtype().item_bytes();
        let is_packed = step == item as isize
            && (length * item).is_multiple_of(PACK_BYTES)
            && teams::is_aligned(self.x.address(), &lines, 1, PACK_BYTES);
        let width = if is_packed { PACK_BYTES / item } else { 1 };
        let work = Work {
            lines,
            length: length / width,
            steps: [0, step * width as isize],
            access_bytes: width * item,
            stretch: STRETCH,
            round: if item == 8 { 8 } else { 16 } / width,
            rounds: ROUNDS,
            most_threads: THREADS,
        };
        let (teams, grid) = work.plan(queue.device(), true);
        let mut args = Args {
            result: self.result.address(),
            x: self.x.address(),
            extras: null_mut(),
            earlier_extras: self.extras.map_or(null_mut(), Tensor::address),
            step: work.steps[1],
            part_step: 0,
            divisor: self.divisor,
            op: self.op as i32,
            result_dtype: self.result.dtype() as i32,
            joining: self.joining,
            is_packed: is_packed.into(),
            teams,
        };
        let dtype = self.x.dtype();
        let constants = [dtype as i32, (self.op == Op::Prod && dtype.is_float()).into()];
        // SAFETY: the lines stay inside x, and there is a place for each part of each.
        let launch = |args: &Args| unsafe { queue.launch(&REDUCE, constants, grid, args) };
        let parts = grid.blocks[1];
        if parts == 1 && others.is_empty() {
            return launch(&args);
        }

        let shape = Shape::from(&[parts, lines.count][..]);
        let values = queue.temporary(self.partial_dtype(), &shape)?;
        let extras = self.has_extras.then(|| queue.temporary(DType::I64, &shape));
        let extras = extras.transpose()?;
        let (lines, kept, others) = self.partial_layout(&others);
        (args.result, args.result_dtype) = (values.address(), values.dtype() as i32);
        args.extras = extras.as_ref().map_or(null_mut(), Tensor::address);
        (args.teams.lines, args.part_step, args.divisor) = (lines, stride(&values, 0), 1.0);
        launch(&args)?;
        let reduced = Walk::new(others.steps().chain([(parts, [args.part_step])]));
        Pass { x: &values, extras: extras.as_ref(), kept, reduced, ..*self }.run(queue)
    }

    fn partial_dtype(&self) -> DType {
        match self.x.dtype() {
            dtype if dtype.is_float() || self.op == Op::Mean => DType::F64,
            DType::U64 => DType::U64,
            _ => DType::I64,
        }
    }

    /// Lays out a value for each position of the kept axes and the `others`, in the order of the
    /// memory of `x`. Gives the lines that write them, and the two walks that then read them.
    fn partial_layout(&self, others: &[Step<1>]) -> (Walk<2>, Walk<2>, Walk<1>) {
        // The strides are those of the result, `x` and the values.
        let kept = self.kept.steps().map(|(size, [to, from])| (size, [to, from, 0]));
        let others = others.iter().map(|&(size, [from])| (size, [0, from, 0]));
        let mut steps: Dims<Step<3>> = kept.chain(others).collect();
        steps.sort_by_key(|&(_, [_, from, _])| (from == 0, from.abs()));
        let mut bytes = PARTIAL_BYTES as isize;
        for (size, strides) in steps.iter_mut() {
            strides[2] = bytes;
            bytes = bytes.wrapping_mul(*size as isize);
        }
        let those = |is_kept| steps.iter().filter(move |step| (step.1[0] != 0) == is_kept);
        (
            Walk::new(steps.iter().map(|&(size, [_, from, own])| (size, [own, from]))),
            Walk::new(those(true).map(|&(size, [to, _, own])| (size, [to, own]))),
            Walk::new(those(false).map(|&(size, [.., own])| (size, [own]))),
        )
    }
}
