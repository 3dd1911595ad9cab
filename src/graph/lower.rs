//! Writing a group as the program that its backend is asked to fuse.

use smallvec::SmallVec;

use super::group::Group;
use super::trace::{Trace, View};
use crate::backend::program::{Node, NodeId, Operand, Product, Source};
use crate::backend::{Primitive, Program};

impl Group {
    /// The program, with the views of its inputs and those of its results.
    pub fn program(
        &self,
        trace: &Trace,
        is_needed: &dyn Fn(usize) -> bool,
    ) -> (Program, Vec<View>, SmallVec<[View; 1]>) {
        let (mut nodes, mut loads) = (Vec::new(), Vec::new());
        // For each access: the node that it holds now, or else its loads by elements and by rows.
        let mut held: Vec<(Option<NodeId>, [Option<NodeId>; 2])> =
            vec![Default::default(); self.accesses.len()];
        let dtype = |view: &View| trace.buffers[view.buffer].port.dtype;
        for member in &self.members {
            let step = &trace.steps[member.step];
            let primitive = step.work.primitive().expect("a member is a job");
            let by_rows = member.is_per_row && !matches!(primitive, Primitive::Reduce { .. });
            let mut add = |source, dtype, is_per_row| {
                nodes.push(Node { source, dtype, is_per_row });
                nodes.len() - 1
            };
            let is_product = self.product == Some(member.step);
            let mut operands = SmallVec::<[NodeId; 3]>::new();
            for (x, access) in step.inputs.iter().zip(&member.inputs).filter(|_| !is_product) {
                operands.push(match (access, trace.weak(x)) {
                    (Some(at), _) => held[*at].0.unwrap_or_else(|| {
                        *held[*at].1[usize::from(by_rows)].get_or_insert_with(|| {
                            loads.push(self.seen(&self.accesses[*at].view, by_rows));
                            add(Source::Input(loads.len() - 1), dtype(x), by_rows)
                        })
                    }),
                    (None, value) => {
                        add(Source::Number(value.expect("it is weak")), dtype(x), true)
                    }
                });
            }
            let source = match primitive {
                Primitive::Fill(value) => {
                    Source::Cast(add(Source::Number(value), value.dtype(), true))
                }
                Primitive::Cast => Source::Cast(operands[0]),
                Primitive::Map { op, working } => Source::Map { op, working, operands },
                Primitive::Reduce { op, .. } => {
                    let is_repeated =
                        member.inputs[0].is_some_and(|at| self.accesses[at].is_written_by_rows);
                    let (x, dtype) = (operands[0], dtype(&step.inputs[0]));
                    Source::Reduce {
                        op,
                        operand: if is_repeated { add(Source::Cast(x), dtype, false) } else { x },
                    }
                }
                _ => Source::Product,
            };
            held[member.result].0 = Some(add(source, dtype(&step.results[0]), member.is_per_row));
        }

        let stored = self.accesses.iter().zip(held).filter(|it| is_needed(it.0.view.memory));
        let stored = stored
            .filter_map(|(it, held)| Some((held.0?, self.seen(&it.view, it.is_written_by_rows))));
        let (mut stores, results): (Vec<_>, SmallVec<_>) = stored.unzip();
        let mut inputs = keep_used(&mut nodes, &mut stores, &loads);
        let uses_product = nodes.iter().any(|node| node.source == Source::Product);
        let product = self.product.filter(|_| uses_product).map(|number| {
            let (step, first) = (&trace.steps[number], inputs.len());
            inputs.extend(&step.inputs);
            let primitive = step.work.primitive().expect("it is a job");
            Product { primitive, inputs: first..inputs.len(), shape: step.results[0].layout.shape }
        });
        let operand = |view: &View| Operand { dtype: dtype(view), layout: view.layout };
        let program = Program {
            shape: self.shape,
            axes: self.axes,
            product,
            inputs: inputs.iter().map(operand).collect(),
            nodes,
            results: stores.into_iter().zip(results.iter().map(operand)).collect(),
        };
        (program, inputs, results)
    }

    /// The view as a program's operand for each element, or for each row.
    fn seen(&self, view: &View, by_rows: bool) -> View {
        let mut view = *view;
        for (axis, size) in view.layout.shape.iter_mut().enumerate() {
            if by_rows && self.axes >> axis & 1 == 1 {
                *size = 1;
            }
        }
        view
    }
}

/// Drops the nodes whose values a later write has replaced. Gives the loads that remain.
fn keep_used(nodes: &mut Vec<Node>, stores: &mut [NodeId], loads: &[View]) -> Vec<View> {
    let mut is_used = vec![false; nodes.len()];
    stores.iter().for_each(|&node| is_used[node] = true);
    for at in (0..nodes.len()).rev() {
        if is_used[at] {
            nodes[at].source.operands().iter().for_each(|&node| is_used[node] = true);
        }
    }
    let (mut places, mut kept, mut inputs) = (Vec::new(), 0, Vec::new());
    nodes.retain_mut(|node| {
        let is_used = is_used[places.len()];
        places.push(kept);
        node.source.operands_mut().iter_mut().for_each(|node| *node = places[*node]);
        if let (Source::Input(load), true) = (&mut node.source, is_used) {
            inputs.push(loads[std::mem::replace(load, inputs.len())]);
        }
        kept += usize::from(is_used);
        is_used
    });
    stores.iter_mut().for_each(|node| *node = places[*node]);
    inputs
}
