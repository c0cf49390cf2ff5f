//! The JDK's own count of its direct buffers, which `java.nio.Bits` keeps in static fields.
//!
//! It is read from a thread that the JVM does not know, while objects move and classes come and go. So the
//! kernel makes each read, and a value counts only if the way to it was the same before and after.

use super::fields::Fields;
use super::klass::Klasses;
use super::objects::Objects;
use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::{checked_bytes, checked_word};
use crate::hotspot::runtime::vm::Vm;
use crate::table::Collector;

const MOST_CLASSES: usize = 1 << 20;
const ATTEMPTS: usize = 3;

pub struct DirectMemory {
    objects: Objects,
    fields: Fields,
    /// In a `Klass`.
    name: usize,
    first_child: usize,
    next_sibling: usize,
    loader_data: usize,
    mirror: usize,
    has_handle: bool,
    /// In a `Symbol`.
    length: usize,
    body: usize,
    object_klass: usize,
    /// The limit until the first buffer has been made.
    expected_limit: u64,
    search: Search,
}

#[derive(Clone, Copy)]
enum Search {
    /// The newest class of the JDK that has been looked at.
    UpTo(usize),
    Found(usize),
}

impl DirectMemory {
    pub fn new(vm: &Vm) -> Result<Self, Error> {
        if vm.collector() == Some(Collector::Z) {
            // Its references may stay stale until the next cycle, and only its own threads can mend them.
            return Err(Error::Unsupported("ZGC's objects cannot be read at any time".into()));
        }
        let field = |names| vm.structs.field(names);
        Ok(Self {
            // No object is sized here.
            objects: Objects::new(vm, 0)?,
            fields: Fields::new(vm)?,
            name: field("Klass::_name")?,
            first_child: field("Klass::_subklass")?,
            next_sibling: field("Klass::_next_sibling")?,
            loader_data: field("Klass::_class_loader_data|InstanceKlass::_class_loader_data")?,
            mirror: field("Klass::_java_mirror")?,
            has_handle: vm.structs.field_type("Klass::_java_mirror")? == "OopHandle",
            length: field("Symbol::_length")?,
            body: field("Symbol::_body")?,
            object_klass: Klasses::new(vm)?.object().address(),
            expected_limit: match vm.size_flag("MaxDirectMemorySize")? {
                0 => vm.size_flag("MaxHeapSize")?,
                limit => limit,
            },
            search: Search::UpTo(0),
        })
    }

    /// The capacity of all direct buffers, and its limit. `None` if something kept changing.
    pub fn read(&mut self) -> Option<(u64, u64)> {
        (0..ATTEMPTS).find_map(|_| self.attempt())
    }

    fn attempt(&mut self) -> Option<(u64, u64)> {
        if let Search::UpTo(seen) = self.search {
            self.search = self.search_up_to(seen)?;
        }
        let Search::Found(bits) = self.search else { return Some((0, self.expected_limit)) };
        let capacity = self.offset(bits, &["TOTAL_CAPACITY", "totalCapacity"])?;
        let limit = self.offset(bits, &["MAX_MEMORY", "maxMemory"])?;
        let way = || {
            let field = word(bits, self.mirror)?;
            let mirror = if self.has_handle { checked_word(field)? } else { field };
            Some((mirror, self.objects.target_of(word(mirror, capacity)?)))
        };
        let (mirror, counter) = way()?;
        // The class has been loaded, but not initialised.
        if counter == 0 {
            return Some((0, self.expected_limit));
        }
        let klass = self.objects.klass_address([word(counter, 0)?, word(counter, 8)?]);
        if !self.is_named(word(klass, self.name)?, &["java/util/concurrent/atomic/AtomicLong"]) {
            return None;
        }
        let bytes = word(counter, self.offset(klass, &["value"])?)? as u64;
        let limit = if bytes == 0 { self.expected_limit } else { word(mirror, limit)? as u64 };
        (way()? == (mirror, counter) && bytes <= limit).then_some((bytes, limit))
    }

    /// Looks among the direct subclasses of `Object`, of which the newest comes first.
    fn search_up_to(&self, seen: usize) -> Option<Search> {
        let boot = word(self.object_klass, self.loader_data)?;
        let (mut klass, mut newest) = (word(self.object_klass, self.first_child)?, None);
        for _ in 0..MOST_CLASSES {
            if klass == 0 || klass == seen {
                return Some(Search::UpTo(newest.unwrap_or(seen)));
            }
            if word(klass, self.loader_data)? == boot {
                if self.is_named(word(klass, self.name)?, &["java/nio/Bits"]) {
                    return Some(Search::Found(klass));
                }
                newest = newest.or(Some(klass));
            }
            klass = word(klass, self.next_sibling)?;
        }
        None
    }

    fn offset(&self, klass: usize, names: &[&str]) -> Option<usize> {
        self.fields.checked_offset(klass, |symbol| self.is_named(symbol, names))
    }

    fn is_named(&self, symbol: usize, names: &[&str]) -> bool {
        let length = word(symbol, self.length).map(|word| usize::from(word as u16));
        let mut names = names.iter().filter(|name| Some(name.len()) == length);
        names.any(|name| checked_bytes(symbol + self.body, name.len()) == name.as_bytes())
    }
}

fn word(base: usize, offset: usize) -> Option<usize> {
    checked_word(base.checked_add(offset)?)
}
