//! The one door between the ops and the backends.
//!
//! Every job that an op makes goes through [`run`]. Whatever needs to see a thread's work, such as
//! a recorder, is a [`Listener`] here, and so needs no hook in any op or backend.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::backend::{Backend, Job, Primitive};
use crate::error::Result;
use crate::tensor::Tensor;

pub trait Listener {
    /// Hears of a job that its backend has taken. An error becomes that of the op.
    fn hear(&self, backend: &'static dyn Backend, job: Job) -> Result<()>;
}

thread_local! {
    /// Oldest first.
    static LISTENERS: RefCell<Vec<Rc<dyn Listener>>> = const { RefCell::new(Vec::new()) };
}

/// The listeners of all threads. While there is none, an op does not touch thread-local data.
static LISTENING: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn run(
    backend: &'static dyn Backend,
    primitive: &Primitive,
    inputs: &[&Tensor],
    results: &[&Tensor],
) -> Result<()> {
    let job = Job::new(primitive, inputs, results);
    backend.execute(job)?;
    if LISTENING.load(Relaxed) == 0 { Ok(()) } else { tell(backend, job) }
}

#[cold]
fn tell(backend: &'static dyn Backend, job: Job) -> Result<()> {
    // A copy, since a listener may run ops or stop listening. A thread that is ending has none.
    let listeners = LISTENERS.try_with(|all| all.borrow().clone()).unwrap_or_default();
    listeners.iter().try_for_each(|listener| listener.hear(backend, job))
}

/// While this lives, its listener hears of this thread's jobs.
pub struct Listening(Rc<dyn Listener>);

impl Listening {
    #[cfg_attr(not(test), expect(dead_code, reason = "only the tests record so far"))]
    pub fn new(listener: Rc<dyn Listener>) -> Self {
        LISTENERS.with_borrow_mut(|all| all.push(listener.clone()));
        LISTENING.fetch_add(1, Relaxed);
        Self(listener)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        _ = LISTENERS.try_with(|all| all.borrow_mut().retain(|it| !Rc::ptr_eq(it, &self.0)));
        LISTENING.fetch_sub(1, Relaxed);
    }
}
