//! Which matrix instructions a device has. The kernels' half is `fragment.cuh`.

use std::ffi::CStr;

use super::Level;
use super::driver::{Device, Vendor};

/// Each multiplies f16 or bf16, and sums in f32.
#[derive(Clone, Copy, PartialEq)]
pub enum Instructions {
    Mma = 1,
    Mfma = 2,
    /// gfx11 and gfx12 lay their fragments out differently.
    Wmma11 = 3,
    Wmma12 = 4,
}

impl Instructions {
    /// Those that our kernels know, if `level` allows them.
    pub fn of(device: &Device, level: Level) -> Option<Self> {
        match device.vendor {
            _ if level < Level::Matrix => None,
            Vendor::Nvidia => (device.sm_number()? >= 80).then_some(Self::Mma),
            Vendor::Amd => Self::of_amd(&device.architecture, device.wave),
        }
    }

    fn of_amd(name: &str, wave: usize) -> Option<Self> {
        match wave {
            64 if matches!(name, "gfx90a" | "gfx942" | "gfx950") => Some(Self::Mfma),
            // gfx1170 and gfx1171 lay their fragments out otherwise.
            32 if name.starts_with("gfx110") || name.starts_with("gfx115") => Some(Self::Wmma11),
            32 if name.starts_with("gfx120") => Some(Self::Wmma12),
            _ => None,
        }
    }

    /// Whether the device's instructions for 16 bits take subnormals as zero, as AMD documents for
    /// the MI200. Our kernels work around that, and BLAS does not.
    pub fn flush_subnormals(device: &Device) -> bool {
        device.architecture == "gfx90a"
    }

    pub fn feature(self) -> &'static CStr {
        match self {
            Self::Mma => c"mma",
            Self::Mfma => c"mfma",
            Self::Wmma11 | Self::Wmma12 => c"wmma",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn not_every_gfx11_has_its_wmma() {
        let has_it = |name| Instructions::of_amd(name, 32) == Some(Instructions::Wmma11);
        let names = ["gfx1103", "gfx1151", "gfx1170", "gfx1171"];
        assert_eq!(names.map(has_it), [true, true, false, false]);
    }
}
