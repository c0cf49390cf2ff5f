//! Compiles and loads the small libraries that the tests of `symbols` and `patch` work on.
#![allow(dead_code)]

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use hookspot::symbols::Image;

/// Runs a program that must succeed, and returns what it printed.
pub fn run(program: impl AsRef<OsStr>, arguments: &[&dyn AsRef<OsStr>]) -> String {
    let mut command = Command::new(program);
    let output = command.args(arguments.iter().map(|it| it.as_ref())).output();
    let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Compiles `source`, a path from the package's root, with full RELRO.
pub fn compile(source: &str, library: PathBuf, flags: &[&str]) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    let mut arguments: Vec<&dyn AsRef<OsStr>> =
        vec![&"-shared", &"-fPIC", &"-O2", &"-Wl,-z,relro,-z,now", &source, &"-o", &library];
    arguments.extend(flags.iter().map(|flag| flag as &dyn AsRef<OsStr>));
    run(std::env::var_os("CXX").unwrap_or("g++".into()), &arguments);
    library
}

pub fn dlopen(library: &Path) -> *mut libc::c_void {
    let path = CString::new(library.as_os_str().as_bytes()).unwrap();
    // SAFETY: the libraries of the tests run nothing harmful when loaded.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) };
    assert!(!handle.is_null(), "cannot load {library:?}");
    handle
}

pub fn load(library: &Path) -> Image {
    dlopen(library);
    Image::loaded(library.to_str().unwrap()).unwrap()
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// As [`compile`], with the JNI and JVMTI headers of the JDK at `home`.
pub fn compile_for_jdk(source: &str, library: PathBuf, home: &Path) -> PathBuf {
    let flags = ["include", "include/linux"].map(|it| format!("-I{}", home.join(it).display()));
    compile(source, library, &[&flags[0], &flags[1]])
}
