//! The folders in which toolkits, conda and pip put the vendors' libraries.

use std::env;
use std::path::{Path, PathBuf};

use super::Vendor;

/// A relative path would load code from wherever the host happens to run.
fn named_by(variable: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let paths: Vec<_> = env::split_paths(&env::var_os(variable).unwrap_or_default()).collect();
    paths.into_iter().filter(|path| path.is_absolute())
}

/// The entries of `folder` whose names start with `prefix`, the last name first.
fn starting_with(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

/// Where Python environments and their like are rooted.
fn prefixes() -> impl Iterator<Item = PathBuf> {
    let on_path = named_by("PATH").filter_map(|programs| Some(programs.parent()?.to_owned()));
    let of_user = named_by("HOME").map(|home| home.join(".local"));
    named_by("CONDA_PREFIX").chain(named_by("VIRTUAL_ENV")).chain(on_path).chain(of_user)
}

fn python_packages() -> impl Iterator<Item = PathBuf> {
    let pythons = prefixes().flat_map(|prefix| starting_with(&prefix.join("lib"), "python3"));
    pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)))
}

/// In the order to try them, after the system's loader. The disk is read only as they are needed.
pub fn folders(vendor: Vendor) -> impl Iterator<Item = PathBuf> {
    let (variables, usual, wheels): (&[_], &[_], &[_]) = match vendor {
        Vendor::Amd => (
            &["ROCM_PATH", "HIP_PATH"],
            &[("/opt", "rocm")],
            &["_rocm_sdk_core", "_rocm_sdk_libraries", "torch"],
        ),
        Vendor::Nvidia => (
            &["CUDA_HOME", "CUDA_PATH"],
            &[
                ("/usr/local", "cuda"),
                ("/opt", "cuda"),
                ("/usr/local", "nvidia"),
                ("/usr/lib", "wsl"),
            ],
            &["nvidia/cu13", "nvidia/cuda_nvrtc", "nvidia/cublas"],
        ),
    };
    let toolkits = usual.iter().flat_map(|(parent, name)| {
        let parent = Path::new(parent);
        [parent.join(name)].into_iter().chain(starting_with(parent, &format!("{name}-")))
    });
    let in_wheels =
        python_packages().flat_map(move |root| wheels.iter().map(move |it| root.join(it)));
    let roots = variables.iter().flat_map(|name| named_by(name)).chain(toolkits);
    let roots = roots.chain(named_by("CONDA_PREFIX")).chain(in_wheels);
    roots.flat_map(|root| ["lib", "lib64"].map(|name| root.join(name)))
}
