//! The names of threads, loaders and, with `--names`, other objects.

use rustc_hash::FxHashMap;

use crate::analysis::dominators::{Node, ROOT, Tree};
use crate::graph::{GraphFile, Root, Shape, Text, limits};

/// An object that retains more than this is a thing of its own, and not another's name.
const MOST_NAME_OBJECTS: usize = 12;
/// How many holders of a name are looked at.
const MOST_HOLDERS: usize = 64;

pub struct Labels<'a> {
    file: &'a GraphFile,
    tree: &'a Tree,
    threads: FxHashMap<Node, &'a str>,
    threads_by_number: FxHashMap<u32, &'a str>,
    /// Each with its rank, of which the lowest is kept.
    names: FxHashMap<Node, (usize, &'a str)>,
}

impl<'a> Labels<'a> {
    pub fn new(file: &'a GraphFile, tree: &'a Tree) -> Self {
        let (threads, threads_by_number, names) = Default::default();
        let mut labels = Self { file, tree, threads, threads_by_number, names };
        for (label, &node) in file.labels.iter().zip(&tree.marks.labels).filter(|it| *it.1 != ROOT)
        {
            match &label.text {
                Text::Thread(name) => drop(labels.threads.insert(node, name)),
                Text::Loader(name) => labels.offer(node, 0, name),
                Text::Name { field, value } => {
                    labels.offer(node, field.len(), value);
                    labels.lend(node, value);
                }
                Text::NativeBytes(_) => {}
            }
        }
        for (thread, &node) in file.threads.iter().zip(&tree.marks.threads) {
            let name = Some(&*thread.name).filter(|name| !name.is_empty());
            if let Some(name) = name.or(labels.threads.get(&node).copied()) {
                labels.threads_by_number.insert(thread.number, name);
                labels.threads.extend((node != ROOT).then_some((node, name)));
            }
        }
        labels
    }

    fn offer(&mut self, node: Node, rank: usize, name: &'a str) {
        if !name.is_empty() {
            let best = self.names.entry(node).or_insert((rank, name));
            *best = (*best).min((rank, name));
        }
    }

    /// A queue is named by its destination, and a variable by its symbol. So a small object lends
    /// its name to a holder, unless others of the holder's class have the same object.
    fn lend(&mut self, node: Node, name: &'a str) {
        let tree = self.tree;
        let is_enum = |class: &crate::graph::Class| class.name == "java.lang.Enum";
        let class = &self.file.classes[tree.class(node) as usize];
        if tree.retained(node).len() > MOST_NAME_OBJECTS
            || super::classes::lineage(&self.file.classes, class).any(is_enum)
        {
            return;
        }
        let holders: Vec<_> = tree.incoming(node).take(MOST_HOLDERS).collect();
        for holder in holders.iter().filter(|holder| !holder.slot.is_deferred()) {
            let (from, class) = (holder.from, tree.class(holder.from));
            let is_alone = holders.iter().all(|it| it.from == from || tree.class(it.from) != class);
            let is_instance = matches!(self.file.shapes[class as usize], Shape::Instance { .. });
            if is_alone && is_instance {
                let fields = self.file.classes[tree.class(node) as usize].fields.len();
                self.offer(from, 1000 + fields, name);
            }
        }
    }

    pub fn name(&self, node: Node) -> Option<&'a str> {
        self.thread(node).or_else(|| self.names.get(&node).map(|&(_, name)| name))
    }

    pub fn thread(&self, node: Node) -> Option<&'a str> {
        self.threads.get(&node).copied()
    }

    /// The name of the thread whose stack has the root.
    pub fn thread_of(&self, root: &Root) -> Option<&'a str> {
        self.threads_by_number.get(&root.thread?).copied()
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
        } else if !pattern.ends_with('*') {
            pattern.push('*');
        }
    }
    pattern
}
