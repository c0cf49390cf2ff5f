//! `hookspot barriers`: the counts of G1's post-write barrier.

pub mod exports;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hookspot::probes::now_ms;
use hookspot::recording::{Barriers, Entry, Recording, Tag};
use serde::Serialize;

use super::output;
use super::table::Column::{Left, Right};
use super::table::TextTable;
use super::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// A running JVM's pid, or a recording
    target: Target,
    /// Repeat at this interval, such as 1s; a recording is replayed
    #[arg(long, value_parser = interval)]
    interval: Option<Duration>,
    /// Stop after this many readings
    #[arg(long, requires = "interval")]
    count: Option<NonZeroUsize>,
    /// Print JSON; with --interval, one reading a line
    #[arg(long)]
    json: bool,
}

fn interval(text: &str) -> Result<Duration> {
    let interval = humantime::parse_duration(&text.trim().to_ascii_lowercase())?;
    let allowed = Duration::from_millis(10)..=Duration::from_secs(24 * 3600);
    ensure!(allowed.contains(&interval), "it must be between 10ms and 24h");
    Ok(interval)
}

/// A reading, with shares and rates for the span that led up to it.
#[derive(Serialize)]
struct Rates {
    time: String,
    /// The span.
    seconds: f64,
    paused: bool,
    inexact: Option<String>,
    counters: Vec<Counter>,
    /// The two parts of `inexact`.
    #[serde(skip)]
    why_uncounted: Option<&'static str>,
    #[serde(skip)]
    doubt: Option<String>,
}

#[derive(Serialize)]
struct Counter {
    name: &'static str,
    /// False if it has no meaning on this JVM.
    counted: bool,
    count: u64,
    change: u64,
    /// Of all barriers on stores, which array elements are no part of.
    share: Option<f64>,
    per_second: Option<f64>,
}

impl Rates {
    /// For the span since `earlier`, which is the default for the JVM's start.
    fn new(earlier: &Barriers, now: &Barriers) -> Self {
        let change = now.counts.since(&earlier.counts);
        let seconds = now.counted_ms.saturating_sub(earlier.counted_ms) as f64 / 1000.0;
        let total = change.total_write_barriers as f64;
        let counter = |((name, count), (_, change))| Counter {
            name,
            counted: now.is_counted(name),
            count,
            change,
            share: (total > 0.0 && name != "ref_array_writes" && now.is_counted(name))
                .then(|| change as f64 / total),
            per_second: (seconds > 0.0 && now.is_counted(name)).then(|| change as f64 / seconds),
        };
        let reasons = Vec::from_iter(now.why_uncounted().into_iter().chain(now.inexact.as_deref()));
        Self {
            time: output::time(now.time_ms),
            seconds,
            paused: now.paused,
            inexact: (!reasons.is_empty()).then(|| reasons.join("; ")),
            why_uncounted: now.why_uncounted(),
            doubt: now.inexact.clone(),
            counters: now.counts.named().into_iter().zip(change.named()).map(counter).collect(),
        }
    }

    fn write(&self, out: &mut dyn Write, changes: bool) -> io::Result<()> {
        let mut table = TextTable::new(&[Left(29), Right(14), Right(6), Right(12), Right(12)]);
        for counter in &self.counters {
            let Counter { name, count, change, .. } = counter;
            let change = if changes { format!("+{change}") } else { String::new() };
            match counter.counted {
                true => table.row(&[
                    name,
                    &count.to_string(),
                    &counter.share(),
                    &counter.rate(),
                    &change,
                ]),
                false => table.row(&[name, "not counted", ""]),
            }
        }
        table.write(out)?;
        if let Some(why) = self.why_uncounted {
            writeln!(out, "Some are not counted, since {why}.")?;
        }
        if let Some(why) = &self.doubt {
            writeln!(out, "INEXACT: {}", output::text(why))?;
        }
        Ok(())
    }
}

impl Counter {
    fn share(&self) -> String {
        self.share.map_or("-".into(), |share| format!("{:.1}%", share * 100.0))
    }

    fn rate(&self) -> String {
        self.per_second.map_or("-".into(), |rate| format!("{rate:.0}/s"))
    }
}

/// The last reading of a recording, if it has any.
fn latest(recording: &Recording) -> Result<Option<Barriers>> {
    readings(recording, recording.written(Tag::Barriers).saturating_sub(1)).last().transpose()
}

fn readings(recording: &Recording, seen: u64) -> impl Iterator<Item = Result<Barriers>> {
    recording.entries_after(Tag::Barriers, seen).filter_map(|entry| match entry {
        Ok(Entry::Barriers(reading)) => Some(Ok(reading)),
        other => other.err().map(|error| Err(error.into())),
    })
}

pub fn run(args: Args) -> Result<()> {
    let recording = args.target.open()?;
    let last = latest(&recording)?.with_context(|| {
        format!(
            "{} has no barrier counts. The probe needs G1 and must be loaded at start-up: \
             `hookspot run --probes barriers -- java ...`; `hookspot status PID` says why it is off",
            args.target
        )
    })?;
    let Some(interval) = args.interval else {
        let rates = Rates::new(&Barriers::default(), &last);
        if last.paused && matches!(args.target, Target::Pid(_)) {
            output::warn("the probe is paused; `hookspot enable PID barriers` resumes it");
        }
        return match args.json {
            true => output::print_json(&rates),
            false => output::print(|out| rates.write(out, false)),
        };
    };

    let series: Box<dyn Iterator<Item = _>> = match args.target {
        Target::Pid(pid) => Box::new(follow(pid, last, interval)),
        Target::File(_) => Box::new(replay(&recording, last, interval)),
    };
    let mut earlier = Barriers::default();
    for reading in series.take(args.count.map_or(usize::MAX, NonZeroUsize::get)) {
        let reading = reading?;
        let rates = Rates::new(&earlier, &reading);
        output::print(|out| {
            if args.json {
                serde_json::to_writer(&mut *out, &rates)?;
            } else {
                writeln!(out, "{}{}", rates.time, if rates.paused { " (paused)" } else { "" })?;
                rates.write(out, true)?;
            }
            writeln!(out)
        })?;
        earlier = reading;
    }
    Ok(())
}

/// The readings of a recording that lie `interval` or more apart, and its last.
fn replay(
    recording: &Recording,
    last: Barriers,
    interval: Duration,
) -> impl Iterator<Item = Result<Barriers>> {
    // Readings come about a second apart, and one that is a little early will do.
    let step = interval.mul_f64(0.95).as_millis() as u64;
    let mut due = 0;
    readings(recording, 0).filter(move |reading| match reading {
        Ok(reading) if reading.time_ms < due && *reading != last => false,
        Ok(reading) => {
            due = reading.time_ms.saturating_add(step);
            true
        }
        Err(_) => true,
    })
}

/// `first`, and then a fresh reading every `interval` until the JVM ends.
fn follow(pid: u32, first: Barriers, interval: Duration) -> impl Iterator<Item = Result<Barriers>> {
    // An idle JVM records nothing new, so the time comes from this side.
    let (start, counted_ms) = (Instant::now(), first.counted_ms);
    let stamp = move |reading| Barriers {
        time_ms: now_ms(),
        counted_ms: counted_ms + start.elapsed().as_millis() as u64,
        ..reading
    };
    let next = move |_| {
        let into_interval = start.elapsed().as_nanos() % interval.as_nanos();
        thread::sleep(interval - Duration::from_nanos(into_interval as u64));
        match Target::Pid(pid).open_quietly().and_then(|recording| latest(&recording)) {
            Err(_) if has_ended(pid) => {
                output::warn(format_args!("process {pid} has ended"));
                None
            }
            reading => reading.transpose().map(|reading| reading.map(stamp)),
        }
    };
    [Ok(stamp(first))].into_iter().chain(std::iter::repeat(()).map_while(next))
}

/// Whether a process ends within a second. Its agent stops answering a little before it does.
fn has_ended(pid: u32) -> bool {
    (0..50).any(|_| {
        thread::sleep(Duration::from_millis(20));
        !Path::new(&format!("/proc/{pid}/exe")).exists()
    })
}
