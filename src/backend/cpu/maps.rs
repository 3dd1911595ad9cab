//! Joins the op table's elementwise rows to the kernels of the same names, once, at the start.

use tenon_base::Strided;
use tenon_kernels::Machine;
use tenon_kernels::elementwise::{self, Kernel};

use crate::backend::Op;
use crate::error::Result;
use crate::tensor::{DType, Scalar, Tensor};

/// The kernels of each op, by its number and that of the working dtype.
pub struct Maps(Vec<Vec<Option<Kernel>>>);

impl Maps {
    pub fn new() -> Self {
        let mut all = vec![Vec::new(); tenon_table::NUMBERS];
        for op in Op::all() {
            let find = |number| {
                let dtype = DType::from_number(number).filter(|dtype| dtype.working() == *dtype)?;
                elementwise::find(op.name(), dtype)
            };
            let kernels: Vec<_> = (0..=DType::F64 as i32).map(find).collect();
            if kernels.iter().any(Option::is_some) {
                all[op as usize] = kernels;
            }
        }
        Self(all)
    }

    #[inline]
    pub fn has(&self, op: Op) -> bool {
        !self.0[op as usize].is_empty()
    }

    #[inline]
    pub fn run(
        &self,
        cpu: &Machine,
        op: Op,
        working: DType,
        inputs: &[&Tensor],
        result: &Strided,
    ) -> Result<()> {
        let is_two = |power: &Tensor| {
            matches!(power.weak(), Some(Scalar::Signed(2) | Scalar::Float(2.0)))
                && power.rank() == 0
        };
        let (op, all) = match *inputs {
            [x, power] if op == Op::Pow && is_two(power) => (Op::Mul, [&**x; 3]),
            [x] => (op, [&**x; 3]),
            [a, b] => (op, [&**a, b, b]),
            _ => (op, [&**inputs[0], inputs[1], inputs[2]]),
        };
        let kernel = self.0[op as usize][working as usize].as_ref();
        elementwise::map(
            cpu,
            kernel.expect("the capability was checked"),
            &all[..inputs.len()],
            result,
        )
    }
}
