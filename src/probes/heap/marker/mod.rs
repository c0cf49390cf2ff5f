//! Finds what is alive on a collector that has no concurrent marking of its own. It only reads the heap.
//!
//! This is the *mostly parallel* marking of Boehm, Demers and Shenker (1991), with the collector's card table
//! for dirty bits. Each *pass* begins in a pause, where it reads the roots and then the marked objects of
//! each card that the program has stored to. It follows those through the young objects, whose marks
//! last for that pass alone, and through the old objects that have no mark yet.
//!
//! The first pass leaves its pause at once, and does nearly all the work beside the program. A later one that
//! ends within its pause has missed nothing that roots or objects refer to: a path to an unmarked object would have to leave a root, or a
//! marked object by a slot that was stored to after it was read. That costs about as much as a young GC,
//! which reads the same roots, cards and young objects. If it takes longer, it too goes on beside the program.

mod classes;
mod marks;
mod tracer;

use std::ops::Range;
use std::time::{Duration, Instant};

use self::classes::Classes;
use self::marks::Marking;
use self::tracer::Tracer;
use super::cards::{CardCursor, Cards, Listing};
use super::census::Counts;
use super::clock::thread_time;
use super::live_set::LiveSet;
use super::pacer::{Pause, Stage, might_fit};
use super::roots::RootSet;
use super::stop::Stop;
use crate::hotspot::{Bitmap, ObjectModel, Slot, Slots, StackChunks};
use crate::probes::pages::Pages;

const MOST_PASSES: u32 = 5;
/// How often a pass may list the classes. Each time may lead to more, and a program may never stop loading them.
const MOST_LISTINGS: u32 = 16;
/// The steps between two looks at the clock.
const STEPS_AT_ONCE: u32 = 256;
/// Two passes agree if they differ by no more than one object in so many.
const AGREEMENT: u64 = 1000;

/// What was alive.
pub struct Found {
    /// The marks of the old objects, and what holds them.
    pub bitmap: Bitmap,
    _bits: Pages<u64>,
    pub young: Counts,
    /// Those of the last pause.
    pub roots: RootSet,
    /// Whether a pass has fitted its pause, or agreed with the one before.
    pub is_settled: bool,
    /// Why some live objects may be missing, if they may.
    pub doubt: Option<&'static str>,
}

/// What the marker needs besides the heap.
pub struct Tools<'a> {
    pub model: &'a ObjectModel,
    pub slots: &'a Slots,
    pub stack_chunks: Option<&'a StackChunks>,
    /// Whether class unloading is off.
    pub keeps_classes: bool,
}

struct Marker<'a> {
    tracer: Tracer<'a>,
    keeps_classes: bool,
    /// The young GCs before the young objects' marks were last cleared.
    epoch: u32,
    /// For each class and each loader's data that has been read, whether it had a young object.
    has_young: [Vec<bool>; 2],
}

/// How far a pass has come. Its parts come in this order.
#[derive(Default)]
struct Pass {
    roots: RootSet,
    /// Where the old objects were in their pause.
    old: Range<usize>,
    root: usize,
    /// Whether it reads the classes and loaders that had only old objects too.
    reads_all: bool,
    class: usize,
    loader: usize,
    /// The handles that are yet to be read, of the loader before that one.
    handles: Vec<Slot>,
    cards: CardCursor,
    /// Whether it is past the dirty cards, so that only noted ones are left.
    has_read_dirty: bool,
}

/// # Safety
/// `live` must give the tenure of all in `cards.old()` as staying, and of the rest as moving. Each of its pauses
/// must have the roots, and must [settle](Cards::settle) the cards, which must be noted before each young GC.
pub unsafe fn mark(tools: Tools, cards: &Cards, live: &mut LiveSet) -> Result<Found, Stop> {
    let Tools { model, slots, stack_chunks, keeps_classes } = tools;
    let (classes, marking) = (Classes::new(model), Marking::new(&model.objects, cards)?);
    let tracer = Tracer { model, cards, slots, stack_chunks, classes, marking, has_guessed: false };
    let mut marker =
        Marker { tracer, keeps_classes, epoch: live.epoch(), has_young: Default::default() };
    let found = marker.run(live);
    let Marker { tracer: Tracer { marking, classes, has_guessed, .. }, .. } = marker;
    let mut young = Counts::default();
    for class in classes.all.iter().filter(|it| it.young.instances > 0) {
        young.add(class.klass, class.young);
    }
    let (bitmap, Marking { old: _bits, young: young_bits, queue, .. }) =
        (marking.bitmap(), marking);
    let doubt = match (found.as_ref().is_ok_and(|it| it.1), has_guessed) {
        (false, _) => {
            Some("the program changed the heap faster than it could be marked within a short pause")
        }
        (_, true) => Some("what only the stacks of some virtual threads refer to is missing"),
        _ => None,
    };
    // Giving back the tables takes as long as the heap is large.
    let mut outcome = Err(Stop::Aborted);
    live.outside(|| {
        drop((young_bits, queue, classes));
        outcome = found.map(move |(roots, is_settled)| Found {
            bitmap,
            _bits,
            young,
            roots,
            is_settled,
            doubt,
        });
    })?;
    outcome
}

impl Marker<'_> {
    /// Returns the last roots, and whether nothing has been missed.
    fn run(&mut self, live: &mut LiveSet) -> Result<(RootSet, bool), Stop> {
        live.begin(Stage::Marking, 0)?;
        // The budgets that the next pause may take, and the young objects of the pass before if that was whole.
        let (mut budgets, mut young_before) = (0, None);
        for number in 1.. {
            self.forget_young(live)?;
            (self.tracer.marking.has_given_up, self.tracer.has_guessed) = (false, false);
            let (marked, budget) = (self.tracer.marking.count, live.budget());
            let extra = |until: Instant| budget.map(|budget| until + budget * budgets - budget);
            let paused = live.pause(|live, pause| {
                self.begin_pass(live, Pause { until: pause.until.and_then(extra), ..pause })
            })?;
            let (mut pass, is_done, spent) = paused.ok_or(Stop::Aborted)?;
            if is_done && !self.tracer.marking.has_given_up && !pass.roots.is_pieced {
                return Ok((pass.roots, true));
            }
            let before = thread_time();
            self.go_on(&mut pass, live, None)?;
            let needed = spent + (thread_time() - before);
            self.read_all_classes(live)?;

            let Tracer { marking, classes, .. } = &self.tracer;
            let young: u64 = classes.all.iter().map(|it| it.young.instances).sum();
            let is_whole = self.epoch == pass.roots.epoch && !marking.has_given_up;
            let differences =
                young_before.map(|before: u64| before.abs_diff(young) + marking.count - marked);
            let agrees =
                is_whole && differences.is_some_and(|it| it <= (marking.count + young) / AGREEMENT);
            if agrees || number == MOST_PASSES {
                return Ok((pass.roots, agrees));
            }
            young_before = is_whole.then_some(young);
            // A pause that cannot be long enough is of no use beyond its roots.
            let may_fit = budget.is_none_or(|budget| might_fit(needed, budget, budgets == 1));
            budgets = if number == 1 { 1 } else { 2 * u32::from(may_fit) };
        }
        unreachable!("the last pass returns")
    }

    /// Says whether the pass is done, and how long it took.
    fn begin_pass(
        &mut self,
        live: &mut LiveSet,
        pause: Pause,
    ) -> Result<(Pass, bool, Duration), Stop> {
        let (start, roots) = (Instant::now(), pause.roots.ok_or(Stop::Unprepared)?);
        self.epoch = pause.epoch;
        self.tracer.marking.has_given_up = roots.are_incomplete || self.tracer.marking.has_lost;
        let mut pass = Pass { roots, old: self.tracer.cards.old(), ..Pass::default() };
        let is_done = self.go_on(&mut pass, live, pause.until)?;
        Ok((pass, is_done, start.elapsed()))
    }

    /// Clears the marks and the counts of the young objects.
    fn forget_young(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        while self.tracer.marking.young.clear_some() {
            live.make_way()?;
        }
        self.tracer.classes.all.iter_mut().for_each(|it| it.young = Default::default());
        self.epoch = live.epoch();
        Ok(())
    }

    #[inline(always)]
    fn make_way(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        live.make_way()?;
        if live.epoch() == self.epoch { Ok(()) } else { self.forget_young(live) }
    }

    /// False if it was not done by the time `until`.
    fn go_on(
        &mut self,
        pass: &mut Pass,
        live: &mut LiveSet,
        until: Option<Instant>,
    ) -> Result<bool, Stop> {
        while until.is_none_or(|until| Instant::now() < until) {
            for _ in 0..STEPS_AT_ONCE {
                self.make_way(live)?;
                if !self.tracer.read_next(live) && !self.step(pass, live)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Reads one more root, class, handle or card. False if there is none.
    #[inline(never)]
    fn step(&mut self, pass: &mut Pass, live: &LiveSet) -> Result<bool, Stop> {
        let Self { tracer, has_young: [classes, loaders], .. } = self;
        let is_skipped = |has_young: &&bool| !pass.reads_all && !**has_young;
        pass.class += classes[pass.class..].iter().take_while(is_skipped).count();
        if pass.handles.is_empty() {
            pass.loader += loaders[pass.loader..].iter().take_while(is_skipped).count();
        }
        if let Some(root) = pass.roots.roots.get(pass.root) {
            let epoch =
                if pass.old.contains(&root.target) { live.epoch() } else { pass.roots.epoch };
            // SAFETY: a root of the pause in its epoch. An object that was old then has not moved since.
            if let Some(object) = unsafe { live.found_in(epoch, root.target) } {
                tracer.marking.mark(live, object);
            }
            pass.root += 1;
        } else if pass.class < tracer.classes.all.len() {
            classes.resize(classes.len().max(pass.class + 1), false);
            classes[pass.class] = tracer.read_class(live, pass.class)?;
            pass.class += 1;
        } else if let Some(slot) = pass.handles.pop() {
            loaders[pass.loader - 1] |= tracer.read_handle(live, slot)?;
        } else if pass.loader < tracer.classes.loaders.len() {
            loaders.resize(loaders.len().max(pass.loader + 1), false);
            loaders[pass.loader] = false;
            tracer.handles(live, pass.loader, &mut pass.handles)?;
            pass.loader += 1;
        } else {
            let listing = if pass.has_read_dirty { Listing::Noted } else { Listing::NotedOrDirty };
            match tracer.cards.next(&mut pass.cards, listing) {
                Some(card) => card.into_iter().for_each(|card| tracer.read_card(live, card)),
                None => {
                    (pass.cards, pass.has_read_dirty) = (CardCursor::default(), true);
                    return Ok(std::mem::take(&mut tracer.marking.has_spilled));
                }
            }
        }
        Ok(true)
    }

    /// Keeps each class whose `Class` object or loader is alive, with all that it leads to. This also reads
    /// the cards that have been noted, which would lengthen the next pause.
    fn read_all_classes(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        let klasses = &self.tracer.model.klasses;
        for reads_all in (0..MOST_LISTINGS).map(|it| it == 0) {
            let known = self.tracer.classes.all.len();
            for klass in klasses.all() {
                self.make_way(live)?;
                let (Tracer { classes, marking, .. }, no_gc) = (&mut self.tracer, live.no_gc()?);
                let mirror =
                    || klasses.loader_data(klass).and_then(|_| klasses.mirror(klass, no_gc));
                if !classes.has(klass)
                    && (self.keeps_classes
                        || classes.has_loader_of(klass)
                        || mirror().is_some_and(|it| marking.has(it)))
                {
                    classes.keep(klass, no_gc);
                }
            }
            if !reads_all && self.tracer.classes.all.len() == known {
                break;
            }
            self.go_on(
                &mut Pass { reads_all, has_read_dirty: true, ..Pass::default() },
                live,
                None,
            )?;
        }
        Ok(())
    }
}
