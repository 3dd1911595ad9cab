//! NVIDIA: the CUDA driver API and NVRTC.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::{
    Address, Boxes, Compiler, Device, Driver, Handle, Launch, Platform, Status, Table, TensorMap,
    Vendor, first_usable, places, text_in,
};
use crate::error::{Result, ensure, error};
use crate::sys::library::Library;

/// Versions are 1000 × major + 10 × minor.
const OLDEST_DRIVER: c_int = 12_000;
const NEWEST_KNOWN_MAJOR: c_int = 13;
const NO_DEVICE: Status = 100;
const STUB_LIBRARY: Status = 34;

const WARP_SIZE: c_int = 10;
const MULTIPROCESSOR_COUNT: c_int = 16;
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;
const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_int = 97;
const FUNCTION_MAX_DYNAMIC_SHARED_BYTES: c_int = 8;
const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: [c_int; 16],
}

/// `CUlaunchConfig`.
#[repr(C)]
struct LaunchConfig<'a> {
    blocks: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    attributes: &'a LaunchAttribute,
    attribute_count: u32,
}

type Pointers = *mut *const c_void;

/// `cuTensorMapEncodeTiled`. After the rank and the address come the sizes, the steps, the box, the
/// steps within it, and the interleaving, swizzle, cache promotion and filling.
type EncodeTiled = unsafe extern "C" fn(
    &mut TensorMap,
    c_int,
    u32,
    Address,
    &[u64; 4],
    &[u64; 3],
    &[u32; 4],
    &[u32; 4],
    c_int,
    c_int,
    c_int,
    c_int,
) -> Status;
const SWIZZLE_128_BYTES: c_int = 3;
const PROMOTE_256_BYTES: c_int = 3;

struct Cuda {
    error_text: unsafe extern "C" fn(Status, *mut *const c_char) -> Status,
    device: unsafe extern "C" fn(*mut c_int, c_int) -> Status,
    device_name: unsafe extern "C" fn(*mut u8, c_int, c_int) -> Status,
    primary_context: unsafe extern "C" fn(*mut Handle, c_int) -> Status,
    current_context: unsafe extern "C" fn(*mut Handle) -> Status,
    set_context: unsafe extern "C" fn(Handle) -> Status,
    set_attribute: unsafe extern "C" fn(Handle, c_int, c_int) -> Status,
    encode_tiled: Option<EncodeTiled>,
    launch_with: Option<unsafe extern "C" fn(&LaunchConfig, Handle, Pointers, Pointers) -> Status>,
}

pub fn load() -> Result<Driver> {
    let candidates = Library::candidates(&["libcuda.so.1"], places::of_cuda_driver());
    let remedy = "install NVIDIA's driver, version 525 or later";
    let mut driver = first_usable(candidates, bind, "libcuda.so.1", remedy)?;
    let status = driver.count_devices();
    let why = driver.platform.explain(status);
    match status {
        0 if driver.devices > 0 => Ok(driver),
        0 | NO_DEVICE => Err(error!(
            Unavailable,
            "NVIDIA's driver found no device; check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )),
        STUB_LIBRARY => Err(error!(Unavailable, "libcuda.so.1 is the toolkit's stub; {remedy}")),
        _ => Err(error!(
            Unavailable,
            "NVIDIA's driver failed to start: {why} (error {status}); check nvidia-smi"
        )),
    }
}

fn bind(library: Library) -> std::result::Result<Driver, String> {
    // SAFETY: these are the types that NVIDIA documents.
    let cuda = unsafe {
        Cuda {
            error_text: library.function("cuGetErrorString")?,
            device: library.function("cuDeviceGet")?,
            device_name: library.function("cuDeviceGetName")?,
            primary_context: library.function("cuDevicePrimaryCtxRetain")?,
            current_context: library.function("cuCtxGetCurrent")?,
            set_context: library.function("cuCtxSetCurrent")?,
            set_attribute: library.function("cuFuncSetAttribute")?,
            encode_tiled: library.function("cuTensorMapEncodeTiled").ok(),
            launch_with: library.function("cuLaunchKernelEx").ok(),
        }
    };
    let driver = Driver::new(Table::of_cuda(&library)?, Box::new(cuda), library);
    // The toolkit's stub has no version, and says what it is when it is started.
    if (1..OLDEST_DRIVER).contains(&driver.version) {
        let (major, minor) = (driver.version / 1000, driver.version % 1000 / 10);
        return Err(format!(
            "NVIDIA's driver is too old: it has CUDA {major}.{minor}, and 12 is needed"
        ));
    }
    Ok(driver)
}

impl Cuda {
    fn device(&self, driver: &Driver, index: c_int) -> Result<c_int> {
        let mut device = 0;
        // SAFETY: it writes one int.
        driver.check(unsafe { (self.device)(&mut device, index) }, "opening a device")?;
        Ok(device)
    }
}

/// As numbers: 90 for sm_90.
fn known_architectures(nvrtc: &Library) -> std::result::Result<Vec<c_int>, String> {
    type Ask = unsafe extern "C" fn(*mut c_int) -> Status;
    let mut count = 0;
    // SAFETY: the first writes one int, and the second as many as the first said.
    unsafe {
        nvrtc.function::<Ask>("nvrtcGetNumSupportedArchs")?(&mut count);
        let mut numbers = vec![0; count.try_into().unwrap_or(0)];
        nvrtc.function::<Ask>("nvrtcGetSupportedArchs")?(numbers.as_mut_ptr());
        Ok(numbers)
    }
}

impl Platform for Cuda {
    fn explain(&self, status: Status) -> String {
        let mut text = std::ptr::null();
        // SAFETY: it gives a static string, or NULL.
        unsafe {
            (self.error_text)(status, &mut text);
            if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }.to_string_lossy().into()
        }
    }

    fn describe(&self, driver: &Driver, index: c_int) -> Result<Device> {
        let (device, mut name) = (self.device(driver, index)?, [0; 256]);
        // SAFETY: it writes at most the bytes that it is told of.
        let status = unsafe { (self.device_name)(name.as_mut_ptr(), name.len() as c_int, device) };
        driver.check(status, "describing a device")?;
        let ask = |attribute| driver.attribute(attribute, device);
        let (major, minor) = (ask(COMPUTE_CAPABILITY_MAJOR)?, ask(COMPUTE_CAPABILITY_MINOR)?);
        ensure!(
            major >= 6,
            Unavailable,
            "{} is sm_{major}{minor}, and sm_60 is needed",
            text_in(&name)
        );
        Ok(Device {
            vendor: Vendor::Nvidia,
            name: text_in(&name),
            architecture: format!("sm_{major}{minor}"),
            memory: driver.memory(device)?,
            wave: ask(WARP_SIZE)?,
            units: ask(MULTIPROCESSOR_COUNT)?,
            shared_bytes: ask(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        })
    }

    fn compiler(&self, driver: &Driver, device: &Device) -> Result<Compiler> {
        let (major, architecture) = (driver.version / 1000, &device.architecture);
        // Those too new for the driver come last, and serve only to say so.
        let majors = (12..=major).rev().chain(major + 1..=NEWEST_KNOWN_MAJOR);
        let names: Vec<_> = majors.map(|major| format!("libnvrtc.so.{major}")).collect();
        let accept = |nvrtc: Library| {
            // A real architecture gives a cubin. An older driver would refuse a newer NVRTC's PTX.
            // The suffix admits Hopper's own instructions.
            let suffix = if architecture == "sm_90" { "a" } else { "" };
            let target = format!("--gpu-architecture={architecture}{suffix}");
            // Without the last, NVRTC 13.0 takes a generic lambda for a host function.
            let options = [&target, "--std=c++17", "--fmad=false", "-default-device"];
            let options = options.map(String::from).into();
            let compiler = Compiler::load(&nvrtc, "nvrtc", "CUBIN", options)?;
            let (version, minor) = compiler.version;
            if version > major {
                return Err(format!(
                    "NVRTC {version}.{minor} is newer than the driver's CUDA {major}"
                ));
            }
            if !known_architectures(&nvrtc)?.iter().any(|it| *architecture == format!("sm_{it}")) {
                return Err(format!("NVRTC {version}.{minor} does not know {architecture}"));
            }
            // NVRTC asks the system's loader for this, which doesn't look in a wheel's folder.
            let builtins = format!("libnvrtc-builtins.so.{version}.{minor}");
            Library::beside(&nvrtc.file_of("nvrtcVersion"), &[builtins]);
            Ok(compiler)
        };
        let remedy = format!(
            "install an NVRTC for CUDA {major} or 12 that knows {architecture}: from the CUDA toolkit, \
             conda's cuda-nvrtc, or pip's nvidia-cuda-nvrtc or nvidia-cuda-nvrtc-cu12"
        );
        let candidates = Library::candidates(&names, places::of_cuda_libraries());
        first_usable(candidates, accept, "the compiler library libnvrtc.so", &remedy)
    }

    fn context(&self, driver: &Driver, index: c_int) -> Result<Handle> {
        let (device, mut context) = (self.device(driver, index)?, Handle::NULL);
        // SAFETY: it writes one handle.
        let status = unsafe { (self.primary_context)(&mut context, device) };
        driver.check(status, "opening a device")?;
        Ok(context)
    }

    fn enter(&self, driver: &Driver, context: Handle) -> Result<Handle> {
        let mut former = Handle::NULL;
        // SAFETY: the first writes one handle, and the second takes a context or NULL.
        unsafe {
            driver.check((self.current_context)(&mut former), "choosing a device")?;
            if former != context {
                driver.check((self.set_context)(context), "choosing a device")?;
            }
        }
        Ok(former)
    }

    fn allow_shared(&self, driver: &Driver, function: Handle, bytes: usize) -> Result<()> {
        let (attribute, bytes) = (FUNCTION_MAX_DYNAMIC_SHARED_BYTES, bytes as c_int);
        // SAFETY: the function is loaded.
        driver
            .check(unsafe { (self.set_attribute)(function, attribute, bytes) }, "loading a kernel")
    }

    fn tensor_map(&self, boxes: &Boxes) -> Option<TensorMap> {
        let Boxes { data, item_bytes, rank, sizes, steps, runs } = boxes;
        // Copies only move bits, and the unsigned types of 1, 2 and 4 bytes are numbered from 0.
        let (kind, one_box) =
            (item_bytes.ilog2() as c_int, [(128 / item_bytes) as u32, *runs, 1, 1]);
        let (mut map, [swizzle, promotion]) =
            (TensorMap([0; 16]), [SWIZZLE_128_BYTES, PROMOTE_256_BYTES]);
        // SAFETY: it writes the map, and reads only the lists.
        let status = unsafe {
            self.encode_tiled?(
                &mut map, kind, *rank, *data, sizes, steps, &one_box, &[1; 4], 0, swizzle,
                promotion, 0,
            )
        };
        (status == 0).then_some(map)
    }

    unsafe fn launch_early(&self, launch: &Launch) -> Option<Status> {
        let mut early =
            LaunchAttribute { id: PROGRAMMATIC_STREAM_SERIALIZATION, padding: 0, value: [0; 16] };
        early.value[0] = 1;
        let config = LaunchConfig {
            blocks: launch.blocks,
            threads: [launch.threads, 1, 1],
            shared_bytes: launch.shared_bytes,
            stream: launch.stream,
            attributes: &early,
            attribute_count: 1,
        };
        // SAFETY: the caller's promise.
        Some(unsafe {
            self.launch_with?(&config, launch.function, launch.arguments, std::ptr::null_mut())
        })
    }
}
