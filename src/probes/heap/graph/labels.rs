//! The little of objects' contents that goes into a graph.

use crate::graph::naming::{self, MAX_NAME_CHARS, MAX_NAMED_INSTANCES, MAX_TITLE_CHARS};
use crate::graph::{Encoder, Id, Label, Text};
use crate::hotspot::{Klass, NoGc, ObjectModel, Oop, Strings};

enum Role {
    Thread,
    Loader,
    Name(String),
    /// An `int`, where the others are references.
    Id(String),
}

/// What is read of the instances of one class.
pub struct Labelling {
    /// The offsets of the fields that hold names.
    names: Vec<(u32, Role)>,
    /// How many more instances may have a [`Role::Name`] or a [`Role::Id`].
    named_left: u32,
    /// For a direct buffer, the offsets of its cleaner, of the file that it maps, and of its capacity.
    buffer: Option<[u32; 3]>,
}

impl Labelling {
    pub fn of(model: &ObjectModel, klass: Klass, with_names: bool, no_gc: NoGc) -> Option<Self> {
        let (mut names, mut buffer, mut ints) = (Vec::new(), [None; 3], Vec::new());
        for declarer in model.klasses.ancestry(klass) {
            for field in model.fields(declarer, no_gc).into_iter().filter(|field| !field.is_static)
            {
                let mut name = |role| names.push((field.offset, role));
                match (model.klasses.name(&declarer), field.name, field.descriptor) {
                    (b"java/lang/Thread", b"name", b'L' | b'[') => name(Role::Thread),
                    (b"java/lang/ClassLoader", b"name", b'L') => name(Role::Loader),
                    (b"java/nio/DirectByteBuffer", b"cleaner", b'L') => {
                        buffer[0] = Some(field.offset)
                    }
                    (b"java/nio/MappedByteBuffer", b"fd", b'L') => buffer[1] = Some(field.offset),
                    (b"java/nio/Buffer", b"capacity", b'I') => buffer[2] = Some(field.offset),
                    (_, text, b'L') if with_names && naming::holds_a_name(text) => {
                        name(Role::Name(simd_cesu8::mutf8::decode_lossy(text).into()))
                    }
                    (_, text, b'I') if with_names => ints.push((text, field.offset)),
                    _ => {}
                }
            }
        }
        if let Some((field, offset)) = naming::id_field(ints) {
            names.push((offset, Role::Id(simd_cesu8::mutf8::decode_lossy(field).into())));
        }
        let buffer = match buffer {
            [Some(cleaner), Some(file), Some(capacity)] => Some([cleaner, file, capacity]),
            _ => None,
        };
        (!names.is_empty() || buffer.is_some()).then_some(Self {
            names,
            named_left: MAX_NAMED_INSTANCES,
            buffer,
        })
    }

    /// Writes the labels of an instance of the class.
    ///
    /// # Safety
    /// `object` must be one.
    #[cold]
    pub unsafe fn write(
        &mut self,
        (model, strings): (&ObjectModel, &Strings),
        (id, object): (Id, Oop),
        encoder: &mut Encoder,
    ) {
        // SAFETY: each offset that is passed is that of a reference field of the class.
        let follow = |offset: u32| unsafe { model.objects.follow(object, offset as usize) };
        for (offset, role) in &self.names {
            let text =
                |most| strings.read(model, follow(*offset)?, most).filter(|it| !it.is_empty());
            let text = match role {
                Role::Thread => text(MAX_TITLE_CHARS).map(Text::Thread),
                Role::Loader => text(MAX_TITLE_CHARS).map(Text::Loader),
                Role::Name(_) | Role::Id(_) if self.named_left == 0 => None,
                Role::Id(field) => {
                    // SAFETY: an `int` field of the class.
                    let id: i32 = unsafe { model.objects.primitive(object, *offset as usize) };
                    Some(Text::Name { field: field.clone(), value: id.to_string() })
                }
                Role::Name(field) => {
                    text(MAX_NAME_CHARS).map(|value| Text::Name { field: field.clone(), value })
                }
            };
            text.into_iter().for_each(|text| encoder.label(&Label { object: id, text }));
        }
        self.named_left = self.named_left.saturating_sub(1);
        // A slice or a duplicate has no cleaner, and a mapped file takes no memory of the process's own.
        if let Some([cleaner, file, capacity]) = self.buffer
            && follow(cleaner).is_some()
            && follow(file).is_none()
        {
            // SAFETY: an `int` field of the class.
            let bytes: u32 = unsafe { model.objects.primitive(object, capacity as usize) };
            encoder.label(&Label { object: id, text: Text::NativeBytes(bytes.into()) });
        }
    }
}
