//! Large products, on the vendor's BLAS where it is installed.

use std::ffi::c_int;
use std::sync::Mutex;

use super::check::trial;
use super::plan::{LONGEST_RUN, Product, ProductArgs};
use crate::backend::Op;
use crate::backend::gpu::driver::blas::{self, Blas, Gemm, Operand};
use crate::backend::gpu::instructions::Instructions;
use crate::backend::gpu::jobs::copy::cast;
use crate::backend::gpu::jobs::map::map;
use crate::backend::gpu::jobs::matrix::{Matrix, is_half, is_in_chunks};
use crate::backend::gpu::lineage::is_new;
use crate::backend::gpu::queue::{Queue, observed};
use crate::backend::gpu::{Level, lock, note};
use crate::error::{Result, error};
use crate::sys::{env, signals};
use crate::tensor::DType;

/// In one call, for each compute unit. On an H100 our kernels are as fast at less, and loading BLAS
/// takes time and memory.
const LEAST_WORK: usize = 1 << 21;
/// Likewise, for every size of a matrix.
const SHORTEST_SIDE: usize = 16;
/// With a shorter inner axis, the pass that adds a late bias costs more than BLAS gains on an H100.
const WORTH_A_PASS: usize = 2048;
/// As [`LEAST_WORK`], for a 16-bit product that takes several calls.
const WORTH_CALLS: usize = 24 << 20;
/// A 16-bit result takes one call up to this inner size, since several took 1.5 times as long on an
/// H100. It has a wider bound for that in `docs/semantics.md`, which past this would reach 2e-2.
const LONGEST_FOR_HALVES: usize = 1 << 15;

/// Says whether it took the product.
pub fn multiply(queue: &Queue, product: Product, plan: &ProductArgs) -> Result<bool> {
    let flushes = is_half(product.left.dtype()) && Instructions::flush_subnormals(queue.device());
    if queue.gpu.level < Level::Blas || flushes || !is_faster(queue, product, plan) {
        return Ok(false);
    }
    let Some(Gemm { dtype, .. }) = describe(product, plan) else { return Ok(false) };
    let Some(library) = queue.gpu.jobs.blas.get_or_init(|| open(queue)) else { return Ok(false) };

    let forms = [plan.left.runs_down, plan.right.runs_down, product.bias.is_some()].map(i32::from);
    let variant = [dtype as i32, forms[0], forms[1], forms[2]];
    let trial = || trial(queue, dtype, plan, |product| run(queue, library, product, 1));
    // cuBLAS is checked too, since it takes settings from the host's environment.
    if !queue.gpu.jobs.blas_check.allows(blas::name(queue.device().vendor), &variant, trial)? {
        return Ok(false);
    }
    observed(queue.gpu, |it| it.spoil("it calls the vendor's BLAS"));
    Ok(run(queue, library, product, calls(product, plan.k)).inspect_err(note).is_ok())
}

fn is_faster(queue: &Queue, product: Product, plan: &ProductArgs) -> bool {
    let dtype = product.left.dtype();
    let (calls, has_rival) =
        (calls(product, plan.k), is_half(dtype) && queue.gpu.instructions.is_some());
    let least = if has_rival && calls > 1 { WORTH_CALLS } else { LEAST_WORK };
    plan.work() / calls >= queue.device().units * least
        && plan.m.min(plan.n).min(plan.k) >= SHORTEST_SIDE
        && !(has_rival && has_late_bias(product) && plan.k < WORTH_A_PASS)
}

/// BLAS keeps one running sum along the inner axis, so a long one takes several calls.
fn calls(product: Product, k: usize) -> usize {
    match product.result.dtype() {
        DType::F64 => 1,
        dtype if is_half(dtype) && k <= LONGEST_FOR_HALVES => 1,
        _ => k.div_ceil(LONGEST_RUN).max(1),
    }
}

fn has_late_bias(product: Product) -> bool {
    product.bias.is_some() && is_half(product.result.dtype())
}

fn run(queue: &Queue, library: &Mutex<Blas>, product: Product, calls: usize) -> Result<()> {
    let (plan, dtype) = (ProductArgs::of(product), product.result.dtype());
    // A 16-bit result can't be added to, since it is rounded first. Such sums go to f32.
    if has_late_bias(product) || is_half(dtype) && calls > 1 {
        let sums = queue.temporary(DType::F32, &product.result.shape())?;
        run(queue, library, Product { bias: None, result: &sums, ..product }, calls)?;
        return match product.bias {
            Some(bias) => map(queue, Op::Add, DType::F32, &[&sums, bias], product.result),
            None => cast(queue, &sums, product.result),
        };
    }
    let gemm = describe(product, &plan);
    let gemm = gemm.ok_or_else(|| error!(Unsupported, "BLAS has no terms for a product"))?;
    // A new result is only dropped if a later call fails, and so are the f32 sums.
    let note_write = || {
        if !is_new(product.result) {
            queue.note_partial_write();
        }
    };
    if let Some(bias) = product.bias {
        cast(queue, bias, product.result)?;
        note_write();
    }
    let (k, mut library) = (plan.k, lock(library));
    let depth = k.div_ceil(calls).next_multiple_of(64);
    (0..k).step_by(depth).try_for_each(|first| {
        // SAFETY: the operands are parts of the product's, and the queue's device is current.
        unsafe { library.multiply(&gemm.part(first, depth.min(k - first))) }.map(|()| note_write())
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
fn describe(product: Product, plan: &ProductArgs) -> Option<Gemm> {
    let ProductArgs { left, right, result, m, n, k, batch, .. } = plan;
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
