//! The little of objects' contents that goes from a dump into a graph.

use std::io::{Read, Seek, SeekFrom};

use rustc_hash::FxHashMap;

use super::classes::{Kind, Lineage};
use super::error::Error;
use super::format::Type;
use super::options::Options;
use super::read::Dump;
use super::store::{References, Stored, may_be_name};
use crate::graph::Text;
use crate::graph::naming::{self, MAX_NAME_CHARS, MAX_NAMED_INSTANCES};

/// For one object.
const MAX_NAMES: usize = 16;
/// What a name takes while it is looked up.
const MEMORY_OF_A_NAME: u64 = 256;

#[derive(Clone, Copy)]
enum Role {
    Thread,
    Loader,
    /// With the symbol of the field.
    Name(u64),
}

/// A field that refers to a name.
struct Wanted {
    object: u64,
    role: Role,
    /// The string, and later its array.
    text: u64,
    is_utf16: bool,
}

pub struct Labels<'a> {
    dump: &'a Dump,
    /// By class, the slots that hold names, and how many more instances may be labelled.
    slots: Vec<(Vec<(u32, Role)>, u32)>,
    lineages: Vec<&'a Lineage>,
    wanted: Vec<Wanted>,
    with_ids: bool,
    memory_left: u64,
}

impl<'a> Labels<'a> {
    pub fn new(dump: &'a Dump, options: Options) -> Self {
        let lineages: Vec<_> = dump.classes.traced().map(|it| it.1).collect();
        let slots = lineages.iter().map(|lineage| {
            let own = |role| Some((lineage.slot(&dump.symbols, "name")?, role));
            let (own, instances) = match lineage.kind {
                Kind::Thread => (own(Role::Thread), u32::MAX),
                // Before JDK 9 only a subclass has a name, which may mean anything.
                Kind::Loader => {
                    let is_jdks = |&(slot, _): &(u32, Role)| {
                        let declarer = lineage.slots[slot as usize].declarer;
                        dump.classes.list[declarer as usize].name == "java.lang.ClassLoader"
                    };
                    (own(Role::Loader).filter(is_jdks), u32::MAX)
                }
                _ => (None, MAX_NAMED_INSTANCES),
            };
            let others = (0..).zip(&lineage.slots).filter(|(index, slot)| {
                options.names
                    && naming::holds_a_name(dump.symbols.bytes(slot.name))
                    && own.is_none_or(|own| own.0 != *index)
            });
            let others = others.map(|(index, slot)| (index, Role::Name(slot.name)));
            (own.into_iter().chain(others).take(MAX_NAMES).collect(), instances)
        });
        let memory_left = options.memory.saturating_sub(dump.memory());
        let (slots, with_ids) = (slots.collect(), options.names);
        Self { dump, slots, lineages, wanted: Vec::new(), with_ids, memory_left }
    }

    /// Whether [`visit`](Self::visit) has any use for objects of that class.
    pub fn concerns(&self, class: usize) -> bool {
        let Lineage { kind, id_field, .. } = self.lineages[class];
        !self.slots[class].0.is_empty()
            || *kind == Kind::DirectBuffer
            || self.with_ids && id_field.is_some()
    }

    /// Notes an object's names, and gives any label that is known at once.
    pub fn visit(
        &mut self,
        object: &Stored,
        references: References,
    ) -> Result<Option<Text>, Error> {
        let lineage = self.lineages[object.class as usize];
        let (slots, instances) = &mut self.slots[object.class as usize];
        let (mut has_cleaner, mut is_mapped) = (false, false);
        for (slot, text) in references {
            if lineage.kind == Kind::DirectBuffer {
                let name = self.dump.symbols.bytes(lineage.slots[slot as usize].name);
                has_cleaner |= name == b"cleaner";
                is_mapped |= name == b"fd";
            }
            if let Some(&(_, role)) = slots.iter().find(|it| it.0 == slot && *instances > 0) {
                let left = self.memory_left.checked_sub(MEMORY_OF_A_NAME);
                self.memory_left = left.ok_or(Error::OutOfMemory)?;
                self.wanted.push(Wanted { object: object.address, role, text, is_utf16: false });
            }
        }
        let id = lineage.id_field.filter(|_| self.with_ids && *instances > 0).map(|field| {
            let value = (object.value as i32).to_string();
            Text::Name { field: self.dump.symbols.text(field).into(), value }
        });
        *instances = instances.saturating_sub(1);
        Ok(id.or((has_cleaner && !is_mapped).then_some(Text::NativeBytes(object.value))))
    }

    /// Reads the names from the dump, and gives each with the address of its object.
    pub fn finish(
        mut self,
        source: &mut (impl Read + Seek),
        mut label: impl FnMut(u64, Text) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let arrays = self.arrays();
        self.wanted.retain(|wanted| arrays.contains_key(&wanted.text));
        self.wanted.sort_by_key(|wanted| arrays[&wanted.text].0.text_at);
        for sharers in self.wanted.chunk_by(|a, b| a.text == b.text) {
            let (array, of) = arrays[&sharers[0].text];
            let mut bytes = vec![0; array.value as usize * of.size(0)];
            source.seek(SeekFrom::Start(array.text_at))?;
            source.read_exact(&mut bytes)?;
            for wanted in sharers {
                let value = decode(&bytes, of, wanted.is_utf16);
                let text = match wanted.role {
                    Role::Thread => Text::Thread(value),
                    Role::Loader => Text::Loader(value),
                    Role::Name(_) if value.chars().count() > MAX_NAME_CHARS => continue,
                    Role::Name(field) => {
                        Text::Name { field: self.dump.symbols.text(field).into(), value }
                    }
                };
                label(wanted.object, text)?;
            }
        }
        Ok(())
    }

    /// Takes each name from its string to that string's array. Gives those that are short enough.
    fn arrays(&mut self) -> FxHashMap<u64, (Stored, Type)> {
        let lineages = &self.lineages;
        find(self.dump, &mut self.wanted, |wanted, object, mut references| {
            let kind = lineages[object.class as usize].kind;
            (wanted.text, wanted.is_utf16) = match (kind, wanted.role) {
                (Kind::String, _) => (references.next().map_or(0, |it| it.1), object.value == 1),
                // Early builds of JDK 8 have a thread's name as an array.
                (Kind::Array(Type::CHAR), Role::Thread) => (object.address, false),
                _ => (0, false),
            };
        });
        let mut arrays = FxHashMap::default();
        find(self.dump, &mut self.wanted, |_, object, _| {
            if let Kind::Array(of) = lineages[object.class as usize].kind
                && may_be_name(of, object.value)
                && object.value != 0
            {
                arrays.insert(object.address, (object, of));
            }
        });
        arrays
    }
}

/// Visits the object that each [`Wanted::text`] is.
fn find(
    dump: &Dump,
    wanted: &mut [Wanted],
    mut visit: impl FnMut(&mut Wanted, Stored, References),
) {
    wanted.sort_by_key(|wanted| wanted.text);
    let mut objects = dump.objects.sorted().peekable();
    for wanted in wanted {
        while objects.next_if(|it| it.0.address < wanted.text).is_some() {}
        match objects.peek() {
            Some((object, references)) if object.address == wanted.text => {
                visit(wanted, *object, references.clone())
            }
            _ => wanted.text = 0,
        }
    }
}

/// A dump has chars in big-endian order, and a string's bytes as an x86 or ARM had them.
fn decode(bytes: &[u8], of: Type, is_utf16: bool) -> String {
    if of == Type::BYTE && !is_utf16 {
        return bytes.iter().map(|&byte| char::from(byte)).collect();
    }
    let unit = if of == Type::CHAR { u16::from_be_bytes } else { u16::from_le_bytes };
    String::from_utf16_lossy(&bytes.as_chunks().0.iter().map(|&it| unit(it)).collect::<Vec<_>>())
}
