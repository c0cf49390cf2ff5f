//! The metrics of holders, which come from a graph or are stored in an older recording.

use anyhow::Result;
use hookspot::analysis::filter::Filter;
use hookspot::analysis::names::family;
use hookspot::analysis::place::Place;
use hookspot::recording::{Census, Recording};

use crate::cli::metrics::{Sample, largest};

#[derive(Clone, Default)]
pub struct Holders {
    /// The time of the latest holders, and their sizes.
    sizes: Option<(u64, Vec<Sample>)>,
    /// The last time that holders were asked for, and whether they came and were exact.
    exact: Option<(u64, bool)>,
}

impl Holders {
    /// The `top` largest, counting only the classes that `filter` admits.
    pub fn of(census: &Census, filter: &Filter, top: usize) -> Self {
        let chosen = filter.choose(census);
        let sizes = census.holders.iter().flatten().map(|holder| {
            let place = Place::of(census, &holder.source);
            let held = holder.held.iter().filter(|held| chosen[held.class as usize]);
            let bytes = held.map(|held| held.bytes).sum();
            (Place { class: place.class.map(family), ..place }, (bytes, 0))
        });
        let sample = |(place, (bytes, _)): (Place<&str>, (u64, u64))| {
            Sample::new("holder_bytes", "Size of the objects charged to a field.", bytes as f64)
                .label("holder", &place.describe())
        };
        let time_ms = census.summary.time_ms;
        Self {
            sizes: Some((time_ms, largest(sizes, top).into_iter().map(sample).collect())),
            exact: Some((time_ms, census.summary.graph_note.is_none())),
        }
    }

    /// What the recording itself has.
    pub fn stored(recording: &Recording, filter: &Filter, top: usize) -> Result<Self> {
        let snapshots = recording.snapshots();
        let mut holders = match snapshots.iter().rfind(|snapshot| snapshot.has_holders) {
            Some(snapshot) => Self::of(&recording.census(snapshot)?, filter, top),
            None => Self::default(),
        };
        let asked = snapshots.iter().rfind(|it| it.has_holders || it.summary.graph_note.is_some());
        holders.exact = asked.map(|it| (it.summary.time_ms, it.summary.graph_note.is_none()));
        Ok(holders)
    }

    pub fn mark_missing(&mut self, time_ms: u64) {
        self.exact = Some((time_ms, false));
    }

    /// The samples of whichever is newer.
    pub fn samples(both: [&Self; 2], now_ms: u64) -> Vec<Sample> {
        let mut samples = Vec::new();
        if let Some((time_ms, sizes)) = both.iter().flat_map(|it| &it.sizes).max_by_key(|it| it.0) {
            let age = now_ms.saturating_sub(*time_ms) as f64 / 1e3;
            samples.push(Sample::new("holders_age_seconds", "The age of holder_bytes.", age));
            samples.extend_from_slice(sizes);
        }
        if let Some((_, is_exact)) = both.iter().flat_map(|it| it.exact).max_by_key(|it| it.0) {
            let help = "0 if the latest holders are approximate, or missing though asked for.";
            samples.push(Sample::new("holders_exact", help, is_exact.into()));
        }
        samples
    }
}
