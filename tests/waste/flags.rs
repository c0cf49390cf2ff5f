//! What a flag is said to save, beside the same program with that flag.

use crate::common::{self, Jdk, hookspot, wait_for};
use crate::{assert_within, jdks, live_bytes, start};

fn promise(target: &str, flag: &str) -> Option<u64> {
    let answer = hookspot(["waste", target, "--json", "--top", "0"]).json();
    answer["flags"].as_array().unwrap().iter().find(|it| it["flag"] == flag)?["saved_bytes"]
        .as_u64()
}

/// The program runs with `without`, and then with `flag`.
fn assert_kept(jdk: &Jdk, without: &[&str], flag: &str) {
    // Each layout has an archive of its own, or none.
    let jvm = start(jdk, &[&["-Xshare:off"], without].concat());
    let (before, dump) = (live_bytes(&jvm), jvm.file("a.hprof"));
    jvm.jcmd(&format!("GC.heap_dump {dump}"));
    let promises = [jvm.pid(), dump].map(|target| promise(&target, flag).unwrap());
    drop(jvm);

    let jvm = start(jdk, &["-Xshare:off", "-XX:StringDeduplicationAgeThreshold=1", flag]);
    // A thread deduplicates the strings that a collection has found.
    let mut last = 0;
    let saved = wait_for("a steady heap", || {
        let saved = before.saturating_sub(live_bytes(&jvm));
        (std::mem::replace(&mut last, saved).abs_diff(saved) < 10_000 && saved > 1 << 20)
            .then_some(saved)
    });
    for promised in promises {
        assert_within(3, promised, saved, &format!("JDK {} {flag}", jdk.release));
    }
    assert_eq!(promise(&jvm.pid(), flag), None, "{jdk} has {flag} already");
}

#[test]
fn compact_headers() {
    for jdk in common::releases(&[27]) {
        assert_kept(&jdk, &["-XX:-UseCompactObjectHeaders"], "-XX:+UseCompactObjectHeaders");
    }
}

#[test]
fn compressed_references() {
    for jdk in jdks(&[21]) {
        assert_kept(&jdk, &["-Xms256m", "-Xmx33g"], "-XX:+UseCompressedOops");
    }
}

#[test]
fn string_deduplication() {
    for jdk in jdks(&[21]) {
        assert_kept(&jdk, &[], "-XX:+UseStringDeduplication");
    }
}
