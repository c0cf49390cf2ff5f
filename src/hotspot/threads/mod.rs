//! Java threads: their stacks, their allocation buffers, and how they are stopped.

pub mod current;
pub mod frames;
pub mod list;
pub mod own;
pub mod pause;
pub mod safepoints;
pub mod stacks;
pub mod tlab;
