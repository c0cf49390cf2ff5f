//! The blocks of `malloc`'s heap and the pointers to them, as a graph stores them.
//!
//! [`Native`] is stored as JSON and may gain fields. The lists are stored as numbers.

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::layout::{at_distance, distance, limits, tag};
use super::model::Id;
use super::objects::number;
use crate::recording::varint::{self, Input};

/// A frame is closed when its payload reaches this size.
const FRAME_BYTES: usize = 128 << 10;

/// What the agent found of `malloc`'s heap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Native {
    /// Why there are no blocks. Any frames with blocks or pointers are then to be ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// The lengths of the three lists.
    pub blocks: u64,
    pub pointers: u64,
    pub addresses: u64,
    /// Why some pointers are missing, if they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<String>,
    pub areas: Vec<Area>,
    pub fields: Vec<LongField>,
    pub freed: Vec<Freed>,
}

/// Memory that is in no block, and that may point to blocks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Area {
    /// The JVM's own variables, its metaspace and its code.
    Jvm,
    /// The variables of the library with that file name.
    Library(String),
    /// Any other anonymous memory, such as the threads' stacks.
    Mappings,
}

/// A field of the type `long`, as one class has it, or the elements of `long[]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LongField {
    /// The class that declares it, as `Class.getName` gives it.
    pub declarer: String,
    /// Empty for elements.
    pub name: String,
}

/// What was there before the graph's collection and gone after it, less what came meanwhile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Freed {
    /// The class of the cleaner's action, or of the finalized object, that had the blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// If it is threads that have ended, the start of their name, with `*` for each number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// How many objects or threads they were.
    pub count: u64,
    pub resident_bytes: u64,
    pub allocated_bytes: u64,
}

/// Blocks are numbered from 0, in the order of their addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// What `malloc` returned.
    pub address: u64,
    /// Bytes, with the header.
    pub size: u64,
    pub resident: u64,
    pub state: BlockState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockState {
    /// A stretch of free memory.
    Free,
    /// In use since before the graph's collection.
    Lasting,
    /// Allocated since, or perhaps so. Whatever has its address may then be newer than the graph.
    New,
}

/// A word outside the Java heap that points into a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pointer {
    /// A block or, from the number of blocks on, an area. These never fall from one pointer to the next.
    pub from: u32,
    /// Which word of that block it is.
    pub place: u32,
    pub to: u32,
    /// The bytes from that block's address.
    pub offset: u32,
}

/// A `long` in the Java heap that points into a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub holder: Id,
    /// An index into [`Native::fields`].
    pub field: u32,
    pub to: u32,
    pub offset: u32,
    /// If the holder is a pool's buffer, how many bytes it has of the block. Otherwise 0.
    pub length: u32,
}

/// The open frames of the three lists. Each method returns a frame once it is full.
#[derive(Default)]
pub(super) struct Lists {
    payloads: [Vec<u8>; 3],
    /// For each list, what the next record's numbers are measured from.
    last: [[u64; 2]; 3],
}

pub(super) const TAGS: [u8; 3] = [tag::BLOCKS, tag::POINTERS, tag::ADDRESSES];

type Frame = (u8, Vec<u8>);

impl Lists {
    pub fn block(&mut self, Block { address, size, resident, state }: Block) -> Option<Frame> {
        let numbers = [distance(self.last[0][0], address), size, resident << 2 | state as u64];
        self.put(0, &numbers, [address.wrapping_add(size), 0])
    }

    pub fn pointer(&mut self, Pointer { from, place, to, offset }: Pointer) -> Option<Frame> {
        let ([last_from, last_to], from, to) = (self.last[1], from.into(), to.into());
        let numbers =
            [distance(last_from, from), place.into(), distance(last_to, to), offset.into()];
        self.put(1, &numbers, [from, to])
    }

    pub fn address(&mut self, address: Address) -> Option<Frame> {
        let (Address { holder, field, to, offset, length }, last) = (address, self.last[2]);
        let [field, to, offset, length] = [field, to, offset, length].map(u64::from);
        let numbers = [distance(last[0], holder), field, distance(last[1], to), offset, length];
        self.put(2, &numbers, [holder, to])
    }

    pub fn rest(&mut self) -> [Frame; 3] {
        [0, 1, 2].map(|list| self.close(list))
    }

    fn put(&mut self, list: usize, numbers: &[u64], last: [u64; 2]) -> Option<Frame> {
        numbers.iter().for_each(|&number| varint::put(&mut self.payloads[list], number));
        self.last[list] = last;
        (self.payloads[list].len() >= FRAME_BYTES).then(|| self.close(list))
    }

    fn close(&mut self, list: usize) -> Frame {
        self.last[list] = [0; 2];
        (TAGS[list], std::mem::take(&mut self.payloads[list]))
    }
}

pub(super) const IMPOSSIBLE: Error = Error::Malformed("its native blocks cannot be decoded");

/// Each of these appends the records of one frame to a list, and checks them against the totals.
impl Native {
    /// Whether frames of `room` bytes can hold it, and its figures are small enough to add.
    pub(super) fn is_possible(&self, room: u64) -> bool {
        let lists = [self.blocks, self.pointers, self.addresses];
        let mut freed =
            self.freed.iter().flat_map(|it| [it.count, it.resident_bytes, it.allocated_bytes]);
        lists.iter().all(|&length| length <= limits::NATIVE_RECORDS.min(room / 3))
            && freed.try_fold(0, u64::checked_add).is_some_and(|sum| sum <= limits::HEAP_BYTES)
    }

    pub(super) fn decode_blocks(&self, payload: &[u8], list: &mut Vec<Block>) -> Result<(), Error> {
        let mut end = 0;
        records(payload, (list, self.blocks), |[gap, size, rest], before| {
            let states = [BlockState::Free, BlockState::Lasting, BlockState::New];
            let (address, resident) = (at_distance(end, gap), rest >> 2);
            end = address.checked_add(size).filter(|&end| end <= limits::HEAP_BYTES)?;
            let is_next = before.is_none_or(|it| it.address + it.size <= address);
            let state = *states.get(rest as usize & 3)?;
            (is_next && resident <= size).then_some(Block { address, size, resident, state })
        })
    }

    pub(super) fn decode_pointers(
        &self,
        payload: &[u8],
        list: &mut Vec<Pointer>,
    ) -> Result<(), Error> {
        let mut last = [0; 2];
        records(payload, (list, self.pointers), |[from, place, to, offset], before| {
            last = [at_distance(last[0], from), at_distance(last[1], to)];
            let from = below(last[0], self.blocks + self.areas.len() as u64)?;
            let (place, offset) = (place.try_into().ok()?, offset.try_into().ok()?);
            let pointer = Pointer { from, place, to: below(last[1], self.blocks)?, offset };
            before.is_none_or(|it| it.from <= from).then_some(pointer)
        })
    }

    pub(super) fn decode_addresses(
        &self,
        payload: &[u8],
        list: &mut Vec<Address>,
    ) -> Result<(), Error> {
        let mut last = [0; 2];
        records(payload, (list, self.addresses), |[holder, field, to, offset, length], _| {
            last = [at_distance(last[0], holder), at_distance(last[1], to)];
            Some(Address {
                holder: last[0],
                field: below(field, self.fields.len() as u64)?,
                to: below(last[1], self.blocks)?,
                offset: offset.try_into().ok()?,
                length: length.try_into().ok()?,
            })
        })
    }
}

fn below(number: u64, end: u64) -> Option<u32> {
    number.try_into().ok().filter(|_| number < end)
}

/// `make` is given a record's numbers, and the record before it.
fn records<T, const N: usize>(
    payload: &[u8],
    (list, most): (&mut Vec<T>, u64),
    mut make: impl FnMut([u64; N], Option<&T>) -> Option<T>,
) -> Result<(), Error> {
    let mut input = Input(payload);
    while !input.is_empty() {
        let mut numbers = [0; N];
        for place in &mut numbers {
            *place = number(&mut input)?;
        }
        let record = make(numbers, list.last()).filter(|_| (list.len() as u64) < most);
        list.push(record.ok_or(IMPOSSIBLE)?);
    }
    Ok(())
}
