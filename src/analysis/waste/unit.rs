//! Takes one collection apart into its wrappers, arrays and nodes, and what those hold.

use rustc_hash::FxHashMap;

use super::survey::{Sort, Survey};
use crate::analysis::dominators::{Node, Reference, Slot};
use crate::analysis::owners::classes::{Form, host, lineage, package};
use crate::analysis::owners::heap::ReferenceKind;
use crate::graph::{Class, ClassId};

/// No collection has more wrappers than this.
const MOST_WRAPPERS: usize = 4;

/// What the names of a collection's class and of its superclasses say.
#[derive(Clone, Copy, Default)]
pub struct Naming {
    pub is_set: bool,
    pub is_map: bool,
    /// Whether it keeps an order, if it is a set or a map.
    pub is_linked: bool,
    /// Whether an element's place in its array may mean something.
    pub is_table: bool,
}

impl Naming {
    fn of(classes: &[Class], class: ClassId) -> Self {
        let names = || lineage(classes, &classes[class as usize]).map(|it| &*it.name);
        let ends = |nouns: &[&str]| names().any(|name| nouns.iter().any(|it| name.ends_with(it)));
        let is_set = ends(&["Set", "SetView"]);
        let is_map = !is_set && ends(&["Map", "Cache", "Table", "Hashtable", "map"]);
        let is_table = is_set || is_map || ends(&["ReferenceArray"]);
        Self { is_set, is_map, is_linked: names().any(|name| name.contains("Linked")), is_table }
    }
}

/// It is used again for each collection. The lists have only what the collection dominates.
#[derive(Default)]
pub struct Unit {
    /// From the outside in, as a `HashSet` and its `HashMap`. The last has the arrays and the nodes.
    pub layers: Vec<Node>,
    /// That of all layers together.
    pub naming: Naming,
    /// The arrays of references in the fields of the last layer.
    pub arrays: Vec<Node>,
    pub nodes: u64,
    pub node_bytes: u64,
    pub last_node: Option<Node>,
    /// The boxes that only one of its nodes or arrays has.
    pub boxes: Vec<Node>,
    namings: FxHashMap<ClassId, Naming>,
    /// By the class of a collection and another class.
    parts: FxHashMap<(ClassId, ClassId), bool>,
}

impl Unit {
    pub fn core(&self) -> Node {
        self.layers[self.layers.len() - 1]
    }

    pub fn read(&mut self, survey @ Survey { heap, tree, .. }: &Survey, top: Node) {
        self.layers.clear();
        self.layers.push(top);
        while let Some(inner) = self.wrapped(survey).filter(|_| self.layers.len() <= MOST_WRAPPERS)
        {
            self.layers.push(inner);
        }
        self.naming = Naming::default();
        for class in self.layers.iter().map(|&layer| tree.class(layer)) {
            let own =
                self.namings.entry(class).or_insert_with(|| Naming::of(&heap.file.classes, class));
            let is_set = self.naming.is_set || own.is_set;
            self.naming = Naming { is_set, is_map: own.is_map && !is_set, ..*own };
        }

        self.arrays.clear();
        self.boxes.clear();
        (self.nodes, self.node_bytes, self.last_node) = (0, 0, None);
        let (core, mut rest) = (self.core(), tree.retained(self.core()));
        rest.start += 1;
        while let Some(node) = rest.next() {
            let is_own = match survey.sort(node) {
                Sort::References => tree.first_incoming(node).from == core,
                _ => heap.traits(node).form == Form::Node && self.is_part(survey, node),
            };
            match survey.sort(node) {
                Sort::References if is_own => self.arrays.push(node),
                _ if is_own => {
                    (self.nodes, self.node_bytes) =
                        (self.nodes + 1, self.node_bytes + tree.bytes(node));
                    self.last_node = Some(node);
                }
                Sort::Box if survey.sole_holder(node).is_some_and(|it| it != core) => {
                    self.boxes.push(node)
                }
                _ => rest.start = tree.retained(node).end,
            }
        }
    }

    /// The collection that the last layer has in place of contents of its own.
    fn wrapped(&mut self, survey: &Survey) -> Option<Node> {
        let (outer, mut inner) = (self.core(), None);
        for (_, to) in survey.details.references(outer) {
            if self.layers.contains(&to) || self.is_view(survey, to) {
                continue;
            }
            let is_own = survey.sort(to) == Sort::Collection && survey.tree.dominator(to) == outer;
            if !is_own || inner.replace(to).is_some_and(|other| other != to) {
                return None;
            }
        }
        inner
    }

    /// Whether the last layer has made it only to show itself in another way.
    fn is_view(&mut self, survey: &Survey, node: Node) -> bool {
        survey.tree.dominator(node) == self.core()
            && survey.heap.traits(node).form == Form::View
            && survey.details.references(node).all(|(_, to)| to == self.core())
    }

    /// Whether a node is of the kind that the last layer makes, and not an element that looks like one.
    fn is_part(&mut self, Survey { heap, tree, .. }: &Survey, node: Node) -> bool {
        let (own, class) = (tree.class(self.core()), tree.class(node));
        *self.parts.entry((own, class)).or_insert_with(|| {
            let classes = &heap.file.classes;
            let (name, is_jdks) = (&classes[class as usize].name, heap.traits(node).is_plumbing);
            // A weak entry cannot be a slot of an array.
            classes[class as usize].referent.is_none()
                && lineage(classes, &classes[own as usize]).any(|it| match host(name) {
                    Some(host) if host == it.name => !(is_jdks && host.contains(".Abstract")),
                    _ => !is_jdks && package(name) == package(&it.name),
                })
        })
    }

    /// Whether it has no element, and nothing else of the program's. `is_blank` is asked of primitive arrays.
    pub fn is_empty(&mut self, survey: &Survey, is_blank: impl Fn(Node) -> bool) -> bool {
        let (Survey { heap, details, .. }, core) = (survey, self.core());
        let is_jdks = heap.traits(core).name.starts_with("java.util.");
        // The JDK's queues always have one node.
        let is_sentinel = |node| is_jdks && details.used(node) == 0;
        if self.nodes > 1 || self.last_node.is_some_and(|node| !is_sentinel(node)) {
            return false;
        }
        let (mut has_room, mut has_more) = (self.nodes > 0, false);
        for (slot, to) in details.references(core) {
            match survey.sort(to) {
                Sort::References if details.used(to) > 0 => return false,
                Sort::Primitives(_) if !is_blank(to) => return false,
                Sort::References | Sort::Primitives(_) => has_room = true,
                _ if self.layers.contains(&to) || self.is_view(survey, to) => {}
                _ => has_more |= !is_comparator(survey, core, slot),
            }
        }
        // Beside room for elements, what else one of the JDK has is a lock or a queue.
        !has_more || has_room && is_jdks
    }
}

fn is_comparator(survey: &Survey, from: Node, slot: Slot) -> bool {
    let place = survey.heap.place(Reference { from, to: from, slot });
    matches!(place, ReferenceKind::Field { name: "comparator", .. })
}
