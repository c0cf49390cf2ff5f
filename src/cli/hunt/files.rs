//! The files of a hunt: `hunt-PID.hks`, and its graphs `hunt-PID.1.hkg`, `hunt-PID.2.hkg` and so on.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use hookspot::analysis::growth;
use hookspot::graph::GraphFile;
use hookspot::recording::Recording;
use tempfile::NamedTempFile;

/// Enough for `hookspot leaks` to reach a verdict from them.
const MOST_GRAPHS: usize = 6;

/// The recording as the JVM wrote it.
pub struct Source {
    pub path: PathBuf,
    /// It is read if `path` is gone.
    pub file: File,
    /// Whether it was made for this hunt, and is to be removed.
    pub is_disposable: bool,
}

pub struct Files {
    folder: PathBuf,
    /// The path without an extension.
    stem: PathBuf,
    start: Instant,
    taken: usize,
    /// Each with its time in milliseconds.
    graphs: Vec<(u64, PathBuf)>,
}

impl Files {
    /// Chooses a name that no earlier hunt's files have.
    pub fn new(folder: &Path, pid: u32) -> Result<Self> {
        let context =
            || format!("cannot write in {}; choose another folder with -o", folder.display());
        fs::create_dir_all(folder).with_context(context)?;
        temporary(folder).with_context(context)?;
        let names = fs::read_dir(folder).with_context(context)?.flatten().map(|it| it.file_name());
        let names: Vec<_> = names.filter_map(|name| name.into_string().ok()).collect();
        let mut stems = (1..).map(|number| match number {
            1 => format!("hunt-{pid}"),
            _ => format!("hunt-{pid}-{number}"),
        });
        let is_free = |stem: &String| names.iter().all(|it| it.split('.').next() != Some(stem));
        let stem = folder
            .strip_prefix(".")
            .unwrap_or(folder)
            .join(stems.find(is_free).unwrap_or_default());
        Ok(Self {
            folder: folder.into(),
            stem,
            start: Instant::now(),
            taken: 0,
            graphs: Vec::new(),
        })
    }

    /// Has `write` fill a file in a folder. Once it is whole, an earlier graph may go.
    pub fn add_graph(
        &mut self,
        write: impl FnOnce(&mut File, &Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let mut file = temporary(&self.folder)?;
        write(file.as_file_mut(), &self.folder)?;
        self.taken += 1;
        let path = self.stem.with_extension(format!("{}.hkg", self.taken));
        file.persist(&path).map_err(|it| it.error)?;
        self.graphs.push((self.start.elapsed().as_millis() as u64, path.clone()));
        let times: Vec<_> = self.graphs.iter().map(|graph| graph.0).collect();
        if let Some(at) = growth::crowded(&times, MOST_GRAPHS) {
            let _ = fs::remove_file(self.graphs.remove(at).1);
        }
        Ok(path)
    }

    pub fn graphs(&self) -> Vec<PathBuf> {
        self.graphs.iter().map(|graph| graph.1.clone()).chain(self.near_death()).collect()
    }

    /// The graph that the agent wrote because the heap was nearly full.
    pub fn near_death(&self) -> Option<PathBuf> {
        Some(self.stem.with_extension("hkg")).filter(|path| path.exists())
    }

    /// Copies the recording, and that graph if there is one. The JVM chose the paths, so a file is
    /// removed only if it is what it should be.
    pub fn keep_recording(&self, source: &Source) -> Result<PathBuf> {
        let (path, latest) = (self.stem.with_extension("hks"), open_regular(&source.path));
        self.copy(latest.as_ref().unwrap_or(&source.file), &path)?;
        let pid = Recording::open(&path).ok().and_then(|it| Some(it.origin()?.pid));
        let graph = source.path.with_extension("hkg");
        let is_its = |file: File| GraphFile::from_file(file).is_ok_and(|it| it.head.pid == pid);
        let beside = open_regular(&graph).filter(|_| open_regular(&graph).is_some_and(is_its));
        if let Some(file) = &beside {
            self.copy(file, &self.stem.with_extension("hkg"))?;
        }
        if source.is_disposable && pid.is_some() {
            let _ = fs::remove_file(&source.path);
            let _ = beside.map(|_| fs::remove_file(graph));
        }
        Ok(path)
    }

    fn copy(&self, mut from: &File, to: &Path) -> Result<()> {
        let copied = temporary(&self.folder).and_then(|mut file| {
            io::copy(&mut from, file.as_file_mut())?;
            file.persist(to).map(drop).map_err(|it| it.error)
        });
        copied.with_context(|| format!("cannot write {}", to.display()))
    }
}

/// Only its owner can read it.
fn temporary(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".hookspot-").tempfile_in(folder)
}

pub fn open_regular(path: &Path) -> Option<File> {
    let file =
        OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    file.ok().filter(|file| file.metadata().is_ok_and(|it| it.is_file()))
}
