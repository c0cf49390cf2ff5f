//! The pause in which a graph is finished: how long it may be, and how the roots are read in it.

use std::time::{Duration, Instant};

use crate::hotspot::{Objects, Pauses, RootPlaces, Slots};
use crate::probes::heap::graph::GraphOrder;
use crate::probes::heap::pacer::{Pause, SHORTEST_BUDGET};
use crate::probes::heap::roots::Rereading;
use crate::probes::heap::stop::Stop;
use crate::probes::heap::timeline::Timeline;

/// The roots may take one part in so many of the budget to find, and about as much to tell apart.
const PARTS_FOR_ROOTS: u32 = 3;
/// How many pauses they may take, where those are that short.
const MOST_PAUSES: u32 = 50;

/// Runs its argument where the calling thread may ask for a pause.
pub type Enter<'a> = &'a dyn Fn(&mut dyn FnMut());

/// How to make a pause, and read the roots in it.
pub struct Plan<'a> {
    pub pauses: &'a Pauses,
    pub enter: Enter<'a>,
    pub readers: Option<(&'a RootPlaces, &'a Slots)>,
    pub budget: &'a dyn Fn() -> Option<Duration>,
    /// Whether the methods of local variables are named.
    pub with_frames: bool,
    /// Whether the collector has shown all roots in the pause that began epoch 0.
    pub has_first_roots: bool,
}

/// `None` if the user has permitted a long pause.
pub fn budget(order: &GraphOrder, timeline: &Timeline) -> Option<Duration> {
    (!order.allows_pause).then(|| timeline.longest_young_gc().max(SHORTEST_BUDGET))
}

/// Runs `work` in a pause, unless `epoch` fails in it.
///
/// Once young objects have moved, the roots of the first pause no longer lead to them. If the roots do not
/// fit into the shortest budget then, or into any where there are no first ones, further such pauses come first.
///
/// # Safety
/// As for [`Pauses::run`], within `plan.enter`. `objects` must be right for the heap as it is.
pub unsafe fn run(
    plan: Plan,
    objects: &Objects,
    epoch: &dyn Fn() -> Result<u32, Stop>,
    work: &mut dyn FnMut(Pause),
) {
    let Plan { pauses, enter, readers, budget, with_frames, has_first_roots } = plan;
    let mut earlier: Option<Rereading> = None;
    for left in (0..MOST_PAUSES).rev() {
        let in_pause = &mut || {
            let (before, Ok(epoch)) = (earlier.take(), epoch()) else { return };
            let (start, budget) = (Instant::now(), budget());
            let after = |parts| budget.map(|budget| start + budget * parts / PARTS_FOR_ROOTS);
            let until = after(PARTS_FOR_ROOTS);
            let Some((places, slots)) = readers else {
                return work(Pause { epoch, roots: None, until });
            };
            let mut roots =
                before.filter(|it| it.epoch() == epoch).unwrap_or(Rereading::new(epoch));
            // SAFETY: this is the VM thread, in an operation.
            unsafe {
                let objects = &objects.for_roots();
                let has_all = roots.go_on((objects, places, slots), with_frames, [1, 2].map(after));
                let needs_all = !has_first_roots || epoch > 0 && budget == Some(SHORTEST_BUDGET);
                match !has_all && needs_all && left > 0 {
                    true => earlier = Some(roots),
                    false => {
                        work(Pause { epoch, roots: Some(roots.finish(objects, has_all)), until })
                    }
                }
            }
        };
        // SAFETY: the caller's contract.
        enter(&mut || unsafe { pauses.run(in_pause) });
        if earlier.is_none() {
            break;
        }
        std::thread::sleep(SHORTEST_BUDGET);
    }
}
