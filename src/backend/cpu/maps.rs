//! Joins the op table's elementwise rows to the kernels of the same names, once, at the start.

use tenon_base::Strided;
use tenon_kernels::Machine;
use tenon_kernels::elementwise::{self, Kernel};

use crate::backend::Op;
use crate::error::Result;
use crate::tensor::{DType, Scalar, Tensor};

pub struct Maps {
    /// The kernels of each op, by its number and that of the working dtype.
    all: Vec<Vec<Option<Kernel>>>,
    /// For f32 and f64.
    cubes: [Option<Kernel>; 2],
}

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
        Self { all, cubes: [DType::F32, DType::F64].map(|dtype| elementwise::find("cube", dtype)) }
    }

    #[inline]
    pub fn has(&self, op: Op) -> bool {
        !self.all[op as usize].is_empty()
    }

    #[inline]
    pub fn kernel(&self, op: Op, working: DType) -> Option<&Kernel> {
        self.all[op as usize].get(working as usize)?.as_ref()
    }

    /// The name and the kernel that stand in for a `pow` by this weak scalar. They take the base twice.
    #[inline]
    pub fn small_power(
        &self,
        op: Op,
        working: DType,
        power: Option<Scalar>,
    ) -> Option<(&'static str, &Kernel)> {
        match power.filter(|_| op == Op::Pow)? {
            Scalar::Signed(2) | Scalar::Float(2.0) => Some(("mul", self.kernel(Op::Mul, working)?)),
            Scalar::Signed(3) | Scalar::Float(3.0) if working.is_float() => {
                Some(("cube", self.cubes[usize::from(working == DType::F64)].as_ref()?))
            }
            _ => None,
        }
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
        let mut kernel = self.kernel(op, working);
        let all = match *inputs {
            [x] => [&**x; 3],
            [a, b] => match self.small_power(op, working, b.weak().filter(|_| b.rank() == 0)) {
                Some((_, quicker)) => {
                    kernel = Some(quicker);
                    [&**a; 3]
                }
                None => [&**a, b, b],
            },
            _ => [&**inputs[0], inputs[1], inputs[2]],
        };
        elementwise::map(
            cpu,
            kernel.expect("the capability was checked"),
            &all[..inputs.len()],
            result,
        )
    }
}
