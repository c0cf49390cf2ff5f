//! Builds small heaps by hand, as graph files.

use std::io::Write;

use hookspot::analysis::dominators::Tree;
use hookspot::analysis::owners::{self, Answer, Question};
use hookspot::analysis::waste;
use hookspot::graph::*;

pub const MIRROR_BYTES: u64 = 96;

struct Entry {
    id: Id,
    class: ClassId,
    extent: u64,
    references: Vec<(u32, Id)>,
}

/// Objects are numbered in the order of their making, far enough apart for any size.
pub struct Heap {
    pub source: Source,
    pub time_ms: u64,
    pub pid: Option<u32>,
    pub classes: Vec<Class>,
    shapes: Vec<Shape>,
    objects: Vec<Entry>,
    pub links: Vec<Link>,
    pub roots: Vec<Root>,
    pub threads: Vec<Thread>,
    pub labels: Vec<Label>,
    /// With this, it is a graph as the agent writes it now. Without, it is as in format 1.
    pub closing: Option<Closing>,
    pub keeps_classes: bool,
    parts: Vec<(Reading, Part, Vec<Value>)>,
}

impl Heap {
    pub fn new() -> Self {
        let (classes, shapes, objects, links, roots, threads, labels) = Default::default();
        let (source, (closing, keeps_classes, parts)) =
            (Source::ConcurrentCycle, Default::default());
        let mut heap = Self {
            source,
            time_ms: 0,
            pid: None,
            classes,
            shapes,
            objects,
            links,
            roots,
            threads,
            labels,
            closing,
            keeps_classes,
            parts,
        };
        heap.shaped("java.lang.Class", Shape::Mirror { slots: 0 }, &[]);
        heap
    }

    /// A class of the boot loader, with its mirror.
    pub fn shaped(&mut self, name: &str, shape: Shape, fields: &[&str]) -> ClassId {
        let id = self.classes.len() as ClassId;
        let fields = fields.iter().map(|&name| Field { name: name.into(), declarer: id }).collect();
        let mirror = self.sized(0, MIRROR_BYTES);
        self.classes.push(Class { name: name.into(), mirror, fields, ..Class::default() });
        self.shapes.push(shape);
        id
    }

    /// Its instances have 24 bytes. A class of that name that exists is used again.
    pub fn class(&mut self, name: &str, fields: &[&str]) -> ClassId {
        let shape = Shape::Instance { size: 24, slots: fields.len() as u32 };
        self.named(name).unwrap_or_else(|| self.shaped(name, shape, fields))
    }

    fn named(&self, name: &str) -> Option<ClassId> {
        self.classes.iter().position(|class| class.name == name).map(|id| id as ClassId)
    }

    pub fn sized(&mut self, class: ClassId, extent: u64) -> Id {
        let id = (self.objects.len() as u64 + 1) * 3;
        self.objects.push(Entry { id, class, extent, references: Vec::new() });
        id
    }

    pub fn set(&mut self, from: Id, slot: u32, to: Id) {
        let references = &mut self.objects[(from % COPY / 3 - 1) as usize].references;
        references.push((slot, to));
    }

    fn filled(&mut self, class: ClassId, extent: u64, slots: &[Id]) -> Id {
        let id = self.sized(class, extent);
        (0..).zip(slots).for_each(|(slot, &to)| self.set(id, slot, to));
        id
    }

    pub fn instance(&mut self, class: ClassId, slots: &[Id]) -> Id {
        self.filled(class, 0, slots)
    }

    /// An object of a class with just these fields.
    pub fn object(&mut self, class: &str, fields: &[(&str, Id)]) -> Id {
        let (names, slots): (Vec<_>, Vec<_>) = fields.iter().copied().unzip();
        let class = self.class(class, &names);
        self.instance(class, &slots)
    }

    /// A `byte[]` that takes `size` bytes in all.
    pub fn bytes(&mut self, size: u64) -> Id {
        let shape = Shape::PrimitiveArray { header: 16, element: 1 };
        let class = self.named("[B").unwrap_or_else(|| self.shaped("[B", shape, &[]));
        self.sized(class, size - 16)
    }

    pub fn array(&mut self, element: &str, elements: &[Id]) -> Id {
        let (name, shape) =
            (format!("[L{element};"), Shape::ReferenceArray { header: 16, element: 4 });
        let class = self.named(&name).unwrap_or_else(|| self.shaped(&name, shape, &[]));
        self.filled(class, elements.len() as u64, elements)
    }

    pub fn list(&mut self, elements: &[Id]) -> Id {
        let array = self.array("java.lang.Object", elements);
        self.object("java.util.ArrayList", &[("elementData", array)])
    }

    /// That many objects of a class, each of which retains 1,024 bytes.
    pub fn many(&mut self, class: &str, count: usize) -> Vec<Id> {
        let one = |_| {
            let data = self.bytes(1000);
            self.object(class, &[("data", data)])
        };
        (0..count).map(one).collect()
    }

    /// Makes an object, to which nothing refers yet, newer than the snapshot.
    pub fn bridge(&mut self, id: Id) -> Id {
        self.objects[(id / 3 - 1) as usize].id += BRIDGE;
        id + BRIDGE
    }

    /// Makes an object, to which nothing refers yet, a copy of a young one.
    pub fn young(&mut self, id: Id) -> Id {
        self.objects[(id / 3 - 1) as usize].id += UNMARKED + COPY;
        id + UNMARKED + COPY
    }

    /// Writes all the slots of an object again.
    pub fn again(&mut self, reading: Reading, holder: Id, slots: &[Id]) {
        let values = (0..).zip(slots).filter(|it| *it.1 != 0).map(|(slot, &to)| Value { slot, to });
        self.parts.push((reading, Part { holder, first: 0, slots: 0 }, values.collect()));
    }

    pub fn set_static(&mut self, class: &str, name: &str, to: Id) {
        let class = self.class(class, &[]);
        let class = &mut self.classes[class as usize];
        class.statics.push(name.into());
        let (mirror, slot) = (class.mirror, class.statics.len() as u32 - 1);
        self.set(mirror, slot, to);
    }

    pub fn root(&mut self, kind: RootKind, object: Id) {
        self.roots.push(Root { object, kind, thread: None, method: None });
    }

    /// A live thread, and its number.
    pub fn thread(&mut self, name: &str, target: Id) -> u32 {
        let object = self.object("java.lang.Thread", &[("target", target)]);
        let number = self.threads.len() as u32;
        self.threads.push(Thread { number, name: name.into(), object });
        self.roots.push(Root {
            object,
            kind: RootKind::Thread,
            thread: Some(number),
            method: None,
        });
        number
    }

    pub fn local(&mut self, thread: u32, method: &str, object: Id) {
        let (thread, method) = (Some(thread), Some(method.into()));
        self.roots.push(Root { object, kind: RootKind::Local, thread, method });
    }

    pub fn reference(&mut self, strength: Strength, referent: Id) -> Id {
        let class = self.class(&format!("java.lang.ref.{strength:?}Reference"), &["referent"]);
        self.classes[class as usize].referent = Some((strength, 0));
        self.instance(class, &[referent])
    }

    /// A live thread that has a value for each of some `ThreadLocal`s.
    pub fn thread_with_values(&mut self, name: &str, values: &[(Id, Id)]) {
        let class =
            self.class("java.lang.ThreadLocal$ThreadLocalMap$Entry", &["referent", "value"]);
        self.classes[class as usize].referent = Some((Strength::Weak, 0));
        let entries = Vec::from_iter(values.iter().map(|it| self.instance(class, &[it.0, it.1])));
        let table = self.array("java.lang.ThreadLocal$ThreadLocalMap$Entry", &entries);
        let map = self.object("java.lang.ThreadLocal$ThreadLocalMap", &[("table", table)]);
        self.thread(name, map);
    }

    pub fn name(&mut self, object: Id, field: &str, value: &str) {
        let text = Text::Name { field: field.into(), value: value.into() };
        self.labels.push(Label { object, text });
    }

    pub fn encode(&self) -> Vec<u8> {
        self.encode_with(|_| {})
    }

    pub fn encode_with(&self, more: impl FnOnce(&mut Encoder)) -> Vec<u8> {
        let mut encoder = Encoder::new(&Head {
            alignment: 8,
            source: self.source,
            time_ms: self.time_ms,
            pid: self.pid,
            keeps_classes: self.keeps_classes,
            ..Head::default()
        });
        for (&shape, class) in self.shapes.iter().zip(&self.classes) {
            let id = encoder.shape(shape);
            encoder.class(id, class);
        }
        for Entry { id, class, extent, references } in &self.objects {
            encoder.object(*id, *class, *extent);
            references.iter().for_each(|&(slot, to)| encoder.reference(slot, to));
        }
        self.links.iter().for_each(|link| encoder.link(link.from, link.slot, link.to));
        self.roots.iter().for_each(|root| encoder.root(root));
        self.threads.iter().for_each(|thread| encoder.thread(thread));
        self.labels.iter().for_each(|label| encoder.label(label));
        self.parts.iter().for_each(|(reading, part, values)| encoder.part(*reading, *part, values));
        self.closing.iter().for_each(|&closing| encoder.closing(closing));
        more(&mut encoder);
        encoder.note("a note");
        encoder.finish().unwrap()
    }

    pub fn tree(&self) -> (GraphFile, Tree) {
        Self::load(&self.encode())
    }

    pub fn load(encoded: &[u8]) -> (GraphFile, Tree) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(encoded).unwrap();
        let file = GraphFile::from_file(file).unwrap();
        let tree = Tree::build(&file).unwrap();
        (file, tree)
    }

    /// Also checks that the rows add up.
    pub fn ask(&self, question: &Question) -> Answer {
        let (file, tree) = self.tree();
        let answer = owners::owners(&file, &tree, question);
        let in_rows: u64 = answer.owners.iter().map(|owner| owner.retained_bytes).sum();
        assert_eq!(in_rows + answer.unattributed_bytes, answer.live_bytes);
        assert!(answer.live_bytes == file.end.bytes || self.closing.is_some());
        let waste = waste::waste(&file, &Tree::build_numbered(&file).unwrap(), 5).unwrap();
        assert!(
            waste.live_bytes == answer.reachable_bytes && waste.wasted_bytes <= waste.live_bytes
        );
        answer
    }

    pub fn why(&self) -> Answer {
        self.ask(&Question::default())
    }
}
