//! The names of threads, loaders and, with `--names`, the objects that have a field `name`.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::dominators::{Node, ROOT, Tree};
use crate::graph::{GraphFile, Root, Text};

/// The lengths of the groups of a UUID, some of which may have no decimal digit.
const UUID: [usize; 5] = [8, 4, 4, 4, 12];
/// A shorter word of hexadecimal digits is more likely a name, such as `db1`.
const SHORTEST_ID: usize = 4;

#[derive(Default)]
pub struct Labels<'a> {
    threads: FxHashMap<Node, &'a str>,
    threads_by_number: FxHashMap<u32, &'a str>,
    virtual_threads: FxHashSet<u32>,
    names: FxHashMap<Node, &'a str>,
}

impl<'a> Labels<'a> {
    pub fn new(file: &'a GraphFile, tree: &'a Tree) -> Self {
        let mut labels = Self::default();
        let class_names: FxHashSet<_> = file.classes.iter().map(|class| &*class.name).collect();
        let found = file.labels.iter().zip(&tree.marks.labels).filter(|it| *it.1 != ROOT);
        for (label, &node) in found {
            match &label.text {
                Text::Thread(name) => drop(labels.threads.insert(node, name)),
                Text::Loader(name) => drop(labels.names.insert(node, name)),
                // A logger is named after a class, which the path shows anyway.
                Text::Name { value, .. } if class_names.contains(&**value) => {}
                Text::Name { field, value } if field == "name" => {
                    labels.names.entry(node).or_insert(value);
                }
                _ => {}
            }
        }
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
