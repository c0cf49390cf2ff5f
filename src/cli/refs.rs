//! `hookspot refs`: who points at a class, what it points at, and which fields hold it.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use hookspot::analysis::filter::{Filter, Pattern};
use hookspot::analysis::names::source_name;
use hookspot::analysis::references::{self, Holding, Link};
use hookspot::recording::{Census, Snapshot};
use serde::Serialize;

use super::holdings::{self, Run};
use super::output::{self, count, size, text};
use super::table::Column::{Left, Right};
use super::table::TextTable;
use super::target::{self, Target};
use super::{causes, graphs};

/// How many rows of each table a terminal gets, unless told otherwise.
const DEFAULT_TOP: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A pid, a recording, a graph or a heap dump
    target: Target,
    /// A class or a pattern, such as Session, 'byte[]' or 'com.example.*'
    class: Pattern,
    /// Only classes of this loader: a pattern for its class, its id, or 'bootstrap'
    #[arg(long, value_name = "PATTERN")]
    loader: Option<Pattern>,
    /// The snapshot's number [default: the latest graph]
    #[arg(long, value_name = "N")]
    snapshot: Option<u64>,
    /// Only the N largest rows of each table [default: 20, or all with --json]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Answer<'a> {
    snapshot: &'a Snapshot,
    classes: BTreeSet<&'a str>,
    instances: u64,
    bytes: u64,
    referrers: Vec<Link<'a>>,
    referents: Vec<Link<'a>>,
    holders: Vec<Holding<'a>>,
    unattributed_bytes: Option<u64>,
}

/// The census to show, with its head and the notes on its cause.
fn census(target: &Target, number: Option<u64>) -> Result<(Snapshot, Census, Vec<String>)> {
    let alone = |census| (Snapshot::unnumbered(&census), census, Vec::new());
    if let Some(path) = target.graph() {
        ensure!(number.is_none(), "{target} is not a recording, and has no snapshots");
        return holdings::of_graph(path, &graphs::open(path, false)?).map(alone);
    }
    let run = Run::open(target)?;
    run.graphs.notes.iter().for_each(output::warn);
    let has_any = |snapshot: &Snapshot| snapshot.has_references || snapshot.has_holders;
    let latest = run.recording.snapshots().iter().rfind(|snapshot| has_any(&run.head(snapshot)));
    // The snapshot of a graph may have been thinned out, or may be yet to come.
    if let (None, Some(graph)) = (number, run.graphs.found.last())
        && latest.is_none_or(|latest| latest.summary.time_ms < graph.file.head.time_ms)
    {
        return holdings::of_graph(&graph.path, &graph.file).map(alone);
    }
    let number = number.or(latest.map(|snapshot| snapshot.number));
    let (snapshot, census) = run.census(target::snapshot(&run.recording, number)?)?;
    ensure!(
        has_any(&snapshot),
        "snapshot {} has no references{}; take one with `hookspot snapshot PID --detail refs`, or \
         record with --detail refs (detail=refs in -agentpath)",
        snapshot.number,
        snapshot.summary.graph_note.as_ref().map(|why| format!(" ({why})")).unwrap_or_default(),
    );
    let causes = causes::notes(&run.recording, [&*snapshot.summary.cause]);
    Ok((snapshot, census, causes))
}

pub fn run(args: Args) -> Result<()> {
    let (ref snapshot, census, causes) = census(&args.target, args.snapshot)?;
    let filter = Filter { classes: vec![args.class], loader: args.loader, ..Filter::default() };
    let chosen = filter.choose(&census);
    ensure!(
        chosen.contains(&true),
        "no class in {} matches; `hookspot histo` lists them, and '*' stands for any text",
        match snapshot.number {
            0 => "the graph".into(),
            number => format!("snapshot {number}"),
        }
    );
    let classes = || census.classes.iter().zip(&chosen).filter(|class| *class.1).map(|c| c.0);
    let left = references::unattributed(&census).into_iter().zip(&chosen).filter(|left| *left.1);
    let mut answer = Answer {
        snapshot,
        classes: classes().map(|class| class.name.as_str()).collect(),
        instances: classes().map(|class| class.instances).sum(),
        bytes: classes().map(|class| class.bytes).sum(),
        referrers: references::referrers(&census, &chosen),
        referents: references::referents(&census, &chosen),
        holders: references::holdings(&census, &chosen),
        unattributed_bytes: snapshot.has_holders.then(|| left.map(|((_, bytes), _)| bytes).sum()),
    };
    if !args.json {
        return output::print(|out| answer.write(out, &causes, args.top.unwrap_or(DEFAULT_TOP)));
    }
    let top = args.top.unwrap_or(usize::MAX);
    answer.referrers.truncate(top);
    answer.referents.truncate(top);
    answer.holders.truncate(top);
    output::print_json(&answer)
}

impl Answer<'_> {
    fn write(&self, out: &mut dyn Write, causes: &[String], top: usize) -> io::Result<()> {
        writeln!(out, "{}", output::heading(self.snapshot))?;
        causes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
        output::marks(self.snapshot).try_for_each(|mark| writeln!(out, "{mark}"))?;
        let what = match self.classes.first() {
            Some(class) if self.classes.len() == 1 => source_name(class),
            _ => format!("{} classes", self.classes.len()).into(),
        };
        writeln!(
            out,
            "{}: {} instances, {}",
            text(&what),
            count(self.instances),
            size(self.bytes)
        )?;
        let mut table = TextTable::new(&[Right(13), Right(12), Right(8), Left(0)]);
        let sections = [("referrers", &self.referrers), ("referents", &self.referents)];
        for (title, links) in sections.into_iter().filter(|_| self.snapshot.has_references) {
            table.row(&[""]);
            table.row(&["references", "objects", "bytes", title]);
            for link in links.iter().take(top) {
                let path = format!("{} -> {}", link.from.describe(), source_name(link.to));
                table.row(&[
                    &count(link.references),
                    &count(link.objects),
                    &size(link.bytes),
                    &path,
                ]);
            }
            add_rest(&mut table, links.len(), top);
        }
        if let Some(unattributed) = self.unattributed_bytes {
            table.row(&[""]);
            table.row(&["", "objects", "bytes", "holders"]);
            for holding in self.holders.iter().take(top) {
                let [container, class] = [holding.container, holding.class].map(source_name);
                let name = format!("{} ({container}) -> {class}", holding.holder.describe());
                table.row(&["", &count(holding.instances), &size(holding.bytes), &name]);
            }
            add_rest(&mut table, self.holders.len(), top);
            table.row(&["", "", &size(unattributed), "unattributed"]);
        }
        table.write(out)
    }
}

fn add_rest(table: &mut TextTable, rows: usize, top: usize) {
    if rows == 0 {
        table.row(&["", "", "", "none"]);
    } else if rows > top {
        table.row(&["", "", "", &format!("and {} more; --top shows them", rows - top)]);
    }
}
