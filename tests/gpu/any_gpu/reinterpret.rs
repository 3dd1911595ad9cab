//! Views of a tensor's bytes on a GPU.

use std::ptr::null;

use tenon::ffi::DType::{self, *};

use crate::common::abi::{Tensor, cpu};
use crate::machine::on_any_gpu;
use crate::support::weak_float;

fn view(x: &Tensor, dtype: DType, shape: &[i64], start: usize) -> Tensor {
    make!(tenon_reinterpret(x.0, dtype as i32, shape.as_ptr(), shape.len(), null(), start)).unwrap()
}

#[test]
fn a_view_shares_the_bytes() {
    on_any_gpu(|gpu| {
        let x = gpu.counting(F32, &[6]);
        assert_eq!(view(&x, U32, &[1], 4).values(), [f64::from(1f32.to_bits())]);
        call!(tenon_assign(weak_float(9.0).0, view(&x, F32, &[2], 12).0)).unwrap();
        assert_eq!(x.values(), [0., 1., 2., 9., 9., 5.]);
    });
}

/// The ggml plugin holds all of a model's weights in one tensor of bytes.
#[test]
fn a_product_reads_blocks_where_they_lie() {
    on_any_gpu(|gpu| {
        for dtype in [Q4_0, Q8_0, Q6_K] {
            let blocks = cpu().counting(F32, &[8, 256]).cast(dtype).unwrap().read().unwrap();
            let own = gpu.upload(dtype, &[8, 256], &blocks).unwrap();
            for (start, rows) in [(256, 1), (258, 1), (256, 5), (258, 5)] {
                let bytes = [vec![255; start], blocks.clone(), vec![255; 512 - start]].concat();
                let whole = gpu.upload(U8, &[bytes.len()], &bytes).unwrap();
                let x = gpu.counting(F32, &[rows, 256]);
                let product = |w: &Tensor| {
                    let before = gpu.memory().allocations;
                    let y = x.linear(w).unwrap();
                    (gpu.memory().allocations - before, y.values())
                };
                // The first may check a fast path.
                product(&own);
                let got = product(&view(&whole, dtype, &[8, 256], start));
                assert_eq!(got, product(&own), "{dtype:?} at {start}, {rows} rows");
            }
        }
    });
}
