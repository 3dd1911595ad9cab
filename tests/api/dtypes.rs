//! The dtypes' names and sizes, promotion, and weak scalars.

use tenon::ffi::DType::{self, *};
use tenon::ffi::ErrorKind::{Argument, Dtype};
use tenon::ffi::{self, Op, TENON_TENSOR_CONTIGUOUS, TENON_TENSOR_READ_ONLY, TENON_TENSOR_WEAK};

use crate::common::abi::{Tensor, c_text, cpu, list, text};
use crate::common::number::{ALL, DENSE, Facts, INTEGERS, Number, QUANTIZED};
use crate::support::{fails, weak_float, weak_integer};

fn named(name: &str) -> i32 {
    ask!(tenon_dtype_from_name(c_text(name).as_ptr())).unwrap()
}

#[test]
fn each_dtype_has_a_fixed_number_a_name_and_a_size() {
    let listed = list(&|dtypes, capacity, count| call!(tenon_dtype_list(dtypes, capacity, count)));
    assert_eq!(listed, (1..=ALL.len() as i32).collect::<Vec<_>>());
    for (number, &dtype) in listed.into_iter().zip(ALL) {
        let (name, mut elements) = (format!("{dtype:?}"), 0);
        assert_eq!(text(ffi::tenon_dtype_name(number)), name.to_lowercase());
        assert_eq!([dtype as i32, named(&name)], [number; 2]);
        let bytes = ask!(tenon_dtype_size(number, &mut elements)).unwrap();
        assert_eq!((elements, bytes), (dtype.item_length(), dtype.item_size()));
    }
    fails(ask!(tenon_dtype_from_name(c"float".as_ptr())), Argument, "use one of bool, i8");
}

#[test]
fn the_documented_promotion_table_is_the_real_one() {
    let page = include_str!("../../docs/semantics.md");
    let lines = page
        .lines()
        .skip_while(|line| !line.starts_with("| | bool"))
        .take_while(|line| !line.is_empty());
    let dtypes = |cell: &str| match cell {
        "quantized" => QUANTIZED.iter().map(|&dtype| dtype as i32).collect(),
        _ => vec![named(cell)],
    };
    let cells =
        |line: &str| line.split(['|', ' ', '*']).filter(|it| !it.is_empty()).map(dtypes).collect();
    let table: Vec<Vec<Vec<i32>>> =
        lines.filter(|line| !line.starts_with("|-")).map(cells).collect();
    let all: Vec<_> = ALL.iter().map(|&dtype| dtype as i32).collect();
    assert_eq!((table[0].concat(), table.len()), (all, DENSE.len() + 2));

    let place = |dtype: DType| (dtype as usize).min(DENSE.len() + 1);
    for &a in ALL {
        let row = &table[place(a)];
        assert!(row[0].contains(&(a as i32)) && row.len() == table.len());
        for &b in ALL {
            let documented = row[place(b)][0];
            assert_eq!(
                ask!(tenon_dtype_promote(a as i32, b as i32)).unwrap(),
                documented,
                "{a} with {b}"
            );
            if DENSE.contains(&a) && DENSE.contains(&b) {
                let sum = cpu().counting(a, &[]).binary(Op::Add, &cpu().counting(b, &[2])).unwrap();
                assert_eq!(sum.dtype() as i32, documented, "{a} plus {b}");
            }
        }
    }
}

#[test]
fn a_weak_scalar_changes_the_kind_of_number_but_not_its_width() {
    let scalars = [Tensor::weak(Bool, true.into()), weak_integer(2), weak_float(0.5)];
    let rows: [(DType, [DType; 3]); 5] = [
        (Bool, [Bool, I64, F32]),
        (U8, [U8, U8, F32]),
        (I64, [I64, I64, F32]),
        (F16, [F16; 3]),
        (F64, [F64; 3]),
    ];
    for (dtype, results) in rows {
        let x = cpu().counting(dtype, &[2]);
        assert_eq!(scalars.each_ref().map(|it| x.binary(Op::Mul, it).unwrap().dtype()), results);
        assert_eq!(scalars.each_ref().map(|it| it.binary(Op::Mul, &x).unwrap().dtype()), results);
    }
}

#[test]
fn a_weak_integer_must_fit_an_integer_result() {
    for &dtype in INTEGERS {
        let (x, (least, greatest)) = (cpu().full(dtype, &[1], 0.0).unwrap(), dtype.range());
        let weak =
            |value: i128| Tensor::weak(if value < 0 { I64 } else { U64 }, Number::Integer(value));
        for value in [least, greatest] {
            assert_eq!(
                x.binary(Op::Add, &weak(value)).unwrap().array().values,
                [Number::Integer(value)]
            );
            let into = cpu().counting(dtype, &[2]);
            call!(tenon_assign(weak(value).0, into.0)).unwrap();
            assert_eq!(into.array().values, [Number::Integer(value); 2]);
        }
        let expressible = i128::from(i64::MIN)..=u64::MAX.into();
        for value in [least - 1, greatest + 1].into_iter().filter(|it| expressible.contains(it)) {
            let words = format!("the scalar {value}, which does not fit {dtype}");
            fails(x.binary(Op::Add, &weak(value)), Dtype, &words);
            fails(call!(tenon_assign(weak(value).0, x.0)), Dtype, &words);
        }
    }
}

#[test]
fn a_weak_scalar_is_a_read_only_tensor_of_rank_0() {
    let scalar = weak_float(0.1);
    assert_eq!((scalar.dtype(), scalar.shape(), scalar.values()), (F64, vec![], vec![0.1]));
    assert_eq!(
        scalar.flags(),
        TENON_TENSOR_CONTIGUOUS | TENON_TENSOR_READ_ONLY | TENON_TENSOR_WEAK
    );
    assert_eq!(ask!(tenon_tensor_backend(scalar.0)).unwrap(), cpu().0);
    fails(scalar.write(&[0; 8]), Argument, "read-only");
    assert_eq!(make!(tenon_view(scalar.0)).unwrap().flags(), scalar.flags());
    assert_eq!(scalar.broadcast(&[2]).unwrap().flags(), TENON_TENSOR_READ_ONLY);
    assert_eq!(scalar.binary(Op::Add, &scalar).unwrap().flags(), TENON_TENSOR_CONTIGUOUS);
}
