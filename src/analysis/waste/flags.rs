//! What options of the JVM would save on the same objects.

use super::answer::Flag;
use super::layout::Layout;
use super::survey::{Sort, Survey};
use crate::graph::Head;

const COMPACT_HEADER: u64 = 8;
/// The header that has a compressed class pointer, as every JVM with compressed references has.
const USUAL_HEADER: u64 = 12;
const COMPRESSED_REFERENCE: u64 = 4;
/// Compressed references need a heap under 32 GiB, and this is nine tenths of 31.
const MOST_COMPRESSED: u64 = 28 << 30;

/// `string_arrays` are the bytes in the arrays of all strings but one of each value.
pub fn deduplication(head: &Head, string_arrays: u64) -> Option<Flag> {
    (!head.deduplicates_strings).then_some(Flag {
        flag: "-XX:+UseStringDeduplication",
        saved_bytes: string_arrays,
        condition: "before JDK 18 only on G1; its table takes some memory outside the heap",
    })
}

/// The flags that make objects smaller.
pub fn of_layouts(survey: &Survey, live_bytes: u64) -> Vec<Flag> {
    let (head, now) = (&survey.heap.file.head, survey.layout);
    let mut flags = Vec::new();
    let mut offer =
        |flag, saved_bytes, condition| flags.push(Flag { flag, saved_bytes, condition });
    if now.header > COMPACT_HEADER {
        let saved = saved(survey, now.with(COMPACT_HEADER, now.reference));
        offer("-XX:+UseCompactObjectHeaders", saved, "from JDK 25");
    }
    if now.reference > COMPRESSED_REFERENCE && !head.collector.contains('Z') {
        let saved = saved(survey, now.with(now.header.min(USUAL_HEADER), COMPRESSED_REFERENCE));
        if live_bytes - saved <= MOST_COMPRESSED {
            offer("-XX:+UseCompressedOops", saved, "with -Xmx31g or less, and not on ZGC");
        }
    }
    flags
}

/// Of an instance only the difference is worked out, since it may have fields that no graph shows.
fn saved(survey @ Survey { tree, details, layout, .. }: &Survey, other: Layout) -> u64 {
    let of_class = Vec::from_iter(survey.fields.iter().map(|&fields| {
        layout.align(layout.unaligned(fields)).saturating_sub(other.align(other.unaligned(fields)))
    }));
    let of_node = |node| {
        let (bytes, class) = (tree.bytes(node), tree.class(node) as usize);
        let element = match survey.sorts[class] {
            Sort::Primitives(element) => element.into(),
            Sort::References => other.reference,
            _ => return of_class[class].min(bytes),
        };
        bytes.saturating_sub(other.array(details.length(node), element))
    };
    survey.reachable().map(of_node).sum()
}
