//! Runs one case in every arrangement of its memory, and judges each result.

use std::sync::LazyLock;

use std::cell::RefCell;
use std::collections::HashMap;

use tenon::ffi::{DType, ErrorKind, Op, TENON_NEW, tenon_capability};

use crate::case::{Case, Expected, Form, Input};
use crate::common::abi::{self, Backend, Tensor, cpu, set_threads};
use crate::common::array::{Array, count};
use crate::common::auto::auto;
use crate::common::number::Facts;
use crate::common::rng::Rng;
use crate::layout::{Layout, Placed};
use crate::row::{Call, Row};

/// Around an input, and in a result before it is written: NaN in every float dtype.
const POISON: u8 = 0xff;
/// Around a result: a small finite float, so that adding to it shows too.
const GUARD: u8 = 0xa5;
/// No backend splits an op with fewer elements than this among threads.
const SMALL: usize = 1000;

pub struct Fault(pub String);

pub type Verdict<T = ()> = Result<T, Fault>;

impl From<abi::Error> for Fault {
    fn from(error: abi::Error) -> Self {
        Self(format!("status {}, {}", error.status, error.message))
    }
}

/// False under a driver that runs no kernel, where the table serves to compile every variant.
pub fn is_judged() -> bool {
    static IS_JUDGED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("TENON_TEST_UNJUDGED").is_none());
    *IS_JUDGED
}

fn require(holds: bool, otherwise: &str) -> Verdict {
    if holds || !is_judged() { Ok(()) } else { Err(Fault(otherwise.into())) }
}

/// Runs the case, and says whether the backend took it rather than rightly refuse it.
pub fn run(backend: Backend, row: &Row, case: &Case, rng: &mut Rng) -> Verdict<bool> {
    let mut trial = Trial::new(backend, row, case);
    let inputs = trial.dense_inputs();
    set_threads(1);
    let result = trial.call(&handles(&inputs), TENON_NEW);
    let promised = promised(backend, row, case)?;
    let lacks_any = |result: DType| {
        let tensors = case.present().filter(|input| !input.is_weak());
        tensors.map(|input| input.array.dtype).chain([result]).any(|it| lacks(backend, row, it))
    };
    let refusal = match row.result_dtype(case) {
        None => ErrorKind::Dtype,
        Some(_) if promised == Some(false) && backend != cpu() => ErrorKind::Unsupported,
        Some(dtype) if promised.is_none() && result.is_err() && lacks_any(dtype) => {
            ErrorKind::Unsupported
        }
        // Weak scalars alone are computed on the CPU, but for an `into`.
        Some(dtype) if case.present().all(Input::is_weak) && lacks_any(dtype) => return Ok(false),
        Some(dtype) => {
            require(promised != Some(false), "tenon_backend_supports says no")?;
            trial.expect(dtype);
            let outcome = trial.every_arrangement(&inputs, result?, rng);
            let located = |Fault(why)| Fault(format!("{why}\n    with {}", trial.arrangement));
            return outcome.map(|()| true).map_err(located);
        }
    };
    require(promised != Some(true), "tenon_backend_supports says yes")?;
    let refused = result.is_err_and(|error| error.status == refusal as i32);
    require(refused, &format!("it should fail with {refusal:?}")).map(|()| false)
}

/// Judges a result that the caller computed in its own way.
pub fn judge(backend: Backend, row: &Row, case: &Case, result: &Tensor) -> Verdict {
    let mut trial = Trial::new(backend, row, case);
    trial.expect(row.result_dtype(case).expect("the case is valid"));
    trial.judge(result).map(drop)
}

/// What `tenon_backend_supports` says, if the query can describe the case.
fn promised(backend: Backend, row: &Row, case: &Case) -> Verdict<Option<bool>> {
    let given = case.inputs.iter().map_while(Option::as_ref).filter(|input| !input.is_weak());
    let mut dtypes: Vec<_> = given.map(|input| input.array.dtype).collect();
    // With no bound, a clamp is a copy.
    if dtypes.len() < case.present().count() || row.op == Op::Clamp && dtypes.len() == 1 {
        return Ok(None);
    }
    dtypes.extend(case.options.dtype.filter(|_| dtypes.len() < row.family.operands.len()));
    let elements = case.present().map(|input| input.array.values.len()).max().unwrap_or(0);
    Ok(Some(backend.supports(row.op, &dtypes, elements as i64)?))
}

/// Whether the CPU lists `dtype` for the row's op, and `backend` does not.
pub fn lacks(backend: Backend, row: &Row, dtype: DType) -> bool {
    thread_local!(static LISTS: RefCell<HashMap<u64, Vec<tenon_capability>>> = RefCell::default());
    let lists = |backend: Backend| {
        let has =
            |it: &tenon_capability| it.op == row.op as i32 && it.dtypes >> dtype as u32 & 1 == 1;
        LISTS.with_borrow_mut(|lists| {
            lists.entry(backend.0).or_insert_with(|| backend.capabilities()).iter().any(has)
        })
    };
    backend != cpu() && !lists(backend) && lists(cpu())
}

fn handles(tensors: &[Option<Tensor>]) -> Vec<u64> {
    tensors.iter().map(|tensor| tensor.as_ref().map_or(0, |tensor| tensor.0)).collect()
}

struct Trial<'a> {
    backend: Backend,
    row: &'a Row,
    case: &'a Case,
    dtype: DType,
    expected: Expected,
    /// The last result that passed. Most arrangements give the same bytes, and need no more work.
    accepted: Option<Vec<u8>>,
    /// For the report of a fault.
    arrangement: String,
}

impl<'a> Trial<'a> {
    fn new(backend: Backend, row: &'a Row, case: &'a Case) -> Self {
        let (expected, arrangement) = (Expected::default(), "dense inputs on 1 thread".into());
        Self { backend, row, case, dtype: DType::Bool, expected, accepted: None, arrangement }
    }

    fn expect(&mut self, dtype: DType) {
        (self.dtype, self.expected) = (dtype, (self.row.reference)(self.case, dtype));
        assert_eq!(self.expected.values.len(), count(&self.expected.shape), "{}", self.case);
    }

    fn every_arrangement(
        &mut self,
        dense: &[Option<Tensor>],
        first: Tensor,
        rng: &mut Rng,
    ) -> Verdict {
        self.repeats(dense, &first)?;
        let inputs = self.case.present().map(|input| input.array.values.len());
        if inputs.sum::<usize>() + self.expected.values.len() >= SMALL {
            set_threads(3);
            self.arrangement = "dense inputs on 3 threads".into();
            self.repeats(dense, &self.call(&handles(dense), TENON_NEW)?)?;
        }

        let threads = rng.pick(&[1, 2, 5]);
        set_threads(threads);
        self.strided(threads, None, &mut |_, dtype, rank| Layout::random(rng, dtype, rank))?;
        // Bit 0 transposes the result, and each higher bit an input.
        let is_product = matches!(self.row.op, Op::Matmul | Op::Linear);
        let drawn = rng.below(32);
        for bits in if is_product { 0..8 } else { drawn..drawn + 1 } {
            self.strided(threads, None, &mut |place, dtype, rank| {
                Layout::matrix(rng, dtype, rank, bits >> place.min(31) & 1 == 1)
            })?;
        }

        for (index, input) in self.case.inputs.iter().enumerate() {
            let Some(Input { array, form: Form::Tensor }) = input else { continue };
            if array.dtype == self.dtype && array.shape == self.expected.shape {
                let is_dense = rng.one_in(2);
                self.strided(threads, Some(index), &mut |_, dtype, rank| match is_dense {
                    true => Layout::dense(rank),
                    false => Layout::random(rng, dtype, rank),
                })?;
            }
            if array.dtype == self.dtype && !array.values.is_empty() {
                self.overlapping(dense, index, rng)?;
            }
        }
        Ok(())
    }

    fn call(&self, x: &[u64], into: u64) -> abi::Result<Tensor> {
        let (op, backend) = (self.row.op as i32, self.backend.0);
        (self.row.family.call)(&Call { op, backend, case: self.case, x, into })
    }

    fn dense_inputs(&self) -> Vec<Option<Tensor>> {
        let put = |Input { array, form }: &Input| match form {
            Form::Tensor => self.backend.put(array),
            Form::Weak => Tensor::weak(array.dtype, array.values[0]),
            Form::Repeated(stored) => self.backend.put(stored).broadcast(&array.shape).unwrap(),
        };
        self.case.inputs.iter().map(|input| input.as_ref().map(put)).collect()
    }

    fn judge(&mut self, result: &Tensor) -> Verdict<Vec<u8>> {
        let (got, want) = ((result.dtype(), result.shape()), (self.dtype, &self.expected.shape));
        if (got.0, &got.1) != want {
            return Err(Fault(format!("the result is {got:?}, and should be {want:?}")));
        }
        let bytes = result.read()?;
        self.judge_bytes(bytes.clone()).map(|()| bytes)
    }

    fn judge_bytes(&mut self, bytes: Vec<u8>) -> Verdict {
        if is_judged() && self.accepted.as_ref() != Some(&bytes) {
            let got = Array::of_bytes(self.dtype, &self.expected.shape, bytes);
            self.row.tolerance.compare(&got, &self.expected).map_err(Fault)?;
            self.accepted = Some(got.bytes);
        }
        Ok(())
    }

    fn repeats(&mut self, dense: &[Option<Tensor>], first: &Tensor) -> Verdict {
        let (first, second) = (self.judge(first)?, self.call(&handles(dense), TENON_NEW)?);
        // "auto" may place the second run elsewhere.
        let is_same = self.judge(&second)? == first || self.backend == auto();
        require(is_same, "a second run gives other bits")
    }

    /// Writes into a guarded view, or into the input `in_place`. `layout` is asked for the result
    /// as place 0, and for the inputs from place 1.
    fn strided(
        &mut self,
        threads: usize,
        in_place: Option<usize>,
        layout: &mut dyn FnMut(usize, DType, usize) -> Layout,
    ) -> Verdict {
        let (mut tensors, mut buffers, mut layouts) = (Vec::new(), Vec::new(), Vec::new());
        for (index, input) in self.case.inputs.iter().enumerate() {
            let (stored, shape) = match input {
                Some(Input { array, form: Form::Tensor }) => (array, &array.shape),
                Some(Input { array, form: Form::Repeated(stored) }) => (stored, &array.shape),
                _ => {
                    let weak = |it: &Input| Tensor::weak(it.array.dtype, it.array.values[0]);
                    tensors.push(input.as_ref().map(weak));
                    continue;
                }
            };
            layouts.push(layout(index + 1, stored.dtype, shape.len()));
            let placed = self.place_input(stored, layouts.last().unwrap())?;
            tensors.push(Some(placed.view.broadcast(shape)?));
            buffers.push((index, placed));
        }
        let into = match buffers.iter().position(|buffer| Some(buffer.0) == in_place) {
            Some(position) => buffers.remove(position).1,
            None => {
                let (dtype, shape) = (self.dtype, &self.expected.shape);
                layouts.push(layout(0, dtype, shape.len()));
                let unwritten = vec![POISON; self.result_items() * dtype.item_size()];
                layouts.last().unwrap().place(self.backend, (dtype, shape), &unwritten, GUARD)?
            }
        };
        self.arrangement = format!("{threads} threads, in place of {in_place:?}, {layouts:?}");
        self.call(&handles(&tensors), into.view.0)?;
        let written = into.written()?;
        require(written.is_some(), "it wrote outside `into`")?;
        self.judge_bytes(written.unwrap_or_default())?;
        buffers.iter().try_for_each(|(_, it)| require(it.is_unchanged()?, "it wrote an input"))
    }

    fn place_input(&self, array: &Array, layout: &Layout) -> abi::Result<Placed> {
        let mut bytes = array.bytes.clone();
        if array.dtype == DType::Bool {
            // Any byte but 0 is true.
            bytes.iter_mut().enumerate().for_each(|(i, byte)| *byte <<= i % 8);
        }
        layout.place(self.backend, (array.dtype, &array.shape), &bytes, POISON)
    }

    fn result_items(&self) -> usize {
        self.expected.values.len() / self.dtype.item_length()
    }

    /// Writes over part of an input: a little before it, a little after it, or backwards.
    fn overlapping(&mut self, dense: &[Option<Tensor>], index: usize, rng: &mut Rng) -> Verdict {
        let (array, block) = (self.case.array(index), self.dtype.item_length());
        let (items, item_bytes) = (array.values.len() / block, self.dtype.item_size());
        let input_start = 3;
        let into_start = rng.pick(&[0, 2, 3, 4, 3 + items / 2]);
        let backwards = into_start == input_start && block == 1;
        self.arrangement = format!("input {index} from item 3 and `into` from item {into_start}");

        let length = (input_start + items).max(into_start + self.result_items());
        let mut image = vec![POISON; length * item_bytes];
        image[input_start * item_bytes..][..array.bytes.len()].copy_from_slice(&array.bytes);
        let buffer = self.backend.upload(self.dtype, &[length * block], &image)?;
        let part = |start, items| {
            buffer.slice(0, (start * block) as i64, ((start + items) * block) as i64, 1)
        };
        let input = part(input_start, items)?.reshape(&array.shape)?;
        let mut into = part(into_start, self.result_items())?;
        if backwards {
            into = into.slice(0, i64::MAX, i64::MIN, -1)?;
        }
        let mut x = handles(dense);
        x[index] = input.0;
        let result = self.call(&x, into.reshape(&self.expected.shape)?.0)?;
        self.judge(&result).map(drop)
    }
}
