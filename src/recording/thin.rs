//! Chooses what stays when a recording is full, and copies it.
//!
//! State records all stay. The rest of the room is shared between the snapshots with holders, those
//! without, each series and each kind of event, so that a flood of one does not push out the others.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Write};

use serde::Deserialize;

use super::frame::{self, Frames};
use super::names::{self, Definitions};
use super::snapshot::Sections;
use super::tag::{self, Retention};

/// A series of snapshots has this many times the share of a kind of event.
const SNAPSHOT_WEIGHT: u64 = 3;

/// What a file holds.
#[derive(Default)]
pub struct Contents {
    pub len: u64,
    pub name_bytes: u64,
    pub snapshots: Vec<Placed>,
    pub records: BTreeMap<u8, RecordCounts>,
}

/// A snapshot, or a record of a series, in the file.
#[derive(Clone, Copy)]
pub struct Placed {
    pub offset: u64,
    /// Its time, made to rise strictly even where the clock did not.
    pub time_ms: u64,
    pub len: u32,
    pub has_holders: bool,
}

/// The records of one tag.
#[derive(Clone, Copy, Default)]
pub struct RecordCounts {
    pub written: u64,
    pub present: u64,
    pub bytes: u64,
}

/// What is to stay. The default keeps state records alone.
#[derive(Default)]
pub struct Plan {
    /// In the order of the file.
    snapshots: Vec<Placed>,
    /// The bytes that each kind of event may keep.
    events: BTreeMap<u8, u64>,
    /// The records of all series, in the order of the file.
    readings: Vec<Placed>,
    names: IdSet,
}

impl Plan {
    /// Fits `contents` into about `room` bytes. The names `needed` stay whatever their size.
    pub fn new(file: &File, contents: &Contents, room: u64, needed: &[u64]) -> io::Result<Self> {
        let state = contents.records.iter().filter(|(tag, _)| is_state(**tag));
        let room = room.saturating_sub(state.map(|(_, counts)| counts.bytes).sum());
        // What the names will take is known only once the snapshots are chosen.
        let (mut share, series) = (room, series(file, contents)?);
        loop {
            let mut plan = Self::choose(contents, &series, share);
            needed.iter().for_each(|&id| plan.names.insert(id));
            let events = plan.events.values().sum::<u64>();
            let records = size(&plan.snapshots) + size(&plan.readings) + events;
            let total = records + plan.find_names(file, contents.len)?;
            if total <= room || records == 0 {
                return Ok(plan);
            }
            share = (records as f64 * (room as f64 / total as f64).min(0.85)) as u64;
        }
    }

    pub fn keeps_name(&self, id: u64) -> bool {
        self.names.contains(id)
    }

    fn choose(contents: &Contents, series: &BTreeMap<u8, Vec<Placed>>, room: u64) -> Self {
        let (with, without): (Vec<Placed>, _) =
            contents.snapshots.iter().partition(|snapshot| snapshot.has_holders);
        let events = || contents.records.iter().filter(|(tag, _)| !is_state(**tag));
        let mut wants = vec![(size(&with), SNAPSHOT_WEIGHT), (size(&without), SNAPSHOT_WEIGHT)];
        wants.extend(events().map(|(_, counts)| (counts.bytes, 1)));
        let shares = share_out(room, &wants);
        let mut snapshots = spread(&with, shares[0]);
        snapshots.extend(spread(&without, shares[1]));
        snapshots.sort_by_key(|snapshot| snapshot.offset);
        let mut events: BTreeMap<u8, u64> =
            events().map(|(&tag, _)| tag).zip(shares[2..].iter().copied()).collect();
        let mut readings = Vec::new();
        for (tag, records) in series {
            readings.extend(spread(records, events.remove(tag).unwrap_or(0)));
        }
        readings.sort_by_key(|reading| reading.offset);
        Self { snapshots, events, readings, names: IdSet::default() }
    }

    /// Notes the names of the chosen snapshots, and returns a little more than their size.
    fn find_names(&mut self, file: &File, len: u64) -> io::Result<u64> {
        for snapshot in &self.snapshots {
            let end = snapshot.offset + u64::from(snapshot.len);
            if let Some(frame) = Frames::new(file, snapshot.offset, end).next()? {
                let sections = Sections::split(frame.payload).map_err(io::Error::other)?;
                for run in names::runs(sections.names) {
                    self.names.insert_run(run);
                }
            }
        }
        let (mut frames, mut bytes) = (Frames::new(file, frame::START, len), 0);
        while let Some(frame) = frames.next()? {
            if frame.tag == frame::NAMES {
                let kept = names::definitions(frame.payload).filter(|name| self.keeps_name(name.0));
                bytes += kept.map(|(_, text)| text.len() as u64 + 4).sum::<u64>();
            }
        }
        Ok(bytes)
    }

    /// Writes `header`, then what stays of the first `len` bytes of `from`, to the empty file `to`.
    pub fn copy(
        &self,
        header: &[u8],
        (from, len): (&File, u64),
        old: &Contents,
        mut to: &File,
    ) -> io::Result<Contents> {
        let mut new = Contents::default();
        for (&tag, counts) in &old.records {
            new.records
                .insert(tag, RecordCounts { written: counts.written, ..RecordCounts::default() });
        }
        let mut unread: BTreeMap<u8, u64> = old.records.iter().map(|r| (*r.0, r.1.bytes)).collect();
        let (mut out, mut definitions) = (header.to_vec(), Definitions::default());
        let mut frames = Frames::new(from, frame::START, len);
        while let Some(frame) = frames.next()? {
            let size = frame.bytes.len() as u64;
            if frame.tag == frame::NAMES {
                for (id, text) in names::definitions(frame.payload) {
                    if self.keeps_name(id) {
                        definitions.push(&mut out, id, text)?;
                        new.name_bytes += text.len() as u64 + 2;
                    }
                }
            } else if let Some(snapshot) = placed_at(&self.snapshots, frame.offset) {
                definitions.flush(&mut out)?;
                new.snapshots.push(Placed { offset: new.len + out.len() as u64, ..snapshot });
                out.extend_from_slice(frame.bytes);
            } else if let Some(unread) = unread.get_mut(&frame.tag) {
                if is_state(frame.tag)
                    || placed_at(&self.readings, frame.offset).is_some()
                    || self.events.get(&frame.tag).is_some_and(|e| *unread <= *e)
                {
                    let counts = new.records.entry(frame.tag).or_default();
                    counts.present += 1;
                    counts.bytes += size;
                    out.extend_from_slice(frame.bytes);
                }
                *unread = unread.saturating_sub(size);
            }
            if out.len() >= 64 << 10 {
                to.write_all(&out)?;
                new.len += out.len() as u64;
                out.clear();
            }
        }
        definitions.flush(&mut out)?;
        for (&tag, counts) in
            new.records.iter().filter(|(_, counts)| counts.written > counts.present)
        {
            let payload = postcard::to_stdvec(&(tag, counts.written - counts.present));
            frame::put(&mut out, frame::DROPPED, &payload.map_err(io::Error::other)?)?;
        }
        to.write_all(&out)?;
        new.len += out.len() as u64;
        Ok(new)
    }
}

fn placed_at(records: &[Placed], offset: u64) -> Option<Placed> {
    records.binary_search_by_key(&offset, |record| record.offset).ok().map(|index| records[index])
}

/// Finds the records of each series. The writer does not remember them, since they are many.
fn series(file: &File, contents: &Contents) -> io::Result<BTreeMap<u8, Vec<Placed>>> {
    #[derive(Deserialize)]
    struct Timed {
        time_ms: u64,
    }
    let tags = contents.records.keys().filter(|&&it| tag::retention(it) == Some(Retention::Series));
    let mut series = BTreeMap::from_iter(tags.map(|&tag| (tag, Vec::<Placed>::new())));
    let mut frames = Frames::new(file, frame::START, contents.len);
    while !series.is_empty()
        && let Some(frame) = frames.next()?
    {
        if let Some(records) = series.get_mut(&frame.tag) {
            let time_ms = serde_json::from_slice(frame.payload).map_or(0, |it: Timed| it.time_ms);
            let earliest = records.last().map_or(0, |last| last.time_ms.saturating_add(1));
            let (offset, len) = (frame.offset, frame.bytes.len() as u32);
            records.push(Placed {
                offset,
                time_ms: time_ms.max(earliest),
                len,
                has_holders: false,
            });
        }
    }
    Ok(series)
}

fn is_state(tag: u8) -> bool {
    tag::retention(tag) == Some(Retention::State)
}

fn size(snapshots: &[Placed]) -> u64 {
    snapshots.iter().map(|snapshot| u64::from(snapshot.len)).sum()
}

/// Shares `room` among (bytes wanted, weight). What one does not need goes to the others.
fn share_out(mut room: u64, wants: &[(u64, u64)]) -> Vec<u64> {
    let mut order: Vec<usize> = (0..wants.len()).collect();
    order.sort_by_key(|&index| wants[index].0 / wants[index].1);
    let mut weights: u64 = wants.iter().map(|want| want.1).sum();
    let mut shares = vec![0; wants.len()];
    for index in order {
        let (wanted, weight) = wants[index];
        shares[index] = wanted.min(room * weight / weights);
        room -= shares[index];
        weights -= weight;
    }
    shares
}

/// Keeps the latest snapshots in a third of `room`, and in the rest older ones evenly spaced in
/// time, from the very first.
fn spread(snapshots: &[Placed], room: u64) -> Vec<Placed> {
    let mut taken = 0;
    let recent = snapshots.iter().rev().take_while(|snapshot| {
        taken += u64::from(snapshot.len);
        taken <= room / 3
    });
    let (old, recent) = snapshots.split_at(snapshots.len() - recent.count());
    let room = room - size(recent);
    let spaced = |gap: u64| {
        let mut next = 0;
        old.iter().copied().filter(move |snapshot| {
            let due = snapshot.time_ms >= next;
            if due {
                next = snapshot.time_ms.saturating_add(gap);
            }
            due
        })
    };
    let fits = |gap| spaced(gap).map(|snapshot| u64::from(snapshot.len)).sum::<u64>() <= room;
    let (mut low, mut high) = (0, u64::MAX);
    if !fits(high) {
        return recent.to_vec();
    }
    while low < high {
        let gap = low.midpoint(high);
        if fits(gap) { high = gap } else { low = gap + 1 }
    }
    spaced(high).chain(recent.iter().copied()).collect()
}

/// A sparse bitmap of name ids, which come in long runs.
#[derive(Default)]
struct IdSet(HashMap<u64, u64>);

impl IdSet {
    fn insert(&mut self, id: u64) {
        self.insert_run(id..id + 1);
    }

    fn insert_run(&mut self, mut run: std::ops::Range<u64>) {
        while !run.is_empty() {
            let bit = run.start % 64;
            let count = (run.end - run.start).min(64 - bit);
            *self.0.entry(run.start / 64).or_default() |= (u64::MAX >> (64 - count)) << bit;
            run.start += count;
        }
    }

    fn contains(&self, id: u64) -> bool {
        self.0.get(&(id / 64)).is_some_and(|word| word >> (id % 64) & 1 == 1)
    }
}
