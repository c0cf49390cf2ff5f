//! `hookspot diff`: what changed between two snapshots.

use std::io::{self, Write};

use anyhow::{Result, bail};
use hookspot::analysis::diff::{Change, diff};
use hookspot::analysis::histogram::histogram;
use hookspot::recording::Snapshot;
use serde::Serialize;

use super::output::{self, count, duration, signed};
use super::table::Column::{Left, Right};
use super::table::TextTable;
use super::target::Target;
use super::{causes, histo, select};

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording; the first and the last snapshot in range are compared
    target: Target,
    #[command(flatten)]
    range: select::Range,
    #[command(flatten)]
    view: histo::View,
}

#[derive(Serialize)]
struct Difference<'a> {
    from: &'a Snapshot,
    to: &'a Snapshot,
    instances_change: i64,
    bytes_change: i64,
    classes: Vec<Change<'a>>,
}

pub fn run(args: Args) -> Result<()> {
    let recording = args.target.open()?;
    let [from, .., to] = args.range.snapshots(&recording)? else {
        bail!(
            "a diff takes two snapshots, and there is one; `hookspot snapshot PID` takes another"
        );
    };
    let filter = args.view.classes.filter();
    let before = histogram(&recording, &recording.counts(from)?, &filter);
    let after = histogram(&recording, &recording.counts(to)?, &filter);
    let mut classes = diff(&before, &after);
    classes.retain(|change| (change.instances_change, change.bytes_change) != (0, 0));
    let instances_change = classes.iter().map(|change| change.instances_change).sum();
    let bytes_change = classes.iter().map(|change| change.bytes_change).sum();
    classes.truncate(args.view.top.unwrap_or(usize::MAX));
    let difference = Difference { from, to, instances_change, bytes_change, classes };
    if args.view.json {
        return output::print_json(&difference);
    }
    let causes = causes::notes(&recording, [from, to].map(|it| &*it.summary.cause));
    output::print(|out| difference.write(out, &causes, args.view.show_loaders))
}

impl Difference<'_> {
    fn write(&self, out: &mut dyn Write, causes: &[String], show_loaders: bool) -> io::Result<()> {
        let elapsed = self.to.summary.time_ms.saturating_sub(self.from.summary.time_ms);
        writeln!(out, "From: {}", output::heading(self.from))?;
        writeln!(
            out,
            "To:   {}, {} later",
            output::heading(self.to),
            duration(elapsed as f64 / 1e3)
        )?;
        causes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
        for mark in output::marks(self.from).chain(output::marks(self.to)) {
            writeln!(out, "{mark}")?;
        }
        let mut table = TextTable::new(&[Right(15), Right(13), Right(14), Right(12), Left(0)]);
        table.row(&["bytes +/-", "instances +/-", "bytes", "instances", "class name"]);
        for Change { line, instances_change, bytes_change } in &self.classes {
            let mut name = line.name.to_owned();
            if show_loaders {
                name += &format!(" ({} {})", line.loader, line.loader_id);
            }
            let changes = [*bytes_change, *instances_change].map(|change| signed(change, count));
            let now = [line.bytes, line.instances].map(count);
            table.row(&[&changes[0], &changes[1], &now[0], &now[1], &name]);
        }
        let totals = [self.bytes_change, self.instances_change].map(|change| signed(change, count));
        table.row(&[&totals[0], &totals[1], "", "", "Total"]);
        table.write(out)
    }
}
