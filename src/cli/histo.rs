//! `hookspot histo`: one census, in the layout of `jcmd GC.class_histogram`.

use std::io::{self, Write};

use anyhow::Result;
use hookspot::analysis::histogram::{Line, histogram};
use hookspot::recording::{Recording, Snapshot};
use serde::Serialize;

use super::target::{self, Target};
use super::{causes, output, select};

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording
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
    let recording = args.target.open()?;
    print(&recording, target::snapshot(&recording, args.snapshot)?, &args.view, &())
}

/// Prints a snapshot. The fields of `more` are added to its JSON.
pub fn print(
    recording: &Recording,
    snapshot: &Snapshot,
    view: &View,
    more: &impl Serialize,
) -> Result<()> {
    let lines = histogram(recording, &recording.counts(snapshot)?, &view.classes.filter());
    if view.json {
        let histogram = Json { snapshot, classes: view.shown(&lines) };
        return output::print_json(&Both { histogram, more });
    }
    output::print(|out| {
        writeln!(out, "{}", output::heading(snapshot))?;
        let causes = causes::notes(recording, [&*snapshot.summary.cause]);
        causes
            .into_iter()
            .chain(output::marks(snapshot))
            .try_for_each(|it| writeln!(out, "{it}"))?;
        view.table(out, &lines)
    })
}

impl View {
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
