//! A plan for people: as text, and as a picture in Graphviz's language.
//!
//! Both hold only our own names and numbers, so nothing in them needs escaping.

use std::fmt::Arguments;

use super::plan::{Bound, Place, Plan, Step};
use super::recording::{Action, Port, Recording};
use super::trace::{BufferKind, Work};
use crate::error::{Result, listed};
use crate::registry::label;
use crate::schedule::{Account, Side};
use crate::sys::fallible;

/// There is an account if `auto` has a GPU to share the plan with.
pub type Show = fn(&Recording, &Plan, Option<&Account>) -> Result<Vec<u8>>;

#[derive(Default)]
struct Text(Vec<u8>);

impl Text {
    /// For `writeln!`.
    fn write_fmt(&mut self, text: Arguments) -> Result<()> {
        fallible::extend(&mut self.0, text.to_string().as_bytes())
    }
}

fn typed(Port { backend, dtype, shape }: &Port) -> String {
    format!("{dtype} {shape} on {}", label(*backend))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn ops(step: &Step) -> Vec<&'static str> {
    match &step.work {
        Work::Job(task) => vec![task.op.name()],
        Work::Call(call) => vec![call.name],
        Work::Fused(group) => group.ops.iter().map(|op| op.name()).collect(),
    }
}

/// A buffer's name, or a weak scalar's value.
fn name(plan: &Plan, bound: &Bound) -> String {
    use crate::tensor::Scalar::*;
    let weak = if let Place::Held(x) = &bound.place { x.weak() } else { None };
    match (weak, &plan.buffers[bound.buffer].kind) {
        (Some(Float(value)), _) => format!("{value:?}"),
        (Some(Signed(value)), _) => value.to_string(),
        (Some(Unsigned(value)), _) => value.to_string(),
        (Some(Bool(value)), _) => value.to_string(),
        (_, BufferKind::Input) => format!("input{}", bound.buffer),
        (_, BufferKind::Held(_)) => format!("held{}", bound.buffer),
        (_, BufferKind::Made | BufferKind::Returned) => format!("t{}", bound.buffer),
    }
}

/// What the step writes first, as it sees it.
fn written(plan: &Plan, step: &Step) -> String {
    let Some(result) = step.results.first() else { return "a check".into() };
    let mut port = plan.buffers[result.buffer].port;
    match &result.place {
        _ if port.dtype.is_quantized() => {}
        Place::Held(x) => port.shape = x.shape(),
        Place::Input(_, layout) | Place::Slot(_, layout) => port.shape = layout.shape,
    }
    typed(&port)
}

pub fn summary(recording: &Recording, plan: &Plan, account: Option<&Account>) -> Result<Vec<u8>> {
    let is_op = |step: &&super::recording::Step| !matches!(step.action, Action::Reshape);
    let groups = plan.steps.iter().filter(|step| matches!(step.work, Work::Fused(_)));
    let mut text = Text::default();
    writeln!(
        text,
        "{} recorded, run in {}, of which {} fused",
        counted(recording.steps.iter().filter(is_op).count(), "op"),
        counted(plan.steps.len(), "step"),
        groups.count()
    )?;
    for line in account.iter().flat_map(|it| it.lines()) {
        writeln!(text, "{line}")?;
    }
    for (i, port) in recording.inputs.iter().enumerate() {
        writeln!(text, "input{i}: {}", typed(port))?;
    }
    let names = |all: &[Bound]| listed(all.iter().map(|bound| name(plan, bound)));
    for (number, step) in plan.steps.iter().enumerate() {
        let (ops, inputs) = (listed(ops(step)), names(&step.inputs));
        let work = if let Work::Fused(_) = step.work { format!("fused[{ops}]") } else { ops };
        let results = names(&step.results) + if step.results.is_empty() { "" } else { " = " };
        writeln!(text, "step {number}: {results}{work}({inputs}): {}", written(plan, step))?;
        if let Some(entry) = account.and_then(|it| it.step(number)) {
            writeln!(text, "  {}; {}", entry.place, entry.costs)?;
        }
    }
    for (i, (output, (port, _))) in plan.outputs.iter().zip(&recording.outputs).enumerate() {
        writeln!(text, "output{i} = {}: {}", name(plan, output), typed(port))?;
    }
    Ok(text.0)
}

pub fn picture(recording: &Recording, plan: &Plan, account: Option<&Account>) -> Result<Vec<u8>> {
    const OPS_IN_A_LINE: usize = 6;
    let mut text = Text::default();
    writeln!(text, "digraph tenon {{\n  node [shape=box, fontname=\"sans-serif\"];")?;
    if let Some(lines) = account.map(Account::lines) {
        writeln!(text, "  label=\"{}\";", lines.join("\\n"))?;
    }
    // For each buffer, the node that has last written it.
    let mut writers = fallible::filled(None::<String>, plan.buffers.len())?;
    let edge = |text: &mut Text, writers: &mut [Option<String>], from: &Bound, to: &str| {
        if matches!(&from.place, Place::Held(x) if x.weak().is_some()) {
            return Ok(());
        }
        if writers[from.buffer].is_none() {
            let (name, about) = (name(plan, from), typed(&plan.buffers[from.buffer].port));
            writeln!(text, "  {name} [shape=ellipse, label=\"{name}\\n{about}\"];")?;
            writers[from.buffer] = Some(name);
        }
        writeln!(text, "  {} -> {to};", writers[from.buffer].as_deref().unwrap_or_default())
    };
    for (number, step) in plan.steps.iter().enumerate() {
        let (node, about) = (format!("step{number}"), written(plan, step));
        let lines: Vec<_> = ops(step).chunks(OPS_IN_A_LINE).map(listed).collect();
        let (title, style) = match step.work {
            Work::Fused(_) => (" (fused)", ", style=\"rounded,filled\", fillcolor=lightblue"),
            _ => ("", ""),
        };
        let ops = lines.join("\\n");
        let (about, style) = match account.and_then(|it| it.step(number)) {
            Some(it) => {
                let border =
                    if it.side == Side::Gpu { ", color=darkgreen, penwidth=3" } else { "" };
                (format!("{about}\\n{}\\n{}", it.place, it.costs), format!("{style}{border}"))
            }
            None => (about, style.into()),
        };
        writeln!(text, "  {node} [label=\"step {number}{title}\\n{ops}\\n{about}\"{style}];")?;
        step.inputs.iter().try_for_each(|input| edge(&mut text, &mut writers, input, &node))?;
        for result in &step.results {
            let is_ours = matches!(result.place, Place::Slot(..));
            if is_ours && writers[result.buffer].as_ref().is_some_and(|it| *it != node) {
                // It may write only a part, as a concat's steps do.
                edge(&mut text, &mut writers, result, &format!("{node} [style=dotted]"))?;
            } else if !is_ours {
                writeln!(text, "  {node} -> {} [style=dashed];", name(plan, result))?;
            }
            writers[result.buffer] = Some(node.clone());
        }
    }
    for (i, (output, (port, _))) in plan.outputs.iter().zip(&recording.outputs).enumerate() {
        let (node, about) = (format!("output{i}"), typed(port));
        writeln!(text, "  {node} [shape=ellipse, label=\"{node}\\n{about}\"];")?;
        edge(&mut text, &mut writers, output, &node)?;
    }
    writeln!(text, "}}").map(|()| text.0)
}
