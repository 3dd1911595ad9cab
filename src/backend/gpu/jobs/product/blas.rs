//! Large products, on the vendor's BLAS where it is installed.

use std::ffi::c_int;
use std::sync::{Mutex, OnceLock};

use super::check::trial;
use super::plan::{Plan, Product};
use crate::backend::Op;
use crate::backend::gpu::driver::blas::{self, Blas, Gemm, Operand};
use crate::backend::gpu::jobs::copy::cast;
use crate::backend::gpu::jobs::map::map;
use crate::backend::gpu::jobs::matrix::{Matrix, is_half, is_in_chunks};
use crate::backend::gpu::jobs::self_check::SelfCheck;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::{Level, lock};
use crate::error::{Error, Result, error};
use crate::sys::{env, signals};
use crate::tensor::DType;

/// For each compute unit. On an H100 our kernels are as fast at less, and loading BLAS takes time and memory.
const LEAST_WORK: usize = 1 << 21;
/// Likewise, for every size of a matrix.
const SHORTEST_SIDE: usize = 16;
/// BLAS keeps one running sum along the inner axis, whose error passes the tolerance of f32 after
/// this many terms, measured with cuBLAS on an H100.
const LONGEST_RUN: usize = 2048;
/// With a shorter inner axis, the pass that adds a late bias costs more than BLAS gains on an H100.
const WORTH_A_PASS: usize = 2048;

#[derive(Default)]
pub struct State {
    library: OnceLock<Option<Mutex<Blas>>>,
    check: SelfCheck,
}

/// Says whether it took the product.
pub fn multiply(queue: &Queue, state: &State, product: Product, plan: &Plan) -> Result<bool> {
    let is_large = plan.work() >= queue.device().units * LEAST_WORK
        && plan.m.min(plan.n).min(plan.k) >= SHORTEST_SIDE;
    let is_worth_it =
        !has_late_bias(product) || plan.k >= WORTH_A_PASS || queue.gpu.instructions.is_none();
    if queue.gpu.level < Level::Blas || !is_large || !is_worth_it {
        return Ok(false);
    }
    let Some(Gemm { dtype, .. }) = describe(product, plan) else { return Ok(false) };
    let Some(library) = state.library.get_or_init(|| open(queue)) else { return Ok(false) };

    let forms = [plan.left.runs_down, plan.right.runs_down, product.bias.is_some()].map(i32::from);
    let variant = [dtype as i32, forms[0], forms[1], forms[2]];
    let trial = || trial(queue, dtype, plan, |product| run(queue, library, product));
    // cuBLAS is checked too, since it takes settings from the host's environment.
    if !state.check.allows(blas::name(queue.device().vendor), &variant, trial)? {
        return Ok(false);
    }
    let note = |error: &Error| env::note(format_args!("gpu: {}", error.message()));
    Ok(run(queue, library, product).inspect_err(note).is_ok())
}

/// cuBLAS rounds a product to 16 bits before it adds what the result held. So such a product goes to
/// f32, and gets its bias on the way back.
fn has_late_bias(product: Product) -> bool {
    product.bias.is_some() && is_half(product.result.dtype())
}

fn run(queue: &Queue, library: &Mutex<Blas>, product: Product) -> Result<()> {
    if let Some(bias) = product.bias.filter(|_| has_late_bias(product)) {
        let sums = queue.temporary(DType::F32, &product.result.shape())?;
        run(queue, library, Product { bias: None, result: &sums, ..product })?;
        return map(queue, Op::Add, DType::F32, &[&sums, bias], product.result);
    }
    let gemm = describe(product, &Plan::of(product));
    let gemm = gemm.ok_or_else(|| error!(Unsupported, "BLAS has no terms for a product"))?;
    product.bias.map_or(Ok(()), |bias| cast(queue, bias, product.result))?;
    let [.., k] = gemm.sizes.map(|size| size as usize);
    let runs = if gemm.dtype == DType::F32 { k.div_ceil(LONGEST_RUN) } else { 1 };
    let (depth, mut library) = (k.div_ceil(runs).next_multiple_of(64), lock(library));
    (0..k).step_by(depth).try_for_each(|first| {
        // SAFETY: the operands are parts of the product's, and the queue's device is current.
        unsafe { library.multiply(&gemm.part(first, depth.min(k - first))) }
    })
}

#[cold]
fn open(queue: &Queue) -> Option<Mutex<Blas>> {
    let (device, name) = (queue.device(), blas::name(queue.device().vendor));
    // It may start threads.
    let opened = signals::blocked(|| Blas::open(queue.gpu.driver, device, queue.stream()));
    match &opened {
        Ok(library) => env::note(format_args!("gpu: {name} is {}", library.file.display())),
        Err(error) => env::note(format_args!("gpu: {name} steps aside: {}", error.message())),
    }
    opened.ok().map(Mutex::new)
}

/// The product in BLAS's terms, if it has any. BLAS is column-major, so it gets the transpose.
fn describe(product: Product, plan: &Plan) -> Option<Gemm> {
    let Plan { left, right, result, m, n, k, batch, .. } = plan;
    let (dtype, output) = (product.left.dtype(), product.result.dtype());
    let has_one_dtype = dtype.is_float()
        && product.right.dtype() == dtype
        && [dtype, dtype.working()].contains(&output);
    // Out of line with chunks, BLAS falls back to kernels that are slower than ours.
    let is_aligned = !is_half(dtype)
        || is_in_chunks(left, *m, *k)
            && is_in_chunks(right, *n, *k)
            && is_in_chunks(result, *m, *n);
    if !has_one_dtype || !is_aligned || batch.rank() > 1 || result.runs_down {
        return None;
    }
    let batch_steps = batch.fastest().1;
    let operand = |it: &Matrix, [rows, columns]: [usize; 2], batch_step: isize, is_transposed| {
        let item = DType::from_number(it.dtype)?.item_bytes() as isize;
        let (run, step, between) = match it.runs_down {
            true => (rows, it.row_step, it.column_step),
            false => (columns, it.column_step, it.row_step),
        };
        let column_step = c_int::try_from(between / item).ok()?;
        (step == item && between / item >= run as isize && batch_step >= 0).then_some(Operand {
            data: it.data,
            is_transposed,
            column_step,
            batch_step: (batch_step / item) as i64,
        })
    };
    let narrow = |size: usize| c_int::try_from(size).ok();
    Some(Gemm {
        dtype,
        output,
        a: operand(right, [*n, *k], batch_steps[1], !right.runs_down)?,
        b: operand(left, [*m, *k], batch_steps[0], left.runs_down)?,
        c: operand(result, [*m, *n], batch_steps[2], false)?,
        adds: product.bias.is_some(),
        sizes: [narrow(batch.count)?, narrow(*n)?, narrow(*m)?, narrow(*k)?],
    })
}
