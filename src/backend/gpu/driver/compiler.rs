//! hiprtc or NVRTC, which have the same interface.

use std::ffi::{CString, c_char, c_int};
use std::ptr::null;

use super::{Handle, Status, text_in, trial};
use crate::error::{Result, ensure, error};
use crate::sys::library::Library;
use crate::sys::{disk_cache, signals};

type Names = *const *const c_char;

/// How to get one of a program's outputs.
struct Output {
    size: unsafe extern "C" fn(Handle, *mut usize) -> Status,
    get: unsafe extern "C" fn(Handle, *mut u8) -> Status,
}

pub struct Compiler {
    create: unsafe extern "C" fn(
        *mut Handle,
        *const c_char,
        *const c_char,
        c_int,
        Names,
        Names,
    ) -> Status,
    compile: unsafe extern "C" fn(Handle, c_int, Names) -> Status,
    destroy: unsafe extern "C" fn(*mut Handle) -> Status,
    log: Output,
    code: Output,
    pub version: (c_int, c_int),
    /// Tells it from every other compiler, in the key of a cached kernel.
    pub identity: String,
    pub options: Vec<String>,
}

/// Both compilers recurse deeply, and a host's thread may have little stack.
const STACK_BYTES: usize = 32 << 20;
/// The start of a failed compile's log goes into the error.
const LOG_BYTES: usize = 1500;

impl Compiler {
    /// `prefix` starts every function's name, and `code` is what it calls a device's binary.
    pub fn load(
        library: &Library,
        prefix: &str,
        code: &str,
        options: Vec<String>,
    ) -> std::result::Result<Self, String> {
        // SAFETY: these are the types that both vendors document.
        unsafe {
            let output = |name| -> std::result::Result<_, String> {
                Ok(Output {
                    size: library.function(&format!("{prefix}Get{name}Size"))?,
                    get: library.function(&format!("{prefix}Get{name}"))?,
                })
            };
            let ask_version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status =
                library.function(&format!("{prefix}Version"))?;
            let mut version = (0, 0);
            ask_version(&mut version.0, &mut version.1);
            let file = library.file_of(&format!("{prefix}Version"));
            Ok(Self {
                create: library.function(&format!("{prefix}CreateProgram"))?,
                compile: library.function(&format!("{prefix}CompileProgram"))?,
                destroy: library.function(&format!("{prefix}DestroyProgram"))?,
                log: output("ProgramLog")?,
                code: output(code)?,
                version,
                // The file's own name has the patch level, which the version lacks.
                identity: format!("{prefix} {version:?} {}", file.display()),
                options,
            })
        }
    }

    /// The device's binary for a self-contained source.
    pub fn compile(&self, name: &str, source: &str) -> Result<Vec<u8>> {
        Self::on_large_stack(name, || self.compile_here(name, source))
    }

    /// Compiles in a child process. If that ends it, the error is its last words.
    pub fn survives(&self) -> std::result::Result<(), String> {
        let entry = disk_cache::Entry::new("compilers", &[&self.identity]);
        if entry.load().is_some() {
            return Ok(());
        }
        let compile =
            || drop(self.compile_here("trial", "extern \"C\" __global__ void trial() {}"));
        let tried = Self::on_large_stack("a trial", || Ok(trial::in_child(compile)));
        tried.map_err(|error| error.message().to_owned())??;
        entry.store(b"it compiles");
        Ok(())
    }

    fn on_large_stack<T: Send>(
        name: &str,
        compile: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        std::thread::scope(|scope| {
            let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
            match signals::blocked(|| builder.spawn_scoped(scope, compile)) {
                Ok(thread) => {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                }
                Err(why) => {
                    Err(error!(Memory, "no thread could be started to compile {name}: {why}"))
                }
            }
        })
    }

    fn compile_here(&self, name: &str, source: &str) -> Result<Vec<u8>> {
        let c_text = |text: &str| CString::new(text).expect("our own text has no NUL");
        let (source, file) = (c_text(source), c_text(&format!("{name}.cu")));
        let options: Vec<_> = self.options.iter().map(|option| c_text(option)).collect();
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut program = Handle::NULL;
        // SAFETY: the strings outlive the program, which is destroyed once.
        unsafe {
            let status =
                (self.create)(&mut program, source.as_ptr(), file.as_ptr(), 0, null(), null());
            ensure!(status == 0, Device, "the compiler failed to start on {name}: error {status}");
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let code = if status == 0 { self.code.of(program) } else { None };
            let outcome = code.ok_or_else(|| {
                let log = text_in(&self.log.of(program).unwrap_or_default());
                let log = &log[..log.floor_char_boundary(LOG_BYTES)];
                error!(Device, "the kernel {name} failed to compile (error {status}): {log}")
            });
            (self.destroy)(&mut program);
            outcome
        }
    }
}

impl Output {
    /// # Safety
    /// The program is live.
    unsafe fn of(&self, program: Handle) -> Option<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the buffer has the size that the compiler asks for.
        unsafe {
            ((self.size)(program, &mut size) == 0 && size > 0).then_some(())?;
            let mut bytes = vec![0; size];
            ((self.get)(program, bytes.as_mut_ptr()) == 0).then_some(bytes)
        }
    }
}
