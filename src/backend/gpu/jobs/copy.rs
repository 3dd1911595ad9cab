//! Casts, copies and fills.

use tenon_kernels::quant::{check_value, may_not_fit};

use super::blocks;
use super::map::{self, Side};
use crate::backend::Op;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::Walk;
use crate::error::Result;
use crate::tensor::{Class, DType, Scalar, Shape, Tensor};

/// `x` broadcasts to the result.
pub fn cast(queue: &Queue, x: &Tensor, result: &Tensor) -> Result<()> {
    if let Some(value) = x.weak() {
        return fill(queue, value, result);
    }
    if result.elements() == 0 || x.is_same_view(result) {
        return Ok(());
    }
    if x.dtype() == result.dtype() && x.dtype() != DType::Bool {
        return copy(queue, x, result);
    }
    match (x.dtype().is_quantized(), result.dtype().is_quantized()) {
        (true, true) => {
            let values = queue.temporary(DType::F32, &x.shape())?;
            blocks::dequantize(queue, x, &values)?;
            return blocks::quantize(queue, &values, true, result);
        }
        (true, false) => return blocks::dequantize(queue, x, result),
        (false, true) => {
            return blocks::quantize(queue, x, may_not_fit(x.dtype(), result.dtype()), result);
        }
        (false, false) => {}
    }
    let walk = Walk::new(map::steps(&[x], result).iter().copied());
    map::launch(queue, Op::Cast, exact(x.dtype()), &[Side::of(result), Side::of(x)], walk)
}

/// A working dtype that holds every value of `dtype`, out of few, so that casts share kernels.
fn exact(dtype: DType) -> DType {
    match dtype.class() {
        Class::Bool => DType::Bool,
        Class::Float => dtype.working(),
        _ if dtype == DType::U64 => dtype,
        _ if dtype.promote(DType::I32) == DType::I32 => DType::I32,
        _ => DType::I64,
    }
}

pub fn fill(queue: &Queue, value: Scalar, result: &Tensor) -> Result<()> {
    if result.dtype().is_quantized() {
        let real = match value {
            Scalar::Float(real) => real,
            _ => value.integer().map_or(0.0, |integer| integer as f64),
        };
        check_value(result.dtype(), real)?;
        return blocks::quantize(queue, &one_value(queue, value, DType::F32)?, false, result);
    }
    let walk = Walk::new(map::steps(&[], result).iter().copied());
    let working = exact(value.dtype());
    map::launch(queue, Op::Cast, working, &[Side::of(result), Side::Scalar(value)], walk)
}

/// A new tensor of rank 0.
pub fn one_value(queue: &Queue, value: Scalar, dtype: DType) -> Result<Tensor> {
    let one = queue.temporary(dtype, &Shape::default())?;
    fill(queue, value, &one).map(|()| one)
}

/// Moves bits, in the widest unit that the dtype's alignment allows.
fn copy(queue: &Queue, x: &Tensor, result: &Tensor) -> Result<()> {
    let (item, unit) = (x.dtype().item_bytes(), x.dtype().alignment());
    let dtype = [DType::U8, DType::U16, DType::U32, DType::U64][unit.ilog2() as usize];
    let in_item = (item / unit, [unit as isize, unit as isize, 0, 0]);
    let walk = Walk::new([in_item].into_iter().chain(map::steps(&[x], result).iter().copied()));
    if let Some(args) = Transpose::new(&walk, unit as isize, x, result) {
        let grid = Grid::of_blocks(args.tiles.count, TRANSPOSE_THREADS);
        // SAFETY: the tiles cover the two tensors, and the kernel stops at their edges.
        return unsafe { queue.launch(&TRANSPOSE, [dtype as i32], grid, &args) };
    }
    let sides = [result, x].map(|tensor| Side::Memory(tensor.address(), dtype));
    map::launch(queue, Op::Cast, dtype, &sides, walk)
}

const TRANSPOSE: Kernel<1> = Kernel { name: "transpose", constants: ["ITEM"] };
const TRANSPOSE_THREADS: usize = 256;
const SIDE: usize = 64;
/// With a shorter side than this, most of a tile would be idle.
const SHORTEST_SIDE: usize = 16;

#[repr(C)]
struct Transpose {
    to: Address,
    from: Address,
    rows: usize,
    columns: usize,
    to_row_step: isize,
    from_column_step: isize,
    tiles: Walk<4>,
}

impl Transpose {
    /// If the source runs along another axis than the result does.
    fn new(walk: &Walk<4>, unit: isize, x: &Tensor, result: &Tensor) -> Option<Self> {
        let (columns, [to_step, from_column_step, ..]) = walk.fastest();
        let down = 1 + walk.steps().skip(1).position(|step| step.1[1] == unit)?;
        let (rows, [to_row_step, ..]) = walk.steps().nth(down)?;
        let is_strided = to_step == unit && from_column_step.abs() > unit;
        (is_strided && rows.min(columns) >= SHORTEST_SIDE).then(|| {
            let tiles = |size: usize, strides: [isize; 4]| {
                (size.div_ceil(SIDE), strides.map(|stride| stride.wrapping_mul(SIDE as isize)))
            };
            let plane = [
                tiles(columns, [unit, from_column_step, 0, 1]),
                tiles(rows, [to_row_step, unit, 1, 0]),
            ];
            let others = walk.steps().enumerate().filter(|(axis, _)| ![0, down].contains(axis));
            let tiles = Walk::new(plane.into_iter().chain(others.map(|(_, step)| step)));
            let (to, from) = (result.address(), x.address());
            Self { to, from, rows, columns, to_row_step, from_column_step, tiles }
        })
    }
}
