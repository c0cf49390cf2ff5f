//! Real JVMs, against the known population of `Graph.java` and against `jcmd`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::common::{self, Java, Jvm, LowPause, hookspot, wait_for};
use crate::{holders_of, number, place, rows};

const G1: &str = "-XX:+UseG1GC";

fn start(java: Java, options: &str, depth: u64) -> Jvm {
    let java = java.flags(["-Xmx256m", "-XX:ParallelGCThreads=4", "-XX:TieredStopAtLevel=1"]);
    let java = java.agent(&format!("file=a.hks,strict,{options}"));
    let mut jvm = java.args([depth.to_string()]).start();
    jvm.expect("ready");
    jvm
}

/// Takes a snapshot with holders, and gives it as `export` has it.
fn exported(jvm: &Jvm, flags: &[&str]) -> Value {
    let pid = jvm.pid();
    let taken = hookspot([&["snapshot", &pid, "--detail", "holders", "--json"], flags].concat());
    let number = taken.json()["number"].to_string();
    hookspot(["export", &pid, "--json", "--snapshot", &number]).json()["snapshots"][0].take()
}

#[track_caller]
fn assert_references(table: &Value) {
    let check = |to: &str, expected: &[(&str, u64)]| {
        let links = rows(table).iter().filter(|it| it["to"] == to && it["from"]["kind"] != "root");
        let mut found =
            Vec::from_iter(links.map(|it| (place(&it["from"]), number(&it["references"]))));
        found.sort();
        assert_eq!(json!(found), json!(expected), "{to}");
    };
    check("Graph$Shared", &[("instance Graph$Session.shared", 5_000)]);
    check(
        "Graph$Session",
        &[
            ("instance Graph$Session.inherited", 2_500),
            ("instance java.util.HashMap$Node.value", 5_000),
        ],
    );
    check("Graph$Repeated", &[("elements [LGraph$Repeated;", 700)]);
    check("Graph$Service", &[("static Graph.service", 1)]);
    check("Graph$OnStack", &[("elements [Ljava.lang.Object;", 300)]);
    check(
        "Graph$Referent",
        &[
            ("phantom java.lang.ref.PhantomReference.referent", 1),
            ("soft java.lang.ref.SoftReference.referent", 1),
            ("static Graph.referent", 1),
            ("weak java.lang.ref.WeakReference.referent", 2),
        ],
    );
    let link = |field: &str| {
        let from = format!("instance Graph$Session.{field}");
        rows(table).iter().find(|it| place(&it["from"]) == from).unwrap()
    };
    let (shared, payload) = (link("shared"), link("payload"));
    assert!(shared["objects"] == 1 && (8..=16).contains(&number(&shared["bytes"])), "{shared}");
    assert_eq!(payload["objects"], 5_000);
    assert!((5_000 * 112..=5_000 * 128).contains(&number(&payload["bytes"])), "{payload}");
    assert_eq!(link("inherited")["from"]["declared_in"], "Graph$Base");
}

#[track_caller]
fn assert_holders(table: &Value, depth: u64) {
    let row = |holder: &str, container: &str, count| (holder.into(), container.into(), count);
    for (class, holder, container, count) in [
        ("Session", "static Graph.sessions", "java.util.HashMap", 5_000),
        ("Other", "static Graph.others", "java.util.HashMap", 3_000),
        (
            "Queued",
            "instance Graph$Service.queue",
            "java.util.concurrent.ConcurrentLinkedQueue",
            2_000,
        ),
        ("Listed", "static Graph.deep", "java.util.LinkedList", depth),
        ("Local", "static Graph.local", "java.lang.ThreadLocal$SuppliedThreadLocal", 400),
        ("OnStack", "root", "java.util.ArrayList", 300),
    ] {
        assert_eq!(holders_of(table, &format!("Graph${class}")), [row(holder, container, count)]);
    }
    let nodes = row("static Graph.others", "java.util.HashMap", 3_000);
    assert!(holders_of(table, "java.util.HashMap$Node").contains(&nodes));
    assert!(holders_of(table, "[B").contains(&row("instance Graph$Session.payload", "[B", 5_000)));
}

#[track_caller]
fn assert_planted(snapshot: &Value, depth: u64) {
    assert_eq!(snapshot["graph_note"], Value::Null);
    assert_references(&snapshot["references"]);
    assert_holders(&snapshot["holders"], depth);
}

#[test]
fn a_full_gc_gives_the_exact_figures() {
    for jdk in common::jdks() {
        let cms = (jdk.release <= 11).then_some("-XX:+UseConcMarkSweepGC");
        for collector in [G1, "-XX:+UseSerialGC", "-XX:+UseParallelGC"].into_iter().chain(cms) {
            let mut jvm = start(jdk.java("Graph").flag(collector), "detail=holders", 1_000);
            jvm.ask("gc");
            let snapshot = wait_for("the graph of the full GC", || {
                let all = hookspot(["export", &jvm.file("a.hks"), "--json"]);
                let all = Some(all).filter(|it| it.status.success())?.json();
                let is_it = |it: &&Value| it["cause"] == "System.gc()" && it["has_holders"] == true;
                rows(&all["snapshots"]).iter().find(is_it).cloned()
            });
            assert_planted(&snapshot, 1_000);
        }
    }
}

#[test]
fn a_cycle_gives_the_exact_figures_of_young_objects_and_of_old_ones() {
    let cms = common::releases(&[8, 9, 10, 11]);
    for (collector, jdks) in [(G1, common::jdks()), ("-XX:+UseConcMarkSweepGC", cms)] {
        for jdk in jdks {
            let jvm = start(jdk.java("Graph").flags([collector, "-Xmn64m"]), "", 1_000);
            let young = exported(&jvm, &[]);
            jvm.jcmd("GC.run");
            for snapshot in [young, exported(&jvm, &[])] {
                assert_eq!(snapshot["kind"], "concurrent");
                assert_planted(&snapshot, 1_000);
            }
        }
    }
}

#[test]
fn zgc_and_shenandoah_give_the_exact_figures() {
    for collector in LowPause::sample() {
        let snapshot = exported(&start(collector.java("Graph", 256), "", 1_000), &[]);
        assert_references(&snapshot["references"]);
        assert_holders(&snapshot["holders"], 1_000);
    }
}

#[test]
fn every_object_layout_gives_the_exact_figures() {
    for jdk in common::sample(&[8, 25]) {
        let header = match jdk.release {
            ..25 => "-XX:-UseCompressedClassPointers",
            25 | 26 => "-XX:+UseCompactObjectHeaders",
            _ => "-XX:-UseCompactObjectHeaders",
        };
        for flag in
            ["-XX:-UseCompressedOops", "-XX:ObjectAlignmentInBytes=16", header, "-Xnoclassgc"]
        {
            assert_planted(&exported(&start(jdk.java("Graph").flags([G1, flag]), "", 10), &[]), 10);
        }
    }
}

#[test]
fn a_list_a_million_deep_is_followed_through_its_moving_head() {
    for jdk in common::sample(&[17, 21]) {
        let mut jvm = start(jdk.java("Graph").flags([G1, "-Xmn8m"]), "", 1_000_000);
        jvm.jcmd("GC.run");
        assert_planted(&exported(&jvm, &[]), 1_000_000);

        jvm.ask("churn");
        let nodes = holders_of(&exported(&jvm, &[])["holders"], "java.util.LinkedList$Node");
        let held = nodes.iter().find(|it| it.0 == "static Graph.deep").map(|it| it.2);
        assert!((Some(999_990)..=Some(1_000_010)).contains(&held), "{nodes:?}");
    }
}

#[test]
fn every_command_shows_the_same_figures() {
    let Some(jdk) = common::jdk(21) else { return };
    let jvm = start(jdk.java("Graph").flag(G1), "", 10);
    let (pid, recording) = (&*jvm.pid(), &*jvm.file("a.hks"));
    hookspot(["snapshot", pid]).success();
    assert_references(
        &hookspot(["snapshot", pid, "--detail", "refs", "--json"]).json()["references"],
    );
    let taken = hookspot(["snapshot", pid, "--detail", "holders", "--json"]).json();
    let sessions = rows(&taken["holders"]).iter().find(|it| it["holder"]["field"] == "sessions");
    // The map and its table, and for each session a node and a key.
    assert_eq!(sessions.unwrap()["instances"], 2 + 3 * 5_000);
    hookspot(["snapshot", pid]).success();

    let listed = hookspot(["list", recording, "--json"]).json();
    let has_holders = rows(&listed["snapshots"]).iter().map(|it| &it["has_holders"]);
    assert_eq!(json!(Vec::from_iter(has_holders)), json!([false, true, true, false]));

    let all = hookspot(["refs", pid, "*", "--json"]).json();
    assert_eq!(all["snapshot"]["number"], taken["number"]);
    assert_references(&all["referrers"]);
    assert_holders(&all["holders"], 10);
    let sum = |table: &Value| rows(table).iter().map(|it| number(&it["bytes"])).sum::<u64>();
    assert_eq!(all["bytes"], sum(&taken["holders"]) + number(&taken["unattributed_bytes"]));
    assert!(
        number(&all["unattributed_bytes"]) < number(&all["bytes"]) / 20,
        "{}",
        all["unattributed_bytes"]
    );
    assert!(sum(&all["referrers"]) <= number(&all["bytes"]));

    let class = rows(&taken["classes"]).iter().find(|it| it["name"] == "Graph$Session").unwrap();
    let of_loader = ["refs", pid, "Session", "--json", "--loader", &class["loader_id"].to_string()];
    assert_eq!(hookspot(of_loader).json()["bytes"], class["bytes"]);

    let csv = |table| hookspot(["export", recording, "--format", "csv", "--table", table]);
    let held = format!(
        ",static,Graph,sessions,java.util.HashMap,Graph$Session,5000,{},,\n",
        class["bytes"]
    );
    assert_eq!(csv("holders").success().matches(&held).count(), 2);
    let link = ",instance,Graph$Session,inherited,Graph$Session,2500,0,0,,\n";
    assert_eq!(csv("references").success().matches(link).count(), 2);
}

#[test]
fn histo_and_refs_of_a_graph_and_of_a_heap_dump_agree_with_jcmd() {
    for jdk in common::lts() {
        let jvm = start(jdk.java("Graph").flag(G1), "", 1_000);
        let (graph, dump) = (jvm.file("b.hkg"), jvm.file("b.hprof"));
        // Most objects are still young.
        hookspot(["dump", &jvm.pid(), "-o", &graph]).success();
        jvm.jcmd(&format!("GC.heap_dump {dump}"));
        let is_planted = |name: &str| name.contains("Graph$") && !name.contains("Lambda");
        let printed = |text: &str| {
            BTreeMap::from_iter(text.lines().filter_map(|line| {
                let [_, instances, bytes, name, ..] = Vec::from_iter(line.split_whitespace())[..]
                else {
                    return None;
                };
                let counts: [u64; 2] = [instances.parse().ok()?, bytes.parse().ok()?];
                is_planted(name).then(|| (name.to_owned(), counts))
            }))
        };
        let jcmd = printed(&jvm.jcmd("GC.class_histogram"));
        assert_eq!(jcmd.len(), 11, "{jcmd:?}");
        for (file, heading) in
            [(&graph, "Graph of a concurrent cycle at 2"), (&dump, "Heap dump at 2")]
        {
            let histo = hookspot(["histo", file, "--show-loaders"]);
            assert_eq!(printed(histo.success()), jcmd, "{jdk}: {file}");
            let session = histo.stdout.lines().find(|line| line.contains("Graph$Session")).unwrap();
            assert!(
                histo.stdout.starts_with(heading) && session.contains("AppClassLoader"),
                "{histo}"
            );

            let all = hookspot(["refs", file, "*", "--json"]).json();
            assert_references(&all["referrers"]);
            assert_holders(&all["holders"], 1_000);
            for (class, counts) in &jcmd {
                for (table, keys) in
                    [("referrers", ["to", "objects"]), ("holders", ["class", "instances"])]
                {
                    let of_class = || rows(&all[table]).iter().filter(|it| it[keys[0]] == **class);
                    let sum = |key| of_class().map(|it| number(&it[key])).sum::<u64>();
                    assert_eq!(
                        &[keys[1], "bytes"].map(sum),
                        counts,
                        "{jdk}: {table} of {class} in {file}"
                    );
                }
            }
            assert_eq!(all["bytes"], hookspot(["why", file, "--json"]).json()["live_bytes"]);
            let refusal = hookspot(["histo", file, "--snapshot", "1"]);
            assert!(refusal.failure().contains("has no snapshots"));
        }
    }
}
