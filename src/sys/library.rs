//! Shared libraries that we load at run time, and never unload.

use std::env;
use std::ffi::{CStr, OsStr, c_int};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};

use super::float_state::foreign;

pub struct Library {
    /// Its threads and exit handlers would outlive its code.
    handle: ManuallyDrop<unix::Library>,
    /// As it was asked for: a bare name if the system's loader found it.
    path: PathBuf,
}

#[cfg_attr(not(feature = "rocm"), allow(dead_code, reason = "only GPU drivers need some of it"))]
impl Library {
    /// Loads a path, or a bare name from where the system's loader looks. The error is the loader's.
    pub fn open(path: impl AsRef<OsStr>) -> Result<Self, String> {
        Self::open_with(path.as_ref(), 0)
    }

    fn open_with(path: &OsStr, flags: c_int) -> Result<Self, String> {
        let flags = RTLD_NOW | RTLD_LOCAL | flags;
        // SAFETY: its initialisers are those of a library that the user has installed.
        match foreign(|| unsafe { unix::Library::open(Some(path), flags) }) {
            Ok(handle) => Ok(Self { handle: ManuallyDrop::new(handle), path: path.into() }),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Those of `names` that the process has loaded already, from wherever.
    pub fn loaded(names: &[impl AsRef<Path>]) -> impl Iterator<Item = Result<Self, String>> {
        let open = |name: &Path| Self::open_with(name.as_os_str(), libc::RTLD_NOLOAD);
        names.iter().map(AsRef::as_ref).map(open).filter(Result::is_ok)
    }

    /// Loads each of `names` that `folders` have. One that can't be loaded gives the loader's error.
    pub fn within<'a>(
        names: &'a [impl AsRef<Path>],
        folders: impl Iterator<Item = PathBuf> + 'a,
    ) -> impl Iterator<Item = Result<Self, String>> + 'a {
        let paths = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        paths.filter(|path| path.is_file()).map(Self::open)
    }

    /// Each of `names` that is loaded already, then each that the system's loader finds, then each
    /// that `folders` have.
    pub fn candidates<'a>(
        names: &'a [impl AsRef<Path>],
        folders: impl Iterator<Item = PathBuf> + 'a,
    ) -> impl Iterator<Item = Result<Self, String>> + 'a {
        // The loader fails alike for a file that is missing and one that is broken.
        let exists = |name| Self::loaders_folders().any(|folder| folder.join(name).is_file());
        let by_name = names.iter().map(AsRef::as_ref).filter_map(move |name: &Path| {
            Some(Self::open(name)).filter(|outcome| outcome.is_ok() || exists(name))
        });
        Self::loaded(names).chain(by_name).chain(Self::within(names, folders))
    }

    /// Where the system's loader looks, but for what only its cache lists.
    pub fn loaders_folders() -> impl Iterator<Item = PathBuf> {
        let named = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let named: Vec<_> = env::split_paths(&named).filter(|path| path.is_absolute()).collect();
        let debian = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
        named.into_iter().chain([debian.into(), "/usr/lib64".into(), "/usr/lib".into()])
    }

    /// Opening this gives the same library again.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that holds the function `name`, with links followed.
    pub fn file_of(&self, name: &str) -> PathBuf {
        // SAFETY: the address is only looked up, and the loader's name for a file is a C string.
        let loaded = unsafe {
            let mut place = std::mem::zeroed::<libc::Dl_info>();
            let address = self.function::<*const libc::c_void>(name).unwrap_or_default();
            (libc::dladdr(address, &mut place) != 0 && !place.dli_fname.is_null())
                .then(|| Path::new(OsStr::from_bytes(CStr::from_ptr(place.dli_fname).to_bytes())))
        };
        let path = loaded.unwrap_or(&self.path);
        path.canonicalize().unwrap_or_else(|_| path.into())
    }

    /// Loads a library that comes with the one in `file`, from the same folder if it is there.
    pub fn beside(file: &Path, names: &[impl AsRef<Path>]) -> Option<Self> {
        let beside = names.iter().map(|name| file.with_file_name(name.as_ref()));
        let bare = names.iter().map(|name| name.as_ref().to_owned());
        beside.chain(bare).find_map(|path| Self::open(path).ok())
    }

    /// # Safety
    /// `F` is the symbol's type, as a function pointer.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller's promise, and the library is never unloaded.
        let symbol = unsafe { self.handle.get::<F>(name.as_bytes()) };
        symbol.map(|symbol| *symbol).map_err(|_| format!("{} has no {name}", self.path.display()))
    }
}
