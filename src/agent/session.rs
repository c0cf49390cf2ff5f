//! The agent at work, from its start until it is detached or the JVM ends.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use super::faults::{self, attempt, catch};
use super::graphs::Graphs;
use super::growth::Growth;
use super::process::Series;
use super::recorder::{Destination, Recorder};
use super::roster::{Member, Roster};
use super::{Options, Result, interval, threads};
use crate::hotspot::Vm;
use crate::probes::kinds::KINDS;
use crate::probes::{Context, Phase, Resolved, lock, now_ms, user};
use crate::recording::Origin;
use crate::table::{Table, Target};

/// The longest that the JVM's start or exit waits for the disk.
const DISK_PATIENCE: Duration = Duration::from_secs(2);
/// The longest that `stop` waits for the session's threads.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

pub struct Session {
    pub options: Options,
    pub vm: &'static Vm,
    pub recorder: Arc<Recorder>,
    pub roster: Arc<Mutex<Roster>>,
    /// Held while a member is out of the roster. It is locked before the roster.
    changing: Mutex<()>,
    /// A line for each row of the user's table that matches nothing.
    pub unmatched_rows: Vec<String>,
    table: Table,
    resolved: OnceLock<Arc<Resolved>>,
    /// When the session began: in `Load`, or `Late`.
    began: Phase,
    ending: Arc<AtomicBool>,
    threads: Mutex<Threads>,
}

#[derive(Default)]
struct Threads {
    handles: Vec<JoinHandle<()>>,
    timer: Option<mpsc::Sender<()>>,
}

impl Session {
    /// Reads the VM, and patches nothing. `own` is the user's table.
    pub fn new(options: Options, own: Option<Table>, began: Phase) -> Result<Arc<Self>> {
        let vm = attempt(|| Vm::get(options.symbols.as_deref()))?;
        let mut table = Table::built_in();
        let own = own.unwrap_or_default();
        let unmatched_rows = own.unmatched(&table);
        table.overlay(own);
        let rows =
            attempt(|| Context::new(vm, &table, began, options.detail, Arc::default()))?.rows;
        let with_user = rows.hooks().iter().any(|row| row.probe == user::KIND.name);
        Ok(Arc::new(Self {
            options,
            vm,
            recorder: Arc::default(),
            roster: Arc::new(Roster::new(with_user).into()),
            changing: Mutex::default(),
            unmatched_rows,
            table,
            resolved: OnceLock::new(),
            began,
            ending: Arc::default(),
            threads: Mutex::default(),
        }))
    }

    pub fn context(&self, phase: Phase) -> Result<Context> {
        let signal = self.recorder.signal.clone();
        attempt(|| Context::new(self.vm, &self.table, phase, self.options.detail, signal))
    }

    /// In `Agent_OnLoad`: turns on the probes that cannot wait. Gives a line for each that fails.
    pub fn start_early(&self) -> Result<Vec<String>> {
        let early = KINDS.iter().filter(|kind| kind.early && self.asks_for(kind.name));
        let mut failures = Vec::new();
        for kind in early {
            let context = self.context(Phase::Load)?;
            let mut roster = lock(&self.roster);
            let Some(member) = roster.find(kind.name) else { continue };
            if let Err(why) = member.create(&context).map(drop).and_then(|()| member.enable()) {
                failures.push(member.fail(why));
            }
        }
        Ok(failures)
    }

    /// While the VM boots: prepares the hooks of the other probes. It goes by the collector that the
    /// flags name so far. If that is wrong, only time is lost.
    pub fn look_ahead(&self) {
        self.resolved.get_or_init(|| {
            let target =
                Target { collector: self.vm.chosen_collector(), ..self.vm.target(&self.table) };
            let later = KINDS.iter().filter(|kind| !kind.early && self.asks_for(kind.name));
            let later = Vec::from_iter(later.map(|kind| kind.name));
            let resolved = Resolved::new(&self.vm.image, &self.table.select(&target), &later);
            resolved.generate_stubs();
            Arc::new(resolved)
        });
    }

    /// With the VM up: starts the threads and the other probes. Gives a line for each that fails.
    pub fn start(&self) -> Result<Vec<String>> {
        let mut context =
            self.context(if self.began == Phase::Load { Phase::Init } else { Phase::Late })?;
        // It waits for a look ahead that has begun, and calls off one that has not.
        context.resolved = self.resolved.get_or_init(Arc::default).clone();
        let mut failures = self.unmatched_rows.clone();
        let mut made = Vec::new();
        for member in &mut lock(&self.roster).members {
            let ready = match &mut member.probe {
                Some(early) => attempt(|| early.vm_ready(&context)),
                None if member.failure.is_some() || !self.asks_for(member.kind.name) => continue,
                None => member.create(&context).map(drop),
            };
            match ready {
                Ok(()) => made.push(member.kind.name),
                Err(why) => failures.push(member.fail(why)),
            }
        }

        faults::wake_on_panic(&self.recorder.signal);
        let (recorder, roster) = (self.recorder.clone(), self.roster.clone());
        let series = Series::new(self.vm, self.table.clone());
        let graphs = Graphs::new(context, &self.options);
        let growth = self.options.graph_at.map(|_| Growth::new());
        let writer = threads::spawn("hookspot-writer", move || {
            recorder.run(&roster, (graphs, growth, series))
        })?;
        lock(&self.threads).handles.push(writer);
        let opened =
            if made.iter().any(|name| records(name)) { self.open_recording() } else { Ok(()) };
        for name in made {
            let enabled = self.change(name, |it| opened.clone().and_then(|()| it.enable()));
            failures.extend(enabled.err().filter(|_| opened.is_ok()));
        }
        failures.extend(opened.err().map(|why| format!("every probe is off: {why}")));

        if let Some(interval) = self.options.interval {
            let (sender, stop) = mpsc::channel();
            let timer = interval::Timer {
                interval,
                allow_pause: self.options.allow_pause,
                recorder: self.recorder.clone(),
                roster: self.roster.clone(),
                ending: self.ending.clone(),
            };
            let timer = threads::spawn("hookspot-timer", move || interval::run(timer, &stop))?;
            let mut threads = lock(&self.threads);
            threads.handles.push(timer);
            threads.timer = Some(sender);
        }
        // Otherwise the writer thread still has symbols to look up, and gives the pages back after that.
        if lock(&self.roster).census_taker().is_none() {
            self.vm.image.release_pages();
        }
        // The writer learns whether a probe polls.
        self.recorder.signal.wake();
        Ok(failures)
    }

    /// Switches the probe, group or hook called `name`.
    pub fn switch(&self, name: &str, on: bool) -> Result<()> {
        let probe = probe_name(name);
        let mut roster = self.whole_roster();
        let Some(is_on) = roster.find(&probe).map(|member| member.on) else {
            return roster.switch_hooks(name.trim(), on);
        };
        drop(roster);
        match on {
            _ if on == is_on => Ok(()),
            true => self.enable(&probe),
            false => self.change(&probe, Member::disable),
        }
    }

    fn enable(&self, name: &str) -> Result<()> {
        self.change(name, |member| match member.probe {
            Some(_) => Ok(()),
            None => {
                let made = member.create(&self.context(Phase::Late)?).map(drop);
                self.vm.image.release_pages();
                made
            }
        })?;
        let opened = if records(name) { self.open_recording() } else { Ok(()) };
        self.change(name, |member| opened.and_then(|()| member.enable()))
    }

    /// Does `work` on a probe outside the roster's lock, and removes the probe if that fails.
    ///
    /// A probe that joins the JVM waits for a pause to end. A pause that writes a graph waits for
    /// the writer thread, and that needs the roster.
    fn change(&self, name: &str, work: impl FnOnce(&mut Member) -> Result<()>) -> Result<()> {
        let _turn = lock(&self.changing);
        let lent = if self.is_ending() { None } else { lock(&self.roster).lend(name) };
        let mut member = lent.ok_or("the agent is stopping")?;
        let result = catch(|| work(&mut member)).flatten().map_err(|why| member.fail(why));
        lock(&self.roster).take_back(member);
        // The writer drains what it has missed, and learns whether the probe polls.
        self.recorder.signal.wake();
        result
    }

    /// The roster, once no member is out of it.
    pub fn whole_roster(&self) -> MutexGuard<'_, Roster> {
        let _turn = lock(&self.changing);
        lock(&self.roster)
    }

    /// Restores all that was patched, writes what is left, and ends the threads. After an error
    /// the probes are off, and the session can be stopped again.
    pub fn stop(&self) -> Result<()> {
        let (turn, mut roster) = (lock(&self.changing), lock(&self.roster));
        roster.remove()?;
        self.ending.store(true, Ordering::SeqCst);
        drop((roster, turn));
        self.recorder.quit();
        let Threads { handles, timer } = std::mem::take(&mut *lock(&self.threads));
        drop(timer);
        let deadline = Instant::now() + STOP_PATIENCE;
        handles.into_iter().for_each(|thread| threads::join(thread, deadline));
        self.vm.image.release_pages();
        Ok(())
    }

    /// Writes what is left, as the process ends. The hooks stay: other threads may be in them.
    /// The exit `code` is known only at the second call, if the first is at the VM's death.
    pub fn finish(&self, code: Option<i32>) {
        let is_first = !self.ending.swap(true, Ordering::SeqCst);
        if lock(&self.threads).handles.is_empty() {
            return;
        }
        code.into_iter().for_each(|code| self.recorder.note_exit(code));
        if is_first {
            lock(&self.threads).timer = None;
            self.recorder.finish(DISK_PATIENCE);
        } else if code.is_some() {
            self.recorder.flush(DISK_PATIENCE / 40);
        }
    }

    pub fn is_ending(&self) -> bool {
        self.ending.load(Ordering::SeqCst)
    }

    fn asks_for(&self, probe: &str) -> bool {
        probe == user::KIND.name || self.options.probes.iter().any(|name| name == probe)
    }

    /// The caller must not hold the roster, which the writer thread locks.
    fn open_recording(&self) -> Result<()> {
        let pid = std::process::id();
        let path = self.options.path(pid, SystemTime::now());
        // A service that is attached to often has a working directory that it cannot write in.
        let has_choice = self.began == Phase::Late && self.options.file.is_none();
        let spare = has_choice.then(|| std::path::Path::new("/tmp").join(&path));
        let origin = Origin {
            pid,
            start_ms: now_ms(),
            jvm_version: self.vm.version.clone(),
            collector: self.vm.collector().map(|it| it.to_string()).unwrap_or_default(),
            main: self.vm.main(),
            records_errors: true,
        };
        let paths = [path].into_iter().chain(spare).collect();
        let destination = Destination { paths, origin, max_size: self.options.max_size };
        self.recorder.open(destination, DISK_PATIENCE)
    }
}

/// The name of the probe that a user means.
pub fn probe_name(typed: &str) -> String {
    typed.trim().to_ascii_lowercase().replace('_', "-")
}

/// Whether a probe needs the recording.
fn records(probe: &str) -> bool {
    probe != user::KIND.name
}
