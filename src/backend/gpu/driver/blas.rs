//! cuBLAS or hipBLAS, which have the same product under other names and numbers.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;

use super::{Address, Device, Driver, Handle, Status, Vendor, first_usable, places};
use crate::error::{Result, ensure};
use crate::sys::library::Library;
use crate::tensor::DType;

#[rustfmt::skip]
type Multiply = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, *const c_void,
    Address, c_int, c_int, i64,
    Address, c_int, c_int, i64, *const c_void,
    Address, c_int, c_int, i64,
    c_int, c_int, c_int,
) -> Status;

struct Dialect {
    name: &'static str,
    create: &'static str,
    set_stream: &'static str,
    /// The function and the value that keep results exact to f32, and the same from run to run.
    mode: (&'static str, c_int),
    /// Not transposed, and transposed.
    operations: [c_int; 2],
    /// The compute types for f32 and f64.
    compute: [c_int; 2],
    default_algorithm: c_int,
}

const CUBLAS: Dialect = Dialect {
    name: "cuBLAS",
    create: "cublasCreate_v2",
    set_stream: "cublasSetStream_v2",
    // The default math, which has no TF32, with DISALLOW_REDUCED_PRECISION_REDUCTION.
    mode: ("cublasSetMathMode", 16),
    operations: [0, 1],
    compute: [68, 70],
    default_algorithm: -1,
};

const HIPBLAS: Dialect = Dialect {
    name: "hipBLAS",
    create: "hipblasCreate",
    set_stream: "hipblasSetStream",
    // ATOMICS_NOT_ALLOWED, which ROCm 6 doesn't default to.
    mode: ("hipblasSetAtomicsMode", 0),
    operations: [111, 112],
    compute: [2, 7],
    default_algorithm: 160,
};

/// A batch of column-major matrices. Steps count elements.
#[derive(Clone, Copy)]
pub struct Operand {
    pub data: Address,
    pub is_transposed: bool,
    pub column_step: c_int,
    pub batch_step: i64,
}

/// `c = a × b`, plus `c` itself if `adds`. Sums are in the working dtype.
pub struct Gemm {
    /// Of `a` and `b`.
    pub dtype: DType,
    /// Of `c`: `dtype`, or its working dtype.
    pub output: DType,
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
    pub adds: bool,
    /// The batch, the rows and columns of `c`, and the inner size.
    pub sizes: [c_int; 4],
}

impl Gemm {
    /// `count` terms of each sum, from `first` on, which add to those before them.
    pub fn part(&self, first: usize, count: usize) -> Self {
        let skip = |it: Operand, is_by_columns: bool| {
            let step = if is_by_columns { it.column_step as usize } else { 1 };
            Operand { data: it.data.wrapping_add(first * step * self.dtype.item_bytes()), ..it }
        };
        let [batch, m, n, _] = self.sizes;
        Self {
            a: skip(self.a, !self.a.is_transposed),
            b: skip(self.b, self.b.is_transposed),
            adds: self.adds || first > 0,
            sizes: [batch, m, n, count as c_int],
            ..*self
        }
    }
}

/// A library's handle on one stream. It serves one thread at a time.
pub struct Blas {
    dialect: &'static Dialect,
    multiply: Multiply,
    handle: Handle,
    pub file: PathBuf,
}

pub fn name(vendor: Vendor) -> &'static str {
    if vendor == Vendor::Amd { HIPBLAS.name } else { CUBLAS.name }
}

impl Blas {
    /// On the current device.
    pub fn open(driver: &Driver, device: &Device, stream: Handle) -> Result<Self> {
        let (dialect, names, multiply) = match device.vendor {
            Vendor::Nvidia => {
                let majors = (12..=driver.version / 1000).rev();
                let names = majors.map(|major| format!("libcublas.so.{major}")).collect();
                (&CUBLAS, names, "cublasGemmStridedBatchedEx")
            }
            // Another release's hipBLAS would load its own runtime beside ours. In ROCm 6 the plain
            // name takes an older enum of types, and ROCm 7 has only the plain name.
            Vendor::Amd => match driver.version / 10_000_000 {
                6 => (&HIPBLAS, vec!["libhipblas.so.2".into()], "hipblasGemmStridedBatchedEx_v2"),
                7 => (&HIPBLAS, vec!["libhipblas.so.3".into()], "hipblasGemmStridedBatchedEx"),
                _ => (&HIPBLAS, Vec::new(), ""),
            },
        };
        let accept = |library: Library| {
            if device.vendor == Vendor::Amd {
                check_runtime(&library, driver)?;
                check_rocblas(&library, &device.architecture)?;
            }
            Self::start(&library, dialect, multiply, stream)
        };
        let candidates: Box<dyn Iterator<Item = _>> = match device.vendor {
            Vendor::Nvidia => Box::new(Library::candidates(&names, places::of_cuda_libraries())),
            Vendor::Amd => Box::new(hipblas_candidates(driver, &names)),
        };
        let wanted = format!("a {} for this driver", dialect.name);
        first_usable(candidates, accept, &wanted, "Tenon's own kernels take its place")
    }

    fn start(
        library: &Library,
        dialect: &'static Dialect,
        multiply: &str,
        stream: Handle,
    ) -> std::result::Result<Self, String> {
        type Setter<A, B> = unsafe extern "C" fn(A, B) -> Status;
        let check = |name, status| match status {
            0 => Ok(()),
            _ => Err(format!("{name} failed with status {status}")),
        };
        let (mut handle, file) = (Handle::NULL, library.file_of(dialect.create));
        // SAFETY: these are the types that both vendors document, and the stream is never destroyed.
        unsafe {
            let create: unsafe extern "C" fn(*mut Handle) -> Status =
                library.function(dialect.create)?;
            let set_stream: Setter<Handle, Handle> = library.function(dialect.set_stream)?;
            let set_mode: Setter<Handle, c_int> = library.function(dialect.mode.0)?;
            let multiply = library.function(multiply)?;
            check(dialect.create, create(&mut handle))?;
            check(dialect.set_stream, set_stream(handle, stream))?;
            check(dialect.mode.0, set_mode(handle, dialect.mode.1))?;
            Ok(Self { dialect, multiply, handle, file })
        }
    }

    /// Queues the product.
    ///
    /// # Safety
    /// The operands lie inside live tensors, and the handle's device is current.
    pub unsafe fn multiply(&mut self, gemm: &Gemm) -> Result<()> {
        let Gemm { dtype, output, a, b, c, adds, sizes: [batch, m, n, k] } = *gemm;
        // As both vendors number them.
        let [kind, c_kind] = [dtype, output].map(|dtype| match dtype {
            DType::F32 => 0,
            DType::F64 => 1,
            DType::F16 => 2,
            DType::Bf16 => 14,
            _ => unreachable!("BLAS takes only floats"),
        });
        let is_double = dtype == DType::F64;
        let factor = |is_one: bool| -> *const c_void {
            static FACTORS: ([f32; 2], [f64; 2]) = ([0.0, 1.0], [0.0, 1.0]);
            match is_double {
                true => (&raw const FACTORS.1[usize::from(is_one)]).cast(),
                false => (&raw const FACTORS.0[usize::from(is_one)]).cast(),
            }
        };
        let Dialect { name, operations, compute, default_algorithm, .. } = *self.dialect;
        let [a_as, b_as] = [a, b].map(|it| operations[usize::from(it.is_transposed)]);
        // SAFETY: the caller's promise.
        #[rustfmt::skip]
        let status = unsafe {
            (self.multiply)(
                self.handle, a_as, b_as, m, n, k, factor(true),
                a.data, kind, a.column_step, a.batch_step,
                b.data, kind, b.column_step, b.batch_step, factor(adds),
                c.data, c_kind, c.column_step, c.batch_step,
                batch, compute[usize::from(is_double)], default_algorithm,
            )
        };
        ensure!(status == 0, Device, "{name} refused a product with status {status}");
        Ok(())
    }
}

/// The host's own comes first, and then the runtime's. PyTorch's wheels have no version in the name.
fn hipblas_candidates<'a>(
    driver: &Driver,
    names: &'a [String],
) -> impl Iterator<Item = std::result::Result<Library, String>> + use<'a> {
    let plain = move |folder: PathBuf| {
        let file = folder.join("libhipblas.so").canonicalize().ok()?;
        let (own, wanted) =
            (places::version_of(&file), places::version_of(names.first()?.as_ref()));
        (own.is_empty() || own.starts_with(&wanted)).then(|| Library::open(file))
    };
    let beside = driver.library.file_of("hipInit").parent().map(PathBuf::from);
    Library::loaded(names)
        .chain(Library::within(names, beside.clone().into_iter()))
        .chain(beside.into_iter().filter_map(plain))
        .chain(Library::candidates(names, places::of_rocm()))
        .chain(Library::loaders_folders().chain(places::of_rocm()).filter_map(plain))
}

/// Our stream means nothing to a hipBLAS that calls another runtime.
fn check_runtime(hipblas: &Library, driver: &Driver) -> std::result::Result<(), String> {
    let [theirs, ours] = [hipblas, &driver.library].map(|library| library.file_of("hipInit"));
    match theirs == ours {
        true => Ok(()),
        false => {
            Err(format!("{} is for the runtime {}", hipblas.path().display(), theirs.display()))
        }
    }
}

/// hipBLAS calls rocBLAS, which aborts the process if it has no kernels for the device. Their files
/// are named for their architectures.
fn check_rocblas(hipblas: &Library, architecture: &str) -> std::result::Result<(), String> {
    let rocblas = hipblas.file_of("rocblas_create_handle");
    let named = std::env::var_os("ROCBLAS_TENSILE_LIBPATH").map(PathBuf::from);
    let folder = named.unwrap_or_else(|| rocblas.with_file_name("rocblas").join("library"));
    let mut files = folder.read_dir().into_iter().flatten().flatten();
    match files.any(|file| file.file_name().to_string_lossy().contains(architecture)) {
        true => Ok(()),
        false => Err(format!("rocBLAS has no kernels for {architecture} in {}", folder.display())),
    }
}
