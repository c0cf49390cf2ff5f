//! Gives the owners of native memory the lines that have allocated it.

use super::answer::Owner;
use super::heap::Heap;
use crate::analysis::allocation;
use crate::analysis::dominators::Node;
use crate::analysis::native::{Keeper, KeptBlock};

pub fn add(heap: &Heap, owners: &mut [Owner]) {
    let sorted = |owner: &Owner| {
        let mut tops = owner.tops.clone();
        tops.sort_unstable();
        tops
    };
    let tops = Vec::from_iter(owners.iter().map(sorted));
    let fields = heap.file.native.as_ref().map_or(&[][..], |it| &it.fields);
    let of_static = |block: KeptBlock| {
        let field = fields.get(block.static_field? as usize)?;
        let holder = format!("{}.{}", field.declarer, field.name);
        owners.iter().position(|owner| owner.tops.is_empty() && owner.holder == holder)
    };
    // An owner may lie within another, and then has the later top.
    let of_node = |node: Node| {
        let top = |tops: &Vec<Node>| {
            let top = *tops[..tops.partition_point(|&top| top <= node)].last()?;
            heap.tree.retained(top).contains(&node).then_some(top)
        };
        tops.iter().zip(0..).filter_map(|(tops, at)| Some((top(tops)?, at))).max().map(|it| it.1)
    };
    let mut samples = vec![Vec::new(); owners.len()];
    for kept in &heap.native().samples {
        if let Some(block @ KeptBlock { keeper: Keeper::Object(node), .. }) = kept.block
            && let Some(at) = of_static(block).or_else(|| of_node(node))
        {
            samples[at].push(kept.sample);
        }
    }
    for (owner, samples) in owners.iter_mut().zip(samples) {
        owner.native_allocations = allocation::largest_native(heap.file, samples.into_iter());
    }
}
