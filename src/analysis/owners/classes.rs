//! Tells collections and their insides from the objects that they hold, for any library.
//!
//! A graph has no interfaces and no field types, so the evidence is the shape: arrays, nodes that
//! lead to more of their own kind, entries with a key and a value, and the classes around those.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::dominators::{ROOT, Tier, Tree};
use crate::analysis::names::{THREAD_LOCAL_ENTRY, family, is_plumbing, source_name};
use crate::graph::{Class, ClassId, GraphFile, Shape};

/// A class with more reference fields than this does more than hold elements.
const MOST_COLLECTION_FIELDS: usize = 28;
const MOST_NODE_FIELDS: usize = 10;
/// How many objects are looked at to find the classes that lead to their own kind.
const SAMPLES: u32 = 200_000;
/// Fewer such objects than this are a chain of parents or of handlers, and not a collection.
const LEAST_NODES: u32 = 64;

const COLLECTION_NOUNS: [&str; 16] = [
    "Map",
    "Cache",
    "List",
    "Set",
    "Queue",
    "Deque",
    "Vector",
    "Seq",
    "Table",
    "Hashtable",
    "map",
    "Array",
    "Buffer",
    "Collection",
    "Stack",
    "Trie",
];
/// Besides those, the words by which a class says that it only holds something.
const HOLDER_NOUNS: [&str; 9] =
    ["Box", "Entry", "Hash", "Holder", "Pair", "Ref", "Reference", "Tuple", "Wrapper"];
const NODE_NOUNS: [&str; 3] = ["Node", "Entry", "Tree"];

pub struct Traits {
    /// As in source code, without the serial number of a hidden class.
    pub name: String,
    /// The first class of that name. Each loader of an application has its own copy.
    pub family: ClassId,
    /// Whether it is an array or belongs to the JDK.
    pub is_plumbing: bool,
    /// Whether it is a collection or a part of one.
    pub is_collection: bool,
    /// Whether it is a whole collection that is not the JDK's, and so worth a mention on a path.
    pub is_own_collection: bool,
    /// Whether any word of its name is a container's, as in `MapOfLongs`.
    pub is_container: bool,
    /// Whether it has no name in source code.
    pub is_anonymous: bool,
    pub form: Form,
}

/// What a class is to a collection. Unlike `is_collection`, it takes more than the shape to be any part.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Collection,
    /// There is one for each element.
    Node,
    /// Any other class that is nested in a collection's, such as that of a map's keys.
    View,
    Other,
}

pub fn traits(file: &GraphFile, tree: &Tree) -> Vec<Traits> {
    let collections = roles(file, &habits(file, tree));
    let mut families = FxHashMap::default();
    let classes = (0..).zip(&file.classes).zip(collections);
    let traits = classes.map(|((id, class), (role, form))| {
        let name = if class.name.is_empty() { "(unknown class)" } else { family(&class.name) };
        Traits {
            name: source_name(name).into(),
            family: *families.entry(name).or_insert(id),
            is_plumbing: is_plumbing(name) || file.shapes[id as usize].is_array(),
            is_collection: role != Role::Other,
            is_own_collection: role == Role::Whole && !is_plumbing(name),
            is_container: is_container(name),
            is_anonymous: is_anonymous(name),
            form,
        }
    });
    traits.collect()
}

fn is_container(name: &str) -> bool {
    let name = name.rsplit(['.', '$']).next().unwrap_or(name);
    COLLECTION_NOUNS.iter().chain(&HOLDER_NOUNS).any(|noun| {
        let is_word = |at: usize| !name[at + noun.len()..].starts_with(char::is_lowercase);
        name.match_indices(noun).any(|(at, _)| is_word(at))
    })
}

fn is_anonymous(name: &str) -> bool {
    let last = name.rsplit_once('$').map_or("", |(_, last)| last);
    name.ends_with("$$Lambda") || !last.is_empty() && last.chars().all(|c| c.is_ascii_digit())
}

/// What holds most instances of a class.
#[derive(Clone, Copy)]
struct Habit {
    /// They are many, and within three references of another.
    is_linked: bool,
    /// The JDK's objects or arrays have them, so they are no part of a library's collection.
    is_element: bool,
}

fn habits(file: &GraphFile, tree: &Tree) -> Vec<Habit> {
    let of_jdk = Vec::from_iter(file.classes.iter().map(|class| is_plumbing(&class.name)));
    // Dead objects and spare copies, which the agent's graphs have at their end, are linked in no telling way.
    let end = file.end.closing.map_or(tree.nodes(), |_| tree.tier_nodes(Tier::Unreached).start);
    let step = (end / SAMPLES) | 1;
    let mut counts = vec![(0, 0, 0); file.classes.len()];
    for start in (1..end).step_by(step as usize) {
        // Objects come in patterns, which a fixed step could fall in with.
        let node = (start + (start.wrapping_mul(0x9e37_79b9) >> 8) % step).min(end - 1);
        let up = |&node: &u32| Some(tree.first_incoming(node).from).filter(|&up| up != ROOT);
        let above = std::iter::successors(up(&node), up).take(3).map(|it| tree.class(it) as usize);
        let (linked, elements, all) = &mut counts[tree.class(node) as usize];
        *linked += u32::from(above.clone().any(|class| class == tree.class(node) as usize));
        let holder = above.clone().find(|&class| !file.shapes[class].is_array());
        *elements += u32::from(holder.is_some_and(|class| of_jdk[class]));
        *all += 1;
    }
    let habit = |(linked, elements, all): (u32, u32, u32)| Habit {
        is_linked: 2 * linked > all && linked * step >= LEAST_NODES,
        is_element: 2 * elements > all,
    };
    counts.into_iter().map(habit).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Whole,
    Inside,
    Other,
}

fn roles(file: &GraphFile, habits: &[Habit]) -> Vec<(Role, Form)> {
    let GraphFile { classes, shapes, .. } = file;
    let is_node: Vec<bool> = (classes.iter().zip(shapes).zip(habits))
        .map(|((class, shape), habit)| {
            let is_small = class.fields.len() <= MOST_NODE_FIELDS;
            matches!(shape, Shape::Instance { .. })
                && is_small
                && (habit.is_linked || is_entry(class))
        })
        .collect();
    let nodes = || classes.iter().zip(&is_node).filter(|it| *it.1).map(|it| it.0);
    let is_named =
        |node: &&Class| lineage(classes, node).any(|it| ends_with_any(&it.name, &NODE_NOUNS));
    let packages_with_nodes: FxHashSet<_> =
        nodes().filter(is_named).map(|it| package(&it.name)).collect();
    let hosts_of_nodes: FxHashSet<_> = nodes().filter_map(|it| host(&it.name)).collect();

    let is_collection = |class: &Class| {
        let named = lineage(classes, class).filter(|it| ends_with_any(&it.name, &COLLECTION_NOUNS));
        let has_evidence = match named.count() {
            // The name of a buffer of the JDK says more than that of its array.
            _ if is_plumbing(&class.name) && class.name.contains("Buffer") => false,
            // A table with so much to it is a database's.
            _ if class.name.ends_with("Table") && class.fields.len() > MOST_NODE_FIELDS => false,
            0 if class.name == "java.util.concurrent.atomic.AtomicReference" => true,
            0 => hosts_of_nodes.contains(&*class.name) && class.fields.len() <= 4,
            1 => is_plumbing(&class.name) || packages_with_nodes.contains(package(&class.name)),
            _ => true,
        };
        has_evidence && (1..=MOST_COLLECTION_FIELDS).contains(&class.fields.len())
    };
    let found: Vec<bool> = classes.iter().map(is_collection).collect();
    let names = || classes.iter().zip(&found).filter(|it| *it.1).map(|it| &*it.0.name);
    let hosts: FxHashSet<_> = names().collect();
    let packages: FxHashSet<_> = names().map(package).collect();
    let is_inside = |id: usize| {
        let class = &classes[id];
        let is_nested = host(&class.name).is_some_and(|host| hosts.contains(host));
        let is_nested = is_nested && !class.name.contains("$$Lambda");
        // A domain has its nodes and entries too, and keeps them in ordinary collections.
        let is_domain = habits[id].is_element && !is_node[id] && !is_plumbing(&class.name);
        let is_node = ends_with_any(&class.name, &NODE_NOUNS)
            && class.fields.len() <= MOST_NODE_FIELDS
            && !is_domain;
        !class.fields.is_empty()
            && (is_nested || is_node && packages.contains(package(&class.name)))
    };
    let role = |(id, class): (usize, &Class)| match shapes[id] {
        Shape::ReferenceArray { .. } => Role::Inside,
        // Each stands for a field of the program's.
        _ if class.name == THREAD_LOCAL_ENTRY => Role::Other,
        _ if is_node[id] || is_inside(id) => Role::Inside,
        _ if found[id] => Role::Whole,
        _ => Role::Other,
    };
    let form = |(id, class): (usize, _)| match (is_inside(id), is_node[id], is_named(&class)) {
        _ if shapes[id].is_array() => Form::Other,
        (true, _, true) | (_, true, true) => Form::Node,
        (true, ..) if habits[id].is_linked => Form::Node,
        (true, ..) => Form::View,
        _ if found[id] => Form::Collection,
        _ => Form::Other,
    };
    classes.iter().enumerate().map(|class| (role(class), form(class))).collect()
}

fn is_entry(class: &Class) -> bool {
    let has =
        |start| class.fields.iter().any(|it| it.name.trim_start_matches('_').starts_with(start));
    has("key") && has("val")
}

/// The class and its superclasses, of which a damaged file may give no end.
pub fn lineage<'a>(classes: &'a [Class], class: &'a Class) -> impl Iterator<Item = &'a Class> {
    let superclass = |class: &&Class| class.superclass.map(|id| &classes[id as usize]);
    std::iter::successors(Some(class), superclass).take(32)
}

fn ends_with_any(name: &str, nouns: &[&str]) -> bool {
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit());
    nouns.iter().any(|noun| name.ends_with(noun))
}

pub fn package(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(package, _)| package)
}

/// The class in which this one is nested.
pub fn host(name: &str) -> Option<&str> {
    name.rsplit_once('$').map(|(host, _)| host)
}
