//! Objects and their classes.

pub mod direct_memory;
pub mod fields;
pub mod klass;
pub mod object_model;
pub mod objects;
pub mod oop;
pub mod pointers;
pub mod stack_chunks;
pub mod strings;
