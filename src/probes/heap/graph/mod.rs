//! The object graph: each object of a live set with its references, streamed in bounded memory.

mod bridges;
mod labels;
mod layouts;
mod order;
mod output;
mod pipe;
mod writer;

use self::layouts::Layouts;
pub use self::order::GraphOrder;
use self::output::Output;
pub use self::pipe::{Chunk, Pipe};
use self::writer::{WRITING, Writer};
use super::live_set::{LiveSet, Stage};
use super::stop::Stop;
use crate::graph::{Head, Source};
use crate::hotspot::ObjectModel;
use crate::recording::{Census, GcKind};

/// Writes the graph of `live`, of which `census` has just been taken.
pub fn write(
    order: &GraphOrder,
    model: &ObjectModel,
    live: &mut LiveSet,
    census: &Census,
) -> Result<(), Stop> {
    live.roots().are_described.then_some(()).ok_or(Stop::Unprepared)?;
    let (summary, objects) = (&census.summary, &model.objects);
    let (instances, bytes) = census
        .classes
        .iter()
        .fold((0, 0), |sum, class| (sum.0 + class.instances, sum.1 + class.bytes));
    live.begin(Stage::Writing, instances * (WRITING + u64::from(!live.is_paused())))?;
    let (object_header, array_header) = objects.header_sizes();
    let head = Head {
        time_ms: summary.time_ms,
        source: if summary.kind == GcKind::Full { Source::FullGc } else { Source::ConcurrentCycle },
        alignment: 1 << objects.alignment_shift,
        reference_size: objects.reference_size as u32,
        object_header,
        array_header,
        heap_used: Some(summary.heap_used),
        heap_max: Some(summary.heap_max),
        ..order.head.clone()
    };
    let layouts = Layouts::new(model, order.stack_chunks.as_ref(), head.names);
    let mut writer = Writer::new(
        model,
        live,
        Output::new(&head, order.pipe.start(instances)?),
        layouts,
        instances,
    )?;
    let written = writer.run(live);

    let (encoder, bridges) = (&mut writer.output.encoder, &writer.bridges);
    let young = bytes.saturating_sub(encoder.totals().bytes);
    let notes = [
        summary.mismatch.as_ref().map(|why| format!("the graph is inexact: {why}")),
        (young > bytes / 1000)
            .then(|| format!("{young} bytes of live young objects are left out, since they move")),
        live.roots().are_incomplete.then(|| "there were too many roots to note them all".into()),
        writer.has_lost_roots.then(|| {
            "young objects in local variables moved, so no root reaches what only they keep".into()
        }),
        bridges
            .has_given_up
            .then(|| "the program made new objects faster than they could be followed".into()),
        (bridges.guessed_chunks > 0).then(|| {
            format!(
                "what the stacks of {} busy virtual threads refer to is a guess",
                bridges.guessed_chunks
            )
        }),
    ];
    notes.into_iter().flatten().for_each(|note| encoder.note(note));
    // Giving back the tables takes as long as the heap is large. The graph needs the live set no more.
    let mut finished = written;
    let _ = live.outside(|| finished = written.and_then(|()| writer.finish()));
    finished
}
