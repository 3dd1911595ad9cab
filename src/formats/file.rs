//! An open file of tensors, in any format.

use std::path::Path;

use super::disk::Disk;
use super::parse::detect::{self, Content};
use super::parse::{Budget, Entry, Listing, Source, Value, gguf, npy, npz, safetensors};
use super::{FileFormat, load, parts};
use crate::backend::Backend;
use crate::dispatch;
use crate::error::{Result, ensure, error, quoted};
use crate::ops::transfer;
use crate::tensor::Tensor;

#[derive(Clone, Copy)]
pub struct OpenOptions {
    /// Map the tensors that can be, and copy only the others.
    pub map: bool,
    /// Take one part of a split GGUF as it is.
    pub alone: bool,
    /// For one compressed array.
    pub max_expanded_bytes: u64,
}

pub struct File {
    pub format: FileFormat,
    listing: Listing,
    disks: Vec<Disk>,
    options: OpenOptions,
    /// The path that was opened, quoted for messages.
    shown: String,
}

impl File {
    pub fn open(path: &Path, options: OpenOptions) -> Result<Self> {
        let (disk, budget) = (Disk::open(path)?, &mut Budget::default());
        let (shown, content) = (disk.shown.clone(), disk.parse(detect::content)?);
        let (format, list): (_, fn(Source, &mut Budget) -> _) = match content {
            Content::Safetensors | Content::Json => (FileFormat::Safetensors, safetensors::list),
            Content::Gguf => (FileFormat::Gguf, gguf::list),
            Content::Npy => (FileFormat::Npy, npy::list),
            Content::Zip => (FileFormat::Npz, npz::list),
        };
        let (listing, disks) = if content == Content::Json {
            parts::sharded(path, &disk, budget)?
        } else {
            let listing = disk.parse(|source| list(source, budget))?;
            match content {
                Content::Gguf if !options.alone => parts::joined(path, listing, disk, budget)?,
                _ => (listing, vec![disk]),
            }
        };
        Ok(Self { format, listing, disks, options, shown })
    }

    /// Sorted by name.
    pub fn entries(&self) -> &[Entry] {
        &self.listing.entries
    }

    /// Sorted by key.
    pub fn metadata(&self) -> &[(String, Value)] {
        &self.listing.metadata
    }

    pub fn entry(&self, name: &str) -> Result<&Entry> {
        let missing = || error!(Argument, "{} has no tensor named {}", self.shown, quoted(name));
        self.listing.entry(name).ok_or_else(missing)
    }

    pub fn value(&self, key: &str) -> Result<&Value> {
        let missing = || error!(Argument, "{} has no metadata key {}", self.shown, quoted(key));
        self.listing.value(key).ok_or_else(missing)
    }

    pub fn tensor(&self, name: &str, backend: &'static dyn Backend) -> Result<Tensor> {
        let entry = self.entry(name)?;
        let (disk, limit) = (&self.disks[entry.part], self.options.max_expanded_bytes);
        let subject = || format!("{} in {}", quoted(name), disk.shown);
        let dtype = entry.dtype.ok_or_else(|| {
            let kind = quoted(&entry.type_name);
            error!(Unsupported, "{} is {kind}, a type that Tenon lacks", subject())
        })?;
        if let Some(member) = entry.member.filter(|member| member.deflated) {
            ensure!(
                member.bytes <= limit,
                Format,
                "{} expands to {} bytes; the limit is {limit}, which max_expanded_bytes raises",
                subject(),
                member.bytes
            );
        }
        let load = || load::on_host(disk, entry, dtype, self.options.map);
        dispatch::filled(|| transfer::give(load()?, backend))
    }
}
