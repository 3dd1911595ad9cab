//! Models in several files: safetensors shards behind an index, and split GGUF.

use std::ffi::OsStr;
use std::mem::take;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::disk::Disk;
use super::parse::detect::{self, Content};
use super::parse::{Budget, Listing, Value, about, gguf, index, safetensors};
use crate::error::{Result, ensure, error, quoted};
use crate::sys::fallible;

/// Each stays open. The largest published models have a few hundred.
const MAX_PARTS: u64 = 4096;

/// A sorted listing, and the files that its entries' `part` counts.
pub type Parts = (Listing, Vec<Disk>);

fn open_part(path: &Path, wanted: Content, budget: &mut Budget) -> Result<(Listing, Disk)> {
    let disk = Disk::open(path)?;
    let listing = disk.parse(|source| match (detect::content(source)?, wanted) {
        (Content::Gguf, Content::Gguf) => gguf::list(source, budget),
        (Content::Safetensors, Content::Safetensors) => safetensors::list(source, budget),
        (_, Content::Gguf) => Err(error!(Format, "is not a GGUF file, as each part must be")),
        (Content::Zip, _) => {
            Err(error!(Format, "is a zip archive, such as a PyTorch checkpoint, not safetensors"))
        }
        _ => Err(error!(Format, "is not a safetensors file, as each shard must be")),
    })?;
    Ok((listing, disk))
}

fn check_count(first: &Disk, count: u64) -> Result<()> {
    let shown = &first.shown;
    ensure!(count <= MAX_PARTS, Format, "{shown} has {count} parts; the limit is {MAX_PARTS}");
    Ok(())
}

/// The tensors that the index names. Its metadata goes before the first shard's.
pub fn sharded(path: &Path, disk: &Disk, budget: &mut Budget) -> Result<Parts> {
    let mut index = disk.parse(|source| index::read(source, budget))?;
    let mut whole = Listing { metadata: take(&mut index.metadata), ..Listing::default() };
    let by_file = || index.places.chunk_by(|a, b| a.file == b.file);
    check_count(disk, by_file().count() as u64)?;

    let mut disks = Vec::new();
    for places in by_file() {
        let beside = path.with_file_name(&places[0].file);
        let (mut listing, shard) = open_part(&beside, Content::Safetensors, budget)?;
        let found = fallible::collect(places.iter().map(|place| {
            listing.entries.binary_search_by(|entry| entry.name.cmp(&place.name)).map_err(|_| {
                let (name, index) = (quoted(&place.name), &disk.shown);
                error!(Format, "{} lacks {name}, which {index} says is in it", shard.shown)
            })
        }))?;
        for at in found {
            listing.entries[at].part = disks.len();
            fallible::push(&mut whole.entries, take(&mut listing.entries[at]))?;
        }
        if disks.is_empty() {
            listing.metadata.retain(|(key, _)| whole.value(key).is_none());
            fallible::reserve(&mut whole.metadata, listing.metadata.len())?;
            whole.metadata.append(&mut listing.metadata);
        }
        disks.push(shard);
    }
    Ok((whole.sorted().map_err(|error| about(&disk.shown, error))?, disks))
}

fn split_field(listing: &Listing, key: &str) -> Option<u64> {
    listing.value(key).and_then(Value::whole_number)
}

/// The whole model, from any one of its parts.
pub fn joined(path: &Path, listing: Listing, disk: Disk, budget: &mut Budget) -> Result<Parts> {
    let count = split_field(&listing, "split.count").unwrap_or(0);
    if count <= 1 {
        return Ok((listing, vec![disk]));
    }
    check_count(&disk, count)?;
    let ending = |number: u64| format!("-{:05}-of-{count:05}.gguf", number.saturating_add(1));
    let own_ending = ending(split_field(&listing, "split.no").unwrap_or(0));
    let stem =
        path.as_os_str().as_bytes().strip_suffix(own_ending.as_bytes()).ok_or_else(|| {
            error!(
                Format,
                "{} is one of {count} parts, and the others can be found only if its name ends in \
             {own_ending}",
                disk.shown
            )
        })?;
    let tensors = split_field(&listing, "split.tensors.count");

    let (mut whole, mut disks) = (Listing::default(), Vec::new());
    let mut given = Some((listing, disk));
    for number in 0..count {
        let (mut part, disk) = match given.take_if(|_| ending(number) == own_ending) {
            Some(given) => given,
            None => {
                let path = [stem, ending(number).as_bytes()].concat();
                open_part(OsStr::from_bytes(&path).as_ref(), Content::Gguf, budget)?
            }
        };
        let claims = ["split.no", "split.count", "split.tensors.count"];
        ensure!(
            claims.map(|key| split_field(&part, key)) == [Some(number), Some(count), tensors],
            Format,
            "{} is not part {} of the same {count}, by its metadata",
            disk.shown,
            number + 1
        );
        if number == 0 {
            // These keys are not true of the whole, and a file saved with them would not open.
            part.metadata.retain(|(key, _)| !claims.contains(&key.as_str()));
            whole.metadata = part.metadata;
        }
        part.entries.iter_mut().for_each(|entry| entry.part = disks.len());
        fallible::reserve(&mut whole.entries, part.entries.len())?;
        whole.entries.append(&mut part.entries);
        disks.push(disk);
    }
    let (subject, found) =
        (format!("{} with its other parts", disks[0].shown), whole.entries.len());
    if let Some(tensors) = tensors {
        ensure!(tensors == found as u64, Format, "{subject} has {found} of {tensors} tensors");
    }
    Ok((whole.sorted().map_err(|error| about(&subject, error))?, disks))
}
