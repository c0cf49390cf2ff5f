//! Writes a graph as a stream of bytes, in bounded memory and with no I/O.

use std::{io, mem};

use serde::Serialize;

use super::blocks::{Address, Block, Lists, Native, Pointer};
use super::digest::Digest;
use super::keys::{Key, Sampled};
use super::layout::{MAGIC, VERSION, distance, limits, tag, token};
use super::model::{
    BRIDGE, Class, ClassId, Closing, End, Head, Id, Label, Link, Location, LocationId, Part,
    Reading, Root, Sample, Sampling, Shape, Stack, StackId, Thread, UNMARKED,
};
use super::native_sample::NativeSample;
use super::revisions::Value;
use crate::recording::{Process, frame, varint};

/// A frame is closed when its payload reaches this size.
const FRAME_BYTES: usize = 128 << 10;
/// More than the head of an object and one reference can take.
const SLACK: usize = 64;

/// Takes the parts of a graph in any order, but for a shape before the objects that have it.
///
/// Call [`take`](Self::take) whenever [`ready`](Self::ready) is large enough, even between two
/// references of an array, and append what it returns to the file.
pub struct Encoder {
    output: Output,
    /// The logarithm of the alignment.
    shift: u32,
    shapes: Vec<Shape>,
    /// The open payloads of the frames that list records, by tag.
    lists: [Vec<u8>; tag::UNKNOWN as usize],
    locations: LocationId,
    stacks: StackId,
    objects: Vec<u8>,
    /// The tag that `objects` will get.
    objects_tag: u8,
    /// The id just past the last object.
    next_id: Id,
    open: Open,
    last_link: Link,
    /// The holder of the last part in the open frame of each [`Reading`].
    last_holders: [Id; 2],
    native: Lists,
    /// The object of the last digest in the open frame.
    last_digested: Id,
    totals: End,
}

/// The object whose references are being written.
#[derive(Default)]
struct Open {
    /// What references are measured from: the object, or in an array the element before.
    base: Id,
    is_array: bool,
    next_slot: u32,
    slots: u32,
}

/// Whole frames that wait to be taken.
struct Output {
    bytes: Vec<u8>,
    frames: u64,
    error: Option<io::Error>,
}

const NO_LINK: Link = Link { from: 0, slot: 0, to: 0 };

impl Encoder {
    pub fn new(head: &Head) -> Self {
        let bytes = [MAGIC.as_slice(), &VERSION.to_le_bytes()].concat();
        let mut output = Output { bytes, frames: 0, error: None };
        output.json(tag::HEAD, head);
        Self {
            output,
            shift: head.alignment.max(1).ilog2(),
            shapes: Vec::new(),
            lists: Default::default(),
            locations: 0,
            stacks: 0,
            objects: Vec::with_capacity(FRAME_BYTES + SLACK),
            objects_tag: tag::OBJECTS,
            next_id: 0,
            open: Open::default(),
            last_link: NO_LINK,
            last_holders: [0; 2],
            native: Lists::default(),
            last_digested: 0,
            totals: End::default(),
        }
    }

    /// Numbers a class. One with no instances needs a shape too, and any will do.
    pub fn shape(&mut self, shape: Shape) -> ClassId {
        self.shapes.push(shape);
        self.record(tag::SHAPES, &shape);
        self.shapes.len() as ClassId - 1
    }

    /// Describes a class, before or after its objects.
    pub fn class(&mut self, id: ClassId, class: &Class) {
        self.record(tag::CLASSES, &(id, class));
    }

    /// Starts an object or a bridge. Any order works; rising ids take the least room.
    ///
    /// `extent` is the length of an array, or the bytes of a mirror or a stack chunk. It is ignored
    /// for other objects.
    #[inline]
    pub fn object(&mut self, id: Id, class: ClassId, extent: u64) {
        self.close_object();
        if self.objects.len() >= FRAME_BYTES || self.objects_tag == tag::MORE_OBJECTS {
            self.flush_objects(tag::OBJECTS);
            self.next_id = 0;
        }
        let Some(&shape) = self.shapes.get(class as usize) else {
            return self.output.fail("an object has a class with no shape");
        };
        let has_gap = id != self.next_id;
        varint::put(&mut self.objects, u64::from(class) << 1 | u64::from(has_gap));
        if has_gap {
            varint::put(&mut self.objects, distance(self.next_id, id));
        }
        if !matches!(shape, Shape::Instance { .. }) {
            varint::put(&mut self.objects, extent);
        }
        let (size, slots) = shape.measure(extent);
        if id < BRIDGE {
            let units = (size + (1 << self.shift) - 1) >> self.shift;
            self.next_id = id + units;
            self.totals.objects += 1;
            self.totals.unmarked += u64::from(id >= UNMARKED);
            self.totals.bytes += units << self.shift;
        } else {
            self.next_id = id.wrapping_add(1);
            self.totals.bridges += 1;
        }
        self.open = Open { base: id, is_array: shape.is_array(), next_slot: 0, slots };
    }

    /// Gives a slot of the last object its value. Slots must rise; those left out are null.
    #[inline]
    pub fn reference(&mut self, slot: u32, to: Id) {
        if to == 0 {
            return;
        }
        if slot < self.open.next_slot || slot >= self.open.slots {
            return self.output.fail("a reference is out of order, or past its object's slots");
        }
        if self.objects.len() >= FRAME_BYTES {
            self.flush_objects(tag::MORE_OBJECTS);
        }
        let Some(code) = distance(self.open.base, to).checked_add(token::REFERENCE) else {
            return self.output.fail("a reference is not an id");
        };
        match slot - self.open.next_slot {
            0 => {}
            1 => self.objects.push(token::NULL as u8),
            nulls => {
                self.objects.push(token::NULLS as u8);
                varint::put(&mut self.objects, nulls.into());
            }
        }
        varint::put(&mut self.objects, code);
        if self.open.is_array {
            self.open.base = to;
        }
        self.open.next_slot = slot + 1;
        self.totals.references += 1;
    }

    /// Gives any object one more reference.
    pub fn link(&mut self, from: Id, slot: u32, to: Id) {
        let last = mem::replace(&mut self.last_link, Link { from, slot, to });
        let list = &mut self.lists[usize::from(tag::LINKS)];
        varint::put(list, distance(last.from, from));
        varint::put(list, distance(last.slot.into(), slot.into()));
        varint::put(list, distance(last.to, to));
        self.totals.links += 1;
        if list.len() >= FRAME_BYTES {
            self.flush_list(tag::LINKS);
            self.last_link = NO_LINK;
        }
    }

    /// Writes a part of any object again. `values` must rise by their slots; those left out are null.
    pub fn part(&mut self, reading: Reading, part: Part, values: &[Value]) {
        let tag = if reading == Reading::Revision { tag::REVISIONS } else { tag::AFTERMATH };
        let last = mem::replace(&mut self.last_holders[reading as usize], part.holder);
        let list = &mut self.lists[usize::from(tag)];
        let count = values.len() as u64;
        for number in [distance(last, part.holder), part.first.into(), part.slots.into(), count] {
            varint::put(list, number);
        }
        let (mut next, mut base) = (part.first, part.holder);
        for &Value { slot, to } in values {
            if slot < next || !part.has(slot) {
                return self.output.fail("a reference is out of order, or past its object's slots");
            }
            varint::put(list, (slot - next).into());
            varint::put(list, distance(base, to));
            (next, base) = (slot.saturating_add(1), to);
        }
        self.totals.parts += 1;
        self.totals.values += count;
        if list.len() >= FRAME_BYTES {
            self.flush_list(tag);
            self.last_holders[reading as usize] = 0;
        }
    }

    #[inline]
    pub fn digest(&mut self, digest: Digest) {
        let list = &mut self.lists[usize::from(tag::DIGESTS)];
        digest.encode(mem::replace(&mut self.last_digested, digest.object), list);
        if list.len() >= FRAME_BYTES {
            self.flush_list(tag::DIGESTS);
            self.last_digested = 0;
        }
    }

    pub fn closing(&mut self, closing: Closing) {
        self.totals.closing = Some(closing);
    }

    pub fn root(&mut self, root: &Root) {
        self.record(tag::ROOTS, root);
    }

    pub fn thread(&mut self, thread: &Thread) {
        self.record(tag::THREADS, thread);
    }

    pub fn label(&mut self, label: &Label) {
        self.record(tag::LABELS, label);
    }

    /// Writes the whole sample, and has every reader say that it is there.
    pub fn keys(&mut self, of: Sampled, keys: &[Key]) {
        keys.iter().for_each(|key| self.record(tag::KEYS, key));
        let what = if of == Sampled::Keys { "the keys of maps" } else { "strings" };
        self.note(format!("this graph has contents of objects: a sample of {what}"));
    }

    /// Says that allocations were sampled, and how.
    pub fn sampling(&mut self, sampling: Sampling) {
        self.totals.sampling = Some(sampling);
    }

    /// Numbers a place in the program.
    pub fn location(&mut self, location: &Location) -> LocationId {
        self.record(tag::LOCATIONS, location);
        self.locations += 1;
        self.locations - 1
    }

    /// Numbers a stack of locations that have their numbers.
    pub fn stack(&mut self, stack: &Stack) -> StackId {
        if stack.frames.len() > limits::STACK_DEPTH
            || stack.frames.iter().any(|&frame| frame >= self.locations)
        {
            self.output.fail("a stack is too deep, or has a frame with no location");
        }
        self.record(tag::STACKS, stack);
        self.stacks += 1;
        self.stacks - 1
    }

    pub fn sample(&mut self, sample: &Sample) {
        if sample.stack >= self.stacks {
            self.output.fail("a sample has no stack");
        }
        self.record(tag::SAMPLES, sample);
    }

    /// Says how allocations outside the heap were sampled, and which samples are left.
    pub fn native_samples(&mut self, sampling: Sampling, samples: &[NativeSample]) {
        self.totals.native_sampling = Some(sampling);
        if samples.iter().any(|sample| sample.stack >= self.stacks) {
            self.output.fail("a sample has no stack");
        }
        samples.iter().for_each(|sample| self.record(tag::NATIVE_SAMPLES, sample));
    }

    /// Says what the memory of the whole process consisted of.
    pub fn process(&mut self, process: &Process) {
        self.output.json(tag::PROCESS, process);
    }

    /// Numbers a native block.
    pub fn block(&mut self, block: Block) {
        self.native.block(block).inspect(|(tag, payload)| self.output.frame(*tag, payload));
    }

    pub fn pointer(&mut self, pointer: Pointer) {
        self.native.pointer(pointer).inspect(|(tag, payload)| self.output.frame(*tag, payload));
    }

    pub fn address(&mut self, address: Address) {
        self.native.address(address).inspect(|(tag, payload)| self.output.frame(*tag, payload));
    }

    /// Ends those three lists, which count only with this.
    pub fn native(&mut self, native: &Native) {
        self.native.rest().iter().for_each(|(tag, payload)| self.output.frame(*tag, payload));
        self.output.json(tag::NATIVE, native);
    }

    /// Adds a sentence that whoever reads the graph will be shown.
    pub fn note(&mut self, note: impl Into<String>) {
        self.totals.notes.push(note.into());
    }

    /// What has been written so far.
    pub fn totals(&self) -> &End {
        &self.totals
    }

    /// How many bytes [`take`](Self::take) would return.
    #[inline]
    pub fn ready(&self) -> usize {
        self.output.bytes.len()
    }

    /// The next bytes of the file. After an error the graph is lost.
    pub fn take(&mut self) -> io::Result<Vec<u8>> {
        match &self.output.error {
            Some(error) => Err(io::Error::new(error.kind(), error.to_string())),
            None => Ok(mem::take(&mut self.output.bytes)),
        }
    }

    /// The last bytes of the file.
    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        self.close_object();
        self.flush_objects(tag::OBJECTS);
        (0..tag::UNKNOWN).for_each(|tag| self.flush_list(tag));
        self.totals.frames = self.output.frames;
        self.output.json(tag::END, &self.totals);
        self.take()
    }

    #[inline]
    fn close_object(&mut self) {
        if self.open.next_slot < mem::take(&mut self.open.slots) {
            self.objects.push(token::REST as u8);
        }
    }

    #[cold]
    fn flush_objects(&mut self, next_tag: u8) {
        self.flush_list(tag::SHAPES);
        self.output.frame(mem::replace(&mut self.objects_tag, next_tag), &self.objects);
        self.objects.clear();
    }

    fn record(&mut self, tag: u8, record: &impl Serialize) {
        let list = &mut self.lists[usize::from(tag)];
        if postcard::to_io(record, &mut *list).is_err() {
            self.output.fail("a record cannot be encoded");
        }
        if list.len() >= FRAME_BYTES {
            self.flush_list(tag);
        }
    }

    fn flush_list(&mut self, tag: u8) {
        let list = &mut self.lists[usize::from(tag)];
        self.output.frame(tag, list);
        list.clear();
    }
}

impl Output {
    fn frame(&mut self, tag: u8, payload: &[u8]) {
        if !payload.is_empty() && self.error.is_none() {
            self.error = frame::put(&mut self.bytes, tag, payload).err();
            self.frames += 1;
        }
    }

    fn json(&mut self, tag: u8, value: &impl Serialize) {
        match serde_json::to_vec(value) {
            Ok(json) => self.frame(tag, &json),
            Err(_) => self.fail("a record cannot be encoded"),
        }
    }

    #[cold]
    fn fail(&mut self, why: &'static str) {
        self.error.get_or_insert_with(|| io::Error::other(why));
    }
}
