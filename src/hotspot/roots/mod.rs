//! The references from outside the heap.

pub mod handles;
pub mod locations;
pub mod slots;
