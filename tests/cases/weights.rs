//! A backend may keep a repacked copy of weights, which must never outlive the values it came from,
//! or hold them in that form alone, which must not show.

use tenon::ffi::DType::{self, *};
use tenon::ffi::{Op, TENON_BORROW_CONSTANT, tenon_borrow_options};

use crate::Run;
use crate::case::Case;
use crate::common::abi::Tensor;
use crate::common::array::Array;
use crate::common::number::{Facts, QUANTIZED};
use crate::inputs::product::exact_activations;
use crate::row::Row;
use crate::suite::Suite;
use crate::trial::{Fault, judge};

type Write<'a> = &'a dyn Fn(&Array);

const DTYPES: [DType; 4] = [Q4_0, Q8_0, Bf16, F32];
const SHAPE: [usize; 2] = [40, 96];

fn suite(run: Run, rows: &[Row]) -> Suite<'_> {
    Suite::new(run, rows.iter().find(|row| row.op == Op::Linear).unwrap(), 0)
}

/// Checks that `linear` sees `values` in `w`. It runs often, in case only reuse earns a copy.
fn assert_sees(suite: &mut Suite, w: &Tensor, values: &Array, after: &str) {
    for rows in [1, 17, 1, 2] {
        let x = exact_activations(&mut suite.source, F32, &[rows, values.shape[1]]);
        let result = suite.run.backend.put(&x).linear(w).unwrap();
        let case = Case::of(vec![x, values.clone()]);
        if let Err(Fault(why)) = judge(suite.run.backend, suite.row, &case, &result) {
            panic!("{} weights under {rows} rows, after {after}: {why}", values.dtype);
        }
    }
}

pub fn rewritten(run: Run, rows: &[Row]) {
    let (suite, backend) = (&mut suite(run, rows), run.backend);
    for dtype in DTYPES {
        let first = suite.array(dtype, &SHAPE);
        let w = backend.put(&first);
        assert_sees(suite, &w, &first, "no write");

        let (top, bottom) = (w.slice(0, 0, 20, 1).unwrap(), w.slice(0, 20, 40, 1).unwrap());
        let (odd, left) = (w.slice(0, 1, 40, 2).unwrap(), w.slice(1, 0, 64, 1).unwrap());
        for view in [&top, &bottom, &odd, &left, &w] {
            assert_sees(suite, view, &view.array(), "using another view");
        }

        let writes: [(&str, Write); 4] = [
            ("tensor_write", &|new| bottom.write(&new.bytes).unwrap()),
            ("a strided tensor_write", &|new| odd.write(&new.bytes).unwrap()),
            ("assign", &|new| call!(tenon_assign(backend.put(new).0, top.0)).unwrap()),
            ("full", &|new| {
                let (shape, value) = (new.shape.as_ptr().cast(), new.values[0].real());
                compute!(tenon_full(backend.0, dtype as i32, shape, 2, value), odd.0).unwrap();
            }),
        ];
        for (name, write) in writes {
            let before = w.read().unwrap();
            write(&suite.array(dtype, &[20, 96]));
            assert_ne!(w.read().unwrap(), before);
            assert_sees(suite, &w, &w.array(), name);
        }

        // The allocator is likely to hand out the same address again.
        drop((w, top, bottom, odd, left));
        let next = suite.array(dtype, &SHAPE);
        assert_sees(suite, &backend.put(&next), &next, "freeing others");
    }
}

pub fn changed_unseen(run: Run, rows: &[Row]) {
    let suite = &mut suite(run, rows);
    for dtype in DTYPES {
        let [first, second, third] = [(); 3].map(|()| suite.array(dtype, &SHAPE));
        for flags in [0, TENON_BORROW_CONSTANT] {
            let mut buffer = first.bytes.clone();
            let (buffer, options) = (
                &raw mut buffer[..],
                tenon_borrow_options { flags, ..sized!(tenon_borrow_options) },
            );
            let w = Tensor::borrow(dtype, &SHAPE, buffer, &options).unwrap();
            assert_sees(suite, &w, &first, "borrowing");
            match flags {
                0 => w.write_unseen(buffer.cast(), &second.bytes),
                _ => w.write(&second.bytes).unwrap(),
            }
            assert_sees(suite, &w, &second, "writing borrowed memory");
        }

        let w = run.backend.put(&first);
        assert_sees(suite, &w, &first, "no write");
        let address = w.address();
        for values in [&second, &third] {
            w.write_unseen(address, &values.bytes);
            assert_sees(suite, &w, values, "a write through tensor_data");
        }
        w.write_unseen(address, &first.bytes);
        call!(tenon_tensor_declare_constant(w.0)).unwrap();
        assert_sees(suite, &w, &first, "declare_constant");
        w.write_unseen(w.address(), &second.bytes);
        assert_sees(suite, &w, &second, "tensor_data ended the promise");
    }
}

/// Whatever is done to a plain tensor and to its packed copy, they must keep the same bytes.
pub fn packed(run: Run, rows: &[Row]) {
    let (suite, backend) = (&mut suite(run, rows), run.backend);
    for &dtype in QUANTIZED {
        let (block, rng) = (dtype.item_length() as i64, &mut suite.source.rng);
        let shape = [37, if block == 32 { 96 } else { 512 }];
        let bytes = shape[0] * shape[1] / dtype.item_length() * dtype.item_size();
        let any: Vec<_> = (0..bytes).map(|_| rng.bits() as u8).collect();
        let plain = backend.upload(dtype, &shape, &any).unwrap();
        let packed = make!(tenon_pack(plain.0)).unwrap();
        assert!(packed.read().unwrap() == any, "{dtype} lost bytes");

        let values = suite.array(dtype, &shape);
        [&plain, &packed].into_iter().for_each(|w| w.write(&values.bytes).unwrap());
        assert_sees(suite, &packed, &values, "packing");
        let views: [&dyn Fn(&Tensor) -> Tensor; 5] = [
            &|w| w.slice(0, 32, 37, 1).unwrap(),
            &|w| w.slice(0, 3, 7, 1).unwrap(),
            &|w| w.slice(0, 36, 0, -11).unwrap(),
            &|w| w.slice(0, 30, 34, 1).unwrap().slice(1, block, 2 * block, 1).unwrap(),
            &|w| w.slice(0, 0, 4, 1).unwrap().reshape(&[2, 2 * shape[1]]).unwrap(),
        ];
        for view in views {
            if !suite.keeps(3) {
                continue;
            }
            let [ours, theirs] = [&packed, &plain].map(view);
            assert_sees(suite, &ours, &theirs.array(), "a view of packed weights");
            let picks = backend.tensor(I32, &[3], &[1.0, -1.0, 0.0]);
            let results = |w: &Tensor| {
                let taken = [0, 1].map(|axis| compute!(tenon_take(w.0, picks.0, axis)));
                let others = [w.cast(F32), w.cast(Q8_0), make!(tenon_pack(w.0))];
                taken
                    .into_iter()
                    .chain(others)
                    .map(|it| it.unwrap().read().unwrap())
                    .collect::<Vec<_>>()
            };
            assert!(results(&ours) == results(&theirs), "ops on packed {dtype}");

            let source = suite.source.rng.pick(&[dtype, F32]);
            let new = suite.array(source, &theirs.shape());
            for w in [&ours, &theirs] {
                match new.dtype {
                    F32 => call!(tenon_assign(backend.put(&new).0, w.0)).unwrap(),
                    _ => w.write(&new.bytes).unwrap(),
                }
            }
            assert!(packed.read().unwrap() == plain.read().unwrap(), "a write to packed {dtype}");
        }
    }
}
