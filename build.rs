//! Embeds the GPU kernels' source, and sets the shared library's link arguments.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() {
    link_arguments();
    kernel_files();
}

/// Cargo leaves the library without a soname.
fn link_arguments() {
    let arguments: &[&str] = match env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => &["-Wl,-install_name,@rpath/libtenon.dylib"],
        // nodelete: the pool's workers would outlive their code after a dlclose.
        _ => &["-Wl,-soname,libtenon.so.1", "-Wl,-z,nodelete"],
    };
    for argument in arguments {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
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
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("kernel_files.rs"), array + "]")
        .expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed=kernels");
}
