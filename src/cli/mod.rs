//! Commands, the attach client, reports and exports.

mod barriers;
mod beside;
mod blocks;
mod causes;
mod client;
mod diff;
mod export;
mod full_screen;
mod graphs;
mod headroom;
mod help;
mod histo;
mod holdings;
mod hunt;
mod install;
mod jit;
mod leaks;
mod library;
mod list;
mod live;
mod mapped;
mod metrics;
mod output;
mod paging;
mod priority;
mod refs;
mod report;
mod section;
mod select;
mod serve;
mod stacks;
mod table;
mod target;
mod thread;
mod top;
mod waste;
mod watchdog;
mod why;

use std::process::ExitCode;

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

#[derive(Parser)]
#[command(version, about = "Finds what fills the heap of a running JVM, with no long pause")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Live(live::Command),
    /// Show who owns the heap: retained sizes, and the fields to blame
    Why(why::Args),
    /// Rank what the heap could save: duplicates, empty collections, boxes, and JVM flags
    Waste(waste::Args),
    /// Watch a running JVM, and name what leaks and the line that allocates it
    Hunt(hunt::Args),
    /// List the snapshots of a recording
    List(list::Args),
    /// Print a census, a graph or a heap dump in the layout of `jcmd GC.class_histogram`
    Histo(histo::Args),
    /// Print the methods that ran or were compiled, or those of a jar that were not
    Touched(jit::touched::Args),
    /// Print compile tasks, with their times in the queue and in the compiler
    Compiles(jit::compiles::Args),
    /// Print the changes to call sites in compiled code
    InlineCaches(jit::inline_caches::Args),
    /// Print the counts of G1's post-write barrier
    Barriers(barriers::Args),
    /// Show what changed between two graphs, heap dumps or snapshots
    Diff(diff::Args),
    /// Show who points at a class, what it points at, and which fields hold it
    Refs(refs::Args),
    /// Rank what kept growing in a recording, and name the field that holds it
    Leaks(leaks::Args),
    /// Write one HTML page on a recording, a hunt, a graph or a heap dump
    Report(report::Args),
    /// Write a recording, a graph or a heap dump in another format
    Export(export::Args),
    /// Serve metrics to Prometheus
    Serve(serve::Args),
    /// Watch the largest and fastest-growing classes
    Top(top::Args),
    #[command(flatten)]
    Install(install::Command),
}

const MAX_MEMORY: &str = "max-memory";
/// The commands that have that flag.
const ANALYSES: [&str; 10] =
    ["why", "waste", "hunt", "leaks", "diff", "report", "histo", "refs", "export", "serve"];

/// The whole command line, for parsing, completions and man pages.
fn command() -> clap::Command {
    let flag = Arg::new(MAX_MEMORY).long(MAX_MEMORY).value_name("SIZE");
    let flag = flag.value_parser(hookspot::units::parse_size).help(
        "Take no more memory than this, such as 64M, and keep the rest in files [default: what can be spared]",
    );
    let with_flag = |cli: clap::Command, name| cli.mut_subcommand(name, |it| it.arg(&flag));
    help::grouped(ANALYSES.into_iter().fold(Cli::command(), with_flag))
}

pub fn main() -> ExitCode {
    hookspot::spelling::use_flags(true);
    let matches = command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Some((_, flags)) = matches.subcommand().filter(|(name, _)| ANALYSES.contains(name))
        && let Some(&most) = flags.get_one(MAX_MEMORY)
    {
        headroom::limit_to(most);
    }
    if !matches!(&cli.command, Command::Live(command) if command.starts_a_jvm()) {
        watchdog::start();
    }
    let result = match cli.command {
        Command::Live(command) => live::dispatch(command),
        Command::Why(args) => why::run(args),
        Command::Waste(args) => waste::run(args),
        Command::Hunt(args) => return hunt::run(args).unwrap_or_else(fail),
        Command::List(args) => list::run(args),
        Command::Histo(args) => histo::run(args),
        Command::Touched(args) => jit::touched::run(args),
        Command::Compiles(args) => jit::compiles::run(args),
        Command::InlineCaches(args) => jit::inline_caches::run(args),
        Command::Barriers(args) => barriers::run(args),
        Command::Diff(args) => return diff::run(args).unwrap_or_else(fail),
        Command::Refs(args) => refs::run(args),
        Command::Leaks(args) => return leaks::run(args).unwrap_or_else(fail),
        Command::Report(args) => report::run(args),
        Command::Export(args) => export::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Top(args) => top::run(args),
        Command::Install(command) => install::dispatch(command, self::command),
    };
    result.map_or_else(fail, |()| ExitCode::SUCCESS)
}

fn fail(error: anyhow::Error) -> ExitCode {
    output::warn(format_args!("{error:#}"));
    ExitCode::FAILURE
}
