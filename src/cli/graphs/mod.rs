//! Opens a file as a graph, be it one or a heap dump, in any of the forms that people have those in.

mod archive;
mod format;
mod gunzip;
mod input;
mod unpacked;
mod zstd;

use std::path::Path;

use anyhow::{Context, Result};
use hookspot::analysis::dominators::{self, Tree};
use hookspot::graph::GraphFile;

pub use self::format::{is_input, is_input_file};
pub use self::input::{Contents, Input};
use super::headroom;

/// A heap dump is converted to a temporary file that has no name, with `names` as for `--names`.
pub fn open(path: &Path, names: bool) -> Result<GraphFile> {
    open_with(path, Contents { names, hashes: false, sampled: None })
}

pub fn open_with(path: &Path, contents: Contents) -> Result<GraphFile> {
    let opened = Input::find(path).and_then(|input| input.graph(contents));
    opened.with_context(|| format!("cannot read {}", path.display()))
}

/// What is said of a file that was written with `--keys`.
pub const HAS_KEYS: &str =
    "With --keys the file has contents of objects, so think before you share it";

/// The advice when there is no memory for an analysis.
pub const ELSEWHERE: &str = "copy the file to a machine with more, and run the command there";

/// Stops with advice, before it allocates, if the memory cannot be spared.
pub fn dominators(file: &GraphFile) -> Result<Tree> {
    headroom::require(dominators::memory_needed(file), "the analysis", ELSEWHERE)?;
    Ok(Tree::build(file)?)
}
