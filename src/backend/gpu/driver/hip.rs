//! AMD: HIP's module API and hiprtc.

use std::ffi::{CStr, c_char, c_int};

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
const NO_DEVICE: Status = 100;
const INVALID_DEVICE: Status = 101;

const MULTIPROCESSOR_COUNT: c_int = 63;
const MAX_SHARED_MEMORY_PER_BLOCK: c_int = 74;
const WARP_SIZE: c_int = 87;

/// `hipDeviceProp_t` as of ROCm 6, which later versions keep under the function's name.
#[repr(C, align(8))]
struct Properties {
    name: [u8; 256],
    _between: [u8; 904],
    architecture: [u8; 256],
    _after: [u8; 56],
}

/// Those that every hiprtc since ROCm 6.0 knows, and that our kernels are written for.
const OLD_ARCHITECTURES: &str = "gfx900 gfx902 gfx904 gfx906 gfx908 gfx909 gfx90a gfx90c gfx942 \
    gfx1010 gfx1011 gfx1012 gfx1013 gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 \
    gfx1100 gfx1101 gfx1102 gfx1103";

struct Hip {
    error_text: unsafe extern "C" fn(Status) -> *const c_char,
    properties: unsafe extern "C" fn(*mut Properties, c_int) -> Status,
    current_device: unsafe extern "C" fn(*mut c_int) -> Status,
    set_device: unsafe extern "C" fn(c_int) -> Status,
}

pub fn load() -> Result<Driver> {
    let names = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so", "libamdhip64.so.5"];
    let candidates = Library::candidates(&names, places::folders(Vendor::Amd));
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
    let hip = unsafe {
        library.function::<unsafe extern "C" fn(*mut c_int) -> Status>("hipRuntimeGetVersion")?(
            &mut version,
        );
        if (1..OLDEST_MAJOR * MAJOR).contains(&version) {
            let (major, minor) = (version / MAJOR, version % MAJOR / 100_000);
            return Err(format!("the HIP runtime is too old: it is {major}.{minor}"));
        }
        Hip {
            error_text: library.function("hipGetErrorString")?,
            properties: library.function("hipGetDevicePropertiesR0600")?,
            current_device: library.function("hipGetDevice")?,
            set_device: library.function("hipSetDevice")?,
        }
    };
    Ok(Driver::new(Table::load(&library, |hip, _| hip)?, Box::new(hip), library))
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

impl Platform for Hip {
    fn explain(&self, status: Status) -> String {
        // SAFETY: it gives a static string, or NULL.
        unsafe {
            let text = (self.error_text)(status);
            if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }.to_string_lossy().into()
        }
    }

    fn describe(&self, driver: &Driver, index: c_int) -> Result<Device> {
        // SAFETY: all zeros are valid bytes.
        let mut properties: Properties = unsafe { std::mem::zeroed() };
        // SAFETY: the struct has the size that this function writes.
        driver
            .check(unsafe { (self.properties)(&mut properties, index) }, "describing a device")?;
        // Code built without the settings that follow, as in "gfx90a:xnack-", runs under any.
        let architecture = text_in(&properties.architecture);
        Ok(Device {
            vendor: Vendor::Amd,
            name: text_in(&properties.name),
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
            Compiler::load(&hiprtc, "hiprtc", "Code", options.map(String::from).into())
        };
        let own = format!("libhiprtc.so.{major}");
        let names = [&own, "libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"];
        let beside = driver.library.file_of("hipInit").parent().map(Into::into);
        let candidates =
            Library::candidates(&names, beside.into_iter().chain(places::folders(Vendor::Amd)));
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
            driver.check((self.current_device)(&mut former), "choosing a device")?;
            if context_of(former) != context {
                driver.check((self.set_device)(context.0.addr() as c_int), "choosing a device")?;
            }
        }
        Ok(context_of(former))
    }

    /// A kernel may have all of it without asking.
    fn allow_shared(&self, _: &Driver, _: Handle, _: usize) -> Result<()> {
        Ok(())
    }
}
