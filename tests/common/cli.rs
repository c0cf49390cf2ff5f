//! The freshly built `hookspot`, and other programs that run to their end.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::{deadline, emulated};

/// What a program left behind.
#[derive(Debug)]
pub struct Output {
    /// The command, for messages.
    pub what: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn success(&self) -> &str {
        assert!(self.status.success(), "{self}");
        &self.stdout
    }

    /// The standard error of a program that must have failed, and not by a signal or panic.
    #[track_caller]
    pub fn failure(&self) -> &str {
        assert!(matches!(self.status.code(), Some(1..=100)), "expected a failure: {self}");
        &self.stderr
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(self.success()).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    /// The lines in which the agent or the command complains.
    pub fn complaints(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.starts_with("hookspot: ")).collect()
    }

    /// Checks that the program succeeded, and that no probe turned itself off.
    #[track_caller]
    pub fn assert_quiet(&self) {
        assert!(self.status.success() && self.complaints().is_empty(), "{self}");
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { what, status, stdout, stderr } = self;
        write!(f, "{what}\n{status}\n--- stdout\n{stdout:.6000}\n--- stderr\n{stderr:.6000}")
    }
}

fn executable() -> PathBuf {
    let other = emulated().map(|folder| folder.join("hookspot")).filter(|it| it.exists());
    other.unwrap_or(env!("CARGO_BIN_EXE_hookspot").into())
}

/// The library that was built with this test. Only the copy in `deps` is sure to be fresh.
pub fn agent_path() -> PathBuf {
    let built = Path::new(env!("CARGO_BIN_EXE_hookspot")).parent().unwrap();
    emulated().as_deref().unwrap_or(built).join("deps/libhookspot.so")
}

pub fn hookspot_command() -> Command {
    Command::new(executable())
}

/// Runs `hookspot` to its end.
pub fn hookspot(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Output {
    run(hookspot_command().args(args))
}

/// Runs a command to its end, or kills it at the deadline.
pub fn run(command: &mut Command) -> Output {
    let what = format!("{command:?}");
    let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
    let mut child = command.stdin(Stdio::null()).spawn().unwrap_or_else(|e| panic!("{what}: {e}"));
    let status = wait(&mut child, deadline());
    Output { what, status, stdout: text(stdout), stderr: text(stderr) }
}

/// Waits for a child, and kills it when `deadline` has passed.
pub(super) fn wait(child: &mut Child, deadline: Duration) -> ExitStatus {
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if start.elapsed() > deadline {
            eprintln!("process {} has hung, and is killed", child.id());
            child.kill().unwrap();
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    child.wait().unwrap()
}

fn text(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into()
}
