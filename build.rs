//! Checks the hook tables and lists them for `src/table` to embed.

use std::path::{Path, PathBuf};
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
}

/// Sends the agent's allocations through `src/agent/malloc.rs`.
fn wrap_malloc() {
    println!("cargo::rustc-check-cfg=cfg(wrapped_malloc)");
    // Cargo would pass these arguments on to any shared library that depends on this crate.
    if option_env!("CARGO_PRIMARY_PACKAGE").is_some() {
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
        if let Err(error) = table::check(&file, &text) {
            println!("cargo::error={error}");
        }
        tables.push((file, text));
    }
    fs::write(out.join("hooktables.rs"), format!("&{tables:?}")).expect("OUT_DIR is writable");
}
