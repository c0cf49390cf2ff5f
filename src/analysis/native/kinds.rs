//! Sorts blocks into kinds, whose members are likely to have one type: those of one size and one origin.

use rustc_hash::FxHashMap;

use crate::graph::{Block, BlockState};

pub struct Kinds {
    of_block: Vec<u32>,
    /// How many blocks in use each has.
    members: Vec<u32>,
}

impl Kinds {
    /// `origin` is given a block's number.
    pub fn new(blocks: &[Block], origin: impl Fn(u32) -> u32) -> Self {
        let (mut numbers, mut members) = (FxHashMap::default(), Vec::new());
        let of_block = (0..).zip(blocks).map(|(index, block)| {
            let kind = *numbers.entry((block.size, origin(index))).or_insert(members.len() as u32);
            members.resize(numbers.len(), 0);
            members[kind as usize] += u32::from(block.state != BlockState::Free);
            kind
        });
        Self { of_block: of_block.collect(), members }
    }

    /// `None` for an area.
    pub fn of(&self, block: u32) -> Option<u32> {
        self.of_block.get(block as usize).copied()
    }

    pub fn members(&self, kind: u32) -> u32 {
        self.members[kind as usize]
    }
}
