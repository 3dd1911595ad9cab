//! Files of tensors: those that the Python packages write, and the bad ones that people meet.

mod changes;
mod gguf;
mod loading;
mod numpy;
mod packages;
mod safetensors;
mod saving;
mod stored;
mod values;

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tenon::ffi::{DType, tenon_file_options, tenon_value_info};

use crate::common::abi::{Result, Tensor, c_text, cpu, list, listed_text};
use crate::support::{Scratch, python};

/// Enough f32 values for several threads to read, or to be mapped.
const LARGE: usize = 4 << 20;

fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap()
}

/// A folder with all that `write_files.py` writes.
fn written_by_the_packages() -> Scratch {
    let scratch = Scratch::new();
    python("write_files.py", &[scratch.0.as_os_str()]);
    scratch
}

/// f32 values that count from 0, made quickly.
fn long_vector(length: usize) -> Tensor {
    let bytes: Vec<u8> = (0..length).flat_map(|i| (i as f32).to_le_bytes()).collect();
    cpu().upload(DType::F32, &[length], &bytes).unwrap()
}

struct File(u64);

impl File {
    fn open(path: &Path) -> Result<Self> {
        ask!(tenon_file_open(c_path(path).as_ptr())).map(Self)
    }

    fn open_with(path: &Path, flags: u64, max_expanded_bytes: u64) -> Result<Self> {
        let options =
            tenon_file_options { flags, max_expanded_bytes, ..sized!(tenon_file_options) };
        ask!(tenon_file_open_with(c_path(path).as_ptr(), &options)).map(Self)
    }

    fn names(&self) -> Vec<String> {
        let name = |index| {
            listed_text(&|text, room, size| {
                call!(tenon_file_name(self.0, index, text.cast(), room, size))
            })
        };
        (0..ask!(tenon_file_count(self.0)).unwrap()).map(name).collect()
    }

    fn keys(&self) -> Vec<String> {
        let key = |index| {
            listed_text(&|text, room, size| {
                call!(tenon_file_key(self.0, index, text.cast(), room, size))
            })
        };
        (0..ask!(tenon_file_key_count(self.0)).unwrap()).map(key).collect()
    }

    fn dtype(&self, name: &str) -> Option<DType> {
        DType::from_number(ask!(tenon_file_dtype(self.0, c_text(name).as_ptr())).unwrap())
    }

    fn shape(&self, name: &str) -> Vec<i64> {
        list(&|shape, room, rank| {
            call!(tenon_file_shape(self.0, c_text(name).as_ptr(), shape, room, rank))
        })
    }

    fn type_name(&self, name: &str) -> String {
        listed_text(&|text, room, size| {
            call!(tenon_file_type_name(self.0, c_text(name).as_ptr(), text.cast(), room, size))
        })
    }

    fn tensor(&self, name: &str) -> Result<Tensor> {
        make!(tenon_file_tensor(self.0, c_text(name).as_ptr(), cpu().0))
    }

    fn value(&self, key: &str) -> Result<Value> {
        ask!(tenon_file_value(self.0, c_text(key).as_ptr())).map(Value)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        call!(tenon_file_free(self.0)).unwrap();
    }
}

struct Value(u64);

impl Value {
    fn of_text(text: &[u8]) -> Self {
        Self(ask!(tenon_value_from_text(text.as_ptr().cast(), text.len())).unwrap())
    }

    fn of_tensor(x: &Tensor) -> Result<Self> {
        ask!(tenon_value_from_tensor(x.0)).map(Self)
    }

    fn of_items(items: &[&Self]) -> Result<Self> {
        let handles: Vec<u64> = items.iter().map(|item| item.0).collect();
        ask!(tenon_value_from_items(handles.as_ptr(), handles.len())).map(Self)
    }

    fn info(&self) -> tenon_value_info {
        ask_struct!(tenon_value_describe(self.0) -> tenon_value_info).unwrap()
    }

    fn text(&self) -> Vec<u8> {
        let mut text = list(&|text: *mut u8, room, size| {
            call!(tenon_value_text(self.0, text.cast(), room, size))
        });
        assert_eq!(text.pop(), Some(0));
        text
    }

    fn tensor(&self) -> Result<Tensor> {
        make!(tenon_value_tensor(self.0))
    }

    fn item(&self, index: usize) -> Result<Self> {
        ask!(tenon_value_item(self.0, index)).map(Self)
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        call!(tenon_value_free(self.0)).unwrap();
    }
}
