//! Opens a graph file: its tables are read at once, its objects, links and revisions on demand.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::de::DeserializeOwned;

use super::blocks::{self, Address, Block, Native, Pointer};
use super::digest::Digest;
use super::error::Error;
use super::keys::Key;
use super::layout::{MAGIC, START, VERSION, at_distance, limits, tag};
use super::model::{
    Class, ClassId, End, Head, Label, Link, Location, Reading, Root, Sample, Shape, Stack, StackId,
    Thread,
};
use super::native_sample::NativeSample;
use super::objects::{Objects, number};
use super::revisions::Revisions;
use crate::recording::Process;
use crate::recording::frame::{self, OVERHEAD};
use crate::recording::varint::Input;

/// Every [`ClassId`] in an open file is an index into `shapes` and `classes`. An [`Id`](super::Id)
/// may be that of no object, and superclasses may form a cycle. Every sample's stack is in `stacks`,
/// and every frame of a stack in `locations`.
pub struct GraphFile {
    pub head: Head,
    pub end: End,
    pub shapes: Vec<Shape>,
    pub classes: Vec<Class>,
    pub roots: Vec<Root>,
    pub threads: Vec<Thread>,
    pub labels: Vec<Label>,
    pub keys: Vec<Key>,
    pub locations: Vec<Location>,
    pub stacks: Vec<Stack>,
    pub samples: Vec<Sample>,
    pub native_samples: Vec<NativeSample>,
    /// Absent from a heap dump, and from a graph of an earlier release.
    pub process: Option<Process>,
    /// Present if the agent has tried to read `malloc`'s blocks.
    pub native: Option<Native>,
    file: File,
    object_frames: Vec<FrameLocation>,
    /// Each run's part of `object_frames`.
    runs: Vec<Range<usize>>,
    /// The frames with links, revisions, the aftermath, digests and the lists of native blocks.
    late_frames: Vec<FrameLocation>,
}

/// Where a frame is.
#[derive(Clone, Copy)]
struct FrameLocation {
    offset: u64,
    tag: u8,
    /// The length of its payload.
    len: usize,
}

impl GraphFile {
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_file(File::open(path)?)
    }

    pub fn from_file(file: File) -> Result<Self, Error> {
        let places = places(&file)?;
        let mut graph = Self {
            head: json(&file, places[0])?,
            end: json(&file, places[places.len() - 1])?,
            shapes: Vec::new(),
            classes: Vec::new(),
            roots: Vec::new(),
            threads: Vec::new(),
            labels: Vec::new(),
            keys: Vec::new(),
            locations: Vec::new(),
            stacks: Vec::new(),
            samples: Vec::new(),
            native_samples: Vec::new(),
            process: None,
            native: None,
            file,
            object_frames: Vec::new(),
            runs: Vec::new(),
            late_frames: Vec::new(),
        };
        graph.check_totals(&places)?;
        graph.read_tables(&places)?;
        graph.check_samples()?;
        Ok(graph)
    }

    /// The frames of an allocation stack, from the allocating method outwards.
    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = &Location> {
        self.stacks[stack as usize].frames.iter().map(|&frame| &self.locations[frame as usize])
    }

    /// How many runs the objects come in. Each decodes on its own, on any thread.
    pub fn runs(&self) -> usize {
        self.runs.len()
    }

    /// Reads a run into `buffer`, and returns a cursor over its objects.
    pub fn run<'a>(&'a self, index: usize, buffer: &'a mut Vec<u8>) -> Result<Objects<'a>, Error> {
        buffer.clear();
        for &place in &self.object_frames[self.runs[index].clone()] {
            append_payload(&self.file, place, buffer)?;
        }
        Ok(Objects::new(buffer, &self.shapes, self.head.alignment))
    }

    /// Visits the links in the order in which they were written.
    pub fn links(&self, mut visit: impl FnMut(Link)) -> Result<(), Error> {
        let mut left = self.end.links;
        for place in self.late_frames(tag::LINKS) {
            let payload = payload(&self.file, place)?;
            let mut input = Input(&payload);
            let mut link = Link { from: 0, slot: 0, to: 0 };
            while !input.is_empty() {
                left = left.checked_sub(1).ok_or(Error::Malformed("its totals are wrong"))?;
                link.from = at_distance(link.from, number(&mut input)?);
                link.slot = at_distance(link.slot.into(), number(&mut input)?) as u32;
                link.to = at_distance(link.to, number(&mut input)?);
                visit(link);
            }
        }
        Ok(())
    }

    /// The parts that were written again at that time.
    pub fn revisions(&self, reading: Reading) -> Result<Revisions, Error> {
        let tag = if reading == Reading::Revision { tag::REVISIONS } else { tag::AFTERMATH };
        let (mut revisions, mut left) = (Revisions::default(), [self.end.parts, self.end.values]);
        for place in self.late_frames(tag) {
            revisions.decode(&payload(&self.file, place)?, &mut left)?;
        }
        revisions.settle().map(|()| revisions)
    }

    /// What is known of the native blocks, if the graph has them.
    pub fn blocks_found(&self) -> Option<&Native> {
        self.native.as_ref().filter(|native| native.refusal.is_none())
    }

    pub fn blocks(&self) -> Result<Vec<Block>, Error> {
        self.native_list(tag::BLOCKS, |it| it.blocks, Native::decode_blocks)
    }

    pub fn pointers(&self) -> Result<Vec<Pointer>, Error> {
        self.native_list(tag::POINTERS, |it| it.pointers, Native::decode_pointers)
    }

    pub fn addresses(&self) -> Result<Vec<Address>, Error> {
        self.native_list(tag::ADDRESSES, |it| it.addresses, Native::decode_addresses)
    }

    fn native_list<T>(
        &self,
        tag: u8,
        length: fn(&Native) -> u64,
        decode: impl Fn(&Native, &[u8], &mut Vec<T>) -> Result<(), Error>,
    ) -> Result<Vec<T>, Error> {
        let Some(native) = self.blocks_found() else { return Ok(Vec::new()) };
        let mut list = Vec::with_capacity(length(native) as usize);
        for place in self.late_frames(tag) {
            decode(native, &payload(&self.file, place)?, &mut list)?;
        }
        if list.len() as u64 == length(native) { Ok(list) } else { Err(blocks::IMPOSSIBLE) }
    }

    pub fn digests(&self, mut visit: impl FnMut(Digest)) -> Result<(), Error> {
        let mut frames = self.late_frames(tag::DIGESTS);
        frames.try_for_each(|place| Digest::decode_all(&payload(&self.file, place)?, &mut visit))
    }

    /// There are no more [`digests`](Self::digests) than this.
    pub fn most_digests(&self) -> usize {
        self.late_frames(tag::DIGESTS).map(|place| place.len / Digest::LEAST_BYTES).sum()
    }

    fn late_frames(&self, tag: u8) -> impl Iterator<Item = FrameLocation> {
        self.late_frames.iter().copied().filter(move |place| place.tag == tag)
    }

    /// Memory is set aside by the totals, so they must be no more than the frames can hold.
    fn check_totals(&self, places: &[FrameLocation]) -> Result<(), Error> {
        let End { objects, bridges, references, links, parts, values, bytes, frames, .. } =
            self.end;
        if !self.head.alignment.is_power_of_two() || self.head.alignment > 256 {
            return Err(Error::Malformed("its object alignment is impossible"));
        }
        if objects.saturating_add(bridges) > limits::OBJECTS {
            return Err(Error::PastLimit("more than 2 billion objects"));
        }
        if references.saturating_add(links).saturating_add(values.max(parts)) > limits::REFERENCES {
            return Err(Error::PastLimit("more than 2 billion references"));
        }
        if bytes.max(self.end.closing.map_or(0, |it| it.census_bytes)) > limits::HEAP_BYTES {
            return Err(Error::PastLimit("a heap of more than 1 PiB"));
        }
        if frames != places.len() as u64 - 1 {
            return Err(Error::Malformed("frames are missing or repeated"));
        }
        let room: u64 = places.iter().map(|place| place.len as u64).sum();
        if self.end.unmarked > objects
            || objects + bridges + references + 3 * links + 4 * parts + 2 * values > room
        {
            return Err(Error::Malformed("its totals are wrong"));
        }
        Ok(())
    }

    fn check_samples(&self) -> Result<(), Error> {
        if self.stacks.iter().any(|stack| stack.frames.len() > limits::STACK_DEPTH) {
            return Err(Error::PastLimit("a stack of more than 1,024 frames"));
        }
        let native = self.native_samples.iter().map(|it| (it.stack, it.bytes));
        let samples = self.samples.iter().map(|it| (it.stack, it.bytes)).chain(native);
        let mut frames = self.stacks.iter().flat_map(|stack| &stack.frames);
        if frames.any(|&frame| frame as usize >= self.locations.len())
            || samples.clone().any(|(stack, _)| stack as usize >= self.stacks.len())
        {
            return Err(Error::Malformed("a sample has no stack, or a frame no location"));
        }
        if samples.map(|(_, bytes)| u128::from(bytes)).sum::<u128>() > limits::HEAP_BYTES.into() {
            return Err(Error::PastLimit("samples that stand for more than 1 PiB"));
        }
        Ok(())
    }

    fn read_tables(&mut self, places: &[FrameLocation]) -> Result<(), Error> {
        let mut tables = Tables { file: &self.file, memory_left: limits::TABLE_BYTES };
        let mut described: Vec<(ClassId, Class)> = Vec::new();
        for &place in places {
            match place.tag {
                tag::SHAPES => tables.read(place, &mut self.shapes, |_| size_of::<Class>())?,
                tag::CLASSES => tables.read(place, &mut described, |(_, class)| {
                    32 * (class.fields.len() + class.primitives.len() + class.statics.len())
                })?,
                tag::ROOTS => tables.read(place, &mut self.roots, |_| 0)?,
                tag::THREADS => tables.read(place, &mut self.threads, |_| 0)?,
                tag::LABELS => tables.read(place, &mut self.labels, |_| 0)?,
                tag::KEYS => tables.read(place, &mut self.keys, |_| 0)?,
                tag::LOCATIONS => tables.read(place, &mut self.locations, |_| 0)?,
                tag::STACKS => tables.read(place, &mut self.stacks, |it| 4 * it.frames.len())?,
                tag::SAMPLES => tables.read(place, &mut self.samples, |_| 0)?,
                tag::NATIVE_SAMPLES => tables.read(place, &mut self.native_samples, |_| 0)?,
                tag::PROCESS => self.process = Some(process(&self.file, place)?),
                tag::LINKS | tag::REVISIONS | tag::AFTERMATH => self.late_frames.push(place),
                tag::NATIVE if self.native.is_some() || place.len > limits::NATIVE_BYTES => {
                    return Err(blocks::IMPOSSIBLE);
                }
                tag::NATIVE => self.native = Some(native(&self.file, place, places)?),
                tag::BLOCKS | tag::POINTERS | tag::ADDRESSES | tag::DIGESTS => {
                    // Not every command reads them, and each must refuse a damaged file.
                    payload(&self.file, place)?;
                    self.late_frames.push(place);
                }
                tag::OBJECTS | tag::MORE_OBJECTS => {
                    if place.tag == tag::OBJECTS {
                        self.runs.push(self.object_frames.len()..self.object_frames.len());
                    }
                    let run = self.runs.last_mut().ok_or(Error::Damaged(place.offset))?;
                    run.end += 1;
                    self.object_frames.push(place);
                }
                _ => {}
            }
            if self.shapes.len() > limits::CLASSES {
                return Err(Error::PastLimit("more than 4 million classes"));
            }
        }
        self.classes.resize_with(self.shapes.len(), Class::default);
        for (id, class) in described {
            let declarers = class.fields.iter().map(|field| field.declarer);
            let mut named = declarers.chain(class.superclass).chain([id]);
            if named.any(|id| id as usize >= self.shapes.len()) {
                return Err(Error::Malformed("a class has no shape"));
            }
            self.classes[id as usize] = class;
        }
        Ok(())
    }
}

/// Reads frames that list records, within one budget of memory.
struct Tables<'a> {
    file: &'a File,
    memory_left: usize,
}

impl Tables<'_> {
    /// `more` tells what a record takes beyond its own size and its text.
    fn read<T: DeserializeOwned>(
        &mut self,
        place: FrameLocation,
        list: &mut Vec<T>,
        more: impl Fn(&T) -> usize,
    ) -> Result<(), Error> {
        let payload = payload(self.file, place)?;
        let mut rest = payload.as_slice();
        while !rest.is_empty() {
            let (record, after) = postcard::take_from_bytes::<T>(rest)
                .map_err(|_| Error::Malformed("a table cannot be decoded"))?;
            let memory = size_of::<T>() + more(&record) + rest.len() - after.len();
            self.memory_left = (self.memory_left.checked_sub(memory))
                .ok_or(Error::PastLimit("more than 2 GiB of classes, roots, labels and samples"))?;
            list.push(record);
            rest = after;
        }
        Ok(())
    }
}

/// All frames, from the head to the end.
fn places(file: &File) -> Result<Vec<FrameLocation>, Error> {
    let size = file.metadata()?.len();
    let mut start = [0; START as usize];
    if size >= START {
        file.read_exact_at(&mut start, 0)?;
    }
    let version = start.strip_prefix(MAGIC).and_then(|rest| rest.try_into().ok());
    match u32::from_le_bytes(version.ok_or(Error::NotAGraph)?) {
        1..=VERSION => {}
        0 => return Err(Error::NotAGraph),
        newer => return Err(Error::NewerFormat(newer)),
    }
    let (mut places, mut offset) = (Vec::new(), START);
    for _ in 0..limits::FRAMES {
        let mut header = [0; OVERHEAD];
        if offset + OVERHEAD as u64 > size {
            return Err(Error::CutShort);
        }
        file.read_exact_at(&mut header, offset)?;
        let (tag, len) = frame::parse_header(&header).ok_or(Error::Damaged(offset))?;
        let place = FrameLocation { offset, tag, len };
        offset += (OVERHEAD + len) as u64;
        if offset > size {
            return Err(Error::CutShort);
        }
        if tag == tag::HEAD {
            // In a pipe, a graph that was given up cannot be taken back.
            places.clear();
        } else if places.is_empty() {
            return Err(Error::Damaged(place.offset));
        }
        if !(tag::HEAD..tag::UNKNOWN).contains(&tag) {
            // Only its checksum tells a frame of a later release from one with a damaged tag.
            payload(file, place)?;
        }
        places.push(place);
        if tag == tag::END {
            return Ok(places);
        }
    }
    Err(Error::PastLimit("more than 4 million frames"))
}

fn append_payload(file: &File, place: FrameLocation, out: &mut Vec<u8>) -> Result<(), Error> {
    let start = out.len();
    out.resize(start + OVERHEAD + place.len, 0);
    file.read_exact_at(&mut out[start..], place.offset)?;
    if !frame::is_intact(&out[start..]) {
        return Err(Error::Damaged(place.offset));
    }
    out.drain(start..start + OVERHEAD);
    Ok(())
}

fn payload(file: &File, place: FrameLocation) -> Result<Vec<u8>, Error> {
    let mut payload = Vec::new();
    append_payload(file, place, &mut payload)?;
    Ok(payload)
}

fn process(file: &File, place: FrameLocation) -> Result<Process, Error> {
    let process = serde_json::from_slice(&payload(file, place)?).ok().filter(Process::is_possible);
    process.ok_or(Error::Malformed("its figures of the process cannot be decoded"))
}

fn native(file: &File, place: FrameLocation, places: &[FrameLocation]) -> Result<Native, Error> {
    let lists = places.iter().filter(|it| blocks::TAGS.contains(&it.tag));
    let room = lists.map(|it| it.len as u64).sum();
    let native = serde_json::from_slice::<Native>(&payload(file, place)?).ok();
    native.filter(|it| it.is_possible(room)).ok_or(blocks::IMPOSSIBLE)
}

fn json<T: DeserializeOwned>(file: &File, place: FrameLocation) -> Result<T, Error> {
    serde_json::from_slice(&payload(file, place)?)
        .map_err(|_| Error::Malformed("its head or its end cannot be decoded"))
}
