//! An adapter for each collector. It owns all that is particular to that collector, and hands the
//! consumers a live set from each collection that has one.

mod adapter;
mod cms;
mod cycle;
mod full_gc;
mod g1;
mod last_pause;
mod own;
mod parallel;
mod paused;
mod pressure;
mod root_window;
mod serial;
mod shenandoah;
mod walk;
mod zgc;

use std::sync::Arc;

pub use adapter::{Adapter, Parts, require, weakly};

use crate::hotspot::ObjectModel;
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
        Some(Collector::Z) => zgc::check(context).map(|()| zgc::adapter as _),
        Some(Collector::Shenandoah) => {
            shenandoah::check(context).map(|()| shenandoah::adapter as _)
        }
        Some(other) => Err(Error::Refused(format!(
            "{other} is not supported; a census needs a collector that marks what is alive"
        ))),
        None => Err(Error::Refused("the JVM has no heap yet".into())),
    }
}

/// `plain`, changed for a collector whose references are never plain addresses.
pub fn model_for(context: &Context, plain: ObjectModel) -> Result<ObjectModel, Error> {
    match context.vm.collector() {
        Some(Collector::Z) => zgc::model(context, &plain),
        _ => Ok(plain),
    }
}
