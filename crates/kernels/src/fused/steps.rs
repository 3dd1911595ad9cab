//! Puts values in order, turns runs of float ops into chains, and gives a buffer to each value that
//! is read from memory. A buffer is used again as soon as its value has been read for the last time.

use tenon_base::{DType, Dims};

use super::chain::{Chain, Code, Instruction, MAX_BLOCK_BYTES, MAX_INSTRUCTIONS};
use super::place::{CONSTANTS, FIRST_OPERAND, Place, SCRATCH};
use super::tiling::{Kept, Tiling};
use super::totals::PARTS;
use super::values::{Kind, Level, Value, ValueId, Values};
use crate::elementwise::Kernel;
use crate::scratch::ALIGNMENT;

/// The most values in a chain. Each takes three instructions at most.
const CHAIN_VALUES: usize = (MAX_INSTRUCTIONS - MAX_FETCHES - 1) / 3;
/// The same in an unoptimised build, where each instruction takes a stack frame.
const NESTED_CHAIN_VALUES: usize = 12;
const MAX_FETCHES: usize = 8;

pub enum Action {
    Chain(Chain),
    Copy {
        from: Place,
        to: Place,
    },
    Kernel {
        kernel: Kernel,
        from: [Place; 3],
        to: Place,
    },
    /// With the number of the reduction.
    Fold(usize, Place),
    Finish(usize, Place),
}

pub struct Step {
    pub action: Action,
    pub level: Level,
    pub phase: usize,
}

/// An instruction, or with no code a step of its own, before values have places.
struct Draft {
    code: Option<Code>,
    /// The value that it is for, and the step that it is part of.
    value: ValueId,
    step: usize,
    reads: Dims<ValueId>,
    writes: bool,
}

/// What a buffer has room for.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Level(Level),
    /// One block of a chain.
    Block,
}

#[derive(Clone, Copy)]
struct Buffer {
    class: Class,
    item_bytes: usize,
}

pub struct Schedule<'a> {
    values: Values<'a>,
    drafts: Vec<Draft>,
    buffers: Vec<Buffer>,
    /// For each value, its buffer or the place of a constant.
    homes: Vec<usize>,
    pub constants: Vec<u64>,
}

impl Value {
    fn is_chained(&self) -> bool {
        matches!(
            self.kind,
            Kind::Chained(_) | Kind::Function(..) | Kind::Result { is_chained: true, .. }
        )
    }
}

impl Code {
    /// The same op with the accumulator and the operand exchanged. Of equal zeros, `Max` picks by order.
    fn swapped(self) -> Option<Self> {
        use Code::*;
        let opposites = [
            (Add, Add),
            (Mul, Mul),
            (Equal, Equal),
            (Sub, Rest),
            (Div, Over),
            (Less, More),
            (AtMost, AtLeast),
        ];
        opposites
            .into_iter()
            .find_map(|(a, b)| (self == a).then_some(b).or((self == b).then_some(a)))
    }

    /// The form for operands of which these are numbers.
    #[rustfmt::skip]
    fn for_numbers(self, numbers: &[bool]) -> Self {
        use Code::*;
        match (self, numbers) {
            (Choose, [true, true]) => ChooseNN,
            (Choose, [true, false]) => ChooseNBlock,
            (_, [] | [.., false]) => self,
            (Load, _) => LoadN, (Add, _) => AddN, (Sub, _) => SubN, (Mul, _) => MulN, (Div, _) => DivN,
            (Rest, _) => RestN, (Over, _) => OverN, (Max, _) => MaxN, (Min, _) => MinN,
            (Less, _) => LessN, (AtMost, _) => AtMostN, (More, _) => MoreN, (AtLeast, _) => AtLeastN,
            (Equal, _) => EqualN, (AddProduct, _) => AddProductN, (Choose, _) => ChooseN,
            _ => unreachable!("this instruction reads no operand"),
        }
    }
}

/// The values that take work, in the order that makes the longest chains.
fn ordered(values: &Values) -> Vec<ValueId> {
    let all = &values.all;
    let takes_work = |&x: &ValueId| !matches!(all[x].kind, Kind::Operand(_) | Kind::Constant(_));
    let key = |x: ValueId| {
        let Value { kind, from, level, phase, .. } = &all[x];
        let is_load = |source: &Value| {
            matches!(source.kind, Kind::Operand(_))
                || source.level == Level::Row && *level == Level::Element
        };
        let rank = match kind {
            Kind::Finish(_) => (0, 0),
            Kind::Copy if is_load(&all[from[0]]) => (0, 0),
            Kind::Fold(_) => (2, 0),
            // The latest value is still in the accumulator.
            Kind::Result { is_chained: true, .. } => (3, all.len() - from[0]),
            Kind::Result { .. } => (4, 0),
            _ => (1, 0),
        };
        (*phase, rank)
    };
    // Most values go near the end, and a general sort would be as much code as this whole file.
    let mut order = Vec::new();
    for x in (0..all.len()).filter(takes_work) {
        order.insert(order.partition_point(|&it| key(it) <= key(x)), x);
    }
    order
}

/// Turns `a + b c` into one value where `a` comes just before the product, and so need not be stored.
fn join_products(values: &mut Values, order: &mut Vec<ValueId>) {
    let mut uses = vec![0; values.all.len()];
    values.all.iter().flat_map(|value| value.from.iter()).for_each(|&x| uses[x] += 1);
    let mut joined = Vec::<ValueId>::with_capacity(order.len());
    for &sum in order.iter() {
        if let [.., a, product] = joined[..]
            && let (Kind::Chained(Code::Add), Kind::Chained(Code::Mul)) =
                (&values.all[sum].kind, &values.all[product].kind)
            && [[a, product], [product, a]].iter().any(|from| *values.all[sum].from == *from)
            && uses[product] == 1
            && values.all[product].phase == values.all[sum].phase
            && let [b, c] = values.all[product].from[..]
            && b != a
            && c != a
        {
            let (b, c) = if values.is_number(b, values.all[sum].level) { (c, b) } else { (b, c) };
            if !values.is_number(b, values.all[sum].level) {
                joined.pop();
                values.all[sum].kind = Kind::Chained(Code::AddProduct);
                values.all[sum].from = [a, b, c][..].into();
            }
        }
        joined.push(sum);
    }
    *order = joined;
}

fn drafts(values: &Values, order: &[ValueId]) -> Vec<Draft> {
    let (mut drafts, mut step) = (Vec::new(), 0);
    let most = if cfg!(debug_assertions) { NESTED_CHAIN_VALUES } else { CHAIN_VALUES };
    // The dtype and phase of the open chain, its length, and what its accumulator holds.
    let (mut open, mut length, mut held) = (None, 0, None);
    for &id in order {
        let value = &values.all[id];
        let chain = value.is_chained().then_some((value.dtype, value.phase));
        if chain.is_none() || chain != open || length == most {
            (step, open, length, held) = (step + 1, chain, 0, None);
        }
        length += 1;
        let mut push = |code: Option<Code>, reads: &[ValueId], writes| {
            let numbers: Dims<_> =
                reads.iter().map(|&x| values.is_number(x, value.level)).collect();
            let code = code.map(|code| code.for_numbers(&numbers));
            drafts.push(Draft { code, value: id, step, reads: reads.into(), writes });
        };
        let (mut code, mut from) = match value.kind {
            Kind::Chained(code) => (code, value.from),
            Kind::Function(..) => (Code::Call, value.from),
            Kind::Result { is_chained: true, .. } => (Code::Emit, value.from),
            Kind::Finish(_) => {
                push(None, &[], true);
                continue;
            }
            _ => {
                push(None, &value.from, matches!(value.kind, Kind::Copy | Kind::Kernel(_)));
                continue;
            }
        };
        if let Some(swapped) = code.swapped()
            && held != Some(from[0])
            && (held == Some(from[1]) || values.is_number(from[0], value.level))
        {
            code = swapped;
            from.swap(0, 1);
        }
        if held != Some(from[0]) {
            push(Some(Code::Load), &from[..1], false);
        }
        push(Some(code), &from[1..], false);
        held = Some(if code == Code::Emit { from[0] } else { id });
        if code != Code::Emit {
            push(Some(Code::Store), &[], true);
        }
    }
    drafts
}

impl<'a> Schedule<'a> {
    pub fn new(mut values: Values<'a>) -> Self {
        let mut order = ordered(&values);
        join_products(&mut values, &mut order);
        let (mut drafts, all) = (drafts(&values, &order), &values.all);

        // A value that a finer level reads must outlast all its tiles.
        let (mut last_read, mut is_lasting) = (vec![None; all.len()], vec![false; all.len()]);
        for (i, draft) in drafts.iter().enumerate() {
            for &x in draft.reads.iter() {
                last_read[x] = Some((i, draft.step));
                is_lasting[x] |= all[x].level != all[draft.value].level;
            }
        }
        let (mut buffers, mut free) = (Vec::<Buffer>::new(), Vec::<usize>::new());
        let (mut homes, mut constants) = (vec![usize::MAX; all.len()], Vec::new());
        for (i, draft) in drafts.iter().enumerate() {
            let (value, read) = (&all[draft.value], last_read[draft.value]);
            if draft.writes && (read.is_some() || draft.code.is_none()) {
                let stays_in_chain = read.is_some_and(|(_, step)| step == draft.step);
                let class = if stays_in_chain { Class::Block } else { Class::Level(value.level) };
                let item_bytes = if stays_in_chain { 0 } else { value.dtype.item_bytes() };
                let fits = |&it: &usize| {
                    buffers[it].class == class && buffers[it].item_bytes == item_bytes
                };
                homes[draft.value] =
                    free.iter().rposition(fits).map(|at| free.remove(at)).unwrap_or_else(|| {
                        buffers.push(Buffer { class, item_bytes });
                        buffers.len() - 1
                    });
            }
            for &x in draft.reads.iter() {
                match all[x].kind {
                    Kind::Constant(bits) if homes[x] == usize::MAX => {
                        homes[x] = constants.len();
                        constants.push(bits);
                    }
                    Kind::Constant(_) | Kind::Operand(_) => {}
                    _ if is_lasting[x] || last_read[x] != Some((i, draft.step)) => {}
                    _ => {
                        last_read[x] = None;
                        free.push(homes[x]);
                    }
                }
            }
        }
        drafts.retain(|draft| !draft.writes || homes[draft.value] != usize::MAX);
        Self { values, drafts, buffers, homes, constants }
    }

    /// The bytes of buffers for each element of a tile.
    pub fn bytes_per_item(&self) -> usize {
        let of_elements = self.buffers.iter().filter(|it| it.class == Class::Level(Level::Element));
        of_elements.map(|buffer| buffer.item_bytes).sum()
    }

    /// About what an element takes, apart from waiting for memory.
    pub fn nanos(&self) -> f32 {
        use Code::*;
        let nanos = |draft: &Draft| {
            let value = &self.values.all[draft.value];
            let words = value.dtype.item_bytes().div_ceil(4) as f32;
            match (draft.code, &value.kind) {
                (Some(Call), &Kind::Function(_, nanos)) => nanos,
                (Some(Div | DivN | Over | OverN | Sqrt), _) => 0.15 * words,
                (Some(_), _) => 0.025 * words,
                (None, Kind::Kernel(kernel)) => kernel.nanos,
                (None, _) => 0.06 * words,
            }
        };
        let of_elements = |draft: &&Draft| self.values.all[draft.value].level == Level::Element;
        self.drafts.iter().filter(of_elements).map(nanos).sum()
    }

    /// The steps, and the bytes of scratch that they use. The totals come first in that. If it
    /// `fetches`, the longest chain prefetches the inputs of the next unit.
    pub fn steps(&self, tiling: &Tiling, fetches: bool) -> (Vec<Step>, usize) {
        let kept = tiling.kept_of(tiling.size);
        let mut bytes = self.values.reductions.len() * totals_bytes(kept);
        let offsets = self.buffers.iter().map(|buffer| {
            let size = match buffer.class {
                Class::Block => MAX_BLOCK_BYTES,
                Class::Level(Level::Once) => buffer.item_bytes,
                Class::Level(Level::Row) => kept * buffer.item_bytes,
                Class::Level(Level::Element) => tiling.size[0] * tiling.size[1] * buffer.item_bytes,
            };
            let offset = bytes as isize;
            bytes += size.next_multiple_of(ALIGNMENT);
            offset
        });
        let placer = Placer { schedule: self, offsets: offsets.collect(), tiling };

        let groups = || self.drafts.chunk_by(|a, b| a.step == b.step);
        let weight = |drafts: &&[Draft]| {
            let is_for_elements = self.values.all[drafts[0].value].level == Level::Element;
            let calls = drafts.iter().filter(|draft| draft.code == Some(Code::Call)).count();
            (is_for_elements && drafts[0].code.is_some(), drafts.len() + 10 * calls)
        };
        let longest = groups().max_by_key(weight).filter(|it| fetches && weight(it).0);
        let step = |drafts: &[Draft]| {
            let Value { level, phase, .. } = self.values.all[drafts[0].value];
            let action = match drafts[0].code {
                Some(_) => Action::Chain(
                    placer.chain(drafts, longest.is_some_and(|it| it[0].step == drafts[0].step)),
                ),
                None => placer.action(&drafts[0]),
            };
            Step { action, level, phase }
        };
        (groups().map(step).collect(), bytes)
    }
}

/// The room for one reduction's totals.
pub fn totals_bytes(kept: usize) -> usize {
    (PARTS * kept * size_of::<f64>()).next_multiple_of(ALIGNMENT)
}

/// Gives drafts their places, once the size of tiles is known.
struct Placer<'a> {
    schedule: &'a Schedule<'a>,
    /// Of each buffer.
    offsets: Vec<isize>,
    tiling: &'a Tiling,
}

impl Placer<'_> {
    fn is_block(&self, x: ValueId) -> bool {
        let Schedule { values, buffers, homes, .. } = self.schedule;
        matches!(values.all[x].kind, Kind::Chained(_) | Kind::Function(..))
            && buffers[homes[x]].class == Class::Block
    }

    /// Where a step at `level` finds `x`. The steps for rows see those of a tile as one row.
    fn place(&self, x: ValueId, level: Level) -> Place {
        let (values, home) = (&self.schedule.values, self.schedule.homes[x]);
        let (Value { kind, dtype, level: own, .. }, axes) = (&values.all[x], values.axes);
        let (base, offset, strides) = match *kind {
            Kind::Operand(operand) | Kind::Result { operand, .. } => {
                let strides = match level {
                    Level::Element => axes.tile.each_ref().map(|axis| axis.strides[operand]),
                    _ => [0, axes.kept_stride(operand)],
                };
                (FIRST_OPERAND + operand, 0, strides)
            }
            Kind::Constant(_) => (CONSTANTS, (home * size_of::<u64>()) as isize, [0, 0]),
            _ => {
                let strides = match (own, level, axes.kept) {
                    _ if self.is_block(x) => [0, 0],
                    (Level::Once, ..) | (Level::Row, Level::Element, Kept::Neither) => [0, 0],
                    (Level::Row, Level::Element, Kept::Rows) => [1, 0],
                    (Level::Row, ..) => [0, 1],
                    (Level::Element, ..) => [self.tiling.size[1] as isize, 1],
                };
                (SCRATCH, self.offsets[home], strides)
            }
        };
        Place { base, offset, dtype: *dtype, strides }
    }

    fn action(&self, draft: &Draft) -> Action {
        let Value { kind, level, .. } = &self.schedule.values.all[draft.value];
        let from = |i: usize| self.place(draft.reads[i.min(draft.reads.len() - 1)], *level);
        let to = || self.place(draft.value, *level);
        match *kind {
            Kind::Kernel(ref kernel) => {
                Action::Kernel { kernel: kernel.clone(), from: [0, 1, 2].map(from), to: to() }
            }
            Kind::Fold(number) => Action::Fold(number, from(0)),
            Kind::Finish(number) => Action::Finish(number, to()),
            _ => Action::Copy { from: from(0), to: to() },
        }
    }

    /// The next unit's part of each input that has items of this size, and rows of its own.
    fn ahead(&self, dtype: DType) -> impl Iterator<Item = Place> {
        let all = &self.schedule.values.all;
        let is_input = |&x: &ValueId| matches!(all[x].kind, Kind::Operand(_));
        let places = (0..all.len()).filter(is_input).map(|x| self.place(x, Level::Element));
        let unit = (self.tiling.size[0] * dtype.item_bytes()) as isize;
        let fits = move |it: &Place| {
            it.dtype.item_bytes() == dtype.item_bytes() && it.strides[0] != 0 && it.strides[1] == 1
        };
        places
            .filter(fits)
            .map(move |it| Place { offset: it.strides[0].wrapping_mul(unit), ..it })
            .take(MAX_FETCHES)
    }

    fn chain(&self, drafts: &[Draft], fetches: bool) -> Chain {
        let all = &self.schedule.values.all;
        let Value { dtype, level, .. } = all[drafts[0].value];
        let mut code = Vec::<Instruction>::new();
        let mut push = |single: Code, operands: [Option<Place>; 2], function| match code
            .last_mut()
            .and_then(|last| Some((last.code.paired(single)?, last)))
        {
            Some((pair, last)) => (last.code, last.operands[1]) = (pair, operands[0]),
            None => code.push(Instruction { code: single, operands, function }),
        };
        if fetches {
            self.ahead(dtype).for_each(|place| push(Code::Fetch, [Some(place), None], None));
        }
        for draft in drafts {
            let (code, own) = (draft.code.expect("a chain has only instructions"), [draft.value]);
            let named =
                if matches!(code, Code::Store | Code::Emit) { &own } else { &draft.reads[..] };
            let function = match all[draft.value].kind {
                Kind::Function(function, _) => Some(function),
                _ => None,
            };
            push(code, [0, 1].map(|i| named.get(i).map(|&x| self.place(x, level))), function);
        }
        Chain::new(self.schedule.values.tier, dtype, &code)
    }
}
