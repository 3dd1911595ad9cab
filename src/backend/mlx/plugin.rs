//! Finding the plugin, loading it, and checking that it fits both this library and its MLX.

use std::env::consts::DLL_SUFFIX;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::table::{self, Table};
use crate::error::{Error, Result, ensure, error, quoted};
use crate::sys::library::Library;
use crate::sys::pages;

const VARIABLE: &str = "TENON_MLX_PLUGIN";
const REBUILD: &str = "rebuild it with `make plugins`, or with CMake and MLX_ROOT set to your MLX";

pub struct Plugin {
    pub table: &'static Table,
    /// The plugin's number for each [`table::Operation`].
    pub numbers: Vec<i32>,
    pub device: CString,
    pub architecture: CString,
    pub version: String,
    /// In bytes.
    pub memory: usize,
    pub largest_buffer: usize,
    pub is_gpu: bool,
}

/// The folder of the file that holds this code.
fn own_folder() -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the address is in our own code, and zeros are a valid `Dl_info`.
    let file = unsafe {
        let found = libc::dladdr(own_folder as *const libc::c_void, info.as_mut_ptr()) != 0;
        let name = info.assume_init().dli_fname;
        (found && !name.is_null()).then(|| CStr::from_ptr(name))?
    };
    Some(Path::new(OsStr::from_bytes(file.to_bytes())).parent()?.into())
}

/// Anywhere but on a Mac, MLX is far slower than our CPU backend, which hosts would pass over for it.
fn locate(named: Option<PathBuf>, is_mac: bool, folder: Option<PathBuf>) -> Result<PathBuf> {
    if let Some(path) = named {
        return Ok(path);
    }
    let file = format!("libtenon-mlx{DLL_SUFFIX}");
    ensure!(
        is_mac,
        Unavailable,
        "MLX is used on this system only when {VARIABLE} names {file}, which `make plugins` builds"
    );
    folder.map(|folder| folder.join(&file)).filter(|path| path.is_file()).ok_or_else(|| {
        error!(
            Unavailable,
            "{file} is not beside libtenon; build it with `make plugins`, or name it in {VARIABLE}"
        )
    })
}

/// # Safety
/// `text` is a C string.
unsafe fn owned(text: *const c_char) -> CString {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.into()
}

impl Plugin {
    /// # Safety
    /// It is called once, and whoever uses the table takes turns.
    pub unsafe fn load() -> Result<Self> {
        let named = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = locate(named, cfg!(target_os = "macos"), own_folder())?;
        let name = quoted(&path.to_string_lossy());
        ensure!(path.is_file(), Unavailable, "{VARIABLE} is {name}, which is not a file");
        let unfit = |why: &str| error!(Unavailable, "the MLX plugin {name} {why}; {REBUILD}");

        // The loader would search its own folders for a bare name. Binding every symbol now turns
        // an MLX with another C++ ABI into an error here.
        let library = Library::open(Path::new(".").join(&path))
            .map_err(|why| unfit(&format!("can't be loaded ({why})")))?;
        // SAFETY: this is the export's type in every version, and a table starts with its version.
        let (table, version) = unsafe {
            let entry =
                library.function::<unsafe extern "C" fn() -> *const Table>("tenon_mlx_plugin");
            let table = entry.map_err(|_| unfit("has no tenon_mlx_plugin"))?();
            (table, table.cast::<u64>().read())
        };
        if version != table::VERSION {
            let ours = table::VERSION;
            return Err(unfit(&format!("has table version {version}, and libtenon needs {ours}")));
        }
        // SAFETY: the version says that this is our table, which lives as long as the library.
        let table = unsafe { &*table };

        let mut device = table::Device::default();
        // SAFETY: the caller's promise. A start that succeeds sets both versions.
        let [built_for, loaded] = unsafe {
            if (table.start)(&mut device) != table::OK {
                let why = owned((table.error)());
                return Err(error!(Unavailable, "MLX did not start: {}", why.to_string_lossy()));
            }
            [device.built_for, device.loaded].map(|text| owned(text).to_string_lossy().into_owned())
        };
        if built_for != loaded {
            return Err(unfit(&format!("was built for MLX {built_for} and found MLX {loaded}")));
        }
        // SAFETY: the name is a C string.
        let find = |(_, name): &(_, &CStr)| match unsafe { (table.find)(name.as_ptr()) } {
            ..0 => Err(unfit(&format!("lacks the operation {}", name.to_string_lossy()))),
            number => Ok(number),
        };
        let known = |bytes: u64| (bytes > 0).then_some(bytes as usize);
        let memory =
            known(device.memory).or(known(pages::installed() as u64)).unwrap_or(usize::MAX);
        Ok(Self {
            table,
            numbers: table::OPERATIONS.iter().map(find).collect::<Result<_>>()?,
            // SAFETY: with the right MLX, a start sets both names.
            device: unsafe { owned(device.name) },
            // SAFETY: as above.
            architecture: unsafe { owned(device.architecture) },
            version: loaded,
            memory,
            largest_buffer: known(device.largest_buffer).unwrap_or(memory),
            is_gpu: device.is_gpu != 0,
        })
    }

    /// What the call that has just returned `status` failed with.
    pub fn failure(&self, status: i32) -> Error {
        // SAFETY: the plugin's message is always a C string.
        let why = unsafe { owned((self.table.error)()) };
        match (status, why.to_string_lossy()) {
            (table::OUT_OF_MEMORY, why) => error!(Memory, "MLX is out of memory: {why}"),
            (_, why) => error!(Device, "MLX failed: {why}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mac_looks_beside_the_library() {
        let folder = std::env::temp_dir().join(format!("tenon-mlx-{}", std::process::id()));
        let beside = folder.join(format!("libtenon-mlx{DLL_SUFFIX}"));
        let find = |named: Option<&str>, is_mac| {
            locate(named.map(PathBuf::from), is_mac, Some(folder.clone()))
                .map_err(|error| error.message().to_owned())
        };
        assert!(find(None, true).unwrap_err().contains("is not beside libtenon"));
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(&beside, "").unwrap();
        let found = [find(None, true), find(Some("mine"), true), find(None, false)];
        std::fs::remove_dir_all(&folder).unwrap();
        assert_eq!(found[..2], [Ok(beside), Ok("mine".into())]);
        assert!(found[2].as_ref().unwrap_err().contains("only when TENON_MLX_PLUGIN"));
        assert!(own_folder().is_some_and(|folder| Path::new(".").join(folder).is_dir()));
    }
}
