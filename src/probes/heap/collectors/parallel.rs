//! Parallel. The workers of its full GC share a walk of the mark bitmap.

use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::{Books, Collector};
use crate::hotspot::{Bitmap, Objects, Space, read};
use crate::probes::heap::marks::Marks;
use crate::probes::heap::tally::{Counts, Tally, Totals};
use crate::probes::heap::view::View;
use crate::probes::heap::{Stop, thread_time};
use crate::probes::{Context, Error, lock};

/// The bitmap words that a worker claims at once: 2 MB of heap.
const PIECE_WORDS: usize = 1 << 12;

struct Parallel {
    objects: Objects,
    bitmap: Bitmap,
    spaces: [Space; 4],
    /// Where the GC notes the end of the part of the old space that it does not compact.
    dense_prefix: usize,
    walk: Mutex<Walk>,
    finished: Condvar,
    totals: Totals,
}

#[derive(Default)]
struct Walk {
    /// Made by the first worker to arrive.
    marks: Option<Arc<Marks>>,
    pieces: Vec<Range<usize>>,
    walkers: usize,
    dense_prefix: usize,
    cpu: Duration,
    failure: Option<Stop>,
}

pub fn adapter(context: &Context, view: &View) -> Result<Box<dyn Collector>, Error> {
    let address = context.symbol("parallel-bitmap")?;
    // SAFETY: a static `ParMarkBitMap` has at least eight words, or other variables follow it.
    let words: [usize; 8] = unsafe { read(address) };
    let bitmap = Bitmap::recognise(&words, &view.objects, false)
        .ok_or_else(|| Error::Refused("Parallel's mark bitmap has an unknown layout".into()));
    Ok(Box::new(Parallel {
        objects: view.objects.clone(),
        // With -XX:-UseParallelOldGC there is none, and no worker will ask for it.
        bitmap: if words[..2] == [0; 2] { Bitmap { start: 0, shift: 0, bits: 0 } } else { bitmap? },
        spaces: Space::parallel(context.vm)?,
        dense_prefix: context.symbol("parallel-spaces")?
            + context.integer("parallel-dense-prefix")? as usize,
        walk: Mutex::default(),
        finished: Condvar::new(),
        totals: Totals::default(),
    }))
}

impl Parallel {
    /// Joins the walk, and starts it if this worker is the first. `None` if nothing is left to do.
    fn join(&self, is_whole: &dyn Fn() -> bool) -> Option<Arc<Marks>> {
        let walk = &mut *lock(&self.walk);
        if !is_whole() {
            return None;
        }
        let marks = walk.marks.get_or_insert_with(|| {
            let spans = self.spaces.map(|space| space.used());
            // SAFETY: a word of a static array.
            let prefix_end: usize = unsafe { read(self.dense_prefix) };
            if (spans[0].start..=spans[0].end).contains(&prefix_end) {
                walk.dense_prefix = prefix_end - spans[0].start;
            }
            // SAFETY: the whole bitmap is committed, marking is over, and every worker waits in
            // `count_marked` until the walk is too. Before a worker can miss that hook, `stand_down`
            // ends the walk.
            let marks = unsafe { Marks::new(self.bitmap, spans.into(), usize::BITS - 1) };
            walk.pieces = marks.pieces(PIECE_WORDS);
            Arc::new(marks)
        });
        (!walk.pieces.is_empty()).then(|| {
            walk.walkers += 1;
            marks.clone()
        })
    }

    fn count(&self, marks: &Marks) -> Result<(), Stop> {
        let mut tally = Tally::new()?;
        while let Some(piece) = { lock(&self.walk).pieces.pop() } {
            marks.count(piece, &self.objects, (&mut tally, &self.totals), &mut || Ok(()))?;
        }
        tally.flush(&self.objects, &self.totals);
        Ok(())
    }
}

/// A worker's share of the walk. When it is dropped, in a panic too, the worker waits for the rest.
struct Share<'a> {
    parallel: &'a Parallel,
    /// `None` for a worker that came too late to help.
    outcome: Option<Result<Duration, Stop>>,
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let mut walk = lock(&self.parallel.walk);
        if let Some(outcome) = self.outcome {
            walk.pieces.clear();
            walk.walkers -= 1;
            match outcome {
                Ok(cpu) => walk.cpu += cpu,
                Err(reason) => walk.failure = Some(reason),
            }
            self.parallel.finished.notify_all();
        }
        drop(self.parallel.finished.wait_while(walk, |walk| walk.walkers > 0));
    }
}

impl Collector for Parallel {
    fn start_full_gc(&self) {
        *lock(&self.walk) = Walk::default();
        *lock(&self.totals) = Counts::default();
    }

    fn count_marked(&self, is_whole: &dyn Fn() -> bool) {
        let mut share = Share { parallel: self, outcome: None };
        if let Some(marks) = self.join(is_whole) {
            share.outcome = Some(Err("a worker failed"));
            let start = thread_time();
            share.outcome = Some(self.count(&marks).map(|()| thread_time() - start));
        }
    }

    fn stand_down(&self) {
        lock(&self.walk).pieces.clear();
        drop(Share { parallel: self, outcome: None });
    }

    unsafe fn finish_full_gc(&self, _: &View, counts: &mut Counts) -> Result<Books, Stop> {
        let walk = std::mem::take(&mut *lock(&self.walk));
        counts.merge(&std::mem::take(&mut lock(&self.totals)));
        let used = self.spaces.iter().map(|space| space.used().len() as u64).sum();
        walk.failure
            .map_or(Ok(Books { used, dead_space: walk.dense_prefix as u64, cpu: walk.cpu }), Err)
    }
}
