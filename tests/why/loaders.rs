//! What the JVM keeps for a class loader belongs to that loader, and is no root.

use hookspot::graph::{GraphFile, RootKind};

use crate::common::{self, Java, LowPause, hookspot};
use crate::{Answer, bytes, path, started, why};

const PLUGINS: &str = "tests/java/why/Plugins.java";
const DATA: u64 = 6_000_000;

/// Each collector, with the flags for `why` that choose between a cycle and a full GC.
fn collectors() -> Vec<(Java, &'static [&'static str])> {
    let mut all: Vec<(Java, &[&str])> = Vec::new();
    for jdk in common::sample(&[8, 21]).into_iter().chain(common::exactly(27)) {
        all.push((jdk.java(PLUGINS).flag("-XX:+UseG1GC"), &[]));
        all.push((jdk.java(PLUGINS).flag("-XX:+UseSerialGC"), &[]));
        all.push((jdk.java(PLUGINS).flag("-XX:+UseSerialGC"), &["--allow-pause"]));
        all.push((jdk.java(PLUGINS).flag("-XX:+UseParallelGC"), &["--allow-pause"]));
    }
    all.extend(
        common::jdk(8).map(|it| (it.java(PLUGINS).flag("-XX:+UseConcMarkSweepGC"), &[][..])),
    );
    all.extend(
        LowPause::sample().iter().map(|it| (it.jdk.java(PLUGINS).flags(it.flags()), &[][..])),
    );
    all.into_iter().map(|(java, flags)| (java.flag("-Xmx256m"), flags)).collect()
}

/// The links of the path to the row with the data of that class.
#[track_caller]
fn links(answer: &Answer, class: &str) -> Vec<String> {
    let has_data = |it: &&serde_json::Value| {
        path(it).any(|step| step["field"] == format!("Plugins${class}.data"))
    };
    let owner =
        answer.owners().iter().find(has_data).unwrap_or_else(|| panic!("{class}: {answer}"));
    assert!((DATA..DATA + 10_000).contains(&bytes(owner)), "{class}: {answer}");
    path(owner).map(|step| step["link"].as_str().unwrap().into()).collect()
}

#[test]
fn a_loader_is_owned_by_what_keeps_it_on_every_collector() {
    for (java, flags) in collectors() {
        let jvm = started(java, false);
        let answer = why(&jvm, flags);
        assert_eq!(links(&answer, "Listed")[0], "static Plugins.listed", "{answer}");
        let imported = links(&answer, "Imported");
        assert_eq!(imported[0], "static Plugins.importer", "{answer}");
        assert!(imported.contains(&"the JVM's data on it".into()), "{answer}");
        let [soft, unreached] =
            ["soft_bytes", "unreached_bytes"].map(|it| answer.json[it].as_u64().unwrap());
        assert!(soft > DATA && soft < 2 * DATA, "{soft} {answer}");
        // A full GC has left a megabyte of fillers, if its collector does so.
        assert!(unreached < 100_000, "{unreached} {answer}");
        assert_eq!(answer.json["notes"], serde_json::json!([]), "{answer}");
        assert_eq!(answer.json["uncertain_bytes"], 0, "{answer}");
    }
}

#[test]
fn without_class_unloading_every_class_is_a_root() {
    let mut all =
        Vec::from_iter(collectors().into_iter().map(|it| (it.0.flag("-Xnoclassgc"), it.1)));
    let in_cycles = ["-XX:+UseG1GC", "-XX:-ClassUnloadingWithConcurrentMark"];
    all.extend(common::jdk(17).map(|jdk| (jdk.java(PLUGINS).flags(in_cycles), &[][..])));
    for (java, flags) in all {
        let answer = why(&started(java.flag("-Ddrop=true"), false), flags);
        for class in ["Listed", "Imported", "Cached", "Dropped"] {
            assert_eq!(links(&answer, class), [format!("static Plugins${class}.data")], "{answer}");
        }
    }
}

/// Other tools show a path from a GC root, so neither a loader nor its class may be one.
#[test]
fn an_export_shows_what_pins_a_loader() {
    for (java, flags) in collectors() {
        let jvm = started(java, false);
        let [graph, dump, again] = ["a.hkg", "a.hprof", "b.hkg"].map(|name| jvm.file(name));
        hookspot([&["dump", &jvm.pid(), "-o", &graph], flags].concat()).success();
        hookspot(["export", &graph, "--format", "hprof", "-o", &dump]).success();
        hookspot(["export", &dump, "--format", "graph", "-o", &again]).success();
        let file = GraphFile::open(&again).unwrap();
        let plugins = file.classes.iter().filter(|it| {
            it.name.starts_with("Plugins$") && it.statics.iter().any(|it| it == "data")
        });
        let kept = Vec::from_iter(plugins.flat_map(|class| [class.mirror, class.loader]));
        let roots = Vec::from_iter(
            file.roots.iter().filter(|it| kept.contains(&it.object)).map(|it| it.kind),
        );
        assert_eq!((kept.len(), roots), (6, Vec::<RootKind>::new()), "{}", jvm.jdk);
        let answer =
            Answer { json: hookspot(["why", &dump, "--json"]).json(), jdk: jvm.jdk.release };
        assert_eq!(links(&answer, "Listed")[0], "static Plugins.listed", "{answer}");
        assert_eq!(links(&answer, "Imported")[0], "static Plugins.importer", "{answer}");
    }
}
