//! Whether a run's tensors are as far apart as its plan takes them to be.

use smallvec::SmallVec;

use crate::error::Result;
use crate::sys::fallible;
use crate::tensor::Tensor;

/// From a tensor's lowest byte to past its highest. They sort by backend, and then by start.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    backend: usize,
    start: usize,
    pub end: usize,
}

impl Span {
    pub fn of(x: &Tensor) -> Self {
        let bytes = x.addresses();
        Self { backend: x.storage().backend.0, start: bytes.start, end: bytes.end }
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.backend == other.backend && self.start.max(other.start) < self.end.min(other.end)
    }

    /// `sorted` are apart from each other.
    fn meets_any(&self, sorted: &[Self]) -> bool {
        let next = sorted.partition_point(|it| (it.backend, it.end) <= (self.backend, self.start));
        sorted.get(next).is_some_and(|it| it.meets(self))
    }
}

/// The memory that a plan uses and does not own.
pub struct Outside {
    is_input_written: Vec<bool>,
    writes: bool,
    held: Vec<Span>,
    held_and_written: Vec<Span>,
}

impl Outside {
    /// `held` are in order, and apart.
    pub fn new(is_input_written: &[bool], held: Vec<Span>, is_written: &[bool]) -> Result<Self> {
        let written = held.iter().zip(is_written).filter(|it| *it.1).map(|it| Ok(*it.0));
        Ok(Self {
            is_input_written: fallible::copied(is_input_written)?,
            writes: is_input_written.contains(&true) || is_written.contains(&true),
            held_and_written: fallible::collect(written)?,
            held,
        })
    }

    /// Whether all that is written may be, and overlaps nothing else.
    #[inline]
    pub fn admits(&self, inputs: &[&Tensor]) -> bool {
        !self.writes || self.is_apart(inputs, &[])
    }

    /// The same, if `also` are written too.
    pub fn is_apart(&self, inputs: &[&Tensor], also: &[Option<&Tensor>]) -> bool {
        let mut spans = SmallVec::<[(Span, bool); 16]>::new();
        if spans.try_reserve(inputs.len() + also.len()).is_err() {
            return false;
        }
        let inputs = inputs.iter().zip(self.is_input_written.iter().copied());
        for (x, is_written) in inputs.chain(also.iter().flatten().map(|x| (x, true))) {
            let span = Span::of(x);
            let is_barred = || x.storage().read_only || x.layout().may_overlap_itself();
            let rivals = if is_written { &self.held } else { &self.held_and_written };
            if is_written && is_barred() || span.meets_any(rivals) {
                return false;
            }
            spans.extend((x.items() > 0).then_some((span, is_written)));
        }
        spans.sort_unstable();
        // How far all the earlier spans reach, and the written ones.
        let mut reach = [(0, 0); 2];
        spans.into_iter().all(|(Span { backend, start, end }, is_written)| {
            let is_clear = reach[usize::from(!is_written)] <= (backend, start);
            for reach in &mut reach[..=usize::from(is_written)] {
                *reach = (backend, end).max(*reach);
            }
            is_clear
        })
    }
}
