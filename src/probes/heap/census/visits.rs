//! Counting in the hooks that a collector calls once for each object.

use std::cell::UnsafeCell;
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::counts::Counts;
use super::table::{ClassTable, Totals, spread};
use crate::arch::thread_pointer;
use crate::hotspot::{Klass, NoGc, ObjectModel, Objects, Oop};
use crate::patch::{Action, Next, Visitor};
use crate::probes::heap::stop::Stop;
use crate::probes::{Error, lock};
use crate::table::HookRow;

/// The most GC threads that can count at once.
const THREADS: usize = 1024;
/// How many visits are timed at once.
const ROUND: u32 = 256;

/// Tells whether an address is in a survivor space.
pub type InSurvivor = Box<dyn Fn(usize) -> bool + Send + Sync>;

/// One thread's entry.
#[derive(Default)]
#[repr(align(32))]
struct ThreadTable {
    /// Its thread pointer; 0 while the entry is free.
    owner: AtomicUsize,
    table: UnsafeCell<Option<ClassTable>>,
}

/// The tables of the GC threads in one phase of a collection.
///
/// While the phase runs, each thread touches only the entry that it has claimed. Before and after
/// it, one thread at a time may empty them all. The collector's own hand-over to and from its workers
/// orders the two.
pub struct Visits {
    objects: Objects,
    object_class: Klass,
    in_survivor: Option<InSurvivor>,
    threads: [ThreadTable; THREADS],
    totals: Totals,
    padding: AtomicU64,
    lost: AtomicBool,
    /// The number of the latest phase. It is locked while the tables are emptied.
    phase: Mutex<u64>,
    round_time: Duration,
}

/// What the hooks saw in one phase.
pub struct Visited {
    pub counts: Counts,
    /// The bytes that were left out as padding.
    pub padding: u64,
    /// An estimate of the CPU time that it took. One visit is too short to time where it happens.
    pub cpu: Duration,
}

// SAFETY: a table is used by one thread at a time, as the type's comment describes.
unsafe impl Sync for Visits {}

impl Visits {
    /// With `in_survivor`, the objects are copies that a young GC made, and its padding is left out.
    pub fn new(model: &ObjectModel, in_survivor: Option<InSurvivor>) -> Box<Self> {
        let threads = std::array::from_fn(|_| ThreadTable::default());
        let (objects, totals, round_time) =
            (model.objects.clone(), Totals::default(), Duration::ZERO);
        let mut visits = Box::new(Self {
            objects,
            object_class: model.klasses.object(),
            in_survivor,
            threads,
            totals,
            padding: 0.into(),
            lost: false.into(),
            phase: Mutex::new(0),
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
        match &self.objects {
            objects if objects.is_usual() => visit::<USUAL>,
            objects if objects.is_compact() => visit::<COMPACT>,
            _ => visit::<ANY>,
        }
    }

    #[inline(always)]
    fn is_padding(&self, oop: Oop) -> bool {
        self.objects.looks_like_padding(oop, self.object_class) && self.note_if_padding(oop)
    }

    #[cold]
    fn note_if_padding(&self, oop: Oop) -> bool {
        let is_padding = self.in_survivor.as_ref().is_some_and(|test| test(oop.address()));
        self.padding.fetch_add(if is_padding { self.objects.size(oop) } else { 0 }, Relaxed);
        is_padding
    }

    /// Counts `oop` for the calling thread, as nearly always. `objects` is `self.objects`, or a copy.
    #[inline(always)]
    fn try_add(&self, objects: &Objects, oop: Oop) -> bool {
        let thread = thread_pointer();
        let entry = &self.threads[home(thread)];
        // SAFETY: only the entry's owner looks at its table.
        let table = || unsafe { &mut *entry.table.get() }.as_mut();
        entry.owner.load(Relaxed) == thread
            && table().is_some_and(|table| table.try_add(objects, oop))
    }

    /// A thread's first object, a class's first, or a thread whose first choice of entry another has.
    fn add_slowly(&self, oop: Oop) {
        let add = || {
            let thread = thread_pointer();
            let entry = (0..THREADS)
                .map(|step| &self.threads[(home(thread) + step) % THREADS])
                .find(|entry| {
                    let owner = entry.owner.load(Relaxed);
                    owner == thread
                        || owner == 0
                            && entry.owner.compare_exchange(0, thread, Relaxed, Relaxed).is_ok()
                })?;
            // SAFETY: this thread owns the entry.
            let table = unsafe { &mut *entry.table.get() };
            if table.is_none() && !self.lost.load(Relaxed) {
                *table = ClassTable::new().ok();
            }
            table.as_mut()?.add(&self.objects, oop, &self.totals);
            Some(())
        };
        if !matches!(catch_unwind(AssertUnwindSafe(add)), Ok(Some(()))) {
            self.lost.store(true, Relaxed);
        }
    }

    /// Adds the calling thread's counts to the totals, and frees its table.
    pub fn leave(&self) {
        let thread = thread_pointer();
        let own = self.threads.iter().filter(|entry| entry.owner.load(Relaxed) == thread);
        // SAFETY: this thread owns the entry, and keeps it.
        own.for_each(|entry| unsafe { self.flush(entry) });
    }

    /// # Safety
    /// No other thread may be using `entry`.
    unsafe fn flush(&self, entry: &ThreadTable) {
        // SAFETY: the caller's contract.
        if let Some(mut table) = unsafe { (*entry.table.get()).take() } {
            table.flush(&self.objects, &self.totals);
        }
    }

    /// Ends a phase, or drops what an earlier one has left before the next. It frees the tables.
    ///
    /// # Safety
    /// No thread may be in the phase that these hooks belong to.
    pub unsafe fn take(&self) -> Result<Visited, Stop> {
        let mut phase = lock(&self.phase);
        *phase += 1;
        // SAFETY: the caller's contract.
        unsafe { self.empty() }
    }

    /// # Safety
    /// As for [`take`](Self::take), and the caller must have locked `phase`.
    unsafe fn empty(&self) -> Result<Visited, Stop> {
        for entry in self.threads.iter().filter(|entry| entry.owner.load(Relaxed) != 0) {
            entry.owner.store(0, Relaxed);
            // SAFETY: the caller's contract.
            unsafe { self.flush(entry) };
        }
        let counts = std::mem::take(&mut *lock(&self.totals));
        let cpu = self.round_time.mul_f64(counts.total().instances as f64 / f64::from(ROUND));
        let visited = Visited { counts, padding: self.padding.swap(0, Relaxed), cpu };
        if self.lost.swap(false, Relaxed) { Err(Stop::NoMemory) } else { Ok(visited) }
    }

    pub fn phase(&self) -> u64 {
        *lock(&self.phase)
    }

    /// Frees what `phase` has left if it `is_over`, and returns whether nothing is left of it.
    ///
    /// # Safety
    /// `is_over` may be true only if no thread is in that phase any more. A later phase must begin
    /// with [`take`](Self::take).
    pub unsafe fn release(&self, phase: u64, is_over: impl FnOnce() -> bool) -> bool {
        let current = lock(&self.phase);
        let empty = || {
            // `is_over` may have read a plain flag of the VM's, which its workers' stores came before.
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
            // SAFETY: the caller's contract, and the next phase waits for the lock.
            drop(unsafe { self.empty() });
        };
        *current != phase || is_over().then(empty).is_some()
    }

    /// Drops the counts that threads have handed in by [`leave`](Self::leave).
    pub fn discard_totals(&self) {
        *lock(&self.totals) = Counts::default();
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
const COMPACT: u8 = 2;
/// The copies that a young GC has made, and the padding between them.
const COPIES: u8 = 3;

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
        let (visits, oop) = (&*(context as *const Visits), Oop::new(object, NoGc::new(&object)));
        let is_done = match KIND {
            USUAL => visits.try_add(&visits.objects.usual(), oop),
            COMPACT => visits.try_add(&visits.objects.compact(), oop),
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
        (*(context as *const Visits)).add_slowly(Oop::new(object, NoGc::new(&object)));
        next(first, object, third)
    }
}

#[inline(always)]
fn home(thread: usize) -> usize {
    spread(thread as u64, THREADS)
}
