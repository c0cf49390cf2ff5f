//! Counting in the hooks that a collector calls once for each object.

use std::cell::UnsafeCell;
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Stop;
use super::tally::{Counts, Tally, Totals};
use super::view::View;
use crate::hotspot::{Klass, Objects, Oop};
use crate::patch::Action;
use crate::probes::{Error, lock};
use crate::table::HookRow;

/// The most GC threads that can count at once.
const SEATS: usize = 1024;
/// How many visits are timed at once.
const ROUND: u32 = 256;

/// Tells whether an address is in a survivor space.
pub type InSurvivor = Box<dyn Fn(usize) -> bool + Send + Sync>;

/// One thread's place.
#[derive(Default)]
struct Seat {
    /// Its thread pointer; 0 while the seat is free.
    owner: AtomicUsize,
    tally: UnsafeCell<Option<Tally>>,
}

/// The tallies of the GC threads in one phase of a collection.
///
/// While the phase runs, each thread touches only the seat that it has claimed. Before and after it,
/// one thread calls [`take`](Self::take). The collector's own hand-over to and from its workers
/// orders the two.
pub struct Visits {
    objects: Objects,
    object_class: Klass,
    in_survivor: Option<InSurvivor>,
    seats: [Seat; SEATS],
    totals: Totals,
    lost: AtomicBool,
    round_time: Duration,
}

// SAFETY: a tally is used by one thread at a time, as the type's comment describes.
unsafe impl Sync for Visits {}

impl Visits {
    /// With `in_survivor`, the objects are copies that a young GC made, and its padding is left out.
    pub fn new(view: &View, in_survivor: Option<InSurvivor>) -> Box<Self> {
        let seats = std::array::from_fn(|_| Seat::default());
        let (objects, totals, round_time) =
            (view.objects.clone(), Totals::default(), Duration::ZERO);
        let mut visits = Box::new(Self {
            objects,
            object_class: view.klasses.object(),
            in_survivor,
            seats,
            totals,
            lost: false.into(),
            round_time,
        });
        visits.calibrate();
        visits
    }

    /// The action that counts each object. `self` is `'static` because nothing tells when the last
    /// thread has left such a hook.
    pub fn action(&'static self, row: &HookRow) -> Result<Action, Error> {
        if row.argument != 1 {
            return Err(Error::Refused(format!(
                "hook {}: the object must be argument 1",
                row.name
            )));
        }
        Ok(Action::Visit {
            function: if self.in_survivor.is_some() { visit_copy } else { self.plain_visit() },
            context: self as *const Self as usize,
        })
    }

    fn plain_visit(&self) -> extern "C" fn(usize, usize, usize, usize) {
        if self.objects.is_usual() { visit_usual } else { visit }
    }

    /// Counts `oop` for the calling thread. `objects` is `self.objects`, or a copy.
    #[inline(always)]
    fn add(&self, objects: &Objects, oop: Oop) {
        let thread = thread_pointer();
        let seat = &self.seats[home(thread)];
        // SAFETY: only the seat's owner looks at its tally.
        let tally = || unsafe { &mut *seat.tally.get() }.as_mut();
        let is_seated = seat.owner.load(Relaxed) == thread;
        if !(is_seated && tally().is_some_and(|tally| tally.try_add(objects, oop))) {
            self.add_slowly(oop);
        }
    }

    /// A thread's first object, a class's first, or a thread whose home seat another has.
    #[cold]
    #[inline(never)]
    fn add_slowly(&self, oop: Oop) {
        let add = || {
            let thread = thread_pointer();
            let seat =
                (0..SEATS).map(|step| &self.seats[(home(thread) + step) % SEATS]).find(|seat| {
                    let owner = seat.owner.load(Relaxed);
                    owner == thread
                        || owner == 0
                            && seat.owner.compare_exchange(0, thread, Relaxed, Relaxed).is_ok()
                })?;
            // SAFETY: this thread owns the seat.
            let tally = unsafe { &mut *seat.tally.get() };
            if tally.is_none() && !self.lost.load(Relaxed) {
                *tally = Tally::new().ok();
            }
            tally.as_mut()?.add(&self.objects, oop, &self.totals);
            Some(())
        };
        if !matches!(catch_unwind(AssertUnwindSafe(add)), Ok(Some(()))) {
            self.lost.store(true, Relaxed);
        }
    }

    /// The counts since the last call. It frees the tallies.
    ///
    /// # Safety
    /// No thread may be in the phase that these hooks belong to.
    pub unsafe fn take(&self) -> Result<Counts, Stop> {
        for seat in self.seats.iter().filter(|seat| seat.owner.load(Relaxed) != 0) {
            seat.owner.store(0, Relaxed);
            // SAFETY: the caller's contract.
            if let Some(mut tally) = unsafe { (*seat.tally.get()).take() } {
                tally.flush(&self.objects, &self.totals);
            }
        }
        let counts = std::mem::take(&mut *lock(&self.totals));
        if self.lost.swap(false, Relaxed) { Err(super::NO_MEMORY) } else { Ok(counts) }
    }

    /// Estimates the CPU time of that many visits. One is too short to time where it happens.
    pub fn cost(&self, visits: u64) -> Duration {
        self.round_time.mul_f64(visits as f64 / f64::from(ROUND))
    }

    /// Times [`ROUND`] visits of a made-up instance of `Object`.
    fn calibrate(&mut self) {
        let header = self.objects.header(self.object_class);
        let round = |_| {
            let (start, context) = (Instant::now(), self as *const Self as usize);
            let visit = black_box(self.plain_visit());
            (0..ROUND).for_each(|_| visit(context, 0, header.as_ptr() as usize, 0));
            start.elapsed()
        };
        self.round_time = (0..4).map(round).min().unwrap_or_default();
        // SAFETY: no hook has this value yet.
        drop(unsafe { self.take() });
    }
}

extern "C" fn visit(visits: usize, _: usize, object: usize, _: usize) {
    // SAFETY: the context is a `&'static Visits`. The collector is about to scan the object, so it
    // is whole and stays in place for this call.
    let (visits, oop) = unsafe { (&*(visits as *const Visits), Oop::new(object)) };
    visits.add(&visits.objects, oop);
}

/// As `visit`, for the usual layout of objects.
extern "C" fn visit_usual(visits: usize, _: usize, object: usize, _: usize) {
    // SAFETY: as in `visit`; `plain_visit` has tested the layout.
    unsafe {
        let visits = &*(visits as *const Visits);
        visits.add(&visits.objects.usual(), Oop::new(object));
    }
}

/// As `visit`, for a copy that a young GC has made, or for the padding between them.
extern "C" fn visit_copy(visits: usize, _: usize, object: usize, _: usize) {
    // SAFETY: as in `visit`.
    let (visits, oop) = unsafe { (&*(visits as *const Visits), Oop::new(object)) };
    let may_be_padding = visits.objects.looks_like_padding(oop, visits.object_class);
    if !(may_be_padding && visits.in_survivor.as_ref().is_some_and(|test| test(object))) {
        visits.add(&visits.objects, oop);
    }
}

/// Identifies the thread in one instruction. A thread-local in a shared library takes a call.
#[inline(always)]
fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the address of the thread's control block in that block's first word.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags))
    };
    pointer
}

#[inline(always)]
fn home(thread: usize) -> usize {
    thread.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SEATS.ilog2())
}
