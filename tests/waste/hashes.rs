//! A graph has hashes only on request, and they tell nothing but what is equal.

use std::collections::BTreeSet;

use hookspot::graph::GraphFile;

use crate::common::{self, hookspot};
use crate::{jdks, start, wasted};

const STRINGS: [(&str, &str); 1] = [("Wasteful$Customer.country", "equal_strings")];
const ITEMS: [(&str, &str); 1] = [("Wasteful$Basket.items", "unused_capacity")];

fn hashes(path: &str) -> BTreeSet<u64> {
    let mut hashes = BTreeSet::new();
    GraphFile::open(path).unwrap().digests(|digest| _ = hashes.insert(digest.hash)).unwrap();
    hashes
}

#[test]
fn they_are_there_on_request_and_differ_in_each_graph() {
    let Some(jdk) = common::jdk(21) else { return };
    let jvm = start(&jdk, &[]);
    let [dump, plain, converted, first, second, third] =
        ["a.hprof", "b", "c", "d", "e", "f"].map(|name| jvm.file(name));
    jvm.jcmd(&format!("GC.heap_dump {dump}"));
    hookspot(["dump", &jvm.pid(), "-o", &plain]).assert_quiet();
    hookspot(["export", &dump, "--format", "graph", "-o", &converted]).assert_quiet();
    hookspot(["dump", &jvm.pid(), "--hashes", "-o", &first]).assert_quiet();
    hookspot(["dump", &jvm.pid(), "--hashes", "-o", &second]).assert_quiet();
    hookspot(["export", &dump, "--format", "graph", "--hashes", "-o", &third]).assert_quiet();

    let (whole, mut seen) = (hookspot(["waste", &dump, "--json"]).json(), BTreeSet::new());
    for path in [first, second, third] {
        let own = hashes(&path);
        assert!(own.len() > 10_000 && own.is_disjoint(&seen));
        seen.extend(own);
        assert!(memchr::memmem::find(&std::fs::read(&path).unwrap(), b"customer's").is_none());
        let answer = hookspot(["waste", &path, "--json"]).json();
        assert_eq!(wasted(&answer, &STRINGS), wasted(&whole, &STRINGS));
    }
    for path in [plain, converted] {
        assert!(hashes(&path).is_empty());
        let answer = hookspot(["waste", &path, "--json"]).json();
        assert_eq!(
            (wasted(&answer, &STRINGS), wasted(&answer, &ITEMS)),
            (0, wasted(&whole, &ITEMS))
        );
        assert!(answer["notes"][0].as_str().unwrap().contains("has no hashes, so equal strings"));
    }
}

#[test]
fn the_commonest_values_are_shown_on_request() {
    let Some(jdk) = common::jdk(21) else { return };
    let jvm = start(&jdk, &[]);
    let dump = jvm.file("a.hprof");
    jvm.jcmd(&format!("GC.heap_dump {dump}"));
    for target in [jvm.pid(), dump] {
        let answer = hookspot(["waste", &target, "--keys", "--json"]).json();
        let finding = crate::findings(&answer).find(|it| it["holder"] == STRINGS[0].0).unwrap();
        // The customers have ten countries, of each of which one string stays.
        let copies = finding["count"].as_u64().unwrap() / 10;
        let values = finding["commonest"].as_array().unwrap();
        assert_eq!(values.len(), 5);
        for value in values {
            assert!(value["value"].as_str().unwrap().starts_with("the customer's country is "));
            assert_eq!(value["count"], copies, "{finding:#}");
        }
        assert!(!hookspot(["waste", &target]).success().contains("customer's"));
    }
}

#[test]
fn the_graphs_of_earlier_releases_are_judged() {
    for name in ["format-1.hkg", "format-2.hkg"] {
        let path = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
        let output = hookspot(["waste", &path]);
        assert!(output.success().contains("could be saved") && !output.stdout.contains('\x1b'));
    }
}

/// Young GCs move arrays and free humongous ones while they are being read.
#[test]
fn the_arrays_of_a_busy_program_are_compared_or_counted() {
    for jdk in jdks(&[27]) {
        let java = jdk.java("Busy").flags(["-Xmx160m", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1"]);
        let flows = ["-Dblocks=40000", "-Dgarbage=60", "-Dreplaced=2", "-Dbuffers=60"];
        let mut jvm = java.flags(flows).flag("-Xmn8m").start();
        jvm.expect("ready");
        for _ in 0..common::setting("RUNS", 2) {
            let answer = hookspot(["waste", &jvm.pid(), "--json"]).json();
            let zeros = wasted(&answer, &[("Busy.BLOCKS", "mostly_zero")]);
            let [uncompared, margin] = [&answer["uncompared"]["bytes"], &answer["uncertain_bytes"]]
                .map(|it| it.as_u64().unwrap());
            let what =
                format!("{jdk}: {zeros} bytes, {uncompared} not compared, a margin of {margin}");
            println!("{what}");
            assert!(
                zeros <= 40_640_000 + margin && zeros + uncompared + margin >= 40_000_000,
                "{what}"
            );
            assert_eq!(uncompared > 0, answer["notes"].to_string().contains("were not compared"));
        }
        assert!(jvm.finish().status.success());
    }
}
