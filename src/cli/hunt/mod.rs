//! `hookspot hunt`: watches a JVM until it can say whether it leaks, what, and from which line.

mod censuses;
mod files;
mod pace;
pub mod text;
mod visit;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hookspot::analysis::dominators::Tree;
use hookspot::analysis::growth::{self, Findings, Series, Verdict};
use hookspot::analysis::leaks::Ending;
use hookspot::graph::GraphFile;
use hookspot::probes::now_ms;
use serde::Serialize;

use self::censuses::Censuses;
use self::files::Files;
use self::pace::{Pace, Step};
use self::visit::Visit;
use super::client::Watcher;
use super::leaks::{self, Evidence};
use super::live::graph::Taking;
use super::live::progress::{Interrupts, Progress};
use super::{headroom, output};

/// So many graphs in a row may fail before the hunt ends.
const MOST_FAILURES: usize = 4;
/// A graph that has begun may end this much after the time, or a quarter of the time if that is more.
const OVERTIME: Duration = Duration::from_secs(15);
/// How soon a signal or the JVM's end is noticed.
const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// The JVM
    pid: u32,
    /// The longest time to watch, such as 30s or 2h
    #[arg(long = "for", value_name = "TIME", default_value = "5m", value_parser = parse_time)]
    time: Duration,
    /// Only the N fastest suspects
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    /// Ignore less growth than this, such as 20k or 5M [default: 100k, or 0.01% of the live heap]
    #[arg(long, value_name = "SIZE", value_parser = hookspot::units::parse_size)]
    min_growth: Option<u64>,
    /// The folder for the recording and the graphs
    #[arg(short, long, value_name = "FOLDER", default_value = ".")]
    output: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Exit with 3 if there is a leak
    #[arg(long)]
    fail_on_leak: bool,
    #[command(flatten)]
    taking: Taking,
}

/// Why a hunt ended.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Stop {
    Sure,
    TimeUp,
    Interrupted,
    JvmEnded,
    GraphsFailed,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    findings: Findings,
    verdict_from: Evidence,
    /// Set if the heap was nearly full, or had run out, at the last census.
    ending: Option<Ending>,
    /// What `leaks` says of the recording, if the graphs leave the answer to that.
    leaks: Option<leaks::Answer>,
    suspects_not_shown: usize,
    stopped: Stop,
    /// What went wrong on the way.
    warnings: Vec<String>,
    recording: Option<PathBuf>,
    graph_files: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let interrupts = Interrupts::catch_all();
    let files = Files::new(&args.output, args.pid)?;
    let visit = Visit::begin(args.pid, &args.taking)?;
    let mut hunt = Hunt {
        pace: Pace::new(args.time, visit.needs_pause),
        warnings: visit.warnings.clone(),
        start: Instant::now(),
        start_ms: now_ms(),
        series: Series::default(),
        args: &args,
        files,
        visit,
    };
    hunt.series.min_growth = args.min_growth;
    let stopped = hunt.watch(&interrupts);
    let outcome = hunt.finish(stopped);
    if stopped == Stop::GraphsFailed && outcome.findings.graphs == 0 && outcome.leaks.is_none() {
        bail!(outcome.warnings.join("; "));
    }
    match args.json {
        true => output::print_json(&outcome)?,
        false => output::print(|out| text::outcome(out, &outcome))?,
    }
    Ok(leaks::exit_code(args.fail_on_leak && outcome.findings.verdict == Verdict::Leak))
}

/// Adds a graph to the series, if the memory for that can be spared.
pub fn analyse(series: &mut Series, file: &GraphFile) -> Result<()> {
    let advice = "copy the files to a machine with more, and run `hookspot leaks FILE` there";
    headroom::require(growth::memory_needed(file), "the analysis", advice)?;
    series.add(file, &Tree::build(file)?);
    Ok(())
}

struct Hunt<'a> {
    args: &'a Args,
    visit: Visit,
    files: Files,
    pace: Pace,
    series: Series,
    start: Instant,
    start_ms: u64,
    warnings: Vec<String>,
}

impl Hunt<'_> {
    fn watch(&mut self, interrupts: &Interrupts) -> Stop {
        let (mut progress, mut failures) = (Progress::new(), Vec::new());
        let stop = loop {
            if interrupts.has_come() {
                return Stop::Interrupted;
            } else if !self.visit.is_alive() {
                return Stop::JvmEnded;
            } else if failures.len() == MOST_FAILURES {
                break Stop::GraphsFailed;
            }
            let now = self.start.elapsed();
            if self.pace.is_sure(self.series.findings()) {
                break Stop::Sure;
            }
            match self.pace.next(now) {
                Step::End => break Stop::TimeUp,
                Step::Wait => {
                    progress.progress(
                        &text::progress(self.series.findings()),
                        Some(self.pace.percent(now)),
                    );
                    std::thread::sleep(POLL);
                }
                Step::Census => {
                    let live = self.visit.census();
                    self.pace.took_census(now..self.start.elapsed(), live);
                }
                Step::Graph => match self.graph(now, &mut progress) {
                    Ok(()) => failures.clear(),
                    Err(cause) => failures.push(format!("{cause:#}")),
                },
            }
        };
        self.warnings.extend(failures.pop());
        if self.series.findings().graphs == 0 { Stop::GraphsFailed } else { stop }
    }

    fn graph(&mut self, now: Duration, progress: &mut Progress) -> Result<()> {
        let Args { pid, taking, time, .. } = self.args;
        let deadline = Some(self.start + *time + OVERTIME.max(*time / 4));
        let taken = self
            .files
            .add_graph(|file, folder| taking.take_by(deadline, *pid, file, folder).map(drop));
        self.pace.took_graph(now..self.start.elapsed(), taken.is_ok());
        self.visit.hold_recording();
        progress.progress("comparing the graphs", None);
        let file = GraphFile::open(taken?)?;
        self.pace.live_bytes = file.end.bytes;
        analyse(&mut self.series, &file)
    }

    fn finish(mut self, stopped: Stop) -> Outcome {
        let left = self.visit.end();
        self.warnings.extend(left.warnings);
        let kept = left.recording.map(|source| self.files.keep_recording(&source));
        let recording = self.or_warn(kept);
        let censuses = recording.as_deref().map(|path| Censuses::open(path, self.start_ms));
        let censuses = self.or_warn(censuses);
        let ending = censuses.as_ref().and_then(|it| it.ending);
        let added = self.files.near_death().map(|graph| self.add_near_death(&graph, ending));
        self.or_warn(added);

        let mut findings = self.series.findings().clone();
        let suspects_not_shown = text::cut(&mut findings, self.args.top);
        let is_open = findings.graphs < 2 || ending.is_some() && findings.verdict != Verdict::Leak;
        let Args { top, min_growth, .. } = *self.args;
        let leaks = censuses.filter(|_| is_open).map(|it| it.answer(top, min_growth));
        let leaks = self.or_warn(leaks).flatten();
        if is_open {
            findings.verdict = censuses::verdict(leaks.as_ref());
        }
        Outcome {
            findings,
            verdict_from: leaks.as_ref().map_or(Evidence::Graphs, |it| it.verdict_from),
            ending,
            leaks,
            suspects_not_shown,
            stopped,
            warnings: self.warnings,
            recording,
            graph_files: self.files.graphs(),
        }
    }

    /// The agent's own graph counts if it is the latest, whether or not the JVM has outlived it.
    fn add_near_death(&mut self, path: &Path, ending: Option<Ending>) -> Result<()> {
        let file = GraphFile::open(path)?;
        let latest = self.series.findings().series.last().map_or(self.start_ms, |it| it.time_ms);
        if file.head.time_ms <= latest {
            return Ok(());
        }
        self.series.ended_full = leaks::graphs::shows_ending(&file, ending);
        analyse(&mut self.series, &file)
    }

    fn or_warn<T>(&mut self, result: Option<Result<T>>) -> Option<T> {
        result?.map_err(|cause| self.warnings.push(format!("{cause:#}"))).ok()
    }
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let range = Duration::from_secs(1)..=Duration::from_secs(365 * 86_400);
    let time = humantime::parse_duration(text.trim()).ok().filter(|time| range.contains(time));
    time.ok_or("expected a time from a second to a year, such as 30s, 5m or 2h")
}
