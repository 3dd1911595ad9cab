//! What a graph holds, what it refuses, and whose thread it records.

use std::ptr::{null, null_mut};

use tenon::ffi::{self, DType, DType::F32, ErrorKind, Op};

use crate::common::abi::{Backend, Tensor, c_text, cpu};
use crate::common::graph::Graph;
use crate::support::{fails, weak_float, weak_integer};

fn vector(values: &[f64]) -> Tensor {
    cpu().tensor(F32, &[values.len()], values)
}

fn add(a: &Tensor, b: &Tensor) -> Tensor {
    a.binary(Op::Add, b).unwrap()
}

fn add_to(total: &Tensor, x: &Tensor) {
    compute!(tenon_binary(Op::Add as i32, total.0, x.0), total.0).unwrap();
}

fn is_recording() -> bool {
    ask!(tenon_graph_is_recording()).map(|answer: u8| answer != 0).unwrap()
}

#[test]
fn inputs_are_known_by_handle_and_the_rest_is_held() {
    let x = vector(&[1.0, 2.0]);
    let [second, earlier] = [(); 2].map(|()| make!(tenon_view(x.0)).unwrap());
    let graph = Graph::record(&[&x, &second], || {
        vec![add(&x.slice(0, -1, -9, -1).unwrap(), &second.binary(Op::Mul, &earlier).unwrap())]
    });
    x.write([3f32, 4.0].map(f32::to_ne_bytes).as_flattened()).unwrap();
    drop((x, second, earlier));
    let outputs =
        [[10.0, 20.0], [0.0, 0.0]].map(|a| graph.run(&[&vector(&a), &vector(&[100.0, 1000.0])]));
    assert_eq!(outputs.map(|it| it.unwrap().values()), [[320.0, 4010.0], [300.0, 4000.0]]);
}

#[test]
fn state_is_written_again_and_host_data_starts_afresh() {
    let (x, state) = (vector(&[1.0]), vector(&[0.0]));
    let graph = Graph::begin(&[&x], 0).unwrap();
    let [fresh, constant] = [vector(&[5.0]), vector(&[7.0])];
    add_to(&fresh, &x);
    add_to(&state, &add(&fresh, &constant));
    graph.end(&[&state]).unwrap();
    constant.write(&[0; 4]).unwrap();
    let outputs = [2.0, 3.0].map(|x| graph.run(&[&vector(&[x])]).unwrap());
    assert_eq!(outputs.map(|it| it.values()), [[27.0], [42.0]]);
    assert_eq!(state.values(), [42.0]);
}

#[test]
fn nothing_but_a_weak_scalar_can_be_read_while_recording() {
    let (x, half) = (vector(&[1.0]), weak_float(0.5));
    let graph = Graph::begin(&[&x], 0).unwrap();
    let file = std::env::temp_dir().join(format!("tenon-graph-{}.npy", std::process::id()));
    let (path, name) = (c_text(file.to_str().unwrap()), c_text("x"));
    let saved = call!(tenon_save(path.as_ptr(), 0, &name.as_ptr(), &x.0, 1, null()));
    let exported = crate::common::dlpack::export(&x, &sized!(tenon_dlpack_options)).map(drop);
    let address = call!(tenon_tensor_data(x.0, &mut null_mut()));
    let text = call!(tenon_tensor_summary(x.0, null_mut(), 0, &mut 0));
    for outcome in [x.read().map(drop), saved, exported, address, text] {
        fails(outcome, ErrorKind::Unsupported, "recording a graph");
    }
    assert!(!file.exists());
    assert_eq!(half.values(), [0.5]);
    assert_eq!(std::thread::scope(|scope| scope.spawn(|| x.values()).join().unwrap()), [1.0]);
    graph.end(&[&x.cast(DType::F16).unwrap().binary(Op::Gt, &half).unwrap()]).unwrap();
    assert_eq!(graph.run(&[&vector(&[0.25])]).unwrap().values(), [0.0]);
}

#[test]
fn wrong_calls_are_refused_and_change_nothing() {
    let (x, weak) = (vector(&[1.0, 2.0]), weak_float(0.5));
    fails(Graph::begin(&[&x, &x], 0), ErrorKind::Argument, "twice");
    fails(Graph::begin(&[&weak], 0), ErrorKind::Argument, "weak scalar");
    fails(Graph::begin(&[&x], 2), ErrorKind::Argument, "unknown bits");
    fails(call!(tenon_graph_begin(&x.0, 1 << 40, null(), &mut 0)), ErrorKind::Argument, "limit");
    assert!(!is_recording());

    let graph = Graph::begin(&[&x], 0).unwrap();
    fails(Graph::begin(&[], 0), ErrorKind::Argument, "recording already");
    fails(graph.run(&[&x]), ErrorKind::Argument, "still recording");
    fails(x.binary(Op::Add, &vector(&[1.0; 3])), ErrorKind::Shape, "broadcast");
    fails(call!(tenon_graph_end(graph.0, &12345, 1)), ErrorKind::Handle, "outputs");
    let elsewhere = std::thread::scope(|scope| scope.spawn(|| graph.end(&[])).join().unwrap());
    fails(elsewhere, ErrorKind::Argument, "another thread");
    assert!(is_recording());
    graph.end(&[&add(&x, &x)]).unwrap();
    fails(graph.end(&[]), ErrorKind::Argument, "ended already");

    let on_auto = Backend::open("auto").unwrap().tensor(F32, &[2], &[1.0, 2.0]);
    fails(graph.run(&[]), ErrorKind::Argument, "input_count is 0");
    fails(graph.run_into(&[&x], &[]), ErrorKind::Argument, "output_count is 0");
    fails(graph.run(&[&vector(&[1.0])]), ErrorKind::Shape, "input 0 is [1]");
    fails(graph.run(&[&x.cast(DType::F64).unwrap()]), ErrorKind::Dtype, "input 0 is f64");
    fails(graph.run(&[&on_auto]), ErrorKind::Backend, "input 0 is on auto");
    fails(graph.run_into(&[&x], &[Some(&vector(&[0.0]))]), ErrorKind::Shape, "output 0");
    fails(call!(tenon_graph_free(x.0)), ErrorKind::Handle, "not a graph");
    assert_eq!(graph.run(&[&x]).unwrap().values(), [2.0, 4.0]);
}

#[test]
fn any_thread_can_abandon_a_recording() {
    let x = vector(&[1.0]);
    let graph = Graph::begin(&[&x], 0).unwrap();
    assert!(!std::thread::spawn(move || (drop(graph), is_recording()).1).join().unwrap());
    assert!(!is_recording());
    assert_eq!(x.values(), [1.0]);
    assert_eq!(Graph::record(&[&x], || vec![add(&x, &x)]).run(&[&x]).unwrap().values(), [2.0]);
}

#[test]
fn an_input_that_is_a_broadcast_is_recorded_as_any_other() {
    let base = vector(&[1.0, 2.0]);
    let x = base.broadcast(&[2, 2]).unwrap();
    let graph = Graph::begin(&[&x], 0).unwrap();
    let row = make!(tenon_select(x.0, 0, 1)).unwrap();
    let flat = x.reshape(&[4]).unwrap().slice(0, 0, 2, 1).unwrap();
    for target in [&row, &base, &flat] {
        fails(call!(tenon_assign(row.0, target.0)), ErrorKind::Unsupported, "overlaps itself");
    }
    graph.end(&[&row]).unwrap();
    assert_eq!(graph.run(&[&cpu().counting(F32, &[2, 2])]).unwrap().values(), [2.0, 3.0]);
}

#[test]
fn borrowed_memory_is_read_in_each_run_until_it_is_revoked() {
    let mut values = [1f32, 2.0];
    let buffer = std::ptr::slice_from_raw_parts_mut(values.as_mut_ptr().cast(), 8);
    let (x, lent) = (vector(&[10.0, 20.0]), Tensor::borrow(F32, &[2], buffer, null()).unwrap());
    let graph = Graph::record(&[&x], || vec![add(&x, &lent)]);
    lent.write_unseen(lent.address(), &[0; 8]);
    assert_eq!(graph.run(&[&x]).unwrap().values(), [10.0, 20.0]);
    call!(tenon_tensor_revoke(lent.0)).unwrap();
    fails(graph.run(&[&x]), ErrorKind::Handle, "revoked");
}

#[test]
fn moves_packs_and_views_of_bytes_are_repeated() {
    let auto = Backend::open("auto").unwrap();
    let (x, w) =
        (cpu().full(F32, &[1, 32], 0.0).unwrap(), cpu().full(F32, &[16, 32], 0.0).unwrap());
    let body = |x: &Tensor, w: &Tensor| {
        let packed = make!(tenon_pack(w.cast(DType::Q8_0).unwrap().0)).unwrap();
        let y = x.linear(&packed).unwrap();
        let bits = make!(tenon_reinterpret(y.0, DType::I32 as i32, &15, 1, null(), 4)).unwrap();
        add_to(&bits, &weak_integer(1 << 23));
        vec![make!(tenon_to(y.0, auto.0)).unwrap()]
    };
    let graph = Graph::record(&[&x, &w], || body(&x, &w));
    let (x, w) = (cpu().counting(F32, &[1, 32]), cpu().counting(F32, &[16, 32]));
    assert_eq!(graph.run(&[&x, &w]).unwrap().values(), body(&x, &w)[0].values());
}

#[test]
fn indices_are_checked_though_nothing_needs_the_result() {
    let (state, empty) = (vector(&[0.0]), cpu().full(F32, &[2, 0], 0.0).unwrap());
    let index = |value| cpu().tensor(DType::I64, &[1], &[value]);
    for table in [vector(&[1.0, 2.0]), empty] {
        let (at, one) = (index(0.0), vector(&[1.0]));
        let graph = Graph::record(&[&at], || {
            add_to(&state, &one);
            let taken = compute!(tenon_take(table.0, at.0, 0)).unwrap();
            add_to(&state, &one);
            vec![taken.slice(0, 0, 0, 1).unwrap()]
        });
        let before = state.values()[0];
        fails(graph.run(&[&index(2.0)]), ErrorKind::Index, "2");
        assert_eq!(state.values(), [before + 1.0]);
    }
}

#[test]
fn a_recording_that_went_on_after_a_bad_index_is_refused() {
    let at = cpu().tensor(DType::I64, &[1], &[2.0]);
    for table in [vector(&[1.0, 2.0]), cpu().full(F32, &[2, 0], 0.0).unwrap()] {
        let graph = Graph::begin(&[&at], 0).unwrap();
        fails(compute!(tenon_take(table.0, at.0, 0)), ErrorKind::Index, "2");
        fails(graph.end(&[&table]), ErrorKind::Unsupported, "failed on its values");
    }
}

#[test]
fn dead_and_repeated_work_is_dropped_unless_told_not_to() {
    let x = cpu().counting(F32, &[2, 2]);
    for (flags, products) in [(0, 1), (ffi::TENON_GRAPH_UNFUSED, 3)] {
        let graph = Graph::begin(&[&x], flags).unwrap();
        let [a, b] = [(); 2].map(|()| x.matmul(&x).unwrap());
        a.matmul(&b).unwrap();
        graph.end(&[&add(&a, &b)]).unwrap();
        assert_eq!(graph.run(&[&x]).unwrap().values(), [4.0, 6.0, 12.0, 22.0]);
        for text in [graph.summary(), graph.picture()] {
            assert_eq!(text.matches("matmul").count(), products, "{text}");
        }
    }
}

#[test]
fn threads_run_one_graph_at_once() {
    let x = vector(&[0.0; 100]);
    let graph = Graph::record(&[&x], || vec![add(&add(&x, &x), &x).reduce(Op::Sum, &[0]).unwrap()]);
    let work = |value: f64| {
        let x = vector(&[value; 200]).slice(0, 0, 100 * value as i64, value as i64).unwrap();
        (0..2000).for_each(|_| assert_eq!(graph.run(&[&x]).unwrap().values(), [300.0 * value]));
    };
    std::thread::scope(|scope| [1.0, 2.0, 1.0].map(|value| drop(scope.spawn(move || work(value)))));
}
