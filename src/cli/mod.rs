//! Commands, the attach client, reports and exports.

mod client;
mod histo;
mod library;
mod list;
mod live;
mod output;
mod select;
mod target;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Live(live::Command),
    /// List the snapshots of a recording
    List(list::Args),
    /// Print a census in the layout of `jcmd GC.class_histogram`
    Histo(histo::Args),
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Live(command) => live::dispatch(command),
        Command::List(args) => list::run(args),
        Command::Histo(args) => histo::run(args),
    };
    result.map_or_else(
        |error| {
            output::warn(format_args!("{error:#}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
