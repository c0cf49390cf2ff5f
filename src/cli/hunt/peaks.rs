//! Waits for the heap to surge, so that a graph can be taken before the spike is over.

use std::time::{Duration, Instant};

use hookspot::agent::control::protocol::Request;
use hookspot::graph::GraphFile;
use hookspot::probes::now_ms;
use hookspot::recording::Occupancy;

use crate::cli::client::Client;

/// How long one request waits in the agent.
const WAIT: Duration = Duration::from_millis(400);
/// How many graphs a hunt may spend on spikes.
const ATTEMPTS: u32 = 5;
/// After one, the JVM is left alone for so many times as long as it took.
const REST: u32 = 2;

pub struct Lookout {
    attempts_left: u32,
    /// Only a later collection counts.
    after_ms: u64,
    /// The live bytes in the graph that is kept.
    caught: u64,
    /// A graph with more bytes than this has fallen into a spike. It is not known before the first.
    pub spike_above: Option<u64>,
}

impl Lookout {
    pub fn new() -> Self {
        Self { attempts_left: ATTEMPTS, after_ms: now_ms(), caught: 0, spike_above: None }
    }

    /// Waits for a moment, or until a surge that is well above the one that has been caught.
    pub fn wait(&mut self, client: &Client) -> Option<Occupancy> {
        let (start, millis) = (Instant::now(), WAIT.as_millis() as u16);
        let request =
            Request::AwaitSurge { after_ms: self.after_ms, above: self.caught / 2 * 3, millis };
        // An agent of an earlier release does not know the request.
        let surge = (self.attempts_left > 0).then(|| client.ask(&request).ok()).flatten().flatten();
        if surge.is_none() {
            std::thread::sleep((WAIT / 4).saturating_sub(start.elapsed()));
        }
        surge
    }

    /// Notes one of the hunt's ordinary graphs, and says whether that has fallen into a spike.
    pub fn is_in_spike(&mut self, GraphFile { head, end, .. }: &GraphFile) -> bool {
        let is_in_spike = self.spike_above.is_some_and(|it| end.bytes > it);
        let heap =
            Occupancy { heap_max: head.heap_max.unwrap_or(u64::MAX), ..Occupancy::default() };
        if !is_in_spike {
            self.spike_above = Some(end.bytes.saturating_add(heap.least_spike()));
        }
        is_in_spike
    }

    /// Notes an attempt that took `cost`, and says whether its graph of `bytes` is the one to keep.
    pub fn took_graph(&mut self, surge: Occupancy, bytes: Option<u64>, cost: Duration) -> bool {
        self.attempts_left -= 1;
        self.after_ms = now_ms() + (cost * REST).as_millis() as u64;
        let least = self.caught.max(surge.base_bytes().saturating_add(surge.least_spike() / 2));
        bytes.filter(|&bytes| bytes > least).inspect(|&bytes| self.caught = bytes).is_some()
    }
}
