//! Finds the graphs that lie beside a recording.
//!
//! For `app.hks` they are `app.hkg`, of a nearly full heap or an error; `app.1.hkg`, `app.2.hkg` and so on
//! and `app.spike.hkg`, `app.spike1.hkg` and so on, of a hunt; and `app.g1.hkg`, `app.g2.hkg` and so on,
//! which are the agent's others.

use std::fs;
use std::path::{Path, PathBuf};

use hookspot::graph::{GraphFile, Head};
use hookspot::recording::Origin;

/// What the graph of a spike has in place of a number.
pub const SPIKE: &str = "spike";

/// A graph of the recording's JVM.
pub struct Found {
    pub path: PathBuf,
    pub file: GraphFile,
}

#[derive(Default)]
pub struct Beside {
    /// Oldest first.
    pub found: Vec<Found>,
    /// Why a file was not used.
    pub notes: Vec<String>,
}

/// Opens the graphs of the run that `origin` describes. Any other only leaves a note.
pub fn graphs(recording: &Path, origin: Option<&Origin>) -> Beside {
    let is_of_run = |head: &Head| {
        origin.is_some_and(|origin| head.pid == Some(origin.pid) && head.time_ms >= origin.start_ms)
    };
    let mut beside = Beside::default();
    for path in paths(recording) {
        let mut pass_over =
            |why| beside.notes.push(format!("{} is not used: {why}.", path.display()));
        match GraphFile::open(&path) {
            Ok(file) if is_of_run(&file.head) => beside.found.push(Found { path, file }),
            Ok(_) => pass_over("it is of another run".to_string()),
            Err(error) => pass_over(format!("{:#}", anyhow::Error::from(error))),
        }
    }
    beside.found.sort_by_key(|graph| graph.file.head.time_ms);
    beside
}

/// The files that are named like graphs of the recording.
pub fn paths(recording: &Path) -> Vec<PathBuf> {
    let only = recording.with_extension("hkg");
    let is_numbered = |path: &PathBuf| {
        let stem = Path::new(path.file_stem().unwrap_or_default());
        let number = stem.extension().and_then(|it| it.to_str());
        path.extension() == only.extension()
            && number.is_some_and(|it| {
                let digits = it.strip_prefix(SPIKE).or(it.strip_prefix('g')).unwrap_or(it);
                it == SPIKE || digits.parse::<u32>().is_ok()
            })
            && stem.file_stem() == only.file_stem()
    };
    let folder = only.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.file_name());
    let mut paths: Vec<_> = names.map(|it| only.with_file_name(it)).filter(is_numbered).collect();
    paths.sort();
    paths.push(only);
    paths.retain(|path| path.is_file());
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_this_recording_s_graphs_are_taken() {
        let folder = tempfile::tempdir().unwrap();
        let taken = ["app.2.hkg", "app.g1.hkg", "app.g12.hkg", "app.hkg"];
        let others = ["app.1.g1.hkg", "app.g.hkg", "app.g1.hks", "app.old.hkg", "apple.g1.hkg"];
        for name in taken.iter().chain(&others) {
            fs::write(folder.path().join(name), "").unwrap();
        }
        assert_eq!(paths(&folder.path().join("app.hks")), taken.map(|it| folder.path().join(it)));
    }
}
