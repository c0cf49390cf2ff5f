//! Serial. Its full GC adjusts each object that it keeps, so the hooks see all there is.

use super::{Books, Collector};
use crate::hotspot::Space;
use crate::probes::heap::Stop;
use crate::probes::heap::tally::Counts;
use crate::probes::heap::view::View;
use crate::probes::{Context, Error};

pub struct Serial {
    /// Empty unless the heap is so full that promotion has failed. The heap's figure leaves it out.
    to: Space,
}

pub fn adapter(context: &Context, view: &View) -> Result<Box<dyn Collector>, Error> {
    Ok(Box::new(Serial::new(context, view)?))
}

impl Serial {
    pub fn new(context: &Context, view: &View) -> Result<Self, Error> {
        Ok(Self { to: Space::young(context.vm, view.heap, "to")? })
    }

    pub fn has_failed_to_promote(&self) -> bool {
        !self.to.used().is_empty()
    }

    pub fn used(&self, view: &View) -> u64 {
        view.used() + self.to.used().len() as u64
    }
}

impl Collector for Serial {
    unsafe fn finish_full_gc(&self, view: &View, _: &mut Counts) -> Result<Books, Stop> {
        Ok(Books { used: self.used(view), ..Books::default() })
    }
}
