//! What kernels need to know about the CPU besides its instructions.

pub struct Hardware {
    pub name: String,
    /// One core's level 2 cache.
    pub l2_bytes: usize,
    /// The level 3 cache that a core reaches.
    pub l3_bytes: usize,
    /// Whether a bf16 dot product beats widening to f32. AMD's issues as often as a multiply-add, for
    /// twice the work. On Sapphire Rapids it made `linear` a third slower.
    pub has_quick_bf16: bool,
    /// Whether f16 widens more slowly into 512 bits than into 256: by 1.8 times on Zen 4.
    pub has_slow_wide_f16: bool,
    /// Whether two ascending streams of reads get all the bandwidth that a core can have. On Zen 4 they
    /// do, and prefetch instructions cost them a quarter. Zen 3 does best with four, and those.
    pub prefetches_well: bool,
}

const USUAL_L2_BYTES: usize = 512 << 10;
const USUAL_L3_BYTES: usize = 32 << 20;

#[cfg(all(target_arch = "x86_64", not(miri)))]
pub fn detect() -> Hardware {
    let cpuid = raw_cpuid::CpuId::new();
    let name = cpuid.get_processor_brand_string().map(|brand| brand.as_str().trim().to_string());
    let listed = |level: u8| {
        let cache = cpuid.get_cache_parameters()?.find(|cache| cache.level() == level)?;
        Some(
            cache.associativity()
                * cache.physical_line_partitions()
                * cache.coherency_line_size()
                * cache.sets(),
        )
    };
    let legacy = cpuid.get_l2_l3_cache_and_tlb_info();
    let l2 = listed(2).or(legacy.as_ref().map(|info| usize::from(info.l2cache_size()) << 10));
    let is_amd = cpuid.get_vendor_info().is_some_and(|vendor| vendor.as_str() == "AuthenticAMD");
    Hardware {
        name: name.filter(|name| !name.is_empty()).unwrap_or_else(|| "x86-64 CPU".into()),
        // A hypervisor may report anything.
        l2_bytes: l2.unwrap_or(USUAL_L2_BYTES).clamp(256 << 10, 2 << 20),
        l3_bytes: listed(3).unwrap_or(USUAL_L3_BYTES).clamp(8 << 20, 128 << 20),
        has_quick_bf16: is_amd,
        has_slow_wide_f16: is_amd
            && cpuid.get_feature_info().is_some_and(|info| info.family_id() == 0x19),
        // AVX-512 came with Zen 4.
        prefetches_well: is_amd
            && cpuid.get_extended_feature_info().is_some_and(|info| info.has_avx512f()),
    }
}

#[cfg(any(target_arch = "aarch64", miri))]
pub fn detect() -> Hardware {
    Hardware {
        name: "Arm CPU".into(),
        l2_bytes: USUAL_L2_BYTES,
        l3_bytes: USUAL_L3_BYTES,
        has_quick_bf16: false,
        has_slow_wide_f16: false,
        prefetches_well: false,
    }
}
