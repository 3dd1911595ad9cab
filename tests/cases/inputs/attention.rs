//! Cases for attention. The options are `reals`: the scale, and `flags`: causal.

use tenon::ffi::DType::{self, *};

use super::{Source, with_rank};
use crate::case::Case;
use crate::common::array::Array;
use crate::common::number::Facts;
use crate::suite::Suite;

const HIDDEN: f64 = f64::NEG_INFINITY;

/// Values from `-size` to `size`. `known/attention.rs` has the cases with others.
fn finite(source: &mut Source, dtype: DType, shape: &[usize], size: f64) -> Array {
    source.array_of(dtype, shape, &|rng, _| size * rng.signed_unit())
}

/// Hides a third of the keys at random, and those for which `hides(i)` holds.
fn mask(
    source: &mut Source,
    dtype: DType,
    shape: &[usize],
    hides: &dyn Fn(usize) -> bool,
) -> Array {
    source.array_of(
        dtype,
        shape,
        &|rng, i| match (hides(i) || rng.one_in(3), dtype.is_floating()) {
            (true, true) => HIDDEN,
            (false, true) => 2.0 * rng.signed_unit(),
            (hidden, false) => f64::from(u8::from(!hidden)),
        },
    )
}

pub fn draw(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let q = with_rank(2, shape);
    let (outer, &[queries, dim]) = q.split_last_chunk().unwrap();
    let keys = source.rng.pick(&[0, 1, 2, 5, 17, 40]);
    let value_dim =
        if source.rng.one_in(2) { dim.min(130) } else { source.rng.pick(&[0, 1, 7, 24]) };
    let mut key_outer = Vec::new();
    if let Some((&heads, batch)) = outer.split_last() {
        let divisors: Vec<_> = (1..=heads.max(1)).filter(|n| heads.is_multiple_of(*n)).collect();
        key_outer = [source.narrowed(batch), vec![source.rng.pick(&divisors)]].concat();
    }
    let scores = source.narrowed(&[outer, &[queries, keys]].concat());
    let mut operands = vec![
        finite(source, dtypes[0], &q, 3.0),
        finite(source, dtypes[1], &[&key_outer[..], &[keys, dim]].concat(), 1.0),
        finite(source, dtypes[2], &[&key_outer[..], &[keys, value_dim]].concat(), 1.0),
        mask(source, dtypes[3], &scores, &|_| false),
    ];
    // Each dtype would be one more kernel for a GPU to compile, and `filled_caches` has others.
    if dtypes[..3] == [F32; 3] && dtypes[3] != F64 && source.rng.one_in(2) {
        let batch = source.narrowed(&outer[..outer.len().saturating_sub(1)]);
        operands.push(source.array_of(dtypes[4], &batch, &|rng, _| rng.below(keys + 3) as f64));
    }
    let scale = source.rng.pick(&[0.0, 0.0, 0.1, -0.05]);
    Case::of(operands).reals(&[scale]).flags(&[source.rng.one_in(2)])
}

#[derive(Clone, Copy)]
struct Sizes {
    heads: [usize; 2],
    queries: usize,
    keys: usize,
    dims: [usize; 2],
}

/// Queries are large, so that a few keys stand out and a wrong one shows.
fn operands(source: &mut Source, sizes: Sizes, [q, cache]: [DType; 2]) -> Vec<Array> {
    let Sizes { heads, queries, keys, dims } = sizes;
    vec![
        finite(source, q, &[heads[0], queries, dims[0]], 6.0),
        finite(source, cache, &[heads[1], keys, dims[0]], 1.0),
        finite(source, cache, &[heads[1], keys, dims[1]], 1.0),
        Array::of_reals(Bool, &[], &[1.0]),
    ]
}

pub fn edges(suite: &mut Suite) {
    let (rng, mut all) = (&mut suite.source.rng, Vec::new());
    let heads = [[1, 1], [2, 2], [3, 1], [4, 2], [9, 3], [8, 1]];
    let dims = [[64, 64], [64, 64], [128, 128], [80, 80], [16, 48], [33, 7], [1, 1], [8, 130]];
    for queries in [1, 1, 2, 3, 4, 7, 16, 17, 33, 70, 131] {
        for keys in [1, 15, 16, 33, 64, 65, 129, 300, 513] {
            let heads = rng.pick(&heads[..if queries * keys > 4000 { 3 } else { 6 }]);
            all.push(Sizes { heads, queries, keys, dims: rng.pick(&dims) });
        }
    }
    all.retain(|sizes| (suite.run.is_full || sizes.queries * sizes.keys < 3000) && suite.keeps(5));
    let mut long = vec![([3, 1], 1, 1100, 16), ([2, 1], 70, 140, 16), ([1, 1], 75, 30, 24)];
    long.extend([([6, 2], 2, 290, 64), ([2, 2], 1, 700, 128), ([2, 1], 2, 600, 72)]);
    if suite.run.is_full {
        long.extend([([9, 3], 1, 2500, 64), ([1, 1], 1, 5003, 128), ([4, 1], 3, 3001, 64)]);
        long.extend([([2, 1], 300, 300, 64), ([1, 1], 72, 2100, 40), ([40, 1], 1, 200, 256)]);
    }
    all.extend(long.into_iter().map(|(heads, queries, keys, dim)| Sizes {
        heads,
        queries,
        keys,
        dims: [dim; 2],
    }));

    let pairs =
        [[F32; 2], [F32; 2], [F32, F16], [F32, F16], [F32, Bf16], [F16; 2], [Bf16; 2], [F64; 2]];
    for sizes in all {
        let (source, keys) = (&mut suite.source, sizes.keys);
        let (dtypes, masking) = (
            source.rng.pick(&pairs),
            source.rng.pick(&[None, None, Some(Bool), Some(F32), Some(F16)]),
        );
        let mut operands = operands(source, sizes, dtypes);
        // Whole tiles at the start of a row, and every fifth row.
        let hides =
            |i: usize| i % keys < keys / 2 && (i / keys).is_multiple_of(2) || i / keys % 5 == 4;
        if let Some(dtype) = masking {
            operands[3] = mask(source, dtype, &[sizes.queries, keys], &hides);
        }
        let case = Case::of(operands).reals(&[0.0]).flags(&[!source.rng.one_in(3)]);
        suite.check(if masking.is_some() { case } else { case.without(3) });
    }
    halves(suite);
    uniform_tiles(suite);
    filled_caches(suite);
    // Enough work that a GPU has the heads of a group share their reads.
    let shared = [(F16, [12, 2], 1, 3100, [128, 128]), (Bf16, [5, 1], 3, 2400, [40, 64])];
    for &(dtype, heads, queries, keys, dims) in &shared[..if suite.run.is_full { 2 } else { 0 }] {
        let source = &mut suite.source;
        let mut operands = operands(source, Sizes { heads, queries, keys, dims }, [dtype; 2]);
        operands[3] = mask(source, Bool, &[heads[0], queries, keys], &|i| i / keys == 2);
        suite.check(Case::of(operands).reals(&[0.0]).flags(&[true]));
    }
    for queries in [1, 3, 40] {
        hard_scores(suite, Sizes { heads: [2, 1], queries, keys: 150, dims: [16, 16] });
    }
}

/// Caches that hold NaN past their lengths, for the kernels of few queries, with the keys whole and
/// split, and for those of many.
fn filled_caches(suite: &mut Suite) {
    let cases: [(_, _, _, _, &[f64]); 9] = [
        ([F32, F16], 1, 1700, I32, &[1601.0, 0.0, 770.0, 1.0]),
        ([F32; 2], 3, 40, I8, &[-1.0, 2.0, 41.0, -128.0]),
        ([Bf16; 2], 40, 150, I64, &[131.0, 17.0, 0.0, 64.0]),
        ([F32; 2], 35, 140, U64, &[2f64.powi(63), 65.0, 3.0, 0.0]),
        ([F32, F16], 1, 300, U8, &[200.0]),
        ([F32, F16], 2, 2100, I16, &[1025.0]),
        ([F16; 2], 4, 4400, U32, &[4100.0, 130.0]),
        ([F64; 2], 5, 70, I64, &[-(2f64.powi(63)), 66.0]),
        ([F32; 2], 1, 900, I64, &[2f64.powi(32) + 5.0, 385.0]),
    ];
    let count = if suite.run.is_full { cases.len() } else { 4 };
    for (number, &([q, cache], queries, keys, dtype, lengths)) in cases[..count].iter().enumerate()
    {
        let (source, batch, dim) = (&mut suite.source, lengths.len(), 64);
        let mut partly_filled = || {
            source.array_of(cache, &[batch, 1, keys, dim], &|rng, i| {
                let is_filled = ((i / dim % keys) as f64) < lengths[i / dim / keys];
                if is_filled { rng.signed_unit() } else { f64::NAN }
            })
        };
        let (k, v) = (partly_filled(), partly_filled());
        let q = finite(source, q, &[batch, 2, queries, dim], 6.0);
        let mask = mask(source, Bool, &[queries, keys], &|_| false);
        let shape: &[usize] = if batch == 1 { &[1, 1] } else { &[batch] };
        let case = Case::of(vec![q, k, v, mask, Array::of_reals(dtype, shape, lengths)]);
        let case = case.reals(&[0.0]).flags(&[number % 4 != 3]);
        suite.check(if number % 4 == 1 { case } else { case.without(3) });
    }
}

/// Masks that have one value over whole tiles of keys: hidden, kept, or a bias that must not be dropped.
/// Only the last head's last query sees the very last key.
fn uniform_tiles(suite: &mut Suite) {
    let sizes = Sizes { heads: [2, 1], queries: 16, keys: 480, dims: [8, 8] };
    for dtype in [Bool, F32] {
        let (shape, source) = ([2, sizes.queries, sizes.keys], &mut suite.source);
        let last = shape.iter().product::<usize>() - 1;
        let bias = |i: usize| [HIDDEN, 0.0, 1.5, 0.0, HIDDEN][i % sizes.keys / 96];
        let mut operands = operands(source, sizes, [F32; 2]);
        operands[3] = source.array_of(dtype, &shape, &|_, i| {
            let bias = if i == last { 3.0 } else { bias(i) };
            if dtype == Bool { f64::from(u8::from(bias != HIDDEN)) } else { bias }
        });
        suite.check(Case::of(operands).reals(&[0.0]).flags(&[false]));
    }
}

/// Each size of a GPU's tiles on matrix instructions, and each way in which it treats scores.
fn halves(suite: &mut Suite) {
    let cases = [
        (Bf16, [70, 150], [64, 64], 0.0, None),
        (F16, [40, 70], [80, 96], 0.0, Some(Bool)),
        (Bf16, [200, 131], [128, 128], 0.0, None),
        (F16, [33, 80], [192, 128], -0.05, None),
        (Bf16, [65, 65], [256, 256], 0.0, Some(Bf16)),
    ];
    for &(dtype, [queries, keys], dims, scale, masking) in
        &cases[..if suite.run.is_full { 5 } else { 1 }]
    {
        let (source, sizes) = (&mut suite.source, Sizes { heads: [2, 1], queries, keys, dims });
        let mut operands = operands(source, sizes, [dtype; 2]);
        if let Some(dtype) = masking {
            operands[3] = mask(source, dtype, &[queries, keys], &|i| i / keys % 5 == 4);
        }
        let case = Case::of(operands).reals(&[scale]).flags(&[scale == 0.0]);
        suite.check(if masking.is_some() { case } else { case.without(3) });
    }
}

fn hard_scores(suite: &mut Suite, sizes: Sizes) {
    let Sizes { heads, queries, keys, dims } = sizes;
    let check = |suite: &mut Suite, operands| {
        suite.check(Case::of(operands).reals(&[0.25]).flags(&[false]))
    };

    // Scores whose exponentials overflow or vanish, and a maximum that moves with every key.
    for (first, step) in [(-2000.0, 0.125), (500.0, 1.0), (500.0, -1.0)] {
        let mut operands = operands(&mut suite.source, sizes, [F32; 2]);
        operands[0] = suite.source.array_of(F32, &[heads[0], queries, dims[0]], &|_, _| 0.25);
        let ramp = |i: usize| first + step * (i / dims[0]) as f64;
        operands[1] = suite.source.array_of(F32, &[heads[1], keys, dims[0]], &|_, i| ramp(i));
        check(suite, operands);
    }

    // Many hosts mask with the lowest float in place of minus infinity.
    let mut lowest = operands(&mut suite.source, sizes, [F32; 2]);
    let bias = |i: usize| if i < 100 { f32::MIN.into() } else { 0.0 };
    lowest[3] = suite.source.array_of(F32, &[keys], &|_, i| bias(i));
    check(suite, lowest);

    let mut poisoned = operands(&mut suite.source, sizes, [F32; 2]);
    let mut q = poisoned[0].reals();
    q[5] = f64::NAN;
    poisoned[0] = Array::of_reals(F32, &poisoned[0].shape, &q);
    check(suite, poisoned);
}
