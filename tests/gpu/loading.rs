//! Which of the vendors' libraries are loaded, and from where. Each is a copy of the stand-in.

use std::path::{Path, PathBuf};
use std::{env, fs};

use tenon::ffi::DType::F32;

use crate::beside_cpu;
use crate::common::abi::Backend;
use crate::machine::{Machine, as_child};
use crate::support::Scratch;

/// A library for the child to load before Tenon looks for any.
const HOSTS: &str = "TENON_TEST_HOSTS_LIBRARY";
const PACKAGES: &str = "env/lib/python3.12/site-packages";

/// The child says why it has no GPU, or runs a large product. Then it lists its files.
fn as_loading_child() -> bool {
    as_child(|| {
        // SAFETY: it is the stand-in.
        let _hosts = env::var_os(HOSTS).map(|it| unsafe { libloading::Library::new(it) }.unwrap());
        match Backend::open("hip") {
            Ok(gpu) => beside_cpu::matmul(gpu, [F32; 2], [2, 136, 120, 144], 0),
            Err(error) => eprintln!("refused: {}", error.message),
        }
        eprintln!("{}", fs::read_to_string("/proc/self/maps").unwrap());
    })
}

fn bare(scratch: &Scratch) -> Machine {
    let usual = Machine::stand_in();
    let keep = |machine: Machine, name| machine.with(name, usual.setting(name));
    let machine =
        ["PATH", "TENON_STAND_IN_CACHE"].into_iter().fold(Machine::with_only("nothing"), keep);
    scratch.file("TensileLibrary_lazy_gfx90a.dat", b"");
    machine.with("TENON_LOG", "1").with("ROCBLAS_TENSILE_LIBPATH", &scratch.0)
}

/// Makes the first path a copy of the stand-in, and the others links to it.
fn install(scratch: &Scratch, paths: &[&str]) -> PathBuf {
    let folder = env::split_paths(Machine::stand_in().setting("LD_LIBRARY_PATH")).next().unwrap();
    let paths: Vec<_> = paths.iter().map(|path| scratch.0.join(path)).collect();
    paths.iter().for_each(|path| fs::create_dir_all(path.parent().unwrap()).unwrap());
    fs::copy(folder.join("libamdhip64.so.7"), &paths[0]).unwrap();
    paths[1..].iter().for_each(|path| std::os::unix::fs::symlink(&paths[0], path).unwrap());
    paths[0].clone()
}

fn has_mapped(log: &str, file: &Path) -> bool {
    log.lines().any(|line| line.contains(" r-xp ") && line.ends_with(file.to_str().unwrap()))
}

#[test]
fn the_hosts_own_runtime_is_the_only_one() {
    if as_loading_child() {
        return;
    }
    let scratch = Scratch::new();
    let newer = install(&scratch, &["7/libamdhip64.so.7", "7/libhiprtc.so.7"]);
    let hosts = install(&scratch, &["6/libamdhip64.so.6", "6/libhiprtc.so.6"]);
    let folders = env::join_paths(["7", "6"].map(|name| scratch.0.join(name))).unwrap();
    let machine = bare(&scratch).with("LD_LIBRARY_PATH", folders).with(HOSTS, "libamdhip64.so.6");
    for (version, words) in [("60300000", "gpu: Stand-in"), ("50700000", "too old")] {
        let log = machine.clone().with("TENON_STAND_IN_RUNTIME_VERSION", version).run();
        assert!(
            log.contains(words) && has_mapped(&log, &hosts) && !has_mapped(&log, &newer),
            "{log}"
        );
    }
}

#[test]
fn the_newest_core_sdk_under_a_root_is_found() {
    if as_loading_child() {
        return;
    }
    let scratch = Scratch::new();
    install(&scratch, &["core-7.9/lib/libamdhip64.so.7"]);
    let names = ["libamdhip64.so.7", "libhiprtc.so.7", "libhipblas.so"];
    let paths = names.map(|name| format!("core-7.14/lib/{name}"));
    // A link to a name with another version would be passed over as another release's hipBLAS.
    let newest = install(&scratch, &["core-7.14/lib/all.so", &paths[0], &paths[1], &paths[2]]);
    let log = bare(&scratch).with("ROCM_PATH", &scratch.0).run();
    assert!(log.contains(&format!("hipBLAS is {}", newest.display())), "{log}");
    assert!(!log.contains("core-7.9"), "{log}");
}

#[test]
fn wheels_beside_path_are_loaded_only_where_amds_program_is() {
    if as_loading_child() {
        return;
    }
    let scratch = Scratch::new();
    let paths = [
        "_rocm_sdk_core/lib/libamdhip64.so.7",
        "_rocm_sdk_core/lib/libhiprtc.so.7",
        "_rocm_sdk_libraries_gfx94X_dcgpu/lib/libhipblas.so.3",
    ]
    .map(|path| format!("{PACKAGES}/{path}"));
    let runtime = install(&scratch, &paths.each_ref().map(String::as_str));
    let programs = scratch.0.join("env/bin");
    fs::create_dir(&programs).unwrap();
    fs::write(programs.join("python3"), "").unwrap();
    let path = env::split_paths(&env::var_os("PATH").unwrap())
        .chain([programs.clone()])
        .collect::<Vec<_>>();
    let machine = bare(&scratch).with("PATH", env::join_paths(path).unwrap());
    let log = machine.run();
    assert!(log.contains("libamdhip64.so was not found") && !has_mapped(&log, &runtime), "{log}");
    fs::write(programs.join("rocm-sdk"), "").unwrap();
    let log = machine.run();
    assert!(log.contains("hipBLAS is"), "{log}");
}

#[test]
fn a_broken_runtime_is_not_called_missing() {
    if !as_loading_child() {
        let scratch = Scratch::new();
        scratch.file("libamdhip64.so.7", b"no library");
        let log = bare(&scratch).with("LD_LIBRARY_PATH", &scratch.0).run();
        assert!(log.contains("libamdhip64.so.7") && !log.contains("was not found"), "{log}");
    }
}

#[test]
fn a_compiler_that_would_end_the_host_is_refused() {
    if as_loading_child() {
        return;
    }
    let scratch = Scratch::new();
    install(&scratch, &["libhiprtc.so.6.1.40091", "libhiprtc.so.6", "libamdhip64.so.6"]);
    let machine = bare(&scratch).with("LD_LIBRARY_PATH", &scratch.0);
    for how in ["abort", "exit"] {
        let log = machine.clone().with("TENON_STAND_IN_FATAL_COMPILE", how).run();
        assert!(log.contains("ends the process when it compiles (a fatal compile)"), "{log}");
    }
    assert!(machine.run().contains("gpu: Stand-in"));
}
