//! Analyses each graph beside a recording once, in the background.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Instant, SystemTime};

use anyhow::Result;
use hookspot::analysis::filter::Filter;
use hookspot::graph::GraphFile;
use hookspot::recording::Origin;

use super::holders::Holders;
use crate::cli::beside::{self, Found};
use crate::cli::courtesy::giving_way;
use crate::cli::{graphs, holdings, output};

/// Held during an analysis, so that those of several JVMs do not need their memory at once.
static ANALYSING: Mutex<()> = Mutex::new(());

/// What the graphs of one run have told so far.
#[derive(Clone, Default)]
pub struct Digest {
    /// The time of the latest graph that was tried.
    pub time_ms: u64,
    pub holders: Holders,
}

impl Digest {
    /// Each graph comes here once, oldest first.
    fn add(
        &mut self,
        file: &GraphFile,
        is_latest: bool,
        filter: &Filter,
        top: usize,
    ) -> Result<()> {
        let tree = graphs::dominators(file)?;
        if is_latest {
            self.holders = Holders::of(&holdings::of_tree(file, &tree)?, filter, top);
        }
        Ok(())
    }

    fn catch_up(&mut self, recording: &Path, origin: Option<&Origin>, filter: &Filter, top: usize) {
        let _alone = ANALYSING.lock().unwrap_or_else(PoisonError::into_inner);
        let mut found = beside::graphs(recording, origin).found;
        found.retain(|graph| graph.file.head.time_ms > self.time_ms);
        for (index, Found { path, file }) in found.iter().enumerate() {
            self.time_ms = file.head.time_ms;
            if let Err(error) = self.add(file, index == found.len() - 1, filter, top) {
                output::warn(format_args!("cannot analyse {}: {error:#}", path.display()));
                self.holders.mark_missing(self.time_ms);
            }
        }
    }
}

/// Follows the graphs of one run.
#[derive(Default)]
pub struct Graphs {
    /// The files that the latest analysis was started for, and when each was written.
    files: Vec<(PathBuf, Option<SystemTime>)>,
    pending: Option<Receiver<Digest>>,
    pub digest: Digest,
}

impl Graphs {
    /// Starts on any new graph. Only the scrape that does so waits for it, and only until `deadline`.
    pub fn update(
        &mut self,
        (recording, origin): (&Path, Option<&Origin>),
        (filter, top): (Filter, usize),
        deadline: Instant,
    ) {
        self.receive(Instant::now());
        let written = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
        let paths = beside::paths(recording);
        let files = Vec::from_iter(paths.iter().map(|path| (path.clone(), written(path))));
        if self.pending.is_some() || files == self.files {
            return;
        }
        let (recording, origin) = (recording.to_owned(), origin.cloned());
        let ((sender, receiver), mut digest) = (mpsc::channel(), self.digest.clone());
        let started = std::thread::Builder::new().spawn(move || {
            giving_way(|| digest.catch_up(&recording, origin.as_ref(), &filter, top));
            sender.send(digest)
        });
        if started.is_ok() {
            (self.files, self.pending) = (files, Some(receiver));
            self.receive(deadline);
        }
    }

    fn receive(&mut self, deadline: Instant) {
        let Some(pending) = self.pending.take() else { return };
        match pending.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(digest) => self.digest = digest,
            Err(RecvTimeoutError::Timeout) => self.pending = Some(pending),
            Err(RecvTimeoutError::Disconnected) => {}
        }
    }
}
