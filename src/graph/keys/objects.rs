//! What the sampler needs to read of a live heap, or of a dump.

use std::ops::Range;

use crate::graph::model::{ClassId, Id};

/// An instance field.
#[derive(Clone, Copy)]
pub struct Field {
    /// The first letter of its type's descriptor, with `L` for an array too.
    pub descriptor: u8,
    /// Whatever the [`Objects`] find it by.
    pub place: u32,
}

impl Field {
    pub fn is_reference(self) -> bool {
        self.descriptor == b'L'
    }

    /// The bytes of a primitive.
    pub fn size(self) -> usize {
        match self.descriptor {
            b'J' | b'D' => 8,
            b'I' | b'F' => 4,
            b'S' | b'C' => 2,
            _ => 1,
        }
    }
}

/// A class. Both lists begin with what is its own, and go on through its superclasses.
pub struct Declared {
    /// As `Class.getName` gives them.
    pub names: Vec<String>,
    pub fields: Vec<(String, Field)>,
}

/// A [`Field`] is only ever used with an object of the class that it was [`declared`](Self::declared) for.
/// A reference to an object that the graph lacks reads as null.
pub trait Objects {
    type Object: Copy;

    fn id(&self, object: Self::Object) -> Id;

    fn class(&mut self, object: Self::Object) -> ClassId;

    /// The object's class. This is asked once for each.
    fn declared(&mut self, object: Self::Object) -> Declared;

    fn bytes(&mut self, object: Self::Object) -> u64;

    fn length(&mut self, array: Self::Object) -> usize;

    fn reference(&mut self, object: Self::Object, field: Field) -> Option<Self::Object>;

    fn element(&mut self, array: Self::Object, index: usize) -> Option<Self::Object>;

    /// The bits of a primitive field.
    fn primitive(&mut self, object: Self::Object, field: Field) -> u64;

    /// The bits of those elements of an array of primitives, as far as it has them.
    fn primitives(&mut self, array: Self::Object, indices: Range<usize>) -> Vec<u64>;
}
