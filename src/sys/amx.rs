//! Asks Linux for the use of AMX's tile registers.
//!
//! They make a signal's frame about 11 KiB. So Linux refuses while any thread has a smaller signal
//! stack, and once it has agreed, it refuses such stacks instead. That binds the host, so nothing is
//! asked until a product wants tiles. The permission covers every thread, and forked children.

use once_cell::race::OnceBool;

use super::env;

pub fn is_permitted() -> bool {
    static ANSWER: OnceBool = OnceBool::new();
    ANSWER.get_or_init(|| {
        let answer = request();
        if let Err(cause) = &answer {
            env::note(format_args!("cpu: AMX was refused ({cause}), so AVX-512 is used"));
        }
        answer.is_ok()
    })
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn request() -> std::io::Result<()> {
    const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
    const XFEATURE_XTILEDATA: libc::c_long = 18;
    // SAFETY: it takes no pointer.
    match unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn request() -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
