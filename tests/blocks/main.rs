//! Native blocks and their Java owners: the walk of `malloc`'s heap, the graph's lists, and the join.

#[path = "../common/mod.rs"]
mod common;

mod format;
mod freed;
mod planted;
mod walk;

use std::path::{Path, PathBuf};

use serde_json::Value;

/// The answer of `why` for a JVM or a file.
fn why(target: &str) -> Value {
    common::hookspot(["why", target, "--json", "--top", "30", "--allow-pause"]).json()
}

/// The first of a list in the answer whose `field` is `value`.
#[track_caller]
fn row<'a>(answer: &'a Value, list: &str, [field, value]: [&str; 2]) -> &'a Value {
    let found = answer[list].as_array().unwrap().iter().find(|it| it[field] == value);
    found.unwrap_or_else(|| panic!("no {field} is {value}: {:#}", answer[list]))
}

fn native_bytes(row: &Value) -> u64 {
    row["native_bytes"].as_u64().unwrap()
}

/// Files that Debian installs, unless one is missing.
fn installed<const N: usize>(paths: [&str; N]) -> Option<[PathBuf; N]> {
    if let Some(missing) = paths.iter().find(|path| !Path::new(path).exists()) {
        common::skip(&format!("{missing} is missing; see .ci/run for its package"));
        return None;
    }
    Some(paths.map(PathBuf::from))
}
