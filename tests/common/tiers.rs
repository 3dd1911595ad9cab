//! The tiers that this CPU has, found without asking the library.

#[cfg(target_arch = "x86_64")]
fn candidates() -> Vec<(&'static str, bool)> {
    use std::arch::is_x86_feature_detected as has;
    let avx2 = has!("avx2") && has!("fma") && has!("f16c");
    let avx512 =
        avx2 && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
    let vnni = avx512 && has!("avx512vnni");
    vec![
        ("avx2", avx2),
        ("avx-vnni", avx2 && has!("avxvnni")),
        ("avx512f", avx512),
        ("avx512-vnni", vnni),
        ("avx512-bf16", vnni && has!("avx512bf16")),
        ("amx", vnni && has_amx()),
    ]
}

/// std can't yet detect it on stable Rust. So this asks Linux which registers it can save.
#[cfg(target_arch = "x86_64")]
fn has_amx() -> bool {
    #[cfg(target_os = "linux")]
    {
        const ARCH_GET_XCOMP_SUPP: libc::c_long = 0x1021;
        let mut supported = 0u64;
        // SAFETY: it writes one u64, or fails and writes nothing.
        unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_GET_XCOMP_SUPP, &raw mut supported) };
        supported >> 18 & 1 == 1
    }
    #[cfg(not(target_os = "linux"))]
    false
}

#[cfg(target_arch = "aarch64")]
fn candidates() -> Vec<(&'static str, bool)> {
    use std::arch::is_aarch64_feature_detected as has;
    let dotprod = has!("neon") && has!("dotprod");
    vec![("neon", has!("neon")), ("neon-dotprod", dotprod), ("neon-i8mm", dotprod && has!("i8mm"))]
}

/// From the slowest to the fastest.
pub fn present() -> Vec<&'static str> {
    let vector =
        candidates().into_iter().filter_map(|(name, is_present)| is_present.then_some(name));
    ["scalar"].into_iter().chain(vector).collect()
}
