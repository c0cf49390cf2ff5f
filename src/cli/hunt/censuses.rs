//! What the recording adds to a hunt: how the heap ended, and an answer when the graphs give none.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hookspot::analysis::growth::{self, LEAST_SECONDS};
use hookspot::analysis::leaks::{self, Confidence, Ending, Verdict};
use hookspot::recording::Recording;

use crate::cli::leaks::{Answer, View};
use crate::cli::target::Target;

/// In the short time of a hunt, warm-up may explain less growth than this many bytes, or than one
/// part in so many of the live heap.
const LEAST_GROWTH: u64 = 1_000_000;
const LEAST_GROWTH_SHARE: u64 = 1000;

pub struct Censuses {
    path: PathBuf,
    recording: Recording,
    /// Earlier censuses and graphs do not count.
    since_ms: u64,
    pub ending: Option<Ending>,
}

impl Censuses {
    /// A hunt judges its own time alone, unless the heap is full: all that led there counts then.
    pub fn open(path: &Path, start_ms: u64) -> Result<Self> {
        let recording = Target::File(path.into()).open_quietly()?;
        let ending = leaks::ending(&recording, recording.snapshots());
        let since_ms = if ending.is_some() { 0 } else { start_ms };
        Ok(Self { path: path.into(), recording, since_ms, ending })
    }

    /// The answer of `leaks`, if it shows growth or a full heap.
    pub fn answer(&self, top: usize, min_growth: Option<u64>) -> Result<Option<Answer>> {
        let all = self.recording.snapshots();
        let snapshots = &all[all.partition_point(|it| it.summary.time_ms < self.since_ms)..];
        let Some(last) = snapshots.last() else { return Ok(None) };
        let least = min_growth.unwrap_or(LEAST_GROWTH.max(last.bytes / LEAST_GROWTH_SHARE));
        let view = View { top: Some(top), min_growth: Some(least), ..View::default() };
        let times = self.since_ms..=u64::MAX;
        let answer = Answer::new(&self.path, &self.recording, snapshots, times, &view)?;
        let leaks::Findings { verdict, seconds, .. } = answer.findings;
        let has_grown = matches!(verdict, Verdict::Leak | Verdict::Inconclusive);
        Ok((self.ending.is_some() || has_grown && seconds >= LEAST_SECONDS).then_some(answer))
    }
}

/// Censuses can show a leak that is no mere warm-up, but it takes graphs to rule one out.
pub fn verdict(answer: Option<&Answer>) -> growth::Verdict {
    let is_sure = |it: &leaks::Findings| {
        it.ending.is_some() || it.suspects.iter().any(|it| it.confidence > Confidence::Low)
    };
    match answer.map(|it| &it.findings) {
        Some(found) if found.verdict == Verdict::Leak && is_sure(found) => growth::Verdict::Leak,
        _ => growth::Verdict::Inconclusive,
    }
}
