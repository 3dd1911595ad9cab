//! Elementwise ops, and the launch of `map.cu` for casts and fills too.

use crate::backend::Op;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::source::{MapKernel, map_kernel};
use crate::backend::gpu::walk::{Step, Walk, stride};
use crate::error::Result;
use crate::tensor::{DType, Dims, Scalar, Tensor};

const MAP: Kernel<7> = Kernel {
    name: "map",
    constants: ["OP", "INPUTS", "WORKING", "INPUT", "OUTPUT", "WIDTH", "FLAT"],
};
const THREADS: usize = 128;

#[derive(Clone, Copy)]
pub enum Side {
    Memory(Address, DType),
    Scalar(Scalar),
}

impl Side {
    pub fn of(tensor: &Tensor) -> Self {
        tensor.weak().map_or(Self::Memory(tensor.address(), tensor.dtype()), Self::Scalar)
    }

    fn dtype(&self) -> Option<DType> {
        if let Self::Memory(_, dtype) = *self { Some(dtype) } else { None }
    }
}

#[repr(C)]
struct Operand {
    data: Address,
    step: isize,
    dtype: i32,
    is_packed: i32,
}

#[repr(C)]
struct Args {
    operands: [Operand; 4],
    length: usize,
    op: i64,
    walk: Walk<4>,
}

pub fn map(
    queue: &Queue,
    op: Op,
    working: DType,
    inputs: &[&Tensor],
    result: &Tensor,
) -> Result<()> {
    if let (Op::Pow, &[x, power]) = (op, inputs)
        && matches!(power.weak(), Some(Scalar::Signed(2) | Scalar::Float(2.0)))
    {
        return map(queue, Op::Mul, working, &[x, x], result);
    }
    let mut sides = [Side::of(result); 4];
    sides[1..].iter_mut().zip(inputs).for_each(|(side, input)| *side = Side::of(input));
    launch(
        queue,
        op,
        working,
        &sides[..=inputs.len()],
        Walk::new(steps(inputs, result).iter().copied()),
    )
}

/// The result's axes, from the one that is fastest in its memory, with the strides of the result and
/// of the inputs that broadcast to it.
pub fn steps(inputs: &[&Tensor], result: &Tensor) -> Dims<Step<4>> {
    let along = |x: &Tensor, axis: usize| match (axis + x.rank()).checked_sub(result.rank()) {
        Some(own) if x.weak().is_none() => stride(x, own),
        _ => 0,
    };
    let step = |axis| {
        let mut strides = [stride(result, axis), 0, 0, 0];
        strides[1..].iter_mut().zip(inputs).for_each(|(stride, x)| *stride = along(x, axis));
        (result.layout().shape[axis], strides)
    };
    let mut steps: Dims<Step<4>> = (0..result.rank()).rev().map(step).collect();
    if !result.is_dense() {
        steps.sort_by_key(|step| step.1[0].unsigned_abs());
    }
    steps
}

/// The op if it has a kernel of its own, and the most inputs that its kernel takes.
fn kernel_of(op: Op, inputs: usize) -> (Option<Op>, usize) {
    match map_kernel(op).expect("the capability was checked") {
        MapKernel::Shared => (None, 2),
        MapKernel::Own => (Some(op), inputs),
    }
}

/// The dtypes of the inputs and the result, if they are a pair that is worth a kernel of its own.
/// Any other goes to one that picks its loads and stores as it runs, which keeps the kernels few.
fn common_dtypes(op: Op, working: DType, sides: &[Side]) -> Option<(DType, DType)> {
    let (output, is_where) = (sides[0].dtype()?, op == Op::Where);
    if is_where && sides[1].dtype().is_some_and(|condition| condition != DType::Bool) {
        return None;
    }
    let mut dtypes = sides[1 + usize::from(is_where)..].iter().filter_map(Side::dtype);
    let input = dtypes.next().or((op == Op::Cast).then_some(output))?;
    let is_short_float = |dtype: DType| dtype.is_float() && dtype != DType::F64;
    let is_common = match op {
        Op::Cast => input == output || is_short_float(input) && is_short_float(output),
        Op::FloorDiv | Op::Mod | Op::Pow => false,
        _ if kernel_of(op, 0).0.is_some() => is_short_float(input) && input == output,
        _ => input == output || is_short_float(input) || input.item_bytes() >= 4,
    };
    let is_working = op == Op::Cast || input.working() == working;
    (is_common && is_working && dtypes.all(|dtype| dtype == input)).then_some((input, output))
}

/// `sides` has the result and then the inputs, in the order of `walk`.
pub fn launch(queue: &Queue, op: Op, working: DType, sides: &[Side], walk: Walk<4>) -> Result<()> {
    let (own, inputs) = kernel_of(op, sides.len() - 1);
    let dtypes = common_dtypes(op, working, sides);
    let width = match (dtypes, op) {
        (Some((input, output)), _) => 16 / input.item_bytes().max(output.item_bytes()).max(2),
        (None, Op::FloorDiv | Op::Mod | Op::Pow) => 1,
        (None, _) => 4,
    };
    let operands: [Operand; 4] = std::array::from_fn(|i| match sides.get(i) {
        Some(&Side::Memory(data, dtype)) => {
            let (item, step) = (dtype.item_bytes(), walk.fastest().1[i]);
            let starts = walk.steps().skip(1).fold(data.addr(), |bits, it| bits | it.1[i] as usize);
            let is_packed = step == item as isize && starts % (item * width).min(16) == 0;
            Operand { data, step, dtype: dtype as i32, is_packed: is_packed.into() }
        }
        Some(&Side::Scalar(value)) => scalar(value),
        None => scalar(Scalar::Signed(0)),
    });
    let is_flat = walk.rank() == 1
        && dtypes
            .is_some_and(|(input, output)| input.is_float() && output.is_float() || op == Op::Cast)
        && operands.iter().all(|operand| operand.data.is_null() || operand.is_packed != 0);
    let (input, output) = dtypes.map_or((0, 0), |(input, output)| (input as i32, output as i32));
    let own = own.map_or(0, |op| op as i32);
    let values = [own, inputs as i32, working as i32, input, output, width as i32, is_flat.into()];
    let args =
        Args { operands, length: walk.fastest().0, op: op as i64, walk: walk.in_packs(width) };
    // SAFETY: the walk stays inside the tensors.
    unsafe { queue.launch(&MAP, values, Grid::of_threads(args.walk.count, THREADS), &args) }
}

fn scalar(value: Scalar) -> Operand {
    let (bits, dtype) = match value {
        Scalar::Bool(value) => (value.into(), DType::I64),
        Scalar::Signed(value) => (value as u64, DType::I64),
        Scalar::Unsigned(value) => (value, DType::U64),
        Scalar::Float(value) => (value.to_bits(), DType::F64),
    };
    Operand { data: std::ptr::null_mut(), step: bits as isize, dtype: dtype as i32, is_packed: 0 }
}
