//! A process loads its drivers once, so each test runs itself again in the setting that it wants.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::{env, thread};

use crate::common::abi::Backend;

const MARK: &str = "TENON_TEST_CHILD";
const FINISHED: &str = "the body ran to its end";

/// The whole environment of a child.
#[derive(Clone)]
pub struct Machine(BTreeMap<OsString, OsString>);

/// In a child that a [`Machine`] started, runs `body` and says so. The test should then return.
pub fn as_child(body: impl FnOnce()) -> bool {
    let is_child = env::var_os(MARK).is_some();
    if is_child {
        body();
        println!("{FINISHED}");
    }
    is_child
}

/// A child's GPU.
pub fn gpu() -> Backend {
    Backend::open(&env::var("TENON_TEST_BACKEND").unwrap()).unwrap()
}

pub fn on_any_gpu(body: impl FnOnce(Backend)) {
    if !as_child(|| body(gpu())) {
        Machine::any_gpu().run();
    }
}

pub fn on_the_stand_in(body: impl FnOnce(Backend)) {
    if !as_child(|| body(gpu())) {
        Machine::stand_in().run();
    }
}

impl Machine {
    /// The environment in which one of the scripts beside this file runs a command.
    fn of_script(script: &str, argument: &str) -> Result<Self, String> {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gpu").join(script);
        let mut command = Command::new(script);
        for name in
            ["TENON_TEST_BACKEND", "TENON_LOG", "TENON_GPU", "TENON_GPU_POOL", "TENON_GPU_GRAPHS"]
        {
            command.env_remove(name);
        }
        let output = command.args([argument, "env", "-0"]).output().unwrap();
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let settings = output.stdout.split(|&byte| byte == 0).filter_map(|setting| {
            let (name, value) = setting.split_at(setting.iter().position(|&byte| byte == b'=')?);
            Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
        });
        Ok(Self(settings.collect()))
    }

    pub fn stand_in() -> Self {
        static MACHINE: OnceLock<Machine> = OnceLock::new();
        MACHINE.get_or_init(|| Self::of_script("with-stand-in.sh", "64").unwrap()).clone()
    }

    pub fn any_gpu() -> Self {
        match env::var_os("TENON_TEST_BACKEND") {
            Some(_) => Self(env::vars_os().collect()),
            None => Self::stand_in(),
        }
    }

    /// A real compiler over a driver that runs nothing. The name of a test that uses it has
    /// `real_compilers`, by which `scripts/test.sh` leaves it out where they are missing.
    pub fn compiler(architecture: &str) -> Self {
        let test = thread::current();
        assert!(test.name().unwrap().contains("real_compilers"));
        Self::of_script("with-compiler.sh", architecture).unwrap()
    }

    /// One of the doubles' folders, and nothing else that leads to a vendor's library.
    pub fn with_only(folder: &str) -> Self {
        let fibers: PathBuf =
            env::split_paths(Self::stand_in().setting("LD_LIBRARY_PATH")).next().unwrap();
        Self(BTreeMap::new()).with("LD_LIBRARY_PATH", fibers.with_file_name(folder))
    }

    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn setting(&self, name: &str) -> &OsStr {
        &self.0[OsStr::new(name)]
    }

    pub fn start(&self) -> Running {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "--nocapture", "--include-ignored"]);
        command.arg(thread::current().name().unwrap());
        command.env_clear().envs(&self.0).env(MARK, "1");
        Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Runs the calling test in a child, which must pass. Gives its standard error.
    pub fn run(&self) -> String {
        self.start().finish()
    }
}

pub struct Running(Child);

impl Running {
    pub fn finish(self) -> String {
        let output = self.0.wait_with_output().unwrap();
        let [said, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        let has_passed = output.status.success() && said.contains(FINISHED);
        assert!(has_passed, "{}\n{said}\n{errors}", output.status);
        errors.into()
    }
}

/// The kernel of each compile that `TENON_LOG` reports.
pub fn compiled(log: &str) -> Vec<&str> {
    let reports = log.lines().filter_map(|line| line.strip_prefix("tenon: gpu: compiling "));
    reports.map(|report| report.split(' ').next().unwrap()).collect()
}
