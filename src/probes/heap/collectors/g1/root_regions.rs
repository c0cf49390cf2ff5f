//! The root regions: what a cycle's first pause has copied. The cycle does not mark those objects,
//! but scans each of them once, and a hook counts them there.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use crate::hotspot::{G1Marker, ObjectModel, Regions, RootRegionList};
use crate::patch::Action;
use crate::probes::actions::around;
use crate::probes::heap::census::{Visited, Visits};
use crate::probes::heap::stop::Stop;
use crate::probes::{Context, Error, lock};
use crate::table::HookRow;

pub struct RootRegions {
    regions: Arc<Regions>,
    visits: &'static Visits,
    /// G1's own list of them, from JDK 13.
    list: Option<RootRegionList>,
    /// Before that, the size of the survivor regions as their scan begins.
    survivor_bytes: Arc<AtomicU64>,
    /// From JDK 22: for each region, whether it was old before the cycle's first pause.
    was_old: Option<Mutex<Vec<bool>>>,
}

/// What G1 says of one cycle's root regions.
pub struct Extent {
    /// From JDK 13.
    pub spans: Option<Vec<Range<usize>>>,
    /// Those of them that are retained regions.
    pub retained: Vec<Range<usize>>,
}

fn bytes(spans: &[Range<usize>]) -> u64 {
    spans.iter().map(|span| span.len() as u64).sum()
}

impl RootRegions {
    pub fn new(
        context: &Context,
        model: &ObjectModel,
        regions: &Arc<Regions>,
        marker: &G1Marker,
    ) -> Result<Self, Error> {
        static VISITS: OnceLock<Box<Visits>> = OnceLock::new();
        let visits = VISITS.get_or_init(|| {
            let regions = regions.clone();
            // Up to JDK 11 the first pause marks all that it does not copy to a survivor region, so
            // where the type is not published, anything that is asked about is in one.
            let in_survivor = move |address| {
                regions.get(regions.index_of(address)).is_some_and(|it| it.is_young != Some(false))
            };
            Visits::new(model, Some(Box::new(in_survivor)))
        });
        let retains = context.is_set("g1-retains-regions")?;
        let is_packed = context.is_set("g1-packs-root-region-list")?;
        Ok(Self {
            regions: regions.clone(),
            visits,
            list: marker.root_region_list(&model.objects, regions, is_packed),
            survivor_bytes: Arc::default(),
            was_old: retains.then(|| Mutex::new(vec![false; regions.count()])),
        })
    }

    pub fn count_action(&self, row: &HookRow) -> Result<Action, Error> {
        self.visits.action(row)
    }

    /// For one worker's whole share of the scan. The exit runs even if the probe has gone meanwhile,
    /// so no table is left behind.
    pub fn scan_action(&self) -> Action {
        let (regions, bytes, visits) =
            (self.regions.clone(), self.survivor_bytes.clone(), self.visits);
        // Where the figure is used, no young GC changes it before the scan is over.
        around(move |_| bytes.store(regions.survivor_bytes(), SeqCst), move |_| visits.leave())
    }

    /// At the start of a young GC that may start a cycle.
    pub fn before_first_pause(&self) {
        if let Some(was_old) = &self.was_old {
            for (index, was_old) in lock(was_old).iter_mut().enumerate() {
                *was_old = self.regions.get(index).is_some_and(|it| it.is_young == Some(false));
            }
        }
    }

    /// # Safety
    /// A cycle must be starting, and must not have begun its scan.
    pub unsafe fn start(&self) -> Extent {
        // SAFETY: the caller's contract, and the cycle before has finished.
        drop(unsafe { self.visits.take() });
        self.survivor_bytes.store(0, SeqCst);
        // SAFETY: from JDK 13 a cycle starts once its first pause has made the list.
        let spans = self.list.map(|list| Vec::from_iter(unsafe { list.spans() }));
        // The pause copies only to the end of an old region that is in use. So one that is listed
        // whole was left in place by an earlier pause, and is scanned with all that has died since.
        let is_retained = |start: usize| {
            let index = self.regions.index_of(start);
            self.was_old.as_ref().is_some_and(|was_old| lock(was_old).get(index) == Some(&true))
                && self.regions.get(index).is_some_and(|region| region.bottom == start)
        };
        let retained =
            spans.iter().flatten().filter(|span| is_retained(span.start)).cloned().collect();
        Extent { spans, retained }
    }

    pub fn has_list(&self) -> bool {
        self.list.is_some()
    }

    /// What the scan has counted, and why that cannot be trusted, if it cannot.
    ///
    /// # Safety
    /// The scan must be over.
    pub unsafe fn finish(&self, extent: &Extent) -> Result<(Visited, Option<String>), Stop> {
        // SAFETY: the caller's contract.
        let visited = unsafe { self.visits.take() }?;
        let seen = visited.counts.total().bytes + visited.padding;
        let (expected, agrees) =
            match (extent.spans.as_deref().map(bytes), self.survivor_bytes.load(SeqCst)) {
                (Some(exact), _) => (exact, seen == exact),
                (None, 0) => (0, true),
                // Only the last survivor region is not filled up.
                (None, whole) => (whole, seen + self.regions.size() as u64 > whole),
            };
        let doubt = if !agrees {
            Some(format!("{seen} bytes of survivors were seen, but the collector has {expected}"))
        } else if !extent.retained.is_empty() {
            Some(format!(
                "up to {} bytes may be dead objects, in regions that JNI pinned or that a young GC \
                 failed to empty",
                bytes(&extent.retained)
            ))
        } else {
            None
        };
        Ok((visited, doubt))
    }

    pub fn release(&self) {
        self.visits.discard_totals();
    }
}
