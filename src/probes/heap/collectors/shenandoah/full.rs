//! Shenandoah's full GC, its last resort. It marks with the same bitmap as a cycle, and that is read in
//! the pause, before anything moves.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::hotspot::{SafepointPoll, ShenandoahMarked, ShenandoahRegions};
use crate::probes::heap::census::Counts;
use crate::probes::heap::collectors::adapter::Parts;
use crate::probes::heap::consumers::Account;
use crate::probes::heap::live_set::{LiveSet, Members, Others};
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::pacer::InPause;
use crate::probes::heap::stop::Stop;
use crate::probes::heap::timeline::Gc;
use crate::probes::lock;

/// The share of the heap that a program can fill. The rest is kept for evacuation.
pub const USABLE: f64 = 0.95;

/// Says how the bytes that a walk of `marked` came to differ from Shenandoah's own count.
pub fn audit(walked: u64, marked: &ShenandoahMarked) -> Option<String> {
    let expected = walked.clamp(*marked.bytes.start(), *marked.bytes.end());
    (walked != expected).then(|| {
        format!("{walked} marked bytes were counted, but the collector has marked {expected}")
    })
}

pub struct FullGc {
    parts: Parts,
    open: Mutex<Option<Gc>>,
    has_ended: AtomicBool,
}

impl FullGc {
    pub fn new(parts: &Parts) -> Self {
        Self { parts: parts.clone(), open: Mutex::default(), has_ended: AtomicBool::new(false) }
    }

    /// Whether one is marking, with every hook in place since its start.
    pub fn is_whole(&self) -> bool {
        lock(&self.open).as_ref().is_some_and(|gc| self.parts.timeline.unswitched(gc).is_ok())
    }

    /// Whether there has been one since the last call.
    pub fn has_ended(&self) -> bool {
        self.has_ended.swap(false, SeqCst)
    }

    pub fn start(&self, cause: &'static str) {
        let gc = self.parts.begin_full_gc(cause);
        *lock(&self.open) = gc;
    }

    /// # Safety
    /// The caller must be the VM thread in a full GC that has marked and unloaded classes.
    pub unsafe fn end(&self, regions: &ShenandoahRegions) {
        self.has_ended.store(true, SeqCst);
        // SAFETY: the caller's contract.
        self.parts.end_full_gc(&self.open, |gc| unsafe { self.census(gc, regions) });
    }

    /// # Safety
    /// As for [`end`](Self::end).
    unsafe fn census(&self, gc: &mut Gc, regions: &ShenandoahRegions) -> Result<Taken, Stop> {
        let Parts { timeline, heap, model, consumers, .. } = &self.parts;
        timeline.unswitched(gc)?;
        // SAFETY: the caller's contract. Marking has brought every reference up to date.
        let marked = unsafe { regions.marked(false, &|| true) }.ok_or(Stop::Degenerated)?;
        let (used, capacity) = (*marked.bytes.end(), (heap.max as f64 * USABLE) as u64);
        let account = Account {
            counted: &Counts::default(),
            cpu: Default::default(),
            heap_used: used,
            heap_max: heap.max,
            obstacle: None,
            audit: &|bytes| audit(bytes, &marked),
        };
        // SAFETY: the caller's contract.
        unsafe {
            self.parts.in_full_gc(gc, (used, capacity), |gc, roots| {
                let members = (Members::Marked(&marked.marks), Others::default());
                let pace = (SafepointPoll::never(), &mut InPause(0) as _);
                consumers.run(
                    model,
                    gc,
                    &mut LiveSet::new(&model.objects, members, roots, pace, 0),
                    &account,
                )
            })
        }
    }
}
