//! Immediate dominators, by the semi-NCA algorithm of Georgiadis and Tarjan.

use super::arrays;
use super::node::ROOT;
use super::pieces::{Piece, Pieces};
use super::reference::{Reference, Slot};
use super::search::Spanning;

/// The immediate dominator of each piece, and two spare arrays of the same length. Here each piece is one node.
///
/// A deferred reference counts as a GC root, with exceptions that stay with their holder: what only
/// one stack chunk reaches, an array that was replaced, and the later value of a slot. `others` must be sorted by target.
pub fn dominators(graph: &Spanning, pieces: &Pieces) -> (Vec<Piece>, [Vec<u32>; 2]) {
    let Spanning { rows, others, .. } = graph;
    let first_incoming = |piece: usize| rows.get(pieces.nodes(piece as Piece).start).1;
    let source = |it: Reference| if it.slot.is_deferred() { ROOT } else { pieces.of(it.from) };
    let [mut semi, mut ancestor, mut best] =
        [(); 3].map(|()| arrays::with_capacity(pieces.count()));
    semi.extend((0..pieces.count()).map(|piece| source(first_incoming(piece))));
    ancestor.extend(&semi);
    best.extend(&semi);

    // `best[v]` is the least semidominator on the tree path from `v` up to, but without,
    // `ancestor[v]`. A node with one incoming reference needs no work: that is its parent.
    let mut shared_frames = Vec::new();
    for incoming in others.chunk_by(|a, b| a.to == b.to).rev() {
        let (first, node) = (rows.get(incoming[0].to).1, pieces.of(incoming[0].to));
        let mut least = node;
        for &other in incoming {
            if { other.slot } == Slot::FRAME && other.from == first.from {
                continue;
            }
            let mut at = source(other);
            while at > node {
                let (here, up) = (at as usize, ancestor[at as usize] as usize);
                if up > node as usize {
                    best[here] = best[here].min(best[up]);
                    ancestor[here] = ancestor[up];
                }
                least = least.min(best[here]);
                at = ancestor[here];
            }
            least = least.min(at);
        }
        if least < node && { first.slot } == Slot::FRAME {
            shared_frames.push(node);
        }
        semi[node as usize] = semi[node as usize].min(least);
        best[node as usize] = semi[node as usize];
    }

    // The dominator is the deepest ancestor of the parent that is not below the semidominator.
    // Skew-binary jumps find it in logarithmic time; plain steps are quadratic on a long list whose
    // elements are also in a set. A node's depth takes the place of its semidominator.
    let (mut dominator, mut jump, mut depth) = (ancestor, best, semi);
    for node in 1..pieces.count() {
        let Reference { from, slot, .. } = first_incoming(node);
        let (semi, mut at) = (depth[node], pieces.of(from));
        let stays = match slot {
            Slot::FRAME => shared_frames.pop_if(|shared| *shared as usize == node).is_none(),
            slot => slot == Slot::REPLACED || slot == Slot::LATER,
        };
        while at > semi && !stays {
            let far = jump[at as usize];
            at = if far >= semi { far } else { dominator[at as usize] };
        }
        dominator[node] = at;
        let (at, far) = (at as usize, jump[at as usize] as usize);
        let farther = jump[far];
        let is_even = depth[at] - depth[far] == depth[far] - depth[farther as usize];
        jump[node] = if is_even { farther } else { at as Piece };
        depth[node] = depth[at] + 1;
    }
    (dominator, [jump, depth])
}
