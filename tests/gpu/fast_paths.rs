//! AMD's matrix instructions and hipBLAS, as the stand-in emulates them: each is used if it is right,
//! and steps aside if it is wrong.

use std::env;
use std::path::PathBuf;

use tenon::ffi::DType::*;
use tenon::ffi::Op;

use crate::common::abi::text;
use crate::machine::{Machine, as_child, compiled, gpu};
use crate::support::Scratch;
use crate::{beside_cpu, stand_in};

const WRONG: &str = "TENON_STAND_IN_WRONG_LAYOUT";

/// With an empty cache, so that the log names each kernel that runs.
fn logging(cache: &Scratch) -> Machine {
    Machine::stand_in().with("TENON_LOG", "1").with("TENON_CACHE_DIR", &cache.0)
}

fn halves() {
    beside_cpu::linear(gpu(), Bf16, [1, 40, 24, 72]);
    beside_cpu::matmul(gpu(), [F16; 2], [1, 40, 24, 72], 1);
    beside_cpu::attention(gpu(), Bf16, [2, 70, 90, 64], false);
}

#[test]
fn matrix_instructions_step_aside_only_if_they_are_wrong() {
    if as_child(halves) {
        return;
    }
    let cache = Scratch::new();
    for architecture in ["gfx90a", "gfx1100", "gfx1200"] {
        let machine = logging(&cache).with("TENON_STAND_IN_ARCHITECTURE", architecture);
        let log = machine.run();
        let has_run = ["gemm_matrix", "attention_matrix"].map(|it| compiled(&log).contains(&it));
        assert!(has_run == [true; 2] && !log.contains("steps aside"), "{architecture}: {log}");

        let log = machine.with(WRONG, "1").run();
        for path in ["the product", "attention"] {
            let reason = format!("{path} on matrix instructions steps aside: element");
            assert_eq!(log.matches(&reason).count(), 1, "{architecture}: {log}");
        }
    }
}

#[test]
fn only_the_matrix_instructions_in_use_are_reported() {
    let report = || {
        let listed = gpu().capabilities().into_iter().filter(|it| it.op == Op::Matmul as i32);
        let special = listed.filter(|it| !text(it.feature).is_empty());
        let special: Vec<_> = special.map(|it| (text(it.feature), it.dtypes)).collect();
        let feature = text(gpu().info().features);
        let halves = (feature.clone(), 1 << F16 as u32 | 1 << Bf16 as u32);
        assert_eq!(special, Vec::from_iter((!feature.is_empty()).then_some(halves)));
        eprintln!("features: {feature}.");
        beside_cpu::linear(gpu(), Bf16, [1, 40, 24, 72]);
    };
    if as_child(report) {
        return;
    }
    for (architecture, level, feature) in [
        ("gfx90a", "blas", "mfma"),
        ("gfx1100", "matrix", "wmma"),
        ("gfx1100", "portable", ""),
        ("gfx1030", "blas", ""),
    ] {
        let cache = Scratch::new();
        let machine = logging(&cache).with("TENON_STAND_IN_ARCHITECTURE", architecture);
        let log = machine.with("TENON_GPU", level).run();
        assert!(log.contains(&format!("features: {feature}.")), "{log}");
        assert_eq!(compiled(&log).contains(&"gemm_matrix"), !feature.is_empty(), "{log}");
    }
}

/// Where rocBLAS has kernels for `architecture`.
fn with_hipblas(scratch: &Scratch, architecture: &str) -> Machine {
    let machine = logging(scratch);
    let fibers: PathBuf = env::split_paths(machine.setting("LD_LIBRARY_PATH")).next().unwrap();
    scratch.file(&format!("TensileLibrary_lazy_{architecture}.dat"), b"");
    machine
        .with("LD_LIBRARY_PATH", fibers.with_file_name("with-hipblas"))
        .with("ROCBLAS_TENSILE_LIBPATH", &scratch.0)
}

/// Says how many kernels of our own the last product launched.
fn large_products() {
    let sizes = [2, 136, 120, 144];
    beside_cpu::linear(gpu(), Bf16, [2, 24, 48, 2048]);
    beside_cpu::linear(gpu(), F32, sizes);
    beside_cpu::matmul(gpu(), [F16; 2], sizes, 2);
    beside_cpu::matmul(gpu(), [F64; 2], sizes, 1);
    // An inner axis this long goes in several calls.
    for turned in [0, 3] {
        beside_cpu::matmul(gpu(), [F32; 2], [1, 64, 56, 2500], turned);
    }
    let before = stand_in::get("launches");
    beside_cpu::matmul(gpu(), [F32; 2], sizes, 0);
    eprintln!("launched {}", stand_in::get("launches") - before);
}

#[test]
fn hipblas_of_each_release_takes_large_products() {
    if as_child(large_products) {
        return;
    }
    let scratch = Scratch::new();
    for version in ["60300000", "70000000"] {
        let machine =
            with_hipblas(&scratch, "gfx942").with("TENON_STAND_IN_ARCHITECTURE", "gfx942");
        let log = machine.with("TENON_STAND_IN_RUNTIME_VERSION", version).run();
        assert!(log.contains("launched 0") && !log.contains("steps aside"), "{log}");
    }
}

#[test]
fn hipblas_gets_no_16_bits_where_it_would_flush_subnormals() {
    if as_child(|| beside_cpu::matmul(gpu(), [F16; 2], [2, 136, 120, 144], 2)) {
        return;
    }
    let scratch = Scratch::new();
    let log = with_hipblas(&scratch, "gfx90a").run();
    assert!(!log.contains("hipBLAS") && compiled(&log).contains(&"gemm_matrix"), "{log}");
}

/// The results are exact, which they would not be if one call's were rounded for the next.
#[test]
fn hipblas_sums_a_very_long_product_of_16_bits_in_f32() {
    if as_child(|| beside_cpu::matmul(gpu(), [Bf16; 2], [1, 48, 48, 33_000], 1)) {
        return;
    }
    let scratch = Scratch::new();
    let machine = with_hipblas(&scratch, "gfx1030").with("TENON_STAND_IN_ARCHITECTURE", "gfx1030");
    let log = machine.run();
    assert!(log.contains("hipBLAS is") && !log.contains("steps aside"), "{log}");
}

#[test]
fn hipblas_steps_aside_and_says_why() {
    if as_child(large_products) {
        return;
    }
    let check = |machine: Machine, reason: &str| {
        let log = machine.run();
        assert!(log.contains("launched 1"), "{log}");
        let reasons: Vec<_> = log.lines().filter(|line| line.contains("hipBLAS steps")).collect();
        assert_eq!(reasons.len(), usize::from(!reason.is_empty()), "{log}");
        assert!(reasons.iter().all(|line| line.contains(reason)), "{log}");
    };
    let scratch = Scratch::new();
    check(with_hipblas(&scratch, "gfx942"), "rocBLAS has no kernels for gfx90a");
    check(with_hipblas(&scratch, "gfx90a").with(WRONG, "1"), "the portable kernel gives");
    check(with_hipblas(&scratch, "gfx90a").with("TENON_GPU", "matrix"), "");
}
