//! What "auto" does on any machine. `tests/gpu/schedule` has what needs a GPU.

use std::fs;
use std::ptr::null;

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::{Argument, Backend as OtherBackend, Dtype, Index, Io, Unavailable};
use tenon::ffi::{self, Op, Reason, Strategy};

use crate::common::abi::{Backend, Tensor, c_text, cpu, list, listed_text};
use crate::common::auto::*;
use crate::common::graph::Graph;
use crate::support::{Scratch, alone, fails, floats};

const NO_GPU: [(&str, &str); 3] =
    [("CUDA_VISIBLE_DEVICES", "-1"), ("HIP_VISIBLE_DEVICES", "-1"), ("TENON_MLX_PLUGIN", "")];

/// The scheduler's state is the process's.
fn without_a_gpu(body: impl FnOnce()) {
    alone(&NO_GPU, body);
}

fn estimate(op: Op, operands: &[&Tensor]) -> crate::common::abi::Result<ffi::tenon_estimate> {
    let handles: Vec<_> = operands.iter().map(|x| x.0).collect();
    ask_struct!(tenon_auto_estimate(cpu().0, op as i32, handles.as_ptr(), handles.len()) -> tenon_estimate)
}

#[test]
fn with_no_gpu_everything_runs_on_the_cpu_under_a_handle_of_its_own() {
    without_a_gpu(|| {
        let x = auto().counting(F32, &[2, 3]);
        assert!(auto() != cpu() && ask!(tenon_tensor_backend(x.0)).unwrap() == auto().0);
        fails(x.binary(Op::Add, &floats(&[3])), OtherBackend, "a is on auto and b is on cpu");
        set_strategy(Strategy::PreferGpu);
        assert_eq!(x.reduce(Op::Sum, &[1]).unwrap().values(), [3.0, 12.0]);
        let made = last_decision();
        assert_eq!(
            (made.backend, made.reason, made.op),
            (cpu().0, Reason::NoGpu as i32, Op::Sum as i32)
        );
        assert!(made.estimate > 0.0 && made.measured == 0.0 && made.bytes_moved == 0);

        fails(
            call!(tenon_auto_set_strategy(Strategy::GpuOnly as i32)),
            Unavailable,
            "no usable GPU",
        );
        fails(call!(tenon_auto_set_strategy(0)), Argument, "no tenon_strategy");
        assert_eq!(ask!(tenon_auto_get_strategy()).unwrap(), Strategy::PreferGpu as i32);
        fails(
            ask_struct!(tenon_auto_totals(auto().0) -> tenon_totals),
            OtherBackend,
            "cpu and no GPU",
        );
    });
}

#[test]
fn the_log_is_bounded_and_the_totals_are_not() {
    without_a_gpu(|| {
        call!(tenon_auto_restart_log(3)).unwrap();
        let weights = auto().full(Q8_0, &[2, 64], 1.0).unwrap();
        for rows in 1..=7 {
            auto()
                .counting(F32, &[rows, 64])
                .linear(&weights)
                .unwrap()
                .reshape(&[2 * rows])
                .unwrap();
        }
        assert_eq!((log_range(), totals(cpu()).ops), (5..8, 8));
        for number in log_range() {
            let shape = |index| {
                list(&|sizes, room, rank| {
                    call!(tenon_auto_decision_shape(number, index, sizes, room, rank))
                })
            };
            assert_eq!([0, 1, 2].map(shape), [[number as i64, 64], [2, 64], [number as i64, 2]]);
        }
        let words =
            listed_text(&|text, room, size| call!(tenon_auto_explain(7, text.cast(), room, size)));
        assert!(
            words.starts_with("linear([7, 64], [2, 64]) -> f32 [7, 2] on cpu, because"),
            "{words}"
        );
        fails(ask_struct!(tenon_auto_decision(4) -> tenon_decision), Index, "has 5 up to 8");
        fails(ask!(tenon_auto_decision_shape(7, 3, std::ptr::null_mut(), 0)), Index, "there are 3");
        fails(call!(tenon_auto_restart_log(1 << 21)), Argument, "the limit is 1048576");
        assert_eq!(log_range(), 5..8);
    });
}

#[test]
fn an_estimate_is_the_launch_and_the_larger_of_arithmetic_and_bytes() {
    without_a_gpu(|| {
        let rates = ffi::tenon_rates {
            launch: 0.5,
            throughput: 1e6,
            bandwidth: 1e5,
            ..sized!(tenon_rates)
        };
        call!(tenon_auto_set_rates(cpu().0, &rates)).unwrap();
        let (square, row) = (floats(&[100, 100]), floats(&[100]));
        let heads = floats(&[1, 50, 10]).broadcast(&[4, 50, 10]).unwrap();
        for (op, operands, seconds) in [
            (Op::Matmul, &[&square, &square][..], 2.0),
            (Op::Linear, &[&row, &square], 0.408),
            (Op::Add, &[&square, &row], 0.804),
            (Op::Attention, &[&heads, &heads, &heads], 0.4),
            (Op::Full, &[&square], 0.4),
        ] {
            let parts = estimate(op, operands).unwrap();
            assert!((parts.compute / seconds - 1.0).abs() < 1e-4, "{op:?}: {}", parts.compute);
            assert!(
                (parts.total - 0.5 - seconds).abs() < 1e-3 && parts.transfer + parts.wait == 0.0
            );
        }
        fails(estimate(Op::Add, &[]), Argument, "count is 0");
        fails(estimate(Op::Attention, &[&square.cast(I32).unwrap()]), Dtype, "q is i32");
        for bad in [f64::NAN, -1.0, 0.0, f64::INFINITY] {
            let rates = ffi::tenon_rates { bandwidth: bad, ..rates };
            fails(call!(tenon_auto_set_rates(cpu().0, &rates)), Argument, "bandwidth is");
        }
        fails(call!(tenon_auto_set_rates(cpu().0, null())), Argument, "rates is NULL");
    });
}

#[test]
fn rates_are_measured_once_and_again_on_request() {
    let rates = || ask_struct!(tenon_auto_get_rates(cpu().0) -> tenon_rates).unwrap();
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("rates-cache");
    let run = |step: &str, body: &dyn Fn()| {
        let settings = [("TENON_CACHE_DIR", folder.to_str().unwrap()), ("STEP", step)];
        alone(&[&NO_GPU[..], &settings].concat(), body)
    };
    let noted = folder.join("throughput");
    let is_as_noted = || fs::read(&noted).unwrap() == rates().throughput.to_le_bytes();
    run("measure", &|| {
        let _ = fs::remove_dir_all(&folder);
        let measured = rates();
        assert!(measured.launch > 0.0 && measured.throughput > 1e6 && measured.bandwidth > 1e6);
        fs::write(&noted, measured.throughput.to_le_bytes()).unwrap();
    });
    run("reuse", &|| {
        assert!(is_as_noted());
        call!(tenon_auto_calibrate()).unwrap();
        assert!(!is_as_noted());
        for entry in folder.join("rates/v1").read_dir().unwrap() {
            fs::write(entry.unwrap().path(), [0xff; 700]).unwrap();
        }
    });
    run("damaged", &|| assert!(rates().throughput > 1e6));
}

#[test]
fn a_profile_is_a_chrome_trace() {
    without_a_gpu(|| {
        let (scratch, x) = (Scratch::new(), auto().counting(F32, &[64, 64]));
        x.unary(Op::Neg).unwrap();
        call!(tenon_auto_set_profiling(1)).unwrap();
        x.matmul(&x).unwrap().unary(Op::Exp).unwrap();
        let path = scratch.file("trace é.json", b"old");
        call!(tenon_auto_save_trace(c_text(path.to_str().unwrap()).as_ptr())).unwrap();

        let trace: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let events = trace["traceEvents"].as_array().unwrap();
        let spans: Vec<_> = events.iter().filter(|event| event["ph"] == "X").collect();
        let [product, exp] = spans[..] else { panic!("{spans:?}") };
        let number = |event: &serde_json::Value, key: &str| event[key].as_f64().unwrap();
        assert_eq!([&product["name"], &exp["name"]], ["matmul", "exp"]);
        assert!(number(product, "dur") > 0.0);
        assert!(number(product, "ts") + number(product, "dur") <= number(exp, "ts"));
        let both = (number(product, "dur") + number(exp, "dur")) / 1e6;
        assert!((totals(cpu()).measured - both).abs() < 2e-9);
        fails(
            call!(tenon_auto_save_trace(c_text(scratch.0.to_str().unwrap()).as_ptr())),
            Io,
            "folder",
        );
    });
}

#[test]
fn a_graph_is_fused_as_on_the_cpu_and_its_groups_are_in_the_log_and_the_trace() {
    let log = alone(&[&NO_GPU[..], &[("TENON_LOG", "1")]].concat(), || {
        let record = |backend: Backend| {
            let x = backend.counting(F32, &[2, 3]);
            let chain = || x.binary(Op::Mul, &x)?.unary(Op::Neg)?.unary(Op::Abs);
            let graph = Graph::record(&[&x], || {
                vec![compute!(tenon_cumsum(chain().unwrap().0, 1)).unwrap()]
            });
            (graph, x)
        };
        let ((graph, x), scratch) = (record(auto()), Scratch::new());
        assert_eq!(graph.summary().replace("auto", "cpu"), record(cpu()).0.summary());
        restart_log();
        call!(tenon_auto_set_profiling(1)).unwrap();
        assert_eq!(graph.run(&[&x]).unwrap().values(), [0.0, 1.0, 5.0, 9.0, 25.0, 50.0]);
        let ops: Vec<_> = decisions().iter().map(|made| made.op).collect();
        assert_eq!(ops, [Op::Abs as i32, Op::Cumsum as i32]);

        let path = scratch.file("trace.json", b"");
        call!(tenon_auto_save_trace(c_text(path.to_str().unwrap()).as_ptr())).unwrap();
        let trace: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let events = trace["traceEvents"].as_array().unwrap();
        let spans: Vec<_> = events.iter().filter(|event| event["ph"] == "X").collect();
        let [group, scan, run] = spans[..] else { panic!("{spans:?}") };
        assert_eq!(
            [group, scan, run].map(|it| &it["name"]),
            ["mul+neg+abs", "cumsum", "graph of 4 ops"]
        );
        let start = |event: &serde_json::Value| event["ts"].as_f64().unwrap();
        let end = |event: &serde_json::Value| start(event) + event["dur"].as_f64().unwrap();
        assert!(
            [start(run), start(group), end(group), start(scan), end(scan), end(run)].is_sorted()
        );
    });
    let wanted = "tenon: auto: mul+neg+abs([2, 3]) -> f32 [2, 3] on cpu, because there is no GPU";
    assert!(log.as_ref().is_none_or(|log| log.contains(wanted)), "{log:?}");
}

#[test]
fn the_log_setting_explains_each_placement() {
    let log = alone(&[&NO_GPU[..], &[("TENON_LOG", "1")]].concat(), || {
        Backend::open("auto").unwrap().counting(F32, &[5]).unary(Op::Abs).unwrap();
    });
    let wanted =
        "tenon: auto: abs([5]) -> f32 [5] on cpu, because there is no GPU; cpu estimated at";
    assert!(log.as_ref().is_none_or(|log| log.contains(wanted)), "{log:?}");
}
