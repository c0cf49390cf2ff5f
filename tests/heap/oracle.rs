//! What a census is compared with: `jcmd`, and the population of `Zoo.java`.

use std::collections::{BTreeMap, BTreeSet};

use hookspot::graph::{GraphFile, UNMARKED};
use hookspot::recording::{Census, Entry, GcKind, Recording, Skipped, Summary, Tag};

use crate::common::{Java, Jdk, Jvm, wait_for};

pub const G1: &str = "-XX:+UseG1GC";
pub const SERIAL: &str = "-XX:+UseSerialGC";
pub const PARALLEL: &str = "-XX:+UseParallelGC";
pub const CMS: &str = "-XX:+UseConcMarkSweepGC";

const FILLERS: [&str; 5] = [
    "[I",
    "java.lang.Object",
    "jdk.internal.vm.FillerObject",
    "[Ljdk.internal.vm.FillerArray;",
    "[Ljdk.internal.vm.FillerElement;",
];

/// Instances and bytes by class name.
pub type Histogram = BTreeMap<String, (u64, u64)>;

/// A JVM with a small heap, several GC threads and the agent, which must not refuse.
pub fn with_agent(java: Java, collector: &str, options: &str) -> Java {
    let flags = ["-Xmx160m", "-Xms160m", "-XX:ParallelGCThreads=4", "-XX:TieredStopAtLevel=1"];
    java.flag(collector).flags(flags).agent(&format!("file=a.hks,strict,{options}"))
}

pub fn zoo(jdk: &Jdk, collector: &str, options: &str, flags: &[&str]) -> Jvm {
    let mut jvm = with_agent(jdk.java("Zoo"), collector, options).flags(flags).start();
    jvm.expect("ready");
    jvm
}

pub fn recording(jvm: &Jvm) -> Recording {
    Recording::open(jvm.file("a.hks")).unwrap()
}

pub fn censuses(jvm: &Jvm) -> Vec<Census> {
    let recording = recording(jvm);
    recording.snapshots().iter().map(|snapshot| recording.census(snapshot).unwrap()).collect()
}

pub fn skipped(jvm: &Jvm) -> Vec<Skipped> {
    let skipped = |entry| if let Ok(Entry::Skipped(it)) = entry { it } else { panic!("{entry:?}") };
    recording(jvm).entries(Tag::Skipped).map(skipped).collect()
}

/// Waits for the `n`th census, from 0, that is `wanted`, and checks that it adds up.
#[track_caller]
pub fn await_census(jvm: &mut Jvm, n: usize, wanted: impl Fn(&Census) -> bool) -> Census {
    let census = wait_for("a census", || {
        assert!(jvm.is_alive());
        censuses(jvm).into_iter().filter(&wanted).nth(n)
    });
    assert_eq!(census.summary.mismatch, None);
    census
}

pub fn histogram(census: &Census) -> Histogram {
    let classes = census.classes.iter().filter(|class| class.instances > 0);
    sum(classes.map(|class| (class.name.clone(), class.instances, class.bytes)))
}

fn sum(rows: impl Iterator<Item = (String, u64, u64)>) -> Histogram {
    let mut histogram = Histogram::new();
    for (name, instances, bytes) in rows {
        let row = histogram.entry(name).or_default();
        *row = (row.0 + instances, row.1 + bytes);
    }
    histogram
}

/// Has `jcmd` cause a full GC. Returns its histogram, and the census of that same GC.
pub fn inspect(jvm: &mut Jvm) -> (Histogram, Census) {
    let is_inspection = |census: &Census| census.summary.cause == "Heap Inspection Initiated GC";
    let earlier = censuses(jvm).iter().filter(|census| is_inspection(census)).count();
    (jcmd_histogram(jvm), await_census(jvm, earlier, is_inspection))
}

pub fn jcmd_histogram(jvm: &Jvm) -> Histogram {
    let output = jvm.jcmd("GC.class_histogram");
    let rows = output.lines().filter_map(|line| {
        let [_, instances, bytes, mut name, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        if jvm.jdk.release <= 10 {
            // After the GC, jcmd makes up an identity hash for each anonymous class.
            name = name.split('/').next()?;
        }
        // It prints modified UTF-8 as it is, so a character beyond U+FFFF arrives broken.
        let name = if name.starts_with("é\u{fffd}") { "é𝒳" } else { name }.to_owned();
        Some((name, instances.parse().ok()?, bytes.parse().ok()?))
    });
    sum(rows)
}

/// The classes on which `jcmd` and the census disagree.
pub fn differences(jcmd: &Histogram, census: &Census) -> BTreeMap<String, [(u64, u64); 2]> {
    let ours = histogram(census);
    assert!(jcmd.len() > 100, "{jcmd:?}");
    let names: BTreeSet<_> = jcmd.keys().chain(ours.keys()).collect();
    let rows = |name: &String| [jcmd, &ours].map(|it| it.get(name).copied().unwrap_or_default());
    names.into_iter().map(|name| (name.clone(), rows(name))).filter(|(_, [a, b])| a != b).collect()
}

#[track_caller]
pub fn assert_equals_jcmd(jvm: &mut Jvm) -> Census {
    let (jcmd, census) = inspect(jvm);
    assert_eq!(differences(&jcmd, &census), BTreeMap::new(), "[jcmd, census]");
    census
}

/// As [`assert_equals_jcmd`], but `jcmd` may also have counted the padding of dead space.
#[track_caller]
pub fn assert_equals_jcmd_but_for_fillers(jvm: &mut Jvm) -> Census {
    let (jcmd, census) = inspect(jvm);
    let mut differences = differences(&jcmd, &census);
    differences.retain(|name, [jcmd, ours]| !(FILLERS.contains(&&**name) && ours.1 <= jcmd.1));
    assert_eq!(differences, BTreeMap::new(), "[jcmd, census]");
    census
}

pub fn instances(census: &Census, name: &str) -> u64 {
    census.classes.iter().filter(|class| class.name == name).map(|class| class.instances).sum()
}

/// Checks what `Zoo.populate` keeps for good. Sizes are compared with `jcmd` elsewhere.
#[track_caller]
pub fn assert_zoo(census: &Census, release: u32) {
    let parked = if release >= 21 { 210 } else { 0 };
    let expected = [
        ("Zoo$Plain", 320_003),
        ("[LZoo$Plain;", 4),
        ("Zoo$Wide", 50_000),
        ("Zoo$Finalizable", 7),
        ("[LZoo$Finalizable;", 2),
        ("Zoo$Weak", 11),
        ("Zoo$Soft", 12),
        ("Zoo$Phantom", 13),
        ("Zoo$Parked", parked),
        ("é𝒳", 1),
    ];
    let found = expected.map(|(name, _)| (name, instances(census, name)));
    assert_eq!(found, expected, "{:?}", census.summary);
    let histogram = histogram(census);
    assert!(histogram["[D"].1 >= 479_006 * 8 && histogram["[Z"].1 >= 3_700_011);
    let lambda =
        |(name, row): (&String, &(u64, u64))| name.starts_with("Zoo$$Lambda") && row.0 == 17;
    assert!(histogram.iter().any(lambda));
}

/// The agent's numbered graphs and their paths, oldest first.
pub fn numbered_graphs(jvm: &Jvm) -> Vec<(String, GraphFile)> {
    let names = std::fs::read_dir(jvm.dir()).unwrap().map(|it| it.unwrap().file_name());
    let names = names.map(|it| it.into_string().unwrap()).filter(|it| it.starts_with("a.g"));
    // The agent may delete one meanwhile.
    let open = |path: String| {
        let file = std::fs::File::open(&path).ok()?;
        Some((path, GraphFile::from_file(file).unwrap()))
    };
    let mut graphs = Vec::from_iter(names.map(|it| jvm.file(&it)).filter_map(open));
    graphs.sort_by_key(|(_, graph)| graph.head.time_ms);
    graphs
}

/// How many censuses of concurrent cycles have had a graph, from an agent with `detail=holders`.
pub fn cycles_with_graphs(jvm: &Jvm) -> usize {
    let has_graph = |it: &Summary| it.kind == GcKind::Concurrent && it.graph_note.is_none();
    recording(jvm).snapshots().iter().filter(|it| has_graph(&it.summary)).count()
}

/// The objects of a graph that the collector has marked. Any other may be in the file more than once.
pub fn marked_objects(graph: &GraphFile) -> Histogram {
    let (mut rows, mut buffer) = (vec![(0, 0); graph.classes.len()], Vec::new());
    for run in 0..graph.runs() {
        let mut objects = graph.run(run, &mut buffer).unwrap();
        while let Some(object) = objects.next_object().unwrap() {
            let row = &mut rows[object.class as usize];
            if object.id < UNMARKED {
                *row = (row.0 + 1, row.1 + object.size);
            }
        }
    }
    sum(graph.classes.iter().zip(rows).map(|(class, row)| (class.name.clone(), row.0, row.1)))
}

/// There are graphs, each has a census, and none has more marked objects of a class than that.
#[track_caller]
pub fn assert_graphs_are_within_their_censuses(jvm: &Jvm) {
    let graphs = numbered_graphs(jvm);
    assert!(!graphs.is_empty());
    for (path, graph) in graphs {
        let is_its = |census: &Census| census.summary.time_ms == graph.head.time_ms;
        // A JVM that exits may leave its last graph without one.
        let Some(census) = censuses(jvm).into_iter().find(is_its) else {
            assert!(
                censuses(jvm).iter().all(|it| it.summary.time_ms < graph.head.time_ms),
                "{path}"
            );
            continue;
        };
        let counted = histogram(&census);
        for (name, row) in
            marked_objects(&graph).into_iter().filter(|it| !FILLERS.contains(&&*it.0))
        {
            let most = counted.get(&name).copied().unwrap_or_default();
            assert!(row.0 <= most.0 && row.1 <= most.1, "{path}: {name} has {row:?} of {most:?}");
        }
    }
}
