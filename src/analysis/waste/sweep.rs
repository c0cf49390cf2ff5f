//! Passes every reachable object once, a collection before what it holds.

use rustc_hash::FxHashMap;

use super::answer::Kind;
use super::collections;
use super::equals::Equals;
use super::holders::{Holders, JVM};
use super::ledger::Ledger;
use super::survey::{Sort, Survey};
use super::unit::Unit;
use crate::analysis::dominators::{Node, ROOT};

/// An empty collection keeps no more objects than this, with its locks and its views.
const MOST_IN_EMPTY: usize = 32;
/// An array with nulls between its elements is sparse if no more than one slot of so many is used.
const SPARSE: u64 = 4;

/// The flags of a node. A rule has dealt with it.
const JUDGED: u8 = 1;
/// For the array that stands for a value: a string, or another array, that has it is kept.
const HAS_STRING: u8 = 2;
const HAS_ARRAY: u8 = 4;

pub struct Sweep<'a> {
    survey: &'a Survey<'a>,
    equals: &'a Equals,
    pub ledger: Ledger<'a>,
    /// The bytes in the arrays of all strings but one of each value.
    pub string_arrays: u64,
    /// The texts of the sampled strings, by the array that stands for each value.
    texts: FxHashMap<Node, &'a str>,
    flags: Vec<u8>,
    unit: Unit,
    /// The object whose field was last unboxed, and its bytes after that, before alignment.
    unboxed: (Node, u64),
}

impl<'a> Sweep<'a> {
    pub fn run(survey: &'a Survey, equals: &'a Equals, holders: &'a Holders) -> Self {
        let (file, details) = (survey.heap.file, survey.details);
        let sampled = survey.tree.marks.keys.iter().zip(&file.keys).filter(|_| file.head.strings);
        let value = |string| equals.value(details.references(string).next()?.1);
        let mut sweep = Self {
            texts: sampled.filter_map(|(it, key)| Some((value(it[0])?, &*key.text))).collect(),
            survey,
            equals,
            ledger: Ledger::new(holders),
            string_arrays: 0,
            flags: vec![0; survey.tree.nodes() as usize],
            unit: Unit::default(),
            unboxed: (ROOT, 0),
        };
        // Of equal objects the first is kept, and a constant cannot go.
        for node in survey.reachable().filter(|&node| holders.of(node) == JVM) {
            if survey.sort(node) == Sort::String {
                sweep.visit(node);
            }
        }
        survey.reachable().for_each(|node| sweep.visit(node));
        sweep
    }

    /// Sets a flag, and says whether it is new.
    #[inline]
    fn claim(&mut self, node: Node, flag: u8) -> bool {
        let is_new = self.flags[node as usize] & flag == 0;
        self.flags[node as usize] |= flag;
        is_new
    }

    #[inline]
    fn visit(&mut self, node: Node) {
        match self.survey.sort(node) {
            Sort::Other => {}
            Sort::Primitives(_) if self.is_of_string(node) => {}
            _ if !self.claim(node, JUDGED) || self.survey.tree.bytes(node) == 0 => {}
            Sort::String => self.string(node),
            Sort::Primitives(_) => self.primitives(node),
            Sort::References => self.references(node),
            Sort::Box => self.boxed(node),
            Sort::Collection => self.collection(node),
        }
    }

    fn is_of_string(&self, array: Node) -> bool {
        self.survey.sort(self.survey.tree.first_incoming(array).from) == Sort::String
    }

    /// Equal strings may share their array already.
    fn string(&mut self, node: Node) {
        let Survey { tree, details, .. } = self.survey;
        let Some((_, array)) = details.references(node).next() else { return };
        let Some(value) = self.equals.value(array) else { return };
        let own = if self.claim(array, JUDGED) { tree.bytes(array) } else { 0 };
        if !self.claim(value, HAS_STRING) {
            self.string_arrays += own;
            self.ledger.add(Kind::EqualStrings, node, tree.bytes(node) + own);
            if let Some(text) = self.texts.get(&value) {
                self.ledger.add_value(node, (value, text), tree.bytes(node) + own);
            }
        }
    }

    /// One that is mostly zero is likely to be written to, so it is not compared with others.
    fn primitives(&mut self, node: Node) {
        let (survey, unused) = (self.survey, self.equals.unused(node));
        if unused > 0 {
            self.shorten(
                Kind::MostlyZero,
                node,
                survey.details.length(node).saturating_sub(unused),
            );
        } else if self.equals.value(node).is_some_and(|value| !self.claim(value, HAS_ARRAY)) {
            self.ledger.add(Kind::EqualArrays, node, survey.tree.bytes(node));
        }
    }

    /// For an array that is no collection's own.
    fn references(&mut self, node: Node) {
        let Survey { tree, details, .. } = self.survey;
        let (length, used) = (details.length(node), details.used(node));
        if length == 0 && self.survey.sole_holder(node).is_some() {
            self.ledger.add(Kind::EmptyCollections, node, tree.bytes(node));
        } else if length > 0 && used * if details.is_scattered(node) { SPARSE } else { 2 } <= length
        {
            self.shorten(Kind::MostlyNull, node, used);
        }
    }

    /// An array with nothing in it need not exist.
    fn shorten(&mut self, kind: Kind, array: Node, used: u64) {
        let kept = if used == 0 { 0 } else { self.survey.shortened(array, used) };
        self.ledger.add(kind, array, self.survey.tree.bytes(array) - kept);
    }

    /// For a box in a field, or in an array that is no collection's own. The holder may have to grow.
    fn boxed(&mut self, node: Node) {
        let survey @ Survey { tree, layout, .. } = self.survey;
        let Some(holder) = survey.sole_holder(node) else { return };
        let (mut before, mut after) = (layout.reference, survey.fields(node).primitive_bytes);
        if survey.sort(holder) != Sort::References {
            let own = layout.unaligned(survey.fields(holder));
            let size = if self.unboxed.0 == holder { self.unboxed.1 } else { own };
            self.unboxed = (holder, (size + after).saturating_sub(before));
            (before, after) = (layout.align(size), layout.align(self.unboxed.1));
        }
        self.ledger.add(
            Kind::BoxedNumbers,
            node,
            (tree.bytes(node) + before).saturating_sub(after),
        );
    }

    fn collection(&mut self, node: Node) {
        let (survey @ Survey { tree, details, .. }, equals) = (self.survey, self.equals);
        self.unit.read(survey, node);
        let is_blank = |array| equals.unused(array) == details.length(array);
        if tree.retained(node).len() <= MOST_IN_EMPTY
            && self.unit.is_empty(survey, is_blank)
            && survey.sole_holder(node).is_some()
        {
            let mut bytes = tree.bytes(node);
            for part in tree.retained(node) {
                bytes += if self.claim(part, JUDGED) { tree.bytes(part) } else { 0 };
            }
            return self.ledger.add(Kind::EmptyCollections, node, bytes);
        }
        collections::judge(survey, &self.unit, &mut self.ledger);
        let Unit { layers, arrays, boxes, .. } = &self.unit;
        for &part in layers.iter().chain(arrays).chain(boxes) {
            self.flags[part as usize] |= JUDGED;
        }
    }
}
