//! Adds up waste by its field and its kind, and words the largest sums.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::answer::{CommonValue, Finding, Kind, Total};
use super::holders::{Holder, Holders, JVM};
use crate::analysis::dominators::{Node, ROOT};
use crate::analysis::owners::heap::Heap;
use crate::analysis::owners::steps::{identity, steps};
use crate::analysis::owners::{blame, paths};

const MOST_VALUES: usize = 5;

pub struct Ledger<'a> {
    holders: &'a Holders,
    sums: FxHashMap<(Holder, Kind), Sum>,
    /// The count and the bytes of the equal strings whose text is known, by the array that stands for it.
    values: FxHashMap<(Holder, Node), (&'a str, [u64; 2])>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    count: u64,
    bytes: u64,
    /// The one with which the bytes last passed a power of two. That favours no outlier.
    example: Node,
}

impl<'a> Ledger<'a> {
    pub fn new(holders: &'a Holders) -> Self {
        Self { holders, sums: FxHashMap::default(), values: FxHashMap::default() }
    }

    #[inline]
    pub fn add(&mut self, kind: Kind, node: Node, bytes: u64) {
        self.add_many(kind, node, 1, bytes);
    }

    /// For `count` objects that have the holder of `node`.
    #[inline]
    pub fn add_many(&mut self, kind: Kind, node: Node, count: u64, bytes: u64) {
        let holder = self.holders.of(node);
        if holder != JVM && bytes > 0 {
            let sum = self.sums.entry((holder, kind)).or_default();
            if (sum.bytes + bytes).leading_zeros() < sum.bytes.leading_zeros() {
                sum.example = node;
            }
            (sum.count, sum.bytes) = (sum.count + count, sum.bytes + bytes);
        }
    }

    /// Notes the value of a string that has been added.
    pub fn add_value(&mut self, node: Node, (value, text): (Node, &'a str), bytes: u64) {
        let (_, sum) = self.values.entry((self.holders.of(node), value)).or_insert((text, [0; 2]));
        *sum = [sum[0] + 1, sum[1] + bytes];
    }

    fn commonest(&self, holder: Holder) -> Vec<CommonValue> {
        let mut values =
            Vec::from_iter(self.values.iter().filter(|it| it.0.0 == holder).map(|it| *it.1));
        values.sort_unstable_by_key(|&(text, [_, bytes])| (Reverse(bytes), text));
        let values = values.into_iter().take(MOST_VALUES);
        Vec::from_iter(values.map(|(text, [count, wasted_bytes])| CommonValue {
            value: text.into(),
            count,
            wasted_bytes,
        }))
    }

    pub fn totals(&self) -> Vec<Total> {
        let mut totals = BTreeMap::new();
        for (&(_, kind), sum) in &self.sums {
            let total = totals.entry(kind).or_insert(Total { kind, count: 0, wasted_bytes: 0 });
            total.count += sum.count;
            total.wasted_bytes += sum.bytes;
        }
        let mut totals = Vec::from_iter(totals.into_values());
        totals.sort_by_key(|total| Reverse(total.wasted_bytes));
        totals
    }

    pub fn largest(&self, heap: &Heap, top: usize) -> Vec<Finding> {
        let mut sums = Vec::from_iter(&self.sums);
        sums.sort_by_key(|&(&(holder, kind), sum)| {
            (Reverse(sum.bytes), self.holders.name(holder), kind)
        });
        sums.into_iter().take(top).map(|(&key, &sum)| self.finding(heap, key, sum)).collect()
    }

    fn finding(&self, heap: &Heap, (holder, kind): (Holder, Kind), sum: Sum) -> Finding {
        let commonest =
            if kind == Kind::EqualStrings { self.commonest(holder) } else { Vec::new() };
        // Backward from the example to the holder's reference, and on by the most telling way.
        let (mut below, mut node) = (Vec::new(), sum.example);
        while node != ROOT && self.holders.of(node) == holder {
            below.push(heap.tree.first_incoming(node));
            node = heap.tree.first_incoming(node).from;
        }
        let (mut path, holder) = (paths::path(heap, node, None), self.holders.name(holder));
        let owner = match self.holders.of(node) == JVM || heap.mirrored(node).is_some() {
            true => holder.into(),
            false => identity(heap, path[blame::for_one(heap, &path)]),
        };
        let field = below.iter().find(|it| it.slot.index().is_some());
        let (field, blamed) = (field.map_or(holder.into(), |&it| identity(heap, it)), path.len());
        path.extend(below.into_iter().rev());
        Finding {
            kind,
            holder: holder.into(),
            owner,
            class: heap.class_name(sum.example),
            field,
            count: sum.count,
            wasted_bytes: sum.bytes,
            cure: kind.cure(),
            commonest,
            path: steps(heap, &path, Some(blamed), &[]),
        }
    }
}
