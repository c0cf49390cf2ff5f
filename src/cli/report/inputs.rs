//! Opens what the user named: at most one recording and the graphs of its run, or any two graphs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hookspot::graph::Source;
use hookspot::recording::Recording;

use crate::cli::beside::{self, Beside, Found};
use crate::cli::graphs::{self, Contents, Input};
use crate::cli::output;
use crate::cli::select::Range;
use crate::cli::target::Target;

pub struct Inputs {
    pub recording: Option<Recording>,
    /// Those in range, oldest first. If none was named, they are the ones beside the recording.
    pub graphs: Beside,
    /// Of a pair that is not known to be of one run, the first. `graphs` then has only the second.
    pub baseline: Option<Found>,
}

impl Inputs {
    pub fn open(
        target: &Target,
        more: &[PathBuf],
        contents: Contents,
        range: &Range,
    ) -> Result<Self> {
        let first = target.path()?;
        let first = if first.is_dir() { in_folder(&first)? } else { first };
        let paths = [first].into_iter().chain(more.iter().cloned());
        let (named, recordings): (Vec<_>, Vec<_>) = paths.partition(|it| graphs::is_input(it));
        let open = |path: &PathBuf| Target::File(path.clone()).open();
        let mut opened = recordings.iter().map(open).collect::<Result<Vec<_>>>()?;
        if let [one, other, ..] = &recordings[..] {
            let (one, other) = (one.display(), other.display());
            bail!(
                "{one} and {other} are both recordings, and a report is of one; name one of them"
            );
        }
        let recording = opened.pop();
        let origin = recording.as_ref().and_then(Recording::origin);
        let Beside { mut found, notes } = match recordings.first() {
            Some(path) if named.is_empty() => beside::graphs(path, origin),
            _ => {
                let open =
                    |path: PathBuf| Ok(Found { file: graphs::open_with(&path, contents)?, path });
                Beside {
                    found: named.into_iter().map(open).collect::<Result<_>>()?,
                    notes: Vec::new(),
                }
            }
        };
        let times = range.times(recording.as_ref().map_or(&[], Recording::snapshots));
        found.retain(|graph| times.contains(&graph.file.head.time_ms));
        let pid = origin.map(|it| it.pid);
        let is_pair = recording.is_none()
            && found.len() == 2
            && (found[0].file.head.pid.is_none() || of_one_run(&found, pid).is_err());
        let baseline = is_pair.then(|| found.remove(0));
        of_one_run(&found, pid)?;
        found.sort_by_key(|graph| graph.file.head.time_ms);
        ensure!(recording.is_some() || !found.is_empty(), "no graph is in that range of times");
        Ok(Self { recording, graphs: Beside { found, notes }, baseline })
    }
}

/// The latest recording, or else the only heap dump.
fn in_folder(folder: &Path) -> Result<PathBuf> {
    let none = || format!("{} has no recording (.hks) to report on", folder.display());
    latest_recording(folder).map_or_else(|| Ok(Input::find(folder).with_context(none)?.path), Ok)
}

fn latest_recording(folder: &Path) -> Option<PathBuf> {
    let paths = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "hks"));
    let latest = paths.max_by_key(|path| path.metadata().and_then(|it| it.modified()).ok())?;
    output::warn(format_args!("reading {}, the latest recording there", latest.display()));
    Some(latest)
}

fn of_one_run(found: &[Found], mut pid: Option<u32>) -> Result<()> {
    let is_dump = |it: &Found| it.file.head.source == Source::Hprof;
    for graph @ Found { path, file } in found {
        pid = pid.or(file.head.pid);
        ensure!(
            file.head.pid.is_none_or(|it| Some(it) == pid),
            "{} is of another process than the other files; a report is of one run, or of two heaps alone",
            path.display()
        );
        ensure!(
            is_dump(graph) == is_dump(&found[0]),
            "a heap dump and a graph have different roots, and make no trend; name one kind, or two files alone"
        );
    }
    Ok(())
}
