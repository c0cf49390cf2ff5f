//! ZGC. Its marks are read when it is about to choose the pages to compact: it has unloaded classes
//! and cleared references by then, and has neither moved nor freed anything that it marked.

mod driver;
mod generational;
mod single;

use std::sync::Arc;

pub use driver::model;

use super::adapter::{Adapter, Parts, require_rows};
use crate::probes::{Context, Error};

/// Fails on a JVM that the tables have no rows for.
pub fn check(context: &Context) -> Result<(), Error> {
    require_rows(context, "z-prefix")
}

pub fn adapter(context: &Context, parts: Parts) -> Result<Arc<dyn Adapter>, Error> {
    match driver::has_generations(context)? {
        true => generational::adapter(context, parts),
        false => single::adapter(context, parts),
    }
}
