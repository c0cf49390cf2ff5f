//! A graph has hashes only on request, and they tell nothing but what is equal.

use std::collections::BTreeSet;

use hookspot::graph::GraphFile;

use crate::common::{self, hookspot};
use crate::{start, wasted};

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
fn the_graphs_of_earlier_releases_are_judged() {
    for name in ["format-1.hkg", "format-2.hkg"] {
        let path = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
        let output = hookspot(["waste", &path]);
        assert!(output.success().contains("could be saved") && !output.stdout.contains('\x1b'));
    }
}
