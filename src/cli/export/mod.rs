//! `hookspot export`: a recording in the formats of other tools.

mod csv;
mod json;
mod pprof;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hookspot::recording::{Recording, Snapshot};

use super::target::{self, Target};
use super::{jit, output, select};

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording
    target: Target,
    /// What to write
    #[arg(long, value_enum, ignore_case = true, required_unless_present = "json")]
    format: Option<Format>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// The file to write; '-' is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// For CSV, which table
    #[arg(long, value_enum, ignore_case = true, default_value = "classes")]
    table: csv::Table,
    /// Only this snapshot [default: all in range; for pprof, the latest in range]
    #[arg(long, value_name = "N", conflicts_with_all = ["from", "to"])]
    snapshot: Option<u64>,
    #[command(flatten)]
    range: select::Range,
    #[command(flatten)]
    classes: select::Classes,
    #[command(flatten)]
    methods: jit::Selected,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One snapshot as a heap profile, with each class under its holders
    Pprof,
    /// A row for each class, reference or holder in each snapshot
    Csv,
    /// Every snapshot, whole
    Json,
    /// A timeline of compiles and call sites, for Perfetto
    Trace,
}

pub fn run(args: Args) -> Result<()> {
    let recording = args.target.open()?;
    let filter = args.classes.filter();
    match args.format.unwrap_or(Format::Json) {
        Format::Pprof => {
            let to_terminal = args.output == Path::new("-") && io::stdout().is_terminal();
            ensure!(!to_terminal, "pprof is a binary format; name a file with -o");
            let snapshots = args.snapshots(&recording)?;
            let snapshot = &snapshots[snapshots.len() - 1];
            output::marks(snapshot).for_each(output::warn);
            let census = recording.census(snapshot)?;
            output::save(&args.output, |out| pprof::write(out, snapshot, &census, &filter))
        }
        Format::Csv => {
            let snapshots = args.table.snapshots(args.snapshots(&recording)?)?;
            output::save(&args.output, |out| args.table.write(out, &recording, &snapshots, &filter))
        }
        Format::Json => {
            let snapshots = args.snapshots(&recording)?;
            output::save(&args.output, |out| json::write(out, &recording, snapshots, &filter))
        }
        Format::Trace => {
            ensure!(args.snapshot.is_none(), "a timeline has no snapshots; use --from and --to");
            jit::trace::check(&recording)?;
            let (methods, times) = (args.methods.filter(), args.range.times(recording.snapshots()));
            output::save(&args.output, |out| jit::trace::write(out, &recording, &methods, times))
        }
    }
}

impl Args {
    fn snapshots<'a>(&self, recording: &'a Recording) -> Result<&'a [Snapshot]> {
        match self.snapshot {
            Some(_) => target::snapshot(recording, self.snapshot).map(std::slice::from_ref),
            None => self.range.snapshots(recording),
        }
    }
}
