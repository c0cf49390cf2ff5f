//! `hookspot serve`: a Prometheus endpoint for one JVM, or for all on this machine.

mod graphs;
mod heap;
mod holders;
mod http;
mod locator;
mod process;

use std::collections::HashMap;
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use graphs::Graphs;
use holders::Holders;
use hookspot::recording::{Origin, Tag};
use locator::Locator;

use super::metrics::{self, Sample};
use super::target::Target;
use super::{client, leaks, output, select};

/// With `--top`, this bounds the number of series.
const MAX_JVMS: usize = 256;
/// How long a scrape waits for the agents and for new graphs, all together.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording
    #[arg(required_unless_present = "all")]
    target: Option<Target>,
    /// Serve every local JVM that has the agent, as they come and go
    #[arg(long, conflicts_with = "target")]
    all: bool,
    /// Where to listen. There is no authentication, so think before you leave loopback
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9756")]
    listen: String,
    /// How many classes, and how many holders, of each JVM get a series
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(..=1000))]
    top: u16,
    #[command(flatten)]
    classes: select::Classes,
}

/// What is remembered of a JVM between scrapes.
#[derive(Default)]
struct Known {
    locator: Locator,
    /// What `heap` and `stored` were made from.
    state: Option<(Option<Origin>, [u64; 3], u64)>,
    heap: Vec<Sample>,
    stored: Holders,
    graphs: Graphs,
    /// The last error, which is reported once.
    error: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    if let Some(target) = &args.target {
        target.open()?;
    }
    let listener = TcpListener::bind(args.listen.trim())
        .with_context(|| format!("cannot listen on {}; --listen sets the address", args.listen))?;
    output::warn(format_args!("serving http://{}/metrics", listener.local_addr()?));
    let known = Mutex::new(HashMap::new());
    http::serve(&listener, || args.page(&mut known.lock().unwrap_or_else(PoisonError::into_inner)));
    Ok(())
}

impl Args {
    fn page(&self, known: &mut HashMap<String, Known>) -> String {
        let targets = match &self.target {
            Some(target) => vec![target.clone()],
            None => client::jvms_with_agent().into_iter().map(Target::Pid).collect(),
        };
        let help = "JVMs found, of which at most 256 are served.";
        let mut samples = vec![Sample::new("jvms", help, targets.len() as f64)];
        let targets = &targets[..targets.len().min(MAX_JVMS)];
        let mut before = std::mem::take(known);
        let ask = |target: &Target| {
            let mut jvm = before.remove(&target.to_string()).unwrap_or_default();
            jvm.locator.ask(target);
            jvm
        };
        let asked: Vec<Known> = targets.iter().map(ask).collect();
        let deadline = Instant::now() + PATIENCE;
        for (target, mut jvm) in targets.iter().zip(asked) {
            samples.extend(self.scrape(target, &mut jvm, deadline));
            known.insert(target.to_string(), jvm);
        }
        metrics::render(&samples)
    }

    fn scrape(&self, target: &Target, known: &mut Known, deadline: Instant) -> Vec<Sample> {
        let path = known.locator.answer(deadline);
        let read = path.and_then(|path| self.samples(&path, known, deadline));
        let error = read.as_ref().err().map(|error| format!("{target}: {error:#}"));
        if error != known.error {
            error.iter().for_each(output::warn);
            known.error = error;
        }
        let up =
            Sample::new("up", "Whether the JVM's recording could be read.", read.is_ok().into());
        let origin = known.state.as_ref().and_then(|state| state.0.clone()).unwrap_or_default();
        let pid = if let Target::Pid(pid) = target { *pid } else { origin.pid }.to_string();
        let samples = read.unwrap_or_default().into_iter().chain([up]);
        samples.map(move |sample| sample.label("main", &origin.main).label("pid", &pid)).collect()
    }

    /// The samples of every probe.
    fn samples(&self, path: &Path, known: &mut Known, deadline: Instant) -> Result<Vec<Sample>> {
        let recording = &Target::File(path.into()).open_quietly()?;
        let (origin, filter, top) = (recording.origin(), self.classes.filter(), self.top.into());
        if known.state.as_ref().is_some_and(|state| state.0.as_ref() != origin) {
            known.graphs = Graphs::default();
        }
        known.graphs.update((path, origin), (filter.clone(), top), deadline);
        let digest = &known.graphs.digest;
        let state = Some((origin.cloned(), leaks::progress(recording), digest.round));
        if state != known.state {
            known.heap = heap::samples(recording, &digest.graphs, &filter, top)?;
            known.stored = Holders::stored(recording, &filter, top)?;
            known.state = state;
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (now_ms, skipped) = (now.as_millis() as u64, recording.written(Tag::Skipped) as f64);
        let mut samples = known.heap.clone();
        samples.extend(heap::age(recording, now_ms));
        samples.extend(process::samples(recording, now_ms));
        samples.extend(Holders::samples([&known.stored, &known.graphs.digest.holders], now_ms));
        samples.push(Sample::new("censuses_skipped_total", "Collections with no census.", skipped));
        samples.extend(super::barriers::exports::samples(recording)?);
        samples.extend(recording.origin().map(|origin| {
            Sample::new("jvm_info", "The JVM's version and collector.", 1.0)
                .label("version", &origin.jvm_version)
                .label("collector", &origin.collector)
        }));
        Ok(samples)
    }
}
