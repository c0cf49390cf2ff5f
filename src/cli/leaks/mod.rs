//! `hookspot leaks`: what keeps growing, and which field holds it.

pub mod graphs;
pub mod wording;

use std::io::{self, Write};

use anyhow::Result;
use graphs::Graphs;
use hookspot::analysis::leaks::{self, Findings};
use hookspot::analysis::owners::Question;
use hookspot::probes::now_ms;
use serde::Serialize;

use super::output::{self, text};
use super::select;
use super::target::Target;

const DEFAULT_TOP: usize = 10;
/// How many owners a graph gives by default.
pub const OWNERS: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording
    target: Target,
    #[command(flatten)]
    view: View,
}

/// What to look at, and how to show it.
#[derive(clap::Args, Clone, Default)]
pub struct View {
    /// Only the N fastest suspects [default: 10]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Ignore less growth than this, such as 20k or 5M [default: 100k, or 0.1% of the live heap]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub min_growth: Option<u64>,
    #[command(flatten)]
    pub classes: select::Classes,
    #[command(flatten)]
    pub range: select::Range,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    findings: &'a Findings,
    suspects_not_shown: usize,
    /// The time since the last snapshot.
    age_seconds: f64,
    #[serde(flatten)]
    graphs: &'a Graphs,
}

pub fn run(args: Args) -> Result<()> {
    print(&args.target, &args.view)
}

pub fn print(target: &Target, view: &View) -> Result<()> {
    let path = target.path()?;
    let recording = Target::File(path.clone()).open()?;
    let (range, filter) = (view.range.snapshots(&recording)?, view.classes.filter());
    let mut findings = leaks::find(&recording, range, &filter, view.min_growth)?;
    let top = view.top.unwrap_or(OWNERS);
    let question = Question { top, classes: filter.classes, ..Question::default() };
    let times = view.range.times(recording.snapshots());
    let graphs =
        Graphs::beside(&path, recording.origin(), times, &findings, &question, view.min_growth);

    let age_seconds = now_ms().saturating_sub(findings.time_ms) as f64 / 1000.0;
    let verdict = wording::verdict(&findings);
    let notes = wording::notes(&findings, Some(age_seconds), &graphs);
    let more = findings.suspects.len().saturating_sub(view.top.unwrap_or(DEFAULT_TOP));
    findings.suspects.truncate(findings.suspects.len() - more);
    if view.json {
        let (findings, graphs) = (&findings, &graphs);
        return output::print_json(&Json {
            findings,
            suspects_not_shown: more,
            age_seconds,
            graphs,
        });
    }
    output::print(|out| {
        if graphs.decide(&findings) {
            graphs.write_growth(out)?;
            let age = output::duration(age_seconds);
            writeln!(
                out,
                "This is from the graphs beside the recording, whose last snapshot is {age} old."
            )?;
            return graphs.graph_notes.iter().try_for_each(|note| writeln!(out, "{}", text(note)));
        }
        writeln!(out, "{}", text(&verdict))?;
        graphs.write(out)?;
        if graphs.graph.is_some() && !findings.suspects.is_empty() {
            writeln!(out, "\nWhat grew, from the censuses:")?;
        }
        write_suspects(out, &findings, more)?;
        writeln!(out)?;
        notes.iter().try_for_each(|note| writeln!(out, "{}", text(note)))
    })
}

fn write_suspects(out: &mut dyn Write, findings: &Findings, more: usize) -> io::Result<()> {
    for (rank, suspect) in (1..).zip(&findings.suspects) {
        writeln!(out, "\n{rank}. {}", text(&wording::headline(suspect, "`")))?;
        let mut previous = "";
        for (label, line) in wording::evidence(suspect) {
            let shown = if label == previous { "" } else { label };
            writeln!(out, "   {shown:13} {}", text(&line))?;
            previous = label;
        }
    }
    if more > 0 {
        writeln!(out, "\n{more} more grow more slowly; --top shows them.")?;
    }
    let leads = wording::leads(findings);
    if !leads.is_empty() {
        writeln!(out)?;
    }
    leads.iter().try_for_each(|lead| writeln!(out, "- {}", text(lead)))
}

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let text = text.strip_suffix('b').unwrap_or(&text);
    let units = [('k', 1e3), ('m', 1e6), ('g', 1e9)];
    let scaled = units.iter().find_map(|&(unit, scale)| Some((text.strip_suffix(unit)?, scale)));
    let (number, scale) = scaled.unwrap_or((text, 1.0));
    let number = number.trim().parse().ok().filter(|number: &f64| *number >= 0.0);
    number.map(|number| (number * scale) as u64).ok_or("expected a size such as 20k or 5M")
}
