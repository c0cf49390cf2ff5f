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

mod claims;
mod ledger;
mod shapes;
mod traversal;

use super::Stop;
use super::catalog::Catalog;
use super::tally::Count;
use super::view::View;
use crate::hotspot::{Klass, Oop};
use crate::probes::Detail;

/// The heap that a traversal runs in.
pub trait Scene {
    /// Calls `visit` for each fixed object.
    fn each(&self, visit: &mut dyn FnMut(Oop) -> Result<(), Stop>) -> Result<(), Stop>;

    /// Where GC roots pointed.
    fn roots(&self) -> &[usize];

    /// The object at one of those addresses, if it is surely still there.
    fn root(&self, address: usize) -> Option<Oop>;

    /// Whether the object is in the census and stays in place. Any other may be moved by a young GC,
    /// and may be newer than the census.
    fn is_fixed(&self, address: usize) -> bool;

    /// What the census has of `klass` besides fixed objects.
    fn unfixed(&self, _klass: Klass) -> Count {
        Count::default()
    }

    /// Makes way for safepoints. Returns how many young GCs there have been since the census began.
    fn check(&self) -> Result<u64, Stop>;
}

/// Adds the references, and at [`Detail::Holders`] the holders, to the census in `catalog`. Returns
/// why they are approximate, if they are. On an error the census has neither.
pub fn add(
    catalog: &mut Catalog,
    view: &View,
    scene: &impl Scene,
    detail: Detail,
) -> Result<Option<&'static str>, Stop> {
    let mut traversal = traversal::Traversal::new(view, scene)?;
    let note = traversal.run()?;
    let (shapes, ledger) = traversal.finish();
    let check = || scene.check().map(drop);
    let (references, holders) =
        ledger.publish(&shapes, catalog, detail == Detail::Holders, check)?;
    (catalog.census.references, catalog.census.holders) = (Some(references), holders);
    Ok(note)
}
