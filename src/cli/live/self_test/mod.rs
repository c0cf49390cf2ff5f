//! `hookspot doctor --self-test`: whether the tables count a known population rightly on a JDK.
//!
//! That a row resolves does not show that it still means the same. So this runs `Trial.java` in a JVM of
//! its own, and compares censuses and a graph with that JVM's class histogram.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use hookspot::agent::Options;
use hookspot::agent::control::protocol::Request;
use hookspot::graph::GraphFile;
use hookspot::probes::Detail;
use hookspot::recording::{Census, Source};
use serde::Serialize;

use super::graph::GraphArgs;
use super::progress::Progress;
use super::{options, run};
use crate::cli::client::Client;
use crate::cli::graphs;
use crate::cli::holdings::{self, Run};
use crate::cli::target::{self, Target};

const CLASSES: [(&str, &[u8]); 2] = [
    ("Trial.class", include_bytes!("Trial.class")),
    ("Trial$Item.class", include_bytes!("Trial$Item.class")),
];
/// The classes whose instances do not change once the program is ready.
const PLANTED: [&str; 2] = ["Trial$Item", "[LTrial$Item;"];
const ITEMS: u64 = 300_000;
const CENSUSES: usize = 5;
/// The share of a graph that may be garbage of the moment, which no root reaches any more.
const MOST_UNREACHED: f64 = 0.3;

/// Instances and bytes by class name.
type Histogram = BTreeMap<String, (u64, u64)>;

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    /// What went wrong, if anything did.
    pub failure: Option<String>,
}

/// Runs the checks, up to the first that fails. The last is always whether the JVM survived them.
pub fn run(java: &Path, flags: &[OsString], options: &Options) -> Result<Vec<Check>> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut jvm = Jvm::start(java, flags, options, folder.path())?;
    let (pid, mut checks) = (jvm.0.id(), Vec::new());
    let mut check = |name, outcome: Result<()>| {
        let failure = outcome.err().map(|why| format!("{why:#}"));
        checks.push(Check { name, failure });
        checks.iter().all(|it| it.failure.is_none())
    };
    let mut expected = Histogram::new();
    let _ = check("the program starts", jvm.histogram().map(|it| expected = it))
        && check("censuses equal the JVM's own histogram", censuses(pid, &expected))
        && check("a graph has the same objects", graph(pid, &expected, folder.path()));
    check("the JVM ends unharmed", jvm.finish());
    Ok(checks)
}

fn censuses(pid: u32, expected: &Histogram) -> Result<()> {
    let mut has_holders = false;
    for _ in 0..CENSUSES {
        let request = Request::Snapshot { detail: Some(Detail::Holders), allow_pause: true };
        let number = Client::new(pid)?.watch(&request, &mut Progress::new())?;
        let run = Run::open(&Target::Pid(pid))?;
        let snapshot = target::snapshot(&run.recording, Some(number))?;
        let census = run.recording.census(snapshot)?;
        if let Some(why) = &census.summary.mismatch {
            bail!("a census is inexact: {why}");
        }
        compare(expected, &planted_in(&census))?;
        has_holders |= held_by_the_field(&run.census(snapshot)?.1) == ITEMS;
    }
    ensure!(has_holders, "no census names the field that holds the objects");
    Ok(())
}

fn held_by_the_field(census: &Census) -> u64 {
    let holders = census.holders.iter().flatten();
    let ours =
        holders.filter(|it| matches!(&it.source, Source::Field { name, .. } if name == "ITEMS"));
    let held = ours.flat_map(|holder| &holder.held);
    held.filter(|it| census.classes[it.class as usize].name == PLANTED[0])
        .map(|it| it.instances)
        .sum()
}

fn graph(pid: u32, expected: &Histogram, folder: &Path) -> Result<()> {
    let path = folder.join("trial.hkg");
    let graph_args = GraphArgs {
        tells_process: false,
        names: false,
        hashes: false,
        sampled: None,
        allow_pause: true,
        files: options::Files::default(),
        is_of_spike: false,
        spike_above: None,
    };
    graph_args.take_by(None, pid, &mut File::create(&path)?, folder)?;
    let graph = GraphFile::open(&path)?;
    let census = holdings::classes_of_graph(&path, &graph)?;
    compare(expected, &planted_in(&census))?;
    let unreached = graphs::dominators(&graph)?.unreached_bytes() as f64;
    let unreached = unreached / graph.end.bytes.max(1) as f64;
    ensure!(unreached <= MOST_UNREACHED, "no root reaches {:.0}% of it", unreached * 100.0);
    Ok(())
}

fn planted_in(census: &Census) -> Histogram {
    planted(census.classes.iter().map(|it| (&*it.name, (it.instances, it.bytes))))
}

/// From JDK 28 several classes of arrays may share a name.
fn planted<'a>(rows: impl Iterator<Item = (&'a str, (u64, u64))>) -> Histogram {
    let mut histogram = Histogram::from(PLANTED.map(|name| (name.into(), (0, 0))));
    for (name, (instances, bytes)) in rows {
        if let Some(row) = histogram.get_mut(name) {
            *row = (row.0 + instances, row.1 + bytes);
        }
    }
    histogram
}

fn compare(expected: &Histogram, found: &Histogram) -> Result<()> {
    for ((name, (instances, bytes)), found) in expected.iter().zip(found.values()) {
        ensure!(
            (*instances, *bytes) == *found,
            "the JVM has {instances} of {name} in {bytes} bytes, but hookspot found {} in {}",
            found.0,
            found.1
        );
    }
    Ok(())
}

/// The JVM of the test. It is killed if it is dropped before it has ended.
struct Jvm(Child, std::path::PathBuf);

impl Jvm {
    fn start(java: &Path, flags: &[OsString], options: &Options, folder: &Path) -> Result<Self> {
        CLASSES.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))?;
        let (mut command, errors) = (Command::new(java), folder.join("errors"));
        command.arg(run::agent_flag(&options.to_string())?).arg("-Xmx256m").args(flags);
        command.args(["-cp", ".", "Trial"]).current_dir(folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&errors)?);
        Ok(Self(command.spawn().with_context(|| format!("cannot run {}", java.display()))?, errors))
    }

    /// What the program prints before it is ready.
    fn histogram(&mut self) -> Result<Histogram> {
        let mut lines = BufReader::new(self.0.stdout.take().context("no output")?).lines();
        let printed =
            Vec::from_iter(lines.by_ref().map_while(Result::ok).take_while(|it| it != "ready"));
        // With the user's flags it may log more than a pipe holds.
        std::thread::spawn(|| lines.map_while(Result::ok).count());
        let histogram = planted(printed.iter().filter_map(|line| {
            let [_, instances, bytes, name, ..] = Vec::from_iter(line.split_whitespace())[..]
            else {
                return None;
            };
            Some((name, (instances.parse().ok()?, bytes.parse().ok()?)))
        }));
        ensure!(histogram[PLANTED[0]].0 == ITEMS, "it did not print its objects");
        Ok(histogram)
    }

    fn finish(mut self) -> Result<()> {
        let status = self.0.wait()?;
        let errors = fs::read_to_string(&self.1).unwrap_or_default();
        let said = errors.lines().take(4).collect::<Vec<_>>().join(" / ");
        ensure!(status.success(), "it ended with {status}; {said}");
        Ok(())
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
