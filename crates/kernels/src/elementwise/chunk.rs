//! The rows that an elementwise kernel is called on, and the loops that apply a function of one
//! element, or of one vector, to them.

use crate::element::Element;
use crate::grid::Grid;
use crate::simd::{Simd, Vector};
use crate::writer::Writer;

/// Grids of one shape whose rows are slices, unless the kernel takes a column. The output is apart
/// from the inputs that are in use.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub inputs: [Grid<'a>; 3],
    pub output: Grid<'a>,
    /// Whether the output is best written past the cache.
    pub streams: bool,
}

impl Chunk<'_> {
    /// As one long row, if every grid allows it.
    pub fn flattened(mut self) -> Self {
        if let ([Some(a), Some(b), Some(c)], Some(output)) =
            (self.inputs.map(Grid::flattened), self.output.flattened())
        {
            self = Self { inputs: [a, b, c], output, ..self };
        }
        self
    }

    #[inline(always)]
    fn rows<T: Element>(&self, mut line: impl FnMut(usize, &mut [T])) {
        for row in 0..self.output.rows() {
            // SAFETY: the output is apart from the inputs.
            line(row, unsafe { self.output.row_mut(row) });
        }
    }

    #[inline(always)]
    pub fn map<A: Element, B: Element, T: Element, const N: usize>(
        &self,
        function: impl Fn(A, B, B) -> T,
    ) {
        let (a, b, c) = (&self.inputs[0], &self.inputs[1.min(N - 1)], &self.inputs[N - 1]);
        self.rows(
            #[inline(always)]
            |row, output| line(a.row(row), b.row(row), c.row(row), output, &function),
        );
    }

    /// As `map`, on vectors.
    #[inline(always)]
    pub fn map_vectors<V: Vector, const N: usize>(
        &self,
        simd: Simd<V>,
        function: impl Fn([V; N]) -> V,
    ) {
        let writer = Writer::new(self.streams);
        self.rows(
            #[inline(always)]
            |row, output| {
                let inputs = std::array::from_fn(
                    #[inline(always)]
                    |i| self.inputs[i].row(row),
                );
                #[allow(
                    clippy::redundant_closure,
                    reason = "a reference to it would not be inlined"
                )]
                writer.map(
                    simd,
                    inputs,
                    output,
                    #[inline(always)]
                    |vectors| function(vectors),
                );
            },
        );
    }

    /// As `map_vectors` for two inputs, either of which may have one value in each row.
    #[inline(always)]
    pub fn map_with_column<V: Vector>(&self, simd: Simd<V>, function: impl Fn(V, V) -> V) {
        let ([a, b, _], writer) = (self.inputs, Writer::new(self.streams));
        if b.col_stride() == 0 {
            self.rows(
                #[inline(always)]
                |row, output| {
                    let y = simd.splat(b.get(row, 0));
                    writer.map(
                        simd,
                        [a.row(row)],
                        output,
                        #[inline(always)]
                        |[x]| function(x, y),
                    );
                },
            );
        } else if a.col_stride() == 0 {
            self.rows(
                #[inline(always)]
                |row, output| {
                    let x = simd.splat(a.get(row, 0));
                    writer.map(
                        simd,
                        [b.row(row)],
                        output,
                        #[inline(always)]
                        |[y]| function(x, y),
                    );
                },
            );
        } else {
            self.rows(
                #[inline(always)]
                |row, output| {
                    let inputs = [a.row(row), b.row(row)];
                    writer.map(
                        simd,
                        inputs,
                        output,
                        #[inline(always)]
                        |[x, y]| function(x, y),
                    );
                },
            );
        }
    }
}

/// A function of its own tells the compiler that the slices don't overlap.
#[inline(always)]
fn line<A: Copy, B: Copy, T>(
    a: &[A],
    b: &[B],
    c: &[B],
    output: &mut [T],
    function: impl Fn(A, B, B) -> T,
) {
    let (a, b, c) = (&a[..output.len()], &b[..output.len()], &c[..output.len()]);
    // With an index, the compiler keeps a bounds check, and leaves up to 64 items to a scalar loop.
    for (((output, &a), &b), &c) in output.iter_mut().zip(a).zip(b).zip(c) {
        *output = function(a, b, c);
    }
}
