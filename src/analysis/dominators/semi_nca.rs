//! Immediate dominators, by the semi-NCA algorithm of Georgiadis and Tarjan.

use super::arrays;
use super::node::{Node, ROOT};
use super::reference::{Reference, Slot};
use super::search::Spanning;

/// The immediate dominator of each node, and two spare arrays of the same length.
///
/// A deferred reference counts as a GC root, with exceptions that stay with their holder: what only
/// one stack chunk reaches, an array that was replaced, and the later value of a slot. `others` must be sorted by target.
pub fn dominators(graph: &mut Spanning) -> (Vec<Node>, [Vec<u32>; 2]) {
    let nodes = graph.parents.len();
    let [mut semi, mut ancestor, mut best] =
        [(); 3].map(|()| graph.spare.pop().unwrap_or_else(|| arrays::zeros(nodes)));
    let Spanning { parents, slots, others, .. } = &*graph;
    let parent = |node: usize| if slots[node].is_deferred() { ROOT } else { parents[node] };

    for array in [&mut semi, &mut ancestor, &mut best] {
        arrays::scatter(array, |node| node as Node, parent);
    }

    // `best[v]` is the least semidominator on the tree path from `v` up to, but without,
    // `ancestor[v]`. A node with one incoming reference needs no work: that is its parent.
    let mut shared_frames = Vec::new();
    for incoming in others.chunk_by(|a, b| a.to == b.to).rev() {
        let node = incoming[0].to;
        let mut least = node;
        for &Reference { from, slot, .. } in incoming {
            if slot == Slot::FRAME && from == parents[node as usize] {
                continue;
            }
            let mut at = if slot.is_deferred() { ROOT } else { from };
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
        if least < node && slots[node as usize] == Slot::FRAME {
            shared_frames.push(node);
        }
        semi[node as usize] = semi[node as usize].min(least);
        best[node as usize] = semi[node as usize];
    }

    // The dominator is the deepest ancestor of the parent that is not below the semidominator.
    // Skew-binary jumps find it in logarithmic time; plain steps are quadratic on a long list whose
    // elements are also in a set. A node's depth takes the place of its semidominator.
    let (mut dominator, mut jump, mut depth) = (ancestor, best, semi);
    for node in 1..nodes {
        let (semi, mut at) = (depth[node], parents[node]);
        let stays = match slots[node] {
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
        jump[node] = if is_even { farther } else { at as Node };
        depth[node] = depth[at] + 1;
    }
    (dominator, [jump, depth])
}
