//! The memory of the whole process, as the page shows it.

use hookspot::analysis::footprint::Footprint;
use hookspot::recording::Recording;
use serde::Serialize;

use crate::cli::leaks::graphs::Owners;
use crate::cli::why::process::{headline, rows};

/// The chart has about so many points at most.
const POINTS: usize = 600;

#[derive(Default, Serialize)]
pub struct Process<'a> {
    /// These are of the last graph, if that has them.
    headline: Option<String>,
    resident_bytes: u64,
    rows: Vec<(String, u64)>,
    advice: &'a [String],
    notes: &'a [String],
    /// Whether it needs more than its headline to be understood, so that it is shown open.
    is_notable: bool,
    /// From the recording: times, and the bytes in all, of the heap, and of `malloc`.
    series: Vec<[u64; 4]>,
}

impl<'a> Process<'a> {
    pub fn new(recording: Option<&Recording>, graph: Option<&'a Owners>) -> Option<Self> {
        let readings = recording.into_iter().flat_map(Recording::processes);
        let points = readings.filter_map(|it| {
            Some([it.time_ms, it.resident_bytes, it.parts?.heap, it.parts?.malloc])
        });
        let points = Vec::from_iter(points);
        let groups = points.chunks(points.len().div_ceil(POINTS).max(1));
        let series =
            Vec::from_iter(groups.filter_map(|group| group.iter().copied().max_by_key(|it| it[1])));
        match graph.and_then(|it| Some((it.answer.process.as_ref()?, it.head.time_ms))) {
            Some((process, time_ms)) => Some(Self { series, ..Self::of(process, time_ms) }),
            None => (series.len() > 1).then(|| Self { series, ..Self::default() }),
        }
    }

    fn of(process: &'a Footprint, time_ms: u64) -> Self {
        Self {
            headline: Some(headline(process, time_ms)),
            resident_bytes: process.resident_bytes,
            rows: rows(process),
            advice: &process.advice,
            notes: &process.notes,
            is_notable: !process.is_ordinary(),
            series: Vec::new(),
        }
    }
}
