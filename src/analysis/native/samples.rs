//! Finds the block, and so the keeper, of each native sample.

use super::answer::{Bytes, Keeper, KeptBlock};
use super::objects::Objects;
use super::pools;
use crate::graph::{NativeKind, NativeSample};

/// A block may be this much larger than twice what was asked for.
const SLACK: u64 = 128 << 10;

#[derive(Clone, Copy, Debug)]
pub struct KeptSample {
    pub sample: NativeSample,
    /// `None` for a mapping, and if the graph has no blocks.
    pub block: Option<KeptBlock>,
}

/// `block_at` is absent if the graph has no blocks. Otherwise a sample that fits none is left out: it was
/// freed before the blocks were read, or where the probe could not see.
pub fn place(
    objects: &Objects,
    block_at: Option<&dyn Fn(u64) -> Option<KeptBlock>>,
) -> Vec<KeptSample> {
    let place = |&sample: &NativeSample| {
        let Some(block_at) = block_at.filter(|_| sample.kind == NativeKind::Block) else {
            return Some(KeptSample { sample, block: None });
        };
        let fits = |it: &KeptBlock| it.size >= sample.size && it.size <= 2 * sample.size + SLACK;
        Some(KeptSample { sample, block: Some(block_at(sample.address).filter(fits)?) })
    };
    let mut samples = Vec::from_iter(objects.file.native_samples.iter().filter_map(place));
    let nodes = samples.iter_mut().filter_map(|it| match &mut it.block.as_mut()?.keeper {
        Keeper::Object(node) => Some(node),
        _ => None,
    });
    let nodes = Vec::from_iter(nodes);
    let pooled =
        pools::gather(objects, nodes.iter().map(|node| (**node, Bytes::default())).collect());
    nodes.into_iter().zip(pooled).for_each(|(node, (pooled, _))| *node = pooled);
    samples
}
