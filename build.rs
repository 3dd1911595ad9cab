//! Embeds the GPU kernels' source, lists the MLX plugin's functions, and sets the shared library's
//! link arguments.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() {
    link_arguments();
    kernel_files();
    mlx_operations();
}

/// Cargo leaves the library without a soname, and in need of libgcc_s.
fn link_arguments() {
    let pass = |argument: &str| println!("cargo::rustc-cdylib-link-arg={argument}");
    if env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("macos") {
        return pass("-Wl,-install_name,@rpath/libtenon.dylib");
    }
    pass(concat!("-Wl,-soname,libtenon.so.", env!("CARGO_PKG_VERSION_MAJOR")));
    // The pool's workers would outlive their code after a dlclose.
    pass("-Wl,-z,nodelete");
    if env::var("CARGO_CFG_TARGET_ENV").as_deref() == Ok("gnu") {
        // What -static-libgcc does, which rustc's own -lgcc_s defeats. A private unwinder is sound
        // because no panic leaves the library, and no exception may enter it.
        write_output("libgcc_s.so", "INPUT(-lgcc_eh -lgcc)");
        pass(&format!("-L{}", output_folder().display()));
    }
}

fn output_folder() -> PathBuf {
    env::var_os("OUT_DIR").expect("cargo sets OUT_DIR").into()
}

fn write_output(name: &str, text: &str) {
    fs::write(output_folder().join(name), text).expect("OUT_DIR is writable");
}

/// Writes an array of each kernel file's name and text.
fn kernel_files() {
    let entries = fs::read_dir("kernels").expect("kernels/ is part of the source");
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter(|name| name.ends_with(".cu") || name.ends_with(".cuh"))
        .collect();
    names.sort();
    let mut array = String::from("&[\n");
    for name in names {
        let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", {name:?})"#);
        writeln!(array, "({name:?}, include_str!({path})),").expect("a string takes any text");
    }
    write_output("kernel_files.rs", &(array + "]"));
    println!("cargo::rerun-if-changed=kernels");
}

/// Writes an enum of the rows of the plugin's table, each of which starts a line with `{"Name",`.
fn mlx_operations() {
    let source =
        fs::read_to_string("kernels/mlx/operations.cpp").expect("it is part of the source");
    let name = |line| Some(str::trim_start(line).strip_prefix("{\"")?.split_once("\",")?.0);
    let names: Vec<_> = source.lines().filter_map(name).collect();
    let rows: String =
        names.iter().map(|name| format!("(Operation::{name}, c{name:?}),")).collect();
    let text = format!(
        "#[derive(Clone, Copy, PartialEq)] pub enum Operation {{ {} }}
        pub const OPERATIONS: &[(Operation, &CStr)] = &[{rows}];",
        names.join(", ")
    );
    write_output("mlx_operations.rs", &text);
}
