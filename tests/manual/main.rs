//! The README and the manual: their commands work, their links lead somewhere, and the messages that
//! they quote exist.

#[path = "../common/mod.rs"]
mod common;

mod commands;
mod links;
mod messages;

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The files with this extension in a folder, and in those below it.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| if path.is_dir() { files(&path, extension) } else { vec![path] };
    paths
        .flat_map(below)
        .filter(|path| path.extension().is_some_and(|it| it == extension))
        .collect()
}

/// The lines of a page, each with the language of the code block that it is in, if it is in one.
fn lines(page: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    let mut block = None;
    page.lines().filter_map(move |line| {
        let Some(language) = line.trim_start().strip_prefix("```") else {
            return Some((block, line));
        };
        block = block.xor(Some(language));
        None
    })
}
