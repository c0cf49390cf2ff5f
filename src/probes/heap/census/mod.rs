//! The census: instances and bytes for each class.

mod counts;
mod names;
mod table;
mod visits;

pub use counts::{Count, Counts};
pub use names::name;
pub use table::{ClassTable, Totals, spread};
pub use visits::{Visited, Visits};

use super::live_set::LiveSet;
use super::stop::Stop;
use crate::hotspot::{Objects, Scratch};
use crate::probes::lock;

/// Counts the objects of `live` that its adapter has not.
pub fn count(objects: &Objects, live: &mut LiveSet) -> Result<Counts, Stop> {
    let (mut table, mut scratch, totals) = (None, Scratch::default(), Totals::default());
    let lost = live.each_uncounted(|batch| {
        if let Ok(table) = table.get_or_insert_with(ClassTable::new) {
            table.add_batch(objects, batch, (&mut scratch, &totals));
        }
    })?;
    table.transpose()?.iter_mut().for_each(|table| table.flush(objects, &totals));
    let mut counts = std::mem::take(&mut *lock(&totals));
    lost.iter().for_each(|it| counts.add(it.klass, Count { instances: 1, bytes: it.bytes }));
    Ok(counts)
}
