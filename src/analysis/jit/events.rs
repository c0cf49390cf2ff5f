//! Reads batches of events, and keeps count of what is missing from them.

use serde::Serialize;

use super::filter::MethodFilter;
use crate::recording::{Batch, Compile, Entry, Error, MethodName, Recording, Tag, Transition};

/// An event of `compiles` or `inline-caches`.
pub trait Event: Sized {
    const TAG: Tag;
    const PROBE: &'static str;

    fn batch(entry: Entry) -> Option<Batch<Self>>;

    /// The indexes of the methods that it names.
    fn methods(&self) -> [Option<u32>; 2];
}

impl Event for Compile {
    const TAG: Tag = Tag::Compiles;
    const PROBE: &'static str = "compiles";

    fn batch(entry: Entry) -> Option<Batch<Self>> {
        if let Entry::Compiles(batch) = entry { Some(batch) } else { None }
    }

    fn methods(&self) -> [Option<u32>; 2] {
        [Some(self.method), None]
    }
}

impl Event for Transition {
    const TAG: Tag = Tag::Transitions;
    const PROBE: &'static str = "inline-caches";

    fn batch(entry: Entry) -> Option<Batch<Self>> {
        if let Entry::Transitions(batch) = entry { Some(batch) } else { None }
    }

    fn methods(&self) -> [Option<u32>; 2] {
        [Some(self.caller), self.callee.map(|callee| callee.0)]
    }
}

/// The events that a recording lacks, whichever methods they were of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Losses {
    /// In the JVM: the buffer was full, or the event could not be read.
    pub dropped: u64,
    /// From the file, to keep it within `max-size`.
    pub thinned: u64,
    /// Whether any more are missing because a hook was off.
    pub partial: bool,
}

impl Losses {
    /// In words for the user.
    pub fn notes(&self) -> Vec<String> {
        let Self { dropped, thinned, partial } = *self;
        let notes = [
            (dropped > 0).then(|| {
                format!(
                    "{dropped} events were dropped: the buffer was full, or they were unreadable"
                )
            }),
            (thinned > 0).then(|| {
                format!(
                    "{thinned} events are no longer in the recording; to keep more, raise {}",
                    crate::spelling::either("max-size", "SIZE")
                )
            }),
            partial.then(|| "a hook was off for a time, so events may be missing or wrong".into()),
        ];
        notes.into_iter().flatten().collect()
    }
}

/// A place in a recording, which may be read again when it has grown.
#[derive(Default)]
pub struct Cursor {
    pub losses: Losses,
    records: u64,
    events: u64,
}

impl Cursor {
    /// The batches after this place, with only the events that `filter` admits. An event passes if
    /// one of its methods is selected and none is excluded. Every index in them is valid.
    pub fn read<'a, E: Event>(
        &'a mut self,
        recording: &'a Recording,
        filter: &'a MethodFilter,
    ) -> impl Iterator<Item = Result<Batch<E>, Error>> + 'a {
        let entries = recording.entries_after(E::TAG, self.records);
        self.records = recording.written(E::TAG);
        entries.map(move |entry| {
            let mut batch = E::batch(entry?).ok_or(Error::Malformed)?;
            let indexes = |event: &E| event.methods().into_iter().flatten().map(|it| it as usize);
            if batch.events.iter().flat_map(indexes).any(|index| index >= batch.methods.len()) {
                return Err(Error::Malformed);
            }
            self.count(&batch);
            let judge = |method: &MethodName| (filter.selects(method), filter.excludes(method));
            let verdicts: Vec<_> = batch.methods.iter().map(judge).collect();
            batch.events.retain(|event| {
                indexes(event).any(|index| verdicts[index].0)
                    && !indexes(event).any(|index| verdicts[index].1)
            });
            Ok(batch)
        })
    }

    fn count<E>(&mut self, batch: &Batch<E>) {
        let losses = &mut self.losses;
        losses.thinned = losses.thinned.saturating_add(batch.earlier.saturating_sub(self.events));
        losses.dropped = losses.dropped.saturating_add(batch.dropped);
        losses.partial |= batch.partial;
        self.events =
            batch.earlier.saturating_add(batch.dropped).saturating_add(batch.events.len() as u64);
    }
}
