//! Analyses each graph beside a recording once, in the background.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Instant, SystemTime};

use hookspot::analysis::filter::Filter;
use hookspot::recording::Origin;

use super::holders::Holders;
use crate::cli::beside::{self, Found};
use crate::cli::priority::giving_way;
use crate::cli::{holdings, leaks, output};

/// Held during an analysis, so that those of several JVMs do not need their memory at once.
static ANALYSING: Mutex<()> = Mutex::new(());

/// What the graphs of one run have told so far.
#[derive(Clone, Default)]
pub struct Digest {
    pub graphs: leaks::graphs::Graphs,
    pub holders: Holders,
    /// How often it has been brought up to date.
    pub round: u64,
}

impl Digest {
    fn catch_up(&mut self, recording: &Path, origin: Option<&Origin>, filter: &Filter, top: usize) {
        let _alone = ANALYSING.lock().unwrap_or_else(PoisonError::into_inner);
        let found = beside::graphs(recording, origin).found;
        self.graphs.update(&found, |Found { file, .. }, tree, _| {
            self.holders = Holders::of(&holdings::of_tree(file, tree)?, filter, top);
            Ok(())
        });
        for (path, why) in std::mem::take(&mut self.graphs.failures) {
            output::warn(format_args!("cannot analyse {}: {why}", path.display()));
            let graph = found.iter().find(|graph| graph.path == path);
            self.holders.mark_missing(graph.map_or(0, |it| it.file.head.time_ms));
        }
        self.round += 1;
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
            let _ = sender.send(digest);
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
