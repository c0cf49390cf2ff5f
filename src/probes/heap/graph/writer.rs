//! Writes a live set as the heap of one moment, or says how far it has fallen short of that.
//!
//! 1. The first scan writes the fixed objects in the order of their addresses, which needs no traversal.
//! 2. A rehearsal finds the unmarked objects that stay in place, and writes those.
//! 3. A search reads all of them again, and finds the blocks that the program changes.
//! 4. The final round begins in a pause, which is the graph's moment. It writes those blocks again, and
//!    the young objects and the roots. What does not fit the pause's budget is written after it, on Serial and
//!    Parallel if need be from the bytes that the pause has [frozen](Frozen).
//! 5. Another search finds what has changed since it was last read. That is the aftermath. A slot that
//!    was read in the pause is right. So is one that was the same before and after it, unless the program
//!    has changed it and changed it back.
//!
//! Where the collector's cards tell what the program has stored to, the pause reads their blocks too. That does not make
//! the graph exact, since storing a null may dirty no card.
//! After a full GC the program stands still throughout, so the first scan and one round do.

use std::time::{Duration, Instant};

use super::blocks::Blocks;
use super::classes::Classes;
use super::digests::Digests;
use super::frozen::Frozen;
use super::keys::Keys;
use super::root_ids::RootIds;
use super::round::{Limit, Phase, Round};
use super::scanner::{Pass, Scanner};
use crate::graph::Closing;
use crate::probes::heap::bits::Bits;
use crate::probes::heap::cards::{CardCursor, Listing};
use crate::probes::heap::clock::thread_time;
use crate::probes::heap::live_set::LiveSet;
use crate::probes::heap::pacer::{Pause, Stage, might_fit};
use crate::probes::heap::stop::Stop;

/// The unmarked objects that a round may find, besides as many as the census has.
const SPARE_OBJECTS: u64 = 1 << 22;
/// The least that a round takes for a hot block, for an object that moves, and for one that it need only freeze.
const BLOCK_TIME: Duration = Duration::from_nanos(300);
const OBJECT_TIME: Duration = Duration::from_nanos(20);
const FREEZING_TIME: Duration = Duration::from_nanos(3);
/// The cards between two looks at the clock.
const CARDS_AT_ONCE: u32 = 256;
/// How often the final round may be begun, and how long those attempts may wait for young GCs.
const ATTEMPTS: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(4);

pub struct Writer<'a> {
    pub scanner: Scanner<'a>,
    classes: Classes<'a>,
    roots: RootIds<'a>,
    /// How many the census has.
    objects: u64,
    pub closing: Closing,
}

/// What is known before the final round.
#[derive(Clone, Copy)]
struct Rehearsed {
    /// The checksum of the last rehearsal, and the epoch that it began in.
    digest: (u64, u32),
    /// The processor time that a search and a final round should take together.
    time_for_all: Duration,
    /// Whether the round is so far beyond the budget that it is no use to begin it in the pause.
    is_hopeless: bool,
}

/// How a final round has ended.
enum Attempt {
    Done,
    /// A young GC has come before its end.
    Interrupted,
    /// It did not fit the pause, and perhaps might fit one that is twice as long.
    Late {
        may_fit: bool,
    },
}

fn hot(blocks: &Blocks) -> &Bits {
    &blocks.hot
}

fn changed(blocks: &Blocks) -> &Bits {
    &blocks.changed
}

impl<'a> Writer<'a> {
    pub fn new(
        scanner: Scanner<'a>,
        classes: Classes<'a>,
        roots: RootIds<'a>,
        objects: u64,
    ) -> Self {
        Self { scanner, classes, roots, objects, closing: Closing::default() }
    }

    pub fn run(
        &mut self,
        live: &mut LiveSet,
        (mut keys, mut digests): (Option<&mut Keys>, Option<Digests>),
    ) -> Result<(), Stop> {
        let Self { scanner, classes, .. } = &mut *self;
        classes.number_all(scanner, live)?;
        for array in live.loose_arrays() {
            let class =
                scanner.layouts.number(array.klass, live.no_gc()?, &mut scanner.output.encoder);
            let id = scanner.output.id(array.address);
            scanner.output.encoder.object(id, class, array.length as u64);
            scanner.layouts.postpone(id, class, (array.address, array.length));
        }
        live.each(|live, object| scanner.write_fixed(live, object))?;
        if live.is_paused() {
            self.whole_round(live, (Pass::Final, hot))?;
            (self.closing.is_settled, self.closing.has_all_roots) =
                (true, !live.roots().are_incomplete);
            (self.closing.is_exact, self.closing.is_checked) = (true, true);
        } else {
            let rehearsed = self.rehearse(live)?;
            let mut frozen = None;
            let closed = self.final_rounds(live, rehearsed, &mut frozen);
            closed.and(frozen.map_or(Ok(()), |it| live.outside(|| drop(it))))?;
        }
        if let Some(keys) = &mut keys {
            keys.sample_moving(&mut self.scanner, live)?;
        }
        if let Some(digests) = &mut digests {
            digests.write_moving(&mut self.scanner, live)?;
        }
        self.roots.write(&mut self.scanner, live)?;
        self.classes.write_handles(&mut self.scanner, live)?;
        self.classes.describe(&mut self.scanner, live)?;
        if !self.closing.is_checked {
            match self.check(live) {
                // The graph is whole without it.
                Err(Stop::Pressure) => {}
                checked => self.closing.is_checked = checked.map(|()| true)?,
            }
        }
        let sampled = keys.map_or(Ok(()), |it| it.sample_others(&mut self.scanner, live));
        let hash = |()| digests.map_or(Ok(()), |mut it| it.write_others(&mut self.scanner, live));
        match sampled.and_then(hash) {
            // The reader sees which arrays have no digest, and for which entries no key stands.
            Err(Stop::Pressure) => Ok(()),
            written => written,
        }
    }

    fn start<'f>(&mut self, live: &LiveSet, of: (Pass, fn(&Blocks) -> &Bits)) -> Round<'f> {
        Round::new((&mut self.scanner, &mut self.classes), live, of, self.objects + SPARE_OBJECTS)
    }

    fn go_on(&mut self, round: &mut Round, live: &mut LiveSet, limit: Limit) -> Result<(), Stop> {
        round.go_on((&mut self.scanner, &mut self.classes, &mut self.roots), live, limit)
    }

    fn whole_round(
        &mut self,
        live: &mut LiveSet,
        of: (Pass, fn(&Blocks) -> &Bits),
    ) -> Result<(u64, u32), Stop> {
        let (epoch, mut round) = (live.epoch(), self.start(live, of));
        self.go_on(&mut round, live, Limit::default()).map(|()| (round.digest, epoch))
    }

    /// A class that has been loaded meanwhile shows as a change of its mirror.
    fn search(&mut self, live: &mut LiveSet) -> Result<u64, Stop> {
        self.classes.number_all(&mut self.scanner, live)?;
        self.scanner.search(live)
    }

    /// Makes the blocks of the cards that have changed hot, as far as there is time.
    fn suspect_cards(&mut self, live: &mut LiveSet, until: Option<Instant>) -> Result<(), Stop> {
        let (Some(cards), mut cursor) = (live.cards(), CardCursor::default()) else {
            return Ok(());
        };
        while until.is_none_or(|until| Instant::now() < until) {
            for _ in 0..CARDS_AT_ONCE {
                live.make_way()?;
                let Some(card) = cards.next(&mut cursor, Listing::Changed) else { return Ok(()) };
                card.into_iter().for_each(|card| self.scanner.suspect_card(live, cards, card));
            }
        }
        Ok(())
    }

    fn rehearse(&mut self, live: &mut LiveSet) -> Result<Rehearsed, Stop> {
        // The search finds what was stored to until now. A card that is dirty will be hot in any case.
        if let Some(cards) = live.cards() {
            let mut cursor = CardCursor::default();
            while cards.next(&mut cursor, Listing::Noted).is_some() {
                live.make_way()?;
            }
        }
        self.suspect_cards(live, None)?;
        let before = thread_time();
        let mut digest = self.whole_round(live, (Pass::Rehearsal, hot))?;
        let mut round = thread_time() - before;
        let before = thread_time();
        self.closing.changed_blocks = self.search(live)?;
        let search = thread_time() - before;
        let blocks = self.scanner.count(hot);
        let object_time = if live.generations().is_some() { FREEZING_TIME } else { OBJECT_TIME };
        let least = BLOCK_TIME * blocks + object_time * self.scanner.unmarked.copied;
        let is_hopeless = live.budget().is_some_and(|budget| least > 2 * budget);
        // The pause should not have to write what the program has changed or promoted meanwhile. And
        // a final round that reads what the last rehearsal did is right, however long it takes.
        let has_changed = self.closing.changed_blocks > 0 || live.epoch() != digest.1;
        let may_be_still = blocks < Closing::MANY_BLOCKS && live.epoch() == digest.1;
        if has_changed && (!is_hopeless || may_be_still) {
            self.scanner.unmarked.forget_moving(live)?;
            let before = thread_time();
            digest = self.whole_round(live, (Pass::Rehearsal, hot))?;
            round = thread_time() - before;
        }
        Ok(Rehearsed { digest, time_for_all: (search + 2 * round) * 5 / 4, is_hopeless })
    }

    /// On Serial and Parallel another attempt waits for a young GC, and has what that has left `frozen`. The caller
    /// must drop that outside the live set.
    fn final_rounds(
        &mut self,
        live: &mut LiveSet,
        rehearsed: Rehearsed,
        frozen: &mut Option<Frozen>,
    ) -> Result<(), Stop> {
        let (mut extra, mut left, mut deadline) = (Duration::ZERO, ATTEMPTS, None);
        let spaces = live.generations().filter(|_| !rehearsed.is_hopeless);
        let old_top = live.cards().map_or(0, |it| it.old().end);
        loop {
            left -= 1;
            let before = self.scanner.output.encoder.totals().bytes;
            match (self.final_round(live, (rehearsed, extra, frozen.as_mut()), left == 0)?, spaces)
            {
                _ if left == 0 => return Ok(()),
                (Attempt::Done, _) => return Ok(()),
                (Attempt::Interrupted, None) => continue,
                (Attempt::Late { may_fit: false }, _) if spaces.is_none() || deadline.is_some() => {
                    return Ok(());
                }
                (Attempt::Late { .. }, None) => {}
                (_, Some(spaces)) => {
                    let young = self.scanner.output.encoder.totals().bytes - before;
                    let bytes = Frozen::room_for(spaces, young, old_top);
                    live.outside(|| {
                        drop(frozen.take());
                        *frozen = Frozen::new(spaces, bytes, old_top);
                    })?;
                    let deadline = *deadline.get_or_insert_with(|| Instant::now() + LONGEST_WAIT);
                    if !live.await_young_gc(spaces.eden, deadline)? {
                        left = 1;
                    }
                }
            }
            extra = live.budget().unwrap_or_default();
        }
    }

    /// The pause may be longer than its budget by `extra`. The last attempt is never interrupted.
    fn final_round(
        &mut self,
        live: &mut LiveSet,
        (rehearsed, extra, frozen): (Rehearsed, Duration, Option<&mut Frozen>),
        is_last: bool,
    ) -> Result<Attempt, Stop> {
        self.classes.number_all(&mut self.scanner, live)?;
        self.scanner.unmarked.forget_moving(live)?;
        let mut spent = Duration::ZERO;
        let paused = live.pause(|live, pause| {
            let (before, until) = (thread_time(), pause.until.map(|until| until + extra));
            let begun = self.in_pause(live, Pause { until, ..pause }, rehearsed, frozen);
            spent = thread_time() - before;
            begun
        })?;
        // Among many hot blocks others will have changed too, which no longer pause would read without cards.
        let is_worth_more = paused.is_some()
            && !rehearsed.is_hopeless
            && (live.cards().is_some() || self.scanner.count(hot) < Closing::MANY_BLOCKS);
        let before = thread_time();
        let (mut round, is_searched) = paused.unwrap_or_else(|| {
            self.roots.start_round(None);
            (self.start(live, (Pass::Final, hot)), false)
        });
        let bytes = self.scanner.output.encoder.totals().bytes;
        self.go_on(&mut round, live, Limit { until: None, at_young_gc: !is_last })?;

        let (reached, is_whole) = (round.reached, !self.scanner.unmarked.has_given_up);
        let is_unchanged = (round.digest, live.epoch()) == rehearsed.digest;
        let closing = &mut self.closing;
        closing.is_settled = is_whole && (reached > Phase::PutOff || is_unchanged);
        closing.has_all_roots = is_whole && reached > Phase::Roots && self.roots.has_all();
        closing.is_exact = is_whole && is_searched && reached > Phase::PutOff;
        closing.is_checked = closing.is_exact;
        closing.late_bytes = self.scanner.output.encoder.totals().bytes - bytes;
        let needed = spent + (thread_time() - before);
        let fits = |budget| might_fit(needed, budget, live.cards().is_some());
        Ok(match round.is_done() {
            false => Attempt::Interrupted,
            true if is_worth_more && !closing.is_settled => {
                Attempt::Late { may_fit: live.budget().is_some_and(fits) }
            }
            true => Attempt::Done,
        })
    }

    /// Begins the final round, and says whether there was time to search all blocks first.
    fn in_pause<'f>(
        &mut self,
        live: &mut LiveSet,
        Pause { roots, until, .. }: Pause,
        rehearsed: Rehearsed,
        mut frozen: Option<&'f mut Frozen>,
    ) -> Result<(Round<'f>, bool), Stop> {
        self.roots.start_round(roots);
        let until = until.map(|until| if rehearsed.is_hopeless { Instant::now() } else { until });
        let fits = |until| frozen.is_none() && Instant::now() + rehearsed.time_for_all < until;
        let is_searched = until.is_none_or(fits);
        if is_searched {
            self.search(live)?;
            self.classes.forget_handles();
        } else {
            self.suspect_cards(live, until)?;
        }
        frozen.iter_mut().for_each(|it| it.fill(live, until));
        let mut round = self.start(live, (Pass::Final, hot)).with(frozen);
        self.scanner.output.is_hurried = until.is_some();
        self.go_on(&mut round, live, Limit { until, at_young_gc: false })?;
        (self.scanner.output.is_hurried, self.scanner.output.is_behind) = (false, false);
        Ok((round, is_searched))
    }

    /// Writes the aftermath. Unless the round was settled, that has all that refers to young objects.
    fn check(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        live.begin(Stage::Checking, self.objects)?;
        self.scanner.search(live)?;
        // With so many changes it is not worth following them, nor were they known before the pause.
        let changes = self.scanner.count(changed);
        if changes >= Closing::MANY_BLOCKS {
            self.closing.is_settled = false;
            self.closing.changed_blocks = self.closing.changed_blocks.max(changes.into());
        }
        let blocks = if self.closing.is_settled { changed } else { hot };
        if !self.closing.is_settled {
            self.scanner.unmarked.forget_moving(live)?;
        }
        let is_brief = self.scanner.count(blocks) >= Closing::MANY_BLOCKS;
        self.whole_round(
            live,
            (if is_brief { Pass::RootAddresses } else { Pass::Aftermath }, blocks),
        )?;
        self.classes.describe(&mut self.scanner, live)
    }
}
