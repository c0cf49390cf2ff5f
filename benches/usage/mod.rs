//! What a command costs.

// Each benchmark uses its own part of this.
#![allow(dead_code)]

use std::io;
use std::process::{Command, Stdio};
use std::time::Instant;

pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// The peak of resident memory.
    pub peak_bytes: u64,
}

/// Runs a command that must succeed. Also gives its standard output, if that is piped.
#[expect(clippy::zombie_processes, reason = "`wait4` reaps it")]
pub fn of(command: &mut Command) -> (String, Usage) {
    let (start, mut status) = (Instant::now(), 0);
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let output = child.stdout.take().map(|it| io::read_to_string(it).unwrap()).unwrap_or_default();
    // SAFETY: all zeroes is a valid `rusage`, and the call waits for our own child.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert!(libc::wait4(child.id() as i32, &mut status, 0, &mut usage) > 0);
        usage
    };
    assert_eq!(status, 0, "{command:?}");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu_seconds = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    let peak_bytes = usage.ru_maxrss as u64 * 1024;
    (output, Usage { seconds: start.elapsed().as_secs_f64(), cpu_seconds, peak_bytes })
}
