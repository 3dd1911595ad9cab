//! Dropping the jobs that repeat an earlier one, and those whose results nothing needs.

use std::collections::HashMap;

use super::trace::{MOST_KEPT_LONGER, Step, Trace, View, Work};
use crate::backend::Primitive;
use crate::error::Result;
use crate::sys::{fallible, heap};
use crate::tensor::{Layout, Scalar};

pub fn prune(mut trace: Trace) -> Result<Trace> {
    merge_repeats(&mut trace)?;
    drop_dead(&mut trace).map(|()| trace)
}

/// Has the readers of a repeated job's result read the first one's, which leaves the job dead.
fn merge_repeats(trace: &mut Trace) -> Result<()> {
    let memories = trace.is_outside.len();
    let (mut writes, mut versions) =
        (fallible::filled(0u32, memories)?, fallible::filled(0, memories)?);
    let mut is_output = fallible::filled(false, memories)?;
    trace.steps.iter().flat_map(|step| &step.results).for_each(|it| writes[it.memory] += 1);
    trace.outputs.iter().for_each(|it| is_output[it.memory] = true);
    let mut last_read = fallible::filled(0, trace.buffers.len())?;
    for (number, step) in trace.steps.iter().enumerate() {
        step.inputs.iter().for_each(|it| last_read[it.buffer] = number);
    }
    // The latest large buffers that a merge has kept past their last read, and until which step.
    let mut kept = Vec::<(usize, usize)>::new();

    let (mut seen, mut renamed) = (HashMap::new(), fallible::filled(None, trace.buffers.len())?);
    let rename = |view: &mut View, renamed: &[Option<usize>]| {
        if let Some(buffer) = renamed[view.buffer] {
            (view.buffer, view.memory) = (buffer, buffer);
        }
    };
    for number in 0..trace.steps.len() {
        trace.steps[number].inputs.iter_mut().for_each(|view| rename(view, &renamed));
        let step = &trace.steps[number];
        if let [result] = step.results[..]
            && writes[result.memory] == 1
            && trace.is_all_made(&result)
            && let Some(key) = key_of(trace, step, &versions)
        {
            heap::grown(seen.try_reserve(1))?;
            let earlier = seen.entry(key).or_insert(result.buffer);
            let first = *earlier;
            // Two outputs stay two tensors.
            let mut merges =
                first != result.buffer && !(is_output[first] && is_output[result.buffer]);
            if merges && !is_output[first] && last_read[first] < number && trace.is_large(first) {
                // This job would be dead, and so no reason to keep its inputs.
                let is_read = |it: &(usize, usize)| step.inputs.iter().any(|x| x.buffer == it.0);
                let rivals = kept.iter().filter(|it| it.1 > last_read[first] && !is_read(it));
                merges = rivals.count() < MOST_KEPT_LONGER;
                if merges {
                    kept.retain(|it| !is_read(it));
                    kept.push((first, number));
                    kept.drain(..kept.len().saturating_sub(MOST_KEPT_LONGER));
                } else {
                    *earlier = result.buffer;
                }
            }
            if merges {
                is_output[first] |= is_output[result.buffer];
                last_read[first] = last_read[first].max(last_read[result.buffer]);
                renamed[result.buffer] = Some(first);
            }
        }
        step.results.iter().for_each(|it| versions[it.memory] += 1);
    }
    trace.outputs.iter_mut().for_each(|view| rename(view, &renamed));
    Ok(())
}

/// What two jobs have in common if they give the same values. A fill is cheaper done again.
fn key_of(trace: &Trace, step: &Step, versions: &[u64]) -> Option<(String, Vec<u64>)> {
    let Work::Job(task) = &step.work else { return None };
    if trace.may_fail(step) || matches!(task.primitive, Primitive::Fill(_)) {
        return None;
    }
    let result = &step.results[0];
    let port = &trace.buffers[result.buffer].port;
    let mut key = vec![port.backend.0 as u64, port.dtype as u64];
    let add = |key: &mut Vec<u64>, layout: &Layout| {
        key.extend([layout.shape.len() as u64, layout.offset as u64]);
        key.extend(layout.axes().flat_map(|(size, stride)| [size as u64, stride as u64]));
    };
    add(&mut key, &result.layout);
    for input in &step.inputs {
        key.extend(match trace.weak(input) {
            None => [0, input.buffer as u64, versions[input.memory]],
            Some(Scalar::Float(value)) => [1, value.to_bits(), 0],
            Some(Scalar::Signed(value)) => [2, value as u64, 0],
            Some(Scalar::Unsigned(value)) => [3, value, 0],
            Some(Scalar::Bool(value)) => [4, value.into(), 0],
        });
        add(&mut key, &input.layout);
    }
    // Unlike `==`, the text tells 0 from -0.
    Some((format!("{:?}", task.primitive), key))
}

fn drop_dead(trace: &mut Trace) -> Result<()> {
    let mut is_live = fallible::copied(&trace.is_outside)?;
    trace.outputs.iter().for_each(|it| is_live[it.memory] = true);
    let mut is_kept = fallible::filled(false, trace.steps.len())?;
    for (step, is_kept) in trace.steps.iter().zip(&mut is_kept).rev() {
        let may_fail = trace.may_fail(step);
        *is_kept = may_fail || step.results.iter().any(|it| is_live[it.memory]);
        if *is_kept {
            // A job that fails leaves the earlier values to be seen.
            let replaced = step.results.iter().filter(|it| !may_fail && trace.is_all_made(it));
            replaced.for_each(|it| is_live[it.memory] = false);
            step.inputs.iter().for_each(|it| is_live[it.memory] = true);
        }
    }
    let mut is_kept = is_kept.into_iter();
    trace.steps.retain(|_| is_kept.next() == Some(true));
    Ok(())
}
