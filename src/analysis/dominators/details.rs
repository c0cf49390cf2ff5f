//! What a tree leaves out of its graph: all references, the lengths of arrays, and their digests.

use std::sync::atomic::Ordering::Relaxed;

use super::arrays;
use super::index::Index;
use super::load::{Loaded, each_run, load_with_index};
use super::node::{Node, ROOT};
use super::records::Records;
use super::reference::Slot;
use super::tree::Tree;
use crate::graph::{Error, GraphFile, Id, Object, Objects, Reading, Revisions, Shape};

/// In the length of an array, the bit for [`Details::is_scattered`].
const SCATTERED: u32 = 1 << 31;

/// Its nodes are those of the tree.
pub struct Details<'a> {
    /// From the nodes that `records` and `index` have to those, and back.
    numbers: &'a [Node],
    recorded_as: Vec<Node>,
    index: Index,
    records: Records,
    lengths: Vec<u32>,
}

impl<'a> Details<'a> {
    /// Decodes the file again. The tree must be from [`Tree::build_numbered`].
    pub fn load(file: &GraphFile, tree: &'a Tree) -> Result<Self, Error> {
        let (Loaded { records, .. }, index) = load_with_index(file)?;
        let numbers = &tree.marks.numbers;
        if records.nodes() != numbers.len() {
            return Err(Error::Malformed("it changed while it was being read"));
        }
        let [mut recorded_as, mut lengths] = [(); 2].map(|()| arrays::zeros(numbers.len()));
        (0..).zip(numbers).for_each(|(old, &node)| recorded_as[node as usize] = old);
        let (shared, revisions) =
            (arrays::shared(&mut lengths), file.revisions(Reading::Revision)?);
        each_run(file, Default::default, |(), mut objects| {
            let mut cursor = index.cursor();
            while let Some(object) = objects.next_object()? {
                let is_scattered = match file.shapes[object.class as usize] {
                    Shape::ReferenceArray { .. } => is_scattered(object, &mut objects, &revisions)?,
                    Shape::PrimitiveArray { .. } => false,
                    _ => continue,
                };
                let length = object.length & !SCATTERED | if is_scattered { SCATTERED } else { 0 };
                shared[numbers[cursor.node(object.id) as usize] as usize].store(length, Relaxed);
            }
            Ok(())
        })?;
        Ok(Self { numbers, recorded_as, index, records, lengths })
    }

    /// The node's slots that are not null. One whose object the graph lacks leads to [`ROOT`].
    #[inline]
    pub fn references(&self, node: Node) -> impl Iterator<Item = (Slot, Node)> {
        self.slots(node).map(|(slot, to)| (slot, self.numbers[to as usize]))
    }

    /// [`ROOT`] if no object has that id.
    pub fn node(&self, id: Id) -> Node {
        self.numbers[self.index.node(id) as usize]
    }

    /// How many they are.
    #[inline]
    pub fn used(&self, node: Node) -> u64 {
        self.slots(node).count() as u64
    }

    #[inline]
    fn slots(&self, node: Node) -> impl Iterator<Item = (Slot, Node)> {
        self.records.slots(self.recorded_as[node as usize]).filter(|&(slot, _)| slot != Slot::LATER)
    }

    /// That of an array, or 0.
    #[inline]
    pub fn length(&self, node: Node) -> u64 {
        (self.lengths[node as usize] & !SCATTERED).into()
    }

    /// Whether an array has nulls between its elements, as a hash table has but no list or ring buffer.
    #[inline]
    pub fn is_scattered(&self, node: Node) -> bool {
        self.lengths[node as usize] & SCATTERED != 0
    }

    /// Visits the hash and the unused elements of each array that has a digest.
    pub fn digests(
        &self,
        file: &GraphFile,
        mut visit: impl FnMut(Node, u64, u32),
    ) -> Result<(), Error> {
        let mut cursor = self.index.cursor();
        file.digests(|digest| match cursor.node(digest.object) {
            ROOT => {}
            old => visit(self.numbers[old as usize], digest.hash, digest.unused),
        })
    }
}

/// `array` must be the last object of `objects`.
fn is_scattered(
    array: Object,
    objects: &mut Objects,
    revisions: &Revisions,
) -> Result<bool, Error> {
    let (mut stretches, mut first, mut next) = (0, None, None);
    let mut add = |slot: u32| {
        stretches += u32::from(next != Some(slot));
        (first, next) = (first.or(Some(slot)), slot.checked_add(1));
    };
    if revisions.of(array.id).next().is_some() {
        revisions.apply(array.id, objects)?.iter().for_each(|value| add(value.slot));
    }
    while let Some((slot, _)) = objects.next_reference()? {
        add(slot);
    }
    let is_ring = (first, next) == (Some(0), Some(array.length));
    Ok(stretches > 1 + u32::from(is_ring))
}
