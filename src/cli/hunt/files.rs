//! The files of a hunt: `hunt-PID.hks`, and its graphs `hunt-PID.1.hkg`, `hunt-PID.2.hkg` and so on.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hookspot::analysis::growth;
use hookspot::draft::{Draft, PRIVATE};
use hookspot::graph::GraphFile;
use hookspot::recording::Recording;

use crate::cli::beside::SPIKE;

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
    pid: u32,
    /// The path without an extension, once there is a file.
    stem: Option<PathBuf>,
    taken: usize,
    /// Each with its time in milliseconds.
    graphs: Vec<(u64, PathBuf)>,
    /// The largest is the last.
    spikes: Vec<PathBuf>,
}

impl Files {
    pub fn new(folder: &Path, pid: u32) -> Result<Self> {
        let context =
            || format!("cannot write in {}; choose another folder with -o", folder.display());
        fs::create_dir_all(folder).with_context(context)?;
        Draft::new(folder, PRIVATE).and_then(|_| fs::read_dir(folder)).with_context(context)?;
        Ok(Self {
            folder: folder.into(),
            pid,
            stem: None,
            taken: 0,
            graphs: Vec::new(),
            spikes: Vec::new(),
        })
    }

    /// A name that no other hunt's files have.
    fn free_stem(&self) -> io::Result<PathBuf> {
        let names = fs::read_dir(&self.folder)?.flatten().map(|it| it.file_name());
        let names: Vec<_> = names.filter_map(|name| name.into_string().ok()).collect();
        let mut stems = (1..).map(|number| match number {
            1 => format!("hunt-{}", self.pid),
            _ => format!("hunt-{}-{number}", self.pid),
        });
        let is_free = |stem: &String| names.iter().all(|it| it.split('.').next() != Some(stem));
        let folder = self.folder.strip_prefix(".").unwrap_or(&self.folder);
        Ok(folder.join(stems.find(is_free).unwrap_or_default()))
    }

    /// The first file claims the hunt's name, for which a hunt that runs beside this one may compete.
    fn publish(&mut self, draft: &Draft, extension: &str) -> io::Result<PathBuf> {
        loop {
            let stem = self.stem.clone().map_or_else(|| self.free_stem(), Ok)?;
            let path = stem.with_extension(extension);
            match draft.publish_new(&path) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists && self.stem.is_none() => {}
                published => {
                    self.stem = Some(stem);
                    return published.map(|()| path);
                }
            }
        }
    }

    /// Has `write` fill a file in a folder. Once it is whole, an earlier graph may go.
    pub fn add_graph(
        &mut self,
        write: impl FnOnce(&mut File, &Path) -> Result<()>,
    ) -> Result<GraphFile> {
        let mut draft = Draft::new(&self.folder, PRIVATE)?;
        write(&mut draft.file, &self.folder)?;
        self.taken += 1;
        let path = self.publish(&draft, &format!("{}.hkg", self.taken))?;
        let file = GraphFile::open(&path)?;
        self.graphs.push((file.head.time_ms, path));
        for (_, path) in growth::thin_out(&mut self.graphs, |graph| graph.0) {
            let _ = fs::remove_file(path);
        }
        Ok(file)
    }

    /// The same for the graph of a spike. If it `is_better`, it takes the name of the one before. That stays
    /// under a number, since the new rise may turn out to be growth or to end in an error.
    pub fn add_spike(
        &mut self,
        write: impl FnOnce(&mut File, &Path) -> Result<()>,
        is_better: impl FnOnce(Option<&GraphFile>) -> bool,
    ) -> Result<()> {
        let mut draft = Draft::new(&self.folder, PRIVATE)?;
        let written = write(&mut draft.file, &self.folder);
        let file = written.and_then(|()| Ok(GraphFile::from_file(draft.file.try_clone()?)?));
        if is_better(file.as_ref().ok()) {
            let number = self.spikes.len();
            if let Some((last, stem)) = self.spikes.last_mut().zip(self.stem.as_ref()) {
                let path = stem.with_extension(format!("{SPIKE}{number}.hkg"));
                fs::rename(&*last, &path)?;
                *last = path;
            }
            let path = self.publish(&draft, &format!("{SPIKE}.hkg"))?;
            self.spikes.push(path);
        }
        Ok(())
    }

    pub fn has_graph(&self, time_ms: u64) -> bool {
        self.graphs.iter().any(|graph| graph.0 == time_ms)
    }

    pub fn graphs(&self) -> Vec<PathBuf> {
        self.graphs
            .iter()
            .map(|graph| graph.1.clone())
            .chain(self.spikes.clone())
            .chain(self.near_death())
            .collect()
    }

    /// The graph that the agent wrote because the heap was nearly full, or at an error.
    fn near_death(&self) -> Option<PathBuf> {
        Some(self.stem.as_ref()?.with_extension("hkg")).filter(|path| path.exists())
    }

    /// Copies the recording, and that graph if there is one. The JVM chose the paths, so a file is
    /// removed only if it is what it should be.
    pub fn keep_recording(&mut self, source: &Source) -> Result<PathBuf> {
        let path = self.copy(open_regular(&source.path).as_ref().unwrap_or(&source.file), "hks")?;
        let pid = Recording::open(&path).ok().and_then(|it| Some(it.origin()?.pid));
        let graph = source.path.with_extension("hkg");
        let is_its = |file: File| GraphFile::from_file(file).is_ok_and(|it| it.head.pid == pid);
        let beside = open_regular(&graph).filter(|_| open_regular(&graph).is_some_and(is_its));
        if let Some(file) = &beside {
            self.copy(file, "hkg")?;
        }
        if source.is_disposable && pid.is_some() {
            let _ = fs::remove_file(&source.path);
            let _ = beside.map(|_| fs::remove_file(graph));
        }
        Ok(path)
    }

    fn copy(&mut self, mut from: &File, extension: &str) -> Result<PathBuf> {
        let copied = Draft::new(&self.folder, PRIVATE).and_then(|mut draft| {
            io::copy(&mut from, &mut draft.file)?;
            self.publish(&draft, extension)
        });
        copied.with_context(|| format!("cannot write in {}", self.folder.display()))
    }
}

pub fn open_regular(path: &Path) -> Option<File> {
    let file =
        OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    file.ok().filter(|file| file.metadata().is_ok_and(|it| it.is_file()))
}
