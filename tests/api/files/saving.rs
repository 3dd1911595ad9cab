//! Saving: what is refused, and that an old file is never lost.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::ptr::null;

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::*;
use tenon::ffi::{FileFormat, TENON_FILE_MAP, tenon_save_options};

use super::{File, LARGE, Value, c_path, long_vector};
use crate::common::abi::{Result, Tensor, c_text, cpu};
use crate::support::{Scratch, alone, fails, floats};

pub fn save(
    path: &Path,
    format: Option<FileFormat>,
    tensors: &[(&str, &Tensor)],
    metadata: &[(&str, &Value)],
) -> Result<()> {
    let all = tensors.iter().map(|(name, x)| (name, x.0));
    let all = all.chain(metadata.iter().map(|(key, value)| (key, value.0)));
    let (texts, handles): (Vec<_>, Vec<_>) = all.map(|(name, it)| (c_text(name), it)).unzip();
    let (names, count): (Vec<_>, _) = (texts.iter().map(|it| it.as_ptr()).collect(), tensors.len());
    let options = tenon_save_options {
        keys: names[count..].as_ptr(),
        values: handles[count..].as_ptr(),
        key_count: metadata.len(),
        ..sized!(tenon_save_options)
    };
    let (path, format) = (c_path(path), format.map_or(0, |format| format as i32));
    call!(tenon_save(path.as_ptr(), format, names.as_ptr(), handles.as_ptr(), count, &options))
}

pub fn set_limit(resource: i32, most: u64) {
    let limit = libc::rlimit { rlim_cur: most, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a live struct.
    assert_eq!(unsafe { libc::setrlimit(resource as _, &limit) }, 0);
}

fn files_in(scratch: &Scratch) -> usize {
    fs::read_dir(&scratch.0).unwrap().count()
}

#[test]
fn what_a_format_cannot_hold_is_refused() {
    let scratch = Scratch::new();
    let (x, number) = (floats(&[32]), Value::of_tensor(&cpu().tensor(U32, &[], &[24.0])).unwrap());
    let to = |name: &str, tensors: &[_], metadata: &[_]| {
        save(&scratch.0.join(name), None, tensors, metadata)
    };
    let [q4_0, u8, bf16] = [Q4_0, U8, Bf16].map(|dtype| x.cast(dtype).unwrap());
    fails(to("x.safetensors", &[("w", &q4_0)], &[]), Dtype, "\"w\", since safetensors has no q4_0");
    fails(to("x.GGUF", &[("w", &u8)], &[]), Dtype, "GGUF has no u8");
    fails(to("x.npy", &[("w", &bf16)], &[]), Dtype, ".npy has no bf16");
    fails(to("x.npy", &[("a", &x), ("b", &x)], &[]), Argument, ".npy holds one");
    fails(to("x.npy", &[("", &x)], &[("k", &number)]), Argument, ".npy holds none");
    fails(to("x.npz", &[("a", &x)], &[]), Unsupported, "only reads");
    fails(to("x.bin", &[("a", &x)], &[]), Argument, "so give a format");
    fails(to("x.gguf", &[("a", &x), ("a", &x)], &[]), Argument, "\"a\" twice");
    fails(to("x.gguf", &[], &[("k", &number), ("k", &number)]), Argument, "\"k\" twice");
    fails(to("x.gguf", &[], &[("general.alignment", &number)]), Argument, "a power of two");
    fails(to("x.safetensors", &[("__metadata__", &x)], &[]), Argument, "reserves");
    fails(to("x.safetensors", &[], &[("k", &number)]), Dtype, "is UTF-8 text");
    let bytes = Value::of_text(b"\xff");
    fails(to("x.safetensors", &[], &[("k", &bytes)]), Dtype, "is UTF-8 text");
    fails(to("absent/x.npy", &[("", &x)], &[]), Io, "can't be written: No such file");
    fails(save(&scratch.0, Some(FileFormat::Npy), &[("", &x)], &[]), Io, "it is a folder");

    let path = c_path(&scratch.0.join("x.npy"));
    let raw = |format, handles: &[u64]| {
        call!(tenon_save(path.as_ptr(), format, null(), handles.as_ptr(), handles.len(), null()))
    };
    fails(raw(9, &[x.0]), Argument, "format is 9");
    fails(raw(0, &[x.0, x.0]), Argument, "names is NULL");
    fails(raw(0, &[0]), Handle, "tensors[0] is 0x0");
    assert_eq!(files_in(&scratch), 0);
    raw(0, &[x.0]).unwrap();
    assert_eq!(files_in(&scratch), 1);
}

#[test]
fn a_file_can_be_saved_over_the_one_that_its_tensors_are_mapped_from() {
    let (scratch, x) = (Scratch::new(), long_vector(LARGE));
    let path = scratch.0.join("x.gguf");
    save(&path, None, &[("x", &x)], &[]).unwrap();
    let old = File::open_with(&path, TENON_FILE_MAP, 0).unwrap();
    let mapped = old.tensor("x").unwrap();
    save(&path, None, &[("first", &floats(&[99])), ("x", &mapped)], &[]).unwrap();
    for again in [mapped, old.tensor("x").unwrap(), File::open(&path).unwrap().tensor("x").unwrap()]
    {
        assert!(again.read().unwrap() == x.read().unwrap());
    }
}

#[test]
fn a_save_keeps_links_and_permissions_and_spares_what_is_no_file() {
    let scratch = Scratch::new();
    let (target, link) = (scratch.file("target", b"old"), scratch.0.join("link.npy"));
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("target", &link).unwrap();
    save(&link, None, &[("", &floats(&[2]))], &[]).unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(File::open(&target).unwrap().tensor("").unwrap().values(), [0.0, 1.0]);

    fs::remove_file(&target).unwrap();
    save(&link, None, &[("", &floats(&[2]))], &[]).unwrap();
    assert!(link.is_symlink() && target.is_file());
    let circle = scratch.0.join("circle.npy");
    symlink(&circle, &circle).unwrap();
    fails(save(&circle, None, &[("", &floats(&[2]))], &[]), Io, "levels of symbolic links");

    if cfg!(target_os = "linux") {
        let nameless = fs::File::open(&target).unwrap();
        fs::remove_file(&target).unwrap();
        let path = format!("/proc/self/fd/{}", nameless.as_raw_fd());
        let saved = save(path.as_ref(), Some(FileFormat::Npy), &[("", &floats(&[2]))], &[]);
        fails(saved, Io, "can't be written");
    }

    let pipe = scratch.0.join("pipe.npy");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    fails(save(&pipe, None, &[("", &floats(&[2]))], &[]), Io, "not a regular file");
}

#[test]
#[cfg(target_os = "linux")]
fn a_save_keeps_extended_attributes() {
    let scratch = Scratch::new();
    let path = scratch.file("x.npy", b"old");
    let (file, name, mut found) = (c_path(&path), c"user.origin".as_ptr(), [0u8; 8]);
    // SAFETY: both names are C strings, and the value has that size.
    if unsafe { libc::setxattr(file.as_ptr(), name, b"mine".as_ptr().cast(), 4, 0) } != 0 {
        assert!(std::env::var_os("CI").is_none(), "CI must not skip: no extended attributes");
        return eprintln!("skipped: this file system has no extended attributes");
    }
    save(&path, None, &[("", &floats(&[2]))], &[]).unwrap();
    // SAFETY: as above.
    let size = unsafe { libc::getxattr(file.as_ptr(), name, found.as_mut_ptr().cast(), 8) };
    assert_eq!((size, &found[..4]), (4, &b"mine"[..]));
}

#[test]
fn a_full_disk_or_a_kill_leaves_the_old_file_whole() {
    alone(&[], || {
        let (scratch, x) = (Scratch::new(), long_vector(100_000));
        let path = scratch.file("x.safetensors", b"old");
        // Past this size a write raises a signal that kills, or fails if that is ignored.
        set_limit(libc::RLIMIT_FSIZE as _, 200_000);
        set_limit(libc::RLIMIT_CORE as _, 0);
        let mut status = 0;
        // SAFETY: the child only saves and exits, and no other thread of this process is at work.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::signal(libc::SIGXFSZ, libc::SIG_DFL);
                let _ = save(&path, None, &[("x", &x)], &[]);
                libc::_exit(0);
            }
            libc::waitpid(child, &mut status, 0);
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        }
        assert!(libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGXFSZ);
        let files = if cfg!(target_os = "linux") { 1 } else { 2 };
        assert_eq!((fs::read(&path).unwrap(), files_in(&scratch)), (b"old".into(), files));
        fails(save(&path, None, &[("x", &x)], &[]), Io, "can't be written: File too large");
        assert_eq!((fs::read(&path).unwrap(), files_in(&scratch)), (b"old".into(), files));
    });
}
