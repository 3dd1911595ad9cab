//! Graphs: a thread's ops, recorded once and run again, fused. `docs/graphs.md` describes them.
//!
//! A [`Recorder`] listens at `dispatch` and leaves a recording, which `replay` can run job by job on
//! any inputs. Most runs take a plan instead. That is made for the inputs' strides, by `trace`,
//! `prune`, `fuse` and `plan` in turn, and counts on no input sharing memory that is written.

mod fuse;
mod group;
mod lower;
mod overlap;
mod placed;
mod plan;
mod prune;
mod record;
mod recording;
mod replay;
mod run;
mod show;
mod trace;
mod whole;

use std::sync::Arc;

use smallvec::SmallVec;

use self::plan::{Plan, Whole};
pub use self::record::Recorder;
use self::recording::{Port, Recording};
use crate::dispatch;
use crate::error::{Result, ensure};
use crate::ops::{check_into, copy};
use crate::registry::label;
use crate::schedule::{Account, Auto, Placer};
use crate::sys::fork::CacheLock;
use crate::sys::{fallible, heap};
use crate::tensor::{Dims, Loan, Tensor};

/// The most plans that a graph keeps for other strides than those that it was recorded with.
const MOST_PLANS: usize = 8;

pub type Outputs = SmallVec<[Option<Tensor>; 2]>;

/// The way to run on inputs with these strides: by a plan, or if there is none, job by job.
struct Way {
    strides: Vec<Dims<isize>>,
    plan: Option<Plan>,
    placer: Option<Placer>,
}

impl Way {
    fn new(recording: &Recording, strides: Vec<Dims<isize>>, fuses: bool) -> Result<Self> {
        let trace = if fuses { trace::trace(recording, &strides)? } else { None };
        let plan = trace.map(|trace| Plan::new(fuse::fuse(prune::prune(trace)?)?)).transpose()?;
        let whole = plan.as_ref().map_or(Ok(None), Whole::of)?;
        let plan = plan.map(|plan| Plan { whole, ..plan });
        let placer = plan.as_ref().map_or(Ok(None), placed::placer)?;
        Ok(Self { strides, plan, placer })
    }

    fn fits(&self, inputs: &[&Tensor]) -> bool {
        let fits = |(x, strides): (&&Tensor, &Dims<isize>)| {
            x.layout().axes().zip(strides.iter()).all(|((size, a), &b)| size == 1 || a == b)
        };
        inputs.iter().zip(&self.strides).all(fits)
    }
}

pub struct Graph {
    recording: Recording,
    fuses: bool,
    traced_ops: Option<usize>,
    usual: Way,
    /// The latest comes last.
    others: CacheLock<Vec<Arc<Way>>>,
}

impl Graph {
    /// What `recorder` has heard. If this fails, it is as it was.
    pub fn new(recorder: &Recorder, outputs: &[&Tensor], fuses: bool) -> Result<Self> {
        dispatch::unheard(|| {
            let (recording, usual) = recorder
                .finish(outputs, |recording, strides| Way::new(recording, strides, fuses))?;
            let traced_ops = placed::traced_ops(&recording);
            Ok(Self { recording, fuses, traced_ops, usual, others: CacheLock::default() })
        })
    }

    /// An output is `None` if it went into its element of `into`.
    pub fn run(&self, inputs: &[&Tensor], into: &[Option<&Tensor>]) -> Result<Outputs> {
        self.check(inputs, into)?;
        let _entered = Entered::new(&self.recording.borrowed)?;
        let _timed = self.traced_ops.and_then(|ops| Auto::get().stopwatch(ops));
        let other;
        let way = match () {
            // A listener must hear the jobs that the ops would have made.
            () if !self.fuses || dispatch::listener().is_some() => None,
            () if self.usual.fits(inputs) => Some(&self.usual),
            () => {
                other = self.way_for(inputs)?;
                Some(&*other)
            }
        };
        let mut outputs = Outputs::new();
        heap::grown(outputs.try_reserve(into.len()))?;
        let plan = way.and_then(|way| way.plan.as_ref()).filter(|it| it.outside.admits(inputs));
        let placer = plan.and(way).and_then(|way| way.placer.as_ref());
        let placed = placer.map(|placer| placer.begin(inputs)).transpose()?;
        match plan {
            Some(plan) => run::run(plan, placed.as_ref(), inputs, into, &mut outputs)?,
            None => replay::replay(&self.recording, inputs, &mut outputs)?,
        }
        for (output, &into) in outputs.iter_mut().zip(into) {
            if let (Some(values), Some(_)) = (&*output, into) {
                *output = copy::copy(values, into)?;
            }
        }
        if let Some(placed) = placed {
            placed.end(|i| into[i].or(outputs[i].as_ref()).expect("it is in one or the other"));
        }
        Ok(outputs)
    }

    fn check(&self, inputs: &[&Tensor], into: &[Option<&Tensor>]) -> Result<()> {
        for (i, (x, port)) in inputs.iter().zip(&self.recording.inputs).enumerate() {
            let Port { backend, dtype, shape } = *port;
            let (home, was) = (x.storage().backend, "and was recorded as");
            ensure!(x.weak().is_none(), Dtype, "input {i} is a weak scalar, {was} {dtype}");
            ensure!(x.dtype() == dtype, Dtype, "input {i} is {}, {was} {dtype}", x.dtype());
            ensure!(x.shape() == shape, Shape, "input {i} is {}, {was} {shape}", x.shape());
            ensure!(
                home == backend,
                Backend,
                "input {i} is on {}, and was recorded on {}",
                label(home),
                label(backend)
            );
        }
        for (i, (into, (port, _))) in into.iter().zip(&self.recording.outputs).enumerate() {
            if let Some(into) = into {
                let name = format_args!("the tensor for output {i}");
                check_into(&name, into, port.backend, port.dtype, &port.shape)?;
            }
        }
        Ok(())
    }

    /// To be called first, and before the host's lists are read.
    pub fn check_counts(&self, inputs: usize, outputs: usize) -> Result<()> {
        let check = |name, given: usize, wanted: usize| {
            ensure!(given == wanted, Argument, "{name} is {given}, and the graph has {wanted}");
            Ok(())
        };
        check("input_count", inputs, self.recording.inputs.len())?;
        check("output_count", outputs, self.recording.outputs.len())
    }

    #[cold]
    fn way_for(&self, inputs: &[&Tensor]) -> Result<Arc<Way>> {
        let known = self.others.lock().iter().find(|way| way.fits(inputs)).cloned();
        if let Some(way) = known {
            return Ok(way);
        }
        let strides = fallible::collect(inputs.iter().map(|x| Ok(x.layout().strides)))?;
        let way = Arc::new(Way::new(&self.recording, strides, true)?);
        let mut others = self.others.lock();
        let oldest = (others.len() == MOST_PLANS).then(|| others.remove(0));
        others.push(way.clone());
        drop((others, oldest));
        Ok(way)
    }

    pub fn summary(&self) -> Result<Vec<u8>> {
        self.shown(show::summary)
    }

    pub fn picture(&self) -> Result<Vec<u8>> {
        self.shown(show::picture)
    }

    fn shown(&self, show: show::Show) -> Result<Vec<u8>> {
        let account = self.usual.placer.as_ref().map(Account::of).transpose()?;
        match &self.usual.plan {
            Some(plan) => show(&self.recording, plan, account.as_ref()),
            None => {
                let trace = trace::as_recorded(&self.recording, &self.usual.strides)?;
                show(&self.recording, &Plan::new(trace)?, None)
            }
        }
    }
}

/// Keeps borrowed memory from being revoked under a run.
struct Entered<'a>(&'a [Tensor]);

impl<'a> Entered<'a> {
    fn loan(x: &Tensor) -> &Loan {
        x.storage().loan().expect("it is borrowed")
    }

    fn new(borrowed: &'a [Tensor]) -> Result<Self> {
        let count = borrowed.iter().take_while(|x| Self::loan(x).enter()).count();
        let entered = Self(&borrowed[..count]);
        let is_whole = count == borrowed.len();
        ensure!(
            is_whole,
            Handle,
            "the graph holds a view of borrowed memory that has been revoked"
        );
        Ok(entered)
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|x| Self::loan(x).leave());
    }
}
