//! AMD: HIP's module API and hiprtc.

mod bindings;
mod retype;

use std::ffi::{CStr, c_char, c_int};

pub use self::bindings::Runtime;
use self::bindings::hipDeviceProp_tR0600;
pub use self::retype::retyped;
use super::{
    Compiler, Device, Driver, Handle, Platform, Status, Table, Vendor, first_usable, places,
    text_in,
};
use crate::error::{Result, error};
use crate::sys::library::Library;

/// Versions are 10^7 × major + 10^5 × minor + patch.
const MAJOR: c_int = 10_000_000;
const OLDEST_MAJOR: c_int = 6;
/// With no GPU, ROCm 6 gives the first and ROCm 5 the second.
const NO_DEVICE: Status = bindings::hipErrorNoDevice as _;
const INVALID_DEVICE: Status = bindings::hipErrorInvalidDevice as _;

const MULTIPROCESSOR_COUNT: c_int = bindings::hipDeviceAttributeMultiprocessorCount as _;
const MAX_SHARED_MEMORY_PER_BLOCK: c_int = bindings::hipDeviceAttributeMaxSharedMemoryPerBlock as _;
const WARP_SIZE: c_int = bindings::hipDeviceAttributeWarpSize as _;

/// Those that every hiprtc since ROCm 6.0 knows, and that our kernels are written for.
const OLD_ARCHITECTURES: &str = "gfx900 gfx902 gfx904 gfx906 gfx908 gfx909 gfx90a gfx90c gfx942 \
    gfx1010 gfx1011 gfx1012 gfx1013 gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 \
    gfx1100 gfx1101 gfx1102 gfx1103";

pub fn load() -> Result<Driver> {
    let names = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so", "libamdhip64.so.5"];
    // Two runtimes in a process share neither memory nor streams, so the host's is the only choice.
    let tries = if Library::loaded(&names).next().is_some() { 1 } else { usize::MAX };
    let candidates = Library::candidates(&names, places::of_rocm()).take(tries);
    let remedy = "install ROCm 6 or later, or set ROCM_PATH to where it is";
    let mut driver = first_usable(candidates, bind, "libamdhip64.so", remedy)?;
    let status = driver.count_devices();
    let why = driver.platform.explain(status);
    match status {
        0 if driver.devices > 0 => Ok(driver),
        0 | NO_DEVICE | INVALID_DEVICE => Err(error!(
            Unavailable,
            "ROCm found no device; check that the amdgpu driver is loaded, that this user may open \
             /dev/kfd (the group render), and HIP_VISIBLE_DEVICES"
        )),
        _ => {
            Err(error!(Unavailable, "ROCm failed to start: {why} (error {status}); check rocminfo"))
        }
    }
}

fn bind(library: Library) -> std::result::Result<Driver, String> {
    let mut version = 0;
    // SAFETY: these are the types that AMD documents, and the first writes one int.
    let runtime = unsafe {
        // Asked alone, since an old runtime lacks some of the other functions.
        library.function::<unsafe extern "C" fn(*mut c_int) -> Status>("hipRuntimeGetVersion")?(
            &mut version,
        );
        if (1..OLDEST_MAJOR * MAJOR).contains(&version) {
            let (major, minor) = (version / MAJOR, version % MAJOR / 100_000);
            return Err(format!("the HIP runtime is too old: it is {major}.{minor}"));
        }
        Runtime::new(library.path()).map_err(|why| why.to_string())?
    };
    Ok(Driver::new(Table::of_hip(&runtime), Box::new(runtime), library))
}

/// hiprtc crashes on an architecture that it does not know, so we ask the library behind it.
fn knows(hiprtc: &Library, architecture: &str) -> bool {
    let is_listed = || {
        let comgr = Library::beside(
            &hiprtc.file_of("hiprtcVersion"),
            &["libamd_comgr.so.3", "libamd_comgr.so.2"],
        )?;
        // SAFETY: these are the types that AMD documents, and the names are static strings.
        unsafe {
            let count_of: unsafe extern "C" fn(*mut usize) -> Status =
                comgr.function("amd_comgr_get_isa_count").ok()?;
            let name_of: unsafe extern "C" fn(usize, *mut *const c_char) -> Status =
                comgr.function("amd_comgr_get_isa_name").ok()?;
            let (mut count, mut name) = (0, std::ptr::null());
            count_of(&mut count);
            let wanted = format!("amdgcn-amd-amdhsa--{architecture}");
            Some((0..count).any(|i| {
                name_of(i, &mut name) == 0 && CStr::from_ptr(name).to_bytes() == wanted.as_bytes()
            }))
        }
    };
    OLD_ARCHITECTURES.split(' ').any(|old| old == architecture) || is_listed() == Some(true)
}

/// HIP has no contexts, so the device's number stands in for one.
fn context_of(device: c_int) -> Handle {
    Handle(std::ptr::without_provenance_mut(device as usize))
}

impl Platform for Runtime {
    fn explain(&self, status: Status) -> String {
        // SAFETY: it gives a static string, or NULL.
        unsafe {
            let text = self.hipGetErrorString(status as _);
            if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }.to_string_lossy().into()
        }
    }

    fn forget_failure(&self) {
        // SAFETY: it takes nothing, and resets this thread's last error.
        unsafe { self.hipGetLastError() };
    }

    fn describe(&self, driver: &Driver, index: c_int) -> Result<Device> {
        // SAFETY: all zeros are valid bytes.
        let mut properties: hipDeviceProp_tR0600 = unsafe { std::mem::zeroed() };
        // SAFETY: the struct has the size that this function writes.
        let status = unsafe { self.hipGetDevicePropertiesR0600(&mut properties, index) };
        driver.check(status as _, "describing a device")?;
        let text = |letters: [c_char; 256]| text_in(&letters.map(|letter| letter as _));
        // Code built without the settings that follow, as in "gfx90a:xnack-", runs under any.
        let architecture = text(properties.gcnArchName);
        Ok(Device {
            vendor: Vendor::Amd,
            name: text(properties.name),
            architecture: architecture.split(':').next().unwrap_or_default().into(),
            memory: driver.memory(index)?,
            wave: driver.attribute(WARP_SIZE, index)?,
            units: driver.attribute(MULTIPROCESSOR_COUNT, index)?,
            shared_bytes: driver.attribute(MAX_SHARED_MEMORY_PER_BLOCK, index)?,
        })
    }

    fn compiler(&self, driver: &Driver, device: &Device) -> Result<Compiler> {
        let (major, architecture) = (driver.version / MAJOR, &device.architecture);
        let accept = |hiprtc: Library| {
            if !knows(&hiprtc, architecture) {
                return Err(format!("this hiprtc does not know {architecture}"));
            }
            let target = format!("--offload-arch={architecture}");
            let options = [&target, "-O3", "-std=c++17", "-ffp-contract=off"];
            let options = options.map(String::from).into();
            let compiler = Compiler::load(&hiprtc, "hiprtc", "Code", options)?;
            // conda-forge's 6.0 aborts as it adds its own header, and its 6.1 exits on an option that
            // only AMD's LLVM has. Nothing that they export tells them from AMD's builds.
            let file = hiprtc.file_of("hiprtcVersion");
            if matches!(places::version_of(&file)[..], [6, 0 | 1, ..]) {
                compiler.survives().map_err(|words| {
                    format!("{} ends the process when it compiles ({words})", file.display())
                })?;
            }
            Ok(compiler)
        };
        let own = format!("libhiprtc.so.{major}");
        let names = [&own, "libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"];
        let beside = driver.library.file_of("hipInit").parent().map(Into::into);
        let candidates = Library::loaded(&names[..1])
            .chain(Library::within(&names, beside.into_iter()))
            .chain(Library::candidates(&names, places::of_rocm()));
        let remedy = format!("install the hiprtc and comgr of a ROCm that supports {architecture}");
        first_usable(candidates, accept, "the compiler library libhiprtc.so", &remedy)
    }

    fn context(&self, _: &Driver, index: c_int) -> Result<Handle> {
        Ok(context_of(index))
    }

    fn enter(&self, driver: &Driver, context: Handle) -> Result<Handle> {
        let mut former = 0;
        // SAFETY: the first writes one int, and the second checks the number.
        unsafe {
            driver.check(self.hipGetDevice(&mut former) as _, "choosing a device")?;
            if context_of(former) != context {
                driver.check(self.hipSetDevice(context.0.addr() as _) as _, "choosing a device")?;
            }
        }
        Ok(context_of(former))
    }

    /// A kernel may have all of it without asking.
    fn allow_shared(&self, _: &Driver, _: Handle, _: usize) -> Result<()> {
        Ok(())
    }
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
mod tests {
    use std::mem::offset_of;

    use hip_runtime_sys::hipDeviceAttribute_t::*;
    use hip_runtime_sys::hipError_t::*;
    use hip_runtime_sys::{
        hipEventDisableTiming, hipHostMallocMapped, hipHostMallocPortable, hipStreamNonBlocking,
    };

    use super::super::{EVENT_WITHOUT_TIMING, NON_BLOCKING, OUT_OF_MEMORY, PORTABLE_AND_MAPPED};
    use super::*;

    #[test]
    fn the_constants_are_those_of_hip_runtime_sys() {
        assert_eq!(
            [0, OUT_OF_MEMORY, NO_DEVICE, INVALID_DEVICE],
            [hipSuccess, hipErrorOutOfMemory, hipErrorNoDevice, hipErrorInvalidDevice]
                .map(|error| error as Status)
        );
        assert_eq!(MULTIPROCESSOR_COUNT, hipDeviceAttributeMultiprocessorCount as c_int);
        assert_eq!(MAX_SHARED_MEMORY_PER_BLOCK, hipDeviceAttributeMaxSharedMemoryPerBlock as c_int);
        assert_eq!(WARP_SIZE, hipDeviceAttributeWarpSize as c_int);
        assert_eq!(PORTABLE_AND_MAPPED, hipHostMallocPortable | hipHostMallocMapped);
        assert_eq!(NON_BLOCKING, hipStreamNonBlocking);
        assert_eq!(EVENT_WITHOUT_TIMING, hipEventDisableTiming);
    }

    /// That crate describes HIP 5, so these are the figures of ROCm 6's header.
    #[test]
    fn the_properties_have_the_layout_of_rocm_6() {
        assert_eq!(size_of::<hipDeviceProp_tR0600>(), 1472);
        assert_eq!(offset_of!(hipDeviceProp_tR0600, gcnArchName), 1160);
    }
}
