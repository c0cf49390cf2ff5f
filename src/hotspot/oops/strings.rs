//! The text of Java strings.

use std::cell::OnceCell;

use super::klass::Klass;
use super::object_model::ObjectModel;
use super::oop::Oop;
use crate::arch;

/// How to read strings, which is learnt from the first.
#[derive(Default)]
pub struct Strings(OnceCell<Layout>);

struct Layout {
    klass: Klass,
    value: usize,
    /// From JDK 9, the field that is 1 for UTF-16 and 0 for Latin-1.
    coder: Option<usize>,
}

impl Strings {
    /// The text of `object`, if it is a `String` or a `char[]` of at most `most` UTF-16 units.
    pub fn read(&self, model: &ObjectModel, object: Oop, most: usize) -> Option<String> {
        let objects = &model.objects;
        // It may be newer than the live set, and so may its array.
        arch::await_stores(|| true);
        let (array, is_wide) = match self.layout(model, object) {
            // SAFETY: those are fields of its class.
            Some(layout) => unsafe {
                let is_wide =
                    layout.coder.is_none_or(|it| objects.primitive::<u8>(object, it) == 1);
                (objects.follow(object, layout.value)?, is_wide)
            },
            None => {
                (model.klasses.name(&objects.klass(object)) == b"[C").then_some((object, true))?
            }
        };
        arch::await_stores(|| true);
        let (header, element) = objects.array_layout(objects.klass(array))?;
        let (bytes, unit) = (objects.length(array) * element as usize, 1 + usize::from(is_wide));
        let offsets = (bytes <= most * unit)
            .then(|| (0..bytes / unit).map(|it| header as usize + it * unit))?;
        // SAFETY: these are within the array's elements.
        let units = offsets.map(|offset| unsafe {
            if is_wide {
                objects.primitive(array, offset)
            } else {
                objects.primitive::<u8>(array, offset).into()
            }
        });
        Some(String::from_utf16_lossy(&Vec::<u16>::from_iter(units)))
    }

    fn layout(&self, model: &ObjectModel, object: Oop) -> Option<&Layout> {
        let klass = model.objects.klass(object);
        if self.0.get().is_none() && model.klasses.name(&klass) == b"java/lang/String" {
            let fields = model.fields(klass, object.no_gc());
            let offset =
                |name: &[u8]| fields.iter().find(|it| it.name == name).map(|it| it.offset as usize);
            let _ = self.0.set(Layout { klass, value: offset(b"value")?, coder: offset(b"coder") });
        }
        self.0.get().filter(|layout| layout.klass == klass)
    }
}
