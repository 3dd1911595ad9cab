//! How each C function is called, what its operands may be, and where its cases come from.

use std::ptr::null;

use tenon::ffi::{DType, TENON_NEW, tenon_attention_options, tenon_rope_options};

use crate::common::abi::{Result, Tensor, received};
use crate::common::number::{ALL, DENSE, FLOATS, INTEGERS, NUMBERS};
use crate::inputs::{attention, create, elementwise, index, network, product, reduce};
use crate::row::{Call, Family, Operand};

const X: Operand = Operand::data(DENSE);
const TERM: Operand = X.broadcast();
const OPTIONAL: Operand = X.optional();
const STORED: Operand = Operand::data(ALL);
const FLOAT: Operand = Operand::data(FLOATS);
const INDICES: Operand = Operand::control(INTEGERS);
const MASKS: &[DType] = &[DType::Bool, DType::F16, DType::Bf16, DType::F32, DType::F64];

impl Call<'_> {
    fn dtype(&self) -> i32 {
        self.case.options.dtype.unwrap() as i32
    }

    fn shape(&self) -> *const i64 {
        self.case.options.shape.as_ptr().cast()
    }

    fn rank(&self) -> usize {
        self.case.options.shape.len()
    }

    fn real(&self, index: usize) -> f64 {
        self.case.options.reals[index]
    }

    fn integer(&self, index: usize) -> i64 {
        self.case.options.integers[index]
    }

    fn flag(&self) -> u8 {
        self.case.options.flags[0].into()
    }
}

pub const UNARY: Family = Family {
    operands: &[TERM],
    call: |c| compute!(tenon_unary(c.op, c.x[0]), c.into),
    draw: elementwise::draw,
    edges: elementwise::special_values,
};

pub const BINARY: Family = Family {
    operands: &[TERM, TERM],
    call: |c| compute!(tenon_binary(c.op, c.x[0], c.x[1]), c.into),
    ..UNARY
};

pub const COMPARISON: Family = Family { edges: elementwise::comparison_edges, ..BINARY };

pub const WHERE: Family = Family {
    operands: &[Operand::control(DENSE).broadcast(), TERM, TERM],
    call: |c| compute!(tenon_where(c.x[0], c.x[1], c.x[2]), c.into),
    ..UNARY
};

pub const CLAMP: Family = Family {
    operands: &[TERM, OPTIONAL, OPTIONAL],
    call: |c| compute!(tenon_clamp(c.x[0], c.x[1], c.x[2]), c.into),
    ..UNARY
};

pub const SWIGLU: Family = Family {
    call: |c| compute!(tenon_swiglu(c.x[0], c.x[1]), c.into),
    edges: network::swiglu_edges,
    ..BINARY
};

pub const CAST: Family = Family {
    operands: &[STORED, STORED],
    call: |c| compute!(tenon_cast(c.x[0], c.dtype()), c.into),
    draw: |source, dtypes, shape| {
        elementwise::draw(source, &dtypes[..1], shape).giving(dtypes[1], &[])
    },
    edges: elementwise::cast_edges,
};

pub const COPY: Family = Family {
    operands: &[STORED],
    call: |c| compute!(tenon_copy(c.x[0]), c.into),
    edges: elementwise::copy_edges,
    ..UNARY
};

pub const CONCAT: Family = Family {
    operands: &[STORED, STORED],
    call: |c| compute!(tenon_concat(c.x.as_ptr(), c.x.len(), c.case.axis()), c.into),
    draw: index::draw_concat,
    edges: index::concat_edges,
};

pub const FULL: Family = Family {
    operands: &[STORED],
    call: |c| match c.real(0).to_bits() {
        0 => compute!(tenon_zeros(c.backend, c.dtype(), c.shape(), c.rank()), c.into),
        _ => compute!(tenon_full(c.backend, c.dtype(), c.shape(), c.rank(), c.real(0)), c.into),
    },
    draw: create::draw_full,
    edges: create::full_edges,
};

pub const ARANGE: Family = Family {
    operands: &[Operand::data(NUMBERS)],
    call: |c| compute!(tenon_arange(c.backend, c.dtype(), c.real(0), c.real(1), c.real(2)), c.into),
    draw: create::draw_arange,
    edges: create::arange_edges,
};

pub const EYE: Family = Family {
    operands: &[X],
    call: |c| compute!(tenon_eye(c.backend, c.dtype(), c.integer(0), c.integer(1)), c.into),
    draw: create::draw_eye,
    edges: |_| {},
};

pub const UNIFORM: Family = Family {
    operands: &[FLOAT],
    call: |c| {
        let (low, high, seed) = (c.real(0), c.real(1), c.integer(0) as u64);
        compute!(tenon_uniform(c.backend, c.dtype(), c.shape(), c.rank(), low, high, seed), c.into)
    },
    draw: create::draw_random,
    edges: create::uniform_edges,
};

pub const NORMAL: Family = Family {
    call: |c| {
        let (mean, width, seed) = (c.real(0), c.real(1), c.integer(0) as u64);
        compute!(tenon_normal(c.backend, c.dtype(), c.shape(), c.rank(), mean, width, seed), c.into)
    },
    edges: |_| {},
    ..UNIFORM
};

pub const REDUCE: Family = Family {
    operands: &[X],
    call: |c| {
        let axes = c.case.options.axes.as_ref();
        let (axes, count) = axes.map_or((null(), 0), |axes| (axes.as_ptr(), axes.len()));
        compute!(tenon_reduce(c.op, c.x[0], axes, count, c.flag()), c.into)
    },
    draw: reduce::draw,
    edges: reduce::edges,
};

pub const CUMSUM: Family = Family {
    operands: &[X],
    call: |c| compute!(tenon_cumsum(c.x[0], c.case.axis()), c.into),
    draw: reduce::draw_along,
    edges: reduce::cumsum_edges,
};

pub const ARGSORT: Family = Family {
    call: |c| compute!(tenon_argsort(c.x[0], c.case.axis(), c.flag()), c.into),
    edges: reduce::sort_edges,
    ..CUMSUM
};

pub const TOP_K: Family = Family { call: top_k, draw: reduce::draw_top_k, ..ARGSORT };

/// Gives the values if the case names their dtype, and otherwise the indices.
fn top_k(c: &Call) -> Result<Tensor> {
    let (x, k, axis) = (c.x[0], c.integer(0), c.case.axis());
    received(c.into, &|out| {
        let mut other = Tensor(0);
        match c.case.options.dtype {
            Some(_) => {
                call!(tenon_top_k(x, k, axis, c.flag(), c.into, out, TENON_NEW, &mut other.0))
            }
            None => call!(tenon_top_k(x, k, axis, c.flag(), TENON_NEW, &mut other.0, c.into, out)),
        }
    })
}

pub const TAKE: Family = Family {
    operands: &[STORED, INDICES],
    call: |c| compute!(tenon_take(c.x[0], c.x[1], c.case.axis()), c.into),
    draw: index::draw_take,
    edges: index::take_edges,
};

pub const TAKE_ALONG: Family = Family {
    operands: &[X, INDICES],
    call: |c| compute!(tenon_take_along(c.x[0], c.x[1], c.case.axis()), c.into),
    draw: index::draw_take_along,
    edges: |_| {},
};

pub const SCATTER_ADD: Family = Family {
    operands: &[X, INDICES, TERM],
    call: |c| compute!(tenon_scatter_add(c.x[0], c.x[1], c.x[2], c.case.axis()), c.into),
    draw: index::draw_scatter_add,
    edges: index::scatter_add_edges,
};

pub const SCATTER: Family = Family {
    operands: &[X, INDICES, Operand::control(DENSE)],
    call: |c| compute!(tenon_scatter(c.x[0], c.x[1], c.x[2], c.case.axis()), c.into),
    draw: index::draw_scatter_add,
    edges: index::scatter_edges,
};

pub const MATMUL: Family = Family {
    operands: &[X, X],
    call: |c| compute!(tenon_matmul(c.x[0], c.x[1]), c.into),
    draw: product::draw_matmul,
    edges: product::matmul_edges,
};

pub const LINEAR: Family = Family {
    operands: &[X, STORED, OPTIONAL],
    call: |c| compute!(tenon_linear(c.x[0], c.x[1], c.x[2]), c.into),
    draw: product::draw_linear,
    edges: product::linear_edges,
};

pub const SOFTMAX: Family = Family {
    call: |c| compute!(tenon_softmax(c.x[0], c.case.axis()), c.into),
    edges: network::softmax_edges,
    ..CUMSUM
};

pub const LOG_SOFTMAX: Family =
    Family { call: |c| compute!(tenon_log_softmax(c.x[0], c.case.axis()), c.into), ..SOFTMAX };

pub const LAYER_NORM: Family = Family {
    operands: &[X, OPTIONAL, OPTIONAL],
    call: |c| compute!(tenon_layer_norm(c.x[0], c.x[1], c.x[2], c.real(0)), c.into),
    draw: network::draw_norm,
    edges: network::norm_edges,
};

pub const RMS_NORM: Family = Family {
    operands: &[X, OPTIONAL],
    call: |c| compute!(tenon_rms_norm(c.x[0], c.x[1], c.real(0)), c.into),
    ..LAYER_NORM
};

pub const ROPE: Family = Family {
    operands: &[X, Operand::control(NUMBERS).optional(), Operand::control(FLOATS).optional()],
    call: |c| {
        let options = tenon_rope_options {
            offset: c.integer(0),
            base: c.real(0),
            scale: c.real(1),
            dim: c.integer(1),
            interleaved: c.flag().into(),
            positions: c.x[1],
            frequencies: c.x[2],
            ..sized!(tenon_rope_options)
        };
        compute!(tenon_rope(c.x[0], &options), c.into)
    },
    draw: network::draw_rope,
    edges: network::rope_edges,
};

pub const ATTENTION: Family = Family {
    operands: &[FLOAT, FLOAT, FLOAT, Operand::control(MASKS).optional(), INDICES.optional()],
    call: |c| {
        let (scale, mask, causal) = (c.real(0), c.x[3], c.flag().into());
        let filled = c.x.get(4).copied().unwrap_or(0);
        let options = tenon_attention_options {
            scale,
            mask,
            causal,
            filled,
            ..sized!(tenon_attention_options)
        };
        compute!(tenon_attention(c.x[0], c.x[1], c.x[2], &options), c.into)
    },
    draw: attention::draw,
    edges: attention::edges,
};
