//! Assertions on failures, processes of a test's own, scratch files and Python.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use tenon::ffi::{DType, ErrorKind};

use crate::common::abi::{Result, Tensor, cpu};
use crate::common::number::Number;

/// Asserts that a call failed with `kind`, and that its message has `words`.
#[track_caller]
pub fn fails<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let Err(error) = result else { panic!("the call should fail with {kind:?}: {words}") };
    let is_right = error.status == kind as i32 && error.message.contains(words);
    assert!(is_right, "{error:?} should be {kind:?}, and say {words:?}");
}

/// f32 values that count from 0.
pub fn floats(shape: &[usize]) -> Tensor {
    cpu().counting(DType::F32, shape)
}

pub fn weak_integer(value: i64) -> Tensor {
    Tensor::weak(DType::I64, Number::Integer(value.into()))
}

pub fn weak_float(value: f64) -> Tensor {
    Tensor::weak(DType::F64, Number::Real(value))
}

fn test_name() -> String {
    thread::current().name().expect("the harness names a test's thread").into()
}

/// Runs `body` in a new process with only these `TENON_` settings, and gives its standard error.
/// That process runs the calling test again, skipping each call of this that has other settings,
/// and gets `None` from them all.
pub fn alone(settings: &[(&str, &str)], body: impl FnOnce()) -> Option<String> {
    const MARK: &str = "TENON_TEST_ALONE";
    const FINISHED: &str = "the body ran to its end";
    let mark = format!("{settings:?}");
    if let Ok(wanted) = env::var(MARK) {
        if wanted == mark {
            body();
            println!("{FINISHED}");
        }
        return None;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    for name in ["TENON_CPU", "TENON_THREADS", "TENON_LOG"] {
        child.env_remove(name);
    }
    child.args(["--exact", "--nocapture", &test_name()]).env(MARK, &mark);
    let output = child.envs(settings.iter().copied()).output().unwrap();
    let [said, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success() && said.contains(FINISHED), "with {mark}:\n{said}\n{errors}");
    Some(errors.into())
}

/// An empty folder for one test, removed afterwards.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new() -> Self {
        let name = format!("{}-{}", test_name().replace("::", "-"), std::process::id());
        let parent =
            env::var_os("TENON_TEST_SCRATCH").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
        let folder = Path::new(&parent).join(name);
        fs::create_dir_all(&folder).unwrap();
        Self(folder)
    }

    pub fn file(&self, name: &str, content: &[u8]) -> PathBuf {
        let path = self.0.join(name);
        fs::write(&path, content).unwrap();
        path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

/// Runs a script from `tests/python`.
pub fn python(script: &str, arguments: &[&OsStr]) {
    let interpreter = env::var_os("TENON_TEST_PYTHON").expect(
        "TENON_TEST_PYTHON is unset: run `make test`, which sets up Python and its packages",
    );
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/python").join(script);
    let output = Command::new(interpreter).arg(script).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
