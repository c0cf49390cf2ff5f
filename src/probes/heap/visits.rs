//! Counting in the hooks that a collector calls once for each object.

use std::cell::UnsafeCell;
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Stop;
use super::tally::{Counts, Tally, Totals, spread};
use super::view::View;
use crate::hotspot::{Klass, Objects, Oop};
use crate::patch::{Action, Next, Visitor, thread_pointer};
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
#[repr(align(32))]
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
            function: if self.in_survivor.is_some() { visit::<COPIES> } else { self.plain_visit() },
            context: self as *const Self as usize,
        })
    }

    fn plain_visit(&self) -> Visitor {
        if self.objects.is_usual() { visit::<USUAL> } else { visit::<ANY> }
    }

    #[inline(always)]
    fn is_padding(&self, oop: Oop) -> bool {
        self.objects.looks_like_padding(oop, self.object_class)
            && self.in_survivor.as_ref().is_some_and(|test| test(oop.address()))
    }

    /// Counts `oop` for the calling thread, as nearly always. `objects` is `self.objects`, or a copy.
    #[inline(always)]
    fn try_add(&self, objects: &Objects, oop: Oop) -> bool {
        let thread = thread_pointer();
        let seat = &self.seats[home(thread)];
        // SAFETY: only the seat's owner looks at its tally.
        let tally = || unsafe { &mut *seat.tally.get() }.as_mut();
        seat.owner.load(Relaxed) == thread
            && tally().is_some_and(|tally| tally.try_add_foreseen(objects, oop))
    }

    /// A thread's first object, a class's first, or a thread whose home seat another has.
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
        extern "C" fn nothing(_: usize, _: usize, _: usize) -> usize {
            0
        }
        let header = self.objects.header(self.object_class);
        let round = |_| {
            let (start, context) = (Instant::now(), self as *const Self as usize);
            let visit = black_box(self.plain_visit());
            for _ in 0..ROUND {
                // SAFETY: `self` outlives the call, and the header is all that a visit reads.
                unsafe { visit(0, header.as_ptr() as usize, 0, context, nothing) };
            }
            start.elapsed()
        };
        self.round_time = (0..4).map(round).min().unwrap_or_default();
        // SAFETY: no hook has this value yet.
        drop(unsafe { self.take() });
    }
}

// Which objects a hook is for, and how they are laid out.
const ANY: u8 = 0;
const USUAL: u8 = 1;
/// The copies that a young GC has made, and the padding between them.
const COPIES: u8 = 2;

/// Needs no frame unless it has to leave the usual path, which is why that is a function of its own.
///
/// # Safety
/// `context` must be a `&'static Visits` that suits `KIND`, and `object` one that the collector is
/// about to scan, so that it is whole and stays in place for this call.
unsafe extern "C" fn visit<const KIND: u8>(
    first: usize,
    object: usize,
    third: usize,
    context: usize,
    next: Next,
) -> usize {
    // SAFETY: the caller's contract, and the call goes on as it came.
    unsafe {
        let (visits, oop) = (&*(context as *const Visits), Oop::new(object));
        let is_done = match KIND {
            USUAL => visits.try_add(&visits.objects.usual(), oop),
            COPIES if visits.is_padding(oop) => true,
            _ => visits.try_add(&visits.objects, oop),
        };
        match is_done {
            true => next(first, object, third),
            false => visit_slowly(first, object, third, context, next),
        }
    }
}

/// # Safety
/// As for [`visit`].
#[cold]
#[inline(never)]
unsafe extern "C" fn visit_slowly(
    first: usize,
    object: usize,
    third: usize,
    context: usize,
    next: Next,
) -> usize {
    // SAFETY: the caller's contract, and the call goes on as it came.
    unsafe {
        (*(context as *const Visits)).add_slowly(Oop::new(object));
        next(first, object, third)
    }
}

#[inline(always)]
fn home(thread: usize) -> usize {
    spread(thread as u64, SEATS)
}
