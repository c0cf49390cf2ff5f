//! The names that `--names` has read, and the routes by which an object comes by one.
//!
//! An object seldom has its name in a field of its own. A queue has it in its address, a map's value in its
//! key, and a tree in the index that holds it. So a route goes up to holders first, and then down fields.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::{Traits, lineage};
use crate::analysis::calls::library;
use crate::analysis::dominators::{Node, ROOT, Reference, Tree};
use crate::analysis::names::simple_name;
use crate::graph::naming::{MAX_NAMED_INSTANCES, holds_a_name};
use crate::graph::{ClassId, GraphFile, Shape, Text};

/// How many fields a route goes down.
const MOST_DOWN: usize = 3;
/// What a step down adds to a route's length, where a step up to one of the program's objects adds 1.
const DOWN_LENGTH: usize = 3;
/// What it adds that the name is in another library than the object that goes by it, as a logger's is.
const FOREIGN_LENGTH: usize = 100;
/// How many references to an object are looked at, and how many of one field are followed.
const MOST_HOLDERS: usize = 256;
const MOST_OF_A_FIELD: usize = 16;
/// How many hops up from one object are tried, and as many down.
const MOST_ROUTES: usize = 2000;
/// How many objects are counted, of those that have a name by one route.
const MOST_BEARERS: usize = 10_000;
/// The references that lead to names are kept up to this many, and one more for every four objects.
const LEAST_LEADS: usize = 1 << 20;
const MOST_CLIMB: usize = 64;
const MOST_REMEMBERED: usize = 100_000;

/// A field, by the family of the class that declares it. The elements of arrays have an empty name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Field<'a> {
    pub name: &'a str,
    pub class: ClassId,
}

/// An object, its field, and the name in that.
type Named<'a> = (Node, Field<'a>, &'a str);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Hop<'a> {
    Up(Field<'a>),
    Down(Field<'a>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route<'a> {
    hops: Vec<Hop<'a>>,
    /// The field that has the name.
    pub end: Field<'a>,
    pub length: usize,
    /// The family of the object at which it stops going up.
    turn: ClassId,
    /// That of the object with the name.
    pub bearer: ClassId,
}

impl Route<'_> {
    /// Whether it is the same way through other classes, as from another kind of index.
    pub fn is_like(&self, other: &Self) -> bool {
        self.length == other.length && self.hops.len() == other.hops.len()
    }

    /// Whether it ends in the object itself, or in one that it refers to.
    pub fn is_nearby(&self) -> bool {
        matches!(self.hops[..], [] | [Hop::Down(_)]) && self.length < FOREIGN_LENGTH
    }
}

/// The start of some routes, and the objects that it has led to.
struct Reach<'a> {
    hops: Vec<Hop<'a>>,
    nodes: Vec<Node>,
    up: usize,
    down: usize,
    turn: ClassId,
    /// Whether there were more objects than were followed.
    is_partial: bool,
    /// Whether it has gone up out of a collection, whose holders are those of all its elements.
    is_outside: bool,
}

/// Where a route leads from one object.
#[derive(Clone, Copy, PartialEq)]
enum Outcome<'a> {
    Nowhere,
    Name(&'a str),
    /// What several hold is none's.
    Several,
}

impl Outcome<'_> {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nowhere, it) | (it, Self::Nowhere) => it,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

pub struct Names<'a> {
    file: &'a GraphFile,
    tree: &'a Tree,
    classes: Vec<Role>,
    /// In order.
    names: Vec<Named<'a>>,
    /// The objects that have each name, for the fields that have more than one name.
    bearers: FxHashMap<Field<'a>, FxHashMap<&'a str, Vec<Node>>>,
    /// The references on the ways down to those, in the order of their holders.
    leads: Vec<Reference>,
}

#[derive(Clone, Copy)]
struct Role {
    family: ClassId,
    is_collection: bool,
    is_plumbing: bool,
    /// Of its family. Filled in only if there are names.
    instances: u32,
}

impl<'a> Names<'a> {
    pub fn new(file: &'a GraphFile, tree: &'a Tree, traits: &[Traits]) -> Self {
        let role = |&Traits { family, is_collection, is_plumbing, .. }| Role {
            family,
            is_collection,
            is_plumbing,
            instances: 0,
        };
        let (classes, (names, bearers, leads)) =
            (traits.iter().map(role).collect(), Default::default());
        let mut this = Self { file, tree, classes, names, bearers, leads };
        let (mut names, ids) = this.labels();
        names.sort_unstable();
        this.names = names;
        let by_ids = this.by_ids(&ids);
        let mut names = std::mem::take(&mut this.names);
        names.extend(by_ids);
        if names.is_empty() {
            return this;
        }
        let mut instances = vec![0; traits.len()];
        for node in (1..tree.nodes()).filter(|&node| tree.bytes(node) > 0) {
            instances[tree.class(node) as usize] += 1;
        }
        // Only some of so many have their names in the graph.
        names.retain(|it| instances[tree.class(it.0) as usize] <= MAX_NAMED_INSTANCES);
        names.sort_unstable();
        names.dedup();
        for (class, traits) in traits.iter().enumerate() {
            this.classes[traits.family as usize].instances += instances[class];
        }
        for &(node, field, name) in &names {
            this.bearers.entry(field).or_default().entry(name).or_default().push(node);
        }
        this.bearers.retain(|_, names| names.len() > 1);
        this.names = names;
        this.leads = this.leads();
        this
    }

    /// The names and the ids that the program's own classes declare, and the names of its loaders.
    fn labels(&self) -> (Vec<Named<'a>>, Vec<Named<'a>>) {
        let (classes, marks) = (&self.file.classes, &self.tree.marks);
        let class_names: FxHashSet<_> = classes.iter().map(|class| &*class.name).collect();
        let loaders = marks.loaders.iter().zip(&marks.permanent);
        let built_in: FxHashSet<_> = loaders.filter(|it| *it.1).map(|it| *it.0).collect();
        let (mut names, mut ids) = (Vec::new(), Vec::new());
        for (label, &node) in self.file.labels.iter().zip(&marks.labels).filter(|it| *it.1 != ROOT)
        {
            let (field, value) = match &label.text {
                Text::Loader(name) if !built_in.contains(&node) => ("name", &**name),
                // A logger is named after a class, which the path shows anyway.
                Text::Name { field, value } if !class_names.contains(&**value) => {
                    (&**field, &**value)
                }
                _ => continue,
            };
            let class = self.declarer(self.tree.class(node), field);
            let Role { family, is_plumbing, .. } = self.classes[class as usize];
            if !value.is_empty() && (!is_plumbing || matches!(label.text, Text::Loader(_))) {
                let list = if holds_a_name(field.as_bytes()) { &mut names } else { &mut ids };
                list.push((node, Field { name: field, class: family }, value));
            }
        }
        (names, ids)
    }

    fn declarer(&self, class: ClassId, field: &str) -> ClassId {
        let of = |class: ClassId| &self.file.classes[class as usize];
        let mut lineage = std::iter::successors(Some(class), |&it| of(it).superclass).take(32);
        let reference = of(class).fields.iter().rfind(|it| it.name == field).map(|it| it.declarer);
        let has_it = |&class: &ClassId| of(class).primitives.iter().any(|it| it.name == field);
        reference.or_else(|| lineage.find(has_it)).unwrap_or(class)
    }

    /// A `tableId` stands for the name of the `Table` that has that `id`, or else for itself.
    fn by_ids(&self, ids: &[Named<'a>]) -> Vec<Named<'a>> {
        let classes = &self.file.classes;
        let mut bearers = FxHashMap::<_, usize>::default();
        self.names.iter().for_each(|it| *bearers.entry((it.1, it.2)).or_default() += 1);
        let mut named = FxHashMap::<(String, &str), Outcome>::default();
        for &(node, _, id) in ids.iter().filter(|it| it.1.name == "id") {
            let rarest = self.own(node).min_by_key(|it| (it.0.name != "name", bearers[it]));
            let Some((_, name)) = rarest else { continue };
            for class in lineage(classes, &classes[self.tree.class(node) as usize]) {
                let noun = simple_name(&class.name);
                let noun = noun.rsplit('$').next().unwrap_or_default().to_lowercase();
                let known = named.entry((noun, id)).or_insert(Outcome::Nowhere);
                *known = known.and(Outcome::Name(name));
            }
        }
        let foreign = ids.iter().filter_map(|&(node, field, id)| {
            match named.get(&(field.name.strip_suffix("Id")?.to_lowercase(), id)) {
                Some(&Outcome::Name(name)) => Some((node, field, name)),
                _ => Some((node, field, id)),
            }
        });
        foreign.collect()
    }

    /// A level that would take too much memory is left out whole, so that a route holds for all objects or for none.
    fn leads(&self) -> Vec<Reference> {
        let bearers = self.bearers.values().flat_map(|names| names.values().flatten());
        let mut level = Vec::from_iter(bearers.copied());
        let (mut leads, mut seen) = (Vec::new(), vec![false; self.tree.nodes() as usize]);
        let most = self.tree.nodes() as usize / 4 + LEAST_LEADS;
        for _ in 0..MOST_DOWN {
            level.retain(|&node| !std::mem::replace(&mut seen[node as usize], true));
            let known = leads.len();
            let references = level.iter().flat_map(|&node| self.tree.incoming(node));
            leads.extend(references.filter(|&it| self.leads_down(it)).take(most + 1 - known));
            if leads.len() > most {
                leads.truncate(known);
                break;
            }
            level = leads[known..].iter().map(|it| it.from).collect();
        }
        leads.sort_unstable_by_key(|it| it.from);
        leads
    }

    /// What a collection holds does not name it, but an entry goes by its key.
    fn leads_down(&self, reference: Reference) -> bool {
        self.field(reference).is_some_and(|field| {
            !self.role(reference.from).is_collection || is_called(field, "key")
        })
    }

    fn role(&self, node: Node) -> Role {
        self.classes[self.tree.class(node) as usize]
    }

    /// `None` unless it is a strong reference in an instance or an array.
    fn field(&self, Reference { from, slot, .. }: Reference) -> Option<Field<'a>> {
        let class = self.tree.class(from) as usize;
        match self.file.shapes[class] {
            _ if from == ROOT || slot.is_deferred() => None,
            Shape::ReferenceArray { .. } => Some(Field { name: "", class: 0 }),
            Shape::Instance { .. } => {
                let field = self.file.classes[class].fields.get(slot.index()?)?;
                Some(Field {
                    name: &field.name,
                    class: self.classes[field.declarer as usize].family,
                })
            }
            _ => None,
        }
    }

    /// Whether any object has a name that could tell it from another.
    pub fn are_any(&self) -> bool {
        !self.bearers.is_empty()
    }

    /// Whether the field has more than one name, in whichever objects.
    pub fn varies(&self, field: Field<'a>) -> bool {
        self.bearers.contains_key(&field)
    }

    /// The names in the object's own fields.
    pub fn own(&self, node: Node) -> impl Iterator<Item = (Field<'a>, &'a str)> {
        let names = &self.names[self.names.partition_point(|it| it.0 < node)..];
        names.iter().take_while(move |it| it.0 == node).map(|it| (it.1, it.2))
    }

    /// Whether its class has no other instance.
    pub fn is_alone(&self, node: Node) -> bool {
        self.classes[self.role(node).family as usize].instances < 2
    }

    /// Whether a collection has it, which is where one object becomes one of many.
    pub fn is_element(&self, node: Node) -> bool {
        self.tree.incoming(node).take(MOST_HOLDERS).any(|it| self.role(it.from).is_collection)
    }

    fn below(&self, node: Node) -> impl Iterator<Item = (Field<'a>, Node)> {
        let leads = &self.leads[self.leads.partition_point(|it| it.from < node)..];
        let leads = leads.iter().take_while(move |it| it.from == node);
        leads.filter_map(|&it| Some((self.field(it)?, it.to)))
    }

    /// From inside a collection, it leads to the holders of that.
    fn above(&self, mut node: Node) -> impl Iterator<Item = (Field<'a>, Node)> {
        for _ in 0..MOST_CLIMB {
            let dominator = self.tree.dominator(node);
            let is_value = || {
                self.field(self.tree.first_incoming(node)).is_some_and(|it| is_called(it, "val"))
            };
            let is_inside = dominator != ROOT && self.role(dominator).is_collection;
            if !is_inside || !self.role(node).is_collection || is_value() {
                break;
            }
            node = dominator;
        }
        let holders = self.tree.incoming(node).take(MOST_HOLDERS);
        holders.filter_map(|it| Some((self.field(it)?, it.from)))
    }

    /// The routes that lead from the object to one name, the shortest first. None goes up through more than
    /// `most_up` of the program's objects, or through one that is the only one of its class.
    pub fn routes(&self, start: Node, most_up: usize) -> Vec<(Route<'a>, &'a str)> {
        let (mut found, mut tried) = (Vec::new(), [0; 2]);
        // For each field, the length of the shortest route that leads to several names in it.
        let mut ambiguous = FxHashMap::default();
        let mut seen = FxHashSet::from_iter([(start, None)]);
        let (nodes, turn) = (vec![start], self.role(start).family);
        let first = Reach {
            hops: Vec::new(),
            nodes,
            up: 0,
            down: 0,
            turn,
            is_partial: false,
            is_outside: false,
        };
        let mut waiting = VecDeque::from_iter(self.are_any().then_some(first));
        while let Some(reach) = waiting.pop_front() {
            let Reach { up, down, turn, is_partial, .. } = reach;
            let ends = reach.nodes.iter().flat_map(|&node| self.own(node));
            for (end, names) in grouped(ends.filter(|it| self.varies(it.0))) {
                let length = up + DOWN_LENGTH * down + self.foreign_length(&reach, end);
                if names.len() > 1 && !reach.is_outside {
                    let least = ambiguous.entry(end).or_insert(length);
                    *least = length.min(*least);
                } else if names.len() == 1 && !is_partial {
                    let (hops, bearer) = (reach.hops.clone(), self.role(reach.nodes[0]).family);
                    found.push((Route { hops, end, length, turn, bearer }, names[0]));
                }
            }
            for next in self.onward(&reach).filter(|it| it.up <= most_up) {
                let turn = (next.down > 0).then_some(next.turn);
                let new = next.nodes.iter().filter(|&&node| seen.insert((node, turn)));
                let tried = &mut tried[usize::from(turn.is_some())];
                if new.count() > 0 && *tried < MOST_ROUTES {
                    *tried += 1;
                    waiting.push_back(next);
                }
            }
        }
        found.retain(|(it, _)| ambiguous.get(&it.end).is_none_or(|&least| it.length < least));
        // Of an object's own names, `name` goes first, and then that of the topmost class.
        let classes = &self.file.classes;
        let depth = |field: Field| lineage(classes, &classes[field.class as usize]).count();
        found.sort_by_key(|(Route { length, end, .. }, name)| {
            (*length, end.name != "name", depth(*end), end.name.len(), *name)
        });
        found
    }

    /// One hop further. A route turns down only where an object is one of many.
    fn onward(&self, reach: &Reach<'a>) -> impl Iterator<Item = Reach<'a>> {
        let Reach { hops, nodes, up, down, .. } = reach;
        let may_turn = |node| self.role(node).is_collection || self.is_element(node);
        let goes_down = *down < MOST_DOWN && (*down > 0 || may_turn(nodes[0]));
        let lower = nodes.iter().filter(move |_| goes_down).flat_map(|&node| self.below(node));
        let higher = nodes.iter().filter(|_| *down == 0).flat_map(|&node| self.above(node));
        let lower = grouped(lower).map(|(field, next)| (Hop::Down(field), next));
        let higher = grouped(higher).map(|(field, next)| (Hop::Up(field), next));
        lower.chain(higher).filter(|it| !self.is_alone(it.1[0])).map(move |(hop, mut nodes)| {
            let Role { family, is_collection, is_plumbing, .. } = self.role(nodes[0]);
            let (up, down, turn) = match hop {
                Hop::Down(_) => (*up, down + 1, reach.turn),
                Hop::Up(_) => (up + usize::from(!is_collection && !is_plumbing), 0, family),
            };
            let is_partial = reach.is_partial || nodes.len() > MOST_OF_A_FIELD;
            let is_outside =
                reach.is_outside || down == 0 && self.role(reach.nodes[0]).is_collection;
            nodes.truncate(MOST_OF_A_FIELD);
            Reach {
                hops: [&hops[..], &[hop]].concat(),
                nodes,
                up,
                down,
                turn,
                is_partial,
                is_outside,
            }
        })
    }

    fn foreign_length(&self, reach: &Reach, end: Field) -> usize {
        let of = |class: ClassId| library(&self.file.classes[class as usize].name);
        let is_plain = self.classes[reach.turn as usize].is_plumbing || reach.down == 0;
        if is_plain || of(reach.turn) == of(end.class) { 0 } else { FOREIGN_LENGTH }
    }

    /// A function that gives the name of any object by the route.
    pub fn follower<'b>(
        &'b self,
        route: &'b Route<'a>,
    ) -> impl FnMut(Node) -> Option<&'a str> + 'b {
        let mut known = FxHashMap::default();
        move |node| {
            if known.len() > MOST_REMEMBERED {
                known.clear();
            }
            match self.follow(route, 0, node, &mut known) {
                Outcome::Name(name) => Some(name),
                _ => None,
            }
        }
    }

    fn follow(
        &self,
        route: &Route<'a>,
        at: usize,
        node: Node,
        known: &mut FxHashMap<(usize, Node), Outcome<'a>>,
    ) -> Outcome<'a> {
        if let Some(&outcome) = known.get(&(at, node)) {
            return outcome;
        }
        let by = |field| move |it: (Field<'a>, Node)| (it.0 == field).then_some(it.1);
        let next: Vec<_> = match route.hops.get(at) {
            Some(&Hop::Up(field)) => self.above(node).filter_map(by(field)).collect(),
            Some(&Hop::Down(field)) => self.below(node).filter_map(by(field)).collect(),
            None => {
                let name = self.own(node).find(|it| it.0 == route.end);
                return name.map_or(Outcome::Nowhere, |it| Outcome::Name(it.1));
            }
        };
        let outcome = match next.len() > MOST_OF_A_FIELD {
            true => Outcome::Several,
            false => (next.into_iter().map(|it| self.follow(route, at + 1, it, known)))
                .fold(Outcome::Nowhere, Outcome::and),
        };
        known.insert((at, node), outcome);
        outcome
    }

    /// Of the objects like the one from which the route goes down, how many have that name.
    /// `None` if none has another, so that it tells nothing.
    pub fn sharers(&self, route: &Route<'a>, name: &str) -> Option<usize> {
        let count = |bearers: &mut dyn Iterator<Item = Node>| {
            let mut nodes = Vec::from_iter(bearers.take(MOST_BEARERS));
            for &hop in route.hops.iter().rev() {
                let Hop::Down(field) = hop else { break };
                let references = nodes.iter().flat_map(|&node| self.tree.incoming(node));
                let references = references.filter(|&it| self.field(it) == Some(field));
                nodes = references.map(|it| it.from).take(MOST_BEARERS).collect();
            }
            nodes.iter().filter(|&&node| self.role(node).family == route.turn).count()
        };
        let names = self.bearers.get(&route.end)?;
        let mut others = names.iter().filter(|it| *it.0 != name).flat_map(|it| it.1).copied();
        let mut same = names.get(name)?.iter().copied();
        (count(&mut others) > 0).then(|| count(&mut same))
    }
}

fn is_called(field: Field, start: &str) -> bool {
    field.name.trim_start_matches('_').starts_with(start)
}

/// In the order of the fields' names, which is the same in every graph.
fn grouped<'a, T: Ord>(
    pairs: impl Iterator<Item = (Field<'a>, T)>,
) -> impl Iterator<Item = (Field<'a>, Vec<T>)> {
    let mut groups = std::collections::BTreeMap::<_, Vec<T>>::new();
    pairs.for_each(|(field, item)| groups.entry(field).or_default().push(item));
    groups.into_iter().map(|(field, mut items)| {
        items.sort_unstable();
        items.dedup();
        (field, items)
    })
}

/// Whether it is more of a number than a name, as `_0` and `n1` are.
pub fn is_serial(name: &str) -> bool {
    name.chars().filter(|c| c.is_alphabetic()).map(char::len_utf8).sum::<usize>() < 3
}
