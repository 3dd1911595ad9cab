//! Every launch fits the shared memory of its architecture, which the stand-in enforces. What a
//! kernel declares for itself is held to 48 KiB by NVRTC, and to 64 KiB by hiprtc.

use tenon::ffi::DType::*;

use crate::beside_cpu;
use crate::common::number::QUANTIZED;
use crate::machine::{Machine, as_child, gpu};
use crate::sampler::Sampler;

#[test]
fn in_the_48_kib_of_pascal() {
    let is_child = as_child(|| {
        for &dtype in QUANTIZED {
            let w = gpu().full(dtype, &[3, 8192], 1.0).unwrap();
            for rows in [4, 70] {
                let sums = gpu().full(F32, &[rows, 8192], 1.0).unwrap().linear(&w).unwrap();
                let want = 8192.0 * w.values()[0];
                assert!(sums.values().iter().all(|sum| (sum / want - 1.0).abs() < 1e-4), "{dtype}");
            }
        }
        beside_cpu::attention(gpu(), F32, [2, 40, 40, 256], false);
        drop(Sampler::of_every_kernel(gpu()));
    });
    if !is_child {
        let machine = Machine::stand_in().with("TENON_STAND_IN_SHARED_BYTES", "49152");
        machine.with("TENON_STAND_IN_ARCHITECTURE", "gfx1030").run();
    }
}

/// These are the largest launches of each kernel that sizes its shared memory as it runs.
#[test]
fn with_real_compilers_on_later_nvidia_gpus_with_little() {
    let is_child = as_child(|| {
        let ones = |dtype, shape: &[usize]| gpu().full(dtype, shape, 1.0).unwrap();
        for rows in [4, 70] {
            ones(F32, &[rows, 16384]).linear(&ones(Q8_0, &[256, 16384])).unwrap();
        }
        ones(F16, &[1024, 1024]).linear(&ones(F16, &[1024, 1024])).unwrap();
        let (q, options) = (ones(F16, &[1, 512, 256]), std::ptr::null());
        compute!(tenon_attention(q.0, q.0, q.0, options)).unwrap();
    });
    for architecture in ["sm_75", "sm_120"] {
        if !is_child {
            let log = Machine::compiler(architecture).with("TENON_LOG", "1").run();
            assert!(!log.contains("steps aside"), "{architecture}: {log}");
        }
    }
}
