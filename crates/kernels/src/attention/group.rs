//! Divides attention into groups, which are what tasks work on. A group is the queries, from one or
//! more heads, that go through one head of keys together.

use std::ops::{BitOr, BitXor, Range};

use tenon_base::attributes::Attention;
use tenon_base::{DType, Strided};

use crate::copy::copy;
use crate::element::{Element, with_bits};
use crate::grid::{Grid, piece};
use crate::simd::prefetch_far;
use crate::simd::stream::LINE;
use crate::tier::Tier;
use crate::walk::Walk;

const Q: usize = 0;
const K: usize = 1;
const V: usize = 2;
const MASK: usize = 3;
const RESULT: usize = 4;

/// An attention job, cut into groups.
pub struct Groups<'a> {
    pub job: Attention<&'a Strided>,
    /// Without a mask, the result stands in its place.
    operands: [&'a Strided; 5],
    batch: Walk<5>,
    key_heads: usize,
    /// The query heads that share a head of keys.
    sharing: usize,
    pub queries: usize,
    pub keys: usize,
    pub dim: usize,
    pub value_dim: usize,
    /// The most heads, and the most queries from each, in a group.
    heads_each: usize,
    queries_each: usize,
}

impl<'a> Groups<'a> {
    /// Groups have at most `most` queries. Heads are put together only to reach that many.
    pub fn new(job: Attention<&'a Strided>, result: &'a Strided, most: usize) -> Self {
        let operands = [job.q, job.k, job.v, job.mask.unwrap_or(result), result];
        let (batch, &[heads, queries, dim]) =
            job.q.layout().shape.split_last_chunk().expect("rank 3 or more");
        let (_, &[key_heads, keys, value_dim]) =
            job.v.layout().shape.split_last_chunk().expect("rank 3 or more");
        let batch = Walk::over(batch, operands.map(|operand| &operand.layout().strides[..]));
        let (sharing, queries_each) = (heads / key_heads, queries.min(most));
        let heads_each = sharing.div_ceil(sharing.div_ceil(most / queries_each));
        Self {
            job,
            operands,
            batch,
            key_heads,
            sharing,
            queries,
            keys,
            dim,
            value_dim,
            heads_each,
            queries_each,
        }
    }

    pub fn count(&self) -> usize {
        self.batch.count()
            * self.key_heads
            * self.sharing.div_ceil(self.heads_each)
            * self.queries.div_ceil(self.queries_each)
    }

    /// The queries in a full group.
    pub fn size(&self) -> usize {
        self.heads_each * self.queries_each
    }

    /// Whether f32 could lose the scale itself, or products that it would bring back into range.
    pub fn has_extreme_scale(&self) -> bool {
        !(1e-30..1e30).contains(&self.job.scale.abs())
    }

    /// Whether a row whose largest score is `peak` needs more of an f64 mask than `T` keeps.
    pub fn loses_mask<T: Element>(&self, peak: T) -> bool {
        T::DTYPE != DType::F64
            && self.job.mask.is_some_and(|mask| mask.dtype() == DType::F64)
            && peak.to::<f64>().abs() > 128.0
    }

    /// Within a head, later queries come first: they see the most keys, so threads finish together.
    pub fn get(&self, number: usize) -> Group<'_> {
        let (bands, sets) =
            (self.queries.div_ceil(self.queries_each), self.sharing.div_ceil(self.heads_each));
        let (set, key_head) = (number / bands % sets, number / bands / sets);
        let heads = piece(self.sharing, self.heads_each, set);
        let first = key_head % self.key_heads * self.sharing;
        Group {
            all: self,
            offsets: self.batch.offsets(key_head / self.key_heads),
            key_head: key_head % self.key_heads,
            heads: first + heads.start..first + heads.end,
            queries: piece(self.queries, self.queries_each, bands - 1 - number % bands),
        }
    }
}

/// Its queries are numbered head by head. The grids that it fills or reads have a row for each.
pub struct Group<'a> {
    pub all: &'a Groups<'a>,
    offsets: [isize; 5],
    key_head: usize,
    heads: Range<usize>,
    queries: Range<usize>,
}

impl<'a> Group<'a> {
    pub fn size(&self) -> usize {
        self.heads.len() * self.queries.len()
    }

    /// The group of query `row` alone.
    pub fn single(&self, row: usize) -> Self {
        let count = self.queries.len();
        let (head, query) = (self.heads.start + row / count, self.queries.start + row % count);
        Self { heads: head..head + 1, queries: query..query + 1, ..*self }
    }

    /// Whether it is plain to see that no query sees a key.
    pub fn is_plainly_hidden(&self, tier: Tier) -> bool {
        let count = self.visible(self.size() - 1);
        let hides = |mask: &Strided| {
            let hidden = if mask.dtype() == DType::Bool { 0.0 } else { f64::NEG_INFINITY };
            self.uniform_mask(tier, 0..count) == Some(hidden)
        };
        count == 0 || self.all.job.mask.is_some_and(hides)
    }

    fn matrix(&self, operand: usize, head: usize) -> Grid<'a> {
        let tensor = self.all.operands[operand];
        Grid::matrix(
            tensor,
            self.offsets[operand] + head as isize * tensor.layout().strides[tensor.rank() - 3],
        )
    }

    pub fn keys(&self) -> Grid<'a> {
        self.matrix(K, self.key_head)
    }

    pub fn values(&self) -> Grid<'a> {
        self.matrix(V, self.key_head)
    }

    /// How many keys, from the first, the causal rule lets query `row` see.
    pub fn visible(&self, row: usize) -> usize {
        let later_queries = self.all.queries - 1 - (self.queries.start + row % self.queries.len());
        if self.all.job.causal {
            self.all.keys.saturating_sub(later_queries)
        } else {
            self.all.keys
        }
    }

    /// The most keys that any of the first `rows` queries sees.
    pub fn most_visible(&self, rows: usize) -> usize {
        self.visible(rows.min(self.queries.len()) - 1)
    }

    /// For each head, its part of `operand` and its rows of `own`.
    fn by_head<'b>(
        &self,
        operand: usize,
        own: Grid<'b>,
    ) -> impl Iterator<Item = (Grid<'a>, Grid<'b>)> {
        let count = self.queries.len();
        self.heads.clone().enumerate().map(move |(i, head)| {
            (
                self.matrix(operand, head).some_rows(self.queries.clone()),
                own.some_rows(i * count..(i + 1) * count),
            )
        })
    }

    pub fn read_queries(&self, tier: Tier, to: Grid) {
        self.by_head(Q, to).for_each(|(from, to)| copy(tier, from, to));
    }

    pub fn read_mask(&self, tier: Tier, keys: Range<usize>, to: Grid) {
        self.by_head(MASK, to).for_each(|(from, to)| copy(tier, from.some_cols(keys.clone()), to));
    }

    /// The mask's value over `keys`, if it is plain to see that it has only one.
    pub fn uniform_mask(&self, tier: Tier, keys: Range<usize>) -> Option<f64> {
        let part = |head| self.matrix(MASK, head).part(self.queries.clone(), keys.clone());
        let (corner, mut value) = (part(self.heads.start).part(0..1, 0..1), [0.0]);
        let is_uniform = with_bits!(corner.dtype().item_bytes(), T => {
            let first = corner.get::<T>(0, 0);
            self.heads.clone().all(|head| holds_only(part(head), first))
        });
        is_uniform.then(|| {
            copy(tier, corner, Grid::over(&mut value));
            value[0]
        })
    }

    pub fn write_result(&self, tier: Tier, from: Grid) {
        self.by_head(RESULT, from).for_each(|(to, from)| copy(tier, from, to));
    }
}

/// False too if the grid's rows are not slices. It fetches as many items again after each row.
fn holds_only<T>(grid: Grid, value: T) -> bool
where
    T: Element + PartialEq + BitOr<Output = T> + BitXor<Output = T>,
{
    let is_same = |row| {
        let items = grid.row::<T>(row);
        for at in (0..items.len()).step_by(LINE / size_of::<T>()) {
            prefetch_far(items.as_ptr().wrapping_add(items.len() + at));
        }
        items.iter().fold(T::default(), |bits, &item| bits | (item ^ value)) == T::default()
    };
    let rows = if grid.row_stride() == 0 { 1 } else { grid.rows() };
    grid.col_stride() == 1 && (0..rows).all(is_same)
}
