//! Names, and moves between backends.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind;
use tenon::ffi::{BackendKind, Op};

use crate::common::abi::{Backend, Result, Tensor, cpu, text};
use crate::machine::on_any_gpu;
use crate::sampler::Sampler;
use crate::support::{fails, floats, weak_float};

fn to(x: &Tensor, backend: Backend) -> Result<Tensor> {
    make!(tenon_to(x.0, backend.0))
}

fn every_gpu() -> Vec<Backend> {
    let kinds = [BackendKind::Hip, BackendKind::Cuda].map(|kind| kind as i32);
    Backend::usable().into_iter().filter(|backend| kinds.contains(&backend.info().kind)).collect()
}

#[test]
fn a_gpu_describes_itself_and_has_one_handle() {
    on_any_gpu(|gpu| {
        let info = gpu.info();
        let [name, device, architecture] = [info.name, info.device, info.architecture].map(text);
        let prefix = if info.kind == BackendKind::Hip as i32 { "gfx" } else { "sm_" };
        assert!(!device.is_empty() && architecture.starts_with(prefix), "{device} {architecture}");
        assert!([32, 64].contains(&info.wave_size) && info.memory >= 1 << 28);
        let numbered = if name.contains(':') { name } else { name + ":0" };
        assert_eq!(Backend::open(&numbered).unwrap(), gpu);
        assert_eq!(Backend::open("gpu").unwrap(), every_gpu()[0]);
    });
}

#[test]
fn a_tensor_moves_through_every_device() {
    on_any_gpu(|_| {
        let mut x = floats(&[2, 3]);
        let mut expected = x.values();
        for gpu in every_gpu() {
            // A view that is not dense, and the same values once it is turned back.
            let moved = to(&x.transpose(&[1, 0]).unwrap(), gpu).unwrap();
            assert_eq!(ask!(tenon_tensor_backend(moved.0)).unwrap(), gpu.0);
            fails(
                moved.binary(Op::Add, &x.reshape(&[3, 2]).unwrap()),
                ErrorKind::Backend,
                "tenon_to",
            );
            x = moved.transpose(&[1, 0]).unwrap().binary(Op::Add, &weak_float(1.0)).unwrap();
            expected.iter_mut().for_each(|value| *value += 1.0);
        }
        assert_eq!(to(&x, cpu()).unwrap().values(), expected);
    });
}

#[test]
fn a_result_stays_on_its_operands_backend() {
    on_any_gpu(|gpu| {
        let (here, there) = (floats(&[3]), gpu.counting(F32, &[3]));
        let negate = |x: &Tensor, into: &Tensor| compute!(tenon_unary(Op::Neg as i32, x.0), into.0);
        fails(negate(&there, &here), ErrorKind::Backend, "into is on cpu");
        fails(negate(&here, &there), ErrorKind::Backend, "the result is on cpu");
        fails(ask!(tenon_tensor_data(there.0)), ErrorKind::Unsupported, "tenon_to");
        assert_eq!([here.values(), there.values()], [[0.0, 1.0, 2.0]; 2]);
    });
}

#[test]
fn the_host_may_reuse_its_buffer_as_soon_as_an_upload_returns() {
    on_any_gpu(|gpu| {
        // More than the staging buffers hold, in pieces both smaller and larger than one of them.
        let sizes = [1, 3 << 20, 70_001, (20 << 20) + 3, 5, 1 << 20, 9, 9, 9, 9, 9, 9, 9, 9, 9];
        let content = |seed: usize| (0..sizes[seed]).map(move |i| (i % 251 + seed) as u8);
        let mut buffer = Vec::new();
        let upload = |seed| {
            buffer.clear();
            buffer.extend(content(seed));
            gpu.upload(U8, &[buffer.len()], &buffer).unwrap()
        };
        let tensors: Vec<_> = (0..sizes.len()).map(upload).collect();
        for (seed, tensor) in tensors.iter().enumerate() {
            assert!(tensor.read().unwrap().into_iter().eq(content(seed)), "upload {seed}");
        }
    });
}

/// Also the short run that a memory checker makes of every kernel.
#[test]
fn every_kernel_repeats_its_result() {
    on_any_gpu(|gpu| {
        for sample in Sampler::of_every_kernel(gpu).samples {
            let [first, second] = [(); 2].map(|()| sample.run().unwrap());
            assert!(first.read().unwrap() == second.read().unwrap(), "{}", sample.name);
        }
    });
}

#[test]
fn a_gpu_has_every_op_and_dtype_of_the_cpu() {
    on_any_gpu(|gpu| {
        let dtypes_by_op = |backend: Backend| {
            let mut all = std::collections::BTreeMap::new();
            for listing in backend.capabilities() {
                *all.entry(text(tenon::ffi::tenon_op_name(listing.op))).or_insert(0) |=
                    listing.dtypes;
            }
            all
        };
        assert_eq!(dtypes_by_op(gpu), dtypes_by_op(cpu()));
    });
}
