//! Checks the hook tables and converts them for `src/table` to embed, and builds the copy of the agent
//! that the executable carries.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[allow(dead_code)]
#[path = "src/table"]
mod table {
    pub mod row;

    mod parse;

    pub fn check(file: &str, text: &str) -> Result<(), impl std::fmt::Display> {
        parse::parse(file, text).map(drop)
    }
}

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    embed_tables(&out);
    // The JVM may close the agent, whose stubs, threads and exit handler must outlive that.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    wrap_malloc();
    embed_agent(&out);
}

/// Whether this package is what the user asked Cargo for, and not a dependency of it.
const IS_PRIMARY: bool = option_env!("CARGO_PRIMARY_PACKAGE").is_some();

/// `cargo install` keeps only executables, so a release build of `hookspot` has the agent inside.
/// Cargo has no stable way to name another target's output, hence a build of its own.
fn embed_agent(out: &Path) {
    println!("cargo::rerun-if-env-changed=HOOKSPOT_EMBED_AGENT");
    let variable = |name| env::var(name).expect("cargo sets it");
    let wanted = match env::var("HOOKSPOT_EMBED_AGENT").as_deref() {
        Ok("true") => true,
        Ok("false") => false,
        Ok(other) => panic!("HOOKSPOT_EMBED_AGENT is `true` or `false`, not {other:?}"),
        Err(_) => variable("PROFILE") == "release",
    };
    let mut agent = Vec::new();
    // The inner build is without `cli`, so it goes no deeper.
    if wanted && IS_PRIMARY && cfg!(feature = "cli") {
        for input in ["src", "asm", "Cargo.toml", "Cargo.lock"] {
            println!("cargo::rerun-if-changed={input}");
        }
        let (target, folder) = (variable("TARGET"), out.join("agent"));
        let status = Command::new(variable("CARGO"))
            .args(["rustc", "--lib", "--crate-type=cdylib", "--no-default-features", "--locked"])
            .args(["--profile=agent", "--target", &target, "--target-dir"])
            .arg(&folder)
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .status();
        assert!(status.expect("cargo runs").success(), "the agent did not build");
        agent = fs::read(folder.join(target).join("agent/libhookspot.so")).expect("it was built");
    }
    fs::write(out.join("libhookspot.so"), agent).expect("OUT_DIR is writable");
}

/// Sends the agent's allocations through `src/agent/malloc.rs`.
fn wrap_malloc() {
    println!("cargo::rustc-check-cfg=cfg(wrapped_malloc)");
    // Cargo would pass these arguments on to any shared library that depends on this crate.
    if IS_PRIMARY {
        println!("cargo::rustc-cfg=wrapped_malloc");
        for function in ["malloc", "calloc", "posix_memalign", "realloc", "free"] {
            println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap={function}");
        }
    }
}

fn embed_tables(out: &Path) {
    println!("cargo::rerun-if-changed=hooktables");
    let folder = fs::read_dir("hooktables").expect("hooktables/ is readable");
    let mut paths: Vec<_> = folder.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort();

    let mut tables = Vec::new();
    for path in paths {
        let file = path.display().to_string();
        let text = fs::read_to_string(&path).expect("a hook table is text");
        match table::check(&file, &text) {
            Ok(()) => tables.push(text.parse::<toml::Table>().expect("it has been checked")),
            Err(error) => println!("cargo::error={error}"),
        }
    }
    let json = serde_json::to_string(&tables).expect("a table has only what JSON has");
    fs::write(out.join("hooktables.json"), json).expect("OUT_DIR is writable");
}
