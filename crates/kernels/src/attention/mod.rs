//! Attention in tiles, with a softmax that is corrected as each tile of keys arrives, so that the
//! matrix of scores never exists.

mod careful;
mod decode;
mod group;
mod prompt;

use tenon_base::attributes::Attention;
use tenon_base::error::Result;
use tenon_base::{DType, Strided};

use self::group::Groups;
use crate::element::{Element, Number};
use crate::generate::bias_alone;
use crate::machine::Machine;
use crate::simd::{Float, Simd, with_real_simd};

pub fn attention(cpu: &Machine, job: Attention<&Strided>, result: &Strided) -> Result<()> {
    if job.v.elements() == 0 {
        return bias_alone(cpu, None, result);
    }
    with_real_simd!(cpu.tier, result.dtype().working(), |simd| choose(cpu, simd, job, result))
}

fn choose<V: Float>(
    cpu: &Machine,
    simd: Simd<V>,
    job: Attention<&Strided>,
    result: &Strided,
) -> Result<()> {
    let groups = Groups::new(job, result, prompt::most_queries::<V>());
    // The prompt kernel gives each query a lane, and wastes those that it can't fill.
    if groups.size() <= (V::LANES * 3 / 4).max(6) {
        decode::run(cpu, simd, &groups)
    } else {
        prompt::run(cpu, simd, &groups)
    }
}

/// Makes NaN of an infinite score, which would otherwise pass for a hidden one.
#[inline(always)]
fn flag_overflow<V: Float>(simd: Simd<V>, scores: V) -> V {
    scores.mul_add(simd.zero(), scores)
}

/// Applies a mask, which was converted to the dtype of the scores, to as many of them.
#[inline(always)]
fn apply_mask<T: Number>(scores: &mut [T], mask: &[T], dtype: DType) {
    if dtype == DType::Bool {
        for (score, &keep) in scores.iter_mut().zip(mask) {
            *score = if keep == T::default() { T::LOWEST } else { *score };
        }
    } else {
        for (score, &bias) in scores.iter_mut().zip(mask) {
            *score = score.plus(bias);
        }
    }
}

/// How many keys join one running sum, in whole tiles. A longer sum would lose too much to rounding,
/// so each span is summed apart, and then added to those before it.
fn span_of(keys: usize, tile: usize) -> usize {
    tile * (keys / tile).isqrt().max(64)
}

/// Roughly what one core takes for one query and key.
fn nanos_per_score<V: Float>(groups: &Groups) -> f32 {
    (groups.dim + groups.value_dim + 16) as f32 / (5 * V::LANES) as f32
}

fn scale_of<T: Element>(groups: &Groups) -> T {
    T::from_f64(groups.job.scale)
}
