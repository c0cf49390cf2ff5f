//! `hookspot demo`: runs `Shop.java`, and then `hookspot why` and `hookspot hunt` on it.

use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hookspot::agent::Options;
use hookspot::agent::control::protocol::{FLAGS, Request};
use hookspot::probes::Detail;

use super::progress::{Interrupts, Progress};
use super::{doctor, options, run};
use crate::cli::client::{self, Client};
use crate::cli::output;

const CLASSES: [(&str, &[u8]); 2] = [
    ("Shop.class", include_bytes!("Shop.class")),
    ("Shop$Session.class", include_bytes!("Shop$Session.class")),
];
/// The batches of visitors that have come before the demo looks at the shop.
const FIRST_BATCHES: usize = 8;
/// The time from one batch to the next during the hunt.
const PACE: Duration = Duration::from_millis(400);
const HUNT: &str = "10s";

#[derive(clap::Args)]
pub struct Args {
    /// A JDK's home or its `java` [default: JAVA_HOME, or else `java` on PATH]
    java_home: Option<PathBuf>,
    /// Keep the recording, under this name
    #[arg(long)]
    file: Option<String>,
    #[command(flatten)]
    files: options::Files,
    /// Flags for the JVM, such as a collector
    #[arg(last = true, value_name = "JVM_FLAGS")]
    flags: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let java = doctor::java(args.java_home.as_deref())?;
    let mut options = Options { file: args.file.clone(), strict: true, ..args.files.options()? };
    options::anchor_file(&mut options)?;
    // Ctrl-C ends the shop and the commands, and so the demo, which then deletes its folder.
    let _interrupts = Interrupts::catch();
    let folder = tempfile::Builder::new().prefix("hookspot-demo-").tempdir();
    let folder = folder.context("cannot make a temporary folder")?;
    let mut shop = Shop::open(&java, &args.flags, &options, folder.path())?;
    let (pid, client) = (shop.jvm.id(), Client::new(shop.jvm.id())?);
    for _ in 1..FIRST_BATCHES {
        // These let `leaks` and `refs` name the fields in a recording that is kept.
        if args.file.is_some() {
            let request = Request::Snapshot { detail: Some(Detail::Holders), allow_pause: false };
            client.watch::<u64>(&request, &mut Progress::new())?;
        }
        shop.serve()?;
    }
    say(&format!("A small shop is running as process {pid}, and it has a leak."))?;

    say("\nWho owns its heap now?")?;
    let why = start(&format!("why {pid} --top 2"), folder.path())?.wait()?;
    ensure!(why.success(), "the demo has stopped, as `hookspot why` failed");

    say("\nThe largest owner need not be the leak. What grows while visitors keep coming?")?;
    let mut hunt = start(&format!("hunt {pid} --for {HUNT}"), folder.path())?;
    while hunt.try_wait()?.is_none() && shop.serve().is_ok() {
        std::thread::sleep(PACE);
    }
    ensure!(hunt.wait()?.success(), "the demo has stopped, as `hookspot hunt` failed");

    say("\nThe demo deletes the hunt's files as it ends.")?;
    if args.file.is_some() {
        say(&format!("The recording is {}.", client::recording_of(pid)?.display()))?;
    }
    say(
        "For a JVM of your own, `hookspot ps` gives the pid for `hookspot why` and `hookspot hunt`.",
    )
}

/// Shows a command as a user would type it, and starts it.
fn start(arguments: &str, folder: &Path) -> Result<Child> {
    say(&format!("\n$ hookspot {arguments}"))?;
    let mut command = Command::new(std::env::current_exe()?);
    Ok(command.args(arguments.split(' ')).current_dir(folder).stdin(Stdio::null()).spawn()?)
}

fn say(text: &str) -> Result<()> {
    output::print(|out| writeln!(out, "{text}"))
}

/// The JVM, which ends with its input.
struct Shop {
    jvm: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Shop {
    /// Starts it in `folder`, and waits until it has served its first batch of visitors.
    fn open(java: &Path, flags: &[OsString], options: &Options, folder: &Path) -> Result<Self> {
        CLASSES.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))?;
        let mut command = Command::new(java);
        command.arg(run::agent_flag(&format!("{FLAGS}{options}"))?).arg("-Xmx256m").args(flags);
        command.args(["-cp", ".", "Shop"]).current_dir(folder);
        let cannot_run =
            || format!("cannot run {}; install a JDK, or set JAVA_HOME", java.display());
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut jvm = spawned.with_context(cannot_run)?;
        let lines = BufReader::new(jvm.stdout.take().context("no output")?).lines();
        let mut shop = Self { jvm, lines };
        shop.await_batch().map(|()| shop)
    }

    fn serve(&mut self) -> Result<()> {
        writeln!(self.jvm.stdin.as_mut().context("no input")?).context("the shop has ended")?;
        self.await_batch()
    }

    fn await_batch(&mut self) -> Result<()> {
        let served = self.lines.any(|line| line.is_ok_and(|line| line == "served"));
        ensure!(served, "the JVM did not run the program; `hookspot doctor` may say why");
        Ok(())
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        let _ = self.jvm.wait();
    }
}
