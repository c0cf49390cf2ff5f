//! The `TARGET` of a command: a running JVM or a recording.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hookspot::recording::{Entry, Recording, Snapshot, Tag};

use super::{graphs, output};

/// Digits alone are a pid; a file of such a name is `./123`.
#[derive(Clone, Debug)]
pub enum Target {
    Pid(u32),
    File(PathBuf),
}

impl From<OsString> for Target {
    fn from(argument: OsString) -> Self {
        match argument.to_str().and_then(|text| text.trim().parse().ok()) {
            Some(pid) => Self::Pid(pid),
            None => Self::File(argument.into()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pid(pid) => write!(f, "process {pid}"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

impl Target {
    /// Opens the recording, and warns of any damage on standard error.
    pub fn open(&self) -> Result<Recording> {
        let recording = self.open_quietly()?;
        for warning in recording.warnings() {
            output::warn(format_args!("warning: {self}: {warning}"));
        }
        Ok(recording)
    }

    pub fn open_quietly(&self) -> Result<Recording> {
        let path = self.path()?;
        Recording::open(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Its path, if it is a graph or a heap dump.
    pub fn graph(&self) -> Option<&Path> {
        match self {
            Self::File(path) if graphs::is_input(path) => Some(path),
            _ => None,
        }
    }

    pub fn path(&self) -> Result<PathBuf> {
        match self {
            Self::File(path) => Ok(path.clone()),
            Self::Pid(pid) => super::client::recording_of(*pid),
        }
    }
}

/// The snapshot of that number, or else the latest.
pub fn snapshot(recording: &Recording, number: Option<u64>) -> Result<&Snapshot> {
    let all = recording.snapshots();
    let (Some(first), Some(last)) = (all.first(), all.last()) else {
        let reason = match recording.entries(Tag::Skipped).last() {
            Some(Ok(Entry::Skipped(skipped))) => {
                format!(" (the last was skipped: {})", skipped.reason)
            }
            _ => String::new(),
        };
        bail!(
            "the recording has no snapshot yet{}; `hookspot snapshot PID` takes one",
            output::text(&reason)
        );
    };
    let Some(number) = number else { return Ok(last) };
    all.iter().find(|snapshot| snapshot.number == number).with_context(|| {
        format!(
            "there is no snapshot {number}; `hookspot list` shows the {} from {} to {}",
            all.len(),
            first.number,
            last.number
        )
    })
}
