//! The CPU kernels that only sizes past a cache reach, where the table's reference would be slow.
//! The values are small whole numbers, so that every answer is exact.

use tenon::ffi::DType::{self, *};
use tenon::ffi::{Op, tenon_attention_options};

use crate::common::abi::{Tensor, cpu, set_threads};
use crate::common::number::{Facts, QUANTIZED};
use crate::common::rng::Rng;

pub const CHECKS: &[(&str, fn())] = &[
    ("few_rows_by_large_weights", few_rows_by_large_weights),
    ("few_rows_by_large_matrix", few_rows_by_large_matrix),
    ("one_row_by_very_deep_matrix", one_row_by_very_deep_matrix),
    ("products_of_normal_values", products_of_normal_values),
    ("bf16_products", bf16_products),
    ("deep_bf16_products", deep_bf16_products),
    ("tall_quantized_products", tall_quantized_products),
    ("transposes", transposes),
    ("streamed_casts", streamed_casts),
    ("product_of_alternating_rows", product_of_alternating_rows),
    ("attention_over_many_keys", attention_over_many_keys),
    ("causal_edge_near_a_span", causal_edge_near_a_span),
];

fn item(row: usize, col: usize) -> f64 {
    ((row * 7 + col * 3 + row * col / 5) % 13) as f64 - 6.0
}

fn matrix(dtype: DType, rows: usize, cols: usize, item: fn(usize, usize) -> f64) -> Tensor {
    let values = (0..rows * cols).flat_map(|i| (item(i / cols, i % cols) as f32).to_ne_bytes());
    cpu().upload(F32, &[rows, cols], &values.collect::<Vec<_>>()).unwrap().cast(dtype).unwrap()
}

/// All weights but the first pass any level 2 cache. The deeper ones take two blocks, and end inside
/// a vector. In bf16 the activations are too, and the exact sums are rounded once.
fn few_rows_by_large_weights() {
    let activation = |row, col| item(row + 1000, col + 1);
    let weights = [
        (53, 516, F32),
        (601, 1024, F32),
        (3070, 260, F32),
        (131, 4116, F32),
        (261, 4117, F16),
        (131, 8232, Bf16),
    ];
    for (n, k, dtype) in weights {
        let result = if dtype == Bf16 { Bf16 } else { F32 };
        let (w, bias) = (matrix(dtype, n, k, item), cpu().counting(result, &[n]));
        let sum = |i: usize| (0..k).map(|j| activation(i / n, j) * item(i % n, j)).sum::<f64>();
        let sums: Vec<f64> = (0..29 * n).map(|i| (i % n) as f64 + sum(i)).collect();
        let want = cpu().tensor(F32, &[29, n], &sums).cast(result).unwrap().values();
        for m in [1, 2, 3, 4, 5, 8, 11, 12, 13, 16, 17, 22, 25, 28, 29] {
            set_threads(1 + m % 2);
            let x = matrix(result, m, k, activation);
            let got = compute!(tenon_linear(x.0, w.0, bias.0)).unwrap().values();
            assert!(got == want[..m * n], "{m} x {k} x {n}");
        }
    }
    set_threads(0);
}

/// As above, with the large operand's rows along the result's. The depths take one group and several.
fn few_rows_by_large_matrix() {
    let left = |row, col| item(row + 1000, col + 1);
    for (k, n, dtype) in [(3, 180_001, F32), (603, 1030, F32), (2307, 523, F16), (1101, 257, F64)] {
        let b = matrix(dtype, k, n, item);
        let want: Vec<f64> =
            (0..3 * n).map(|i| (0..k).map(|j| left(i / n, j) * item(j, i % n)).sum()).collect();
        for (m, threads, narrow) in [(1, 1, F32), (1, 3, I8), (2, 1, F32), (2, 2, I8), (3, 1, F32)]
        {
            set_threads(threads);
            // An i8 operand is staged. Beside f16 it would give a result too narrow to be exact.
            let a = matrix(if dtype == F16 { F32 } else { narrow }, m, k, left);
            let got = compute!(tenon_matmul(a.0, b.0)).unwrap().values();
            assert!(got == want[..m * n], "{m} x {k} x {n}");
        }
    }
    set_threads(0);
}

/// Equal terms round the same way every time, and this wide a matrix is summed a few rows at a time.
fn one_row_by_very_deep_matrix() {
    let (row, k) = (matrix(F32, 1, 256, |_, col| 0.9 + col as f64 / 1279.0), 1 << 22);
    let a = cpu().full(F32, &[1], 1.0).unwrap().broadcast(&[1, k]).unwrap();
    let b = row.broadcast(&[k, 256]).unwrap();
    set_threads(1);
    let got = compute!(tenon_matmul(a.0, b.0)).unwrap().values();
    set_threads(0);
    for (got, term) in got.iter().zip(row.values()) {
        assert!((got / (term * k as f64) - 1.0).abs() <= 2e-5, "{got} from {term}");
    }
}

/// Their running sums wander further from the result than those of the table's uniform values do.
fn products_of_normal_values() {
    let mut rng = Rng(1);
    let mut normal = |count: usize| -> Vec<f64> {
        let mut one = || (0..3).map(|_| rng.signed_unit()).sum::<f64>() as f32;
        (0..count).map(|_| one().into()).collect()
    };
    for (m, k, n) in [(12, 4096, 1000), (64, 4096, 1000)] {
        let (x, w) = (normal(m * k), normal(n * k));
        let (left, right) = (cpu().tensor(F32, &[m, k], &x), cpu().tensor(F32, &[n, k], &w));
        let got = compute!(tenon_linear(left.0, right.0, 0)).unwrap().values();
        for (i, got) in got.iter().enumerate() {
            let want: f64 =
                x[i / n * k..][..k].iter().zip(&w[i % n * k..]).map(|(x, w)| x * w).sum();
            let bound = 2e-5 * want.abs().max((k as f64).sqrt() / 8.0);
            assert!((got - want).abs() <= bound, "{m} x {k} x {n}: {got} for {want}");
        }
    }
}

/// Sizes past AMX's blocks and layers, whole and ragged, with each operand running each way or
/// neither. A column of subnormals has its block done again, and leaves the rest as they were.
fn bf16_products() {
    let laid_out = |x: &Tensor, way: usize| match way {
        0 => x.cast(Bf16).unwrap(),
        1 => x.transpose(&[1, 0]).unwrap().cast(Bf16).unwrap().transpose(&[1, 0]).unwrap(),
        _ => {
            let reversed = |x: &Tensor| x.slice(1, -1, i64::MIN, -1).unwrap();
            reversed(&reversed(x).cast(Bf16).unwrap())
        }
    };
    let weight =
        |row, col| item(row + 1000, col + 1) * if row == 40 { 2f64.powi(-133) } else { 1.0 };
    for (m, k, n) in [(32, 1088, 320), (37, 1067, 301), (545, 70, 580), (600, 96, 45)] {
        let (x, w) = (matrix(F32, m, k, item), matrix(F32, n, k, weight));
        let bias = matrix(F32, 1, n, |_, col| if col == 40 { 0.0 } else { item(1, col) });
        let bias = bias.reshape(&[n]).unwrap();
        let wide = [&x, &w, &bias].map(|it| it.cast(F64).unwrap());
        let want = compute!(tenon_linear(wide[0].0, wide[1].0, wide[2].0)).unwrap();
        let (want, bias) = (want.cast(Bf16).unwrap(), bias.cast(Bf16).unwrap());
        for ways in 0..9 {
            set_threads(1 + ways % 4);
            let (x, w) = (laid_out(&x, ways / 3), laid_out(&w, ways % 3));
            let into = laid_out(&cpu().full(F32, &[m, n], 0.5).unwrap(), (ways + ways / 3) % 3);
            compute!(tenon_linear(x.0, w.0, bias.0), into.0).unwrap();
            assert!(into.read().unwrap() == want.read().unwrap(), "{m} x {k} x {n}, {ways}");
        }
    }
    for (batch, threads) in [(2, 3), (7, 2)] {
        set_threads(threads);
        let [a, b] = [(40, 150), (150, 70)].map(|(rows, cols)| {
            matrix(Bf16, batch * rows, cols, item).reshape(&[batch, rows, cols]).unwrap()
        });
        let want = a.cast(F32).unwrap().matmul(&b).unwrap().cast(Bf16).unwrap();
        assert!(a.matmul(&b).unwrap().values() == want.values(), "a batch of {batch}");
    }
    set_threads(0);
}

/// AMX sums these in groups. The last is not whole.
fn deep_bf16_products() {
    let k = 40_000;
    let x = matrix(Bf16, 8, k, item);
    let w = matrix(Bf16, 33, k, |row, col| item(row + 1000, col + 1));
    let want = x.cast(F32).unwrap().linear(&w).unwrap().cast(Bf16).unwrap();
    assert_eq!(x.linear(&w).unwrap().values(), want.values());
}

/// Many rows take other kernels than two do, AMX's among them, which do the same arithmetic. The
/// weights start and end inside a panel of the whole's copy.
fn tall_quantized_products() {
    let rough = |row, col| item(row, col) * (1.0 + ((row + col / 16) % 7) as f64 / 3.0) + 0.3;
    for &dtype in QUANTIZED {
        for (m, k) in [(37, 32), (259, 1056)] {
            let k = usize::next_multiple_of(k, dtype.item_length());
            let (x, whole) = (matrix(F32, m, k, rough), matrix(dtype, 69, k, rough));
            let rows = |start, end| x.slice(0, start, end, 1).unwrap();
            rows(0, 1).linear(&whole).unwrap();
            let (w, bias) = (whole.slice(0, 29, 69, 1).unwrap(), cpu().counting(F32, &[40]));
            let linear = |x: Tensor| compute!(tenon_linear(x.0, w.0, bias.0)).unwrap().values();
            let in_twos = (0..m as i64).step_by(2).flat_map(|row| linear(rows(row, row + 2)));
            assert!(in_twos.eq(linear(rows(0, m as i64))), "{dtype:?}, {m} x {k}");
        }
    }
}

/// Rows that are a power of two apart, on either side, and a result that is written past the cache.
fn transposes() {
    let sizes =
        [(U8, 512, 300), (F16, 300, 256), (F32, 128, 256), (F64, 64, 203), (F32, 2052, 2051)];
    for (dtype, rows, cols) in sizes {
        let x = matrix(dtype, rows, cols, |row, col| item(row, col) + 6.0);
        let (from, size) = (x.read().unwrap(), x.read().unwrap().len() / (rows * cols));
        let to = x.transpose(&[1, 0]).unwrap().cast(dtype).unwrap().read().unwrap();
        let source = |i: usize| &from[(i % rows * cols + i / rows) * size..][..size];
        assert!(to.chunks(size).enumerate().all(|(i, item)| item == source(i)), "{rows} x {cols}");
    }
}

/// Each row of the result starts inside a cache line, and has a neighbour that must stay as it is.
fn streamed_casts() {
    let (rows, cols) = (2056, 2048);
    let line = matrix(F32, 1, cols + 1, item);
    for (from, to) in [F16, Bf16, F64, I32].into_iter().flat_map(|it| [(F32, it), (it, F32)]) {
        let part = |x: &Tensor| x.slice(1, 1, i64::MAX, 1).unwrap();
        let x = line.broadcast(&[rows, cols + 1]).unwrap().cast(from).unwrap();
        let (result, source) = (cpu().full(to, &[rows, cols + 1], item(0, 0)).unwrap(), part(&x));
        let into = part(&result);
        call!(tenon_assign(source.0, into.0)).unwrap();
        let want = line.cast(to).unwrap().read().unwrap();
        assert!(
            result.read().unwrap().chunks(want.len()).all(|row| row == want),
            "{from:?} to {to:?}"
        );
    }
}

/// The product of every other row would overflow.
fn product_of_alternating_rows() {
    let x = matrix(F64, 4096, 8, |row, _| [1024.0, 1.0 / 1024.0][row % 2]);
    assert_eq!(x.reduce(Op::Prod, &[0]).unwrap().values(), [1.0; 8]);
}

/// Equal terms round the same way every time. The last key's score is ln 2^20 above the others',
/// so it weighs as much as all of them, and the sums before it must be scaled down to meet it.
fn attention_over_many_keys() {
    let keys = (1 << 20) + 1;
    let column = |usual: f64, last: f64| {
        let all = cpu().full(F32, &[keys, 1], usual).unwrap();
        all.slice(0, -1, i64::MAX, 1).unwrap().write(&(last as f32).to_ne_bytes()).unwrap();
        all
    };
    let (k, v) = (column(0.0, 20.0 * 2f64.ln()), column(1.01, 0.01));
    for queries in [1, 16] {
        let (q, options) =
            (cpu().full(F32, &[queries, 1], 1.0).unwrap(), sized!(tenon_attention_options));
        let got = compute!(tenon_attention(q.0, k.0, v.0, &options)).unwrap().values();
        assert!(got.iter().all(|mean| (mean - 0.51).abs() < 1e-5), "{got:?}");
    }
}

/// The first 6144 keys are summed apart, and the last keys are hidden from half of the queries. With
/// equal scores, a query gets the mean of the values that it sees.
fn causal_edge_near_a_span() {
    let q = cpu().full(F32, &[64, 1], 0.0).unwrap();
    let options = tenon_attention_options { causal: 1, ..sized!(tenon_attention_options) };
    for keys in [6144, 6148, 6152, 6160, 6176, 6200] {
        let v = matrix(F32, keys, 1, |key, _| key as f64);
        let got = compute!(tenon_attention(q.0, v.0, v.0, &options)).unwrap().values();
        let is_mean = |(got, last): (&f64, usize)| (got - last as f64 / 2.0).abs() < 0.01;
        assert!(got.len() == 64 && got.iter().zip(keys - 64..).all(is_mean), "{keys}: {got:?}");
    }
}
