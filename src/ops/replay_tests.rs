//! What a recorder needs: a listener can keep the jobs that it hears, and run them on other tensors.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::{elementwise, fresh, reduce, transfer};
use crate::backend::{Backend, Job, Op, Primitive};
use crate::dispatch::{self, Listener, Listening};
use crate::error::Result;
use crate::registry;
use crate::tensor::{BackendId, DType, Shape, Tensor};

#[derive(Default)]
struct Recorder(RefCell<Vec<(Primitive, [Vec<Tensor>; 2])>>);

impl Listener for Recorder {
    fn hear(&self, _: &'static dyn Backend, job: Job) -> Result<()> {
        let owned = [job.inputs, job.results].map(|all| all.iter().map(|&x| x.clone()).collect());
        self.0.borrow_mut().push((*job.primitive, owned));
        Ok(())
    }
}

fn cpu() -> &'static dyn Backend {
    registry::get(BackendId::CPU).unwrap()
}

fn vector(values: [f32; 3]) -> Tensor {
    let bytes = values.map(f32::to_ne_bytes);
    transfer::from_bytes(cpu(), DType::F32, &Shape::filled(3, 1), bytes.as_flattened()).unwrap()
}

fn square(x: &Tensor) -> Tensor {
    fresh(elementwise::binary(Op::Mul, x, x, None)).unwrap()
}

#[test]
fn a_recording_runs_again_on_another_input() {
    let (recorder, x) = (Rc::new(Recorder::default()), vector([1.0, 3.0, 2.0]));
    let listening = Listening::new(recorder.clone());
    let [value, position] = reduce::top_k(&square(&x), 1, 0, true, [None; 2]).unwrap();
    std::thread::scope(|scope| _ = scope.spawn(|| square(&x)));
    drop(listening);
    square(&x);

    let (steps, other) = (recorder.0.take(), vector([-5.0, 3.0, 2.0]));
    assert_eq!(steps.len(), 2, "only this thread's jobs, and only while it listens");
    for (primitive, [inputs, results]) in &steps {
        let is_x = |it: &Tensor| Arc::ptr_eq(it.shared_storage(), x.shared_storage());
        let inputs: Vec<_> = inputs.iter().map(|it| if is_x(it) { &other } else { it }).collect();
        dispatch::run(cpu(), primitive, &inputs, &results.iter().collect::<Vec<_>>()).unwrap();
    }
    let (mut largest, mut at) = ([0; 4], [1; 8]);
    transfer::read(&value.unwrap(), &mut largest).unwrap();
    transfer::read(&position.unwrap(), &mut at).unwrap();
    assert_eq!((f32::from_ne_bytes(largest), i64::from_ne_bytes(at)), (25.0, 0));
}
