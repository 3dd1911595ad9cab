//! Device graphs: launches that a driver keeps, and queues again with one call.
//!
//! Ours are chains of kernels, put together node by node and never changed afterwards. A driver that
//! lacks these calls still does everything else.

use std::ffi::{c_uint, c_void};
use std::ptr::{from_ref, null, null_mut};

use super::{Driver, Handle, Launch, Status, Vendor};
use crate::error::Result;

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[repr(C)]
struct CudaNode {
    function: Handle,
    blocks: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
    arguments: *mut *const c_void,
    extra: *mut *mut c_void,
    /// These two would name the kernel if `function` did not.
    kernel: Handle,
    context: Handle,
}

/// `hipKernelNodeParams`. Its `function` may be a module's.
#[repr(C)]
struct HipNode {
    threads: [u32; 3],
    extra: *mut *mut c_void,
    function: Handle,
    blocks: [u32; 3],
    arguments: *mut *const c_void,
    shared_bytes: u32,
}

/// The `CUgraphEdgeData` that does for a node what an early launch does in a stream: the programmatic
/// port of the node before, the default one of its own, and the programmatic type.
const EARLY_EDGE: [u8; 8] = [1, 0, 1, 0, 0, 0, 0, 0];
const MAKING: &str = "making a device graph";

type AddNode =
    unsafe extern "C" fn(*mut Handle, Handle, *const Handle, usize, *const c_void) -> Status;
type AddEdges = unsafe extern "C" fn(Handle, &Handle, &Handle, &[u8; 8], usize) -> Status;

#[derive(Clone, Copy)]
pub struct Graphs {
    driver: &'static Driver,
    vendor: Vendor,
    create: unsafe extern "C" fn(*mut Handle, c_uint) -> Status,
    add_kernel: AddNode,
    /// From CUDA 12.3 on.
    add_edges: Option<AddEdges>,
    instantiate: unsafe extern "C" fn(*mut Handle, Handle, u64) -> Status,
    launch: unsafe extern "C" fn(Handle, Handle) -> Status,
    destroy_instance: unsafe extern "C" fn(Handle) -> Status,
    destroy: unsafe extern "C" fn(Handle) -> Status,
}

impl Graphs {
    pub fn of(driver: &'static Driver, vendor: Vendor) -> Option<Self> {
        let (library, is_amd) = (&driver.library, vendor == Vendor::Amd);
        let name = |call| format!("{}Graph{call}", if is_amd { "hip" } else { "cu" });
        let add_kernel = if is_amd { "AddKernelNode" } else { "AddKernelNode_v2" };
        // SAFETY: these are the types that both vendors document.
        unsafe {
            Some(Self {
                driver,
                vendor,
                create: library.function(&name("Create")).ok()?,
                add_kernel: library.function(&name(add_kernel)).ok()?,
                add_edges: library.function("cuGraphAddDependencies_v2").ok().filter(|_| !is_amd),
                instantiate: library.function(&name("InstantiateWithFlags")).ok()?,
                launch: library.function(&name("Launch")).ok()?,
                destroy_instance: library.function(&name("ExecDestroy")).ok()?,
                destroy: library.function(&name("Destroy")).ok()?,
            })
        }
    }
}

/// Its device must be the current one for each of these calls, and only one thread may make them at
/// a time. It leaks unless it is [destroyed](Self::destroy).
pub struct DeviceGraph {
    calls: Graphs,
    graph: Handle,
    last: Handle,
    instance: Handle,
}

impl DeviceGraph {
    pub fn new(calls: Graphs) -> Result<Self> {
        let mut graph = Handle::NULL;
        // SAFETY: it writes one handle.
        calls.driver.check(unsafe { (calls.create)(&mut graph, 0) }, MAKING)?;
        Ok(Self { calls, graph, last: Handle::NULL, instance: Handle::NULL })
    }

    /// Appends a launch, whose arguments the driver copies.
    ///
    /// # Safety
    /// As for a launch, or an early one, each time that the graph is launched.
    pub unsafe fn push(&mut self, launch: &Launch, is_early: bool) -> Result<()> {
        let &Launch { function, blocks, shared_bytes, arguments, .. } = launch;
        let (threads, extra, none) = ([launch.threads, 1, 1], null_mut(), Handle::NULL);
        let hip = HipNode { threads, extra, function, blocks, arguments, shared_bytes };
        let (kernel, context) = (none, none);
        let cuda =
            CudaNode { function, blocks, threads, shared_bytes, arguments, extra, kernel, context };
        let Graphs { driver, vendor, add_kernel, add_edges, .. } = self.calls;
        let node = match vendor {
            Vendor::Amd => from_ref(&hip).cast(),
            Vendor::Nvidia => from_ref(&cuda).cast(),
        };
        let before = self.last;
        let add_edge = add_edges.filter(|_| is_early && before != none);
        let (after, count) =
            if before == none || add_edge.is_some() { (null(), 0) } else { (from_ref(&before), 1) };
        // SAFETY: the caller's promise, and each list has as many as it is said to.
        unsafe {
            driver.check(add_kernel(&mut self.last, self.graph, after, count, node), MAKING)?;
            let status = add_edge.map(|add| add(self.graph, &before, &self.last, &EARLY_EDGE, 1));
            driver.check(status.unwrap_or(0), MAKING)
        }
    }

    /// After the last push, and before the first launch.
    pub fn finish(&mut self) -> Result<()> {
        let mut instance = Handle::NULL;
        // SAFETY: it writes one handle.
        let status = unsafe { (self.calls.instantiate)(&mut instance, self.graph, 0) };
        self.calls.driver.check(status, MAKING).map(|()| self.instance = instance)
    }

    /// # Safety
    /// The stream is live, and the memory that the launches use is theirs again.
    pub unsafe fn launch(&self, stream: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        let status = unsafe { (self.calls.launch)(self.instance, stream) };
        self.calls.driver.check(status, "launching a device graph")
    }

    /// # Safety
    /// Its launches have ended, which HIP does not always wait for, and it is not used again.
    pub unsafe fn destroy(&mut self) {
        // SAFETY: the caller's promise. A failure is a device fault, which the next op reports.
        unsafe {
            if self.instance != Handle::NULL {
                (self.calls.destroy_instance)(self.instance);
            }
            (self.calls.destroy)(self.graph);
        }
    }
}

#[cfg(all(
    test,
    feature = "rocm",
    target_os = "linux",
    target_arch = "x86_64",
    target_env = "gnu"
))]
mod tests {
    use std::mem::offset_of;

    use hip_runtime_sys::hipKernelNodeParams;

    use super::HipNode;

    #[test]
    fn a_node_has_the_layout_of_hip_runtime_sys() {
        macro_rules! same_places {
            ($($ours:ident $theirs:ident),*) => {$(
                assert_eq!(offset_of!(HipNode, $ours), offset_of!(hipKernelNodeParams, $theirs));
            )*};
        }
        same_places!(threads blockDim, extra extra, function func, blocks gridDim);
        same_places!(arguments kernelParams, shared_bytes sharedMemBytes);
        assert_eq!(size_of::<HipNode>(), size_of::<hipKernelNodeParams>());
    }
}
