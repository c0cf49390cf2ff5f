//! Prints events a line at a time, from a recording that may still be growing.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result};
use hookspot::analysis::jit::events::{Cursor, Event, Losses};
use hookspot::analysis::jit::filter::MethodFilter;
use hookspot::recording::{Batch, Recording};
use serde::Serialize;

use super::{Methods, require, warn_of};
use crate::cli::output;
use crate::cli::target::Target;

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording
    target: Target,
    #[command(flatten)]
    methods: Methods,
    /// Sum the events up
    #[arg(long, conflicts_with = "follow")]
    pub summary: bool,
    /// How many methods the summary ranks
    #[arg(long, value_name = "N", default_value_t = 20, requires = "summary")]
    pub top: usize,
    /// Go on printing events as they are recorded, until the process ends
    #[arg(long, short)]
    follow: bool,
    /// Print JSON; with --follow, one event a line
    #[arg(long)]
    json: bool,
}

/// An event that can be printed.
pub trait Line: Event {
    /// The name of the list in JSON.
    const LIST: &'static str;

    fn text(&self, batch: &Batch<Self>) -> String;
    fn json(&self, batch: &Batch<Self>) -> impl Serialize;
}

/// A summary as JSON has it.
#[derive(Serialize)]
struct WithLosses<'a, T> {
    #[serde(flatten)]
    summary: &'a T,
    missing: Losses,
}

/// Hands over each batch of a recording, and gives what is missing from them.
pub fn each_batch<E: Event>(
    recording: &Recording,
    filter: &MethodFilter,
    mut take: impl FnMut(&Batch<E>) -> Result<()>,
) -> Result<Losses> {
    let mut cursor = Cursor::default();
    cursor.read(recording, filter).try_for_each(|batch| take(&batch?))?;
    Ok(cursor.losses)
}

impl Args {
    /// Hands over each batch, and then warns of what is missing.
    pub fn read<E: Event>(&self, take: impl FnMut(&Batch<E>) -> Result<()>) -> Result<Losses> {
        let recording = self.target.open()?;
        require(&recording, E::TAG, E::PROBE)?;
        let losses = each_batch(&recording, &self.methods.filter(), take)?;
        warn_of(&losses.notes());
        Ok(losses)
    }

    pub fn print_summary<S: Serialize>(
        &self,
        summary: &S,
        missing: Losses,
        table: fn(&mut dyn Write, &S) -> io::Result<()>,
    ) -> Result<()> {
        match self.json {
            true => output::print_json(&WithLosses { summary, missing }),
            false => output::print(|out| table(out, summary)),
        }
    }

    pub fn print<E: Line>(&self) -> Result<()> {
        if self.follow {
            return self.follow::<E>();
        } else if !self.json {
            return self.read::<E>(|batch| output::print(|out| self.lines(out, batch))).map(drop);
        }
        // Nothing is printed before the first batch, which a failure may prevent.
        let (mut opening, mut separator) = (format!("{{\"{}\": [", E::LIST), "");
        let losses = self.read::<E>(|batch| {
            output::print(|out| {
                write!(out, "{}", std::mem::take(&mut opening))?;
                batch.events.iter().try_for_each(|event| {
                    writeln!(out, "{}", std::mem::replace(&mut separator, ","))?;
                    Ok(serde_json::to_writer(&mut *out, &event.json(batch))?)
                })
            })
        })?;
        let losses = serde_json::to_string(&losses)?;
        output::print(|out| writeln!(out, "{opening}\n], \"missing\": {losses}}}"))
    }

    fn lines<E: Line>(&self, out: &mut dyn Write, batch: &Batch<E>) -> io::Result<()> {
        batch.events.iter().try_for_each(|event| match self.json {
            true => writeln!(out, "{}", serde_json::to_string(&event.json(batch))?),
            false => writeln!(out, "{}", output::text(&event.text(batch))),
        })
    }

    fn follow<E: Line>(&self) -> Result<()> {
        let (path, filter) = (self.target.path()?, self.methods.filter());
        let unreadable = || format!("cannot read {}", path.display());
        require(&Recording::open(&path).with_context(unreadable)?, E::TAG, E::PROBE)?;
        let mut file = File::open(&path).with_context(unreadable)?;
        let (mut cursor, mut read) = (Cursor::default(), None);
        loop {
            let has_ended = matches!(self.target, Target::Pid(pid) if has_ended(pid));
            // Thinning replaces the file, and a path through `/proc` ends with its process.
            file = File::open(&path).unwrap_or(file);
            let state = file.metadata().map(|file| (file.ino(), file.len()))?;
            if read.replace(state) != Some(state) && state.1 > 0 {
                let recording = Recording::open(format!("/proc/self/fd/{}", file.as_raw_fd()));
                let (recording, before) = (recording.with_context(unreadable)?, cursor.losses);
                for batch in cursor.read::<E>(&recording, &filter) {
                    let batch = batch?;
                    output::print(|out| self.lines(out, &batch))?;
                }
                if cursor.losses != before {
                    warn_of(&cursor.losses.notes());
                }
            }
            if has_ended {
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }
}

/// A process that has not been reaped yet has no program any more.
fn has_ended(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe"))
        .is_err_and(|why| why.kind() == io::ErrorKind::NotFound)
}
