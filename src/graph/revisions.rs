//! The values that slots had after their objects were written.

use std::ops::Range;

use super::error::Error;
use super::layout::at_distance;
use super::model::{Id, Part};
use super::objects::{Objects, number};
use crate::recording::varint::Input;

/// A slot that is not null, and its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct Value {
    pub slot: u32,
    pub to: Id,
}

/// For each part that a file has more than once, what it had the last time.
#[derive(Default)]
pub struct Revisions {
    /// In the order of their holders and slots, each with its share of `values`.
    parts: Vec<(Part, Range<u32>)>,
    values: Vec<Value>,
}

impl Revisions {
    /// What one part and one value take here.
    pub const BYTES: [u64; 2] = [size_of::<(Part, Range<u32>)>() as u64, size_of::<Value>() as u64];

    /// Adds the records of a frame. `left` is how many more parts and values the file may have.
    pub(super) fn decode(&mut self, payload: &[u8], left: &mut [u64; 2]) -> Result<(), Error> {
        let (mut input, mut holder) = (Input(payload), 0);
        let mut take = |what: usize, count: u64| {
            left[what] =
                left[what].checked_sub(count).ok_or(Error::Malformed("its totals are wrong"))?;
            Ok::<_, Error>(count)
        };
        let small = |it: u64| u32::try_from(it).or(Err(Error::Malformed("a slot is too large")));
        while !input.is_empty() {
            take(0, 1)?;
            holder = at_distance(holder, number(&mut input)?);
            let (first, slots) = (small(number(&mut input)?)?, small(number(&mut input)?)?);
            let part = Part { holder, first, slots };
            let (start, mut next, mut to) = (self.values.len() as u32, u64::from(first), holder);
            for _ in 0..take(1, number(&mut input)?)? {
                let slot = small(next.saturating_add(number(&mut input)?))?;
                if !part.has(slot) {
                    return Err(Error::Malformed("a revision has a slot outside its part"));
                }
                (next, to) = (u64::from(slot) + 1, at_distance(to, number(&mut input)?));
                self.values.push(Value { slot, to });
            }
            self.parts.push((part, start..self.values.len() as u32));
        }
        Ok(())
    }

    /// Keeps the last of each part.
    pub(super) fn settle(&mut self) -> Result<(), Error> {
        self.parts.reverse();
        self.parts.sort_by_key(|(part, _)| (part.holder, part.first));
        self.parts.dedup_by_key(|(part, _)| (part.holder, part.first));
        let are_apart =
            |a: &(Part, _), b: &(Part, _)| a.0.holder != b.0.holder || !a.0.has(b.0.first);
        self.parts
            .is_sorted_by(are_apart)
            .then_some(())
            .ok_or(Error::Malformed("two revisions overlap"))
    }

    /// The objects that have revisions, in order. One with several comes as often.
    pub fn holders(&self) -> impl Iterator<Item = Id> {
        self.parts.iter().map(|(part, _)| part.holder)
    }

    /// The revisions of one object, in the order of their slots.
    pub fn of(&self, holder: Id) -> impl Iterator<Item = (Part, &[Value])> {
        let rest = &self.parts[self.parts.partition_point(|it| it.0.holder < holder)..];
        let own = rest.iter().take_while(move |it| it.0.holder == holder);
        own.map(|(part, at)| (*part, &self.values[at.start as usize..at.end as usize]))
    }

    /// The slots of `holder` that are not null in the end. It must be the last object of `objects`.
    pub fn apply(&self, holder: Id, objects: &mut Objects) -> Result<Vec<Value>, Error> {
        let (mut values, mut next) = (Vec::new(), objects.next_reference()?);
        let mut parts = self.of(holder).peekable();
        while let Some((slot, to)) = next {
            match parts.peek() {
                Some((part, _)) if part.has(slot) => {}
                Some((part, revised)) if part.first < slot => {
                    values.extend(*revised);
                    parts.next();
                    continue;
                }
                _ => values.push(Value { slot, to }),
            }
            next = objects.next_reference()?;
        }
        parts.for_each(|(_, revised)| values.extend(revised));
        Ok(values)
    }
}
