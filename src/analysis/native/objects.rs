//! The little that the join asks about Java objects.

use crate::analysis::dominators::{Node, ROOT, Tier, Tree};
use crate::analysis::names::is_plumbing;
use crate::graph::{Class, ClassId, GraphFile, Shape};

/// How many references to an object are looked at, and how many of its dominators.
pub const MOST_HOLDERS: usize = 16;
const MOST_DOMINATORS: usize = 64;

/// The ends of the names of the JDK's records of what to free.
const CLEANUPS: [&str; 3] = ["$Deallocator", "$ResourceCleanup", "$CleanupAction"];
/// The starts of the names of the classes that keep cleaners in lists.
const CLEANER_LISTS: [&str; 3] = ["jdk.internal.ref.", "java.lang.ref.", "java.nio.BufferCleaner"];

pub struct Objects<'a> {
    pub file: &'a GraphFile,
    pub tree: &'a Tree,
}

impl<'a> Objects<'a> {
    pub fn new(file: &'a GraphFile, tree: &'a Tree) -> Self {
        Self { file, tree }
    }

    pub fn class(&self, node: Node) -> &'a Class {
        &self.file.classes[self.tree.class(node) as usize]
    }

    pub fn shape(&self, node: Node) -> Shape {
        self.file.shapes[self.tree.class(node) as usize]
    }

    pub fn holders(&self, node: Node) -> impl Iterator<Item = Node> {
        let strong = self.tree.incoming(node).filter(|it| it.slot.tier() < Tier::Soft);
        strong.map(|it| it.from).take(MOST_HOLDERS)
    }

    /// Whether it is a `Reference`, or a part of a list of them.
    fn is_cleaner(&self, node: Node) -> bool {
        let name = self.class(node).name.trim_start_matches("[L");
        self.class(node).referent.is_some() || CLEANER_LISTS.iter().any(|it| name.starts_with(it))
    }

    /// Whether it only records what is to be freed.
    pub fn is_cleanup(&self, node: Node) -> bool {
        let superclass = self.class(node).superclass.map(|it| &self.file.classes[it as usize]);
        let mut names = std::iter::once(self.class(node)).chain(superclass).map(|it| &it.name);
        names.any(|name| is_plumbing(name) && CLEANUPS.iter().any(|it| name.ends_with(it)))
    }

    /// The object that a holder of an address works for, or else its class if it is as good as dead. A
    /// cleaner has the address in an object apart, which the one in use refers to as well.
    pub fn user(&self, holder: Node) -> Result<Node, ClassId> {
        let is_action = |it: &Node| self.class(*it).referent.is_some() && !self.is_entry(*it);
        let cleaner = std::iter::once(holder).chain(self.holders(holder)).find(is_action);
        let is_apart = self.tree.dominator(holder) == ROOT
            || cleaner.is_some_and(|it| self.tree.retained(it).contains(&holder));
        let user = match cleaner.filter(|_| is_apart) {
            None => Some(holder),
            Some(cleaner) => {
                let mut users = self.holders(holder).chain(self.holders(cleaner));
                users.find(|&it| it != holder && !self.is_cleaner(it))
            }
        };
        let is_alive = |node: &Node| *node < self.tree.tier_nodes(Tier::Final).start;
        user.filter(is_alive).ok_or(self.tree.class(holder))
    }

    /// Whether that `Reference` is an entry of a map, such as a thread's, and so keeps its value in use.
    fn is_entry(&self, reference: Node) -> bool {
        self.class(reference).fields.iter().any(|it| it.name.starts_with("val"))
    }

    /// The nearest object that retains both, unless only a class or the roots do.
    pub fn common_owner(&self, one: Node, other: Node) -> Option<Node> {
        let up = |&node: &Node| Some(self.tree.dominator(node)).filter(|&it| it != ROOT);
        let mut above = std::iter::successors(Some(one.min(other)), up).take(MOST_DOMINATORS);
        let found = above.find(|&it| self.tree.retained(it).contains(&one.max(other)));
        found.filter(|&it| one == other || !matches!(self.shape(it), Shape::Mirror { .. }))
    }

    /// Whether it matters which of the two has a block. It does not for the parts of one collection.
    pub fn are_rivals(&self, one: Node, other: Node) -> bool {
        let is_same_owner = |it| it == one.min(other) || is_plumbing(&self.class(it).name);
        !self.common_owner(one, other).is_some_and(is_same_owner)
    }
}
