//! Decodes a run of objects.

use super::error::Error;
use super::layout::{at_distance, token};
use super::model::{BRIDGE, Id, Object, Shape};
use crate::recording::varint::Input;

/// A cursor over the objects of one run, and over the references of each.
pub struct Objects<'a> {
    input: Input<'a>,
    shapes: &'a [Shape],
    /// The logarithm of the alignment.
    shift: u32,
    next_id: Id,
    base: Id,
    is_array: bool,
    next_slot: u64,
    slots: u64,
}

impl<'a> Objects<'a> {
    pub(super) fn new(bytes: &'a [u8], shapes: &'a [Shape], alignment: u32) -> Self {
        let (input, shift) = (Input(bytes), alignment.ilog2());
        Self { input, shapes, shift, next_id: 0, base: 0, is_array: false, next_slot: 0, slots: 0 }
    }

    /// The next object or bridge. Unread references of the one before are skipped.
    #[inline(always)]
    pub fn next_object(&mut self) -> Result<Option<Object>, Error> {
        while self.next_reference()?.is_some() {}
        if self.input.is_empty() {
            return Ok(None);
        }
        let head = number(&mut self.input)?;
        let Some(&shape) = self.shapes.get((head >> 1) as usize) else {
            return Err(Error::Malformed("an object has an unknown class"));
        };
        let gap = if head & 1 == 0 { 0 } else { number(&mut self.input)? };
        let id = at_distance(self.next_id, gap);
        let is_fixed = matches!(shape, Shape::Instance { .. });
        let extent = if is_fixed { 0 } else { number(&mut self.input)? };
        let (size, slots) = shape.measure(extent);
        let units = (size + (1 << self.shift) - 1) >> self.shift;
        self.next_id = id.wrapping_add(if id < BRIDGE { units } else { 1 });
        (self.base, self.is_array) = (id, shape.is_array());
        (self.next_slot, self.slots) = (0, slots.into());
        let length = if self.is_array { extent as u32 } else { 0 };
        Ok(Some(Object { id, class: (head >> 1) as u32, size: units << self.shift, length }))
    }

    /// The next slot of the last object that is not null, and its value.
    #[inline(always)]
    pub fn next_reference(&mut self) -> Result<Option<(u32, Id)>, Error> {
        while self.next_slot < self.slots {
            match number(&mut self.input)? {
                token::NULL => self.next_slot += 1,
                token::REST => self.slots = 0,
                token::NULLS => {
                    self.next_slot = self.next_slot.saturating_add(number(&mut self.input)?);
                }
                code => {
                    let to = at_distance(self.base, code - token::REFERENCE);
                    if self.is_array {
                        self.base = to;
                    }
                    self.next_slot += 1;
                    return Ok(Some((self.next_slot as u32 - 1, to)));
                }
            }
        }
        Ok(None)
    }
}

#[inline(always)]
pub(super) fn number(input: &mut Input) -> Result<u64, Error> {
    match *input.0 {
        [byte @ ..0x80, ref rest @ ..] => {
            input.0 = rest;
            Ok(byte.into())
        }
        _ => input.number().map_err(|_| Error::Malformed("a frame ends inside a record")),
    }
}
