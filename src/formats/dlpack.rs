//! DLPack 1.x: its structs, and tensors to and from them with no copy.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{NonNull, null_mut};

use crate::backend::BackendKind;
use crate::backend::{Backend, Streams};
use crate::dispatch;
use crate::error::{Result, ensure, error};
use crate::registry;
use crate::tensor::item_shape;
use crate::tensor::{BackendId, Block, Class, DType, Dims, Layout, Loan, Shape, Storage, Tensor};

pub const MAJOR_VERSION: u32 = 1;
pub const READ_ONLY: u64 = 1;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const ROCM: i32 = 10;
const ROCM_HOST: i32 = 11;
const CUDA_MANAGED: i32 = 13;

/// `DLManagedTensorVersioned`. Only the fields before `flags` are the same in every major version.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Versioned {
    major: u32,
    minor: u32,
    context: *mut c_void,
    pub deleter: Option<Deleter>,
    pub flags: u64,
    pub tensor: Described,
}

/// `DLManagedTensor`, the form from before 1.0, which has no flags.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Unversioned {
    pub tensor: Described,
    context: *mut c_void,
    pub deleter: Option<Deleter>,
}

/// `DLTensor`, with its inner structs spread out.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Described {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    pub rank: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    pub shape: *const i64,
    /// In elements. NULL means row-major.
    pub strides: *const i64,
    byte_offset: u64,
}

/// Its argument is the struct that holds it.
pub type Deleter = unsafe extern "C" fn(*mut c_void);

fn type_code(dtype: DType) -> Option<u8> {
    match dtype.class() {
        Class::Signed => Some(0),
        Class::Unsigned => Some(1),
        Class::Float => Some(if dtype == DType::Bf16 { 4 } else { 2 }),
        Class::Bool => Some(6),
        Class::Quantized => None,
    }
}

/// DLPack's device type and number, and for a GPU its streams.
pub fn device_of(
    backend: &'static dyn Backend,
) -> Result<(i32, i32, Option<&'static dyn Streams>)> {
    if backend.id() == BackendId::CPU {
        return Ok((CPU, 0, None));
    }
    let streams = backend.streams().ok_or_else(|| {
        let name = registry::label(backend.id());
        error!(Unsupported, "{name} can't share its memory through DLPack; use a copy on the CPU")
    })?;
    let (kind, number) = streams.device();
    Ok((if kind == BackendKind::Cuda { CUDA } else { ROCM }, number, Some(streams)))
}

impl Described {
    fn dtype(&self) -> Result<DType> {
        let Self { type_code: code, bits, lanes, .. } = *self;
        let fits = |dtype: &DType| {
            (type_code(*dtype), 8 * dtype.item_bytes(), 1) == (Some(code), bits.into(), lanes)
        };
        DType::all().find(fits).ok_or_else(|| {
            let kind = match code {
                0 => "int",
                1 => "uint",
                2 | 7..=17 => "float",
                4 => "bfloat",
                5 => "complex",
                _ => "unknown",
            };
            error!(
                Unsupported,
                "the tensor is {kind}{bits} (code {code}, lanes {lanes}), a type that Tenon lacks"
            )
        })
    }

    fn backend(&self) -> Result<&'static dyn Backend> {
        let Self { device_type, device_id, .. } = *self;
        let family = match device_type {
            CPU | CUDA_HOST | ROCM_HOST => return registry::get(BackendId::CPU),
            CUDA | CUDA_MANAGED => "cuda",
            ROCM => "hip",
            _ => {
                return Err(error!(
                    Unsupported,
                    "the device type is {device_type}; Tenon imports from the CPU, CUDA and ROCm"
                ));
            }
        };
        ensure!(device_id >= 0, Argument, "the device id is {device_id}");
        registry::open(&format!("{family}:{device_id}"))
    }

    /// A tensor over the producer's memory, ordered after the work on `stream` if there is one.
    /// `release` is called once Tenon has finished with the memory, and never if this fails.
    ///
    /// # Safety
    /// The struct describes memory that stays valid until then.
    pub unsafe fn import(
        &self,
        shape: &Shape,
        strides: Option<Dims<i64>>,
        read_only: bool,
        stream: Option<usize>,
        release: impl Fn() + Send + Sync + 'static,
    ) -> Result<Tensor> {
        let (dtype, backend) = (self.dtype()?, self.backend()?);
        let mut layout = Layout::dense(item_shape(dtype, shape)?);
        if let Some(strides) = strides.filter(|_| layout.count() > 0) {
            // Producers put anything in the stride of an axis that has one element.
            let used = layout.strides.iter_mut().zip(strides.iter()).zip(shape.iter());
            used.filter(|axis| *axis.1 > 1).for_each(|((ours, &given), _)| *ours = given as isize);
        }
        let block = self.block(&mut layout, dtype.item_bytes())?;
        let streams = device_of(backend)?.2;
        let loan = Loan::irrevocable(Box::new(move || {
            if let Some(streams) = streams {
                streams.finish_own_work();
            }
            release();
        }));
        // SAFETY: the caller's promise.
        let mut storage = unsafe { Storage::borrowed(block, loan) };
        (storage.backend, storage.read_only) = (backend.id(), read_only);
        let tensor = Tensor::over(storage, dtype, layout)?;
        if let (Some(streams), Some(stream)) = (streams, stream) {
            streams.run_after(stream)?;
        }
        tensor.storage().loan().expect("the storage is borrowed").accept();
        Ok(tensor)
    }

    /// The memory from the lowest element to the highest. Sets the layout's offset into it.
    fn block(&self, layout: &mut Layout, item_bytes: usize) -> Result<Block> {
        if layout.count() == 0 {
            return Ok(Block { address: NonNull::<u64>::dangling().as_ptr().cast(), bytes: 0 });
        }
        ensure!(!self.data.is_null(), Argument, "data is NULL, and the shape is {}", layout.shape);
        let place = || {
            let (span, item_bytes) = (layout.span()?, item_bytes as isize);
            let first = self.data.addr().checked_add(self.byte_offset as usize)?;
            let lowest = first.checked_add_signed(span.start.checked_mul(item_bytes)?)?;
            let bytes = span.end.checked_sub(span.start)?.checked_mul(item_bytes)? as usize;
            lowest.checked_add(bytes)?;
            Some((-span.start, Block { address: self.data.cast::<u8>().with_addr(lowest), bytes }))
        };
        let (offset, block) = place().ok_or_else(|| {
            error!(
                Argument,
                "the shape {}, the strides {} and the byte offset {} reach outside all memory",
                layout.shape,
                layout.strides,
                self.byte_offset
            )
        })?;
        layout.offset = offset;
        Ok(block)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Versioned,
    Unversioned,
}

#[repr(C)]
union Managed {
    versioned: Versioned,
    unversioned: Unversioned,
}

/// An exported tensor. Its address is that of the struct that the consumer gets.
#[repr(C)]
pub struct Export {
    managed: MaybeUninit<Managed>,
    shape: Dims<i64>,
    strides: Dims<i64>,
    /// Keeps the memory.
    _tensor: Tensor,
    streams: Option<&'static dyn Streams>,
}

impl Export {
    /// Orders `stream`, if there is one, after our queued work. `deleter` must drop the box.
    pub fn leak(
        x: &Tensor,
        form: Form,
        read_only: bool,
        stream: Option<usize>,
        deleter: Deleter,
    ) -> Result<*mut Self> {
        dispatch::reading(x)?;
        let (dtype, storage) = (x.dtype(), x.storage());
        let type_code = type_code(dtype)
            .ok_or_else(|| error!(Dtype, "tensor is {dtype}, which DLPack lacks; cast it first"))?;
        ensure!(
            !storage.loan().is_some_and(Loan::is_revocable),
            Argument,
            "tensor is borrowed memory, which could be revoked under the consumer; export a copy"
        );
        let read_only = read_only || storage.read_only || x.layout().may_overlap_itself();
        ensure!(
            !read_only || form == Form::Versioned,
            Argument,
            "tensor must not be written, which an unversioned DLManagedTensor can't say; export a copy"
        );
        let (device_type, device_id, streams) = device_of(registry::get(storage.backend)?)?;
        if let (Some(streams), Some(stream)) = (streams, stream) {
            streams.run_before(stream)?;
        }
        // Even if it is read-only, since not every consumer heeds the flag.
        storage.expose()?;
        let export = Box::leak(Box::new(Self {
            managed: MaybeUninit::uninit(),
            shape: x.shape().iter().map(|&size| size as i64).collect(),
            strides: x.layout().strides.iter().map(|&stride| stride as i64).collect(),
            _tensor: x.clone(),
            streams,
        }));
        let (context, deleter) = ((&raw mut *export).cast(), Some(deleter));
        let tensor = Described {
            data: if x.elements() == 0 { null_mut() } else { x.address().cast() },
            device_type,
            device_id,
            rank: x.rank() as i32,
            type_code,
            bits: 8 * dtype.item_bytes() as u8,
            lanes: 1,
            shape: export.shape.as_ptr(),
            strides: export.strides.as_ptr(),
            // Several consumers ignore it.
            byte_offset: 0,
        };
        let (major, flags) = (MAJOR_VERSION, if read_only { READ_ONLY } else { 0 });
        export.managed.write(match form {
            Form::Versioned => Managed {
                versioned: Versioned { major, minor: 0, context, deleter, flags, tensor },
            },
            Form::Unversioned => Managed { unversioned: Unversioned { tensor, context, deleter } },
        });
        Ok(export)
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        // A consumer calls the deleter with its work still queued, on a stream that may since have
        // been destroyed, and our allocator would reuse the memory at once.
        if let Some(streams) = self.streams {
            streams.finish_all_work();
        }
    }
}
