//! Adds `malloc`'s blocks, and all that points to them, to a graph that a thread has asked for.
//!
//! 1. That thread walks `malloc`'s heap before it asks for the collection.
//! 2. The collector's thread notes each `long` that may be an address, as it writes the objects. It then
//!    leaves the graph unfinished, so that no pause and no cycle waits for the rest.
//! 3. The asking thread walks the heap again, reads the pointers outside the Java heap, and ends the graph.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::freed::Before;
use super::index::Index;
use super::longs::{Filter, Longs};
use super::scan::Scan;
use crate::graph::{Encoder, Native};
use crate::hotspot::{CodeCache, Jvmti, Metaspace, StandIn, Vm};
use crate::probes::heap::clock::thread_time;
use crate::probes::heap::graph::pipe::{Chunk, Pipe, Sender};
use crate::probes::heap::stop::Stop;
use crate::probes::lock;
use crate::table::Table;

/// The time that cleaners get before the heap is walked again, and how often they get it.
const CLEANING_TIME: Duration = Duration::from_millis(150);
const MOST_WAITS: usize = 6;
/// With less than this to free, or freed in that time, they are not waited for.
const NOTABLE_BYTES: u64 = 1 << 20;

/// Where the two threads meet.
#[derive(Default)]
pub struct Blocks {
    /// The JVM, whose heap has no blocks in it.
    vm: Option<&'static Vm>,
    metaspace: Option<Metaspace>,
    state: Mutex<State>,
    cpu: Mutex<Duration>,
}

#[derive(Default)]
enum State {
    #[default]
    Unwanted,
    /// With the number of blocks.
    Wanted(Filter, u32),
    Unfinished(Box<(Encoder, Longs)>),
}

/// What the asking thread has seen before the collection, or why it has not.
pub struct FirstLook(Result<Before, String>);

impl Blocks {
    pub fn new(vm: &'static Vm, table: &Table) -> Self {
        Self { vm: Some(vm), metaspace: Metaspace::new(vm, table).ok(), ..Self::default() }
    }

    /// The processor time that the asking thread has spent on them.
    pub fn cpu(&self) -> Duration {
        *lock(&self.cpu)
    }

    /// The caller must [`finish`](Self::finish) once it no longer waits for a collection. With a
    /// `stand_in`, a thread joins the JVM to read what its cleaners have.
    pub fn begin(&self, pipe: &Pipe, stand_in: Option<Arc<StandIn>>) -> FirstLook {
        let start = thread_time();
        let index = Index::new(&self.foreign(), &|| pipe.is_closed());
        let filter = index.as_ref().map_or(Filter::default(), Filter::around);
        let blocks = index.as_ref().map_or(0, |it| it.blocks);
        let before = index.map(|index| {
            let is_wanted = move |word| filter.address(word) == Some(word);
            let cleanables =
                Jvmti::get().zip(stand_in).map(|(jvmti, it)| jvmti.cleanables(it, is_wanted));
            Before::new(index, cleanables.unwrap_or_default())
        });
        *lock(&self.state) = State::Wanted(filter, blocks);
        *lock(&self.cpu) += thread_time() - start;
        FirstLook(before)
    }

    /// Where the collector's thread is to note addresses, if anyone will finish the graph.
    pub fn longs(&self, live_bytes: u64) -> Option<Longs> {
        let State::Wanted(filter, blocks) = *lock(&self.state) else { return None };
        Some(Longs::new(filter, live_bytes, blocks))
    }

    /// Leaves the graph to the asking thread, or ends it if that has left.
    pub fn hand_over(
        &self,
        (encoder, sender): (Encoder, Sender),
        longs: Option<Longs>,
    ) -> Result<(), Stop> {
        let mut state = lock(&self.state);
        match (&*state, longs) {
            (State::Wanted(..), Some(longs)) => {
                sender.hold().map(|()| *state = State::Unfinished(Box::new((encoder, longs))))
            }
            _ => end(encoder, &sender),
        }
    }

    pub fn finish(&self, pipe: &Pipe, FirstLook(before): FirstLook) {
        let State::Unfinished(graph) = std::mem::take(&mut *lock(&self.state)) else { return };
        let ((mut encoder, longs), sender, start) = (*graph, pipe.resume(), thread_time());
        let native = before.and_then(|before| {
            let foreign = self.foreign();
            let index = after_cleaning(&before, &foreign, pipe)?;
            let freed = before.freed(&index);
            let scan = Scan::new(&index, (&mut encoder, &sender))?;
            Ok(Native { freed, ..scan.write(&before, longs, (&foreign, self.of_classes()))? })
        });
        encoder.native(
            &native.unwrap_or_else(|why| Native { refusal: Some(why), ..Native::default() }),
        );
        // The reader knows why, if it has closed the pipe.
        let _ = end(encoder, &sender);
        *lock(&self.cpu) += thread_time() - start;
    }

    /// What has no blocks in it.
    fn foreign(&self) -> Vec<Range<usize>> {
        self.vm
            .and_then(|vm| vm.reserved_heap().ok())
            .into_iter()
            .chain(self.of_classes())
            .collect()
    }

    /// Metaspace and the code cache.
    fn of_classes(&self) -> Vec<Range<usize>> {
        let code = self.vm.and_then(|vm| CodeCache::new(&vm.structs).ok());
        // SAFETY: a graph is asked for once the VM is up, and so has its code cache.
        let code = code.into_iter().flat_map(|code| unsafe { code.reserved() });
        code.chain(self.metaspace.as_ref().and_then(Metaspace::ranges).unwrap_or_default())
            .collect()
    }
}

/// Walks the heap, and again for as long as cleaners are at work on it.
fn after_cleaning(before: &Before, foreign: &[Range<usize>], pipe: &Pipe) -> Result<Index, String> {
    let (mut used, mut waits) = (before.index.resident_bytes, 0);
    loop {
        if waits > 0 || before.cleanable_bytes() >= NOTABLE_BYTES {
            std::thread::sleep(CLEANING_TIME);
        }
        let index = Index::new(foreign, &|| pipe.is_closed())?;
        waits += 1;
        if waits == MOST_WAITS || index.resident_bytes + NOTABLE_BYTES > used {
            return Ok(index);
        }
        used = index.resident_bytes;
    }
}

fn end(encoder: Encoder, sender: &Sender) -> Result<(), Stop> {
    sender.push(Chunk::Bytes(encoder.finish().or(Err(Stop::Unencodable))?))?;
    sender.push(Chunk::End)
}
