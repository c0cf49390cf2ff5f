//! The encoder, and the way from it to the pipe.

use std::time::{Duration, Instant};

use super::pipe::{Chunk, Sender};
use crate::graph::{Encoder, Head, Id};
use crate::probes::heap::live_set::LiveSet;
use crate::probes::heap::stop::Stop;

/// The bytes that are sent at once.
const CHUNK: usize = 256 << 10;
/// How long a graph may wait for its reader in all, besides as long as it has been at work. In a
/// pause the program waits too, and otherwise the cycle.
const PATIENCE: Duration = Duration::from_secs(2);
/// The time between two reviews of the heap while it waits.
const NAP: Duration = Duration::from_millis(2);

pub struct Output<'a> {
    pub encoder: Encoder,
    pipe: Sender<'a>,
    /// The logarithm of the alignment of objects.
    shift: u32,
    start: Instant,
    waited: Duration,
    /// Set in a pause that has a budget, which does not wait for the reader.
    pub is_hurried: bool,
    /// Whether the pipe had no room then.
    pub is_behind: bool,
}

impl<'a> Output<'a> {
    pub fn new(head: &Head, pipe: Sender<'a>) -> Self {
        let (encoder, shift) = (Encoder::new(head), head.alignment.ilog2());
        let (start, waited) = (Instant::now(), Duration::ZERO);
        Self { encoder, pipe, shift, start, waited, is_hurried: false, is_behind: false }
    }

    /// The id of the object of the live set at `address`.
    #[inline(always)]
    pub fn id(&self, address: usize) -> Id {
        (address >> self.shift) as Id
    }

    /// As [`LiveSet::make_way`], and passes on what has been written.
    #[inline(always)]
    pub fn make_way(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        if self.encoder.ready() >= CHUNK {
            self.send(live)?;
        }
        live.make_way()
    }

    #[cold]
    fn send(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        self.pipe.push(Chunk::Bytes(self.encoder.take().or(Err(Stop::Unencodable))?))?;
        let mut has_room = self.pipe.await_room(Duration::ZERO);
        self.is_behind = !has_room && self.is_hurried;
        while !has_room && !self.is_hurried {
            let before = Instant::now();
            live.outside(|| has_room = self.pipe.await_room(NAP))?;
            live.review()?;
            self.waited += before.elapsed();
            if self.waited > PATIENCE + self.start.elapsed().saturating_sub(self.waited) {
                return Err(Stop::SlowReader);
            }
        }
        Ok(())
    }

    pub fn into_parts(self) -> (Encoder, Sender<'a>) {
        (self.encoder, self.pipe)
    }
}
