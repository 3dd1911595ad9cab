//! A GPU that can't be used says why, and what to install. These need a machine with no vendor's
//! libraries, which would be found after the doubles, and might work.

use std::env;

use tenon::ffi::ErrorKind::Unavailable;
use tenon::ffi::Op;

use crate::common::abi::Backend;
use crate::machine::{Machine, as_child};
use crate::support::{fails, floats};

const WORDS: &str = "TENON_TEST_WORDS";

/// The child's half of every test here.
fn as_refused_child() -> bool {
    as_child(|| {
        let name = env::var("TENON_TEST_BACKEND").unwrap();
        for words in env::var(WORDS).unwrap().split('|') {
            fails(Backend::open(&name), Unavailable, words);
            fails(Backend::open(&format!("{name}:1")), Unavailable, words);
        }
        assert_eq!(floats(&[3]).unary(Op::Neg).unwrap().values(), [0.0, -1.0, -2.0]);
    })
}

fn refuses(machine: Machine, backend: &str, cause: &str, remedy: &str) {
    machine.with("TENON_TEST_BACKEND", backend).with(WORDS, format!("{cause}|{remedy}")).run();
}

fn cuda_alone() -> Machine {
    Machine::with_only("cuda-alone").with("TENON_STAND_IN_ARCHITECTURE", "sm_90")
}

#[test]
fn with_no_driver() {
    if !as_refused_child() {
        let bare = Machine::with_only("nothing");
        refuses(bare.clone(), "hip", "libamdhip64.so was not found", "install ROCm 6");
        refuses(bare, "cuda", "libcuda.so.1 was not found", "install NVIDIA's driver");
    }
}

#[test]
fn with_no_device() {
    if !as_refused_child() {
        let none = |machine: Machine| machine.with("TENON_STAND_IN_DEVICES", "0");
        refuses(none(Machine::stand_in()), "hip", "found no device", "/dev/kfd");
        refuses(none(cuda_alone()), "cuda", "found no device", "nvidia-smi");
    }
}

#[test]
fn with_real_compilers_and_rocm_but_no_device() {
    if !as_refused_child() {
        let machine = Machine::compiler("gfx90a");
        let real = Machine::with_only("nothing").with("ROCM_PATH", machine.setting("ROCM_PATH"));
        refuses(real, "hip", "ROCm found no device", "amdgpu driver");
    }
}

#[test]
fn with_a_runtime_too_old() {
    if !as_refused_child() {
        let old =
            |machine: Machine, version| machine.with("TENON_STAND_IN_RUNTIME_VERSION", version);
        let hip = old(Machine::with_only("fibers"), "50731921");
        refuses(hip, "hip", "too old: it is 5.7", "install ROCm 6");
        refuses(old(cuda_alone(), "11080"), "cuda", "too old: it has CUDA 11.8", "525 or later");
    }
}

#[test]
fn with_no_compiler() {
    if !as_refused_child() {
        let hip = Machine::with_only("hip-alone");
        refuses(hip, "hip", "libhiprtc.so was not found", "install the hiprtc");
        refuses(cuda_alone(), "cuda", "libnvrtc.so was not found", "nvidia-cuda-nvrtc");
    }
}

/// The real hiprtc would crash on it.
#[test]
fn with_real_compilers_that_lack_the_architecture() {
    if !as_refused_child() {
        let (hip, cuda) = (Machine::compiler("gfx1777"), Machine::compiler("sm_177"));
        refuses(hip, "hip", "does not know gfx1777", "a ROCm that supports gfx1777");
        refuses(cuda, "cuda", "does not know sm_177", "install an NVRTC");
    }
}

#[test]
fn with_real_compilers_newer_than_the_driver() {
    if !as_refused_child() {
        let machine = Machine::compiler("sm_90").with("TENON_STAND_IN_RUNTIME_VERSION", "12040");
        refuses(machine, "cuda", "newer than the driver's CUDA 12", "nvidia-cuda-nvrtc-cu12");
    }
}
