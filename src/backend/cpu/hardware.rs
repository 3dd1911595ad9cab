//! What kernels need to know about the CPU besides its instructions.

pub struct Hardware {
    pub name: String,
    /// One core's level 2 cache.
    pub l2_bytes: usize,
    /// Whether a bf16 dot product beats widening to f32. AMD's issues as often as a multiply-add, for
    /// twice the work. On Sapphire Rapids it made `linear` a third slower.
    pub has_quick_bf16: bool,
}

/// What most CPUs have at least.
const USUAL_L2_BYTES: usize = 512 << 10;

#[cfg(target_arch = "x86_64")]
pub fn detect() -> Hardware {
    let cpuid = raw_cpuid::CpuId::new();
    let name = cpuid.get_processor_brand_string().map(|brand| brand.as_str().trim().to_string());
    let listed =
        cpuid.get_cache_parameters().and_then(|mut caches| caches.find(|cache| cache.level() == 2));
    let listed = listed.map(|l2| {
        l2.associativity() * l2.physical_line_partitions() * l2.coherency_line_size() * l2.sets()
    });
    let legacy =
        || cpuid.get_l2_l3_cache_and_tlb_info().map(|info| usize::from(info.l2cache_size()) << 10);
    Hardware {
        name: name.filter(|name| !name.is_empty()).unwrap_or_else(|| "x86-64 CPU".into()),
        // A hypervisor may report anything.
        l2_bytes: listed.or_else(legacy).unwrap_or(USUAL_L2_BYTES).clamp(256 << 10, 2 << 20),
        has_quick_bf16: cpuid
            .get_vendor_info()
            .is_some_and(|vendor| vendor.as_str() == "AuthenticAMD"),
    }
}

#[cfg(target_arch = "aarch64")]
pub fn detect() -> Hardware {
    Hardware { name: "Arm CPU".into(), l2_bytes: USUAL_L2_BYTES, has_quick_bf16: false }
}
