//! `hookspot export`: a recording, a graph or a heap dump in the formats of other tools.

mod csv;
mod graph;
mod json;
mod pprof;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use hookspot::recording::{Recording, Snapshot};

use super::graphs::Contents;
use super::holdings::Run;
use super::target::{self, Target};
use super::{jit, output, select};

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording; or a graph or a heap dump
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
    /// From a heap dump, keep short names and int ids, from fields such as indexName and tableId
    #[arg(long)]
    names: bool,
    /// In the graph of a heap dump, keep keyed hashes of primitive arrays, for `waste`
    #[arg(long)]
    hashes: bool,
    /// In the graph of a heap dump, keep a sample of the keys of maps, which may be secret
    #[arg(long)]
    keys: bool,
    /// For pprof, a graph's owners even if it has allocation samples
    #[arg(long)]
    owners: bool,
    #[command(flatten)]
    range: select::Range,
    #[command(flatten)]
    classes: select::Classes,
    #[command(flatten)]
    methods: jit::Selected,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One snapshot as a heap profile, with each class under its holders; or a graph's live bytes
    /// by allocation stack, and failing that by owner
    Pprof,
    /// A row for each class, reference or holder in each snapshot
    Csv,
    /// Every snapshot, whole
    Json,
    /// A timeline of compiles and call sites, for Perfetto
    Trace,
    /// A heap dump's objects and references, without their contents
    Graph,
    /// A graph as a heap dump with every primitive zero, for MAT, VisualVM and IntelliJ
    Hprof,
}

pub fn run(args: Args) -> Result<()> {
    let (format, filter) = (args.format.unwrap_or(Format::Json), args.classes.filter());
    let is_graph = args.target.graph().is_some();
    let open = || {
        let advice = "use --format pprof, hprof or graph, or `hookspot why --json`";
        ensure!(!is_graph, "{} is not a recording; {advice}", args.target);
        Run::open(&args.target)
    };
    match format {
        Format::Graph => {
            let contents = Contents {
                names: args.names,
                hashes: args.hashes,
                sampled: args.keys.then_some(hookspot::graph::Sampled::Keys),
            };
            graph::convert(args.file()?, contents, args.binary_output("a graph")?)
        }
        Format::Hprof => graph::hprof(args.file()?, args.names, args.binary_output("HPROF")?),
        Format::Pprof if is_graph => {
            graph::pprof(args.file()?, args.names, args.owners, args.binary_output("pprof")?)
        }
        Format::Pprof => {
            let run = open()?;
            args.binary_output("pprof")?;
            let snapshots = args.snapshots(&run.recording)?;
            let (snapshot, census) = run.census(&snapshots[snapshots.len() - 1])?;
            output::marks(&snapshot).for_each(output::warn);
            output::save(&args.output, |out| pprof::write(out, &snapshot, &census, &filter))
        }
        Format::Csv => {
            let run = open()?;
            let snapshots = args.table.snapshots(&run, args.snapshots(&run.recording)?)?;
            output::save(&args.output, |out| args.table.write(out, &run, &snapshots, &filter))
        }
        Format::Json => {
            let run = open()?;
            let snapshots = args.snapshots(&run.recording)?;
            output::save(&args.output, |out| json::write(out, &run, snapshots, &filter))
        }
        Format::Trace => {
            let recording = open()?.recording;
            ensure!(args.snapshot.is_none(), "a timeline has no snapshots; use --from and --to");
            jit::trace::check(&recording)?;
            let (methods, times) = (args.methods.filter(), args.range.times(recording.snapshots()));
            output::save(&args.output, |out| jit::trace::write(out, &recording, &methods, times))
        }
    }
}

impl Args {
    /// The target, for a format that is made from a graph or a heap dump.
    fn file(&self) -> Result<&Path> {
        ensure!(
            self.snapshot.is_none() && self.classes.filter().is_empty(),
            "a graph is exported whole; `hookspot why --class` looks at some classes only"
        );
        match &self.target {
            Target::File(path) => Ok(path),
            Target::Pid(pid) => {
                bail!("that format is made from a file; `hookspot dump {pid} -o FILE` writes one")
            }
        }
    }

    fn binary_output(&self, format: &str) -> Result<&Path> {
        let to_terminal = self.output == Path::new("-") && io::stdout().is_terminal();
        ensure!(!to_terminal, "{format} is a binary format; name a file with -o");
        Ok(&self.output)
    }

    fn snapshots<'a>(&self, recording: &'a Recording) -> Result<&'a [Snapshot]> {
        match self.snapshot {
            Some(_) => target::snapshot(recording, self.snapshot).map(std::slice::from_ref),
            None => self.range.snapshots(recording),
        }
    }
}
