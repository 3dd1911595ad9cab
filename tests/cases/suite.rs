//! The cases that every row of the table gets, whatever its op.

use tenon::ffi::DType::{self, *};

use crate::Run;
use crate::case::Case;
use crate::common::abi::op_name;
use crate::common::array::Array;
use crate::common::number::{ALL, DENSE, Facts, QUANTIZED};
use crate::common::rng::Rng;
use crate::inputs::{Source, Values, whole_blocks};
use crate::row::{Operand, Row, Yields};
use crate::trial::{self, Fault};

const SHAPES: &[&[usize]] =
    &[&[], &[0], &[3, 0, 2], &[1], &[37], &[5, 67], &[2, 3, 17], &[2, 1, 2, 1, 2, 2, 1, 3]];
/// After this many, a row's faults are only counted.
const FAULTS_SHOWN: usize = 6;

pub struct Suite<'a> {
    pub run: Run,
    pub row: &'a Row,
    pub source: Source,
    faults: usize,
}

/// Checks the row in every way but the random properties.
pub fn check_row(run: Run, row: &Row) {
    let mut suite = Suite::new(run, row, row.op as u64);
    suite.each_dtype();
    suite.mixed_dtypes();
    suite.scalars_and_repeats();
    suite.sizes();
    suite.source.values = Values::Ordinary;
    (row.family.edges)(&mut suite);
    assert!(suite.faults == 0, "{} cases of {} failed", suite.faults, op_name(row.op));
}

impl<'a> Suite<'a> {
    pub fn new(run: Run, row: &'a Row, seed: u64) -> Self {
        let source = Source { op: row.op, rng: Rng(seed), values: Values::Ordinary };
        Self { run, row, source, faults: 0 }
    }

    /// Says whether the backend took the case.
    pub fn check(&mut self, case: Case) -> bool {
        self.try_check(&case).unwrap_or_else(|report| {
            self.faults += 1;
            if self.faults <= FAULTS_SHOWN {
                println!("{report}");
            }
            true
        })
    }

    pub fn try_check(&mut self, case: &Case) -> Result<bool, String> {
        let report = |Fault(why)| format!("  {}({case})\n    {why}", op_name(self.row.op));
        trial::run(self.run.backend, self.row, case, &mut self.source.rng).map_err(report)
    }

    /// Whether to run one of many similar cases. A short run keeps one in `chances`.
    pub fn keeps(&mut self, chances: usize) -> bool {
        self.run.is_full || self.source.rng.one_in(chances)
    }

    pub fn array(&mut self, dtype: DType, shape: &[usize]) -> Array {
        self.source.array(dtype, shape)
    }

    /// `special` mixes in the hardest values for which the row's tolerance holds.
    pub fn draw(&mut self, dtypes: &[DType], shape: &[usize], special: bool) -> Case {
        let only_integers = dtypes.iter().all(|&dtype| dtype == dtypes[0] && !dtype.is_floating());
        let wraps = only_integers && self.row.yields != Yields::Float;
        self.source.values = match special && !dtypes.iter().any(|dtype| dtype.has_blocks()) {
            false => Values::Ordinary,
            true if self.row.tolerance.takes_extremes() || wraps => Values::Extreme,
            true => Values::NotFinite,
        };
        (self.row.family.draw)(&mut self.source, dtypes, &whole_blocks(dtypes, shape))
    }

    /// Each data operand that can have `dtype` has it. If none can, the first has it regardless.
    pub fn dtypes_for(&mut self, dtype: DType) -> Vec<DType> {
        let operands = self.row.family.operands;
        let fits = |operand: &Operand| operand.is_data && operand.dtypes.contains(&dtype);
        let mut choose = |operand: &Operand| match operand.is_data {
            true if fits(operand) => dtype,
            true => F32,
            false => self.source.rng.pick(operand.dtypes),
        };
        let mut dtypes: Vec<_> = operands.iter().map(&mut choose).collect();
        if !operands.iter().any(fits) {
            dtypes[0] = dtype;
        }
        dtypes
    }

    /// Leaves out some optional operands, and makes others weak scalars or broadcast views.
    pub fn vary(&mut self, mut case: Case) -> Case {
        for index in 0..case.inputs.len() {
            let (operand, rank) = (self.row.operand(index), case.array(index).shape.len());
            let rng = &mut self.source.rng;
            match rng.below(4) {
                0 if operand.is_optional => case = case.without(index),
                1 if operand.broadcasts => {
                    let (dtype, value) = self.source.weak_scalar();
                    case = case.weak(index, dtype, value);
                }
                2 if rank > 0 => case.inputs[index].as_mut().unwrap().repeat_along(rng.below(rank)),
                _ => {}
            }
        }
        case
    }

    /// Also checks that the capability list has just the dtypes that run.
    fn each_dtype(&mut self) {
        let (op, capabilities) = (self.row.op, self.run.backend.capabilities());
        let listings = capabilities.iter().filter(|listing| listing.op == op as i32);
        let listed = listings.fold(0, |dtypes, listing| dtypes | listing.dtypes);
        for &dtype in ALL {
            let mut dtypes = self.dtypes_for(dtype);
            // The listing is of the data, so no mask or condition may be what the backend refuses.
            for (operand, dtype) in self.row.family.operands.iter().zip(&mut dtypes) {
                if !operand.is_data
                    && *dtype == F64
                    && trial::lacks(self.run.backend, self.row, F64)
                {
                    *dtype = F32;
                }
            }
            let case = self.draw(&dtypes, &[2, 35], true);
            let runs = self.check(case);
            assert_eq!(listed >> dtype as u32 & 1 == 1, runs, "whether {op:?} lists {dtype}");
            for (shape, special) in SHAPES.iter().flat_map(|&it| [(it, false), (it, true)]) {
                if runs && self.keeps(6) {
                    let case = self.draw(&dtypes, shape, special);
                    self.check(case);
                }
            }
        }
    }

    /// The dense dtypes, and a quantized one of each block length, which stand for the others.
    fn representative_dtypes(&mut self) -> Vec<DType> {
        let (short, long) = QUANTIZED.split_at(5);
        [DENSE, &[self.source.rng.pick(short), self.source.rng.pick(long)]].concat()
    }

    /// Every pair of dtypes, valid or not, in every two neighbouring operands.
    fn mixed_dtypes(&mut self) {
        for second in 1..self.row.family.operands.len() {
            let some = self.representative_dtypes();
            for (&a, &b) in some.iter().flat_map(|a| some.iter().map(move |b| (a, b))) {
                if self.keeps(8) {
                    let mut dtypes = self.dtypes_for(F32);
                    (dtypes[second - 1], dtypes[second]) = (a, b);
                    let special = self.row.tolerance.takes_extremes();
                    let case = self.draw(&dtypes, &[3, 19], special);
                    self.check(case);
                }
            }
        }
    }

    fn scalars_and_repeats(&mut self) {
        let operands = self.row.family.operands;
        let allowed = |dtype: &&DType| operands.iter().any(|it| it.dtypes.contains(dtype));
        for &dtype in self.representative_dtypes().iter().filter(allowed) {
            for round in 0..4 * operands.len() {
                if self.keeps(6) {
                    let dtypes = self.dtypes_for(dtype);
                    let special = round % 2 == 1 && self.row.tolerance.takes_extremes();
                    let case = self.draw(&dtypes, &[2, 3, 21], special);
                    let case = self.vary(case);
                    self.check(case);
                }
            }
        }
    }

    /// Every tail of a vector loop, and sizes that threads share.
    fn sizes(&mut self) {
        let other = self.source.rng.pick(&[F16, Bf16, F64, I32, I8]);
        for length in 2..=130 {
            let dtypes = self.dtypes_for(if length % 3 == 0 { other } else { F32 });
            if self.keeps(12) {
                let case = self.draw(&dtypes, &[2, length][length % 2..], false);
                self.check(case);
            }
        }
        let large: &[(DType, &[usize])] = match self.run.is_full {
            true => &[(F32, &[131, 1031]), (other, &[3, 7, 3301])],
            false if self.source.rng.one_in(8) => &[(F32, &[61, 1031])],
            false => &[(F32, &[5, 1031])],
        };
        for &(dtype, shape) in large {
            let dtypes = self.dtypes_for(dtype);
            let case = self.draw(&dtypes, shape, false);
            self.check(case);
        }
    }
}
