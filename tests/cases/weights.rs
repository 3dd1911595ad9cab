//! A backend may keep a repacked copy of weights, which must never outlive the values it came from.

use tenon::ffi::DType::{self, *};
use tenon::ffi::{Op, TENON_BORROW_CONSTANT, tenon_borrow_options};

use crate::Run;
use crate::case::Case;
use crate::common::abi::Tensor;
use crate::common::array::Array;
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
