//! Launching a kernel, which is compiled or fetched from the disk at its first use.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::sync::Mutex;

use super::driver::{Handle, Launch, call};
use super::queue::{Queue, observed};
use super::source::{self, Constants};
use super::{lock, note};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::{disk_cache, env};

/// The one kernel of `kernels/NAME.cu`.
pub struct Kernel<const N: usize> {
    pub name: &'static str,
    /// The macros that tell its variants apart. Their values come from a small set: never a size.
    pub constants: [&'static str; N],
}

#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: [usize; 3],
    pub threads: usize,
    /// Dynamic shared memory.
    pub shared_bytes: usize,
}

/// HIP counts a grid's threads in 32 bits. Kernels step through any more work than this.
const MOST_BLOCKS: usize = 1 << 21;

impl Grid {
    /// One block for each of `count` pieces of work, or as many as a grid can have.
    pub fn of_blocks(count: usize, threads: usize) -> Self {
        Self { blocks: [count.min(MOST_BLOCKS), 1, 1], threads, shared_bytes: 0 }
    }

    /// As [`of_blocks`](Self::of_blocks), with one thread for each piece.
    pub fn of_threads(count: usize, threads: usize) -> Self {
        Self::of_blocks(count.div_ceil(threads), threads)
    }
}

const MOST_CONSTANTS: usize = 12;
/// A kernel has this much shared memory without asking.
const PLAIN_SHARED_BYTES: usize = 48 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Variant {
    name: &'static str,
    values: [i32; MOST_CONSTANTS],
}

/// How often each variant has failed to compile or load, and the last reason.
type Failures = HashMap<Variant, (usize, Error)>;
/// After this many failures a variant is not tried again, as each try takes up to a second.
const MOST_TRIES: usize = 3;

#[derive(Default)]
pub struct Kernels {
    /// With the most shared memory that each has been allowed.
    loaded: Mutex<HashMap<Variant, (Handle, usize)>>,
    /// Held for a whole compile, which launches of loaded kernels don't wait for.
    loading: Mutex<Failures>,
    /// By their constants and the code that was written for them. Held for a whole compile.
    generated: Mutex<HashMap<String, Handle>>,
}

impl Queue {
    /// Queues the variant of `kernel` whose constants have `values`. An empty grid does nothing.
    ///
    /// # Safety
    /// `A` has the layout of the kernel's `Args`, and with `grid` they keep it inside live tensors.
    #[inline]
    pub unsafe fn launch<const N: usize, A>(
        &self,
        kernel: &Kernel<N>,
        values: [i32; N],
        grid: Grid,
        arguments: &A,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.start(kernel, values, grid, arguments, false) }
    }

    /// As [`launch`](Self::launch). From sm_90 on, it starts while the kernel before it is still
    /// ending, which saved 1.2 µs a launch on an H200.
    ///
    /// # Safety
    /// Also, the kernel starts with `await_earlier_kernels()`.
    #[inline]
    pub unsafe fn launch_early<const N: usize, A>(
        &self,
        kernel: &Kernel<N>,
        values: [i32; N],
        grid: Grid,
        arguments: &A,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.start(kernel, values, grid, arguments, self.can_start_early()) }
    }

    #[inline]
    fn can_start_early(&self) -> bool {
        self.device().sm_number() >= Some(90)
    }

    /// The kernel of `kernels/NAME.cu`, with `code` after it.
    pub fn generated(
        &self,
        name: &str,
        constants: &Constants,
        argument_bytes: usize,
        code: &str,
    ) -> Result<Handle> {
        let key = format!("{name} {constants:?} {code}");
        let mut generated = lock(&self.gpu.kernels.generated);
        if let Some(&function) = generated.get(&key) {
            return Ok(function);
        }
        let code = format!("#line 1 \"generated\"\n{code}");
        let function = self.load(name, constants, argument_bytes, &code).inspect_err(note)?;
        generated.insert(key, function);
        Ok(function)
    }

    /// # Safety
    /// As for [`launch_early`](Self::launch_early), with the words of the kernel's `Args`.
    #[inline]
    pub unsafe fn launch_generated(
        &self,
        function: Handle,
        grid: Grid,
        words: &[u64],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.send(function, grid, words.as_ptr().cast(), self.can_start_early()) }
    }

    #[inline]
    unsafe fn start<const N: usize, A>(
        &self,
        kernel: &Kernel<N>,
        values: [i32; N],
        grid: Grid,
        arguments: &A,
        is_early: bool,
    ) -> Result<()> {
        if grid.blocks.contains(&0) {
            return Ok(());
        }
        let mut variant = Variant { name: kernel.name, values: [0; MOST_CONSTANTS] };
        variant.values[..N].copy_from_slice(&values);
        let function = self.function(variant, &kernel.constants, size_of::<A>(), grid)?;
        // SAFETY: the caller's promise.
        unsafe { self.send(function, grid, std::ptr::from_ref(arguments).cast(), is_early) }
    }

    #[inline]
    unsafe fn send(
        &self,
        function: Handle,
        grid: Grid,
        arguments: *const c_void,
        is_early: bool,
    ) -> Result<()> {
        let narrow = |count| u32::try_from(count).expect("a grid fits 32 bits");
        let [x, y, z] = grid.blocks.map(narrow);
        let (threads, shared) = (narrow(grid.threads), narrow(grid.shared_bytes));
        let mut list = [arguments];
        let (stream, list, extra) = (self.launch_stream(), list.as_mut_ptr(), std::ptr::null_mut());
        // SAFETY: the caller's promise. The driver copies the arguments.
        unsafe {
            let (driver, blocks) = (self.gpu.driver, [x, y, z]);
            let launch =
                Launch { function, blocks, threads, shared_bytes: shared, stream, arguments: list };
            let started = is_early.then(|| driver.platform.launch_early(&launch)).flatten();
            let plain = driver.table.launch;
            let status = started.unwrap_or_else(|| {
                plain(function, x, y, z, threads, 1, 1, shared, stream, list, extra)
            });
            let launched = driver.check(status, "launching a kernel");
            observed(self.gpu, |it| match launched {
                Ok(()) => it.note_launch(&launch, is_early),
                Err(_) => it.spoil("a launch failed"),
            });
            launched
        }
    }

    fn function(
        &self,
        variant: Variant,
        names: &[&str],
        bytes: usize,
        grid: Grid,
    ) -> Result<Handle> {
        let Kernels { loaded, loading, .. } = &self.gpu.kernels;
        let find = || lock(loaded).get(&variant).copied();
        if let Some((function, _)) = find().filter(|found| grid.shared_bytes <= found.1) {
            return Ok(function);
        }
        let mut failures = lock(loading);
        let (function, allowed) = match find() {
            Some(found) => found,
            None => {
                let tries = match failures.get(&variant) {
                    Some((MOST_TRIES, error)) => return Err(error.clone()),
                    earlier => earlier.map_or(0, |failure| failure.0),
                };
                let constants: Vec<_> = names.iter().copied().zip(variant.values).collect();
                let function =
                    self.load(variant.name, &constants, bytes, "").inspect_err(|error| {
                        note(error);
                        if error.kind() == ErrorKind::Device {
                            failures.insert(variant, (tries + 1, error.clone()));
                        }
                    })?;
                (function, PLAIN_SHARED_BYTES)
            }
        };
        if grid.shared_bytes > allowed {
            self.gpu.driver.platform.allow_shared(self.gpu.driver, function, grid.shared_bytes)?;
        }
        lock(loaded).insert(variant, (function, allowed.max(grid.shared_bytes)));
        Ok(function)
    }

    #[cold]
    fn load(&self, name: &str, constants: &Constants, bytes: usize, code: &str) -> Result<Handle> {
        let text = &(source::assemble(self.device(), name, bytes, constants) + code);
        let compiler = &self.gpu.compiler;
        // The options name the architecture.
        let entry = disk_cache::Entry::new(
            "kernels",
            &[&compiler.identity, &compiler.options.join(" "), text],
        );
        if let Some(function) = entry.load().and_then(|code| self.load_code(name, code).ok()) {
            return Ok(function);
        }
        env::note(format_args!("gpu: compiling {name} {constants:?}"));
        let code = compiler.compile(name, text)?;
        entry.store(&code);
        self.load_code(name, code)
    }

    fn load_code(&self, name: &str, code: Vec<u8>) -> Result<Handle> {
        let entry = CString::new(source::entry(name)).expect("our own names have no NUL");
        let (driver, mut module, mut function) = (self.gpu.driver, Handle::NULL, Handle::NULL);
        // SAFETY: the code is the compiler's own output, and each call writes one handle.
        unsafe {
            call!(driver, load_module(&mut module, code.as_ptr()), "loading a kernel")?;
            call!(
                driver,
                module_function(&mut function, module, entry.as_ptr()),
                "loading a kernel"
            )?;
        }
        // Modules are kept for good, and HIP may read one's code again when it first runs.
        std::mem::forget(code);
        Ok(function)
    }
}
