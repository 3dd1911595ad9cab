//! Decisions in words, and as a trace.

use super::choices::Reason;
use super::log::{Decision, GraphRun, Record, Side, Timing};
use crate::error::{Result, listed};

/// What the layers above call each side.
pub type Names = [&'static str; 2];

pub fn because(reason: Reason) -> &'static str {
    match reason {
        Reason::NoGpu => "there is no GPU",
        Reason::Strategy => "the strategy says so",
        Reason::Cheapest => "it costs least there",
        Reason::Stayed => "moving its operands would not pay yet",
        Reason::Moved => "its operands had lost as much by staying as their move costs",
        Reason::Queue => "the GPU has much work queued",
        Reason::Unsupported => "the GPU can't run it",
        Reason::NoMemory => "the other side has no memory for it",
        Reason::Failure => "the GPU failed",
        Reason::Graph => "its graph as a whole costs least so",
    }
}

fn shapes(record: &Record) -> String {
    let mut shapes: Vec<_> = record.shapes().collect();
    let result = shapes.pop().unwrap_or_default();
    format!("({}) -> {} {result}", listed(shapes), record.decision.dtype)
}

pub fn in_words(record: &Record, names: Names) -> String {
    let decision = &record.decision;
    let (op, side) = (record.name(), names[decision.side as usize]);
    let mut text =
        format!("{op}{} on {side}, because {}", shapes(record), because(decision.reason));
    for (name, seconds) in names.iter().zip(decision.estimates) {
        if !seconds.is_nan() {
            text += &format!("; {name} estimated at {:.2} us", seconds * 1e6);
        }
    }
    if decision.moved > 0 {
        text += &format!("; moved {} bytes", decision.moved);
    }
    if let Some(timing) = decision.timing {
        text += &format!("; took {:.2} us", timing.seconds * 1e6);
    }
    text
}

fn span(process: u32, &Timing { start, seconds, thread }: &Timing) -> String {
    let [start, time] = [start, seconds.into()].map(|it| it * 1e6);
    format!(r#""pid":{process},"tid":{thread},"ts":{start:.3},"dur":{time:.3}"#)
}

/// Chrome's trace format, with a process for each side and a track for each host thread. Only
/// decisions that were timed are in it. The runs of graphs have a process of their own.
/// Every string is our own, and none needs escaping.
pub fn write_trace(
    records: impl Iterator<Item = Record>,
    runs: &[GraphRun],
    names: Names,
    write: &mut dyn FnMut(&str) -> Result<()>,
) -> Result<()> {
    let [cpu, gpu] = Side::BOTH.map(|side| {
        let (process, name) = (side as u32 + 1, names[side as usize]);
        format!(r#"{{"ph":"M","name":"process_name","pid":{process},"args":{{"name":"{name}"}}}}"#)
    });
    write(&format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{cpu},\n{gpu}"))?;
    for record in records {
        let Decision { side, reason, estimates, moved, timing, .. } = record.decision;
        let Some(timing) = timing else { continue };
        let (name, process) = (record.name(), side as u32 + 1);
        let category = if record.group.is_some() { "group" } else { "op" };
        // JSON has no infinity, which is the estimate for a GPU that could not be measured.
        let estimate = f64::from(estimates[side as usize].min(f32::MAX)) * 1e6;
        let (shapes, reason) = (shapes(&record), because(reason));
        let span = span(process, &timing);
        let why =
            format!(r#""reason":"{reason}","estimate_us":{estimate:.3},"bytes_moved":{moved}"#);
        let details = format!(r#""args":{{"shapes":"{shapes}",{why}}}"#);
        write(",\n")?;
        write(&format!(r#"{{"ph":"X","cat":"{category}","name":"{name}",{span},{details}}}"#))?;
    }
    if !runs.is_empty() {
        write(",\n")?;
        write(r#"{"ph":"M","name":"process_name","pid":3,"args":{"name":"graphs"}}"#)?;
    }
    for GraphRun { timing, ops, .. } in runs {
        let span = span(3, timing);
        write(",\n")?;
        write(&format!(r#"{{"ph":"X","cat":"graph","name":"graph of {ops} ops",{span}}}"#))?;
    }
    write("\n]}\n")
}
