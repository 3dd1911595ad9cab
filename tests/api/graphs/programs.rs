//! Random programs. A program's choices depend on its seed and its tensors' shapes and dtypes alone.
//!
//! All values are small whole numbers, so every order of arithmetic gives the same bits in every dtype.

use tenon::ffi::{DType, Op};

use crate::common::abi::{Backend, Result, Tensor};
use crate::common::array::{Array, count};
use crate::common::rng::Rng;
use crate::support::weak_integer as number;

/// Broadcasts and joins don't go past this many elements.
const MOST_ELEMENTS: usize = 200;

pub struct Program<'a> {
    pub rng: Rng,
    pub backend: Backend,
    pub dtypes: &'a [DType],
    /// Two positions, each 0 or -1 unless the run is meant to fail.
    pub indices: &'a Tensor,
    /// Each tensor so far, and whether it may be written.
    pub pool: Vec<(Tensor, bool)>,
}

impl Program<'_> {
    pub fn run(mut self) -> Result<Vec<Tensor>> {
        for _ in 0..2 + self.rng.below(14) {
            self.step()?;
        }
        let last = self.pool.len() - 1;
        let others: Vec<_> = (0..self.rng.below(3)).map(|_| self.rng.below(last)).collect();
        [last].into_iter().chain(others).map(|at| make!(tenon_view(self.pool[at].0.0))).collect()
    }

    /// Most often a recent one, which makes chains.
    fn pick(&mut self, fits: impl Fn(&Tensor, bool) -> bool) -> Option<(Tensor, bool)> {
        let all: Vec<_> = self.pool.iter().rev().filter(|it| fits(&it.0, it.1)).collect();
        let reach = if self.rng.one_in(2) { all.len().min(2) } else { all.len() };
        let (x, is_writable) = all.get(self.rng.below(reach.max(1)))?;
        Some((make!(tenon_view(x.0)).unwrap(), *is_writable))
    }

    /// One that broadcasts to the shape of `x`, or a number.
    fn partner(&mut self, x: &Tensor) -> Tensor {
        let (shape, dtype) = (x.shape(), x.dtype());
        let is_plain = self.rng.one_in(4);
        let fits = |it: &Tensor, _| it.dtype() == dtype && it.broadcast(&shape).is_ok();
        let found = self.pick(fits).filter(|_| !is_plain);
        found.map_or_else(|| number(self.rng.below(5) as i64 - 2), |it| it.0)
    }

    /// Where a result goes: sometimes into a tensor that fits.
    fn place(&mut self, dtype: DType, shape: &[usize]) -> Option<Tensor> {
        let fits =
            |it: &Tensor, is_writable| is_writable && it.dtype() == dtype && it.shape() == shape;
        self.pick(fits).filter(|_| self.rng.one_in(3)).map(|it| it.0)
    }

    fn step(&mut self) -> Result<()> {
        let (x, is_writable) = self.pick(|_, _| true).expect("there are inputs");
        let made = match self.rng.below(10) {
            0..=2 => self.view(&x, is_writable)?,
            3..=6 => (self.elementwise(&x)?, true),
            _ if x.shape().is_empty() => (x.cast(self.rng.pick(self.dtypes))?, true),
            _ => (self.other(&x)?, true),
        };
        self.pool.push(made);
        Ok(())
    }

    fn view(&mut self, x: &Tensor, is_writable: bool) -> Result<(Tensor, bool)> {
        let (shape, rng) = (x.shape(), &mut self.rng);
        let (rank, elements) = (shape.len(), count(&shape));
        let axis = rng.below(rank.max(1));
        let view = match rng.below(8) {
            0 if rank < 4 && elements <= MOST_ELEMENTS / 3 => {
                return Ok((x.broadcast(&[&[3][..], &shape].concat())?, false));
            }
            1 | 2 => {
                let rows = (1 + rng.below(4)..).find(|rows| elements % rows == 0 || *rows > 4);
                let rows = rows.filter(|rows| elements % rows == 0).unwrap_or(1);
                x.reshape(&[rows, elements / rows][usize::from(rows == 1)..])
            }
            3 if rank > 0 => {
                x.slice(axis, rng.below(shape[axis]) as i64, 99, 1 + rng.below(2) as i64)
            }
            4 if rank > 0 => x.slice(axis, -1, -99, -1),
            5 if rank > 0 => make!(tenon_select(x.0, axis as i64, -1)),
            6 if rank > 1 => make!(tenon_diagonal(x.0, 0)),
            _ => x.transpose(&rng.permutation(rank)),
        };
        view.map(|view| (view, is_writable))
    }

    /// Brings a result back to the small numbers, where it lies if `into` is given.
    fn small(&mut self, x: Tensor, into: u64) -> Result<Tensor> {
        compute!(tenon_binary(Op::Mod as i32, x.0, number(7).0), into)
    }

    fn elementwise(&mut self, x: &Tensor) -> Result<Tensor> {
        let (y, place) = (self.partner(x), self.place(x.dtype(), &x.shape()));
        let into = place.as_ref().map_or(0, |it| it.0);
        match self.rng.below(8) {
            0 => compute!(tenon_unary(Op::Neg as i32, x.0), into),
            1 => compute!(tenon_where(x.binary(Op::Lt, &y)?.0, x.0, number(1).0), into),
            2 => x.cast(self.rng.pick(self.dtypes)),
            3 if into != 0 => call!(tenon_assign(y.0, into)).map(|()| place.unwrap()),
            4 => compute!(tenon_binary(Op::Maximum as i32, y.0, x.0), into),
            _ => {
                let op = self.rng.pick(&[Op::Add, Op::Sub, Op::Mul]);
                self.small(compute!(tenon_binary(op as i32, x.0, y.0), into)?, into)
            }
        }
    }

    fn other(&mut self, x: &Tensor) -> Result<Tensor> {
        let (shape, dtype) = (x.shape(), x.dtype());
        let (axis, last) = (self.rng.below(shape.len()), shape.len() - 1);
        let place = self.place(dtype, &shape);
        let into = place.as_ref().map_or(0, |it| it.0);
        match self.rng.below(11) {
            0..=3 => {
                let axes = [self.rng.pick(&[axis, last]) as i64];
                let (op, keeps) = (self.rng.pick(&[Op::Sum, Op::Max]), self.rng.below(3).min(1));
                let axes = if self.rng.one_in(5) { std::ptr::null() } else { axes.as_ptr() };
                let listed = usize::from(!axes.is_null());
                let total = compute!(tenon_reduce(op as i32, x.0, axes, listed, keeps as u8))?;
                self.small(total, 0)?.cast(dtype)
            }
            4 => compute!(tenon_take(x.0, self.indices.0, axis as i64)),
            5 => {
                let (indices, one) = (self.indices.0, number(1));
                self.small(
                    compute!(tenon_scatter_add(x.0, indices, one.0, axis as i64), into)?,
                    into,
                )
            }
            6 if shape[axis] > 1 => {
                let y = self.partner(x).cast(dtype)?;
                let y = make!(tenon_to(y.0, self.backend.0))?.broadcast(&shape)?;
                let parts = [x.slice(axis, 1, 99, 1)?, y.slice(axis, 0, 1, 1)?];
                compute!(tenon_concat([parts[0].0, parts[1].0].as_ptr(), 2, axis as i64), into)
            }
            7 if shape[last] <= 12 => {
                let weights = self.data(dtype, &[shape[last]; 2]);
                self.small(compute!(tenon_linear(x.0, weights.0, 0), into)?, into)
            }
            8 if into != 0 => {
                let values: Vec<_> = (0..count(&shape)).map(|i| (i % 5) as f64).collect();
                let bytes = Array::of_reals(dtype, &shape, &values).bytes;
                place.as_ref().unwrap().write(&bytes).map(|()| place.unwrap())
            }
            9 => self.backend.full(dtype, &shape, 3.0),
            _ => Ok(self.data(dtype, &shape)),
        }
    }

    fn data(&mut self, dtype: DType, shape: &[usize]) -> Tensor {
        let values: Vec<_> = (0..count(shape)).map(|_| self.rng.below(5) as f64 - 2.0).collect();
        self.backend.tensor(dtype, shape, &values)
    }
}
