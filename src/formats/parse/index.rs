//! The index of a sharded model: JSON whose `weight_map` gives each tensor's file.

use std::path::{Component, Path};

use super::detect::BYTE_ORDER_MARK;
use super::json::Json;
use super::safetensors::read_metadata;
use super::{Budget, Source, Value, sort_unique};
use crate::error::{Result, ensure, quoted};
use crate::sys::fallible;

pub struct Place {
    pub name: String,
    /// Relative to the index's folder, and inside it.
    pub file: String,
}

#[derive(Default)]
pub struct Index {
    /// Sorted by file.
    pub places: Vec<Place>,
    pub metadata: Vec<(String, Value)>,
}

pub fn read(source: Source, budget: &mut Budget) -> Result<Index> {
    budget.spend_header(source.size)?;
    let mut bytes = fallible::zeros(source.size as usize)?;
    source.read(0, &mut bytes)?;
    let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);

    let (mut index, mut has_map) = (Index::default(), false);
    // The shards spend the shared budget on these same names.
    let mut names = Budget::default();
    Json::parse(text, "is JSON text, but no valid shard index", |json| {
        json.object(&mut |key, json| match key.as_str() {
            "metadata" => read_metadata(json, budget, &mut index.metadata),
            "weight_map" => {
                has_map = true;
                json.object(&mut |name, json| {
                    names.spend_names(1)?;
                    fallible::push(&mut index.places, Place { name, file: json.string()? })
                })
            }
            _ => Ok(()),
        })
    })?;
    ensure!(
        has_map,
        Format,
        "is JSON text with no \"weight_map\": a configuration, or the reply to a failed download"
    );
    for Place { file, .. } in &index.places {
        ensure!(is_inside(file), Format, "names {}, which is no file in its folder", quoted(file));
    }
    sort_unique("tensor", &mut index.places, |place| &place.name)?;
    sort_unique("metadata key", &mut index.metadata, |pair| &pair.0)?;
    index.places.sort_unstable_by(|a, b| a.file.cmp(&b.file));
    Ok(index)
}

/// Judged by the text alone: in a Hugging Face cache, every shard is a link that leads elsewhere.
fn is_inside(file: &str) -> bool {
    const LONGEST_PATH: usize = 4096;
    let descends = |step| matches!(step, Component::Normal(_) | Component::CurDir);
    let path = Path::new(file);
    file.len() <= LONGEST_PATH
        && !file.contains('\0')
        && path.file_name().is_some()
        && path.components().all(descends)
}
