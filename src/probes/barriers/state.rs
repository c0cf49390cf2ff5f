//! What the hooks on the VM's code generators share with the probe.

use std::sync::OnceLock;

use super::counters::Counters;
use super::shape::{self, Geometry};
use super::sites::Sites;
use crate::hotspot::{PerfCounter, PerfData, Vm};
use crate::probes::{Context, Error, Hooks};
use crate::recording::{BarrierCounts, Barriers};

pub struct State {
    vm: &'static Vm,
    /// Flags under which the VM runs code that the hooks do not see, or cannot count in.
    refused_flags: Vec<String>,
    perf_data: PerfData,
    /// What the first barrier led to, or why the probe cannot work.
    start: OnceLock<Result<Started, String>>,
    /// The hooks, and their generation when they were applied.
    hooks: OnceLock<(&'static Hooks, u64)>,
    missed: OnceLock<&'static str>,
}

pub struct Started {
    geometry: Geometry,
    counters: &'static Counters,
    sites: Sites,
    /// In the order of their names; none for one that is not counted.
    pub published: Vec<Option<PerfCounter>>,
}

impl Started {
    pub fn reads_cards(&self) -> bool {
        self.geometry.cards.is_some()
    }
}

impl State {
    pub fn new(context: &Context) -> Result<Self, Error> {
        let flags = context.text("barriers.refused-flags")?.split_whitespace();
        let allocate = context.symbol("barriers.perf-allocate")?;
        Ok(Self {
            vm: context.vm,
            refused_flags: flags.map(Into::into).collect(),
            // SAFETY: the row names `PerfMemory::alloc`.
            perf_data: unsafe { PerfData::new(&context.vm.structs, allocate) }?,
            start: OnceLock::new(),
            hooks: OnceLock::new(),
            missed: OnceLock::new(),
        })
    }

    /// Notes that `hooks` have just been applied for the first time.
    pub fn applied(&self, hooks: &'static Hooks) {
        self.hooks.get_or_init(|| (hooks, hooks.generation()));
    }

    /// Sets the probe up from the interpreter's first barrier, which was generated for the
    /// registers numbered `asked`. The VM has one Java thread then, and has chosen its flags.
    pub fn start(&self, barrier: &[u8], asked: [usize; 2]) {
        self.start.get_or_init(|| {
            let (geometry, counters) = (self.examine(barrier, asked)?, Counters::prepare()?);
            let names = BarrierCounts::default().named().map(|(name, _)| name);
            let is_counted =
                |name: &&str| geometry.cards.is_some() || !Barriers::FROM_CARDS.contains(name);
            // SAFETY: this is the main thread, in the VM's own start-up code.
            let create = |name| unsafe { self.perf_data.create(name) };
            let published = names.map(|name| Some(name).filter(is_counted).and_then(create)).into();
            Ok(Started { geometry, counters, sites: Sites::new(geometry, counters), published })
        });
    }

    fn examine(&self, barrier: &[u8], asked: [usize; 2]) -> Result<Geometry, String> {
        if let Some(flag) = self.refused_flags.iter().find(|flag| self.vm.has_feature(flag)) {
            return Err(format!(
                "-XX:+{flag} is on, and the probe cannot count in the code that it brings; start \
                 the JVM with -XX:-{flag}"
            ));
        }
        let found = shape::start(barrier).map(|it| [it.address, it.value].map(usize::from));
        shape::geometry(barrier)
            .filter(|_| found == Some(asked))
            .ok_or_else(|| "this JVM's write barrier is not the one that the probe knows".into())
    }

    /// How the start went, if the VM has generated a G1 barrier.
    pub fn outcome(&self) -> Option<&Result<Started, String>> {
        self.start.get()
    }

    /// Whether a hook may put a site into new code.
    ///
    /// Once a hook has been switched, that is never again. C2 emits each instruction twice, first
    /// to measure it; the second may be shorter than the first, but a longer one could put a
    /// branch out of range.
    pub fn may_emit(&self) -> bool {
        !matches!(self.outcome(), Some(Err(_))) && !self.switched()
    }

    /// The sites, if the start went well and a hook may put one into new code.
    pub fn sites(&self) -> Option<&Sites> {
        Some(&self.outcome()?.as_ref().ok()?.sites).filter(|_| self.may_emit())
    }

    /// All that the sites have counted, paused or not.
    pub fn counts(&self) -> BarrierCounts {
        let started = self.outcome().and_then(|outcome| outcome.as_ref().ok());
        started.map(|it| it.counters.read(&it.geometry)).unwrap_or_default()
    }

    fn switched(&self) -> bool {
        self.hooks.get().is_none_or(|(hooks, generation)| hooks.generation() != *generation)
    }

    /// Notes that a barrier has been left without a site.
    pub fn miss(&self, reason: &'static str) {
        self.missed.get_or_init(|| reason);
    }

    /// Why the counts may be too low.
    pub fn doubt(&self) -> Option<&'static str> {
        let panicked = self.hooks.get().is_some_and(|(hooks, _)| hooks.panicked());
        (self.missed.get().copied())
            .or(panicked.then_some("a hook failed, and code compiled since does not count"))
            .or(self
                .switched()
                .then_some("a hook was switched off, and code compiled since does not count"))
    }
}
