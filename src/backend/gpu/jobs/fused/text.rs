//! A program's nodes as C++, in the terms of `fused.cu`.
//!
//! Node 5 is the value `v5`, which is kept between passes in `k5` or made by the reduction `r5`.
//! Tensor 2 has the type `T2`, and its accesses are `t2`. Numbers are arguments, so programs that
//! differ only in them, or in their sizes, have the same text.

use std::fmt::Write;

use super::geometry::{Geometry, Spacing};
use super::passes::{Passes, is_per_element, results};
use crate::backend::Op;
use crate::backend::gpu::source::{MapKernel, map_kernel};
use crate::backend::program::{NodeId, Operand, Program, Source};
use crate::tensor::{DType, Scalar};

pub struct Text {
    /// Of the function `program`.
    body: String,
    /// The bits of the kernel's `numbers`.
    pub numbers: Vec<u64>,
}

struct Writer<'a> {
    program: &'a Program,
    geometry: &'a Geometry,
    passes: &'a Passes,
    text: Text,
}

macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        writeln!($writer.text.body, "{line}").expect("a string takes any text")
    }};
}

fn working(dtype: DType) -> String {
    format!("Working<{}>", dtype as i32)
}

impl Text {
    pub fn new(program: &Program, geometry: &Geometry, passes: &Passes) -> Self {
        let text = Self { body: String::new(), numbers: Vec::new() };
        let mut writer = Writer { program, geometry, passes, text };
        writer.row_nodes(0);
        for pass in 0..passes.passes.len() {
            writer.pass(pass);
            writer.row_nodes(pass + 1);
        }
        writer.row_results();
        writer.text
    }

    /// The whole function, for tensors that lie so.
    pub fn with_tensors(&self, tensors: impl Iterator<Item = (Operand, Spacing)>) -> String {
        let types = tensors.enumerate().map(|(number, (x, spacing))| {
            let spacing = match spacing {
                Spacing::Packed => "PACKED",
                Spacing::Repeated => "REPEATED",
                Spacing::Strided => "STRIDED",
            };
            format!("using T{number} = Access<{number}, {}, {spacing}>;\n", x.dtype as i32)
        });
        let (types, body) = (types.collect::<String>(), &self.body);
        format!("DEVICE void program(const Args &a, const Share &share) {{\n{types}{body}}}\n")
    }
}

impl Writer<'_> {
    /// A node's value in its own working type, or for a number, in one that holds it.
    fn value(&mut self, id: NodeId) -> String {
        match self.program.nodes[id].source {
            Source::Number(Scalar::Bool(value)) => self.number("i64", value.into()),
            Source::Number(Scalar::Signed(value)) => self.number("i64", value as u64),
            Source::Number(Scalar::Unsigned(value)) => self.number("u64", value),
            Source::Number(Scalar::Float(value)) => self.number("double", value.to_bits()),
            _ => format!("v{id}"),
        }
    }

    fn number(&mut self, of_type: &str, bits: u64) -> String {
        self.text.numbers.push(bits);
        let word = if of_type == "float" { "u32" } else { "u64" };
        format!("bit_cast<{of_type}>({word}(a.numbers[{}]))", self.text.numbers.len() - 1)
    }

    /// A node's value in the working type of `dtype`. The host converts numbers to floats, which
    /// would cost each thread as much as several ops.
    fn value_in(&mut self, id: NodeId, dtype: DType) -> String {
        let node = &self.program.nodes[id];
        let floats = match node.source {
            Source::Number(Scalar::Float(value)) => Some((value as f32, value)),
            Source::Number(value) => value.integer().map(|it| (it as f32, it as f64)),
            _ if node.dtype.working() == dtype.working() => return format!("v{id}"),
            _ => None,
        };
        match (floats, dtype.working()) {
            (Some((single, _)), DType::F32) => self.number("float", single.to_bits().into()),
            (Some((_, double)), DType::F64) => self.number("double", double.to_bits()),
            _ => format!("convert<{}>({})", working(dtype), self.value(id)),
        }
    }

    fn map(&mut self, op: Op, dtype: DType, operands: &[NodeId]) -> String {
        if let (Op::Pow, &[x, power]) = (op, operands)
            && let Source::Number(Scalar::Signed(2) | Scalar::Float(2.0)) =
                self.program.nodes[power].source
        {
            return self.map(Op::Mul, dtype, &[x, x]);
        }
        let value = |(place, &id): (usize, &NodeId)| {
            self.value_in(id, if op == Op::Where && place == 0 { DType::Bool } else { dtype })
        };
        let values: Vec<_> = operands.iter().enumerate().map(value).collect();
        let function = if map_kernel(op) == Some(MapKernel::Shared) { "cheap" } else { "costly" };
        format!("{function}<{}>({})", op as i32, values.join(", "))
    }

    fn define(&mut self, id: NodeId) {
        let node = &self.program.nodes[id];
        let dtype = node.dtype as i32;
        let value = match node.source {
            Source::Number(_) => return,
            Source::Input(tensor) if !is_per_element(self.program, id) => {
                format!("T{tensor}::get_row(a, share)")
            }
            Source::Input(tensor) => format!("t{tensor}[i].get(j)"),
            Source::Product => unreachable!("a product is declined"),
            Source::Cast(operand) => format!("rounded<{dtype}>({})", self.value(operand)),
            Source::Map { op, working, ref operands } => {
                format!("settled<{dtype}>({})", self.map(op, working, operands))
            }
            Source::Reduce { .. } => format!("settled<{dtype}>(r{id}.result(a))"),
        };
        emit!(self, "const auto v{id} = {value};");
    }

    fn row_nodes(&mut self, stage: usize) {
        for id in 0..self.program.nodes.len() {
            if self.passes.stages[id] == stage && !is_per_element(self.program, id) {
                self.define(id);
            }
        }
    }

    fn row_results(&mut self) {
        let stored: Vec<_> = results(self.program, false).collect();
        if !stored.is_empty() {
            emit!(self, "if (!stores_row(share)) return;");
        }
        for (place, id) in stored {
            let tensor = self.program.inputs.len() + place;
            emit!(self, "T{tensor}::put_row(a, share, {});", self.value(id));
        }
    }

    /// Declares what outlives a pass's rounds.
    fn declare(&mut self, kept: &[NodeId], reductions: &[(NodeId, NodeId)]) {
        let nodes = &self.program.nodes;
        for &id in kept {
            emit!(self, "{} k{id}[HELD][WIDTH];", working(nodes[id].dtype));
        }
        for &(id, operand) in reductions {
            if let Source::Reduce { op, .. } = nodes[id].source {
                let fold = if matches!(op, Op::Sum | Op::Mean) { "Sum" } else { "Extreme" };
                emit!(self, "{fold}<{}, {}> r{id};", op as i32, working(nodes[operand].dtype));
            }
        }
    }

    /// Opens the loop over a round's accesses, with the inputs fetched. All that come from memory are
    /// in flight together. Those in a cache are fetched as they are needed, which saves registers.
    fn fetch(&mut self, computed: &[NodeId]) {
        let read = |&id: &NodeId| match self.program.nodes[id].source {
            Source::Input(tensor) => Some(tensor),
            _ => None,
        };
        let mut tensors: Vec<_> = computed.iter().filter_map(read).collect();
        tensors.sort_unstable();
        tensors.dedup();
        for tensor in &tensors {
            emit!(self, "T{tensor} t{tensor}[HELD];");
        }
        for are_cached in [false, true] {
            emit!(self, "EACH_ACCESS {{");
            for tensor in tensors.iter().filter(|&&it| self.geometry.is_cached(it) == are_cached) {
                emit!(self, "t{tensor}[i].fetch(a, share, access);");
            }
            if !are_cached {
                emit!(self, "}}");
            }
        }
    }

    fn pass(&mut self, number: usize) {
        let (program, passes) = (self.program, self.passes);
        let pass = &passes.passes[number];
        let is_kept = |id: &NodeId| passes.is_recalled_after(number, *id);
        let kept: Vec<_> = pass.computed.iter().copied().filter(is_kept).collect();
        let reductions: Vec<_> = passes.reductions(program, number).collect();
        let stored: Vec<_> = results(program, true)
            .filter(|_| number + 1 == passes.passes.len())
            .map(|(place, id)| (program.inputs.len() + place, id))
            .collect();

        self.declare(&kept, &reductions);
        emit!(self, "EACH_ROUND {{");
        self.fetch(&pass.computed);
        stored.iter().for_each(|(tensor, _)| emit!(self, "T{tensor} t{tensor};"));
        emit!(self, "EACH_ELEMENT {{");
        pass.recalled.iter().for_each(|id| emit!(self, "const auto v{id} = k{id}[i][j];"));
        pass.computed.iter().for_each(|&id| self.define(id));
        kept.iter().for_each(|id| emit!(self, "k{id}[i][j] = v{id};"));
        reductions.iter().for_each(|&(id, of)| emit!(self, "r{id}.take({});", self.value(of)));
        stored.iter().for_each(|&(to, id)| emit!(self, "t{to}.set(j, {});", self.value(id)));
        emit!(self, "}}");
        stored.iter().for_each(|(tensor, _)| emit!(self, "t{tensor}.put(a, share, access);"));
        emit!(self, "}}");
        reductions.iter().for_each(|(id, _)| emit!(self, "r{id}.end_round();"));
        emit!(self, "}}");
        if !reductions.is_empty() {
            let folds: String = reductions.iter().map(|(id, _)| format!(", r{id}")).collect();
            emit!(self, "if (!join(a, share{folds})) return;");
        }
    }
}
