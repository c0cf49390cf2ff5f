//! The pause in which a graph is finished: how long it may be, and how the roots are read in it.

use std::time::{Duration, Instant};

use crate::hotspot::Objects;
use crate::probes::heap::graph::GraphOrder;
use crate::probes::heap::live_set::Pause;
use crate::probes::heap::roots;
use crate::probes::heap::stop::Stop;
use crate::probes::heap::timeline::Timeline;

/// The budget where the JVM's young pauses are shorter, or where it has none.
const LEAST_BUDGET: Duration = Duration::from_millis(1);
/// The roots may take one part in so many of the budget to find, and about as much to tell apart.
const PARTS_FOR_ROOTS: u32 = 3;

/// `None` if the user has permitted a long pause.
pub fn budget(order: &GraphOrder, timeline: &Timeline) -> Option<Duration> {
    (!order.allows_pause).then(|| timeline.longest_young_gc().max(LEAST_BUDGET))
}

/// Runs `work` in a pause, unless this build cannot make one or `epoch` fails in it. The methods of
/// local variables are named only `with_frames`.
///
/// # Safety
/// As for [`Pauses::run`](crate::hotspot::Pauses::run). `objects` must be right for the heap as it is.
pub unsafe fn run(
    (order, timeline, objects): (&GraphOrder, &Timeline, &Objects),
    epoch: &dyn Fn() -> Result<u32, Stop>,
    with_frames: bool,
    work: &mut dyn FnMut(Pause),
) {
    let Some(pauses) = &order.pauses else { return };
    let in_pause = &mut || {
        let Ok(epoch) = epoch() else { return };
        let (start, budget) = (Instant::now(), budget(order, timeline));
        let after = |parts| budget.map(|budget| start + budget * parts / PARTS_FOR_ROOTS);
        let readers = order.root_places.as_ref().zip(order.slots.as_ref());
        // SAFETY: this is the VM thread, in an operation.
        let roots = readers.map(|it| unsafe {
            roots::read_again(&objects.for_roots(), it, (epoch, with_frames), [1, 2].map(after))
        });
        work(Pause { epoch, roots, until: after(PARTS_FOR_ROOTS) });
    };
    // SAFETY: the caller's contract.
    unsafe { pauses.run(in_pause) }
}
