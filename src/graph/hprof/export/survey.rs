//! What must be known of a graph's objects before the first is written.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::output::{ID_SIZE, OBJECT_HEAD, dumped_length};
use crate::graph::hprof::format::Type;
use crate::graph::{
    BRIDGE, Error, GraphFile, Id, Link, Object, Objects, Reading, Revisions, Shape, Text, UNMARKED,
};

/// How the objects of a class are written.
pub struct Plan {
    /// The bytes of an instance's fields.
    pub len: usize,
    /// Where among them each slot goes.
    pub offsets: Vec<Option<u32>>,
    pub stack: Option<usize>,
    pub capacity: Option<usize>,
    pub elements: Type,
}

pub struct Survey<'a> {
    graph: &'a GraphFile,
    /// By object and slot, the last value.
    links: FxHashMap<Id, BTreeMap<u32, Id>>,
    revisions: Revisions,
    /// By loader or hidden class, what the JVM keeps for it.
    pub handles: FxHashMap<Id, Vec<Id>>,
    /// The unmarked objects that nothing leads to. Most are copies of others.
    left_out: FxHashSet<Id>,
    /// By mirror, the class.
    mirrors: FxHashMap<Id, usize>,
    /// The addresses that are made up for unmarked objects and bridges, past the end of the heap.
    bridges: FxHashMap<Id, u64>,
    /// By stack chunk, the address that is made up for the array of its references.
    pub stacks: FxHashMap<Id, u64>,
    pub class_addresses: Vec<u64>,
    /// By class, the slots of its mirror that are not null.
    pub statics: Vec<Vec<(u32, Id)>>,
    /// By the array of a string, the label that is its text.
    pub texts: FxHashMap<Id, &'a str>,
    pub capacities: FxHashMap<Id, u32>,
    pub dump_bytes: u64,
}

impl<'a> Survey<'a> {
    /// `count` is the number of classes in the dump, which may have one more than the graph.
    pub fn new(graph: &'a GraphFile, plans: &[Plan], count: usize) -> Result<Self, Error> {
        let mut links = FxHashMap::<_, BTreeMap<_, _>>::default();
        let mut handles = FxHashMap::<_, Vec<_>>::default();
        graph.links(|link| match link.slot {
            Link::HANDLE => handles.entry(link.from).or_default().push(link.to),
            slot => _ = links.entry(link.from).or_default().insert(slot, link.to),
        })?;
        let mirrors = graph.classes.iter().enumerate().rev().map(|(id, class)| (class.mirror, id));
        let mut survey = Self {
            graph,
            links,
            revisions: graph.revisions(Reading::Revision)?,
            handles,
            left_out: FxHashSet::default(),
            mirrors: mirrors.filter(|it| it.0 != 0).collect(),
            bridges: FxHashMap::default(),
            stacks: FxHashMap::default(),
            class_addresses: Vec::new(),
            statics: Vec::new(),
            texts: FxHashMap::default(),
            capacities: FxHashMap::default(),
            dump_bytes: 0,
        };
        survey.left_out = survey.unreached()?;
        let strings = survey.measure(plans, count)?;
        let mut texts = FxHashMap::default();
        survey.visit(|object, references| {
            if let Some(&text) = strings.get(&object.id) {
                texts.extend(references.next().map(|(_, array)| (array, text)));
            }
            Ok(())
        })?;
        Ok(Self { texts, ..survey })
    }

    /// The unmarked objects that no root, no class and no marked object leads to.
    fn unreached(&self) -> Result<FxHashSet<Id>, Error> {
        let (graph, mut targets) = (self.graph, FxHashMap::<Id, Vec<Id>>::default());
        let mut pending = Vec::from_iter(graph.roots.iter().map(|root| root.object));
        pending.extend(graph.classes.iter().flat_map(|class| [class.mirror, class.loader]));
        pending.extend(self.handles.values().flatten());
        let is_unmarked = |id: &Id| (UNMARKED..BRIDGE).contains(id);
        self.visit(|object, references| {
            let unmarked = references.map(|(_, to)| to).filter(is_unmarked);
            match is_unmarked(&object.id) {
                true => _ = targets.insert(object.id, unmarked.collect()),
                false => pending.extend(unmarked),
            }
            Ok(())
        })?;
        while let Some(id) = pending.pop() {
            pending.extend(targets.remove(&id).unwrap_or_default());
        }
        Ok(targets.into_keys().collect())
    }

    /// Fills in all but `texts`, and gives the labels by their strings.
    fn measure(&mut self, plans: &[Plan], count: usize) -> Result<FxHashMap<Id, &'a str>, Error> {
        let graph = self.graph;
        let mut names = FxHashMap::<_, FxHashMap<_, _>>::default();
        for label in &graph.labels {
            let (field, text) = match &label.text {
                Text::Thread(text) | Text::Loader(text) => ("name", text),
                Text::Name { field, value } => (field.as_str(), value),
                &Text::NativeBytes(bytes) => {
                    self.capacities.insert(label.object, bytes as u32);
                    continue;
                }
            };
            names.entry(label.object).or_default().insert(field, text.as_str());
        }
        for thread in graph.threads.iter().filter(|thread| !thread.name.is_empty()) {
            names.entry(thread.object).or_default().insert("name", &thread.name);
        }

        let (mut strings, mut statics) = (FxHashMap::default(), vec![Vec::new(); count]);
        let (mut bridges, mut stacks) = (Vec::new(), Vec::new());
        let (mut heap_end, mut dump_bytes) = (0, 0u64);
        self.visit(|object, references| {
            let (shape, plan) =
                (graph.shapes[object.class as usize], &plans[object.class as usize]);
            let elements = dumped_length(object.length, plan.elements);
            let len = plan.len as u64 + elements * plan.elements.size(ID_SIZE as usize) as u64;
            dump_bytes = dump_bytes.saturating_add(OBJECT_HEAD + len);
            match object.id >= UNMARKED {
                true => bridges.push((object.id, object.size)),
                false => {
                    heap_end = self.address(object.id).saturating_add(object.size).max(heap_end)
                }
            }
            if let (Shape::Mirror { .. }, Some(&class)) = (shape, self.mirrors.get(&object.id)) {
                statics[class] = references.collect();
            } else if let Shape::StackChunk { .. } = shape {
                stacks.push((object.id, OBJECT_HEAD + ID_SIZE * references.count() as u64));
            } else if let Some(names) = names.get(&object.id) {
                let fields = &graph.classes[object.class as usize].fields;
                strings.extend(references.filter_map(|(slot, to)| {
                    Some((to, *names.get(&*fields.get(slot as usize)?.name)?))
                }));
            }
            Ok(())
        })?;

        let mirrors = self.mirrors.keys().map(|&mirror| self.address(mirror));
        let mut next = mirrors.fold(heap_end, u64::max).saturating_add(1 << 20) & !0xfff;
        let mut place = |size: u64| {
            let size = size.max(1).next_multiple_of(graph.head.alignment.max(8).into());
            next = next.saturating_add(size);
            next - size
        };
        self.bridges = bridges.into_iter().map(|(id, size)| (id, place(size))).collect();
        self.stacks = stacks.into_iter().map(|(id, size)| (id, place(size))).collect();
        let class_addresses = (0..count).map(|id| {
            let mirror = graph.classes.get(id).map(|class| class.mirror);
            let mirror = mirror.filter(|mirror| self.mirrors.get(mirror) == Some(&id));
            let address = mirror.map(|mirror| self.address(mirror)).filter(|&it| it != 0);
            address.unwrap_or_else(|| place(256))
        });
        self.class_addresses = class_addresses.collect();
        if next >= 1 << 63 {
            return Err(Error::Malformed("an object's id is not an address"));
        }
        (self.statics, self.dump_bytes) = (statics, dump_bytes);
        Ok(strings)
    }

    /// 0 for null, and for an unmarked object or a bridge that is not in the dump.
    #[inline]
    pub fn address(&self, id: Id) -> u64 {
        match id < UNMARKED {
            true => id.saturating_mul(self.graph.head.alignment.into()),
            false => self.bridges.get(&id).copied().unwrap_or(0),
        }
    }

    pub fn is_class(&self, id: Id) -> bool {
        self.mirrors.contains_key(&id)
    }

    /// Visits each object with its references, as the revisions and the links leave them.
    pub fn visit(
        &self,
        mut visit: impl FnMut(Object, &mut dyn Iterator<Item = (u32, Id)>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut buffer = Vec::new();
        for run in 0..self.graph.runs() {
            let mut objects = self.graph.run(run, &mut buffer)?;
            while let Some(object) = objects.next_object()? {
                if self.left_out.contains(&object.id) {
                    continue;
                } else if self.revisions.of(object.id).next().is_some() {
                    let values = self.revisions.apply(object.id, &mut objects)?;
                    let has_slot = |slot| object.length == 0 || slot < object.length;
                    let values = values.into_iter().map(|it| (it.slot, it.to));
                    visit(object, &mut values.filter(|it| has_slot(it.0)))?;
                    continue;
                }
                let mut slots = Slots { objects: &mut objects, error: None };
                match self.links.get(&object.id) {
                    None => visit(object, &mut slots)?,
                    Some(links) => {
                        let kept = slots.by_ref().filter(|it| !links.contains_key(&it.0));
                        let changed = links.iter().map(|(&slot, &to)| (slot, to));
                        let mut all: Vec<_> = kept.chain(changed.filter(|it| it.1 != 0)).collect();
                        all.sort_by_key(|it| it.0);
                        visit(object, &mut all.into_iter())?;
                    }
                }
                slots.error.map_or(Ok(()), Err)?;
            }
        }
        Ok(())
    }
}

/// The references of the last object of a run. An error ends them, and is kept.
struct Slots<'a, 'b> {
    objects: &'a mut Objects<'b>,
    error: Option<Error>,
}

impl Iterator for Slots<'_, '_> {
    type Item = (u32, Id);

    fn next(&mut self) -> Option<(u32, Id)> {
        self.objects.next_reference().map_err(|error| self.error = Some(error)).ok()?
    }
}
