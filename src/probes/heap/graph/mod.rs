//! The object graph: each object of a live set with its references, streamed in bounded memory.

mod blocks;
mod classes;
mod digests;
mod frozen;
mod keys;
mod labels;
mod layouts;
mod native;
mod order;
mod output;
mod pipe;
mod revisit;
mod root_ids;
mod round;
mod scanner;
mod unmarked;
mod writer;

use self::classes::Classes;
use self::digests::Digests;
use self::keys::Keys;
use self::layouts::Layouts;
pub use self::order::{GraphOrder, stack_chunks};
use self::output::Output;
pub use self::pipe::{Chunk, Pipe, Start};
use self::root_ids::RootIds;
use self::scanner::{Scanner, WRITING};
use self::writer::Writer;
use super::live_set::LiveSet;
use super::pacer::Stage;
use super::stop::Stop;
use crate::graph::{Closing, Head, Sampled, Source};
use crate::hotspot::ObjectModel;
use crate::probes::lock;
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
    // A full GC that the JVM runs by itself is not lengthened to read contents, unless the user has allowed a pause.
    let may_read = order.allows_pause || !live.is_paused();
    let hash_key = order.hash_key.as_ref().filter(|_| may_read);
    let head = Head {
        time_ms: summary.time_ms,
        source: if summary.kind == GcKind::Full { Source::FullGc } else { Source::ConcurrentCycle },
        alignment: 1 << objects.alignment_shift,
        reference_size: objects.reference_size as u32,
        object_header,
        array_header,
        heap_used: Some(summary.heap_used),
        heap_max: Some(summary.heap_max),
        keeps_classes: order.keeps_classes[usize::from(summary.kind == GcKind::Full)],
        hashes: hash_key.is_some(),
        keys: order.head.keys && may_read,
        strings: order.head.strings && may_read,
        ..order.head.clone()
    };
    let longs = order.blocks.longs(bytes);
    let layouts = Layouts::new(model, order.stack_chunks.as_ref(), head.names, longs);
    let start = Start { time_ms: summary.time_ms, objects: instances, bytes };
    let mut output = Output::new(&head, order.pipe.start(start)?);
    lock(&order.process).iter().for_each(|process| output.encoder.process(process));
    let scanner = Scanner::new(model, live, (output, layouts))?;
    let classes = Classes::new(model, order.slots.as_ref());
    let roots = RootIds::new(live.roots(), order.spike_above.is_some_and(|it| bytes > it));
    let mut writer = Writer::new(scanner, classes, roots, instances);
    let digests = hash_key.map(|key| Digests::new(objects, key, census));
    let mut keys = Sampled::of(head.keys, head.strings).map(|of| Keys::new(model, of, instances));
    let written = writer.run(live, (keys.as_mut(), digests));

    let Scanner { output: Output { encoder, .. }, layouts, .. } = &mut writer.scanner;
    let has_guessed = layouts.has_guessed.get();
    let has_all_roots = writer.closing.has_all_roots && !has_guessed;
    let (census_bytes, census_accuracy) = (bytes, live.census_accuracy());
    encoder.closing(Closing { census_bytes, census_accuracy, has_all_roots, ..writer.closing });
    let notes = [
        summary.mismatch.as_ref().map(|why| format!("the graph is inexact: {why}")),
        live.roots().are_incomplete.then(|| "there were too many roots to note them all".into()),
        has_guessed.then(|| "what the stacks of some virtual threads refer to is a guess".into()),
    ];
    notes.into_iter().flatten().for_each(|note| encoder.note(note));
    // Giving back the tables takes as long as the heap is large. The graph needs the live set no more.
    let mut finished = written;
    let _ = live.outside(|| {
        finished = written.and_then(|()| {
            keys.into_iter().for_each(|keys| keys.write(&mut writer.scanner.output.encoder));
            crate::probes::native::write_samples(&mut writer.scanner.output.encoder);
            let Scanner { output, layouts, .. } = { writer }.scanner;
            order.blocks.hand_over(output.into_parts(), layouts.longs)
        })
    });
    finished
}
