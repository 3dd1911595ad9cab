//! The CPU's fused programs against the same ops run eagerly: at the edges of blocks and tiles, in
//! every layout, on every tier, and on several threads.

use tenon::ffi::DType::{self, *};
use tenon::ffi::Op::{self, *};

use crate::common::abi::{Result, Tensor, cpu, set_threads};
use crate::common::graph::Graph;
use crate::common::number::DENSE;
use crate::common::rng::Rng;
use crate::common::tiers;
use crate::support::{alone, weak_float, weak_integer};

type Body<'a> = &'a dyn Fn(&[&Tensor]) -> Result<Vec<Tensor>>;

/// Runs `body` on the best tier of each family of vectors.
fn on_each_tier(body: fn()) {
    let families = ["scalar", "avx2", "avx512f", "neon"];
    for tier in tiers::present().into_iter().filter(|it| families.contains(it)) {
        alone(&[("TENON_CPU", tier)], body);
    }
}

fn uniform(dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let (sizes, rank) = (shape.as_ptr().cast(), shape.len());
    let x = compute!(tenon_uniform(cpu().0, F64 as i32, sizes, rank, -4.0, 4.0, seed));
    x.unwrap().cast(dtype).unwrap()
}

fn kept(x: &Tensor, op: Op, axes: &[i64]) -> Result<Tensor> {
    compute!(tenon_reduce(op as i32, x.0, axes.as_ptr(), axes.len(), 1))
}

fn assign(x: &Tensor, into: &Tensor) -> Result<()> {
    compute!(tenon_copy(x.0), into.0).map(drop)
}

/// The eager results and a run's, each on `inputs` of its own and followed by those, and a summary.
fn both(inputs: &dyn Fn() -> Vec<Tensor>, body: Body) -> (Vec<Tensor>, Vec<Tensor>, String) {
    let (first, second, mut eager) = (inputs(), inputs(), Vec::new());
    let given: Vec<_> = first.iter().collect();
    let graph = Graph::begin(&given, 0).unwrap();
    eager.extend(body(&given).unwrap());
    graph.end(&eager.iter().collect::<Vec<_>>()).unwrap();
    let into = vec![None; eager.len()];
    let mut fused = graph.run_into(&second.iter().collect::<Vec<_>>(), &into).unwrap();
    eager.extend(first);
    fused.extend(second);
    (eager, fused, graph.summary())
}

/// With a `tolerance` of 0, only a NaN's bits may differ. Gives the summary.
#[track_caller]
fn agree(inputs: &dyn Fn() -> Vec<Tensor>, tolerance: f64, body: Body) -> String {
    let (eager, fused, summary) = both(inputs, body);
    for (number, (want, got)) in eager.iter().zip(&fused).enumerate() {
        if want.read().unwrap() == got.read().unwrap() {
            continue;
        }
        assert!(matches!(want.dtype(), F16 | Bf16 | F32 | F64), "tensor {number}\n{summary}");
        for (at, (want, got)) in want.values().into_iter().zip(got.values()).enumerate() {
            let is_near = (got - want).abs() < tolerance * want.abs().max(1.0);
            assert!(
                is_near || got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan(),
                "element {at} of tensor {number} is {got}, and not {want}\n{summary}"
            );
        }
    }
    summary
}

#[track_caller]
fn agree_in_one_step(inputs: &dyn Fn() -> Vec<Tensor>, tolerance: f64, body: Body) {
    let summary = agree(inputs, tolerance, body);
    assert!(summary.contains("run in 1 step, of which 1 fused"), "{summary}");
}

/// One of the ways in which an operand of a matrix can lie in memory.
fn laid_out(rng: &mut Rng, dtype: DType, [rows, cols]: [usize; 2]) -> Tensor {
    let (seed, end) = (rng.bits(), cols as i64);
    let of = |shape: &[usize]| uniform(dtype, shape, seed);
    match rng.below(10) {
        0 => of(&[cols]),
        1 => of(&[rows, 1]),
        2 => of(&[]),
        3 => of(&[cols, rows]).transpose(&[1, 0]).unwrap(),
        4 => of(&[rows, cols + 3]).slice(1, 1, end + 1, 1).unwrap(),
        5 => of(&[rows, 2 * cols]).slice(1, -1, i64::MIN, -2).unwrap(),
        _ => of(&[rows, cols]),
    }
}

/// Ops on earlier values, of which none is a 16-bit float that fusion need not round.
fn random_chain(rng: &mut Rng, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    const UNARY: &[Op] = &[
        Neg, Abs, Sqrt, Rsqrt, Exp, Log, Sin, Cos, Tanh, Erf, Sigmoid, Relu, Gelu, Silu, Floor,
        Round, Not, Log1p, Expm1,
    ];
    const BINARY: &[Op] =
        &[Div, Div, Mod, Pow, Maximum, Minimum, Eq, Ne, Lt, Le, Gt, Ge, And, Or, Sub, Sub];
    let mut all = inputs.iter().map(|x| make!(tenon_view(x.0))).collect::<Result<Vec<_>>>()?;
    let (length, mut outputs) = (2 + rng.below(24), Vec::new());
    while all.len() < inputs.len() + length {
        let number =
            if rng.one_in(2) { weak_integer(rng.below(4) as i64) } else { weak_float(0.7) };
        let mut pick = |chances| match rng.below(chances) {
            0 => &all[all.len() - 1],
            1 => &all[rng.below(all.len())],
            _ => &number,
        };
        let (mut a, mut b, c) = (pick(2), pick(3), pick(3));
        let first = a;
        if rng.one_in(2) {
            (a, b) = (b, a);
        }
        let made = match rng.below(12) {
            0 | 1 => first.unary(rng.pick(UNARY)),
            2..=4 => a.binary(rng.pick(BINARY), b),
            5 => compute!(tenon_where(first.0, b.0, c.0)),
            6 => compute!(tenon_clamp(first.0, b.0, c.0)),
            7 if rng.one_in(3) => first.cast(rng.pick(DENSE)).and_then(|x| match x.dtype() {
                F16 | Bf16 => x.cast(F32),
                _ => Ok(x),
            }),
            _ => a.binary(rng.pick(&[Add, Mul]), b),
        };
        // Some ops refuse some dtypes.
        let Ok(made) = made else { continue };
        if rng.one_in(4) || all.len() + 1 == inputs.len() + length {
            outputs.push(if rng.one_in(8) { made.cast(Bf16)? } else { make!(tenon_view(made.0))? });
        }
        all.push(made);
    }
    Ok(outputs)
}

#[test]
fn chains_give_the_bits_of_their_ops() {
    on_each_tier(|| {
        let mut fused = 0;
        for seed in 0..400 {
            let mut rng = Rng(seed);
            set_threads(1 + rng.below(3));
            let cols = rng.pick(&[1, 3, 8, 15, 16, 33, 64, 100, 128, 513, 1031, 4096 + 77]);
            let shape = [rng.pick(&[1, 2, 7, 70, 1100]).min(1 + 8000 / cols), cols];
            let (dtype, other) = (rng.pick(&[F32, F32, F64]), rng.pick(&[I8, I32, U8, I64, Bool]));
            let inputs = || {
                let mut rng = Rng(seed);
                let last = if rng.one_in(4) { other } else { dtype };
                let rest = [dtype, last].map(|dtype| laid_out(&mut rng, dtype, shape));
                rest.into_iter().chain([uniform(dtype, &shape, seed)]).collect()
            };
            let summary = agree(&inputs, 0.0, &|x| random_chain(&mut Rng(!seed), x));
            fused += usize::from(summary.contains("fused["));
        }
        assert!(fused > 300, "only {fused} programs were fused");
    });
}

#[test]
fn a_long_run_of_ops_is_cut_into_chains() {
    let inputs = || vec![uniform(F32, &[3, 150], 1), uniform(F32, &[150], 2)];
    agree_in_one_step(&inputs, 0.0, &|x| {
        let mut value = x[0].binary(Mul, x[1])?;
        for i in 0..70 {
            value = value
                .binary(Mul, &weak_float(f64::from(i) / 40.0))?
                .binary(Sub, x[1])?
                .unary(Sin)?;
        }
        Ok(vec![value])
    });
}

#[test]
fn results_in_place_wait_for_the_last_read() {
    for (dtype, count) in [(F32, 5), (F32, 70_001), (F64, 1000), (I32, 9000)] {
        let inputs = || (0..3).map(|seed| uniform(dtype, &[count], seed)).collect();
        agree_in_one_step(&inputs, 0.0, &|x| {
            let (sum, product) = (x[0].binary(Add, x[1])?, x[0].binary(Mul, x[2])?);
            assign(x[2], x[0])?;
            assign(&sum, x[2])?;
            assign(&product.binary(Sub, x[1])?, x[1]).map(|()| vec![sum])
        });
    }
}

#[test]
fn results_too_large_for_the_cache_are_whole() {
    // Rows of this length start at every alignment.
    let inputs = || vec![uniform(F32, &[2001], 1), uniform(F32, &[6000, 1], 2)];
    agree_in_one_step(&inputs, 0.0, &|x| {
        let sum = x[0].binary(Add, x[1])?;
        Ok(vec![sum.binary(Mul, x[0])?, sum.cast(I32)?])
    });
}

#[test]
fn reductions_take_any_axes() {
    on_each_tier(|| {
        let shapes =
            [[3, 5, 7], [2, 3, 9000], [9000, 2, 3], [40, 30, 64], [1, 70, 600], [300, 100, 1]];
        let mut rng = Rng(3);
        for (shape, mask) in shapes.into_iter().flat_map(|it| (1..8).map(move |mask| (it, mask))) {
            set_threads(rng.pick(&[1, 2, 5]));
            let axes: Vec<_> = (0..3).filter(|axis| mask >> axis & 1 == 1).collect();
            let (dtype, order) = (rng.pick(&[F32, F64]), rng.permutation(3));
            let (is_turned, row) = (rng.one_in(3), rng.pick(&[1, shape[2]]));
            let inputs = || {
                let mut x = uniform(dtype, &shape, mask);
                if is_turned {
                    let back: Vec<_> =
                        (0..3).map(|it| order.iter().position(|&at| at == it).unwrap()).collect();
                    x = uniform(
                        dtype,
                        &order.iter().map(|&at| shape[at]).collect::<Vec<_>>(),
                        mask,
                    );
                    x = x.transpose(&back).unwrap();
                }
                vec![x, uniform(dtype, &[row], 9)]
            };
            let summary = agree(&inputs, if dtype == F32 { 2e-6 } else { 1e-14 }, &|x| {
                let terms = x[0].binary(Sub, x[1])?.unary(Abs)?;
                let root = kept(&terms, Mean, &axes)?.unary(Sqrt)?;
                let all = [Sum, Max, Min].map(|op| kept(&terms, op, &axes).unwrap());
                Ok(all.into_iter().chain([root, terms]).collect())
            });
            assert!(summary.contains("fused["), "{summary}");
        }
    });
}

#[test]
fn sums_outlive_a_partial_overflow_and_keep_a_nan() {
    alone(&[("TENON_THREADS", "3")], || {
        let (inf, nan) = (f64::INFINITY, f64::NAN);
        for (dtype, big) in [(F32, 2f64.powi(127)), (F64, 2f64.powi(1023))] {
            for (length, axis) in [(4, 1), (4, 0), (40_000, 1), (40_000, 0)] {
                let ends =
                    [(big, big), (big, -big), (1.0, inf), (-inf, inf), (nan, 1.0), (-1.0, -3.0)];
                let line = |(a, b)| [vec![a; length / 2], vec![b; length / 2]].concat();
                let rows = cpu().tensor(dtype, &[ends.len(), length], &ends.map(line).concat());
                let turned = rows.transpose(&[1, 0]).unwrap();
                let x = if axis == 1 { &rows } else { &turned };
                let (_, fused, summary) =
                    both(&|| vec![compute!(tenon_copy(x.0)).unwrap()], &|x| {
                        let terms = x[0].unary(Neg)?;
                        [Sum, Mean, Max, Min]
                            .into_iter()
                            .map(|op| terms.reduce(op, &[axis]))
                            .collect()
                    });
                assert!(summary.contains("run in 1 step"), "{summary}");
                let wanted = [
                    [-inf, 0.0, -inf, nan, nan, 2.0 * length as f64],
                    [-big, 0.0, -inf, nan, nan, 2.0],
                    [-big, big, -1.0, inf, nan, 3.0],
                    [-big, -big, -inf, -inf, nan, 1.0],
                ];
                for (got, want) in fused.iter().zip(wanted) {
                    assert_eq!(format!("{:?}", got.values()), format!("{want:?}"), "{summary}");
                }
            }
        }
    });
}

#[test]
fn elements_use_the_reductions_of_their_rows() {
    on_each_tier(|| {
        let mut rng = Rng(4);
        for shape in [[1, 9], [1500, 3], [37, 64], [50, 100], [9, 1031], [3, 1 << 16]] {
            set_threads(rng.pick(&[1, 3]));
            let (dtype, tolerance) = rng.pick(&[(F32, 2e-6), (F64, 1e-14)]);
            let inputs = || vec![uniform(dtype, &shape, 1), uniform(F16, &shape[1..], 2)];
            agree_in_one_step(&inputs, tolerance, &|x| {
                let scores = x[0].binary(Add, x[1])?;
                let weights = scores.binary(Sub, &kept(&scores, Max, &[1])?)?.unary(Exp)?;
                Ok(vec![weights.binary(Div, &kept(&weights, Sum, &[1])?)?])
            });
            agree_in_one_step(&inputs, 10.0 * tolerance, &|x| {
                let mean = kept(x[0], Mean, &[1])?;
                let centered = x[0].binary(Sub, &mean)?;
                let variance = kept(&centered.binary(Mul, &centered)?, Mean, &[1])?;
                let scale = variance.binary(Add, &weak_float(1.0))?.unary(Rsqrt)?;
                assign(&centered.binary(Mul, &scale)?.binary(Mul, x[1])?, x[0]).map(|()| vec![mean])
            });
        }
    });
}

#[test]
fn a_product_is_finished_in_its_result_or_beside_it() {
    for (rows, cols) in [(1, 5), (33, 100), (70, 512)] {
        let inputs = || {
            let shapes: [&[usize]; 4] = [&[rows, 64], &[cols, 64], &[cols], &[rows, cols]];
            shapes.into_iter().zip(1..).map(|(shape, seed)| uniform(F32, shape, seed)).collect()
        };
        let biased = |x: &[&Tensor]| x[0].linear(x[1])?.binary(Add, x[2]);
        agree_in_one_step(&inputs, 0.0, &|x| Ok(vec![biased(x)?.unary(Gelu)?]));
        agree_in_one_step(&inputs, 0.0, &|x| Ok(vec![biased(x)?.cast(F16)?]));
        agree_in_one_step(&inputs, 0.0, &|x| {
            assign(&biased(x)?.binary(Add, x[3])?, x[3]).map(|()| Vec::new())
        });
    }
}
