//! Lowers a program's nodes to *values*, each of which one kernel or one instruction of a chain
//! makes, with every conversion and every staging copy spelt out.
//!
//! A node may be held in another dtype than its own, if that converts to any other as its own would.
//! So a 16-bit float stays in f32, and a comparison of floats stays a float of 1 or 0.

use tenon_base::attributes::Reduction;
use tenon_base::{DType, Dims, Scalar};

use super::chain::{Code, has_chains};
use super::tiling::{Axes, Kept};
use super::{Operand, Program, Source};
use crate::copy::copy;
use crate::elementwise::{self, InPlace, Kernel};
use crate::grid::{Grid, SINGLE};
use crate::tier::Tier;

pub type ValueId = usize;

/// How often a value changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Once,
    Row,
    Element,
}

#[derive(Clone)]
pub enum Kind {
    /// The memory of an input or of the product.
    Operand(usize),
    Constant(u64),
    /// Converts, gathers or repeats.
    Copy,
    Kernel(Kernel),
    /// An instruction of a chain, in its form for blocks. Its first operand is the accumulator.
    Chained(Code),
    Function(InPlace, f32),
    /// Adds to the totals with this number, and has no value itself.
    Fold(usize),
    Finish(usize),
    /// Writes an operand. It is `Chained` if a chain can do that.
    Result {
        operand: usize,
        is_chained: bool,
    },
}

#[derive(Clone)]
pub struct Value {
    pub kind: Kind,
    pub dtype: DType,
    pub level: Level,
    pub from: Dims<ValueId>,
    /// Values are made phase by phase: 0 is once, odd ones are for rows, and the rest for elements.
    pub phase: usize,
}

pub struct Values<'a> {
    pub all: Vec<Value>,
    pub reductions: Vec<Reduction>,
    pub axes: &'a Axes,
    pub tier: Tier,
    /// Each value that has been copied, and its copy.
    copies: Vec<(ValueId, ValueId)>,
}

impl<'a> Values<'a> {
    pub fn new(
        tier: Tier,
        program: &Program,
        operands: &[Operand],
        axes: &'a Axes,
    ) -> Option<Self> {
        let mut values =
            Self { all: Vec::new(), reductions: Vec::new(), axes, tier, copies: Vec::new() };
        let first_result = operands.len() - program.results.len();
        let mut held = Vec::<ValueId>::with_capacity(program.nodes.len());
        for node in &program.nodes {
            let value = match &node.source {
                &Source::Input(input) => values.operand(input, node.dtype),
                Source::Product => values.operand(program.inputs.len(), node.dtype),
                &Source::Number(number) => values.number(number),
                &Source::Cast(x) => values.converted(held[x], node.dtype),
                Source::Map { name, kernel, operands } => {
                    let nodes = operands.iter().map(|&x| (held[x], program.nodes[x].dtype));
                    values.map(name, kernel, &nodes.collect::<Vec<_>>(), node.dtype)
                }
                &Source::Reduce { op, operand } => {
                    let working =
                        Some(program.nodes[operand].dtype.working()).filter(|it| it.is_float())?;
                    let is_known = matches!(
                        op,
                        Reduction::Sum | Reduction::Mean | Reduction::Max | Reduction::Min
                    );
                    (is_known && node.dtype.is_float())
                        .then(|| values.reduce(op, held[operand], working, node.dtype))?
                }
            };
            held.push(value);
        }

        // A result may be the same memory as inputs, so it is written once they have all been read.
        let sources: Vec<_> = (program.results.iter().zip(&operands[first_result..]))
            .map(|(&(node, _), result)| {
                let is_per_row = result.layout.shape != program.shape;
                (held[node], if is_per_row { Level::Row } else { Level::Element })
            })
            .map(|(value, level)| match values.all[value].kind {
                Kind::Operand(_) => (values.copy(value, values.all[value].dtype, level), level),
                _ => (value, level),
            })
            .collect();
        let of_elements = values.all.iter().filter(|value| value.level == Level::Element);
        let last_phase = of_elements.map(|value| value.phase).max().unwrap_or(0);
        for (operand, (value, level)) in (first_result..).zip(sources) {
            let dtype = operands[operand].dtype;
            let is_chained = has_chains(tier)
                && level == Level::Element
                && values.all[value].dtype == dtype
                && dtype.is_float()
                && dtype.working() == dtype
                && values.all[value].level == level
                && values.is_direct(operand);
            let result = values.push(Kind::Result { operand, is_chained }, dtype, level, &[value]);
            let earliest = if level == Level::Row { last_phase | 1 } else { last_phase };
            values.all[result].phase = values.all[result].phase.max(earliest);
        }
        Some(values)
    }

    fn push(&mut self, kind: Kind, dtype: DType, level: Level, from: &[ValueId]) -> ValueId {
        let after = from.iter().map(|&x| self.all[x].phase).max().unwrap_or(0);
        let phase = match level {
            Level::Once => 0,
            Level::Row => after | 1,
            Level::Element => after.max(1).next_multiple_of(2),
        };
        self.all.push(Value { kind, dtype, level, from: from.into(), phase });
        self.all.len() - 1
    }

    fn operand(&mut self, operand: usize, dtype: DType) -> ValueId {
        let level = match self.axes.changes(operand) {
            [_, true] => Level::Element,
            [true, false] => Level::Row,
            [false, false] => Level::Once,
        };
        let value = self.push(Kind::Operand(operand), dtype, level, &[]);
        if level == Level::Element { value } else { self.copy(value, dtype, level) }
    }

    fn number(&mut self, number: Scalar) -> ValueId {
        let mut bytes = [0; 8];
        number.store(&mut bytes[..number.dtype().item_bytes()]);
        self.push(Kind::Constant(u64::from_ne_bytes(bytes)), number.dtype(), Level::Once, &[])
    }

    fn float(&mut self, number: f64, dtype: DType) -> ValueId {
        let value = self.number(Scalar::Float(number));
        self.converted(value, dtype)
    }

    fn copy(&mut self, x: ValueId, dtype: DType, level: Level) -> ValueId {
        let fits = |it: &Value| it.dtype == dtype && it.level == level;
        if let Some(&(_, copy)) = self.copies.iter().find(|it| it.0 == x && fits(&self.all[it.1])) {
            return copy;
        }
        let value = match self.all[x].kind {
            Kind::Constant(mut bits) if level == Level::Once => {
                let mut converted = 0u64;
                // SAFETY: a u64 has the room and the alignment for any item.
                let grid = |bits: &mut u64, dtype| unsafe {
                    Grid::raw(std::ptr::from_mut(bits).cast(), dtype, SINGLE, SINGLE)
                };
                copy(self.tier, grid(&mut bits, self.all[x].dtype), grid(&mut converted, dtype));
                self.push(Kind::Constant(converted), dtype, level, &[])
            }
            _ => self.push(Kind::Copy, dtype, level, &[x]),
        };
        self.copies.push((x, value));
        value
    }

    fn converted(&mut self, x: ValueId, dtype: DType) -> ValueId {
        if self.all[x].dtype == dtype { x } else { self.copy(x, dtype, self.all[x].level) }
    }

    /// Whether kernels can use an operand's tiles where they lie.
    fn is_direct(&self, operand: usize) -> bool {
        let [rows, cols] = &self.axes.tile;
        cols.strides[operand] == 1
            && (!self.axes.is_flat || rows.strides[operand] == cols.size as isize)
    }

    /// Whether a chain at `level` takes `x` as a number for each of the rows that it runs on.
    pub fn is_number(&self, x: ValueId, level: Level) -> bool {
        match self.all[x].level {
            Level::Once => true,
            Level::Row if level == Level::Element => self.axes.kept != Kept::Cols,
            _ => false,
        }
    }

    /// `x` in `dtype`, with rows that are slices at `level`.
    fn as_slices(&mut self, x: ValueId, dtype: DType, level: Level) -> ValueId {
        let x = self.converted(x, dtype);
        let is_ready = match self.all[x].kind {
            Kind::Operand(operand) => self.is_direct(operand),
            _ if self.all[x].level == level => true,
            _ => !self.is_number(x, level) && !self.axes.is_flat,
        };
        if is_ready { x } else { self.copy(x, dtype, level) }
    }

    fn for_chain(&mut self, x: ValueId, dtype: DType, level: Level) -> ValueId {
        let fits = self.all[x].level == Level::Once
            || !self.axes.is_flat
            || self.axes.kept == Kept::Neither;
        if self.is_number(x, level) && fits {
            self.converted(x, dtype)
        } else {
            self.as_slices(x, dtype, level)
        }
    }

    fn highest(&self, values: impl Iterator<Item = ValueId>) -> Level {
        values.map(|x| self.all[x].level).max().unwrap_or(Level::Once)
    }

    fn in_chain(&mut self, kind: Kind, dtype: DType, from: &[ValueId]) -> ValueId {
        let level = self.highest(from.iter().copied());
        let from: Dims<_> = from.iter().map(|&x| self.for_chain(x, dtype, level)).collect();
        self.push(kind, dtype, level, &from)
    }

    /// Each operand comes with the dtype of its node.
    fn map(
        &mut self,
        name: &str,
        kernel: &Kernel,
        operands: &[(ValueId, DType)],
        dtype: DType,
    ) -> ValueId {
        let value = self.chained(name, kernel, operands).unwrap_or_else(|| {
            let level = self.highest(operands.iter().map(|x| x.0));
            let staged = |(x, dtype): (&(ValueId, DType), DType)| self.as_slices(x.0, dtype, level);
            let from: Dims<_> = operands.iter().zip(kernel.inputs).map(staged).collect();
            self.push(Kind::Kernel(kernel.clone()), kernel.output, level, &from)
        });
        let stands_in =
            kernel.output == dtype || dtype.is_float() && kernel.output == dtype.working();
        if stands_in { value } else { self.converted(value, dtype) }
    }

    fn chained(
        &mut self,
        name: &str,
        kernel: &Kernel,
        operands: &[(ValueId, DType)],
    ) -> Option<ValueId> {
        use Code::*;
        let is_flag =
            |&(x, dtype): &(ValueId, DType)| dtype == DType::Bool && self.all[x].dtype.is_float();
        let are_flags = matches!(name, "and" | "or" | "not") && operands.iter().all(is_flag);
        let starts_with_flag = is_flag(&operands[0]);
        let dtype = if are_flags { self.all[operands[0].0].dtype } else { kernel.inputs[1] };
        if !dtype.is_float() || !has_chains(self.tier) {
            return None;
        }
        let x: Dims<_> = operands.iter().map(|x| x.0).collect();
        if let Some(function) = kernel.in_place {
            return Some(self.in_chain(Kind::Function(function, kernel.nanos), dtype, &x));
        }
        let op = |values: &mut Self, code, from: &[ValueId]| {
            values.in_chain(Kind::Chained(code), dtype, from)
        };
        let with = |values: &mut Self, code, x, number| {
            let number = values.float(number, dtype);
            op(values, code, &[x, number])
        };
        let code = match name {
            "mul" if x[0] == x[1] => return Some(op(self, Square, &x[..1])),
            "cube" => {
                let square = op(self, Square, &x[..1]);
                return Some(op(self, Mul, &[square, x[0]]));
            }
            "add" => Add,
            "sub" => Sub,
            "mul" | "and" => Mul,
            "div" => Div,
            "maximum" | "or" => Max,
            "minimum" => Min,
            "lt" => Less,
            "le" => AtMost,
            "gt" => More,
            "ge" => AtLeast,
            "eq" => Equal,
            "neg" => Neg,
            "abs" => Abs,
            "sqrt" => Sqrt,
            "not" => return Some(with(self, Rest, x[0], 1.0)),
            "relu" => Relu,
            "ne" | "rsqrt" => {
                let (first, second) = if name == "ne" { (Equal, Rest) } else { (Sqrt, Over) };
                let value = op(self, first, &x);
                return Some(with(self, second, value, 1.0));
            }
            "clamp" => {
                let raised = op(self, Max, &x[..2]);
                return Some(op(self, Min, &[raised, x[2]]));
            }
            "where" => {
                let keep = if starts_with_flag { x[0] } else { self.converted(x[0], DType::Bool) };
                return Some(op(self, Choose, &[keep, x[1], x[2]]));
            }
            _ => return None,
        };
        Some(op(self, code, &x))
    }

    fn reduce(&mut self, op: Reduction, x: ValueId, working: DType, dtype: DType) -> ValueId {
        if op == Reduction::Min {
            // That spares a third of the folds' code.
            let negated = |values: &mut Self, x| {
                let kernel = elementwise::find("neg", working).expect("floats have it");
                values.map("neg", &kernel, &[(x, working)], working)
            };
            let terms = negated(self, x);
            let largest = self.reduce(Reduction::Max, terms, working, working);
            let least = negated(self, largest);
            return self.converted(least, dtype.working());
        }
        let (terms, number) = (self.as_slices(x, working, Level::Element), self.reductions.len());
        self.reductions.push(op);
        let fold = self.push(Kind::Fold(number), working, Level::Element, &[terms]);
        self.push(Kind::Finish(number), dtype.working(), Level::Row, &[fold])
    }
}
