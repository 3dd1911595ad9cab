//! Memory shared with the host: lent to us, or exposed to it.

use std::ffi::c_void;

use super::guard::guard;
use super::objects::{TENSORS, make};
use super::release::Release;
use super::tensor::inspect;
use super::{args, tenon_dtype, tenon_status, tenon_tensor};
use crate::dispatch;
use crate::error::{ensure, error};
use crate::registry;
use crate::tensor::{BackendId, Block, Layout, Loan, Storage, Tensor};

/// A flag of `tenon_borrow_options`: Tenon must not write the memory.
pub const TENON_BORROW_READ_ONLY: u64 = 1;
/// A flag of `tenon_borrow_options`: as if `tenon_tensor_declare_constant` were called at once.
pub const TENON_BORROW_CONSTANT: u64 = 2;

/// Tells the host that Tenon is done with borrowed memory. It runs at the end of whichever call let
/// go of it last, on that call's thread. It may call Tenon, and must return normally.
pub type tenon_release_callback = Option<unsafe extern "C" fn(context: *mut c_void)>;

/// The options of `tenon_tensor_borrow`.
#[repr(C)]
pub struct tenon_borrow_options {
    pub struct_size: usize,
    /// Called exactly once: when the last view is freed, or at `tenon_tensor_revoke`. It is not
    /// called if the borrow fails.
    pub release: tenon_release_callback,
    /// Passed to `release`.
    pub context: *mut c_void,
    /// One for each axis, as `tenon_tensor_strides` counts them. Default: row-major.
    pub strides: *const i64,
    /// Where in the buffer the first element is, in the unit of the strides.
    pub offset: i64,
    /// `TENON_BORROW_*` flags.
    pub flags: u64,
}

/// Makes a CPU tensor over the host's own buffer, with no copy. Every element must lie inside the
/// `bytes` at `data`, which must be aligned for the dtype, and stay valid until it is released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_borrow(
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    data: *mut c_void,
    bytes: usize,
    options: *const tenon_borrow_options,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("tensor_borrow", out, || {
        let dtype = args::dtype(dtype)?;
        let tenon_borrow_options { release, context, strides, offset, flags, .. } =
            args::options(options)?;
        let unknown = flags & !(TENON_BORROW_READ_ONLY | TENON_BORROW_CONSTANT);
        ensure!(unknown == 0, Argument, "flags has the unknown bits {unknown:#x}");
        let layout =
            Layout { offset: offset as isize, ..args::layout(dtype, shape, rank, strides)? };
        registry::get(BackendId::CPU)?;

        let release = release.map(|callback| Release::new(callback, context));
        let loan = Loan::new(Box::new(move || release.into_iter().for_each(Release::queue)));
        let mut storage =
            Storage::borrowed(Block { address: args::buffer(data, bytes)?, bytes }, loan);
        storage.read_only = flags & TENON_BORROW_READ_ONLY != 0;
        storage.set_exposed(flags & TENON_BORROW_CONSTANT == 0);
        let tensor = Tensor::over(storage, dtype, layout)?;
        tensor.storage().loan().expect("the storage is borrowed").accept();
        Ok(tensor)
    })
}

/// Takes borrowed memory back, through any view of it. Waits for the calls that are using it, then
/// runs the release callback. From then on its views are `TENON_ERR_HANDLE` to everything but this
/// and `tenon_tensor_free`, which they still need.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_tensor_revoke(tensor: tenon_tensor) -> tenon_status {
    guard("tensor_revoke", || {
        let pinned = TENSORS.get("tensor", tensor)?;
        let storage = pinned.storage();
        let loan = storage.loan().filter(|loan| loan.is_revocable());
        loan.ok_or_else(|| error!(Argument, "tensor is not borrowed memory"))?.revoke();
        storage.mark_written();
        Ok(())
    })
}

/// The address of a CPU tensor's first element; `tenon_tensor_strides` locates the rest. It is
/// valid while the tensor or a view of it lives. Since the host can now write unseen, Tenon keeps
/// no repacked copy of this memory until `tenon_tensor_declare_constant`. On any other backend,
/// "auto" included, this is `TENON_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_data(
    tensor: tenon_tensor,
    out: *mut *mut c_void,
) -> tenon_status {
    inspect("tensor_data", tensor, |x| {
        let (out, home) = (args::Out::new("out", out)?, x.storage().backend);
        ensure!(
            home == BackendId::CPU,
            Unsupported,
            "tensor is on {}, and only one on cpu has an address; copy it there with tenon_to",
            registry::label(home)
        );
        dispatch::reading(x)?;
        x.storage().expose()?;
        out.set(x.address().cast());
        Ok(())
    })
}

/// Promises that the host will not write the memory of this tensor and its views through a pointer,
/// so that Tenon may keep faster copies of it. Ops may still write this tensor and its views, but
/// not another borrow of the same buffer. The promise lasts until the next `tenon_tensor_data`.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_tensor_declare_constant(tensor: tenon_tensor) -> tenon_status {
    inspect("tensor_declare_constant", tensor, |x| {
        x.storage().set_exposed(false);
        Ok(())
    })
}
