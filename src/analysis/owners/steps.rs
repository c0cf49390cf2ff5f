//! Words a path, with the insides of collections collapsed.

use super::answer::{Link, Step};
use super::groups::Group;
use super::heap::{Heap, Origin, ReferenceKind};
use super::labels::thread_pattern;
use super::which;
use crate::analysis::dominators::{Node, ROOT, Reference, Slot, Tier};
use crate::analysis::names::simple_name;
use crate::graph::{Root, RootKind};

/// A longer path loses its middle.
const MOST_STEPS: usize = 32;

/// `blamed` is an index into `path`. `levels` tell how many objects each step stands for.
pub fn steps(
    heap: &Heap,
    path: &[Reference],
    blamed: Option<usize>,
    levels: &[Group],
) -> Vec<Step> {
    let instances = |node: Node| {
        let level = levels.iter().find(|level| level.members.binary_search(&node).is_ok());
        level.map_or(1, |level| level.members.len() as u64)
    };
    // The first and the last reference of each step.
    let mut spans: Vec<(usize, usize)> = Vec::new();
    for (at, &reference) in path.iter().enumerate() {
        let is_inside = |it: Reference| it.from != ROOT && heap.traits(it.from).is_collection;
        let is_plain = |it: Reference| !it.slot.is_deferred() && it.slot != Slot::CLASS;
        let is_more = |first: usize| {
            let both = [path[first], reference];
            let is_element = || {
                let (outer, inner) = (heap.traits(path[first].from), heap.traits(reference.from));
                inner.is_own_collection && outer.is_plumbing
            };
            let is_chain = both.iter().all(|&it| it.from != ROOT && heap.is_link(it));
            let is_collection = both.iter().all(|&it| is_inside(it) && is_plain(it));
            Some(at) != blamed && (is_chain || is_collection && !is_element())
        };
        match spans.last_mut() {
            Some((first, last)) if is_more(*first) => *last = at,
            _ => spans.push((at, at)),
        }
    }
    // A static field is a root in its own right, if its class is one.
    if let [root, next, ..] = *path
        && matches!(heap.origin(root.to), Some(Origin::Class(_)))
        && matches!(heap.place(next), ReferenceKind::Static { .. })
    {
        spans.remove(0);
    }
    if spans.len() > MOST_STEPS {
        let at = spans.iter().position(|span| Some(span.0) == blamed).unwrap_or(0);
        let middle = MOST_STEPS / 2..spans.len() - MOST_STEPS / 2;
        for cut in [at.max(middle.start) + 1..middle.end, middle.start..at.min(middle.end)] {
            if cut.len() > 1 {
                spans[cut.start].1 = spans[cut.end - 1].1;
                spans.drain(cut.start + 1..cut.end);
            }
        }
    }
    let steps = spans.into_iter().map(|(first, last)| {
        let (node, instances) = (path[last].to, instances(path[last].to));
        let Wording { kind, link, field } = wording(heap, path[first], instances > 1);
        let name = heap.labels.name(node).or_else(|| which::nearby_name(heap, node));
        let name = name.filter(|_| kind != Link::Thread);
        let name = match heap.labels.thread(node) {
            Some(_) if instances > 1 => name.map(thread_pattern),
            _ => name.filter(|_| instances == 1).map(str::to_owned),
        };
        let (class, collapsed) = (heap.class_name(node), (last - first) as u64);
        Step { kind, link, field, collapsed, class, instances, name, blamed: Some(first) == blamed }
    });
    steps.collect()
}

/// The links that are not inside a collection, whose insides change from moment to moment.
pub fn key(heap: &Heap, path: &[Reference]) -> String {
    let mut key = Vec::new();
    for &reference in path.iter().take(1 << 20) {
        if reference.from == ROOT || !heap.traits(reference.from).is_collection {
            key.push(identity(heap, reference));
        }
        let is_element = reference.from == ROOT || heap.traits(reference.from).is_collection;
        if is_element && !heap.traits(reference.to).is_collection {
            key.push(heap.class_name(reference.to));
        }
    }
    key.dedup();
    key.join(" > ")
}

pub struct Wording {
    pub kind: Link,
    pub link: String,
    pub field: Option<String>,
}

/// The same text for the same field or root, in any object and in any graph.
pub fn identity(heap: &Heap, reference: Reference) -> String {
    let Wording { link, field, .. } = wording(heap, reference, true);
    field.unwrap_or(link)
}

/// If it stands for `many`, the numbers are left out of a thread's name.
pub fn wording(heap: &Heap, reference: Reference, many: bool) -> Wording {
    let plain = |kind, link: &str| Wording { kind, link: link.into(), field: None };
    let name_of = |class: u32| &heap.classes[class as usize].name;
    if reference.from == ROOT {
        return match heap.origin(reference.to) {
            Some(Origin::Class(_)) => plain(Link::Class, "a loaded class"),
            Some(Origin::Loader) if heap.file.head.keeps_classes => {
                plain(Link::Vm, "a class loader, with class unloading off")
            }
            Some(Origin::Loader) => plain(Link::Vm, "a built-in class loader"),
            Some(Origin::Root(root)) => {
                let (kind, link) = root_wording(heap, root, reference.to, many);
                plain(kind, &link)
            }
            None => plain(Link::Unreached, "no root"),
        };
    }
    if let Some(field) = heap.thread_local_of_value(reference) {
        let field = wording(heap, field, many);
        return Wording { link: format!("the thread's value of {}", field.link), ..field };
    }
    let (kind, prefix, class, name) = match heap.place(reference) {
        ReferenceKind::Static { class, name } => (Link::StaticField, "static ", class, name),
        ReferenceKind::Field { declarer, name } => match reference.slot.tier() {
            Tier::Soft => (Link::Soft, "soft ", declarer, name),
            Tier::Weak => (Link::Weak, "weak ", declarer, name),
            Tier::Final => (Link::Finalizer, "final ", declarer, name),
            _ => (Link::Field, "", declarer, name),
        },
        ReferenceKind::Constant(class) => {
            return plain(Link::Class, &format!("a constant of {}", simple_name(name_of(class))));
        }
        ReferenceKind::Other(Slot::ELEMENT) => return plain(Link::Element, "[element]"),
        ReferenceKind::Other(Slot::CLASS) => return plain(Link::Class, "its class"),
        ReferenceKind::Other(Slot::LOADER) => return plain(Link::Class, "its loader"),
        ReferenceKind::Other(Slot::SUPERCLASS) => return plain(Link::Class, "its superclass"),
        ReferenceKind::Other(Slot::DEFINED) => return plain(Link::Class, "a class that it loaded"),
        ReferenceKind::Other(Slot::FRAME) => {
            return plain(Link::VirtualThreadStack, "a local variable on a virtual thread's stack");
        }
        ReferenceKind::Other(Slot::REPLACED) => {
            return plain(Link::Replaced, "an array that it replaced (inferred)");
        }
        ReferenceKind::Other(Slot::HANDLE) => return plain(Link::Class, "the JVM's data on it"),
        ReferenceKind::Other(Slot::LATER) => {
            return plain(Link::Later, "what it had a moment later");
        }
        ReferenceKind::Other(_) => return plain(Link::Field, "a field"),
    };
    let link = format!("{prefix}{}.{name}", simple_name(name_of(class)));
    Wording { kind, link, field: Some(format!("{}.{name}", name_of(class))) }
}

pub fn root_wording(heap: &Heap, root: &Root, node: Node, many: bool) -> (Link, String) {
    let name = match root.kind {
        RootKind::Thread => heap.labels.thread(node).or(heap.labels.thread_of(root)),
        _ => heap.labels.thread_of(root),
    };
    let thread = match name {
        Some(name) if many => format!("thread \"{}\"", thread_pattern(name)),
        Some(name) => format!("thread \"{name}\""),
        None if heap.labels.is_of_virtual_thread(root) => "a virtual thread".into(),
        None => "a thread".into(),
    };
    let of_method = root.method.as_ref().map(|it| format!(" of {it}")).unwrap_or_default();
    match root.kind {
        RootKind::Thread => (Link::Thread, format!("live {}", thread.trim_start_matches("a "))),
        RootKind::Local => (Link::Local, format!("a local variable{of_method} in {thread}")),
        RootKind::JniLocal => {
            (Link::Local, format!("a JNI local reference{of_method} in {thread}"))
        }
        RootKind::Stack => (Link::Local, format!("the stack of {thread}")),
        RootKind::Monitor => (Link::Local, "a monitor in use".into()),
        RootKind::JniGlobal => (Link::JniGlobal, "a JNI global reference".into()),
        RootKind::Vm => (Link::Vm, "the JVM itself".into()),
        RootKind::ClassData => (Link::Vm, "the JVM's data on classes".into()),
        RootKind::Code => (Link::Vm, "compiled code".into()),
        RootKind::Unknown => (Link::Vm, "a root of unknown kind".into()),
    }
}
