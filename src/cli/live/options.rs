//! The agent's options as command-line flags.

use anyhow::Result;
use hookspot::agent::Options;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Agent options")]
pub struct Flags {
    /// The recording; %p is the pid, %t the start time [default: hookspot-%p.hks]
    #[arg(long)]
    file: Option<String>,
    /// Probes joined by +, or none [default: heap]
    #[arg(long)]
    probes: Option<String>,
    /// What each census holds: classes, refs, holders or auto [default: auto]
    #[arg(long)]
    detail: Option<String>,
    /// Ask for a census when none has come for this long, such as 30s or 5m
    #[arg(long, value_name = "TIME")]
    interval: Option<String>,
    /// Permit a full GC on collectors that have no other way to take a census
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    allow_pause: Option<String>,
    /// Write a graph when the heap is this full; off also stops those of a growing heap
    /// [default: 90]
    #[arg(long, value_name = "PERCENT")]
    graph_at: Option<String>,
    /// Your own hook table, laid over the built-in one
    #[arg(long, value_name = "FILE")]
    table: Option<String>,
    /// Separate symbols for a stripped libjvm.so
    #[arg(long, value_name = "FILE")]
    symbols: Option<String>,
    /// The cap on the recording [default: 100M]
    #[arg(long, value_name = "SIZE")]
    max_size: Option<String>,
    /// The cap on all graphs in the recording's folder [default: 1G]
    #[arg(long, value_name = "SIZE")]
    max_graph_size: Option<String>,
    /// Fail unless every probe starts
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    strict: Option<String>,
    /// A TOML file of these options
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
}

impl Flags {
    /// The options, checked, with the config file read and the files to read made absolute.
    pub fn options(&self) -> Result<Options> {
        let flags = [
            ("file", &self.file),
            ("probes", &self.probes),
            ("detail", &self.detail),
            ("interval", &self.interval),
            ("allow-pause", &self.allow_pause),
            ("graph-at", &self.graph_at),
            ("table", &self.table),
            ("symbols", &self.symbols),
            ("max-size", &self.max_size),
            ("max-graph-size", &self.max_graph_size),
            ("strict", &self.strict),
            ("config", &self.config),
        ];
        let pairs =
            flags.iter().filter_map(|(key, value)| Some(Options::pair(key, value.as_ref()?)));
        let mut options = Options::parse(&pairs.collect::<Vec<_>>().join(","))?;
        for path in [&mut options.table, &mut options.symbols].into_iter().flatten() {
            *path = std::path::absolute(&path)?;
        }
        Ok(options)
    }
}

/// Ties the recording that `options` names to this process's working directory.
pub fn anchor_file(options: &mut Options) -> Result<()> {
    if let Some(file) = options.file.as_mut().filter(|file| !file.starts_with('/')) {
        let here = std::env::current_dir()?.display().to_string().replace('%', "%%");
        *file = format!("{here}/{file}");
    }
    Ok(())
}

/// The files for the agent to read, for a command that starts no session.
#[derive(clap::Args, Clone, Default)]
pub struct Files {
    /// Your own hook table, laid over the built-in one
    #[arg(long, value_name = "FILE")]
    table: Option<String>,
    /// Separate symbols for a stripped libjvm.so
    #[arg(long, value_name = "FILE")]
    symbols: Option<String>,
}

impl Files {
    pub fn options(self) -> Result<Options> {
        Flags { table: self.table, symbols: self.symbols, ..Flags::default() }.options()
    }
}
