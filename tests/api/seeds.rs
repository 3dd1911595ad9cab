//! Seeds in tensors and from the thread's sequence, on every backend that can be used here.

use tenon::ffi::DType::{self, *};
use tenon::ffi::ErrorKind::{Backend as OtherBackend, Dtype, Shape, Unsupported};

use crate::common::abi::{Backend, Result, Tensor, cpu};
use crate::support::{fails, weak_float, weak_integer};

fn by_value(backend: Backend, dtype: DType, seed: u64) -> [Vec<f64>; 2] {
    let uniform = compute!(tenon_uniform(backend.0, dtype as i32, &9, 1, -1.0, 2.0, seed));
    let normal = compute!(tenon_normal(backend.0, dtype as i32, &9, 1, -1.0, 2.0, seed));
    [uniform, normal].map(|it| it.unwrap().values())
}

fn uniform(backend: Backend, dtype: DType, seed: u64) -> Result<Tensor> {
    compute!(tenon_uniform_with(backend.0, dtype as i32, &9, 1, -1.0, 2.0, seed))
}

fn by_tensor(backend: Backend, dtype: DType, seed: &Tensor) -> [Vec<f64>; 2] {
    let normal = compute!(tenon_normal_with(backend.0, dtype as i32, &9, 1, -1.0, 2.0, seed.0));
    [uniform(backend, dtype, seed.0), normal].map(|it| it.unwrap().values())
}

/// A graph of `body`, which has no inputs, and the outputs of the recording.
fn record(body: impl FnOnce() -> Vec<Tensor>) -> (u64, Vec<Tensor>) {
    let graph = ask!(tenon_graph_begin(std::ptr::null(), 0, std::ptr::null())).unwrap();
    let outputs = body();
    let handles: Vec<u64> = outputs.iter().map(|it| it.0).collect();
    call!(tenon_graph_end(graph, handles.as_ptr(), handles.len())).unwrap();
    (graph, outputs)
}

fn run(graph: u64, count: usize) -> Vec<Tensor> {
    let mut outputs = vec![tenon::ffi::TENON_NEW; count];
    call!(tenon_graph_run(graph, std::ptr::null(), 0, outputs.as_mut_ptr(), count)).unwrap();
    outputs.into_iter().map(Tensor).collect()
}

#[test]
fn a_tensor_gives_the_numbers_of_its_value() {
    const SEED: u64 = 0xfedc_ba98_7654_3211;
    for backend in Backend::usable() {
        for (holder, dtype) in [(U64, F32), (I64, F64), (U64, F16)] {
            let pair = backend.upload(holder, &[2], [7, SEED].map(u64::to_ne_bytes).as_flattened());
            let seed = pair.unwrap().slice(0, 1, 2, 1).unwrap();
            assert_eq!(by_tensor(backend, dtype, &seed), by_value(backend, dtype, SEED));
        }
        assert_eq!(by_tensor(backend, F32, &weak_integer(-1)), by_value(backend, F32, u64::MAX));
    }
}

#[test]
fn into_may_hold_the_seed() {
    let backend = cpu();
    let (count, dtype) = (5000, F64 as i32);
    let all = backend.full(U64, &[count as usize], 3.0).unwrap();
    let into = make!(tenon_reinterpret(all.0, dtype, &count, 1, std::ptr::null(), 0)).unwrap();
    let seed = all.slice(0, 0, 1, 1).unwrap();
    let expected = compute!(tenon_uniform(backend.0, dtype, &count, 1, 0.0, 1.0, 3)).unwrap();
    let nowhere = std::ptr::null_mut();
    call!(tenon_uniform_with(backend.0, dtype, &count, 1, 0.0, 1.0, seed.0, into.0, nowhere))
        .unwrap();
    assert_eq!(into.values(), expected.values());
}

#[test]
fn a_wrong_seed_is_named() {
    let with = |seed: Tensor| uniform(cpu(), F32, seed.0);
    fails(with(cpu().counting(I32, &[1])), Dtype, "seed is i32");
    fails(with(weak_float(1.0)), Dtype, "seed is f64");
    fails(with(cpu().counting(U64, &[2])), Shape, "seed is [2]");
    fails(
        with(Backend::open("auto").unwrap().counting(U64, &[1])),
        OtherBackend,
        "seed is on auto",
    );
}

#[test]
fn runs_follow_the_threads_sequence_as_plain_calls_do() {
    for backend in Backend::usable() {
        let draw = |on| uniform(on, F32, 0).unwrap();
        let body = || vec![draw(backend), draw(cpu()), draw(backend)];
        call!(tenon_set_seed(5)).unwrap();
        assert!(uniform(backend, I8, 0).is_err());
        let plain: Vec<_> = (0..8).flat_map(|_| body()).map(|it| it.values()).collect();
        assert_eq!(plain[0], by_value(backend, F32, 5)[0]);
        assert!((1..plain.len()).all(|i| !plain[..i].contains(&plain[i])));

        call!(tenon_set_seed(5)).unwrap();
        let (inner, mut drawn) = record(body);
        drawn.extend(run(inner, 3));
        let (outer, more) = record(|| {
            fails(call!(tenon_set_seed(1)), Unsupported, "record");
            [body(), run(inner, 3)].into_iter().flatten().collect()
        });
        drawn.extend(more.into_iter().chain(run(outer, 6)).chain(run(inner, 3)).chain(body()));
        assert_eq!(drawn.iter().map(Tensor::values).collect::<Vec<_>>(), plain);
        for graph in [inner, outer] {
            call!(tenon_graph_free(graph)).unwrap();
        }
    }
}
