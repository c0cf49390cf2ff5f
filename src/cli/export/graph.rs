//! Exports of a graph or a heap dump.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hookspot::analysis::owners::Question;
use hookspot::graph::hprof::Export;
use hookspot::graph::{End, GraphFile, Id, Object};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cli::graphs::{Contents, HAS_KEYS, Input};
use crate::cli::headroom::{self, Disk};
use crate::cli::output;
use crate::cli::why::Analysis;

const PPROF_OWNERS: usize = 1000;

pub fn convert(dump: &Path, contents: Contents, to: &Path) -> Result<()> {
    let cannot = || format!("cannot convert {}", dump.display());
    let input = Input::find(dump).with_context(cannot)?;
    ensure!(!input.is_graph(), "{} is a graph already", dump.display());
    let to_memory = Disk::of(to).is_ok_and(|disk| disk.in_memory);
    save(&input.path.clone(), to, |out| {
        input.convert(contents, out, to_memory).with_context(cannot)
    })?;
    if contents.sampled.is_some() {
        output::warn(HAS_KEYS);
    }
    Ok(())
}

pub fn hprof(path: &Path, names: bool, to: &Path) -> Result<()> {
    let (path, graph) = open(path, names)?;
    let path = &*path;
    let End { bridges, links, notes, parts, values, unmarked, .. } = &graph.end;
    let tables = 200 * (graph.labels.len() + graph.roots.len()) as u64;
    let memory = 64 * (bridges + parts) + 160 * unmarked + 24 * values + 256 * links + tables;
    headroom::require(memory, "the export", "copy the file to a machine with more")?;
    let export = Export::new(&graph).with_context(|| format!("cannot read {}", path.display()))?;
    if to != Path::new("-") && (to.is_file() || !to.exists()) {
        let free = Disk::of(to)?.free + to.metadata().map_or(0, |old| old.len());
        ensure!(
            export.size() <= free,
            "the heap dump would take {}, and {} has room for {}; write it elsewhere, or through gzip",
            output::size(export.size()),
            to.display(),
            output::size(free)
        );
    }
    notes.iter().for_each(output::warn);
    if *bridges > 0 {
        output::warn(format_args!(
            "other tools will also count the objects that are newer than the snapshot: {}",
            output::count(*bridges)
        ));
    }
    save(path, to, |out| Ok(export.write(out)?))
}

pub fn pprof(path: &Path, names: bool, by_owner: bool, to: &Path) -> Result<()> {
    let (path, graph) = open(path, names)?;
    let (path, cannot) = (&*path, || format!("cannot analyse {}", path.display()));
    graph.end.notes.iter().for_each(output::warn);
    if !by_owner && !graph.samples.is_empty() {
        let objects = sampled_objects(&graph).with_context(cannot)?;
        return save(path, to, |out| super::pprof::write_samples(out, &graph, &objects));
    }
    let analysis = Analysis::new(graph).with_context(cannot)?;
    let answer = analysis.answer(&Question { top: PPROF_OWNERS, ..Question::default() });
    save(path, to, |out| super::pprof::write_owners(out, analysis.graph(), &answer))
}

/// With the file that it comes from, which the output must not replace.
fn open(path: &Path, names: bool) -> Result<(PathBuf, GraphFile)> {
    let contents = Contents { names, hashes: false, sampled: None };
    let opened = Input::find(path).and_then(|it| Ok((it.path.clone(), it.graph(contents)?)));
    opened.with_context(|| format!("cannot read {}", path.display()))
}

/// The objects that have samples, by their ids.
fn sampled_objects(graph: &GraphFile) -> Result<FxHashMap<Id, Object>> {
    let sampled: FxHashSet<_> = graph.samples.iter().map(|sample| sample.object).collect();
    let (mut found, mut buffer) = (FxHashMap::default(), Vec::new());
    for run in 0..graph.runs() {
        let mut objects = graph.run(run, &mut buffer)?;
        while let Some(object) = objects.next_object()? {
            if sampled.contains(&object.id) {
                found.insert(object.id, object);
            }
        }
    }
    Ok(found)
}

/// As [`output::save`], for a file that only its owner may read, and that is whole or absent.
fn save(from: &Path, to: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if to == Path::new("-") {
        return output::save(to, write);
    }
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    ensure!(identity(from) != identity(to), "the output would overwrite {}", from.display());
    let mut is_ours = false;
    let saved = output::save_as(to, 0o600, |out| {
        is_ours = to.symlink_metadata().is_ok_and(|it| it.is_file());
        if is_ours {
            fs::set_permissions(to, Permissions::from_mode(0o600))?;
        }
        write(out)
    });
    if saved.is_err() && is_ours {
        let _ = fs::remove_file(to);
    }
    saved
}
