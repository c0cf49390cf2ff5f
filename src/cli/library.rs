//! Where the agent's library is.

use std::path::PathBuf;

use anyhow::{Context, Result};

const NAME: &str = "libhookspot.so";

/// The absolute path of the `libhookspot.so` that belongs to this executable.
pub fn path() -> Result<PathBuf> {
    let executable = std::env::current_exe().context("cannot find the hookspot executable")?;
    let folder = executable.parent().unwrap_or(&executable);
    // In Cargo's target directory, `cargo run` and `cargo test` refresh only the copy in `deps`.
    let places = [folder.join("deps").join(NAME), folder.join(NAME)];
    places.into_iter().find(|path| path.is_file()).with_context(|| {
        format!("{NAME} is missing from {}; keep it beside the executable", folder.display())
    })
}
