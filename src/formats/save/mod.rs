//! Writing tensors to a file.

mod headers;
mod replace;

use std::path::Path;

use super::FileFormat;
use super::parse::{Budget, Value, about, sort_unique};
use super::values::read_for_a_file;
use crate::error::{Error, ErrorKind, Result, error, quoted};
use crate::sys::fallible;
use crate::tensor::Tensor;
pub use replace::Replacement;

/// A tensor passes through a buffer of this size, wherever it is and whatever its strides.
const PIECE_BYTES: usize = 4 << 20;

type Named<'a, T> = (&'a str, &'a T);

/// Without a `format`, the path's extension decides.
pub fn save(
    path: &Path,
    format: Option<FileFormat>,
    tensors: &[Named<Tensor>],
    metadata: &[Named<Value>],
) -> Result<()> {
    let shown = quoted(&path.to_string_lossy());
    let named = |format: &FileFormat| {
        let extension = path.extension().unwrap_or_default().as_encoded_bytes();
        extension.eq_ignore_ascii_case(format.name().to_bytes())
    };
    let format = format.or_else(|| FileFormat::all().find(named)).ok_or_else(|| {
        error!(Argument, "{shown} does not end in .safetensors, .gguf or .npy, so give a format")
    })?;
    // What a parser would call a fault of the file is here one of the arguments.
    let refused = |error: Error| match error.kind() {
        ErrorKind::Format => error!(Argument, "{shown}, as asked for, {}", error.message()),
        _ => about(&shown, error),
    };
    let outline = outline(format, tensors, metadata).map_err(refused)?;

    let mut file = Replacement::start(path, &shown)?;
    file.write(&outline.header)?;
    let mut buffer = Vec::new();
    for (_, tensor) in outline.order {
        file.pad_to(outline.alignment)?;
        write_tensor(tensor, &mut buffer, &mut file)?;
    }
    file.pad_to(outline.alignment)?;
    file.finish()
}

fn outline<'a>(
    format: FileFormat,
    tensors: &[Named<'a, Tensor>],
    metadata: &[Named<Value>],
) -> Result<headers::Outline<'a>> {
    sort_unique("tensor", &mut fallible::copied(tensors)?, |pair| pair.0)?;
    sort_unique("metadata key", &mut fallible::copied(metadata)?, |pair| pair.0)?;
    let outline = match format {
        FileFormat::Safetensors => headers::safetensors(tensors, metadata)?,
        FileFormat::Gguf => headers::gguf(tensors, metadata)?,
        FileFormat::Npy => headers::npy(tensors, metadata)?,
        FileFormat::Npz => {
            return Err(error!(Unsupported, "would be .npz, which Tenon only reads"));
        }
    };
    // We write nothing that we would refuse to read.
    let mut budget = Budget::default();
    budget.spend_names((tensors.len() + metadata.len()) as u64)?;
    budget.spend_header(outline.header.len() as u64).map(|()| outline)
}

fn write_tensor(x: &Tensor, buffer: &mut Vec<u8>, file: &mut Replacement) -> Result<()> {
    let (layout, bytes) = (x.layout(), x.dense_bytes()?);
    if bytes <= PIECE_BYTES {
        if buffer.len() < bytes {
            *buffer = fallible::zeros(bytes).map_err(|error| about("a buffer", error))?;
        }
        read_for_a_file(x, &mut buffer[..bytes])?;
        return file.write(&buffer[..bytes]);
    }
    let axis = layout.shape.iter().position(|&size| size > 1).expect("an item is small");
    let size = layout.shape[axis];
    let step = (PIECE_BYTES / (bytes / size)).max(1);
    (0..size).step_by(step).try_for_each(|start| {
        write_tensor(&x.view(layout.sliced(axis, start, step.min(size - start), 1)), buffer, file)
    })
}
