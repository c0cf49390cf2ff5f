//! `Estate.java`, its heap dumps, and what is in their graphs.

use std::collections::BTreeMap;

use hookspot::analysis::census;
use hookspot::analysis::dominators::Tree;
use hookspot::graph::GraphFile;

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

pub fn histogram(graph: &GraphFile) -> Histogram {
    let census = census::classes(graph, &Tree::build(graph).unwrap());
    sum(census.classes.iter().map(|class| (&*class.name, (class.instances, class.bytes))))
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
