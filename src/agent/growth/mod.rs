//! Takes a graph when the live heap has grown, so that a leak has its owner named long before the heap is
//! full. This runs on the writer thread, which the collections wake, so an idle JVM costs nothing.

mod rule;

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use self::rule::Rule;
use super::faults::{self, Result};
use super::graphs::{Graphs, Purpose};
use super::threads;
use crate::probes::heap::{CensusRequest, CensusTaker, GraphOrder, Receipt, processors};

/// What the collector's own work in a requested cycle is taken to cost. Marking takes 25 to 90 ns an object.
const CYCLE_TIME: Duration = Duration::from_millis(10);
const MARKING_NANOS_AN_OBJECT: u64 = 50;
/// How long the end of the writer waits for a request that is under way.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Growth {
    start: Instant,
    /// Made once the heap's limit is known.
    rule: Option<Rule>,
    /// The newest census that the rule has been told of.
    census: Option<Receipt>,
    /// The request that is under way, and what tells of its end.
    request: Option<Request>,
}

type Request = (Arc<GraphOrder>, mpsc::Receiver<()>);

impl Drop for Growth {
    /// A detach should leave no thread in the JVM.
    fn drop(&mut self) {
        if let Some((_, end)) = &self.request {
            let _ = end.recv_timeout(PATIENCE);
        }
    }
}

impl Growth {
    pub fn new() -> Self {
        Self { start: Instant::now(), rule: None, census: None, request: None }
    }

    /// Takes note of the latest collections. If it `may_ask`, it has a cycle asked for when one is due.
    pub fn follow(&mut self, taker: Arc<dyn CensusTaker>, graphs: &mut Graphs, may_ask: bool) {
        // This comes first, so that the reading has the census of a request that has ended.
        let ended =
            self.request.take_if(|(_, end)| end.try_recv() != Err(mpsc::TryRecvError::Empty));
        let (now, heap) = (Instant::now(), taker.read_heap());
        let rule = self.rule.get_or_insert_with(|| {
            let rule = Rule::new(self.start, heap.limit, processors());
            if taker.has_cycles() { rule } else { rule.however_full() }
        });
        rule.note_rise(now, heap.rise);
        if let Some(floor) = heap.floor {
            rule.note_floor(now, floor);
        }
        if let Some(census) = heap.census
            && self.census.replace(census).is_none_or(|last| last.time_ms != census.time_ms)
        {
            rule.note_census(now, census.bytes);
        }
        if let Some((order, _)) = ended {
            // A graph that the disk had no room for counts too, since asking again would not help.
            rule.note_request(now, !order.is_open(), cost(self.census) + order.blocks.cpu());
            order.pipe.retire();
        }
        if may_ask
            && self.request.is_none()
            && let Some(bar) = rule.bar_if_due(now, heap.used)
            && !taker.needs_pause()
        {
            match ask(taker, graphs, bar) {
                Ok(request) => self.request = Some(request),
                Err(why) => {
                    rule.note_request(now, false, Duration::ZERO);
                    graphs.tell(Purpose::Growth, &why);
                }
            }
        }
    }
}

/// Asking joins the JVM and waits for the cycle, so it takes a thread of its own.
fn ask(taker: Arc<dyn CensusTaker>, graphs: &mut Graphs, bar: u64) -> Result<Request> {
    let (order, (sender, end)) = (graphs.order(Purpose::Growth)?, mpsc::channel());
    let census_request =
        CensusRequest { graph: Some(order.clone()), graph_above: bar, ..CensusRequest::default() };
    let thread = threads::spawn("hookspot-growth", move || {
        // The recording says why a cycle gave no census or no graph.
        let _ = taker.take(&census_request);
        drop(sender);
        faults::wake_writer();
    });
    thread.inspect_err(|_| order.pipe.close()).map(|_| (order, end))
}

/// What a request has cost, by its census. If it gave none, the one before is the best guess.
fn cost(census: Option<Receipt>) -> Duration {
    let marking = |objects| Duration::from_nanos(objects * MARKING_NANOS_AN_OBJECT);
    CYCLE_TIME + census.map_or(Duration::ZERO, |it| it.cpu + marking(it.objects))
}
