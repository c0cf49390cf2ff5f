//! One sort for all that is in no hurry.
//!
//! The standard library's takes about 8 kB of code at each place that calls it, and the agent must stay small.

use std::cmp::Ordering;

/// As `sort_by_key`, and as stable.
pub fn by_key<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    by(items, |a, b| key(a).cmp(&key(b)));
}

/// As `sort_by`.
pub fn by<T>(items: &mut Vec<T>, compare: impl Fn(&T, &T) -> Ordering) {
    let order = order(items.len(), &|a, b| compare(&items[a], &items[b]));
    let mut unsorted = Vec::from_iter(items.drain(..).map(Some));
    items.extend(order.into_iter().filter_map(|index| unsorted[index].take()));
}

#[inline(never)]
fn order(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    order.sort_by(|&a, &b| compare(a, b));
    order
}

#[cfg(test)]
mod tests {
    #[test]
    fn equal_keys_keep_their_order() {
        let mut ours = Vec::from_iter((0..500).map(|it| (it * 7919 % 13, it.to_string())));
        let mut theirs = ours.clone();
        super::by_key(&mut ours, |it| it.0);
        theirs.sort_by_key(|it| it.0);
        assert_eq!(ours, theirs);
    }
}
