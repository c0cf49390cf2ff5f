//! Real JVMs for tests and benchmarks.
//!
//! ```ignore
//! mod common;
//!
//! for jdk in common::lts() {
//!     let mut jvm = jdk.java("Planted").flag("-XX:+UseG1GC").agent("file=a.hks").start();
//!     jvm.expect("ready");
//!     jvm.ask("gc");
//!     let histogram = common::hookspot(["histo", &jvm.file("a.hks"), "--json"]).json();
//!     jvm.finish().assert_quiet();
//! }
//! ```
//!
//! A benchmark takes it with `#[path = "../tests/common/mod.rs"] mod common;`.

// Each test target uses its own part of this.
#![allow(dead_code, unused_imports)]

mod cgroup;
mod cli;
mod compile;
mod h2;
mod jdks;
mod jvm;
mod low_pause;
pub mod meter;
pub mod web_shop;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use cgroup::Cgroup;
pub use cli::{Output, agent_path, hookspot, hookspot_command, run};
pub use h2::{H2, Load, h2_jar};
pub use jdks::{Jdk, early_17, exactly, jdk, jdks, lts, releases, sample, with_newest};
pub use jvm::{Java, Jvm};
pub use low_pause::{LowPause, Mode};

/// How long anything may take, on a loaded machine.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// The same, or longer where the JVMs are emulated.
fn deadline() -> Duration {
    DEADLINE * if emulated().is_some() { 5 } else { 1 }
}

/// Waits until `check` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < deadline(), "timed out waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(200)),
        );
    }
}

/// Says that something cannot be tested here, past the test runner's capture. In CI it fails.
#[track_caller]
pub fn skip(why: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "CI must not skip this: {why}");
    note(why);
}

/// As [`skip`], for a part of a test that CI too may be unable to run.
pub fn note(why: &str) {
    let _ = writeln!(std::io::stderr(), "NOT TESTED: {why}");
}

/// The number in the environment variable `name`, or else `default`.
pub fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

/// Where `scripts/test-aarch64` has put the programs that are tested in place of this build's.
pub fn emulated() -> Option<PathBuf> {
    std::env::var_os("HOOKSPOT_EMULATED").map(PathBuf::from)
}

/// A program on `PATH`.
pub fn which(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Keeps other threads and processes out of `path` while the result lives.
fn lock(path: &Path) -> File {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = File::create(path.with_added_extension("lock")).unwrap();
    file.lock().unwrap();
    file
}

/// How many full GCs and failed evacuations a GC log has.
pub fn gc_failures(log: &str) -> usize {
    let marks =
        ["Full", "to-space", "To-space", "Evacuation Failure", "promotion failed", "mode failure"];
    log.lines().filter(|line| marks.iter().any(|it| line.contains(it))).count()
}

/// From JDK 18, the agent cannot mark the heap of Serial or Parallel with this flag, and so needs a full GC.
pub const NO_MARKING: &str = "-XX:GCCardSizeInBytes=1024";
