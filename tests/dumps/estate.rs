//! `Estate.java`, its heap dumps, and what is in their graphs.

use std::collections::{BTreeMap, HashMap};

use hookspot::graph::{GraphFile, Object, Reading, UNMARKED};

use crate::common::{Jdk, Jvm, hookspot};

/// Instances and bytes by class name.
pub type Histogram = BTreeMap<String, (u64, u64)>;

pub const SECRET: &str = "correct horse battery staple";

pub fn start(jdk: &Jdk, flags: &[&str]) -> Jvm {
    let java = jdk.java("Estate").flags(["-Xmx128m", "-XX:TieredStopAtLevel=1"]);
    let mut jvm = java.flags(flags).start();
    jvm.expect("ready");
    jvm
}

/// Has `jcmd` write a heap dump, and gives its path.
pub fn heap_dump(jvm: &Jvm, flags: &str, name: &str) -> String {
    let path = jvm.file(name);
    jvm.jcmd(&format!("GC.heap_dump {flags} {path}"));
    path
}

/// Gives the path of the graph.
#[track_caller]
pub fn convert(dump: &str, flags: &[&str]) -> String {
    let path = format!("{dump}.hkg");
    hookspot(["export", dump, "--format", "graph", "-o", &path].iter().chain(flags)).success();
    path
}

/// A young object may be in the file more than once, and counts where something leads to it.
pub fn histogram(graph: &GraphFile) -> Histogram {
    let (mut rows, mut buffer) = (vec![(0, 0); graph.classes.len()], Vec::new());
    let mut count = |object: Object| {
        let row = &mut rows[object.class as usize];
        *row = (row.0 + 1, row.1 + object.size);
    };
    let (revisions, mut unmarked) = (graph.revisions(Reading::Revision).unwrap(), HashMap::new());
    let mut pending = Vec::from_iter(graph.roots.iter().map(|root| root.object));
    pending.extend(graph.classes.iter().flat_map(|class| [class.mirror, class.loader]));
    graph.links(|link| pending.push(link.to)).unwrap();
    for run in 0..graph.runs() {
        let mut objects = graph.run(run, &mut buffer).unwrap();
        while let Some(object) = objects.next_object().unwrap() {
            let values = revisions.apply(object.id, &mut objects).unwrap();
            if object.id >= UNMARKED {
                unmarked.insert(object.id, (object, values));
            } else {
                pending.extend(values.iter().map(|value| value.to));
                count(object);
            }
        }
    }
    while let Some(id) = pending.pop() {
        if let Some((object, values)) = unmarked.remove(&id) {
            pending.extend(values.iter().map(|value| value.to));
            count(object);
        }
    }
    sum(graph.classes.iter().map(|class| &*class.name).zip(rows))
}

pub fn jcmd_histogram(jvm: &Jvm) -> Histogram {
    sum(jvm.jcmd("GC.class_histogram").lines().filter_map(|line| {
        let [_, instances, bytes, name, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some((name, (instances.parse().ok()?, bytes.parse().ok()?)))
    }))
}

/// Before JDK 15, a dump has no number in the name of an anonymous class.
fn sum<'a>(rows: impl Iterator<Item = (&'a str, (u64, u64))>) -> Histogram {
    let mut histogram = Histogram::new();
    for (name, (instances, bytes)) in rows.filter(|row| row.1.0 > 0) {
        let row = histogram.entry(name.split('/').next().unwrap().into()).or_default();
        *row = (row.0 + instances, row.1 + bytes);
    }
    histogram
}
