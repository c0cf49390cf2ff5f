//! Which primitive arrays have the same contents, and which are mostly zero.

use rustc_hash::FxHashMap;

use super::survey::{Sort, Survey};
use crate::analysis::dominators::{Node, ROOT};
use crate::analysis::owners::Amount;
use crate::graph::Error;

pub struct Equals {
    /// By node, one array that stands for all that equal it, or [`ROOT`] if it has no digest.
    values: Vec<Node>,
    unused: FxHashMap<Node, u32>,
    pub uncompared: Amount,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Hashed {
    hash: u64,
    node: Node,
}

impl Equals {
    pub fn new(survey @ Survey { heap, tree, .. }: &Survey) -> Result<Self, Error> {
        let (reachable, mut unused) = (survey.reachable(), FxHashMap::default());
        let is_array = |node| matches!(survey.sort(node), Sort::Primitives(_));
        let mut all = Vec::with_capacity(heap.file.most_digests());
        survey.details.digests(heap.file, |node, hash, zeros| {
            if reachable.contains(&node) && is_array(node) {
                // Arrays of two types may have the same bytes.
                all.push(Hashed { hash: hash ^ u64::from(tree.class(node)), node });
                unused.extend((zeros > 0).then_some((node, zeros)));
            }
        })?;
        all.sort_unstable_by_key(|it| it.hash);
        let mut values = vec![ROOT; reachable.end as usize];
        for same in all.chunk_by(|a, b| { a.hash } == { b.hash }) {
            same.iter().for_each(|it| values[it.node as usize] = same[0].node);
        }
        let mut uncompared = Amount::default();
        for node in reachable.filter(|&node| is_array(node) && values[node as usize] == ROOT) {
            uncompared.objects += u64::from(tree.bytes(node) > 0);
            uncompared.bytes += tree.bytes(node);
        }
        Ok(Self { values, unused, uncompared })
    }

    /// The same node for equal arrays.
    #[inline]
    pub fn value(&self, array: Node) -> Option<Node> {
        self.values.get(array as usize).copied().filter(|&value| value != ROOT)
    }

    /// As [`Digest::unused`](crate::graph::Digest::unused).
    #[inline]
    pub fn unused(&self, array: Node) -> u64 {
        self.unused.get(&array).map_or(0, |&zeros| zeros.into())
    }
}
