//! The names of threads, loaders and, with `--names`, other objects.

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::lineage;
use crate::analysis::dominators::{Node, ROOT, Reference, Tree};
use crate::analysis::names::is_plumbing;
use crate::graph::{GraphFile, Root, Shape, Text};

/// An object that retains more than this is a thing of its own, and not another's name.
const MOST_NAME_OBJECTS: usize = 12;
/// The lengths of the groups of a UUID, some of which may have no decimal digit.
const UUID: [usize; 5] = [8, 4, 4, 4, 12];
/// A shorter word of hexadecimal digits is more likely a name, such as `db1`.
const SHORTEST_ID: usize = 4;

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
struct Candidate<'a> {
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
                    let offer = |node, is_lent| Candidate { node, is_lent, field_length, name };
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
    fn choose(&mut self, mut offers: Vec<Candidate<'a>>) {
        offers.sort_unstable();
        let mut bearers = FxHashMap::<_, Option<Node>>::default();
        let key = |offer: &Candidate<'a>| (self.tree.class(offer.node), offer.name);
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
}

/// The name of a thread with `*` for each number, UUID and other hexadecimal id.
pub fn thread_pattern(name: &str) -> String {
    let words: Vec<_> = name.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    let hex_digits = |word: &str| {
        let letters = word.trim_end_matches(|c: char| !c.is_alphanumeric());
        let digits = letters.strip_prefix("0x").unwrap_or(letters);
        if digits.chars().all(|c| c.is_ascii_hexdigit()) { letters.len() } else { 0 }
    };
    let (mut pattern, mut rest) = (String::new(), &words[..]);
    while let [word, ..] = rest {
        let is_uuid = rest.iter().take(UUID.len()).map(|it| hex_digits(it)).eq(UUID);
        let is_id = hex_digits(word) >= SHORTEST_ID && word.contains(|c: char| c.is_ascii_digit());
        let (taken, later) = rest.split_at(if is_uuid { UUID.len() } else { 1 });
        let last = taken[taken.len() - 1];
        if is_uuid || is_id {
            pattern.extend(["0", &last[hex_digits(last)..]]);
        } else {
            pattern.push_str(last);
        }
        rest = later;
    }
    without_numbers(&pattern)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_varies_in_a_threads_name_becomes_a_star() {
        for (name, pattern) in [
            ("pool-7-thread-12", "pool-*-thread-*"),
            ("http-nio-127.0.0.1-8080-exec-3", "http-nio-*-*-exec-*"),
            ("client-3f2a9c1e-77b0-4e1d-9a52-0c6de1f4b8a7", "client-*"),
            ("client-deadbeef-face-4bad-beef-cafebabeface-io", "client-*-io"),
            ("Poller@6d06d69c [0x00007f97]", "Poller@* [*]"),
            ("db1-feed-café", "db*-feed-café"),
        ] {
            assert_eq!(thread_pattern(name), pattern);
        }
    }
}
