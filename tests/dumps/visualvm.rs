//! VisualVM's heap library, as an independent judge of retained sizes and of our heap dumps.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::common::{self, Jvm, hookspot, run, skip};
use crate::estate::{self, heap_dump};

/// Our graph of a JVM, as a path.
fn take_graph(jvm: &Jvm) -> String {
    let path = jvm.file("ours.hkg");
    hookspot(["dump", &jvm.pid(), "-o", &path]).success();
    path
}

/// What `Retained.java` prints.
#[derive(Debug)]
struct Findings {
    objects: u64,
    /// By the class of the one object.
    retained: BTreeMap<String, u64>,
    /// The thread and method that hold `Estate$Scratch`.
    local: Option<String>,
}

/// `None` if the library is missing, which is then said.
fn visualvm(dump: &str) -> Option<Findings> {
    let installed = "/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar";
    let fetched = std::env::home_dir().unwrap().join(".cache/hookspot/visualvm-heap.jar");
    let Some(jar) = [fetched, PathBuf::from(installed)].into_iter().find(|jar| jar.is_file())
    else {
        skip("VisualVM's heap library; install visualvm, or run .ci/run");
        return None;
    };
    let Some(jdk) = common::lts().into_iter().find(|jdk| jdk.release >= 11) else {
        skip("VisualVM's heap library, which is run on JDK 11 or later");
        return None;
    };
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java/Retained.java");
    let mut java = Command::new(jdk.tool("java"));
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]).arg(jar).args([source, dump]);
    let output = run(&mut java);
    let lines = |start| output.success().lines().filter_map(move |line| line.strip_prefix(start));
    let retained = lines("retained ").map(|line| line.split_once(' ').unwrap());
    Some(Findings {
        objects: lines("objects ").next().unwrap().parse().unwrap(),
        retained: retained.map(|(class, bytes)| (class.into(), bytes.parse().unwrap())).collect(),
        local: lines("local ").next().map(String::from),
    })
}

#[track_caller]
fn assert_within_a_percent(what: &str, ours: u64, theirs: u64) {
    assert!(ours.abs_diff(theirs) * 100 <= theirs, "{what}: {ours}, but VisualVM has {theirs}");
}

#[test]
fn visualvm_agrees_on_retained_sizes_and_opens_our_export() {
    for jdk in common::sample(&[8, 21]) {
        // VisualVM does not know of compact headers, which are the default from JDK 27.
        let flags = ["-XX:+UseG1GC", "-XX:-UseCompactObjectHeaders"];
        let jvm = estate::start(&jdk, &flags[..1 + usize::from(jdk.release >= 27)]);
        let Some(theirs) = visualvm(&heap_dump(&jvm, "", "theirs.hprof")) else { return };
        assert_eq!(theirs.retained.len(), 4);
        let graph = take_graph(&jvm);
        let answer = hookspot(["why", &graph, "--json"]).json();
        for (class, &bytes) in &theirs.retained {
            let is_it = |step: &Value| step["class"] == **class;
            let mut owners = answer["owners"].as_array().unwrap().iter();
            let owner = owners.find(|owner| owner["path"].as_array().unwrap().iter().any(is_it));
            let owner = owner.unwrap_or_else(|| panic!("{jdk}: no {class} in {answer:#}"));
            assert_within_a_percent(class, owner["retained_bytes"].as_u64().unwrap(), bytes);
        }

        let export = jvm.file("export.hprof");
        hookspot(["export", &graph, "--format", "hprof", "-o", &export]).success();
        let exported = visualvm(&export).unwrap();
        assert_within_a_percent("objects", exported.objects, theirs.objects);
        for (class, &bytes) in &theirs.retained {
            assert_within_a_percent(class, exported.retained[class], bytes);
        }
        assert_eq!(exported.local.as_deref(), Some("keeper-1 hold"), "{jdk}");
    }
}
