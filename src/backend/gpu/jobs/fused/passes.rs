//! The order of a program's nodes: the passes that a team makes over its row.
//!
//! A reduction is known only after a pass, so what uses it belongs to a later one. Results are stored
//! in the last pass, since they may be where the inputs are.

use crate::backend::program::{NodeId, Program, Source};

/// Each list is in the order of the nodes, and has only those with a value for each element.
pub struct Pass {
    pub computed: Vec<NodeId>,
    /// Those that it takes from an earlier pass, in registers.
    pub recalled: Vec<NodeId>,
}

pub struct Passes {
    /// For each node, how many passes must have ended before it can be computed.
    pub stages: Vec<usize>,
    pub passes: Vec<Pass>,
}

/// A number is neither for each element nor for each row: it is an argument.
pub fn is_per_element(program: &Program, id: NodeId) -> bool {
    let node = &program.nodes[id];
    !matches!(node.source, Source::Number(_)) && (program.axes == 0 || !node.is_per_row)
}

/// The results that have the domain's shape, or else the others: their places, and their nodes.
pub fn results(program: &Program, are_full: bool) -> impl Iterator<Item = (usize, NodeId)> {
    let all = program.results.iter().enumerate();
    all.filter(move |(_, result)| (result.1.layout.shape == program.shape) == are_full)
        .map(|(place, result)| (place, result.0))
}

impl Passes {
    /// Unless a thread `keeps` values from pass to pass, it reads and computes them again.
    pub fn new(program: &Program, keeps: bool) -> Self {
        let mut stages: Vec<usize> = Vec::new();
        for node in &program.nodes {
            let latest = node.source.operands().iter().map(|&id| stages[id]).max().unwrap_or(0);
            stages.push(latest + usize::from(matches!(node.source, Source::Reduce { .. })));
        }
        let stored = results(program, true).map(|(_, id)| stages[id] + 1);
        let count = stored.chain(stages.iter().copied()).max().unwrap_or(1);

        let mut all = Self { stages, passes: Vec::new() };
        let mut is_known = vec![false; program.nodes.len()];
        for number in 0..count {
            let mut is_needed = vec![false; program.nodes.len()];
            all.reductions(program, number).for_each(|(.., operand)| is_needed[operand] = true);
            if number + 1 == count {
                results(program, true).for_each(|(_, id)| is_needed[id] = true);
            }
            let (mut computed, mut recalled) = (Vec::new(), Vec::new());
            for id in (0..program.nodes.len()).rev().filter(|&id| is_per_element(program, id)) {
                if is_needed[id] && is_known[id] {
                    recalled.insert(0, id);
                } else if is_needed[id] {
                    computed.insert(0, id);
                    is_known[id] = keeps;
                    program.nodes[id].source.operands().iter().for_each(|&it| is_needed[it] = true);
                }
            }
            all.passes.push(Pass { computed, recalled });
        }
        all
    }

    /// Those that a pass makes, each with its operand.
    pub fn reductions(
        &self,
        program: &Program,
        pass: usize,
    ) -> impl Iterator<Item = (NodeId, NodeId)> {
        program.nodes.iter().enumerate().filter_map(move |(id, node)| match node.source {
            Source::Reduce { operand, .. } if self.stages[operand] == pass => Some((id, operand)),
            _ => None,
        })
    }

    /// Whether any pass after this one recalls the node.
    pub fn is_recalled_after(&self, pass: usize, id: NodeId) -> bool {
        self.passes[pass + 1..].iter().any(|later| later.recalled.contains(&id))
    }

    /// The nodes whose values are in registers as a pass ends.
    pub fn kept_after(&self, pass: usize) -> impl Iterator<Item = NodeId> {
        let computed = self.passes[..=pass].iter().flat_map(|it| it.computed.iter().copied());
        computed.filter(move |&id| self.is_recalled_after(pass, id))
    }
}
