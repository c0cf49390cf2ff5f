//! Who keeps the memory outside the heap: joins `malloc`'s blocks to the objects that have their addresses.
//!
//! A block has no type, and much of it was never written, so a word that points to a block may be a
//! leftover. `links` gives each pointer a cost, which is higher the less it looks like one that keeps its
//! target, and `holders` does the same for each `long` in the heap. `branching` then gives each block the
//! one parent that makes the sum of all costs least. A block is *doubtful* if another owner would have
//! cost almost as little. `pools` hands the chunks of a pool to their buffers and their allocator.

mod answer;
mod branching;
mod freed;
mod holders;
mod join;
mod keepers;
mod kinds;
mod links;
mod objects;
mod pools;
mod samples;

use std::ops::Range;

pub use answer::{Bytes, FreedByCycle, Keeper, KeptBlock, Sizes, Unowned, UnownedKind};
pub use freed::freed;
pub use samples::KeptSample;

use self::join::Join;
use self::objects::Objects;
use super::allocation;
use super::dominators::{Node, ROOT, Tree};
use crate::graph::{Error, GraphFile, LongField, Text, limits};

#[derive(Default)]
pub struct Native {
    /// What objects keep, in the order of their nodes, each with the sum up to and including it.
    kept: Vec<(Node, Bytes)>,
    /// The blocks that no object keeps, largest first.
    pub unowned: Vec<Unowned>,
    /// What each static `long` keeps, with its class's mirror. That is a part of what the mirror keeps.
    pub statics: Vec<(Node, LongField, Bytes)>,
    /// Each block in use, in the order of their addresses.
    blocks: Vec<KeptBlock>,
    pub samples: Vec<KeptSample>,
    /// Why there are no blocks, or what is missing of them.
    pub note: Option<String>,
}

impl Native {
    /// A graph without blocks gives the capacities of its direct buffers alone.
    pub fn new(file: &GraphFile, tree: &Tree) -> Self {
        let joined = file.blocks_found().map(|_| Self::joined(file, tree));
        let native = match joined {
            Some(Ok(native)) => native,
            Some(Err(cause)) => {
                Self { note: Some(cause.to_string()), ..Self::of_buffers(file, tree) }
            }
            None => {
                let refusal = file.native.as_ref().and_then(|it| it.refusal.as_ref());
                let note = refusal.map(|why| format!("native blocks were not read: {why}"));
                Self { note, ..Self::of_buffers(file, tree) }
            }
        };
        native.with_samples(&Objects::new(file, tree))
    }

    fn with_samples(mut self, objects: &Objects) -> Self {
        let block_at = |address| self.block_at(address);
        self.samples = samples::place(objects, self.has_blocks().then_some(&block_at));
        for row in &mut self.unowned {
            let is_in_row = |keeper| {
                !matches!(keeper, Keeper::Object(_))
                    && join::row_of(objects.file, keeper) == (row.kind, row.name.as_deref())
            };
            let own =
                self.samples.iter().filter(|it| it.block.is_some_and(|it| is_in_row(it.keeper)));
            row.allocations = allocation::largest_native(objects.file, own.map(|it| it.sample));
        }
        self
    }

    /// As if the graph had no blocks.
    pub fn of_buffers(file: &GraphFile, tree: &Tree) -> Self {
        let kept = capacities(file, tree).map(|(node, bytes)| (node, Bytes::exactly(bytes)));
        Self {
            kept: running(pools::gather(&Objects::new(file, tree), kept.collect())),
            ..Self::default()
        }
    }

    fn joined(file: &GraphFile, tree: &Tree) -> Result<Self, Error> {
        let objects = Objects::new(file, tree);
        let Join { kept, unowned, statics, blocks } =
            Join::new(&objects, capacities(file, tree).collect())?;
        let shortfall = file.blocks_found().and_then(|it| it.shortfall.as_ref());
        let note = shortfall.map(|why| format!("some native blocks may lack their owners: {why}"));
        Ok(Self {
            kept: running(pools::gather(&objects, kept)),
            unowned,
            statics,
            blocks,
            note,
            samples: Vec::new(),
        })
    }

    /// Whether more is known than the direct buffers.
    pub fn has_blocks(&self) -> bool {
        !self.blocks.is_empty()
    }

    /// The resident bytes of each object that keeps any.
    pub fn weights(&self) -> Vec<(Node, u64)> {
        let before = std::iter::once(0).chain(self.kept.iter().map(|it| it.1.resident));
        let own = self.kept.iter().zip(before).map(|(it, before)| (it.0, it.1.resident - before));
        own.filter(|it| it.1 > 0).collect()
    }

    /// What those objects keep together.
    pub fn of(&self, nodes: Range<Node>) -> Bytes {
        let up_to = |node| self.kept[..self.kept.partition_point(|it| it.0 < node)].last();
        let [start, end] = [nodes.start, nodes.end].map(|node| up_to(node).map(|it| it.1));
        end.unwrap_or_default() - start.unwrap_or_default()
    }

    /// The block that has `address`.
    pub fn block_at(&self, address: u64) -> Option<KeptBlock> {
        let before = &self.blocks[..self.blocks.partition_point(|it| it.address <= address)];
        before.last().copied().filter(|it| address - it.address < it.size)
    }
}

/// Those of the direct buffers that own their memory.
fn capacities(file: &GraphFile, tree: &Tree) -> impl Iterator<Item = (Node, u64)> {
    file.labels.iter().zip(&tree.marks.labels).filter_map(|(label, &node)| match label.text {
        Text::NativeBytes(bytes) if node != ROOT => Some((node, bytes.min(limits::OBJECT_BYTES))),
        _ => None,
    })
}

fn running(mut kept: Vec<(Node, Bytes)>) -> Vec<(Node, Bytes)> {
    kept.sort_unstable_by_key(|it| it.0);
    for at in 1..kept.len() {
        kept[at].1 = kept[at].1 + kept[at - 1].1;
    }
    kept
}
