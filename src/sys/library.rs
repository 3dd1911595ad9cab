//! Shared libraries that we load at run time, and never unload.

use std::ffi::{CStr, OsStr};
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
        let path = path.as_ref();
        // SAFETY: its initialisers are those of a library that the user has installed.
        match foreign(|| unsafe { unix::Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }) {
            Ok(handle) => Ok(Self { handle: ManuallyDrop::new(handle), path: path.into() }),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Loads each of `names` that the system's loader finds, then each that `folders` have. One that
    /// is there and can't be loaded gives the loader's error.
    pub fn candidates<'a>(
        names: &'a [impl AsRef<Path>],
        folders: impl Iterator<Item = PathBuf> + 'a,
    ) -> impl Iterator<Item = Result<Self, String>> + 'a {
        let by_name = names.iter().map(AsRef::as_ref).filter_map(|name| match Self::open(name) {
            // glibc starts the message with the file that it could not find.
            Err(why) if why.starts_with(&format!("{}: cannot open", name.display())) => None,
            Err(_) if cfg!(not(target_env = "gnu")) => None,
            outcome => Some(outcome),
        });
        let paths = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        by_name.chain(paths.filter(|path| path.is_file()).map(Self::open))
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
