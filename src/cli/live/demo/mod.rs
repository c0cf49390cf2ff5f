//! `hookspot demo`: runs `Shop.java`, shows a census of it, and names its leak.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use hookspot::agent::Options;
use hookspot::agent::control::protocol::Request;
use hookspot::probes::Detail;

use super::progress::Progress;
use super::{doctor, options, run};
use crate::cli::client::{self, Client};
use crate::cli::target::Target;
use crate::cli::{histo, leaks, output};

const CLASSES: [(&str, &[u8]); 2] = [
    ("Shop.class", include_bytes!("Shop.class")),
    ("Shop$Session.class", include_bytes!("Shop$Session.class")),
];
const CENSUSES: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// A JDK's home or its `java` [default: JAVA_HOME, or else `java` on PATH]
    java_home: Option<PathBuf>,
    /// Keep the recording, under this name
    #[arg(long)]
    file: Option<String>,
    /// Flags for the JVM, such as a collector
    #[arg(last = true, value_name = "JVM_FLAGS")]
    flags: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let java = doctor::java(args.java_home.as_deref())?;
    let mut options = Options { file: args.file.clone(), strict: true, ..Options::default() };
    options::anchor_file(&mut options)?;
    let folder = Folder::new().context("cannot make a temporary folder")?;
    let recording = Target::File(record(&java, &args.flags, &options, &folder.0)?);
    let opened = recording.open()?;

    say("\nWhat is alive, as `hookspot histo` shows it:\n")?;
    histo::print(&opened, None, &histo::View { top: Some(10), ..Default::default() })?;
    say("\nWhat keeps growing, and who holds it, as `hookspot leaks` shows it:\n")?;
    leaks::print(&recording, &leaks::View::default())?;
    match args.file {
        Some(_) => say(&format!("\nThe recording is {recording}.")),
        None => say("\nFor a JVM of your own: `hookspot ps`, then `hookspot snapshot PID`."),
    }
}

/// Runs the shop in `folder`, with a census after each batch of visitors. Gives the recording.
fn record(java: &Path, flags: &[OsString], options: &Options, folder: &Path) -> Result<PathBuf> {
    CLASSES.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))?;
    let mut command = Command::new(java);
    command.arg(run::agent_flag(&options.to_string())?).arg("-Xmx256m").args(flags);
    command
        .args(["-cp", ".", "Shop"])
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let cannot_run = || format!("cannot run {}; install a JDK, or set JAVA_HOME", java.display());
    let mut shop = Shop(command.spawn().with_context(cannot_run)?);
    let mut lines = BufReader::new(shop.0.stdout.take().context("no output")?).lines();
    let mut input = shop.0.stdin.take().context("no input")?;

    say(&format!("Running a small shop that leaks, and taking {CENSUSES} censuses of its heap."))?;
    for _ in 0..CENSUSES {
        let served = lines.any(|line| line.is_ok_and(|line| line == "served"));
        ensure!(served, "the JVM did not run the program; `hookspot doctor` may say why");
        let request = Request::Snapshot { detail: Some(Detail::Holders), allow_pause: true };
        Client::new(shop.0.id())?.watch::<u64>(&request, &mut Progress::new())?;
        writeln!(input)?;
    }
    client::recording_of(shop.0.id())
}

fn say(text: &str) -> Result<()> {
    output::print(|out| writeln!(out, "{text}"))
}

/// The JVM, which ends with its input.
struct Shop(Child);

impl Drop for Shop {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// A private, temporary folder.
struct Folder(PathBuf);

impl Folder {
    fn new() -> std::io::Result<Self> {
        let name = format!("hookspot-demo-{}-{}", std::process::id(), hookspot::probes::now_ms());
        let path = std::env::temp_dir().join(name);
        DirBuilder::new().mode(0o700).create(&path).map(|()| Self(path))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
