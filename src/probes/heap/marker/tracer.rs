//! Marks what an object, a card, a class or a loader refers to. Each call takes a few microseconds at most.

use std::ops::Range;

use super::classes::{Classes, Kind};
use super::marks::{Marking, Task};
use crate::hotspot::{ObjectModel, Oop, Slot, Slots, StackChunks};
use crate::probes::heap::cards::{CARD, Cards};
use crate::probes::heap::census::Count;
use crate::probes::heap::live_set::{Handle, LiveSet};
use crate::probes::heap::stop::Stop;

/// The elements of an array that are read at once.
const SLICE: usize = 128;

pub struct Tracer<'a> {
    pub model: &'a ObjectModel,
    pub cards: &'a Cards,
    pub slots: &'a Slots,
    pub stack_chunks: Option<&'a StackChunks>,
    pub classes: Classes<'a>,
    pub marking: Marking<'a>,
    /// Whether a word of some stack chunk may be all that refers to an object.
    pub has_guessed: bool,
}

impl Tracer<'_> {
    /// Reads the next object of the queue. False if there is none.
    #[inline(always)]
    pub fn read_next(&mut self, live: &LiveSet) -> bool {
        let may_be_new = |task: &Task| !task.object.stays() && !live.is_paused();
        let Some(task) = self.marking.queue.next(may_be_new) else { return false };
        // A young GC may have moved it.
        let Some(object) = live.get(task.object) else { return true };
        let (objects, index) = (&self.model.objects, self.classes.of(object));
        let class = &mut self.classes.all[index];
        let (kind, size, first) =
            (class.kind, objects.size_by(object, class.sizing), task.first as usize);
        let mut read = 0..size as usize;
        if !task.object.stays() && first == 0 {
            class.young.add(Count { instances: 1, bytes: size });
        }
        if let Kind::References(header) = kind {
            let (waiting, next) = (self.marking.queue.waiting(), first + SLICE);
            let offset = |index: usize| usize::from(header) + index * objects.reference_size;
            self.elements(live, object, first..next);
            read.start = if first == 0 { 0 } else { offset(first) };
            if next < objects.length(object) {
                self.marking.queue.go_on_with(Task { first: next as u32, ..task }, waiting);
                read.end = offset(next);
            }
        } else {
            self.fields(live, (index, object));
        }
        if task.object.stays() && kind != Kind::Primitives {
            let start = object.address();
            self.cards.cover(start, start + read.start..start + read.end);
        }
        true
    }

    #[inline(always)]
    fn elements<'o>(&mut self, live: &'o LiveSet, array: Oop<'o>, indices: Range<usize>) {
        for target in self.model.objects.elements(array, indices).flatten() {
            self.marking.mark(live, target);
        }
    }

    /// For any object but an array of references, with the index of its class.
    #[inline(always)]
    fn fields<'o>(&mut self, live: &'o LiveSet, (index, object): (usize, Oop<'o>)) {
        let class = &self.classes.all[index];
        let (kind, fields) = (class.kind, class.fields.clone());
        self.some_fields(live, object, &fields);
        match kind {
            Kind::Mirror => self.statics(live, object),
            Kind::StackChunk => self.frames(live, object),
            _ => {}
        }
    }

    #[inline(always)]
    fn some_fields<'o>(&mut self, live: &'o LiveSet, object: Oop<'o>, fields: &Range<u32>) {
        for &offset in self.classes.offsets(fields) {
            // SAFETY: callers pass the reference fields of the object's class, or the static ones of the class
            // whose mirror it is.
            if let Some(target) = unsafe { self.model.objects.follow(object, offset as usize) } {
                self.marking.mark(live, target);
            }
        }
    }

    #[cold]
    fn statics<'o>(&mut self, live: &'o LiveSet, mirror: Oop<'o>) {
        // SAFETY: callers pass `Class` objects.
        if let Some(statics) = unsafe { self.classes.mirrored(mirror) }.map(|it| it.statics.clone())
        {
            self.some_fields(live, mirror, &statics);
        }
    }

    #[cold]
    fn frames<'o>(&mut self, live: &'o LiveSet, chunk: Oop<'o>) {
        let Some(chunks) = self.stack_chunks else { return };
        // SAFETY: it is a stack chunk. The collector keeps the places that it has a bit for up to date.
        unsafe {
            chunks.each(&self.model.objects, chunk, |_, address, is_sure| match is_sure {
                true => _ = self.marking.mark(live, Oop::new(address, chunk.no_gc())),
                false => self.has_guessed = true,
            })
        }
    }

    /// Reads again what the marked objects have in the old card at `card`. A field's card may be its header's.
    pub fn read_card(&mut self, live: &LiveSet, card: usize) {
        let mut starts = self.marking.starts_in(card);
        let starts = std::iter::from_fn(|| {
            let word = (starts != 0).then(|| starts.trailing_zeros() as usize)?;
            starts &= starts - 1;
            Some(card + 8 * word)
        });
        for address in self.cards.overlap(card).into_iter().chain(starts) {
            // SAFETY: only old objects have such a bit, or overlap a card.
            let Some(object) = live.get(unsafe { Handle::of_staying(address, live) }) else {
                return;
            };
            let index = self.classes.of(object);
            if let Kind::References(header) = self.classes.all[index].kind {
                let (first, size) =
                    (address + usize::from(header), self.model.objects.reference_size);
                let at = |address: usize| address.saturating_sub(first) / size;
                self.elements(live, object, at(card)..at(card + CARD));
            } else {
                self.fields(live, (index, object));
            }
        }
    }

    /// Marks what a class keeps alive, and returns whether it refers to a young object itself.
    pub fn read_class(&mut self, live: &LiveSet, index: usize) -> Result<bool, Stop> {
        let (model, klass, no_gc) = (self.model, self.classes.all[index].klass, live.no_gc()?);
        if let Some(parent) = model.klasses.ancestry(klass).nth(1) {
            self.classes.keep(parent, no_gc);
        }
        let mirror =
            model.klasses.loader_data(klass).and_then(|_| model.klasses.mirror(klass, no_gc));
        // It may have been read before its class was known to be alive.
        if let Some(mirror) = mirror.filter(|&it| self.marking.has(it)) {
            crate::arch::await_stores(|| {
                !live.is_paused() && !self.cards.old().contains(&mirror.address())
            });
            self.statics(live, mirror);
        }
        let targets = [mirror, model.klasses.loader(klass, no_gc), model.constants(klass, no_gc)];
        Ok(targets
            .into_iter()
            .flatten()
            .fold(false, |is_young, it| self.marking.mark(live, it) | is_young))
    }

    /// The slots of the handles of a loader's data.
    pub fn handles(&self, live: &LiveSet, index: usize, found: &mut Vec<Slot>) -> Result<(), Stop> {
        live.no_gc()?;
        // SAFETY: it is the data of a loaded class, and the live set keeps safepoints as they are.
        unsafe { self.slots.of_loader(self.classes.loaders[index], found) }
            .then_some(())
            .ok_or(Stop::NoMemory)
    }

    /// Marks what one of those has, and returns whether that is young.
    pub fn read_handle(&mut self, live: &LiveSet, slot: Slot) -> Result<bool, Stop> {
        // SAFETY: only a full GC frees a loader's handles, and each collection keeps them up to date.
        let target = unsafe { self.model.objects.follow_root(slot.address, live.no_gc()?) };
        Ok(target.is_some_and(|it| self.marking.mark(live, it)))
    }
}
