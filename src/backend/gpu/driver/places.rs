//! The folders in which toolkits, conda and pip put the vendors' libraries.

use std::cmp::Reverse;
use std::env;
use std::path::{Path, PathBuf};

/// A relative path would load code from wherever the host happens to run.
fn named_by(variable: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let paths: Vec<_> = env::split_paths(&env::var_os(variable).unwrap_or_default()).collect();
    paths.into_iter().filter(|path| path.is_absolute())
}

/// The entries of `folder` whose names start with `prefix`, the highest version first.
fn starting_with(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
    paths.sort_by_cached_key(|path| Reverse((version_of(path), path.clone())));
    paths
}

/// The numbers in a file's name: `[6, 1]` for `libhiprtc.so.6.1`.
pub fn version_of(path: &Path) -> Vec<u64> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split(|letter: char| !letter.is_ascii_digit()).flat_map(str::parse).collect()
}

/// `name` in `parent`, and then each `name-VERSION`.
fn releases(parent: &Path, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
    [parent.join(name)].into_iter().chain(starting_with(parent, &format!("{name}-")))
}

/// The parent of each folder on `PATH` that has one of `programs`. Any other is no sign that the
/// user wants code loaded from beside it.
fn prefixes_of(programs: &'static [&str]) -> impl Iterator<Item = PathBuf> + use<> {
    let has_one = |folder: &PathBuf| programs.iter().any(|name| folder.join(name).is_file());
    named_by("PATH").filter(has_one).filter_map(|folder| Some(folder.parent()?.to_owned()))
}

/// The packages of the active Python environments, of those that `programs` show, and of the user.
fn python_packages(programs: &'static [&str]) -> impl Iterator<Item = PathBuf> + use<> {
    let active = named_by("CONDA_PREFIX").chain(named_by("VIRTUAL_ENV"));
    let of_user = named_by("HOME").map(|home| home.join(".local"));
    let prefixes = active.chain(prefixes_of(programs)).chain(of_user);
    let pythons = prefixes.flat_map(|prefix| starting_with(&prefix.join("lib"), "python3"));
    pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)))
}

fn libraries_under(roots: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    roots.flat_map(|root| ["lib", "lib64"].map(|name| root.join(name)))
}

// Each list is in the order to try, after the system's loader. The disk is read only as it is needed.

/// For the HIP runtime, hiprtc and hipBLAS.
pub fn of_rocm() -> impl Iterator<Item = PathBuf> {
    const PROGRAMS: &[&str] = &["hipconfig", "hipcc", "rocminfo", "rocm-sdk"];
    let named = named_by("ROCM_PATH").chain(named_by("HIP_PATH"));
    // A release of the Core SDK lies in a folder of its own under the root.
    let with_cores = |root: PathBuf| [root.clone()].into_iter().chain(releases(&root, "core"));
    let toolkits = named.chain(releases(Path::new("/opt"), "rocm")).flat_map(with_cores);
    let wheels = python_packages(PROGRAMS).flat_map(|packages| {
        // There is a wheel of libraries for each family of GPUs.
        let libraries = starting_with(&packages, "_rocm_sdk_libraries");
        [vec![packages.join("_rocm_sdk_core")], libraries, vec![packages.join("torch")]].concat()
    });
    let prefixes = named_by("CONDA_PREFIX").chain(prefixes_of(PROGRAMS));
    libraries_under(toolkits.chain(prefixes).chain(wheels))
}

/// For NVIDIA's driver, which no wheel has.
pub fn of_cuda_driver() -> impl Iterator<Item = PathBuf> {
    let usual =
        [("/usr/local", "cuda"), ("/opt", "cuda"), ("/usr/local", "nvidia"), ("/usr/lib", "wsl")];
    let usual = usual.into_iter().flat_map(|(parent, name)| releases(Path::new(parent), name));
    let toolkits = named_by("CUDA_HOME").chain(named_by("CUDA_PATH")).chain(usual);
    let prefixes = named_by("CONDA_PREFIX").chain(prefixes_of(&["nvcc", "nvidia-smi"]));
    libraries_under(toolkits.chain(prefixes))
}

/// For NVRTC and cuBLAS. Their wheels bring no program, so Python itself shows an environment.
pub fn of_cuda_libraries() -> impl Iterator<Item = PathBuf> {
    let wheels = python_packages(&["python3", "python"]).flat_map(|packages| {
        ["cu13", "cuda_nvrtc", "cublas"].map(|name| packages.join("nvidia").join(name))
    });
    of_cuda_driver().chain(libraries_under(wheels))
}
