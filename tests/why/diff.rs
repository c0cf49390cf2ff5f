//! `hookspot diff` on two runs of a server.

use serde_json::Value;

use crate::common::{self, Jdk, hookspot, web_shop};

const SESSIONS: &str = "org.apache.catalina.session.ManagerBase.sessions";

/// Runs Tomcat with so many items in each cart until it has served some requests. Gives a graph and a dump.
fn run(jdk: &Jdk, folder: &tempfile::TempDir, name: &str, items: u32) -> Option<[String; 2]> {
    let java = web_shop::java(jdk)?.flags(["-Xmx256m", "-XX:TieredStopAtLevel=1", "-Dcrawling=0"]);
    let mut jvm = java.flags(["-Dcustomers=5000".into(), format!("-Ditems={items}")]).start();
    jvm.expect("ready");
    common::wait_for("some requests", || (jvm.ask("").parse::<u32>().unwrap() > 100).then_some(()));
    let [graph, dump] =
        ["hkg", "hprof.gz"].map(|end| format!("{}/{name}.{end}", folder.path().display()));
    hookspot(["dump", &jvm.pid(), "--allow-pause", "-o", &graph]).success();
    jvm.jcmd(&format!("GC.heap_dump -gz=1 {dump}"));
    Some([graph, dump])
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

#[test]
fn a_regression_of_a_twentieth_is_found_and_equal_runs_are_alike() {
    let (Some(jdk), folder) = (common::jdk(21), tempfile::tempdir().unwrap()) else { return };
    let runs = [("old", 19), ("same", 19), ("new", 22)]
        .map(|(name, items)| run(&jdk, &folder, name, items));
    let [Some(old), Some(same), Some(new)] = runs else { return };
    for form in [0, 1] {
        let (old, same, new) = (&*old[form], &*same[form], &*new[form]);
        let over = hookspot(["diff", old, new, "--fail-over", "500k", "--json"]);
        assert!(over.status.code() == Some(3) && over.stderr.contains(SESSIONS), "{over}");
        let answer: Value = serde_json::from_str(&over.stdout).unwrap();
        let (heap, first) = (number(&answer["from"]["reachable_bytes"]), &answer["owners"][0]);
        // An item has 16 bytes, its string 24, and the string's array 32.
        let planted = 5000 * 3 * (16 + 24 + 32);
        assert!((heap / 25..heap / 18).contains(&planted), "{planted} of {heap}");
        assert_eq!(first["holder"], SESSIONS, "{answer:#}");
        assert!(
            number(&first["bytes_change"]).abs_diff(planted) < planted as u64 / 50,
            "{first:#}"
        );
        assert_eq!(first["changed_fields"][0]["name"], "WebShop$Item.product");

        let percent = (heap / 100).to_string();
        let equal = hookspot(["diff", old, same, "--fail-over", &percent, "--json"]).json();
        let rows = ["owners", "classes"].iter().flat_map(|list| equal[list].as_array().unwrap());
        for row in rows.chain([&equal]) {
            assert!(number(&row["bytes_change"]).abs() < heap / 100, "{row:#}");
        }
    }
    let ([old, _], [new, dump]) = (&old, &new);
    // What shrinks is within any budget.
    let mixed = hookspot(["diff", dump, old, "--fail-over", "700k"]);
    assert!(mixed.success().contains("NOTE: A heap dump and a graph differ"), "{mixed}");
    for (arguments, cause) in [
        (&[&**old][..], "name a second graph"),
        (&[old, "1"], "is a process"),
        (&[old, new, "--from", "2"], "only a recording has"),
        (&[old, new, "--show-loaders"], "loaders differ"),
    ] {
        let output = hookspot([&["diff"], arguments].concat());
        assert!(output.failure().contains(cause), "{output}");
    }
}
