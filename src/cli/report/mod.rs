//! `hookspot report`: one HTML file that needs nothing else.
//!
//! The page is `page/page.html` with the styles, the scripts and one JSON object put in. The scripts
//! make every element from that object, and give names to the browser only as text.

mod cards;
mod closeup;
mod counts;
mod diff;
mod incidents;
mod inputs;
mod process;
mod study;
mod summary;
mod waste;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hookspot::analysis::picture::Picture;
use hookspot::analysis::threads::side_by_side;
use hookspot::graph::Sampled;
use hookspot::recording::{Recording, Snapshot};
use serde::Serialize;

use self::counts::Counts;
use self::inputs::Inputs;
use self::process::Process;
use self::study::Study;
use self::summary::Summary;
use super::graphs::Contents;
use super::section::Section;
use super::target::Target;
use super::{causes, graphs, holdings, jit, output, select};

const PAGE: &str = include_str!("page/page.html");
const LICENCES: [&str; 4] = [
    "uPlot",
    include_str!("vendor/uPlot.LICENSE"),
    "d3-hierarchy",
    include_str!("vendor/d3-hierarchy.LICENSE"),
];
const LIBRARIES: [&str; 2] =
    [include_str!("vendor/uPlot.iife.min.js"), include_str!("vendor/d3-hierarchy.min.js")];
const STYLES: [&str; 2] = [include_str!("vendor/uPlot.min.css"), include_str!("page/style.css")];
const SCRIPTS: [&str; 16] = [
    include_str!("page/elements.js"),
    include_str!("page/address.js"),
    include_str!("page/chart.js"),
    include_str!("page/table.js"),
    include_str!("page/counts.js"),
    include_str!("page/cards.js"),
    include_str!("page/closeup.js"),
    include_str!("page/picture.js"),
    include_str!("page/finder.js"),
    include_str!("page/process.js"),
    include_str!("page/overview.js"),
    include_str!("page/classes.js"),
    include_str!("page/diff.js"),
    include_str!("page/lists.js"),
    include_str!("page/waste.js"),
    include_str!("page/main.js"),
];

#[derive(clap::Args)]
pub struct Args {
    /// A pid, a recording, a graph, an HPROF heap dump, or the folder of a hunt
    target: Target,
    /// A graph or a heap dump to compare it with, or several of the same run
    #[arg(value_name = "FILE")]
    more: Vec<PathBuf>,
    /// The file to write; '-' is standard output
    #[arg(short, long, value_name = "FILE", default_value = "hookspot-report.html")]
    output: PathBuf,
    /// From a heap dump, show short names and int ids, from fields such as indexName and tableId
    #[arg(long)]
    names: bool,
    /// From a heap dump, show the heaviest keys of maps and their patterns
    #[arg(long)]
    keys: bool,
    #[command(flatten)]
    range: select::Range,
    #[command(flatten)]
    classes: select::Classes,
    #[command(flatten)]
    methods: jit::Selected,
}

#[derive(Serialize)]
struct Data<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    filtered: bool,
    process: Option<Process<'a>>,
    picture: Option<&'a Picture>,
    waste: Option<&'a waste::Page>,
    diff: Option<&'a diff::Page>,
    snapshots: Vec<Snapshot>,
    /// What those of their causes mean that hookspot borrows.
    causes: Vec<String>,
    counts: Counts<'a>,
    sections: Vec<Section>,
}

/// The sections of the probes other than `heap`.
fn sections(recording: Option<&Recording>, args: &Args) -> Result<Vec<Section>> {
    let Some(recording) = recording else { return Ok(Vec::new()) };
    let mut sections = jit::report::sections(recording, &args.methods.filter())?;
    sections.extend(super::barriers::exports::section(recording)?);
    Ok(sections)
}

pub fn run(args: Args) -> Result<()> {
    ensure!(
        !graphs::is_input_file(&args.output),
        "{} is a graph or a heap dump; choose another name for the output",
        args.output.display()
    );
    let contents =
        Contents { names: args.names, hashes: true, sampled: args.keys.then_some(Sampled::Keys) };
    let Inputs { recording, graphs, baseline } =
        Inputs::open(&args.target, &args.more, contents, &args.range)?;
    let (recording, filter) = (recording.as_ref(), args.classes.filter());
    let sections = sections(recording, &args)?;
    let snapshots = match recording {
        Some(recording) if sections.is_empty() && graphs.found.is_empty() => {
            args.range.snapshots(recording)?
        }
        _ => args.range.of(recording.map_or(&[], Recording::snapshots)),
    };
    let heads = snapshots.iter().map(|snapshot| holdings::head(snapshot, &graphs.found)).collect();
    let (counts, study) = side_by_side(
        || recording.map(|recording| Counts::read(recording, snapshots, &filter)),
        || Study::new(recording, snapshots, graphs, baseline, &filter),
    );
    let study = study?;
    let all_causes = snapshots.iter().map(|snapshot| &*snapshot.summary.cause);
    let data = Data {
        summary: Summary::new(recording, snapshots, &study),
        filtered: !filter.is_empty(),
        process: Process::new(recording, study.answer.graph.as_ref()),
        picture: study.picture.as_ref().map(|it| &it.1),
        waste: study.waste.as_ref(),
        diff: study.diff.as_ref(),
        snapshots: heads,
        causes: recording.map_or(Vec::new(), |it| causes::notes(it, all_causes)),
        counts: counts.transpose()?.unwrap_or_default(),
        sections,
    };
    output::save(&args.output, |out| write(out, &data))?;
    if args.output != Path::new("-") {
        output::warn(format_args!("wrote {}", args.output.display()));
    }
    if study.answer.graph.as_ref().is_some_and(|it| it.head.keys) {
        output::warn(graphs::HAS_KEYS);
    }
    Ok(())
}

fn write(out: &mut dyn Write, data: &Data) -> Result<()> {
    let page = (PAGE.replace("/*STYLES*/", &STYLES.join("\n")))
        .replace("LICENCES", &LICENCES.join("\n\n"))
        .replace("/*LIBRARIES*/", &LIBRARIES.join("\n"))
        .replace("/*SCRIPTS*/", &SCRIPTS.join("\n"));
    let (before, after) = page.split_once("/*DATA*/").unwrap_or_default();
    // Only `<` can end a script element, and JSON has it only inside strings.
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");
    Ok(write!(out, "{before}{json}{after}")?)
}
