//! The names of threads, loaders and, with `--names`, other objects.

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::lineage;
use crate::analysis::dominators::{Node, ROOT, Reference, Tree};
use crate::analysis::names::is_plumbing;
use crate::graph::{GraphFile, Root, Shape, Text, limits};

/// An object that retains more than this is a thing of its own, and not another's name.
const MOST_NAME_OBJECTS: usize = 12;

pub struct Labels<'a> {
    file: &'a GraphFile,
    tree: &'a Tree,
    threads: FxHashMap<Node, &'a str>,
    threads_by_number: FxHashMap<u32, &'a str>,
    virtual_threads: FxHashSet<u32>,
    names: FxHashMap<Node, &'a str>,
}

/// A name that an object might go by. Of an object's, the least is taken.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Offer<'a> {
    node: Node,
    is_lent: bool,
    /// `name` goes before `displayName`.
    field_length: usize,
    name: &'a str,
}

impl<'a> Labels<'a> {
    pub fn new(file: &'a GraphFile, tree: &'a Tree) -> Self {
        let (threads, threads_by_number, virtual_threads, names) = Default::default();
        let mut labels = Self { file, tree, threads, threads_by_number, virtual_threads, names };
        let mut offers = Vec::new();
        let class_names: FxHashSet<_> = file.classes.iter().map(|class| &*class.name).collect();
        let found = file.labels.iter().zip(&tree.marks.labels).filter(|it| *it.1 != ROOT);
        for (label, &node) in found {
            match &label.text {
                Text::Thread(name) => drop(labels.threads.insert(node, name)),
                Text::Loader(name) => drop(labels.names.insert(node, name)),
                // A logger is named after a class, which the path shows anyway.
                Text::Name { value, .. } if class_names.contains(&**value) => {}
                Text::Name { field, value } if !value.is_empty() => {
                    let (field_length, name) = (field.len(), &**value);
                    let offer = |node, is_lent| Offer { node, is_lent, field_length, name };
                    offers.push(offer(node, false));
                    offers.extend(labels.borrowers(node).into_iter().map(|it| offer(it, true)));
                }
                _ => {}
            }
        }
        labels.choose(offers);
        for (thread, &node) in file.threads.iter().zip(&tree.marks.threads) {
            if node != ROOT
                && file.classes[tree.class(node) as usize].name == "java.lang.VirtualThread"
            {
                labels.virtual_threads.insert(thread.number);
            }
            let name = Some(&*thread.name).filter(|name| !name.is_empty());
            if let Some(name) = name.or(labels.threads.get(&node).copied()) {
                labels.threads_by_number.insert(thread.number, name);
                labels.threads.extend((node != ROOT).then_some((node, name)));
            }
        }
        labels
    }

    /// A queue is named by its destination, and a variable by its symbol. So a small object of the
    /// program's lends its name to those that hold it.
    fn borrowers(&self, node: Node) -> Vec<Node> {
        let (tree, classes) = (self.tree, &self.file.classes);
        let class = &classes[tree.class(node) as usize];
        let is_enum = lineage(classes, class).any(|it| it.name == "java.lang.Enum");
        if tree.retained(node).len() > MOST_NAME_OBJECTS || is_enum || is_plumbing(&class.name) {
            return Vec::new();
        }
        let is_field = |it: &Reference| {
            let shape = self.file.shapes[tree.class(it.from) as usize];
            matches!(shape, Shape::Instance { .. }) && !it.slot.is_deferred()
        };
        let mut classes_seen = FxHashMap::<_, usize>::default();
        let holders = tree.incoming(node).filter(is_field).map(|it| it.from);
        // Two holders of a class are enough to show that the name does not tell them apart.
        let few = holders.filter(|&holder| {
            let seen = classes_seen.entry(tree.class(holder)).or_default();
            *seen += 1;
            *seen <= 2
        });
        few.collect()
    }

    /// A name that another object of the same class has too tells nothing, unless it is the `name`.
    fn choose(&mut self, mut offers: Vec<Offer<'a>>) {
        offers.sort_unstable();
        let mut bearers = FxHashMap::<_, Option<Node>>::default();
        let key = |offer: &Offer<'a>| (self.tree.class(offer.node), offer.name);
        for offer in &offers {
            bearers.entry(key(offer)).or_insert(Some(offer.node)).take_if(|it| *it != offer.node);
        }
        for offer in &offers {
            let is_the_name = !offer.is_lent && offer.field_length == "name".len();
            if is_the_name || bearers[&key(offer)].is_some() {
                self.names.entry(offer.node).or_insert(offer.name);
            }
        }
    }

    pub fn name(&self, node: Node) -> Option<&'a str> {
        self.thread(node).or_else(|| self.names.get(&node).copied().filter(|name| !name.is_empty()))
    }

    pub fn thread(&self, node: Node) -> Option<&'a str> {
        self.threads.get(&node).copied()
    }

    /// The name of the thread whose stack has the root.
    pub fn thread_of(&self, root: &Root) -> Option<&'a str> {
        self.threads_by_number.get(&root.thread?).copied()
    }

    pub fn is_of_virtual_thread(&self, root: &Root) -> bool {
        root.thread.is_some_and(|number| self.virtual_threads.contains(&number))
    }

    pub fn native_bytes(&self) -> Vec<(Node, u64)> {
        let labels = self.file.labels.iter().zip(&self.tree.marks.labels);
        let buffers = labels.filter_map(|(label, &node)| match label.text {
            Text::NativeBytes(bytes) if node != ROOT => {
                Some((node, bytes.min(limits::OBJECT_BYTES)))
            }
            _ => None,
        });
        buffers.collect()
    }
}

/// `pool-*-thread-*` for `pool-7-thread-2`.
pub fn without_numbers(name: &str) -> String {
    let mut pattern = String::new();
    for c in name.chars() {
        if !c.is_ascii_digit() {
            pattern.push(c);
        } else if pattern.ends_with("*.") {
            pattern.pop();
        } else if !pattern.ends_with('*') {
            pattern.push('*');
        }
    }
    pattern
}
