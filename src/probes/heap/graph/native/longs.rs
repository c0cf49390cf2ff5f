//! The `long` fields and elements that may be addresses of blocks. The collector's thread notes them in
//! bounded memory, and only those that do point into a block reach the file.

use super::index::Index;
use crate::graph::{Id, LongField};
use crate::hotspot::{Klass, NoGc, ObjectModel, Oop};
use crate::malloc::{Kind, Window};
use crate::probes::pages::Pages;
use crate::recording::varint::{self, Input};

/// How far the heap may spread during a collection.
const MAIN_SLACK: usize = 1 << 30;
const MAPPED_SLACK: usize = 16 << 30;
/// Some programs keep a tag in the bits above these.
const ADDRESS_BITS: u32 = 48;
/// The notes may take so many bytes, one more for so many live bytes, and so many for each block.
const LEAST_ROOM: u64 = 8 << 20;
const LIVE_BYTES_A_BYTE: u64 = 400;
const BYTES_A_BLOCK: u64 = 8;
/// The most bytes in a note.
const NOTE: usize = 40;
/// The elements that are read at once.
const SLICE: u32 = 512;
/// An array is taken for data once a slice has so many other numbers, and no address.
const DATA_ELEMENTS: u32 = 64;
const MOST_LATE_ARRAYS: usize = 1 << 16;
/// The number of the elements of `long[]`, among the fields.
const ELEMENTS: u32 = 0;

/// Two ranges, each a start and a length, in which all blocks lie.
#[derive(Clone, Copy, Default)]
pub struct Filter([(usize, usize); 2]);

impl Filter {
    pub(super) fn around(index: &Index) -> Self {
        Self([(true, 0, MAIN_SLACK), (false, MAPPED_SLACK, MAPPED_SLACK)].map(
            |(is_main, below, above)| {
                let segments = index.segments().filter(|it| (it.1 == Kind::Main) == is_main);
                let span = segments.map(|it| it.0).reduce(|first, last| first.start..last.end);
                span.map_or((0, 0), |span| {
                    let start = span.start.saturating_sub(below).max(span.start / 2);
                    (start, span.end + above - start)
                })
            },
        ))
    }

    /// The address in `word`, if it may be one.
    #[inline(always)]
    pub(super) fn address(self, word: usize) -> Option<usize> {
        let address = word & ((1 << ADDRESS_BITS) - 1);
        let is_within = |(start, length): (usize, usize)| address.wrapping_sub(start) < length;
        (is_within(self.0[0]) | is_within(self.0[1])).then_some(address)
    }

    /// The first of `words` that may be an address, with its index.
    #[inline]
    pub(super) fn first_address(self, words: &[usize]) -> Option<(usize, usize)> {
        let mut index = 0;
        while index < words.len() {
            if let Some(address) = self.address(words[index]) {
                return Some((index, address));
            }
            index += 1;
        }
        None
    }
}

struct Place {
    offset: u32,
    declarer: Klass,
    /// Its number in the graph, once it has had an address.
    number: Option<u32>,
}

/// Where the `long`s of one class are.
#[derive(Default)]
pub struct LongLayout {
    fields: Vec<Place>,
    statics: Vec<Place>,
    /// For `long[]`, the offset of the first element.
    elements: Option<u32>,
    /// For a buffer from one of Netty's pools, the offsets of its chunk and of how much it has of that.
    lease: [Option<u32>; 2],
}

impl LongLayout {
    pub fn of(model: &ObjectModel, klass: Klass, no_gc: NoGc) -> Option<Self> {
        if model.klasses.name(&klass) == b"[J" {
            let elements = model.objects.array_layout(klass).map(|it| it.0);
            return Some(Self { elements, ..Self::default() });
        }
        let mut layout = Self::default();
        for declarer in model.klasses.ancestry(klass) {
            // Netty is often moved to another package.
            let is_pooled = model.klasses.name(&declarer).ends_with(b"/PooledByteBuf");
            for field in model.fields(declarer, no_gc) {
                let place = Place { offset: field.offset, declarer, number: None };
                match (field.descriptor, field.is_static, field.name) {
                    (_, _, b"serialVersionUID") => {}
                    (b'J', true, _) if declarer == klass => layout.statics.push(place),
                    (b'J', false, _) => layout.fields.push(place),
                    (b'L', false, b"chunk") if is_pooled => layout.lease[0] = Some(field.offset),
                    (b'I', false, b"maxLength") if is_pooled => {
                        layout.lease[1] = Some(field.offset)
                    }
                    _ => {}
                }
            }
        }
        // An instance of `Class` has the static fields of another class.
        let is_mirror = model.klasses.name(&klass) == b"java/lang/Class";
        (is_mirror || !layout.fields.is_empty() || !layout.statics.is_empty()).then_some(layout)
    }

    pub fn is_array(&self) -> bool {
        self.elements.is_some()
    }
}

/// An array that stays in place for a while, and that is read after the collection.
struct LateArray {
    id: Id,
    /// The address of its first element.
    start: usize,
    length: usize,
}

/// A `long` that has passed the filter.
pub(super) struct Note {
    pub holder: Id,
    pub field: u32,
    pub address: usize,
    pub length: u32,
}

pub struct Longs {
    filter: Filter,
    /// Each note is four numbers, of which the holder and the address are differences. Without room, the
    /// first cuts the list.
    notes: Option<Pages<u8>>,
    /// The bytes in use there, and the note that is being written.
    used: usize,
    draft: Vec<u8>,
    last: [u64; 2],
    late_arrays: Vec<LateArray>,
    pub(super) fields: Vec<LongField>,
    /// Whether any were left out.
    pub(super) is_cut: bool,
}

impl Longs {
    pub fn new(filter: Filter, live_bytes: u64, blocks: u32) -> Self {
        let room = LEAST_ROOM + live_bytes / LIVE_BYTES_A_BYTE + BYTES_A_BLOCK * u64::from(blocks);
        let notes = [room, LEAST_ROOM].into_iter().find_map(|it| Pages::new(it as usize));
        let fields = vec![LongField { declarer: "[J".into(), name: String::new() }];
        let (used, draft, last, late_arrays, is_cut) = Default::default();
        Self { filter, notes, used, draft, last, late_arrays, fields, is_cut }
    }

    /// Reads the fields of an instance or, if it is a mirror, the static fields.
    ///
    /// # Safety
    /// `layout` must be that of the object's class, or of the class whose mirror it is.
    #[inline]
    pub unsafe fn read_fields(
        &mut self,
        model: &ObjectModel,
        (holder, object): (Id, Oop),
        (layout, is_mirror): (&mut LongLayout, bool),
    ) {
        for place in if is_mirror { &mut layout.statics } else { &mut layout.fields } {
            // SAFETY: the caller's contract.
            let word = unsafe { model.objects.primitive(object, place.offset as usize) };
            let Some(address) = self.filter.address(word) else { continue };
            let length = match layout.lease {
                // SAFETY: a reference field and an `int` field of the class.
                [Some(chunk), Some(length)] if !is_mirror => unsafe {
                    match model.objects.follow(object, chunk as usize) {
                        Some(_) => model.objects.primitive(object, length as usize),
                        // It has been released.
                        None => continue,
                    }
                },
                _ => 0,
            };
            let field = match place.number {
                Some(number) => number,
                None => self.number(model, (place, is_mirror), object.no_gc()),
            };
            self.note(Note { holder, field, address, length });
        }
    }

    #[cold]
    fn number(
        &mut self,
        model: &ObjectModel,
        (place, is_static): (&mut Place, bool),
        no_gc: NoGc,
    ) -> u32 {
        let mut fields = model.fields(place.declarer, no_gc).into_iter();
        let field = fields.find(|it| (it.offset, it.is_static) == (place.offset, is_static));
        let name =
            field.map(|it| simd_cesu8::mutf8::decode_lossy(it.name).into()).unwrap_or_default();
        self.fields.push(LongField { declarer: model.name(place.declarer, no_gc), name });
        *place.number.insert(self.fields.len() as u32 - 1)
    }

    /// Reads the slice from `first`, and returns where the next begins, if that is worth reading.
    ///
    /// # Safety
    /// `layout` must be that of the object's class.
    pub unsafe fn read_elements(
        &mut self,
        model: &ObjectModel,
        (holder, array): (Id, Oop),
        (layout, first): (&LongLayout, u32),
    ) -> Option<u32> {
        let (start, length) = (layout.elements? as usize, model.objects.length(array));
        let end = length.min(first as usize + SLICE as usize);
        // SAFETY: an element of that array.
        let element = |index| unsafe { model.objects.primitive(array, start + 8 * index) };
        let is_data = self.read_slice(holder, (first as usize..end).map(element));
        (!is_data && end < length).then_some(end as u32)
    }

    /// Returns whether they look like data.
    #[inline]
    fn read_slice(&mut self, holder: Id, words: impl Iterator<Item = usize>) -> bool {
        let (mut others, mut has_address) = (0, false);
        // A table may mark its empty places with any one number.
        let mut last = 0;
        for word in words.filter(|&word| word != 0 && word != std::mem::replace(&mut last, word)) {
            match self.filter.address(word) {
                Some(address) => {
                    self.note(Note { holder, field: ELEMENTS, address, length: 0 });
                    has_address = true;
                }
                None if others == DATA_ELEMENTS && !has_address => return true,
                None => others += 1,
            }
        }
        false
    }

    /// Leaves the array at `address` to the asking thread, unless it is short. Returns whether it has.
    pub fn postpone(
        &mut self,
        id: Id,
        (address, length): (usize, usize),
        layout: &LongLayout,
    ) -> bool {
        let start = layout.elements.filter(|_| length > 8 * SLICE as usize);
        let start = start.filter(|_| self.late_arrays.len() < MOST_LATE_ARRAYS);
        self.late_arrays.extend(start.map(|it| LateArray {
            id,
            start: address + it as usize,
            length,
        }));
        start.is_some()
    }

    pub(super) fn read_late_arrays(&mut self, window: &mut Window) {
        for LateArray { id, start, length } in std::mem::take(&mut self.late_arrays) {
            // Each layout has the length in the word before the elements. Without it, the array has moved.
            let is_there =
                |[word]: [usize; 1]| [word as u32, (word >> 32) as u32].contains(&(length as u32));
            if !window.fetch(start - 8).is_some_and(is_there) {
                self.is_cut = true;
                continue;
            }
            let (end, mut is_data) = (start + 8 * length, false);
            window.enter(start..end);
            for first in (start..end).step_by(16 * 8 * SLICE as usize) {
                window.scan(first..end.min(first + 16 * 8 * SLICE as usize), |_, words| {
                    is_data = is_data || self.read_slice(id, words.iter().copied());
                });
                if is_data {
                    break;
                }
            }
        }
    }

    fn note(&mut self, Note { holder, field, address, length }: Note) {
        let Some(room) = self.notes.as_mut().and_then(|it| it.get_mut(self.used..self.used + NOTE))
        else {
            self.is_cut = true;
            return;
        };
        let last = std::mem::replace(&mut self.last, [holder, address as u64]);
        let [holder, address] = [0, 1].map(|at| crate::graph::distance(last[at], self.last[at]));
        self.draft.clear();
        for number in [holder, field.into(), address, length.into()] {
            varint::put(&mut self.draft, number);
        }
        room[..self.draft.len()].copy_from_slice(&self.draft);
        self.used += self.draft.len();
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = Note> {
        let notes = self.notes.as_ref().map_or(&[][..], |it| &it[..self.used]);
        let (mut input, mut last) = (Input(notes), [0; 2]);
        std::iter::from_fn(move || {
            let [holder, field, address, length] = [(); 4].map(|()| input.number().ok());
            last = [(0, holder?), (1, address?)]
                .map(|(at, it)| crate::graph::at_distance(last[at], it));
            let (field, length) = (field? as u32, length? as u32);
            Some(Note { holder: last[0], field, address: last[1] as usize, length })
        })
    }
}
