//! The samples and their stacks, under one lock and within a budget.
//!
//! A thread that takes a sample keeps safepoints out, and so does each that waits for it. So the lock
//! is held only to look up and to insert. Frames are described outside it, and what is forgotten is
//! freed outside it too, a little with each sample.

use std::hash::Hash;
use std::sync::{Arc, Mutex};

use super::followed::Followed;
use super::site::StackSite;
use super::traces::{Forgotten, Kept, KeptTrace, Traces};
use crate::hotspot::RawFrame;
use crate::probes::lock;

/// How many forgotten traces and sites a sample frees: four times as many as it can make.
const FREED_AT_ONCE: usize = 256;

pub struct Store<S = RawFrame> {
    pub followed: Followed,
    pub since_ms: u64,
    traces: Traces<S>,
    /// The most bytes that the stacks may take.
    budget: usize,
    /// Present from when the stacks have outgrown the budget until all that no sample has is freed.
    forgotten: Option<Forgotten<S>>,
}

impl<S: Copy + Eq + Hash> Store<S> {
    /// `slots` are those of weak handles that nothing else uses while this exists.
    pub fn new(slots: Vec<usize>, budget: usize, since_ms: u64) -> Self {
        let followed = Followed::new(slots, since_ms);
        Self { followed, since_ms, traces: Traces::default(), budget, forgotten: None }
    }

    /// Has `add` make a sample with the trace of a stack, if the probe is on.
    ///
    /// # Safety
    /// No safepoint may pass meanwhile.
    pub unsafe fn record(
        shared: &Mutex<Option<Self>>,
        (frames, is_whole): (&[S], bool),
        describe: impl Fn(S) -> StackSite,
        add: impl FnOnce(&mut Followed, KeptTrace),
    ) -> Option<()> {
        let mut store = lock(shared);
        let trace = match store.as_ref()?.traces.find(frames, is_whole) {
            Ok(trace) => trace,
            Err(unknown) => {
                drop(store);
                let described = unknown.describe(describe);
                store = lock(shared);
                store.as_mut()?.traces.insert(described)?
            }
        };
        add(&mut store.as_mut()?.followed, trace);
        // SAFETY: the caller's contract.
        let rubbish = unsafe { store.as_mut()?.tidy() };
        drop(store);
        drop(rubbish);
        Some(())
    }

    /// Takes the next step towards the budget, and gives what is to be freed. Samples are thinned out
    /// only if their own stacks are too many.
    ///
    /// # Safety
    /// No safepoint may pass meanwhile.
    unsafe fn tidy(&mut self) -> Vec<Arc<dyn Kept>> {
        let dropped = &mut self.followed.dropped;
        let dropped = dropped.drain(dropped.len().saturating_sub(FREED_AT_ONCE)..);
        let mut rubbish = Vec::from_iter(dropped.map(|trace| trace as Arc<dyn Kept>));
        if let Some(forgotten) = &mut self.forgotten {
            rubbish.extend(forgotten.take(FREED_AT_ONCE - rubbish.len()));
        }
        if !rubbish.is_empty() {
            return rubbish;
        }
        // SAFETY: the caller's contract.
        unsafe {
            match self.forgotten.take() {
                Some(forgotten) if forgotten.bytes_left() > self.budget / 4 * 3 => {
                    self.followed.thin_all();
                }
                None if self.traces.held_bytes() > self.budget => {
                    self.forgotten = Some(self.traces.forget());
                    self.followed.forget_dead();
                }
                _ => {}
            }
        }
        rubbish
    }
}

#[cfg(test)]
mod tests {
    use super::super::followed::Sample;
    use super::*;

    const BUDGET: usize = 2_000_000;

    /// A store whose slots are cells, and whose stacks have no frame in common.
    struct Subject {
        cells: Vec<usize>,
        store: Mutex<Option<Store<usize>>>,
        count: usize,
    }

    impl Subject {
        fn new() -> Self {
            let mut cells = vec![0usize; 16_384];
            let slots = cells.iter_mut().map(|cell| &raw mut *cell as usize).collect();
            Self { cells, store: Mutex::new(Some(Store::new(slots, BUDGET, 7))), count: 0 }
        }

        /// Adds samples with stacks of about 1 kB, and gives the most that one of them has freed.
        fn add(&mut self, samples: usize, is_humongous: bool) -> usize {
            let describe = |_| {
                assert!(self.store.try_lock().is_ok(), "the lock is held");
                StackSite::default()
            };
            let freed = (self.count + 1..=self.count + samples).map(|number| {
                let (frames, before) = ([0, 1, 2, 3].map(|it| 4 * number + it), self.held());
                let add = |followed: &mut Followed, trace| {
                    let sample = Sample { trace, weight: 1000, time_ms: 0 };
                    match is_humongous {
                        true => followed.add_humongous(number << 20, 1000, sample),
                        // SAFETY: the slots are the cells, and nothing reads the addresses as objects.
                        false => unsafe { followed.add(number << 20, sample) },
                    }
                };
                // SAFETY: as above.
                unsafe { Store::record(&self.store, (&frames, true), describe, add) }.unwrap();
                before.saturating_sub(self.held())
            });
            let most = freed.max().unwrap();
            self.count += samples;
            most
        }

        fn held(&self) -> usize {
            lock(&self.store).as_ref().unwrap().traces.held_bytes()
        }

        /// What a graph takes, and holds until it is written.
        fn alive(&self) -> Vec<impl Sized + use<>> {
            // SAFETY: the slots are the cells.
            unsafe { lock(&self.store).as_ref().unwrap().followed.alive(|_, _| true) }
        }
    }

    #[test]
    fn what_a_graph_holds_costs_no_samples() {
        let mut subject = Subject::new();
        let mut graphs = Vec::new();
        for _ in 0..10 {
            subject.cells.fill(0);
            subject.add(1000, false);
            assert!((BUDGET / 4..BUDGET * 5 / 4).contains(&subject.held()), "{}", subject.held());
            graphs.push(subject.alive());
        }
        assert_eq!(Vec::from_iter(graphs.iter().map(Vec::len)), [1000; 10]);
    }

    #[test]
    fn stacks_that_outgrow_the_budget_are_freed_a_little_at_a_time() {
        for is_humongous in [false, true] {
            let mut subject = Subject::new();
            let freed = subject.add(8000, is_humongous);
            assert!((1..BUDGET / 6).contains(&freed), "{freed}");
            assert!(subject.held() < BUDGET * 5 / 4, "{}", subject.held());
            assert!((800..3000).contains(&subject.alive().len()), "{}", subject.alive().len());
        }
    }
}
