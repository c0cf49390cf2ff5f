//! What the graph's own collection frees is a finding, and what the program frees meanwhile is none.

use serde_json::Value;

use crate::common::{self, Jdk, Jvm};
use crate::{native_bytes, row, why};

/// zlib allocates so much for each.
const DEFLATER_BYTES: u64 = 268_000;

/// Its young generation is so large that no collection comes by itself.
fn unclosed(jdk: &Jdk, flags: &str) -> Jvm {
    let java =
        jdk.java("Unclosed").flags(["-Xms256m", "-Xmx256m", "-Xmn200m", "-XX:TieredStopAtLevel=1"]);
    java.flags(flags.split(' ')).start()
}

fn of_classes(answer: &Value) -> Vec<&Value> {
    let freed = answer["native_freed"].as_array().unwrap().iter();
    freed.filter(|it| it["is_doubtful"] == false && native_bytes(it) > 1_000_000).collect()
}

fn assert_deflaters_are_found(jdk: &Jdk, flags: &str) {
    let mut jvm = unclosed(jdk, flags);
    jvm.ask("deflaters 200");
    let answer = why(&jvm.pid());
    let (freed, class) = (of_classes(&answer), "java.util.zip.Deflater");
    // Generational ZGC clears no reference to a young object, and a graph promotes none.
    assert_eq!(freed.len(), usize::from(!flags.contains("ZGC")), "{jdk} {flags}: {freed:#?}");
    assert!(freed.iter().all(|it| it["class"] == class), "{jdk} {flags}: {freed:#?}");
    // On a busy machine the cleaners may not be done, and the rest is then still there.
    let unowned = answer["native_unowned"].as_array().unwrap().iter();
    let all = unowned.filter(|it| it["name"] == class).chain(freed);
    let bytes: u64 = all.map(|it| it["native_allocated_bytes"].as_u64().unwrap()).sum();
    assert!((190..=202).contains(&(bytes / DEFLATER_BYTES)), "{jdk} {flags}: {bytes}");
    jvm.ask("deflaters 0");
    // The launchers of some JDKs have warnings of their own, before the program begins.
    let output = jvm.finish();
    assert_eq!(output.stdout.split_once("ok\n").unwrap().1, "ok\n", "{jdk} {flags}");
}

#[test]
fn deflaters_that_the_collection_frees_are_a_finding() {
    // Each keeps its cleaners in another way.
    for jdk in common::releases(&[8, 21, 25, 27]) {
        assert_deflaters_are_found(&jdk, "-XX:+UseG1GC -Xcheck:jni");
    }
    for jdk in common::sample(&[21]) {
        assert_deflaters_are_found(&jdk, "-XX:+UseSerialGC");
    }
    for jdk in common::releases(&[25]) {
        assert_deflaters_are_found(&jdk, "-XX:+UseZGC -XX:-ZProactive -Xms2g -Xmx2g");
    }
}

#[test]
fn deflaters_that_are_ended_meanwhile_are_none() {
    for jdk in common::sample(&[21]) {
        let mut jvm = unclosed(&jdk, "-XX:+UseG1GC");
        jvm.ask("using 50");
        let answer = why(&jvm.pid());
        assert!(native_bytes(row(&answer, "native_unowned", ["kind", "nothing"])) < 2_000_000);
        assert!(
            of_classes(&answer).iter().all(|it| it["objects"].as_u64() < Some(10)),
            "{:#}",
            answer["native_freed"]
        );
    }
}

#[test]
fn the_threads_of_dropped_http_clients_are_a_finding() {
    for jdk in common::sample(&[21]).iter().filter(|it| it.release >= 11) {
        let mut jvm = unclosed(jdk, "-XX:+UseG1GC");
        jvm.ask("clients 20");
        let answer = why(&jvm.pid());
        let freed = row(&answer, "native_freed", ["thread", "HttpClient-*"]);
        assert_eq!(freed["class"], "java.net.http.HttpClient", "{jdk}");
        assert!(
            freed["threads"].as_u64() >= Some(15) && native_bytes(freed) > 0,
            "{jdk}: {freed:#}"
        );
    }
}
