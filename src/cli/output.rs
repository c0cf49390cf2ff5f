//! Standard output, and the wording of numbers, times and names.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use hookspot::recording::{GcKind, Snapshot, Summary};
use serde::Serialize;

/// Writes to standard output. A reader that has gone, as `head` does, ends the program quietly.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        result => result.context("cannot write the output"),
    }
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

/// `3.6 MB`, in powers of 1,000.
pub fn size(bytes: u64) -> String {
    let mut value = bytes as f64;
    for unit in ["B", "kB", "MB", "GB"] {
        if value < 999.5 {
            let decimals = usize::from(unit != "B" && value < 99.95);
            return format!("{value:.decimals$} {unit}");
        }
        value /= 1000.0;
    }
    format!("{value:.1} TB")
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

/// `Snapshot 3 at 2026-01-02T03:04:05.678Z, full GC (System.gc())`.
pub fn heading(snapshot: &Snapshot) -> String {
    let Summary { time_ms, kind: gc, cause, .. } = &snapshot.summary;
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
    let note = graph_note.iter().map(move |note| {
        format!("NOTE on references and holders (snapshot {number}): {}", text(note))
    });
    mismatch.chain(note)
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
