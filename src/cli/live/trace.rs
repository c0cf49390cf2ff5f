//! `hookspot trace`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use hookspot::agent::control::protocol::{Latency, Request, TraceReport, TraceRequest};

use super::progress::{Interrupts, Progress};
use super::{attach, options};
use crate::cli::client::{self, Client};
use crate::cli::output;

const BAR: u64 = 40;

#[derive(clap::Args)]
pub struct Args {
    /// The JVM
    pid: u32,
    /// Readable or mangled names; * stands for any text
    #[arg(required = true, value_name = "SYMBOL")]
    patterns: Vec<String>,
    /// How long to trace; Ctrl-C ends it early
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    duration: Duration,
    /// Count calls without timing them, which costs far less
    #[arg(long)]
    count_only: bool,
    #[command(flatten)]
    files: options::Files,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(&text.trim().to_ascii_lowercase())
}

pub fn run(args: Args) -> Result<()> {
    let Args { pid, patterns, duration, count_only, files, json } = args;
    let setup = client::setup(&files.options()?)?;
    let client = Client::new(pid)?.loading();
    let request = Request::Trace(setup, TraceRequest { patterns, duration, count_only });
    // Ctrl-C ends the trace with its results.
    let _interrupts = Interrupts::catch();
    let report = client.watch(&request, &mut Progress::until_interrupt());
    attach::leave(&client);
    let report: TraceReport = report?;
    if json {
        return output::print_json(&report);
    }
    for refused in &report.refused {
        output::warn(format_args!("not traced: {}: {}", refused.function, refused.reason));
    }
    let seconds = report.elapsed_ms.max(1) as f64 / 1000.0;
    output::print(|out| {
        writeln!(out, "Traced for {seconds:.1} s")?;
        for traced in &report.functions {
            let (name, calls) = (output::text(&traced.function), output::count(traced.calls));
            if traced.calls == 0 {
                writeln!(out, "{name}: no calls")?;
                continue;
            }
            writeln!(out, "{name}: {calls} calls, {:.1} a second", traced.calls as f64 / seconds)?;
            if let Some(latency) = &traced.latency {
                histogram(out, latency)?;
                let untimed = traced.calls.saturating_sub(latency.returned);
                if untimed > 0 {
                    writeln!(
                        out,
                        "  not timed, as under way or nested too deep: {}",
                        output::count(untimed)
                    )?;
                }
                writeln!(out)?;
            }
        }
        Ok(())
    })
}

pub fn histogram(out: &mut dyn Write, latency: &Latency) -> io::Result<()> {
    let Some(mean) = latency.total_ns.checked_div(latency.returned) else {
        return writeln!(out, "  no call has returned");
    };
    let [mean, max, total] = [mean, latency.max_ns, latency.total_ns].map(time);
    writeln!(out, "  mean {mean}, longest {max}, in all {total}")?;
    let most = latency.buckets.iter().map(|bucket| bucket.calls).max().unwrap_or(0).max(1);
    for bucket in &latency.buckets {
        let (from, to, calls) =
            (time(bucket.from_ns), time(bucket.to_ns), output::count(bucket.calls));
        let bar = "#".repeat(bucket.calls.saturating_mul(BAR).div_ceil(most) as usize);
        writeln!(out, "{}", format!("  {from:>8} to {to:>8} {calls:>13} {bar}").trim_end())?;
    }
    Ok(())
}

/// `16.4 µs`.
fn time(ns: u64) -> String {
    match ns {
        0..1_000 => format!("{ns} ns"),
        1_000..1_000_000 => format!("{:.1} µs", ns as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} ms", ns as f64 / 1e6),
        _ => format!("{:.1} s", ns as f64 / 1e9),
    }
}
