//! The commands that give what an installation needs: the agent, completions and man pages.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{library, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the path of the agent's library, for -agentpath and LD_PRELOAD
    AgentPath {
        /// Put the library in this folder, such as one that a service's user can read
        #[arg(long, value_name = "FOLDER")]
        into: Option<PathBuf>,
    },
    /// Print a script that completes commands and flags in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the man pages, one for each command
    Man {
        /// Such as /usr/local/share/man/man1
        folder: PathBuf,
    },
}

/// `whole` gives the whole command line.
pub fn dispatch(command: Command, whole: fn() -> clap::Command) -> Result<()> {
    match command {
        Command::AgentPath { into } => {
            let path = into.map_or_else(library::path, |folder| library::copy_to(&folder))?;
            output::print(|out| out.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat()))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut whole(), "hookspot", &mut script);
            output::print(|out| out.write_all(&script))
        }
        Command::Man { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(whole(), &folder))
            .with_context(|| format!("cannot write to {}", folder.display())),
    }
}
