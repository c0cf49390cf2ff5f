//! The names of the graphs beside a recording, the room for them, and which of them are kept.
//!
//! For `app.hks`, the latest graph of a nearly full heap or of an error is `app.hkg`. All others are
//! *numbered*: `app.g1.hkg`, `app.g2.hkg` and so on. The cap is for all the graphs in the folder together, so that a JVM that dies
//! over and over does not fill the disk. The agent deletes no graphs but its own numbered ones.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::disk::Disk;
use crate::draft::{Draft, PRIVATE};
use crate::probes::heap::Start;

/// No graph is smaller, so with less room than this for each object it is not begun.
const LEAST_BYTES_AN_OBJECT: u64 = 3;
/// What is left free on the disk, where the JVM may have its logs and is about to need them.
const DISK_RESERVE: u64 = 256 << 20;
/// The most for graphs on tmpfs, where they are memory that the JVM's container may not have.
const MOST_IN_MEMORY: u64 = 32 << 20;
/// How many numbered graphs are kept of a heap that grows, and how many of those that were asked for.
const KEPT_OF_GROWTH: usize = 6;
const KEPT_OF_REQUESTS: usize = 8;
/// A graph of growth does not take the room of the last so many, since a trend needs several.
const SPARED_BY_GROWTH: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    FullHeap {
        percent: u8,
    },
    /// An `OutOfMemoryError`.
    Error,
    Growth,
    /// `detail=refs` or `holders`.
    EachCensus,
    Snapshot,
}

pub struct Files {
    max_size: u64,
    /// The numbered graphs, oldest first.
    kept: Vec<Kept>,
    /// The one that has no number. It is pinned if it explains an error, and then gets a number when a
    /// mere peak takes its name.
    latest: Option<Kept>,
    next_number: u32,
}

struct Kept {
    path: PathBuf,
    size: u64,
    start: Start,
    /// Whether it is the latest that a command has asked for, which that command may be about to read.
    is_pinned: bool,
}

/// A graph that is being written.
pub struct Partial {
    draft: Draft,
    purpose: Purpose,
    start: Start,
    /// The bytes that it may still take. It is below zero in a folder that is over its cap.
    room: i128,
}

impl Files {
    pub fn new(max_size: u64) -> Self {
        Self { max_size, kept: Vec::new(), latest: None, next_number: 1 }
    }

    /// The name of the next graph.
    pub fn path(&self, recording: &Path, purpose: Purpose) -> PathBuf {
        match purpose {
            Purpose::FullHeap { .. } | Purpose::Error => recording.with_extension("hkg"),
            _ => recording.with_extension(format!("g{}.hkg", self.next_number)),
        }
    }

    pub fn begin(
        &mut self,
        recording: &Path,
        purpose: Purpose,
        start: Start,
    ) -> io::Result<Partial> {
        let folder = recording.parent().unwrap_or(recording);
        self.kept.retain(|it| it.path.exists());
        let room = self.room(folder, purpose)?;
        // Which ones would go is not known yet, but they are no larger than these.
        let mut sizes = Vec::from_iter(self.kept.iter().map(|it| it.size));
        sizes.sort_unstable();
        let deletable: u64 = sizes.iter().skip(spared(purpose)).sum();
        // None is deleted for a graph that will not fit anyway. The latest shows best what it will take.
        let like = |it: &Kept| {
            let each = (it.size / it.start.objects.max(1)).min(2 * LEAST_BYTES_AN_OBJECT);
            each * start.objects
        };
        let expected = self.kept.last().map_or(0, like).max(start.objects * LEAST_BYTES_AN_OBJECT);
        if room + i128::from(deletable) < i128::from(expected) {
            return Err(no_room());
        }
        Ok(Partial { draft: Draft::new(folder, PRIVATE)?, purpose, start, room })
    }

    /// The graphs that come over and over get half of the cap. So those of earlier runs, which stay,
    /// leave room for the graph of a full heap.
    fn room(&self, folder: &Path, purpose: Purpose) -> io::Result<i128> {
        let (mut all, mut numbered) = (0, 0);
        for entry in fs::read_dir(folder)?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            // A killed agent of an earlier release may have left a partial one.
            if let Some(stem) = name.strip_suffix(".hkg").or(name.strip_suffix(".hkg.partial")) {
                let size = entry.metadata().map_or(0, |it| i128::from(it.len()));
                all += size;
                if stem.rsplit_once(".g").is_some_and(|(_, it)| it.parse::<u32>().is_ok()) {
                    numbered += size;
                }
            }
        }
        let disk = Disk::of(folder)?;
        let most = if disk.in_memory { self.max_size.min(MOST_IN_MEMORY) } else { self.max_size };
        let spare = i128::from(disk.free) - i128::from(DISK_RESERVE.min(disk.size / 4));
        let replaced = self.latest.as_ref().filter(|it| replaces(purpose, it) && it.path.exists());
        let room = spare.min(i128::from(most) - all + replaced.map_or(0, |it| i128::from(it.size)));
        Ok(match purpose {
            Purpose::Growth | Purpose::EachCensus => room.min(i128::from(most / 2) - numbered),
            Purpose::FullHeap { .. } | Purpose::Error | Purpose::Snapshot => room,
        })
    }

    /// Deletes numbered graphs if it needs their room.
    pub fn append(&mut self, partial: &mut Partial, bytes: &[u8]) -> io::Result<()> {
        partial.room -= bytes.len() as i128;
        while partial.room < 0 {
            if self.kept.len() <= spared(partial.purpose) {
                return Err(no_room());
            }
            partial.room += i128::from(self.delete_one(partial.purpose));
        }
        partial.draft.file.write_all(bytes)
    }

    /// Gives the graph its name.
    pub fn publish(&mut self, partial: Partial, recording: &Path) -> io::Result<PathBuf> {
        let Partial { draft, purpose, start, .. } = partial;
        let mut path = self.path(recording, purpose);
        let size = draft.file.metadata()?.len();
        if let Purpose::FullHeap { .. } | Purpose::Error = purpose {
            if let Some(of_error) = self.latest.take().filter(|it| !replaces(purpose, it)) {
                self.give_number(of_error, recording);
            }
            draft.publish(&path)?;
            let is_pinned = purpose == Purpose::Error;
            self.latest = Some(Kept { path: path.clone(), size, start, is_pinned });
            return Ok(path);
        }
        while let Err(cause) = draft.publish_new(&path) {
            if cause.kind() != ErrorKind::AlreadyExists {
                return Err(cause);
            }
            self.next_number += 1;
            path = self.path(recording, purpose);
        }
        self.next_number += 1;
        let is_pinned = purpose == Purpose::Snapshot;
        self.kept.iter_mut().for_each(|it| it.is_pinned &= !is_pinned);
        self.kept.push(Kept { path: path.clone(), size, start, is_pinned });
        let most = if purpose == Purpose::Growth { KEPT_OF_GROWTH } else { KEPT_OF_REQUESTS };
        if self.kept.len() > most {
            self.delete_one(purpose);
        }
        Ok(path)
    }

    /// Notes that an error is explained by the graph of that time.
    pub fn keep_for_error(&mut self, time_ms: Option<u64>) {
        self.latest.iter_mut().for_each(|it| it.is_pinned |= Some(it.start.time_ms) == time_ms);
    }

    fn give_number(&mut self, graph: Kept, recording: &Path) {
        while self.path(recording, Purpose::Growth).exists() {
            self.next_number += 1;
        }
        let path = self.path(recording, Purpose::Growth);
        if fs::rename(&graph.path, &path).is_ok() {
            self.kept.push(Kept { path, ..graph });
            self.kept.sort_by_key(|it| it.start.time_ms);
        }
        if self.kept.len() > KEPT_OF_REQUESTS {
            self.delete_one(Purpose::Snapshot);
        }
    }

    /// Deletes the graph that leaves the smallest gap: in live bytes for one of growth, and else in time.
    /// The first and the latest go last. Returns the bytes that this has freed.
    fn delete_one(&mut self, purpose: Purpose) -> u64 {
        let position = |index: usize| match purpose {
            Purpose::EachCensus | Purpose::Snapshot => self.kept[index].start.time_ms,
            _ => self.kept[index].start.bytes,
        };
        let loss =
            |&it: &usize| (self.kept[it].is_pinned, position(it + 1).abs_diff(position(it - 1)));
        let index = (1..self.kept.len() - 1).min_by_key(loss).unwrap_or(0);
        let Kept { path, size, .. } = self.kept.remove(index);
        fs::remove_file(path).map_or(0, |()| size)
    }
}

/// Whether a new graph is the end of the one that has no number.
fn replaces(purpose: Purpose, latest: &Kept) -> bool {
    purpose == Purpose::Error || matches!(purpose, Purpose::FullHeap { .. }) && !latest.is_pinned
}

/// How many numbered graphs must stay, whatever room a new one needs.
fn spared(purpose: Purpose) -> usize {
    if purpose == Purpose::Growth { SPARED_BY_GROWTH } else { 0 }
}

fn no_room() -> io::Error {
    io::Error::other(format!(
        "it would take the graphs in that folder past {}, or fill the disk",
        crate::spelling::option("max-graph-size")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL: Purpose = Purpose::FullHeap { percent: 90 };

    /// Writes a graph of `size` bytes, of a heap with so many `bytes` at that time.
    fn write(files: &mut Files, recording: &Path, purpose: Purpose, size: u64, bytes: u64) -> bool {
        let start = Start { time_ms: bytes, objects: size / 4, bytes };
        let written = files.begin(recording, purpose, start).and_then(|mut partial| {
            files.append(&mut partial, &vec![0; size as usize])?;
            files.publish(partial, recording)
        });
        written.is_ok()
    }

    fn names(folder: &Path) -> String {
        let names = fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name());
        let mut names = Vec::from_iter(names.map(|it| it.into_string().unwrap()));
        names.sort();
        names.join(" ").replace(".hkg", "")
    }

    #[test]
    fn those_that_are_kept_are_spread_from_the_first_to_the_latest() {
        let folder = tempfile::tempdir().unwrap();
        let (recording, mut files) = (folder.path().join("a.hks"), Files::new(1 << 20));
        for bytes in 1..=100 {
            assert!(write(&mut files, &recording, Purpose::Growth, 10, bytes));
        }
        let kept = Vec::from_iter(files.kept.iter().map(|it| it.start.bytes));
        assert_eq!((kept.len(), kept[0], kept[5]), (6, 1, 100));
        assert!(kept.windows(2).all(|pair| pair[1] - pair[0] <= 40), "{kept:?}");
        assert_eq!(names(folder.path()).split(' ').count(), 6);
    }

    #[test]
    fn the_latest_snapshot_outlasts_the_graphs_of_other_censuses() {
        let folder = tempfile::tempdir().unwrap();
        let (recording, mut files) = (folder.path().join("a.hks"), Files::new(1 << 20));
        for time in 1..=50 {
            let purpose = if time <= 10 { Purpose::Snapshot } else { Purpose::EachCensus };
            assert!(write(&mut files, &recording, purpose, 10, time));
        }
        assert!(files.kept.len() == 8 && recording.with_extension("g10.hkg").exists());
    }

    #[test]
    fn growth_gets_half_of_the_cap_and_gives_way_to_a_full_heap() {
        let folder = tempfile::tempdir().unwrap();
        let (recording, mut files) = (folder.path().join("a.hks"), Files::new(1000));
        for bytes in 1..=5 {
            assert!(write(&mut files, &recording, Purpose::Growth, 120, bytes));
        }
        assert!(!write(&mut files, &recording, Purpose::Growth, 400, 6));
        assert!(!write(&mut files, &recording, FULL, 1400, 7));
        assert_eq!(names(folder.path()), "a.g1 a.g3 a.g4 a.g5");
        assert!(write(&mut files, &recording, FULL, 700, 7));
        assert_eq!(names(folder.path()), "a.g1 a.g5 a");
    }

    #[test]
    fn a_peak_replaces_a_peak_within_the_cap_but_not_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let (recording, mut files) = (folder.path().join("a.hks"), Files::new(1000));
        for (purpose, size) in
            [(FULL, 900), (FULL, 900), (Purpose::Error, 900), (Purpose::Error, 400)]
        {
            assert!(write(&mut files, &recording, purpose, size, 1));
            assert_eq!(names(folder.path()), "a");
        }
        assert!(write(&mut files, &recording, FULL, 500, 2));
        assert_eq!(names(folder.path()), "a.g1 a");
        assert_eq!(recording.with_extension("g1.hkg").metadata().unwrap().len(), 400);
    }

    #[test]
    fn restarts_leave_room_for_a_full_heap_and_stay_within_the_cap() {
        let folder = tempfile::tempdir().unwrap();
        let run = |number: u32, purpose, size| {
            let recording = folder.path().join(format!("a.{number}.hks"));
            write(&mut Files::new(1000), &recording, purpose, size, 1)
        };
        assert_eq!((0..20).filter(|&it| run(it, Purpose::Growth, 100)).count(), 5);
        assert_eq!((20..40).filter(|&it| run(it, FULL, 250)).count(), 2);
    }

    #[test]
    fn the_graph_of_another_run_is_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        for _ in 0..2 {
            assert!(write(
                &mut Files::new(1000),
                &folder.path().join("a.hks"),
                Purpose::Growth,
                1,
                1
            ));
        }
        assert_eq!(names(folder.path()), "a.g1 a.g2");
    }
}
