//! A timeline in the Trace Event format, which Perfetto and Chrome open.
//!
//! Each compiler thread has a track of its compilations. Beside them are the length of each queue
//! and the changes to call sites. Times are VM time.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use hookspot::analysis::jit::filter::MethodFilter;
use hookspot::recording::{Batch, Compile, Outcome, Recording, SiteState, Tag, Transition};
use serde_json::{Value, json};

use super::stream::{Line, each_batch};
use super::warn_of;

/// Tracks that are no thread's. Linux has no thread ids this high.
const DROPPED_TRACK: u32 = 1 << 23;
const SITES_TRACK: u32 = DROPPED_TRACK + 1;

struct Timeline<'a> {
    out: &'a mut dyn Write,
    pid: u32,
    /// The compilers that each thread has run.
    threads: BTreeMap<u32, BTreeSet<&'static str>>,
    /// For each compiler, when a task joined or left its queue.
    queues: BTreeMap<&'static str, Vec<(u64, i8)>>,
}

/// Fails unless the recording has something for a timeline.
pub fn check(recording: &Recording) -> Result<()> {
    ensure!(
        recording.written(Tag::Compiles) > 0 || recording.written(Tag::Transitions) > 0,
        "a timeline needs the compiles or inline-caches probe; start the JVM with {}, \
         or run `hookspot enable PID compiles`",
        hookspot::spelling::either("probes", "compiles")
    );
    Ok(())
}

/// `times` are milliseconds since the Unix epoch.
pub fn write(
    out: &mut dyn Write,
    recording: &Recording,
    filter: &MethodFilter,
    times: RangeInclusive<u64>,
) -> Result<()> {
    let is_inside = |start_ms: u64, us: u64| times.contains(&start_ms.saturating_add(us / 1000));
    let (pid, main) = recording.origin().map_or((1, "java"), |origin| (origin.pid, &origin.main));
    let process = json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": main}});
    write!(out, "{{\"displayTimeUnit\": \"ms\", \"traceEvents\": [\n{process}")?;
    let mut timeline = Timeline { out, pid, threads: BTreeMap::new(), queues: BTreeMap::new() };
    let compiles = each_batch(recording, filter, |batch: &Batch<Compile>| {
        let mut tasks = batch.events.iter().filter(|it| is_inside(batch.vm_start_ms, it.end_us));
        tasks.try_for_each(|task| timeline.task(task, batch))
    })?;
    let transitions = each_batch(recording, filter, |batch: &Batch<Transition>| {
        let mut changes = batch.events.iter().filter(|it| is_inside(batch.vm_start_ms, it.time_us));
        changes.try_for_each(|change| timeline.transition(change, batch))
    })?;
    timeline.finish()?;
    let missing = json!({"compiles": compiles, "transitions": transitions});
    writeln!(out, "\n], \"otherData\": {}}}", json!({"missing": missing}))?;
    warn_of(&[compiles.notes(), transitions.notes()].concat());
    Ok(())
}

impl Timeline<'_> {
    fn task(&mut self, task: &Compile, batch: &Batch<Compile>) -> Result<()> {
        let compiler = if task.tier == 4 { "C2" } else { "C1" };
        let start = task.end_us.saturating_sub(task.compile_us);
        if let Some(queue_us) = task.queue_us {
            let steps = [(start.saturating_sub(queue_us), 1), (start, -1)];
            self.queues.entry(compiler).or_default().extend(steps);
        }
        let (name, args) = (batch.methods[task.method as usize].to_string(), task.json(batch));
        let category = format!("tier {}", task.tier);
        let event = if task.outcome == Outcome::Dropped {
            json!({"ph": "i", "s": "t", "name": name, "cat": category, "ts": start,
                   "tid": DROPPED_TRACK, "args": args})
        } else {
            self.threads.entry(task.thread).or_default().insert(compiler);
            json!({"ph": "X", "name": name, "cat": category, "ts": start, "dur": task.compile_us,
                   "tid": task.thread, "args": args})
        };
        self.event(event)
    }

    fn transition(&mut self, change: &Transition, batch: &Batch<Transition>) -> Result<()> {
        let name = match change.state {
            SiteState::Clean => "clean",
            SiteState::Megamorphic => "megamorphic",
            _ if change.direct => "direct call bound",
            _ => "monomorphic",
        };
        self.event(json!({"ph": "i", "s": "t", "name": name, "cat": "call site",
                          "ts": change.time_us, "tid": SITES_TRACK, "args": change.json(batch)}))
    }

    fn finish(mut self) -> Result<()> {
        for (compiler, mut steps) in std::mem::take(&mut self.queues) {
            steps.sort_unstable();
            let mut length = 0;
            for moment in steps.chunk_by(|a, b| a.0 == b.0) {
                length += moment.iter().map(|step| i64::from(step.1)).sum::<i64>();
                self.event(
                    json!({"ph": "C", "name": format!("{compiler} queue"), "ts": moment[0].0,
                                  "args": {"tasks": length}}),
                )?;
            }
        }
        let threads = std::mem::take(&mut self.threads).into_iter();
        let threads =
            threads.map(|(id, of)| (id, format!("{} compiler", Vec::from_iter(of).join("/"))));
        let others = [(DROPPED_TRACK, "Dropped tasks".into()), (SITES_TRACK, "Call sites".into())];
        threads.chain(others).try_for_each(|(id, name)| {
            self.event(json!({"ph": "M", "name": "thread_name", "tid": id, "args": {"name": name}}))
        })
    }

    fn event(&mut self, mut event: Value) -> Result<()> {
        event["pid"] = self.pid.into();
        Ok(write!(self.out, ",\n{event}")?)
    }
}
