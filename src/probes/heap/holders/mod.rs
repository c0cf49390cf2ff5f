//! References between classes, and the fields that hold objects: one traversal finds both.
//!
//! Every live object is scanned once, and claimed once, by the first strong reference to reach it.
//! The JDK's collections, arrays and strings are *passages*: a claim goes on through them. All other
//! objects are *owners*: each is claimed, but its fields are holders of their own. So that the most
//! telling holder gets a shared object, claims start in this order:
//!
//! 1. the application's static fields;
//! 2. the fields of owners;
//! 3. the JDK's static fields;
//! 4. GC roots;
//! 5. whatever is left, which is charged to nobody.

mod ledger;
mod shapes;
mod traversal;
mod unclaimed;

pub use traversal::Caveat;
use traversal::Traversal;

use super::census::{Catalog, Counts};
use super::live_set::{LiveSet, Stage};
use super::stop::Stop;
use crate::hotspot::ObjectModel;
use crate::probes::Detail;

/// Adds the references, and at [`Detail::Holders`] the holders, to the census in `catalog`. That has
/// so many `objects`, of which the adapter counted `unfixed`. On an error the census has neither.
pub fn add(
    catalog: &mut Catalog,
    model: &ObjectModel,
    live: &mut LiveSet,
    (objects, unfixed): (u64, &Counts),
    detail: Detail,
) -> Result<Option<Caveat>, Stop> {
    live.begin(Stage::Following, objects)?;
    let mut traversal = Traversal::new(model, unfixed, live.epoch())?;
    let caveat = traversal.run(live);
    let (shapes, mut ledger, tables) = traversal.finish();
    // Giving these back takes as long as the heap is large.
    let released = live.outside(|| drop((tables, ledger.take_indexes())));
    let outcome = caveat.and_then(|caveat| {
        released?;
        let (references, holders) =
            ledger.publish(&shapes, catalog, detail == Detail::Holders, live)?;
        (catalog.census.references, catalog.census.holders) = (Some(references), holders);
        Ok(caveat)
    });
    // What is published needs the live set no more.
    let _ = live.outside(|| drop((shapes, ledger)));
    outcome
}
