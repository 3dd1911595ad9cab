//! Answers worked out by other means than the reference. Most are faults that other libraries had.

use tenon::ffi::DType::*;
use tenon::ffi::{ErrorKind, Op, tenon_attention_options};

use crate::common::abi::{Backend, Tensor, cpu};
use crate::common::array::Array;
use crate::common::number::{Number, QUANTIZED, power_of_two};
use crate::reference::create::philox;

type Check = fn(Backend);

pub const CHECKS: &[(&str, Check)] = &[
    ("masked_rows", masked_rows),
    ("empty_inner_size", empty_inner_size),
    ("views_as_operands", views_as_operands),
    ("same_shapes_with_other_strides", same_shapes_with_other_strides),
    ("reshape_after_transpose", reshape_after_transpose),
    ("vector_tails", vector_tails),
    ("large_quantized_sums", large_quantized_sums),
    ("blocks_of_zeros_and_tiny_values", blocks_of_zeros_and_tiny_values),
    ("f16_rounding", f16_rounding),
    ("causal_mask_with_a_cache", causal_mask_with_a_cache),
    ("sums_around_a_wave", sums_around_a_wave),
    ("infinity_times_zero", infinity_times_zero),
    ("subnormals_in_products", subnormals_in_products),
    ("integer_division_and_powers", integer_division_and_powers),
    ("scatter_add_order", scatter_add_order),
    ("scatter_add_rounds_each_row_once", scatter_add_rounds_each_row_once),
    ("very_long_products", very_long_products),
    ("norms_of_huge_values", norms_of_huge_values),
    ("top_k_of_a_long_line", top_k_of_a_long_line),
    ("bounds_too_wide_to_bind", bounds_too_wide_to_bind),
    ("assign_drops_leading_ones", assign_drops_leading_ones),
    ("indices_out_of_range", indices_out_of_range),
    ("philox_vectors", philox_vectors),
    ("moments_of_random_numbers", moments_of_random_numbers),
];

/// Attention of `queries` zeros over keys of zeros, and the values 1, 2 and 6.
fn even_attention(backend: Backend, queries: usize, mask: u64, causal: u64) -> Vec<f64> {
    let [q, k] = [queries, 3].map(|length| backend.full(F32, &[length, 4], 0.0).unwrap());
    let v = backend.tensor(F32, &[3, 1], &[1.0, 2.0, 6.0]);
    let options = tenon_attention_options { mask, causal, ..sized!(tenon_attention_options) };
    compute!(tenon_attention(q.0, k.0, v.0, &options)).unwrap().values()
}

fn assert_near(got: &[f64], want: &[f64], relative: f64) {
    let is_near = |(got, want): (&f64, &f64)| (got - want).abs() <= relative * want.abs();
    assert!(
        got.len() == want.len() && got.iter().zip(want).all(is_near),
        "{got:?} is not {want:?}"
    );
}

fn masked_rows(backend: Backend) {
    for (dtype, hidden) in [(Bool, 0.0), (F32, f64::NEG_INFINITY)] {
        let mask = backend.full(dtype, &[2, 3], hidden).unwrap();
        assert_eq!(even_attention(backend, 2, mask.0, 0), [0.0, 0.0]);
    }
    let x = backend.full(F32, &[2], -20_000.0).unwrap();
    assert_eq!(compute!(tenon_softmax(x.0, 0)).unwrap().values(), [0.5, 0.5]);
}

fn empty_inner_size(backend: Backend) {
    let [a, b, into] =
        [[2, 0], [0, 3], [2, 3]].map(|shape| backend.full(F32, &shape, f64::NAN).unwrap());
    compute!(tenon_matmul(a.0, b.0), into.0).unwrap();
    assert_eq!(into.values(), [0.0; 6]);
}

fn views_as_operands(backend: Backend) {
    let row = backend.counting(F32, &[1, 3, 4]).slice(1, 2, 3, 1).unwrap();
    assert_eq!(row.matmul(&backend.full(F32, &[4, 1], 1.0).unwrap()).unwrap().values(), [38.0]);
}

fn same_shapes_with_other_strides(backend: Backend) {
    let x = backend.tensor(F32, &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
    assert_eq!(x.binary(Op::Add, &x).unwrap().values(), [2.0, 4.0, 6.0, 8.0]);
    let transposed = x.transpose(&[1, 0]).unwrap();
    assert_eq!(x.binary(Op::Add, &transposed).unwrap().values(), [2.0, 5.0, 5.0, 8.0]);
}

fn reshape_after_transpose(backend: Backend) {
    let values = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let x = backend.tensor(F32, &[2, 3], &values);
    let flat = x.transpose(&[1, 0]).unwrap().reshape(&[6]).unwrap();
    assert_eq!(flat.values(), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    assert_eq!(x.values(), values);
}

fn vector_tails(backend: Backend) {
    let is_declared = |&dtype: &_| backend.supports(Op::Add, &[dtype], 1).unwrap();
    let dtypes = [F32, F64, F16, I16].into_iter().filter(is_declared);
    for (dtype, n) in dtypes.flat_map(|it| (0..=130).map(move |n| (it, n))) {
        let buffer = backend.counting(dtype, &[n + 20]);
        let x = buffer.slice(0, 1, n as i64 + 1, 1).unwrap();
        compute!(tenon_binary(Op::Add as i32, x.0, x.0), x.0).unwrap();
        let want: Vec<_> = (0..n + 20).map(|i| if i <= n { 2 * i } else { i } as f64).collect();
        assert_eq!(buffer.values(), want, "{dtype}");
    }
}

fn large_quantized_sums(backend: Backend) {
    for dtype in [Q4_0, Q8_0] {
        let w = backend.full(F32, &[1, 32], 1.0).unwrap().cast(dtype).unwrap();
        let sum = backend.full(F32, &[32], 4096.0).unwrap().linear(&w).unwrap();
        // The weights' scale is an f16.
        assert_near(&sum.values(), &[131_072.0], power_of_two(-11));
    }
}

fn blocks_of_zeros_and_tiny_values(backend: Backend) {
    for &dtype in QUANTIZED {
        for value in [0.0, 1e-37, -1e-37, 1e-44] {
            let blocks = backend.full(F32, &[256], value).unwrap().cast(dtype).unwrap();
            assert_eq!(blocks.values(), [0.0; 256]);
            assert_eq!(blocks.cast(F32).unwrap().values(), [0.0; 256]);
        }
    }
}

fn f16_rounding(backend: Backend) {
    let inputs = [f32::from_bits(0x3300_0001).into(), 2049.0, 2051.0, 65519.0, 65520.0];
    let bits: [u16; 5] = [0x0001, 0x6800, 0x6802, 0x7bff, 0x7c00];
    // Once alone, and then often enough to fill vectors.
    for copies in [1, 13] {
        let halves = backend.tensor(F32, &[copies, 5], &inputs.repeat(copies)).cast(F16).unwrap();
        assert_eq!(halves.read().unwrap(), bits.map(u16::to_le_bytes).concat().repeat(copies));
        assert_eq!(halves.values()[1..5], [2048.0, 2052.0, 65504.0, f64::INFINITY]);
    }
}

fn causal_mask_with_a_cache(backend: Backend) {
    assert_near(&even_attention(backend, 2, 0, 1), &[1.5, 3.0], 1e-6);
    assert_near(&even_attention(backend, 4, 0, 1), &[0.0, 1.0, 1.5, 3.0], 1e-6);
}

fn sums_around_a_wave(backend: Backend) {
    for length in [33, 64, 65] {
        let ones = backend.full(F32, &[3, length], 1.0).unwrap();
        assert_eq!(ones.reduce(Op::Sum, &[1]).unwrap().values(), [length as f64; 3]);
    }
}

fn infinity_times_zero(backend: Backend) {
    let [a, b] = [f64::INFINITY, 0.0].map(|value| backend.full(F32, &[70, 70], value).unwrap());
    for product in [a.matmul(&b), b.matmul(&a)] {
        assert!(product.unwrap().values().iter().all(|value| value.is_nan()));
    }
}

fn subnormals_in_products(backend: Backend) {
    let tiny = power_of_two(-149);
    let [x, ones] = [tiny, 1.0].map(|value| backend.full(F32, &[40, 40], value).unwrap());
    assert_eq!(x.matmul(&ones).unwrap().values(), [40.0 * tiny; 1600]);
    assert_eq!(x.reduce(Op::Sum, &[1]).unwrap().values(), [40.0 * tiny; 40]);
}

fn integer_division_and_powers(backend: Backend) {
    let a = backend.tensor(I8, &[8], &[7.0, -7.0, 7.0, 5.0, -128.0, 1.0, -1.0, 2.0]);
    let b = backend.tensor(I8, &[8], &[2.0, 2.0, -2.0, 0.0, -1.0, -3.0, -3.0, 7.0]);
    let of = |op| a.binary(op, &b).unwrap().values();
    assert_eq!(of(Op::FloorDiv), [3.0, -4.0, -4.0, 0.0, -128.0, -1.0, 0.0, 0.0]);
    assert_eq!(of(Op::Mod), [1.0, 1.0, -1.0, 0.0, 0.0, -2.0, -1.0, 2.0]);
    assert_eq!(of(Op::Pow), [49.0, 49.0, 0.0, 1.0, 0.0, 1.0, -1.0, -128.0]);
    assert_eq!(of(Op::Div)[..5], [3.5, -3.5, -3.5, f64::INFINITY, 128.0]);
}

/// A device may add in any order, and gives 0, 1 or 2.
fn scatter_add_order(backend: Backend) {
    let [x, indices] =
        [(F32, 1), (I64, 4)].map(|(dtype, n)| backend.full(dtype, &[n], 0.0).unwrap());
    let updates = backend.tensor(F32, &[4], &[1e8, 1.0, -1e8, 1.0]);
    let sum = compute!(tenon_scatter_add(x.0, indices.0, updates.0, 0)).unwrap().values()[0];
    assert!(sum == 1.0 || backend != cpu() && [0.0, 2.0].contains(&sum), "{sum}");
}

fn indices_out_of_range(backend: Backend) {
    let one = backend.full(F32, &[], 1.0).unwrap();
    let wrong = [
        (I64, 3.0),
        (I8, -4.0),
        (I64, i64::MIN as f64),
        (U64, u64::MAX as f64),
        (I64, 2f64.powi(32)),
    ];
    // A GPU checks a few indices in one way, and many in another.
    for ((dtype, index), count) in wrong.into_iter().flat_map(|it| [(it, 3), (it, 700)]) {
        let mut indices = vec![2.0; count];
        indices[count - 1] = index;
        let at = backend.put(&Array::of_reals(dtype, &[count], &indices));
        let (x, into) = (backend.counting(F32, &[3]), backend.full(F32, &[count], 9.0).unwrap());
        let first_three = into.slice(0, 0, 3, 1).unwrap();
        let calls: [&dyn Fn() -> _; 4] = [
            &|| compute!(tenon_take(x.0, at.0, 0), into.0),
            &|| compute!(tenon_take_along(x.0, at.0, 0), into.0),
            &|| compute!(tenon_scatter_add(x.0, at.0, one.0, 0), first_three.0),
            &|| compute!(tenon_scatter(x.0, at.0, one.0, 0), first_three.0),
        ];
        for call in calls {
            // A device may find out only when the result is read.
            let error = call().and_then(|result: Tensor| result.read()).unwrap_err();
            assert_eq!(error.status, ErrorKind::Index as i32, "{dtype} {index}: {error:?}");
            assert!(into.values() == vec![9.0; count], "a failed call wrote `into`");
        }
    }
}

/// The known answers that are published with the Random123 library.
fn philox_vectors(backend: Backend) {
    let of_zeros = [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8];
    assert_eq!(philox([0; 4], [0; 2]), of_zeros);
    assert_eq!(philox([!0; 4], [!0; 2]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
    let pi =
        philox([0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344], [0xa409_3822, 0x299f_31d0]);
    assert_eq!(pi, [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]);

    let drawn = compute!(tenon_uniform(backend.0, F32 as i32, &4, 1, 0.0, power_of_two(24), 0));
    assert_eq!(drawn.unwrap().values(), of_zeros.map(|word| f64::from(word >> 8)));
}

/// Each bound is five standard errors.
fn moments_of_random_numbers(backend: Backend) {
    let moments = |x: Tensor| {
        let values = x.values();
        [1, 2].map(|power| values.iter().map(|x| x.powi(power)).sum::<f64>() / 10_000.0)
    };
    let [mean, square] =
        moments(compute!(tenon_normal(backend.0, F32 as i32, &10_000, 1, 0.0, 1.0, 7)).unwrap());
    assert!(mean.abs() < 0.05 && (square - 1.0).abs() < 0.071, "{mean} {square}");
    let [mean, square] =
        moments(compute!(tenon_uniform(backend.0, F64 as i32, &10_000, 1, 0.0, 1.0, 7)).unwrap());
    assert!((mean - 0.5).abs() < 0.015 && (square - 1.0 / 3.0).abs() < 0.015, "{mean} {square}");
}

/// In f16, 2048 + 1 is 2048 again.
fn scatter_add_rounds_each_row_once(backend: Backend) {
    let x = backend.full(F16, &[3, 1], 2048.0).unwrap();
    let indices = backend.tensor(I32, &[6], &[2.0, 0.0, 2.0, 0.0, -1.0, 2.0]);
    let ones = backend.full(F16, &[], 1.0).unwrap();
    compute!(tenon_scatter_add(x.0, indices.0, ones.0, 0), x.0).unwrap();
    assert_eq!(x.values(), [2050.0, 2048.0, 2052.0]);
}

/// Equal terms round the same way every time, so their errors add up.
fn very_long_products(backend: Backend) {
    let (k, n) = (1 << 16, 256);
    let a = backend.full(F32, &[1, k], 1.01).unwrap();
    let b = backend.full(F32, &[1, n], 1.0).unwrap().broadcast(&[k, n]).unwrap();
    assert_near(&a.matmul(&b).unwrap().values(), &vec![1.01 * k as f64; n], 2e-5);
}

fn norms_of_huge_values(backend: Backend) {
    for lines in [1, 5] {
        let x = backend.tensor(F32, &[lines, 2], &[1e20, -1e20].repeat(lines));
        let want = [1.0, -1.0].repeat(lines);
        assert_near(&compute!(tenon_rms_norm(x.0, 0, 1e-5)).unwrap().values(), &want, 2e-5);
        assert_near(&compute!(tenon_layer_norm(x.0, 0, 0, 1e-5)).unwrap().values(), &want, 2e-5);
    }
}

/// Far more values than are held at once, in rising pairs so that most displace another.
fn top_k_of_a_long_line(backend: Backend) {
    let values: Vec<f64> = (0..3000).map(|i| f64::from(i / 2)).collect();
    let x = backend.tensor(F32, &[3000], &values);
    for (largest, want) in [(1, [2998.0, 2999.0, 2996.0]), (0, [0.0, 1.0, 2.0])] {
        let best = backend.full(F32, &[3], 0.0).unwrap();
        let positions = compute!(tenon_top_k(x.0, 3, 0, largest, best.0, std::ptr::null_mut()));
        assert_eq!(positions.unwrap().values(), want);
        assert_eq!(best.values(), want.map(|position| values[position as usize]));
    }
}

fn bounds_too_wide_to_bind(backend: Backend) {
    let x = backend.tensor(U8, &[2], &[0.0, 255.0]);
    let [below, inside, above] =
        [-1, 9, 300].map(|bound| Tensor::weak(I64, Number::Integer(bound)));
    assert_eq!(compute!(tenon_clamp(x.0, below.0, above.0)).unwrap().values(), [0.0, 255.0]);
    assert_eq!(compute!(tenon_clamp(x.0, below.0, inside.0)).unwrap().values(), [0.0, 9.0]);
    assert!(compute!(tenon_clamp(x.0, above.0, 0)).is_err());
}

fn assign_drops_leading_ones(backend: Backend) {
    let (x, into) = (backend.counting(F32, &[1, 1, 3]), backend.full(I8, &[3], 9.0).unwrap());
    call!(tenon_assign(x.0, into.0)).unwrap();
    assert_eq!(into.values(), [0.0, 1.0, 2.0]);
}

/// Takes 2 GiB.
pub fn sizes_past_32_bits(backend: Backend) {
    let x = backend.full(U8, &[65_537, 32_768], 0.0);
    if backend != cpu() && !backend.supports(Op::Full, &[U8], 65_537 * 32_768).unwrap() {
        // A backend with a stated limit refuses, rather than wrap the size.
        assert_eq!(x.err().map(|error| error.status), Some(ErrorKind::Unsupported as i32));
        return;
    }
    let x = x.unwrap();
    x.slice(0, -1, i64::MAX, 1).unwrap().slice(1, -1, i64::MAX, 1).unwrap().write(&[7]).unwrap();
    let last = backend.tensor(I32, &[], &[65_536.0]);
    let row = compute!(tenon_take(x.0, last.0, 0)).unwrap().read().unwrap();
    assert_eq!((row.len(), &row[32_766..]), (32_768, &[0, 7][..]));
    drop(x);
    call!(tenon_memory_trim(backend.0)).unwrap();
}
