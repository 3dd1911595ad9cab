//! Opening and listing backends, and asking what they can do.

use std::collections::HashSet;

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::{Argument, Index, Unavailable};
use tenon::ffi::{self, BackendKind, Op};

use crate::common::abi::{Backend, cpu, list, text};
use crate::support::{fails, floats};

#[test]
fn the_versions_are_those_of_the_build() {
    assert_eq!(ffi::tenon_abi_version(), ffi::TENON_ABI_VERSION);
    assert_eq!(text(ffi::tenon_version()), env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_listed_backend_opens_or_says_why_not() {
    let listed = Backend::listed();
    assert_eq!((text(listed[0].name), listed[0].kind), ("cpu".into(), BackendKind::Cpu as i32));
    for info in &listed {
        let [name, device, architecture, reason] =
            [info.name, info.device, info.architecture, info.reason].map(text);
        if info.usable == 1 {
            let backend = Backend::open(&name).unwrap();
            assert_eq!((text(backend.info().name), reason.as_str()), (name, ""));
            assert!(!device.is_empty() && !architecture.is_empty());
            call!(tenon_synchronize(backend.0)).unwrap();
        } else {
            assert_eq!([device, architecture, text(info.features)], ["", "", ""]);
            assert!(info.usable == 0 && !reason.is_empty());
            fails(Backend::open(&name), Unavailable, &reason);
        }
    }
    fails(ask_struct!(tenon_backend_at(listed.len()) -> tenon_backend_info), Index, "index is");
}

#[test]
fn gpu_names_the_first_usable_one() {
    let kinds = [BackendKind::Hip, BackendKind::Cuda, BackendKind::Mlx].map(|kind| kind as i32);
    match Backend::usable().into_iter().find(|backend| kinds.contains(&backend.info().kind)) {
        Some(first) => assert_eq!(Backend::open("gpu").unwrap(), first),
        None => fails(Backend::open("gpu"), Unavailable, "no GPU is usable: "),
    }
}

#[test]
fn one_device_has_one_handle() {
    assert_eq!(Backend::open("cpu:0").unwrap(), cpu());
    assert_eq!(ask!(tenon_tensor_backend(floats(&[1]).0)).unwrap(), cpu().0);
    fails(Backend::open("cpu:1"), Unavailable, "there is no cpu:1");
    for name in ["", "tpu", "cpu:", "cpu:-1", "cpu:0:0"] {
        fails(Backend::open(name), Argument, "use one of cpu, hip, cuda, mlx");
    }
}

#[test]
fn the_cpu_lists_every_op_with_no_size_limit() {
    let ops = list(&|ops, capacity, count| call!(tenon_op_list(ops, capacity, count)));
    let names: HashSet<_> = ops.iter().map(|&op| text(ffi::tenon_op_name(op))).collect();
    assert!(names.len() == ops.len() && names.contains("rms_norm") && !names.contains("unknown"));

    let capabilities = cpu().capabilities();
    assert_eq!(
        capabilities.iter().map(|it| it.op).collect::<HashSet<_>>(),
        ops.into_iter().collect()
    );
    for capability in &capabilities {
        assert_ne!(capability.dtypes & 1 << F32 as u32, 0);
        assert_eq!((capability.max_elements, text(capability.feature)), (i64::MAX, String::new()));
    }
    let past_the_end =
        ask_struct!(tenon_capability_at(cpu().0, capabilities.len()) -> tenon_capability);
    fails(past_the_end, Index, "index is");
}

#[test]
fn a_query_may_leave_out_the_last_operands() {
    assert!(cpu().supports(Op::Attention, &[F32], i64::MAX).unwrap());
    assert!(cpu().supports(Op::Linear, &[F32, Q4_0], 0).unwrap());
    assert!(!cpu().supports(Op::Linear, &[Q4_0], 0).unwrap());
    fails(cpu().supports(Op::Add, &[], 1), Argument, "count is 0");
    fails(cpu().supports(Op::Add, &[F32; 3], 1), Argument, "from 1 to 2 operands");
    fails(cpu().supports(Op::Add, &[F32], -1), Argument, "elements is -1");
}
