//! How a consumer of a live set shares time with the program and the collector.

use std::time::{Duration, Instant};

use super::roots::RootSet;
use super::stop::Stop;

/// What a consumer is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Marking,
    Counting,
    Naming,
    Writing,
    Checking,
    Hashing,
    ReadingKeys,
}

/// The budget for a pause where the JVM's young pauses are shorter, or where it has none.
pub const SHORTEST_BUDGET: Duration = Duration::from_millis(1);

/// Work that has missed its pause may take so many times as long beside a program, which keeps adding to it.
const SLOWER_BESIDE: u32 = 4;

/// Whether work that `needed` so long might fit a pause of twice the `budget`. If it `was_slowed`, that is by the program.
pub fn might_fit(needed: Duration, budget: Duration, was_slowed: bool) -> bool {
    needed < 2 * budget * if was_slowed { SLOWER_BESIDE } else { 1 }
}

/// A pause of the consumer's own.
pub struct Pause {
    /// How many young GCs there have been since the set's moment.
    pub epoch: u32,
    /// What the threads and the global handles have in it, if that can be read.
    pub roots: Option<RootSet>,
    /// When its [budget](Pacer::budget) is spent.
    pub until: Option<Instant>,
}

/// The adapter's side of a live set.
pub trait Pacer {
    /// Lets safepoints pass while `work` runs, and any that is waiting. Returns how many young GCs
    /// there have been since the set's moment, or fails if the set is no longer true.
    fn step_aside(&mut self, work: &mut dyn FnMut()) -> Result<u32, Stop>;

    /// As [`step_aside`](Self::step_aside), but has the program stand still while `work` runs, perhaps
    /// on another thread. It does not run if that cannot be done, or if the set is no longer true.
    fn pause(&mut self, _work: &mut dyn FnMut(Pause)) -> Result<u32, Stop> {
        self.step_aside(&mut || ())
    }

    /// How long such a pause should be at most, unless the user has permitted a long one.
    fn budget(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }

    /// Says whether a consumer that has `done` that share of `stage` may go on.
    fn review(&mut self, stage: Stage, done: f64) -> Result<(), Stop>;

    /// Whether the program stands still.
    fn is_paused(&self) -> bool {
        false
    }
}

/// The pacer in a pause, where nothing moves and nobody waits. It has the epoch.
pub struct InPause(pub u32);

impl Pacer for InPause {
    fn step_aside(&mut self, work: &mut dyn FnMut()) -> Result<u32, Stop> {
        work();
        Ok(self.0)
    }

    fn review(&mut self, _: Stage, _: f64) -> Result<(), Stop> {
        Ok(())
    }

    fn is_paused(&self) -> bool {
        true
    }
}
