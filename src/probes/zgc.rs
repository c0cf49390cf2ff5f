//! ZGC's pages and generations, found by the hook tables for the probes that read its marks.

use super::{Context, Error};
use crate::hotspot::{LiveMapLayout, ZPages, read};

/// No generation has more words before the number of its cycle.
const GENERATION_WORDS: usize = 1 << 14;

/// `heap` is the address of the `CollectedHeap`.
pub fn pages(context: &Context, heap: usize) -> Result<ZPages, Error> {
    let offset = |name| context.integer(&format!("z-live-map-{name}")).map(|it| it as u8 as usize);
    let layout = LiveMapLayout {
        after_top: offset("after-top")?,
        objects: offset("objects")?,
        bytes: offset("bytes")?,
        segments: offset("segments")?,
        bits: offset("bits")?,
        bit_count: offset("bit-count")?,
    };
    let heap = (heap, context.text("z-prefix")?);
    // SAFETY: the VM is up, and the row names that variable.
    Ok(unsafe { ZPages::new(context.vm, heap, layout, context.symbol("z-medium-shift")?) }?)
}

pub struct Generations {
    /// Of the young and the old generation.
    pub addresses: [usize; 2],
    pub of_page: extern "C" fn(page: usize) -> usize,
    /// The offset of a cycle's number in them.
    sequence: usize,
}

impl Generations {
    pub fn new(context: &Context) -> Result<Self, Error> {
        // SAFETY: the rows name functions of these types, and two pointers that are final.
        unsafe {
            // Given an object in which each word has its own offset, a getter returns that of its field.
            let offsets = Vec::from_iter((0..GENERATION_WORDS).map(|word| 8 * word));
            let getter: extern "C" fn(*const usize) -> usize =
                context.function("z-field-before-sequence")?;
            let sequence = getter(offsets.as_ptr())
                + context.integer("z-sequence-after-field")? as u8 as usize;
            if sequence >= 8 * GENERATION_WORDS || !sequence.is_multiple_of(4) {
                return Err(Error::Refused("ZGC's generations have an unknown layout".into()));
            }
            let addresses = [read(context.symbol("z-young")?), read(context.symbol("z-old")?)];
            Ok(Self { addresses, of_page: context.function("z-generation-of-page")?, sequence })
        }
    }

    /// The number of each one's latest cycle.
    pub fn sequences(&self) -> [usize; 2] {
        // SAFETY: it is within a generation, as the getter has shown.
        self.addresses.map(|it| unsafe { read::<u32>(it + self.sequence) } as usize)
    }
}
