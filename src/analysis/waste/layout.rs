//! The sizes that objects would have with other fields or lengths, or under other options.

use crate::analysis::owners::classes::lineage;
use crate::graph::{ClassId, GraphFile, Head};

/// In bytes.
#[derive(Clone, Copy)]
pub struct Layout {
    pub header: u64,
    pub reference: u64,
    alignment: u64,
}

/// What the fields of an instance are, inherited ones included.
#[derive(Clone, Copy)]
pub struct Fields {
    pub primitive_bytes: u64,
    references: u64,
}

impl Fields {
    pub fn of(file: &GraphFile, class: ClassId) -> Self {
        let class = &file.classes[class as usize];
        let primitives = lineage(&file.classes, class).flat_map(|it| &it.primitives);
        let sizes = primitives.map(|field| match field.descriptor {
            b'J' | b'D' => 8,
            b'I' | b'F' => 4,
            b'C' | b'S' => 2,
            _ => 1,
        });
        let references = class.fields.len() + usize::from(class.omitted_discovered().is_some());
        Self { primitive_bytes: sizes.sum(), references: references as u64 }
    }
}

impl Layout {
    pub fn of(head: &Head) -> Self {
        let (header, reference) = (head.object_header.min(16), head.reference_size.min(8));
        Self {
            header: header.into(),
            reference: reference.into(),
            alignment: head.alignment.into(),
        }
    }

    pub fn with(self, header: u64, reference: u64) -> Self {
        Self { header, reference, ..self }
    }

    #[inline]
    pub fn align(self, bytes: u64) -> u64 {
        (bytes + self.alignment - 1) & !(self.alignment - 1)
    }

    /// An instance before alignment. HotSpot fills the gaps between fields wherever it can.
    #[inline]
    pub fn unaligned(self, fields: Fields) -> u64 {
        self.header + fields.primitive_bytes + fields.references * self.reference
    }

    #[inline]
    pub fn array(self, length: u64, element: u64) -> u64 {
        let start = (self.header + 4).next_multiple_of(element.max(1));
        self.align(start + length * element)
    }
}
