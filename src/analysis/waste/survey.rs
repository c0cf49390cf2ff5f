//! A heap, with the means to ask which rule an object comes under.

use std::ops::Range;

use super::layout::{Fields, Layout};
use crate::analysis::dominators::{Details, Node, ROOT, Tier, Tree};
use crate::analysis::owners::classes::Form;
use crate::analysis::owners::heap::Heap;
use crate::analysis::owners::weights::Weights;
use crate::graph::Shape;

const BOXES: [&str; 8] =
    ["Boolean", "Byte", "Character", "Short", "Integer", "Float", "Long", "Double"];

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    String,
    /// With the bytes of an element.
    Primitives(u8),
    References,
    Box,
    Collection,
    Other,
}

pub struct Survey<'a> {
    pub heap: &'a Heap<'a>,
    pub tree: &'a Tree,
    pub details: &'a Details<'a>,
    pub weights: Weights<'a>,
    pub layout: Layout,
    /// By class.
    pub sorts: Vec<Sort>,
    pub fields: Vec<Fields>,
}

impl<'a> Survey<'a> {
    pub fn new(heap: &'a Heap, details: &'a Details) -> Self {
        let Heap { file, tree, .. } = *heap;
        let sorts = heap.classes.iter().zip(&file.shapes).map(|(traits, &shape)| {
            match (shape, traits.name.strip_prefix("java.lang.")) {
                (Shape::PrimitiveArray { element, .. }, _) => {
                    Sort::Primitives(element.min(8) as u8)
                }
                (Shape::ReferenceArray { .. }, _) => Sort::References,
                (Shape::Mirror { .. } | Shape::StackChunk { .. }, _) => Sort::Other,
                (_, Some("String")) => Sort::String,
                (_, Some(name)) if BOXES.contains(&name) => Sort::Box,
                // A path passes through it as through a collection, but it is none that could be empty.
                _ if traits.name.ends_with(".AtomicReference") => Sort::Other,
                // The JDK's concurrent set is a view of a map that nothing else has.
                _ if traits.name.ends_with("$KeySetView") => Sort::Collection,
                _ if traits.form == Form::Collection => Sort::Collection,
                _ => Sort::Other,
            }
        });
        Self {
            heap,
            tree,
            details,
            weights: Weights::bytes(tree, None),
            layout: Layout::of(&file.head),
            sorts: sorts.collect(),
            fields: (0..file.classes.len() as u32).map(|class| Fields::of(file, class)).collect(),
        }
    }

    pub fn reachable(&self) -> Range<Node> {
        1..self.tree.tier_nodes(Tier::Unreached).start.max(1)
    }

    #[inline]
    pub fn sort(&self, node: Node) -> Sort {
        if node == ROOT { Sort::Other } else { self.sorts[self.tree.class(node) as usize] }
    }

    #[inline]
    pub fn fields(&self, node: Node) -> Fields {
        self.fields[self.tree.class(node) as usize]
    }

    /// The object that alone refers to it, unless that is a class. What a class has is shared already.
    #[inline]
    pub fn sole_holder(&self, node: Node) -> Option<Node> {
        let from = self.tree.first_incoming(node).from;
        let is_sole = from != ROOT
            && self.tree.dominator(node) == from
            && !matches!(self.heap.shape(from), Shape::Mirror { .. })
            && self.tree.incoming(node).all(|it| it.from == from);
        is_sole.then_some(from)
    }

    /// The bytes that an array would have with no more than that many elements.
    #[inline]
    pub fn shortened(&self, array: Node, length: u64) -> u64 {
        let (Shape::PrimitiveArray { header, element } | Shape::ReferenceArray { header, element }) =
            self.heap.shape(array)
        else {
            return self.tree.bytes(array);
        };
        let length = length.min(self.details.length(array));
        self.layout
            .align(u64::from(header) + length * u64::from(element))
            .min(self.tree.bytes(array))
    }
}
