//! The ranges that metaspace has reserved, read while classes are being loaded and unloaded.

use std::ops::Range;

use super::memory::checked_word;
use super::private::PrivateLayout;
use crate::hotspot::error::Error;
use crate::table::Table;

use super::vm::Vm;

/// The smallest node has 2 MiB, so no list is longer.
const MOST_NODES: usize = 1 << 16;
/// A node may be freed while it is read, which a second reading does not meet.
const ATTEMPTS: usize = 3;

pub struct Metaspace {
    /// The two variables.
    lists: [usize; 2],
    /// The offsets that lead from the value of a variable to the first node.
    to_first: Vec<usize>,
    start: usize,
}

impl Metaspace {
    pub fn new(vm: &Vm, table: &Table) -> Result<Self, Error> {
        let private = PrivateLayout { vm, table, rows: &table.select(&vm.target(table)) };
        let list = private.offset("metaspace-list").ok();
        Ok(Self {
            lists: [
                private.required("metaspace-data")?.address,
                private.required("metaspace-classes")?.address,
            ],
            to_first: list.into_iter().chain([private.offset("metaspace-first")?]).collect(),
            start: private.offset("metaspace-start")?,
        })
    }

    /// `None` if the lists have not the shape that the hook table describes.
    pub fn ranges(&self) -> Option<Vec<Range<usize>>> {
        (0..ATTEMPTS).find_map(|_| {
            let mut ranges = Vec::new();
            self.lists.iter().try_for_each(|&variable| self.read(variable, &mut ranges))?;
            (!ranges.is_empty()).then_some(ranges)
        })
    }

    fn read(&self, variable: usize, ranges: &mut Vec<Range<usize>>) -> Option<()> {
        let word = |base: usize, offset: &usize| checked_word(base.wrapping_add(*offset));
        // Without compressed class pointers there is no list for classes.
        let mut node = match checked_word(variable)? {
            0 => 0,
            value => self.to_first.iter().try_fold(value, word)?,
        };
        while node != 0 {
            let (start, bytes) = (word(node, &self.start)?, word(node, &(self.start + 8))?);
            if start == 0 || bytes == 0 || (start | bytes) % 4096 != 0 || ranges.len() == MOST_NODES
            {
                return None;
            }
            ranges.push(start..start.checked_add(bytes)?);
            node = checked_word(node)?;
        }
        Some(())
    }
}
