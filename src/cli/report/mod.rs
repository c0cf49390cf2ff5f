//! `hookspot report`: one HTML file that needs nothing else.
//!
//! The page is `page.html` with the style, the scripts and one JSON object put in. The scripts make
//! every element from that object, and give names to the browser only as text.

mod counts;
mod holders;
pub mod section;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hookspot::analysis::filter::Filter;
use hookspot::analysis::leaks::{self, Findings, Point, Suspect, Verdict};
use hookspot::analysis::owners::Question;
use hookspot::recording::{Origin, Recording, Snapshot};
use section::Section;
use serde::Serialize;

use super::leaks::graphs::Graphs;
use super::leaks::{OWNERS, wording};
use super::target::Target;
use super::{jit, output, select};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("style.css");
const SCRIPTS: [&str; 6] = [
    include_str!("elements.js"),
    include_str!("chart.js"),
    include_str!("table.js"),
    include_str!("counts.js"),
    include_str!("holders.js"),
    include_str!("main.js"),
];
const SUSPECTS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording
    target: Target,
    /// The file to write; '-' is standard output
    #[arg(short, long, value_name = "FILE", default_value = "hookspot-report.html")]
    output: PathBuf,
    #[command(flatten)]
    range: select::Range,
    #[command(flatten)]
    classes: select::Classes,
    #[command(flatten)]
    methods: jit::Selected,
}

#[derive(Serialize)]
struct Data<'a> {
    origin: Option<&'a Origin>,
    warnings: &'a [String],
    filtered: bool,
    snapshots: &'a [Snapshot],
    leaks: Leaks<'a>,
    counts: counts::Counts<'a>,
    holders: Option<holders::Holders>,
    sections: Vec<Section>,
}

#[derive(Serialize)]
struct Leaks<'a> {
    verdict: Verdict,
    /// How full the heap ended, if that matters.
    ending: Option<String>,
    summary: String,
    /// From a graph, as `why` prints them.
    owners: Option<String>,
    leads: Vec<String>,
    notes: Vec<String>,
    suspects: Vec<Card<'a>>,
}

#[derive(Serialize)]
struct Card<'a> {
    /// Prose and names in turn.
    headline: Vec<String>,
    evidence: Vec<(&'static str, String)>,
    series: &'a [Point],
}

/// The sections of the probes other than `heap`.
fn sections(recording: &Recording, args: &Args) -> Result<Vec<Section>> {
    let mut sections = jit::report::sections(recording, &args.methods.filter())?;
    sections.extend(super::barriers::exports::section(recording)?);
    Ok(sections)
}

pub fn run(args: Args) -> Result<()> {
    let recording = args.target.open()?;
    let sections = sections(&recording, &args)?;
    let has_only_sections = recording.snapshots().is_empty() && !sections.is_empty();
    let snapshots = if has_only_sections { &[] } else { args.range.snapshots(&recording)? };
    let filter: Filter = args.classes.filter();
    let (findings, counts) = std::thread::scope(|scope| {
        let findings = scope.spawn(|| leaks::find(&recording, snapshots, &filter, None));
        let counts = counts::Counts::read(&recording, snapshots, &filter);
        (findings.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), counts)
    });
    let findings = findings?;
    let question = Question { top: OWNERS, classes: filter.classes.clone(), ..Question::default() };
    let (path, times) = (args.target.path()?, args.range.times(recording.snapshots()));
    let graphs = Graphs::beside(&path, recording.origin(), times, &findings, &question, None);
    let data = Data {
        origin: recording.origin(),
        warnings: recording.warnings(),
        filtered: !filter.is_empty(),
        snapshots,
        leaks: Leaks::new(&findings, &graphs)?,
        counts: counts?,
        holders: holders::Holders::read(&recording, snapshots, &filter)?,
        sections,
    };
    output::save(&args.output, |out| write(out, &data))?;
    if args.output != Path::new("-") {
        output::warn(format_args!("wrote {}", args.output.display()));
    }
    Ok(())
}

fn write(out: &mut dyn Write, data: &Data) -> Result<()> {
    let page = PAGE.replace("/*STYLE*/", STYLE).replace("/*SCRIPTS*/", &SCRIPTS.join("\n"));
    let (before, after) = page.split_once("/*DATA*/").unwrap_or_default();
    // Only `<` can end a script element, and JSON has it only inside strings.
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");
    Ok(write!(out, "{before}{json}{after}")?)
}

impl<'a> Leaks<'a> {
    fn new(findings: &'a Findings, graphs: &Graphs) -> Result<Self> {
        let mut owners = Vec::new();
        graphs.write(&mut owners)?;
        // No class name has a semicolon, once it is spelled as in source.
        let card = |suspect: &'a Suspect| Card {
            headline: wording::headline(suspect, ";").split(';').map(String::from).collect(),
            evidence: wording::evidence(suspect),
            series: &suspect.series,
        };
        let by_censuses = || (findings.verdict, wording::verdict(findings));
        let (verdict, summary) = graphs.verdict(findings).unwrap_or_else(by_censuses);
        Ok(Self {
            verdict,
            ending: findings.ending.as_ref().map(wording::ending),
            owners: (!owners.is_empty()).then(|| String::from_utf8_lossy(&owners).trim().into()),
            leads: wording::leads(findings),
            summary,
            notes: wording::notes(findings, None, graphs),
            suspects: findings.suspects.iter().take(SUSPECTS).map(card).collect(),
        })
    }
}
