//! A fast path's check of itself against the portable kernel, at its first use on a device.

use std::sync::Mutex;

use super::generate::random;
use super::operands::dense_copy;
use crate::backend::gpu::lock;
use crate::backend::gpu::queue::Queue;
use crate::backend::primitive::{Distribution, Random};
use crate::error::{ErrorKind, Result, ensure};
use crate::sys::env;
use crate::tensor::{DType, Tensor};

#[derive(Default)]
struct Verdicts {
    passed: Vec<Vec<i32>>,
    has_failed: bool,
}

/// What is known of one fast path on one device.
#[derive(Default)]
pub struct SelfCheck(Mutex<Verdicts>);

impl SelfCheck {
    /// Whether the path may run this variant of itself. `trial` runs once for each, and one failure
    /// ends the whole path. A lack of memory is no verdict.
    pub fn allows(
        &self,
        path: &str,
        variant: &[i32],
        trial: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        let mut verdicts = lock(&self.0);
        if !verdicts.has_failed && !verdicts.passed.iter().any(|passed| passed == variant) {
            match trial() {
                Ok(()) => verdicts.passed.push(variant.into()),
                Err(error) if error.kind() == ErrorKind::Memory => return Err(error),
                Err(error) => {
                    env::note(format_args!("gpu: {path} steps aside: {}", error.message()));
                    verdicts.has_failed = true;
                }
            }
        }
        Ok(!verdicts.has_failed)
    }
}

/// Values from -1 to 1, the same each time.
pub fn sample(queue: &Queue, dtype: DType, shape: &[usize], seed: u64) -> Result<Tensor> {
    let x = queue.temporary(dtype, &shape.into())?;
    let distribution = Distribution::Uniform { low: -1.0, high: 1.0 };
    random(queue, Random { distribution, seed }, None, &x)?;
    Ok(x)
}

/// Has each of the two fill a result, and fails unless they agree as two right ones must.
pub fn compare(
    queue: &Queue,
    (dtype, shape): (DType, &[usize]),
    fast: impl FnOnce(&Tensor) -> Result<()>,
    portable: impl FnOnce(&Tensor) -> Result<()>,
) -> Result<()> {
    // They start unlike, so that an element that nothing wrote shows.
    let (got, want) = (sample(queue, dtype, shape, !0)?, sample(queue, dtype, shape, !1)?);
    fast(&got)?;
    portable(&want)?;
    let tolerance = match dtype {
        DType::F64 => 2e-12,
        DType::F32 => 4e-5,
        _ => 2e-2,
    };
    for (i, (got, want)) in read(queue, &got)?.into_iter().zip(read(queue, &want)?).enumerate() {
        let is_near = (got - want).abs() <= tolerance * want.abs().max(1.0);
        ensure!(
            is_near,
            Device,
            "element {i} of its {dtype} check is {got}, and the portable kernel gives {want}"
        );
    }
    Ok(())
}

fn read(queue: &Queue, x: &Tensor) -> Result<Vec<f64>> {
    let mut bytes = vec![0; x.elements() * size_of::<f64>()];
    // No host has this tensor, so there is no failure of the host's to report.
    queue.download_after(&dense_copy(queue, x, DType::F64)?, &mut bytes, || Ok(()))?;
    Ok(bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect())
}
