//! Running a fused group: whole on the side that is chosen, or there as its jobs.

use once_cell::race::OnceBox;

use super::Auto;
use super::group::Group;
use super::needs::ForEach;
use super::order::Ordered;
use super::task::{Action, Task};
use crate::backend::program::{NodeId, Operand, Product, Source};
use crate::backend::{Backend, Fused, Job, Primitive, Program};
use crate::error::Result;
use crate::tensor::{Layout, Residence, Tensor};

pub struct Scheduled {
    auto: &'static Auto,
    group: Group,
    /// What follows its product, for a side that fuses nothing onto one.
    rest: OnceBox<Scheduled>,
}

impl Fused for Scheduled {
    fn run(&self, inputs: &[&Tensor], results: &[&Tensor]) -> Result<()> {
        let mut written = ForEach::from_slice(results);
        if self.auto.device.is_some() {
            written.sort_unstable_by_key(|x| &raw const *x.storage());
            written.dedup_by_key(|x| &raw const *x.storage());
        }
        let task = Task { action: Action::Group(&self.group), inputs, results, written: &written };
        let Some(order) = self.auto.place(task)? else { return Ok(()) };
        let _ordered = Ordered::new(Some(order));
        let Some(product) = &self.group.program.product else {
            return self.run_jobs(inputs, results);
        };
        self.run_in_two(product, inputs, results)
    }
}

/// For each node, the last that uses it. A node that is stored is used after all of them.
fn last_uses(program: &Program) -> Vec<NodeId> {
    let mut last = vec![0; program.nodes.len()];
    for (id, node) in program.nodes.iter().enumerate() {
        node.source.operands().iter().for_each(|&operand| last[operand] = id);
    }
    program.results.iter().for_each(|&(id, _)| last[id] = usize::MAX);
    last
}

/// What follows the product of `program`, whose result is now the last input.
fn after_product(program: &Program) -> Program {
    let mut rest = program.clone();
    let place = rest.product.take().expect("it has one").inputs.start;
    rest.inputs.truncate(place);
    for node in rest.nodes.iter_mut().filter(|node| node.source == Source::Product) {
        node.source = Source::Input(place);
        rest.inputs.push(Operand { dtype: node.dtype, layout: Layout::dense(program.shape) });
    }
    rest
}

impl Scheduled {
    pub fn new(auto: &'static Auto, group: Group) -> Self {
        Self { auto, group, rest: OnceBox::new() }
    }

    /// The product as a job, and then the rest as a group.
    fn run_in_two(&self, product: &Product, inputs: &[&Tensor], results: &[&Tensor]) -> Result<()> {
        let (auto, program) = (self.auto, &self.group.program);
        let prepare = || Group::new(&after_product(program), auto.cpu, self.group.gpu);
        let rest =
            self.rest.get_or_try_init(|| prepare().map(|it| Box::new(Self::new(auto, it))))?;
        let (plain, factors) = inputs.split_at(product.inputs.start);
        let dtype = rest.group.program.inputs[plain.len()].dtype;
        let whole = Tensor::allocate(auto, dtype, &product.shape)?;
        auto.execute(Job::new(&product.primitive, factors, &[&whole]))?;
        let whole = whole.view(Layout::dense(program.shape));
        rest.run(&plain.iter().copied().chain([&whole]).collect::<ForEach<_>>(), results)
    }

    /// A result that the host can see is written only after every node has been computed, since it
    /// may be an input, and a job may fail.
    #[cold]
    fn run_jobs(&self, inputs: &[&Tensor], results: &[&Tensor]) -> Result<()> {
        let (auto, program) = (self.auto, &self.group.program);
        let run = |primitive, inputs: &[&Tensor], result: Tensor| {
            auto.execute(Job::new(&primitive, inputs, &[&result])).map(|()| result)
        };
        let stores = || program.results.iter().map(|stored| stored.0).zip(results.iter().copied());
        let (last_uses, row_shape) = (last_uses(program), program.row_shape());
        let mut values: Vec<Option<Tensor>> = Vec::with_capacity(program.nodes.len());
        for (id, node) in program.nodes.iter().enumerate() {
            let shape = if node.is_per_row { &row_shape } else { &program.shape };
            let is_its_place = |&(stored, x): &(NodeId, &Tensor)| {
                let is_unseen = !x.storage().residence.has(Residence::WRITTEN);
                stored == id && x.layout().shape == *shape && is_unseen
            };
            let room = || match stores().find(is_its_place) {
                Some((_, result)) => Ok(result.clone()),
                None => Tensor::allocate(auto, node.dtype, shape),
            };
            let used = node.source.operands();
            let known = |&id: &NodeId| values[id].as_ref().expect("this node uses it");
            let x: ForEach<_> = used.iter().map(known).collect();
            let value = match node.source {
                Source::Input(number) if last_uses[id] != usize::MAX => inputs[number].clone(),
                Source::Input(number) => run(Primitive::Cast, &[inputs[number]], room()?)?,
                Source::Number(value) => Tensor::of_scalar(auto.cpu, value)?,
                Source::Product => unreachable!("it has been taken out"),
                Source::Cast(_) => run(Primitive::Cast, &x, room()?)?,
                Source::Map { op, working, .. } => {
                    run(Primitive::Map { op, working }, &x, room()?)?
                }
                Source::Reduce { op, .. } => {
                    run(Primitive::Reduce { op, axes: program.axes }, &x, room()?)?
                }
            };
            drop(x);
            values.push(Some(value));
            used.iter().filter(|&&it| last_uses[it] == id).for_each(|&it| values[it] = None);
        }
        for (id, result) in stores() {
            let value = values[id].as_ref().expect("it is stored");
            if !value.is_same_view(result) {
                run(Primitive::Cast, &[value], result.clone())?;
            }
        }
        Ok(())
    }
}
