//! Decides at run time which instructions the kernels use. A tier is a set of CPU features. The
//! library holds code for every tier of its architecture, and runs the fastest that the CPU has.

use std::ffi::CStr;

use tenon_base::DType;

use crate::hardware::Hardware;

/// Tiers with the same vectors, which share all kernels but a few dot products.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

#[derive(Clone, Copy)]
pub enum ByteDots {
    None,
    /// Four bytes a lane: VNNI or dotprod.
    Lanes,
    /// Also 2 × 8 bytes by 8 × 2: i8mm.
    #[cfg(target_arch = "aarch64")]
    Matrices,
}

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub enum Tiles {
    None,
    Amx,
    /// AMX's instructions in plain Rust.
    Twin,
}

/// A tier that this CPU has: only [`Tier::detect`] gives one out.
#[derive(Clone, Copy)]
pub struct Tier {
    family: Family,
    pub byte_dots: ByteDots,
    /// Uses bf16 dot products.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub bf16_dots: bool,
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub tiles: Tiles,
}

pub struct Level {
    pub name: &'static CStr,
    pub features: &'static [&'static str],
    tier: Tier,
}

const fn level(
    name: &'static CStr,
    family: Family,
    features: &'static [&'static str],
    byte_dots: ByteDots,
    bf16_dots: bool,
) -> Level {
    Level { name, features, tier: Tier { family, byte_dots, bf16_dots, tiles: Tiles::None } }
}

#[cfg(target_arch = "x86_64")]
const fn with_tiles(tiles: Tiles, level: Level) -> Level {
    Level { tier: Tier { tiles, ..level.tier }, ..level }
}

/// From the slowest to the fastest, but for the twin, which is only used when it is named.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const LEVELS: &[Level] = &[
    level(c"scalar", Family::Scalar, &[], ByteDots::None, false),
    level(c"avx2", Family::Avx2, &["avx2", "fma", "f16c"], ByteDots::None, false),
    with_tiles(Tiles::Twin, level(c"amx-twin", Family::Avx2, &["avx2", "fma", "f16c"], ByteDots::None, false)),
    level(c"avx-vnni", Family::Avx2, &["avx2", "fma", "f16c", "avxvnni"], ByteDots::Lanes, false),
    level(c"avx512f", Family::Avx512, &["avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl"], ByteDots::None, false),
    level(c"avx512-vnni", Family::Avx512, &["avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"], ByteDots::Lanes, false),
    level(c"avx512-bf16", Family::Avx512, &["avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni", "avx512bf16"], ByteDots::Lanes, true),
    with_tiles(Tiles::Amx, level(c"amx", Family::Avx512, &["avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni", "amx"], ByteDots::Lanes, false)),
];

#[cfg(target_arch = "aarch64")]
const LEVELS: &[Level] = &[
    level(c"scalar", Family::Scalar, &[], ByteDots::None, false),
    level(c"neon", Family::Neon, &["neon"], ByteDots::None, false),
    level(c"neon-dotprod", Family::Neon, &["neon", "dotprod"], ByteDots::Lanes, false),
    level(c"neon-i8mm", Family::Neon, &["neon", "dotprod", "i8mm"], ByteDots::Matrices, false),
];

/// A cap that allows every tier of a family.
const WHOLE_FAMILIES: &[(&str, &str)] =
    if cfg!(target_arch = "x86_64") { &[("avx512", "avx512-bf16")] } else { &[] };

/// Whether the CPU has tiles with bf16 and byte products, and the OS saves them. Only Linux is known to.
#[cfg(target_arch = "x86_64")]
fn has_amx() -> bool {
    const TILE_STATE: u64 = 0b11 << 17;
    let features = || raw_cpuid::CpuId::new().get_extended_feature_info();
    cfg!(target_os = "linux")
        && is_x86_feature_detected!("avx512f")
        && features().is_some_and(|it| it.has_amx_tile() && it.has_amx_bf16() && it.has_amx_int8())
        // SAFETY: std reports AVX-512 only where the OS has turned this instruction on.
        && unsafe { std::arch::x86_64::_xgetbv(0) } & TILE_STATE == TILE_STATE
}

/// std also asks the OS whether it saves the registers, which CPUID alone does not say.
fn is_usable(feature: &str) -> bool {
    macro_rules! among {
        ($detected:ident: $($name:tt)*) => { match feature { $($name => std::arch::$detected!($name),)* _ => false } };
    }
    #[cfg(target_arch = "x86_64")]
    return feature == "amx" && has_amx()
        || among!(is_x86_feature_detected: "avx2" "fma" "f16c" "avxvnni" "avx512f" "avx512bw" "avx512dq" "avx512vl" "avx512vnni" "avx512bf16");
    #[cfg(target_arch = "aarch64")]
    return among!(is_aarch64_feature_detected: "neon" "dotprod" "i8mm");
}

fn best(levels: &'static [Level], is_usable: impl Fn(&str) -> bool) -> &'static Level {
    let usable = |level: &&Level| level.features.iter().all(|feature| is_usable(feature));
    let (last, lower) = levels.split_last().expect("there is the scalar tier");
    let lower = lower.iter().filter(|level| level.tier.tiles != Tiles::Twin);
    lower.chain([last]).rfind(usable).expect("the scalar tier needs no feature")
}

/// The fastest tier that may be used.
#[derive(Clone, Copy)]
pub struct Cap {
    level: usize,
    /// Whether it was asked for by its own name, and not by its family's.
    is_named: bool,
}

impl Cap {
    pub fn names() -> Vec<&'static str> {
        let levels = LEVELS.iter().filter_map(|level| level.name.to_str().ok());
        levels.chain(WHOLE_FAMILIES.iter().map(|alias| alias.0)).collect()
    }

    pub fn named(name: &str) -> Option<Self> {
        let tier = WHOLE_FAMILIES.iter().find(|alias| alias.0 == name).map_or(name, |it| it.1);
        let level = LEVELS.iter().position(|level| level.name.to_bytes() == tier.as_bytes())?;
        Some(Self { level, is_named: tier == name })
    }
}

impl Tier {
    /// The fastest tier that the CPU has and `cap` allows.
    pub fn detect(hardware: &Hardware, cap: Option<Cap>) -> (Self, &'static Level) {
        let level = best(cap.map_or(LEVELS, |cap| &LEVELS[..=cap.level]), is_usable);
        let is_named = cap.is_some_and(|cap| cap.is_named && LEVELS[cap.level].name == level.name);
        let bf16_dots = level.tier.bf16_dots && (hardware.has_quick_bf16 || is_named);
        (Self { bf16_dots, ..level.tier }, level)
    }

    /// The tier with which to multiply `rows` rows by a matrix of `dtype`, reading it once.
    #[inline]
    pub fn for_reading(self, hardware: &Hardware, dtype: DType, rows: usize) -> Self {
        let waits_for_widening = hardware.has_slow_wide_f16 && dtype == DType::F16 && rows <= 2;
        if waits_for_widening { self.narrowed() } else { self }
    }

    /// The tier with vectors half as wide, which this one includes, or itself if there is none.
    #[inline]
    pub fn narrowed(self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if self.family == Family::Avx512 {
            return Self {
                family: Family::Avx2,
                byte_dots: ByteDots::None,
                bf16_dots: false,
                ..self
            };
        }
        self
    }

    #[inline(always)]
    pub fn family(self) -> Family {
        self.family
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_tier_needs_every_one_of_its_features() {
        let without = |lacking: &[&str]| {
            best(LEVELS, |feature| !lacking.iter().any(|it| feature.starts_with(it))).name
        };
        // What std reports when CPUID has AVX-512 and XCR0 is 7.
        assert_eq!(without(&["avx512", "avxvnni"]), c"avx2");
        assert_eq!(without(&["avx512bw"]), c"avx-vnni");
        assert_eq!(without(&["avx512vnni"]), c"avx512f");
        assert_eq!(without(&["amx"]), c"avx512-bf16");
        assert_eq!(without(&["fma"]), c"scalar");
    }
}
