//! The self-contained text of one variant of a kernel, from the files of `kernels/`.

use std::fmt::Write;

use super::driver::{Device, Vendor};
use crate::backend::Op;
use crate::tensor::DType;

/// Each file's name and text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kernel_files.rs"));

/// The ops that kernels name.
#[rustfmt::skip]
const OPS: &[Op] = {
    use Op::*;
    &[
        Neg, Abs, Sqrt, Rsqrt, Exp, Log, Sin, Cos, Tanh, Erf, Sigmoid, Relu, Gelu, Silu, Floor, Ceil,
        Round, Not, Add, Sub, Mul, Div, FloorDiv, Mod, Pow, Maximum, Minimum, Eq, Ne, Lt, Le, Gt, Ge,
        And, Or, Sum, Prod, Mean, Max, Min, Argmax, Argmin, Any, All, Cast, Arange, Uniform, Normal,
        Where, Clamp, Softmax, LogSoftmax, LayerNorm, RmsNorm, Swiglu,
    ]
};

pub fn entry(kernel: &str) -> String {
    format!("tenon_{kernel}")
}

pub fn assemble<'a>(
    device: &Device,
    kernel: &str,
    argument_bytes: usize,
    constants: impl Iterator<Item = (&'a str, i32)>,
) -> String {
    let mut text = String::new();
    let mut define = |name: &str, value: &dyn std::fmt::Display| {
        writeln!(text, "#define {name} {value}").expect("a string takes any text");
    };
    define(if device.vendor == Vendor::Amd { "TENON_HIP" } else { "TENON_CUDA" }, &1);
    define("WAVE", &device.wave);
    define("ARGUMENT_BYTES", &argument_bytes);
    define("ENTRY", &entry(kernel));
    constants.for_each(|(name, value)| define(name, &value));
    for dtype in DType::all() {
        define(&format!("DTYPE_{}", dtype.to_string().to_uppercase()), &(dtype as i32));
    }
    OPS.iter().for_each(|&op| define(&format!("OP_{}", op.name().to_uppercase()), &(op as i32)));

    let mut included = Vec::new();
    include("prelude.cuh", &mut included, &mut text);
    include(&format!("{kernel}.cu"), &mut included, &mut text);
    text
}

/// Appends a file unless it is there already. An `#include` is followed whatever `#if` it is under.
fn include(name: &str, included: &mut Vec<&'static str>, text: &mut String) {
    let file = FILES.iter().find(|file| file.0 == name);
    let &(name, content) = file.unwrap_or_else(|| panic!("kernels/ has no {name}"));
    if included.contains(&name) {
        return;
    }
    included.push(name);
    *text += &format!("#line 1 {name:?}\n");
    for (number, line) in content.lines().enumerate() {
        if let Some(other) = line.strip_prefix("#include \"") {
            include(other.trim_end_matches('"'), included, text);
            *text += &format!("#line {} {name:?}", number + 2);
        } else if line != "#pragma once" {
            *text += line;
        }
        text.push('\n');
    }
}
