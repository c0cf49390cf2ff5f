//! When a heap that is nearly full is worth another graph: once it has emptied and filled again, or has
//! grown further, and ever more seldom.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::probes::heap::{GraphOrder, IfFull, Rest};
use crate::recording::{Census, Entry, Resource};

/// A heap has grown further if it has gained one part in so many of its limit.
const STEPS_IN_LIMIT: u64 = 20;

pub struct FullHeap {
    pub percent: u8,
    pub order: Option<IfFull>,
    /// The time of an error whose graph has taken the order's place.
    error_ms: Option<u64>,
    /// The live bytes of the graph's census, once that has come.
    live: Option<u64>,
    has_changed: bool,
    rest: Rest,
}

impl FullHeap {
    pub fn new(percent: u8) -> Self {
        Self {
            percent,
            order: None,
            error_ms: None,
            live: None,
            has_changed: true,
            rest: Rest::default(),
        }
    }

    pub fn needs_order(&self) -> bool {
        self.has_changed && self.rest.is_over(Instant::now())
    }

    pub fn set_order(&mut self, graph: Arc<GraphOrder>) {
        self.order = Some(IfFull { graph, share: f64::from(self.percent) / 100.0 });
        (self.error_ms, self.live, self.has_changed) = (None, None, false);
    }

    pub fn note(&mut self, entry: &Entry) {
        let Some(IfFull { graph, .. }) = &self.order else { return };
        // The graph of a heap that has run out is that of its peak too.
        if let Entry::OutOfMemory(error) = entry
            && error.resource == Resource::Heap
            && error.graph_since_ms.is_some()
        {
            if graph.is_open() {
                graph.pipe.close();
            }
            (self.error_ms, self.live, self.has_changed) = (error.graph_since_ms, None, false);
        }
        let graph_ms = self.error_ms.or(graph.pipe.time_ms()).filter(|_| !graph.is_open());
        let Some(graph_ms) = graph_ms else { return };
        let has_emptied = |bytes: u64, live: u64| bytes < live / 4 * 3;
        match (entry, self.live) {
            (Entry::Census(Census { summary, classes, .. }), live)
                if summary.time_ms >= graph_ms =>
            {
                let bytes = classes.iter().map(|it| it.bytes).sum();
                if let Some(live) = live {
                    self.has_changed |= has_emptied(bytes, live)
                        || bytes > live + summary.heap_max / STEPS_IN_LIMIT;
                } else {
                    self.live = Some(bytes);
                    self.rest.begin(Instant::now(), Duration::from_nanos(summary.cpu_ns));
                }
            }
            (Entry::Occupancy(it), Some(live)) if it.time_ms > graph_ms => {
                self.has_changed |= has_emptied(it.bytes, live);
            }
            _ => {}
        }
    }
}
