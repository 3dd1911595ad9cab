//! The one door between the ops and the backends.
//!
//! Every job that an op makes goes through [`run`], and the few other things that a replay would have
//! to repeat are told of here too. Whatever needs to see a thread's work, such as a graph that
//! records, is a [`Listener`], and so needs no hook of its own in any op or backend.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::backend::{Backend, Job, Primitive};
use crate::error::{Error, Result, ensure};
use crate::sys::fork::CacheLock;
use crate::tensor::{DType, Shape, Tensor};

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// A new dense tensor, which jobs will fill.
    Made(&'a Tensor),
    /// A new tensor that holds data from the host.
    Filled(&'a Tensor),
    /// A job that is about to run.
    Job(&'static dyn Backend, Job<'a>),
    /// That job has failed, and has written nothing.
    Failed(&'a Error),
    CallFailed(&'a Error),
    Called(&'a Call, &'a Tensor, Option<&'a Tensor>),
    /// A tensor that the listener follows, and its reshape, which has an origin of its own.
    Reshaped(&'a Tensor, &'a Tensor),
    /// The host is about to see a tensor's values or its address.
    Reading,
}

pub trait Listener: Send + Sync {
    /// An error becomes that of the op, which then has changed nothing.
    fn hear(&self, event: Event) -> Result<()>;

    /// Whether `x` is a view of something that may have other strides when the work is repeated.
    fn follows(&self, x: &Tensor) -> bool;

    /// The handle that takes the place of one of the host's, on the thread that is listened to.
    fn stand_in(&self, handle: u64) -> Option<u64>;
}

thread_local! {
    /// This thread's number in [`LISTENERS`], or 0. It has no destructor, since glibc aborts if it
    /// has no memory to register one.
    static KEY: Cell<u64> = const { Cell::new(0) };
}

static LISTENERS: CacheLock<Vec<(u64, Arc<dyn Listener>)>> = CacheLock::new(Vec::new());
/// How many there are. While there is none, an op does not touch thread-local data.
static LISTENING: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
fn is_quiet() -> bool {
    LISTENING.load(Relaxed) == 0
}

/// The listener of this thread.
#[inline(always)]
pub fn listener() -> Option<Arc<dyn Listener>> {
    #[cold]
    fn find() -> Option<Arc<dyn Listener>> {
        let key = Some(KEY.get()).filter(|&key| key != 0)?;
        let found = LISTENERS.lock().iter().find(|it| it.0 == key).map(|it| it.1.clone());
        KEY.set(if found.is_some() { key } else { 0 });
        found
    }
    if is_quiet() { None } else { find() }
}

/// While this lives, its listener hears of the work of the thread that made it. Any thread may drop it.
pub struct Listening(u64);

impl Listening {
    pub fn new(new: Arc<dyn Listener>) -> Result<Self> {
        static KEYS: AtomicU64 = AtomicU64::new(1);
        ensure!(listener().is_none(), Argument, "this thread is recording already");
        let key = KEYS.fetch_add(1, Relaxed);
        LISTENERS.lock().push((key, new));
        LISTENING.fetch_add(1, Relaxed);
        KEY.set(key);
        Ok(Self(key))
    }

    pub fn is_to_this_thread(&self) -> bool {
        listener().is_some() && KEY.get() == self.0
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        // Dropping a listener frees tensors, which must not happen under the lock.
        let gone = LISTENERS.lock().extract_if(.., |it| it.0 == self.0).next();
        LISTENING.fetch_sub(1, Relaxed);
        drop(gone);
    }
}

#[inline(always)]
pub fn tell(event: Event) -> Result<()> {
    #[cold]
    fn slowly(event: Event) -> Result<()> {
        listener().map_or(Ok(()), |listener| listener.hear(event))
    }
    if is_quiet() { Ok(()) } else { slowly(event) }
}

/// Runs `work`, of which this thread's listener hears nothing.
#[inline]
pub fn unheard<T>(work: impl FnOnce() -> T) -> T {
    struct Muted(u64);
    impl Drop for Muted {
        fn drop(&mut self) {
            KEY.set(self.0);
        }
    }
    let _muted = (!is_quiet()).then(|| Muted(KEY.replace(0)));
    work()
}

#[inline(always)]
pub fn run(
    backend: &'static dyn Backend,
    primitive: &Primitive,
    inputs: &[&Tensor],
    results: &[&Tensor],
) -> Result<()> {
    #[cold]
    fn heard(backend: &'static dyn Backend, job: Job) -> Result<()> {
        let Some(listener) = listener() else { return backend.execute(job) };
        listener.hear(Event::Job(backend, job))?;
        backend.execute(job).inspect_err(|error| drop(listener.hear(Event::Failed(error))))
    }
    let job = Job::new(primitive, inputs, results);
    if is_quiet() { backend.execute(job) } else { heard(backend, job) }
}

/// A dense tensor for jobs to fill.
pub fn allocate(backend: &'static dyn Backend, dtype: DType, shape: &Shape) -> Result<Tensor> {
    let tensor = Tensor::allocate(backend, dtype, shape)?;
    tell(Event::Made(&tensor)).map(|()| tensor)
}

/// The new tensor that `make` fills with data from the host.
#[inline]
pub fn filled(make: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
    let tensor = unheard(make)?;
    tell(Event::Filled(&tensor)).map(|()| tensor)
}

/// To be called before the host sees the values of `x`, or its address.
#[inline]
pub fn reading(x: &Tensor) -> Result<()> {
    if x.weak().is_some() { Ok(()) } else { tell(Event::Reading) }
}

/// What a [`Call`] gives.
#[derive(Clone, Copy, PartialEq)]
pub enum Gives {
    Nothing,
    /// A dense tensor with memory of its own.
    Copy,
    /// A tensor over the operand's memory, with a storage of its own.
    Part,
}

type Run = dyn Fn(&Tensor) -> Result<Option<Tensor>> + Send + Sync;

/// Work on one tensor that is no job, such as a move to another backend. It is heard as a whole.
#[derive(Clone)]
pub struct Call {
    pub name: &'static str,
    pub gives: Gives,
    run: Arc<Run>,
}

impl Call {
    pub fn on(&self, x: &Tensor) -> Result<Option<Tensor>> {
        let result = unheard(|| (self.run)(x));
        let result = result.inspect_err(|error| drop(tell(Event::CallFailed(error))))?;
        tell(Event::Called(self, x, result.as_ref())).map(|()| result)
    }
}

#[inline]
pub fn call(
    name: &'static str,
    gives: Gives,
    x: &Tensor,
    run: impl Fn(&Tensor) -> Result<Option<Tensor>> + Send + Sync + 'static,
) -> Result<Option<Tensor>> {
    if listener().is_none() { run(x) } else { Call { name, gives, run: Arc::new(run) }.on(x) }
}
