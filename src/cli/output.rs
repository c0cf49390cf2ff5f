//! Standard output, and the wording of numbers, times and names.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use hookspot::draft::Draft;
use hookspot::graph::Source;
use hookspot::recording::{GcKind, Recording, Snapshot, Summary};
pub use hookspot::units::size;
use serde::Serialize;

/// Writes to standard output. A reader that has gone, as `head` does, ends the program quietly.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    exit_if_closed(write(&mut out).and_then(|()| out.flush())).context("cannot write the output")
}

/// Writes a file, or standard output for `-`. A recording is never overwritten.
pub fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    save_as(path, path.metadata().map_or(0o666, |old| old.mode()), write)
}

/// As [`save`], with the mode for a new file. A regular file is whole or absent, however the command
/// ends, unless it is one that can only be written in place.
pub fn save_as(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    if path == Path::new("-") {
        let mut result = Ok(());
        print(|out| {
            result = write(&mut Closable(out));
            Ok(())
        })?;
        return result;
    }
    let is_recording = path.is_file() && Recording::open(path).is_ok();
    ensure!(!is_recording, "{} is a recording; choose another name for the output", path.display());
    let written = || {
        if path.symlink_metadata().is_ok_and(|old| old.is_file() && old.nlink() == 1) {
            File::create(path)?;
            let _ = fs::remove_file(path);
        }
        let draft = path.symlink_metadata().is_err().then(|| Draft::beside(path, mode));
        let draft = draft.transpose()?;
        let file = draft.as_ref().map_or_else(|| File::create(path), |it| it.file.try_clone())?;
        let mut out = BufWriter::new(file);
        write(&mut out)?;
        out.flush()?;
        anyhow::Ok(draft.map_or(Ok(()), |draft| draft.publish(path))?)
    };
    written().with_context(|| format!("cannot write {}", path.display()))
}

/// Standard output, for encoders that would wrap a broken pipe in an error of their own.
struct Closable<'a>(&'a mut dyn Write);

impl Write for Closable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        exit_if_closed(self.0.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        exit_if_closed(self.0.flush())
    }
}

fn exit_if_closed<T>(result: io::Result<T>) -> io::Result<T> {
    if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        std::process::exit(0);
    }
    result
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// Writes a line to standard error, and does not mind if that is closed.
pub fn warn(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "hookspot: {}", text(&message.to_string()));
}

/// A standard stream without its lock, which a thread that has stopped for good may have.
pub fn unlocked(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Text from a JVM, with whatever would steer a terminal spelled out as an escape.
pub fn text(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        if steers(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

/// `14,680`.
pub fn count(value: u64) -> String {
    let mut digits = value.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        share if part > 0 && share <= 0.5 => "<1%".into(),
        share => format!("{share:.0}%"),
    }
}

/// `+14,680`, or with `size` for `format`, `-3.6 MB`.
pub fn signed(change: i64, format: fn(u64) -> String) -> String {
    let sign = ["-", "", "+"][(change.signum() + 1) as usize];
    format!("{sign}{}", format(change.unsigned_abs()))
}

/// `3.5 hours`.
pub fn duration(seconds: f64) -> String {
    const DAY: f64 = 86_400.0;
    let units = [("years", 365.0 * DAY), ("days", DAY), ("hours", 3600.0), ("minutes", 60.0)];
    let (unit, length) =
        units.into_iter().find(|unit| seconds >= 2.0 * unit.1).unwrap_or(("seconds", 1.0));
    let value = seconds / length;
    format!("{value:.0$} {unit}", usize::from(value < 9.95))
}

/// RFC 3339, in UTC.
pub fn time(ms: u64) -> String {
    const END_OF_9999: u64 = 253_402_300_799_999;
    let time = UNIX_EPOCH + Duration::from_millis(ms.min(END_OF_9999));
    humantime::format_rfc3339_millis(time).to_string()
}

pub fn kind(kind: GcKind) -> &'static str {
    match kind {
        GcKind::Full => "full",
        GcKind::Concurrent => "concurrent",
        _ => "other",
    }
}

pub fn graph_kind(source: Source) -> &'static str {
    match source {
        Source::ConcurrentCycle => "Graph of a concurrent cycle",
        Source::FullGc => "Graph of a full GC",
        Source::Hprof => "Heap dump",
        Source::Other => "Graph",
    }
}

/// `Snapshot 3 at 2026-01-02T03:04:05.678Z, full GC (System.gc())`. The census of a graph that
/// belongs to no snapshot has the number 0, and its [`graph_kind`] in place of a cause.
pub fn heading(snapshot: &Snapshot) -> String {
    let Summary { time_ms, kind: gc, cause, .. } = &snapshot.summary;
    if snapshot.number == 0 {
        return format!("{} at {}", text(cause), time(*time_ms));
    }
    format!(
        "Snapshot {} at {}, {} GC ({})",
        snapshot.number,
        time(*time_ms),
        kind(*gc),
        text(cause)
    )
}

/// What a reader must know before trusting a snapshot's numbers.
pub fn marks(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    let Summary { mismatch, graph_note, .. } = &snapshot.summary;
    let number = snapshot.number;
    let mismatch =
        mismatch.iter().map(move |why| format!("INEXACT (snapshot {number}): {}", text(why)));
    let note = graph_note.iter().map(move |note| match number {
        0 => format!("NOTE: {}", text(note)),
        _ => format!("NOTE on references and holders (snapshot {number}): {}", text(note)),
    });
    let margin = snapshot.summary.margin.map(move |margin| {
        let doubt = match margin.missing_bytes {
            0 => format!(
                "{} of this is young, and some of that may be dead",
                size(margin.dead_bytes)
            ),
            bytes => {
                format!("it may lack up to {} that were allocated during marking", size(bytes))
            }
        };
        format!("NOTE on short-lived objects (snapshot {number}): {doubt}")
    });
    mismatch.chain(margin).chain(note)
}

/// `3m 20s`.
pub fn age(ms: u64) -> String {
    humantime::format_duration(Duration::from_secs(ms / 1000)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!(
            [0, 999, 1000, 14_680, 123_456].map(count),
            ["0", "999", "1,000", "14,680", "123,456"]
        );
        assert_eq!(
            [12, 999_600, 3_600_000, 150_000_000].map(size),
            ["12 B", "1.0 MB", "3.6 MB", "150 MB"]
        );
    }
}
