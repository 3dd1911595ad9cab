//! Trying a vendor's code that may end the process, in a child process.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The child's last output if it got through. Its status may go to a handler of the host's.
const SURVIVED: &[u8] = b"\0survived";
/// It may wait for a lock that another thread held at the fork.
const SECONDS: u32 = 60;

/// Fails with the start of what the child printed, unless `work` returned.
pub fn in_child(work: impl FnOnce()) -> Result<(), String> {
    let output = output_of(work).map_err(|why| format!("or may: no trial could start, {why}"))?;
    let words = String::from_utf8_lossy(&output);
    match output.ends_with(SURVIVED) {
        true => Ok(()),
        false => Err(words.lines().next().unwrap_or("it says nothing").into()),
    }
}

fn output_of(work: impl FnOnce()) -> io::Result<Vec<u8>> {
    let (mut ours, mut theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    // SAFETY: the child never returns from here.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: this is the child, which has one thread.
        unsafe { leave_the_host(&theirs) };
        if catch_unwind(AssertUnwindSafe(work)).is_ok() {
            _ = theirs.write_all(SURVIVED);
        }
        end();
    }
    if child < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it writes nothing. It returns only once the child has ended, whoever reaps it.
    while unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) } < 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
    let mut output = Vec::new();
    // It stops with an error at the end of what there is.
    _ = ours.read_to_end(&mut output);
    Ok(output)
}

extern "C" fn end() {
    // SAFETY: only the child calls it.
    unsafe { libc::_exit(0) }
}

/// Keeps the child from the host's output, exit handlers and crash handlers, and from dumping core.
///
/// # Safety
/// This is a forked child.
unsafe fn leave_the_host(output: &UnixStream) {
    // SAFETY: the caller's promise, and each call reads only its arguments.
    unsafe {
        libc::dup2(output.as_raw_fd(), libc::STDOUT_FILENO);
        libc::dup2(output.as_raw_fd(), libc::STDERR_FILENO);
        libc::atexit(end);
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        for signal in [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGALRM] {
            libc::signal(signal, end as *const () as libc::sighandler_t);
            libc::sigaddset(&mut signals, signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, std::ptr::null_mut());
        libc::alarm(SECONDS);
    }
}
