//! Graphs: recording a thread's ops, and running them again.

use std::ffi::c_char;
use std::sync::Arc;

use once_cell::race::OnceBox;
use smallvec::SmallVec;

use super::guard::guard;
use super::handle::{Kind, table};
use super::objects::{self, InUse, TENSORS};
use super::{TENON_NEW, args, c_bool, tenon_graph, tenon_status, tenon_tensor};
use crate::dispatch::{self, Listening};
use crate::error::{Result, ensure, error};
use crate::graph::{Graph, Recorder};
use crate::sys::fork::CacheLock;
use crate::sys::{fallible, heap};
use crate::tensor::Tensor;

/// A flag of `tenon_graph_options`: run one job for each op, as recorded, with nothing fused or dropped.
pub const TENON_GRAPH_UNFUSED: u64 = 1;

/// The options of `tenon_graph_begin`.
#[repr(C)]
pub struct tenon_graph_options {
    pub struct_size: usize,
    /// `TENON_GRAPH_*` flags.
    pub flags: u64,
}

/// A recorder, which owns the handles that stand in for its inputs.
struct Inputs(Arc<Recorder>);

impl Drop for Inputs {
    fn drop(&mut self) {
        let stand_ins = std::mem::take(&mut *self.0.stand_ins.lock());
        stand_ins.into_iter().for_each(|(_, handle)| _ = TENSORS.remove(handle));
    }
}

pub(super) struct Entry {
    recording: CacheLock<Option<(Listening, Inputs)>>,
    fuses: bool,
    graph: OnceBox<Graph>,
}

table!(GRAPHS: Entry, Graph);

impl Entry {
    fn graph(&self) -> Result<&Graph> {
        self.graph.get().ok_or_else(|| error!(Argument, "graph is still recording; end it first"))
    }
}

type List<T> = SmallVec<[T; 8]>;

fn list<T>(count: usize, items: impl Iterator<Item = Result<T>>) -> Result<List<T>> {
    let mut list = List::new();
    heap::grown(list.try_reserve(count))?;
    items.into_iter().try_for_each(|item| item.map(|item| list.push(item))).map(|()| list)
}

unsafe fn pinned(name: &str, handles: *const tenon_tensor, count: usize) -> Result<List<InUse>> {
    let handles = args::values(&name["one of ".len()..], handles, count)?;
    list(count, handles.map(|handle| objects::tensor(name, handle)))
}

fn tensors(pinned: &[InUse]) -> Result<List<&Tensor>> {
    list(pinned.len(), pinned.iter().map(|x| Ok(&**x)))
}

/// Starts recording this thread's ops, which also run as always. The `inputs`, and the views that
/// are made of them from now on, are what a run replaces. They are distinct handles, and none is a
/// weak scalar. Any other tensor that the ops use is held by reference. Until `tenon_graph_end`,
/// this thread can't read a tensor's values or address: that is `TENON_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_begin(
    inputs: *const tenon_tensor,
    count: usize,
    options: *const tenon_graph_options,
    out: *mut tenon_graph,
) -> tenon_status {
    guard("graph_begin", || {
        let (out, flags) = (args::Out::new("out", out)?, args::options(options)?.flags);
        let unknown = flags & !TENON_GRAPH_UNFUSED;
        ensure!(unknown == 0, Argument, "flags has the unknown bits {unknown:#x}");
        Recorder::check_count("inputs", count)?;
        let (slot, recorder) = (GRAPHS.reserve()?, Inputs(Arc::default()));
        let listening = Listening::new(recorder.0.clone())?;
        dispatch::unheard(|| {
            let mut stand_ins = recorder.0.stand_ins.lock();
            fallible::reserve(&mut stand_ins, count)?;
            for handle in args::values("inputs", inputs, count)? {
                let stand_in = recorder.0.add_input(&*objects::tensor("one of inputs", handle)?)?;
                stand_ins.push((handle, TENSORS.reserve()?.fill(stand_in)));
            }
            stand_ins.sort_unstable();
            let is_distinct = stand_ins.windows(2).all(|pair| pair[0].0 != pair[1].0);
            ensure!(is_distinct, Argument, "inputs has a handle twice; tenon_view gives another");
            Ok(())
        })?;
        let recording = CacheLock::new(Some((listening, recorder)));
        out.set(slot.fill(Entry { recording, fuses: flags == 0, graph: OnceBox::new() }));
        Ok(())
    })
}

/// Ends the recording, on the thread that began it, and plans the runs. Each run gives what the
/// `outputs` hold now. If this fails, the graph is still recording.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_end(
    graph: tenon_graph,
    outputs: *const tenon_tensor,
    count: usize,
) -> tenon_status {
    guard("graph_end", || {
        let entry = GRAPHS.get("graph", graph)?;
        let mut recording = entry.recording.lock();
        let (listening, inputs) =
            recording.as_ref().ok_or_else(|| error!(Argument, "graph has been ended already"))?;
        ensure!(listening.is_to_this_thread(), Argument, "graph is recording another thread");
        Recorder::check_count("outputs", count)?;
        let outputs = pinned("one of outputs", outputs, count)?;
        let graph = Graph::new(&inputs.0, &tensors(&outputs)?, entry.fuses)?;
        _ = entry.graph.set(Box::new(graph));
        *recording = None;
        Ok(())
    })
}

/// Does what the recorded calls would do with these inputs, which have the shapes, dtypes and
/// backends of the recording's, and any strides. An element of `outputs` that is `TENON_NEW`
/// receives a new tensor, and any other is written into. If an op fails, there is no output, and the
/// writes before that op stay. Several threads may run one graph at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_run(
    graph: tenon_graph,
    inputs: *const tenon_tensor,
    input_count: usize,
    outputs: *mut tenon_tensor,
    output_count: usize,
) -> tenon_status {
    guard("graph_run", || {
        let entry = GRAPHS.get("graph", graph)?;
        let graph = entry.graph()?;
        graph.check_counts(input_count, output_count)?;
        let inputs = pinned("one of inputs", inputs, input_count)?;
        let destinations =
            args::values("outputs", outputs, output_count)?.map(|handle| match handle {
                TENON_NEW => Ok((Some(TENSORS.reserve()?), None)),
                _ => Ok((None, Some(objects::tensor("one of outputs", handle)?))),
            });
        let destinations = list(output_count, destinations)?;
        let into = list(output_count, destinations.iter().map(|it| Ok(it.1.as_deref())))?;
        let results = graph.run(&tensors(&inputs)?, &into)?;
        drop(into);
        for (i, ((slot, _), result)) in destinations.into_iter().zip(results).enumerate() {
            if let (Some(slot), Some(result)) = (slot, result) {
                outputs.add(i).write_unaligned(slot.fill(result));
            }
        }
        Ok(())
    })
}

/// Frees a graph, and lets go of the tensors that it holds. One that is recording is abandoned, from
/// any thread. 0 does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_graph_free(graph: tenon_graph) -> tenon_status {
    guard("graph_free", || GRAPHS.free("graph", graph))
}

/// Whether this thread is recording a graph. It can record only one at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_is_recording(out: *mut c_bool) -> tenon_status {
    guard("graph_is_recording", || args::answer(out, dispatch::listener().is_some().into()))
}

/// The steps of a run as text for people, with the ops that each has fused. `*size` includes the NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_summary(
    graph: tenon_graph,
    text: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> tenon_status {
    guard("graph_summary", || {
        args::answer_text(GRAPHS.get("graph", graph)?.graph()?.summary()?, text, capacity, size)
    })
}

/// As `tenon_graph_summary`, in the language of Graphviz, which `dot -Tsvg` draws.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_graph_picture(
    graph: tenon_graph,
    text: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> tenon_status {
    guard("graph_picture", || {
        args::answer_text(GRAPHS.get("graph", graph)?.graph()?.picture()?, text, capacity, size)
    })
}
