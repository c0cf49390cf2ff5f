//! Makes the chunks of a pool one owner's: the allocator's.
//!
//! A pool moves its chunks from list to list, and the buffers that it has handed out refer to them too.
//! So no one object retains them all, and each would be a row of its own.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::answer::Bytes;
use super::objects::Objects;
use crate::analysis::dominators::{Node, ROOT};

/// How far a chunk's object may be from the one that has the address.
const MOST_WRAPPERS: usize = 3;
/// How many objects one search for an allocator looks at.
const MOST_VISITS: usize = 20_000;

pub fn gather(objects: &Objects, mut kept: Vec<(Node, Bytes)>) -> Vec<(Node, Bytes)> {
    let has_chunks = objects.file.classes.iter().any(|class| is_chunk(&class.name));
    let mut allocators = FxHashMap::default();
    for (node, _) in kept.iter_mut().filter(|_| has_chunks) {
        if let Some(allocator) =
            chunk(objects, *node).and_then(|it| allocator(objects, it, &mut allocators))
        {
            *node = allocator;
        }
    }
    kept
}

fn is_chunk(class: &str) -> bool {
    class.ends_with("Chunk") && class.contains("Pool")
}

fn chunk(objects: &Objects, mut node: Node) -> Option<Node> {
    for _ in 0..MOST_WRAPPERS {
        let mut holders = objects.tree.incoming(node).take(MOST_VISITS).map(|it| it.from);
        if let Some(chunk) = holders.find(|&it| is_chunk(&objects.class(it).name)) {
            return Some(chunk);
        }
        node = Some(objects.tree.dominator(node)).filter(|&it| it != ROOT)?;
    }
    None
}

/// The nearest one that leads to the chunk through arrays and the classes of its package.
fn allocator(
    objects: &Objects,
    chunk: Node,
    known: &mut FxHashMap<Node, Option<Node>>,
) -> Option<Node> {
    let name = &objects.class(chunk).name;
    let package = &name[..name.rfind('.').unwrap_or(0)];
    let (mut queue, mut seen) = (VecDeque::from([chunk]), FxHashSet::from_iter([chunk]));
    let found = loop {
        let Some(node) = queue.pop_front().filter(|_| seen.len() < MOST_VISITS) else { break None };
        if let Some(&allocator) = known.get(&node) {
            break allocator;
        } else if objects.class(node).name.ends_with("Allocator") {
            break Some(node);
        }
        let holders = objects.tree.incoming(node).map(|it| it.from).filter(|&it| {
            let name = objects.class(it).name.trim_start_matches("[L");
            // The buffers are many, and lead to their users.
            name.starts_with(package) && !name.ends_with("Buf")
        });
        queue.extend(holders.filter(|&it| seen.insert(it)));
    };
    known.extend(
        seen.into_iter().filter(|&it| is_chunk(&objects.class(it).name)).map(|it| (it, found)),
    );
    found
}
