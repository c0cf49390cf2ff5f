//! From the entries of a map, some of which have their keys, to its heaviest keys and its patterns.
//!
//! A sampled key stands for as many entries as the graph says, which is the estimator of Horvitz and
//! Thompson. That is then scaled to the totals, which are known.

use std::cmp::Reverse;

use super::answer::{HeavyKey, MapKeys};
use super::weighted::{Sum, Weighted};
use super::{patterns, range};
use crate::graph::{Key, MAX_KEY_BYTES};

const MOST_HEAVIEST: usize = 10;
/// An entry with one part in so many of the bytes is like no other, and stands only for itself.
const HEAVY: u64 = 50;
/// The sample is scaled up by no more than so many standard errors. If it still falls short, it was cut
/// short or missed what was young, and says nothing of the rest.
const MOST_ERRORS: f64 = 3.0;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub bytes: u64,
    pub key: Option<&'a Key>,
}

/// Nothing if the sample has none of the keys.
pub fn summarise([field, link]: [String; 2], entries: &[Entry]) -> Option<MapKeys> {
    let bytes: u64 = entries.iter().map(|entry| entry.bytes).sum();
    let is_heavy = |entry: &Entry| entry.bytes >= bytes / HEAVY;
    let keys = weighted(entries, is_heavy);
    let whole = Some(Sum::of(&keys)).filter(|whole| whole.keys > 0)?;

    let shown = entries.iter().filter(|entry| entry.key.is_some() || is_heavy(entry));
    let heavy_key =
        |it: &Entry| HeavyKey { key: it.key.map(|it| it.text.clone()), bytes: it.bytes };
    let mut shown = Vec::from_iter(shown);
    shown.sort_by_key(|it| (Reverse(it.bytes), it.key.is_none(), it.key.map(|key| &key.text)));
    let heaviest = Vec::from_iter(shown.into_iter().take(MOST_HEAVIEST).map(heavy_key));
    let lightest = heaviest.last()?.bytes;
    let is_missed = |it: &Entry| it.key.is_none() && !is_heavy(it) && it.bytes > lightest;
    Some(MapKeys {
        field,
        link,
        within: None,
        entries: entries.len() as u64,
        bytes,
        sampled: keys.len() as u64,
        is_estimate: keys.len() < entries.len(),
        unknown_bytes: bytes.saturating_sub(whole.bytes.round() as u64),
        heaviest_is_exact: !entries.iter().any(is_missed),
        heaviest,
        patterns: range::find(&keys, whole).unwrap_or_else(|| patterns::find(&keys, bytes)),
    })
}

fn weighted<'a>(entries: &[Entry<'a>], is_heavy: impl Fn(&Entry) -> bool) -> Vec<Weighted<'a>> {
    let (mut certain, mut others) = (Vec::new(), Vec::new());
    // What the others are to stand for.
    let (mut pool_entries, mut pool_bytes) = (0.0, 0.0);
    for entry in entries {
        let times = entry.key.map(|key| f64::from(key.stands_for.clamp(1.0, 1e12)));
        let times = times.map(|times| if is_heavy(entry) || times.is_nan() { 1.0 } else { times });
        if times != Some(1.0) && !is_heavy(entry) {
            (pool_entries, pool_bytes) = (pool_entries + 1.0, pool_bytes + entry.bytes as f64);
        }
        let Some((key, times)) = entry.key.zip(times) else { continue };
        let text = &key.text[..key.text.floor_char_boundary(MAX_KEY_BYTES)];
        let bytes = times * entry.bytes as f64;
        let variance = bytes * bytes * (1.0 - 1.0 / times);
        let list = if times == 1.0 { &mut certain } else { &mut others };
        list.push(Weighted { text, entries: times, bytes, variance });
    }
    let sum = Sum::of(&others);
    let error = others.iter().map(|key| key.variance).sum::<f64>().sqrt();
    let covered = pool_bytes.min(sum.bytes + MOST_ERRORS * error);
    let by_bytes = covered / sum.bytes.max(1.0);
    let by_entries = pool_entries * covered / pool_bytes.max(1.0) / sum.entries.max(1.0);
    // Where chance has left none out, each key is just itself.
    let is_whole = others.len() as f64 == pool_entries;
    certain.extend(others.into_iter().map(|key| match is_whole {
        true => Weighted { entries: 1.0, bytes: key.bytes / key.entries, variance: 0.0, ..key },
        false => Weighted {
            entries: key.entries * by_entries,
            bytes: key.bytes * by_bytes,
            variance: key.variance * by_bytes * by_bytes,
            ..key
        },
    }));
    certain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(text: String, stands_for: f32) -> Key {
        Key { holder: 1, element: 0, stands_for, text }
    }

    /// Every tenth of 10,000 entries of 100 bytes is sampled, up to `reach`.
    fn sampled(reach: usize, more: &[Entry]) -> MapKeys {
        let text = |at| format!("{}/{at}", if at % 40 == 0 { "few" } else { "many" });
        let keys = Vec::from_iter((0..10_000).map(|at| key(text(at), 10.0)));
        let entry = |at: usize| Entry {
            bytes: 100,
            key: Some(&keys[at]).filter(|_| at.is_multiple_of(10) && at < reach),
        };
        let entries = Vec::from_iter((0..10_000).map(entry).chain(more.iter().copied()));
        summarise(Default::default(), &entries).unwrap()
    }

    #[test]
    fn a_sample_stands_for_the_rest_but_not_for_a_heavy_entry() {
        let map = sampled(10_000, &[Entry { bytes: 500_000, key: None }]);
        assert_eq!((map.bytes, map.unknown_bytes, map.is_estimate), (1_500_000, 500_000, true));
        assert_eq!(map.heaviest[0], HeavyKey { key: None, bytes: 500_000 });
        let first = &map.patterns[0];
        assert_eq!((&*first.pattern, first.entries, first.bytes), ("many/*", 7500, 750_000));
        // Two standard errors of a share of 3/4, from 1,000 out of 10,000.
        assert!(first.margin_bytes.abs_diff(25_981) < 10, "{first:?}");
    }

    #[test]
    fn a_sample_that_was_cut_short_is_not_stretched() {
        let map = sampled(5000, &[]);
        assert!((400_000..=500_000).contains(&map.unknown_bytes), "{map:?}");
    }

    #[test]
    fn a_damaged_file_gives_no_more_bytes_than_there_are() {
        let keys = [f32::NAN, f32::INFINITY, -1.0, 0.0].map(|times| key("a/1".into(), times));
        let entries = keys.iter().map(Some).cycle().take(400).chain([None]);
        let entries = Vec::from_iter(entries.map(|key| Entry { bytes: 10, key }));
        assert_eq!(summarise(Default::default(), &entries).unwrap().patterns[0].bytes, 4010);
    }
}
