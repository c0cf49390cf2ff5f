//! `hookspot histo`: one census, in the layout of `jcmd GC.class_histogram`.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use hookspot::analysis::histogram::{self, Line, histogram};
use hookspot::recording::{Recording, Snapshot};
use serde::Serialize;

use super::holdings::{self, Run};
use super::target::{self, Target};
use super::{causes, graphs, output, select};

#[derive(clap::Args)]
pub struct Args {
    /// A pid, a recording, a graph or a heap dump
    target: Target,
    /// The snapshot's number [default: the latest]
    #[arg(long, value_name = "N")]
    snapshot: Option<u64>,
    #[command(flatten)]
    view: View,
}

/// How to show a histogram.
#[derive(clap::Args, Clone, Default)]
pub struct View {
    /// Only the N largest classes
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Name each class's loader
    #[arg(long)]
    pub show_loaders: bool,
    #[command(flatten)]
    pub classes: select::Classes,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Serialize)]
pub struct Json<'a> {
    #[serde(flatten)]
    pub snapshot: &'a Snapshot,
    pub classes: &'a [Line<'a>],
}

#[derive(Serialize)]
struct Both<'a, T> {
    #[serde(flatten)]
    histogram: Json<'a>,
    #[serde(flatten)]
    more: T,
}

pub fn run(args: Args) -> Result<()> {
    let Args { target, snapshot, view } = args;
    if let Some(path) = target.graph() {
        ensure!(snapshot.is_none(), "{target} is not a recording, and has no snapshots");
        let census = holdings::classes_of_graph(path, &graphs::open(path, false)?)?;
        let lines = histogram::of_census(&census, &view.classes.filter());
        return view.print(&Snapshot::unnumbered(&census), &[], &lines, &());
    }
    let run = Run::open(&target)?;
    print(&run.recording, &run.head(target::snapshot(&run.recording, snapshot)?), &view, &())
}

/// Prints a snapshot. The fields of `more` are added to its JSON.
pub fn print(
    recording: &Recording,
    snapshot: &Snapshot,
    view: &View,
    more: &impl Serialize,
) -> Result<()> {
    let lines = histogram(recording, &recording.counts(snapshot)?, &view.classes.filter());
    view.print(snapshot, &causes::notes(recording, [&*snapshot.summary.cause]), &lines, more)
}

impl View {
    fn print(
        &self,
        snapshot: &Snapshot,
        causes: &[String],
        lines: &[Line],
        more: &impl Serialize,
    ) -> Result<()> {
        if self.json {
            let histogram = Json { snapshot, classes: self.shown(lines) };
            return output::print_json(&Both { histogram, more });
        }
        output::print(|out| {
            writeln!(out, "{}", output::heading(snapshot))?;
            causes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
            output::marks(snapshot).try_for_each(|mark| writeln!(out, "{mark}"))?;
            self.table(out, lines)
        })
    }

    fn shown<'a>(&self, lines: &'a [Line<'a>]) -> &'a [Line<'a>] {
        &lines[..lines.len().min(self.top.unwrap_or(usize::MAX))]
    }

    fn table(&self, out: &mut dyn Write, lines: &[Line]) -> io::Result<()> {
        writeln!(out, " num     #instances         #bytes  class name")?;
        writeln!(out, "----------------------------------------------")?;
        for (rank, line) in (1..).zip(self.shown(lines)) {
            let name = output::text(line.name);
            write!(out, "{rank:4}: {:13}  {:13}  {name}", line.instances, line.bytes)?;
            if self.show_loaders {
                write!(out, " ({} {})", output::text(line.loader), line.loader_id)?;
            }
            writeln!(out)?;
        }
        let instances: u64 = lines.iter().map(|line| line.instances).sum();
        let bytes: u64 = lines.iter().map(|line| line.bytes).sum();
        writeln!(out, "Total {instances:13}  {bytes:13}")
    }
}
