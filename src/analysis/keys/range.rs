//! What keys that are numbers have in common: a range.

use super::answer::KeyPattern;
use super::weighted::{Sum, Weighted};

/// The share of the bytes that a narrower range must have, and the most that it may have of the entries.
const MOST_BYTES: f64 = 0.8;
const FEW_ENTRIES: f64 = 0.5;

/// If all keys are integers, their range, and in it any short one that has most of the bytes.
pub fn find(keys: &[Weighted], whole: Sum) -> Option<Vec<KeyPattern>> {
    let numbered = keys.iter().map(|key| Some((key.text.parse::<i64>().ok()?, key)));
    let mut sorted = numbered.collect::<Option<Vec<_>>>()?;
    sorted.sort_by_key(|it| it.0);
    let range = |keys: &[(i64, &Weighted)], parts| {
        let (first, last) = (keys.first()?.0, keys.last()?.0);
        let sum = Sum::of(keys.iter().map(|it| it.1));
        (first < last).then(|| sum.pattern(format!("{first} to {last}"), whole, parts))
    };
    let (mut shortest, mut start, mut bytes) = (&sorted[..], 0, 0.0);
    let span = |keys: &[(i64, _)]| keys[keys.len() - 1].0.abs_diff(keys[0].0);
    for end in 0..sorted.len() {
        bytes += sorted[end].1.bytes;
        while start < end && bytes - sorted[start].1.bytes >= MOST_BYTES * whole.bytes {
            bytes -= sorted[start].1.bytes;
            start += 1;
        }
        if bytes >= MOST_BYTES * whole.bytes && span(&sorted[start..=end]) < span(shortest) {
            shortest = &sorted[start..=end];
        }
    }
    let part = range(shortest, Vec::new());
    let part = part.filter(|it| it.entries as f64 <= FEW_ENTRIES * whole.entries);
    Some(Vec::from_iter(range(&sorted, Vec::from_iter(part))))
}
