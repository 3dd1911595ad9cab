//! Translates a graph's [`Program`] for the kernels' crate, which plans it and runs it.

use tenon_base::Strided;
use tenon_kernels::fused::{self, Plan};

use super::Cpu;
use crate::backend::program::{Node, Operand, Product, Source};
use crate::backend::{Fused, Program, reduction_of};
use crate::error::Result;
use crate::tensor::Tensor;

struct Planned {
    cpu: &'static Cpu,
    plan: Plan,
    product: Option<Product>,
}

pub fn fuse(cpu: &'static Cpu, program: &Program) -> Option<Box<dyn Fused>> {
    let operand = |&Operand { dtype, layout }| fused::Operand { dtype, layout };
    let product = program.product.clone();
    let own_inputs = product.as_ref().map_or(program.inputs.len(), |it| it.inputs.start);
    let of_product = program.nodes.iter().find(|node| node.source == Source::Product);
    let nodes = program.nodes.iter().map(|node| translated(cpu, program, node));
    let program = fused::Program {
        shape: program.shape,
        axes: program.axes,
        inputs: program.inputs[..own_inputs].iter().map(operand).collect(),
        product: of_product.zip(product.as_ref()).map(|(node, it)| (node.dtype, it.shape)),
        nodes: nodes.collect::<Option<_>>()?,
        results: program.results.iter().map(|(node, result)| (*node, operand(result))).collect(),
    };
    Some(Box::new(Planned { cpu, plan: Plan::new(&cpu.machine, &program)?, product }))
}

fn translated(cpu: &Cpu, program: &Program, node: &Node) -> Option<fused::Node> {
    let source = match node.source {
        Source::Input(input) => fused::Source::Input(input),
        Source::Number(number) => fused::Source::Number(number),
        Source::Product => fused::Source::Product,
        Source::Cast(x) => fused::Source::Cast(x),
        Source::Reduce { op, operand } => fused::Source::Reduce { op: reduction_of(op)?, operand },
        Source::Map { op, working, ref operands } => {
            let last = match program.nodes[*operands.last()?].source {
                Source::Number(number) => Some(number),
                _ => None,
            };
            let (name, kernel, operands) = match cpu.maps.small_power(op, working, last) {
                Some((name, kernel)) => (name, kernel, &[operands[0]; 2][..]),
                None => (op.name(), cpu.maps.kernel(op, working)?, &operands[..]),
            };
            fused::Source::Map { name, kernel: kernel.clone(), operands: operands.into() }
        }
    };
    Some(fused::Node { source, dtype: node.dtype })
}

impl Fused for Planned {
    fn run(&self, inputs: &[&Tensor], results: &[&Tensor]) -> Result<()> {
        let multiply = |result: &Strided| {
            let product = self.product.as_ref().expect("the plan has one");
            self.cpu.multiply(&product.primitive, &inputs[product.inputs.clone()], result)
        };
        self.plan.run(&self.cpu.machine, &|i| inputs[i], &|i| results[i], &multiply)
    }
}
