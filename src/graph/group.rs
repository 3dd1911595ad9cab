//! Steps that can be one pass over memory: a group, and when two may join.
//!
//! A group sees every view as one of its domain. It is sound as long as memory that it writes is only
//! ever reached through one such view, for then each element depends on no other but through a
//! reduction.

use smallvec::SmallVec;

use super::trace::{Step, Trace, View};
use crate::backend::program::{MAX_NODES, MAX_OPERANDS, MAX_REDUCTIONS, MAX_REUSED_ROW};
use crate::backend::{Op, Primitive};
use crate::tensor::{BackendId, Dims, Layout, Shape};

/// A view that a group reads or writes.
#[derive(Clone, Copy)]
pub struct Access {
    /// It has the domain's shape, unless it is `for_product`.
    pub view: View,
    pub is_written: bool,
    /// Whether its values from before the group are read.
    pub is_loaded: bool,
    for_product: bool,
    is_read_by_elements: bool,
    pub is_written_by_rows: bool,
}

#[derive(Clone)]
pub struct Member {
    pub step: usize,
    /// Places in [`Group::accesses`]. A weak scalar has none.
    pub inputs: SmallVec<[Option<usize>; 3]>,
    pub result: usize,
    pub is_per_row: bool,
}

#[derive(Clone)]
pub struct Group {
    pub backend: BackendId,
    pub shape: Shape,
    pub axes: u32,
    pub members: Vec<Member>,
    pub accesses: Vec<Access>,
    /// At most this many, apart from its inputs.
    nodes: usize,
    reductions: usize,
    /// The step of its product.
    pub product: Option<usize>,
}

/// Without its axes of size 1, unless it has no other.
fn squeezed(layout: &Layout, domain: &Shape) -> Layout {
    let kept: Dims<usize> = (0..domain.len()).filter(|&axis| domain[axis] != 1).collect();
    let layout = layout.permuted(&kept);
    if kept.is_empty() { layout.with_unit_axis(0) } else { layout }
}

/// The axes from the longest stride to the shortest, if the layout is dense in that order.
fn dense_order(layout: &Layout) -> Option<Dims<usize>> {
    let mut order: Dims<usize> = (0..layout.shape.len()).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(layout.strides[axis]));
    layout.permuted(&order).is_dense().then_some(order)
}

impl Group {
    /// `None` if the step can't be fused.
    pub fn of(trace: &Trace, number: usize) -> Option<Self> {
        let step @ Step { inputs, results, .. } = &trace.steps[number];
        let (primitive, result) = (step.work.primitive()?, results[0]);
        let dtype = |view: &View| trace.buffers[view.buffer].port.dtype;
        let is_plain = |x: &View| trace.weak(x).is_none() && x.layout.count() > 0;
        let is_product = matches!(primitive, Primitive::Matmul | Primitive::Linear);
        let (domain, axes) = match primitive {
            _ if is_product => {
                let is_apart = inputs.iter().all(|x| is_plain(x) && x.memory != result.memory);
                is_apart.then_some((result.layout.shape, 0))?
            }
            _ if inputs.iter().chain(results).any(|x| dtype(x).is_quantized()) => return None,
            Primitive::Fill(_) | Primitive::Cast | Primitive::Map { .. } => {
                (result.layout.shape, 0)
            }
            Primitive::Reduce { op: Op::Sum | Op::Mean | Op::Max | Op::Min, axes } => {
                let (x, domain) = (&inputs[0], inputs[0].layout.shape);
                let kept = (0..domain.len()).filter(|&axis| domain[axis] != 1).enumerate();
                let axes: u32 = kept.map(|(place, axis)| (axes >> axis & 1) << place).sum();
                (axes != 0 && is_plain(x) && dtype(x).is_float()).then_some((domain, axes))?
            }
            _ => return None,
        };
        let spread = |view: &View| {
            let layout = view.layout.broadcast(&domain).expect("the op has checked it");
            View { layout: squeezed(&layout, &domain), ..*view }
        };
        let written = Access {
            view: spread(&result),
            is_written: true,
            is_loaded: false,
            for_product: false,
            is_read_by_elements: false,
            is_written_by_rows: axes != 0,
        };
        // A fill is a number and a cast, and a reduction may need a cast before it.
        let own_nodes =
            if matches!(primitive, Primitive::Map { .. } | Primitive::Cast) { 1 } else { 2 };
        let mut group = Self {
            backend: trace.buffers[result.buffer].port.backend,
            shape: written.view.layout.shape,
            axes,
            members: Vec::new(),
            accesses: Vec::new(),
            nodes: own_nodes + inputs.iter().filter(|x| trace.weak(x).is_some()).count(),
            reductions: usize::from(axes != 0),
            product: is_product.then_some(number),
        };
        let read = |x: &View| {
            trace.weak(x).is_none().then(|| {
                group.add(Access {
                    view: if is_product { *x } else { spread(x) },
                    is_written: false,
                    is_loaded: true,
                    for_product: is_product,
                    is_read_by_elements: true,
                    is_written_by_rows: false,
                })
            })
        };
        let inputs = inputs.iter().map(read).collect();
        let result = group.add(written);
        group.members.push(Member { step: number, inputs, result, is_per_row: axes != 0 });
        Some(group)
    }

    pub fn is_product(&self) -> bool {
        self.product.is_some()
    }

    /// Its steps, in an order in which they can run as jobs.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = usize> {
        self.members.iter().map(|member| member.step)
    }

    /// Gives its place. It comes after the accesses so far.
    fn add(&mut self, access: Access) -> usize {
        let found = self.accesses.iter().rposition(|it| it.is_same(&access));
        let Some(at) = found else {
            self.accesses.push(access);
            return self.accesses.len() - 1;
        };
        self.accesses[at] = self.accesses[at].then(&access);
        at
    }

    /// Whether both read all of one view, so that joining them saves a pass.
    pub fn shares_input(&self, other: &Self) -> bool {
        let is_full = |it: &&Access| !it.for_product && !it.view.layout.strides.contains(&0);
        let is_ours = |access: &Access| self.accesses.iter().any(|it| it.is_same(access));
        !self.is_product()
            && !other.is_product()
            && other.accesses.iter().filter(is_full).any(is_ours)
    }

    /// Takes in `later`, if the two can be one program. `is_needed` says whether a later step, or
    /// the host, may read a memory.
    pub fn absorb(&mut self, later: &Self, is_needed: &dyn Fn(usize) -> bool) -> bool {
        let has_room = self.nodes + later.nodes + 2 * MAX_OPERANDS <= MAX_NODES
            && self.reductions + later.reductions <= MAX_REDUCTIONS;
        let products = usize::from(self.is_product()) + usize::from(later.is_product());
        let reduces = self.axes | later.axes != 0;
        if !has_room || self.backend != later.backend || products + usize::from(reduces) > 1 {
            return false;
        }
        if self.join(later, is_needed) {
            return true;
        }
        if let Some(lifted) = later.as_rows_of(self) {
            return self.join(&lifted, is_needed);
        }
        let Some(mut turned) = self.as_seen_by(later) else { return false };
        turned.join(later, is_needed).then(|| *self = turned).is_some()
    }

    fn join(&mut self, later: &Self, is_needed: &dyn Fn(usize) -> bool) -> bool {
        let axes = self.axes | later.axes;
        if self.shape != later.shape
            || [self.axes, later.axes].iter().any(|it| ![0, axes].contains(it))
        {
            return false;
        }
        let first = (axes.trailing_zeros() as usize).min(self.shape.len());
        let may_reuse_rows = axes.count_ones() as usize == self.shape.len() - first
            && self.shape[first..].iter().product::<usize>() <= MAX_REUSED_ROW;
        let operands = |it: &Access| {
            // One that is read by rows and by elements is loaded twice.
            let loads = if axes != 0 && it.view.layout.strides.contains(&0) { 2 } else { 1 };
            usize::from(it.is_loaded) * loads
                + usize::from(it.is_written && is_needed(it.view.memory))
        };
        let mut count: usize = self.accesses.iter().map(operands).sum();
        for access in &later.accesses {
            let mut joint = *access;
            for own in self.accesses.iter().filter(|it| it.view.memory == access.view.memory) {
                if own.is_same(access) {
                    (joint, count) = (own.then(access), count - operands(own));
                } else if own.is_written || access.is_written {
                    return false;
                }
            }
            let is_reused = joint.is_written_by_rows && joint.is_read_by_elements;
            if is_reused && (joint.is_loaded || !may_reuse_rows) {
                return false;
            }
            count += operands(&joint);
        }
        if count > MAX_OPERANDS {
            return false;
        }
        let places: SmallVec<[_; 8]> = later.accesses.iter().map(|it| self.add(*it)).collect();
        self.members.extend(later.members.iter().map(|member| Member {
            inputs: member.inputs.iter().map(|it| it.map(|at| places[at])).collect(),
            result: places[member.result],
            ..*member
        }));
        self.axes = axes;
        self.nodes += later.nodes;
        self.reductions += later.reductions;
        self.product = self.product.or(later.product);
        true
    }

    /// The same work as done once for each row of `other`, if it has the shape of those.
    fn as_rows_of(&self, other: &Self) -> Option<Self> {
        let is_reduced = |axis: &usize| other.axes >> axis & 1 == 1;
        let all = 0..other.shape.len();
        let rows: Shape =
            all.clone().filter(|it| !is_reduced(it)).map(|it| other.shape[it]).collect();
        let fits = self.shape == rows || rows.is_empty() && self.shape[..] == [1];
        let mut lifted = (fits && self.axes == 0 && other.axes != 0).then(|| self.clone())?;
        for access in &mut lifted.accesses {
            let Layout { strides, offset, .. } = access.view.layout;
            let mut own = strides.iter();
            let stride = |axis| if is_reduced(&axis) { 0 } else { *own.next().expect("it fits") };
            let strides = all.clone().map(stride).collect();
            access.view.layout = Layout { shape: other.shape, strides, offset };
            (access.is_read_by_elements, access.is_written_by_rows) = (false, access.is_written);
        }
        lifted.members.iter_mut().for_each(|member| member.is_per_row = true);
        lifted.shape = other.shape;
        Some(lifted)
    }

    /// The same work in the domain of `later`, if that reads a transpose or a reshape of a result.
    fn as_seen_by(&self, later: &Self) -> Option<Self> {
        let link = |read: &Access| {
            let is_it = |it: &&Access| it.is_written && it.view.buffer == read.view.buffer;
            Some((self.accesses.iter().find(is_it)?.view.layout, read.view.layout))
        };
        let (written, read) = later.accesses.iter().filter(|it| !it.for_product).find_map(link)?;
        let (from, to) = (dense_order(&written)?, dense_order(&read)?);
        let keeps_order = from.is_sorted() && to.is_sorted();
        if self.axes != 0 || written.count() != read.count() || self.is_product() && !keeps_order {
            return None;
        }
        let back: Dims<usize> =
            (0..to.len()).map(|axis| to.iter().position(|&it| it == axis).unwrap_or(0)).collect();
        let (shape, mut turned, mut last) =
            (read.permuted(&to).shape, self.clone(), (written, read));
        last.1.offset = written.offset;
        for access in turned.accesses.iter_mut().filter(|it| !it.for_product) {
            let layout = &mut access.view.layout;
            if *layout != last.0 {
                last = (*layout, layout.permuted(&from).reshaped(&shape)?.permuted(&back));
            }
            *layout = last.1;
        }
        turned.shape = later.shape;
        Some(turned)
    }

    /// Leaves its product to run before it, and gives that step.
    pub fn split_product(&mut self) -> Option<usize> {
        let step = self.product.take()?;
        self.members.retain(|member| member.step != step);
        Some(step)
    }
}

impl Access {
    fn is_same(&self, other: &Self) -> bool {
        self.view.memory == other.view.memory
            && self.view == other.view
            && self.for_product == other.for_product
    }

    /// This access and a later one to the same view, together.
    fn then(&self, later: &Self) -> Self {
        Self {
            is_written: self.is_written || later.is_written,
            is_read_by_elements: self.is_read_by_elements || later.is_read_by_elements,
            is_written_by_rows: self.is_written_by_rows || later.is_written_by_rows,
            ..*self
        }
    }
}
