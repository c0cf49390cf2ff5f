//! The steps that the census of a full GC takes on every collector. All of them run in the pause.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;

use super::adapter::Parts;
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::roots::RootSet;
use crate::probes::heap::stop::Stop;
use crate::probes::heap::timeline::{EXPLICIT, Gc};
use crate::probes::lock;
use crate::recording::GcKind;

impl Parts {
    /// `None` if the probe is being removed.
    pub(super) fn begin_full_gc(&self, cause: &'static str) -> Option<Gc> {
        let Self { timeline, orders, .. } = self;
        timeline.start_pause();
        timeline.cross_full_gc_edge();
        let order = || orders.for_full_gc(timeline.is_thrashing());
        let begin = || timeline.begin(GcKind::Full, cause, order());
        (!timeline.is_detaching.load(SeqCst)).then(begin)
    }

    /// Delivers what `census` makes of the full GC in `open`, if there is one.
    pub(super) fn end_full_gc(
        &self,
        open: &Mutex<Option<Gc>>,
        census: impl FnOnce(&mut Gc) -> Result<Taken, Stop>,
    ) {
        let Self { timeline, heap, outbox, roots, .. } = self;
        let _work = timeline.work();
        timeline.cross_full_gc_edge();
        timeline.end_pause(heap.used(), true);
        let intact = timeline.stop_counting(GcKind::Full);
        let gc = lock(open).take();
        let is_forced = gc.as_ref().is_none_or(|gc| !EXPLICIT.contains(&gc.cause));
        if let Some(mut gc) = gc {
            let taken = intact.and_then(|()| census(&mut gc));
            outbox.deliver(&gc, taken);
        }
        if is_forced {
            timeline.note_forced_full_gc();
        }
        drop(roots.take(timeline.pause()));
    }

    /// Calls `consume` with the roots, having ordered a graph if `used` of `capacity` bytes call for one.
    ///
    /// # Safety
    /// The pause must move nothing between the noting of its roots and the end of this call.
    pub(super) unsafe fn in_full_gc(
        &self,
        gc: &mut Gc,
        (used, capacity): (u64, u64),
        consume: impl FnOnce(&Gc, &RootSet) -> Result<Taken, Stop>,
    ) -> Result<Taken, Stop> {
        let Self { timeline, heap, model, roots, orders, .. } = self;
        let if_full = gc.order.if_full.take().filter(|it| it.is_due(used, capacity));
        // It takes the place of the standing order, but not of a request.
        let if_full = if_full
            .filter(|_| gc.order.is_standing || gc.order.graph().is_none())
            .map(|it| it.graph);
        gc.order.graph = if_full.clone().or(gc.order.graph.take());
        if let Some(graph) = gc.order.graph() {
            // SAFETY: the caller's contract.
            unsafe { roots.describe(&model.objects, timeline.pause(), graph.root_places.as_ref()) };
        }
        let taken = consume(gc, &roots.take(timeline.pause()));
        // Nobody has asked for that graph, so it may lengthen one pause only.
        if_full.inspect(|graph| graph.pipe.retire());
        orders.note_census(used, heap.max, timeline.hooks());
        taken
    }
}
