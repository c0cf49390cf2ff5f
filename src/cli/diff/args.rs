//! What `diff` takes.

use crate::cli::target::Target;
use crate::cli::{histo, select};

#[derive(clap::Args)]
#[command(mut_arg("top", |it| it.help("Only the N largest changes [default: 10 in the text on two files]")))]
pub struct Args {
    /// A graph or a heap dump; or a pid or a recording, whose first and last snapshot in range are compared
    #[arg(value_name = "OLD")]
    pub old: Target,
    /// The graph or heap dump to compare it with, which may be of another run or build
    pub new: Option<Target>,
    /// Exit with 3 if the heap, an owner, or in a recording a class, grew by more than this, such as 5M
    #[arg(long, value_name = "SIZE", value_parser = hookspot::units::parse_size)]
    pub fail_over: Option<u64>,
    /// List the owners that changed by this much [default: 100 kB, or 0.01% of the live heap]
    #[arg(long, value_name = "SIZE", value_parser = hookspot::units::parse_size, requires = "new")]
    pub min_change: Option<u64>,
    /// From a heap dump, show short names and int ids, from fields such as indexName and tableId
    #[arg(long, requires = "new")]
    pub names: bool,
    #[command(flatten)]
    pub range: select::Range,
    #[command(flatten)]
    pub view: histo::View,
}

/// What `--fail-over` looks at: names, each with its growth in bytes.
pub type Changes = Vec<(String, i64)>;
