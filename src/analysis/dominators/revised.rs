//! The objects whose slots a file has more than once.

use super::index::Index;
use super::node::{Node, ROOT};
use super::sets::NodeSet;
use crate::graph::{Error, GraphFile, Id, Objects, Reading, Revisions, Value};

pub struct Revised {
    revisions: Revisions,
    aftermath: Revisions,
    /// The nodes that are in either.
    holders: NodeSet,
}

impl Revised {
    pub fn new(file: &GraphFile, index: &Index) -> Result<Self, Error> {
        if file.end.parts > 0 && index.nodes as u64 <= file.end.objects + file.end.bridges {
            return Err(Error::Malformed("two objects have one id"));
        }
        let (revisions, aftermath) =
            (file.revisions(Reading::Revision)?, file.revisions(Reading::Aftermath)?);
        let (ids, mut cursor) = (revisions.holders().chain(aftermath.holders()), index.cursor());
        let holders = NodeSet::new(index.nodes, ids.map(|id| cursor.node(id)));
        Ok(Self { revisions, aftermath, holders })
    }

    #[inline(always)]
    pub fn has(&self, node: Node) -> bool {
        self.holders.has(node)
    }

    pub fn nodes(&self) -> Vec<Node> {
        self.holders.iter().filter(|&it| it != ROOT).collect()
    }

    /// What the slots of the object `id`, which `objects` is at, had at the graph's moment.
    pub fn values(&self, id: Id, objects: &mut Objects) -> Result<Vec<Value>, Error> {
        self.revisions.apply(id, objects)
    }

    /// Calls `visit` with each slot that had another value in the aftermath, and with both values.
    pub fn each_change(&self, id: Id, values: &[Value], mut visit: impl FnMut(u32, [Id; 2])) {
        for (part, later) in self.aftermath.of(id) {
            let was = values[values.partition_point(|it| it.slot < part.first)..].iter();
            let mut lists =
                (was.take_while(|it| part.has(it.slot)).peekable(), later.iter().peekable());
            while let Some(slot) =
                [lists.0.peek(), lists.1.peek()].into_iter().flatten().map(|it| it.slot).min()
            {
                let is_next = |it: &&Value| it.slot == slot;
                let pair = [lists.0.next_if(is_next), lists.1.next_if(is_next)];
                let pair = pair.map(|value| value.map_or(0, |it| it.to));
                if pair[0] != pair[1] {
                    visit(slot, pair);
                }
            }
        }
    }
}
