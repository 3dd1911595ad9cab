//! The self-contained text of one variant of a kernel, from the files of `kernels/`.

use std::fmt::Write;

use once_cell::race::OnceBox;
use tenon_dtypes::{Format, Groups, Plane};
use tenon_table::NUMBERS;

use super::driver::{Device, Vendor};
use crate::backend::Op;
use crate::tensor::DType;

/// Each file's name and text.
static FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kernel_files.rs"));

/// How `map.cu` computes an op.
#[derive(Clone, Copy, PartialEq)]
pub enum MapKernel {
    /// It only waits for memory, and shares a kernel with the like.
    Shared,
    Own,
}

/// Read from the rows in the kernels' source, so that no op is declared that they don't compute.
#[inline]
pub fn map_kernel(op: Op) -> Option<MapKernel> {
    static FOUND: OnceBox<[Option<MapKernel>; NUMBERS]> = OnceBox::new();
    let find = || {
        let mut found = Box::new([None; NUMBERS]);
        let files =
            FILES.iter().filter(|file| ["elementwise.cuh", "functions.cuh"].contains(&file.0));
        for line in files.flat_map(|file| file.1.lines()) {
            let (kernel, rest) = match line.trim_start().split_once("(OP_") {
                Some(("CHEAP", rest)) => (MapKernel::Shared, rest),
                Some(("FUNCTION", rest)) => (MapKernel::Own, rest),
                _ => continue,
            };
            let name = rest.split(',').next().unwrap_or(rest);
            let op = Op::all().find(|op| op.name().eq_ignore_ascii_case(name));
            found[op.expect("a kernel's row names an op") as usize] = Some(kernel);
        }
        found
    };
    FOUND.get_or_init(find)[op as usize]
}

pub fn entry(kernel: &str) -> String {
    format!("tenon_{kernel}")
}

/// A quantized dtype's number, and the fields of its `Format` in `blocks.cuh`.
fn format_row(dtype: DType) -> Option<String> {
    let format = dtype.block_format()?;
    let plane = |Plane { at, bits, span }| format!("{{{at}, {bits}, {span}}}");
    let (low, high) = (plane(format.low), format.high.map_or("{}".into(), plane));
    let zero = if format.bits() == 8 { 0 } else { format.zero };
    let groups = match format.groups {
        Groups::One => "ONE",
        Groups::Nibbles => "NIBBLES",
        Groups::SixBits => "SIX_BITS",
        Groups::SixBitPairs => "SIX_BIT_PAIRS",
        Groups::Bytes => "BYTES",
    };
    let Format { length, bytes, scale_at, groups_at, .. } = format;
    let (number, minimum_at) = (dtype as i32, format.minimum_at.unwrap_or(scale_at));
    Some(format!(
        "each({number}, {length}, {bytes}, {low}, {high}, {zero}, {scale_at}, {minimum_at}, \
         {groups}, {groups_at}) "
    ))
}

/// The macros of one variant, and their values.
pub type Constants<'a> = [(&'a str, i32)];

pub fn assemble(
    device: &Device,
    kernel: &str,
    argument_bytes: usize,
    constants: &Constants,
) -> String {
    let mut text = String::new();
    let mut define = |name: &str, value: &dyn std::fmt::Display| {
        writeln!(text, "#define {name} {value}").expect("a string takes any text");
    };
    define(if device.vendor == Vendor::Amd { "TENON_HIP" } else { "TENON_CUDA" }, &1);
    define("WAVE", &device.wave);
    define("ARGUMENT_BYTES", &argument_bytes);
    define("ENTRY", &entry(kernel));
    constants.iter().for_each(|(name, value)| define(name, value));
    for dtype in DType::all() {
        define(&format!("DTYPE_{}", dtype.to_string().to_uppercase()), &(dtype as i32));
    }
    define("BLOCK_FORMATS(each)", &DType::all().filter_map(format_row).collect::<String>());
    Op::all().for_each(|op| define(&format!("OP_{}", op.name().to_uppercase()), &(op as i32)));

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

#[cfg(test)]
mod tests {
    #[test]
    fn every_op_has_a_kernel_or_a_formula() {
        crate::backend::assert_has_every_op(|op| super::map_kernel(op).is_some());
    }
}
