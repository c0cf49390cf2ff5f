//! Carries out a request, on its client's thread.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::census::{BEAT, PendingCensus};
use super::client::Client;
use super::graph;
use super::guests::{self, Guest};
use super::inspect;
use super::protocol::{Reply, Request, Setup, Started, TraceReport, TraceRequest};
use super::turn::Turn;
use crate::agent::faults::attempt;
use crate::agent::lifecycle::{self, ControlChannel};
use crate::agent::session::{Session, probe_name};
use crate::agent::{Options, Result};
use crate::probes::heap::{CensusRequest, GraphOrder, Pipe};
use crate::probes::user::Trace;
use crate::probes::{Detail, Phase, lock};
use crate::table::Table;

/// How long a client waits for the disk.
const DISK_PATIENCE: Duration = Duration::from_secs(10);

pub fn answer(request: Request, client: &Client, channel: &dyn ControlChannel) -> Reply {
    match wait_in_line(&request, client) {
        Ok(_turn) => carry_out(request, client, channel),
        Err(why) => Reply::Failed(why),
    }
}

/// A session is looked up only after this, since it may end meanwhile.
fn wait_in_line(request: &Request, client: &Client) -> Result<Option<Turn>> {
    match request {
        Request::Graph(..) | Request::Snapshot { .. } => Turn::take(client).map(Some),
        Request::Switch { on: true, .. } | Request::Borrow { .. } | Request::Doctor(_) => {
            Turn::take_unless_probe_is_on(client)
        }
        _ => Ok(None),
    }
}

fn carry_out(request: Request, client: &Client, channel: &dyn ControlChannel) -> Reply {
    match (request, lifecycle::session()) {
        (Request::Start(setup), session) => {
            let is_adopted = session.is_some_and(|session| adopt(&session, &setup));
            let started = start(&setup, client, channel);
            // A guest may have been starting one meanwhile.
            let is_adopted =
                is_adopted | lifecycle::session().is_some_and(|session| adopt(&session, &setup));
            done(started.map(|it| Started { fresh: it.fresh || is_adopted, ..it }))
        }
        (Request::Stay(setup), _) => done(stay(&setup, client, channel)),
        (Request::Detach, _) => done(lifecycle::stop(channel)),
        (Request::Trace(setup, request), session) => done(
            session.map_or_else(|| prepare(&setup), Ok).and_then(|it| trace(&it, &request, client)),
        ),
        (Request::Graph(setup, request), session) => done(
            session
                .map_or_else(|| prepare(&setup), Ok)
                .and_then(|it| graph::send(&it, &request, client)),
        ),
        (Request::Doctor(setup), session) => {
            let session = session.map_or_else(|| prepare(&setup), Ok);
            done(session.and_then(|session| inspect::diagnose(&session, Phase::Late)))
        }
        (_, None) => Reply::NoSession,
        (Request::Status, Some(session)) => done(inspect::status(&session)),
        (Request::Hooks, Some(session)) => done(Ok(inspect::hooks(&session))),
        (Request::Switch { name, on }, Some(session)) => {
            guests::keep(&session, Some(&probe_name(&name)));
            done(session.switch(&name, on))
        }
        (Request::Borrow { probe }, Some(session)) => done(borrow(&session, &probe)),
        (Request::Flush, Some(session)) => done(flush(&session)),
        (Request::AwaitSurge { after_ms, above, millis }, Some(session)) => {
            done(graph::await_surge(&session, (after_ms, above), millis, client))
        }
        (Request::Snapshot { detail, allow_pause }, Some(session)) => {
            done(snapshot(&session, detail, allow_pause, client))
        }
    }
}

fn done(result: Result<impl Serialize>) -> Reply {
    let value = result.and_then(|value| serde_json::to_value(value).map_err(|it| it.to_string()));
    value.map_or_else(Reply::Failed, Reply::Done)
}

/// A session that is not started.
fn prepare(setup: &Setup) -> Result<Arc<Session>> {
    crate::spelling::use_flags(true);
    let no_file = |_: &Path| Err(std::io::Error::other("a client must read it itself"));
    let options = attempt(|| Options::parse_with(&setup.options, no_file))?;
    let name = options.table.as_deref().unwrap_or(Path::new("table")).display();
    let table = setup.table.as_ref().map(|text| attempt(|| Table::parse(&name.to_string(), text)));
    Session::new(options, table.transpose()?, Phase::Late)
}

/// Whoever asks for a session gets the one that was started for guests, if its options will do.
fn adopt(session: &Arc<Session>, setup: &Setup) -> bool {
    [String::new(), session.options.to_string()].contains(&setup.options)
        && guests::keep(session, None)
}

/// Gives whether the session has ended with the stay.
fn stay(setup: &Setup, client: &Client, channel: &dyn ControlChannel) -> Result<bool> {
    let guest = Guest::arrive();
    let started = start(setup, client, channel).map(|started| {
        let session = lifecycle::session();
        if let Some(session) = session.as_ref().filter(|_| started.fresh) {
            guests::lend(session, None);
        }
        let recorder = session.map(|session| session.recorder.clone()).unwrap_or_default();
        recorder.hunts.fetch_add(1, Relaxed);
        recorder.signal.wake();
        client.send(&done(Ok(started)));
        while client.wait(Duration::from_secs(3600)) {}
        recorder.hunts.fetch_sub(1, Relaxed);
    });
    started.and(guest.leave(client))
}

fn borrow(session: &Arc<Session>, probe: &str) -> Result<()> {
    let was_on = lock(&session.roster).find(probe).map(|member| member.on);
    if !was_on.ok_or("there is no such probe")? {
        session.switch(probe, true)?;
        guests::lend(session, Some(probe));
    }
    Ok(())
}

fn start(setup: &Setup, client: &Client, channel: &dyn ControlChannel) -> Result<Started> {
    let _turn = Turn::take_unless_probe_is_on(client)?;
    let failures = lifecycle::start(channel, || prepare(setup))?;
    let session = lifecycle::session().ok_or("the agent was detached meanwhile")?;
    let status = inspect::status(&session)?;
    Ok(Started { fresh: failures.is_some(), failures: failures.unwrap_or_default(), status })
}

fn flush(session: &Session) -> Result<String> {
    session.recorder.check_file();
    // After a time-out the file still has all that came before.
    session.recorder.flush(DISK_PATIENCE);
    let progress = session.recorder.progress();
    let none = || "it records nothing, as no probe is on; `hookspot status` says why".into();
    let path = progress.path.ok_or_else(|| progress.failure.unwrap_or_else(none))?;
    Ok(path.display().to_string())
}

fn snapshot(
    session: &Session,
    detail: Option<Detail>,
    allow_pause: bool,
    client: &Client,
) -> Result<u64> {
    let taker = lock(&session.roster).census_taker();
    let taker = taker.ok_or("the heap probe is off; `hookspot enable PID heap` turns it on")?;
    let needs_graph = detail.unwrap_or(session.options.detail).needs_graph();
    let graph = needs_graph.then(|| order_graph(session, allow_pause)).transpose()?;
    let allow_pause = allow_pause || session.options.allow_pause && taker.needs_pause();
    let is_awaited = true.into();
    let census_request = CensusRequest {
        detail,
        graph: graph.clone(),
        allow_pause,
        is_awaited,
        ..CensusRequest::default()
    };
    // Even without its client this thread stays, so that the limit on clients limits censuses too.
    let taken = PendingCensus::start(taker, census_request).and_then(|pending| {
        loop {
            match pending.outcome(BEAT) {
                Some(taken) => break taken,
                None => pending.report(client),
            }
        }
    });
    graph.inspect(|graph| graph.pipe.retire());
    let time_ms = taken?;
    session.recorder.flush(DISK_PATIENCE);
    let progress = session.recorder.progress();
    let written = progress.censuses.iter().rev().find(|(_, time)| *time == time_ms);
    written.map(|(number, _)| *number).ok_or_else(|| {
        progress.failure.unwrap_or("the census was taken, but is not yet on the disk".into())
    })
}

/// An order for a graph that is to be kept beside the recording.
fn order_graph(session: &Session, allow_pause: bool) -> Result<Arc<GraphOrder>> {
    let context = session.context(Phase::Late)?;
    let order = attempt(|| GraphOrder::new(&context, false, Pipe::waking(context.signal.clone())));
    session.vm.image.release_pages();
    let order = Arc::new(order?.allowing_pause(allow_pause));
    session.recorder.keep_graph(order.clone());
    Ok(order)
}

fn trace(session: &Session, request: &TraceRequest, client: &Client) -> Result<TraceReport> {
    let context = session.context(Phase::Late)?;
    let trace = attempt(|| Trace::start(&context, request));
    session.vm.image.release_pages();
    let (trace, start) = (trace?, Instant::now());
    loop {
        let done = start.elapsed().as_millis() * 100 / request.duration.as_millis().max(1);
        client
            .send(&Reply::Progress { stage: "tracing".into(), percent: Some(done.min(100) as u8) });
        let left = request.duration.saturating_sub(start.elapsed());
        if left.is_zero() || !client.wait(left.min(BEAT)) {
            return attempt(|| trace.finish());
        }
    }
}
