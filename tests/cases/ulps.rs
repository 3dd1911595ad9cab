//! The math functions' bounds, over a dense sample of all finite floats.

use std::f64::consts::FRAC_PI_2;

use tenon::ffi::DType::{self, *};

use crate::Run;
use crate::case::Case;
use crate::common::abi::op_name;
use crate::common::array::Array;
use crate::common::number::Facts;
use crate::common::rng::Rng;
use crate::row::Row;
use crate::tolerance::{Tolerance, distance};

/// Small enough for the reference's arrays to stay in cache.
const CHUNK: usize = 1 << 13;

pub fn applies_to(row: &Row) -> bool {
    matches!(row.tolerance, Tolerance::Ulps(_)) && row.family.operands.len() == 1
}

fn f32_samples(run: Run) -> Vec<f64> {
    let (count, mut rng) = (if run.is_full { 1 << 19 } else { 1 << 13 }, Rng(1));
    let gap = u32::MAX / count;
    let spread = (0..count).map(|i| f32::from_bits(i * gap + rng.below(gap as usize) as u32));
    let mut samples: Vec<_> = spread.map(f64::from).collect();
    // Most bit patterns are tiny or huge, and the functions change between these limits.
    for limit in [1.0, 4.0, 16.0, 128.0] {
        samples.extend((0..count / 4).map(|_| limit * rng.signed_unit()));
    }
    // Around the zeros of the logarithm, the sine and the cosine.
    let beside =
        |x: f64, steps: i32| f32::from_bits((x as f32).to_bits().wrapping_add_signed(steps));
    samples.extend((-500..500).map(|steps| f64::from(beside(1.0, steps))));
    samples.extend((1..count / 4).map(|i| f64::from(beside(f64::from(i) * FRAC_PI_2, 0))));
    samples
}

fn samples(run: Run, dtype: DType) -> Vec<f64> {
    let (step, mut rng) = (if run.is_full { 1 } else { 41 }, Rng(2));
    let patterns = (0..=u16::MAX).step_by(step);
    match dtype {
        F32 => f32_samples(run),
        F64 => {
            patterns.map(|top| f64::from_bits(u64::from(top) << 48 | rng.bits() >> 16)).collect()
        }
        _ => patterns.map(|bits| dtype.format().decode(bits)).collect(),
    }
}

pub fn check_row(run: Run, row: &Row) {
    assert!(run.backend.supports(row.op, &[F32], 1).unwrap(), "the backend lacks it");
    for dtype in [F32, F64, F16, Bf16] {
        // `op_NAME` checks that a backend refuses what it does not declare.
        if !run.backend.supports(row.op, &[dtype], 1).unwrap() {
            continue;
        }
        let (mut wrong, mut worst) = (0, (0.0, String::new()));
        for chunk in samples(run, dtype).chunks(CHUNK) {
            let case = Case::of(vec![Array::of_reals(dtype, &[chunk.len()], chunk)]);
            let results = run.backend.put(case.array(0)).unary(row.op).unwrap().array().values;
            let expected = (row.reference)(&case, dtype);
            for (i, got) in results.into_iter().enumerate() {
                if !row.tolerance.accepts(dtype, &expected, i, got) {
                    let (x, got, want) =
                        (case.array(0).values[i].real(), got.real(), expected.values[i].real());
                    let ulps = distance(dtype, got, want) / dtype.format().ulp(want);
                    wrong += 1;
                    if ulps.is_nan() || ulps >= worst.0 {
                        worst = (ulps, format!("{x:e} gives {got:e} for {want:e}"));
                    }
                }
            }
        }
        let (name, (ulps, example)) = (op_name(row.op), worst);
        assert!(
            wrong == 0,
            "{wrong} values of {dtype} {name} are out, by up to {ulps:.2} ULPs: {example}"
        );
    }
}

pub fn are_documented(rows: &[Row]) {
    let page = include_str!("../../docs/semantics.md");
    for row in rows {
        if let Tolerance::Ulps(ulps) = row.tolerance {
            let (name, end) = (format!("`{}`", op_name(row.op)), format!("| {ulps} |"));
            let stated = page.lines().any(|line| line.contains(&name) && line.ends_with(&end));
            assert!(stated, "docs/semantics.md does not give {name} a bound of {ulps} ULPs");
        }
    }
}
