//! What the hooks on each object do not see of G1's full GC.

use crate::hotspot::{NoGc, Objects, Oop, Regions};
use crate::probes::heap::census::Counts;
use crate::probes::{Context, Error};

/// How this release's full GC treats regions.
pub struct Compaction {
    adjusts_humongous: bool,
    counts_humongous_filler: bool,
    /// The dead bytes that it may leave in a region.
    dead_space: u64,
}

impl Compaction {
    pub fn new(context: &Context, regions: &Regions) -> Result<Self, Error> {
        let percent = u64::from(context.vm.small_flag("MarkSweepDeadRatio")?);
        Ok(Self {
            adjusts_humongous: context.integer("g1-adjusts-humongous")? != 0,
            counts_humongous_filler: context.integer("g1-counts-humongous-filler")? != 0,
            dead_space: match context.integer("g1-leaves-dead-space")? {
                0 => 0,
                _ => (regions.size() as u64 * percent).div_ceil(100) + 8 * percent.min(1),
            },
        })
    }

    /// Adds to `counts`, and returns how many bytes in use, at most, belong to no live object.
    ///
    /// # Safety
    /// A full GC must have just ended.
    pub unsafe fn count_rest(
        &self,
        (regions, objects): (&Regions, &Objects),
        counts: &mut Counts,
        no_gc: NoGc,
    ) -> u64 {
        let (mut dead_space, mut humongous_end) = (0, 0);
        for region in regions.iter() {
            if region.bottom < humongous_end {
                dead_space += region.top.saturating_sub(humongous_end) as u64;
                continue;
            }
            // SAFETY: a humongous region starts with its object. So does every other in the
            // releases that do not publish the type, whose full GC compacts them all.
            let first = (region.is_humongous != Some(false))
                .then(|| unsafe { Oop::new(region.bottom, no_gc) });
            let size = first.map_or(0, |first| objects.size(first) as usize);
            let mut whole = 0..0;
            if let Some(first) =
                first.filter(|_| region.is_humongous.unwrap_or(size > regions.size() / 2))
            {
                if !self.adjusts_humongous {
                    counts.add_object(objects, first);
                }
                humongous_end = region.bottom + size;
                match self.counts_humongous_filler {
                    true => whole = humongous_end..region.top,
                    false => dead_space += region.top.saturating_sub(humongous_end) as u64,
                }
            } else if region.is_closed_archive {
                whole = region.bottom..region.top;
            } else if region.is_pinned {
                dead_space += (region.top - region.bottom) as u64;
            } else {
                dead_space += self.dead_space;
            }
            // SAFETY: a filler follows a humongous object that ends before its region's top. A closed
            // archive region is never changed, and the archive's classes stay mapped.
            unsafe { objects.filling(whole, no_gc) }.for_each(|it| counts.add_object(objects, it));
        }
        dead_space
    }
}
