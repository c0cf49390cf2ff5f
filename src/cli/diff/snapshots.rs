//! The difference of two snapshots of a recording.

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use hookspot::analysis::diff::{Change, diff};
use hookspot::analysis::histogram::histogram;
use hookspot::analysis::names::source_name;
use hookspot::recording::Snapshot;
use serde::Serialize;

use super::args::{Args, Changes};
use super::text::{class_row, class_table};
use crate::cli::causes;
use crate::cli::output::{self, duration};

#[derive(Serialize)]
struct Difference<'a> {
    from: &'a Snapshot,
    to: &'a Snapshot,
    instances_change: i64,
    bytes_change: i64,
    classes: Vec<Change<'a>>,
}

pub fn run(args: &Args) -> Result<Changes> {
    ensure!(
        args.old.graph().is_none(),
        "{} is not a recording; name a second graph or heap dump to compare it with",
        args.old
    );
    let recording = args.old.open()?;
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
    let changes = classes.iter().map(|it| (source_name(it.line.name).into(), it.bytes_change));
    let whole = ("the live heap".into(), to.bytes as i64 - from.bytes as i64);
    let changes = [whole].into_iter().chain(changes).collect();
    classes.truncate(args.view.top.unwrap_or(usize::MAX));
    let difference = Difference { from, to, instances_change, bytes_change, classes };
    if args.view.json {
        output::print_json(&difference)?;
    } else {
        let causes = causes::notes(&recording, [from, to].map(|it| &*it.summary.cause));
        output::print(|out| difference.write(out, &causes, args.view.show_loaders))?;
    }
    Ok(changes)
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
        if self.classes.is_empty() && (self.bytes_change, self.instances_change) == (0, 0) {
            writeln!(out, "No class has changed.")?;
        }
        let mut table = class_table();
        for Change { line, instances_change, bytes_change } in &self.classes {
            let mut name = line.name.to_owned();
            if show_loaders {
                name += &format!(" ({} {})", line.loader, line.loader_id);
            }
            let changes = [*bytes_change, *instances_change];
            class_row(&mut table, changes, Some([line.bytes, line.instances]), &name);
        }
        class_row(&mut table, [self.bytes_change, self.instances_change], None, "Total");
        table.write(out)
    }
}
