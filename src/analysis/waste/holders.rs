//! For each object the field to change: the last of the program's own on a path to it, or else the root.

use rustc_hash::{FxHashMap, FxHashSet};

use super::survey::Survey;
use crate::analysis::dominators::{Node, ROOT, Reference, Slot, Tier};
use crate::analysis::owners::classes::Form;
use crate::analysis::owners::heap::{Heap, Origin, ReferenceKind};
use crate::analysis::owners::steps::identity;
use crate::graph::{ClassId, Shape};

pub type Holder = u32;

/// What the JVM keeps for itself, such as constants, and what is kept to be shared. No program can
/// change it.
pub const JVM: Holder = 0;

pub struct Holders {
    /// By node.
    holders: Vec<Holder>,
    names: Vec<String>,
    by_name: FxHashMap<String, Holder>,
}

impl Holders {
    /// In the tree's order, the first holder of an object comes before it.
    pub fn new(survey @ Survey { heap, tree, .. }: &Survey) -> Self {
        let holders = vec![JVM; survey.reachable().end as usize];
        let mut all = Self { holders, names: vec![String::new()], by_name: FxHashMap::default() };
        let mut by_field = FxHashMap::<(ClassId, Slot), Option<Holder>>::default();
        let loaders = FxHashSet::from_iter(&tree.marks.loaders);
        for node in survey.reachable() {
            let reference @ Reference { from, slot, .. } = tree.first_incoming(node);
            let own = match slot {
                _ if from == ROOT => Some(all.of_root(heap, reference)),
                Slot::CLASS | Slot::LOADER | Slot::SUPERCLASS | Slot::DEFINED | Slot::HANDLE => {
                    Some(JVM)
                }
                Slot::FRAME => Some(all.named(identity(heap, reference))),
                _ if matches!(heap.shape(from), Shape::Mirror { .. }) => {
                    Some(all.of_class(heap, reference))
                }
                _ if heap.thread_local_of_value(reference).is_some() => {
                    Some(all.named(identity(heap, reference)))
                }
                _ if heap.traits(from).is_plumbing || heap.traits(from).form != Form::Other => None,
                _ => *(by_field.entry((tree.class(from), slot)))
                    .or_insert_with(|| all.of_field(heap, reference)),
            };
            all.holders[node as usize] = match own.unwrap_or_else(|| all.of(from)) {
                JVM if loaders.contains(&node) => all.named("a class loader".into()),
                holder => holder,
            };
        }
        all
    }

    #[inline]
    pub fn of(&self, node: Node) -> Holder {
        self.holders.get(node as usize).copied().unwrap_or(JVM)
    }

    pub fn name(&self, holder: Holder) -> &str {
        &self.names[holder as usize]
    }

    fn named(&mut self, name: String) -> Holder {
        *self.by_name.entry(name).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() as Holder - 1
        })
    }

    fn of_root(&mut self, heap: &Heap, reference: Reference) -> Holder {
        match heap.origin(reference.to) {
            Some(Origin::Root(root)) if Tier::of_root(root.kind) == Tier::Vm => JVM,
            Some(Origin::Class(_)) | None => JVM,
            _ => self.named(identity(heap, reference)),
        }
    }

    fn of_class(&mut self, heap: &Heap, reference: Reference) -> Holder {
        let class = match heap.place(reference) {
            ReferenceKind::Static { class, .. } => class,
            ReferenceKind::Field { name: "reflectionData", .. } => {
                return self.named(identity(heap, reference));
            }
            _ => return JVM,
        };
        // As in `Integer$IntegerCache`, from which `valueOf` takes its boxes.
        let nested = heap.classes[class as usize].name.strip_prefix("java.lang.");
        match nested.and_then(|it| it.split_once('$')) {
            Some((outer, inner)) if inner.strip_suffix("Cache") == Some(outer) => JVM,
            _ => self.named(identity(heap, reference)),
        }
    }

    fn of_field(&mut self, heap: &Heap, reference: Reference) -> Option<Holder> {
        let ReferenceKind::Field { declarer, .. } = heap.place(reference) else { return None };
        (!heap.classes[declarer as usize].is_plumbing)
            .then(|| self.named(identity(heap, reference)))
    }
}
