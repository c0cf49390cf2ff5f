//! The `allocations` probe on real JVMs, against a program whose allocations are known.

#[path = "../common/mod.rs"]
mod common;
#[path = "../native/mod.rs"]
mod native;

mod format;
mod host;
mod outside;
mod sites;
mod zgc;

use std::collections::HashMap;

use common::{Java, Jdk, Jvm, hookspot};
use hookspot::graph::{GraphFile, Location, Sample};

const SOURCE: &str = include_str!("../java/Allocating.java");
/// What the command `keep` keeps from each of these places, which makes that class.
const KEPT_BYTES: f64 = 16e6;
const KEPT: [(&str, &str); 4] =
    [("small", "Allocating$Small"), ("medium", "[S"), ("large", "[F"), ("huge", "[J")];
/// It gives each place about 1,000 samples, and so a standard error of 3%.
const FINE: &[(&str, u32)] = &[("max-interval", 16_384)];
const TOLERANCE: f64 = 0.16;

fn program(jdk: &Jdk, collector: &str) -> Java {
    let java = jdk.java("Allocating").flag(format!("-XX:+Use{collector}GC"));
    java.flags(["-Xms256m", "-Xmx256m"])
}

fn collectors(jdk: &Jdk) -> Vec<&'static str> {
    let cms = (jdk.release < 14).then_some("ConcMarkSweep");
    ["G1", "Parallel", "Serial"].into_iter().chain(cms).collect()
}

fn ready(java: Java) -> Jvm {
    let mut jvm = java.start();
    jvm.expect("ready");
    jvm
}

/// Attaches the probe alone, with those values in place of its table's.
fn attach(jvm: &Jvm, values: &[(&str, u32)]) {
    let row = |(name, value): &(_, _)| {
        format!("[[value]]\nname = 'allocations-{name}'\nvalue = {value}\n")
    };
    let table = jvm.file("table.toml");
    std::fs::write(&table, values.iter().map(row).collect::<String>()).unwrap();
    hookspot(["attach", &jvm.pid(), "--probes", "allocations", "--table", &table]).assert_quiet();
}

/// The number of the line that ends in that comment.
fn line(comment: &str) -> u32 {
    1 + SOURCE.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() as u32
}

fn place(method: &str, comment: &str) -> Location {
    let (class, file) = ("Allocating".into(), "Allocating.java".into());
    Location { class, method: method.into(), file, line: line(comment) }
}

struct Sampled {
    graph: GraphFile,
    /// Of each object that has a sample.
    classes: HashMap<u64, String>,
    what: String,
}

impl Sampled {
    /// Takes a graph, and checks that each sample has an object of its own.
    fn of(jvm: &Jvm, what: &str) -> Self {
        let path = jvm.file("a.hkg");
        let _ = std::fs::remove_file(&path);
        hookspot(["dump", &jvm.pid(), "--allow-pause", "-o", &path]).success();
        let (graph, what) = (GraphFile::open(path).unwrap(), format!("{} {what}", jvm.jdk));
        let mut classes: HashMap<_, _> =
            graph.samples.iter().map(|it| (it.object, String::new())).collect();
        assert_eq!(classes.len(), graph.samples.len(), "{what}");
        let mut buffer = Vec::new();
        for run in 0..graph.runs() {
            let mut objects = graph.run(run, &mut buffer).unwrap();
            while let Some(object) = objects.next_object().unwrap() {
                if let Some(class) = classes.get_mut(&object.id) {
                    class.clone_from(&graph.classes[object.class as usize].name);
                }
            }
        }
        assert!(classes.values().all(|class| !class.is_empty()), "{what}");
        Self { graph, classes, what }
    }

    /// The samples that were allocated on the line with that comment.
    fn at(&self, comment: &str) -> Vec<Sample> {
        let line = line(comment);
        let is_there = |sample: &Sample| {
            let first = self.graph.frames(sample.stack).next();
            first.is_some_and(|it| it.class == "Allocating" && it.line == line)
        };
        self.graph.samples.iter().copied().filter(is_there).collect()
    }

    fn frames(&self, sample: &Sample) -> Vec<Location> {
        self.graph.frames(sample.stack).cloned().collect()
    }

    /// Checks that what `keep` made on that line is all there, and is of that class.
    #[track_caller]
    fn assert_kept(&self, (comment, class): (&str, &str), tolerance: f64) {
        let (samples, what) = (self.at(comment), &self.what);
        let ratio = samples.iter().map(|sample| sample.bytes).sum::<u64>() as f64 / KEPT_BYTES;
        println!("{what}: {comment}: {ratio:.3} from {} samples", samples.len());
        assert!((ratio - 1.0).abs() < tolerance, "{what}: {comment}: {ratio}");
        for sample in &samples {
            assert_eq!(self.classes[&sample.object], class, "{what}: {comment}");
        }
    }

    #[track_caller]
    fn assert_all_kept(&self, tolerance: f64) {
        KEPT.into_iter().for_each(|kept| self.assert_kept(kept, tolerance));
    }
}
