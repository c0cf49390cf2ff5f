//! A census that a client waits for.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::client::Client;
use super::protocol::Reply;
use crate::agent::faults::{Result, attempt};
use crate::agent::threads;
use crate::probes::heap::{CensusRequest, CensusTaker, NoCensus, Stop};

/// The time between two reports of progress.
pub(super) const BEAT: Duration = Duration::from_millis(200);

/// A census that is being taken on a thread of its own, since that may join the JVM for a while.
pub(super) struct PendingCensus {
    taker: Arc<dyn CensusTaker>,
    pub census_request: Arc<CensusRequest>,
    outcome: mpsc::Receiver<Result<u64>>,
}

impl PendingCensus {
    pub fn start(taker: Arc<dyn CensusTaker>, census_request: CensusRequest) -> Result<Self> {
        let ((sender, outcome), census_request) = (mpsc::channel(), Arc::new(census_request));
        let shared = (taker.clone(), census_request.clone());
        threads::spawn("hookspot-census", move || {
            let (taker, census_request) = shared;
            let _ = sender.send(attempt(|| {
                taker
                    .take(&census_request)
                    .map_err(|it| with_advice(&it, &census_request, taker.can_pause()))
            }));
        })?;
        Ok(Self { taker, census_request, outcome })
    }

    /// The census's time, if it is ready within `timeout`.
    pub fn outcome(&self, timeout: Duration) -> Option<Result<u64>> {
        match self.outcome.recv_timeout(timeout) {
            Err(mpsc::RecvTimeoutError::Timeout) => None,
            taken => Some(taken.map_err(|cause| cause.to_string()).flatten()),
        }
    }

    /// Tells the client how far it is, and notes whether the client still waits.
    pub fn report(&self, client: &Client) {
        let (stage, percent) = self.taker.progress();
        client.send(&Reply::Progress { stage: stage.into(), percent });
        self.census_request.is_awaited.store(client.wait(Duration::ZERO), SeqCst);
    }
}

/// Says why there is no census, and what to do next.
fn with_advice(error: &NoCensus, census_request: &CensusRequest, can_pause: bool) -> String {
    let NoCensus::Stopped(stop) = error else { return error.to_string() };
    let (what, instead) = match census_request.graph {
        Some(_) if census_request.is_for_graph => {
            ("no graph", "`hookspot why` also reads the dump of -XX:+HeapDumpOnOutOfMemoryError")
        }
        Some(_) => {
            ("no references or holders", "`hookspot list PID` shows the censuses that were taken")
        }
        None => (
            "no census",
            "each of the JVM's own collections of the whole heap gives one, which `hookspot histo PID` shows",
        ),
    };
    let advice = match stop {
        Stop::HeapFull => instead,
        Stop::SlowReader => "write it to a faster disk",
        _ if !stop.may_pass() => return format!("{what}: {stop}"),
        _ if census_request.allow_pause || !can_pause => {
            "try again when the JVM is less busy, or give it a larger heap"
        }
        _ => &format!(
            "try again when the JVM is less busy, or add --allow-pause to permit one full GC; {instead}"
        ),
    };
    format!("{what}: {stop}; {advice}")
}
