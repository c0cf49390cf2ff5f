//! The commands of the JIT probes, their timeline and their part of the report.

pub mod compiles;
pub mod inline_caches;
mod jar;
mod stream;
pub mod touched;

use anyhow::{Result, ensure};
use hookspot::analysis::jit::filter::{MethodFilter, MethodPattern};
use hookspot::recording::{Recording, Tag};

use super::output;

#[derive(clap::Args, Clone, Default)]
pub struct Methods {
    /// Only methods that match, such as 'Test::*' or 'com.example.*'; may be repeated
    #[arg(long = "method", value_name = "PATTERN")]
    methods: Vec<MethodPattern>,
    /// Leave out methods that match; may be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<MethodPattern>,
}

impl Methods {
    fn filter(&self) -> MethodFilter {
        let Self { methods, exclude } = self.clone();
        MethodFilter { methods, exclude }
    }
}

/// A probe writes a record as soon as it is on, so a recording without one never had it.
fn require(recording: &Recording, tag: Tag, probe: &str) -> Result<()> {
    ensure!(
        recording.written(tag) > 0,
        "the {probe} probe has not been on; start the JVM with probes={probe}, \
         or run `hookspot enable PID {probe}`"
    );
    Ok(())
}

fn warn_of(notes: &[String]) {
    notes.iter().for_each(|note| output::warn(format_args!("warning: {note}")));
}

/// Microseconds as milliseconds, to a tenth.
fn millis(micros: u64) -> String {
    format!("{:.1}", micros as f64 / 1000.0)
}
