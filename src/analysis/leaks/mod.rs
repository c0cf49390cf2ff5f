//! Ranks sustained growth, and names the field to blame. `docs/leaks.md` explains the method.
//!
//! `outlook` judges the live heap and its classes, and `ending` how full it is. `history` traces the
//! holders, once `handover` and `recharge` have mended their charges, and `blame` follows growth up
//! to its cause. `verdict` weighs them all.

mod blame;
mod classes;
mod ending;
mod finding;
mod handover;
mod history;
mod holders;
mod loaders;
mod outlook;
mod recharge;
mod sample;
mod shapes;
mod trend;
mod verdict;

use std::cmp::Reverse;
use std::collections::HashSet;

pub use ending::{Ending, Fullness, ending};
pub use finding::*;
use handover::Handovers;
use history::History;
pub use outlook::{Confidence, Course, Growth, Outlook, outlook};
pub use trend::MIN_SNAPSHOTS;
use trend::Timeline;

use super::filter::Filter;
use super::names::family;
use super::references::unattributed;
use crate::recording::{Census, Error, Recording, Snapshot};

/// How many snapshots are read for their holders.
const HOLDER_SAMPLES: usize = 48;
/// How many classes or fields are traced, the largest first.
const MAX_SERIES: usize = 50_000;
/// How many lines of each kind of evidence a suspect has.
const EVIDENCE: usize = 5;

/// `min_growth` is in bytes; by default it is 100 kB or a thousandth of the live heap.
pub fn find(
    recording: &Recording,
    range: &[Snapshot],
    filter: &Filter,
    min_growth: Option<u64>,
) -> Result<Findings, Error> {
    let range = ending::without_aftermath(recording, range);
    let usable = outlook::usable(range);
    let (Some(first), Some(last)) = (usable.first(), usable.last()) else {
        return Ok(Findings::default());
    };
    let Outlook { course, ending, heap, classes, min_growth_bytes, growing } =
        outlook(recording, range, min_growth)?;
    let with_holders: Vec<&Snapshot> = usable.iter().copied().filter(|s| s.has_holders).collect();
    let for_holders = sample::spread(&with_holders, HOLDER_SAMPLES);
    let earlier = || ending::last_exhaustion(recording, range);
    let mut findings = Findings {
        ending,
        ran_out_earlier: if ending.is_none() { earlier() } else { None },
        course,
        heap_growth: heap,
        snapshots: usable.len(),
        snapshots_with_holders: with_holders.len(),
        snapshots_left_out: range.len() - usable.len(),
        seconds: last.summary.time_ms.saturating_sub(first.summary.time_ms) as f64 / 1000.0,
        time_ms: last.summary.time_ms,
        first_live_bytes: first.bytes,
        live_bytes: last.bytes,
        heap_max: last.summary.heap_max,
        min_growth_bytes,
        suspects: classes,
        marked: marked(&outlook::samples(&usable), &for_holders),
        ..Findings::default()
    };
    if course == Course::TooShort {
        return Ok(findings);
    }
    findings.name_fields(recording, &for_holders, &growing)?;
    findings.doubt_loaders(loaders::unconfirmed(recording, &usable)?);
    findings.doubt_within_margins(&usable);
    if !filter.is_empty() {
        let counts = recording.counts(last)?;
        let admitted = counts.rows.iter().filter(|row| {
            let (id, loader) = counts.loaders[row.loader as usize];
            filter.admits_class(recording.text(row.name))
                && filter.admits_loader(recording.text(loader), id)
        });
        let admitted = admitted.map(|row| family(recording.text(row.name))).collect();
        findings.suspects.retain(|suspect| passes(suspect, filter, &admitted));
        findings.doubts.retain(|doubt| passes(&doubt.suspect, filter, &admitted));
    }
    findings.conclude(filter.is_empty());
    if findings.verdict == Verdict::Full {
        findings.largest = classes::largest(recording, last)?;
    }
    Ok(findings)
}

impl Findings {
    /// Puts fields in the place of the classes that they account for.
    fn name_fields(
        &mut self,
        recording: &Recording,
        snapshots: &[&Snapshot],
        growing: &[String],
    ) -> Result<(), Error> {
        let Some(last) = snapshots.last() else { return Ok(()) };
        let handovers = Handovers::find(recording, snapshots, growing)?;
        let mend = |mut census: Census| {
            handovers.settle(&mut census);
            recharge::all(&mut census);
            census
        };
        let latest = recording.census(last)?;
        self.unattributed_share = Some(unattributed_share(&latest, last));
        let latest = mend(latest);
        let timeline = Timeline::new(snapshots, self.ending.map(|_| self.live_bytes));
        let history =
            History::read(snapshots, &timeline, &latest, |it| recording.census(it).map(mend))?;

        let least = self.min_growth_bytes as f64;
        let (fields, blamed) = holders::suspects(&history, snapshots, least);
        for mut class in std::mem::take(&mut self.suspects) {
            let (in_growing, in_others) =
                holders::account_for(&history, snapshots, &blamed, &class);
            if in_growing >= 0.5 {
                continue;
            }
            class.largest_holders = largest_holders(&history, &class.class);
            class.leave_out(in_growing);
            // A heap that is full has no innocent growth.
            if in_growing + in_others >= 0.5 && self.ending.is_none() {
                self.doubts.push(Doubt { reason: Reason::NoFieldGrows, suspect: class });
            } else if class.growth_bytes >= self.min_growth_bytes {
                self.suspects.push(class);
            }
        }
        let is_reloaded = |class: &str| {
            history.class_id(class).is_some_and(|id| history.classes[id].copies.trend.is_some())
        };
        let (parts, mut fields): (Vec<_>, Vec<_>) =
            fields.into_iter().partition(|suspect| loaders::is_part(suspect, is_reloaded));
        loaders::fold(parts, &mut fields);
        for Suspect { holder, alternatives, .. } in &mut fields {
            let Some(Holder { place, container }) = holder else { continue };
            let rivals = handovers.rivals(place).into_iter().take(EVIDENCE).cloned();
            alternatives.extend(rivals.map(|place| Holder { place, container: container.clone() }));
        }
        self.suspects.extend(fields);
        let jumps = holders::jumps(&history, snapshots, least.max(self.live_bytes as f64 / 20.0));
        self.doubts
            .extend(jumps.into_iter().map(|it| Doubt { reason: Reason::Jumped, suspect: it }));
        let first = (snapshots.len() > 1).then(|| recording.census(snapshots[0]).map(mend));
        self.charges =
            Some(Charges { first: first.transpose()?, last: latest, snapshot: last.number });
        Ok(())
    }
}

/// The latest snapshot read with each distinct mark.
fn marked(for_classes: &[&Snapshot], for_holders: &[&Snapshot]) -> Vec<Snapshot> {
    let mut read = [for_classes, for_holders].concat();
    read.sort_by_key(|snapshot| Reverse(snapshot.number));
    let mut seen = HashSet::from([(&None, &None)]);
    read.retain(|snapshot| seen.insert((&snapshot.summary.mismatch, &snapshot.summary.graph_note)));
    read.into_iter().cloned().collect()
}

fn unattributed_share(census: &Census, snapshot: &Snapshot) -> f64 {
    unattributed(census).iter().map(|left| left.1).sum::<u64>() as f64
        / snapshot.bytes.max(1) as f64
}

/// The fields that have gained the most of a class or, if there is no telling, that have the most.
fn largest_holders(history: &History, class: &str) -> Vec<Share> {
    let Some(class) = history.class_id(class) else { return Vec::new() };
    let held = |field: usize| &history.fields[field].held[&class];
    let mut fields = history.classes[class].held_by.clone();
    fields.sort_by_cached_key(|&field| {
        let held = held(field);
        let now = held.instances.now as f64;
        let gain = held.instances.values.first().map_or(0.0, |before| (now - before) / now);
        Reverse(((gain * held.bytes as f64) as u64, held.bytes))
    });
    let share = |field: usize| Share {
        holder: holders::holder(history, field),
        instances: held(field).instances.now,
        bytes: held(field).bytes,
    };
    fields.into_iter().take(3).map(share).collect()
}

/// A field passes by its own class or by what it holds, unless it is excluded by name.
fn passes(suspect: &Suspect, filter: &Filter, admitted: &HashSet<&str>) -> bool {
    let owner = suspect.holder.as_ref().and_then(|holder| holder.place.class.as_deref());
    let named = || owner.into_iter().chain([suspect.class.as_str()]);
    let contents = suspect.contents.iter().map(|content| content.class.as_str());
    !named().any(|class| filter.exclude.iter().any(|pattern| pattern.matches(class)))
        && named().chain(contents).any(|class| admitted.contains(class))
}
