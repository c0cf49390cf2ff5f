//! Parallel. The workers of its full GC share a walk of the mark bitmap.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::adapter::{Adapter, OwnCycle, Parts, weakly};
use super::full_gc::{FullGcs, Usage};
use super::own::OwnCycles;
use crate::hotspot::{Generations, Marks, NoGc, Objects, ParallelCompact, Piece, Scratch, Space};
use crate::patch::Action;
use crate::probes::actions::on_entry;
use crate::probes::collections::Event;
use crate::probes::heap::census::{ClassTable, Counts, Totals};
use crate::probes::heap::clock::thread_time;
use crate::probes::heap::stop::Stop;
use crate::probes::{Context, Error, lock};
use crate::table::HookRow;

/// The bitmap words that a worker claims at once: 2 MB of heap.
const PIECE_WORDS: usize = 1 << 12;

struct Parallel {
    full_gcs: FullGcs,
    objects: Objects,
    compact: ParallelCompact,
    spaces: [Space; 4],
    walk: Mutex<Walk>,
    finished: Condvar,
    totals: Totals,
    own: OwnCycles,
}

#[derive(Default)]
struct Walk {
    /// Made by the first worker to arrive.
    marks: Option<Arc<Marks>>,
    pieces: Vec<Piece>,
    walkers: usize,
    dense_prefix: usize,
    cpu: Duration,
    failure: Option<Stop>,
}

pub fn adapter(context: &Context, parts: Parts) -> Result<Arc<dyn Adapter>, Error> {
    let objects = &parts.model.objects;
    let dense_prefix =
        context.symbol("parallel-spaces")? + context.integer("parallel-dense-prefix")? as usize;
    // SAFETY: the rows name the bitmap, and that word of the old space's entry.
    let compact =
        unsafe { ParallelCompact::new(context.symbol("parallel-bitmap")?, dense_prefix, objects) }?;
    let spaces @ [old, eden, survivors, _] = Space::parallel(context.vm, parts.heap.address)?;
    Ok(Arc::new(Parallel {
        full_gcs: FullGcs::new(context, &parts)?,
        objects: objects.clone(),
        compact,
        spaces,
        own: OwnCycles::new(context, &parts, Generations { old, eden, survivors }),
        walk: Mutex::default(),
        finished: Condvar::new(),
        totals: Totals::default(),
    }))
}

impl Parallel {
    /// Called by each worker of a full GC, after marking and before it moves anything.
    fn count_marked(&self) {
        let mut share = Share { parallel: self, outcome: None };
        if let Some(marks) = self.join() {
            share.outcome = Some(Err(Stop::WorkerFailed));
            let start = thread_time();
            share.outcome = Some(self.count(&marks).map(|()| thread_time() - start));
        }
    }

    /// Joins the walk, and starts it if this worker is the first. `None` if nothing is left to do.
    fn join(&self) -> Option<Arc<Marks>> {
        let walk = &mut *lock(&self.walk);
        // Otherwise some worker may not come here.
        if !self.full_gcs.is_whole() {
            return None;
        }
        let marks = walk.marks.get_or_insert_with(|| {
            let spans = self.spaces.map(|space| space.used());
            let prefix_end = self.compact.dense_prefix_end();
            if (spans[0].start..=spans[0].end).contains(&prefix_end) {
                walk.dense_prefix = prefix_end - spans[0].start;
            }
            // SAFETY: the whole bitmap is committed, marking is over, and every worker waits in
            // `count_marked` until the walk is too. Before a worker can miss that hook, `stand_down`
            // ends the walk.
            let marks = unsafe { Marks::new(self.compact.bitmap, spans.into(), usize::BITS - 1) };
            walk.pieces = marks.pieces().flat_map(|piece| piece.cut(PIECE_WORDS)).collect();
            Arc::new(marks)
        });
        (!walk.pieces.is_empty()).then(|| {
            walk.walkers += 1;
            marks.clone()
        })
    }

    fn count(&self, marks: &Marks) -> Result<(), Stop> {
        let (mut table, mut scratch) = (ClassTable::new()?, Scratch::default());
        while let Some(piece) = { lock(&self.walk).pieces.pop() } {
            for batch in piece.batches() {
                // SAFETY: the pieces are of these marks, and no worker goes on before this one.
                let batch = unsafe { marks.batch(batch, NoGc::new(marks)) };
                table.add_batch(&self.objects, batch, (&mut scratch, &self.totals));
            }
        }
        table.flush(&self.objects, &self.totals);
        Ok(())
    }

    fn take_results(&self) -> (Walk, Counts) {
        (std::mem::take(&mut *lock(&self.walk)), std::mem::take(&mut *lock(&self.totals)))
    }

    fn finish(&self, counts: &mut Counts) -> Result<Usage, Stop> {
        let (walk, marked) = self.take_results();
        counts.merge(&marked);
        let used = self.spaces.iter().map(|space| space.used().len() as u64).sum();
        let usage = Usage {
            used,
            dead_space: walk.dense_prefix as u64,
            unusable: self.spaces[2].capacity(),
            cpu: walk.cpu,
        };
        walk.failure.map_or(Ok(usage), Err)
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

impl Adapter for Parallel {
    fn action(self: Arc<Self>, row: &HookRow) -> Result<Action, Error> {
        match &*row.action {
            "count-marked" => Ok(on_entry(weakly(&self, |parallel, _| parallel.count_marked()))),
            _ => self.full_gcs.action(row),
        }
    }

    fn follow(&self, event: Event) {
        match event {
            Event::FullStart(cause) => {
                self.take_results();
                self.full_gcs.start(cause);
            }
            // SAFETY: that is when and where this event comes.
            Event::FullEnd => unsafe { self.full_gcs.end(|counts, _| self.finish(counts)) },
            _ => self.own.follow(event),
        }
    }

    fn is_in_full_gc(&self) -> bool {
        self.full_gcs.is_whole()
    }

    fn stand_down(&self) {
        lock(&self.walk).pieces.clear();
        drop(Share { parallel: self, outcome: None });
    }

    fn release(&self) {
        self.full_gcs.release();
    }

    fn own_cycles(&self) -> Option<&dyn OwnCycle> {
        Some(&self.own)
    }
}
