//! The true sizes of objects, which a dump does not state.
//!
//! No object is larger than the distance to the next, and most are exactly that. So each way in
//! which HotSpot may lay objects out is tried, and the one is taken that explains most distances.

use std::collections::BTreeMap;

use super::classes::{Class, Kind, Lineage};
use super::error::Error;
use super::format::Type;
use super::read::Dump;
use super::store::Stored;
use crate::graph::Shape;

/// The JDK's classes with fields that the JVM adds, or with padding against false sharing. Neither
/// is in a dump, so these and their subclasses are measured.
const IRREGULAR: [&str; 19] = [
    "java.lang.Class",
    "java.lang.ClassLoader",
    "java.lang.InternalError",
    "java.lang.Module",
    "java.lang.StackFrameInfo",
    "java.lang.Thread",
    "java.lang.invoke.CallSite",
    "java.lang.invoke.MemberName",
    "java.lang.invoke.MethodHandleNatives$CallSiteContext",
    "java.lang.invoke.ResolvedMethodName",
    "java.lang.reflect.Field",
    "java.util.concurrent.ConcurrentHashMap$CounterCell",
    "java.util.concurrent.Exchanger$Node",
    "java.util.concurrent.Exchanger$Slot",
    "java.util.concurrent.ForkJoinPool",
    "java.util.concurrent.ForkJoinPool$WorkQueue",
    "java.util.concurrent.SubmissionPublisher$BufferedSubscription",
    "java.util.concurrent.atomic.Striped64$Cell",
    "jdk.internal.vm.StackChunk",
];
/// More than this after an irregular object is free space.
const MAX_UNSEEN_BYTES: u64 = 640;
/// Arrays of these lengths tell the layouts apart.
const SHORT_ARRAYS: usize = 16;
const UNKNOWN: u64 = u64::MAX;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub alignment: u64,
    pub reference: u64,
    pub object_header: u64,
    pub array_header: u64,
    /// Whether a field may go in a gap that a superclass left, as since JDK 15.
    fills_gaps: bool,
}

/// Where the fields of a class and its superclasses end, and the gaps between them.
#[derive(Clone, Default)]
struct Packing {
    end: u64,
    /// The lengths of the gaps. Each ends at a multiple of the largest field that fits it.
    gaps: Vec<u64>,
}

impl Layout {
    /// The usual ones first.
    fn all(alignment: u64) -> impl Iterator<Item = Self> {
        let headers = [(12, 16), (8, 12), (16, 24), (16, 20)].into_iter();
        headers.flat_map(move |(object_header, array_header)| {
            [(4, true), (4, false), (8, true), (8, false)].map(|(reference, fills_gaps)| Self {
                alignment,
                reference,
                object_header,
                array_header,
                fills_gaps,
            })
        })
    }

    fn size(&self, of: Type) -> u64 {
        of.size(self.reference as usize) as u64
    }

    #[inline]
    fn align(&self, size: u64) -> u64 {
        (size + self.alignment - 1) & !(self.alignment - 1)
    }

    fn elements_start(&self, of: Type) -> u64 {
        self.array_header.next_multiple_of(self.size(of))
    }

    /// Adds a class's fields: primitives from the largest down, then references.
    fn pack(&self, packing: &mut Packing, types: impl Iterator<Item = Type>) {
        let mut types: Vec<_> = types.collect();
        types.sort_by_key(|&of| (of == Type::REFERENCE, std::cmp::Reverse(self.size(of))));
        for size in types.into_iter().map(|of| self.size(of)) {
            if let Some(gap) = packing.gaps.iter_mut().filter(|gap| **gap >= size).min() {
                *gap -= size;
                continue;
            }
            let start = packing.end.next_multiple_of(size);
            packing.gaps.retain(|&gap| gap > 0);
            packing.gaps.push(start - packing.end);
            packing.end = start + size;
        }
        if !self.fills_gaps {
            *packing = Packing { end: packing.end.next_multiple_of(self.reference), gaps: vec![] };
        }
    }

    /// The size of an instance of each class, as far as the dump shows its fields.
    fn instances(&self, classes: &[(&Class, &Lineage)], top_down: &[usize]) -> Vec<u64> {
        let mut packings = vec![Packing::default(); classes.len()];
        for &id in top_down {
            let (class, lineage) = classes[id];
            let mut packing = match lineage.superclass {
                Some(parent) if classes[parent as usize].1.depth < lineage.depth => {
                    packings[parent as usize].clone()
                }
                _ => Packing { end: self.object_header, gaps: Vec::new() },
            };
            self.pack(&mut packing, class.fields.iter().map(|field| field.of));
            if lineage.kind == Kind::StackChunk {
                // What the VM adds: a return address, a size, a reference and two bytes of state.
                packing.end += 8 + 4 + self.reference + 2;
            }
            packings[id] = packing;
        }
        packings.iter().map(|packing| self.align(packing.end)).collect()
    }

    /// What a class's static fields add to its mirror. Here the references come first.
    fn statics(&self, dump: &Dump, class: &Class) -> u64 {
        let fields = class.statics.iter().map(|it| it.0).filter(|it| !it.is_added(&dump.symbols));
        let (references, others): (Vec<_>, Vec<_>) =
            fields.map(|field| field.of).partition(|&of| of == Type::REFERENCE);
        let end = references.len() as u64 * self.reference;
        let is_padded = others.iter().any(|&of| self.size(of) == 8);
        let start = if is_padded { end.next_multiple_of(8) } else { end };
        start + others.iter().map(|&of| self.size(of)).sum::<u64>()
    }

    /// What a stack of that many words, and the bitmap of its references, add to a stack chunk.
    fn stack(&self, words: u64) -> u64 {
        let words = words & u64::from(u32::MAX);
        8 * (words + (words * 8 / self.reference).div_ceil(64))
    }
}

/// The least distances from objects to the next.
struct Distances {
    /// By class.
    instances: Vec<u64>,
    /// By the class that they stand for.
    mirrors: Vec<u64>,
    /// By the tag of their elements, and their length.
    arrays: [[u64; SHORT_ARRAYS]; 12],
    /// By the words of their stacks.
    chunks: BTreeMap<u64, u64>,
}

impl Distances {
    fn measure(dump: &Dump, kinds: &[Kind]) -> Result<Self, Error> {
        let unknown = vec![UNKNOWN; kinds.len()];
        let (arrays, chunks) = ([[UNKNOWN; SHORT_ARRAYS]; 12], BTreeMap::new());
        let mut least = Self { instances: unknown.clone(), mirrors: unknown, arrays, chunks };
        let mut objects = dump.objects.sorted().map(|it| it.0);
        let mut last = objects.next().unwrap_or_default();
        for next in objects {
            let Stored { address, class, value, .. } = std::mem::replace(&mut last, next);
            if address == next.address {
                return Err(Error::Malformed("two objects have one address"));
            }
            let place = match kinds[class as usize] {
                _ if dump.is_of_profiler => None,
                Kind::Array(of) => least.arrays[of.tag() as usize].get_mut(value as usize),
                Kind::Mirror if value != 0 => least.mirrors.get_mut(value as usize - 1),
                Kind::StackChunk if least.chunks.len() > 10_000 => None,
                Kind::StackChunk => Some(least.chunks.entry(value).or_insert(UNKNOWN)),
                _ => least.instances.get_mut(class as usize),
            };
            if let Some(place) = place {
                *place = (*place).min(next.address - address);
            }
        }
        Ok(least)
    }

    /// A size that is too large is impossible, while one too small may have free space after it.
    fn score(&self, layout: &Layout, instances: &[u64]) -> i64 {
        let arrays = Type::primitives().chain([Type::REFERENCE]).flat_map(|of| {
            let size =
                move |length| layout.align(layout.elements_start(of) + length * layout.size(of));
            (0..).map(size).zip(&self.arrays[of.tag() as usize])
        });
        let pairs = instances.iter().copied().zip(&self.instances).chain(arrays);
        pairs.map(|(size, &least)| i64::from(size == least) - 4 * i64::from(size > least)).sum()
    }
}

pub struct Sizes {
    pub layout: Layout,
    /// By class.
    pub shapes: Vec<Shape>,
    /// By the class that they stand for.
    mirrors: Vec<u64>,
    /// Without statics, or without a stack.
    bare_mirror: u64,
    bare_chunk: u64,
}

impl Sizes {
    pub fn infer(dump: &Dump) -> Result<Self, Error> {
        let classes: Vec<_> = dump.classes.traced().collect();
        let kinds: Vec<_> = classes.iter().map(|it| it.1.kind).collect();
        let least = Distances::measure(dump, &kinds)?;
        let mut top_down: Vec<_> = (0..classes.len()).collect();
        top_down.sort_by_key(|&id| classes[id].1.depth);

        // With no distances to go by, the first layout that JDK 8 can have is taken.
        let most_bits = if dump.is_of_profiler { 3 } else { 8 };
        let alignment = 1 << dump.objects.address_bits.trailing_zeros().min(most_bits);
        let layouts = Layout::all(alignment).filter(|it| !(dump.is_of_profiler && it.fills_gaps));
        let tried = layouts.map(|it| (it, it.instances(&classes, &top_down)));
        let best = tried.min_by_key(|(layout, instances)| -least.score(layout, instances));
        let (layout, mut instances) = best.ok_or(Error::Malformed("no layout fits"))?;

        // A dump does not say which of `java.lang.Class` or a chunk's bytes are the object's own.
        let statics: Vec<_> = classes.iter().map(|it| layout.statics(dump, it.0)).collect();
        let bare = |(&least, more): (&u64, u64)| least.saturating_sub(more);
        let bare_mirrors = least.mirrors.iter().zip(statics.iter().copied()).filter(|it| it.1 == 0);
        let bare_chunks = least.chunks.iter().map(|(&words, least)| (least, layout.stack(words)));
        let [bare_mirror, bare_chunk] = [bare_mirrors.map(bare).min(), bare_chunks.map(bare).min()];

        // Subclasses that add no field have their parent's size, so it or any of them can show that.
        let bare_child_of = |&(class, lineage): &(&Class, &Lineage)| {
            let adds_nothing = class.fields.is_empty() && !IRREGULAR.contains(&&*class.name);
            lineage.superclass.filter(|_| adds_nothing).map(|parent| parent as usize)
        };
        let mut bare_children = least.instances.clone();
        for (class, &least) in classes.iter().zip(&least.instances) {
            if let Some(parent) = bare_child_of(class) {
                bare_children[parent] = bare_children[parent].min(least);
            }
        }

        let mut irregular = vec![false; classes.len()];
        for &id in &top_down {
            let (class, lineage) = classes[id];
            irregular[id] = IRREGULAR.contains(&&*class.name)
                || lineage.superclass.is_some_and(|parent| irregular[parent as usize]);
            let bare = match lineage.kind {
                Kind::Mirror => bare_mirror,
                Kind::StackChunk => bare_chunk,
                _ if irregular[id] => bare_child_of(&classes[id]).map(|it| bare_children[it]),
                _ => None,
            };
            let least = least.instances[id].min(bare.unwrap_or(UNKNOWN));
            if least <= instances[id] + if irregular[id] { MAX_UNSEEN_BYTES } else { 0 } {
                instances[id] = least;
            }
        }
        let size_of = |kind| kinds.iter().position(|&it| it == kind).map_or(0, |id| instances[id]);
        let (bare_mirror, bare_chunk) = (size_of(Kind::Mirror), size_of(Kind::StackChunk));
        let mirrors = statics.iter().zip(&least.mirrors);
        let mirrors = mirrors.map(|(more, &least)| least.min(bare_mirror + more)).collect();
        let shapes = classes.iter().zip(&instances).map(|(it, &size)| shape(&layout, it.1, size));
        Ok(Self { layout, shapes: shapes.collect(), mirrors, bare_mirror, bare_chunk })
    }

    /// What the encoder is told of an object's size.
    #[inline]
    pub fn extent(&self, object: &Stored) -> u64 {
        match self.shapes[object.class as usize] {
            Shape::Instance { .. } => 0,
            Shape::ReferenceArray { .. } | Shape::PrimitiveArray { .. } => object.value,
            Shape::Mirror { .. } if object.value == 0 => self.bare_mirror,
            Shape::Mirror { .. } => self.mirrors[object.value as usize - 1],
            Shape::StackChunk { .. } => self.bare_chunk + self.layout.stack(object.value),
        }
    }

    #[inline]
    pub fn bytes(&self, object: &Stored, extent: u64) -> u64 {
        self.layout.align(self.shapes[object.class as usize].measure(extent).0)
    }
}

fn shape(layout: &Layout, lineage: &Lineage, size: u64) -> Shape {
    let slots = lineage.slots.len() as u32;
    match lineage.kind {
        Kind::Array(of) => {
            let (header, element) = (layout.elements_start(of) as u32, layout.size(of) as u32);
            match of {
                Type::REFERENCE => Shape::ReferenceArray { header, element },
                _ => Shape::PrimitiveArray { header, element },
            }
        }
        Kind::Mirror => Shape::Mirror { slots },
        Kind::StackChunk => Shape::StackChunk { slots },
        _ => Shape::Instance { size: size as u32, slots },
    }
}
