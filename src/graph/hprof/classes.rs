//! A dump's symbols and classes.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::error::Error;
use super::format::Type;
use crate::graph::{ClassId, Strength, limits, naming};

pub const MAX_DEPTH: usize = 1000;
/// Classes, each counted with all its superclasses and their fields.
pub const MAX_INHERITED: usize = 1 << 26;

/// The names of classes, fields and methods, among all the JVM's other symbols.
#[derive(Default)]
pub struct Symbols {
    bytes: Vec<u8>,
    places: FxHashMap<u64, Range<usize>>,
}

impl Symbols {
    pub fn add(&mut self, id: u64, text: &[u8]) {
        self.places.insert(id, self.bytes.len()..self.bytes.len() + text.len());
        self.bytes.extend_from_slice(text);
    }

    pub fn bytes(&self, id: u64) -> &[u8] {
        self.places.get(&id).map_or(b"?", |place| &self.bytes[place.clone()])
    }

    /// No more than its first kilobyte, since a name is copied wherever it is used.
    pub fn text(&self, id: u64) -> Cow<'_, str> {
        let bytes = self.bytes(id);
        simd_cesu8::mutf8::decode_lossy(&bytes[..bytes.len().min(1024)])
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + self.places.capacity() * 48
    }
}

#[derive(Clone, Copy)]
pub struct Field {
    /// A symbol.
    pub name: u64,
    pub of: Type,
}

impl Field {
    /// Whether it is a static that the dump makes up, such as `<resolved_references>`. JDK 8 has
    /// one without brackets.
    pub fn is_added(&self, symbols: &Symbols) -> bool {
        matches!(symbols.bytes(self.name), [b'<', ..] | b"init_lock")
    }
}

/// Other classes and objects are named by their addresses.
#[derive(Default)]
pub struct Class {
    /// As `Class.getName` gives it.
    pub name: String,
    pub mirror: u64,
    pub superclass: u64,
    pub loader: u64,
    /// The instance fields that it declares.
    pub fields: Vec<Field>,
    /// With their values.
    pub statics: Vec<(Field, u64)>,
    /// Its signers, its protection domain, and any objects in its constant pool.
    pub constants: Vec<u64>,
    /// Set once it is needed.
    pub lineage: Option<Lineage>,
}

impl Class {
    /// The names and values of the static references that the JVM `added`, or of the others.
    pub fn static_references<'a>(
        &'a self,
        symbols: &'a Symbols,
        added: bool,
    ) -> impl Iterator<Item = (u64, u64)> + 'a {
        let wanted =
            move |field: &Field| field.of == Type::REFERENCE && field.is_added(symbols) == added;
        self.statics.iter().filter(move |it| wanted(&it.0)).map(|(field, to)| (field.name, *to))
    }
}

/// What follows from a class's superclasses.
#[derive(Default)]
pub struct Lineage {
    pub superclass: Option<ClassId>,
    pub depth: usize,
    pub kind: Kind,
    pub strength: Option<Strength>,
    /// The bytes of an instance in the dump.
    pub len: usize,
    /// The reference fields, those of the topmost class first.
    pub slots: Vec<Slot>,
    /// Where, in an instance in the dump, the primitive field is that its kind needs.
    pub kept: Option<Range<usize>>,
    /// If it needs none, and its id is kept instead, the symbol of that field.
    pub id_field: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub name: u64,
    pub declarer: ClassId,
    /// In an instance in the dump.
    pub offset: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Plain,
    Array(Type),
    Mirror,
    StackChunk,
    String,
    Thread,
    Loader,
    DirectBuffer,
}

impl Kind {
    fn of(name: &str) -> Option<Self> {
        Some(match name {
            "java.lang.Class" => Self::Mirror,
            "jdk.internal.vm.StackChunk" => Self::StackChunk,
            "java.lang.String" => Self::String,
            "java.lang.Thread" => Self::Thread,
            "java.lang.ClassLoader" => Self::Loader,
            "java.nio.DirectByteBuffer" => Self::DirectBuffer,
            _ => match name.strip_prefix('[')?.as_bytes() {
                &[letter] => Self::Array(Type::of(letter)?),
                _ => Self::Array(Type::REFERENCE),
            },
        })
    }

    fn kept_field(self) -> Option<&'static [u8]> {
        match self {
            Self::StackChunk => Some(b"size"),
            Self::String => Some(b"coder"),
            Self::DirectBuffer => Some(b"capacity"),
            _ => None,
        }
    }
}

fn strength(name: &str) -> Option<Strength> {
    match name.strip_prefix("java.lang.ref.")? {
        "SoftReference" => Some(Strength::Soft),
        "WeakReference" => Some(Strength::Weak),
        "FinalReference" => Some(Strength::Final),
        "PhantomReference" => Some(Strength::Phantom),
        _ => None,
    }
}

/// `a.B/0x1f00` for the hidden class `a/B+0x1f00`, and `[I` for what the `hprof` agent calls `int[]`.
pub fn external_name(internal: &str) -> String {
    let element = internal.trim_end_matches("[]");
    if element.len() < internal.len() {
        let dimensions = "[".repeat((internal.len() - element.len()) / 2);
        return match Type::primitives().find(|it| it.keyword() == element) {
            Some(of) => format!("{dimensions}{}", char::from(of.descriptor())),
            None => format!("{dimensions}L{element};"),
        };
    }
    let mut name = internal.replace('/', ".");
    if let Some(plus) = name.rfind("+0x") {
        name.replace_range(plus..=plus, "/");
    }
    name
}

#[derive(Default)]
pub struct Classes {
    pub list: Vec<Class>,
    by_mirror: FxHashMap<u64, ClassId>,
    /// The boot loader's classes that objects need without naming them.
    by_name: FxHashMap<String, ClassId>,
    inherited: usize,
    pub memory: usize,
}

impl Classes {
    /// JDK 8 dumps some classes twice.
    pub fn add(&mut self, class: Class) -> Result<(), Error> {
        if self.by_mirror.contains_key(&class.mirror) {
            return Ok(());
        }
        if self.list.len() == limits::CLASSES {
            return Err(Error::PastLimit("more than 4 million classes"));
        }
        let id = self.list.len() as ClassId;
        if class.mirror != 0 {
            self.by_mirror.insert(class.mirror, id);
        }
        if class.loader == 0 && (class.name.len() == 2 || class.name == "java.lang.Class") {
            self.by_name.insert(class.name.clone(), id);
        }
        let fields = class.fields.capacity() + class.statics.capacity() + class.constants.len();
        self.memory += 2 * size_of::<Class>() + class.name.len() + 24 * fields;
        self.list.push(class);
        Ok(())
    }

    #[inline]
    pub fn with_mirror(&self, mirror: u64) -> Option<ClassId> {
        self.by_mirror.get(&mirror).copied()
    }

    /// `java.lang.Class` or the class of a primitive array, which is made up if it is missing.
    pub fn built_in(&mut self, name: &str) -> Result<ClassId, Error> {
        if !self.by_name.contains_key(name) {
            self.add(Class { name: name.into(), ..Class::default() })?;
        }
        Ok(self.by_name[name])
    }

    #[inline]
    pub fn lineage(
        &mut self,
        id: ClassId,
        symbols: &Symbols,
        id_size: usize,
    ) -> Result<&Lineage, Error> {
        if self.list[id as usize].lineage.is_none() {
            self.list[id as usize].lineage = Some(self.trace(id, symbols, id_size)?);
        }
        Ok(self.list[id as usize].lineage.get_or_insert_default())
    }

    #[cold]
    fn trace(&mut self, id: ClassId, symbols: &Symbols, id_size: usize) -> Result<Lineage, Error> {
        let parent = |&id: &ClassId| self.with_mirror(self.list[id as usize].superclass);
        let chain: Vec<_> = std::iter::successors(Some(id), parent).take(MAX_DEPTH).collect();
        if chain.len() == MAX_DEPTH {
            return Err(Error::PastLimit("a class has 1,000 superclasses"));
        }
        let classes = chain.iter().map(|&id| (id, &self.list[id as usize]));
        let boot_names = classes.clone().filter(|it| it.1.loader == 0).map(|it| &*it.1.name);
        let own = &*self.list[id as usize].name;
        let kind = match own.starts_with('[') {
            true => Kind::of(own),
            false => boot_names.clone().filter(|name| !name.starts_with('[')).find_map(Kind::of),
        };
        let mut lineage = Lineage {
            superclass: chain.get(1).copied(),
            depth: chain.len(),
            kind: kind.unwrap_or_default(),
            strength: boot_names.clone().find_map(strength),
            ..Lineage::default()
        };
        self.inherited += classes.clone().map(|it| 1 + it.1.fields.len()).sum::<usize>();
        let mut ints = Vec::new();
        for (declarer, class) in classes {
            if self.inherited > MAX_INHERITED || lineage.len > super::input::CAPACITY {
                return Err(Error::PastLimit("its classes have too many fields"));
            }
            let first = lineage.slots.len();
            for field in &class.fields {
                let (start, end) = (lineage.len, lineage.len + field.of.size(id_size));
                if field.of == Type::REFERENCE {
                    lineage.slots.push(Slot { name: field.name, declarer, offset: start as u32 });
                } else if lineage
                    .kind
                    .kept_field()
                    .is_some_and(|it| it == symbols.bytes(field.name))
                {
                    lineage.kept = Some(start..end);
                } else if field.of.descriptor() == b'I' {
                    ints.push((symbols.bytes(field.name), (field.name, start..end)));
                }
                lineage.len = end;
            }
            lineage.slots[first..].reverse();
        }
        if lineage.kind == Kind::Plain && lineage.kept.is_none() {
            (lineage.id_field, lineage.kept) = naming::id_field(ints).map(|it| it.1).unzip();
        }
        lineage.slots.reverse();
        self.memory += lineage.slots.capacity() * size_of::<Slot>();
        Ok(lineage)
    }

    /// Each class with its lineage, once all have one.
    pub fn traced(&self) -> impl Iterator<Item = (&Class, &Lineage)> {
        self.list.iter().filter_map(|class| Some((class, class.lineage.as_ref()?)))
    }
}

impl Lineage {
    /// The slot of the topmost field of that name.
    pub fn slot(&self, symbols: &Symbols, name: &str) -> Option<u32> {
        let found = self.slots.iter().position(|slot| symbols.bytes(slot.name) == name.as_bytes());
        found.map(|slot| slot as u32)
    }
}
