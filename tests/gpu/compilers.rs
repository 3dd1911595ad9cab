//! The vendors' real compilers take every kernel, and AMD's holds products and attention in
//! registers. Nothing that they produce is run.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;
use std::{env, fs, thread};

use tenon::ffi::DType::{F32, Q4_K};

use crate::machine::{Machine, as_child, compiled, gpu};
use crate::sampler::Sampler;
use crate::spills::{self, Usage};
use crate::support::Scratch;

const TARGETS: [&str; 8] =
    ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1200", "sm_80", "sm_90", "forwarded"];

/// Generated kernels use nothing that only some of a family have. "forwarded" is an sm_90 too.
const WITH_A_GRAPH: [&str; 3] = ["gfx942", "gfx1100", "sm_90"];

/// The kernels, and those of them that spill.
fn kernels_compiled_for(target: &str, cache: &Path) -> (BTreeSet<String>, Vec<String>) {
    let is_amd = target.starts_with("gfx");
    let cache = cache.join(if is_amd { target } else { "nvidia" });
    let machine = Machine::compiler(target).with("TENON_CACHE_DIR", &cache);
    let log = machine.with("TENON_LOG", "1").run();
    // A path that checks itself would only step aside.
    assert!(!log.contains("failed to compile"), "for {target}: {log}");
    let is_replayed = WITH_A_GRAPH.contains(&target) || target == "forwarded";
    assert_eq!(log.contains("made a device graph"), is_replayed, "for {target}: {log}");
    assert!(!log.contains("device graph steps aside"), "for {target}: {log}");
    let usages = if is_amd { spills::read(&cache, &log) } else { Vec::new() };
    let has = |constant| usages.iter().any(|usage| usage.variant.contains(constant));
    if is_amd && target != "gfx1030" {
        let largest = [r#"("DIM", 256)"#, r#"("TILE_COLUMNS", 128), ("WAVE_ROWS""#];
        assert!(largest.into_iter().all(has), "{target} missed a large tile: {log}");
    }
    let faults = usages.iter().filter_map(Usage::fault).map(|it| format!("{target}: {it}"));
    (compiled(&log).into_iter().map(String::from).collect(), faults.collect())
}

#[test]
fn real_compilers_take_every_kernel_for_every_architecture() {
    let compile = || {
        // Only here, since the stand-in would take seconds over a product that goes through f16.
        let operands: &[(_, &[_])] = &[(F32, &[256, 512]), (Q4_K, &[128, 512])];
        Sampler::of_every_kernel(gpu()).add("linear", operands, |x| x[0].linear(&x[1]));
        let architecture = env::var("TENON_STAND_IN_ARCHITECTURE").unwrap();
        if architecture.starts_with("gfx") {
            drop(Sampler::of_large_tiles(gpu()));
        }
        if WITH_A_GRAPH.contains(&architecture.as_str()) {
            drop(Sampler::of_a_graph(gpu()));
        }
    };
    if as_child(compile) {
        return;
    }
    let (cache, waiting) = (Scratch::new(), Mutex::new(TARGETS.into_iter()));
    let next = || waiting.lock().unwrap().next();
    let work = || -> Vec<_> {
        std::iter::from_fn(next).map(|it| (it, kernels_compiled_for(it, &cache.0))).collect()
    };
    let results: Vec<_> = thread::scope(|scope| {
        let named = || thread::Builder::new().name(thread::current().name().unwrap().into());
        let start = |_| named().spawn_scoped(scope, work).unwrap();
        let workers: Vec<_> =
            (0..thread::available_parallelism().unwrap().get()).map(start).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });

    let (mut reached, mut spilling) = (BTreeSet::new(), Vec::new());
    for (target, (kernels, faults)) in results {
        assert!(kernels.contains("map"), "nothing was compiled for {target}");
        reached.extend(kernels);
        spilling.extend(faults);
    }
    assert!(spilling.is_empty(), "these spill:\n{}", spilling.join("\n"));
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let all: BTreeSet<_> =
        names.filter_map(|name| Some(name.strip_suffix(".cu")?.into())).collect();
    let missed: Vec<_> = all.difference(&reached).collect();
    assert!(missed.is_empty(), "no call in tests/gpu/sampler.rs reaches {missed:?}");
}
