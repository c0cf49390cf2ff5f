//! An adapter for each collector. It owns all that is particular to that collector, and hands the
//! consumers a live set from each collection that has one.

mod adapter;
mod cms;
mod cycle;
mod full_gc;
mod g1;
mod parallel;
mod pressure;
mod serial;
mod walk;

use std::sync::Arc;

pub use adapter::{Adapter, Parts, require};

use crate::probes::{Context, Error};
use crate::table::Collector;

/// Makes the adapter for one collector.
pub type Maker = fn(&Context, Parts) -> Result<Arc<dyn Adapter>, Error>;

pub fn maker_for(context: &Context) -> Result<Maker, Error> {
    match context.vm.collector() {
        Some(Collector::G1) => Ok(g1::adapter),
        Some(Collector::Serial) => Ok(serial::adapter),
        Some(Collector::Parallel) => Ok(parallel::adapter),
        Some(Collector::Cms) => Ok(cms::adapter),
        Some(other) => Err(Error::Refused(format!(
            "{other} is not supported; a census needs G1, Serial, Parallel or CMS"
        ))),
        None => Err(Error::Refused("the JVM has no heap yet".into())),
    }
}
