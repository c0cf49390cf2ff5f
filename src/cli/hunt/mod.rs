//! `hookspot hunt`: watches a JVM until it can say whether it leaks, what, and from which line.

mod files;
mod outcome;
mod pace;
mod peaks;
mod text;
mod visit;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hookspot::analysis::leaks::Findings;
use hookspot::recording::{Occupancy, Recording};

use self::files::Files;
use self::outcome::{Outcome, Stop};
use self::pace::{Pace, Step};
use self::peaks::Lookout;
use self::visit::Visit;
use super::client::Watcher;
use super::headroom::NoRoom;
use super::leaks::graphs::Graphs;
use super::leaks::{self, Answer, Threshold, View};
use super::live::graph::GraphArgs;
use super::live::progress::{Interrupts, Progress};
use super::output;

/// So many graphs in a row may fail before the hunt ends.
const MOST_FAILURES: usize = 4;
/// A graph that has begun may end this much after the time, or a quarter of the time if that is more.
const OVERTIME: Duration = Duration::from_secs(15);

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
    #[command(flatten)]
    threshold: Threshold,
    /// The folder for the recording and the graphs
    #[arg(short, long, value_name = "FOLDER", default_value = ".")]
    output: PathBuf,
    /// Show every step of each path
    #[arg(long)]
    full_paths: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Exit with 3 if there is a leak
    #[arg(long)]
    fail_on_leak: bool,
    #[command(flatten)]
    graph_args: GraphArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let interrupts = Interrupts::catch_all();
    let files = Files::new(&args.output, args.pid)?;
    let visit = Visit::begin(args.pid, &args.graph_args)?;
    let mut hunt = Hunt {
        pace: Pace::new(args.time, visit.pauses),
        warnings: visit.warnings.clone(),
        start: Instant::now(),
        lookout: Lookout::new(),
        graphs: Graphs::new(args.threshold.min_growth),
        findings: Findings::default(),
        args: &args,
        files,
        visit,
    };
    let stopped = hunt.watch(&interrupts);
    let outcome = hunt.finish(stopped)?;
    let Findings { verdict, graphs, ending, ref suspects, .. } = outcome.answer.findings;
    if stopped == Stop::GraphsFailed && graphs == 0 && ending.is_none() && suspects.is_empty() {
        bail!(outcome.warnings.join("; "));
    }
    match args.json {
        true => output::print_json(&outcome.json())?,
        false => output::print(|out| text::write(out, &outcome, args.full_paths))?,
    }
    Ok(leaks::exit_code(args.fail_on_leak, verdict))
}

struct Hunt<'a> {
    args: &'a Args,
    visit: Visit,
    files: Files,
    pace: Pace,
    lookout: Lookout,
    graphs: Graphs,
    /// As of the latest graph.
    findings: Findings,
    start: Instant,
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
            if self.pace.is_sure(&self.findings) {
                break Stop::Sure;
            }
            match self.pace.next(now) {
                Step::End => break Stop::TimeUp,
                Step::Wait => {
                    progress
                        .progress(&text::progress(&self.findings), Some(self.pace.percent(now)));
                    if let Some(surge) = self.lookout.wait(&self.visit.client) {
                        self.catch(surge);
                    }
                }
                Step::Census => {
                    let live = self.visit.census();
                    self.pace.took_census(now..self.start.elapsed(), live);
                }
                Step::Graph => match self.graph(now, &mut progress) {
                    Ok(()) => failures.clear(),
                    // No later graph is likely to be smaller.
                    Err(cause) if cause.is::<NoRoom>() && self.findings.graphs == 0 => {
                        failures
                            .push(format!("{cause}; they are in {}", self.args.output.display()));
                        break Stop::GraphsFailed;
                    }
                    Err(cause) => failures.push(format!("{cause:#}")),
                },
            }
        };
        self.warnings.extend(failures.pop());
        if self.findings.graphs == 0 { Stop::GraphsFailed } else { stop }
    }

    fn graph(&mut self, now: Duration, progress: &mut Progress) -> Result<()> {
        let Args { pid, graph_args, time, .. } = self.args;
        let graph_args = GraphArgs { spike_above: self.lookout.spike_above, ..graph_args.clone() };
        let deadline = Some(self.start + *time + OVERTIME.max(*time / 4));
        let taken =
            self.files.add_graph(|file, folder| graph_args.take_by(deadline, *pid, file, folder));
        self.pace.took_graph(now..self.start.elapsed(), taken.is_ok());
        self.visit.hold_recording();
        progress.progress("comparing the graphs", None);
        let file = taken?;
        if self.lookout.is_in_spike(&file) {
            self.free_spike();
        }
        self.pace.live_bytes = file.end.bytes;
        self.graphs.retain(|time_ms| self.files.has_graph(time_ms));
        self.graphs.add(&file)?;
        let recording = self.visit.read_recording();
        let snapshots = recording.as_ref().map_or(&[][..], Recording::snapshots);
        self.findings = Answer::new(recording.as_ref(), snapshots, &self.graphs)?.findings;
        Ok(())
    }

    /// A spike that gets away is no loss to the verdict.
    fn catch(&mut self, surge: Occupancy) {
        let (start, pid) = (Instant::now(), self.args.pid);
        let graph_args = GraphArgs { is_of_spike: true, ..self.args.graph_args.clone() };
        let deadline = Some(self.start + self.args.time + OVERTIME);
        let added = self.files.add_spike(
            |file, folder| graph_args.take_by(deadline, pid, file, folder),
            |graph| self.lookout.took_graph(surge, graph.map(|it| it.end.bytes), start.elapsed()),
        );
        self.or_warn(Some(added));
        self.free_spike();
    }

    /// A cycle that began in a spike frees none of it, and its graph has kept the next cycle waiting. So one
    /// is asked for at once, before the next spike needs the room.
    fn free_spike(&mut self) {
        if !self.visit.pauses {
            self.visit.census();
        }
    }

    /// The answer is that of `leaks` for the files that are kept.
    fn finish(mut self, stopped: Stop) -> Result<Outcome> {
        let left = self.visit.end();
        self.warnings.extend(left.warnings);
        let kept = left.recording.map(|source| self.files.keep_recording(&source));
        let recording = self.or_warn(kept);
        let view = View { top: Some(self.args.top), ..View::default() };
        let answer = recording
            .as_deref()
            .map(|path| Answer::of_files(path, &Recording::open(path)?, &view, &mut self.graphs));
        let mut answer = match self.or_warn(answer) {
            Some(answer) => answer,
            None => Answer::new(None, &[], &self.graphs)?,
        };
        answer.is_of_hunt = true;
        // Whoever interrupts a graph knows why it is missing.
        if let Some(last) =
            answer.findings.marked.last_mut().filter(|_| stopped == Stop::Interrupted)
        {
            last.summary.graph_note = None;
        }
        let (warnings, graph_files) = (self.warnings, self.files.graphs());
        Ok(Outcome { answer, stopped, warnings, recording, graph_files })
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
