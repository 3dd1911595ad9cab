//! A short list of calls that between them reach every file in `kernels/`. CI compiles what they
//! reach for each architecture, so prefer one call that reaches a kernel to several.

use tenon::ffi::DType::{self, *};
use tenon::ffi::{Op, TENON_NEW, tenon_attention_options};

use crate::common::abi::{Backend, Result, Tensor};
use crate::common::array::Array;
use crate::common::graph::Graph;
use crate::common::number::Facts;
use crate::formulas::{number, over, with};

type Call = dyn Fn(&[Tensor]) -> Result<Tensor>;

pub struct Sample {
    pub name: String,
    inputs: Vec<Tensor>,
    call: Box<Call>,
}

impl Sample {
    pub fn run(&self) -> Result<Tensor> {
        (self.call)(&self.inputs)
    }
}

pub struct Sampler {
    gpu: Backend,
    pub samples: Vec<Sample>,
}

impl Sampler {
    /// Uploads the inputs, which launches nothing, and makes the call once. Integers are 0 to 6.
    pub fn add(
        &mut self,
        name: &str,
        inputs: &[(DType, &[usize])],
        call: impl Fn(&[Tensor]) -> Result<Tensor> + 'static,
    ) {
        let name = format!("{name} of {inputs:?}");
        let input = |&(dtype, shape): &(DType, &[usize])| {
            let (scale, shift) = if dtype.is_floating() { (0.25, -0.75) } else { (1.0, 0.0) };
            let value = |i: usize| (i * i / 3 % 7) as f64 * scale + shift;
            let values: Vec<_> = (0..shape.iter().product()).map(value).collect();
            self.gpu.put(&Array::of_reals(dtype, shape, &values))
        };
        let inputs = inputs.iter().map(input).collect();
        let sample = Sample { name, inputs, call: Box::new(call) };
        sample.run().unwrap_or_else(|error| panic!("{}: {}", sample.name, error.message));
        self.samples.push(sample);
    }

    pub fn of_every_kernel(gpu: Backend) -> Self {
        let mut sampler = Self { gpu, samples: Vec::new() };
        sampler.elementwise();
        sampler.rows();
        sampler.indexing();
        sampler.products();
        sampler.quantized();
        sampler.attention();
        sampler
    }

    /// The variants with the most registers that the shapes of real models reach.
    pub fn of_large_tiles(gpu: Backend) -> Self {
        let mut sampler = Self { gpu, samples: Vec::new() };
        let halves = [Bf16, F16].into_iter().flat_map(|it| [64, 128, 256].map(|dim| (it, dim)));
        for (dtype, dim) in halves.chain([(F32, 128)]) {
            // A mask takes more registers, so one of each dim has one.
            let (x, is_masked): (&[_], _) = (&[4, 256, dim], dtype == F16);
            sampler.add("attention", &[(dtype, x), (Bool, &[256, 256])], move |x| {
                let mask = if is_masked { x[1].0 } else { 0 };
                let options = tenon_attention_options { mask, ..sized!(tenon_attention_options) };
                compute!(tenon_attention(x[0].0, x[0].0, x[0].0, &options))
            });
        }
        for dtype in [Bf16, F32] {
            sampler.add("matmul", &[(dtype, &[4200, 512])], |x| {
                x[0].transpose(&[1, 0])?.matmul(&x[0])
            });
        }
        sampler.add("linear", &[(F16, &[512, 4200])], |x| x[0].linear(&x[0]));
        for (rows, weights) in [(4, Bf16), (1, Q4_K), (4, Q6_K), (24, Q4_K), (512, Q4_K)] {
            let inputs: &[(_, &[_])] = &[(F32, &[rows, 1024]), (weights, &[512, 1024])];
            sampler.add("linear", inputs, |x| x[0].linear(&x[1]));
        }
        sampler
    }

    /// A graph with each form of generated kernel and a check, run until it is replayed.
    pub fn of_a_graph(gpu: Backend) -> Self {
        let mut sampler = Self { gpu, samples: Vec::new() };
        sampler.add("graph", &[(F32, &[7, 40]), (I32, &[11]), (F32, &[70_001])], |x| {
            let inputs: Vec<_> = x.iter().collect();
            let graph = Graph::record(&inputs, || {
                let rows = compute!(tenon_take(x[0].0, x[1].0, 0)).unwrap();
                let centered = with(&rows, Op::Sub, &over(&rows, Op::Max, &[1]));
                let total = over(&number(&x[2], Op::Mul, 2.0), Op::Sum, &[0]);
                vec![number(&with(&x[2], Op::Mul, &total), Op::Add, 1.0), centered]
            });
            (0..3).try_for_each(|_| graph.run_into(&inputs, &[None, None]).map(drop))?;
            graph.run_into(&inputs, &[None, None]).map(|mut outputs| outputs.remove(0))
        });
        sampler
    }

    fn elementwise(&mut self) {
        let gpu = self.gpu.0;
        self.add("add", &[(F16, &[9, 40]), (I32, &[40])], |x| x[0].binary(Op::Add, &x[1]));
        self.add("gelu", &[(Bf16, &[300])], |x| x[0].unary(Op::Gelu));
        self.add("transpose", &[(F32, &[128, 128])], |x| {
            compute!(tenon_copy(x[0].transpose(&[1, 0])?.0))
        });
        self.add("normal", &[], move |_| {
            compute!(tenon_normal(gpu, F32 as i32, [99].as_ptr(), 1, 0.0, 1.0, 7))
        });
    }

    fn rows(&mut self) {
        let rows: &[(DType, &[usize])] = &[(F32, &[7, 200])];
        self.add("sum", &[(F32, &[70_000])], |x| x[0].reduce(Op::Sum, &[0]));
        self.add("argmax", &[(F16, &[90, 64])], |x| x[0].reduce(Op::Argmax, &[0]));
        self.add("cumsum", rows, |x| compute!(tenon_cumsum(x[0].0, 1)));
        self.add("argsort", &[(F32, &[2, 2100])], |x| compute!(tenon_argsort(x[0].0, 1, 0)));
        self.add("top_k", &[(F32, &[2, 9000])], |x| {
            let mut values = Tensor(0);
            let out = &raw mut values.0;
            compute!(tenon_top_k(x[0].0, 5, 1, 1, TENON_NEW, out))
        });
        self.add("softmax", rows, |x| compute!(tenon_softmax(x[0].0, 1)));
        self.add("rms_norm", &[(Bf16, &[3, 576]), (Bf16, &[576])], |x| {
            compute!(tenon_rms_norm(x[0].0, x[1].0, 1e-5))
        });
        self.add("rope", &[(F32, &[2, 5, 64])], |x| {
            compute!(tenon_rope(x[0].0, &sized!(tenon_rope_options)))
        });
    }

    fn indexing(&mut self) {
        self.add("take", &[(F32, &[7, 40]), (I32, &[11])], |x| {
            compute!(tenon_take(x[0].0, x[1].0, 0))
        });
        self.add("take_along", &[(I16, &[3, 9]), (I64, &[3, 4000])], |x| {
            compute!(tenon_take_along(x[0].0, x[1].0, 1))
        });
        self.add("scatter_add", &[(F16, &[3, 9]), (I64, &[3, 4]), (F16, &[3, 4])], |x| {
            compute!(tenon_scatter_add(x[0].0, x[1].0, x[2].0, 1))
        });
    }

    fn products(&mut self) {
        for (dtype, [m, k, n]) in [(F32, [20, 600, 20]), (Bf16, [70, 64, 72]), (I32, [3, 2, 3])] {
            self.add("matmul", &[(dtype, &[m, k]), (dtype, &[k, n])], |x| x[0].matmul(&x[1]));
        }
        self.add("linear", &[(F16, &[1, 512]), (F16, &[40, 512])], |x| x[0].linear(&x[1]));
        self.add("linear", &[(F32, &[136, 512]), (Bf16, &[264, 512])], |x| x[0].linear(&x[1]));
        self.add("matmul", &[(F32, &[2, 2048]), (Bf16, &[2048, 24])], |x| x[0].matmul(&x[1]));
    }

    fn quantized(&mut self) {
        self.add("quantize", &[(F32, &[3, 64])], |x| x[0].cast(Q8_0));
        self.add("dequantize", &[(Q4_0, &[3, 64])], |x| x[0].cast(F16));
        self.add("take", &[(Q8_0, &[7, 64]), (I32, &[3])], |x| {
            compute!(tenon_take(x[0].0, x[1].0, 0))
        });
        for rows in [1, 70] {
            self.add("linear", &[(F32, &[rows, 256]), (Q4_0, &[40, 256])], |x| x[0].linear(&x[1]));
        }
    }

    fn attention(&mut self) {
        for (dtype, queries, keys) in
            [(Bf16, 70, 70), (Bf16, 20, 256), (F32, 1, 1100), (F16, 4, 4400)]
        {
            let (q, kv): (&[_], &[_]) = (&[2, queries, 64], &[1, keys, 64]);
            self.add("attention", &[(dtype, q), (dtype, kv), (dtype, kv)], |x| {
                let options =
                    tenon_attention_options { causal: 1, ..sized!(tenon_attention_options) };
                compute!(tenon_attention(x[0].0, x[1].0, x[2].0, &options))
            });
        }
        for (dtype, queries, keys) in [(Bf16, 70, 70), (F32, 1, 1100), (F16, 4, 4400)] {
            let (q, kv): (&[_], &[_]) = (&[2, queries, 64], &[1, keys, 64]);
            self.add("attention", &[(dtype, q), (dtype, kv), (I32, &[1])], |x| {
                let filled = x[2].0;
                let options = tenon_attention_options { filled, ..sized!(tenon_attention_options) };
                compute!(tenon_attention(x[0].0, x[1].0, x[1].0, &options))
            });
        }
    }
}
