//! `hookspot list`: one line for each collection in a recording.

use std::io::{self, Write};

use anyhow::Result;
use hookspot::analysis::leaks::{self, Ending};
use hookspot::recording::{Entry, Marking, Origin, Recording, Skipped, Snapshot, Tag};
use serde::Serialize;

use super::causes;
use super::holdings::Run;
use super::leaks::wording;
use super::output::{self, count, kind, size, text, time};
use super::select::Range;
use super::table::Column::{self, Left, Right};
use super::table::TextTable;
use super::target::Target;

const COLUMNS: [Column; 9] =
    [Right(6), Left(24), Left(10), Right(13), Right(8), Right(9), Right(9), Left(7), Left(0)];

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording
    target: Target,
    /// Also show the marking probe's calls of each hook
    #[arg(long)]
    marking: bool,
    #[command(flatten)]
    range: Range,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listing<'a> {
    origin: Option<&'a Origin>,
    warnings: &'a [String],
    /// Set if the heap was nearly full, or had run out, at the last snapshot.
    ending: Option<Ending>,
    snapshots: Vec<Snapshot>,
    /// Snapshots that are no longer in the file.
    snapshots_dropped: u64,
    skipped: Vec<Skipped>,
    skipped_dropped: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    marking: Option<Vec<Marking>>,
    marking_dropped: u64,
}

enum Item<'a> {
    Snapshot(&'a Snapshot),
    Skipped(&'a Skipped),
    Marking(&'a Marking),
}

pub fn run(args: Args) -> Result<()> {
    let run = Run::open(&args.target)?;
    let listing = Listing::new(&run, &args)?;
    if args.json {
        output::print_json(&listing)
    } else {
        output::print(|out| listing.write(out, &run.recording))
    }
}

impl<'a> Listing<'a> {
    fn new(run: &'a Run, args: &Args) -> Result<Self> {
        let recording = &run.recording;
        let all = recording.snapshots();
        let times = args.range.times(all);
        let (mut skipped, mut marking) = (Vec::new(), Vec::new());
        let markings = args.marking.then(|| recording.entries(Tag::Marking));
        for entry in recording.entries(Tag::Skipped).chain(markings.into_iter().flatten()) {
            match entry {
                Ok(Entry::Skipped(entry)) if times.contains(&entry.time_ms) => skipped.push(entry),
                Ok(Entry::Marking(entry)) if times.contains(&entry.time_ms) => marking.push(entry),
                Ok(_) => {}
                Err(error) => output::warn(format_args!("warning: {error}")),
            }
        }
        Ok(Self {
            origin: recording.origin(),
            warnings: recording.warnings(),
            ending: leaks::ending(recording, args.range.of(all)),
            snapshots: args.range.of(all).iter().map(|it| run.head(it)).collect(),
            snapshots_dropped: all.last().map_or(0, |s| s.number.saturating_sub(all.len() as u64)),
            skipped,
            skipped_dropped: recording.dropped(Tag::Skipped),
            marking: args.marking.then_some(marking),
            marking_dropped: recording.dropped(Tag::Marking),
        })
    }

    fn write(&self, out: &mut dyn Write, recording: &Recording) -> io::Result<()> {
        self.ending.iter().try_for_each(|it| writeln!(out, "{}", wording::ending(it)))?;
        if let Some(Origin { pid, main, jvm_version, collector, .. }) = self.origin {
            let line = format!("{main}, pid {pid}, JVM {jvm_version}, {collector}");
            writeln!(out, "{}", text(line.trim_start_matches(", ")))?;
        }
        let mut table = TextTable::new(&COLUMNS);
        table.row(&[
            "number",
            "time",
            "GC",
            "objects",
            "live",
            "heap used",
            "cost",
            "detail",
            "cause",
        ]);
        let mut items: Vec<(u64, Item)> = Vec::new();
        items.extend(self.snapshots.iter().map(|s| (s.summary.time_ms, Item::Snapshot(s))));
        items.extend(self.skipped.iter().map(|s| (s.time_ms, Item::Skipped(s))));
        items.extend(self.marking.iter().flatten().map(|m| (m.time_ms, Item::Marking(m))));
        items.sort_by_key(|item| item.0);
        items.iter().for_each(|(_, item)| item.add_to(&mut table));
        table.write(out)?;
        for (dropped, what) in [
            (self.snapshots_dropped, "older snapshots"),
            (self.skipped_dropped, "older skipped collections"),
            (self.marking.as_ref().map_or(0, |_| self.marking_dropped), "older marking counts"),
        ] {
            if dropped > 0 {
                writeln!(out, "{} {what} are no longer in this file", count(dropped))?;
            }
        }
        let causes = self.snapshots.iter().map(|it| &*it.summary.cause);
        causes::notes(recording, causes).iter().try_for_each(|note| writeln!(out, "{note}"))
    }
}

impl Item<'_> {
    fn add_to(&self, table: &mut TextTable) {
        match self {
            Self::Snapshot(snapshot) => {
                let summary = &snapshot.summary;
                let detail = match (snapshot.has_holders, snapshot.has_references) {
                    (true, _) => "holders",
                    (_, true) => "refs",
                    _ => "classes",
                };
                table.row(&[
                    &snapshot.number.to_string(),
                    &time(summary.time_ms),
                    kind(summary.kind),
                    &count(snapshot.instances),
                    &size(snapshot.bytes),
                    &size(summary.heap_used),
                    &format!("{:.1} ms", summary.cpu_ns as f64 / 1e6),
                    detail,
                    &summary.cause,
                ]);
                output::marks(snapshot).for_each(|mark| table.row(&["", &mark]));
            }
            Self::Skipped(Skipped { time_ms, kind: gc, reason }) => {
                table.row(&["-", &time(*time_ms), kind(*gc), &format!("skipped: {reason}")]);
            }
            Self::Marking(Marking { time_ms, kind: gc, cause, hooks }) => {
                table.row(&["-", &time(*time_ms), kind(*gc), &format!("marking hooks: {cause}")]);
                for hook in hooks {
                    let state =
                        format!("{}  {}", if hook.armed { "on " } else { "off" }, hook.name);
                    table.row(&["", "", "", &count(hook.calls), &state]);
                }
            }
        }
    }
}
