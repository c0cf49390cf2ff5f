//! Which part each address belongs to.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Heap,
    GcTables,
    Metaspace,
    Code,
    Stacks,
    Malloc,
    OtherMappings,
    Files,
}

/// Ranges that do not overlap, by their starts. The first claim to an address holds.
#[derive(Default)]
pub struct Claims(BTreeMap<usize, (usize, Part)>);

impl Claims {
    pub fn add(&mut self, part: Part, ranges: impl IntoIterator<Item = Range<usize>>) {
        for range in ranges {
            let free = Vec::from_iter(self.split(range).filter(|piece| piece.1.is_none()));
            self.0.extend(free.into_iter().map(|(piece, _)| (piece.start, (piece.end, part))));
        }
    }

    /// All of `range`, in pieces that have one part or none.
    pub fn split(&self, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, Option<Part>)> {
        let mut start = range.start;
        std::iter::from_fn(move || {
            if start >= range.end {
                return None;
            }
            let around = self.0.range(..=start).next_back().filter(|(_, claim)| claim.0 > start);
            let (end, part) = match around {
                Some((_, &(end, part))) => (end, Some(part)),
                None => (self.0.range(start..).next().map_or(usize::MAX, |it| *it.0), None),
            };
            let end = end.min(range.end);
            Some((std::mem::replace(&mut start, end)..end, part))
        })
    }

    pub fn is_free(&self, range: &Range<usize>) -> bool {
        self.0.range(..range.end).next_back().is_none_or(|(_, claim)| claim.0 <= range.start)
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().map(|(&start, &(end, _))| start..end)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_address_has_the_part_that_claimed_it_first(
            ranges in prop::collection::vec((0..60usize, 0..64usize, 0..3usize), 0..8),
            asked in (0..32usize, 33..64usize),
        ) {
            let (mut claims, mut expected) = (Claims::default(), [None; 64]);
            for (start, end, part) in ranges {
                let part = [Part::Heap, Part::Code, Part::Malloc][part];
                claims.add(part, Some(start..end));
                (start..end).for_each(|it| expected[it] = expected[it].or(Some(part)));
            }
            let asked = asked.0..asked.1;
            let found = claims.split(asked.clone()).flat_map(|(piece, part)| piece.map(move |_| part));
            prop_assert_eq!(&Vec::from_iter(found), &expected[asked.clone()]);
            prop_assert_eq!(claims.is_free(&asked), expected[asked].iter().all(Option::is_none));
        }
    }
}
