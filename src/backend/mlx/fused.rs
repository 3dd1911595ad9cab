//! A fused program: the same formulas as its jobs have, kept as a tape, which MLX's `compile` fuses.
//!
//! MLX builds a kernel when it first evaluates it, and on the CPU it needs a C++ compiler for that.
//! So a tape is compiled only once it has done enough work, and that run is waited for. If it fails,
//! the tape goes on as it was.

use std::sync::{Mutex, PoisonError};

use super::convert::convert;
use super::graph::{Array, Graph, Load, Tape, attempt};
use super::store::Store;
use super::value::Value;
use super::{Mlx, check_process, elementwise, reduce};
use crate::backend::program::{Operand, Source};
use crate::backend::{Fused, Op, Program, reduction_of};
use crate::error::Result;
use crate::sys::env;
use crate::tensor::{DType, Tensor};

/// A tape is compiled once its steps have passed over this many elements. On MLX's Linux build that
/// takes about 0.3 s, and a kernel's compile about 1 s.
const WORK_BEFORE_COMPILING: usize = 1 << 28;
/// There, any step takes as long as one on this many elements.
const LEAST_STEP: usize = 4096;
/// MLX's `compile` recurses along a chain, on a stack that on a Mac has 512 KiB.
const MOST_STEPS: usize = 1024;

struct State {
    tape: Tape,
    /// What is left to do before compiling. `None` once that has been tried.
    work_left: Option<usize>,
    is_compiled: bool,
}

pub struct Taped {
    mlx: &'static Mlx,
    /// Of the domain.
    elements: usize,
    /// What a run adds to MLX's graph.
    load: Load,
    /// It is used and dropped only by whoever has the store.
    state: Mutex<Option<State>>,
}

/// Whether a C++ compiler must keep to the op's result. It may take it that integers never wrap.
fn is_safe_to_compile(op: Op, working: DType) -> bool {
    use Op::*;
    working.integer_range().is_none()
        || working == DType::Bool
        || matches!(op, Eq | Ne | Lt | Le | Gt | Ge | And | Or | Not)
        || matches!(op, Where | Maximum | Minimum | Clamp | Relu)
}

fn record(graph: &Graph, program: &Program) -> Tape {
    let stand_in = |x: &Operand| graph.full(0.0, x.dtype, &x.layout.distinct().shape);
    let inputs: Vec<_> = program.inputs.iter().map(stand_in).collect();
    let mut values: Vec<Value> = Vec::with_capacity(program.nodes.len());
    for node in &program.nodes {
        let built = |array| Value::Built(convert(array, node.dtype));
        values.push(match node.source {
            Source::Input(number) => Value::Built(inputs[number]),
            Source::Product => unreachable!("it was declined"),
            Source::Number(value) => Value::Number(graph, value),
            Source::Cast(operand) => built(values[operand].compact(node.dtype)),
            Source::Map { op, working, ref operands } => {
                let operands: Vec<_> = operands.iter().map(|&it| values[it]).collect();
                built(elementwise::map(op, working, &operands, node.dtype))
            }
            Source::Reduce { op, operand } => {
                let op = reduction_of(op).expect("the capability was checked");
                let (x, shape) = (values[operand], &program.shape);
                built(reduce::reduce(graph, op, x, shape, program.axes, node.dtype))
            }
        });
    }
    let results = program.results.iter().map(|(node, result)| values[*node].compact(result.dtype));
    graph.record(&inputs, &results.collect::<Vec<_>>())
}

impl Taped {
    pub fn new(mlx: &'static Mlx, program: &Program) -> Result<Option<Self>> {
        let is_unsafe = |source: &Source| match *source {
            Source::Map { op, working, .. } => !is_safe_to_compile(op, working),
            _ => false,
        };
        // MLX fuses nothing onto a product.
        if program.product.is_some() || program.nodes.iter().any(|node| is_unsafe(&node.source)) {
            return Ok(None);
        }
        let elements = program.shape.iter().product();
        mlx.with_store(|Store { graph, .. }| {
            let pending = graph.load.take();
            graph.has_used_cpu_stream.set(false);
            let tape = attempt(|| record(graph, program));
            let load = graph.load.replace(pending);
            // Beside a GPU, steps on the CPU stream would need a C++ compiler on a Mac.
            let is_fit = load.nodes <= MOST_STEPS && !graph.has_used_cpu_stream.get();
            tape.map(|tape| {
                let state =
                    State { tape, work_left: Some(WORK_BEFORE_COMPILING), is_compiled: false };
                is_fit.then(|| Self { mlx, elements, load, state: Mutex::new(Some(state)) })
            })
        })?
    }

    /// The results, computed now by the compiled tape, which from then on is the tape.
    fn compile<'g>(
        &self,
        store: &'g Store,
        state: &mut State,
        inputs: &[Array<'g>],
    ) -> Option<Vec<Array<'g>>> {
        let graph = &store.graph;
        let keep = |arrays: &[Array]| arrays.iter().map(|x| x.keep()).collect::<Vec<_>>();
        // A failure of earlier work is none of the compile's.
        store.start(None, false);
        graph.evaluate(&keep(inputs), true);
        state.work_left = None;
        let compiled = attempt(|| {
            let tape = graph.compile(&state.tape);
            let results = graph.replay(&tape, inputs);
            graph.evaluate(&keep(&results), true);
            (tape, results)
        });
        match compiled {
            Ok((tape, results)) => {
                let (before, after) = (state.tape.steps, tape.steps);
                env::note(format_args!("mlx: compiled a group of {before} steps to {after}"));
                (state.tape, state.is_compiled) = (tape, true);
                Some(results)
            }
            Err(error) => {
                env::note(format_args!("mlx: a group was not compiled: {}", error.message()));
                None
            }
        }
    }
}

impl Fused for Taped {
    fn run(&self, inputs: &[&Tensor], results: &[&Tensor]) -> Result<()> {
        self.mlx.with_store(|store| {
            store.pace();
            let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
            let state = state.as_mut().expect("only a drop takes it");
            let work = self.elements.max(LEAST_STEP).saturating_mul(state.tape.steps);
            state.work_left = state.work_left.map(|left| left.saturating_sub(work));
            let is_due = state.work_left == Some(0);
            // MLX has a kernel for each kind of layout, and only the first run may find one missing.
            let read = |x: &Tensor| match store.compact(x, x.dtype()) {
                array if is_due || state.is_compiled => array.contiguous(),
                array => array,
            };
            let arrays: Vec<_> = inputs.iter().copied().map(read).collect();
            let compiled = if is_due { self.compile(store, state, &arrays) } else { None };
            let values = compiled.unwrap_or_else(|| {
                store.graph.count(Load { nodes: state.tape.steps, ..self.load });
                store.graph.replay(&state.tape, &arrays)
            });
            store.write_all(results, &values);
        })
    }
}

impl Drop for Taped {
    fn drop(&mut self) {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        if check_process().is_err() {
            return std::mem::forget(state);
        }
        let _alone = self.mlx.store.lock().unwrap_or_else(PoisonError::into_inner);
        drop(state);
    }
}
