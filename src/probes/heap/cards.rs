//! Where the program has stored references in the old generation of Serial or Parallel.
//!
//! The collector's card table says so only until the next young GC. So the dirty cards are *noted* before
//! each. A card that is neither dirty nor noted has had no store, but for nulls, since its note was last taken.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::stop::Stop;
use crate::hotspot::CardTable;
use crate::probes::pages::Pages;

pub const CARD: usize = CardTable::CARD;
const GROUP: usize = CardTable::GROUP;

/// The VM thread changes it in pauses, and a walk between them. The gate orders the two.
pub struct Cards {
    table: CardTable,
    /// The start of the old generation, and what was its top at the latest pause. Objects above that may be
    /// half made, and are taken for young.
    bottom: usize,
    top: AtomicUsize,
    /// A bit for each card.
    noted: Pages<AtomicU64>,
    /// How many words before each card a marked object starts that has references in it; or 0.
    overlaps: Pages<AtomicU32>,
}

/// A place in a listing of cards.
#[derive(Default)]
pub struct CardCursor {
    /// The next group to read, and the cards of the one before that are still to come.
    group: usize,
    cards: u64,
}

/// Which cards a listing has.
#[derive(Clone, Copy, PartialEq)]
pub enum Listing {
    /// It takes their notes.
    Noted,
    /// So does this.
    NotedOrDirty,
    /// The same cards, but their notes stay.
    Changed,
}

impl Cards {
    /// # Safety
    /// The old generation must start at the start of `room`, which is that of a group, and stay within it.
    pub unsafe fn new(table: CardTable, room: Range<usize>) -> Result<Self, Stop> {
        let groups = room.len().div_ceil(GROUP);
        let (noted, overlaps) =
            Pages::new(groups).zip(Pages::new(64 * groups)).ok_or(Stop::NoMemory)?;
        Ok(Self { table, bottom: room.start, top: room.start.into(), noted, overlaps })
    }

    /// Where the objects are that stay in place.
    #[inline(always)]
    pub fn old(&self) -> Range<usize> {
        self.bottom..self.top.load(Relaxed)
    }

    /// # Safety
    /// A pause must be in progress, with the old generation in use up to `top`. After a full GC this value
    /// must not be used.
    pub unsafe fn settle(&self, top: usize) {
        self.top.store(top, Relaxed);
    }

    /// For the start of a young GC.
    ///
    /// # Safety
    /// The old generation must be in use up to `top`.
    pub unsafe fn note_dirty(&self, top: usize) {
        for (group, address) in (self.bottom..top).step_by(GROUP).enumerate() {
            // SAFETY: the caller's contract.
            self.add_notes(group, unsafe { self.table.dirty(address) });
        }
    }

    /// Notes the cards of `range`, as if they were dirty.
    pub fn note(&self, range: Range<usize>) {
        (self.card(range.start)..=self.card(range.end - 1))
            .for_each(|it| self.add_notes(it / 64, 1 << (it % 64)));
    }

    /// It writes to no page that has no note.
    fn add_notes(&self, group: usize, cards: u64) {
        if cards != 0 {
            self.noted[group].fetch_or(cards, Relaxed);
        }
    }

    #[inline(always)]
    fn card(&self, address: usize) -> usize {
        (address - self.bottom) / CARD
    }

    /// Notes that the marked object at `start` has references up to `end`, from `from` on.
    #[inline(always)]
    pub fn cover(&self, start: usize, Range { start: from, end }: Range<usize>) {
        for card in self.card(from.max(start + 1) - 1) + 1..=self.card(end - 1) {
            self.overlaps[card].store(((self.bottom + card * CARD - start) / 8) as u32, Relaxed);
        }
    }

    /// The address of such an object that reaches into the card at `address`.
    #[inline]
    pub fn overlap(&self, address: usize) -> Option<usize> {
        let words = self.overlaps[self.card(address)].load(Relaxed) as usize;
        (words > 0).then(|| address - 8 * words)
    }

    /// One short step of a listing. `None` at its end, and else the address of a card, if it has come to one.
    #[inline]
    pub fn next(&self, cursor: &mut CardCursor, listing: Listing) -> Option<Option<usize>> {
        for _ in 0..64 {
            if cursor.cards != 0 {
                let card = 64 * (cursor.group - 1) + cursor.cards.trailing_zeros() as usize;
                cursor.cards &= cursor.cards - 1;
                return Some(Some(self.bottom + card * CARD));
            }
            let address =
                Some(self.bottom + cursor.group * GROUP).filter(|it| self.old().contains(it))?;
            let noted = &self.noted[cursor.group];
            (cursor.cards, cursor.group) = (noted.load(Relaxed), cursor.group + 1);
            if cursor.cards != 0 && listing != Listing::Changed {
                noted.store(0, Relaxed);
            }
            if listing != Listing::Noted {
                // SAFETY: the group starts below a top that the old generation has had since the last full GC.
                cursor.cards |= unsafe { self.table.dirty(address) };
            }
        }
        Some(None)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::btree_set;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const START: usize = 1 << 40;
    const COUNT: usize = 64 * 200;

    fn listed(cards: &Cards, listing: Listing) -> BTreeSet<usize> {
        let mut cursor = CardCursor::default();
        std::iter::from_fn(|| cards.next(&mut cursor, listing))
            .flatten()
            .map(|it| (it - START) / CARD)
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn a_card_that_a_young_gc_has_cleaned_is_listed_until_its_note_is_taken(
            before in btree_set(0..COUNT, 0..40),
            after in btree_set(0..COUNT, 0..40),
        ) {
            let mut words = vec![u64::MAX; COUNT / 8];
            let (bytes, room) = (words.as_mut_ptr().cast::<u8>(), START..START + COUNT * CARD);
            // SAFETY: the bytes are a table for all of that room.
            let cards = unsafe {
                let cards = Cards::new(CardTable::fake(START, bytes as usize), room.clone()).unwrap();
                before.iter().for_each(|&card| bytes.add(card).write(0));
                cards.note_dirty(room.end);
                bytes.write_bytes(0xff, COUNT);
                after.iter().for_each(|&card| bytes.add(card).write(17));
                cards.settle(room.end);
                cards
            };
            prop_assert_eq!(listed(&cards, Listing::Changed), &before | &after);
            prop_assert_eq!(listed(&cards, Listing::Noted), before);
            prop_assert_eq!(listed(&cards, Listing::NotedOrDirty), after);
        }

        #[test]
        fn an_object_overlaps_the_cards_after_its_first(start in 0..200usize, words in 2..500usize, piece in 1..200usize) {
            // SAFETY: no card is read.
            let cards = unsafe { Cards::new(CardTable::fake(START, 0), START..START + GROUP) }.unwrap();
            let object = START + 8 * start..START + 8 * (start + words);
            for from in object.clone().step_by(8 * piece) {
                cards.cover(object.start, from..object.end.min(from + 8 * piece));
            }
            for card in (START..START + GROUP).step_by(CARD) {
                let overlaps = object.start < card && card < object.end;
                prop_assert_eq!(cards.overlap(card), overlaps.then_some(object.start));
            }
        }
    }
}
