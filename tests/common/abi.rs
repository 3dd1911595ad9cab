//! The C ABI with `Result` for statuses and `Drop` for handles.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;

use tenon::ffi::{self, DType, Op};

use super::array::Array;
use super::number::{ALL, Number};

#[derive(Debug)]
pub struct Error {
    pub status: i32,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Calls a function that returns a status.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        #[allow(unused_unsafe)]
        // SAFETY: the tests pass only pointers that are NULL or valid for the size given.
        let status = unsafe { tenon::ffi::$function($($argument),*) };
        $crate::common::abi::checked(status)
    }};
}

/// Calls a function whose last argument, left out here, receives a plain value.
macro_rules! ask {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut out = Default::default();
        call!($function($($argument,)* &mut out)).map(|()| out)
    }};
}

/// As `ask!`, for a struct that starts with its size.
macro_rules! ask_struct {
    ($function:ident($($argument:expr),*) -> $name:ident) => {{
        let mut out = sized!($name);
        call!($function($($argument,)* &mut out)).map(|()| out)
    }};
}

/// One of the ABI's structs, with its size set and all else zero.
macro_rules! sized {
    ($name:ident) => {{
        // SAFETY: the ABI's structs hold numbers and nullable pointers, for which zero is valid.
        let zeros = unsafe { std::mem::zeroed() };
        tenon::ffi::$name { struct_size: size_of::<tenon::ffi::$name>(), ..zeros }
    }};
}

/// Calls a function whose last argument, left out here, receives a tensor.
macro_rules! make {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::common::abi::received(0, &|out| call!($function($($argument,)* out)))
    };
}

/// Calls a function that ends in `into` and `out`, which are left out here.
macro_rules! compute {
    ($function:ident($($argument:expr),* $(,)?)) => {
        make!($function($($argument,)* tenon::ffi::TENON_NEW))
    };
    ($function:ident($($argument:expr),* $(,)?), $into:expr) => {
        $crate::common::abi::received($into, &|out| call!($function($($argument,)* $into, out)))
    };
}

pub fn checked(status: i32) -> Result<()> {
    if status == ffi::TENON_OK { Ok(()) } else { Err(Error { status, message: last_error() }) }
}

/// The tensor that `function` gives. This also checks the rules for `out`.
pub fn received(into: u64, function: &dyn Fn(*mut u64) -> Result<()>) -> Result<Tensor> {
    const UNTOUCHED: u64 = 0x5555;
    let mut out = UNTOUCHED;
    if let Err(error) = function(&mut out) {
        assert_eq!(out, UNTOUCHED, "a failed call wrote its output: {error:?}");
        return Err(error);
    }
    if into == ffi::TENON_NEW {
        return Ok(Tensor(out));
    }
    assert_eq!(out, into, "out must receive into");
    make!(tenon_view(into))
}

/// A copy of a string that the library returned.
pub fn text(pointer: *const c_char) -> String {
    assert!(!pointer.is_null());
    // SAFETY: the library's strings end in NUL, and outlive this call.
    unsafe { CStr::from_ptr(pointer) }.to_str().expect("the library writes UTF-8").into()
}

pub fn c_text(text: &str) -> CString {
    CString::new(text).unwrap()
}

pub fn last_error() -> String {
    text(ffi::tenon_last_error())
}

pub fn op_name(op: Op) -> String {
    text(ffi::tenon_op_name(op as i32))
}

pub fn set_threads(threads: usize) {
    call!(tenon_set_threads(threads)).unwrap();
}

/// Asks a function that gives a list for the length, then for the items.
pub fn list<T: Clone + Default>(ask: &dyn Fn(*mut T, usize, *mut usize) -> Result<()>) -> Vec<T> {
    let mut length = usize::MAX;
    ask(null_mut(), 0, &mut length).unwrap();
    let mut items = vec![T::default(); length];
    ask(items.as_mut_ptr(), length, null_mut()).unwrap();
    items
}

/// As [`list`], for a text.
pub fn listed_text(ask: &dyn Fn(*mut u8, usize, *mut usize) -> Result<()>) -> String {
    CString::from_vec_with_nul(list(ask)).unwrap().into_string().unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backend(pub u64);

pub fn cpu() -> Backend {
    Backend::open("cpu").unwrap()
}

impl Backend {
    pub fn open(name: &str) -> Result<Self> {
        ask!(tenon_backend_open(c_text(name).as_ptr())).map(Self)
    }

    /// Every backend that the library knows, usable or not.
    pub fn listed() -> Vec<ffi::tenon_backend_info> {
        let at = |index| ask_struct!(tenon_backend_at(index) -> tenon_backend_info).unwrap();
        (0..ask!(tenon_backend_count()).unwrap()).map(at).collect()
    }

    pub fn usable() -> Vec<Self> {
        let usable = Self::listed().into_iter().filter(|info| info.usable != 0);
        usable.map(|info| Self::open(&text(info.name)).unwrap()).collect()
    }

    pub fn info(self) -> ffi::tenon_backend_info {
        ask_struct!(tenon_backend_describe(self.0) -> tenon_backend_info).unwrap()
    }

    pub fn memory(self) -> ffi::tenon_memory_info {
        ask_struct!(tenon_memory_stats(self.0) -> tenon_memory_info).unwrap()
    }

    pub fn capabilities(self) -> Vec<ffi::tenon_capability> {
        let at = |index| ask_struct!(tenon_capability_at(self.0, index) -> tenon_capability);
        (0..ask!(tenon_capability_count(self.0)).unwrap()).map(|i| at(i).unwrap()).collect()
    }

    pub fn supports(self, op: Op, dtypes: &[DType], elements: i64) -> Result<bool> {
        let numbers: Vec<_> = dtypes.iter().map(|&dtype| dtype as i32).collect();
        ask!(tenon_backend_supports(self.0, op as i32, numbers.as_ptr(), numbers.len(), elements))
            .map(|answer: u8| answer != 0)
    }

    pub fn upload(self, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Tensor> {
        let (sizes, data) = (shape.as_ptr().cast(), bytes.as_ptr().cast());
        make!(tenon_tensor_from(self.0, dtype as i32, sizes, shape.len(), data, bytes.len()))
    }

    pub fn put(self, array: &Array) -> Tensor {
        self.upload(array.dtype, &array.shape, &array.bytes).unwrap()
    }

    pub fn tensor(self, dtype: DType, shape: &[usize], values: &[f64]) -> Tensor {
        self.put(&Array::of_reals(dtype, shape, values))
    }

    pub fn full(self, dtype: DType, shape: &[usize], value: f64) -> Result<Tensor> {
        compute!(tenon_full(self.0, dtype as i32, shape.as_ptr().cast(), shape.len(), value))
    }

    /// 0, 1, 2, ... in row-major order.
    pub fn counting(self, dtype: DType, shape: &[usize]) -> Tensor {
        let values: Vec<_> = (0..shape.iter().product()).map(|i: usize| i as f64).collect();
        self.tensor(dtype, shape, &values)
    }
}

#[derive(Debug)]
pub struct Tensor(pub u64);

impl Drop for Tensor {
    fn drop(&mut self) {
        let freed = call!(tenon_tensor_free(self.0));
        assert!(freed.is_ok() || std::thread::panicking(), "{freed:?}");
    }
}

impl Tensor {
    pub fn weak(dtype: DType, value: Number) -> Self {
        match dtype {
            DType::Bool => make!(tenon_scalar_bool(value.is_true().into())),
            DType::I64 => make!(tenon_scalar_i64(value.integer() as i64)),
            DType::U64 => make!(tenon_scalar_u64(value.integer() as u64)),
            _ => make!(tenon_scalar_f64(value.real())),
        }
        .unwrap()
    }

    /// A tensor over `buffer`, which the caller keeps alive and in place until it is released.
    pub fn borrow(
        dtype: DType,
        shape: &[usize],
        buffer: *mut [u8],
        options: *const ffi::tenon_borrow_options,
    ) -> Result<Self> {
        let (sizes, data, bytes) = (shape.as_ptr().cast(), buffer.cast(), buffer.len());
        make!(tenon_tensor_borrow(dtype as i32, sizes, shape.len(), data, bytes, options))
    }

    pub fn dtype(&self) -> DType {
        let number: i32 = ask!(tenon_tensor_dtype(self.0)).unwrap();
        *ALL.iter().find(|&&dtype| dtype as i32 == number).unwrap()
    }

    pub fn shape(&self) -> Vec<usize> {
        list(&|sizes: *mut usize, room, rank| {
            call!(tenon_tensor_shape(self.0, sizes.cast(), room, rank))
        })
    }

    pub fn strides(&self) -> Vec<i64> {
        list(&|strides, room, rank| call!(tenon_tensor_strides(self.0, strides, room, rank)))
    }

    pub fn flags(&self) -> u64 {
        ask!(tenon_tensor_flags(self.0)).unwrap()
    }

    pub fn address(&self) -> *mut c_void {
        ask!(tenon_tensor_data(self.0)).unwrap()
    }

    /// Writes a contiguous CPU tensor through `address`, where the library can't see it.
    pub fn write_unseen(&self, address: *mut c_void, bytes: &[u8]) {
        assert!(self.flags() & ffi::TENON_TENSOR_CONTIGUOUS != 0);
        assert_eq!(bytes.len(), ask!(tenon_tensor_bytes(self.0)).unwrap());
        // SAFETY: the address is this tensor's, which is alive and has that many bytes.
        unsafe { address.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0u8; ask!(tenon_tensor_bytes(self.0))?];
        call!(tenon_tensor_read(self.0, bytes.as_mut_ptr().cast(), bytes.len())).map(|()| bytes)
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        call!(tenon_tensor_write(self.0, bytes.as_ptr().cast(), bytes.len()))
    }

    pub fn array(&self) -> Array {
        Array::of_bytes(self.dtype(), &self.shape(), self.read().unwrap())
    }

    pub fn values(&self) -> Vec<f64> {
        self.array().reals()
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        make!(tenon_reshape(self.0, shape.as_ptr().cast(), shape.len()))
    }

    pub fn transpose(&self, axes: &[usize]) -> Result<Self> {
        make!(tenon_transpose(self.0, axes.as_ptr().cast(), axes.len()))
    }

    pub fn slice(&self, axis: usize, start: i64, stop: i64, step: i64) -> Result<Self> {
        make!(tenon_slice(self.0, axis as i64, start, stop, step))
    }

    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        make!(tenon_broadcast(self.0, shape.as_ptr().cast(), shape.len()))
    }

    pub fn cast(&self, dtype: DType) -> Result<Self> {
        compute!(tenon_cast(self.0, dtype as i32))
    }

    pub fn unary(&self, op: Op) -> Result<Self> {
        compute!(tenon_unary(op as i32, self.0))
    }

    pub fn binary(&self, op: Op, other: &Self) -> Result<Self> {
        compute!(tenon_binary(op as i32, self.0, other.0))
    }

    pub fn reduce(&self, op: Op, axes: &[i64]) -> Result<Self> {
        compute!(tenon_reduce(op as i32, self.0, axes.as_ptr(), axes.len(), 0))
    }

    pub fn matmul(&self, other: &Self) -> Result<Self> {
        compute!(tenon_matmul(self.0, other.0))
    }

    pub fn linear(&self, weights: &Self) -> Result<Self> {
        compute!(tenon_linear(self.0, weights.0, 0))
    }
}
