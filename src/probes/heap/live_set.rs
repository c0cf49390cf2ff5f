//! The objects that a collection found alive, as the census and the other consumers see them.
//!
//! A consumer may run beside the application, and must then often [make way](LiveSet::make_way) for
//! safepoints, in which a young GC can move objects. So an [`Oop`] borrows from the set, and
//! making way borrows the set uniquely. What must last longer is kept as a [`Handle`]:
//!
//! ```
//! # use hookspot::probes::heap::{Handle, LiveSet, Stop};
//! fn address(live: &mut LiveSet, handle: Handle) -> Result<Option<usize>, Stop> {
//!     live.make_way()?;
//!     let object = live.get(handle);
//!     Ok(object.map(|object| object.address()))
//! }
//! ```
//!
//! ```compile_fail,E0502
//! # use hookspot::probes::heap::{Handle, LiveSet, Stop};
//! fn address(live: &mut LiveSet, handle: Handle) -> Result<Option<usize>, Stop> {
//!     let object = live.get(handle);
//!     live.make_way()?;
//!     Ok(object.map(|object| object.address()))
//! }
//! ```
//!
//! An object is *fixed* if it belongs to the set and stays in place for as long as the set exists.
//! Any other that a reference leads to may be moved by a young GC, and may be newer than the set.
//! From JDK 26 a young GC may free a humongous object, fixed or not. It is then *lost*.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::cards::Cards;
use super::pacer::{InPause, Pacer, Pause, Stage};
use super::roots::RootSet;
use super::stop::{Stop, has_memory};
use crate::graph::CensusAccuracy;
use crate::hotspot::{
    Batch, CollectedHeap, Generations, Humongous, Klass, Marks, NoGc, Objects, Oop, Piece,
    SafepointPoll, Scratch, Space, Vacancies,
};

/// How often a consumer makes way between two reviews by the adapter.
const REVIEW_EVERY: u32 = 256;

/// Which objects are fixed.
#[derive(Clone, Copy)]
pub enum Members<'a> {
    Marked(&'a Marks),
    /// All that the heap holds, at the end of a full GC.
    All(&'a CollectedHeap),
}

/// A live array of primitives that is not fixed, since a young GC could free it.
#[derive(Clone, Copy, PartialEq)]
pub struct LooseArray {
    pub address: usize,
    pub klass: Klass,
    pub length: usize,
}

/// What a young GC may do to an object that is not fixed. Only a young GC changes the answer, and only
/// for an object that it moves or leaves to a later one.
#[derive(Clone, Copy, PartialEq)]
pub enum Tenure {
    /// It may be moved or freed.
    Moves,
    /// It may be freed, which the set's vacancies then tell.
    StaysUntilFreed,
    Stays,
}

/// What the adapter knows of the objects that are not fixed.
#[derive(Clone, Copy)]
pub struct Others<'a> {
    /// In the order of their addresses.
    pub loose_arrays: &'a [LooseArray],
    /// Whether one of those, or just such an array, is at its address until the next safepoint.
    pub is_in_place: &'a dyn Fn(LooseArray) -> bool,
    pub tenure: &'a dyn Fn(Oop) -> Tenure,
    /// Whether marking has passed it over, where that has cleared no weak reference.
    pub is_dead: &'a dyn Fn(Oop) -> bool,
    /// Where the program has stored to the objects that stay, if that is known.
    pub cards: Option<&'a Cards>,
    /// Where they are, on Serial and Parallel. That walk holds up no collector, and may read files.
    pub generations: Option<Generations>,
    /// That of a census that counts them too.
    pub census_accuracy: CensusAccuracy,
}

impl Others<'_> {
    /// For a collector that moves nothing during a walk.
    pub fn staying() -> Self {
        Self { tenure: &|_| Tenure::Stays, ..Self::default() }
    }
}

impl Default for Others<'_> {
    fn default() -> Self {
        Self {
            loose_arrays: &[],
            is_in_place: &|_| false,
            tenure: &|_| Tenure::Moves,
            is_dead: &|_| false,
            cards: None,
            generations: None,
            census_accuracy: CensusAccuracy::OneMoment,
        }
    }
}

/// An object that can be asked for again after making way.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Handle {
    address: usize,
    /// The number of young GCs for which the address holds, or that plus [`STAYS`], or [`FIXED`].
    epoch: u32,
}

const STAYS: u32 = 1 << 31;
const FIXED: u32 = u32::MAX;

impl Handle {
    /// # Safety
    /// A fixed object, lost or not, of the set that the handle is used with must have that address.
    #[inline(always)]
    pub unsafe fn of_fixed(address: usize) -> Self {
        Self { address, epoch: FIXED }
    }

    /// # Safety
    /// An object whose tenure in that set is [`Tenure::Stays`] must have that address.
    #[inline(always)]
    pub unsafe fn of_staying(address: usize, live: &LiveSet) -> Self {
        Self { address, epoch: STAYS + live.epoch }
    }

    #[inline(always)]
    pub fn is_fixed(self) -> bool {
        self.epoch == FIXED
    }

    /// Whether it outlasts a young GC.
    #[inline(always)]
    pub fn stays(self) -> bool {
        self.epoch >= STAYS
    }

    /// Where the object was when the handle was made.
    #[inline(always)]
    pub fn address(self) -> usize {
        self.address
    }
}

pub struct LiveSet<'a> {
    objects: &'a Objects,
    members: Members<'a>,
    others: Others<'a>,
    /// Where the GC roots pointed at the set's moment.
    roots: &'a RootSet,
    poll: SafepointPoll,
    pacer: &'a mut dyn Pacer,
    epoch: u32,
    /// Once this is set, the set hands out nothing more.
    stop: Option<Stop>,
    until_review: u32,
    stage: Stage,
    done: u64,
    total: u64,
}

impl<'a> LiveSet<'a> {
    /// # Safety
    /// No object may move, but while `pacer` steps aside. It must then fail unless `members` and
    /// `others` still hold, and `epoch` must be what it would return now. Each of `roots` must have been an
    /// object's address in epoch 0. [`Members::All`] are for the VM thread, at the end of a full GC.
    pub unsafe fn new(
        objects: &'a Objects,
        (members, others): (Members<'a>, Others<'a>),
        roots: &'a RootSet,
        (poll, pacer): (SafepointPoll, &'a mut dyn Pacer),
        epoch: u32,
    ) -> Self {
        let (stop, until_review, stage) = (None, REVIEW_EVERY, Stage::Counting);
        Self {
            objects,
            members,
            others,
            roots,
            poll,
            pacer,
            epoch,
            stop,
            until_review,
            stage,
            done: 0,
            total: 0,
        }
    }

    #[inline(always)]
    pub fn no_gc(&self) -> Result<NoGc<'_>, Stop> {
        // SAFETY: stepping aside needs `&mut self`.
        self.stop.map_or(Ok(unsafe { NoGc::new(self) }), Err)
    }

    /// How many young GCs there have been since the set's moment.
    #[inline(always)]
    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// Whether a fixed object starts at `address`, which some reference has held.
    #[inline(always)]
    pub fn is_fixed(&self, address: usize) -> bool {
        match self.members {
            Members::Marked(marks) => self.stop.is_none() && marks.contains(address),
            Members::All(_) => true,
        }
    }

    /// For an object that is not fixed: what may become of it, and a handle that lasts as long as it can.
    #[inline(always)]
    pub fn lasting_handle<'s>(&'s self, object: Oop<'s>) -> (Tenure, Handle) {
        let tenure = (self.others.tenure)(object);
        let epoch = if tenure == Tenure::Moves { self.epoch } else { STAYS + self.epoch };
        (tenure, Handle { address: object.address(), epoch })
    }

    pub fn is_dead(&self, object: Oop) -> bool {
        (self.others.is_dead)(object)
    }

    pub fn cards(&self) -> Option<&'a Cards> {
        self.others.cards
    }

    pub fn generations(&self) -> Option<Generations> {
        self.others.generations
    }

    pub fn census_accuracy(&self) -> CensusAccuracy {
        self.others.census_accuracy
    }

    /// Whether the program stands still.
    pub fn is_paused(&self) -> bool {
        self.pacer.is_paused()
    }

    pub fn loose_arrays(&self) -> &'a [LooseArray] {
        self.others.loose_arrays
    }

    /// The loose array that was at `address` at the set's moment.
    pub fn loose_array(&self, address: usize) -> Option<LooseArray> {
        let arrays = self.others.loose_arrays;
        Some(arrays[arrays.binary_search_by_key(&address, |array| array.address).ok()?])
    }

    /// One of the loose arrays, unless a young GC has freed it.
    pub fn get_loose(&self, array: LooseArray) -> Option<Oop<'_>> {
        let no_gc = self.no_gc().ok().filter(|_| (self.others.is_in_place)(array))?;
        // SAFETY: the adapter has just found it there.
        Some(unsafe { Oop::new(array.address, no_gc) })
    }

    /// Whether `object` is fixed or a loose array.
    #[inline(always)]
    pub fn is_member(&self, object: Oop) -> bool {
        let is_same = |array: LooseArray| {
            array.klass == self.objects.klass(object) && array.length == self.objects.length(object)
        };
        let is_loose = || self.loose_array(object.address()).is_some_and(is_same);
        self.is_fixed(object.address()) || !self.others.loose_arrays.is_empty() && is_loose()
    }

    #[inline(always)]
    fn vacancies(&self) -> Option<&'a Vacancies> {
        if let Members::Marked(marks) = self.members { marks.vacancies() } else { None }
    }

    /// What is known of a fixed object that is lost.
    pub fn lost(&self, handle: Handle) -> Option<Humongous> {
        if let Members::Marked(marks) = self.members { marks.lost(handle.address) } else { None }
    }

    /// The object, unless it may have moved or is lost.
    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Option<Oop<'_>> {
        let made = if handle.is_fixed() { 0 } else { handle.epoch & !STAYS };
        let is_lost = || self.vacancies().is_some_and(|it| it.has_freed(handle.address, made));
        let holds = handle.epoch == self.epoch || handle.stays() && !is_lost();
        let no_gc = self.no_gc().ok().filter(|_| holds)?;
        // SAFETY: a handle is made from an object of the one set that its consumer is given.
        Some(unsafe { Oop::new(handle.address, no_gc) })
    }

    pub fn roots(&self) -> &'a RootSet {
        self.roots
    }

    /// The object that was at `address` in `epoch`, if it is surely still there.
    ///
    /// # Safety
    /// A root of the pause that began that epoch, or a reference within it, must have had that address.
    pub unsafe fn found_in(&self, epoch: u32, address: usize) -> Option<Oop<'_>> {
        self.get(Handle { address, epoch: if self.is_fixed(address) { FIXED } else { epoch } })
    }

    /// Starts `stage`, which has `total` units of work. The adapter may refuse it.
    pub fn begin(&mut self, stage: Stage, total: u64) -> Result<(), Stop> {
        (self.stage, self.done, self.total) = (stage, 0, total);
        self.review()
    }

    #[inline(always)]
    pub fn advance(&mut self, units: u64) {
        self.done += units;
    }

    /// Lets any waiting safepoint pass. A consumer calls this every few microseconds at least.
    #[inline(always)]
    pub fn make_way(&mut self) -> Result<(), Stop> {
        if self.poll.is_pending() {
            self.outside(|| ())?;
        }
        self.until_review -= 1;
        if self.until_review == 0 {
            self.review()?;
        }
        self.stop.map_or_else(has_memory, Err)
    }

    /// Runs `work`, which may take long, without holding up any safepoint. It runs even if this fails.
    #[cold]
    pub fn outside(&mut self, work: impl FnOnce()) -> Result<(), Stop> {
        let mut work = Some(work);
        let outcome = self.pacer.step_aside(&mut || work.take().into_iter().for_each(|it| it()));
        self.settle(outcome)
    }

    /// Stands aside until the next young GC is over. False if `eden` fills too slowly for that to be by the `deadline`.
    pub fn await_young_gc(&mut self, eden: Space, deadline: Instant) -> Result<bool, Stop> {
        /// Eden fills by whole buffers of threads, so its pace shows only after a while.
        const GLANCE: Duration = Duration::from_millis(200);
        let (epoch, start, before) = (self.epoch, Instant::now(), eden.used().len() as f64);
        while self.epoch == epoch {
            let (waited, left) =
                (start.elapsed(), deadline.saturating_duration_since(Instant::now()));
            let used = eden.used().len() as f64;
            let at_deadline = used + (used - before) * left.div_duration_f64(waited);
            if left.is_zero() || waited > GLANCE && at_deadline < eden.capacity() as f64 {
                return Ok(false);
            }
            self.outside(|| std::thread::sleep(Duration::from_micros(200)))?;
            self.review()?;
        }
        Ok(true)
    }

    /// As [`Pacer::budget`].
    pub fn budget(&self) -> Option<Duration> {
        self.pacer.budget()
    }

    /// Runs `work` with a set for a pause of its own, if there can be one. Handles hold for both sets.
    pub fn pause<T>(
        &mut self,
        work: impl FnOnce(&mut LiveSet, Pause) -> Result<T, Stop>,
    ) -> Result<Option<T>, Stop> {
        self.no_gc()?;
        let (mut work, mut result) = (Some(work), None);
        let Self { objects, members, others, roots, .. } = *self;
        let outcome = self.pacer.pause(&mut |pause| {
            let pace = (SafepointPoll::never(), &mut InPause(pause.epoch) as _);
            // SAFETY: the pacer has found this set true in that epoch, and nothing moves in a pause.
            let mut live =
                unsafe { LiveSet::new(objects, (members, others), roots, pace, pause.epoch) };
            result = work.take().map(|work| work(&mut live, pause));
        });
        self.settle(outcome).and(result.transpose())
    }

    /// Asks the adapter whether to go on. Making way does that every so often.
    #[cold]
    pub fn review(&mut self) -> Result<(), Stop> {
        self.until_review = REVIEW_EVERY;
        let done = (self.done as f64 / self.total.max(1) as f64).min(1.0);
        let outcome = self.pacer.review(self.stage, done);
        self.settle(outcome.map(|()| self.epoch))
    }

    fn settle(&mut self, outcome: Result<u32, Stop>) -> Result<(), Stop> {
        match outcome {
            Ok(epoch) => self.epoch = epoch,
            Err(stop) => self.stop = self.stop.or(Some(stop)),
        }
        self.stop.map_or(Ok(()), Err)
    }

    /// As [`Stage::Counting`], calls `visit` with the objects that the adapter has not counted itself.
    /// Returns those that were lost before their turn.
    pub fn each_uncounted(&mut self, mut visit: impl FnMut(Batch)) -> Result<Vec<Humongous>, Stop> {
        let mut lost = Vec::new();
        let Members::Marked(marks) = self.members else { return Ok(lost) };
        self.begin(Stage::Counting, marks.pieces().map(|piece| piece.words() as u64).sum())?;
        for piece in marks.pieces().flat_map(Piece::batches) {
            self.make_way()?;
            self.advance(piece.words() as u64);
            lost.extend(marks.lost(marks.start_of(&piece)));
            // SAFETY: one of the batches of these marks, which hold.
            visit(unsafe { marks.batch(piece, self.no_gc()?) });
        }
        Ok(lost)
    }

    /// Calls `visit` for each fixed object, lost or not, mostly in the order of their addresses.
    #[inline(always)]
    pub fn each(
        &mut self,
        mut visit: impl FnMut(&mut Self, Handle) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        if let Members::Marked(marks) = self.members {
            let mut scratch = Scratch::default();
            for piece in marks.pieces().flat_map(Piece::batches) {
                self.make_way()?;
                if let Some(lost) = marks.lost(marks.start_of(&piece)) {
                    self.give(lost.address, &mut visit)?;
                    continue;
                }
                // SAFETY: one of the batches of these marks, which hold. Its objects are only asked for
                // their addresses, and a failure to make way ends the walk.
                unsafe { marks.batch(piece, NoGc::new(marks)) }.visit(
                    &mut scratch,
                    #[inline(always)]
                    |it| self.give(it.address(), &mut visit),
                )?;
            }
        }
        let Members::All(heap) = self.members else { return Ok(()) };
        // SAFETY: by the contract of `new`. A failure to make way ends the walk, and until then these
        // objects stay in place.
        unsafe { heap.each_object(NoGc::new(heap), &mut |it| self.give(it.address(), &mut visit)) }
    }

    /// Calls `visit` for each marked object that starts in `block`, which is aligned and has 512 bytes
    /// at most.
    #[inline]
    pub fn each_in(&self, block: Range<usize>, mut visit: impl FnMut(Handle)) {
        if let (Members::Marked(marks), None) = (self.members, self.stop) {
            marks.each_in(block, |address| visit(Handle { address, epoch: FIXED }));
        }
    }

    /// Fails if the set has stopped meanwhile, whatever `visit` says.
    #[inline(always)]
    fn give(
        &mut self,
        address: usize,
        visit: &mut impl FnMut(&mut Self, Handle) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        visit(self, Handle { address, epoch: FIXED })?;
        self.stop.map_or(Ok(()), Err)
    }
}
