//! `hookspot run`: starts a JVM with the agent.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hookspot::agent::control::protocol::FLAGS;
use hookspot::table::Table;

use super::options;
use crate::cli::library;

#[derive(clap::Args)]
pub struct Args {
    /// `java` and its arguments, or any program that starts a JVM
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: options::Flags,
}

/// This process becomes the command, so signals and the exit code need no passing on.
pub fn run(args: Args) -> Result<()> {
    let mut options = args.flags.options()?;
    options::anchor_file(&mut options)?;
    options.table.as_ref().map(Table::load).transpose()?;
    let (program, arguments) = args.command.split_first().context("name a command")?;
    let (mut command, options) = (Command::new(program), format!("{FLAGS}{options}"));
    if Path::new(program).ends_with("java") {
        command.arg(agent_flag(&options)?);
    } else {
        command.env("LD_PRELOAD", preload()?).env("HOOKSPOT_OPTIONS", options);
    }
    Err(command.args(arguments).exec()).with_context(|| format!("cannot run {}", program.display()))
}

/// The `-agentpath` flag for these options.
pub fn agent_flag(options: &str) -> Result<OsString> {
    let mut flag = OsString::from("-agentpath:");
    flag.push(library_without(b"=")?);
    flag.push(format!("={options}"));
    Ok(flag)
}

fn preload() -> Result<OsString> {
    let mut list = library_without(b" :")?;
    if let Some(others) = std::env::var_os("LD_PRELOAD") {
        list.push(":");
        list.push(others);
    }
    Ok(list)
}

/// The library's path, for a place where `separators` cannot be escaped.
fn library_without(separators: &[u8]) -> Result<OsString> {
    let path = library::path()?.into_os_string();
    let found = path.as_bytes().iter().find(|byte| separators.contains(byte));
    let found = found.map(|&byte| char::from(byte));
    ensure!(
        found.is_none(),
        "{} cannot be loaded with {:?} in its path; move hookspot elsewhere",
        path.display(),
        found.unwrap_or_default()
    );
    Ok(path)
}
