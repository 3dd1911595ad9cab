//! Link arguments for the shared library, which cargo leaves without a soname.

fn main() {
    let arguments: &[&str] = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => &["-Wl,-install_name,@rpath/libtenon.dylib"],
        // nodelete: the pool's workers would outlive their code after a dlclose.
        _ => &["-Wl,-soname,libtenon.so.1", "-Wl,-z,nodelete"],
    };
    for argument in arguments {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
