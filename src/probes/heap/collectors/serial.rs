//! Serial. Its full GC adjusts each object that it keeps, so the hooks see all there is.

use std::sync::Arc;

use super::adapter::{Adapter, OwnCycle, Parts};
use super::full_gc::{FullGcs, Usage};
use super::own::OwnCycles;
use crate::hotspot::{CollectedHeap, Generations, Space};
use crate::patch::Action;
use crate::probes::collections::Event;
use crate::probes::{Context, Error};
use crate::table::HookRow;

pub struct Serial {
    full_gcs: FullGcs,
    heap: CollectedHeap,
    /// Empty unless the heap is so full that promotion has failed. The heap's figure leaves it out.
    to: Space,
    /// The most by which the old generation rounds up an object.
    rounding: u64,
    /// Absent where this is the full GC of CMS.
    own: Option<OwnCycles>,
}

pub fn adapter(context: &Context, parts: Parts) -> Result<Arc<dyn Adapter>, Error> {
    let serial = Serial::new(context, &parts, 0)?;
    let (vm, heap) = (context.vm, parts.heap.address);
    let [eden, from] = ["eden", "from"].map(|name| Space::young(vm, heap, name));
    let spaces = Generations { old: Space::tenured(vm, heap)?, eden: eden?, survivors: from? };
    Ok(Arc::new(Serial { own: Some(OwnCycles::new(context, &parts, spaces)), ..serial }))
}

impl Serial {
    pub fn new(context: &Context, parts: &Parts, rounding: u64) -> Result<Self, Error> {
        let to = Space::young(context.vm, parts.heap.address, "to")?;
        Ok(Self {
            full_gcs: FullGcs::new(context, parts)?,
            heap: parts.heap,
            to,
            rounding,
            own: None,
        })
    }

    pub fn has_failed_to_promote(&self) -> bool {
        !self.to.used().is_empty()
    }
}

impl Adapter for Serial {
    fn action(self: Arc<Self>, row: &HookRow) -> Result<Action, Error> {
        self.full_gcs.action(row)
    }

    fn follow(&self, event: Event) {
        match event {
            Event::FullStart(cause) => self.full_gcs.start(cause),
            // SAFETY: that is when and where this event comes.
            Event::FullEnd => unsafe {
                self.full_gcs.end(|counts, _| {
                    let used = self.heap.used() + self.to.used().len() as u64;
                    let dead_space = counts.total().instances * self.rounding;
                    Ok(Usage { used, dead_space, unusable: self.to.capacity(), ..Usage::default() })
                })
            },
            _ => self.own.iter().for_each(|own| own.follow(event)),
        }
    }

    fn is_in_full_gc(&self) -> bool {
        self.full_gcs.is_whole()
    }

    fn release(&self) {
        self.full_gcs.release();
    }

    fn own_cycles(&self) -> Option<&dyn OwnCycle> {
        self.own.as_ref().map(|it| it as _)
    }
}
