//! When a walk beside the application must make way, and when it must give up.
//!
//! The walk runs on the collector's own marking thread, between two of its steps. So the collector
//! neither frees marked objects nor clears the bitmap meanwhile, unless a full GC takes over. The
//! walk keeps safepoints out while it reads, steps aside for each, and afterwards checks that it may
//! go on before it reads anything.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::adapter::Progress;
use super::pressure::Pressure;
use crate::hotspot::Joined;
use crate::probes::heap::pacer::{Pacer, Pause, Stage};
use crate::probes::heap::stop::Stop;
use crate::probes::heap::timeline::Timeline;

/// The time between two looks at the heap.
const LOOK_EVERY: Duration = Duration::from_millis(1);
/// The share of a stage by which its own pace counts as much as the first estimate.
const TRUST: f64 = 0.1;

/// What is to be done in a pause.
pub type Work<'a> = &'a mut dyn FnMut(Pause);

/// What a walk needs to know of its cycle.
pub struct Watch<'a> {
    /// Fails once the marks no longer hold, and else gives the young GCs since the census's moment.
    pub epoch: &'a dyn Fn() -> Result<u32, Stop>,
    /// The bytes in the old generation that only a cycle can free.
    pub occupied: &'a dyn Fn() -> u64,
    pub report: &'a dyn Fn(Progress),
    pub pressure: Pressure,
    /// Runs the work in a pause, if it can. The walk must have stepped aside.
    pub pause: &'a dyn Fn(Work),
    pub budget: &'a dyn Fn() -> Option<Duration>,
}

pub struct Walk<'a> {
    joined: Joined<'a>,
    timeline: &'a Timeline,
    watch: Watch<'a>,
    /// How long the cycle had taken when the walk began, and how long counting took.
    marking: Duration,
    counting: Duration,
    stage: Option<(Stage, Instant)>,
    next_look: Instant,
}

impl<'a> Walk<'a> {
    pub fn new(joined: Joined<'a>, timeline: &'a Timeline, watch: Watch<'a>) -> Self {
        let now = Instant::now();
        let (marking, counting) = (watch.pressure.age(now), Duration::ZERO);
        Self { joined, timeline, watch, marking, counting, stage: None, next_look: now }
    }

    /// What `stage` is called, and how long it is expected to take. Counting has just touched the same
    /// objects on the same machine, which makes it the best measure for the rest.
    fn describe(&self, stage: Stage) -> (&'static str, Duration) {
        match stage {
            Stage::Marking => ("marking", Duration::ZERO),
            Stage::Counting => ("counting", self.marking / 20),
            Stage::Naming => ("naming classes", Duration::ZERO),
            Stage::Writing => ("writing the graph", self.counting * 20),
            Stage::Checking => ("checking the graph", self.counting * 5),
            Stage::ReadingKeys => ("reading keys", self.counting * 10),
            Stage::Hashing => ("hashing arrays", self.counting * 10),
        }
    }
}

impl Pacer for Walk<'_> {
    fn step_aside(&mut self, work: &mut dyn FnMut()) -> Result<u32, Stop> {
        self.joined.step_aside(work);
        (self.watch.epoch)()
    }

    fn pause(&mut self, work: &mut dyn FnMut(Pause)) -> Result<u32, Stop> {
        let pause = self.watch.pause;
        self.step_aside(&mut || pause(work))
    }

    fn budget(&self) -> Option<Duration> {
        (self.watch.budget)()
    }

    fn review(&mut self, stage: Stage, done: f64) -> Result<(), Stop> {
        let now = Instant::now();
        let began = match self.stage {
            Some((last, _)) if last == stage && now < self.next_look => return Ok(()),
            Some((last, began)) if last == stage => began,
            last => {
                if let Some((Stage::Counting, began)) = last {
                    self.counting = now - began;
                }
                self.stage.insert((stage, now)).1
            }
        };
        self.next_look = now + LOOK_EVERY;
        (self.watch.epoch)()?;
        let is_census = matches!(stage, Stage::Counting | Stage::Naming);
        if self.timeline.is_exiting.load(SeqCst) {
            return Err(Stop::Exiting);
        } else if self.timeline.is_detaching.load(SeqCst) && !is_census {
            return Err(Stop::Detaching);
        }

        let (name, estimate) = self.describe(stage);
        (self.watch.report)((name, (stage != Stage::Marking).then_some((done * 100.0) as u8)));
        let pace = (now - began + estimate.mul_f64(TRUST)).div_f64(done + TRUST);
        let (occupied, left) = ((self.watch.occupied)(), pace.mul_f64((1.0 - done).max(0.02)));
        match self.watch.pressure.is_too_high(now, occupied, self.marking, left) {
            true => Err(Stop::Pressure),
            false => Ok(()),
        }
    }
}
