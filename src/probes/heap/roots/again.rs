//! Reads the roots that a running program changes, in a pause of the agent's own.

use std::time::Instant;

use super::set::{Describer, RootSet};
use crate::hotspot::{Objects, RootPlaces, Slot, Slots};

/// Those of the threads and of the global handles. No thread is begun after the first time, and no slot
/// is read after the second. The set is then incomplete. Methods are named only `with_frames`.
///
/// # Safety
/// The caller must be the VM thread, in an operation of ours. `objects` must be those for roots.
pub unsafe fn read_again(
    objects: &Objects,
    (places, slots): (&RootPlaces, &Slots),
    (epoch, with_frames): (u32, bool),
    [threads_until, handles_until]: [Option<Instant>; 2],
) -> RootSet {
    let has_time = |until: Option<Instant>| until.is_none_or(|it| Instant::now() < it);
    let (mut found, mut is_whole) = (Vec::new(), true);
    // SAFETY: the caller's contract. A slot is read once the collector has updated its whole stack.
    unsafe {
        let survey = places.survey_some(with_frames, &mut |thread| {
            is_whole = is_whole && has_time(threads_until) && slots.of_thread(thread, &mut found);
            is_whole
        });
        if !survey.has_stored_roots() {
            is_whole &= has_time(handles_until) && slots.of_jni(&mut found);
        }
        let stored = survey.stored_roots();
        let mut describer = Describer::new(objects, Some(survey));
        let mut in_time = || {
            let has_time = has_time(handles_until);
            is_whole &= has_time;
            has_time
        };
        for &Slot { address, is_narrow } in found.chunks(64).take_while(|_| in_time()).flatten() {
            objects.address_in(address, is_narrow).inspect(|&it| describer.add(address, it));
        }
        stored.iter().take_while(|_| in_time()).for_each(|block| describer.add_stored(block));
        let set = describer.finish();
        RootSet {
            epoch,
            are_described: true,
            are_incomplete: set.are_incomplete || !is_whole,
            ..set
        }
    }
}
