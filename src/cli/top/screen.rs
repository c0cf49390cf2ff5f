//! What `top` shows.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use hookspot::analysis::filter::Filter;
use hookspot::analysis::histogram::{Line, histogram};
use hookspot::analysis::leaks::Findings;
use hookspot::analysis::names::source_name;
use hookspot::recording::{Origin, Recording, Snapshot};

use crate::cli::leaks::graphs::Graphs;
use crate::cli::leaks::{self, Answer, wording};
use crate::cli::output::{self, count, duration, signed, size, text};
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::TextTable;
use crate::cli::target::Target;
use crate::cli::{beside, causes};

const SUSPECTS: usize = 3;
const KEYS: &str =
    "q quit   sort by: b bytes, i instances, l since last, f since first   arrows scroll";

#[derive(Clone, Copy, Default)]
pub enum Order {
    #[default]
    Bytes,
    Instances,
    SinceLast,
    SinceFirst,
}

struct Row {
    name: String,
    instances: u64,
    bytes: u64,
    since_last: i64,
    since_first: i64,
}

#[derive(Default)]
pub struct Screen {
    pub scroll: usize,
    /// Why the latest refresh failed.
    pub error: Option<String>,
    title: String,
    warnings: Vec<String>,
    latest: Option<Snapshot>,
    causes: Vec<String>,
    graphs: Graphs,
    /// What `findings` were made from.
    judged: Option<(Option<Origin>, [u64; 3], Vec<PathBuf>)>,
    findings: Vec<String>,
    rows: Vec<Row>,
    order: Order,
}

impl Screen {
    pub fn update(&mut self, target: &Target, filter: &Filter) -> Result<()> {
        let path = target.path()?;
        let recording = &Target::File(path.clone()).open_quietly()?;
        let title = |o: &Origin| {
            format!("{}, pid {}, JVM {}, {}", o.main, o.pid, o.jvm_version, o.collector)
        };
        self.title = recording.origin().map(title).unwrap_or_default();
        self.warnings = recording.warnings().to_vec();
        let state = (recording.origin().cloned(), leaks::progress(recording), beside::paths(&path));
        if self.judged.as_ref() != Some(&state) {
            self.judge(&path, recording, filter)?;
            self.judged = Some(state);
        }
        let snapshots = recording.snapshots();
        let Some(latest) = snapshots.last().filter(|&s| Some(s) != self.latest.as_ref()) else {
            return Ok(());
        };
        let lines = |s: &Snapshot| recording.counts(s).map(|c| histogram(recording, &c, filter));
        let sizes = |lines: Vec<Line<'_>>| -> HashMap<(String, u64), u64> {
            lines.iter().map(|line| ((line.name.into(), line.loader_id), line.bytes)).collect()
        };
        let first = sizes(lines(&snapshots[0])?);
        let previous = sizes(lines(&snapshots[snapshots.len().saturating_sub(2)])?);
        let row = |line: Line| {
            let key = (line.name.to_owned(), line.loader_id);
            let since =
                |then: &HashMap<_, u64>| line.bytes as i64 - *then.get(&key).unwrap_or(&0) as i64;
            Row {
                name: source_name(line.name).into(),
                instances: line.instances,
                bytes: line.bytes,
                since_last: since(&previous),
                since_first: since(&first),
            }
        };
        self.rows = lines(latest)?.into_iter().map(row).collect();
        self.arrange();
        self.causes = causes::notes(recording, [&*latest.summary.cause]);
        self.latest = Some(latest.clone());
        Ok(())
    }

    fn judge(&mut self, path: &Path, recording: &Recording, filter: &Filter) -> Result<()> {
        let snapshots = recording.snapshots();
        self.graphs.update(&beside::graphs(path, recording.origin()).found, |_, _, _| Ok(()));
        let mut answer = Answer::new(Some(recording), snapshots, &self.graphs)?;
        answer.narrow(Some(recording), snapshots, filter, SUSPECTS)?;
        let Findings { ending, suspects, .. } = &answer.findings;
        self.findings =
            ending.iter().map(wording::ending).chain([wording::verdict(&answer)]).collect();
        self.findings.extend(leaks::process::summary(&answer.findings));
        let line = |it| format!("  {}: {}", wording::title(it), wording::growth(it));
        self.findings.extend(suspects.iter().map(line));
        Ok(())
    }

    pub fn sort(&mut self, order: Order) {
        (self.order, self.scroll) = (order, 0);
        self.arrange();
    }

    fn arrange(&mut self) {
        self.rows.sort_by_key(|row| match self.order {
            Order::Bytes => Reverse(row.bytes as i64),
            Order::Instances => Reverse(row.instances as i64),
            Order::SinceLast => Reverse(row.since_last),
            Order::SinceFirst => Reverse(row.since_first),
        });
    }

    /// At least `height` lines, safe to print, each with whether it stands out.
    pub fn lines(&mut self, height: usize) -> Vec<(String, bool)> {
        let plain = |line: &str| (text(line).into_owned(), false);
        let mut lines = vec![plain(&self.title)];
        lines.extend(
            self.status().iter().chain(&self.causes).chain(&self.findings).map(|line| plain(line)),
        );
        let alerts = self.latest.iter().flat_map(output::marks).chain(self.warnings.clone());
        lines.extend(alerts.chain(self.error.clone()).map(|line| (text(&line).into(), true)));
        lines.push(plain(""));
        let mut table = TextTable::new(&[Right(9), Right(12), Right(10), Right(11), Left(0)]);
        table.row(&["bytes", "instances", "since last", "since first", "class"]);
        let room = height.saturating_sub(lines.len() + 2);
        self.scroll = self.scroll.min(self.rows.len().saturating_sub(room));
        for row in self.rows.iter().skip(self.scroll).take(room) {
            let [last, first] = [row.since_last, row.since_first].map(|it| signed(it, size));
            table.row(&[&size(row.bytes), &count(row.instances), &last, &first, &row.name]);
        }
        lines.extend(table.lines().enumerate().map(|(at, line)| (line, at == 0)));
        lines.resize(lines.len().max(height.saturating_sub(1)), plain(""));
        lines.push(plain(KEYS));
        lines
    }

    fn status(&self) -> Vec<String> {
        let Some(latest) = &self.latest else {
            return vec!["Waiting for a census; `hookspot snapshot PID` takes one.".into()];
        };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let age = duration((now - latest.summary.time_ms as f64 / 1e3).max(0.0));
        let (objects, live) = (count(latest.instances), size(latest.bytes));
        vec![
            format!("{}, {age} ago", output::heading(latest)),
            format!(
                "{objects} live objects, {live}; the heap can hold {}",
                size(latest.summary.heap_max)
            ),
        ]
    }
}
