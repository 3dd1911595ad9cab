//! How many registers AMD's compiler could not hold, from the metadata note of its code objects.

use std::fs;
use std::path::Path;

const MOST_SPILLED: u64 = 8;

pub struct Usage {
    /// As the log names it: the kernel, and its constants.
    pub variant: String,
    /// Vector registers, CDNA's accumulators among them, that went to memory.
    vectors: u64,
    /// Each goes to one lane of a vector register.
    scalars: u64,
    wave: u64,
    /// In bytes for each lane.
    scratch: u64,
}

/// The note is MessagePack, in which a string of under 32 bytes follows 0xa0 plus its length.
fn number(code: &[u8], key: &str) -> u64 {
    let key = [&[0xa0 + key.len() as u8], key.as_bytes()].concat();
    let at = code.windows(key.len()).position(|it| it == key).expect("the note has the key");
    let big_endian = |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    match code[at + key.len()..] {
        [small @ ..0x80, ..] => small.into(),
        [tag @ 0xcc..=0xcf, ref rest @ ..] => big_endian(&rest[..1 << (tag - 0xcc)]),
        _ => panic!("the note has no unsigned number there"),
    }
}

/// Of every compile in `log`, which are all that `cache` holds.
pub fn read(cache: &Path, log: &str) -> Vec<Usage> {
    let entries = fs::read_dir(cache.join("kernels/v1")).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort_by_key(|file| file.metadata().unwrap().modified().unwrap());
    let variants: Vec<_> =
        log.lines().filter_map(|line| line.strip_prefix("tenon: gpu: compiling ")).collect();
    assert_eq!(files.len(), variants.len());
    let usage = |(file, variant): (_, &str)| {
        let code = fs::read(file).unwrap();
        Usage {
            variant: variant.into(),
            vectors: number(&code, ".vgpr_spill_count"),
            scalars: number(&code, ".sgpr_spill_count"),
            wave: number(&code, ".wavefront_size"),
            scratch: number(&code, ".private_segment_fixed_size"),
        }
    };
    files.into_iter().zip(variants).map(usage).collect()
}

impl Usage {
    fn constant(&self, name: &str) -> Option<u64> {
        self.variant.split_once(&format!("(\"{name}\", "))?.1.split_once(')')?.0.parse().ok()
    }

    /// The floats that a lane keeps in scratch on purpose, between the runs of a long product.
    fn shelved(&self) -> u64 {
        let area = |rows, columns| Some(self.constant(rows)? * self.constant(columns)?);
        let of_wave = area("WAVE_ROWS", "WAVE_COLUMNS").map(|area| area / self.wave);
        area("PATCH_HEIGHT", "PATCH_WIDTH").or(of_wave).unwrap_or(0)
    }

    /// What is wrong, if this is a product or attention that spills. Scratch also shows an array
    /// that never got registers, which is not counted as a spill.
    pub fn fault(&self) -> Option<String> {
        let Self { variant, vectors, scalars, wave, scratch } = self;
        let kinds = ["attention", "decode", "gemm", "gemv", "quant_"];
        let spills = *vectors > MOST_SPILLED || scalars / wave > MOST_SPILLED;
        let has_more = scratch / 4 > self.shelved() + 4 * MOST_SPILLED;
        (kinds.iter().any(|kind| variant.starts_with(kind)) && (spills || has_more)).then(|| {
            format!("{variant}: {vectors} VGPRs, {scalars} SGPRs, {scratch} bytes of scratch")
        })
    }
}
