//! Takes a graph for a client, and sends it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::census::{BEAT, PendingCensus};
use super::client::Client;
use super::protocol::{GraphRequest, Reply};
use crate::agent::advice::symbols_advice;
use crate::agent::faults::{Result, attempt, catch};
use crate::agent::process::Look;
use crate::agent::room::Watch;
use crate::agent::session::Session;
use crate::graph::{HashKey, Occasion};
use crate::probes::heap::{self, CensusRequest, CensusTaker, Chunk, GraphOrder, Pipe};
use crate::probes::{Context, Detail, Phase, Probe, Signal, lock};
use crate::recording::Occupancy;

/// How soon the end of a graph is noticed.
const POLL: Duration = Duration::from_millis(5);
const CANCELLED: &str = "no graph: it was cancelled, by `hookspot detach` or by the JVM's exit";

/// A heap probe that exists for one graph, and records nothing.
struct Visit(Box<dyn Probe>);

impl Visit {
    fn new(mut context: Context) -> Result<Self> {
        (context.detail, context.signal) = (Detail::Classes, Arc::new(Signal::default()));
        context.signal.close();
        let made = attempt(|| (heap::KIND.create)(&context));
        let mut visit = Self(made.map_err(|why| symbols_advice(context.vm).unwrap_or(why))?);
        attempt(|| visit.0.enable()).map(|()| visit)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        // A hook that cannot be taken out stays switched off.
        let _ = attempt(|| self.0.remove());
    }
}

/// Uses the session's heap probe if that is on, and otherwise leaves all as it was. The client must
/// have the turn.
pub(super) fn send(session: &Session, request: &GraphRequest, client: &Client) -> Result<()> {
    let context = session.context(Phase::Late)?;
    let order = attempt(|| GraphOrder::new(&context, request.names, Pipe::default()));
    let mut look = Look::new(context.vm, &context.table);
    let running = lock(&session.roster).census_taker();
    let visit = running.is_none().then(|| Visit::new(context)).transpose();
    session.vm.image.release_pages();
    let (visit, mut order) = (visit?, order?);
    (order.head.keys, order.head.strings) = (request.keys, request.strings);
    let key = request.hashes.then(HashKey::random).transpose();
    order.hash_key = key.map_err(|why| format!("there is no random key for hashes: {why}"))?;
    let taker = running
        .or_else(|| heap::census_taker(&*visit.as_ref()?.0))
        .ok_or("the heap probe is off")?;

    // The graph's own collection may shrink the heap, and has cleaners free native memory.
    let may_go_on = || {
        client
            .send(&Reply::Progress { stage: "reading the process's memory".into(), percent: None });
        client.wait(Duration::ZERO)
    };
    let process = catch(|| look.whole(may_go_on)).ok().flatten();
    if let Some(process) = process.clone().filter(|_| request.tells_process) {
        client.send(&Reply::Process(process.into()));
    }
    order.process = process.into();

    let allow_pause = request.allow_pause || session.options.allow_pause && taker.needs_pause();
    let wait = |time| {
        client.send(&Reply::Progress { stage: "waiting for a full GC".into(), percent: None });
        client.wait(time)
    };
    if taker.needs_pause() && !allow_pause && !taker.is_thrashing(&wait) {
        return Err(format!(
            "with the {} collector of this JVM a graph needs a full GC, which stops the program; add \
             --allow-pause to permit that",
            order.head.collector
        ));
    }
    let occasion = request.is_of_spike.then_some(Occasion::Spike);
    let mut order = order.allowing_pause(allow_pause).on(occasion);
    order.spike_above = request.is_of_spike.then_some(0).or(request.spike_above);
    let order = Arc::new(order);
    let watch = Watch::start(order.clone())?;
    let streamed = stream(taker, order, allow_pause, client);
    streamed.map_err(|why| watch.verdict().unwrap_or(why))
}

pub(super) fn await_surge(
    session: &Session,
    (after_ms, above): (u64, u64),
    millis: u16,
    client: &Client,
) -> Result<Option<Occupancy>> {
    let taker = lock(&session.roster).census_taker().ok_or("the heap probe is off")?;
    let deadline = Instant::now() + Duration::from_millis(millis.into());
    let is_sought = |it: &Occupancy| it.is_surging() && it.time_ms > after_ms && it.bytes > above;
    loop {
        let surge = taker.occupancy().filter(is_sought);
        if surge.is_some() || Instant::now() > deadline || !client.wait(4 * POLL) {
            return Ok(surge);
        }
    }
}

fn stream(
    taker: Arc<dyn CensusTaker>,
    order: Arc<GraphOrder>,
    allow_pause: bool,
    client: &Client,
) -> Result<()> {
    let (detail, graph) = (Some(Detail::Classes), Some(order.clone()));
    let (is_for_graph, is_awaited) = (true, true.into());
    let census_request =
        CensusRequest { detail, graph, graph_above: 0, is_for_graph, allow_pause, is_awaited };
    let pending = PendingCensus::start(taker, census_request)?;
    let (mut outcome, mut beat_at, mut is_whole) = (None, Instant::now(), false);
    loop {
        match order.pipe.receive(if outcome.is_none() { POLL } else { Duration::ZERO }) {
            Some(Chunk::Start(_)) => client.send(&Reply::Start),
            Some(Chunk::Bytes(bytes)) => client.send_bytes(&bytes),
            Some(Chunk::End) => is_whole = true,
            Some(Chunk::Abandoned) => {}
            None => match outcome {
                // The pipe was closed with the end of the graph in it.
                Some(Ok(())) if !is_whole => return Err(CANCELLED.into()),
                // Whatever the collection then made of it, that is not the reason.
                Some(Err(_)) if !client.wait(Duration::ZERO) => return Err(CANCELLED.into()),
                Some(outcome) => return outcome,
                None => outcome = pending.outcome(Duration::ZERO).map(|taken| taken.map(drop)),
            },
        }
        if beat_at.elapsed() > BEAT {
            beat_at = Instant::now();
            pending.report(client);
        }
        if !pending.census_request.is_awaited.load(SeqCst) || matches!(outcome, Some(Err(_))) {
            order.pipe.close();
        }
    }
}
