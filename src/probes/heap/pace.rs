//! When a concurrent walk must make way, and when it must give up.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;

use super::cycle::{Cycle, Cycles};
use super::gate::Inside;
use super::graph::Scene;
use super::marks::Marks;
use super::tally::{Count, Counts};
use super::{ABORTED, EXITING, Heap, Stop};
use crate::hotspot::{Klass, Oop};

const PRESSURE: Stop = "the heap was filling up, so the census made way for the collector";

/// A walk's place inside the gate.
pub struct Pace<'a> {
    inside: Inside<'a>,
    pub(super) heap: &'a Heap,
    cycles: &'a Cycles,
    pub cycle: &'a Cycle,
    /// The young GCs since the cycle began.
    young_gcs: Cell<u64>,
    /// The most free space that a young GC has left, from the last one before the walk on.
    most_free: Cell<u64>,
}

impl<'a> Pace<'a> {
    pub(super) fn new(
        inside: Inside<'a>,
        heap: &'a Heap,
        cycles: &'a Cycles,
        cycle: &'a Cycle,
    ) -> Self {
        let young_gcs = Cell::new(heap.pauses.load(SeqCst) - cycle.pause);
        Self { inside, heap, cycles, cycle, young_gcs, most_free: Cell::new(cycles.free()) }
    }

    /// Lets any waiting safepoint pass. Returns the number of young GCs since the cycle began: when
    /// that changes, objects that are not marked have moved.
    #[inline(always)]
    pub fn check(&self) -> Result<u64, Stop> {
        if self.inside.is_in_the_way() {
            self.step_aside()?;
        }
        self.heap.unswitched(&self.cycle.begun)?;
        super::has_memory()?;
        if self.heap.is_exiting.load(SeqCst) { Err(EXITING) } else { Ok(self.young_gcs.get()) }
    }

    #[cold]
    fn step_aside(&self) -> Result<(), Stop> {
        self.inside.step_aside();
        self.may_go_on()?;
        let young_gcs = self.heap.pauses.load(SeqCst) - self.cycle.pause;
        let collected = self.young_gcs.replace(young_gcs) != young_gcs;
        if collected && self.is_under_pressure() { Err(PRESSURE) } else { Ok(()) }
    }

    /// The walk delays the collections that free old space. So it may cost the collector an eighth of
    /// its free space at most, and none of the tenth of the heap that G1 keeps in reserve.
    fn is_under_pressure(&self) -> bool {
        let free = self.cycles.free();
        self.most_free.set(self.most_free.get().max(free));
        free < (self.most_free.get() / 8 * 7).max(self.heap.view.max / 10)
    }

    /// Whether the marks still hold. Collections go unseen while the hooks are off, so a switch
    /// voids them as a full GC does.
    pub fn may_go_on(&self) -> Result<(), Stop> {
        self.heap.unswitched(&self.cycle.begun)?;
        let undisturbed = self.heap.full_gcs.edges() == self.cycle.full_gc_edges
            && self.cycles.collector.marks_hold();
        if undisturbed { Ok(()) } else { Err(ABORTED) }
    }
}

/// The heap while the application runs.
pub struct Running<'a> {
    pub pace: &'a Pace<'a>,
    pub marks: &'a Marks,
    /// What the census has besides the marked objects.
    pub unmarked: &'a Counts,
    pub roots: Vec<usize>,
}

impl Scene for Running<'_> {
    fn each(&self, visit: &mut dyn FnMut(Oop) -> Result<(), Stop>) -> Result<(), Stop> {
        self.pace.cycles.each_piece(self.marks, "following references", |piece| {
            self.marks.walk(piece, || self.check().map(drop), &mut *visit)
        })
    }

    fn roots(&self) -> &[usize] {
        &self.roots
    }

    fn root(&self, address: usize) -> Option<Oop> {
        let in_place = self.marks.contains(address) || self.pace.young_gcs.get() == 0;
        // SAFETY: the object is marked, or still where the cycle's first pause left it.
        in_place.then(|| unsafe { Oop::new(address) })
    }

    #[inline(always)]
    fn is_fixed(&self, address: usize) -> bool {
        self.marks.contains(address)
    }

    fn unfixed(&self, klass: Klass) -> Count {
        self.unmarked.0.get(&klass).copied().unwrap_or_default()
    }

    #[inline(always)]
    fn check(&self) -> Result<u64, Stop> {
        self.pace.check()
    }
}
