//! The commands of the JIT probes, their timeline and their part of the report.

pub mod compiles;
pub mod inline_caches;
mod jar;
pub mod report;
mod stream;
pub mod touched;
pub mod trace;

use anyhow::{Result, ensure};
use hookspot::analysis::jit::filter::{MethodFilter, MethodPattern};
use hookspot::recording::{Recording, Tag};

use super::output;

/// `--method` alone, for commands whose `--exclude` is for classes.
#[derive(clap::Args, Clone)]
pub struct Selected {
    /// Only methods that match, such as 'Test::*' or 'com.example.*'; may be repeated
    #[arg(long = "method", value_name = "PATTERN")]
    methods: Vec<MethodPattern>,
}

#[derive(clap::Args, Clone)]
struct Methods {
    #[command(flatten)]
    selected: Selected,
    /// Leave out methods that match; may be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<MethodPattern>,
}

impl Selected {
    pub fn filter(&self) -> MethodFilter {
        MethodFilter { methods: self.methods.clone(), exclude: Vec::new() }
    }
}

impl Methods {
    fn filter(&self) -> MethodFilter {
        MethodFilter { exclude: self.exclude.clone(), ..self.selected.filter() }
    }
}

/// A probe writes a record as soon as it is on, so a recording without one never had it.
fn require(recording: &Recording, tag: Tag, probe: &str) -> Result<()> {
    ensure!(
        recording.written(tag) > 0,
        "the {probe} probe has not been on; start the JVM with {}, \
         or run `hookspot enable PID {probe}`",
        hookspot::spelling::either("probes", probe)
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
