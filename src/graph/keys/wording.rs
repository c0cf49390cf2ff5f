//! Turns a key into text.
//!
//! Which objects and fields are read never depends on a primitive's value. So the reader of a dump can find
//! out first what it will need, and fetch that in one pass.

use super::form::{Forms, Kind};
use super::objects::{Field, Objects};
use super::record::MAX_KEY_BYTES;

/// How many objects of one key are looked into, and how deep.
const MOST_OBJECTS: u32 = 12;
const MOST_DEPTH: u32 = 3;
/// How many elements of an array are shown, unless it is text.
const MOST_ELEMENTS: usize = 4;
const CUT: &str = "...";

/// Where a key is.
#[derive(Clone, Copy)]
pub enum Place<T> {
    Object(T),
    /// A primitive field.
    Field(T, Field),
    /// An element of an array of primitives.
    Element(T, usize),
}

pub fn text<O: Objects>((objects, forms): (&mut O, &mut Forms), place: Place<O::Object>) -> String {
    let mut reader = Reader { objects, forms, left: MOST_OBJECTS };
    let mut text = match place {
        Place::Object(object) => reader.object(object, 0),
        Place::Field(object, field) => reader.field(object, field, 0),
        Place::Element(array, index) => reader.numbers(array, index..index + 1).concat(),
    };
    if text.len() > MAX_KEY_BYTES {
        text.truncate(text.floor_char_boundary(MAX_KEY_BYTES - CUT.len()));
        text.push_str(CUT);
    }
    text.shrink_to_fit();
    text
}

struct Reader<'a, O> {
    objects: &'a mut O,
    forms: &'a mut Forms,
    left: u32,
}

impl<O: Objects> Reader<'_, O> {
    fn object(&mut self, object: O::Object, depth: u32) -> String {
        let form = self.forms.of(self.objects, object).clone();
        let Some(left) = self.left.checked_sub(1) else { return CUT.into() };
        self.left = left;
        match &form.kind {
            &Kind::String { value, coder } => {
                let is_wide = coder.is_some_and(|it| self.objects.primitive(object, it) == 1);
                let array = self.objects.reference(object, value);
                array.map_or(CUT.into(), |array| self.characters(array, is_wide))
            }
            &Kind::Alias(field) => self.field(object, field, depth),
            Kind::Wrapper(fields) if depth < MOST_DEPTH => {
                let parts = fields.iter().filter_map(|(name, field)| {
                    // The room is better spent on the fields that follow.
                    let is_idle = depth > 0
                        && field.is_reference()
                        && self.objects.reference(object, *field).is_none();
                    let value = (!is_idle).then(|| self.field(object, *field, depth + 1))?;
                    Some(if fields.len() == 1 { value } else { format!("{name}={value}") })
                });
                format!("{}({})", form.name, Vec::from_iter(parts).join(", "))
            }
            &Kind::Array(descriptor) => self.array(object, descriptor, depth),
            Kind::Wrapper(_) | Kind::Opaque => format!("<{}>", form.name),
        }
    }

    fn field(&mut self, object: O::Object, field: Field, depth: u32) -> String {
        if !field.is_reference() {
            return number(field.descriptor, self.objects.primitive(object, field));
        }
        self.objects.reference(object, field).map_or("null".into(), |it| self.object(it, depth))
    }

    /// The array of a string, which from JDK 9 has two bytes for a character if it `is_wide`.
    fn characters(&mut self, array: O::Object, is_wide: bool) -> String {
        let units = self.objects.primitives(array, 0..2 * (MAX_KEY_BYTES + 1));
        let units = match is_wide {
            true => Vec::from_iter(units.as_chunks().0.iter().map(|[a, b]| (a | b << 8) as u16)),
            false => Vec::from_iter(units.into_iter().map(|unit| unit as u16)),
        };
        String::from_utf16_lossy(&units)
    }

    fn array(&mut self, array: O::Object, descriptor: u8, depth: u32) -> String {
        let length = self.objects.length(array);
        let mut elements = match descriptor {
            // A longer one may be a pool, of which the key is a slice.
            b'B' | b'C' if length > MAX_KEY_BYTES => return format!("<array of {length}>"),
            b'C' => return self.characters(array, false),
            b'B' => return bytes(&self.objects.primitives(array, 0..length)),
            b'L' => Vec::from_iter((0..length.min(MOST_ELEMENTS)).map(|index| {
                let element = self.objects.element(array, index);
                element.map_or("null".into(), |it| self.object(it, depth + 1))
            })),
            _ => self.numbers(array, 0..MOST_ELEMENTS),
        };
        elements.extend((length > MOST_ELEMENTS).then(|| CUT.into()));
        format!("[{}]", elements.join(", "))
    }

    fn numbers(&mut self, array: O::Object, indices: std::ops::Range<usize>) -> Vec<String> {
        let descriptor = self.forms.of(self.objects, array).elements().unwrap_or_default();
        let elements = self.objects.primitives(array, indices);
        elements.into_iter().map(|bits| number(descriptor, bits)).collect()
    }
}

fn number(descriptor: u8, bits: u64) -> String {
    match descriptor {
        b'Z' => (bits != 0).to_string(),
        b'C' => String::from_utf16_lossy(&[bits as u16]),
        b'B' => (bits as i8).to_string(),
        b'S' => (bits as i16).to_string(),
        b'I' => (bits as i32).to_string(),
        b'F' => f32::from_bits(bits as u32).to_string(),
        b'D' => f64::from_bits(bits).to_string(),
        _ => (bits as i64).to_string(),
    }
}

/// As text if that is what they are, and otherwise in hexadecimal.
fn bytes(elements: &[u64]) -> String {
    let bytes = Vec::from_iter(elements.iter().map(|&it| it as u8));
    match std::str::from_utf8(&bytes) {
        Ok(text) if !text.contains(char::is_control) => text.into(),
        _ => bytes.iter().fold("0x".into(), |text, byte| text + &format!("{byte:02x}")),
    }
}
